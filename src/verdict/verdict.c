#include <float.h>

#include "verdict/inquiry.h"

enum { MOST_ROUNDS = 12, FINE_ROUNDS = 3, SMALL_MOVE = 100 };

double nd_signal(nd_inquiry *q)
{
    if (!q->noise_measured)
        q->verdict->noise = nd_max(q->least_noise, nd_noise(q->f, q->point->x, q->point->value));
    q->noise_measured = true;
    return ND_SIGNAL * q->verdict->noise;
}

void nd_find_free(nd_inquiry *q)
{
    for (size_t i = 0; i < q->n; i++) {
        double resolution = q->problem->tolerance * q->scale[i];
        q->free[i] = !nd_blocked(q->problem, i, q->point->x[i], -q->point->gradient[i], resolution);
    }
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
    return nd_resolutions(q->problem, q->point->x, step) <= q->verdict->reach ||
           (q->verdict->finished && gain <= 4 * nd_signal(q));
}

void nd_adopt_trial(nd_inquiry *q)
{
    if (fabs(q->trial.value) < 0.5 * fabs(q->point->value))
        q->noise_measured = false;
    nd_copy_point(q->n, &q->trial, q->point);
}

/* A lower point within a few resolutions is only more polish. */
static bool take_small_move(nd_inquiry *q)
{
    nd_verdict *verdict = q->verdict;
    if (isnan(verdict->better.value))
        return false;
    nd_step(q->n, verdict->better.x, -1, q->point->x, q->trial.x);
    if (nd_resolutions(q->problem, q->point->x, q->trial.x) > nd_min(verdict->reach, SMALL_MOVE))
        return false;
    nd_copy(q->n, verdict->better.x, q->trial.x);
    nd_evaluate(q->f, &q->trial);
    if (!nd_point_is_finite(q->n, &q->trial))
        return false;
    nd_adopt_trial(q);
    return true;
}

static nd_status hear(nd_inquiry *q)
{
    for (int round = 1;; round++) {
        q->verdict->better.value = NAN;
        q->verdict->accuracy = NAN;
        memset(q->verdict->marks, 0, q->n);
        q->coarse = round > FINE_ROUNDS;
        q->noise_measured = false;
        q->verdict->noise = q->least_noise = DBL_EPSILON * fabs(q->point->value);
        nd_status status = q->verdict->dense ? nd_judge_dense(q) : nd_judge_by_products(q);
        if (round == MOST_ROUNDS || !take_small_move(q))
            return status;
    }
}

nd_status nd_judge(const nd_evaluator *f, nd_point *point, nd_verdict *verdict)
{
    const nd_problem *problem = f->problem;
    size_t n = problem->n;
    nd_evaluator precise = nd_with_accuracy(f, ND_PRECISE);
    nd_inquiry q = {.f = &precise, .problem = problem, .verdict = verdict, .point = point, .n = n};
    q.scale = nd_scratch_doubles(&q.scratch, n);
    q.free = nd_scratch_take(&q.scratch, n, sizeof *q.free);
    q.trial = nd_new_point(&q.scratch, n);
    nd_status status = nd_have_memory(f->budget, &q.scratch) ? hear(&q) : ND_NO_MEMORY;
    for (size_t i = 0; problem->lower && i < n; i++)
        if (nd_min(point->x[i] - problem->lower[i], problem->upper[i] - point->x[i]) <=
            (q.scale ? 1e-2 * problem->tolerance * q.scale[i] : 0))
            verdict->marks[i] |= ND_ON_BOUND;
    nd_scratch_free(&q.scratch);
    return nd_stopped(f) ? f->budget->stop : status;
}
