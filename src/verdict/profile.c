#include "verdict/profile.h"

#include "verdict/refine.h"
#include "verdict/scan.h"

/* Each variable that joins the settled ones makes every later walk dearer. */
enum { MOST_PROMOTIONS = 24 };
/* The followers of a ridge that get a walk of their own; the frame has the strongest first. */
enum { MOST_SHRUNK = 2 };
/* A follower belongs to a ridge if it moved this many times as far as noise lets it stray. */
static const double BEYOND_STRAYING = 30;
/* Powers of an uncentred variable lose their curvature by equal factors. Past this amplification, the next of them
 * would look like a ridge. */
static const double AMBIGUOUS_AMPLIFICATION = 3e6;
/* A variable matters at its own size if doubling it changes the value by this share. */
static const double MATTERS = 1e-3;
/* A walk has gone far at this many times the scale. */
static const double FAR_REACH = 1e4;
/* The rounding of x matters once it makes this share of the noise; and a follower, once it moves by the second share
 * of the tolerance. */
static const double GRAINY = 0.01, OF_TOLERANCE = 0.1;
/* A ridge with two ends spans this many times the driver's size, and the driver alone would change the value by the
 * second times its own size over that way. */
static const double LONG_FLOOR = 30, STEEP_WALLS = 1e3;

nd_walks nd_profile_both_ways(nd_profiler *p, size_t driver, const bool *along)
{
    nd_fill(p->inquiry->n, 0, p->moved);
    nd_walks walks = nd_walk_both_ways(
        p->inquiry, (nd_route){p->direction, driver, p->frame, false, along, p->moved, &p->clearest, NULL});
    p->failure = walks.fall;
    return walks;
}

static double relative_move(const nd_profiler *p, size_t i)
{
    const nd_inquiry *q = p->inquiry;
    return fabs(p->moved[i]) / (nd_is_logarithmic(q->problem, i) ? 1 : nd_max(fabs(q->point->x[i]), q->scale[i]));
}

size_t nd_mark_moved(nd_profiler *p, uint8_t mark, double share)
{
    nd_inquiry *q = p->inquiry;
    double most = 0, straying = BEYOND_STRAYING * sqrt(2 * nd_signal(q));
    size_t count = 0;
    nd_frame_spread(p->frame, p->spread);
    for (size_t i = 0; i < q->n; i++)
        most = nd_max(most, relative_move(p, i));
    for (size_t i = 0; i < q->n; i++)
        if (fabs(p->moved[i]) > straying * p->spread[i] && relative_move(p, i) > share * most) {
            q->verdict->marks[i] |= mark;
            count++;
        }
    return count;
}

void nd_judge_idle(nd_profiler *p, const size_t *variables, size_t count)
{
    nd_scan scan = nd_scan_far(p->inquiry, variables, count);
    p->failure = scan == ND_BETTER_ELSEWHERE ? ND_FLAT : ND_RUNNING;
    for (size_t k = 0; k < count && (count == 1 || scan == ND_NEVER_MATTERS); k++)
        p->inquiry->verdict->marks[variables[k]] |= scan == ND_NEVER_MATTERS ? ND_NO_EFFECT : ND_ON_PLATEAU;
}

static bool either_ends(nd_walks walks, nd_walk_end end)
{
    return walks.ahead.end == end || walks.back.end == end;
}

bool nd_ends_a_plateau(nd_walk walk)
{
    return walk.end == ND_CREEPS || (walk.end == ND_GENTLE && walk.reach > ND_WIDE);
}

/* Strides in the driver can leap over the place where a follower passes zero, as for two huge terms that cancel. So
 * the followers that moved most lead the way there, and a ridge must be level on that way too. */
static void shrink_followers(nd_profiler *p, size_t driver, bool has_ends)
{
    nd_inquiry *q = p->inquiry;
    for (size_t k = 0, walks = 0; k < p->frame->rank && walks < MOST_SHRUNK && !p->failure; k++) {
        size_t i = p->frame->order[k];
        if (!(q->verdict->marks[i] & ND_ON_RIDGE) || p->moved[i] == 0)
            continue;
        walks++;
        for (size_t j = 0; j < q->n; j++)
            p->direction[j] = p->moved[j] / p->moved[i] * q->scale[i];
        nd_route route = {p->direction, i, p->frame, .released = &driver};
        nd_walk walk = nd_walk_along(q, route, nd_is_logarithmic(q->problem, i) ? -1 : -copysign(1, q->point->x[i]));
        p->failure = walk.end == ND_FALLS ? walk.fall : ND_RUNNING;
        if (nd_ends_a_plateau(walk) && !has_ends) {
            q->verdict->marks[i] |= ND_ON_PLATEAU;
            q->verdict->marks[driver] |= ND_ON_PLATEAU;
        }
    }
}

/* Whether f stayed level for a variable that nothing had to make up for, although the move was long enough to tell. */
static bool is_idle(const nd_profiler *p, size_t i, nd_walks walks)
{
    nd_inquiry *q = p->inquiry;
    bool ahead = nd_never_rose(walks.ahead), back = nd_never_rose(walks.back);
    double own_effect = p->frame->roots[i] * q->scale[i] * nd_max(walks.ahead.reach, walks.back.reach);
    return (ahead && back) || ((ahead || walks.ahead.end == ND_AT_BOUND) && (back || walks.back.end == ND_AT_BOUND) &&
                               own_effect * own_effect <= nd_signal(q));
}

static bool is_ambiguous(const nd_profiler *p)
{
    return nd_frame_amplification(p->frame) > AMBIGUOUS_AMPLIFICATION && !p->inquiry->smoothed;
}

static void judge_ridge(nd_profiler *p, size_t i, nd_walks walks)
{
    nd_inquiry *q = p->inquiry;
    uint8_t *marks = q->verdict->marks, before = marks[i];
    bool alone = nd_mark_moved(p, ND_ON_RIDGE, OF_TOLERANCE * q->problem->tolerance) <= 1;
    /* Between two kinks, as for the median of an even sample, the data still confine the variable. */
    marks[i] |= ND_ON_RIDGE | (walks.ahead.end == ND_SHARP && walks.back.end == ND_SHARP ? ND_ROUGH : ND_REDUNDANT);
    bool is_coupled = !alone || nd_frame_curves_in(p->frame, i);
    if (is_coupled && is_ambiguous(p)) {
        for (size_t k = 0; k < q->n; k++)
            marks[k] |= p->moved[k] != 0 ? ND_VAGUE : 0;
        q->verdict->accuracy = INFINITY;
        q->verdict->cause = ND_COLLINEAR;
    } else if (alone && is_idle(p, i, walks)) {
        marks[i] = before;
        nd_judge_idle(p, &i, 1);
    } else if (!q->at_kink && !(q->vanished && q->point->value <= nd_signal(q))) {
        shrink_followers(p, i, either_ends(walks, ND_CREEPS));
    }
}

static bool is_beyond_a_parabola(nd_walk walk)
{
    return walk.higher_order || walk.end == ND_AT_BOUND;
}

/* f rose gently on both sides, so its minimum is within the stretch that noise hides. An exact gradient can place it
 * better, unless that stretch comes of x itself being rounded. */
static void judge_enclosed(nd_profiler *p, size_t i, nd_walks walks)
{
    nd_inquiry *q = p->inquiry;
    double stretch = nd_max(walks.ahead.reach, walks.back.reach) * q->scale[i], tolerance = q->problem->tolerance;
    double own_size = nd_is_logarithmic(q->problem, i) ? 1 : nd_max(fabs(q->point->x[i]), q->scale[i]);
    bool grainy = q->grain > GRAINY * q->verdict->noise && stretch > ND_WIDE * own_size && q->point->value != 0;
    double by_newton = is_ambiguous(p) ? INFINITY : p->errors[i];
    double error =
        grainy ? stretch / own_size : nd_min(by_newton, nd_max(stretch / nd_size_for_errors(q, i), tolerance));
    /* A parabola that the certificate refused shows that the derivatives, or the followers, are not to be trusted. */
    if (!(q->at_kink || q->vanished || (is_beyond_a_parabola(walks.ahead) && is_beyond_a_parabola(walks.back)))) {
        error = stretch / nd_size_for_errors(q, i);
        if (error <= ND_LENIENCE * tolerance)
            p->failure = nd_because(q, ND_STALLED, ND_UNCERTIFIED);
    }
    q->verdict->marks[i] |= ND_ROUGH | (error > tolerance ? ND_VAGUE : 0);
    q->verdict->accuracy = nd_max(q->verdict->accuracy, error);
    double curvature = nd_max(walks.ahead.curvature, walks.back.curvature) / q->scale[i] / q->scale[i];
    if (p->count <= MOST_PROMOTIONS && curvature > 0 && isfinite(curvature))
        nd_frame_impose(p->frame, i, curvature);
}

static double abrupt_reach(nd_walk walk)
{
    return walk.end == ND_SHARP || walk.end == ND_AT_BOUND ? walk.reach : 0;
}

/* A variable can be so tiny that its derivatives are out of range, and still matter. A probe must not leap over it. */
static void shrink_scale_to_size(nd_profiler *p, size_t i)
{
    nd_inquiry *q = p->inquiry;
    double x = q->point->x[i];
    if (x == 0 || fabs(x) > nd_probe_of(q, i) || p->frame->roots[i] > 0 || q->vanished ||
        nd_is_logarithmic(q->problem, i))
        return;
    nd_fill(q->n, 0, p->direction);
    p->direction[i] = x;
    if (fabs(nd_try_value(q, 1, p->direction) - q->point->value) > MATTERS * q->height)
        q->scale[i] = fabs(x);
}

/* Followers are lost in the end, as when a step is so steep that its place needs more digits than there are. Where
 * the other side rises, no ridge is at stake, and the way out was level for long enough. */
static void excuse_far_loss(nd_walk *walk, nd_walk other)
{
    if (walk->end == ND_LOST && walk->reach > FAR_REACH && (other.end == ND_GENTLE || other.end == ND_CREEPS))
        walk->end = ND_ENDLESS;
}

/* The next step of a staircase may be higher by chance, and says nothing of those beyond it. */
static void look_over_stairs(nd_profiler *p, nd_walks walks)
{
    double ahead = walks.ahead.jumps ? walks.ahead.reach : 0, back = walks.back.jumps ? walks.back.reach : 0;
    if (ahead + back > 0 && nd_scan_stairs(p->inquiry, p->direction, ahead + back))
        p->failure = ND_FLAT;
    else if (walks.ahead.jumps && walks.back.jumps)
        p->inquiry->verdict->cause = ND_ON_STAIR;
}

/* Where a large number stands in for infinity, as for the outer thresholds of an ordinal model, a shift that cancels
 * exactly does so only until it nears that number. Unlike a plateau, such a floor is straight, and has steep walls all
 * along. It rises at both ends, so nothing better lies beyond. */
static bool is_ridge_with_ends(nd_profiler *p, size_t i, nd_walks walks)
{
    nd_inquiry *q = p->inquiry;
    double way = nd_min(walks.ahead.reach, walks.back.reach) / 2, own_effect = p->frame->roots[i] * q->scale[i] * way;
    if (walks.ahead.end != ND_CREEPS || walks.back.end != ND_CREEPS || q->vanished ||
        way * q->scale[i] < LONG_FLOOR * nd_typical_size(q->problem, i, q->point->x[i]) ||
        own_effect * own_effect < STEEP_WALLS * q->height)
        return false;
    for (int sign = -1; sign <= 1; sign += 2)
        if (!(fabs(nd_try_value(q, sign * way, p->direction) - q->point->value) <= q->problem->tolerance * q->height))
            return false;
    return true;
}

static void mark_unbounded(nd_profiler *p, size_t i)
{
    p->drags |= !nd_is_logarithmic(p->inquiry->problem, i) && nd_mark_moved(p, 0, 0) > 1;
    nd_mark_moved(p, ND_UNBOUNDED, ND_KEEPS_PACE);
    p->inquiry->verdict->marks[i] |= ND_UNBOUNDED;
}

void nd_profile(nd_profiler *p, size_t i)
{
    nd_inquiry *q = p->inquiry;
    shrink_scale_to_size(p, i);
    nd_frame_profile(p->frame, i, q->scale[i], p->direction);
    nd_walks walks = nd_profile_both_ways(p, i, NULL);
    if (!p->failure)
        look_over_stairs(p, walks);
    if (p->failure)
        return;
    excuse_far_loss(q->point->x[i] > 0 ? &walks.ahead : &walks.back, q->point->x[i] > 0 ? walks.back : walks.ahead);
    bool one_sided = nd_never_rose(walks.ahead) != nd_never_rose(walks.back);
    nd_walk closed = nd_never_rose(walks.ahead) ? walks.back : walks.ahead;
    /* Beyond a kink a term may simply have died. Only a value of 0 shows that none is left to matter. */
    bool is_half_ridge = closed.end == ND_AT_BOUND || (closed.end == ND_SHARP && q->point->value == 0);
    double sharp_reach = nd_max(abrupt_reach(walks.ahead), abrupt_reach(walks.back));
    double gentle_reach = nd_max(walks.ahead.end == ND_GENTLE ? walks.ahead.reach : 0,
                                 walks.back.end == ND_GENTLE ? walks.back.reach : 0);
    /* Followers that differences could not settle make a first rise look like a spike. */
    bool is_spike = either_ends(walks, ND_SPIKE), doubts_spike = q->point->differenced && p->frame->rank > 0;
    bool has_ends = is_ridge_with_ends(p, i, walks);
    if (is_spike && !doubts_spike) {
        p->failure = nd_because(q, ND_DIVERGED, ND_RUNAWAY);
    } else if (is_spike || either_ends(walks, ND_LOST)) {
        p->failure = nd_because(q, ND_STALLED, ND_STILL_SLOPING);
    } else if (one_sided && !is_half_ridge && either_ends(walks, ND_ENDLESS)) {
        mark_unbounded(p, i);
    } else if (one_sided ? !is_half_ridge : either_ends(walks, ND_CREEPS) && !has_ends) {
        nd_mark_moved(p, ND_ON_PLATEAU, ND_KEEPS_PACE);
        q->verdict->marks[i] |= ND_ON_PLATEAU;
    } else if (has_ends || nd_never_rose(walks.ahead) || nd_never_rose(walks.back) ||
               (sharp_reach > ND_FIRST_PROBE * q->problem->tolerance && gentle_reach == 0)) {
        judge_ridge(p, i, walks);
    } else {
        judge_enclosed(p, i, walks);
    }
    if (!(q->verdict->marks[i] & ND_NO_EFFECT))
        p->flat[p->flat_count++] = i;
}
