#include "model/pieces.h"

#include <stdlib.h>

#include "graph/recurrence.h"
#include "linalg/vector.h"

/* A length written out term by term has a few terms; a longer sum is no single kink in practice. */
enum { DEEPEST_SUM = 8 };

static bool is_step(int code)
{
    return code == ND_SIGN || (code >= ND_FLOOR && code <= ND_NOT_EQUAL_OR_NAN);
}

static bool has_slope(const nd_operation *operation, int k)
{
    int code = operation->code;
    if (k < 3 && operation->op->flat >> k & 1)
        return false;
    bool is_remainder = code == ND_FMOD || code == ND_MOD;
    return (!is_step(code) || is_remainder) && code != ND_SHIFT && !(code == ND_WHERE && k == 0);
}

static bool is_sum_of_squares(const nd_graph *graph, nd_id id, int depth)
{
    const nd_node *node = &graph->nodes[id];
    const nd_op *op = node->operation.op;
    if (depth == DEEPEST_SUM)
        return false;
    if (node->operation.code == ND_ADD)
        return is_sum_of_squares(graph, node->in[0], depth + 1) && is_sum_of_squares(graph, node->in[1], depth + 1);
    if (op == &nd_sum_down_op || op == &nd_sum_across_op || op == &nd_scatter_op || op == &nd_slice_op)
        return is_sum_of_squares(graph, node->in[0], depth + 1);
    return op == &nd_cross_product_op ? node->in[0] == node->in[1]
                                      : node->operation.code == ND_SQUARE && nd_varies(graph, id);
}

static bool is_kink(const nd_graph *graph, nd_id id)
{
    const nd_node *node = &graph->nodes[id];
    int code = node->operation.code;
    return code == ND_ABS || code == ND_MIN || code == ND_MAX || node->operation.op->fold == ND_MAX ||
           (code == ND_SQRT && is_sum_of_squares(graph, node->in[0], 0));
}

/* Marks the nodes that vary and that the outputs need; with `by_slope`, that their slopes need. */
static bool *find_needed(nd_graph *graph, const nd_id *outputs, size_t count, bool by_slope)
{
    bool *needed = nd_graph_allocate(graph, graph->count, sizeof *needed);
    for (size_t k = 0; needed && k < count; k++)
        needed[outputs[k]] = nd_varies(graph, outputs[k]);
    for (nd_id id = (nd_id)graph->count - 1; needed && id > ND_ONE; id--) {
        const nd_node *node = &graph->nodes[id];
        for (int k = 0; needed[id] && k < node->operation.operands; k++) {
            nd_id operand = nd_operands(node)[k];
            needed[operand] |= nd_varies(graph, operand) && (!by_slope || has_slope(&node->operation, k));
        }
    }
    return needed;
}

static void add_kink(nd_graph *graph, nd_kinks *kinks, nd_kink kink)
{
    graph->failed |= !nd_reserve(&kinks->list, &kinks->capacity, kinks->count + 1, sizeof kink);
    if (!graph->failed)
        kinks->list[kinks->count++] = kink;
}

static void add_kinks_of_steps(nd_graph *graph, nd_id id, bool is_needed, nd_kinks *kinks)
{
    const nd_recurrence *recurrence = nd_recurrence_of(graph, id);
    for (size_t k = 0; recurrence && k < recurrence->kind_count; k++) {
        nd_step_kind *kind = &recurrence->kinds[k];
        nd_kinks own = nd_find_kinks(&kind->body, kind->results, kind->writes);
        kinks->has_steps |= own.has_steps;
        kinks->breaks += own.breaks * kind->steps;
        for (size_t i = 0; is_needed && i < own.count; i++) {
            nd_unfold(graph, id, k, &own.list[i].node, 1);
            add_kink(graph, kinks, (nd_kink){own.list[i].node, id});
        }
        graph->failed |= kind->body.failed;
        free(own.list);
    }
}

nd_kinks nd_find_kinks(nd_graph *graph, const nd_id *outputs, size_t count)
{
    nd_kinks kinks = {0};
    nd_id last = nd_last_of(outputs, count);
    bool *needed = find_needed(graph, outputs, count, true), *is_read = find_needed(graph, outputs, count, false);
    for (nd_id id = ND_ONE + 1; needed && is_read && id <= last; id++) {
        bool steps = is_read[id] && is_step(graph->nodes[id].operation.code);
        kinks.has_steps |= steps;
        kinks.breaks += steps || (needed[id] && is_kink(graph, id)) ? nd_size_of(graph, id) : 0;
        add_kinks_of_steps(graph, id, needed[id], &kinks);
        if (needed[id] && is_kink(graph, id))
            add_kink(graph, &kinks, (nd_kink){id, id});
    }
    free(needed);
    free(is_read);
    return kinks;
}

nd_id nd_kink_argument(nd_graph *graph, nd_id kink)
{
    nd_node node = graph->nodes[kink];
    int code = node.operation.code;
    if (code != ND_MIN && code != ND_MAX)
        return code == ND_SQRT ? kink : node.in[0];
    nd_id gap = nd_map(graph, ND_SUB, node.in[0], node.in[1], ND_ZERO);
    return nd_expand(graph, gap, (size_t)node.rows, (size_t)node.columns);
}

nd_id nd_count_ties(nd_graph *graph, const nd_kinks *kinks)
{
    nd_id count = ND_ZERO;
    for (size_t k = 0; k < kinks->count; k++) {
        /* Equal greatest entries share the slope, which is right whatever other kinks do. */
        if (!nd_is(graph, kinks->list[k].node, &nd_map_op))
            continue;
        nd_id ties = nd_map(graph, ND_EQUAL, nd_kink_argument(graph, kinks->list[k].node), ND_ZERO, ND_ZERO);
        count = nd_add(graph, count, nd_total(graph, ties));
    }
    return count;
}

static nd_id signature_of(nd_graph *graph, const nd_id *outputs, size_t count)
{
    bool *needed = find_needed(graph, outputs, count, false);
    nd_id signature = ND_ZERO, last = nd_last_of(outputs, count);
    for (nd_id id = ND_ONE + 1; needed && id <= last; id++) {
        const nd_recurrence *recurrence = needed[id] ? nd_recurrence_of(graph, id) : NULL;
        /* A remainder changes all the time, so it always counts as a change of step. */
        nd_id own = needed[id] && is_step(graph->nodes[id].operation.code) ? nd_total(graph, id) : ND_ZERO;
        for (size_t k = 0; recurrence && k < recurrence->kind_count; k++) {
            nd_step_kind *kind = &recurrence->kinds[k];
            nd_id column = signature_of(&kind->body, kind->results, kind->writes);
            nd_unfold(graph, id, k, &column, 1);
            own = nd_add(graph, own, nd_total(graph, column));
        }
        if (own != ND_ZERO)
            signature = nd_add(graph, signature, nd_times(graph, nd_number(graph, nd_probe_entry(0, (size_t)id)), own));
    }
    free(needed);
    return signature;
}

nd_id nd_step_signature(nd_graph *graph, nd_id output)
{
    return signature_of(graph, &output, 1);
}
