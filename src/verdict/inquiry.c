#include "verdict/inquiry.h"

#include <float.h>

/* A first probe at the default tolerance, as a share of the scale. */
static const double PROBE = ND_FIRST_PROBE * 1e-6;
/* No scale is so fine that such a probe changes f by fewer signals than this, or x by fewer last bits. */
static const double SIGNALS_IN_A_PROBE = 1e4, BITS_IN_A_PROBE = 1e3;
/* A minimum of value 0 at x = 0 looks the same on every scale, so refinement ends at this share of the problem's. */
static const double FINEST_SHARE = 1e-8;
/* A value has vanished within this many signals of 0, or at this share of the least change that matters. */
static const double VANISHED_SIGNALS = 1e3, VANISHED_SHARE = 1e-9;
/* Noise is sampled on steps of this share of a probe, so that few of a function's kinks can lie among them. */
static const double NOISE_RAY = 0.03;
/* A bound on rounding adds every error with the same sign; this many times the typical noise is a fair guess. */
static const double BOUND_OVER_NOISE = 4;
enum { MOST_DESCENTS = 200, JUMP_HALVINGS = 24 };
/* A jump is this many times the noise; and rounding inside the function makes none of this share of the whole fall. */
static const double LEAST_JUMP = 1e4, JUMP_OF_FALL = 1e-9;

bool nd_open_inquiry(nd_inquiry *q, const nd_evaluator *f, nd_point *point, nd_verdict *verdict)
{
    size_t n = f->problem->n;
    *q = (nd_inquiry){.f = f, .problem = f->problem, .n = n, .point = point, .verdict = verdict};
    q->scale = nd_scratch_doubles(&q->scratch, n);
    q->free = nd_scratch_take(&q->scratch, n, sizeof *q->free);
    q->trial = nd_new_point(&q->scratch, n);
    nd_reopen_inquiry(q);
    return nd_have_memory(f->budget, &q->scratch);
}

void nd_reopen_inquiry(nd_inquiry *q)
{
    nd_verdict *verdict = q->verdict;
    memset(verdict->marks, 0, q->n);
    verdict->cause = ND_NO_CAUSE;
    verdict->better.value = verdict->accuracy = NAN;
    verdict->noise = q->least_noise = DBL_EPSILON * fabs(q->point->value);
    q->noise_measured = false;
}

static double find_height(const nd_inquiry *q, const double *roots)
{
    double least_change = INFINITY;
    for (size_t i = 0; i < q->n; i++) {
        double step = FINEST_SHARE * q->scale[i];
        double change = fabs(q->point->gradient[i]) * step + pow(roots[i] * step, 2) / 2;
        least_change = nd_min(least_change, change > 0 ? change : INFINITY);
    }
    return nd_max(fabs(q->point->value), isfinite(least_change) ? least_change : 0);
}

/* The problem's scale is too coarse for a variable that is tiny, or far from zero, and yet sharply determined. */
static void refine_scales(nd_inquiry *q, const double *roots)
{
    double visible = SIGNALS_IN_A_PROBE * ND_SIGNAL * q->verdict->noise;
    q->height = find_height(q, roots);
    for (size_t i = 0; i < q->n; i++) {
        double by_curvature = sqrt(2 * nd_max(q->height, visible / (PROBE * PROBE))) / roots[i];
        double by_slope = nd_max(q->height, visible / PROBE) / fabs(q->point->gradient[i]);
        double finest = BITS_IN_A_PROBE * DBL_EPSILON * fabs(q->point->x[i]) / PROBE;
        double natural = nd_max(finest, nd_min(nd_min(INFINITY, by_curvature), by_slope));
        q->scale[i] = nd_min(q->scale[i], natural > 0 ? natural : INFINITY);
    }
}

/* A bound holds a variable whose slope presses on it, with nothing left to gain on the way there. A slope that
 * would gain nothing visible beyond the bound may be only what the others have left, as on a ridge. */
static bool is_held(const nd_inquiry *q, size_t i, double root)
{
    const nd_problem *problem = q->problem;
    double x = q->point->x[i], slope = q->point->gradient[i], signal = ND_SIGNAL * q->verdict->noise;
    if (nd_lower_of(problem, i) == nd_upper_of(problem, i))
        return true;
    double way = slope > 0 ? x - nd_lower_of(problem, i) : nd_upper_of(problem, i) - x;
    return fabs(slope) * q->scale[i] > signal && fabs(slope) >= root * sqrt(q->verdict->noise) &&
           way <= problem->tolerance * q->scale[i] && fabs(slope) * way <= PROBE * PROBE * q->height;
}

void nd_survey(nd_inquiry *q, const double *roots)
{
    const double *x = q->point->x;
    double slope = 0, stiffness = 0;
    for (size_t i = 0; i < q->n; i++) {
        slope += fabs(q->point->gradient[i] * x[i]);
        stiffness += roots ? pow(roots[i] * nd_last_bit(q->problem, i, x[i]), 2) : 0;
        q->scale[i] = nd_scale_of(q->problem, i, x[i]);
    }
    /* Differences across a jump would make this huge; and their own samples of the noise include it. */
    q->grain = q->point->differenced ? 0 : DBL_EPSILON * slope + stiffness;
    q->least_noise = DBL_EPSILON * fabs(q->point->value) + q->grain;
    q->verdict->noise = q->noise_measured ? nd_max(q->verdict->noise, q->least_noise) : q->least_noise;
    q->height = fabs(q->point->value);
    q->scales_are_fine = roots;
    if (roots)
        refine_scales(q, roots);
    for (size_t i = 0; i < q->n; i++)
        q->free[i] = !q->problem->lower || !is_held(q, i, roots ? roots[i] : 0);
}

/* Among huge terms that cancel, it is the noise that has come up to the value. */
static bool noise_has_risen(nd_inquiry *q)
{
    double first = q->f->budget->first_value;
    if (!(first <= VANISHED_SIGNALS * nd_signal(q)))
        return false;
    bool was_sampled = q->noise_is_sampled;
    double at_start = nd_noise_near(q, q->problem->start, first);
    q->noise_is_sampled = was_sampled;
    return first > VANISHED_SIGNALS * ND_SIGNAL * at_start;
}

void nd_coarsen_if_vanished(nd_inquiry *q)
{
    double value = q->point->value, signal = nd_signal(q);
    bool in_noise = value >= -q->verdict->noise && value <= VANISHED_SIGNALS * signal && !noise_has_risen(q);
    q->vanished = in_noise || fabs(value) < VANISHED_SHARE * q->height;
    q->scales_are_fine &= !q->vanished;
    for (size_t i = 0; q->vanished && i < q->n; i++)
        q->scale[i] = nd_scale_of(q->problem, i, q->point->x[i]);
}

static double sample_noise(const nd_inquiry *q, const double *x, double value)
{
    nd_sampler sampler;
    nd_metered metered = nd_metered_of(q->f);
    nd_open_sampler(&sampler, &metered, ND_OF_VALUE, x, &value);
    double *steps = nd_scratch_doubles(&sampler.scratch, q->n), noise = NAN;
    if (nd_have_memory(q->f->budget, &sampler.scratch)) {
        for (size_t i = 0; i < q->n; i++) {
            bool has_shrunk = fabs(x[i]) < fabs(q->point->x[i]) / 2 && !nd_is_logarithmic(q->problem, i);
            double scale = has_shrunk ? nd_min(q->scale[i], fabs(x[i])) : q->scale[i];
            steps[i] = NOISE_RAY * nd_max(PROBE * scale, BITS_IN_A_PROBE * nd_last_bit(q->problem, i, x[i]));
        }
        noise = q->scales_are_fine ? nd_measure_noise_over(&sampler, steps) : nd_measure_noise(&sampler);
    }
    nd_scratch_free(&sampler.scratch);
    return noise;
}

double nd_noise_near(nd_inquiry *q, const double *x, double value)
{
    double replayed;
    nd_rounding rounding = {0};
    nd_ask_exactly(q->f, x, (nd_request){.value = &replayed, .rounding = &rounding});
    double noise = isfinite(rounding.bound) ? rounding.bound / BOUND_OVER_NOISE : 0;
    q->noise_is_sampled = !(rounding.complete && noise > 0);
    return nd_max(noise, q->noise_is_sampled ? sample_noise(q, x, value) : DBL_EPSILON * fabs(value));
}

double nd_signal(nd_inquiry *q)
{
    if (!q->noise_measured)
        q->verdict->noise = nd_max(q->least_noise, nd_noise_near(q, q->point->x, q->point->value));
    q->noise_measured = true;
    return ND_SIGNAL * q->verdict->noise;
}

double nd_length_of(const nd_inquiry *q, const double *step)
{
    double largest = 0;
    for (size_t i = 0; i < q->n; i++)
        if (!(fabs(step[i]) <= largest * q->scale[i]))
            largest = isnan(step[i]) ? INFINITY : fabs(step[i]) / q->scale[i];
    return largest / q->problem->tolerance;
}

static void place_trial(nd_inquiry *q, double t, const double *step)
{
    nd_step(q->n, q->point->x, t, step, q->trial.x);
    nd_clip(q->problem, q->trial.x);
}

double nd_try_value(nd_inquiry *q, double t, const double *step)
{
    place_trial(q, t, step);
    return nd_value_at(q->f, q->trial.x);
}

bool nd_try(nd_inquiry *q, double t, const double *step)
{
    place_trial(q, t, step);
    nd_evaluate(q->f, &q->trial);
    return nd_point_is_finite(q->n, &q->trial);
}

bool nd_trial_holds(nd_inquiry *q)
{
    double rise = q->trial.value - q->point->value;
    return rise <= ND_SIGNAL * q->least_noise || rise <= nd_signal(q);
}

bool nd_trial_falls(nd_inquiry *q)
{
    double fall = q->point->value - q->trial.value;
    return fall > ND_SIGNAL * q->least_noise && fall > nd_signal(q);
}

bool nd_may_polish(nd_inquiry *q, const double *step, double gain)
{
    return nd_resolutions(q->problem, q->point->x, step) <= q->reach || (q->finished && gain <= 4 * nd_signal(q));
}

void nd_adopt_trial(nd_inquiry *q)
{
    /* Noise belongs to a place, and to a size of value. */
    for (size_t i = 0; i < q->n; i++)
        q->noise_measured &= fabs(q->trial.x[i] - q->point->x[i]) <= q->scale[i] / 2;
    q->noise_measured &= fabs(q->trial.value) >= fabs(q->point->value) / 2;
    nd_copy_point(q->n, &q->trial, q->point);
}

bool nd_keep_if_better(nd_inquiry *q, const double *x, double value)
{
    nd_point *better = &q->verdict->better;
    if (!isfinite(value) || value >= better->value || !(value < q->point->value - nd_signal(q)))
        return false;
    nd_copy(q->n, x, better->x);
    better->value = value;
    return true;
}

double nd_descend(nd_inquiry *q, const double *step, double shortest_share)
{
    double t = 1, taken = 0;
    for (int tries = 0; tries < MOST_DESCENTS && t >= shortest_share && !nd_stopped(q->f); tries++) {
        if (nd_keep_if_better(q, q->trial.x, nd_try_value(q, t, step)))
            taken = t;
        else if (taken > 0)
            break;
        t *= taken > 0 ? 2 : 0.25;
    }
    return taken;
}

/* Halving the interval, towards the greater change, soon shrinks the change of a continuous function. */
bool nd_jumps(nd_inquiry *q, const double *step, double sign)
{
    double ends[2] = {0, sign}, values[2] = {q->point->value, NAN}, whole = NAN;
    for (int halvings = 0; halvings < JUMP_HALVINGS; halvings++) {
        double t = halvings == 0 ? sign : (ends[0] + ends[1]) / 2;
        double value = nd_try_value(q, t, step);
        /* Differences cannot be trusted where the function ends. Exact gradients can still show a minimum there. */
        if (!isfinite(value))
            return q->point->differenced;
        bool replaces_far = halvings == 0 || fabs(value - values[0]) > fabs(values[1] - value);
        ends[replaces_far] = t;
        values[replaces_far] = value;
        whole = halvings == 0 ? value - values[0] : whole;
        if (!(values[1] - values[0] > whole / 4 && whole > LEAST_JUMP * DBL_EPSILON * fabs(q->point->value)))
            return false;
    }
    return whole > LEAST_JUMP * nd_noise(q->f, q->point->x, q->point->value) &&
           !(whole < JUMP_OF_FALL * fabs(q->f->budget->first_value - q->point->value));
}
