/* The verdict from a whole Hessian. A regular minimum is polished and certified, two gradients later; anything else
 * goes to the test that suits it. */
#include "verdict/refine.h"
#include "verdict/tests.h"
#include "verdict/walk.h"

/* Newton's steps to a minimum of fourth order shrink by a third each, and so take about a hundred to reach rounding. */
enum { MOST_POLISHING_STEPS = 200 };
/* In resolutions: a step not worth taking, and the way after which the Hessian is no longer that of the point.
 * While steps shrink fast, a Hessian from differences, or a sparse one, is too dear to renew before the third. */
static const double NEGLIGIBLE = 1e-3, STALE = 0.1, STALE_DIFFERENCED = 10;
/* Each step must be this much shorter than the last: on the way to an optimum at infinity they never shrink. */
static const double SHRINKING = 0.97;
/* Where the value cannot tell, a step is good if it leaves this share of the predicted gain, or less. */
static const double GAIN_LEFT = 0.9;
/* A gradient that strays from the Hessian's prediction by this share marks its variable as rough. */
static const double MISFIT = 0.1;
/* Among kinks, a search by values can miss a fall of this many signals, since few directions lead to it. */
static const double HIDDEN_SIGNALS = 30;
/* Variables are dropped from a certificate one by one at first, and then by quarters. */
enum { SINGLE_DROPS = 4, MOST_SECOND_CHANCES = 8 };
/* A gradient by differences may stray by this many times its estimated error, as two of them meet. */
static const double STRAYING = 8;

typedef struct {
    nd_inquiry *inquiry;
    nd_frame frame;
    double *errors; /* of each variable, relative, by Newton's model; infinite outside the frame */
    double *step, *work;
} dense;

static bool refresh(dense *d)
{
    nd_inquiry *q = d->inquiry;
    if (!nd_frame_measure(&d->frame, q->point))
        return false;
    nd_survey(q, d->frame.roots);
    if (d->frame.differenced) {
        d->frame.noise = nd_signal(q) / ND_SIGNAL;
        nd_survey(q, d->frame.roots);
    }
    nd_frame_factor(&d->frame, q->free, q->scale);
    nd_frame_correct_gradient(&d->frame, q->point);
    return true;
}

static bool try_step(dense *d)
{
    if (!nd_try(d->inquiry, 1, d->step))
        return false;
    nd_frame_correct_gradient(&d->frame, &d->inquiry->trial);
    return nd_trial_holds(d->inquiry);
}

/* A variable that presses on a bound within a resolution belongs exactly on it. */
static void snap_to_bounds(dense *d)
{
    nd_inquiry *q = d->inquiry;
    for (size_t i = 0; i < q->n; i++) {
        double down = -q->point->gradient[i], resolution = q->problem->tolerance * q->scale[i];
        d->step[i] = nd_blocked(q->problem, i, q->point->x[i], down, resolution) ? copysign(2 * resolution, down) : 0;
    }
    nd_step(q->n, q->point->x, 1, d->step, d->work);
    nd_clip(q->problem, d->work);
    if (!nd_same(q->n, d->work, q->point->x) && try_step(d)) {
        nd_adopt_trial(q);
        refresh(d);
    }
}

/* Newton steps, judged by the gradient where the value can no longer tell. */
static void polish(dense *d)
{
    nd_inquiry *q = d->inquiry;
    nd_frame *frame = &d->frame;
    double last = INFINITY, drift = 0;
    size_t most = q->n, rank = frame->rank;
    for (int steps = 0; steps < MOST_POLISHING_STEPS && !nd_stopped(q->f); steps++) {
        frame->rank = most < rank ? most : rank;
        double gain = nd_newton_step(frame, q->point->gradient, d->step);
        double length = nd_length_of(q, d->step), stride = nd_resolutions(q->problem, q->point->x, d->step);
        /* A smoothed kink is far narrower than a resolution. */
        if (length <= (q->smoothed ? 0 : NEGLIGIBLE) || !nd_may_polish(q, d->step, gain))
            break;
        bool shrinks = stride < SHRINKING * last;
        if (!(shrinks && try_step(d) &&
              (nd_newton_step(frame, q->trial.gradient, d->work) < GAIN_LEFT * gain || nd_trial_falls(q)))) {
            /* The last variable's step may be all rounding, as on a ridge; the others still deserve theirs. */
            if (frame->rank == 0 || length <= STALE || (shrinks && frame->rank <= frame->formed))
                break;
            most = frame->rank - 1;
            last = INFINITY;
            continue;
        }
        nd_adopt_trial(q);
        drift += length;
        if (drift > ((frame->differenced || frame->sparse) && stride < last / 4 ? STALE_DIFFERENCED : STALE)) {
            drift = 0;
            if (!refresh(d))
                return;
            rank = frame->rank;
        }
        last = stride;
    }
    frame->rank = rank;
}

/* The Newton step that remains, and what the errors of a differenced gradient could add to it. */
static void estimate_errors(dense *d)
{
    nd_inquiry *q = d->inquiry;
    nd_frame *frame = &d->frame;
    nd_fill(q->n, INFINITY, d->errors);
    nd_newton_step(frame, q->point->gradient, d->step);
    for (size_t k = 0; k < frame->rank; k++)
        d->errors[frame->order[k]] = fabs(d->step[frame->order[k]]);
    for (uint64_t seed = 1; q->point->differenced && seed <= 2; seed++) {
        for (size_t i = 0; i < q->n; i++)
            d->step[i] = nd_probe_entry(seed, i) * q->f->cache->last.gradient_errors[i] / 2;
        nd_whiten(frame, d->step, d->work);
        /* Along refined axes the slope is measured directly, to a few digits beyond the noise. */
        for (size_t k = frame->formed; k < frame->rank; k++)
            d->work[k] = nd_probe_entry(seed, k) * nd_frame_slope_error(frame);
        nd_unwhiten(frame, d->work, d->step);
        for (size_t i = 0; i < q->n; i++)
            d->errors[i] += fabs(d->step[i]);
    }
    for (size_t i = 0; i < q->n; i++)
        d->errors[i] /= nd_size_for_errors(q, i);
}

/* Where Newton's model promises a visible gain: whether there is one. A step that had to be cut short has met a bend
 * in the valley, which the profile of the weakest variable follows. */
static bool slopes(dense *d, bool *promising)
{
    nd_inquiry *q = d->inquiry;
    nd_frame *frame = &d->frame;
    double gain = nd_newton_step(frame, q->point->gradient, d->step), length = nd_length_of(q, d->step);
    *promising = length > 1 && gain > ND_SIGNAL * q->least_noise && gain > nd_signal(q);
    double share = *promising ? nd_descend(q, d->step, nd_max(1 / length, nd_signal(q) / gain / 4)) : 0;
    if (share > 0 && share < 1 && frame->rank > 1 && isinf(q->reach)) {
        size_t weakest = frame->order[frame->rank - 1];
        double downhill = copysign(1, d->step[weakest]);
        nd_frame_truncate(frame, frame->rank - 1);
        nd_frame_profile(frame, weakest, q->scale[weakest], d->step);
        nd_walk_along(q, (nd_route){.direction = d->step, .driver = weakest, .frame = frame}, downhill);
    }
    return share > 0;
}

/* Leaves in the frame as many variables as can be certified together. */
static void certify_most(dense *d)
{
    nd_inquiry *q = d->inquiry;
    nd_frame *frame = &d->frame;
    size_t rank = frame->rank;
    if (frame->sparse)
        nd_certify_sparse(q, frame);
    for (size_t drops = 0; !frame->sparse && !nd_certify(q, frame); drops++)
        nd_frame_truncate(frame, frame->rank - 1 - (drops > SINGLE_DROPS ? frame->rank / 4 : 0));
    /* One bad variable spoils those after it, which may be sound without it. */
    for (size_t at = frame->rank + 1, tries = 0; at < rank && tries < MOST_SECOND_CHANCES; at++, tries++)
        if (nd_frame_extend(frame, frame->order[at]) && !nd_certify(q, frame))
            nd_frame_truncate(frame, frame->rank - 1);
}

/* A probe of every free variable at once. A Hessian differenced across a wall or a kink makes the scale far too fine,
 * so differences get the problem's. */
static void choose_probe(dense *d)
{
    nd_inquiry *q = d->inquiry;
    for (size_t i = 0; i < q->n; i++) {
        double x = q->point->x[i], coarse = nd_min(nd_scale_of(q->problem, i, x), fabs(x));
        double share = q->point->differenced ? nd_max(coarse / q->scale[i], 1) : 1;
        d->step[i] = q->free[i] ? share * nd_probe_of(q, i) * nd_probe_entry(3, i) : 0;
    }
}

/* A wall has no gradient to show which way it leans, so a point against it cannot be verified. */
static bool meets_wall(dense *d)
{
    choose_probe(d);
    return nd_jumps(d->inquiry, d->step, 1) || nd_jumps(d->inquiry, d->step, -1);
}

/* Differences round a kink off into a parabola, which would pass. */
static bool hides_kink(dense *d)
{
    nd_inquiry *q = d->inquiry;
    for (size_t i = 0; i < q->n; i++) {
        double x = q->point->x[i], length = nd_probe_of(q, i);
        bool hemmed = nd_blocked(q->problem, i, x, 1, length) || nd_blocked(q->problem, i, x, -1, length);
        d->step[i] = hemmed || !q->free[i] ? 0 : length * nd_probe_entry(3, i);
    }
    return nd_bends_sharply(q, d->step);
}

/* Whether, within a probe, the gradient jumps by enough to show in the value, or the function ends. */
static bool meets_kink(dense *d)
{
    nd_inquiry *q = d->inquiry;
    const nd_frame *frame = &d->frame;
    size_t n = q->n;
    for (int sign = -1; sign <= 1; sign += 2) {
        for (size_t i = 0; i < n; i++)
            d->step[i] = q->free[i] ? nd_probe_of(q, i) * nd_probe_entry(3, i) : 0;
        if (!nd_try(q, sign, d->step))
            return true;
        for (size_t i = 0; i < n; i++)
            d->step[i] = (q->trial.x[i] - q->point->x[i]) * frame->units[i];
        for (size_t i = 0; i < n; i++) {
            double allowed =
                q->point->differenced ? STRAYING * q->f->cache->last.gradient_errors[i] / frame->units[i] : 0;
            double gross, bend = nd_frame_bend(frame, i, d->step, &gross);
            allowed += MISFIT * gross;
            double misfit = fabs((q->trial.gradient[i] - q->point->gradient[i]) / frame->units[i] - bend);
            if (q->free[i] && misfit > allowed && misfit * fabs(d->step[i]) > nd_signal(q))
                return true;
        }
    }
    return false;
}

static bool has_long_step(dense *d)
{
    nd_inquiry *q = d->inquiry;
    nd_newton_step(&d->frame, q->point->gradient, d->step);
    return nd_length_of(q, d->step) > ND_LENIENCE;
}

static nd_status judge_certified(dense *d)
{
    nd_inquiry *q = d->inquiry;
    for (size_t i = 0; i < q->n; i++)
        if (q->free[i]) {
            q->verdict->marks[i] |= d->errors[i] > q->problem->tolerance ? ND_VAGUE : 0;
            q->verdict->accuracy = nd_max(q->verdict->accuracy, d->errors[i]);
        }
    return ND_CONVERGED;
}

static nd_status judge_uncertified(dense *d, bool is_indefinite, bool hidden_kink, bool promising)
{
    nd_inquiry *q = d->inquiry;
    d->frame.noise = nd_signal(q) / ND_SIGNAL;
    /* The profile of a single variable leaves no direction unexplored, unless the function ends there. */
    choose_probe(d);
    bool is_one_profile =
        d->frame.included - d->frame.rank == 1 && isfinite(nd_try_value(q, 1, d->step) + nd_try_value(q, -1, d->step));
    /* A step that gains nothing shows a kink only if the derivatives were exact. */
    bool seen = hidden_kink || (promising && !q->point->differenced) || meets_kink(d), kinked = seen || promising;
    q->at_kink = seen || q->smoothed;
    nd_status at_kink = kinked ? nd_judge_by_hull(q) : ND_CONVERGED;
    if (at_kink == ND_SLOPING)
        return at_kink;
    nd_status status = is_indefinite ? nd_follow_negative_curvature(q, &d->frame) : ND_CONVERGED;
    if (status == ND_CONVERGED)
        status = d->frame.sparse ? nd_judge_crowd(q, &d->frame, d->errors) : nd_judge_weak(q, &d->frame, d->errors);
    double hidden = (q->point->differenced ? HIDDEN_SIGNALS : 1) * nd_signal(q);
    if (kinked && !q->vanished)
        q->verdict->accuracy = nd_max(q->verdict->accuracy, hidden / q->height);
    if (status != ND_CONVERGED || at_kink == ND_CONVERGED || is_one_profile)
        return status;
    /* Rounding makes gradients jump too, but only a kink shows in the values. */
    bool is_rounding = !q->point->differenced && q->verdict->accuracy > q->problem->tolerance && !hides_kink(d);
    return is_rounding ? ND_IMPRECISE : nd_because(q, at_kink, ND_AT_KINKS);
}

static nd_status judge(dense *d)
{
    nd_inquiry *q = d->inquiry;
    nd_frame *frame = &d->frame;
    if (!refresh(d))
        return ND_NOT_FINITE;
    if (q->problem->lower)
        snap_to_bounds(d);
    polish(d);
    estimate_errors(d);
    q->verdict->accuracy = 0;

    bool is_indefinite = frame->rank < frame->included, promising;
    bool sloping = slopes(d, &promising);
    size_t rank = frame->rank;
    if (!sloping)
        certify_most(d);
    /* A variable at a kink spoils the step of all, though the others may still have their way to go. */
    bool unfulfilled = !sloping && promising;
    if (unfulfilled && frame->rank < rank)
        sloping = slopes(d, &unfulfilled);
    /* A long step that gains nothing voids the certificate, whose probes were so far out that kinks, or a wrong
     * gradient, were lost in the curvature. */
    if (!sloping && unfulfilled && !(q->point->differenced && frame->rank == frame->included) && has_long_step(d))
        nd_frame_truncate(frame, 0);
    bool certified = !sloping && frame->rank == frame->included;
    nd_status smoothed = certified ? ND_RUNNING : nd_judge_smoothed(q);
    if (smoothed || sloping)
        return smoothed ? smoothed : ND_SLOPING;
    if (!certified && meets_wall(d))
        return nd_because(q, ND_STALLED, ND_AT_WALL);
    bool hidden_kink = q->point->differenced && hides_kink(d);
    if (certified && !hidden_kink)
        return judge_certified(d);
    if (hidden_kink)
        nd_frame_truncate(frame, 0);
    nd_survey(q, frame->roots);
    nd_coarsen_if_vanished(q);
    return judge_uncertified(d, is_indefinite, hidden_kink, promising);
}

static bool open_dense(dense *d, nd_inquiry *q, nd_scratch *scratch)
{
    *d = (dense){.inquiry = q,
                 .errors = nd_scratch_doubles(scratch, q->n),
                 .step = nd_scratch_doubles(scratch, q->n),
                 .work = nd_scratch_doubles(scratch, q->n)};
    nd_frame_init(&d->frame, q->f, scratch);
    return nd_have_memory(q->f->budget, scratch);
}

nd_status nd_judge_dense(nd_inquiry *q)
{
    nd_scratch scratch = {0};
    dense d;
    nd_status status = open_dense(&d, q, &scratch) ? judge(&d) : ND_NO_MEMORY;
    nd_scratch_free(&scratch);
    return status;
}

nd_bowl nd_examine_bowl(nd_inquiry *q, const double *load)
{
    nd_scratch scratch = {0};
    dense d;
    nd_bowl bowl = {.yield = INFINITY};
    if (open_dense(&d, q, &scratch) && refresh(&d)) {
        polish(&d);
        if (d.frame.rank == d.frame.included)
            bowl = (nd_bowl){nd_certify(q, &d.frame), nd_newton_step(&d.frame, load, d.step)};
    }
    nd_scratch_free(&scratch);
    return bowl;
}
