/* Operations that factorise a square matrix. */
#include "ops/matrices.h"

#include "linalg/dense.h"
#include "linalg/factor.h"
#include "linalg/vector.h"

enum { MATRIX, FACTOR, RIGHT };
/* What LAPACK spends before any arithmetic, and on each entry in passes that check, copy and estimate. */
enum { COST_OF_A_CALL = 400, COST_OF_PASSES = 12 };

static bool factorise(const nd_call *call)
{
    return nd_factorise_square(call->in->rows, call->in->values, call->out.values);
}

/* That of Cholesky. LU's is twice as much, and so are those of what follows from it. */
static double cost_of_factor(const nd_call *call)
{
    return COST_OF_A_CALL + COST_OF_PASSES * (double)nd_view_size(call->in) +
           nd_cost_in_blas(nd_cube(call->in->rows) / 5);
}

const nd_op nd_factor_op = {.operands = 1, .evaluate = factorise, .cost = cost_of_factor};

static nd_id factor_of(nd_graph *graph, nd_id a)
{
    return nd_make(graph, (nd_operation){.op = &nd_factor_op}, &a, nd_factor_size(nd_shape_of(graph, a).rows), 1);
}

static nd_id inverse_of(nd_graph *graph, nd_id a)
{
    return nd_apply_op(graph, &nd_inverse_op, a, factor_of(graph, a));
}

nd_id nd_solution(nd_graph *graph, nd_id a, bool transposed, nd_id b)
{
    nd_shape shape = nd_shape_of(graph, b);
    nd_operation operation = {.op = &nd_solve_op, .offset = transposed};
    return nd_build(graph, operation, (nd_id[]){a, factor_of(graph, a), b}, shape.rows, shape.columns);
}

static nd_id negated(nd_graph *graph, nd_id a)
{
    return nd_times(graph, nd_number(graph, -1), a);
}

static bool log_determinant(const nd_call *call)
{
    *call->out.values = call->in[FACTOR].values[call->operation->offset];
    return true;
}

/* The slope of log det A is A'⁻¹. */
static nd_id forward_log_determinant(nd_graph *graph, nd_id id, const nd_id tangents[])
{
    return nd_total(graph, nd_times(graph, tangents[MATRIX], inverse_of(graph, graph->nodes[id].in[MATRIX])));
}

static void reverse_log_determinant(nd_graph *graph, nd_id id, nd_id bar, nd_id adjoints[])
{
    adjoints[MATRIX] = nd_times(graph, bar, inverse_of(graph, graph->nodes[id].in[MATRIX]));
}

const nd_op nd_log_determinant_op = {
    .operands = 2,
    .evaluate = log_determinant,
    .forward = forward_log_determinant,
    .reverse = reverse_log_determinant,
};

/* V D'V: how the inverse V falls as its matrix moves by D, and also the transpose of that map. */
static const nd_op sandwich_op;

static bool sandwich(const nd_call *call)
{
    return nd_sandwich(call->out.rows, call->in[0].values, call->in[1].values, call->out.values);
}

static nd_id forward_sandwich(nd_graph *graph, nd_id id, const nd_id tangents[])
{
    nd_id v = graph->nodes[id].in[0], d = graph->nodes[id].in[1], sum = ND_ZERO;
    if (tangents[0] != ND_ZERO) {
        nd_id dv = nd_expand_like(graph, tangents[0], v);
        sum = nd_product(graph, dv, nd_cross_product(graph, d, v));
        sum = nd_add(graph, sum, nd_product(graph, v, nd_cross_product(graph, d, dv)));
    }
    if (tangents[1] == ND_ZERO)
        return sum;
    return nd_add(graph, sum, nd_apply_op(graph, &sandwich_op, v, nd_expand_like(graph, tangents[1], d)));
}

/* V̄ = S̄ V'D + D V'S̄, D̄ = V S̄'V */
static void reverse_sandwich(nd_graph *graph, nd_id id, nd_id bar, nd_id adjoints[])
{
    nd_id v = graph->nodes[id].in[0], d = graph->nodes[id].in[1];
    bar = nd_expand_like(graph, bar, id);
    nd_id first = nd_product(graph, bar, nd_cross_product(graph, v, d));
    adjoints[0] = nd_add(graph, first, nd_product(graph, d, nd_cross_product(graph, v, bar)));
    adjoints[1] = nd_apply_op(graph, &sandwich_op, v, bar);
}

/* A number outside V would count twice, so only D's is carried out. */
static nd_id simplify_sandwich(nd_graph *graph, nd_node node)
{
    nd_scaled d = nd_split(graph, node.in[1]);
    if (d.factor == ND_ONE || d.core == ND_ONE)
        return ND_NONE;
    return nd_times(graph, d.factor, nd_apply_op(graph, &sandwich_op, node.in[0], d.core));
}

static double cost_of_sandwich(const nd_call *call)
{
    return COST_OF_A_CALL + nd_cost_in_blas(2 * nd_cube(call->out.rows));
}

static const nd_op sandwich_op = {
    .operands = 2,
    .shape = nd_shape_of_first,
    .evaluate = sandwich,
    .simplify = simplify_sandwich,
    .forward = forward_sandwich,
    .reverse = reverse_sandwich,
    .cost = cost_of_sandwich,
};

static bool invert(const nd_call *call)
{
    nd_invert_by_factor(call->out.rows, call->in[FACTOR].values, call->out.values);
    return true;
}

static nd_id forward_inverse(nd_graph *graph, nd_id id, const nd_id tangents[])
{
    return negated(graph, nd_apply_op(graph, &sandwich_op, id, nd_expand_like(graph, tangents[MATRIX], id)));
}

static void reverse_inverse(nd_graph *graph, nd_id id, nd_id bar, nd_id adjoints[])
{
    adjoints[MATRIX] = forward_inverse(graph, id, &bar);
}

static double cost_of_inverse(const nd_call *call)
{
    return COST_OF_A_CALL + nd_cost_in_blas(nd_cube(call->out.rows) / 2);
}

const nd_op nd_inverse_op = {
    .operands = 2,
    .shape = nd_shape_of_first,
    .evaluate = invert,
    .forward = forward_inverse,
    .reverse = reverse_inverse,
    .cost = cost_of_inverse,
};

static bool solve(const nd_call *call)
{
    const nd_view *out = &call->out;
    nd_copy(nd_view_size(out), call->in[RIGHT].values, out->values);
    nd_solve_by_factor(out->rows, call->in[FACTOR].values, call->operation->offset, out->columns, out->values);
    return true;
}

/* Node `id` with another right-hand side, and with its matrix transposed or not. */
static nd_id solve_again(nd_graph *graph, nd_id id, bool transposed, nd_id right)
{
    nd_node node = graph->nodes[id];
    node.operation.offset ^= transposed;
    node.in[RIGHT] = nd_expand_like(graph, right, id);
    return nd_build(graph, node.operation, node.in, (size_t)node.rows, (size_t)node.columns);
}

/* dX = A⁻¹(dB - dA X) */
static nd_id forward_solve(nd_graph *graph, nd_id id, const nd_id tangents[])
{
    nd_id right = tangents[RIGHT];
    if (tangents[MATRIX] != ND_ZERO) {
        const nd_op *times = graph->nodes[id].operation.offset ? &nd_cross_product_op : &nd_product_op;
        nd_id change = nd_expand_like(graph, tangents[MATRIX], graph->nodes[id].in[MATRIX]);
        right = nd_add(graph, right, negated(graph, nd_apply_op(graph, times, change, id)));
    }
    return solve_again(graph, id, false, right);
}

/* B̄ = A'⁻¹X̄, Ā = -B̄ X' */
static void reverse_solve(nd_graph *graph, nd_id id, nd_id bar, nd_id adjoints[])
{
    nd_id back = adjoints[RIGHT] = solve_again(graph, id, true, bar);
    bool transposed = graph->nodes[id].operation.offset;
    nd_id left = transposed ? id : negated(graph, back), right = transposed ? negated(graph, back) : id;
    adjoints[MATRIX] = nd_product(graph, left, nd_transposed(graph, right));
}

/* A single column goes at the pace of memory. */
static double cost_of_solve(const nd_call *call)
{
    double entries = (double)nd_view_size(call->in);
    return COST_OF_A_CALL + entries + nd_cost_in_blas(entries * (double)call->out.columns);
}

const nd_op nd_solve_op = {
    .operands = 3,
    .evaluate = solve,
    .forward = forward_solve,
    .reverse = reverse_solve,
    .cost = cost_of_solve,
};

nd_id nd_symmetric_part(nd_graph *graph, nd_id a, nd_id like)
{
    a = nd_expand_like(graph, a, like);
    return nd_times(graph, nd_number(graph, 0.5), nd_add(graph, a, nd_transposed(graph, a)));
}

nd_id nd_distance_below_diagonal(nd_graph *graph, size_t n)
{
    nd_id row = nd_apply_op(graph, &nd_running_sum_op, nd_expand(graph, ND_ONE, n, 1), ND_ZERO);
    return nd_map(graph, ND_SUB, row, nd_transposed(graph, row), ND_ZERO);
}

static bool cholesky(const nd_call *call)
{
    nd_lower_root(call->out.rows, call->in->values, call->out.values);
    return true;
}

/* Φ(A): the lower triangle, with half of the diagonal. */
static nd_id lower_half(nd_graph *graph, nd_id a)
{
    nd_id side =
        nd_map(graph, ND_SIGN, nd_distance_below_diagonal(graph, nd_shape_of(graph, a).rows), ND_ZERO, ND_ZERO);
    return nd_times(graph, nd_map(graph, ND_DIV, nd_add(graph, side, ND_ONE), nd_number(graph, 2), ND_ZERO), a);
}

/* dL = L Φ(L⁻¹ dA L'⁻¹) (Murray 2016) */
static nd_id forward_cholesky(nd_graph *graph, nd_id id, const nd_id tangents[])
{
    nd_id v = inverse_of(graph, id), change = nd_symmetric_part(graph, tangents[0], id);
    return nd_product(graph, id, lower_half(graph, nd_cross_product(graph, v, nd_product(graph, change, v))));
}

/* Ā is the symmetric part of L'⁻¹ Φ(L'L̄) L⁻¹. */
static void reverse_cholesky(nd_graph *graph, nd_id id, nd_id bar, nd_id adjoints[])
{
    nd_id v = inverse_of(graph, id);
    nd_id middle = lower_half(graph, nd_cross_product(graph, id, nd_expand_like(graph, bar, id)));
    nd_id left = nd_product(graph, v, middle);
    adjoints[0] = nd_symmetric_part(graph, nd_product(graph, left, nd_transposed(graph, v)), id);
}

const nd_op nd_cholesky_op = {
    .operands = 1,
    .shape = nd_shape_of_first,
    .evaluate = cholesky,
    .forward = forward_cholesky,
    .reverse = reverse_cholesky,
    .cost = cost_of_factor,
};
