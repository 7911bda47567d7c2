#include "verdict/walker.h"

#include <float.h>

enum { MOST_FALLING_STEPS = 200, MOST_FAILURES_IN_A_FALL = 6 };
/* A fall only gives the search a lead, so it may take this many calls for each variable. */
enum { CALLS_IN_A_FALL = 1000 };
/* Where noise has grown by this factor, nothing more can be seen; where it has shrunk by the second, much more. */
static const double BLINDING = 1e6, CLEARER = 1e3;
/* A move of this many last bits of x is mostly tiny, and its bend stands out from the noise. It is cut by the second
 * while the bend is more than the third's share of the value. */
static const double MANY_BITS = 1e7, FEWER_BITS = 100, PARABOLIC = 1e-2;
/* `moved` is taken after this share of the scale. With much noise that is too little to tell a follower from one that
 * strays, so the way must also be the second times the root of the relative noise, or that share of a variable. */
static const double SOME_WAY = 0.3, CLEAR_OF_NOISE = 3e5;
/* A fall comes of the slope if that explains this share of it. */
static const double BY_SLOPE = 0.1;

size_t nd_calls_per_variable(const nd_inquiry *q)
{
    return q->f->budget->evaluations / q->n;
}

static double value_at(const nd_inquiry *q, double *x)
{
    nd_clip(q->problem, x);
    double value = nd_value_at(q->f, x);
    return isfinite(value) ? value : INFINITY;
}

/* On a log scale, a variable shrinks by going back towards its start. */
static void place_driver(const nd_walker *w, double to, double *x)
{
    const nd_inquiry *q = w->inquiry;
    if (w->driver == ND_NO_DRIVER)
        return;
    for (size_t i = 0; w->route.along && i < q->n; i++) {
        double from = q->point->x[i], factor = to / w->origin, outward = copysign(1, from - q->problem->start[i]);
        if (w->route.along[i])
            x[i] = nd_is_logarithmic(q->problem, i) ? from + outward * log(fabs(factor)) : from * factor;
    }
    x[w->driver] = to;
}

/* Goes on from the last two level points, with the followers or the driver on a linear or a log scale. */
static void extrapolate(const nd_walker *w, double to, bool log_followers, bool log_driver, double *x)
{
    double ratio = log_driver ? log(to / w->here) / log(w->here / w->there) : (to - w->here) / (w->here - w->there);
    for (size_t i = 0; i < w->inquiry->n; i++) {
        double growth = w->level[i] / w->before[i];
        bool by_factor = log_followers && w->relaxer.relaxed[i] && growth > 0 && isfinite(growth);
        x[i] = by_factor ? w->level[i] * pow(growth, ratio) : w->level[i] + ratio * (w->level[i] - w->before[i]);
    }
    place_driver(w, to, x);
}

/* Sets `at` to the best guess at the valley's floor, at that coordinate. */
static void predict(nd_walker *w, double to)
{
    nd_inquiry *q = w->inquiry;
    if (!w->relaxes || isnan(w->there)) {
        double unit = w->driver == ND_NO_DRIVER ? 1 : w->route.direction[w->driver];
        nd_step(q->n, w->level, (to - w->here) / unit, w->route.direction, w->at.x);
        place_driver(w, to, w->at.x);
        w->at.value = value_at(q, w->at.x);
        return;
    }
    bool may_log = w->geometric && to / w->here > 0 && w->here / w->there > 0;
    w->at.value = NAN;
    for (int way = 0; way < (may_log ? 4 : 2) && !(w->at.value <= w->high); way++) {
        extrapolate(w, to, way % 2, way / 2, w->guess);
        double value = value_at(q, w->guess);
        if (!(value >= w->at.value)) {
            nd_copy(q->n, w->guess, w->at.x);
            w->at.value = value;
        }
    }
}

static double bend_over(nd_walker *w, double bits)
{
    nd_inquiry *q = w->inquiry;
    double bend = 0;
    for (int sign = -1; sign <= 1; sign += 2) {
        for (size_t i = 0; i < q->n; i++)
            w->guess[i] = w->at.x[i] + sign * bits * nd_last_bit(q->problem, i, w->at.x[i]) * nd_probe_entry(1, i);
        bend += value_at(q, w->guess) - w->at.value;
    }
    return fabs(bend);
}

/* What the last bits of x do to the value there, from the bend over many of them. Far out, so many make a move over
 * which f is no parabola any more, and then fewer must do. */
static double measure_grain(nd_walker *w)
{
    double bits = MANY_BITS, bend = bend_over(w, bits);
    while (bits > FEWER_BITS && !(bend <= PARABOLIC * fabs(w->at.value)) && !w->inquiry->vanished)
        bend = bend_over(w, bits /= FEWER_BITS);
    return isfinite(bend) ? 2 * bend / (bits * bits) : 0;
}

/* The same by the curvatures of the point, which costs no call, but may be far from those at `at`. */
static double guess_grain(const nd_walker *w)
{
    const nd_inquiry *q = w->inquiry;
    double grain = 0;
    for (size_t i = 0; w->relaxes && i < q->n; i++)
        grain += pow(w->route.frame->roots[i] * nd_last_bit(q->problem, i, w->at.x[i]), 2);
    return grain;
}

/* Moves `at` to that coordinate. False where its value could not be settled. */
static bool nd_visit(nd_walker *w, double to)
{
    predict(w, to);
    if (!w->relaxes || isinf(w->at.value))
        return true;
    double signal = (w->high - w->low) / 2, grain = ND_SIGNAL * guess_grain(w) > signal ? measure_grain(w) : 0;
    bool settled = nd_relax(&w->relaxer, &w->at, (w->low + w->high) / 2, signal, grain);
    w->at.value = isfinite(w->at.value) ? w->at.value : INFINITY;
    return settled;
}

double nd_rise_at(nd_walker *w, double to)
{
    nd_visit(w, to);
    return w->at.value - (w->low + w->high) / 2;
}

double nd_measure_signal(nd_walker *w)
{
    nd_inquiry *q = w->inquiry;
    double noise = nd_noise_near(q, w->at.x, w->at.value), grain = w->relaxes ? measure_grain(w) : 0;
    /* In y - a - b, a large a rounds each y in a way that no sample nearby shows, since it changes only with the
     * exponent of a. For a sum of squares, Cauchy's inequality bounds the effect. */
    double hidden = q->noise_is_sampled ? 2 * sqrt(2 * fabs(w->at.value) * grain) : 0;
    return hidden + ND_SIGNAL * (noise + grain);
}

/* Noise differs from place to place, so it is measured again where it could explain a change, or may have shrunk. */
static double signal_at(nd_walker *w)
{
    nd_inquiry *q = w->inquiry;
    double value = w->at.value, excess = nd_max(value - w->high, w->low - value);
    bool may_explain = excess > 0 && excess <= BLINDING * nd_max(w->last_signal, guess_grain(w));
    bool may_shrink = w->signal > CLEARER * ND_SIGNAL * DBL_EPSILON * q->height && w->reach > ND_WIDE;
    if (isfinite(value) && (may_explain || may_shrink))
        return nd_measure_signal(w);
    return excess > 0 ? 0 : w->last_signal;
}

/* Far out, the noise can grow until nothing more can be seen. */
static bool is_blinded(const nd_walker *w, double signal)
{
    const nd_inquiry *q = w->inquiry;
    for (size_t i = 0; signal > BLINDING * w->signal && i < q->n; i++) {
        double moved = fabs(w->at.x[i] - q->point->x[i]), size = nd_typical_size(q->problem, i, q->point->x[i]);
        if (nd_is_logarithmic(q->problem, i) ? moved > log(ND_LONGEST_STRIDE) : moved > ND_LONGEST_STRIDE * size)
            return true;
    }
    return false;
}

static void advance(nd_walker *w, double to)
{
    nd_inquiry *q = w->inquiry;
    nd_copy(q->n, w->level, w->before);
    nd_copy(q->n, w->at.x, w->level);
    w->there = w->here;
    w->here = to;
    size_t first = w->route.driver;
    double reach = first == ND_NO_DRIVER ? fabs(to) : fabs(w->level[first] - q->point->x[first]) / q->scale[first];
    w->reach = nd_max(w->reach, reach);
}

static bool has_gone_some_way(const nd_walker *w)
{
    const nd_inquiry *q = w->inquiry;
    bool is_clear = !(w->reach < CLEAR_OF_NOISE * sqrt(w->first_signal / q->height));
    for (size_t i = 0; i < q->n && !is_clear; i++)
        is_clear = fabs(w->level[i] - q->point->x[i]) >= SOME_WAY * nd_size_on_walk(w, i);
    return is_clear && w->reach >= SOME_WAY;
}

static void advance_on_level(nd_walker *w, double to, double signal)
{
    nd_inquiry *q = w->inquiry;
    advance(w, to);
    w->low = nd_max(w->low, w->at.value - signal);
    w->high = nd_min(w->high, w->at.value + signal);
    if (w->route.clearest && signal < w->signal && signal < w->first_signal / CLEARER) {
        nd_copy(q->n, w->level, w->route.clearest->x);
        w->route.clearest->value = w->at.value;
    }
    w->signal = nd_min(w->signal, w->last_signal = signal);
    if (w->route.moved && !w->moved_is_set)
        nd_step(q->n, w->level, -1, q->point->x, w->route.moved);
    w->moved_is_set = w->moved_is_set || has_gone_some_way(w);
}

bool nd_nears_zero(const nd_walker *w)
{
    return w->geometric && w->sign * w->here < 0;
}

double nd_next_coordinate(const nd_walker *w)
{
    if (nd_nears_zero(w))
        return fabs(w->here) <= w->least ? -w->here : w->here / (1 + w->stride);
    bool additive = w->driver != ND_NO_DRIVER && nd_is_logarithmic(w->inquiry->problem, w->driver);
    if (additive)
        return w->here + w->sign * log1p(w->stride);
    double from = w->geometric ? 0 : w->origin;
    return w->here + w->sign * w->stride * nd_max(fabs(w->here - from), w->geometric ? 0 : w->probe);
}

double nd_clamp_coordinate(const nd_walker *w, double to)
{
    const nd_problem *problem = w->inquiry->problem;
    if (w->driver == ND_NO_DRIVER)
        return nd_clamp(to, -w->greatest, w->greatest);
    return nd_clamp(to, nd_lower_of(problem, w->driver), nd_upper_of(problem, w->driver));
}

double nd_size_on_walk(const nd_walker *w, size_t i)
{
    const nd_inquiry *q = w->inquiry;
    return nd_is_logarithmic(q->problem, i) ? 1 : nd_max(nd_max(fabs(q->point->x[i]), fabs(w->level[i])), q->scale[i]);
}

static nd_status kind_of_fall(const nd_walker *w)
{
    const nd_inquiry *q = w->inquiry;
    double first_order = 0;
    for (size_t i = 0; i < q->n; i++)
        first_order += fabs((w->at.x[i] - q->point->x[i]) * q->point->gradient[i]);
    bool by_slope = first_order > BY_SLOPE * (q->point->value - w->at.value);
    return by_slope ? ND_SLOPING : w->reach > ND_WIDE ? ND_FLAT : ND_SADDLE;
}

nd_walk nd_follow_fall(nd_walker *w, double to)
{
    nd_inquiry *q = w->inquiry;
    nd_walk walk = {ND_FALLS, .fall = kind_of_fall(w)};
    w->greatest = INFINITY;
    w->geometric &= w->driver != ND_NO_DRIVER && w->reach > ND_WIDE;
    if (!w->geometric && !(w->driver != ND_NO_DRIVER && nd_is_logarithmic(q->problem, w->driver)))
        w->stride = 1;
    size_t last_call = nd_calls_per_variable(q) + CALLS_IN_A_FALL;
    for (int steps = 0, failures = 0;
         steps < MOST_FALLING_STEPS && failures < MOST_FAILURES_IN_A_FALL && nd_calls_per_variable(q) < last_call;
         steps++) {
        double signal = w->at.value < w->low ? signal_at(w) : 0;
        if (steps == 0 || w->at.value + signal < w->low) {
            advance(w, to);
            w->last_signal = signal = nd_max(signal, ND_SIGNAL * DBL_EPSILON * fabs(w->at.value));
            w->low = w->at.value - signal;
            w->high = w->at.value + signal;
            w->stride = nd_min(2 * w->stride, w->geometric ? ND_LONGEST_STRIDE : 1);
            failures -= failures > 0 && steps % 2;
        } else {
            w->stride /= ND_GROWTH;
            failures++;
        }
        nd_visit(w, to = nd_clamp_coordinate(w, nd_next_coordinate(w)));
    }
    nd_point *better = &q->verdict->better;
    if (!((w->low + w->high) / 2 >= better->value)) {
        nd_copy(q->n, w->level, better->x);
        better->value = (w->low + w->high) / 2;
    }
    return walk;
}

nd_walk nd_walk_ends(const nd_walker *w, nd_walk_end end)
{
    return (nd_walk){end, .reach = w->reach};
}

nd_comparison nd_step_to(nd_walker *w, double to, double *rise)
{
    bool settled = nd_visit(w, to);
    double signal = signal_at(w);
    *rise = w->at.value - (w->low + w->high) / 2;
    if (w->at.value + signal < w->low)
        return ND_IS_LOWER;
    if (w->at.value - signal > w->high)
        return settled ? ND_IS_HIGHER : ND_IS_UNSETTLED;
    if (is_blinded(w, signal))
        return ND_IS_BLURRED;
    /* Noise that has leapt up close by can excuse any rise, and so shows nothing to be level. */
    if (*rise > nd_max(BLINDING * w->signal, w->inquiry->height) && !w->inquiry->vanished)
        return ND_IS_UNSETTLED;
    advance_on_level(w, to, signal);
    return ND_IS_LEVEL;
}
