/* budget.h: what a solve may spend. Every evaluation is counted here.
 * Once `stop` is set, evaluations give NaN at once, so loops need only test it where they would not end. */
#ifndef ND_BUDGET_H
#define ND_BUDGET_H

#include <signal.h>

#include "solve/function.h"
#include "solve/problem.h"
#include "solve/status.h"

typedef struct {
    size_t evaluations, max_evaluations;
    double deadline; /* on nd_clock */
    const volatile sig_atomic_t *interrupted;
    nd_status stop;
    double first_value; /* NaN until there is one */
    bool bottomless;    /* the value has been -inf */
} nd_budget;

/* Counts one evaluation. False, with `stop` set, where the budget has none left. */
bool nd_spend(nd_budget *budget);
/* Stops the solve if the scratch has failed. */
bool nd_have_memory(nd_budget *budget, const nd_scratch *scratch);

/* Answers a request with NaN. */
void nd_spoil(const nd_problem *problem, const nd_request *request);

/* A function of a problem's variables, whose calls a budget pays for. */
typedef struct {
    nd_function function;
    const nd_problem *problem;
    nd_budget *budget;
} nd_metered;

/* One call of the function itself. False, with NaN in what was asked for, once the solve has stopped; and false,
 * at no cost, where the function has no such derivative. */
bool nd_ask(const nd_metered *f, const double *x, const nd_request *request);

#endif
