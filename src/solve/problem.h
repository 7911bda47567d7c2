/* problem.h: a function to minimise, with its bounds and its budget. Every evaluation goes through here.
 * Once `stop` is set, evaluations return NaN at once, so loops need only test it where they would not end. */
#ifndef ND_PROBLEM_H
#define ND_PROBLEM_H

#include <signal.h>

#include "linalg/function.h"
#include "linalg/scratch.h"
#include "linalg/vector.h"

// clang-format off
#define ND_STATUSES(X) \
    X(RUNNING, "running") \
    X(FINISHED, "finished") /* a method can do no more, which is all that it may say */ \
    X(MAX_ITERATIONS, "max_iterations") \
    X(MAX_EVALUATIONS, "max_evaluations") \
    X(MAX_TIME, "max_time") \
    X(STOPPED, "stopped") \
    X(INTERRUPTED, "interrupted") \
    X(DIVERGED, "diverged") \
    X(NOT_FINITE, "not_finite") \
    X(SINGULAR, "singular") \
    X(CYCLE, "cycle") \
    X(FUNCTION_FAILED, "failed") \
    X(NO_MEMORY, "no_memory") \
    /* The verdicts. */ \
    X(CONVERGED, "converged") \
    X(SLOPING, "sloping") \
    X(SADDLE, "saddle") \
    X(FLAT, "flat") \
    X(NO_FINITE_OPTIMUM, "no_finite_optimum") \
    X(IMPRECISE, "imprecise") \
    X(STALLED, "stalled")
// clang-format on

typedef enum {
#define ND_ENUMERATE(NAME, text) ND_##NAME,
    ND_STATUSES(ND_ENUMERATE)
#undef ND_ENUMERATE
} nd_status;

const char *nd_status_name(nd_status status);

typedef struct {
    double *x, *gradient;
    double value;
} nd_point;

typedef enum { ND_OF_VALUE, ND_OF_GRADIENT, ND_OF_RESIDUALS, ND_SAMPLE_KINDS } nd_sample_kind;

/* What finite differences have learnt about one kind of output. */
typedef struct {
    double *steps;
    double noise, magnitude; /* as last measured, and the output's size there */
} nd_step_memory;

typedef struct {
    nd_function function;
    size_t n, m;                 /* variables; residuals, or 0 */
    const double *lower, *upper; /* both or neither */
    const double *start;
    const bool *logarithmic; /* or NULL: variables on a log or logit scale, whose natural unit is 1 */
    double tolerance;

    size_t evaluations, max_evaluations;
    double deadline; /* on nd_clock */
    const volatile sig_atomic_t *interrupted;
    nd_status stop;
    double first_value; /* NaN until there is one */
    bool bottomless;    /* the value has been -inf */

    bool precise;                           /* ask differences for all the accuracy that they can give */
    bool differenced;                       /* the last gradient or Jacobian came from differences */
    double *gradient_error, *hessian_error; /* of the last precise differences, or NULL */
    double widening;                        /* a factor on the first step of precise differences, 1 by default */
    nd_step_memory memory[ND_SAMPLE_KINDS];
    double *hessian, *hessian_x; /* the last Hessian, if hessian_known */
    bool hessian_known, hessian_differenced;
    nd_scratch scratch;
} nd_problem;

/* Sets the defaults: no bounds, no limits. Keeps `start`. */
void nd_problem_init(nd_problem *problem, nd_function function, size_t n, const double *start);
void nd_problem_free(nd_problem *problem);

/* One counted call of the function itself. False where it has no such derivative, or the problem has stopped. */
bool nd_ask(nd_problem *problem, const double *x, const nd_request *request);

/* These fall back on differences. */
double nd_value_at(nd_problem *problem, const double *x);
/* The value and gradient at point->x. Differences are skipped, leaving NaN, where the value exceeds `ceiling`. */
void nd_evaluate_below(nd_problem *problem, nd_point *point, double ceiling);
void nd_evaluate(nd_problem *problem, nd_point *point);
/* Owned by the problem, and valid until the next call; NULL once stopped. Also evaluates the point. */
const double *nd_hessian(nd_problem *problem, nd_point *point);
void nd_hessian_product(nd_problem *problem, const double *x, const double *direction, double *product);
double nd_residuals(nd_problem *problem, const double *x, double *residuals);
/* Returns the value, and fills both. */
double nd_jacobian(nd_problem *problem, const double *x, double *residuals, double *jacobian);

/* Stops the problem if the scratch has failed. */
bool nd_have_memory(nd_problem *problem, const nd_scratch *scratch);
nd_point nd_new_point(nd_scratch *scratch, size_t n);
void nd_copy_point(size_t n, const nd_point *from, nd_point *to);

static inline bool nd_point_is_finite(size_t n, const nd_point *point)
{
    return isfinite(point->value) && nd_all_finite(n, point->gradient);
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
    return nd_max(fabs(x), start == 0 || (problem->logarithmic && problem->logarithmic[i]) ? 1 : start);
}

/* The scale on which variable i is resolved: its size or its travel, and near zero a share of its start. */
static inline double nd_scale_of(const nd_problem *problem, size_t i, double x)
{
    if (problem->logarithmic && problem->logarithmic[i])
        return 1;
    double start = problem->start[i], floor = 0.01 * (start == 0 ? 1 : nd_min(fabs(start), 1));
    return nd_max(nd_max(nd_min(fabs(x), fabs(x - start)), floor), 1e9 * 0x1p-52 * fabs(x));
}

/* The largest entry of a step from x, in units of tolerance × scale. */
double nd_resolutions(const nd_problem *problem, const double *x, const double *step);

#endif
