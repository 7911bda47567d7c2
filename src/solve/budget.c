#include "solve/budget.h"

#include "base/halt.h"
#include "base/threads.h"

static bool is_interrupted(const nd_budget *budget)
{
    return budget->interrupted && *budget->interrupted;
}

static bool may_evaluate(nd_budget *budget)
{
    if (budget->stop)
        return false;
    if (is_interrupted(budget))
        budget->stop = ND_INTERRUPTED;
    else if (budget->evaluations >= budget->max_evaluations)
        budget->stop = ND_MAX_EVALUATIONS;
    else if ((isfinite(budget->deadline) && nd_clock() > budget->deadline) || nd_must_halt())
        budget->stop = ND_MAX_TIME;
    return !budget->stop;
}

bool nd_spend(nd_budget *budget)
{
    budget->evaluations += may_evaluate(budget);
    return !budget->stop;
}

bool nd_have_memory(nd_budget *budget, const nd_scratch *scratch)
{
    if (scratch->failed)
        budget->stop = ND_NO_MEMORY;
    return !scratch->failed;
}

void nd_spoil(const nd_problem *problem, const nd_request *request)
{
    size_t n = problem->n, m = problem->m;
    double *outputs[] = {request->value,    request->gradient, request->hessian, request->residuals,
                         request->jacobian, request->product,  request->slopes};
    size_t sizes[] = {1, n, n * n, m, m * n, n, m};
    for (size_t k = 0; k < sizeof sizes / sizeof *sizes; k++)
        if (outputs[k])
            nd_fill(sizes[k], NAN, outputs[k]);
}

bool nd_ask(const nd_metered *f, const double *x, const nd_request *request)
{
    nd_budget *budget = f->budget;
    if (may_evaluate(budget) && nd_all_finite(f->problem->n, x)) {
        size_t before = budget->evaluations;
        nd_halt halt = {budget->interrupted, .deadline = budget->deadline};
        nd_begin_halt(&halt);
        nd_answer answer = f->function.evaluate(f->function.context, x, request);
        nd_end_halt(&halt);
        if (answer == ND_NO_DERIVATIVE && !halt.has_struck)
            return false;
        /* A function may pay for its own calls. */
        budget->evaluations += budget->evaluations == before;
        if (answer == ND_ANSWERED && !halt.has_struck) {
            if (request->value && isnan(budget->first_value))
                budget->first_value = *request->value;
            budget->bottomless |= request->value && *request->value == -INFINITY;
            return true;
        }
        budget->stop = is_interrupted(budget) ? ND_INTERRUPTED : halt.has_struck ? ND_MAX_TIME : ND_FUNCTION_FAILED;
    }
    nd_spoil(f->problem, request);
    return !budget->stop;
}
