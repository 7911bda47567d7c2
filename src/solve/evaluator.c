#include "solve/evaluator.h"

#include "linalg/dense.h"

/* Steps for differences of a gradient, relative to x: about the cube root of its error, when exact and when not. */
static const double STEP_OF_EXACT = 1e-5, STEP_OF_DIFFERENCED = 2e-4;

/* A move of this share of each variable's scale changes a Hessian by less than its own error, or than figures show. */
static const double NEAR_EXACT = 1e-7, NEAR_DEAR = 1e-5;

static nd_differences differences_of(const nd_evaluator *f)
{
    return (nd_differences){nd_metered_of(f), f->steps, f->accuracy};
}

bool nd_ask_exactly(const nd_evaluator *f, const double *x, nd_request request)
{
    nd_metered metered = nd_metered_of(f);
    request.accuracy = f->accuracy;
    return nd_ask(&metered, x, &request);
}

bool nd_ask_further(const nd_evaluator *f, const double *x, nd_request request)
{
    nd_evaluator precise = nd_with_accuracy(f, ND_PRECISE);
    size_t spent = f->budget->evaluations, allowed = f->budget->max_evaluations;
    f->budget->max_evaluations = SIZE_MAX;
    bool answered = nd_ask_exactly(&precise, x, request);
    f->budget->evaluations = spent;
    f->budget->max_evaluations = allowed;
    return answered;
}

double nd_value_at(const nd_evaluator *f, const double *x)
{
    double value;
    nd_ask_exactly(f, x, (nd_request){.value = &value});
    return value;
}

double nd_residuals(const nd_evaluator *f, const double *x, double *residuals)
{
    double value;
    nd_ask_exactly(f, x, (nd_request){.value = &value, .residuals = residuals});
    return value;
}

double nd_noise(const nd_evaluator *f, const double *x, double value)
{
    nd_sampler sampler;
    nd_metered metered = nd_metered_of(f);
    double noise = nd_open_sampler(&sampler, &metered, ND_OF_VALUE, x, &value) ? nd_measure_noise(&sampler) : NAN;
    nd_scratch_free(&sampler.scratch);
    return noise;
}

void nd_evaluate_below(const nd_evaluator *f, nd_point *point, double ceiling, double *errors)
{
    bool exact = nd_ask_exactly(f, point->x, (nd_request){.value = &point->value, .gradient = point->gradient});
    point->differenced = !exact && !nd_stopped(f);
    if (exact)
        return;
    point->value = nd_value_at(f, point->x);
    nd_differences differences = differences_of(f);
    if (isfinite(point->value) && point->value <= ceiling)
        nd_difference_columns(&differences, ND_OF_VALUE, point->x, &point->value, point->gradient, errors);
    else
        nd_fill(f->problem->n, NAN, point->gradient);
}

void nd_evaluate(const nd_evaluator *f, nd_point *point)
{
    nd_evaluate_below(f, point, INFINITY, NULL);
}

void nd_jacobian(const nd_evaluator *f, nd_point *point, double *residuals, double *jacobian)
{
    bool exact =
        nd_ask_exactly(f, point->x, (nd_request){.value = &point->value, .residuals = residuals, .jacobian = jacobian});
    point->differenced = !exact && !nd_stopped(f);
    if (exact)
        return;
    point->value = nd_residuals(f, point->x, residuals);
    nd_differences differences = differences_of(f);
    nd_difference_columns(&differences, ND_OF_RESIDUALS, point->x, residuals, jacobian, NULL);
}

static void difference_hessian(const nd_evaluator *f, nd_hessian *h)
{
    size_t n = f->problem->n;
    nd_differences differences = differences_of(f);
    nd_evaluate_below(f, &h->at, INFINITY, h->gradient_errors);
    if (h->at.differenced && !h->errors)
        h->errors = nd_scratch_doubles(&f->cache->scratch, n * n);
    if (!nd_have_memory(f->budget, &f->cache->scratch) || !nd_point_is_finite(n, &h->at)) {
        nd_fill(n * n, NAN, h->matrix);
    } else if (h->at.differenced) {
        nd_difference_twice(&differences, h->at.x, h->at.value, h->matrix, h->errors);
    } else {
        nd_difference_columns(&differences, ND_OF_GRADIENT, h->at.x, h->at.gradient, h->matrix, NULL);
        nd_symmetrize(n, h->matrix);
    }
}

const nd_hessian *nd_hessian_at(const nd_evaluator *f, nd_point *point)
{
    size_t n = f->problem->n;
    nd_hessian_cache *cache = f->cache;
    nd_hessian *h = &cache->last;
    if (!h->matrix)
        *h = (nd_hessian){.at = nd_new_point(&cache->scratch, n),
                          .matrix = nd_scratch_doubles(&cache->scratch, n * n),
                          .gradient_errors = nd_scratch_doubles(&cache->scratch, n)};
    if (!nd_have_memory(f->budget, &cache->scratch))
        return NULL;
    nd_refresh_cache(cache);
    nd_evaluator precise = nd_with_accuracy(f, f->accuracy == ND_FOR_SEARCH ? ND_PRECISE : f->accuracy);
    if (!cache->has_last || cache->accuracy != precise.accuracy || !nd_same(n, point->x, h->at.x)) {
        nd_copy(n, point->x, h->at.x);
        nd_request request = {.value = &h->at.value, .gradient = h->at.gradient, .hessian = h->matrix};
        h->at.differenced = false;
        h->differenced = !nd_ask_exactly(f, point->x, request);
        if (h->differenced)
            difference_hessian(&precise, h);
        cache->accuracy = precise.accuracy;
        cache->has_last = !nd_stopped(f);
    }
    if (!cache->has_last)
        return NULL;
    nd_copy_point(n, &h->at, point);
    return h;
}

bool nd_keeps_hessian(const nd_problem *problem, const nd_point *at, size_t i, double curvature, double x, bool is_dear)
{
    double share = is_dear ? NEAR_DEAR : NEAR_EXACT, natural = sqrt(fabs(at->value / curvature));
    return !(fabs(x - at->x[i]) > share * nd_min(nd_scale_of(problem, i, x), natural));
}

bool nd_has_hessian_near(const nd_evaluator *f, const double *x)
{
    const nd_hessian *h = &f->cache->last;
    size_t n = f->problem->n;
    if (!f->cache->known || !f->cache->has_last ||
        (f->accuracy == ND_SECOND_OPINION) != (f->cache->accuracy == ND_SECOND_OPINION))
        return false;
    for (size_t i = 0; i < n; i++)
        if (!nd_keeps_hessian(f->problem, &h->at, i, h->matrix[i + i * n], x[i], h->differenced))
            return false;
    return true;
}

/* Central, except that a variable near a bound takes its whole step on the open side. */
static void difference_product(const nd_evaluator *f, const nd_point *point, const double *direction, double *product)
{
    const nd_problem *problem = f->problem;
    const double *x = point->x;
    size_t n = problem->n;
    double relative = 0;
    for (size_t i = 0; i < n; i++)
        relative = nd_max(relative, fabs(direction[i]) / nd_max(fabs(x[i]), nd_scale_of(problem, i, x[i])));
    nd_scratch scratch = {0};
    nd_point ahead = {.x = nd_scratch_doubles(&scratch, n), .gradient = product}, behind = nd_new_point(&scratch, n);
    nd_fill(n, 0, product);
    if (relative > 0 && nd_have_memory(f->budget, &scratch)) {
        double h = (point->differenced ? STEP_OF_DIFFERENCED : STEP_OF_EXACT) / relative;
        for (size_t i = 0; i < n; i++) {
            double step = h * direction[i];
            double share = nd_blocked(problem, i, x[i], step, fabs(step))    ? 0
                           : nd_blocked(problem, i, x[i], -step, fabs(step)) ? 1
                                                                             : 0.5;
            ahead.x[i] = x[i] + share * step;
            behind.x[i] = x[i] - (1 - share) * step;
        }
        nd_clip(problem, ahead.x);
        nd_clip(problem, behind.x);
        nd_evaluate(f, &ahead);
        nd_evaluate(f, &behind);
        for (size_t i = 0; i < n; i++)
            product[i] = (product[i] - behind.gradient[i]) / h;
    }
    nd_scratch_free(&scratch);
}

void nd_hessian_product(const nd_evaluator *f, const nd_point *point, const double *direction, double *product)
{
    if (!nd_ask_exactly(f, point->x, (nd_request){.direction = direction, .product = product}) && !nd_stopped(f))
        difference_product(f, point, direction, product);
}
