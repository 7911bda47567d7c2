#include "inner/sides.h"

static nd_id binary(nd_graph *graph, int code, nd_id a, nd_id b)
{
    return nd_map(graph, code, a, b, ND_ZERO);
}

nd_break nd_break_of(const nd_node *node)
{
    switch (node->operation.code) {
    case ND_ABS:
    case ND_MIN:
    case ND_MAX: return ND_KINK;
    case ND_SIGN:
    case ND_FLOOR:
    case ND_CEIL:
    case ND_FMOD:
    case ND_MOD:
    case ND_LESS:
    case ND_LESS_EQUAL:
    case ND_LESS_OR_NAN:
    case ND_LESS_EQUAL_OR_NAN: return ND_JUMP;
    /* The pieces of an interpolant meet. */
    default: return node->operation.op == &nd_interval_op ? ND_KINK : ND_NO_BREAK;
    }
}

nd_id nd_side_of(nd_graph *graph, nd_node node)
{
    nd_id a = node.in[0], b = node.in[1];
    switch (node.operation.code) {
    case ND_ABS: return binary(graph, ND_LESS_EQUAL, ND_ZERO, a);
    case ND_MIN: return binary(graph, ND_LESS_EQUAL_OR_NAN, a, b);
    case ND_MAX: return binary(graph, ND_LESS_EQUAL_OR_NAN, b, a);
    case ND_FMOD:
    case ND_MOD: {
        nd_id whole = binary(graph, ND_DIV, binary(graph, ND_SUB, a, binary(graph, node.operation.code, a, b)), b);
        return binary(graph, ND_FLOOR, nd_add(graph, whole, nd_number(graph, 0.5)), ND_ZERO);
    }
    default: return nd_make(graph, node.operation, node.in, (size_t)node.rows, (size_t)node.columns);
    }
}

nd_id nd_on_side(nd_graph *graph, nd_node node, nd_id side)
{
    nd_id a = node.in[0], b = node.in[1];
    switch (node.operation.code) {
    case ND_ABS: return nd_map(graph, ND_WHERE, side, a, binary(graph, ND_NEG, a, ND_ZERO));
    case ND_MIN:
    case ND_MAX: return nd_map(graph, ND_WHERE, side, a, b);
    case ND_FMOD:
    case ND_MOD: return binary(graph, ND_SUB, a, binary(graph, ND_MUL, side, b));
    default: return side;
    }
}

int nd_gaps_of(nd_graph *graph, nd_node node, nd_id side, nd_id gaps[ND_MOST_GAPS])
{
    int code = node.operation.code;
    nd_id a = node.in[0], b = node.in[1];
    if (node.operation.op == &nd_interval_op) {
        for (int k = 0; k < 2; k++) {
            nd_id in[] = {a, nd_add(graph, side, nd_number(graph, k))};
            gaps[k] =
                binary(graph, ND_SUB, b, nd_make(graph, (nd_operation){.op = &nd_lookup_op}, in, (size_t)node.rows, 1));
        }
        return 2;
    }
    if (code < ND_FLOOR || code > ND_MOD) {
        gaps[0] = binary(graph, ND_SUB, a, b);
        return 1;
    }
    nd_id fraction = binary(graph, ND_SUB, code == ND_FMOD || code == ND_MOD ? binary(graph, ND_DIV, a, b) : a, side);
    for (int k = 0; k < ND_MOST_GAPS; k++)
        gaps[k] = nd_add(graph, fraction, nd_number(graph, k - 1));
    return ND_MOST_GAPS;
}
