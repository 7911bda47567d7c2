#include "solve/sampler.h"

#include <float.h>

enum { RAY_POINTS = 6 };
/* Steps of the ray, relative to x: the first is too short for a smooth function's own fourth differences to show. */
static const double USUAL_STEP = 1e-9, LONGEST_STEP = 1e-6, LENGTHENING = 100, SHORTENING = 1e-3;
/* A variable at zero has no size, so this share of its scale stands in. */
static const double SIZE_AT_ZERO = 1e-6;
/* Noise of this many last bits is more likely the function's own shape. A ray is cut short no further
 * once its steps are below the second. */
static const double SUSPECT_BITS = 1e9, SHORTEST_STEP = 1e-12;
/* Rounding is the same on any ray, but the function's shape falls by at least this on a shorter one; and a kink's,
 * which is in proportion, by the second. */
static const double FALL_OF_A_FEATURE = 1e-4, FALL_OF_KINKS = 1e-2;
/* Up to this many last bits, it is not worth asking whether a kink made the noise. */
static const double HARMLESS_BITS = 16;

bool nd_open_sampler(nd_sampler *s, const nd_metered *f, nd_output kind, const double *x, const double *base)
{
    size_t n = f->problem->n, size = kind == ND_OF_VALUE ? 1 : kind == ND_OF_GRADIENT ? n : f->problem->m;
    *s = (nd_sampler){.f = *f, .kind = kind, .size = size, .x = x, .base = base};
    s->at = nd_scratch_doubles(&s->scratch, n);
    s->near = nd_scratch_doubles(&s->scratch, size);
    s->far = nd_scratch_doubles(&s->scratch, size);
    if (!nd_have_memory(f->budget, &s->scratch))
        return false;
    nd_copy(n, x, s->at);
    return true;
}

bool nd_sample(const nd_sampler *s, double *out)
{
    double value;
    nd_request request = {.value = s->kind == ND_OF_VALUE ? out : &value,
                          .gradient = s->kind == ND_OF_GRADIENT ? out : NULL,
                          .residuals = s->kind == ND_OF_RESIDUALS ? out : NULL,
                          .accuracy = ND_PRECISE};
    return nd_ask(&s->f, s->at, &request) && nd_all_finite(s->size, out);
}

/* Two fourth differences along a ray, each of 70 times the noise's variance (Moré and Wild 2011).
 * Infinite where a sample is not finite, and 0 where the output never moved. */
static double noise_along(const nd_sampler *s, const double *sizes, double length, double *sums)
{
    static const double weights[RAY_POINTS + 1] = {0, 1, -4, 6, -4, 1, 0};
    const nd_problem *problem = s->f.problem;
    nd_fill(2 * s->size, 0, sums);
    bool finite = true, moved = false;
    double first = 0;
    for (int t = 1; t <= RAY_POINTS && finite; t++) {
        for (size_t i = 0; i < problem->n; i++) {
            double size = s->x[i] != 0 ? fabs(s->x[i]) : SIZE_AT_ZERO * nd_scale_of(problem, i, 0);
            double step = length * (sizes ? sizes[i] : size) * nd_probe_entry(1, i);
            s->at[i] = s->x[i] + t * (nd_blocked(problem, i, s->x[i], step, RAY_POINTS * fabs(step)) ? -step : step);
        }
        nd_clip(problem, s->at);
        finite = nd_sample(s, s->near);
        moved |= !nd_same(s->size, s->near, s->base);
        nd_step(s->size, s->near, -1, s->base, s->near);
        first = t == 1 ? *s->near : first;
        nd_step(s->size, sums, weights[t], s->near, sums);
        nd_step(s->size, sums + s->size, weights[t - 1], s->near, sums + s->size);
    }
    nd_copy(problem->n, s->x, s->at);
    /* A search comes to rest where rounding most favours it, which may be a pit that the ray leaves in one jump. */
    if (s->kind == ND_OF_VALUE && fabs(*s->near - first) < first / 2)
        *sums = hypot(*sums, first);
    return !finite ? INFINITY : moved ? nd_max(nd_norm(2 * s->size, sums) / sqrt(2 * 70.), DBL_TRUE_MIN) : 0;
}

/* Whether the last ray ended at more than twice the value. */
static bool climbed(const nd_sampler *s)
{
    return s->kind == ND_OF_VALUE && fabs(*s->near) > fabs(*s->base);
}

double nd_measure_noise(nd_sampler *s)
{
    double *sums = nd_scratch_doubles(&s->scratch, 2 * s->size);
    if (!nd_have_memory(s->f.budget, &s->scratch))
        return NAN;
    double floor = nd_max(DBL_EPSILON * nd_norm(s->size, s->base), DBL_TRUE_MIN), length = USUAL_STEP;
    double noise = noise_along(s, NULL, length, sums);
    /* An output in coarse steps shows them only on a longer ray. */
    while (noise == 0 && length < LONGEST_STEP)
        noise = noise_along(s, NULL, length *= LENGTHENING, sums);
    /* A variable far from zero, such as a timestamp, can cross a whole feature on this ray. */
    if (isfinite(noise) && noise > SUSPECT_BITS * floor && length == USUAL_STEP && !climbed(s)) {
        double closer = noise_along(s, NULL, length * SHORTENING, sums);
        if (closer > 0 && closer < FALL_OF_A_FEATURE * noise) {
            length *= SHORTENING;
            noise = closer;
        }
    }
    /* Where the value is small, the ray can climb to values whose rounding is not the point's. Where even the
     * shortest dwarfs the value, it says nothing. */
    while (isfinite(noise) && climbed(s) && length > SHORTEST_STEP) {
        double closer = noise_along(s, NULL, length /= LENGTHENING, sums);
        noise = closer > 0 ? closer : noise;
    }
    if (climbed(s) && *s->base != 0 && noise > fabs(*s->base) / DBL_EPSILON)
        return floor;
    /* A kink on the ray looks like noise, but is not on the opposite ray too. */
    if (noise > HARMLESS_BITS * floor)
        noise = nd_min(noise, noise_along(s, NULL, -length, sums));
    return isfinite(noise) ? nd_max(noise, floor) : floor;
}

double nd_measure_noise_over(nd_sampler *s, const double *steps)
{
    double *sums = nd_scratch_doubles(&s->scratch, 2 * s->size);
    if (!nd_have_memory(s->f.budget, &s->scratch))
        return NAN;
    double floor = DBL_EPSILON * nd_norm(s->size, s->base), length = 1, noise = noise_along(s, steps, length, sums);
    /* Kinks that crowd the ray shrink with it. */
    while (isfinite(noise) && noise > SUSPECT_BITS * floor && length > SHORTEST_STEP) {
        double closer = noise_along(s, steps, length * SHORTENING, sums);
        if (!(closer > 0 && closer < FALL_OF_KINKS * noise))
            break;
        length *= SHORTENING;
        noise = closer;
    }
    if (noise > HARMLESS_BITS * floor)
        noise = nd_min(noise, noise_along(s, steps, -length, sums));
    return noise > 0 && isfinite(noise) && !climbed(s) ? nd_max(noise, floor) : nd_measure_noise(s);
}
