/* Reverse mode. An adjoint may be smaller than its node, and then stands for itself repeated. */
#include <stdlib.h>

#include "graph/derive.h"

typedef struct {
    nd_id spread; /* the sum of contributions to the whole node */
    nd_id placed; /* and, as one column, of those to its slices */
} adjoint;

nd_id nd_expand_like(nd_graph *graph, nd_id value, nd_id like)
{
    return nd_expand(graph, value, (size_t)graph->nodes[like].rows, (size_t)graph->nodes[like].columns);
}

static nd_id transposed(nd_graph *graph, nd_id a)
{
    return nd_derived(graph, ND_TRANSPOSE, a, ND_ZERO);
}

/* Operations that are one another's transposes. */
static nd_operation mirror(nd_operation operation)
{
    switch (operation.code) {
    case ND_GATHER: operation.code = ND_SCATTER; break;
    case ND_SCATTER: operation.code = ND_GATHER; break;
    case ND_SPARSE_PRODUCT: operation.code = ND_SPARSE_CROSS_PRODUCT; break;
    case ND_SPARSE_CROSS_PRODUCT: operation.code = ND_SPARSE_PRODUCT; break;
    case ND_RUNNING_SUM: operation.offset = !operation.offset; break;
    default: break;
    }
    return operation;
}

/* What node `id`, whose adjoint is `bar`, adds to the adjoint of its operand k. */
static nd_id contribution(nd_graph *graph, nd_id id, int k, nd_id bar)
{
    nd_node node = graph->nodes[id];
    nd_id a = node.in[0], b = node.in[1];
    size_t rows = (size_t)graph->nodes[node.in[k]].rows, columns = (size_t)graph->nodes[node.in[k]].columns;
    if (nd_is_elementwise(node.operation.code))
        return nd_sum_to(graph, nd_times(graph, bar, nd_partial(graph, id, k)), (size_t)node.rows, (size_t)node.columns,
                         node.in[k]);
    switch (node.operation.code) {
    case ND_SUM_DOWN:
    case ND_SUM_ACROSS: return bar;
    case ND_MAX_DOWN:
    case ND_MAX_ACROSS: return nd_times(graph, bar, nd_maximum_shares(graph, id));
    case ND_LOG_DETERMINANT: return nd_times(graph, bar, nd_inverse_transposed(graph, a));
    case ND_PLACE:
        if (k == 0)
            return nd_sum_to(graph, bar, (size_t)node.rows, 1, a);
        return nd_size_of(graph, bar) == 1 ? bar : nd_slice(graph, bar, (size_t)node.operation.offset, rows, columns);
    case ND_PRODUCT:
        return k == 0 ? nd_derived(graph, ND_PRODUCT, nd_expand_like(graph, bar, id), transposed(graph, b))
                      : nd_derived(graph, ND_CROSS_PRODUCT, a, nd_expand_like(graph, bar, id));
    case ND_CROSS_PRODUCT:
        if (nd_size_of(graph, id) == 1)
            return nd_times(graph, bar, k == 0 ? b : a);
        return k == 0 ? nd_derived(graph, ND_PRODUCT, b, transposed(graph, nd_expand_like(graph, bar, id)))
                      : nd_derived(graph, ND_PRODUCT, a, nd_expand_like(graph, bar, id));
    case ND_SOLVE: {
        nd_id back = nd_derived(graph, ND_SOLVE, transposed(graph, a), nd_expand_like(graph, bar, id));
        if (k == 1)
            return back;
        return nd_times(graph, nd_number(graph, -1), nd_derived(graph, ND_PRODUCT, back, transposed(graph, id)));
    }
    default: return nd_structure(graph, mirror(node.operation), nd_expand_like(graph, bar, id), ND_ZERO, rows, columns);
    }
}

static nd_id total(nd_graph *graph, adjoint parts, nd_id id)
{
    if (nd_size_of(graph, parts.placed) != 1)
        parts.placed =
            nd_slice(graph, parts.placed, 0, (size_t)graph->nodes[id].rows, (size_t)graph->nodes[id].columns);
    return nd_add(graph, parts.spread, parts.placed);
}

void nd_sweep_back(nd_graph *graph, nd_id last, const bool *passes, nd_id *totals)
{
    adjoint *adjoints = calloc((size_t)last + ND_DIRECTION + 1, sizeof *adjoints);
    graph->failed |= !adjoints;
    for (nd_id id = last; adjoints && id > ND_DIRECTION; id--) {
        nd_id bar = totals[id] = nd_add(graph, totals[id], total(graph, adjoints[id], id));
        nd_node node = graph->nodes[id];
        for (int k = 0; bar != ND_ZERO && (!passes || passes[id]) && k < nd_operand_count(node.operation.code); k++) {
            nd_id operand = node.in[k];
            adjoint *parts = &adjoints[operand];
            if (!graph->nodes[operand].depends)
                continue;
            if (node.operation.code == ND_SLICE)
                parts->placed = nd_place(graph, parts->placed, nd_expand_like(graph, bar, id),
                                         (size_t)node.operation.offset, nd_size_of(graph, operand));
            else
                parts->spread = nd_add(graph, parts->spread, contribution(graph, id, k, bar));
        }
    }
    if (adjoints)
        totals[ND_POINT] = nd_add(graph, totals[ND_POINT], total(graph, adjoints[ND_POINT], ND_POINT));
    free(adjoints);
}

nd_id *nd_adjoints_of(nd_graph *graph, nd_id output, nd_id weights)
{
    nd_id *totals = calloc((size_t)output + ND_DIRECTION + 1, sizeof *totals);
    graph->failed |= !totals;
    if (totals) {
        totals[output] = weights;
        nd_sweep_back(graph, output, NULL, totals);
    }
    return totals;
}

nd_id nd_gradient_of(nd_graph *graph, nd_id output, nd_id weights)
{
    nd_id *adjoints = nd_adjoints_of(graph, output, weights);
    nd_id gradient = adjoints ? nd_expand_like(graph, adjoints[ND_POINT], ND_POINT) : ND_ZERO;
    free(adjoints);
    return gradient;
}

static nd_id size_of(nd_graph *graph, nd_id id)
{
    return nd_map(graph, ND_ABS, id, ND_ZERO, ND_ZERO);
}

/* What a node's own rounding error is relative to; ND_ZERO where it only selects or moves entries. */
static nd_id rounded_size(nd_graph *graph, nd_id id)
{
    nd_node node = graph->nodes[id];
    int code = node.operation.code;
    if (code == ND_PRODUCT || code == ND_CROSS_PRODUCT)
        return nd_derived(graph, code, size_of(graph, node.in[0]), size_of(graph, node.in[1]));
    bool selects = code == ND_COPY || code == ND_NEG || (code >= ND_ABS && code <= ND_WHERE) || code == ND_MAX_ACROSS ||
                   code == ND_MAX_DOWN;
    bool moves = code == ND_GATHER || code == ND_TRANSPOSE || code == ND_SLICE || code == ND_PLACE;
    return selects || moves ? ND_ZERO : id;
}

nd_id nd_rounding_of(nd_graph *graph, nd_id output, bool *complete)
{
    nd_id *adjoints = nd_adjoints_of(graph, output, ND_ONE), sum = ND_ZERO;
    *complete = true;
    for (nd_id id = ND_DIRECTION + 1; adjoints && id <= output; id++) {
        if (adjoints[id] == ND_ZERO)
            continue;
        int code = graph->nodes[id].operation.code;
        /* The tails of distributions come from series, whose errors are many last bits. */
        bool is_tail = nd_is_elementwise(code) && code >= ND_NORMAL_TAIL;
        *complete &= !is_tail && code != ND_SOLVE && code != ND_LOG_DETERMINANT && code != ND_SPARSE_PRODUCT &&
                     code != ND_SPARSE_CROSS_PRODUCT;
        nd_id effect = nd_times(graph, adjoints[id], rounded_size(graph, id));
        sum = nd_add(graph, sum, nd_total(graph, size_of(graph, effect)));
    }
    free(adjoints);
    return sum;
}
