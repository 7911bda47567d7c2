#include "ops/operation.h"

#include "linalg/vector.h"

/* That of a function such as exp, or of an indexed load, against an addition. */
enum { COST_OF_AN_ENTRY = 6 };

double nd_cost_of(const nd_call *call)
{
    const nd_op *op = call->operation->op;
    if (op->cost)
        return op->cost(call);
    return COST_OF_AN_ENTRY * (double)nd_view_size(op->order == ND_FOLDS_ROWS ? call->in : &call->out);
}

void nd_fold(int fold, size_t n, const double *part, double *total)
{
    const double *const operands[3] = {total, part, part};
    if (n > 0)
        nd_simd()->map[fold](n, total, operands, 4);
}

void nd_start_fold(int fold, size_t n, double *total)
{
    nd_fill(n, fold == ND_MAX ? -INFINITY : 0, total);
}

bool nd_operate(const nd_call *call)
{
    const nd_op *op = call->operation->op;
    if (op->order == ND_FOLDS_ROWS)
        nd_start_fold(op->fold, nd_view_size(&call->out), call->out.values);
    return op->evaluate(call);
}
