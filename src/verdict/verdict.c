#include "solve/sparse_hessian.h"
#include "verdict/tests.h"

/* The most variables for which the Hessian is formed at once: by differences, and exactly. Up to ND_MOST_DENSE, it is
 * formed where standard errors need it anyway, or where its products leave a doubt. */
enum { DENSE_BY_DIFFERENCES = 40, DENSE_EXACT = 200 };
/* In resolutions: how far the answer of a named method may be polished, and a move that needs no new search. */
static const double POLISH = 100, SMALL_MOVE = 100;
enum { MOST_SMALL_MOVES = 12, MOST_LOOKS_BEYOND = 3 };

static bool has_marks(const nd_inquiry *q)
{
    for (size_t i = 0; i < q->n; i++)
        if (q->verdict->marks[i])
            return true;
    return false;
}

static nd_status examine_whole(nd_inquiry *q, nd_ending ending)
{
    size_t n = q->n;
    nd_reopen_inquiry(q);
    if (n <= (!ending.exact ? DENSE_BY_DIFFERENCES : ending.is_fit ? ND_MOST_DENSE : DENSE_EXACT))
        return nd_judge_dense(q);
    nd_status status = nd_judge_by_products(q, q->f->budget->evaluations);
    if (status != ND_CONVERGED || has_marks(q)) {
        nd_status smoothed = nd_judge_smoothed(q);
        if (smoothed)
            return smoothed;
    }
    bool in_doubt = status == ND_STALLED || (status == ND_CONVERGED && has_marks(q));
    if (n > ND_MOST_DENSE || !(ending.exact ? in_doubt : ending.is_fit && status == ND_CONVERGED))
        return status;
    nd_reopen_inquiry(q);
    return nd_judge_dense(q);
}

/* A sparse factor has half the digits of a refined whole one, so where that is what may be lacking, and a whole one
 * can be had, it has the last word. */
static nd_status examine(nd_inquiry *q, nd_ending ending)
{
    nd_reopen_inquiry(q);
    nd_copy(q->n, q->point->x, q->trial.x);
    nd_status status = ending.exact && nd_sparse_hessian_at(q->f, &q->trial) ? nd_judge_dense(q) : ND_RUNNING;
    nd_cause cause = q->verdict->cause;
    if (status && !(status == ND_STALLED && cause != ND_AT_WALL && cause != ND_AT_KINKS && q->n <= ND_MOST_DENSE))
        return status;
    const nd_evaluator *given = q->f;
    nd_evaluator whole = *given;
    whole.form = ND_WHOLE_ONLY;
    q->f = &whole;
    status = examine_whole(q, ending);
    q->f = given;
    return status;
}

/* A lower point within a few resolutions is only more polish. */
static bool take_small_move(nd_inquiry *q)
{
    const nd_point *better = &q->verdict->better;
    if (isnan(better->value))
        return false;
    double *step = q->trial.gradient;
    nd_step(q->n, better->x, -1, q->point->x, step);
    if (nd_resolutions(q->problem, q->point->x, step) > nd_min(q->reach, SMALL_MOVE))
        return false;
    nd_copy(q->n, better->x, q->trial.x);
    nd_evaluate(q->f, &q->trial);
    if (!nd_point_is_finite(q->n, &q->trial))
        return false;
    nd_adopt_trial(q);
    return true;
}

static nd_status hear(nd_inquiry *q, nd_ending ending)
{
    nd_status status = examine(q, ending);
    for (int moves = 0; moves < MOST_SMALL_MOVES && take_small_move(q); moves++)
        status = examine(q, ending);
    if (status == ND_CONVERGED && q->problem->lower)
        status = nd_confirm_bounds(q);
    return status == ND_CONVERGED && q->verdict->accuracy > ND_LENIENCE * q->problem->tolerance ? ND_IMPRECISE : status;
}

/* A named method stays where it stopped, but the lower points beyond it may show why it had to. */
static nd_status look_beyond(nd_inquiry *q, nd_ending ending, nd_status status)
{
    nd_inquiry further;
    nd_scratch *scratch = &q->scratch;
    nd_point at = nd_new_point(scratch, q->n);
    nd_verdict seen = {.marks = nd_scratch_take(scratch, q->n, 1), .better.x = nd_scratch_doubles(scratch, q->n)};
    if (!nd_have_memory(q->f->budget, scratch))
        return status;
    nd_status there = status;
    const nd_point *better = &q->verdict->better;
    bool ready = nd_open_inquiry(&further, q->f, &at, &seen);
    for (int looks = 0; ready && looks < MOST_LOOKS_BEYOND && !isnan(better->value); looks++) {
        nd_copy(q->n, better->x, at.x);
        at.value = better->value;
        there = examine(&further, ending);
        better = &seen.better;
    }
    nd_scratch_free(&further.scratch);
    if (there != ND_NO_FINITE_OPTIMUM)
        return status;
    memcpy(q->verdict->marks, seen.marks, q->n);
    return there;
}

static void mark_bounds(nd_inquiry *q)
{
    for (size_t i = 0; q->problem->lower && i < q->n; i++) {
        double x = q->point->x[i];
        if (x == q->problem->lower[i] || x == q->problem->upper[i] || (q->scale[i] > 0 && !q->free[i]))
            q->verdict->marks[i] |= ND_ON_BOUND;
    }
}

static nd_status decide(nd_inquiry *q, nd_ending ending)
{
    bool spent = ending.stop == ND_MAX_ITERATIONS;
    if (nd_stopped(q->f) || !isfinite(q->point->value))
        return ND_NOT_FINITE;
    if (q->n == 0)
        return ND_CONVERGED;
    /* Steps that have flown far may still have come down on a minimum. */
    if (ending.stop == ND_DIVERGED && (ending.named || nd_value_ran_away(q, ending)))
        return nd_recognise_runaway(q, ending, ND_DIVERGED);
    q->reach = spent ? 1 : ending.named ? POLISH : INFINITY;
    q->finished = !spent;
    nd_status status = hear(q, ending);
    mark_bounds(q);
    if (status == ND_CONVERGED && q->point->value > ND_RUNAWAY_VALUE)
        return status;
    if (spent)
        return ND_MAX_ITERATIONS;
    if (ending.named && !isnan(q->verdict->better.value))
        status = look_beyond(q, ending, status);
    if (status == ND_SLOPING || status == ND_STALLED) {
        nd_cause cause = status == ND_SLOPING ? ND_STILL_SLOPING : q->verdict->cause;
        cause = ending.stop == ND_SINGULAR ? ND_SINGULAR_STEP : ending.stop == ND_NOT_FINITE ? ND_ENDLESS_STEP : cause;
        status = nd_because(q, ND_STALLED, cause);
    }
    return nd_recognise_runaway(q, ending, status);
}

void nd_judge_minimum(const nd_evaluator *f, nd_ending ending, nd_point *point, nd_verdict *verdict)
{
    nd_evaluator precise = nd_with_accuracy(f, ND_PRECISE);
    nd_inquiry q;
    nd_status status = nd_open_inquiry(&q, &precise, point, verdict) ? decide(&q, ending) : ND_NO_MEMORY;
    verdict->status = nd_stopped(f) ? f->budget->stop : status;
    nd_scratch_free(&q.scratch);
}
