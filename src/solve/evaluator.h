/* evaluator.h: a function with every derivative: its own where it has them, and otherwise by differences.
 * An evaluator is a small handle. A copy with another accuracy, or other bounds and its own cache, shares the rest. */
#ifndef ND_EVALUATOR_H
#define ND_EVALUATOR_H

#include "solve/differences.h"

typedef struct {
    nd_point at;
    double *matrix;
    bool differenced;
    double *errors, *gradient_errors; /* of the entries, where at.differenced */
} nd_hessian;

typedef struct nd_sparsity nd_sparsity; /* see sparse_hessian.h */

/* The last Hessians. Starts zeroed; whoever changes the function clears `known`. */
typedef struct {
    nd_hessian last;
    nd_accuracy accuracy;
    bool known;
    bool has_last, has_sparse[2]; /* while `known`: the dense one; the sparse one, and 2 J'J */
    nd_sparsity *sparsity;
    bool is_needed; /* as for standard errors, so that a sparse one is worth having even if it is dear */
    nd_scratch scratch;
} nd_hessian_cache;

static inline void nd_refresh_cache(nd_hessian_cache *cache)
{
    if (!cache->known)
        cache->has_last = cache->has_sparse[0] = cache->has_sparse[1] = false;
    cache->known = true;
}

typedef enum {
    ND_SPARSE_IF_ANY,
    ND_SPARSE_GRAM, /* the sparse Hessian is 2 J'J */
    ND_WHOLE_ONLY
} nd_hessian_form;

typedef struct {
    nd_function function;
    const nd_problem *problem;
    nd_budget *budget;
    nd_step_memory *steps;
    nd_hessian_cache *cache;
    nd_accuracy accuracy;
    nd_hessian_form form;
} nd_evaluator;

static inline nd_evaluator nd_with_accuracy(const nd_evaluator *f, nd_accuracy accuracy)
{
    nd_evaluator other = *f;
    other.accuracy = accuracy;
    return other;
}

static inline nd_metered nd_metered_of(const nd_evaluator *f)
{
    return (nd_metered){f->function, f->problem, f->budget};
}

static inline bool nd_stopped(const nd_evaluator *f)
{
    return f->budget->stop != ND_RUNNING;
}

/* nd_ask at the evaluator's accuracy: no differences. */
bool nd_ask_exactly(const nd_evaluator *f, const double *x, nd_request request);
/* The same, for a request that is part of one already paid for. */
bool nd_ask_further(const nd_evaluator *f, const double *x, nd_request request);

double nd_value_at(const nd_evaluator *f, const double *x);
/* Returns the value. */
double nd_residuals(const nd_evaluator *f, const double *x, double *residuals);
/* The rounding noise of the value near x, where it is `value`: at least its last bit. */
double nd_noise(const nd_evaluator *f, const double *x, double value);

/* The value and gradient at point->x. Differences are skipped, leaving NaN, where the value exceeds `ceiling`.
 * `errors`, unless NULL, gets those of a differenced gradient. */
void nd_evaluate_below(const nd_evaluator *f, nd_point *point, double ceiling, double *errors);
void nd_evaluate(const nd_evaluator *f, nd_point *point);
/* Fills both, and sets the point's value and `differenced`, but not its gradient. */
void nd_jacobian(const nd_evaluator *f, nd_point *point, double *residuals, double *jacobian);

/* Always precise. Owned by the cache, and valid until the next call; NULL once stopped. Also evaluates the point. */
const nd_hessian *nd_hessian_at(const nd_evaluator *f, nd_point *point);
/* Whether the cache holds a Hessian from so near x that another would be no better. */
bool nd_has_hessian_near(const nd_evaluator *f, const double *x);
/* The test for variable i, where the Hessian at `at` has this diagonal entry. */
bool nd_keeps_hessian(const nd_problem *problem, const nd_point *at, size_t i, double curvature, double x,
                      bool is_dear);
void nd_hessian_product(const nd_evaluator *f, const nd_point *point, const double *direction, double *product);

#endif
