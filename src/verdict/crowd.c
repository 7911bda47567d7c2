/* Hundreds of variables can be weak for one reason, as the effects of groups without events are, and a profile of each
 * would take hours. Those of a kind walk all together. A few of them then get profiles, which speak for the rest. */
#include "verdict/tests.h"
#include "verdict/walk.h"

/* A kind with more members than the first has the second profiled. Beyond the third, the profiles are too many. */
enum { CROWD = 8, SPEAKERS = 2, MOST_PROFILES = 40 };
/* A variable is running off if its own Newton step goes on by this share of its scale. At a minimum it would be 0. */
static const double STILL_RUNNING = 1e-3;
/* A follower belongs to a ridge if it moved this many times as far as noise lets it stray. */
static const double BEYOND_STRAYING = 30;

typedef enum { OTHER, IDLE, RUNNING, REDUNDANT, KINDS } kind;

typedef struct {
    nd_inquiry *inquiry;
    nd_frame *frame;
    const double *errors;
    uint8_t *kinds; /* by variable; OTHER for those that are not weak */
    size_t counts[KINDS];
    size_t speakers[KINDS][SPEAKERS];
    double *direction, *moved, *spread;
} crowd;

static kind kind_of(const crowd *c, size_t i)
{
    const nd_inquiry *q = c->inquiry;
    double slope = q->point->gradient[i], root = c->frame->roots[i], way = q->point->x[i] - q->problem->start[i];
    if (slope == 0 && !nd_frame_curves_in(c->frame, i))
        return IDLE;
    if (isinf(c->errors[i]))
        return root > 0 ? REDUNDANT : OTHER;
    return slope * way < 0 && fabs(slope) / root / root > STILL_RUNNING * q->scale[i] && !q->vanished ? RUNNING : OTHER;
}

/* Moves that differ by chance cannot cancel, so if f stays level along their sum, it does along each. */
static nd_status walk_together(crowd *c, kind k)
{
    nd_inquiry *q = c->inquiry;
    for (size_t i = 0; i < q->n; i++) {
        double entry = q->scale[i] * nd_probe_entry(k, i);
        c->direction[i] = c->kinds[i] != k ? 0 : k == RUNNING ? copysign(entry, -q->point->gradient[i]) : entry;
    }
    nd_normalise(q, c->direction);
    nd_route route = {c->direction, ND_NO_DRIVER, c->frame, .moved = k == REDUNDANT ? c->moved : NULL};
    for (int sign = 1; sign >= (k == RUNNING ? 1 : -1); sign -= 2) {
        nd_walk walk = nd_walk_along(q, route, sign);
        if (walk.end == ND_FALLS)
            return walk.fall;
        if (!nd_never_rose(walk) && walk.end != ND_AT_BOUND)
            return ND_RUNNING;
    }
    return ND_CONVERGED;
}

/* Leaves the speakers of each crowd among the weak, and holds the rest of it. */
static void choose_speakers(crowd *c)
{
    nd_frame *frame = c->frame;
    size_t kept = frame->rank, chosen[KINDS] = {0};
    for (size_t at = frame->rank; at < frame->included; at++) {
        size_t i = frame->order[at];
        kind k = c->kinds[i];
        if (k >= RUNNING && chosen[k] == SPEAKERS)
            continue;
        if (k >= RUNNING)
            c->speakers[k][chosen[k]++] = i;
        frame->order[kept++] = i;
    }
    frame->included = kept;
}

/* False unless the speakers have the mark that their kind suggests. */
static bool share_marks(crowd *c, kind k)
{
    nd_inquiry *q = c->inquiry;
    uint8_t *marks = q->verdict->marks, mark = k == RUNNING ? ND_UNBOUNDED : ND_ON_RIDGE | ND_REDUNDANT;
    double straying = BEYOND_STRAYING * sqrt(2 * nd_signal(q));
    for (size_t s = 0; s < SPEAKERS; s++)
        if ((marks[c->speakers[k][s]] & mark) != mark)
            return false;
    nd_frame_spread(c->frame, c->spread);
    for (size_t i = 0; i < q->n; i++)
        if (c->kinds[i] == k)
            marks[i] |= mark;
        else if (k == REDUNDANT && fabs(c->moved[i]) > straying * c->spread[i])
            marks[i] |= ND_ON_RIDGE;
    return true;
}

static nd_status judge(crowd *c)
{
    nd_frame *frame = c->frame;
    for (size_t at = frame->rank; at < frame->included; at++)
        c->counts[c->kinds[frame->order[at]] = kind_of(c, frame->order[at])]++;
    for (kind k = RUNNING; k < KINDS; k++) {
        nd_status status = c->counts[k] > CROWD ? walk_together(c, k) : ND_RUNNING;
        if (status == ND_CONVERGED)
            continue;
        if (status)
            return status;
        for (size_t i = 0; i < frame->n; i++)
            c->kinds[i] = c->kinds[i] == k ? OTHER : c->kinds[i];
        c->counts[OTHER] += c->counts[k];
        c->counts[k] = 0;
    }
    if (c->counts[OTHER] > MOST_PROFILES)
        return ND_RUNNING;
    choose_speakers(c);
    nd_status status = nd_judge_weak(c->inquiry, frame, c->errors);
    for (kind k = RUNNING; k < KINDS; k++)
        if (c->counts[k] > 0 && !share_marks(c, k) && status == ND_CONVERGED)
            return ND_RUNNING;
    return status;
}

nd_status nd_judge_crowd(nd_inquiry *q, nd_frame *frame, double *errors)
{
    nd_choose_leaders(q, frame, errors);
    nd_scratch scratch = {0};
    crowd c = {.inquiry = q,
               .frame = frame,
               .errors = errors,
               .kinds = nd_scratch_take(&scratch, q->n, 1),
               .direction = nd_scratch_doubles(&scratch, q->n),
               .moved = nd_scratch_doubles(&scratch, q->n),
               .spread = nd_scratch_doubles(&scratch, q->n)};
    nd_status status = nd_have_memory(q->f->budget, &scratch) ? judge(&c) : ND_NO_MEMORY;
    nd_scratch_free(&scratch);
    return status;
}
