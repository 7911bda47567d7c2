/* The variables that Newton's model does not settle. Each gets a profile: it is moved both ways while the settled
 * ones are minimised over, and joins them if f rises on both sides. */
#include "linalg/dense.h"
#include "verdict/dense.h"

enum { MOST_PROMOTIONS = 24, COMBINATIONS = 4, MOST_CONE_SEARCHES = 32, CONE_STEPS = 200, MANY = 200 };
/* Level over this share of a variable's size is a flat stretch, and no longer mere rounding. */
static const double WIDE = 0.03;

typedef struct {
    nd_dense_inquiry *dense;
    nd_inquiry *inquiry;
    bool *settled;
    size_t *weak, count;
    double *direction, *room;
    nd_status fall; /* RUNNING until a lower point is found */
    nd_walk up, down;
} profiler;

/* False on finding a fall. */
static bool walk_both_ways(profiler *p, bool relaxed)
{
    nd_curvature *curvature = &p->dense->curvature;
    size_t count = relaxed ? curvature->rank : 0;
    double sign = nd_dot(p->inquiry->n, p->direction, p->inquiry->point->gradient) > 0 ? -1 : 1;
    p->down = nd_walk_along(p->inquiry, p->direction, sign, curvature, count);
    p->up = p->down.outcome == ND_FALLS ? p->down : nd_walk_along(p->inquiry, p->direction, -sign, curvature, count);
    p->fall = p->up.outcome == ND_FALLS ? p->up.fall : ND_RUNNING;
    return !p->fall;
}

/* In a corner, the way down may be none of the scaled Hessian's axes. This is power iteration towards the lowest
 * curvature among the moves that the bounds allow, from axis k. True if it ends on a negative one. */
static bool search_cone(profiler *p, const double *axes, const double *values, const double *units, size_t k,
                        double sign)
{
    const nd_inquiry *q = p->inquiry;
    size_t n = q->n;
    double *v = p->direction, *along = p->room, curvature = 0;
    nd_step(n, axes + k * n, sign - 1, axes + k * n, v);
    for (int steps = 0; steps <= CONE_STEPS; steps++) {
        for (size_t i = 0; i < n; i++)
            if (nd_blocked(q->problem, i, q->point->x[i], v[i], q->problem->tolerance * q->scale[i]))
                v[i] = 0;
        nd_scale(n, 1 / nd_norm(n, v), v);
        nd_apply_transposed(n, n, axes, v, along);
        curvature = 0;
        for (size_t j = 0; j < n; j++) {
            curvature += values[j] * along[j] * along[j];
            along[j] *= nd_max(values[n - 1], 1) - values[j];
        }
        if (!(curvature > -1e-8) || steps == CONE_STEPS)
            break;
        nd_apply(n, n, axes, along, v);
    }
    for (size_t i = 0; i < n; i++)
        v[i] *= units[i];
    return curvature < 0;
}

static void follow_negative_curvature(profiler *p)
{
    nd_inquiry *q = p->inquiry;
    const double *hessian = p->dense->hessian;
    size_t n = q->n;
    double *axes = nd_scratch_doubles(&p->dense->scratch, n * n), *units = p->dense->step, *values = p->dense->work;
    if (!nd_have_memory(q->f->budget, &p->dense->scratch))
        return;
    for (size_t i = 0; i < n; i++) {
        double largest = 0;
        for (size_t j = 0; j < n; j++)
            largest = nd_max(largest, fabs(hessian[i + j * n]) * q->scale[j] / q->scale[i]);
        units[i] = q->free[i] && largest > 0 ? 1 / sqrt(nd_max(fabs(hessian[i + i * n]), 1e-8 * largest)) : 0;
    }
    for (size_t j = 0; j < n; j++)
        for (size_t i = 0; i < n; i++)
            axes[i + j * n] = hessian[i + j * n] * units[i] * units[j];
    if (!nd_eigen(n, axes, values) || values[0] >= -p->dense->precision)
        return;
    for (size_t i = 0; i < n; i++)
        p->direction[i] = axes[i] * units[i];
    if (nd_normalise(q, p->direction))
        walk_both_ways(p, false);
    for (size_t k = 0; q->problem->lower && k < 2 * n && k < MOST_CONE_SEARCHES && !p->fall; k++)
        if (search_cone(p, axes, values, units, k / 2, k % 2 ? -1 : 1) && nd_normalise(q, p->direction))
            walk_both_ways(p, false);
}

/* Marks the variables of the direction, and the settled ones that would follow it. */
static void mark_along(const profiler *p, uint8_t mark)
{
    const nd_inquiry *q = p->inquiry;
    const nd_dense_inquiry *d = p->dense;
    size_t n = q->n;
    nd_apply(n, n, d->hessian, p->direction, d->work);
    nd_newton_step(&d->curvature, d->curvature.rank, d->work, d->work);
    nd_step(n, d->work, 1, p->direction, d->work);
    double largest_effect = 0, largest_share = 0;
    for (size_t i = 0; i < n; i++) {
        largest_effect = nd_max(largest_effect, fabs(p->direction[i]) * sqrt(fabs(d->hessian[i + i * n])));
        largest_share = nd_max(largest_share, fabs(p->direction[i]) / nd_typical_size(q->problem, i, q->point->x[i]));
    }
    for (size_t i = 0; i < n; i++) {
        double move = fabs(d->work[i]), share = move / nd_typical_size(q->problem, i, q->point->x[i]);
        bool follows = mark == ND_ON_RIDGE ? move * sqrt(fabs(d->hessian[i + i * n])) > 1e-5 * largest_effect &&
                                                 share > 1e-7 * largest_share
                                           : share > 0.01 * largest_share;
        if (follows || (mark == ND_ON_RIDGE && p->direction[i] != 0))
            q->verdict->marks[i] |= mark;
    }
}

static bool is_logarithmic(const nd_inquiry *q, size_t i)
{
    return q->problem->logarithmic && q->problem->logarithmic[i];
}

static bool has_run_off(const nd_inquiry *q, size_t i)
{
    double x = q->point->x[i], start = q->problem->start[i];
    return is_logarithmic(q, i) ? fabs(x - start) > 16 : fabs(x) > 1e6 * nd_max(fabs(start), 1);
}

/* Far out along a ray, as in separation, f is level along no single variable but along the way that the search came,
 * or the way from the origin. */
static void follow_ray(profiler *p, const double *from)
{
    nd_inquiry *q = p->inquiry;
    bool logarithmic = true;
    nd_fill(q->n, 0, p->direction);
    for (size_t k = 0; k < p->count; k++) {
        size_t i = p->weak[k];
        p->direction[i] = q->point->x[i] - (from ? from[i] : 0);
        logarithmic &= is_logarithmic(q, i);
    }
    if (!logarithmic && nd_normalise(q, p->direction) && walk_both_ways(p, true) && p->up.outcome != p->down.outcome &&
        nd_walk_along(q, p->direction, 1, &p->dense->curvature, p->dense->curvature.rank).outcome == ND_LEVEL)
        mark_along(p, ND_UNBOUNDED);
}

static void judge_level(profiler *p, size_t i)
{
    nd_inquiry *q = p->inquiry;
    if (!walk_both_ways(p, false))
        return;
    if (p->up.outcome != ND_LEVEL || p->down.outcome != ND_LEVEL) {
        mark_along(p, has_run_off(q, i) ? ND_UNBOUNDED : ND_ON_RIDGE);
        return;
    }
    nd_walk far = nd_scan_far(q, i);
    p->fall = far.outcome == ND_FALLS ? far.fall : ND_RUNNING;
    bool travelled = fabs(q->point->x[i]) > 10 * nd_typical_size(q->problem, i, 0);
    q->verdict->marks[i] |= far.outcome == ND_LEVEL ? ND_NO_EFFECT : travelled ? ND_UNBOUNDED : ND_ON_PLATEAU;
}

/* f rose on both sides. True if that pins the variable down. */
static bool judge_enclosed(profiler *p, size_t i)
{
    nd_inquiry *q = p->inquiry;
    nd_dense_inquiry *d = p->dense;
    double tolerance = q->problem->tolerance, error = d->error[i];
    double level = nd_max(p->up.reach, p->down.reach) * q->scale[i] / nd_size_for_errors(q, i);
    const nd_walk *wider = p->up.reach > p->down.reach ? &p->up : &p->down;
    double alone = d->hessian[i + i * q->n] * pow(wider->reach * q->scale[i], 2);
    bool real = wider->abrupt || (level > WIDE && alone > 1e6 * q->verdict->noise); /* the stretch is not just noise */
    if (level > ND_FIRST_PROBE * tolerance && real && !(level < WIDE && error <= tolerance)) {
        mark_along(p, has_run_off(q, i) && level > WIDE ? ND_UNBOUNDED : ND_ON_RIDGE);
        return false;
    }
    error = level == 0 ? nd_min(error, tolerance) : nd_min(error, level);
    q->verdict->marks[i] |= error > tolerance ? ND_VAGUE : 0;
    q->verdict->accuracy = nd_max(q->verdict->accuracy, error);
    return true;
}

static void settle(profiler *p, size_t i)
{
    nd_dense_inquiry *d = p->dense;
    size_t n = p->inquiry->n;
    double seen = nd_min(p->up.curvature, p->down.curvature) / (p->direction[i] * p->direction[i]);
    if (!isfinite(d->error[i]) && isfinite(seen))
        d->hessian[i + i * n] = fabs(d->hessian[i + i * n]) + seen;
    p->settled[i] = true;
    nd_curvature_factor(&d->curvature, d->hessian, NULL, d->precision, p->settled);
}

static void profile(profiler *p, size_t i)
{
    nd_inquiry *q = p->inquiry;
    nd_fill(q->n, 0, p->direction);
    p->direction[i] = q->scale[i];
    if (!walk_both_ways(p, true))
        return;
    if (p->up.outcome == ND_RISES && p->down.outcome == ND_RISES) {
        if (judge_enclosed(p, i) && p->count <= MOST_PROMOTIONS)
            settle(p, i);
    } else if (p->up.outcome == p->down.outcome) {
        judge_level(p, i);
    } else {
        /* On a log scale, the ridge a + b = 1 is level for ever on one side, though far from the domain's edge. */
        double inward = p->up.outcome == ND_RISES ? p->up.reach : p->down.reach;
        bool compensated = p->dense->hessian[i + i * q->n] > 1e8 * q->verdict->noise;
        mark_along(p, is_logarithmic(q, i) && !has_run_off(q, i) && inward > 1e-3 && compensated ? ND_ON_RIDGE
                                                                                                 : ND_UNBOUNDED);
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
        walk_both_ways(p, true);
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

nd_status nd_judge_weak(nd_dense_inquiry *d, size_t strong)
{
    nd_inquiry *q = d->inquiry;
    nd_curvature *curvature = &d->curvature;
    profiler p = {.dense = d, .inquiry = q, .count = curvature->included - strong};
    p.settled = nd_scratch_take(&d->scratch, q->n, sizeof *p.settled);
    p.weak = nd_scratch_take(&d->scratch, p.count, sizeof *p.weak);
    p.direction = nd_scratch_doubles(&d->scratch, q->n);
    p.room = nd_scratch_doubles(&d->scratch, q->n);
    if (!nd_have_memory(q->f->budget, &d->scratch))
        return ND_NO_MEMORY;
    memcpy(p.weak, curvature->order + strong, p.count * sizeof *p.weak);
    for (size_t k = 0; k < strong; k++)
        p.settled[curvature->order[k]] = true;
    if (curvature->rank < curvature->included)
        follow_negative_curvature(&p);
    curvature->rank = strong;

    for (uint64_t seed = 0; p.count > 1 && seed < COMBINATIONS && !p.fall; seed++)
        try_combination(&p, seed);
    for (int ray = 0; p.count > 1 && ray < 2 && !p.fall; ray++)
        follow_ray(&p, ray ? q->problem->start : NULL);
    for (size_t k = 0; k < p.count && !p.fall && !nd_stopped(q->f); k++) {
        /* Among many variables a profile is dear, and more of them could only name more culprits. */
        if (q->n > MANY && k >= COMBINATIONS && conclude(q) != ND_CONVERGED)
            break;
        profile(&p, p.weak[k]);
    }
    return p.fall ? p.fall : conclude(q);
}
