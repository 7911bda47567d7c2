/* The variables that the certificate does not cover. Each gets a profile: it is moved both ways while the settled
 * ones are minimised over, and joins them if f rises on both sides. */
#include <float.h>

#include "verdict/refine.h"
#include "verdict/scan.h"
#include "verdict/tests.h"
#include "verdict/walk.h"

/* Each variable that joins the settled ones makes every later walk dearer. */
enum { MOST_PROMOTIONS = 24 };
/* The followers of a ridge that get a walk of their own; the frame has the strongest first. */
enum { MOST_SHRUNK = 2 };
/* Random mixes of weak variables to try, and sets of all but one; and, once the point has failed, further profiles that
 * only name culprits. */
enum { COMBINATIONS = 4, MOST_EXCEPTIONS = 4, MOST_CULPRITS = 24 };
/* A follower belongs to a ridge if it moved this many times as far as noise lets it stray. */
static const double BEYOND_STRAYING = 30;
/* It goes to infinity with the driver if it moved this share as far, for its size. */
static const double KEEPS_PACE = 0.01;
/* Powers of an uncentred variable lose their curvature by equal factors. Past this amplification, the next of them
 * would look like a ridge. */
static const double AMBIGUOUS_AMPLIFICATION = 3e6;
/* A variable matters at its own size if doubling it changes the value by this share. */
static const double MATTERS = 1e-3;
/* Beyond this size, overflow rather than the function decides what a walk meets. */
static const double NEAR_OVERFLOW = 1e280;
/* A walk has gone far at this many times the scale. */
static const double FAR_REACH = 1e4;
/* The rounding of x matters once it makes this share of the noise; and a follower, once it moves by the second share
 * of the tolerance. */
static const double GRAINY = 0.01, OF_TOLERANCE = 0.1;
/* A ridge with two ends spans this many times the driver's size, and the driver alone would change the value by the
 * second times its own size over that way. */
static const double LONG_FLOOR = 30, STEEP_WALLS = 1e3;
/* A variable that runs off is sent this many times its size ahead, which no ridge of the others makes up for. */
static const double OUT_OF_REACH = 1 / DBL_EPSILON;

typedef struct {
    nd_inquiry *inquiry;
    nd_frame *frame;
    const double *errors;
    size_t *weak, count;
    size_t *flat, flat_count; /* those that are not pinned down, or only by a higher power */
    double *direction, *moved, *spread;
    bool *along;
    nd_point clearest;
    bool drags;        /* a variable that grows without limit takes others along, if only slowly */
    nd_status failure; /* ND_RUNNING until a lower point is found, or a walk fails */
} profiler;

static nd_walks walk_both_ways(profiler *p, size_t driver, const bool *along)
{
    nd_fill(p->inquiry->n, 0, p->moved);
    nd_walks walks = nd_walk_both_ways(
        p->inquiry, (nd_route){p->direction, driver, p->frame, false, along, p->moved, &p->clearest, NULL});
    p->failure = walks.fall;
    return walks;
}

static double relative_move(const profiler *p, size_t i)
{
    const nd_inquiry *q = p->inquiry;
    return fabs(p->moved[i]) / (nd_is_logarithmic(q->problem, i) ? 1 : nd_max(fabs(q->point->x[i]), q->scale[i]));
}

/* Marks the variables that moved along the last walk, by at least `share` of the most. Returns their number. */
static size_t mark_moved(profiler *p, uint8_t mark, double share)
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

static void judge_idle(profiler *p, const size_t *variables, size_t count)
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

static bool ends_a_plateau(nd_walk walk)
{
    return walk.end == ND_CREEPS || (walk.end == ND_GENTLE && walk.reach > ND_WIDE);
}

/* Strides in the driver can leap over the place where a follower passes zero, as for two huge terms that cancel. So
 * the followers that moved most lead the way there, and a ridge must be level on that way too. */
static void shrink_followers(profiler *p, size_t driver, bool has_ends)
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
        if (ends_a_plateau(walk) && !has_ends) {
            q->verdict->marks[i] |= ND_ON_PLATEAU;
            q->verdict->marks[driver] |= ND_ON_PLATEAU;
        }
    }
}

/* Whether f stayed level for a variable that nothing had to make up for, although the move was long enough to tell. */
static bool is_idle(const profiler *p, size_t i, nd_walks walks)
{
    nd_inquiry *q = p->inquiry;
    bool ahead = nd_never_rose(walks.ahead), back = nd_never_rose(walks.back);
    double own_effect = p->frame->roots[i] * q->scale[i] * nd_max(walks.ahead.reach, walks.back.reach);
    return (ahead && back) || ((ahead || walks.ahead.end == ND_AT_BOUND) && (back || walks.back.end == ND_AT_BOUND) &&
                               own_effect * own_effect <= nd_signal(q));
}

static bool is_ambiguous(const profiler *p)
{
    return nd_frame_amplification(p->frame) > AMBIGUOUS_AMPLIFICATION && !p->inquiry->smoothed;
}

static void judge_ridge(profiler *p, size_t i, nd_walks walks)
{
    nd_inquiry *q = p->inquiry;
    uint8_t *marks = q->verdict->marks, before = marks[i];
    bool alone = mark_moved(p, ND_ON_RIDGE, OF_TOLERANCE * q->problem->tolerance) <= 1;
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
        judge_idle(p, &i, 1);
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
static void judge_enclosed(profiler *p, size_t i, nd_walks walks)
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
static void shrink_scale_to_size(profiler *p, size_t i)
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
static void look_over_stairs(profiler *p, nd_walks walks)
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
static bool is_ridge_with_ends(profiler *p, size_t i, nd_walks walks)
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

static void mark_unbounded(profiler *p, size_t i)
{
    p->drags |= !nd_is_logarithmic(p->inquiry->problem, i) && mark_moved(p, 0, 0) > 1;
    mark_moved(p, ND_UNBOUNDED, KEEPS_PACE);
    p->inquiry->verdict->marks[i] |= ND_UNBOUNDED;
}

static void profile(profiler *p, size_t i)
{
    nd_inquiry *q = p->inquiry;
    shrink_scale_to_size(p, i);
    nd_frame_profile(p->frame, i, q->scale[i], p->direction);
    nd_walks walks = walk_both_ways(p, i, NULL);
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
        mark_moved(p, ND_ON_PLATEAU, KEEPS_PACE);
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

/* A ridge is level without end, so an inner edge shows a plateau, whatever the way out met. */
static void judge_ray(profiler *p, nd_walk outward, nd_walk inward)
{
    if (!p->failure && outward.end == ND_ENDLESS && ends_a_plateau(inward))
        mark_moved(p, ND_UNBOUNDED, KEEPS_PACE);
    else if (!p->failure && inward.end == ND_CREEPS && inward.reach > ND_WIDE)
        mark_moved(p, ND_ON_PLATEAU, KEEPS_PACE);
}

/* Far out, as in separation or for a peak far wider than the data, no single variable need show the way back.
 * Shrinking them together does; though not if one, `except`, is the amplitude of what the others would show. */
static void scale_together(profiler *p, size_t except)
{
    nd_inquiry *q = p->inquiry;
    const double *x = q->point->x;
    size_t driver = ND_NO_DRIVER;
    for (size_t k = 0; k < p->count; k++) {
        size_t i = p->weak[k];
        p->along[i] = k != except;
        if (p->along[i] && !nd_is_logarithmic(q->problem, i) && fabs(x[i]) > q->scale[i] / 2)
            driver = i;
    }
    if (driver == ND_NO_DRIVER)
        return;
    nd_fill(q->n, 0, p->direction);
    p->direction[driver] = q->scale[driver];
    nd_walks walks = walk_both_ways(p, driver, p->along);
    judge_ray(p, x[driver] > 0 ? walks.ahead : walks.back, x[driver] > 0 ? walks.back : walks.ahead);
}

/* So may the way that the search came. */
static void retrace_search(profiler *p)
{
    nd_inquiry *q = p->inquiry;
    bool logarithmic = true;
    nd_fill(q->n, 0, p->direction);
    for (size_t k = 0; k < p->count; k++) {
        size_t i = p->weak[k];
        p->direction[i] = q->point->x[i] - q->problem->start[i];
        logarithmic &= nd_is_logarithmic(q->problem, i);
    }
    if (!logarithmic && nd_normalise(q, p->direction)) {
        nd_walks walks = walk_both_ways(p, ND_NO_DRIVER, NULL);
        judge_ray(p, walks.ahead, walks.back);
    }
}

/* A saddle such as x y z is level along every axis. An odd seed mirrors the direction before it in one axis. */
static void try_combination(profiler *p, uint64_t seed)
{
    nd_inquiry *q = p->inquiry;
    nd_fill(q->n, 0, p->direction);
    for (size_t k = 0; k < p->count; k++)
        p->direction[p->weak[k]] = q->scale[p->weak[k]] * nd_probe_entry(seed / 2, k) * (seed % 2 && k == 0 ? -1 : 1);
    if (nd_normalise(q, p->direction))
        p->failure =
            nd_walk_both_ways(q, (nd_route){p->direction, ND_NO_DRIVER, p->frame, .only_for_falls = true}).fall;
}

/* Variables without slope or curvature, such as the effects of empty groups, are first tried all together. */
static void set_aside_unused(profiler *p)
{
    const nd_inquiry *q = p->inquiry;
    size_t idle = 0, kept = 0;
    for (size_t k = 0; k < p->count; k++) {
        size_t i = p->weak[k];
        if (q->point->gradient[i] == 0 && !nd_frame_curves_in(p->frame, i))
            p->flat[idle++] = i;
    }
    if (idle > 1)
        judge_idle(p, p->flat, idle);
    for (size_t k = 0; k < p->count; k++)
        if (!(q->verdict->marks[p->weak[k]] & ND_NO_EFFECT))
            p->weak[kept++] = p->weak[k];
    p->count = kept;
}

static nd_status conclude(const nd_inquiry *q)
{
    uint8_t any = 0, all = ND_NO_EFFECT;
    for (size_t i = 0; i < q->n; i++) {
        any |= q->verdict->marks[i];
        all &= q->verdict->marks[i];
    }
    return any & ND_UNBOUNDED ? ND_NO_FINITE_OPTIMUM : all || any & ND_ON_PLATEAU ? ND_FLAT : ND_CONVERGED;
}

/* Far out, the value may be all rounding. The least noisy point of the level stretch speaks for it better. */
static void retreat_from_noise(profiler *p)
{
    nd_inquiry *q = p->inquiry;
    if (isnan(p->clearest.value) || isfinite(q->reach))
        return;
    nd_evaluate(q->f, &p->clearest);
    if (nd_point_is_finite(q->n, &p->clearest)) {
        nd_copy_point(q->n, &p->clearest, q->point);
        q->noise_measured = false;
        q->least_noise = DBL_EPSILON * fabs(q->point->value);
        nd_signal(q);
    }
}

/* Whether the certified variables stay where they are, but for ridges, and every weak one is accounted for. */
static bool rest_holds(const profiler *p, size_t certified)
{
    const uint8_t *marks = p->inquiry->verdict->marks;
    for (size_t k = 0; k < p->frame->included; k++) {
        uint8_t mark = marks[p->frame->order[k]];
        if (k < certified ? mark & ~ND_ON_RIDGE
                          : mark != ND_UNBOUNDED && mark != ND_NO_EFFECT && mark != (ND_ON_RIDGE | ND_REDUNDANT))
            return false;
    }
    return !p->drags;
}

/* Whether a variable may be far out on a tail of its own: its own Newton step goes on, or it no longer curves f. */
static bool runs_off(const profiler *p, size_t i)
{
    const nd_inquiry *q = p->inquiry;
    double root = p->frame->roots[i], way = q->point->x[i] - q->problem->start[i], tolerance = q->problem->tolerance;
    return q->free[i] && !nd_is_logarithmic(q->problem, i) && way != 0 &&
           (fabs(q->point->gradient[i]) > root * root * tolerance * q->scale[i] ||
            pow(root * way, 2) < tolerance * q->height);
}

/* Profiles the weak variables that run off, or the others. False unless each gets just that mark, and its followers
 * none but that of a ridge. */
static bool profiles_show(profiler *p, const bool *running, bool of_runners, uint8_t mark)
{
    nd_inquiry *q = p->inquiry;
    size_t certified = p->frame->rank;
    for (size_t k = 0; k < p->count; k++) {
        size_t i = p->weak[k];
        if (running[i] != of_runners)
            continue;
        profile(p, i);
        if (p->failure || p->drags || q->verdict->marks[i] != mark || nd_stopped(q->f))
            return false;
    }
    for (size_t k = 0; k < certified; k++)
        if (q->verdict->marks[p->frame->order[k]] & ~ND_ON_RIDGE)
            return false;
    return true;
}

static bool others_are_redundant(profiler *p, const bool *running, double *x)
{
    nd_inquiry *q = p->inquiry;
    nd_copy(q->n, q->point->x, x);
    for (size_t i = 0; i < q->n; i++) {
        double way = x[i] - q->problem->start[i], slope = q->point->gradient[i];
        q->point->x[i] += running[i] ? OUT_OF_REACH * (slope != 0 ? copysign(way, -slope) : way) : 0;
    }
    nd_clip(q->problem, q->point->x);
    bool are_redundant = fabs(nd_value_at(q->f, q->point->x) - q->point->value) <= nd_signal(q) &&
                         profiles_show(p, running, false, ND_ON_RIDGE | ND_REDUNDANT);
    nd_copy(q->n, x, q->point->x);
    return are_redundant;
}

/* A variable that has run off, such as the strength of an unbeaten team, is held while the others walk. Along a ridge
 * they catch up with it, and so all seem to run off the other way. With it out of reach, the ridge shows.
 * False, with the verdict as it was, unless that accounts for every weak variable. */
static bool is_ridge_beside_runners(profiler *p)
{
    nd_inquiry *q = p->inquiry;
    nd_scratch scratch = {0};
    bool *running = nd_scratch_take(&scratch, q->n, sizeof *running), is_ridge = false;
    uint8_t *marks = nd_scratch_take(&scratch, q->n, 1);
    double *x = nd_scratch_doubles(&scratch, q->n), accuracy = q->verdict->accuracy;
    size_t certified = p->frame->rank, runners = 0;
    if (nd_have_memory(q->f->budget, &scratch)) {
        for (size_t i = 0; i < q->n; i++)
            running[i] = runs_off(p, i);
        for (size_t k = 0; k < certified; k++)
            running[p->frame->order[k]] = false;
        for (size_t k = 0; k < p->count; k++)
            runners += running[p->weak[k]];
    }
    if (runners > 0 && runners < p->count && p->count <= MOST_CULPRITS && isnan(q->verdict->better.value)) {
        memcpy(marks, q->verdict->marks, q->n);
        nd_cause cause = q->verdict->cause;
        is_ridge = profiles_show(p, running, true, ND_UNBOUNDED) && others_are_redundant(p, running, x);
        p->clearest.value = NAN;
        if (!is_ridge) {
            memcpy(q->verdict->marks, marks, q->n);
            q->verdict->cause = cause;
            q->verdict->accuracy = accuracy;
            q->verdict->better.value = NAN;
            nd_frame_truncate(p->frame, certified);
            p->failure = ND_RUNNING;
            p->flat_count = 0;
            p->drags = false;
        }
    }
    nd_scratch_free(&scratch);
    return is_ridge;
}

static nd_status judge(profiler *p)
{
    nd_inquiry *q = p->inquiry;
    size_t certified = p->frame->rank;
    for (size_t i = 0; i < q->n; i++)
        q->verdict->marks[i] |= fabs(q->point->x[i]) > NEAR_OVERFLOW ? ND_UNBOUNDED : 0;
    if (conclude(q) != ND_CONVERGED)
        return conclude(q);
    for (uint64_t seed = 0; p->count > 1 && seed < COMBINATIONS && !p->failure; seed++)
        try_combination(p, seed);
    if (!p->failure)
        set_aside_unused(p);
    if (!p->failure && is_ridge_beside_runners(p))
        return nd_because(q, ND_NO_FINITE_OPTIMUM, rest_holds(p, certified) ? ND_REST_HOLDS : ND_NO_CAUSE);
    if (p->count > 1 && !p->failure)
        scale_together(p, p->count);
    if (p->count > 1 && !p->failure)
        retrace_search(p);
    for (size_t k = 0, culprits = 0; k < p->count && culprits < MOST_CULPRITS && !p->failure && !nd_stopped(q->f);
         k++) {
        profile(p, p->weak[k]);
        culprits += conclude(q) != ND_CONVERGED;
    }
    for (size_t k = 0;
         p->count > 2 && k < p->count && k < MOST_EXCEPTIONS && !p->failure && conclude(q) == ND_CONVERGED; k++)
        scale_together(p, k);
    nd_status status = p->failure ? p->failure : conclude(q);
    if (status == ND_CONVERGED && p->flat_count > 1)
        return nd_search_saddle(q, p->flat, p->flat_count);
    if (status == ND_NO_FINITE_OPTIMUM) {
        retreat_from_noise(p);
        q->verdict->cause = rest_holds(p, certified) ? ND_REST_HOLDS : ND_NO_CAUSE;
    }
    return status;
}

nd_status nd_judge_weak(nd_inquiry *q, nd_frame *frame, const double *errors)
{
    nd_scratch scratch = {0};
    size_t count = frame->included - frame->rank;
    profiler p = {.inquiry = q,
                  .frame = frame,
                  .errors = errors,
                  .count = count,
                  .weak = nd_scratch_take(&scratch, count, sizeof(size_t)),
                  .flat = nd_scratch_take(&scratch, count, sizeof(size_t)),
                  .direction = nd_scratch_doubles(&scratch, q->n),
                  .moved = nd_scratch_doubles(&scratch, q->n),
                  .spread = nd_scratch_doubles(&scratch, q->n),
                  .along = nd_scratch_take(&scratch, q->n, sizeof(bool)),
                  .clearest = nd_new_point(&scratch, q->n)};
    nd_status status = ND_NO_MEMORY;
    if (nd_have_memory(q->f->budget, &scratch)) {
        memcpy(p.weak, frame->order + frame->rank, count * sizeof *p.weak);
        status = judge(&p);
    }
    nd_scratch_free(&scratch);
    return status;
}
