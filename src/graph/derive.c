#include "graph/derive.h"

#include "linalg/vector.h"

nd_id nd_derived(nd_graph *graph, int code, nd_id a, nd_id b)
{
    size_t rows = (size_t)graph->nodes[a].rows, columns = (size_t)graph->nodes[a].columns;
    size_t b_columns = (size_t)graph->nodes[b].columns;
    nd_operation operation = {.code = (uint8_t)code, .zero_safe = code == ND_PRODUCT || code == ND_CROSS_PRODUCT};
    switch (code) {
    case ND_SUM_DOWN: return nd_structure(graph, operation, a, b, 1, columns);
    case ND_SUM_ACROSS: return nd_structure(graph, operation, a, b, rows, 1);
    case ND_TRANSPOSE: return nd_structure(graph, operation, a, b, columns, rows);
    case ND_CROSS_PRODUCT: return nd_structure(graph, operation, a, b, columns, b_columns);
    default: return nd_structure(graph, operation, a, b, rows, b_columns);
    }
}

nd_id nd_maximum_shares(nd_graph *graph, nd_id id)
{
    nd_node node = graph->nodes[id];
    nd_id ties = nd_map(graph, ND_EQUAL, node.in[0], id, ND_ZERO);
    nd_id count = nd_derived(graph, node.operation.code == ND_MAX_DOWN ? ND_SUM_DOWN : ND_SUM_ACROSS, ties, ND_ZERO);
    return nd_map(graph, ND_DIV, ties, count, ND_ZERO);
}

nd_id nd_inverse_transposed(nd_graph *graph, nd_id a)
{
    size_t n = (size_t)graph->nodes[a].rows;
    nd_buffer *identity = nd_buffer_new(n * n * sizeof(double));
    if (!identity) {
        graph->failed = true;
        return ND_ZERO;
    }
    double *values = identity->data;
    for (size_t i = 0; i < n * n; i++)
        values[i] = i % (n + 1) == 0;
    nd_id right = nd_constant(graph, identity, n, n);
    nd_buffer_release(identity);
    return nd_derived(graph, ND_SOLVE, nd_derived(graph, ND_TRANSPOSE, a, ND_ZERO), right);
}
