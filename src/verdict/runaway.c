/* A search that ends at no minimum may have been on its way to infinity, in the value or in x. */
#include <float.h>

#include "verdict/tests.h"

/* A value this many times its first, or a tenth of that once the steps have flown away, has no limit. */
static const double BOTTOMLESS = 1e50, FLOWN_FAR = 10;
/* A variable on a log scale has gone to an extreme once it has changed by eleven powers of ten. */
static const double EXTREME = 25;
/* How far back, and ahead, to look: as a share of the way that the variables have come. */
static const double GLANCE = 0.1;
/* A fall is steady if this last stretch has this share of it; and free variables have run off at the second. */
static const double STEADY = 1e-3, RUN_OFF = 10;

/* Marks the variables at an extreme of their log scale, if the value still falls steadily as they go there. Where it
 * merely takes such a size to fit, going back costs far more than in proportion; and far out, a fall may be noise. */
static bool falls_at_an_extreme(nd_inquiry *q)
{
    const double *start = q->problem->start;
    double *x = q->point->x, *back = q->trial.gradient;
    for (size_t i = 0; i < q->n; i++) {
        if (nd_is_logarithmic(q->problem, i))
            x[i] = nd_clamp(x[i], log(DBL_MIN), log(DBL_MAX));
        back[i] = nd_is_logarithmic(q->problem, i) && fabs(x[i] - start[i]) > EXTREME ? start[i] - x[i] : 0;
    }
    if (nd_max_abs(q->n, back) == 0)
        return false;
    double rise = nd_try_value(q, GLANCE, back) - q->point->value;
    double further = nd_try_value(q, 2 * GLANCE, back) - q->point->value;
    if (!(rise > STEADY * (q->f->budget->first_value - q->point->value) && further < 4 * rise && rise > nd_signal(q)))
        return false;
    for (size_t i = 0; i < q->n; i++)
        q->verdict->marks[i] |= back[i] != 0 ? ND_UNBOUNDED : 0;
    return true;
}

/* Whether the free variables have grown far, still gaining, until the function overflowed. */
static bool stopped_by_overflow(nd_inquiry *q)
{
    const nd_problem *problem = q->problem;
    double *outward = q->trial.gradient, growth = 0;
    for (size_t i = 0; i < q->n; i++) {
        bool is_free =
            !nd_is_logarithmic(problem, i) && isinf(nd_lower_of(problem, i)) && isinf(nd_upper_of(problem, i));
        outward[i] = is_free ? q->point->x[i] : 0;
        growth = nd_max(growth, fabs(outward[i]) / nd_max(fabs(problem->start[i]), 1));
    }
    double back = growth >= RUN_OFF ? nd_try_value(q, -GLANCE, outward) : NAN;
    return back > q->point->value && back < q->f->budget->first_value && !isfinite(nd_try_value(q, GLANCE, outward));
}

bool nd_value_ran_away(const nd_inquiry *q, nd_ending ending)
{
    double value = q->point->value, first = q->f->budget->first_value;
    return value < -BOTTOMLESS * (1 + fabs(first)) ||
           (ending.stop == ND_DIVERGED && value < first && fabs(value) > FLOWN_FAR * fabs(first));
}

nd_status nd_recognise_runaway(nd_inquiry *q, nd_ending ending, nd_status status)
{
    const nd_budget *budget = q->f->budget;
    double value = q->point->value, first = budget->first_value;
    bool flew = ending.stop == ND_DIVERGED;
    if (ending.fixed_steps && status != ND_NOT_FINITE && status != ND_SADDLE && status != ND_FLAT && value >= first)
        return nd_because(q, ND_DIVERGED, ND_FLEW_AWAY);
    if (nd_value_ran_away(q, ending))
        return nd_because(q, ND_DIVERGED, ND_RUNAWAY);
    if (status == ND_NOT_FINITE)
        return status;
    if (budget->bottomless || falls_at_an_extreme(q))
        return nd_because(q, ND_DIVERGED, ND_RUNAWAY);
    if (flew)
        return nd_because(q, ending.fixed_steps ? ND_DIVERGED : ND_NO_FINITE_OPTIMUM, ND_FLEW_AWAY);
    return status == ND_STALLED && ending.is_fit && stopped_by_overflow(q)
               ? nd_because(q, ND_NO_FINITE_OPTIMUM, ND_NO_CAUSE)
               : status;
}
