/* Trust-region Newton and Levenberg-Marquardt (Moré 1978): one algorithm over two models, with bounds. */
#include <float.h>

#include "linalg/dense.h"
#include "solve/method.h"
#include "solve/quadratic.h"
#include "solve/sparse_hessian.h"

enum { MOST_TRIALS = 200, LONGEST_LEAP = 1000 };
/* A model that predicts well, with a curvature within that factor, has this many updates beyond a Hessian's price.
 * An update that divides by less than the share of the model's curvature would be mostly error (Powell 1978). */
enum { LIKE_CURVATURE = 2, FREE_UPDATES = 12 };
static const double LEAST_CURVATURE_KEPT = 0.2;
/* Bounds tend to be found one to a step, so after this many steps that met one, more are likely. */
enum { MOST_CUTS = 4 };
/* A long sum may be off by this many roundings of its value. */
enum { NOISY_ROUNDINGS = 10 };
/* Ratios of the fall to the predicted one: a step is taken, shrinks the radius, is trusted, doubles the radius, or
 * triples it (after Nocedal and Wright 2006, algorithm 4.1). Below the last, the model was far off. */
static const double TAKEN = 1e-4, POOR = 0.25, TRUSTED = 0.5, GOOD = 0.75, EXACT = 0.95, FAR_OFF = -100;
/* What is left of a step's length after a poor ratio, and after one that is far off. */
static const double SHRINK = 0.3, SHRINK_HARD = 0.1;
/* A step of this share of the radius was held by it. A first radius that allows no gain grows by the second, until
 * its square would overflow. */
static const double AT_RADIUS = 0.99, FIRST_GROWTH = 1e4, GREATEST_RADIUS = 1e200;
/* Relative steps start at this share of the variables' sizes, which are at least the second share of the typical. */
static const double RELATIVE_RADIUS = 0.25, LEAST_RELATIVE_SIZE = 1e-3;
/* A variable keeps this share of its units from one step to the next, and has at least the second. */
static const double UNITS_KEPT = 0.8, LEAST_UNITS = 1e-100;
/* With a pivot of this share, J'J keeps half its digits. */
static const double LEAST_GRAM_PIVOT = 1e-4;
/* Newton's steps converge so fast that stopping this many times closer is almost free. */
static const double CLOSER = 10;
/* A gain of this share of the value is worth following, in a variable down to the second share of its scale. */
static const double WORTHWHILE_GAIN = 1e-10, TINY_VARIABLE = 1e-8;

typedef struct {
    nd_quadratic model;
    double radius;
    double *step, *projected;
    double *matrix, *vector;
    double *jacobian, *triangle; /* [J r] and the R of its QR factorisation */
    bool trusted;                /* the last step did as predicted, so the next will probably be taken */
    bool by_products, exact_hessians, exact_jacobians, has_trial_products, has_trial_jacobian, may_update;
    int updates; /* since the last exact Hessian */
    int cuts;    /* steps that met a new bound */
} region;

static bool ask_products(const nd_evaluator *f, region *t, nd_point *at)
{
    nd_request request = {.value = &at->value, .gradient = at->gradient, .hessian = t->triangle, .gauss_newton = true};
    return t->by_products = t->by_products && nd_ask_exactly(f, at->x, request);
}

/* With many residuals, a replay sums J'J and J'r in one pass, and J is never stored. That squares the condition
 * number, so it serves only until the first Jacobian that is not well conditioned. */
static bool linearise_by_products(const nd_evaluator *f, region *t, nd_point *at)
{
    size_t n = f->problem->n;
    if (!(t->has_trial_products || ask_products(f, t, at)) || !nd_point_is_finite(n, at))
        return false;
    nd_scale(n * n, 0.5, t->triangle);
    if (!nd_triangle_of_gram(n, t->triangle, LEAST_GRAM_PIVOT))
        return t->by_products = false;
    at->differenced = false;
    nd_copy(n * n, t->triangle, t->matrix);
    for (size_t j = 0; j < n; j++)
        t->vector[j] = (at->gradient[j] / 2 - nd_dot(j, t->matrix + j * n, t->vector)) / t->matrix[j + j * n];
    return true;
}

static void take_jacobian(const nd_evaluator *f, region *t, nd_point *at)
{
    nd_jacobian(f, at, t->jacobian + f->problem->m * f->problem->n, t->jacobian);
    t->exact_jacobians = !at->differenced;
}

static bool linearise(const nd_evaluator *f, region *t, nd_point *at)
{
    size_t n = f->problem->n, m = f->problem->m;
    if (!t->has_trial_jacobian)
        take_jacobian(f, t, at);
    if (!nd_quick_triangle(m, n + 1, t->jacobian, true, t->triangle) &&
        !nd_qr_triangle(m, n + 1, t->jacobian, t->triangle))
        return false;
    for (size_t j = 0; j < n; j++)
        nd_copy(n, t->triangle + j * (n + 1), t->matrix + j * n);
    nd_copy(n, t->triangle + n * (n + 1), t->vector);
    nd_apply_transposed(n, n, t->matrix, t->vector, at->gradient);
    nd_scale(n, 2, at->gradient);
    return true;
}

static bool remodel_sparsely(const nd_evaluator *f, region *t, nd_point *at)
{
    nd_evaluator own = *f;
    own.form = t->model.gauss_newton ? ND_SPARSE_GRAM : ND_SPARSE_IF_ANY;
    const nd_symmetric *hessian = nd_sparse_hessian_at(&own, at);
    if (!hessian || !nd_point_is_finite(f->problem->n, at))
        return false;
    if (!nd_symmetric_copy_finite(hessian, t->model.sparse)) {
        f->budget->stop = ND_NO_MEMORY;
        return false;
    }
    nd_copy(f->problem->n, at->gradient, t->vector);
    return true;
}

/* Evaluates `at` and makes the model its own, unless something there is not finite. */
static bool remodel(const nd_evaluator *f, region *t, nd_point *at)
{
    size_t n = f->problem->n;
    if (t->model.sparse)
        return remodel_sparsely(f, t, at);
    if (t->model.gauss_newton)
        return linearise_by_products(f, t, at) || linearise(f, t, at);
    const nd_hessian *hessian = nd_hessian_at(f, at);
    if (!hessian || !nd_point_is_finite(n, at))
        return false;
    for (size_t k = 0; k < n * n; k++)
        t->matrix[k] = isfinite(hessian->matrix[k]) ? hessian->matrix[k] : 0;
    t->exact_hessians = !hessian->differenced;
    nd_copy(n, at->gradient, t->vector);
    return true;
}

/* Updates the Hessian from the change of gradient: by BFGS, or where curvature is not positive, by the symmetric
 * rank-one formula. A model that predicts badly is kept only until its updates have cost as much as a new one. */
static bool update_model(nd_run *run, region *t)
{
    size_t n = run->problem->n;
    double *y = t->projected, *expected = t->model.work, price = run->settings->hessian_price;
    nd_step(n, run->trial.gradient, -1, run->point.gradient, y);
    nd_apply(n, n, t->matrix, t->step, expected);
    double seen = nd_dot(n, t->step, y), modelled = nd_dot(n, t->step, expected);
    bool predicts = t->trusted && modelled > 0 && seen > modelled / LIKE_CURVATURE && seen < LIKE_CURVATURE * modelled;
    if (!isfinite(seen) || (double)t->updates >= price + (predicts ? FREE_UPDATES : 0))
        return false;
    bool is_convex = modelled > 0 && seen > LEAST_CURVATURE_KEPT * modelled;
    if (!is_convex && !(fabs(seen - modelled) > LEAST_CURVATURE_KEPT * fabs(modelled)))
        return false;
    for (size_t j = 0; j < n; j++)
        for (size_t i = 0; i < n; i++)
            t->matrix[i + j * n] += is_convex ? y[i] * y[j] / seen - expected[i] * expected[j] / modelled
                                              : (y[i] - expected[i]) * (y[j] - expected[j]) / (seen - modelled);
    nd_copy(n, run->trial.gradient, t->vector);
    return true;
}

static void *start(nd_run *run, bool gauss_newton)
{
    bool sparse = nd_is_sparse(run->f, run->point.x);
    size_t n = run->problem->n, side = sparse ? 0 : n, m = gauss_newton && !sparse ? run->problem->m : 0;
    nd_scratch *scratch = &run->scratch;
    region *t = nd_scratch_take(scratch, 1, sizeof *t);
    if (!t)
        return NULL;
    *t = (region){.radius = INFINITY,
                  .by_products = m > ND_TALL,
                  .may_update = run->settings->hessian_price > 0 && !sparse,
                  .step = nd_scratch_doubles(scratch, n),
                  .projected = nd_scratch_doubles(scratch, n),
                  .matrix = nd_scratch_doubles(scratch, side * side),
                  .vector = nd_scratch_doubles(scratch, n),
                  .jacobian = nd_scratch_doubles(scratch, m * (n + 1)),
                  .triangle = nd_scratch_doubles(scratch, gauss_newton ? (side + 1) * (side + 1) : 0)};
    nd_quadratic_init(&t->model, scratch, n, gauss_newton, sparse);
    t->model.matrix = t->matrix;
    t->model.vector = t->vector;
    if (!scratch->failed && !remodel(run->f, t, &run->point))
        t->radius = NAN;
    return t;
}

/* Units make the method blind to those of x and f. They shrink only slowly, or a variable whose effect is fading
 * would be free to leap. */
static void choose_units(const nd_run *run, region *t)
{
    size_t n = run->problem->n;
    double *units = t->model.units, largest = 0;
    for (size_t i = 0; i < n; i++) {
        double x = run->point.x[i], size = nd_typical_size(run->problem, i, x);
        if (run->settings->relative)
            units[i] = 1 / (nd_is_logarithmic(run->problem, i) ? 1 : nd_max(fabs(x), LEAST_RELATIVE_SIZE * size));
        else
            units[i] = nd_max(nd_quadratic_root(&t->model, i), UNITS_KEPT * units[i]);
        largest = nd_max(largest, units[i] * size);
    }
    for (size_t i = 0; i < n; i++) {
        double size = nd_typical_size(run->problem, i, run->point.x[i]);
        if (units[i] == 0)
            units[i] = (largest > 0 ? largest : nd_max(sqrt(fabs(run->point.gradient[i]) * size), LEAST_UNITS)) / size;
        t->model.fixed[i] = nd_blocked(run->problem, i, run->point.x[i], -run->point.gradient[i], 0);
    }
    nd_quadratic_changed(&t->model);
}

static double scaled_length(const nd_quadratic *model, const double *step)
{
    for (size_t i = 0; i < model->n; i++)
        model->work[i] = model->units[i] * step[i];
    return nd_norm(model->n, model->work);
}

static double first_radius(const nd_run *run, region *t)
{
    double size = scaled_length(&t->model, run->point.x);
    if (run->settings->relative)
        return RELATIVE_RADIUS;
    if (t->model.gauss_newton && size > 0)
        return size;
    double length = nd_quadratic_step(&t->model, INFINITY, t->step);
    return length > 0 ? length : nd_max(size, scaled_length(&t->model, run->problem->start));
}

/* A variable with almost no effect has almost no units, and could be thrown to any size at no cost to the model. */
static bool rein_in(const nd_run *run, region *t, size_t i)
{
    double leap = fabs(t->step[i]) / (LONGEST_LEAP * nd_max(nd_typical_size(run->problem, i, run->point.x[i]), 1));
    if (leap > 1)
        t->model.units[i] *= nd_max(leap, 2);
    return leap > 1 && isfinite(t->model.units[i]);
}

/* The model's step, holding variables that it would push through the bound that they are on. */
static double step_within_face(const nd_run *run, region *t)
{
    for (;;) {
        double length = nd_quadratic_step(&t->model, t->radius, t->step);
        bool held = false;
        for (size_t i = 0; i < run->problem->n && !isnan(length); i++) {
            if (!t->model.fixed[i] && nd_blocked(run->problem, i, run->point.x[i], t->step[i], 0))
                held = t->model.fixed[i] = true;
            else
                held |= rein_in(run, t, i);
        }
        if (!held)
            return length;
        nd_quadratic_changed(&t->model);
    }
}

/* A step that crosses a bound is projected or cut short, whichever the model prefers. True if it was. */
static bool place_trial(nd_run *run, region *t)
{
    const nd_problem *problem = run->problem;
    size_t n = problem->n;
    const double *x = run->point.x;
    double longest = nd_longest_step(problem, x, t->step);
    nd_step(n, x, 1, t->step, run->trial.x);
    nd_clip(problem, run->trial.x);
    nd_step(n, run->trial.x, -1, x, t->projected);
    if (longest < 1) {
        nd_scale(n, longest * (1 + 4 * DBL_EPSILON), t->step);
        if (nd_quadratic_fall(&t->model, t->step) > nd_quadratic_fall(&t->model, t->projected)) {
            nd_step(n, x, 1, t->step, run->trial.x);
            nd_clip(problem, run->trial.x);
        }
    }
    nd_step(n, run->trial.x, -1, x, t->step);
    return longest < 1;
}

/* Near the answer, unless a variable that is tiny beside its start still has a long way to go. */
static bool is_close(const nd_run *run, const double *step, double predicted)
{
    const nd_problem *problem = run->problem;
    double closeness = run->settings->closeness / CLOSER;
    if (nd_resolutions(problem, run->point.x, step) > closeness)
        return false;
    for (size_t i = 0; predicted > WORTHWHILE_GAIN * fabs(run->point.value) && i < problem->n; i++) {
        double x = run->point.x[i];
        if (fabs(step[i]) >
            closeness * problem->tolerance * nd_max(fabs(x), TINY_VARIABLE * nd_scale_of(problem, i, x)))
            return false;
    }
    return true;
}

/* A trusted step gets its Hessian or Jacobian at once, which spares a pass over the data for the value alone. */
static double try_value(nd_run *run, region *t)
{
    const nd_evaluator *f = run->f;
    if (t->may_update) {
        nd_evaluate(f, &run->trial);
        return run->trial.value;
    }
    t->has_trial_products = t->trusted && ask_products(f, t, &run->trial);
    if (t->has_trial_products)
        return run->trial.value;
    if (t->trusted && t->exact_hessians)
        return nd_hessian_at(f, &run->trial) ? run->trial.value : NAN;
    t->has_trial_jacobian = t->trusted && t->exact_jacobians;
    if (!t->has_trial_jacobian)
        return nd_value_at(f, run->trial.x);
    take_jacobian(f, t, &run->trial);
    return run->trial.value;
}

/* An updated model converges only a little faster than linearly, so the value stops showing gains before the point is
 * close. The mean of the slopes at both ends still shows them, and spares the verdict a second Hessian. */
static nd_status step_by_slopes(nd_run *run, region *t, double predicted, double noise)
{
    size_t n = run->problem->n;
    nd_evaluate(run->f, &run->trial);
    double fall = -(nd_dot(n, run->point.gradient, t->step) + nd_dot(n, run->trial.gradient, t->step)) / 2;
    t->trusted = fall > POOR * predicted && run->trial.value <= run->point.value + noise;
    if (!t->trusted || !update_model(run, t))
        return ND_FINISHED;
    t->updates++;
    return nd_accept_trial(run, t->radius);
}

static nd_status iterate(nd_run *run)
{
    region *t = run->state;
    const nd_evaluator *f = run->f;
    const nd_problem *problem = run->problem;
    if (isnan(t->radius))
        return ND_NOT_FINITE;
    if (run->settings->yields_at_bounds && t->cuts >= MOST_CUTS)
        return ND_FINISHED;
    choose_units(run, t);
    if (isinf(t->radius))
        t->radius = first_radius(run, t);
    double rounding = 4 * DBL_EPSILON * fabs(run->point.value);
    for (int trials = 0; trials < MOST_TRIALS && !nd_stopped(f); trials++) {
        double length = step_within_face(run, t);
        if (!(length > 0))
            return ND_FINISHED;
        bool at_bound = place_trial(run, t), interior = length < AT_RADIUS * t->radius;
        double predicted = nd_quadratic_fall(&t->model, t->step);
        if (!at_bound && interior && t->updates > 0 && predicted > 0 && predicted <= NOISY_ROUNDINGS * rounding &&
            !is_close(run, t->step, predicted))
            return step_by_slopes(run, t, predicted, NOISY_ROUNDINGS * rounding);
        if (!at_bound && (!(predicted > rounding) || (interior && is_close(run, t->step, predicted)))) {
            if (interior || trials > 0 || run->iteration > 0 || t->radius > GREATEST_RADIUS)
                return ND_FINISHED;
            t->radius *= FIRST_GROWTH; /* the start is too small for its own size to make a difference */
            trials--;
            continue;
        }
        double fall = run->point.value - try_value(run, t), ratio = fall / predicted;
        bool good = isfinite(fall) && (ratio > TAKEN || (at_bound && predicted <= rounding && fall >= -rounding));
        t->trusted = ratio > TRUSTED;
        good = good && !nd_same(problem->n, run->trial.x, run->point.x);
        bool updated = good && t->may_update && update_model(run, t);
        t->updates = updated ? t->updates + 1 : 0;
        good = updated || (good && remodel(f, t, &run->trial));
        if (!good || (ratio < POOR && predicted > rounding))
            t->radius = (isfinite(fall) && ratio > FAR_OFF ? SHRINK : SHRINK_HARD) *
                        (at_bound ? nd_min(length, t->radius) : length);
        else if (ratio > GOOD)
            t->radius = nd_max(t->radius, (ratio > EXACT ? 3 : 2) * length);
        t->cuts += good && at_bound;
        if (good)
            return nd_accept_trial(run, t->radius);
    }
    return ND_FINISHED;
}

static void *start_newton(nd_run *run)
{
    return start(run, false);
}

static void *start_gauss_newton(nd_run *run)
{
    return start(run, true);
}

const nd_method nd_trust_region = {
    .name = "trust-region", .start = start_newton, .iterate = iterate, .stops_itself = true};
const nd_method nd_levenberg_marquardt = {
    .name = "levenberg-marquardt", .start = start_gauss_newton, .iterate = iterate, .stops_itself = true};
