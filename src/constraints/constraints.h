/* constraints.h: conditions c(x) = 0 and c(x) ≥ 0, and what is known of them where the search stands. */
#ifndef ND_CONSTRAINTS_H
#define ND_CONSTRAINTS_H

#include "solve/evaluator.h"

typedef struct nd_constraints {
    nd_evaluator c; /* its residuals are the constraints */
    size_t m;
    const bool *is_equality;
    double *multipliers; /* ∇f = Σ multiplier × ∇c, but for the bounds */
    /* Of each constraint, and then of each variable's nearer bound: above 1 where it is thought to bind. Of two that
     * repeat each other, the firmer is kept. */
    double *firmness;
    double *first_units; /* their natural units at the start, or their values if those are greater; 0 until those are
                            known */
} nd_constraints;

#define ND_BARELY_FIRM 2.0

static inline bool nd_binds(const nd_constraints *constraints, size_t i)
{
    return (i < constraints->m && constraints->is_equality[i]) || constraints->firmness[i] > 1;
}

/* How far the value of constraint i is from holding. */
static inline double nd_violation(const nd_constraints *constraints, size_t i, double value)
{
    return constraints->is_equality[i] ? fabs(value) : value >= 0 ? 0 : -value;
}

static inline double nd_nearer_bound(const nd_problem *problem, size_t j, double x)
{
    double lower = nd_lower_of(problem, j), upper = nd_upper_of(problem, j);
    return x - lower <= upper - x ? lower : upper;
}

#endif
