#include "verdict/walk.h"

#include <float.h>

#include "verdict/relax.h"

enum { MOST_STEPS = 400, MOST_FALLING_STEPS = 200, MOST_FAILURES_IN_A_FALL = 6, MOST_NEARER_PROBES = 12 };
/* By differences, a step that relaxes can take thousands of calls. A walk may make this many for each variable, and a
 * fall, which only gives the search a lead, the second. */
enum { CALLS_IN_A_WALK = 10000, CALLS_IN_A_FALL = 1000 };
/* A closed ridge turns back in its driver twice, and so is gone round by then. */
enum { MOST_CHANGES_OF_DRIVER = 3 };
/* A stride grows by this while f stays level, up to a step that multiplies or divides the driver by the second. */
static const double GROWTH = 4, LONGEST_STRIDE = 100;
/* Once f has risen, a stride that succeeds must grow more slowly than one that fails is cut. */
static const double CAUTIOUS_GROWTH = 1.2;
/* A profile ends this many times beyond the driver's sizes so far, where they would be lost in a sum with it. */
static const double FAR = 1 / DBL_EPSILON;
/* A straight walk ends at this many times the variables' sizes. */
static const double STRAIGHT_END = 4;
/* Where noise has grown by this factor, nothing more can be seen; where it has shrunk by the second, much more. */
static const double BLINDING = 1e6, CLEARER = 1e3;
/* A move of this many last bits of x is still tiny, and its bend stands out from the noise. */
static const double MANY_BITS = 1e7;
/* An edge is located to this share of the stretch; and then, since any edge looks sharp from afar, to where the rise
 * is this many signals. */
static const double EDGE_PRECISION = 1e-4, EDGE_SIGNALS = 64;
/* From a kink the rise grows by this within that share of the stretch, and twice the distance then multiplies it by
 * at most the last (a cubic by 8). */
static const double WELL_RISEN = 1e3, NEAR_EDGE = 0.1, SHARP_DOUBLING = 16;
/* A jump below this share of the rise further out is a step of rounding. */
static const double LEAST_JUMP = 1e-10;
/* Twice the distance multiplies the rise: by 2 for a line, 4 for a parabola, and this much for the twelfth power. */
static const double LEAST_DOUBLING = 1.5, BEYOND_A_PARABOLA = 6, GENTLE_DOUBLING = 4096;
/* A first rise of this share of the value is suspect; a logarithm then less than doubles it over the second. */
static const double STEEP_SHARE = 1e-4, SPIKE_DISTANCE = 100;
/* A follower takes over as driver where it moves this many times as fast, for its size. */
static const double OVERTAKING = 4;
/* `moved` is taken after this share of the scale. */
static const double SOME_WAY = 0.3;
/* A fall comes of the slope if that explains this share of it. */
static const double BY_SLOPE = 0.1;

typedef struct {
    nd_inquiry *inquiry;
    nd_route route;
    nd_relaxer relaxer;
    bool relaxes;

    /* The walk's coordinate is the driver's value, or the multiple of the direction. */
    size_t driver;
    double sign, origin, probe, stride;
    double least, greatest; /* the sizes at which the coordinate counts as zero, and as infinite */
    bool geometric;         /* steps are factors, and zero is approached before it is crossed */
    int drivers;

    double *level, *before;                   /* the last two level points, */
    double here, there;                       /* and their coordinates; `there` is NaN before the first step */
    double low, high;                         /* the values that every level point so far allows, within its noise */
    double signal, first_signal, last_signal; /* the least so far, the point's, and that of the last level point */
    double reach, pressure;
    bool moved_is_set;

    nd_point at;
    double *guess;
    nd_scratch scratch;
} walker;

bool nd_normalise(const nd_inquiry *q, double *direction)
{
    double length = nd_length_of(q, direction) * q->problem->tolerance;
    for (size_t i = 0; i < q->n; i++)
        direction[i] /= length;
    return length > 0 && isfinite(length);
}

static size_t calls_per_variable(const nd_inquiry *q)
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
static void place_driver(const walker *w, double to, double *x)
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
static void extrapolate(const walker *w, double to, bool log_followers, bool log_driver, double *x)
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
static void predict(walker *w, double to)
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

/* Moves `at` to that coordinate. False where its value could not be settled. */
static bool visit(walker *w, double to)
{
    predict(w, to);
    bool settled = !w->relaxes || isinf(w->at.value) ||
                   nd_relax(&w->relaxer, &w->at, (w->low + w->high) / 2, (w->high - w->low) / 2);
    w->at.value = isfinite(w->at.value) ? w->at.value : INFINITY;
    return settled;
}

static double rise_at(walker *w, double to)
{
    visit(w, to);
    return w->at.value - (w->low + w->high) / 2;
}

/* What the last bits of x do to the value there, from the bend over many of them. */
static double measure_grain(walker *w)
{
    nd_inquiry *q = w->inquiry;
    double bend = 0;
    for (int sign = -1; sign <= 1; sign += 2) {
        for (size_t i = 0; i < q->n; i++)
            w->guess[i] = w->at.x[i] + sign * MANY_BITS * nd_last_bit(q->problem, i, w->at.x[i]) * nd_probe_entry(1, i);
        bend += value_at(q, w->guess) - w->at.value;
    }
    return isfinite(bend) ? 2 * fabs(bend) / (MANY_BITS * MANY_BITS) : 0;
}

/* The least change of value at `at` that is no rounding. */
static double measure_signal(walker *w)
{
    nd_inquiry *q = w->inquiry;
    double noise = nd_noise_near(q, w->at.x, w->at.value), grain = w->relaxes ? measure_grain(w) : 0;
    /* In y - a - b, a large a rounds each y in a way that no sample nearby shows, since it changes only with the
     * exponent of a. For a sum of squares, Cauchy's inequality bounds the effect. */
    double hidden = q->noise_is_sampled ? 2 * sqrt(2 * fabs(w->at.value) * grain) : 0;
    return hidden + ND_SIGNAL * (noise + grain);
}

/* Noise differs from place to place, so it is measured again where it could explain a change, or may have shrunk. */
static double signal_at(walker *w)
{
    nd_inquiry *q = w->inquiry;
    double value = w->at.value, excess = nd_max(value - w->high, w->low - value), grain = 0;
    for (size_t i = 0; w->relaxes && i < q->n; i++)
        grain += pow(w->route.frame->roots[i] * nd_last_bit(q->problem, i, w->at.x[i]), 2);
    bool may_explain = excess > 0 && excess <= BLINDING * nd_max(w->last_signal, grain);
    bool may_shrink = w->signal > CLEARER * ND_SIGNAL * DBL_EPSILON * q->height && w->reach > ND_WIDE;
    if (isfinite(value) && (may_explain || may_shrink))
        return measure_signal(w);
    return excess > 0 ? 0 : w->last_signal;
}

/* Far out, the noise can grow until nothing more can be seen. */
static bool is_blinded(const walker *w, double signal)
{
    const nd_inquiry *q = w->inquiry;
    for (size_t i = 0; signal > BLINDING * w->signal && i < q->n; i++) {
        double moved = fabs(w->at.x[i] - q->point->x[i]), size = nd_typical_size(q->problem, i, q->point->x[i]);
        if (nd_is_logarithmic(q->problem, i) ? moved > log(LONGEST_STRIDE) : moved > LONGEST_STRIDE * size)
            return true;
    }
    return false;
}

static void advance(walker *w, double to)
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

static void advance_on_level(walker *w, double to, double signal)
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
    w->moved_is_set = w->reach >= SOME_WAY;
}

static bool nears_zero(const walker *w)
{
    return w->geometric && w->sign * w->here < 0;
}

static double next_coordinate(const walker *w)
{
    if (nears_zero(w))
        return fabs(w->here) <= w->least ? -w->here : w->here / (1 + w->stride);
    bool additive = w->driver != ND_NO_DRIVER && nd_is_logarithmic(w->inquiry->problem, w->driver);
    if (additive)
        return w->here + w->sign * log1p(w->stride);
    double from = w->geometric ? 0 : w->origin;
    return w->here + w->sign * w->stride * nd_max(fabs(w->here - from), w->geometric ? 0 : w->probe);
}

static double clamp_coordinate(const walker *w, double to)
{
    const nd_problem *problem = w->inquiry->problem;
    if (w->driver == ND_NO_DRIVER)
        return nd_clamp(to, -w->greatest, w->greatest);
    return nd_clamp(to, nd_lower_of(problem, w->driver), nd_upper_of(problem, w->driver));
}

static void lengthen(walker *w, double growth)
{
    bool by_factors = w->geometric || (w->driver != ND_NO_DRIVER && nd_is_logarithmic(w->inquiry->problem, w->driver));
    bool far = w->driver != ND_NO_DRIVER && w->reach > 1;
    w->stride = nd_min(w->stride * growth, by_factors || far ? LONGEST_STRIDE : GROWTH - 1);
}

static double far_size(const nd_inquiry *q, size_t i)
{
    return FAR * nd_max(nd_typical_size(q->problem, i, q->point->x[i]), 1);
}

static void take_driver(walker *w, size_t driver, double sign, double first_step)
{
    const nd_problem *problem = w->inquiry->problem;
    double x = w->level[driver], start = fabs(problem->start[driver]);
    w->driver = driver;
    w->sign = sign;
    w->origin = w->here = x;
    w->there = w->drivers++ > 0 ? w->before[driver] : NAN;
    w->probe = first_step;
    if (nd_is_logarithmic(problem, driver)) {
        w->geometric = false;
        w->stride = first_step;
        w->greatest = log(FAR) + nd_max(sign * x, sign * problem->start[driver]);
        return;
    }
    w->geometric = fabs(x) > first_step;
    w->stride = w->geometric ? first_step / fabs(x) : 1;
    w->least = nd_min(fabs(x), start > 0 ? start : 1) / FAR;
    w->greatest = far_size(w->inquiry, driver);
}

static double size_of(const walker *w, size_t i)
{
    const nd_inquiry *q = w->inquiry;
    return nd_is_logarithmic(q->problem, i) ? 1 : nd_max(nd_max(fabs(q->point->x[i]), fabs(w->level[i])), q->scale[i]);
}

/* Where a ridge turns back in its driver, or shoots off, a follower moves ever faster. It then leads instead. */
static bool change_driver(walker *w)
{
    nd_inquiry *q = w->inquiry;
    if (!w->relaxes || w->driver == ND_NO_DRIVER || w->route.along || isnan(w->there) || w->reach < ND_WIDE)
        return false;
    size_t fastest = w->driver;
    double speed = OVERTAKING * fabs(w->here - w->there) / size_of(w, w->driver);
    for (size_t i = 0; i < q->n; i++) {
        double its_speed = fabs(w->level[i] - w->before[i]) / size_of(w, i);
        bool has_come_far = fabs(w->level[i] - q->point->x[i]) > ND_WIDE * size_of(w, i);
        if (w->relaxer.relaxed[i] && has_come_far && its_speed > speed) {
            fastest = i;
            speed = its_speed;
        }
    }
    if (fastest == w->driver)
        return false;
    double move = w->level[fastest] - w->before[fastest];
    nd_relaxer_exchange(&w->relaxer, w->driver, fastest);
    take_driver(w, fastest, copysign(1, move), fabs(move));
    return true;
}

static nd_status kind_of_fall(const walker *w)
{
    const nd_inquiry *q = w->inquiry;
    double first_order = 0;
    for (size_t i = 0; i < q->n; i++)
        first_order += fabs((w->at.x[i] - q->point->x[i]) * q->point->gradient[i]);
    bool by_slope = first_order > BY_SLOPE * (q->point->value - w->at.value);
    return by_slope ? ND_SLOPING : w->reach > ND_WIDE ? ND_FLAT : ND_SADDLE;
}

/* Goes on down for as long as some stride gains. Along a profile, that follows a valley however it bends. */
static nd_walk follow_fall(walker *w, double to)
{
    nd_inquiry *q = w->inquiry;
    nd_walk walk = {ND_FALLS, .fall = kind_of_fall(w)};
    w->greatest = INFINITY;
    w->geometric &= w->driver != ND_NO_DRIVER && w->reach > ND_WIDE;
    if (!w->geometric && !(w->driver != ND_NO_DRIVER && nd_is_logarithmic(q->problem, w->driver)))
        w->stride = 1;
    size_t last_call = calls_per_variable(q) + CALLS_IN_A_FALL;
    for (int steps = 0, failures = 0;
         steps < MOST_FALLING_STEPS && failures < MOST_FAILURES_IN_A_FALL && calls_per_variable(q) < last_call;
         steps++) {
        double signal = w->at.value < w->low ? signal_at(w) : 0;
        if (steps == 0 || w->at.value + signal < w->low) {
            advance(w, to);
            w->last_signal = signal = nd_max(signal, ND_SIGNAL * DBL_EPSILON * fabs(w->at.value));
            w->low = w->at.value - signal;
            w->high = w->at.value + signal;
            w->stride = nd_min(2 * w->stride, w->geometric ? LONGEST_STRIDE : 1);
            failures -= failures > 0 && steps % 2;
        } else {
            w->stride /= GROWTH;
            failures++;
        }
        visit(w, to = clamp_coordinate(w, next_coordinate(w)));
    }
    nd_point *better = &q->verdict->better;
    if (!((w->low + w->high) / 2 >= better->value)) {
        nd_copy(q->n, w->level, better->x);
        better->value = (w->low + w->high) / 2;
    }
    return walk;
}

static nd_walk ends(const walker *w, nd_walk_end end)
{
    return (nd_walk){end, .reach = w->reach};
}

static nd_walk ends_gently(const walker *w, double to, double rise)
{
    const nd_inquiry *q = w->inquiry;
    double multiple = fabs(to - w->origin) / (w->driver == ND_NO_DRIVER ? 1 : q->scale[w->driver]);
    return (nd_walk){ND_GENTLE, .reach = w->reach, .curvature = 2 * rise / (multiple * multiple)};
}

static nd_walk judge_first_rise(walker *w, double to, double rise)
{
    /* Beside a kink, a probe can be long enough to step over a visible fall. */
    double nearer = to, its_rise = rise;
    for (int k = 0; w->inquiry->at_kink && k < MOST_NEARER_PROBES && its_rise > w->signal; k++)
        if ((its_rise = rise_at(w, nearer = w->origin + (nearer - w->origin) / GROWTH)) < -2 * w->signal)
            return follow_fall(w, nearer);
    double further = clamp_coordinate(w, w->origin + SPIKE_DISTANCE * (to - w->origin));
    bool suspect = !w->route.only_for_falls && isfinite(rise) && rise > STEEP_SHARE * w->inquiry->height &&
                   fabs(further - w->origin) > SPIKE_DISTANCE / 2 * fabs(to - w->origin);
    return suspect && rise_at(w, further) < 2 * rise ? ends(w, ND_SPIKE) : ends_gently(w, to, rise);
}

/* ND_GENTLE if the rise grows as a power of the distance from the point, and otherwise ND_CREEPS. */
static nd_walk judge_growth(walker *w, double to, double rise)
{
    double twice = rise_at(w, clamp_coordinate(w, 2 * to - w->origin)), doubling = twice / rise;
    nd_walk walk =
        doubling > LEAST_DOUBLING && doubling <= GENTLE_DOUBLING ? ends_gently(w, to, rise) : ends(w, ND_CREEPS);
    /* The first rise is too near the noise to tell orders apart by itself. */
    walk.higher_order = walk.end == ND_GENTLE && doubling > BEYOND_A_PARABOLA && !w->route.only_for_falls &&
                        rise_at(w, clamp_coordinate(w, 4 * to - 3 * w->origin)) > BEYOND_A_PARABOLA * twice;
    return walk;
}

static bool follower_has_met_bound(const walker *w)
{
    const nd_inquiry *q = w->inquiry;
    for (size_t i = 0; w->relaxes && i < q->n; i++) {
        double x = w->at.x[i];
        if (w->relaxer.relaxed[i] && x != q->point->x[i] &&
            (x == nd_lower_of(q->problem, i) || x == nd_upper_of(q->problem, i)))
            return true;
    }
    return false;
}

/* The length against which an edge is near or far. */
static double span(const walker *w)
{
    double travel = fabs(w->here - w->origin);
    return nd_max(nears_zero(w) ? nd_min(travel, fabs(w->here)) : travel, w->probe * EDGE_PRECISION);
}

static double greatest_signal(const walker *w)
{
    return nd_max(w->first_signal, w->last_signal);
}

static bool is_near_edge(const walker *w, double to)
{
    return fabs(to - w->here) <= EDGE_PRECISION * span(w);
}

static bool is_at_edge(const walker *w, double to, double rise)
{
    return is_near_edge(w, to) && (rise <= EDGE_SIGNALS * greatest_signal(w) || isinf(rise) || w->inquiry->smoothed ||
                                   fabs(to - w->here) <= 4 * DBL_EPSILON * nd_max(fabs(w->here), span(w)));
}

static double rise_beyond(walker *w, double distance)
{
    return rise_at(w, clamp_coordinate(w, w->here + w->sign * distance));
}

static bool rises_from_a_kink(walker *w, double distance, double rise)
{
    double well_risen = WELL_RISEN * nd_max(rise, greatest_signal(w));
    while (rise < well_risen && distance < NEAR_EDGE * span(w))
        rise = rise_beyond(w, distance *= 2);
    double further = rise_beyond(w, 2 * distance);
    return rise >= well_risen && further > LEAST_DOUBLING * rise && further <= SHARP_DOUBLING * rise;
}

/* The last level point is at the edge, and `at` has risen just beyond it. */
static nd_walk judge_edge(walker *w, double to, double rise)
{
    if (isinf(rise))
        return ends(w, w->reach > ND_WIDE ? ND_ENDLESS : ND_SHARP);
    /* Smoothing has rounded every kink off, so there only the view from afar counts. */
    if (w->inquiry->smoothed && rise_beyond(w, 10 * EDGE_PRECISION * span(w)) > WELL_RISEN * w->last_signal)
        return ends(w, ND_SHARP);
    if (rise > EDGE_SIGNALS * greatest_signal(w)) {
        double size = w->driver == ND_NO_DRIVER ? 1 : size_of(w, w->driver);
        return ends(w, rise > LEAST_JUMP * rise_beyond(w, nd_max(span(w), size)) ? ND_SHARP : ND_CREEPS);
    }
    nd_walk walk = judge_growth(w, to, rise);
    if (walk.end == ND_GENTLE)
        return walk;
    return ends(w,
                rises_from_a_kink(w, nd_max(fabs(to - w->here), DBL_EPSILON * span(w)), rise) ? ND_SHARP : ND_CREEPS);
}

static bool is_at_end(const walker *w)
{
    for (size_t i = 0; w->relaxes && i < w->inquiry->n; i++)
        if (fabs(w->level[i]) >= far_size(w->inquiry, i))
            return true;
    return w->sign * w->here >= w->greatest || w->drivers > MOST_CHANGES_OF_DRIVER;
}

/* A term that a bound has switched off shows in no value. But the slope against that bound grows as the term nears
 * the data, where it may turn. */
static bool pressure_grows(walker *w)
{
    const nd_inquiry *q = w->inquiry;
    double last = w->pressure;
    w->pressure = 0;
    for (size_t i = 0; w->relaxes && i < q->n; i++)
        w->pressure += q->free[i] ? 0 : fabs(w->at.gradient[i]) * q->scale[i];
    return last > 0 && w->pressure > 2 * last;
}

typedef enum { IS_LOWER, IS_LEVEL, IS_HIGHER, IS_UNSETTLED, IS_BLURRED } comparison;

/* Visits a coordinate, and goes on from there if it is level. */
static comparison step_to(walker *w, double to, double *rise)
{
    bool settled = visit(w, to);
    double signal = signal_at(w);
    *rise = w->at.value - (w->low + w->high) / 2;
    if (w->at.value + signal < w->low)
        return IS_LOWER;
    if (is_blinded(w, signal))
        return IS_BLURRED;
    if (w->at.value - signal > w->high)
        return settled ? IS_HIGHER : IS_UNSETTLED;
    advance_on_level(w, to, signal);
    return IS_LEVEL;
}

/* Bisects between the last level point and a higher one, since a stride may have stepped over a fall. */
static nd_walk find_edge(walker *w, double beyond, double rise)
{
    bool meets_bound = follower_has_met_bound(w);
    while (!meets_bound && !is_at_edge(w, beyond, rise) && !nd_stopped(w->inquiry->f)) {
        bool by_factor = w->geometric && beyond / w->here > 0;
        double to = by_factor ? copysign(sqrt(fabs(beyond)) * sqrt(fabs(w->here)), beyond) : beyond / 2 + w->here / 2;
        if (!(w->sign * w->here < w->sign * to && w->sign * to < w->sign * beyond))
            break;
        double its_rise;
        comparison found = step_to(w, to, &its_rise);
        if (found == IS_LOWER || found == IS_BLURRED)
            return found == IS_LOWER ? follow_fall(w, to) : ends(w, ND_ENDLESS);
        beyond = found == IS_LEVEL ? beyond : to;
        rise = found == IS_LEVEL ? rise : its_rise;
    }
    return meets_bound ? ends(w, ND_AT_BOUND) : judge_edge(w, beyond, rise);
}

/* With followers, a rise after a long stride may only mean that they were lost, so strides shrink and grow again. */
static nd_walk walk(walker *w)
{
    bool has_risen = false;
    size_t last_call = calls_per_variable(w->inquiry) + CALLS_IN_A_WALK;
    for (int steps = 0; steps < MOST_STEPS && calls_per_variable(w->inquiry) < last_call && !nd_stopped(w->inquiry->f);
         steps++) {
        double to = clamp_coordinate(w, next_coordinate(w)), rise = 0;
        if (is_at_end(w))
            return ends(w, ND_ENDLESS);
        if (clamp_coordinate(w, w->sign * INFINITY) == w->here)
            return ends(w, ND_AT_BOUND);
        comparison found = to == w->here ? IS_LEVEL : step_to(w, to, &rise);
        if (found == IS_LOWER || found == IS_BLURRED)
            return found == IS_LOWER ? follow_fall(w, to) : ends(w, ND_ENDLESS);
        if (found == IS_LEVEL) {
            lengthen(w, has_risen ? CAUTIOUS_GROWTH : pressure_grows(w) ? 1 / GROWTH : GROWTH);
            continue;
        }
        if (isnan(w->there) && found == IS_HIGHER)
            return judge_first_rise(w, to, rise);
        if (w->geometric && to == -w->here)
            return ends(w, ND_AT_ZERO);
        bool barely = !has_risen && found == IS_HIGHER && w->reach < ND_WIDE && rise < GENTLE_DOUBLING * w->last_signal;
        nd_walk gentle = barely ? judge_growth(w, to, rise) : ends(w, ND_CREEPS);
        if (gentle.end == ND_GENTLE || (w->route.only_for_falls && fabs(to - w->here) <= NEAR_EDGE * span(w)))
            return gentle;
        has_risen = !change_driver(w);
        if (has_risen && !w->route.only_for_falls && (!w->relaxes || is_near_edge(w, to)))
            return found == IS_HIGHER ? find_edge(w, to, rise) : ends(w, ND_LOST);
        w->stride = has_risen ? expm1(log1p(w->stride) / GROWTH) : w->stride;
    }
    return ends(w, ND_LOST);
}

/* A straight walk ends where some variable has gone a few times its size, or all have met their bounds. */
static nd_walk walk_straight(walker *w, double sign)
{
    const nd_inquiry *q = w->inquiry;
    double end = INFINITY, at_bounds = 0;
    for (size_t i = 0; i < q->n; i++) {
        double x = q->point->x[i], v = sign * w->route.direction[i];
        if (v == 0)
            continue;
        end = nd_min(end, STRAIGHT_END * nd_typical_size(q->problem, i, x) / fabs(v));
        at_bounds = nd_max(at_bounds, ((v > 0 ? nd_upper_of(q->problem, i) : nd_lower_of(q->problem, i)) - x) / v);
    }
    w->sign = sign;
    w->there = NAN;
    w->probe = ND_FIRST_PROBE * q->problem->tolerance;
    w->stride = 1;
    w->greatest = nd_min(end, at_bounds);
    nd_walk result = walk(w);
    result.end = result.end == ND_ENDLESS && at_bounds < end ? ND_AT_BOUND : result.end;
    return result;
}

nd_walk nd_walk_along(nd_inquiry *q, nd_route route, double sign)
{
    size_t n = q->n;
    walker w = {.inquiry = q,
                .route = route,
                .relaxes = route.frame && (route.frame->rank > 0 || route.frame->included < n),
                .driver = ND_NO_DRIVER,
                .at = q->trial};
    w.level = nd_scratch_doubles(&w.scratch, n);
    w.before = nd_scratch_doubles(&w.scratch, n);
    if (w.relaxes) {
        w.guess = nd_scratch_doubles(&w.scratch, n);
        nd_relaxer_init(&w.relaxer, q, route.frame, &w.scratch);
    }
    nd_walk result = {.end = ND_LOST};
    if (nd_have_memory(q->f->budget, &w.scratch)) {
        double signal = nd_signal(q);
        nd_copy(n, q->point->x, w.level);
        nd_copy(n, q->point->x, w.at.x);
        w.at.value = q->point->value;
        signal = q->noise_is_sampled && w.relaxes ? nd_max(signal, measure_signal(&w)) : signal;
        w.signal = w.first_signal = w.last_signal = signal;
        w.low = q->point->value - w.signal;
        w.high = q->point->value + w.signal;
        if (route.driver != ND_NO_DRIVER)
            take_driver(&w, route.driver, sign, nd_probe_of(q, route.driver));
        result = route.driver == ND_NO_DRIVER ? walk_straight(&w, sign) : walk(&w);
    }
    nd_scratch_free(&w.scratch);
    return result;
}

nd_walks nd_walk_both_ways(nd_inquiry *q, nd_route route)
{
    double downhill = nd_dot(q->n, route.direction, q->point->gradient) > 0 ? -1 : 1;
    nd_walk first = nd_walk_along(q, route, downhill);
    /* The move along a stretch that never ends is the one to report. */
    route.moved = nd_never_rose(first) ? NULL : route.moved;
    nd_walk second = first.end == ND_FALLS ? first : nd_walk_along(q, route, -downhill);
    return (nd_walks){downhill > 0 ? first : second, downhill > 0 ? second : first,
                      second.end == ND_FALLS ? second.fall : ND_RUNNING};
}
