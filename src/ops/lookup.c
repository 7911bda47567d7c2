/* Operations whose indices are computed. */
#include <gsl/gsl_interp.h>

#include "linalg/vector.h"
#include "ops/links.h"
#include "ops/ops.h"

static bool is_row(double index, size_t rows)
{
    return index >= 1 && index <= (double)rows;
}

static bool look_up(const nd_call *call)
{
    const double *index = call->in[1].values;
    for (size_t j = 0; j < call->out.columns; j++) {
        const double *from = nd_column(call->in, j);
        double *to = nd_column(&call->out, j);
        for (size_t i = 0; i < call->out.rows; i++)
            to[i] = is_row(index[i], call->in->rows) ? from[(size_t)index[i] - 1] : NAN;
    }
    return true;
}

static bool deposit(const nd_call *call)
{
    const double *index = call->in[1].values;
    nd_fill(nd_view_size(&call->out), 0, call->out.values);
    for (size_t j = 0; j < call->out.columns; j++) {
        const double *from = nd_column(call->in, j);
        double *to = nd_column(&call->out, j);
        for (size_t i = 0; i < call->in->rows; i++)
            if (is_row(index[i], call->out.rows))
                to[(size_t)index[i] - 1] += from[i];
    }
    return true;
}

static nd_id forward(nd_graph *graph, nd_id id, const nd_id tangents[])
{
    return nd_forward_linear(graph, id, (nd_id[]){tangents[0], ND_ZERO});
}

static void reverse(nd_graph *graph, nd_id id, nd_id bar, nd_id adjoints[])
{
    nd_node node = graph->nodes[id];
    nd_shape shape = nd_shape_of(graph, node.in[0]);
    nd_operation transpose = {.op = node.operation.op == &nd_lookup_op ? &nd_deposit_op : &nd_lookup_op};
    adjoints[0] =
        nd_make(graph, transpose, (nd_id[]){nd_expand_like(graph, bar, id), node.in[1]}, shape.rows, shape.columns);
}

/* Any row may be the one that an index chooses. */
static void link_any_row(nd_links *links)
{
    nd_shape out = nd_linked_shape(links), in = nd_operand_shape(links, 0);
    for (size_t j = 0; j < out.columns; j++)
        links->all(links, nd_column_of(out, j), 0, nd_column_of(in, j));
}

const nd_op nd_lookup_op = {
    .operands = 2,
    .flat = 1 << 1,
    .evaluate = look_up,
    .forward = forward,
    .reverse = reverse,
    .rounding = nd_rounds_nothing,
    .sparsity = link_any_row,
};

const nd_op nd_deposit_op = {
    .operands = 2,
    .flat = 1 << 1,
    .evaluate = deposit,
    .forward = forward,
    .reverse = reverse,
    .rounding = nd_rounds_result,
    .sparsity = link_any_row,
};

static bool invert(const nd_call *call)
{
    const double *index = call->in->values;
    nd_fill(call->out.rows, 0, call->out.values);
    for (size_t i = 0; i < call->in->rows; i++) {
        if (!is_row(index[i], call->out.rows)) {
            nd_fill(call->out.rows, NAN, call->out.values);
            break;
        }
        call->out.values[(size_t)index[i] - 1] = (double)i + 1;
    }
    return true;
}

const nd_op nd_last_mention_op = {
    .operands = 1, .flat = 1 << 0, .evaluate = invert, .rounding = nd_rounds_nothing, .sparsity = nd_links_nothing};

static bool find_intervals(const nd_call *call)
{
    const double *knots = call->in[0].values, *at = call->in[1].values;
    size_t count = call->in->rows;
    gsl_interp_accel last_found = {0};
    for (size_t i = 0; i < call->out.rows; i++) {
        double x = at[i];
        call->out.values[i] = count == 0 || x < knots[0] ? 0
                              : x >= knots[count - 1]    ? (double)count
                              : x >= knots[0] && x < knots[count - 1]
                                  ? (double)gsl_interp_accel_find(&last_found, knots, count, x) + 1
                                  : NAN;
    }
    return true;
}

const nd_op nd_interval_op = {
    .operands = 2, .evaluate = find_intervals, .rounding = nd_rounds_nothing, .sparsity = nd_links_nothing};
