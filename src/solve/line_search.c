#include "solve/line_search.h"

#include <float.h>

enum { MOST_TRIALS = 60, TRIALS_BEFORE_KINK = 5 };
/* Values that differ by fewer roundings than this say nothing of the curvature. */
static const double CLEAR_OF_ROUNDING = 16;
/* Shares of the interval within which the next trial keeps, so that it shrinks: at first, and after retreats. */
static const double LEAST_SHARE = 0.05, MOST_SHARE = 0.95, LEAST_IN_RETREAT = 1e-3, MOST_IN_RETREAT = 0.2;
/* Each retreat from a value that is not finite cuts the step by this again, since overflow may be far behind. */
static const double RETREAT = 0.25;
/* An extension goes on by at least this share of the last, and at most by the second times the trials squared. */
static const double LEAST_EXTENSION = 0.1, MOST_EXTENSION = 4;
/* An interval of this share of the step holds only a few numbers. */
static const double NARROWEST = 1e-12;

typedef struct {
    double t, value, slope; /* the slope is NaN where it is unknown */
} trial;

/* The minimiser of the cubic through both, or of the parabola where b has no slope; NaN where there is none. */
static double interpolate(trial a, trial b, double rounding)
{
    double h = b.t - a.t, rise = b.value - a.value;
    if (isnan(b.slope))
        return a.t - a.slope * h * h / (2 * (rise - a.slope * h));
    if (fabs(rise) <= CLEAR_OF_ROUNDING * rounding)
        return a.t - a.slope * h / (b.slope - a.slope);
    double d = a.slope + b.slope - 3 * rise / h, size = nd_max(fabs(d), nd_max(fabs(a.slope), fabs(b.slope)));
    double root = copysign(size * sqrt((d / size) * (d / size) - (a.slope / size) * (b.slope / size)), h);
    return b.t - h * (b.slope + root - d) / (b.slope - a.slope + 2 * root);
}

/* The next trial between the best step and one that is too far; `retreats` counts the trials since the best moved. */
static double zoom(trial low, trial high, double rounding, int retreats)
{
    double h = high.t - low.t, share = (interpolate(low, high, rounding) - low.t) / h;
    if (!isfinite(high.value))
        return low.t + h * (low.t > 0 ? 0.5 : pow(RETREAT, retreats));
    /* A cubic is misled by a steep wall, so it is drawn towards the parabola (Moré and Thuente 1994, case 1). */
    if (high.value > low.value + CLEAR_OF_ROUNDING * rounding) {
        double parabola = (interpolate(low, (trial){high.t, high.value, NAN}, rounding) - low.t) / h;
        share = share < parabola ? share : isnan(share) ? parabola : (share + parabola) / 2;
    }
    double least = retreats == 0 ? LEAST_SHARE : LEAST_IN_RETREAT, most = retreats > 2 ? MOST_IN_RETREAT : MOST_SHARE;
    return low.t + h * (isnan(share) ? 0.5 : nd_clamp(share, least, most));
}

static double extend(trial before, trial last, double rounding, int trials)
{
    double h = last.t - before.t, guess = interpolate(before, last, rounding), reach = MOST_EXTENSION * trials * trials;
    return guess > last.t ? nd_clamp(guess, last.t + LEAST_EXTENSION * h, last.t + reach * h) : last.t + reach * h;
}

static trial try_step(const nd_evaluator *f, const nd_point *from, const double *direction, double t, double ceiling,
                      nd_point *to)
{
    const nd_problem *problem = f->problem;
    nd_step(problem->n, from->x, t, direction, to->x);
    nd_clip(problem, to->x);
    nd_evaluate_below(f, to, ceiling, NULL);
    double slope = nd_dot(problem->n, to->gradient, direction);
    if (!isfinite(to->value) || (!isfinite(slope) && to->value <= ceiling))
        return (trial){t, INFINITY, NAN};
    return (trial){t, to->value, isfinite(slope) ? slope : NAN};
}

bool nd_line_search(const nd_evaluator *f, const nd_point *from, const double *direction, double curvature,
                    double *step, nd_point *to)
{
    const nd_problem *problem = f->problem;
    const trial start = {0, from->value, nd_dot(problem->n, from->gradient, direction)};
    /* A hair beyond the bound, so that clipping lands on it exactly. */
    double longest = nd_longest_step(problem, from->x, direction) * (1 + 4 * DBL_EPSILON);
    for (size_t i = 0; problem->log_stride > 0 && i < problem->n; i++)
        if (nd_is_logarithmic(problem, i))
            longest = nd_min(longest, problem->log_stride / fabs(direction[i]));
    double rounding = 4 * DBL_EPSILON * fabs(from->value), t = nd_min(*step, longest);
    if (!(start.slope < 0 && t > 0))
        return false;
    trial low = start, high = {NAN, NAN, NAN}, last = start;
    int zooms = 0, retreats = 0;
    for (int trials = 1; trials <= MOST_TRIALS && !nd_stopped(f); trials++) {
        double ceiling = nd_min(start.value + ND_DECREASE * t * start.slope, low.value) + rounding;
        last = try_step(f, from, direction, t, ceiling, to);
        trial before = low;
        if (last.value > ceiling) {
            high = last;
            retreats++;
        } else if (fabs(last.slope) <= -curvature * start.slope || (last.slope < 0 && t >= longest) ||
                   (zooms >= TRIALS_BEFORE_KINK && last.slope > 0 && last.value < start.value)) {
            *step = t;
            return !nd_same(problem->n, from->x, to->x);
        } else {
            if (last.slope * (t - low.t) > 0)
                high = low;
            low = last;
            retreats = 0;
        }
        if (isnan(high.t)) {
            t = nd_min(extend(before, low, rounding, trials), longest);
            continue;
        }
        double width = fabs(high.t - low.t);
        if (width <= NARROWEST * low.t || (zooms++ >= 3 && -start.slope * width <= rounding / 4) ||
            (low.t == 0 && nd_same(problem->n, from->x, to->x)))
            break;
        t = zoom(low, high, rounding, retreats);
    }
    if (!(low.value < start.value - rounding) || nd_stopped(f))
        return false;
    if (last.t != low.t)
        try_step(f, from, direction, low.t, INFINITY, to);
    *step = low.t;
    return nd_point_is_finite(problem->n, to);
}

double nd_first_step(const nd_problem *problem, const double *x, const double *direction)
{
    double length = nd_norm(problem->n, direction), size = 0;
    for (size_t i = 0; i < problem->n; i++)
        size += fabs(direction[i]) / length * nd_typical_size(problem, i, x[i]) * fabs(direction[i]) / length;
    return nd_min(size, 1) / length;
}
