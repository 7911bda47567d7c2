/* The operations by element, and the algebra by which their nodes are simplified. */
#include "ops/map.h"

#include "linalg/vector.h"
#include "ops/links.h"
#include "ops/loop.h"
#include "ops/ops.h"

/* Against an addition. */
enum { COST_OF_A_FUNCTION = 6 };

static unsigned repeated_operands(const nd_call *call)
{
    unsigned repeated = 0;
    for (int k = 0; k < 3; k++)
        repeated |= (unsigned)(k >= nd_elementwise_table[call->operation->code].operands || call->in[k].rows == 1) << k;
    return repeated;
}

unsigned nd_map_columns(const nd_call *call, size_t j, const double *columns[3])
{
    for (int k = 0; k < 3; k++)
        columns[k] = nd_column(&call->in[k < nd_elementwise_table[call->operation->code].operands ? k : 0], j);
    return repeated_operands(call);
}

nd_column_map nd_column_map_of(const nd_call *call)
{
    bool is_column = call->operation->op == &nd_map_op && call->out.columns == 1 && call->out.rows > 0;
    unsigned repeated = is_column ? repeated_operands(call) : ND_ALL_REPEATED;
    return (nd_column_map){repeated == ND_ALL_REPEATED ? NULL : nd_simd()->map[call->operation->code], repeated};
}

static bool evaluate(const nd_call *call)
{
    int code = call->operation->code;
    const nd_elementwise *row = &nd_elementwise_table[code];
    const nd_view *out = &call->out;
    nd_map_kernel *kernel = nd_simd()->map[code];
    for (size_t j = 0; out->rows > 0 && j < out->columns; j++) {
        const double *columns[3];
        unsigned repeated = nd_map_columns(call, j, columns);
        if (repeated == ND_ALL_REPEATED)
            nd_fill(out->rows, row->value(*columns[0], *columns[1], *columns[2]), nd_column(out, j));
        else
            kernel(out->rows, nd_column(out, j), columns, repeated);
    }
    return true;
}

static nd_id simplify(nd_graph *graph, nd_node node)
{
    return nd_map(graph, node.operation.code, node.in[0], node.in[1], node.in[2]);
}

static nd_id forward(nd_graph *graph, nd_id id, const nd_id tangents[])
{
    nd_id sum = ND_ZERO;
    for (int k = 0; k < graph->nodes[id].operation.operands; k++)
        if (tangents[k] != ND_ZERO)
            sum = nd_add(graph, sum, nd_times(graph, nd_partial(graph, id, k), tangents[k]));
    return sum;
}

static void reverse(nd_graph *graph, nd_id id, nd_id bar, nd_id adjoints[])
{
    nd_node node = graph->nodes[id];
    for (int k = 0; k < node.operation.operands; k++)
        if (nd_varies(graph, node.in[k]))
            adjoints[k] = nd_sum_to(graph, nd_times(graph, bar, nd_partial(graph, id, k)), (size_t)node.rows,
                                    (size_t)node.columns, node.in[k]);
}

static nd_id rounding(nd_graph *graph, nd_id id)
{
    int code = graph->nodes[id].operation.code;
    /* The tails of distributions come from series, whose errors are many last bits. */
    if (code >= ND_NORMAL_TAIL)
        return ND_NONE;
    bool selects = code == ND_COPY || code == ND_NEG || (code >= ND_ABS && code <= ND_WHERE);
    return selects ? ND_ZERO : id;
}

static double cost(const nd_call *call)
{
    return (double)nd_view_size(&call->out) * (call->operation->code <= ND_SQUARE ? 1 : COST_OF_A_FUNCTION);
}

static void link_map(nd_links *links)
{
    nd_shape out = nd_linked_shape(links);
    for (int k = 0; k < links->node->operation.operands; k++) {
        nd_shape in = nd_operand_shape(links, k);
        bool is_repeated = in.rows != out.rows || in.columns != out.columns;
        if (!is_repeated)
            links->whole(links, k);
        for (size_t j = 0; is_repeated && j < out.columns; j++) {
            size_t from = in.columns == 1 ? 0 : j * in.rows;
            if (in.rows == out.rows)
                links->in_step(links, j * out.rows, k, from, out.rows);
            else
                links->all(links, nd_column_of(out, j), k, nd_run_of(from, 1));
        }
    }
}

const nd_op nd_map_op = {
    .order = ND_ROW_BY_ROW,
    .evaluate = evaluate,
    .simplify = simplify,
    .forward = forward,
    .reverse = reverse,
    .rounding = rounding,
    .sparsity = link_map,
    .cost = cost,
};

nd_id nd_as_column_if_wide(nd_graph *graph, nd_id a)
{
    enum { WIDE = 32 };
    nd_shape shape = nd_shape_of(graph, a);
    bool is_wide =
        shape.rows >= WIDE && shape.columns >= WIDE && (shape.rows <= ND_BLOCK_ROWS || shape.rows <= shape.columns);
    return is_wide ? nd_slice(graph, a, 0, shape.rows * shape.columns, 1) : a;
}

/* The same operation on one long column; ND_NONE where an operand is spread along one side, or it only carries a
 * factor, which the next operation will take off again. */
static nd_id map_as_column(nd_graph *graph, int code, const nd_id in[3], size_t rows, size_t columns)
{
    nd_id flat[3];
    if (columns == 1 || (code == ND_TIMES && nd_size_of(graph, in[0]) == 1))
        return ND_NONE;
    for (int k = 0; k < 3; k++) {
        flat[k] = nd_as_column_if_wide(graph, in[k]);
        if (flat[k] == in[k] && nd_size_of(graph, in[k]) != 1)
            return ND_NONE;
    }
    return nd_slice(graph, nd_make(graph, nd_map_operation(code), flat, rows * columns, 1), 0, rows, columns);
}

static nd_id make_map(nd_graph *graph, int code, nd_id a, nd_id b, nd_id c)
{
    const nd_id in[3] = {a, b, c};
    const nd_node *nodes = graph->nodes;
    if (nd_is_number(graph, a) && nd_is_number(graph, b) && nd_is_number(graph, c))
        return nd_number(graph, nd_elementwise_table[code].value(nodes[a].number, nodes[b].number, nodes[c].number));
    int32_t rows = 1, columns = 1;
    for (int k = 0; k < 3; k++) {
        rows = nodes[in[k]].rows == 1 ? rows : nodes[in[k]].rows;
        columns = nodes[in[k]].columns == 1 ? columns : nodes[in[k]].columns;
    }
    nd_id by_column = map_as_column(graph, code, in, (size_t)rows, (size_t)columns);
    return by_column != ND_NONE ? by_column : nd_make(graph, nd_map_operation(code), in, (size_t)rows, (size_t)columns);
}

static nd_id make_commutative(nd_graph *graph, int code, nd_id a, nd_id b)
{
    return make_map(graph, code, a < b ? a : b, a < b ? b : a, ND_ZERO);
}

nd_scaled nd_split(const nd_graph *graph, nd_id id)
{
    const nd_node *node = &graph->nodes[id];
    if (nd_size_of(graph, id) == 1)
        return (nd_scaled){id, ND_ONE};
    if (node->operation.code == ND_TIMES && nd_size_of(graph, node->in[0]) == 1)
        return (nd_scaled){node->in[0], node->in[1]};
    return (nd_scaled){ND_ONE, id};
}

static nd_id product_of(nd_graph *graph, nd_id a, nd_id b)
{
    return a == ND_ONE ? b : b == ND_ONE ? a : make_commutative(graph, ND_TIMES, a, b);
}

nd_id nd_times(nd_graph *graph, nd_id a, nd_id b)
{
    if (a == ND_ZERO || b == ND_ZERO)
        return ND_ZERO;
    nd_scaled left = nd_split(graph, a), right = nd_split(graph, b);
    nd_id factor = product_of(graph, left.factor, right.factor), core = product_of(graph, left.core, right.core);
    return factor == ND_ONE ? core : core == ND_ONE ? factor : make_map(graph, ND_TIMES, factor, core, ND_ZERO);
}

static bool is_minus_one(const nd_graph *graph, nd_id id)
{
    return nd_is_number(graph, id) && graph->nodes[id].number == -1;
}

nd_id nd_add(nd_graph *graph, nd_id a, nd_id b)
{
    if (a == ND_ZERO || b == ND_ZERO)
        return a == ND_ZERO ? b : a;
    nd_scaled left = nd_split(graph, a), right = nd_split(graph, b);
    if (left.core != ND_ONE && left.core == right.core)
        return nd_times(graph, nd_add(graph, left.factor, right.factor), left.core);
    if (left.core != ND_ONE && right.core != ND_ONE && left.factor == right.factor && left.factor != ND_ONE)
        return nd_times(graph, left.factor, make_commutative(graph, ND_ADD, left.core, right.core));
    if (is_minus_one(graph, right.factor))
        return make_map(graph, ND_SUB, a, right.core, ND_ZERO);
    if (is_minus_one(graph, left.factor))
        return make_map(graph, ND_SUB, b, left.core, ND_ZERO);
    return make_commutative(graph, ND_ADD, a, b);
}

/* |z|² is smooth at 0, though |z| is not. */
static nd_id square_of(nd_graph *graph, nd_id a)
{
    nd_node node = graph->nodes[a];
    if (node.operation.code != ND_HYPOT)
        return make_map(graph, ND_SQUARE, a, ND_ZERO, ND_ZERO);
    nd_id first = square_of(graph, node.in[0]);
    return nd_add(graph, first, square_of(graph, node.in[1]));
}

static nd_id power(nd_graph *graph, nd_id base, nd_id exponent)
{
    double p = nd_is_number(graph, exponent) ? graph->nodes[exponent].number : NAN;
    if (p == 1)
        return base;
    if (p == 0.5)
        return make_map(graph, ND_SQRT, base, ND_ZERO, ND_ZERO);
    if (p == -1 || p == -2)
        return make_map(graph, ND_DIV, ND_ONE, power(graph, base, nd_number(graph, -p)), ND_ZERO);
    if (p != 2 && p != 3 && p != 4)
        return make_map(graph, ND_POW, base, exponent, ND_ZERO);
    nd_id square = square_of(graph, base);
    return p == 2 ? square : nd_map(graph, ND_MUL, square, p == 3 ? base : square, ND_ZERO);
}

nd_id nd_map(nd_graph *graph, int code, nd_id a, nd_id b, nd_id c)
{
    switch (code) {
    case ND_COPY: return a;
    case ND_ADD: return nd_add(graph, a, b);
    case ND_TIMES: return nd_times(graph, a, b);
    case ND_POW: return power(graph, a, b);
    case ND_SQUARE: return square_of(graph, a);
    case ND_SUB: return b == ND_ZERO ? a : make_map(graph, code, a, b, c);
    case ND_DIV: return b == ND_ONE ? a : make_map(graph, code, a, b, c);
    case ND_MUL:
        if (a == ND_ONE || b == ND_ONE)
            return a == ND_ONE ? b : a;
        return a == b ? square_of(graph, a) : make_commutative(graph, code, a, b);
    default: return make_map(graph, code, a, b, c);
    }
}

nd_id nd_expand(nd_graph *graph, nd_id a, size_t rows, size_t columns)
{
    return nd_has_shape(graph, a, rows, columns) ? a : nd_make(graph, nd_map_operation(ND_COPY), &a, rows, columns);
}

nd_id nd_expand_like(nd_graph *graph, nd_id a, nd_id like)
{
    return nd_expand(graph, a, (size_t)graph->nodes[like].rows, (size_t)graph->nodes[like].columns);
}
