#include "solve/differences.h"

#include <float.h>

#include "solve/richardson.h"

/* A step suits when its differences stand well above the noise, and it keeps to a straight part. In multiples of the
 * noise: the bend to aim for, the limits within which a bend is left alone, and a slope that needs no longer step. */
static const double GOOD_BEND = 1e5, GREATEST_BEND = 1e7, LEAST_BEND = 1e3, AMPLE_SLOPE = 1e9;
/* A bend of this share of the slope is straight enough, however large. */
static const double STRAIGHT = 1e-4;
/* The limits on one change of a step; differences that are all noise allow the greatest. */
static const double GREATEST_CUT = 1e-3, LEAST_CUT = 0.5, GROWTH = 8, GROWTH_FROM_NOISE = 100;
/* A search keeps a difference unless its step was off by more than this factor. */
static const double TOLERABLE_MISFIT = 50;
/* The range of steps: a few thousand last bits of x, or far below its scale at 0; and a hundred times its size. */
static const double SHORTEST_OF_X = 1e-12, SHORTEST_OF_SCALE = 1e-30, LONGEST_OF_SIZE = 100;
/* Extrapolation begins this many settled steps out, but within this share of the variable's size. */
static const double WIDE_STEPS = 400, WIDEST_OF_SIZE = 0.1;
/* A second opinion begins at this share of those steps. */
static const double OTHER_STEPS = 0.4;
/* Noise is measured again once the output has grown or shrunk by this factor. */
static const double GROWN = 100, SHRUNK = 1e-3;
/* Differences of this many times the noise are no accident of rounding. */
static const double BEYOND_NOISE = 8;
enum { MOST_RETRIES = 8, MOST_RETREATS = 4, RETREAT = 64 };

typedef struct {
    nd_sampler sampler;
    const nd_problem *problem;
    double noise, widening;
    bool precise;
} differencer;

static bool open_differencer(differencer *d, const nd_differences *settings, nd_output kind, const double *x,
                             const double *base)
{
    *d = (differencer){.problem = settings->f.problem,
                       .widening = settings->accuracy == ND_SECOND_OPINION ? OTHER_STEPS : 1,
                       .precise = settings->accuracy != ND_FOR_SEARCH};
    return nd_open_sampler(&d->sampler, &settings->f, kind, x, base);
}

static nd_line line_along(size_t i, double step, bool central)
{
    return (nd_line){.variable = {i, i}, .step = {step, 0}, .central = central};
}

/* Central where the bounds leave an eighth of the step, and otherwise towards the wider side. The step is 0 where
 * there is no room. */
static nd_line axis(const differencer *d, size_t i, double step)
{
    double x = d->sampler.x[i], below = x - nd_lower_of(d->problem, i), above = nd_upper_of(d->problem, i) - x;
    bool central = nd_min(below, above) >= step / 8;
    step =
        central ? nd_min(step, nd_min(below, above)) : copysign(nd_min(step, nd_max(below, above) / 2), above - below);
    return line_along(i, nd_exact_step(x, step), central);
}

/* One difference along variable i. Where the function ends nearby: on a shorter step, or on its other side. */
static bool difference_on_axis(const differencer *d, size_t i, double *step, nd_line *line)
{
    const nd_sampler *s = &d->sampler;
    double first = *step;
    for (int tries = 0; tries < MOST_RETREATS && !s->f.budget->stop; tries++) {
        *line = axis(d, i, *step);
        if (line->step[0] == 0 || nd_difference(s, *line, 1))
            return true;
        *step /= RETREAT;
    }
    *step = first / RETREAT;
    for (int side = -1; side <= 1; side += 2) {
        *line = line_along(i, nd_exact_step(s->x[i], side * *step), false);
        if (!nd_blocked(d->problem, i, s->x[i], side, 2 * *step) && nd_difference(s, *line, 1))
            return true;
    }
    *step = first;
    return false;
}

/* The factor that would make a step suit. */
static double step_factor(double slope, double bend, double noise)
{
    if (bend > GREATEST_BEND * noise && bend > STRAIGHT * slope)
        return nd_clamp(nd_max(sqrt(GOOD_BEND * noise / bend), STRAIGHT / 10 * slope / bend), GREATEST_CUT, LEAST_CUT);
    if (bend < LEAST_BEND * noise && slope < AMPLE_SLOPE * noise)
        return slope < GOOD_BEND * noise && bend < 10 * noise ? GROWTH_FROM_NOISE : GROWTH;
    return 1;
}

/* A variable that began at 0 may have tiny units. A step beyond its size then lands on the plateaus to both sides,
 * where the gradient is 0, as it is at an optimum. A far shorter step gives that away, by differing more. */
static void shorten_if_leaping(const differencer *d, size_t i, double *step)
{
    const nd_sampler *s = &d->sampler;
    double shorter = GREATEST_CUT * fabs(s->x[i]);
    nd_line line;
    if (s->kind != ND_OF_GRADIENT || !(shorter > 0 && fabs(s->x[i]) < *step) || !difference_on_axis(d, i, step, &line))
        return;
    double slope = nd_norm(s->size, s->near);
    if (difference_on_axis(d, i, &shorter, &line) && nd_norm(s->size, s->near) > nd_max(slope, GOOD_BEND * d->noise))
        *step = shorter;
}

/* Differences along variable i into `column`, retrying while the remembered step proves badly wrong. */
static nd_line settle_step(const differencer *d, size_t i, double *step, double *column)
{
    const nd_sampler *s = &d->sampler;
    double shortest = nd_max(SHORTEST_OF_X * fabs(s->x[i]), SHORTEST_OF_SCALE * nd_scale_of(d->problem, i, s->x[i]));
    double longest = LONGEST_OF_SIZE * nd_max(nd_typical_size(d->problem, i, s->x[i]), 1), expected = INFINITY;
    nd_line line, settled = line_along(i, 0, true);
    nd_fill(s->size, NAN, column);
    shorten_if_leaping(d, i, step);
    *step = nd_clamp(*step, shortest, longest);
    for (int tries = 0; tries < MOST_RETRIES && difference_on_axis(d, i, step, &line); tries++) {
        if (line.step[0] == 0) {
            nd_fill(s->size, 0, column);
            break;
        }
        double slope = nd_norm(s->size, s->near), bend = nd_norm(s->size, s->far);
        /* A longer step that leaps has left a plateau, and says nothing of the slope on it. */
        if (slope + bend > expected) {
            *step = fabs(settled.step[0]);
            break;
        }
        settled = line;
        for (size_t k = 0; k < s->size; k++)
            column[k] = s->near[k] / line.step[0];
        double next = nd_clamp(*step * step_factor(slope, bend, d->noise), shortest, longest), factor = next / *step;
        expected = factor > 1 ? 2 * BEYOND_NOISE * factor * factor * (slope + bend + d->noise) : INFINITY;
        *step = next;
        bool tolerable = factor <= GROWTH && (factor > 1 / TOLERABLE_MISFIT || bend < sqrt(STRAIGHT) * slope);
        if (d->precise ? factor == 1 : tolerable)
            break;
    }
    return settled;
}

static nd_line wide_axis(const differencer *d, size_t i, double step)
{
    double limit = nd_max(WIDEST_OF_SIZE * nd_typical_size(d->problem, i, d->sampler.x[i]), GROWTH * step);
    return axis(d, i, nd_min(WIDE_STEPS * step, limit) * d->widening);
}

/* Extrapolates the column that settle_step has just left, and returns its error. */
static double refine_column(const differencer *d, nd_line settled, double *column, double *refined)
{
    const nd_sampler *s = &d->sampler;
    if (settled.step[0] == 0)
        return 0;
    double step = fabs(settled.step[0]), bend = nd_norm(s->size, s->far), noise = BEYOND_NOISE * d->noise;
    double unrefined_error = noise / (2 * step);
    nd_line wide = wide_axis(d, settled.variable[0], step);
    double error = nd_extrapolate(s, d->noise, wide, 1, refined) / fabs(wide.step[0]);
    if (!isfinite(error))
        return unrefined_error;
    /* The short step is the judge where a kink lies between the two, or the wide ones step right over a feature. */
    nd_scale(s->size, 1 / wide.step[0], refined);
    nd_step(s->size, refined, -1, column, s->near);
    double gap = nd_norm(s->size, s->near) * step;
    if (gap > noise && (error * step > noise || gap > bend + BEYOND_NOISE * noise)) {
        nd_line narrow = axis(d, settled.variable[0], step * d->widening);
        if (!(bend > LEAST_BEND * noise))
            return unrefined_error;
        error = nd_extrapolate(s, d->noise, narrow, 1, refined) / fabs(narrow.step[0]);
        if (!(error * step < LEAST_BEND * noise))
            return unrefined_error;
        nd_scale(s->size, 1 / narrow.step[0], refined);
    }
    nd_copy(s->size, refined, column);
    return error;
}

/* Sets the noise, and returns the steps to begin from; NULL where there is nothing to difference. */
static double *recall(differencer *d, nd_step_memory *memory)
{
    nd_sampler *s = &d->sampler;
    struct nd_steps_of_output *last = &memory->of[s->kind];
    double magnitude = nd_norm(s->size, s->base);
    if (!last->steps) {
        last->steps = nd_scratch_doubles(&memory->scratch, d->problem->n);
        for (size_t i = 0; last->steps && i < d->problem->n; i++)
            last->steps[i] = cbrt(DBL_EPSILON) * nd_typical_size(d->problem, i, s->x[i]);
    }
    if (!nd_have_memory(s->f.budget, &memory->scratch) || !isfinite(magnitude))
        return NULL;
    if (d->precise || last->noise == 0 || magnitude > GROWN * last->magnitude || magnitude < SHRUNK * last->magnitude) {
        last->noise = nd_measure_noise(s);
        last->magnitude = magnitude;
    }
    d->noise = last->noise;
    return last->steps;
}

void nd_difference_columns(const nd_differences *settings, nd_output kind, const double *x, const double *base,
                           double *out, double *errors)
{
    differencer d;
    nd_budget *budget = settings->f.budget;
    double *steps = open_differencer(&d, settings, kind, x, base) ? recall(&d, settings->memory) : NULL;
    double *refined = nd_scratch_doubles(&d.sampler.scratch, d.sampler.size);
    size_t n = d.problem->n, size = d.sampler.size;
    nd_have_memory(budget, &d.sampler.scratch);
    for (size_t i = 0; steps && i < n && !budget->stop; i++) {
        nd_line settled = settle_step(&d, i, &steps[i], out + i * size);
        double error = d.precise ? refine_column(&d, settled, out + i * size, refined) : 0;
        if (errors)
            errors[i] = error;
    }
    if (!steps || budget->stop)
        nd_fill(n * size, NAN, out);
    nd_scratch_free(&d.sampler.scratch);
}

/* Along h e_i + k e_j the second derivative is h² H_ii + 2 h k H_ij + k² H_jj. */
static void mixed_derivative(const differencer *d, nd_line first, nd_line second, double *hessian, double *errors)
{
    size_t n = d->problem->n, i = first.variable[0], j = second.variable[0];
    bool central = first.central && second.central;
    double h = first.step[0] / (central ? 1 : 2), k = second.step[0] / (central ? 1 : 2), along = NAN;
    nd_line diagonal = {.variable = {i, j}, .step = {h, k}, .central = central};
    double error = nd_extrapolate(&d->sampler, d->noise, diagonal, 2, &along);
    hessian[i + j * n] = hessian[j + i * n] =
        (along - h * h * hessian[i + i * n] - k * k * hessian[j + j * n]) / (2 * h * k);
    errors[i + j * n] = errors[j + i * n] =
        (error + h * h * errors[i + i * n] + k * k * errors[j + j * n]) / fabs(2 * h * k);
}

void nd_difference_twice(const nd_differences *settings, const double *x, double value, double *hessian, double *errors)
{
    differencer d;
    const struct nd_steps_of_output *last = &settings->memory->of[ND_OF_VALUE];
    size_t n = settings->f.problem->n;
    open_differencer(&d, settings, ND_OF_VALUE, x, &value);
    nd_line *axes = nd_scratch_take(&d.sampler.scratch, n, sizeof *axes);
    bool ready = nd_have_memory(settings->f.budget, &d.sampler.scratch);
    d.noise = last->noise;
    nd_fill(n * n, 0, hessian);
    nd_fill(n * n, 0, errors);
    for (size_t j = 0; ready && j < n; j++) {
        axes[j] = wide_axis(&d, j, last->steps[j]);
        double h = axes[j].step[0], along = NAN;
        if (h == 0)
            continue;
        errors[j + j * n] = nd_extrapolate(&d.sampler, d.noise, axes[j], 2, &along) / (h * h);
        hessian[j + j * n] = along / (h * h);
        for (size_t i = 0; i < j; i++)
            if (axes[i].step[0] != 0)
                mixed_derivative(&d, axes[i], axes[j], hessian, errors);
    }
    nd_scratch_free(&d.sampler.scratch);
}
