#include "ops/prune.h"

#include <string.h>

#include "ops/ops.h"

static const double ZERO = 0;
static const nd_operand ZERO_OPERAND = {{(double *)&ZERO, 1, 1, 1}, ND_WHOLE, 0};

static bool is_zero(const nd_operand *operand, const bool *zero_slots)
{
    if (operand->access == ND_IN_BLOCK)
        return operand->view.columns == 1 && zero_slots[operand->slot];
    return operand->access == ND_WHOLE && nd_view_size(&operand->view) == 1 && *operand->view.values == 0;
}

static void become(nd_instruction *step, int code, nd_operand operand)
{
    step->operation = nd_map_operation(code);
    step->in[0] = operand;
}

/* Returns whether the result is zero. */
static bool simplify(nd_instruction *step, const bool *zero_slots)
{
    int code = step->operation.code, operands = nd_operands_in(&step->operation);
    bool first = is_zero(&step->in[0], zero_slots), second = operands > 1 && is_zero(&step->in[1], zero_slots);
    bool is_sum = code == ND_ADD || code == ND_SUB;
    bool is_linear = code == ND_TIMES || code == ND_COPY || code == ND_NEG || step->operation.zero_safe ||
                     (operands == 1 && step->operation.op->forward == nd_forward_linear);
    if (is_sum ? first && second : is_linear && (first || second))
        return true;
    if (is_sum && (first || second))
        become(step, first && code == ND_SUB ? ND_NEG : ND_COPY, step->in[first]);
    return false;
}

static void mark(bool *slots, const nd_operand *operand, bool flag)
{
    if (operand->access == ND_IN_BLOCK)
        memset(slots + operand->slot, flag, operand->view.columns);
}

static bool copies_to_itself(const nd_instruction *step)
{
    return step->operation.code == ND_COPY && step->in[0].access == ND_IN_BLOCK && step->out.access == ND_IN_BLOCK &&
           step->in[0].slot == step->out.slot && step->in[0].view.columns == step->out.view.columns;
}

size_t nd_prune(const nd_loop *loop, bool *slots, nd_instruction *kept)
{
    size_t count = 0;
    for (const nd_instruction *given = loop->instructions; given < loop->instructions + loop->count; given++) {
        nd_instruction *step = memcpy(&kept[count], given, sizeof *given);
        bool vanishes = simplify(step, slots);
        if (vanishes && nd_folds_rows(&step->operation)) {
            nd_start_fold(ND_ADD, nd_view_size(&step->out.view), step->out.view.values);
            continue;
        }
        if (vanishes)
            become(step, ND_COPY, ZERO_OPERAND);
        mark(slots, &step->out, vanishes);
        count += !copies_to_itself(step);
    }
    /* Now the flags say which slots are read later. */
    size_t first = count;
    memset(slots, false, loop->slots);
    for (const nd_instruction *step = kept + count; step-- > kept;) {
        if (step->out.access == ND_IN_BLOCK && !slots[step->out.slot])
            continue;
        mark(slots, &step->out, false);
        for (int k = 0; k < nd_operands_in(&step->operation); k++)
            mark(slots, &step->in[k], true);
        memmove(&kept[--first], step, sizeof *step);
    }
    memmove(kept, kept + first, (count - first) * sizeof *kept);
    return count - first;
}
