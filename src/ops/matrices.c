/* Operations that factorise a square matrix. */
#include "linalg/dense.h"
#include "linalg/vector.h"
#include "ops/ops.h"

static nd_shape shape_of_solution(nd_shape a, nd_shape b)
{
    (void)a;
    return b;
}

static bool solve(const nd_call *call)
{
    const nd_view *out = &call->out;
    nd_copy(nd_view_size(out), call->in[1].values, out->values);
    if (!nd_linear_solve(out->rows, call->in[0].values, out->columns, out->values))
        nd_fill(nd_view_size(out), NAN, out->values);
    return true;
}

/* dX = A⁻¹(dB - dA X) */
static nd_id forward_solve(nd_graph *graph, nd_id id, const nd_id tangents[])
{
    nd_id a = graph->nodes[id].in[0], right = nd_expand_like(graph, tangents[1], id);
    if (tangents[0] != ND_ZERO) {
        nd_id moved = nd_apply_op(graph, &nd_product_op, nd_expand_like(graph, tangents[0], a), id);
        right = nd_map(graph, ND_SUB, right, moved, ND_ZERO);
    }
    return nd_apply_op(graph, &nd_solve_op, a, right);
}

/* B̄ = A'⁻¹X̄, Ā = -B̄ X' */
static void reverse_solve(nd_graph *graph, nd_id id, nd_id bar, nd_id adjoints[])
{
    nd_id turned = nd_transposed(graph, graph->nodes[id].in[0]);
    adjoints[1] = nd_apply_op(graph, &nd_solve_op, turned, nd_expand_like(graph, bar, id));
    nd_id outer = nd_apply_op(graph, &nd_product_op, adjoints[1], nd_transposed(graph, id));
    adjoints[0] = nd_times(graph, nd_number(graph, -1), outer);
}

const nd_op nd_solve_op = {
    .operands = 2,
    .shape = shape_of_solution,
    .evaluate = solve,
    .forward = forward_solve,
    .reverse = reverse_solve,
};

static bool log_determinant(const nd_call *call)
{
    const nd_view *a = call->in;
    *call->out.values = (call->operation->offset ? nd_log_abs_determinant : nd_log_determinant)(a->rows, a->values);
    return true;
}

/* The slope of log det A is A'⁻¹. */
static nd_id slope_of_log_determinant(nd_graph *graph, nd_id id)
{
    nd_id a = graph->nodes[id].in[0];
    size_t n = (size_t)graph->nodes[a].rows;
    nd_buffer *identity = nd_graph_table(graph, n * n * sizeof(double));
    if (!identity)
        return ND_ZERO;
    for (size_t i = 0; i < n * n; i++)
        ((double *)identity->data)[i] = i % (n + 1) == 0;
    nd_id right = nd_constant(graph, identity, n, n);
    nd_buffer_release(identity);
    return nd_apply_op(graph, &nd_solve_op, nd_transposed(graph, a), right);
}

static nd_id forward_log_determinant(nd_graph *graph, nd_id id, const nd_id tangents[])
{
    return nd_total(graph, nd_times(graph, tangents[0], slope_of_log_determinant(graph, id)));
}

static void reverse_log_determinant(nd_graph *graph, nd_id id, nd_id bar, nd_id adjoints[])
{
    adjoints[0] = nd_times(graph, bar, slope_of_log_determinant(graph, id));
}

const nd_op nd_log_determinant_op = {
    .operands = 1,
    .evaluate = log_determinant,
    .forward = forward_log_determinant,
    .reverse = reverse_log_determinant,
};
