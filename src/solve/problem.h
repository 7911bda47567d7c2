/* problem.h: the variables of a problem: their start, their bounds and their scales. A solve changes none of it. */
#ifndef ND_PROBLEM_H
#define ND_PROBLEM_H

#include "base/scratch.h"
#include "linalg/vector.h"

typedef struct {
    size_t n, m;                 /* variables; residuals, or 0 */
    const double *lower, *upper; /* both or neither */
    const double *start;
    const bool *logarithmic; /* or NULL: variables on a log or logit scale, whose natural unit is 1 */
    double tolerance;
    double log_stride; /* or 0: the most that a line search may move one of those */
    /* Or NULL: whether the last value was NaN only because these variables reach no further, as at a bound. */
    const bool *is_off_chart;
} nd_problem;

typedef struct {
    double *x, *gradient;
    double value;
    bool differenced; /* the gradient came from differences of values */
} nd_point;

nd_point nd_new_point(nd_scratch *scratch, size_t n);
void nd_copy_point(size_t n, const nd_point *from, nd_point *to);

static inline bool nd_point_is_finite(size_t n, const nd_point *point)
{
    return isfinite(point->value) && nd_all_finite(n, point->gradient);
}

static inline bool nd_is_logarithmic(const nd_problem *problem, size_t i)
{
    return problem->logarithmic && problem->logarithmic[i];
}

static inline double nd_lower_of(const nd_problem *problem, size_t i)
{
    return problem->lower ? problem->lower[i] : -INFINITY;
}

static inline double nd_upper_of(const nd_problem *problem, size_t i)
{
    return problem->upper ? problem->upper[i] : INFINITY;
}

/* Whether variable i is within `margin` of the bound that a move in `direction` would meet. */
static inline bool nd_blocked(const nd_problem *problem, size_t i, double x, double direction, double margin)
{
    return (direction <= 0 && x - nd_lower_of(problem, i) <= margin &&
            (direction < 0 || nd_upper_of(problem, i) == nd_lower_of(problem, i))) ||
           (direction > 0 && nd_upper_of(problem, i) - x <= margin);
}

void nd_clip(const nd_problem *problem, double *x);
/* The longest step along `direction` that stays within the bounds. */
double nd_longest_step(const nd_problem *problem, const double *x, const double *direction);

/* The size that the start suggests for variable i, or its present size if that is larger. */
static inline double nd_typical_size(const nd_problem *problem, size_t i, double x)
{
    double start = fabs(problem->start[i]);
    return nd_max(fabs(x), start == 0 || nd_is_logarithmic(problem, i) ? 1 : start);
}

/* Near zero a relative tolerance means nothing, so this share of the start stands in for the variable's size. */
#define ND_SHARE_OF_START 0.01
/* No scale is finer than 1e9 last bits of x, which leaves a thousand in a resolution at the default tolerance. */
#define ND_FINEST_RELATIVE_SCALE (1e9 * 0x1p-52)

/* The scale on which variable i is resolved: its size or its travel. A resolution is tolerance × scale. */
static inline double nd_scale_of(const nd_problem *problem, size_t i, double x)
{
    if (nd_is_logarithmic(problem, i))
        return 1;
    double start = problem->start[i], floor = ND_SHARE_OF_START * (start == 0 ? 1 : nd_min(fabs(start), 1));
    return nd_max(nd_max(nd_min(fabs(x), fabs(x - start)), floor), ND_FINEST_RELATIVE_SCALE * fabs(x));
}

/* The least move of variable i that the function can feel. */
static inline double nd_last_bit(const nd_problem *problem, size_t i, double x)
{
    return 0x1p-52 * (nd_is_logarithmic(problem, i) ? nd_max(fabs(x), 1) : fabs(x));
}

/* A value below this is as good as -inf: a few more steps would overflow. */
#define ND_RUNAWAY_VALUE (-1e290)

/* The largest entry of a step from x, in resolutions. */
double nd_resolutions(const nd_problem *problem, const double *x, const double *step);

#endif
