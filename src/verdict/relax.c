#include "verdict/relax.h"

#include "linalg/dense.h"
#include "solve/line_search.h"
#include "solve/method.h"
#include "verdict/refine.h"

enum { MOST_STEPS = 40, MOST_NEW_FRAMES = 3 };
/* What is left to gain must be this share of the change being measured, twice in a row, or of the signal. */
static const double OF_CHANGE = 1e-5, OF_SIGNAL = 1. / 256;
/* Where no step gains any more, this share will do, and so does a kink. */
static const double NEARLY_SETTLED = 0.1;
/* A frame is stale once a variable has moved by this share of its size. */
static const double STALE_MOVE = 0.1;
/* A fairly exact search, since there are few steps in which to learn the curvature. */
static const double WOLFE_CURVATURE = 0.5;

void nd_relaxer_init(nd_relaxer *r, nd_inquiry *q, const nd_frame *frame, nd_scratch *scratch)
{
    size_t n = q->n;
    *r = (nd_relaxer){.inquiry = q,
                      .frame = frame,
                      .scratch = scratch,
                      .relaxed = nd_scratch_take(scratch, n, sizeof(bool)),
                      .include = nd_scratch_take(scratch, n, sizeof(bool)),
                      .next = nd_new_point(scratch, n)};
    double **vectors[] = {&r->u, &r->last_u, &r->s, &r->step, &r->sizes};
    for (size_t k = 0; k < sizeof vectors / sizeof *vectors; k++)
        *vectors[k] = nd_scratch_doubles(scratch, n);
    for (size_t k = 0; r->relaxed && k < frame->rank; k++)
        r->relaxed[frame->order[k]] = true;
}

void nd_relaxer_exchange(nd_relaxer *r, size_t released, size_t held)
{
    r->relaxed[released] = true;
    r->relaxed[held] = false;
    r->frame = NULL;
}

static bool is_pressed(const nd_inquiry *q, const nd_point *at, size_t i)
{
    return nd_blocked(q->problem, i, at->x[i], -at->gradient[i], 0);
}

static bool is_stale(const nd_relaxer *r, const nd_point *at)
{
    const nd_inquiry *q = r->inquiry;
    for (size_t i = 0; i < q->n; i++) {
        double x = r->frame->at.x[i], size = nd_is_logarithmic(q->problem, i) ? 1 : nd_min(fabs(x), q->scale[i]);
        if (fabs(at->x[i] - x) > STALE_MOVE * nd_max(size, x == q->point->x[i] ? q->scale[i] : 0))
            return true;
    }
    for (size_t k = 0; k < r->frame->rank; k++)
        if (is_pressed(q, at, r->frame->order[k]))
            return true;
    return false;
}

static bool renew_frame(nd_relaxer *r, nd_point *at)
{
    nd_inquiry *q = r->inquiry;
    nd_frame *own = &r->own;
    if (!own->f)
        nd_frame_init(own, q->f, r->scratch);
    r->frame = NULL;
    if (!nd_have_memory(q->f->budget, r->scratch) || !nd_frame_measure(own, at))
        return false;
    for (size_t i = 0; i < q->n; i++) {
        r->include[i] = r->relaxed[i] && !is_pressed(q, at, i);
        r->sizes[i] = nd_max(fabs(at->x[i]), q->scale[i]);
    }
    own->noise = q->verdict->noise;
    nd_frame_factor(own, r->include, r->sizes);
    nd_frame_complete(own);
    nd_frame_correct_gradient(own, at);
    r->frame = own;
    return true;
}

/* BFGS in the frame's coordinates. False where it did not settle. */
static bool descend(nd_relaxer *r, const nd_evaluator *f, nd_point *at, double level, double signal, double grain)
{
    const nd_frame *frame = r->frame;
    size_t n = frame->n, k = frame->rank;
    bool informed = false;
    nd_whiten(frame, at->gradient, r->u);
    for (int steps = 0, settled = 0; steps < MOST_STEPS; steps++) {
        if (informed)
            nd_apply(k, k, r->inverse, r->u, r->s);
        else
            nd_copy(k, r->u, r->s);
        nd_scale(k, -1, r->s);
        double gain = -nd_dot(k, r->s, r->u) / 2, t = 1;
        settled = gain <= OF_CHANGE * fabs(at->value - level) ? settled + 1 : 0;
        if (gain <= nd_max(OF_SIGNAL * signal, grain) || settled == 2)
            return true;
        nd_unwhiten(frame, r->s, r->step);
        if (!nd_line_search(f, at, r->step, WOLFE_CURVATURE, &t, &r->next))
            return r->inquiry->at_kink || gain <= NEARLY_SETTLED * fabs(at->value - level) + signal;
        nd_copy_point(n, &r->next, at);
        nd_frame_correct_gradient(frame, at);
        if (frame->sparse) /* a new frame is cheaper than a whole matrix of updates */
            continue;
        if (!r->inverse)
            r->inverse = nd_scratch_doubles(r->scratch, n * n);
        if (!nd_have_memory(f->budget, r->scratch))
            break;
        for (size_t i = 0; !informed && i < k * k; i++)
            r->inverse[i] = i % (k + 1) == 0;
        informed = true;
        nd_scale(k, t, r->s);
        nd_copy(k, r->u, r->last_u);
        nd_whiten(frame, at->gradient, r->u);
        nd_step(k, r->u, -1, r->last_u, r->last_u);
        nd_bfgs_update(k, r->inverse, r->s, r->last_u, r->step);
    }
    return false;
}

bool nd_relax(nd_relaxer *r, nd_point *at, double level, double signal, double grain)
{
    nd_evaluator f = nd_with_accuracy(r->inquiry->f, ND_FOR_SEARCH);
    nd_evaluate(&f, at);
    if (!nd_point_is_finite(f.problem->n, at))
        return true;
    /* A bound may let go along the way, as of an amplitude of 0 whose peak has moved onto the data. */
    for (size_t i = 0; i < f.problem->n; i++)
        if (!r->inquiry->free[i] && !r->relaxed[i] && at->gradient[i] != 0 && !is_pressed(r->inquiry, at, i)) {
            r->relaxed[i] = true;
            r->frame = NULL;
        }
    if (r->frame)
        nd_frame_correct_gradient(r->frame, at);
    for (int frames = 0; r->frame || renew_frame(r, at); frames++) {
        bool settled = descend(r, &f, at, level, signal, grain);
        if (at->value <= level + signal + ND_SIGNAL * grain || (settled && !is_stale(r, at)))
            return true;
        if (frames == MOST_NEW_FRAMES)
            return settled;
        r->frame = NULL;
    }
    return false;
}
