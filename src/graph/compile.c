/* Turns the plan of a program into its instructions. */
#include <stdlib.h>
#include <string.h>

#include "graph/plan.h"

/* In additions on columns: an instruction on single numbers, the call of any other, and an entry fetched from memory.
 */
enum { SCALAR_COST = 8, STAGE_COST = 80, FETCH_COST = 2 };
/* An operand that is used once is nearly always made just before that use. */
enum { FARTHEST_ABSORBED = 8 };

typedef struct {
    nd_plan plan;
    nd_program *program;
    size_t stages;
    size_t emitted[ND_LOOP_STAGE + 1]; /* by the kind of stage */
    bool *slot_taken;
    size_t slot_capacity;
} compiler;

/* Lets the newest instruction take over the latest of those before it in its stage that only it reads. */
static void absorb_operand(compiler *c, nd_stage *stage, const nd_node *node)
{
    nd_scalar_instruction *scalars = c->program->scalars, *newest = &scalars[c->emitted[ND_SCALAR_STAGE] - 1];
    for (size_t back = 1; back < stage->count && back <= FARTHEST_ABSORBED; back++) {
        nd_scalar_instruction *inner = newest - back;
        int k = inner->out == newest->in[1];
        if (inner->out != newest->in[k] || c->plan.of[node->in[k]].uses > 1 ||
            !nd_is(c->plan.graph, node->in[k], &nd_map_op) || !nd_absorb_scalar(newest, k, inner))
            continue;
        memmove(inner, inner + 1, back * sizeof *inner);
        c->emitted[ND_SCALAR_STAGE]--;
        stage->count--;
        return;
    }
}

static void emit_scalar(compiler *c, nd_stage *stage, nd_id id)
{
    const nd_node *node = &c->plan.graph->nodes[id];
    const double *memory = c->program->memory->data;
    int32_t out = (int32_t)(c->plan.of[id].values - memory), in[3] = {0};
    int code = node->operation.code;
    for (int k = 0; k < node->operation.operands; k++)
        in[k] = (int32_t)(c->plan.of[node->in[k]].values - memory);
    if (node->operation.op == &nd_place_op) {
        code = ND_ADD;
        in[0] = out += node->operation.offset;
    }
    c->program->scalars[c->emitted[ND_SCALAR_STAGE]++] = nd_scalar_instruction_of(code, out, in);
    absorb_operand(c, stage, node);
    c->program->scalar_count = c->emitted[ND_SCALAR_STAGE];
    c->program->cost[node->pace] += SCALAR_COST;
}

static nd_operand operand_of(const compiler *c, nd_id id, bool by_rows)
{
    const nd_node *node = &c->plan.graph->nodes[id];
    nd_access access = !c->plan.of[id].stored ? ND_IN_BLOCK : by_rows ? ND_BY_ROWS : ND_WHOLE;
    nd_view view = {c->plan.of[id].values, (size_t)node->rows, (size_t)node->columns, (size_t)node->rows};
    return (nd_operand){view, access, (size_t)c->plan.of[id].slot};
}

/* The lowest run of free slots, so that block memory stays small and hot. */
static bool take_slots(compiler *c, nd_stage *loop, nd_id id)
{
    size_t width = (size_t)c->plan.graph->nodes[id].columns, first = 0;
    for (size_t slot = 0; slot < loop->slots && slot < first + width; slot++)
        if (c->slot_taken[slot])
            first = slot + 1;
    if (!nd_reserve(&c->slot_taken, &c->slot_capacity, first + width + 1, sizeof(bool)))
        return false;
    memset(c->slot_taken + first, true, width);
    loop->slots = first + width > loop->slots ? first + width : loop->slots;
    c->plan.of[id].slot = (int32_t)first;
    return true;
}

/* Frees the block memory of operands that have no reader left; single columns only, if `narrow`. */
static void release_operands(compiler *c, const nd_node *node, bool narrow)
{
    for (int k = 0; k < node->operation.operands; k++) {
        nd_placement *operand = &c->plan.of[node->in[k]];
        size_t width = (size_t)c->plan.graph->nodes[node->in[k]].columns;
        bool may_be_overwritten = width == 1 && node->columns == 1 && node->operation.op == &nd_map_op;
        if (!operand->stored && narrow == may_be_overwritten && --operand->uses == 0)
            memset(c->slot_taken + operand->slot, false, width);
    }
}

static bool emit_instruction(compiler *c, nd_stage *stage, nd_id id)
{
    const nd_node *node = &c->plan.graph->nodes[id];
    release_operands(c, node, true);
    if (!c->plan.of[id].stored && !take_slots(c, stage, id))
        return false;
    release_operands(c, node, false);

    nd_instruction *step = &c->program->instructions[c->emitted[ND_LOOP_STAGE]++];
    nd_view in[3];
    step->operation = node->operation;
    step->out = operand_of(c, id, !nd_folds_rows(&node->operation));
    for (int k = 0; k < node->operation.operands; k++) {
        step->in[k] = operand_of(c, node->in[k], nd_streams(&c->plan, id, k));
        in[k] = step->in[k].view;
        nd_placement *operand = &c->plan.of[node->in[k]];
        if (step->in[k].access == ND_BY_ROWS && operand->read_in != c->stages)
            c->program->cost[node->pace] += FETCH_COST * (double)nd_view_size(&in[k]);
        operand->read_in = c->stages;
    }
    step->cost = nd_cost_of(&(nd_call){&step->operation, in, step->out.view, 0});
    c->program->cost[node->pace] += STAGE_COST + step->cost;
    return true;
}

static bool emit_call(compiler *c, nd_id id)
{
    const nd_node *node = &c->plan.graph->nodes[id];
    nd_operation *operation = nd_scratch_take(&c->program->scratch, 1, sizeof *operation);
    nd_view *in = nd_scratch_take(&c->program->scratch, (size_t)node->operation.operands, sizeof *in);
    if (!operation || !in)
        return false;
    *operation = node->operation;
    for (int k = 0; k < operation->operands; k++)
        in[k] = operand_of(c, nd_operands(node)[k], false).view;
    nd_whole_instruction *step = &c->program->calls[c->emitted[ND_WHOLE_STAGE]++];
    step->call = (nd_call){operation, in, operand_of(c, id, false).view, 0};
    step->map = nd_column_map_of(&step->call);
    if (step->map.kernel)
        nd_map_columns(&step->call, 0, step->in);
    c->program->cost[node->pace] += STAGE_COST + nd_cost_of(&step->call);
    return true;
}

static bool reserve_instructions(compiler *c)
{
    nd_program *program = c->program;
    size_t counts[ND_LOOP_STAGE + 1] = {0}, stages = 0;
    for (size_t i = 0; i < c->plan.ordered; i++) {
        counts[nd_stage_kind(&c->plan, c->plan.order[i])]++;
        stages += nd_begins_stage(&c->plan, i);
    }
    program->scalars = nd_scratch_take(&program->scratch, counts[ND_SCALAR_STAGE], sizeof *program->scalars);
    program->calls = nd_scratch_take(&program->scratch, counts[ND_WHOLE_STAGE], sizeof *program->calls);
    program->instructions = nd_scratch_take(&program->scratch, counts[ND_LOOP_STAGE], sizeof *program->instructions);
    program->stages = nd_scratch_take(&program->scratch, stages, sizeof *program->stages);
    return !program->scratch.failed;
}

static bool emit(compiler *c)
{
    nd_program *program = c->program;
    bool done = reserve_instructions(c);
    for (size_t i = 0; done && i < c->plan.ordered; i++) {
        nd_id id = c->plan.order[i];
        int kind = nd_stage_kind(&c->plan, id);
        if (nd_begins_stage(&c->plan, i))
            program->stages[c->stages++] =
                (nd_stage){.kind = kind, .first = c->emitted[kind], .rows = (size_t)c->plan.of[id].loop_rows};
        nd_stage *stage = &program->stages[c->stages - 1];
        stage->count++;
        if (kind == ND_SCALAR_STAGE)
            emit_scalar(c, stage, id);
        else
            done = kind == ND_LOOP_STAGE ? emit_instruction(c, stage, id) : emit_call(c, id);
        for (int pace = c->plan.graph->nodes[id].pace; pace < ND_PACES; pace++)
            program->section_end[pace] = c->stages;
    }
    for (size_t k = 0; done && k < c->stages; k++)
        if (program->stages[k].kind == ND_SCALAR_STAGE)
            nd_chain_scalars(program->scalars + program->stages[k].first, program->stages[k].count);
    return done;
}

static bool link_ends(const compiler *c, const nd_id *outputs, size_t count)
{
    nd_program *program = c->program;
    const nd_graph *graph = c->plan.graph;
    program->input_count = graph->input_count;
    program->inputs = nd_scratch_take(&program->scratch, graph->input_count, sizeof *program->inputs);
    program->output = nd_scratch_take(&program->scratch, count, sizeof *program->output);
    if (program->scratch.failed)
        return false;
    for (size_t k = 0; k < graph->input_count; k++) {
        nd_id id = graph->inputs[k];
        program->inputs[k] = (nd_program_input){id <= c->plan.last ? c->plan.of[id].values : NULL,
                                                nd_size_of(graph, id), graph->nodes[id].pace};
    }
    for (size_t i = 0; i < count; i++)
        program->output[i] = c->plan.of[outputs[i]].values;
    return true;
}

bool nd_program_compile(nd_program *program, const nd_graph *graph, const nd_id *outputs, size_t count)
{
    compiler c = {.plan = {.graph = graph, .outputs = outputs, .output_count = count}, .program = program};
    *program = (nd_program){0};
    bool compiled = !graph->failed && nd_schedule(&c.plan) && (program->memory = nd_assign_memory(&c.plan)) &&
                    emit(&c) && link_ends(&c, outputs, count);
    if (!compiled)
        nd_program_free(program);
    free(c.slot_taken);
    nd_scratch_free(&c.plan.scratch);
    return compiled;
}
