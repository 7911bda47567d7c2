/* Experiments that use values alone, and so hold where derivatives mislead. */
#include <fenv.h>
#include <float.h>

#include "linalg/dense.h"
#include "solve/line_search.h"
#include "solve/method.h"
#include "verdict/inquiry.h"

enum { MOST_STEPS = 200, MOST_RELAXATIONS = 40, BISECTIONS = 24, FAR_OCTAVES = 40 };

static double value_at(const nd_inquiry *q, double *x)
{
    nd_clip(q->problem, x);
    double value = nd_value_at(q->f, x);
    return isfinite(value) ? value : INFINITY;
}

static bool keep_if_better(nd_inquiry *q, const double *x, double value)
{
    nd_point *better = &q->verdict->better;
    if (value >= better->value || !(value < q->point->value - nd_signal(q)))
        return false;
    nd_copy(q->n, x, better->x);
    better->value = value;
    return true;
}

bool nd_descend(nd_inquiry *q, const double *step, double shortest_share)
{
    double *x = q->trial.x, t = 1;
    bool fell = false;
    for (int tries = 0; tries < MOST_STEPS && t >= shortest_share && !nd_stopped(q->f); tries++) {
        nd_step(q->n, q->point->x, t, step, x);
        bool better = keep_if_better(q, x, value_at(q, x));
        if (fell && !better)
            break;
        fell |= better;
        t *= fell ? 2 : 0.25;
    }
    return fell;
}

bool nd_normalise(const nd_inquiry *q, double *direction)
{
    double length = nd_length_of(q, direction) * q->problem->tolerance;
    for (size_t i = 0; i < q->n; i++)
        direction[i] /= length;
    return length > 0 && isfinite(length);
}

typedef struct {
    nd_inquiry *inquiry;
    const double *direction;
    double sign;
    nd_curvature *curvature;
    size_t relaxed;
    nd_point at, next;
    double *level_x, level_t; /* the last point that was level */
    double *drift;            /* of the relaxed variables, per unit of t, on the way to it */
    double *inverse, *u, *last_u, *s, *step;
    nd_scratch scratch;
} walker;

/* BFGS over the relaxed variables, in coordinates where their Hessian at the point is the identity. */
static void relax(walker *w)
{
    nd_inquiry *q = w->inquiry;
    size_t k = w->relaxed;
    for (size_t i = 0; i < k * k; i++)
        w->inverse[i] = i % (k + 1) == 0;
    nd_whiten(w->curvature, k, w->at.gradient, w->u);
    for (int tries = 0, settled = 0; tries < MOST_RELAXATIONS; tries++) {
        nd_apply(k, k, w->inverse, w->u, w->s);
        nd_scale(k, -1, w->s);
        double gain = -nd_dot(k, w->s, w->u) / 2, t = 1;
        settled = gain <= 1e-5 * fabs(w->at.value - q->point->value) ? settled + 1 : 0;
        nd_unwhiten(w->curvature, k, w->s, w->step);
        if (gain <= q->verdict->noise / 16 || settled == 2 || !nd_line_search(q->f, &w->at, w->step, 0.5, &t, &w->next))
            return;
        nd_copy_point(q->n, &w->next, &w->at);
        nd_scale(k, t, w->s);
        nd_copy(k, w->u, w->last_u);
        nd_whiten(w->curvature, k, w->at.gradient, w->u);
        nd_step(k, w->u, -1, w->last_u, w->last_u);
        nd_bfgs_update(k, w->inverse, w->s, w->last_u, w->step);
    }
}

/* The value after a step to t from the last level point, less the value at the point. */
static double change_at(walker *w, double t)
{
    nd_inquiry *q = w->inquiry;
    nd_step(q->n, w->level_x, w->sign * (t - w->level_t), w->direction, w->at.x);
    if (w->relaxed == 0)
        return (w->at.value = value_at(q, w->at.x)) - q->point->value;
    nd_step(q->n, w->at.x, t - w->level_t, w->drift, w->next.x);
    if (value_at(q, w->next.x) < value_at(q, w->at.x))
        nd_copy(q->n, w->next.x, w->at.x);
    nd_evaluate(q->f, &w->at);
    if (nd_point_is_finite(q->n, &w->at))
        relax(w);
    return isfinite(w->at.value) ? w->at.value - q->point->value : INFINITY;
}

static void advance(walker *w, double t)
{
    for (size_t k = 0; k < w->relaxed; k++) {
        size_t i = w->curvature->order[k];
        w->drift[i] = (w->at.x[i] - w->level_x[i]) / (t - w->level_t) - w->sign * w->direction[i];
    }
    nd_copy(w->inquiry->n, w->at.x, w->level_x);
    w->level_t = t;
}

/* Noise is larger where the variables are, so a small change far away is held against the noise there. */
static bool is_level(walker *w, double change)
{
    double signal = nd_signal(w->inquiry);
    if (fabs(change) <= signal)
        return true;
    return w->level_t > 0 && fabs(change) <= 1e6 * signal &&
           fabs(change) <= ND_SIGNAL * nd_noise(w->inquiry->f, w->at.x, w->at.value);
}

static nd_walk follow_fall(walker *w, double t)
{
    nd_inquiry *q = w->inquiry;
    nd_step(q->n, w->at.x, -1, q->point->x, w->step);
    double first_order = 0;
    for (size_t i = 0; i < q->n; i++)
        first_order += fabs(w->step[i] * q->point->gradient[i]);
    bool by_slope = first_order > 0.1 * (q->point->value - w->at.value);
    nd_walk walk = {ND_FALLS, .fall = by_slope ? ND_SLOPING : w->level_t > 0.03 ? ND_FLAT : ND_SADDLE};
    for (int steps = 0; steps < MOST_STEPS && keep_if_better(q, w->at.x, w->at.value); steps++) {
        advance(w, t);
        change_at(w, t *= 2);
    }
    return walk;
}

/* The multiple of the direction at which some variable has gone four times its size, and that at the bounds. */
static double far_end(const walker *w, double *at_bound)
{
    const nd_inquiry *q = w->inquiry;
    double end = INFINITY;
    *at_bound = 0;
    for (size_t i = 0; i < q->n; i++) {
        double x = q->point->x[i], v = w->sign * w->direction[i];
        if (v == 0)
            continue;
        end = nd_min(end, 4 * nd_typical_size(q->problem, i, x) / fabs(v));
        *at_bound = nd_max(*at_bound, ((v > 0 ? nd_upper_of(q->problem, i) : nd_lower_of(q->problem, i)) - x) / v);
    }
    return end;
}

/* A ridge such as a b = 1 or a / b = 1 goes on for ever, although it ends where a variable reaches zero:
 * there that variable has all but vanished, or another is shooting off. */
static bool ended_in_singularity(const walker *w)
{
    const nd_inquiry *q = w->inquiry;
    bool singular = false;
    for (size_t i = 0; w->relaxed > 0 && i < q->n; i++) {
        double x = q->point->x[i], moved = fabs(w->level_x[i] - x);
        if (w->direction[i] != 0)
            singular |= fabs(w->level_x[i]) < 1e-4 * fabs(x);
        else
            singular |= moved > 4 * nd_typical_size(q->problem, i, x) && fabs(w->drift[i]) * w->level_t > 16 * moved;
    }
    return singular;
}

/* The first change after a long level stretch may be a fall that the last stride stepped over.
 * A stretch that ends in overflow has not been seen to rise. */
static nd_walk find_edge(walker *w, double beyond, nd_walk rise)
{
    bool overflows = isinf(rise.curvature);
    for (int k = 0; k < BISECTIONS && !nd_stopped(w->inquiry->f); k++) {
        double t = (w->level_t + beyond) / 2, change = change_at(w, t);
        if (is_level(w, change)) {
            advance(w, t);
        } else if (change < 0) {
            return follow_fall(w, t);
        } else {
            beyond = t;
            overflows &= isinf(change);
        }
    }
    rise.outcome = overflows || ended_in_singularity(w) ? ND_LEVEL : ND_RISES;
    rise.reach = w->level_t;
    return rise;
}

static nd_walk walk(walker *w)
{
    nd_inquiry *q = w->inquiry;
    double at_bound, end = far_end(w, &at_bound), t = ND_FIRST_PROBE * q->problem->tolerance;
    for (int steps = 0; steps < MOST_STEPS && w->level_t < at_bound && !nd_stopped(q->f); steps++) {
        if (w->level_t >= end)
            return (nd_walk){ND_LEVEL, .reach = w->level_t};
        t = nd_min(t, nd_min(end, at_bound));
        double change = change_at(w, t);
        if (!is_level(w, change)) {
            nd_walk rise = {ND_RISES, .reach = w->level_t, .curvature = 2 * change / (t * t),
                            .abrupt = change > 1e6 * nd_signal(q)};
            if (change < 0)
                return follow_fall(w, t);
            return w->level_t > (isinf(change) ? 0 : end / 400) ? find_edge(w, t, rise) : rise;
        }
        advance(w, t);
        t *= w->relaxed > 0 && t > end / 100 ? 2 : 4;
    }
    return (nd_walk){ND_RISES, .reach = w->level_t, .abrupt = true};
}

nd_walk nd_walk_along(nd_inquiry *q, const double *direction, double sign, nd_curvature *curvature, size_t relaxed)
{
    size_t n = q->n;
    walker w = {q, direction, sign, curvature, relaxed, .at = q->trial};
    w.level_x = nd_scratch_doubles(&w.scratch, n);
    w.step = nd_scratch_doubles(&w.scratch, n);
    if (relaxed > 0) {
        w.next = nd_new_point(&w.scratch, n);
        w.drift = nd_scratch_doubles(&w.scratch, n);
        w.inverse = nd_scratch_doubles(&w.scratch, relaxed * relaxed);
        w.u = nd_scratch_doubles(&w.scratch, relaxed);
        w.last_u = nd_scratch_doubles(&w.scratch, relaxed);
        w.s = nd_scratch_doubles(&w.scratch, relaxed);
    }
    nd_walk result = {.outcome = ND_RISES};
    if (nd_have_memory(q->f->budget, &w.scratch)) {
        nd_signal(q);
        nd_copy(n, q->point->x, w.level_x);
        q->f->accuracy = ND_FOR_SEARCH;
        result = walk(&w);
        q->f->accuracy = ND_PRECISE;
    }
    nd_scratch_free(&w.scratch);
    return result;
}

nd_walk nd_scan_far(nd_inquiry *q, size_t i)
{
    double *x = q->trial.x, here = q->point->x[i], size = nd_typical_size(q->problem, i, here);
    double first = copysign(nd_typical_size(q->problem, i, 0), here);
    bool differs = false, fell = false;
    nd_copy(q->n, q->point->x, x);
    for (int octave = 1; octave <= FAR_OCTAVES && !fell && !nd_stopped(q->f); octave++) {
        double far = ldexp(size, octave / 2), near = ldexp(here, -octave);
        double places[] = {near, -near, octave % 2 ? here + far : here - far, ldexp(first, octave - FAR_OCTAVES / 2)};
        for (size_t k = 0; k < 4; k++) {
            x[i] = places[k];
            double value = value_at(q, x);
            fell |= keep_if_better(q, x, value);
            differs |= isfinite(value) && fabs(value - q->point->value) > 1e3 * nd_signal(q);
        }
    }
    /* An effect that has underflowed may still be there, at a place that no scan would hit. */
    feclearexcept(FE_UNDERFLOW);
    value_at(q, q->point->x);
    differs |= fetestexcept(FE_UNDERFLOW) != 0;
    return (nd_walk){fell ? ND_FALLS : differs ? ND_RISES : ND_LEVEL, .fall = ND_FLAT};
}
