/* Rules that several descriptors share. */
#include "ops/ops.h"

nd_shape nd_shape_of_first(nd_shape a, nd_shape b)
{
    (void)b;
    return a;
}

nd_id nd_forward_linear(nd_graph *graph, nd_id id, const nd_id tangents[])
{
    nd_id sum = ND_ZERO;
    for (int k = 0; k < graph->nodes[id].operation.operands; k++) {
        nd_node node = graph->nodes[id];
        if (tangents[k] == ND_ZERO)
            continue;
        node.operation.zero_safe = node.operation.operands == 2;
        node.in[k] = nd_expand_like(graph, tangents[k], node.in[k]);
        sum = nd_add(graph, sum, nd_build(graph, node.operation, node.in, (size_t)node.rows, (size_t)node.columns));
    }
    return sum;
}

nd_id nd_transpose_of(nd_graph *graph, nd_id id, const nd_op *transpose, nd_id bar)
{
    nd_node node = graph->nodes[id];
    nd_shape shape = nd_shape_of(graph, node.in[0]);
    node.operation.op = transpose;
    return nd_build(graph, node.operation, (nd_id[]){nd_expand_like(graph, bar, id)}, shape.rows, shape.columns);
}

nd_id nd_factor_out(nd_graph *graph, nd_node node)
{
    nd_id factor = ND_ONE;
    bool found = false;
    for (int k = 0; k < node.operation.operands; k++) {
        if (nd_size_of(graph, node.in[k]) == 1)
            continue;
        nd_scaled parts = nd_split(graph, node.in[k]);
        found |= parts.factor != ND_ONE;
        factor = nd_times(graph, factor, parts.factor);
        node.in[k] = parts.core;
    }
    if (!found)
        return ND_NONE;
    return nd_times(graph, factor, nd_build(graph, node.operation, node.in, (size_t)node.rows, (size_t)node.columns));
}

nd_id nd_rounds_nothing(nd_graph *graph, nd_id id)
{
    (void)graph, (void)id;
    return ND_ZERO;
}

nd_id nd_rounds_result(nd_graph *graph, nd_id id)
{
    (void)graph;
    return id;
}

void nd_links_nothing(nd_links *links)
{
    (void)links;
}
