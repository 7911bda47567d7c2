#include "verdict/walk.h"

#include <float.h>

#include "verdict/edge.h"

/* By differences, a step that relaxes can take thousands of calls, so those for each variable are limited too. */
enum { MOST_STEPS = 400, CALLS_IN_A_WALK = 10000 };
/* Looks beyond a doubtful rise, each this many times as far as the last. */
enum { FURTHER_LOOKS = 5, FURTHER = 8 };
/* A closed ridge turns back in its driver twice, and so is gone round by then. */
enum { MOST_CHANGES_OF_DRIVER = 3 };
/* Once f has risen, a stride that succeeds must grow more slowly than one that fails is cut. */
static const double CAUTIOUS_GROWTH = 1.2;
/* A profile ends this many times beyond the driver's sizes so far, where they would be lost in a sum with it. */
static const double FAR = 1 / DBL_EPSILON;
/* A straight walk ends at this many times the variables' sizes. */
static const double STRAIGHT_END = 4;
/* A follower takes over as driver where it moves this many times as fast, for its size. */
static const double OVERTAKING = 4;
/* A step of this share of the driver leaps over no rise. */
static const double SHORT_STEP = 0.2;

bool nd_normalise(const nd_inquiry *q, double *direction)
{
    double length = nd_length_of(q, direction) * q->problem->tolerance;
    for (size_t i = 0; i < q->n; i++)
        direction[i] /= length;
    return length > 0 && isfinite(length);
}

static void lengthen(nd_walker *w, double growth)
{
    bool by_factors = w->geometric || (w->driver != ND_NO_DRIVER && nd_is_logarithmic(w->inquiry->problem, w->driver));
    bool far = w->driver != ND_NO_DRIVER && w->reach > 1;
    w->stride = nd_min(w->stride * growth, by_factors || far ? ND_LONGEST_STRIDE : ND_GROWTH - 1);
}

static double far_size(const nd_inquiry *q, size_t i)
{
    return FAR * nd_max(nd_typical_size(q->problem, i, q->point->x[i]), 1);
}

static void take_driver(nd_walker *w, size_t driver, double sign, double first_step)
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

/* A follower that counts only by its square may have leapt to its mirror image, and would then lead the way back. */
static void undo_mirroring(nd_walker *w, size_t i)
{
    if (w->level[i] * w->before[i] >= 0)
        return;
    nd_copy(w->inquiry->n, w->before, w->guess);
    double value = nd_value_at(w->inquiry->f, w->guess);
    w->guess[i] = -w->guess[i];
    nd_clip(w->inquiry->problem, w->guess);
    if (nd_value_at(w->inquiry->f, w->guess) == value)
        w->before[i] = w->guess[i];
}

/* Where a ridge turns back in its driver, or shoots off, a follower moves ever faster. It then leads instead. */
static bool change_driver(nd_walker *w)
{
    nd_inquiry *q = w->inquiry;
    if (!w->relaxes || w->driver == ND_NO_DRIVER || w->route.along || isnan(w->there) || w->reach < ND_WIDE)
        return false;
    size_t fastest = w->driver;
    double speed = OVERTAKING * fabs(w->here - w->there) / nd_size_on_walk(w, w->driver);
    for (size_t i = 0; i < q->n; i++) {
        double its_speed = fabs(w->level[i] - w->before[i]) / nd_size_on_walk(w, i);
        bool has_come_far = fabs(w->level[i] - q->point->x[i]) > ND_WIDE * nd_size_on_walk(w, i);
        if (w->relaxer.relaxed[i] && has_come_far && its_speed > speed) {
            fastest = i;
            speed = its_speed;
        }
    }
    if (fastest == w->driver)
        return false;
    undo_mirroring(w, fastest);
    double x = w->level[fastest], move = x - w->before[fastest];
    /* A leap across zero would miss all the smaller sizes. */
    bool may_leap = x != 0 && x * move < 0 && !nd_is_logarithmic(q->problem, fastest);
    nd_relaxer_exchange(&w->relaxer, w->driver, fastest);
    take_driver(w, fastest, copysign(1, move), may_leap ? nd_min(fabs(move), fabs(x) / 2) : fabs(move));
    return true;
}

/* A follower that only makes up for a growing factor would go on until it underflowed. */
static bool has_dwindled(const nd_walker *w, size_t i)
{
    const nd_inquiry *q = w->inquiry;
    double size = fabs(w->level[i]), least = nd_min(fabs(q->point->x[i]), nd_typical_size(q->problem, i, 0)) / FAR;
    return i != w->driver && !nd_is_logarithmic(q->problem, i) && size > 0 && size < least / FAR &&
           size < fabs(w->before[i]) && fabs(w->before[i]) < least;
}

static bool is_at_end(const nd_walker *w)
{
    for (size_t i = 0; w->relaxes && i < w->inquiry->n; i++)
        if (fabs(w->level[i]) >= far_size(w->inquiry, i) || has_dwindled(w, i))
            return true;
    return w->sign * w->here >= w->greatest || w->drivers > MOST_CHANGES_OF_DRIVER;
}

/* A term that a bound has switched off shows in no value. But the slope against that bound grows as the term nears
 * the data, where it may turn. */
static bool pressure_grows(nd_walker *w)
{
    const nd_inquiry *q = w->inquiry;
    double last = w->pressure;
    w->pressure = 0;
    for (size_t i = 0; w->relaxes && i < q->n; i++)
        w->pressure += q->free[i] ? 0 : fabs(w->at.gradient[i]) * q->scale[i];
    return last > 0 && w->pressure > 2 * last;
}

/* A chart grows ever steeper towards a fold, so the walk does not close in on that. */
static bool has_reached_end_of_chart(const nd_walker *w, double to, double rise)
{
    const bool *is_off_chart = w->inquiry->problem->is_off_chart;
    return is_off_chart && *is_off_chart && isinf(rise) && w->reach > ND_WIDE &&
           fabs(to - w->here) <= fabs(w->here - w->origin) &&
           (w->driver == ND_NO_DRIVER || fabs(to - w->here) <= SHORT_STEP * nd_size_on_walk(w, w->driver));
}

/* With followers, a rise after a long stride may only mean that they were lost, so strides shrink and grow again. */
static nd_walk walk(nd_walker *w)
{
    bool has_risen = false;
    size_t last_call = nd_calls_per_variable(w->inquiry) + CALLS_IN_A_WALK;
    for (int steps = 0;
         steps < MOST_STEPS && nd_calls_per_variable(w->inquiry) < last_call && !nd_stopped(w->inquiry->f); steps++) {
        double to = nd_clamp_coordinate(w, nd_next_coordinate(w)), rise = 0;
        if (is_at_end(w))
            return nd_walk_ends(w, ND_ENDLESS);
        if (nd_clamp_coordinate(w, w->sign * INFINITY) == w->here)
            return nd_walk_ends(w, ND_AT_BOUND);
        nd_comparison found = to == w->here ? ND_IS_LEVEL : nd_step_to(w, to, &rise);
        if (found == ND_IS_LOWER || found == ND_IS_BLURRED)
            return found == ND_IS_LOWER ? nd_follow_fall(w, to) : nd_walk_ends(w, ND_ENDLESS);
        if (found == ND_IS_LEVEL) {
            lengthen(w, has_risen ? CAUTIOUS_GROWTH : pressure_grows(w) ? 1 / ND_GROWTH : ND_GROWTH);
            continue;
        }
        if (has_reached_end_of_chart(w, to, rise))
            return nd_walk_ends(w, ND_AT_BOUND);
        if (isnan(w->there) && found == ND_IS_HIGHER)
            return nd_judge_first_rise(w, to, rise);
        if (w->geometric && fabs(w->here) <= w->least)
            return nd_walk_ends(w, ND_AT_ZERO);
        bool barely =
            !has_risen && found == ND_IS_HIGHER && w->reach < ND_WIDE && rise < ND_GENTLE_DOUBLING * w->last_signal;
        nd_walk gentle = barely ? nd_judge_growth(w, to, rise) : nd_walk_ends(w, ND_CREEPS);
        if (gentle.end == ND_GENTLE || (w->route.only_for_falls && fabs(to - w->here) <= ND_NEAR_EDGE * nd_span_of(w)))
            return gentle;
        has_risen = !change_driver(w);
        if (has_risen && !w->route.only_for_falls && (!w->relaxes || nd_is_near_edge(w, to)))
            return found == ND_IS_HIGHER ? nd_find_edge(w, to, rise) : nd_walk_ends(w, ND_LOST);
        w->stride = has_risen ? expm1(log1p(w->stride) / ND_GROWTH) : w->stride;
    }
    return nd_walk_ends(w, ND_LOST);
}

/* A straight walk ends where some variable has gone a few times its size, or all have met their bounds. */
static nd_walk walk_straight(nd_walker *w, double sign)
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

/* Differences leave a follower a little off its kink, which passes for a rise. That error stays the same further out,
 * where a slope along the valley has grown. */
static nd_walk look_further(nd_walker *w, nd_walk walk)
{
    double to = w->here;
    for (int looks = 0; looks < FURTHER_LOOKS && !nd_stopped(w->inquiry->f); looks++) {
        to = nd_clamp_coordinate(w, w->origin + FURTHER * (to - w->origin));
        if (nd_rise_at(w, to) < -2 * w->first_signal)
            return nd_follow_fall(w, to);
    }
    return walk;
}

nd_walk nd_walk_along(nd_inquiry *q, nd_route route, double sign)
{
    size_t n = q->n;
    nd_walker w = {.inquiry = q,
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
        if (route.released)
            nd_relaxer_exchange(&w.relaxer, *route.released, route.driver);
        nd_copy(n, q->point->x, w.level);
        nd_copy(n, q->point->x, w.at.x);
        w.at.value = q->point->value;
        signal = q->noise_is_sampled && w.relaxes ? nd_max(signal, nd_measure_signal(&w)) : signal;
        w.signal = w.first_signal = w.last_signal = signal;
        w.low = q->point->value - w.signal;
        w.high = q->point->value + w.signal;
        if (route.driver != ND_NO_DRIVER)
            take_driver(&w, route.driver, sign, nd_probe_of(q, route.driver));
        result = route.driver == ND_NO_DRIVER ? walk_straight(&w, sign) : walk(&w);
        if (result.end == ND_GENTLE && result.reach > 0 && w.relaxes && q->at_kink && q->point->differenced)
            result = look_further(&w, result);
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
