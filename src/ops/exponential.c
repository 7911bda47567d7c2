/* The exponential of a matrix. Each derivative is the exponential of a jet with twice the terms. */
#include "linalg/exponential.h"

#include "ops/matrices.h"

static size_t terms_in(nd_shape jet)
{
    return jet.rows > 0 ? jet.columns / jet.rows : 1;
}

static bool evaluate(const nd_call *call)
{
    size_t n = call->out.rows;
    return nd_exponential(n, terms_in((nd_shape){n, call->out.columns}), call->in->values, call->out.values);
}

static nd_id forward(nd_graph *graph, nd_id id, const nd_id tangents[])
{
    nd_shape shape = nd_shape_of(graph, id);
    size_t size = nd_size_of(graph, id);
    nd_id first = nd_place(graph, ND_ZERO, graph->nodes[id].in[0], 0, 2 * size);
    nd_id both = nd_place(graph, first, nd_expand_like(graph, tangents[0], id), size, 2 * size);
    nd_id longer = nd_slice(graph, both, 0, shape.rows, 2 * shape.columns);
    return nd_slice(graph, nd_apply_op(graph, &nd_exponential_op, longer, ND_ZERO), size, shape.rows, shape.columns);
}

/* The terms in reverse order, each transposed. */
static nd_id flipped(nd_graph *graph, nd_id jet)
{
    nd_shape shape = nd_shape_of(graph, jet);
    size_t n = shape.rows, terms = terms_in(shape);
    if (terms == 1)
        return nd_transposed(graph, jet);
    nd_buffer *table = nd_graph_table(graph, terms * n * n * sizeof(int32_t));
    if (!table)
        return ND_ZERO;
    for (size_t k = 0; k < terms * n * n; k++)
        ((int32_t *)table->data)[k] = (int32_t)((terms - 1 - k / (n * n)) * n * n + k % n * n + k / n % n);
    nd_id entries = nd_pick(graph, jet, table);
    nd_buffer_release(table);
    return nd_slice(graph, entries, 0, n, shape.columns);
}

/* The sum of Ȳ ⊙ Y is the trace of the last term of flipped(Ȳ) Y, and under a trace the derivative is its own
 * transpose. */
static void reverse(nd_graph *graph, nd_id id, nd_id bar, nd_id adjoints[])
{
    nd_id direction = flipped(graph, nd_expand_like(graph, bar, id));
    adjoints[0] = flipped(graph, forward(graph, id, &direction));
}

static double cost(const nd_call *call)
{
    size_t n = call->out.rows;
    return nd_cost_in_blas(nd_exponential_work(n, terms_in((nd_shape){n, call->out.columns})));
}

const nd_op nd_exponential_op = {
    .operands = 1,
    .shape = nd_shape_of_first,
    .evaluate = evaluate,
    .forward = forward,
    .reverse = reverse,
    .cost = cost,
};
