#include "verdict/scan.h"

#include <fenv.h>
#include <float.h>

/* Sizes from a trillionth of a variable's own to a million times it, and from a millionth of its start's up to
 * where it would outweigh any term that it is lost in. */
enum { OCTAVES = 40, PLACES = 5 };
/* Far away the noise is not known, so a difference must be this many signals. */
static const double CLEAR_DIFFERENCE = 1e3;
/* A relative move that changes every rounding, and the share within which a true slope stays the same over it. */
static const double FAINT_MOVE = 1e-10, SAME_SLOPE = 0.01;
/* Steps of a staircase are tried out to a million times the width of the point's own. */
enum { STAIR_OCTAVES = 20, STAIRS_IN_AN_OCTAVE = 6 };

static double place(const nd_inquiry *q, size_t i, int octave, int which)
{
    double here = q->point->x[i], far = ldexp(nd_typical_size(q->problem, i, here), octave / 2);
    double near = ldexp(here, -octave), first = copysign(nd_typical_size(q->problem, i, 0), here);
    const double places[PLACES] = {near, -near, octave % 2 ? here + far : here - far,
                                   ldexp(first, octave - OCTAVES / 2), ldexp(first, OCTAVES / 2 + octave)};
    return places[which];
}

/* Exact slopes can be far too faint for values to show. Unlike rounding, they stay the same near the trial. */
static bool has_faint_slope(nd_inquiry *q, const size_t *variables, size_t count)
{
    if (q->point->differenced)
        return false;
    double slopes[2] = {0, 0};
    for (int moved = 0; moved < 2; moved++) {
        for (size_t k = 0; moved && k < count; k++)
            q->trial.x[variables[k]] +=
                FAINT_MOVE * nd_typical_size(q->problem, variables[k], q->trial.x[variables[k]]);
        nd_clip(q->problem, q->trial.x);
        nd_evaluate(q->f, &q->trial);
        for (size_t k = 0; k < count; k++)
            slopes[moved] += fabs(q->trial.gradient[variables[k]]);
    }
    return fabs(slopes[1] - slopes[0]) < SAME_SLOPE * slopes[0];
}

/* The search may have put the variables out of reach, by way of others. A bound that does so is the user's own. */
static bool matter_at_the_start(nd_inquiry *q, const size_t *variables, size_t count)
{
    double *x = q->trial.x;
    for (size_t i = 0; i < q->n; i++)
        x[i] = q->free[i] ? q->problem->start[i] : q->point->x[i];
    if (has_faint_slope(q, variables, count))
        return true;
    double value = nd_value_at(q->f, x);
    for (size_t k = 0; k < count; k++)
        x[variables[k]] += nd_typical_size(q->problem, variables[k], 0) * nd_probe_entry(0, k) / 2;
    nd_clip(q->problem, x);
    double change = fabs(nd_value_at(q->f, x) - value);
    return change > CLEAR_DIFFERENCE * ND_SIGNAL * nd_max(q->verdict->noise, DBL_EPSILON * fabs(value));
}

/* An effect that has underflowed may still be there, at a place that no scan would hit. */
static bool underflows(nd_inquiry *q)
{
    feclearexcept(FE_UNDERFLOW);
    nd_value_at(q->f, q->point->x);
    return fetestexcept(FE_UNDERFLOW) != 0;
}

/* Where the variables are huge and cancel, as when other terms make up for them, the value rounds far more coarsely. */
static bool is_rounding(const nd_inquiry *q, const double *x, double value)
{
    double replayed;
    nd_rounding rounding = {0};
    nd_ask_exactly(q->f, x, (nd_request){.value = &replayed, .rounding = &rounding});
    return isfinite(rounding.bound) && fabs(value - q->point->value) <= rounding.bound;
}

nd_scan nd_scan_far(nd_inquiry *q, const size_t *variables, size_t count)
{
    double *x = q->trial.x, signal = nd_signal(q);
    bool differs = false, fell = false;
    nd_copy(q->n, q->point->x, x);
    for (int octave = 1; octave <= OCTAVES && !fell && !nd_stopped(q->f); octave++)
        for (int which = 0; which < PLACES; which++) {
            /* Uneven factors keep several variables from cancelling. */
            for (size_t k = 0; k < count; k++)
                x[variables[k]] =
                    place(q, variables[k], octave, which) * (k == 0 ? 1 : fabs(nd_probe_entry(octave, k)));
            nd_clip(q->problem, x);
            double value = nd_value_at(q->f, x);
            double change = value - q->point->value;
            bool is_news = isfinite(value) && (change < -signal || (!differs && change > CLEAR_DIFFERENCE * signal));
            if (!is_news || is_rounding(q, x, value))
                continue;
            fell |= nd_keep_if_better(q, x, value);
            differs = true;
        }
    if (fell)
        return ND_BETTER_ELSEWHERE;
    nd_copy(q->n, q->point->x, x);
    bool matters =
        differs || underflows(q) || has_faint_slope(q, variables, count) || matter_at_the_start(q, variables, count);
    return matters ? ND_MATTERS_ELSEWHERE : ND_NEVER_MATTERS;
}

bool nd_scan_stairs(nd_inquiry *q, const double *direction, double width)
{
    bool fell = false;
    for (int k = 0; k <= STAIR_OCTAVES * STAIRS_IN_AN_OCTAVE && !nd_stopped(q->f); k++)
        for (int side = -1; side <= 1; side += 2) {
            double value = nd_try_value(q, side * width * exp2((double)k / STAIRS_IN_AN_OCTAVE), direction);
            if (isfinite(value) && value < q->point->value - CLEAR_DIFFERENCE * nd_signal(q))
                fell |= nd_keep_if_better(q, q->trial.x, value);
        }
    return fell;
}
