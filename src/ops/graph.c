#include "ops/graph.h"

#include <stdlib.h>

#include "base/scratch.h"
#include "linalg/vector.h"

enum { MOST_NODES = 1 << 25, EMPTY = -1, SLOTS_PER_NODE = 4, NEARBY_SLOTS = 6 };

static uint64_t bits_of(double number)
{
    uint64_t bits;
    memcpy(&bits, &number, sizeof bits);
    return bits;
}

static size_t hash_of(const nd_node *node)
{
    uint64_t operands = ((uint64_t)node->in[0] << 32 | (uint32_t)node->in[1]) + 0x10001U * (uint64_t)node->in[2];
    uint64_t rest = (uint64_t)node->operation.offset << 8 | node->operation.code;
    return nd_mix(nd_mix(operands ^ bits_of(node->number)) + rest + (uintptr_t)node->operation.table);
}

static bool same_node(const nd_node *a, const nd_node *b)
{
    return a->operation.code == b->operation.code && a->in[0] == b->in[0] && a->in[1] == b->in[1] &&
           a->in[2] == b->in[2] && a->operation.offset == b->operation.offset &&
           a->operation.table == b->operation.table && a->operation.zero_safe == b->operation.zero_safe &&
           a->rows == b->rows && a->columns == b->columns && bits_of(a->number) == bits_of(b->number);
}

/* A node is looked for first beside its latest operand. Most were made moments ago, so that is still in the cache. */
static nd_id *find_slot(const nd_graph *graph, const nd_node *node)
{
    nd_id latest = node->in[0] > node->in[1] ? node->in[0] : node->in[1];
    size_t mask = graph->index_size - 1, at = SLOTS_PER_NODE * (size_t)latest;
    for (int probes = latest > 0 ? 0 : NEARBY_SLOTS;; probes++, at++) {
        at = (probes == NEARBY_SLOTS ? hash_of(node) : at) & mask;
        if (graph->index[at] == EMPTY || same_node(&graph->nodes[graph->index[at]], node))
            return &graph->index[at];
    }
}

static bool grow_index(nd_graph *graph)
{
    size_t size = graph->index_size ? 4 * graph->index_size : 512;
    nd_id *index = malloc(size * sizeof *index);
    if (!index)
        return false;
    memset(index, 0xFF, size * sizeof *index);
    free(graph->index);
    graph->index = index;
    graph->index_size = size;
    for (size_t id = 0; id < graph->count; id++)
        *find_slot(graph, &graph->nodes[id]) = (nd_id)id;
    return true;
}

static nd_id intern(nd_graph *graph, nd_node node)
{
    if (graph->failed || graph->count >= MOST_NODES ||
        (SLOTS_PER_NODE * graph->count >= graph->index_size && !grow_index(graph)) ||
        (graph->count == graph->capacity &&
         !nd_reserve(&graph->nodes, &graph->capacity, graph->count + 1, sizeof node))) {
        graph->failed = true;
        return ND_ZERO;
    }
    nd_id *slot = find_slot(graph, &node);
    if (*slot == EMPTY) {
        for (int k = 0; k < nd_operand_count(node.operation.code); k++)
            node.depends |= graph->nodes[node.in[k]].depends;
        nd_buffer_share(node.operation.table);
        graph->nodes[graph->count] = node;
        *slot = (nd_id)graph->count++;
    }
    return *slot;
}

bool nd_graph_init(nd_graph *graph, size_t inputs)
{
    *graph = (nd_graph){0};
    nd_number(graph, 0);
    nd_number(graph, 1);
    for (int input = ND_ON_POINT; input <= ND_ON_DIRECTION; input++)
        intern(graph, (nd_node){.operation = {.code = ND_INPUT, .offset = input},
                                .rows = (int32_t)inputs,
                                .columns = 1,
                                .depends = (uint8_t)input});
    return !graph->failed;
}

void nd_graph_free(nd_graph *graph)
{
    for (size_t id = 0; id < graph->count; id++)
        nd_buffer_release(graph->nodes[id].operation.table);
    free(graph->nodes);
    free(graph->index);
    *graph = (nd_graph){0};
}

nd_id nd_number(nd_graph *graph, double number)
{
    return intern(graph, (nd_node){.operation.code = ND_CONSTANT, .rows = 1, .columns = 1, .number = number});
}

nd_id nd_constant(nd_graph *graph, nd_buffer *values, size_t rows, size_t columns)
{
    if (rows * columns == 1)
        return nd_number(graph, *(double *)values->data);
    return intern(graph, (nd_node){.operation = {.code = ND_CONSTANT, .table = values},
                                   .rows = (int32_t)rows,
                                   .columns = (int32_t)columns});
}

static nd_id make_map(nd_graph *graph, int code, nd_id a, nd_id b, nd_id c)
{
    nd_node node = {.operation.code = (uint8_t)code, .in = {a, b, c}, .rows = 1, .columns = 1};
    const nd_node *nodes = graph->nodes;
    if (nd_is_number(graph, a) && nd_is_number(graph, b) && nd_is_number(graph, c))
        return nd_number(graph, nd_elementwise_table[code].value(nodes[a].number, nodes[b].number, nodes[c].number));
    for (int k = 0; k < 3; k++) {
        node.rows = nodes[node.in[k]].rows == 1 ? node.rows : nodes[node.in[k]].rows;
        node.columns = nodes[node.in[k]].columns == 1 ? node.columns : nodes[node.in[k]].columns;
    }
    return intern(graph, node);
}

static nd_id make_commutative(nd_graph *graph, int code, nd_id a, nd_id b)
{
    return make_map(graph, code, a < b ? a : b, a < b ? b : a, ND_ZERO);
}

/* An array as factor × core. Single numbers are carried outside products and sums, so that they cost one
 * multiplication and not one per row. */
typedef struct {
    nd_id factor, core;
} scaled;

static scaled split(const nd_graph *graph, nd_id id)
{
    const nd_node *node = &graph->nodes[id];
    if (nd_size_of(graph, id) == 1)
        return (scaled){id, ND_ONE};
    if (node->operation.code == ND_TIMES && nd_size_of(graph, node->in[0]) == 1)
        return (scaled){node->in[0], node->in[1]};
    return (scaled){ND_ONE, id};
}

static nd_id product_of(nd_graph *graph, nd_id a, nd_id b)
{
    return a == ND_ONE ? b : b == ND_ONE ? a : make_commutative(graph, ND_TIMES, a, b);
}

nd_id nd_times(nd_graph *graph, nd_id a, nd_id b)
{
    if (a == ND_ZERO || b == ND_ZERO)
        return ND_ZERO;
    scaled left = split(graph, a), right = split(graph, b);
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
    scaled left = split(graph, a), right = split(graph, b);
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
    nd_id square = make_map(graph, ND_SQUARE, base, ND_ZERO, ND_ZERO);
    return p == 2 ? square : nd_map(graph, ND_MUL, square, p == 3 ? base : square, ND_ZERO);
}

nd_id nd_map(nd_graph *graph, int code, nd_id a, nd_id b, nd_id c)
{
    switch (code) {
    case ND_COPY: return a;
    case ND_ADD: return nd_add(graph, a, b);
    case ND_TIMES: return nd_times(graph, a, b);
    case ND_POW: return power(graph, a, b);
    case ND_SUB: return b == ND_ZERO ? a : make_map(graph, code, a, b, c);
    case ND_DIV: return b == ND_ONE ? a : make_map(graph, code, a, b, c);
    case ND_MUL:
        if (a == ND_ONE || b == ND_ONE)
            return a == ND_ONE ? b : a;
        return a == b ? make_map(graph, ND_SQUARE, a, ND_ZERO, ND_ZERO) : make_commutative(graph, code, a, b);
    default: return make_map(graph, code, a, b, c);
    }
}

static bool has_shape(const nd_graph *graph, nd_id id, size_t rows, size_t columns)
{
    return (size_t)graph->nodes[id].rows == rows && (size_t)graph->nodes[id].columns == columns;
}

static nd_id make(nd_graph *graph, nd_operation operation, nd_id a, nd_id b, size_t rows, size_t columns)
{
    return intern(graph,
                  (nd_node){.operation = operation, .in = {a, b}, .rows = (int32_t)rows, .columns = (int32_t)columns});
}

nd_id nd_expand(nd_graph *graph, nd_id a, size_t rows, size_t columns)
{
    return has_shape(graph, a, rows, columns) ? a
                                              : make(graph, (nd_operation){.code = ND_COPY}, a, ND_ZERO, rows, columns);
}

nd_id nd_slice(nd_graph *graph, nd_id a, size_t offset, size_t rows, size_t columns)
{
    nd_node from = graph->nodes[a];
    if (graph->failed || has_shape(graph, a, rows, columns))
        return a;
    if (from.operation.code == ND_SLICE)
        return nd_slice(graph, from.in[0], offset + (size_t)from.operation.offset, rows, columns);
    if (from.operation.code == ND_CONSTANT && from.operation.table && rows * columns == 1)
        return nd_number(graph, ((const double *)from.operation.table->data)[offset]);
    return make(graph, (nd_operation){.code = ND_SLICE, .offset = (int32_t)offset}, a, ND_ZERO, rows, columns);
}

nd_id nd_place(nd_graph *graph, nd_id base, nd_id piece, size_t offset, size_t rows)
{
    if (nd_size_of(graph, piece) == rows)
        return nd_add(graph, base, nd_slice(graph, piece, 0, rows, 1));
    return make(graph, (nd_operation){.code = ND_PLACE, .offset = (int32_t)offset}, base, piece, rows, 1);
}

static nd_id sum_down(nd_graph *graph, nd_id a, size_t columns)
{
    nd_node node = graph->nodes[a];
    if (node.rows == 1)
        return a;
    if (node.operation.code == ND_TIMES && columns == 1 && graph->nodes[node.in[0]].rows == node.rows &&
        graph->nodes[node.in[1]].rows == node.rows)
        return make(graph, (nd_operation){.code = ND_CROSS_PRODUCT, .zero_safe = true}, node.in[0], node.in[1], 1, 1);
    return make(graph, (nd_operation){.code = ND_SUM_DOWN}, a, ND_ZERO, 1, columns);
}

nd_id nd_structure(nd_graph *graph, nd_operation operation, nd_id a, nd_id b, size_t rows, size_t columns)
{
    int code = operation.code;
    if (code == ND_SLICE)
        return nd_slice(graph, a, (size_t)operation.offset, rows, columns);
    if (code == ND_TRANSPOSE && (rows == 1 || columns == 1))
        return nd_slice(graph, a, 0, rows, columns);
    if (code == ND_SUM_ACROSS && graph->nodes[a].columns == 1)
        return a;
    if (!nd_is_reduction(code) || code == ND_MAX_DOWN)
        return make(graph, operation, a, b, rows, columns);

    scaled left = nd_size_of(graph, a) == 1 ? (scaled){ND_ONE, a} : split(graph, a);
    scaled right = nd_size_of(graph, b) == 1 ? (scaled){ND_ONE, b} : split(graph, b);
    if (code == ND_CROSS_PRODUCT && rows * columns == 1 && left.core > right.core) {
        scaled first = right;
        right = left;
        left = first;
    }
    nd_id sum = code == ND_SUM_DOWN ? sum_down(graph, left.core, columns)
                                    : make(graph, operation, left.core, right.core, rows, columns);
    return nd_times(graph, nd_times(graph, left.factor, right.factor), sum);
}

nd_id nd_sum_to(nd_graph *graph, nd_id a, size_t rows, size_t columns, nd_id like)
{
    nd_node target = graph->nodes[like];
    if (target.rows == 1 && rows != 1)
        a = graph->nodes[a].rows == 1 ? nd_times(graph, nd_number(graph, (double)rows), a)
                                      : nd_structure(graph, (nd_operation){.code = ND_SUM_DOWN}, a, ND_ZERO, 1,
                                                     (size_t)graph->nodes[a].columns);
    if (target.columns == 1 && columns != 1)
        a = graph->nodes[a].columns == 1 ? nd_times(graph, nd_number(graph, (double)columns), a)
                                         : nd_structure(graph, (nd_operation){.code = ND_SUM_ACROSS}, a, ND_ZERO,
                                                        (size_t)graph->nodes[a].rows, 1);
    return a;
}

nd_id nd_total(nd_graph *graph, nd_id a)
{
    return nd_sum_to(graph, a, (size_t)graph->nodes[a].rows, (size_t)graph->nodes[a].columns, ND_ONE);
}

nd_id nd_copy_node(nd_graph *graph, nd_node node, const nd_id in[3])
{
    memcpy(node.in, in, sizeof node.in);
    return intern(graph, node);
}
