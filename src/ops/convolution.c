/* The convolution of two vectors. Its adjoint in either is a convolution with the other backwards. */
#include "linalg/convolution.h"

#include "ops/links.h"
#include "ops/ops.h"

static nd_terms terms_of(const nd_view *view, ptrdiff_t first)
{
    return (nd_terms){view->values, first, (ptrdiff_t)view->rows};
}

static bool evaluate(const nd_call *call)
{
    return nd_convolve(terms_of(&call->in[0], 0), terms_of(&call->in[1], 0), call->operation->zero_safe,
                       terms_of(&call->out, call->operation->offset));
}

static nd_id backwards(nd_graph *graph, nd_id vector)
{
    size_t count = nd_size_of(graph, vector);
    nd_buffer *table = count > 1 ? nd_graph_table(graph, count * sizeof(int32_t)) : NULL;
    if (!table)
        return vector;
    for (size_t i = 0; i < count; i++)
        ((int32_t *)table->data)[i] = (int32_t)(count - 1 - i);
    nd_id reversed = nd_pick(graph, vector, table);
    nd_buffer_release(table);
    return reversed;
}

static void reverse(nd_graph *graph, nd_id id, nd_id bar, nd_id adjoints[])
{
    nd_node node = graph->nodes[id];
    for (int k = 0; k < 2; k++) {
        if (!nd_varies(graph, node.in[k]))
            continue;
        nd_id other = node.in[1 - k], in[2] = {nd_expand_like(graph, bar, id)};
        in[1] = backwards(graph, other);
        int32_t offset = graph->nodes[other].rows - 1 - node.operation.offset;
        nd_operation transpose = {.op = &nd_convolution_op, .offset = offset, .zero_safe = true};
        adjoints[k] = nd_build(graph, transpose, in, nd_size_of(graph, node.in[k]), 1);
    }
}

/* A band, unless listing it would take quadratic time. */
static void link_band(nd_links *links)
{
    static const double MOST_LINKS = 2e7;
    nd_shape out = nd_linked_shape(links);
    for (int k = 0; k < 2; k++) {
        ptrdiff_t own = (ptrdiff_t)nd_operand_shape(links, k).rows,
                  other = (ptrdiff_t)nd_operand_shape(links, 1 - k).rows;
        if ((double)out.rows * (double)(own < other ? own : other) > MOST_LINKS) {
            links->all(links, nd_column_of(out, 0), k, nd_run_of(0, (size_t)own));
            continue;
        }
        for (size_t i = 0; i < out.rows; i++) {
            ptrdiff_t end = (ptrdiff_t)i + links->node->operation.offset + 1, first = end > other ? end - other : 0;
            end = end < own ? end : own;
            if (first < end)
                links->all(links, nd_run_of(i, 1), k, nd_run_of((size_t)first, (size_t)(end - first)));
        }
    }
}

static double cost(const nd_call *call)
{
    return nd_convolution_cost((ptrdiff_t)call->in[0].rows, (ptrdiff_t)call->in[1].rows, (ptrdiff_t)call->out.rows);
}

const nd_op nd_convolution_op = {
    .operands = 2,
    .evaluate = evaluate,
    .simplify = nd_factor_out,
    .forward = nd_forward_linear,
    .reverse = reverse,
    .sparsity = link_band,
    .cost = cost,
};
