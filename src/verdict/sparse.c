/* The parts of the verdict that go another way with a sparse Hessian, where thousands of variables may be in doubt. */
#include "verdict/refine.h"
#include "verdict/sparse_frame.h"
#include "verdict/tests.h"
#include "verdict/walk.h"

/* A variable that spoils the certificate is set aside if more than a few follow it, up to this many times. */
enum { FEW_FOLLOWERS = 8, MOST_DEMOTED = 3 };
/* A follower that moves this many times as far as the weak variable leads in its place. So many are looked at. */
static const double LEVER = 10;
enum { MOST_LEADERS = 8 };
/* A shift is within this factor of the least that suffices, so each inverse iteration gains at least as much. */
static const double SHIFT_RATIO = 2;
enum { INVERSE_ITERATIONS = 20, MOST_CORNERS = 3 };
/* As in saddle.c: the least diagonal entry that counts, against the largest of its row. */
static const double LEAST_DIAGONAL = 1e-8;

/* The longest leading part of the frame's first `most` variables that can be certified, found from the far end. */
static size_t longest_certified(nd_inquiry *q, nd_frame *frame, size_t most)
{
    size_t good = 0, bad = most + 1;
    for (size_t drop = 1; bad - good > 1 && !nd_stopped(q->f); drop *= 2) {
        frame->rank = good == 0 && drop < bad ? bad - drop : (good + bad) / 2;
        *(nd_certify(q, frame) ? &good : &bad) = frame->rank;
    }
    return good;
}

void nd_certify_sparse(nd_inquiry *q, nd_frame *frame)
{
    size_t rank = longest_certified(q, frame, frame->rank);
    for (size_t demoted = 1; demoted <= MOST_DEMOTED && rank + demoted + FEW_FOLLOWERS < frame->formed; demoted++) {
        nd_sparse_frame_demote(frame, rank);
        /* Where the next ones fail too, a whole crowd is weak. */
        frame->rank = rank + FEW_FOLLOWERS;
        if (!nd_certify(q, frame))
            break;
        rank = longest_certified(q, frame, frame->formed - demoted);
    }
    nd_frame_truncate(frame, rank);
}

typedef struct {
    nd_inquiry *inquiry;
    nd_frame *frame;
    bool *include;
    size_t *weak, count;
    double *step;
} chooser;

/* The variable that moves most along the profile of a weak one, by their own curvatures; or the weak one itself, unless
 * that is far more. */
static size_t best_leader(const chooser *c, size_t weak)
{
    const nd_frame *frame = c->frame;
    size_t best = weak;
    double greatest = LEVER;
    nd_frame_profile(c->frame, weak, 1 / frame->units[weak], c->step);
    for (size_t i = 0; i < frame->n; i++)
        if (c->include[i] && fabs(c->step[i]) * frame->roots[i] > greatest) {
            greatest = fabs(c->step[i]) * frame->roots[i];
            best = i;
        }
    return best;
}

/* Lets weak variable k trade places with one of the frame. False unless the new frame has all its variables. */
static bool trade(chooser *c, size_t k, size_t leader)
{
    nd_frame *frame = c->frame;
    c->include[c->weak[k]] = true;
    c->include[c->weak[k] = leader] = false;
    nd_frame_factor(frame, c->include, c->inquiry->scale);
    bool is_whole = frame->rank == frame->included;
    memcpy(frame->order + frame->included, c->weak, c->count * sizeof *c->weak);
    frame->included += c->count;
    return is_whole;
}

static void choose_leaders(chooser *c, double *errors)
{
    const nd_frame *frame = c->frame;
    for (size_t k = 0, tries = 0; k < c->count && tries < MOST_LEADERS; k++) {
        size_t weak = c->weak[k];
        if (frame->roots[weak] == 0)
            continue;
        tries++;
        size_t leader = best_leader(c, weak);
        if (leader == weak)
            continue;
        if (trade(c, k, leader) && nd_certify(c->inquiry, c->frame))
            errors[leader] = nd_max(errors[leader], errors[weak]);
        else
            trade(c, k, weak);
    }
}

void nd_choose_leaders(nd_inquiry *q, nd_frame *frame, double *errors)
{
    nd_scratch scratch = {0};
    size_t count = frame->included - frame->rank;
    chooser c = {q,
                 frame,
                 nd_scratch_take(&scratch, q->n, sizeof(bool)),
                 nd_scratch_take(&scratch, count, sizeof(size_t)),
                 count,
                 nd_scratch_doubles(&scratch, q->n)};
    if (nd_have_memory(q->f->budget, &scratch)) {
        memcpy(c.weak, frame->order + frame->rank, count * sizeof *c.weak);
        for (size_t k = 0; k < frame->rank; k++)
            c.include[frame->order[k]] = true;
        choose_leaders(&c, errors);
    }
    nd_scratch_free(&scratch);
}

typedef struct {
    nd_inquiry *inquiry;
    const nd_frame *frame;
    nd_symmetric *hessian;
    double *weights, *direction;
} descent;

/* A variable without curvature of its own, as in x y, takes its unit from those it is coupled to. */
static void choose_weights(const descent *d)
{
    const nd_inquiry *q = d->inquiry;
    const nd_pattern *p = d->hessian->plan->pattern;
    const double *units = d->frame->units;
    for (size_t i = 0; i < q->n; i++) {
        double largest = 0;
        for (int32_t k = p->first[i]; k < p->first[i + 1]; k++)
            largest = nd_max(largest, fabs(d->hessian->entries[k]) * (units[p->column[k]] * q->scale[p->column[k]]));
        largest /= units[i] * q->scale[i];
        double diagonal = nd_max(fabs(nd_diagonal_of(d->hessian, i)), LEAST_DIAGONAL * largest);
        d->weights[i] = q->free[i] && diagonal > 0 && isfinite(diagonal) ? 1 / sqrt(diagonal) : 0;
    }
}

static nd_factoring factorise(const descent *d, double shift)
{
    return nd_factorise(d->hessian, (nd_pivoting){d->weights, shift, .stops = true});
}

/* Inverse iteration, with about the least shift that makes the Hessian definite. False if it needs none. */
static bool find_lowest_curvature(const descent *d)
{
    size_t n = d->inquiry->n;
    double low = (double)n * d->frame->precision, high = 1;
    if (factorise(d, low) != ND_PIVOTS_FAILED)
        return false;
    for (; isfinite(high) && factorise(d, high) == ND_PIVOTS_FAILED; high *= SHIFT_RATIO * high)
        low = high;
    while (isfinite(high) && high > SHIFT_RATIO * low) {
        double middle = sqrt(low) * sqrt(high);
        *(factorise(d, middle) == ND_DEFINITE ? &high : &low) = middle;
    }
    if (factorise(d, high) != ND_DEFINITE)
        return false;
    for (size_t i = 0; i < n; i++)
        d->direction[i] = nd_probe_entry(0, i);
    for (int k = 0; k < INVERSE_ITERATIONS; k++) {
        nd_factor_solve(d->hessian, d->direction);
        nd_factor_solve_transposed(d->hessian, d->direction);
        nd_scale(n, 1 / nd_norm(n, d->direction), d->direction);
    }
    for (size_t i = 0; i < n; i++)
        d->direction[i] *= d->weights[i] / d->frame->units[i];
    return nd_normalise(d->inquiry, d->direction);
}

/* In a corner, the way down may be open to only some variables. Holds those that it would push through a bound. */
static bool hold_blocked(const descent *d)
{
    const nd_inquiry *q = d->inquiry;
    bool any = false;
    for (size_t i = 0; i < q->n; i++)
        if (d->weights[i] > 0 &&
            nd_blocked(q->problem, i, q->point->x[i], d->direction[i], q->problem->tolerance * q->scale[i])) {
            d->weights[i] = 0;
            any = true;
        }
    return any;
}

nd_status nd_follow_sparse_curvature(nd_inquiry *q, const nd_frame *frame)
{
    nd_scratch scratch = {0};
    descent d = {q, frame, nd_symmetric_new(&scratch), nd_scratch_doubles(&scratch, q->n),
                 nd_scratch_doubles(&scratch, q->n)};
    scratch.failed |= !d.hessian || !nd_symmetric_copy_finite(frame->sparse->hessian, d.hessian);
    nd_status fall = ND_RUNNING;
    bool is_open = nd_have_memory(q->f->budget, &scratch) && d.hessian;
    if (is_open)
        choose_weights(&d);
    for (int corners = 0; is_open && !fall && corners < MOST_CORNERS && find_lowest_curvature(&d); corners++) {
        nd_route route = {.direction = d.direction, .driver = ND_NO_DRIVER, .only_for_falls = true};
        fall = nd_walk_both_ways(q, route).fall;
        is_open = hold_blocked(&d);
    }
    nd_scratch_free(&scratch);
    return fall ? fall : ND_CONVERGED;
}
