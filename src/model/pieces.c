#include "model/pieces.h"

#include <stdlib.h>

#include "base/scratch.h"
#include "linalg/vector.h"

/* A length written out term by term has a few terms; a longer sum is no single kink in practice. */
enum { DEEPEST_SUM = 8 };

static bool is_step(int code)
{
    return code == ND_SIGN || (code >= ND_FLOOR && code <= ND_NOT_EQUAL_OR_NAN);
}

static bool has_slope(int code, int k)
{
    bool is_remainder = code == ND_FMOD || code == ND_MOD;
    return (!is_step(code) || is_remainder) && code != ND_SHIFT && !(code == ND_WHERE && k == 0);
}

static bool is_sum_of_squares(const nd_graph *graph, nd_id id, int depth)
{
    const nd_node *node = &graph->nodes[id];
    switch (depth < DEEPEST_SUM ? node->operation.code : ND_CONSTANT) {
    case ND_SQUARE: return node->depends;
    case ND_CROSS_PRODUCT: return node->in[0] == node->in[1];
    case ND_ADD:
        return is_sum_of_squares(graph, node->in[0], depth + 1) && is_sum_of_squares(graph, node->in[1], depth + 1);
    case ND_SUM_DOWN:
    case ND_SUM_ACROSS:
    case ND_SCATTER:
    case ND_SLICE: return is_sum_of_squares(graph, node->in[0], depth + 1);
    default: return false;
    }
}

static bool is_kink(const nd_graph *graph, nd_id id)
{
    int code = graph->nodes[id].operation.code;
    return code == ND_ABS || code == ND_MIN || code == ND_MAX || code == ND_MAX_DOWN || code == ND_MAX_ACROSS ||
           (code == ND_SQRT && is_sum_of_squares(graph, graph->nodes[id].in[0], 0));
}

/* Marks the nodes that depend on the point and that the output needs; with `by_slope`, that its slope needs. */
static bool *find_needed(nd_graph *graph, nd_id output, bool by_slope)
{
    bool *needed = calloc((size_t)output + 1, sizeof *needed);
    graph->failed |= !needed;
    if (needed)
        needed[output] = graph->nodes[output].depends;
    for (nd_id id = output; needed && id > ND_DIRECTION; id--) {
        const nd_node *node = &graph->nodes[id];
        for (int k = 0; needed[id] && k < nd_operand_count(node->operation.code); k++)
            needed[node->in[k]] |=
                graph->nodes[node->in[k]].depends && (!by_slope || has_slope(node->operation.code, k));
    }
    return needed;
}

nd_kinks nd_find_kinks(nd_graph *graph, nd_id output)
{
    nd_kinks kinks = {0};
    bool any = false;
    for (nd_id id = ND_DIRECTION + 1; id <= output; id++) {
        kinks.has_steps |= graph->nodes[id].depends && is_step(graph->nodes[id].operation.code);
        any |= is_kink(graph, id);
    }
    bool *needed = any ? find_needed(graph, output, true) : NULL;
    for (nd_id id = ND_DIRECTION + 1; needed && id <= output && !graph->failed; id++) {
        if (!needed[id] || !is_kink(graph, id))
            continue;
        if (nd_reserve(&kinks.nodes, &kinks.capacity, kinks.count + 1, sizeof id))
            kinks.nodes[kinks.count++] = id;
        else
            graph->failed = true;
    }
    free(needed);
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
        if (!nd_is_elementwise(graph->nodes[kinks->nodes[k]].operation.code))
            continue;
        nd_id ties = nd_map(graph, ND_EQUAL, nd_kink_argument(graph, kinks->nodes[k]), ND_ZERO, ND_ZERO);
        count = nd_add(graph, count, nd_total(graph, ties));
    }
    return count;
}

nd_id nd_step_signature(nd_graph *graph, nd_id output)
{
    bool *needed = find_needed(graph, output, false);
    nd_id signature = ND_ZERO;
    for (nd_id id = ND_DIRECTION + 1; needed && id <= output; id++) {
        nd_node node = graph->nodes[id];
        if (!needed[id] || !is_step(node.operation.code))
            continue;
        /* A remainder changes all the time, so it always counts as a change of step. */
        nd_id weight = nd_number(graph, nd_probe_entry(0, (size_t)id));
        signature = nd_add(graph, signature, nd_times(graph, weight, nd_total(graph, id)));
    }
    free(needed);
    return signature;
}
