#include "bind/traits.h"

#include <stdatomic.h>

/* Named axes lie below this, and the others count up from it. */
#define FIRST_UNNAMED ((nd_axis)1 << 63)

static nd_axis new_axis(void)
{
    static _Atomic nd_axis next = FIRST_UNNAMED;
    return atomic_fetch_add_explicit(&next, 1, memory_order_relaxed);
}

nd_traits nd_new_matrix_traits(void)
{
    nd_traits traits = {0};
    nd_set_axes(&traits, 0, 0);
    return traits;
}

void nd_set_axes(nd_traits *matrix, nd_axis down, nd_axis across)
{
    matrix->down = down && down != across ? down : new_axis();
    matrix->across = across && down != across ? across : new_axis();
}

/* FNV-1a, over the name and its terminator. */
nd_axis nd_named_axis(nd_axis so_far, const char *name)
{
    nd_axis hash = so_far ^ 0xCBF29CE484222325U;
    do
        hash = (hash ^ (unsigned char)*name) * 0x100000001B3U;
    while (*name++);
    return hash % FIRST_UNNAMED;
}

/* A named axis, or else the older, which is more often that of the data. */
static nd_axis senior(nd_axis a, nd_axis b)
{
    return a && (!b || a < b) ? a : b;
}

void nd_merge_axes(nd_traits *result, int count, const nd_traits operands[])
{
    nd_axis down = 0, across = 0;
    bool crossed = false; /* as in A + A', where one axis runs both ways */
    for (int k = 0; k < count; k++) {
        down = senior(down, operands[k].down);
        across = senior(across, operands[k].across);
        for (int other = 0; other < count; other++)
            crossed |= operands[k].down && operands[k].down == operands[other].across;
    }
    nd_set_axes(result, crossed ? 0 : down, crossed ? 0 : across);
}

static nd_masking weaker(nd_masking a, nd_masking b)
{
    return a < b ? a : b;
}

nd_masking nd_masking_of_map(int code, const nd_masking operands[3], bool adds_a_number)
{
    switch (code) {
    case ND_NEG:
    case ND_ABS:
    case ND_SQUARE: return operands[0];
    case ND_SIGN: return operands[0] ? ND_MASK : ND_NO_MASK;
    case ND_MUL:
    case ND_SUB:
    case ND_MIN:
    case ND_MAX: return weaker(operands[0], operands[1]);
    case ND_ADD: /* mask + 1 is the usual way to choose between two entries */
        return adds_a_number ? ND_NO_MASK : weaker(ND_SUM_OF_MASKS, weaker(operands[0], operands[1]));
    case ND_WHERE: return weaker(operands[1], operands[2]);
    default: return code >= ND_LESS && code <= ND_NOT_EQUAL_OR_NAN ? ND_MASK : ND_NO_MASK;
    }
}

nd_masking nd_masking_of_operation(const nd_op *op, nd_masking operand)
{
    if (op == &nd_sum_across_op || op == &nd_sum_down_op || op == &nd_scatter_op)
        return weaker(ND_SUM_OF_MASKS, operand);
    bool only_selects = (op->operands == 1 || op == &nd_lookup_op) && op->rounding == nd_rounds_nothing;
    return only_selects ? operand : ND_NO_MASK;
}
