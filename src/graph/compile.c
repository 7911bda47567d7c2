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
    size_t ordered, scalars, instructions, stages;
    bool *slot_taken;
    size_t slot_capacity;
} compiler;

static nd_section section_of(const nd_node *node)
{
    return node->depends & ND_ON_DIRECTION ? ND_DIRECTION_SECTION : ND_POINT_SECTION;
}

static bool is_scalar_step(const compiler *c, nd_id id)
{
    const nd_node *node = &c->graph->nodes[id];
    if (node->operation.code == ND_PLACE)
        return c->of[id].in_place && nd_size_of(c->graph, node->in[1]) == 1;
    return nd_is_elementwise(node->operation.code) && nd_size_of(c->graph, id) == 1;
}

static bool needs_instruction(const nd_node *node)
{
    return node->operation.code < ND_OPERATION_COUNT && node->operation.code != ND_SLICE;
}

/* Whether node `id` can take its operand k block by block. */
static bool streams(const compiler *c, nd_id id, int k)
{
    const nd_node *node = &c->graph->nodes[id];
    return c->of[id].loop_rows > 0 && nd_reads_rows(node->operation.code, k) &&
           c->graph->nodes[node->in[k]].rows == c->of[id].loop_rows;
}

static void assign_level(compiler *c, nd_id id)
{
    const nd_node *nodes = c->graph->nodes, *node = &nodes[id];
    placement *place = &c->of[id];
    int code = node->operation.code;
    int32_t rows = nd_is_reduction(code) ? nodes[node->in[0]].rows : node->rows;
    place->loop_rows = nd_works_by_rows(code) && rows > ND_BLOCK_ROWS ? rows : 0;
    place->stored |= place->loop_rows == 0 || nd_is_reduction(code);
    bool fusable[3] = {false};
    for (int k = 0; k < nd_operand_count(code); k++) {
        const placement *operand = &c->of[node->in[k]];
        if (section_of(&nodes[node->in[k]]) != section_of(node))
            continue;
        fusable[k] = streams(c, id, k) && !nd_is_reduction(nodes[node->in[k]].operation.code);
        int32_t level = operand->level + (operand->loop_rows > 0 && !fusable[k]);
        place->level = level > place->level ? level : place->level;
    }
    for (int k = 0; k < nd_operand_count(code); k++)
        c->of[node->in[k]].stored |= !fusable[k] || c->of[node->in[k]].level != place->level;
    /* A chain of pieces builds up one vector. */
    place->in_place = code == ND_PLACE && nodes[node->in[0]].operation.code == ND_PLACE &&
                      c->of[node->in[0]].uses == 1 && section_of(&nodes[node->in[0]]) == section_of(node);
}

static int compare_in_loops(const void *left, const void *right, void *context)
{
    const compiler *c = context;
    nd_id a = *(const nd_id *)left, b = *(const nd_id *)right;
    return c->of[a].loop_rows != c->of[b].loop_rows ? c->of[a].loop_rows - c->of[b].loop_rows : a - b;
}

static size_t bucket_of(const compiler *c, nd_id id, size_t levels)
{
    return 2 * (section_of(&c->graph->nodes[id]) * levels + (size_t)c->of[id].level) + (c->of[id].loop_rows > 0);
}

/* A counting sort by section, level and kind. */
static bool order_nodes(compiler *c, size_t levels)
{
    size_t buckets = 4 * levels, *end = nd_scratch_take(&c->scratch, buckets + 1, sizeof *end);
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
    return c->of[id].uses > 0 && c->of[id].stored && !c->of[id].in_place && operation->code != ND_SLICE &&
           !(operation->code == ND_CONSTANT && operation->table);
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
        } else if (place->uses > 0 && place->stored) {
            place->values = node->operation.code == ND_CONSTANT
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
    nd_scalar_instruction *step = &c->program->scalars[c->scalars++];
    *step = (nd_scalar_instruction){.code = node->operation.code, .out = (int32_t)(c->of[id].values - memory)};
    for (int k = 0; k < nd_operand_count(node->operation.code); k++)
        step->in[k] = (int32_t)(c->of[node->in[k]].values - memory);
    if (step->code == ND_PLACE) {
        step->code = ND_ADD;
        step->in[0] = step->out += node->operation.offset;
    }
    c->program->cost[section_of(node)] += SCALAR_COST;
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
    for (int k = 0; k < nd_operand_count(node->operation.code); k++) {
        placement *operand = &c->of[node->in[k]];
        size_t width = (size_t)c->graph->nodes[node->in[k]].columns;
        bool may_be_overwritten = width == 1 && node->columns == 1 && nd_is_elementwise(node->operation.code);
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

    nd_instruction *step = &c->program->instructions[c->instructions++];
    step->operation = node->operation;
    step->out = operand_of(c, id, stage->rows > 0 && !nd_is_reduction(node->operation.code));
    for (int k = 0; k < nd_operand_count(node->operation.code); k++)
        step->in[k] = operand_of(c, node->in[k], streams(c, id, k));
    size_t rows = nd_is_reduction(node->operation.code) ? step->in[0].view.rows : step->out.view.rows;
    c->program->cost[section_of(node)] += STAGE_COST + nd_row_cost(step, rows) * (double)rows;
    return true;
}

static bool shares_stage(const compiler *c, nd_id a, nd_id b)
{
    return section_of(&c->graph->nodes[a]) == section_of(&c->graph->nodes[b]) &&
           c->of[a].loop_rows == c->of[b].loop_rows && is_scalar_step(c, a) == is_scalar_step(c, b) &&
           (c->of[a].loop_rows == 0 || c->of[a].level == c->of[b].level);
}

static bool emit(compiler *c)
{
    nd_program *program = c->program;
    size_t scalars = 0, stages = 0;
    for (size_t i = 0; i < c->ordered; i++) {
        scalars += is_scalar_step(c, c->order[i]);
        stages += i == 0 || !shares_stage(c, c->order[i - 1], c->order[i]);
    }
    program->scalars = nd_scratch_take(&program->scratch, scalars, sizeof *program->scalars);
    program->instructions = nd_scratch_take(&program->scratch, c->ordered - scalars, sizeof *program->instructions);
    program->stages = nd_scratch_take(&program->scratch, stages, sizeof *program->stages);
    if (program->scratch.failed)
        return false;
    for (size_t i = 0; i < c->ordered; i++) {
        nd_id id = c->order[i];
        bool scalar = is_scalar_step(c, id);
        size_t rows = (size_t)c->of[id].loop_rows;
        if (i == 0 || !shares_stage(c, c->order[i - 1], id))
            program->stages[c->stages++] = (nd_stage){
                .kind = scalar ? ND_SCALAR_STAGE : (rows > 0 ? ND_LOOP_STAGE : ND_WHOLE_STAGE),
                .first = scalar ? c->scalars : c->instructions,
                .rows = rows,
            };
        nd_stage *stage = &program->stages[c->stages - 1];
        stage->count++;
        if (scalar)
            emit_scalar(c, id);
        else if (!emit_instruction(c, stage, id))
            return false;
        if (section_of(&c->graph->nodes[id]) == ND_POINT_SECTION)
            program->section_end[ND_POINT_SECTION] = c->stages;
    }
    program->section_end[ND_DIRECTION_SECTION] = c->stages;
    return true;
}

static bool compile(compiler *c, const nd_id *outputs, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        c->of[outputs[i]].uses++;
        c->of[outputs[i]].stored = true;
    }
    for (nd_id id = c->last; id > ND_DIRECTION; id--)
        for (int k = 0; c->of[id].uses > 0 && k < nd_operand_count(c->graph->nodes[id].operation.code); k++)
            c->of[c->graph->nodes[id].in[k]].uses++;
    size_t levels = 1;
    for (nd_id id = 0; id <= c->last; id++)
        if (c->of[id].uses > 0) {
            assign_level(c, id);
            levels = (size_t)c->of[id].level >= levels ? (size_t)c->of[id].level + 1 : levels;
            c->ordered += needs_instruction(&c->graph->nodes[id]);
        }
    return order_nodes(c, levels) && assign_memory(c) && emit(c);
}

bool nd_program_compile(nd_program *program, const nd_graph *graph, const nd_id *outputs, size_t count)
{
    *program = (nd_program){.inputs = nd_size_of(graph, ND_POINT)};
    compiler c = {.graph = graph, .program = program, .last = ND_DIRECTION};
    for (size_t i = 0; i < count; i++)
        c.last = outputs[i] > c.last ? outputs[i] : c.last;
    c.of = nd_scratch_take(&c.scratch, (size_t)c.last + 1, sizeof *c.of);
    bool compiled = c.of && !graph->failed && compile(&c, outputs, count);
    if (compiled) {
        program->input[ND_POINT_SECTION] = c.of[ND_POINT].values;
        program->input[ND_DIRECTION_SECTION] = c.of[ND_DIRECTION].values;
        for (size_t i = 0; i < count; i++)
            program->output[i] = c.of[outputs[i]].values;
    } else {
        nd_program_free(program);
    }
    free(c.slot_taken);
    nd_scratch_free(&c.scratch);
    return compiled;
}
