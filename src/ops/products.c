/* Products of matrices, dense and sparse. */
#include "linalg/dense.h"
#include "linalg/sparse.h"
#include "linalg/vector.h"
#include "ops/links.h"
#include "ops/ops.h"

/* Against an addition: an entry of a sparse matrix needs an indexed load. */
enum { COST_OF_A_SPARSE_ENTRY = 6 };
/* A constant matrix with at most this share of entries that are not 0, as of dummy variables, counts as sparse. */
static const double SPARSE_SHARE = 0.25;

static double zero_safe_dot(size_t n, const double *a, size_t a_step, const double *b)
{
    double sum = 0;
    for (size_t i = 0; i < n; i++)
        if (a[i * a_step] != 0 && b[i] != 0)
            sum += a[i * a_step] * b[i];
    return sum;
}

/* A last bit of each term, |A| |B|, which cancellation can make far more than one of the result. */
static nd_id rounds_terms(nd_graph *graph, nd_id id)
{
    nd_node node = graph->nodes[id];
    nd_id left = nd_map(graph, ND_ABS, node.in[0], ND_ZERO, ND_ZERO);
    return nd_apply_op(graph, node.operation.op, left, nd_map(graph, ND_ABS, node.in[1], ND_ZERO, ND_ZERO));
}

static double dense_cost(const nd_call *call)
{
    const nd_view *a = &call->in[0];
    return (double)a->rows * (1 + (double)a->columns * (double)call->out.columns / 2);
}

static nd_shape shape_of_product(nd_shape a, nd_shape b)
{
    return (nd_shape){a.rows, b.columns};
}

/* Zero times infinity shows as NaN, so only those entries are done again with care. */
static bool product(const nd_call *call)
{
    const nd_view *a = &call->in[0], *b = &call->in[1], *out = &call->out;
    nd_multiply(*a, *b, *out);
    for (size_t j = 0; call->operation->zero_safe && j < out->columns; j++) {
        double *result = nd_column(out, j);
        if (nd_all_finite(out->rows, result))
            continue;
        for (size_t i = 0; i < out->rows; i++)
            if (isnan(result[i]))
                result[i] = zero_safe_dot(a->columns, a->values + i, a->stride, nd_column(b, j));
    }
    return true;
}

/* Ā = C̄ B', B̄ = A'C̄ */
static void reverse_product(nd_graph *graph, nd_id id, nd_id bar, nd_id adjoints[])
{
    nd_id a = graph->nodes[id].in[0], b = graph->nodes[id].in[1];
    bar = nd_expand_like(graph, bar, id);
    adjoints[0] = nd_apply_op(graph, &nd_product_op, bar, nd_transposed(graph, b));
    adjoints[1] = nd_apply_op(graph, &nd_cross_product_op, a, bar);
}

/* The values of an operand, if it is a constant and mostly zeros; otherwise NULL. */
static const double *sparse_constant(const nd_links *links, int operand)
{
    nd_id id = links->node->in[operand];
    const nd_buffer *table = links->graph->nodes[id].operation.table;
    if (!nd_is(links->graph, id, &nd_constant_op) || !table)
        return NULL;
    const double *values = table->data;
    size_t size = nd_size_of(links->graph, id), most = (size_t)(SPARSE_SHARE * (double)size), found = 0;
    for (size_t i = 0; i < size && found <= most; i++)
        found += values[i] != 0;
    return found <= most ? values : NULL;
}

/* The links to B, which is that operand, that entry (i, k) of A makes in A B or in A'B. */
static void link_left_entry(nd_links *links, int operand, bool crossed, size_t i, size_t k)
{
    nd_shape out = nd_linked_shape(links), b = nd_operand_shape(links, operand);
    for (size_t j = 0; j < out.columns; j++)
        links->in_step(links, (crossed ? k : i) + j * out.rows, operand, (crossed ? i : k) + j * b.rows, 1);
}

/* The links to A that entry (k, j) of B makes. */
static void link_right_entry(nd_links *links, bool crossed, size_t k, size_t j)
{
    nd_shape out = nd_linked_shape(links), a = nd_operand_shape(links, 0);
    for (size_t i = 0; i < out.rows; i++)
        links->in_step(links, i + j * out.rows, 0, crossed ? k + i * a.rows : i + k * a.rows, 1);
}

static void link_product(nd_links *links)
{
    nd_shape out = nd_linked_shape(links), a = nd_operand_shape(links, 0), b = nd_operand_shape(links, 1);
    bool crossed = links->node->operation.op == &nd_cross_product_op;
    const double *left = sparse_constant(links, 0), *right = sparse_constant(links, 1);
    for (size_t at = 0; left && at < a.rows * a.columns; at++)
        if (left[at] != 0)
            link_left_entry(links, 1, crossed, at % a.rows, at / a.rows);
    for (size_t at = 0; right && at < b.rows * b.columns; at++)
        if (right[at] != 0)
            link_right_entry(links, crossed, at % b.rows, at / b.rows);
    if (left || right)
        return;
    for (size_t i = 0; i < out.rows; i++)
        links->all(links, nd_row_of(out, i), 0, crossed ? nd_column_of(a, i) : nd_row_of(a, i));
    for (size_t j = 0; j < out.columns; j++)
        links->all(links, nd_column_of(out, j), 1, nd_column_of(b, j));
}

const nd_op nd_product_op = {
    .operands = 2,
    .order = ND_ROW_BY_ROW,
    .whole = 1 << 1,
    .shape = shape_of_product,
    .evaluate = product,
    .forward = nd_forward_linear,
    .reverse = reverse_product,
    .rounding = rounds_terms,
    .sparsity = link_product,
    .cost = dense_cost,
};

static nd_shape shape_of_cross_product(nd_shape a, nd_shape b)
{
    return (nd_shape){a.columns, b.columns};
}

static bool is_finite(const nd_view *view)
{
    for (size_t j = 0; j < view->columns; j++)
        if (!nd_all_finite(view->rows, nd_column(view, j)))
            return false;
    return true;
}

/* The sum so far must survive a block that needs care, so a small result is formed aside first. */
static bool cross_product(const nd_call *call)
{
    enum { SMALL = 1024 };
    const nd_view *a = &call->in[0], *b = &call->in[1], *out = &call->out;
    bool zero_safe = call->operation->zero_safe;
    size_t size = nd_view_size(out);
    if (size == 1) {
        double sum = nd_simd()->dot(a->rows, a->values, b->values);
        *out->values += !zero_safe || isfinite(sum) ? sum : zero_safe_dot(a->rows, a->values, 1, b->values);
        return true;
    }
    if (zero_safe && size <= SMALL) {
        double part[SMALL];
        nd_fill(size, 0, part);
        nd_add_cross_product(*a, *b, nd_matrix(part, out->rows, out->columns));
        if (nd_all_finite(size, part)) {
            nd_step(size, out->values, 1, part, out->values);
            return true;
        }
    } else if (!zero_safe || (is_finite(a) && is_finite(b))) {
        (call->operation->offset ? nd_add_symmetric_cross_product : nd_add_cross_product)(*a, *b, *out);
        return true;
    }
    for (size_t j = 0; j < out->columns; j++)
        for (size_t i = 0; i < out->rows; i++)
            nd_column(out, j)[i] += zero_safe_dot(a->rows, nd_column(a, i), 1, nd_column(b, j));
    return true;
}

/* Whether B is A, or A with a weight on each row. */
static bool is_weighted_copy(const nd_graph *graph, nd_id a, nd_id b)
{
    const nd_node *node = &graph->nodes[b];
    bool is_product = node->operation.code == ND_TIMES || node->operation.code == ND_MUL;
    return a == b || (is_product && (node->in[0] == a || node->in[1] == a) &&
                      graph->nodes[node->in[node->in[0] == a]].columns == 1);
}

/* An inner product has its operands in one order, so that a'b and b'a are shared. The offset is 1 where the result is
 * a symmetric matrix, as in the Hessian of a regression. */
static nd_id simplify_cross_product(nd_graph *graph, nd_node node)
{
    bool is_symmetric = node.rows > 1 && is_weighted_copy(graph, node.in[0], node.in[1]);
    if (node.operation.offset != is_symmetric) {
        node.operation.offset = is_symmetric;
        return nd_build(graph, node.operation, node.in, (size_t)node.rows, (size_t)node.columns);
    }
    if (node.rows == 1 && node.columns == 1 && node.in[0] > node.in[1])
        return nd_build(graph, node.operation, (nd_id[]){node.in[1], node.in[0]}, 1, 1);
    return nd_factor_out(graph, node);
}

/* Ā = B C̄', B̄ = A C̄ */
static void reverse_cross_product(nd_graph *graph, nd_id id, nd_id bar, nd_id adjoints[])
{
    nd_id a = graph->nodes[id].in[0], b = graph->nodes[id].in[1];
    if (nd_size_of(graph, id) == 1) {
        adjoints[0] = nd_times(graph, bar, b);
        adjoints[1] = nd_times(graph, bar, a);
        return;
    }
    bar = nd_expand_like(graph, bar, id);
    adjoints[0] = nd_apply_op(graph, &nd_product_op, b, nd_transposed(graph, bar));
    adjoints[1] = nd_apply_op(graph, &nd_product_op, a, bar);
}

const nd_op nd_cross_product_op = {
    .operands = 2,
    .order = ND_FOLDS_ROWS,
    .fold = ND_ADD,
    .shape = shape_of_cross_product,
    .evaluate = cross_product,
    .simplify = simplify_cross_product,
    .forward = nd_forward_linear,
    .reverse = reverse_cross_product,
    .rounding = rounds_terms,
    .sparsity = link_product,
    .cost = dense_cost,
};

static double sparse_cost(const nd_call *call)
{
    const nd_sparse *sparse = call->operation->table->data;
    double entries = (double)sparse->first[sparse->rows];
    return (double)call->out.columns * ((double)sparse->rows + COST_OF_A_SPARSE_ENTRY * entries);
}

static bool sparse_product(const nd_call *call)
{
    nd_sparse_multiply(call->operation->table->data, call->first_row, *call->in, call->out);
    return true;
}

static bool sparse_cross_product(const nd_call *call)
{
    nd_sparse_add_cross_product(call->operation->table->data, call->first_row, *call->in, call->out);
    return true;
}

static void reverse_sparse(nd_graph *graph, nd_id id, nd_id bar, nd_id adjoints[])
{
    bool is_crossed = nd_is(graph, id, &nd_sparse_cross_product_op);
    adjoints[0] = nd_transpose_of(graph, id, is_crossed ? &nd_sparse_product_op : &nd_sparse_cross_product_op, bar);
}

static void link_sparse(nd_links *links)
{
    const nd_sparse *sparse = links->node->operation.table->data;
    bool crossed = links->node->operation.op == &nd_sparse_cross_product_op;
    for (size_t i = 0; i < sparse->rows; i++)
        for (size_t k = sparse->first[i]; k < sparse->first[i + 1]; k++)
            link_left_entry(links, 0, crossed, i, (size_t)sparse->column[k]);
}

const nd_op nd_sparse_product_op = {
    .operands = 1,
    .order = ND_ROW_BY_ROW,
    .whole = 1 << 0,
    .evaluate = sparse_product,
    .forward = nd_forward_linear,
    .reverse = reverse_sparse,
    .sparsity = link_sparse,
    .cost = sparse_cost,
};

const nd_op nd_sparse_cross_product_op = {
    .operands = 1,
    .order = ND_FOLDS_ROWS,
    .fold = ND_ADD,
    .evaluate = sparse_cross_product,
    .simplify = nd_factor_out,
    .forward = nd_forward_linear,
    .reverse = reverse_sparse,
    .sparsity = link_sparse,
    .cost = sparse_cost,
};
