/* The variables that the certificate does not cover: the order in which they are walked, and what follows from it. */
#include <float.h>

#include "verdict/run_off.h"
#include "verdict/tests.h"

/* Random mixes of weak variables to try, and sets of all but one. */
enum { COMBINATIONS = 4, MOST_EXCEPTIONS = 4 };
/* Beyond this size, overflow rather than the function decides what a walk meets. */
static const double NEAR_OVERFLOW = 1e280;

/* A saddle such as x y z is level along every axis. An odd seed mirrors the direction before it in one axis. */
static void try_combination(nd_profiler *p, uint64_t seed)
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
static void set_aside_unused(nd_profiler *p)
{
    const nd_inquiry *q = p->inquiry;
    size_t idle = 0, kept = 0;
    for (size_t k = 0; k < p->count; k++) {
        size_t i = p->weak[k];
        if (q->point->gradient[i] == 0 && !nd_frame_curves_in(p->frame, i))
            p->flat[idle++] = i;
    }
    if (idle > 1)
        nd_judge_idle(p, p->flat, idle);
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
static void retreat_from_noise(nd_profiler *p)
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
static bool rest_holds(const nd_profiler *p, size_t certified)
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

static nd_status judge(nd_profiler *p)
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
    if (!p->failure && nd_is_ridge_beside_runners(p))
        return nd_because(q, ND_NO_FINITE_OPTIMUM, rest_holds(p, certified) ? ND_REST_HOLDS : ND_NO_CAUSE);
    if (p->count > 1 && !p->failure)
        nd_scale_together(p, p->count);
    if (p->count > 1 && !p->failure)
        nd_retrace_search(p);
    for (size_t k = 0, culprits = 0; k < p->count && culprits < ND_MOST_CULPRITS && !p->failure && !nd_stopped(q->f);
         k++) {
        nd_profile(p, p->weak[k]);
        culprits += conclude(q) != ND_CONVERGED;
    }
    for (size_t k = 0;
         p->count > 2 && k < p->count && k < MOST_EXCEPTIONS && !p->failure && conclude(q) == ND_CONVERGED; k++)
        nd_scale_together(p, k);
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
    nd_profiler p = {.inquiry = q,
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
