#include "solve/differences.h"

#include <float.h>

enum { LEVELS = 10, ORDERS = 4, RAY = 6 };
static const double LEVEL_RATIO = 2.5, WIDE_STEP = 400;

/* Samples one output along a line through x that moves one variable or two. */
typedef struct {
    nd_problem *problem;
    nd_sample_kind kind;
    size_t size;
    const double *x, *base;
    double noise;
    double *at, *near, *far, *table;
    nd_scratch scratch;
} sampler;

typedef struct {
    size_t variable[2];
    double step[2]; /* the second is 0 along an axis */
    bool central;
} line;

static bool open_sampler(sampler *s, nd_problem *problem, nd_sample_kind kind, const double *x, const double *base)
{
    size_t size = kind == ND_OF_VALUE ? 1 : kind == ND_OF_GRADIENT ? problem->n : problem->m;
    *s = (sampler){.problem = problem, .kind = kind, .size = size, .x = x, .base = base};
    s->at = nd_scratch_doubles(&s->scratch, problem->n);
    s->near = nd_scratch_doubles(&s->scratch, size);
    s->far = nd_scratch_doubles(&s->scratch, size);
    s->table = nd_scratch_doubles(&s->scratch, (ORDERS + 1) * size);
    if (!nd_have_memory(problem, &s->scratch))
        return false;
    nd_copy(problem->n, x, s->at);
    return true;
}

static bool sample(const sampler *s, double *out)
{
    double value;
    nd_request request = {.value = s->kind == ND_OF_VALUE ? out : &value,
                          .gradient = s->kind == ND_OF_GRADIENT ? out : NULL,
                          .residuals = s->kind == ND_OF_RESIDUALS ? out : NULL};
    return nd_ask(s->problem, s->at, &request) && nd_all_finite(s->size, out);
}

/* Fourth differences along a ray too short for the function's own to show (Moré and Wild 2011).
 * Infinite where a sample is not finite, and 0 where the output never moved. */
static double noise_along(const sampler *s, double length)
{
    static const double weights[RAY + 1] = {0, 1, -4, 6, -4, 1, 0};
    const nd_problem *problem = s->problem;
    double *sums = s->table;
    nd_fill(2 * s->size, 0, sums);
    bool finite = true, moved = false;
    for (int t = 1; t <= RAY && finite; t++) {
        for (size_t i = 0; i < problem->n; i++) {
            double size = s->x[i] != 0 ? fabs(s->x[i]) : 1e-6 * nd_scale_of(problem, i, 0);
            double step = length * size * nd_probe_entry(1, i);
            s->at[i] = s->x[i] + t * (nd_blocked(problem, i, s->x[i], step, RAY * fabs(step)) ? -step : step);
        }
        nd_clip(problem, s->at);
        finite = sample(s, s->near);
        moved |= !nd_same(s->size, s->near, s->base);
        nd_step(s->size, s->near, -1, s->base, s->near);
        nd_step(s->size, sums, weights[t], s->near, sums);
        nd_step(s->size, sums + s->size, weights[t - 1], s->near, sums + s->size);
    }
    nd_copy(problem->n, s->x, s->at);
    return !finite ? INFINITY : moved ? nd_max(nd_norm(2 * s->size, sums) / sqrt(2 * 70.), DBL_TRUE_MIN) : 0;
}

static double measure_noise(const sampler *s)
{
    double floor = nd_max(DBL_EPSILON * nd_norm(s->size, s->base), DBL_TRUE_MIN), length = 1e-9;
    double noise = noise_along(s, length);
    /* An output in coarse steps shows them only on a longer ray. */
    while (noise == 0 && length < 1e-6)
        noise = noise_along(s, length *= 100);
    /* Where the output is all but zero, even this ray climbs to values whose rounding is not the point's. */
    if (s->kind == ND_OF_VALUE && isfinite(noise) && noise > 1e-2 * fabs(*s->base)) {
        double closer = noise_along(s, length * 1e-4);
        length *= closer > 0 ? 1e-4 : 1;
        noise = closer > 0 ? closer : noise;
    }
    /* A variable far from zero, such as a timestamp, can cross a whole feature on this ray. */
    if (isfinite(noise) && noise > 1e9 * floor && length == 1e-9) {
        double closer = noise_along(s, length * 1e-3);
        bool was_feature = closer > 0 && closer < 1e-4 * noise;
        length *= was_feature ? 1e-3 : 1;
        noise = was_feature ? closer : noise;
    }
    /* A kink on the ray looks like noise, but is not on the opposite ray too. */
    if (noise > 16 * floor)
        noise = nd_min(noise, noise_along(s, -length));
    return isfinite(noise) ? nd_max(noise, floor) : floor;
}

double nd_noise(nd_problem *problem, const double *x, double value)
{
    sampler s;
    double noise = open_sampler(&s, problem, ND_OF_VALUE, x, &value) ? measure_noise(&s) : NAN;
    nd_scratch_free(&s.scratch);
    return noise;
}

static bool sample_on(const sampler *s, line l, double t, double *out)
{
    for (int k = 1; k >= 0; k--) {
        size_t i = l.variable[k];
        s->at[i] = nd_clamp(s->x[i] + t * l.step[k], nd_lower_of(s->problem, i), nd_upper_of(s->problem, i));
    }
    bool finite = sample(s, out);
    for (int k = 0; k < 2; k++)
        s->at[l.variable[k]] = s->x[l.variable[k]];
    return finite;
}

/* Leaves the first difference in `near` and the second in `far`, each per step of t and exact for a parabola. */
static bool difference(const sampler *s, line l, double t)
{
    if (!sample_on(s, l, t, s->near) || !sample_on(s, l, l.central ? -t : 2 * t, s->far))
        return false;
    for (size_t k = 0; k < s->size; k++) {
        double near = s->near[k] - s->base[k], far = s->far[k] - s->base[k];
        s->near[k] = l.central ? (near - far) / 2 : 2 * near - far / 2;
        s->far[k] = l.central ? near + far : far - 2 * near;
    }
    return true;
}

/* A step that x can take exactly. */
static double exact_step(double x, double step)
{
    return (x + step) - x;
}

/* Central where the bounds allow it, and otherwise towards the wider side. The step is 0 where there is no room. */
static line axis(const sampler *s, size_t i, double step)
{
    double below = s->x[i] - nd_lower_of(s->problem, i), above = nd_upper_of(s->problem, i) - s->x[i];
    bool central = nd_min(below, above) >= step / 8;
    step =
        central ? nd_min(step, nd_min(below, above)) : copysign(nd_min(step, nd_max(below, above) / 2), above - below);
    return (line){{i, i}, {exact_step(s->x[i], step), 0}, central};
}

/* One difference along variable i. Where the function ends nearby: on its other side, or on a shorter step. */
static bool difference_on_axis(const sampler *s, size_t i, double *step, line *l)
{
    for (int tries = 0; tries < 4 && !s->problem->stop; tries++) {
        *l = axis(s, i, *step);
        if (l->step[0] == 0 || difference(s, *l, 1))
            return true;
        *step /= 64;
    }
    *step *= 64 * 64 * 64;
    for (int side = -1; side <= 1; side += 2) {
        *l = (line){{i, i}, {exact_step(s->x[i], side * *step), 0}, false};
        if (!nd_blocked(s->problem, i, s->x[i], side, 2 * *step) && difference(s, *l, 1))
            return true;
    }
    *step *= 64;
    return false;
}

/* The factor on a step that would put its differences well above the noise, yet on a straight part. */
static double step_factor(double slope, double bend, double noise)
{
    if (bend > 1e7 * noise && bend > 1e-4 * slope)
        return nd_clamp(nd_max(sqrt(1e5 * noise / bend), 1e-5 * slope / bend), 1e-3, 0.5);
    if (bend < 1e3 * noise && slope < 1e9 * noise)
        return slope < 1e5 * noise && bend < 10 * noise ? 100 : 8;
    return 1;
}

/* Differences along variable i into `column`, retrying while the remembered step proves badly wrong. */
static line settle_step(const sampler *s, size_t i, double *step, double *column)
{
    const nd_problem *problem = s->problem;
    double shortest = nd_max(1e-12 * fabs(s->x[i]), 1e-30 * nd_scale_of(problem, i, s->x[i]));
    double longest = 100 * nd_max(nd_typical_size(problem, i, s->x[i]), 1), expected = INFINITY;
    line l, settled = {{i, i}, {0, 0}, true};
    nd_fill(s->size, NAN, column);
    *step = nd_clamp(*step, shortest, longest);
    for (int tries = 0; tries < 8 && difference_on_axis(s, i, step, &l); tries++) {
        if (l.step[0] == 0) {
            nd_fill(s->size, 0, column);
            break;
        }
        double slope = nd_norm(s->size, s->near), bend = nd_norm(s->size, s->far);
        /* A longer step that leaps has left a plateau, and says nothing of the slope on it. */
        if (slope + bend > expected) {
            *step = fabs(settled.step[0]);
            break;
        }
        settled = l;
        for (size_t k = 0; k < s->size; k++)
            column[k] = s->near[k] / l.step[0];
        double next = nd_clamp(*step * step_factor(slope, bend, s->noise), shortest, longest), factor = next / *step;
        expected = factor > 1 ? 16 * factor * factor * (slope + bend + s->noise) : INFINITY;
        *step = next;
        if (problem->precise ? factor == 1 : factor < 10 && (factor > 0.02 || bend < 0.01 * slope))
            break;
    }
    return settled;
}

/* Adds the difference in `estimate` to a Richardson table, and keeps in `best` the entry of least error. */
static void extend_table(const sampler *s, double *estimate, int level, double power, double power_step,
                         double rounding, double *best, double *best_error)
{
    for (int order = 0; order <= level && order < ORDERS; order++) {
        double *row = s->table + (size_t)order * s->size, gain = pow(LEVEL_RATIO, power + order * power_step) - 1;
        double change = 0;
        for (size_t k = 0; k < s->size; k++) {
            double gap = order < level ? estimate[k] - row[k] : 0;
            row[k] = estimate[k];
            estimate[k] += gap / gain;
            change = nd_max(change, fabs(gap));
        }
        if (order < level && change / gain + rounding < *best_error) {
            *best_error = change / gain + rounding;
            nd_copy(s->size, estimate, best);
        }
    }
}

/* Ridders' method: the first or second derivative in t, from ever shorter steps, until noise outweighs the gain.
 * Returns the estimated error, and leaves `best` alone where that is infinite. */
static double extrapolate(const sampler *s, line l, bool second, double *best)
{
    double best_error = INFINITY, t = 1;
    int level = 0;
    for (int tries = 0; tries < LEVELS + 4 && level < LEVELS && !s->problem->stop; tries++) {
        if (l.step[1] == 0)
            t = exact_step(s->x[l.variable[0]], t * l.step[0]) / l.step[0];
        double divisor = second ? t * t : t, rounding = (l.central ? 1 : 3) * (second ? 3 : 1) * s->noise / divisor;
        if (rounding >= best_error || t == 0)
            break;
        if (difference(s, l, t)) {
            double *estimate = second ? s->far : s->near;
            nd_scale(s->size, 1 / divisor, estimate);
            extend_table(s, estimate, level++, l.central || !second ? 2 : 1, l.central ? 2 : 1, rounding, best,
                         &best_error);
        } else {
            level = 0;
        }
        t /= LEVEL_RATIO;
    }
    return best_error;
}

static line wide_axis(const sampler *s, size_t i, double step)
{
    double limit = nd_max(0.1 * nd_typical_size(s->problem, i, s->x[i]), 8 * step);
    return axis(s, i, nd_min(WIDE_STEP * step, limit) * s->problem->widening);
}

/* Returns the error of the column. */
static double refine_column(const sampler *s, line settled, double *column)
{
    if (settled.step[0] == 0)
        return 0;
    double step = fabs(settled.step[0]), bend = nd_norm(s->size, s->far), *refined = s->table + ORDERS * s->size;
    line wide = wide_axis(s, settled.variable[0], step);
    double error = extrapolate(s, wide, false, refined) / fabs(wide.step[0]);
    if (!isfinite(error))
        return 4 * s->noise / step;
    /* The short step is the judge where a kink lies between the two, or the wide ones step right over a feature. */
    nd_scale(s->size, 1 / wide.step[0], refined);
    nd_step(s->size, refined, -1, column, s->near);
    double gap = nd_norm(s->size, s->near) * step, noise = 8 * s->noise;
    if (gap > noise && (error * step > noise || gap > bend + 8 * noise)) {
        line narrow = axis(s, settled.variable[0], step * s->problem->widening);
        error = bend > 1e3 * noise ? extrapolate(s, narrow, false, refined) / fabs(narrow.step[0]) : INFINITY;
        if (!(error * step < 1e3 * noise))
            return 4 * s->noise / step;
        nd_scale(s->size, 1 / narrow.step[0], refined);
    }
    nd_copy(s->size, refined, column);
    return error;
}

static bool recall(sampler *s)
{
    nd_problem *problem = s->problem;
    nd_step_memory *memory = &problem->memory[s->kind];
    double magnitude = nd_norm(s->size, s->base);
    if (!memory->steps) {
        memory->steps = nd_scratch_doubles(&problem->scratch, problem->n);
        if (s->kind == ND_OF_VALUE)
            problem->gradient_error = nd_scratch_doubles(&problem->scratch, problem->n);
        for (size_t i = 0; memory->steps && i < problem->n; i++)
            memory->steps[i] = cbrt(DBL_EPSILON) * nd_typical_size(problem, i, s->x[i]);
    }
    if (!nd_have_memory(problem, &problem->scratch) || !isfinite(magnitude))
        return false;
    if (problem->precise || memory->noise == 0 || magnitude > 100 * memory->magnitude ||
        magnitude < 1e-3 * memory->magnitude) {
        memory->noise = measure_noise(s);
        memory->magnitude = magnitude;
    }
    s->noise = memory->noise;
    return !problem->stop;
}

void nd_difference_columns(nd_problem *problem, nd_sample_kind kind, const double *x, const double *base, double *out)
{
    sampler s;
    bool ready = open_sampler(&s, problem, kind, x, base) && recall(&s);
    for (size_t i = 0; ready && i < problem->n; i++) {
        line settled = settle_step(&s, i, &problem->memory[kind].steps[i], out + i * s.size);
        double error = problem->precise ? refine_column(&s, settled, out + i * s.size) : 0;
        if (kind == ND_OF_VALUE)
            problem->gradient_error[i] = error;
    }
    if (!ready || problem->stop)
        nd_fill(problem->n * s.size, NAN, out);
    nd_scratch_free(&s.scratch);
}

/* Along h e_i + k e_j the second derivative is h² H_ii + 2 h k H_ij + k² H_jj. */
static void mixed_derivative(const sampler *s, line first, line second, double *hessian, double *errors)
{
    size_t n = s->problem->n, i = first.variable[0], j = second.variable[0];
    double h = first.step[0], k = second.step[0], along = NAN;
    line diagonal = {{i, j}, {h, k}, first.central && second.central};
    if (!diagonal.central) {
        diagonal.step[0] = h /= 2;
        diagonal.step[1] = k /= 2;
    }
    double error = extrapolate(s, diagonal, true, &along);
    hessian[i + j * n] = hessian[j + i * n] =
        (along - h * h * hessian[i + i * n] - k * k * hessian[j + j * n]) / (2 * h * k);
    errors[i + j * n] = errors[j + i * n] =
        (error + h * h * errors[i + i * n] + k * k * errors[j + j * n]) / fabs(2 * h * k);
}

void nd_difference_twice(nd_problem *problem, const double *x, double value, double *hessian)
{
    size_t n = problem->n;
    sampler s;
    bool ready = open_sampler(&s, problem, ND_OF_VALUE, x, &value);
    line *axes = nd_scratch_take(&s.scratch, n, sizeof *axes);
    if (!problem->hessian_error)
        problem->hessian_error = nd_scratch_doubles(&problem->scratch, n * n);
    ready = ready && nd_have_memory(problem, &s.scratch) && nd_have_memory(problem, &problem->scratch);
    s.noise = problem->memory[ND_OF_VALUE].noise;
    nd_fill(n * n, 0, hessian);
    for (size_t j = 0; ready && j < n; j++) {
        axes[j] = wide_axis(&s, j, problem->memory[ND_OF_VALUE].steps[j]);
        double h = axes[j].step[0], along = NAN, *errors = problem->hessian_error;
        if (h == 0)
            continue;
        errors[j + j * n] = extrapolate(&s, axes[j], true, &along) / (h * h);
        hessian[j + j * n] = along / (h * h);
        for (size_t i = 0; i < j; i++)
            if (axes[i].step[0] != 0)
                mixed_derivative(&s, axes[i], axes[j], hessian, errors);
    }
    nd_scratch_free(&s.scratch);
}

/* Central, except that a variable near a bound takes its whole step on the open side. */
void nd_difference_product(nd_problem *problem, const double *x, const double *direction, double *product)
{
    size_t n = problem->n;
    double relative = 0;
    for (size_t i = 0; i < n; i++)
        relative = nd_max(relative, fabs(direction[i]) / nd_max(fabs(x[i]), nd_scale_of(problem, i, x[i])));
    nd_scratch scratch = {0};
    nd_point ahead = {nd_scratch_doubles(&scratch, n), product, NAN}, behind = nd_new_point(&scratch, n);
    nd_fill(n, 0, product);
    if (relative > 0 && nd_have_memory(problem, &scratch)) {
        double h = (problem->differenced ? 2e-4 : 1e-5) / relative;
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
        nd_evaluate(problem, &ahead);
        nd_evaluate(problem, &behind);
        for (size_t i = 0; i < n; i++)
            product[i] = (product[i] - behind.gradient[i]) / h;
    }
    nd_scratch_free(&scratch);
}
