/* Orders a graph's nodes, fuses those that run over the same rows, and gives each its memory.
 *
 * A node's level counts the passes over rows that must finish before it. Each level runs its small nodes first,
 * then one loop for each number of rows. A value used only inside its own loop never leaves the block. */
#include <stdlib.h>
#include <string.h>

#include "graph/program.h"

enum { SCALAR_COST = 8, STAGE_COST = 80 };

typedef struct {
    int32_t uses, level;
    int32_t latest;    /* the level by which its readers need it */
    int32_t loop_rows; /* 0 outside loops */
    int32_t slot;
    bool stored, in_place;
    double *values;
} placement;

typedef struct {
    const nd_graph *graph;
    nd_program *program;
    nd_scratch scratch;
    placement *of;
    nd_id last;
    nd_id *order;
    size_t ordered, stages;
    size_t emitted[ND_LOOP_STAGE + 1]; /* by the kind of stage */
    bool *slot_taken;
    size_t slot_capacity;
} compiler;

static bool is_scalar_step(const compiler *c, nd_id id)
{
    const nd_node *node = &c->graph->nodes[id];
    if (node->operation.op == &nd_place_op)
        return c->of[id].in_place && nd_size_of(c->graph, node->in[1]) == 1;
    return node->operation.op == &nd_map_op && nd_size_of(c->graph, id) == 1;
}

/* A slice is a pointer into its operand. */
static bool needs_instruction(const nd_node *node)
{
    return node->operation.op->evaluate && node->operation.op != &nd_slice_op;
}

/* Whether node `id` can take its operand k block by block. */
static bool streams(const compiler *c, nd_id id, int k)
{
    const nd_node *node = &c->graph->nodes[id];
    return c->of[id].loop_rows > 0 && nd_reads_rows(&node->operation, k) &&
           c->graph->nodes[node->in[k]].rows == c->of[id].loop_rows;
}

static bool is_fusable(const compiler *c, nd_id id, int k)
{
    const nd_node *node = &c->graph->nodes[id], *operand = &c->graph->nodes[nd_operands(node)[k]];
    return operand->pace == node->pace && streams(c, id, k) && !nd_folds_rows(&operand->operation);
}

/* Whether node `id` can only start once the loop of its operand k has ended. */
static bool waits_for(const compiler *c, nd_id id, int k)
{
    return c->of[nd_operands(&c->graph->nodes[id])[k]].loop_rows > 0 && !is_fusable(c, id, k);
}

static void assign_level(compiler *c, nd_id id)
{
    const nd_node *nodes = c->graph->nodes, *node = &nodes[id];
    const nd_id *in = nd_operands(node);
    placement *place = &c->of[id];
    int32_t rows = nd_folds_rows(&node->operation) ? nodes[in[0]].rows : node->rows;
    place->loop_rows = node->operation.op->order != ND_ALL_AT_ONCE && rows > ND_BLOCK_ROWS ? rows : 0;
    place->latest = INT32_MAX;
    for (int k = 0; k < node->operation.operands; k++) {
        int32_t level = c->of[in[k]].level + waits_for(c, id, k);
        if (nodes[in[k]].pace == node->pace && level > place->level)
            place->level = level;
    }
    /* A chain of pieces builds up one vector. */
    place->in_place = node->operation.op == &nd_place_op && nd_is(c->graph, in[0], &nd_place_op) &&
                      c->of[in[0]].uses == 1 && nodes[in[0]].pace == node->pace;
}

/* A column that only later loops read is computed in the first of them, where it may never need storing. */
static void postpone(compiler *c, nd_id id)
{
    const nd_node *node = &c->graph->nodes[id];
    placement *place = &c->of[id];
    if (place->loop_rows > 0 && node->operation.op == &nd_map_op && place->latest != INT32_MAX)
        place->level = place->latest;
    for (int k = 0; k < node->operation.operands; k++) {
        nd_id operand = nd_operands(node)[k];
        int32_t latest = place->level - waits_for(c, id, k);
        if (c->graph->nodes[operand].pace == node->pace && latest < c->of[operand].latest)
            c->of[operand].latest = latest;
    }
}

static void mark_stored(compiler *c, nd_id id)
{
    const nd_node *node = &c->graph->nodes[id];
    c->of[id].stored |= c->of[id].loop_rows == 0 || nd_folds_rows(&node->operation);
    for (int k = 0; k < node->operation.operands; k++) {
        placement *operand = &c->of[nd_operands(node)[k]];
        operand->stored |= !is_fusable(c, id, k) || operand->level != c->of[id].level;
    }
}

static int compare_in_loops(const void *left, const void *right, void *context)
{
    const compiler *c = context;
    nd_id a = *(const nd_id *)left, b = *(const nd_id *)right;
    return c->of[a].loop_rows != c->of[b].loop_rows ? c->of[a].loop_rows - c->of[b].loop_rows : a - b;
}

static size_t bucket_of(const compiler *c, nd_id id, size_t levels)
{
    return 2 * (c->graph->nodes[id].pace * levels + (size_t)c->of[id].level) + (c->of[id].loop_rows > 0);
}

/* A counting sort by pace, level and kind. */
static bool order_nodes(compiler *c, size_t levels)
{
    size_t buckets = 2 * ND_PACES * levels, *end = nd_scratch_take(&c->scratch, buckets + 1, sizeof *end);
    c->order = nd_scratch_take(&c->scratch, c->ordered, sizeof *c->order);
    if (c->scratch.failed)
        return false;
    for (nd_id id = 0; id <= c->last; id++)
        if (c->of[id].uses > 0 && needs_instruction(&c->graph->nodes[id]))
            end[bucket_of(c, id, levels) + 1]++;
    for (size_t bucket = 0; bucket < buckets; bucket++)
        end[bucket + 1] += end[bucket];
    for (nd_id id = 0; id <= c->last; id++)
        if (c->of[id].uses > 0 && needs_instruction(&c->graph->nodes[id]))
            c->order[end[bucket_of(c, id, levels)]++] = id;
    for (size_t bucket = 1; bucket < buckets; bucket += 2)
        qsort_r(c->order + end[bucket - 1], end[bucket] - end[bucket - 1], sizeof *c->order, compare_in_loops, c);
    return true;
}

static bool owns_memory(const compiler *c, nd_id id)
{
    const nd_operation *operation = &c->graph->nodes[id].operation;
    return c->of[id].uses > 0 && c->of[id].stored && !c->of[id].in_place && operation->op != &nd_slice_op &&
           !(operation->op == &nd_constant_op && operation->table);
}

static bool assign_memory(compiler *c)
{
    size_t size = 1;
    for (nd_id id = 0; id <= c->last; id++)
        size += owns_memory(c, id) ? nd_size_of(c->graph, id) : 0;
    c->program->memory = size <= ND_MAX_ENTRIES ? nd_buffer_new(size * sizeof(double)) : NULL;
    if (!c->program->memory)
        return false;
    double *next = c->program->memory->data;
    *next++ = 0; /* what scalar instructions read for the operands that they lack */
    for (nd_id id = 0; id <= c->last; id++) {
        const nd_node *node = &c->graph->nodes[id];
        placement *place = &c->of[id];
        if (owns_memory(c, id)) {
            place->values = next;
            next += nd_size_of(c->graph, id);
            if (nd_is_number(c->graph, id))
                *place->values = node->number;
            else if (node->operation.op == &nd_input_op)
                memset(place->values, 0, nd_size_of(c->graph, id) * sizeof(double));
        } else if (place->uses > 0 && place->stored) {
            place->values = node->operation.op == &nd_constant_op
                                ? node->operation.table->data
                                : c->of[node->in[0]].values + (place->in_place ? 0 : node->operation.offset);
        }
    }
    return true;
}

static void emit_scalar(compiler *c, nd_id id)
{
    const nd_node *node = &c->graph->nodes[id];
    const double *memory = c->program->memory->data;
    nd_scalar_instruction *step = &c->program->scalars[c->emitted[ND_SCALAR_STAGE]++];
    *step = (nd_scalar_instruction){.code = node->operation.code, .out = (int32_t)(c->of[id].values - memory)};
    for (int k = 0; k < node->operation.operands; k++)
        step->in[k] = (int32_t)(c->of[node->in[k]].values - memory);
    if (node->operation.op == &nd_place_op) {
        step->code = ND_ADD;
        step->in[0] = step->out += node->operation.offset;
    }
    c->program->cost[node->pace] += SCALAR_COST;
}

static nd_operand operand_of(const compiler *c, nd_id id, bool by_rows)
{
    const nd_node *node = &c->graph->nodes[id];
    nd_access access = !c->of[id].stored ? ND_IN_BLOCK : by_rows ? ND_BY_ROWS : ND_WHOLE;
    nd_view view = {c->of[id].values, (size_t)node->rows, (size_t)node->columns, (size_t)node->rows};
    return (nd_operand){view, access, (size_t)c->of[id].slot};
}

/* The lowest run of free slots, so that block memory stays small and hot. */
static bool take_slots(compiler *c, nd_stage *loop, nd_id id)
{
    size_t width = (size_t)c->graph->nodes[id].columns, first = 0;
    for (size_t slot = 0; slot < loop->slots && slot < first + width; slot++)
        if (c->slot_taken[slot])
            first = slot + 1;
    if (!nd_reserve(&c->slot_taken, &c->slot_capacity, first + width + 1, sizeof(bool)))
        return false;
    memset(c->slot_taken + first, true, width);
    loop->slots = first + width > loop->slots ? first + width : loop->slots;
    c->of[id].slot = (int32_t)first;
    return true;
}

/* Frees the block memory of operands that have no reader left; single columns only, if `narrow`. */
static void release_operands(compiler *c, const nd_node *node, bool narrow)
{
    for (int k = 0; k < node->operation.operands; k++) {
        placement *operand = &c->of[node->in[k]];
        size_t width = (size_t)c->graph->nodes[node->in[k]].columns;
        bool may_be_overwritten = width == 1 && node->columns == 1 && node->operation.op == &nd_map_op;
        if (!operand->stored && narrow == may_be_overwritten && --operand->uses == 0)
            memset(c->slot_taken + operand->slot, false, width);
    }
}

static bool emit_instruction(compiler *c, nd_stage *stage, nd_id id)
{
    const nd_node *node = &c->graph->nodes[id];
    release_operands(c, node, true);
    if (!c->of[id].stored && !take_slots(c, stage, id))
        return false;
    release_operands(c, node, false);

    nd_instruction *step = &c->program->instructions[c->emitted[ND_LOOP_STAGE]++];
    nd_view in[3];
    step->operation = node->operation;
    step->out = operand_of(c, id, !nd_folds_rows(&node->operation));
    for (int k = 0; k < node->operation.operands; k++) {
        step->in[k] = operand_of(c, node->in[k], streams(c, id, k));
        in[k] = step->in[k].view;
    }
    step->cost = nd_cost_of(&(nd_call){&step->operation, in, step->out.view, 0});
    c->program->cost[node->pace] += STAGE_COST + step->cost;
    return true;
}

static bool emit_call(compiler *c, nd_id id)
{
    const nd_node *node = &c->graph->nodes[id];
    nd_operation *operation = nd_scratch_take(&c->program->scratch, 1, sizeof *operation);
    nd_view *in = nd_scratch_take(&c->program->scratch, (size_t)node->operation.operands, sizeof *in);
    if (!operation || !in)
        return false;
    *operation = node->operation;
    for (int k = 0; k < operation->operands; k++)
        in[k] = operand_of(c, nd_operands(node)[k], false).view;
    nd_whole_instruction *step = &c->program->calls[c->emitted[ND_WHOLE_STAGE]++];
    step->call = (nd_call){operation, in, operand_of(c, id, false).view, 0};
    if (operation->op == &nd_map_op && node->columns == 1 && node->rows > 0) {
        step->repeated = nd_map_columns(&step->call, 0, step->in);
        step->kernel = step->repeated == ND_ALL_REPEATED ? NULL : nd_simd()->map[operation->code];
    }
    c->program->cost[node->pace] += STAGE_COST + nd_cost_of(&step->call);
    return true;
}

static int stage_kind(const compiler *c, nd_id id)
{
    return c->of[id].loop_rows > 0 ? ND_LOOP_STAGE : is_scalar_step(c, id) ? ND_SCALAR_STAGE : ND_WHOLE_STAGE;
}

static bool begins_stage(const compiler *c, size_t position)
{
    if (position == 0)
        return true;
    nd_id a = c->order[position - 1], b = c->order[position];
    return c->graph->nodes[a].pace != c->graph->nodes[b].pace || stage_kind(c, a) != stage_kind(c, b) ||
           c->of[a].loop_rows != c->of[b].loop_rows || (c->of[a].loop_rows > 0 && c->of[a].level != c->of[b].level);
}

static bool reserve_instructions(compiler *c)
{
    nd_program *program = c->program;
    size_t counts[ND_LOOP_STAGE + 1] = {0}, stages = 0;
    for (size_t i = 0; i < c->ordered; i++) {
        counts[stage_kind(c, c->order[i])]++;
        stages += begins_stage(c, i);
    }
    program->scalars = nd_scratch_take(&program->scratch, counts[ND_SCALAR_STAGE], sizeof *program->scalars);
    program->scalar_count = counts[ND_SCALAR_STAGE];
    program->calls = nd_scratch_take(&program->scratch, counts[ND_WHOLE_STAGE], sizeof *program->calls);
    program->instructions = nd_scratch_take(&program->scratch, counts[ND_LOOP_STAGE], sizeof *program->instructions);
    program->stages = nd_scratch_take(&program->scratch, stages, sizeof *program->stages);
    return !program->scratch.failed;
}

static bool emit(compiler *c)
{
    nd_program *program = c->program;
    bool done = reserve_instructions(c);
    for (size_t i = 0; done && i < c->ordered; i++) {
        nd_id id = c->order[i];
        int kind = stage_kind(c, id);
        if (begins_stage(c, i))
            program->stages[c->stages++] =
                (nd_stage){.kind = kind, .first = c->emitted[kind], .rows = (size_t)c->of[id].loop_rows};
        nd_stage *stage = &program->stages[c->stages - 1];
        stage->count++;
        if (kind == ND_SCALAR_STAGE)
            emit_scalar(c, id);
        else
            done = kind == ND_LOOP_STAGE ? emit_instruction(c, stage, id) : emit_call(c, id);
        for (int pace = c->graph->nodes[id].pace; pace < ND_PACES; pace++)
            program->section_end[pace] = c->stages;
    }
    return done;
}

static bool link_ends(const compiler *c, const nd_id *outputs, size_t count)
{
    nd_program *program = c->program;
    const nd_graph *graph = c->graph;
    program->input_count = graph->input_count;
    program->inputs = nd_scratch_take(&program->scratch, graph->input_count, sizeof *program->inputs);
    program->output = nd_scratch_take(&program->scratch, count, sizeof *program->output);
    if (program->scratch.failed)
        return false;
    for (size_t k = 0; k < graph->input_count; k++) {
        nd_id id = graph->inputs[k];
        program->inputs[k] =
            (nd_program_input){id <= c->last ? c->of[id].values : NULL, nd_size_of(graph, id), graph->nodes[id].pace};
    }
    for (size_t i = 0; i < count; i++)
        program->output[i] = c->of[outputs[i]].values;
    return true;
}

static bool compile(compiler *c, const nd_id *outputs, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        c->of[outputs[i]].uses++;
        c->of[outputs[i]].stored = true;
    }
    for (nd_id id = c->last; id > ND_ONE; id--)
        for (int k = 0; c->of[id].uses > 0 && k < c->graph->nodes[id].operation.operands; k++)
            c->of[nd_operands(&c->graph->nodes[id])[k]].uses++;
    size_t levels = 1;
    for (nd_id id = 0; id <= c->last; id++)
        if (c->of[id].uses > 0) {
            assign_level(c, id);
            levels = (size_t)c->of[id].level >= levels ? (size_t)c->of[id].level + 1 : levels;
            c->ordered += needs_instruction(&c->graph->nodes[id]);
        }
    for (nd_id id = c->last; id >= 0; id--)
        if (c->of[id].uses > 0)
            postpone(c, id);
    for (nd_id id = 0; id <= c->last; id++)
        if (c->of[id].uses > 0)
            mark_stored(c, id);
    return order_nodes(c, levels) && assign_memory(c) && emit(c) && link_ends(c, outputs, count);
}

bool nd_program_compile(nd_program *program, const nd_graph *graph, const nd_id *outputs, size_t count)
{
    *program = (nd_program){0};
    compiler c = {.graph = graph, .program = program, .last = nd_last_of(outputs, count)};
    c.of = nd_scratch_take(&c.scratch, (size_t)c.last + 1, sizeof *c.of);
    bool compiled = c.of && !graph->failed && compile(&c, outputs, count);
    if (!compiled)
        nd_program_free(program);
    free(c.slot_taken);
    nd_scratch_free(&c.scratch);
    return compiled;
}
