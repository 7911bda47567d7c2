#include "verdict/dense.h"

#include <float.h>

#include "linalg/dense.h"

enum { MOST_POLISHING_STEPS = 200 };
/* In resolutions: a step not worth taking, and one after which the Hessian is no longer that of the point. */
static const double NEGLIGIBLE = 1e-3, STALE = 0.1;

/* The start's scale is too coarse for a variable that is tiny and yet matters, such as a slope on data in huge
 * units. Its scale is then the distance over which it doubles f. */
static void choose_scales(const nd_dense_inquiry *d)
{
    nd_inquiry *q = d->inquiry;
    const double *x = q->point->x;
    double stiffness = 0, slope = 0;
    for (size_t i = 0; i < q->n; i++) {
        stiffness += fabs(d->hessian[i + i * q->n]) * x[i] * x[i];
        slope += fabs(q->point->gradient[i] * x[i]);
    }
    q->least_noise = DBL_EPSILON * (fabs(q->point->value) + slope + DBL_EPSILON * stiffness);
    q->verdict->noise = q->noise_measured ? q->verdict->noise : q->least_noise;
    for (size_t i = 0; i < q->n; i++) {
        double scale = nd_scale_of(q->problem, i, x[i]);
        double natural = sqrt(2 * (fabs(q->point->value) + 1e-6 * stiffness) / fabs(d->hessian[i + i * q->n]));
        q->scale[i] = q->coarse || isnan(natural) ? scale : nd_clamp(nd_max(fabs(x[i]), natural), 1e-8 * scale, scale);
    }
}

static void factor(nd_dense_inquiry *d)
{
    nd_curvature_factor(&d->curvature, d->hessian, d->errors, d->precision, d->inquiry->free);
}

static bool refresh(nd_dense_inquiry *d)
{
    nd_inquiry *q = d->inquiry;
    const nd_evaluator *f = q->f;
    const nd_hessian *hessian = nd_hessian_at(f, q->point);
    if (!hessian || !nd_point_is_finite(q->n, q->point))
        return false;
    for (size_t k = 0; k < q->n * q->n; k++)
        d->hessian[k] = isfinite(hessian->matrix[k]) ? hessian->matrix[k] : 0;
    d->errors = hessian->at.differenced ? hessian->errors : NULL;
    d->precision = hessian->differenced ? 1e-10 : 8 * (double)q->n * DBL_EPSILON;
    choose_scales(d);
    nd_find_free(q);
    factor(d);
    return true;
}

/* A variable that a bound holds belongs exactly on it. */
static void snap_to_bounds(nd_dense_inquiry *d)
{
    nd_inquiry *q = d->inquiry;
    for (size_t i = 0; i < q->n; i++)
        d->step[i] = q->free[i] ? 0 : copysign(2 * q->problem->tolerance * q->scale[i], -q->point->gradient[i]);
    nd_step(q->n, q->point->x, 1, d->step, d->work);
    nd_clip(q->problem, d->work);
    if (!nd_same(q->n, d->work, q->point->x) && nd_try(q, 1, d->step) && nd_trial_holds(q)) {
        nd_adopt_trial(q);
        refresh(d);
    }
}

/* Newton steps, judged by the gradient where the value can no longer tell. They must keep shrinking, since on the
 * way to an optimum at infinity they never end. */
static void polish(nd_dense_inquiry *d)
{
    nd_inquiry *q = d->inquiry;
    double last = INFINITY, drift = 0;
    size_t most = q->n;
    for (int steps = 0; steps < MOST_POLISHING_STEPS && !nd_stopped(q->f); steps++) {
        size_t count = most < d->curvature.rank ? most : d->curvature.rank;
        double gain = nd_newton_step(&d->curvature, count, q->point->gradient, d->step);
        double length = nd_length_of(q, d->step), stride = nd_resolutions(q->problem, q->point->x, d->step);
        /* With very precise data, even such a step can be a fair part of a standard error. */
        bool negligible = length <= NEGLIGIBLE && (steps >= 2 || !(gain > 1e-10 * fabs(q->point->value)));
        if (negligible || length == 0 || !nd_may_polish(q, d->step, gain))
            return;
        bool better = stride < 0.97 * last && nd_try(q, 1, d->step) && nd_trial_holds(q) &&
                      (nd_newton_step(&d->curvature, count, q->trial.gradient, d->work) < 0.9 * gain ||
                       q->trial.value < q->point->value - nd_signal(q));
        if (!better) {
            /* The last variable's step may be all rounding, as on a ridge; the others still deserve theirs. */
            if (count == 0 || (d->curvature.strength[count - 1] > 1e-6 && stride < 0.97 * last) || length <= STALE)
                return;
            most = count - 1;
            last = INFINITY;
            continue;
        }
        nd_adopt_trial(q);
        drift += length;
        if (drift > (q->f->cache->last.differenced && stride < last / 4 ? 100 : 1) * STALE) {
            drift = 0;
            if (!refresh(d))
                return;
        }
        last = stride;
    }
}

/* The Newton step that remains, and what the errors of a differenced gradient could add to it. */
static void estimate_errors(nd_dense_inquiry *d)
{
    nd_inquiry *q = d->inquiry;
    const nd_curvature *c = &d->curvature;
    const double *gradient_error = q->point->differenced ? q->f->cache->last.gradient_errors : NULL;
    nd_fill(q->n, INFINITY, d->error);
    nd_newton_step(c, c->rank, q->point->gradient, d->step);
    for (size_t k = 0; k < c->rank; k++)
        d->error[c->order[k]] = fabs(d->step[c->order[k]]);
    for (uint64_t seed = 1; gradient_error && seed <= 2; seed++) {
        for (size_t i = 0; i < q->n; i++)
            d->work[i] = nd_probe_entry(seed, i) * gradient_error[i] / 2;
        nd_newton_step(c, c->rank, d->work, d->work);
        for (size_t i = 0; i < q->n; i++)
            d->error[i] += fabs(d->work[i]);
    }
    for (size_t i = 0; i < q->n; i++)
        d->error[i] /= nd_size_for_errors(q, i);
}

/* Moves the first `count` variables by a first probe's length, and leaves in `work` how the gradient's change
 * differs from what the Hessian predicts, and in `step` the move. */
static bool test_model(nd_dense_inquiry *d, size_t count, double sign)
{
    nd_inquiry *q = d->inquiry;
    nd_fill(q->n, 0, d->step);
    for (size_t k = 0; k < count; k++) {
        size_t i = d->curvature.order[k];
        d->step[i] = ND_FIRST_PROBE * q->problem->tolerance * q->scale[i] * nd_probe_entry(3, i);
    }
    if (!nd_try(q, sign, d->step))
        return false;
    nd_step(q->n, q->trial.x, -1, q->point->x, d->step);
    nd_apply(q->n, q->n, d->hessian, d->step, d->work);
    for (size_t i = 0; i < q->n; i++)
        d->work[i] = q->trial.gradient[i] - q->point->gradient[i] - d->work[i];
    return true;
}

/* The model's minimum is within a resolution, and the model holds on both sides for thirty: so f has one there. */
static bool certify(nd_dense_inquiry *d, size_t count)
{
    nd_inquiry *q = d->inquiry;
    nd_newton_step(&d->curvature, count, q->point->gradient, d->step);
    if (nd_length_of(q, d->step) > 1)
        return false;
    for (int sign = -1; count > 0 && sign <= 1; sign += 2) {
        if (!test_model(d, count, sign) || nd_trial_falls(q))
            return false;
        nd_newton_step(&d->curvature, count, d->work, d->work);
        if (nd_length_of(q, d->work) > 0.1 * ND_FIRST_PROBE)
            return false;
    }
    return true;
}

/* The same certificate in coordinates where the Hessian is the identity. There a probe is short in every direction in
 * which f is steep, which suits estimates that are far better determined together than alone. */
static bool certify_whitened(nd_dense_inquiry *d, double share)
{
    nd_inquiry *q = d->inquiry;
    const nd_curvature *c = &d->curvature;
    for (size_t k = 0; k < c->rank; k++)
        d->work[k] = nd_probe_entry(3, k);
    nd_unwhiten(c, c->rank, d->work, d->step);
    double size = share * ND_FIRST_PROBE / nd_length_of(q, d->step);
    nd_scale(q->n, size, d->step);
    nd_whiten(c, c->rank, q->point->gradient, d->work);
    if (!(nd_max_abs(c->rank, d->work) <= size / ND_FIRST_PROBE))
        return false;
    for (int sign = -1; sign <= 1; sign += 2) {
        if (!nd_try(q, sign, d->step) || nd_trial_falls(q))
            return false;
        nd_whiten(c, c->rank, q->trial.gradient, d->work);
        for (size_t k = 0; k < c->rank; k++)
            if (!(fabs(d->work[k] - sign * size * nd_probe_entry(3, k)) <= 0.1 * size))
                return false;
    }
    return true;
}

static bool certify_all(nd_dense_inquiry *d)
{
    const nd_curvature *c = &d->curvature;
    if (certify(d, c->rank))
        return true;
    return c->rank == c->included && !d->inquiry->point->differenced && c->strength[c->rank - 1] > 1e-13 &&
           (certify_whitened(d, 1) || certify_whitened(d, 1e-2) || certify_whitened(d, 1e-4));
}

/* A wall has no gradient to show which way it leans, so a point against it cannot be verified. */
static bool meets_wall(nd_dense_inquiry *d)
{
    nd_inquiry *q = d->inquiry;
    for (size_t i = 0; i < q->n; i++) {
        /* A Hessian differenced across a wall makes the scale far too fine. */
        double x = q->point->x[i], coarse = nd_min(nd_scale_of(q->problem, i, x), fabs(x));
        double size = nd_max(q->scale[i], q->point->differenced ? coarse : 0);
        d->step[i] = q->free[i] ? ND_FIRST_PROBE * q->problem->tolerance * size * nd_probe_entry(3, i) : 0;
    }
    bool met = nd_jumps(q, d->step, 1) || nd_jumps(q, d->step, -1);
    if (met)
        memset(q->verdict->marks, ND_AT_WALL, q->n);
    return met;
}

/* Differences round a kink off into a parabola, which would pass. It follows meets_wall, and uses that step. */
static bool hides_kink(nd_dense_inquiry *d)
{
    nd_inquiry *q = d->inquiry;
    for (size_t i = 0; i < q->n; i++) {
        double x = q->point->x[i], length = fabs(d->step[i]);
        if (nd_blocked(q->problem, i, x, 1, length) || nd_blocked(q->problem, i, x, -1, length))
            d->step[i] = 0;
    }
    if (!nd_bends_sharply(q, d->step))
        return false;
    for (size_t i = 0; i < q->n; i++) {
        q->verdict->marks[i] |= q->free[i] ? ND_ROUGH : 0;
        q->scale[i] = nd_scale_of(q->problem, i, q->point->x[i]);
    }
    return true;
}

/* Marks the variables in which f is no parabola. True where the gradient jumps by enough to show in the value,
 * or the function ends. */
static bool mark_rough(nd_dense_inquiry *d)
{
    nd_inquiry *q = d->inquiry;
    size_t n = q->n;
    bool kinked = false;
    for (int sign = -1; sign <= 1; sign += 2) {
        if (!test_model(d, d->curvature.included, sign)) {
            kinked = true;
            continue;
        }
        for (size_t i = 0; i < n; i++) {
            double allowed = q->point->differenced && q->f->cache->last.gradient_errors
                                 ? 8 * q->f->cache->last.gradient_errors[i]
                                 : 0;
            for (size_t j = 0; j < n; j++)
                allowed += 0.1 * fabs(d->hessian[i + j * n] * d->step[j]);
            if (q->free[i] && fabs(d->work[i]) > allowed) {
                q->verdict->marks[i] |= ND_ROUGH;
                kinked |= fabs(d->work[i] * d->step[i]) > nd_signal(q);
            }
        }
    }
    return kinked;
}

static nd_status judge(nd_dense_inquiry *d)
{
    nd_inquiry *q = d->inquiry;
    if (!refresh(d))
        return ND_NOT_FINITE;
    if (q->problem->lower)
        snap_to_bounds(d);
    polish(d);
    estimate_errors(d);

    size_t strong = d->curvature.rank;
    double gain = nd_newton_step(&d->curvature, strong, q->point->gradient, d->step), length = nd_length_of(q, d->step);
    bool sloping = length > 1 && gain > ND_SIGNAL * q->least_noise && gain > nd_signal(q);
    if (sloping && nd_descend(q, d->step, nd_max(1 / length, nd_signal(q) / gain / 4)))
        return ND_SLOPING;
    for (size_t dropped = 0; strong > 0 && !(dropped == 0 ? certify_all(d) : certify(d, strong)); dropped++)
        strong -= 1 + (dropped > 4 ? strong / 4 : 0);
    if ((strong < d->curvature.included || q->point->differenced) && meets_wall(d))
        return ND_STALLED;
    bool hidden_kink = q->point->differenced && hides_kink(d);
    if (hidden_kink) {
        strong = 0;
        factor(d);
    }
    q->verdict->uncertified = d->curvature.included - strong;

    q->verdict->accuracy = 0;
    for (size_t k = 0; k < strong; k++) {
        size_t i = d->curvature.order[k];
        if (strong == d->curvature.included && d->error[i] > q->problem->tolerance)
            q->verdict->marks[i] |= ND_VAGUE;
        q->verdict->accuracy = nd_max(q->verdict->accuracy, strong == d->curvature.included ? d->error[i] : 0);
    }
    nd_status status = ND_CONVERGED;
    if (strong < d->curvature.included) {
        nd_status at_kink = hidden_kink || mark_rough(d) || sloping ? nd_judge_kink(q) : ND_CONVERGED;
        status = at_kink == ND_SLOPING ? at_kink : nd_judge_weak(d, strong);
        if (status == ND_CONVERGED && at_kink != ND_CONVERGED)
            return at_kink;
    }
    return status == ND_CONVERGED && q->verdict->accuracy > 10 * q->problem->tolerance ? ND_IMPRECISE : status;
}

nd_status nd_judge_dense(nd_inquiry *q)
{
    size_t n = q->n;
    nd_dense_inquiry d = {.inquiry = q};
    d.hessian = nd_scratch_doubles(&d.scratch, n * n);
    d.error = nd_scratch_doubles(&d.scratch, n);
    d.step = nd_scratch_doubles(&d.scratch, n);
    d.work = nd_scratch_doubles(&d.scratch, n);
    nd_curvature_init(&d.curvature, &d.scratch, n, q->scale);
    nd_status status = nd_have_memory(q->f->budget, &d.scratch) ? judge(&d) : ND_NO_MEMORY;
    nd_scratch_free(&d.scratch);
    return status;
}
