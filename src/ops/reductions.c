/* Sums and greatest entries, down the columns or across the rows, and running sums. */
#include "linalg/vector.h"
#include "ops/links.h"
#include "ops/ops.h"

static nd_shape one_row(nd_shape a, nd_shape b)
{
    (void)b;
    return (nd_shape){1, a.columns};
}

static nd_shape one_column(nd_shape a, nd_shape b)
{
    (void)b;
    return (nd_shape){a.rows, 1};
}

static double cost_of_reading(const nd_call *call)
{
    return (double)nd_view_size(call->in);
}

static bool fold_across(const nd_call *call)
{
    int fold = call->operation->op->fold;
    nd_start_fold(fold, call->out.rows, call->out.values);
    for (size_t j = 0; j < call->in->columns; j++)
        nd_fold(fold, call->out.rows, nd_column(call->in, j), call->out.values);
    return true;
}

static bool sum_down(const nd_call *call)
{
    for (size_t j = 0; j < call->out.columns; j++)
        *nd_column(&call->out, j) += nd_simd()->sum(call->in->rows, nd_column(call->in, j));
    return true;
}

static nd_id simplify_sum_down(nd_graph *graph, nd_node node)
{
    nd_node terms = graph->nodes[node.in[0]];
    if (terms.rows == 1)
        return node.in[0];
    bool is_inner_product = terms.operation.code == ND_TIMES && terms.columns == 1 &&
                            graph->nodes[terms.in[0]].rows == terms.rows &&
                            graph->nodes[terms.in[1]].rows == terms.rows;
    return is_inner_product ? nd_apply_op(graph, &nd_cross_product_op, terms.in[0], terms.in[1])
                            : nd_factor_out(graph, node);
}

static nd_id simplify_sum_across(nd_graph *graph, nd_node node)
{
    return graph->nodes[node.in[0]].columns == 1 ? node.in[0] : ND_NONE;
}

static void reverse_sum(nd_graph *graph, nd_id id, nd_id bar, nd_id adjoints[])
{
    (void)graph, (void)id;
    adjoints[0] = bar;
}

static void link_down(nd_links *links)
{
    nd_shape out = nd_linked_shape(links);
    for (size_t j = 0; j < out.columns; j++)
        links->all(links, nd_column_of(out, j), 0, nd_column_of(nd_operand_shape(links, 0), j));
}

static void link_across(nd_links *links)
{
    nd_shape in = nd_operand_shape(links, 0);
    for (size_t j = 0; j < in.columns; j++)
        links->in_step(links, 0, 0, j * in.rows, in.rows);
}

const nd_op nd_sum_down_op = {
    .operands = 1,
    .order = ND_FOLDS_ROWS,
    .fold = ND_ADD,
    .shape = one_row,
    .evaluate = sum_down,
    .simplify = simplify_sum_down,
    .forward = nd_forward_linear,
    .reverse = reverse_sum,
    .rounding = nd_rounds_result,
    .sparsity = link_down,
    .cost = cost_of_reading,
};

const nd_op nd_sum_across_op = {
    .operands = 1,
    .order = ND_ROW_BY_ROW,
    .fold = ND_ADD,
    .shape = one_column,
    .evaluate = fold_across,
    .simplify = simplify_sum_across,
    .forward = nd_forward_linear,
    .reverse = reverse_sum,
    .rounding = nd_rounds_result,
    .sparsity = link_across,
    .cost = cost_of_reading,
};

nd_id nd_sum_to(nd_graph *graph, nd_id a, size_t rows, size_t columns, nd_id like)
{
    nd_shape target = nd_shape_of(graph, like);
    if (target.rows == 1 && rows != 1)
        a = graph->nodes[a].rows == 1 ? nd_times(graph, nd_number(graph, (double)rows), a)
                                      : nd_apply_op(graph, &nd_sum_down_op, a, ND_ZERO);
    if (target.columns == 1 && columns != 1)
        a = graph->nodes[a].columns == 1 ? nd_times(graph, nd_number(graph, (double)columns), a)
                                         : nd_apply_op(graph, &nd_sum_across_op, a, ND_ZERO);
    return a;
}

nd_id nd_total(nd_graph *graph, nd_id a)
{
    a = nd_as_column_if_wide(graph, a);
    return nd_sum_to(graph, a, (size_t)graph->nodes[a].rows, (size_t)graph->nodes[a].columns, ND_ONE);
}

static bool max_down(const nd_call *call)
{
    for (size_t j = 0; j < call->out.columns; j++) {
        const double *from = nd_column(call->in, j);
        double *greatest = nd_column(&call->out, j);
        for (size_t i = 0; i < call->in->rows; i++)
            *greatest = from[i] > *greatest || isnan(from[i]) ? from[i] : *greatest;
    }
    return true;
}

static nd_id sum_like(nd_graph *graph, nd_id terms, nd_id maximum)
{
    nd_shape shape = nd_shape_of(graph, graph->nodes[maximum].in[0]);
    return nd_sum_to(graph, terms, shape.rows, shape.columns, maximum);
}

/* The weights, summing to 1, with which equal entries share in the maximum. */
static nd_id shares_in(nd_graph *graph, nd_id maximum)
{
    nd_id ties = nd_map(graph, ND_EQUAL, graph->nodes[maximum].in[0], maximum, ND_ZERO);
    return nd_map(graph, ND_DIV, ties, sum_like(graph, ties, maximum), ND_ZERO);
}

static nd_id forward_max(nd_graph *graph, nd_id id, const nd_id tangents[])
{
    return sum_like(graph, nd_times(graph, tangents[0], shares_in(graph, id)), id);
}

static void reverse_max(nd_graph *graph, nd_id id, nd_id bar, nd_id adjoints[])
{
    adjoints[0] = nd_times(graph, bar, shares_in(graph, id));
}

const nd_op nd_max_down_op = {
    .operands = 1,
    .order = ND_FOLDS_ROWS,
    .fold = ND_MAX,
    .shape = one_row,
    .evaluate = max_down,
    .forward = forward_max,
    .reverse = reverse_max,
    .rounding = nd_rounds_nothing,
    .sparsity = link_down,
};

const nd_op nd_max_across_op = {
    .operands = 1,
    .order = ND_ROW_BY_ROW,
    .fold = ND_MAX,
    .shape = one_column,
    .evaluate = fold_across,
    .forward = forward_max,
    .reverse = reverse_max,
    .rounding = nd_rounds_nothing,
    .sparsity = link_across,
    .cost = cost_of_reading,
};

static bool running_sum(const nd_call *call)
{
    size_t rows = call->out.rows;
    for (size_t j = 0; j < call->out.columns; j++) {
        const double *from = nd_column(call->in, j);
        double *to = nd_column(&call->out, j), sum = 0;
        for (size_t k = 0; k < rows; k++) {
            size_t i = call->operation->offset ? rows - 1 - k : k;
            to[i] = sum += from[i];
        }
    }
    return true;
}

static void reverse_running_sum(nd_graph *graph, nd_id id, nd_id bar, nd_id adjoints[])
{
    nd_node node = graph->nodes[id];
    node.operation.offset = !node.operation.offset;
    bar = nd_expand_like(graph, bar, id);
    adjoints[0] = nd_build(graph, node.operation, &bar, (size_t)node.rows, (size_t)node.columns);
}

const nd_op nd_running_sum_op = {
    .operands = 1,
    .shape = nd_shape_of_first,
    .evaluate = running_sum,
    .forward = nd_forward_linear,
    .reverse = reverse_running_sum,
    .rounding = nd_rounds_result,
    .sparsity = link_down,
};
