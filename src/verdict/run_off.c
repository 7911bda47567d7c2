#include "verdict/run_off.h"

#include <float.h>

/* A variable that runs off is sent this many times its size ahead, which no ridge of the others makes up for. */
static const double OUT_OF_REACH = 1 / DBL_EPSILON;

/* A ridge is level without end, so an inner edge shows a plateau, whatever the way out met. */
static void judge_ray(nd_profiler *p, nd_walk outward, nd_walk inward)
{
    if (!p->failure && outward.end == ND_ENDLESS && nd_ends_a_plateau(inward))
        nd_mark_moved(p, ND_UNBOUNDED, ND_KEEPS_PACE);
    else if (!p->failure && inward.end == ND_CREEPS && inward.reach > ND_WIDE)
        nd_mark_moved(p, ND_ON_PLATEAU, ND_KEEPS_PACE);
}

void nd_scale_together(nd_profiler *p, size_t except)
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
    nd_walks walks = nd_profile_both_ways(p, driver, p->along);
    judge_ray(p, x[driver] > 0 ? walks.ahead : walks.back, x[driver] > 0 ? walks.back : walks.ahead);
}

void nd_retrace_search(nd_profiler *p)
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
        nd_walks walks = nd_profile_both_ways(p, ND_NO_DRIVER, NULL);
        judge_ray(p, walks.ahead, walks.back);
    }
}

/* Whether a variable may be far out on a tail of its own: its own Newton step goes on, or it no longer curves f. */
static bool runs_off(const nd_profiler *p, size_t i)
{
    const nd_inquiry *q = p->inquiry;
    double root = p->frame->roots[i], way = q->point->x[i] - q->problem->start[i], tolerance = q->problem->tolerance;
    return q->free[i] && !nd_is_logarithmic(q->problem, i) && way != 0 &&
           (fabs(q->point->gradient[i]) > root * root * tolerance * q->scale[i] ||
            pow(root * way, 2) < tolerance * q->height);
}

/* Profiles the weak variables that run off, or the others. False unless each gets just that mark, and its followers
 * none but that of a ridge. */
static bool profiles_show(nd_profiler *p, const bool *running, bool of_runners, uint8_t mark)
{
    nd_inquiry *q = p->inquiry;
    size_t certified = p->frame->rank;
    for (size_t k = 0; k < p->count; k++) {
        size_t i = p->weak[k];
        if (running[i] != of_runners)
            continue;
        nd_profile(p, i);
        if (p->failure || p->drags || q->verdict->marks[i] != mark || nd_stopped(q->f))
            return false;
    }
    for (size_t k = 0; k < certified; k++)
        if (q->verdict->marks[p->frame->order[k]] & ~ND_ON_RIDGE)
            return false;
    return true;
}

static bool others_are_redundant(nd_profiler *p, const bool *running, double *x)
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

bool nd_is_ridge_beside_runners(nd_profiler *p)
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
    if (runners > 0 && runners < p->count && p->count <= ND_MOST_CULPRITS && isnan(q->verdict->better.value)) {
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
