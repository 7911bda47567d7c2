/* In the frame, Newton's model is a round bowl whose lowest point is λ away. If the gradient follows the model on both
 * sides, out to many times λ, then f has a minimum there (after Kantorovich). No units enter, so neither a tiny
 * variable nor a tail that fades away can pass. */
#include <float.h>

#include "verdict/refine.h"
#include "verdict/tests.h"

/* The radius, over λ and over what rounding of x adds to it. */
static const double MARGIN = 30;
/* The share by which the gradient's change, and the rise, may differ from the model's. */
static const double MISFIT = 0.1;
/* The first radius makes a rise of this many signals, so that the values confirm the derivatives; the second
 * still shows. */
static const double VISIBLE_RISE = 1e4, LEAST_RISE = 30;
/* In a curved valley the model holds only on a shorter radius, and with noisy gradients only on a longer one. */
static const double RADIUS_RATIO = 20;
/* Differences round a kink into a parabola that fits on one radius, but not at this share of it too. */
static const double PART_WAY = 0.25;
enum { MOST_SHORTER_RADII = 8 };

typedef struct {
    nd_inquiry *inquiry;
    nd_frame *frame;
    double *slope, *step, *move, *seen; /* all but `step` in the frame's coordinates */
    bool refuted;                       /* by a lower value, which no other radius can undo */
} prober;

/* Whether the value at a share of the move is the model's. */
static bool follows_bowl(const prober *p, double share, double value)
{
    const nd_inquiry *q = p->inquiry;
    size_t rank = p->frame->rank;
    double bowl = share * share * nd_dot(rank, p->move, p->move) / 2;
    double expected = share * nd_dot(rank, p->slope, p->move) + bowl;
    return fabs(value - q->point->value - expected) <= MISFIT * bowl / share + ND_SIGNAL * q->verdict->noise;
}

static bool holds_on_side(prober *p, double radius, double sign)
{
    nd_inquiry *q = p->inquiry;
    size_t rank = p->frame->rank;
    for (size_t k = 0; k < rank; k++)
        p->move[k] = sign * radius * nd_probe_entry(3, k);
    nd_unwhiten(p->frame, p->move, p->step);
    if (p->refuted || !nd_try(q, 1, p->step) || (p->refuted = nd_trial_falls(q)))
        return false;
    nd_frame_correct_gradient(p->frame, &q->trial);
    /* Rounding and the bounds have had their say in the move. */
    nd_step(q->n, q->trial.x, -1, q->point->x, p->step);
    nd_whiten_step(p->frame, p->step, p->move);
    nd_whiten(p->frame, q->trial.gradient, p->seen);
    for (size_t k = 0; k < rank; k++)
        if (!(fabs(p->seen[k] - p->slope[k] - p->move[k]) <= MISFIT * radius))
            return false;
    return follows_bowl(p, 1, q->trial.value) &&
           (!q->point->differenced || follows_bowl(p, PART_WAY, nd_try_value(q, PART_WAY, p->step)));
}

/* Where one side rises too fast, the other may fall. */
static bool holds_at(prober *p, double radius)
{
    bool ahead = holds_on_side(p, radius, 1);
    return holds_on_side(p, radius, -1) && ahead;
}

/* Slopes by differences say nothing that the values do not, so the values must show the rise. */
static double radius_for_values(const nd_inquiry *q)
{
    return sqrt(2 * LEAST_RISE * ND_SIGNAL * q->verdict->noise);
}

/* Differences across kinks can miss a slope, which is lost in a long move but makes a fall on a short one. */
static bool falls_along_an_axis(prober *p)
{
    nd_inquiry *q = p->inquiry;
    for (size_t k = 0; k < 2 * p->frame->rank; k++) {
        nd_frame_axis(p->frame, k / 2, radius_for_values(q), p->step);
        q->trial.value = nd_try_value(q, k % 2 ? -1 : 1, p->step);
        if (nd_trial_falls(q))
            return true;
    }
    return false;
}

static double least_radius(prober *p)
{
    nd_inquiry *q = p->inquiry;
    const nd_frame *frame = p->frame;
    double grain = 0;
    for (size_t i = 0; i < q->n; i++)
        grain += q->free[i] ? pow(frame->roots[i] * nd_last_bit(q->problem, i, q->point->x[i]), 2) : 0;
    nd_whiten(frame, q->point->gradient, p->slope);
    return nd_max(MARGIN * (nd_max_abs(frame->rank, p->slope) + sqrt(grain)),
                  q->point->differenced ? radius_for_values(q) : 0);
}

static double visible_radius(const nd_inquiry *q)
{
    return sqrt(2 * VISIBLE_RISE * ND_SIGNAL * nd_max(q->verdict->noise, DBL_EPSILON * q->height));
}

static bool certify(prober *p)
{
    nd_inquiry *q = p->inquiry;
    if (q->point->differenced && falls_along_an_axis(p))
        return false;
    double least = least_radius(p), first = nd_max(least, visible_radius(q));
    /* At a value and a point of exactly 0 nothing sets a radius, so the first variable's probe does. */
    if (first == 0)
        first = nd_probe_of(q, p->frame->order[0]) * p->frame->roots[p->frame->order[0]];
    if (holds_at(p, first))
        return true;
    nd_signal(q);
    double radius = nd_max(first, visible_radius(q));
    if (holds_at(p, RADIUS_RATIO * radius) || (radius > first && holds_at(p, radius)))
        return true;
    for (int tries = 0; tries < MOST_SHORTER_RADII && radius > least && !nd_stopped(q->f); tries++)
        if (holds_at(p, radius = nd_max(radius / RADIUS_RATIO, least)))
            return true;
    return false;
}

bool nd_certify(nd_inquiry *q, nd_frame *frame)
{
    if (frame->rank == 0)
        return true;
    nd_scratch scratch = {0};
    double *room = nd_scratch_doubles(&scratch, 4 * q->n);
    bool certified = nd_have_memory(q->f->budget, &scratch) &&
                     certify(&(prober){q, frame, room, room + q->n, room + 2 * q->n, room + 3 * q->n, false});
    nd_scratch_free(&scratch);
    return certified;
}
