/* Orders a graph's nodes, and fuses those that run over the same rows.
 *
 * A node's level counts the passes over rows that must finish before it. Each level runs its small nodes first,
 * then one loop for each number of rows. A value used only inside its own loop never leaves the block. */
#include <stdlib.h>

#include "graph/plan.h"

static bool is_scalar_step(const nd_plan *plan, nd_id id)
{
    const nd_node *node = &plan->graph->nodes[id];
    if (node->operation.op == &nd_place_op)
        return plan->of[id].in_place && nd_size_of(plan->graph, node->in[1]) == 1;
    return node->operation.op == &nd_map_op && nd_size_of(plan->graph, id) == 1;
}

/* A slice is a pointer into its operand. */
static bool needs_instruction(const nd_node *node)
{
    return node->operation.op->evaluate && node->operation.op != &nd_slice_op;
}

bool nd_streams(const nd_plan *plan, nd_id id, int k)
{
    const nd_node *node = &plan->graph->nodes[id];
    return plan->of[id].loop_rows > 0 && nd_reads_rows(&node->operation, k) &&
           plan->graph->nodes[node->in[k]].rows == plan->of[id].loop_rows;
}

static bool is_fusable(const nd_plan *plan, nd_id id, int k)
{
    const nd_node *node = &plan->graph->nodes[id], *operand = &plan->graph->nodes[nd_operands(node)[k]];
    return operand->pace == node->pace && nd_streams(plan, id, k) && !nd_folds_rows(&operand->operation);
}

/* Whether node `id` can only start once the loop of its operand k has ended. */
static bool waits_for(const nd_plan *plan, nd_id id, int k)
{
    return plan->of[nd_operands(&plan->graph->nodes[id])[k]].loop_rows > 0 && !is_fusable(plan, id, k);
}

static void assign_level(nd_plan *plan, nd_id id)
{
    const nd_node *nodes = plan->graph->nodes, *node = &nodes[id];
    const nd_id *in = nd_operands(node);
    nd_placement *place = &plan->of[id];
    int32_t rows = nd_folds_rows(&node->operation) ? nodes[in[0]].rows : node->rows;
    place->loop_rows = node->operation.op->order != ND_ALL_AT_ONCE && rows > ND_BLOCK_ROWS ? rows : 0;
    place->latest = INT32_MAX;
    for (int k = 0; k < node->operation.operands; k++) {
        int32_t level = plan->of[in[k]].level + waits_for(plan, id, k);
        if (nodes[in[k]].pace == node->pace && level > place->level)
            place->level = level;
    }
    /* A chain of pieces builds up one vector. */
    place->in_place = node->operation.op == &nd_place_op && nd_is(plan->graph, in[0], &nd_place_op) &&
                      plan->of[in[0]].uses == 1 && nodes[in[0]].pace == node->pace;
}

/* A column that only later loops read is computed in the first of them, where it may never need storing. */
static void postpone(nd_plan *plan, nd_id id)
{
    const nd_node *node = &plan->graph->nodes[id];
    nd_placement *place = &plan->of[id];
    if (place->loop_rows > 0 && node->operation.op == &nd_map_op && place->latest != INT32_MAX)
        place->level = place->latest;
    for (int k = 0; k < node->operation.operands; k++) {
        nd_id operand = nd_operands(node)[k];
        int32_t latest = place->level - waits_for(plan, id, k);
        if (plan->graph->nodes[operand].pace == node->pace && latest < plan->of[operand].latest)
            plan->of[operand].latest = latest;
    }
}

static void mark_stored(nd_plan *plan, nd_id id)
{
    const nd_node *node = &plan->graph->nodes[id];
    plan->of[id].stored |= plan->of[id].loop_rows == 0 || nd_folds_rows(&node->operation);
    for (int k = 0; k < node->operation.operands; k++) {
        nd_placement *operand = &plan->of[nd_operands(node)[k]];
        operand->stored |= !is_fusable(plan, id, k) || operand->level != plan->of[id].level;
    }
}

static int compare_in_loops(const void *left, const void *right, void *context)
{
    const nd_plan *plan = context;
    nd_id a = *(const nd_id *)left, b = *(const nd_id *)right;
    return plan->of[a].loop_rows != plan->of[b].loop_rows ? plan->of[a].loop_rows - plan->of[b].loop_rows : a - b;
}

static size_t bucket_of(const nd_plan *plan, nd_id id, size_t levels)
{
    return 2 * (plan->graph->nodes[id].pace * levels + (size_t)plan->of[id].level) + (plan->of[id].loop_rows > 0);
}

/* A counting sort by pace, level and kind. */
static bool order_nodes(nd_plan *plan, size_t levels)
{
    size_t buckets = 2 * levels * ND_PACES, *end = nd_scratch_take(&plan->scratch, buckets + 1, sizeof *end);
    plan->order = nd_scratch_take(&plan->scratch, plan->ordered, sizeof *plan->order);
    if (plan->scratch.failed)
        return false;
    for (nd_id id = 0; id <= plan->last; id++)
        if (plan->of[id].uses > 0 && needs_instruction(&plan->graph->nodes[id]))
            end[bucket_of(plan, id, levels) + 1]++;
    for (size_t bucket = 0; bucket < buckets; bucket++)
        end[bucket + 1] += end[bucket];
    for (nd_id id = 0; id <= plan->last; id++)
        if (plan->of[id].uses > 0 && needs_instruction(&plan->graph->nodes[id]))
            plan->order[end[bucket_of(plan, id, levels)]++] = id;
    for (size_t bucket = 1; bucket < buckets; bucket += 2)
        qsort_r(plan->order + end[bucket - 1], end[bucket] - end[bucket - 1], sizeof *plan->order, compare_in_loops,
                plan);
    return true;
}

int nd_stage_kind(const nd_plan *plan, nd_id id)
{
    return plan->of[id].loop_rows > 0 ? ND_LOOP_STAGE : is_scalar_step(plan, id) ? ND_SCALAR_STAGE : ND_WHOLE_STAGE;
}

bool nd_begins_stage(const nd_plan *plan, size_t position)
{
    if (position == 0)
        return true;
    nd_id a = plan->order[position - 1], b = plan->order[position];
    return plan->graph->nodes[a].pace != plan->graph->nodes[b].pace ||
           nd_stage_kind(plan, a) != nd_stage_kind(plan, b) || plan->of[a].loop_rows != plan->of[b].loop_rows ||
           (plan->of[a].loop_rows > 0 && plan->of[a].level != plan->of[b].level);
}

bool nd_schedule(nd_plan *plan)
{
    plan->last = nd_last_of(plan->outputs, plan->output_count);
    plan->of = nd_scratch_take(&plan->scratch, (size_t)plan->last + 1, sizeof *plan->of);
    if (!plan->of)
        return false;
    for (size_t i = 0; i < plan->output_count; i++) {
        plan->of[plan->outputs[i]].uses++;
        plan->of[plan->outputs[i]].stored = true;
    }
    for (nd_id id = plan->last; id > ND_ONE; id--)
        for (int k = 0; plan->of[id].uses > 0 && k < plan->graph->nodes[id].operation.operands; k++)
            plan->of[nd_operands(&plan->graph->nodes[id])[k]].uses++;
    size_t levels = 1;
    for (nd_id id = 0; id <= plan->last; id++)
        if (plan->of[id].uses > 0) {
            assign_level(plan, id);
            levels = (size_t)plan->of[id].level >= levels ? (size_t)plan->of[id].level + 1 : levels;
            plan->ordered += needs_instruction(&plan->graph->nodes[id]);
        }
    for (nd_id id = plan->last; id >= 0; id--)
        if (plan->of[id].uses > 0)
            postpone(plan, id);
    for (nd_id id = 0; id <= plan->last; id++)
        if (plan->of[id].uses > 0)
            mark_stored(plan, id);
    return order_nodes(plan, levels);
}
