/* Operations that move entries. */
#include "linalg/vector.h"
#include "ops/links.h"
#include "ops/ops.h"

static const int32_t *indices_of(const nd_call *call)
{
    return (const int32_t *)call->operation->table->data + call->first_row;
}

static bool gather(const nd_call *call)
{
    const int32_t *index = indices_of(call);
    for (size_t j = 0; j < call->out.columns; j++) {
        const double *from = nd_column(call->in, j);
        double *to = nd_column(&call->out, j);
        for (size_t i = 0; i < call->out.rows; i++)
            to[i] = from[index[i]];
    }
    return true;
}

static bool scatter(const nd_call *call)
{
    const int32_t *index = indices_of(call);
    for (size_t j = 0; j < call->out.columns; j++) {
        const double *from = nd_column(call->in, j);
        double *to = nd_column(&call->out, j);
        for (size_t i = 0; i < call->in->rows; i++)
            to[index[i]] += from[i];
    }
    return true;
}

static void reverse_by_index(nd_graph *graph, nd_id id, nd_id bar, nd_id adjoints[])
{
    adjoints[0] = nd_transpose_of(graph, id, nd_is(graph, id, &nd_gather_op) ? &nd_scatter_op : &nd_gather_op, bar);
}

static void link_by_index(nd_links *links)
{
    nd_shape out = nd_linked_shape(links), in = nd_operand_shape(links, 0);
    const int32_t *index = links->node->operation.table->data;
    bool gathers = links->node->operation.op == &nd_gather_op;
    for (size_t j = 0; j < out.columns; j++)
        for (size_t i = 0; i < (gathers ? out.rows : in.rows); i++) {
            size_t to = gathers ? i : (size_t)index[i], from = gathers ? (size_t)index[i] : i;
            links->in_step(links, to + j * out.rows, 0, from + j * in.rows, 1);
        }
}

const nd_op nd_gather_op = {
    .operands = 1,
    .order = ND_ROW_BY_ROW,
    .whole = 1 << 0,
    .evaluate = gather,
    .forward = nd_forward_linear,
    .reverse = reverse_by_index,
    .rounding = nd_rounds_nothing,
    .sparsity = link_by_index,
};

const nd_op nd_scatter_op = {
    .operands = 1,
    .order = ND_FOLDS_ROWS,
    .fold = ND_ADD,
    .evaluate = scatter,
    .simplify = nd_factor_out,
    .forward = nd_forward_linear,
    .reverse = reverse_by_index,
    .rounding = nd_rounds_result,
    .sparsity = link_by_index,
};

static bool slice(const nd_call *call)
{
    nd_copy(nd_view_size(&call->out), call->in->values + call->operation->offset, call->out.values);
    return true;
}

static nd_id simplify_slice(nd_graph *graph, nd_node node)
{
    nd_node from = graph->nodes[node.in[0]];
    size_t offset = (size_t)node.operation.offset, rows = (size_t)node.rows, columns = (size_t)node.columns;
    if (nd_has_shape(graph, node.in[0], rows, columns))
        return node.in[0];
    if (from.operation.op == &nd_slice_op)
        return nd_slice(graph, from.in[0], offset + (size_t)from.operation.offset, rows, columns);
    if (from.operation.op == &nd_constant_op && from.operation.table && rows * columns == 1)
        return nd_number(graph, ((const double *)from.operation.table->data)[offset]);
    bool only_reshapes = nd_size_of(graph, node.in[0]) == rows * columns;
    return only_reshapes ? nd_factor_out(graph, node) : ND_NONE;
}

static void reverse_slice(nd_graph *graph, nd_id id, nd_id bar, nd_id adjoints[])
{
    nd_node node = graph->nodes[id];
    nd_shape whole = nd_shape_of(graph, node.in[0]);
    nd_id column = nd_place(graph, ND_ZERO, nd_expand_like(graph, bar, id), (size_t)node.operation.offset,
                            whole.rows * whole.columns);
    adjoints[0] = nd_slice(graph, column, 0, whole.rows, whole.columns);
}

static void link_slice(nd_links *links)
{
    nd_shape out = nd_linked_shape(links);
    links->in_step(links, 0, 0, (size_t)links->node->operation.offset, out.rows * out.columns);
}

const nd_op nd_slice_op = {
    .operands = 1,
    .evaluate = slice,
    .simplify = simplify_slice,
    .forward = nd_forward_linear,
    .reverse = reverse_slice,
    .rounding = nd_rounds_nothing,
    .sparsity = link_slice,
};

nd_id nd_slice(nd_graph *graph, nd_id a, size_t offset, size_t rows, size_t columns)
{
    return nd_build(graph, (nd_operation){.op = &nd_slice_op, .offset = (int32_t)offset}, &a, rows, columns);
}

nd_id nd_pick(nd_graph *graph, nd_id source, nd_buffer *table)
{
    const int32_t *index = table->data;
    size_t count = table->bytes / sizeof *index;
    bool same = true, consecutive = true;
    for (size_t i = 1; i < count; i++) {
        same &= index[i] == index[0];
        consecutive &= index[i] == index[i - 1] + 1;
    }
    if (same || consecutive)
        return nd_slice(graph, source, (size_t)index[0], same ? 1 : count, 1);
    nd_id column = nd_slice(graph, source, 0, nd_size_of(graph, source), 1);
    return nd_build(graph, (nd_operation){.op = &nd_gather_op, .table = table}, &column, count, 1);
}

static bool place(const nd_call *call)
{
    const nd_view *base = &call->in[0], *piece = &call->in[1], *out = &call->out;
    if (base->rows != out->rows)
        nd_fill(out->rows, *base->values, out->values);
    else if (base->values != out->values)
        nd_copy(out->rows, base->values, out->values);
    nd_fold(ND_ADD, nd_view_size(piece), piece->values, out->values + call->operation->offset);
    return true;
}

static nd_id simplify_place(nd_graph *graph, nd_node node)
{
    size_t rows = (size_t)node.rows;
    if (nd_size_of(graph, node.in[1]) != rows)
        return ND_NONE;
    return nd_add(graph, node.in[0], nd_slice(graph, node.in[1], 0, rows, 1));
}

static nd_id forward_place(nd_graph *graph, nd_id id, const nd_id tangents[])
{
    nd_node node = graph->nodes[id];
    if (tangents[1] == ND_ZERO)
        return tangents[0];
    nd_id piece = nd_expand_like(graph, tangents[1], node.in[1]);
    return nd_place(graph, tangents[0], piece, (size_t)node.operation.offset, (size_t)node.rows);
}

static void reverse_place(nd_graph *graph, nd_id id, nd_id bar, nd_id adjoints[])
{
    nd_node node = graph->nodes[id];
    nd_shape piece = nd_shape_of(graph, node.in[1]);
    if (nd_varies(graph, node.in[0]))
        adjoints[0] = nd_sum_to(graph, bar, (size_t)node.rows, 1, node.in[0]);
    bool is_repeated = nd_size_of(graph, bar) == 1;
    adjoints[1] = is_repeated ? bar : nd_slice(graph, bar, (size_t)node.operation.offset, piece.rows, piece.columns);
}

/* A chain of pieces builds up one vector, so each costs only its own length. */
static double cost_of_place(const nd_call *call)
{
    return (double)nd_view_size(call->in[0].values == call->out.values ? &call->in[1] : &call->out);
}

static void link_place(nd_links *links)
{
    nd_shape out = nd_linked_shape(links), piece = nd_operand_shape(links, 1);
    if (nd_operand_shape(links, 0).rows == out.rows)
        links->whole(links, 0);
    else
        links->all(links, nd_column_of(out, 0), 0, nd_run_of(0, 1));
    links->in_step(links, (size_t)links->node->operation.offset, 1, 0, piece.rows * piece.columns);
}

const nd_op nd_place_op = {
    .operands = 2,
    .evaluate = place,
    .simplify = simplify_place,
    .forward = forward_place,
    .reverse = reverse_place,
    .rounding = nd_rounds_nothing,
    .sparsity = link_place,
    .cost = cost_of_place,
};

nd_id nd_place(nd_graph *graph, nd_id base, nd_id piece, size_t offset, size_t rows)
{
    nd_operation operation = {.op = &nd_place_op, .offset = (int32_t)offset};
    return nd_build(graph, operation, (nd_id[]){base, piece}, rows, 1);
}

static nd_shape shape_of_transpose(nd_shape a, nd_shape b)
{
    (void)b;
    return (nd_shape){a.columns, a.rows};
}

static bool transpose(const nd_call *call)
{
    const nd_view *a = call->in, *out = &call->out;
    for (size_t i = 0; i < a->rows; i++)
        for (size_t j = 0; j < a->columns; j++)
            out->values[j + i * out->stride] = a->values[i + j * a->stride];
    return true;
}

static nd_id simplify_transpose(nd_graph *graph, nd_node node)
{
    if (node.rows == 1 || node.columns == 1)
        return nd_slice(graph, node.in[0], 0, (size_t)node.rows, (size_t)node.columns);
    return nd_is(graph, node.in[0], &nd_transpose_op) ? graph->nodes[node.in[0]].in[0] : ND_NONE;
}

static void reverse_transpose(nd_graph *graph, nd_id id, nd_id bar, nd_id adjoints[])
{
    adjoints[0] = nd_transpose_of(graph, id, &nd_transpose_op, bar);
}

static void link_transpose(nd_links *links)
{
    nd_shape in = nd_operand_shape(links, 0);
    for (size_t i = 0; i < in.rows; i++)
        for (size_t j = 0; j < in.columns; j++)
            links->in_step(links, j + i * in.columns, 0, i + j * in.rows, 1);
}

const nd_op nd_transpose_op = {
    .operands = 1,
    .shape = shape_of_transpose,
    .evaluate = transpose,
    .simplify = simplify_transpose,
    .forward = nd_forward_linear,
    .reverse = reverse_transpose,
    .rounding = nd_rounds_nothing,
    .sparsity = link_transpose,
};

nd_id nd_transposed(nd_graph *graph, nd_id a)
{
    return nd_apply_op(graph, &nd_transpose_op, a, ND_ZERO);
}
