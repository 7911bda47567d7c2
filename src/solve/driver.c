#include "solve/method.h"

/* The rate of convergence is taken over a window of steps, since single ones zigzag. */
enum { WINDOW = 4, RISES_THAT_DIVERGE = 8 };
/* x has flown away at this many times where the run began, and a rising value at this many times its first. */
static const double RUNAWAY_X = 1e100, RUNAWAY_CLIMB = 1e6;
/* The slowest rate of convergence that is believed. */
static const double SLOWEST_RATE = 0.999;

static const nd_method *const methods[] = {
    &nd_gradient_descent,
    &nd_sgd,
    &nd_adam,
    &nd_cg_fletcher_reeves,
    &nd_cg_polak_ribiere,
    &nd_bfgs,
    &nd_lbfgs,
    &nd_lbfgsb,
    &nd_newton,
    &nd_trust_region,
    &nd_levenberg_marquardt,
    &nd_variable_projection,
    &nd_trust_region_cg,
    &nd_nelder_mead,
    &nd_bisection,
    &nd_brent,
    &nd_newton_raphson,
};

const nd_method *nd_find_method(const char *name)
{
    for (size_t i = 0; i < sizeof methods / sizeof methods[0]; i++)
        if (strcmp(methods[i]->name, name) == 0)
            return methods[i];
    return NULL;
}

nd_status nd_take_trial(nd_run *run, double step_size)
{
    run->may_rise = true;
    nd_clip(run->problem, run->trial.x);
    nd_evaluate(run->f, &run->trial);
    if (!nd_point_is_finite(run->problem->n, &run->trial))
        return isinf(run->trial.value) ? ND_DIVERGED : ND_NOT_FINITE;
    return nd_accept_trial(run, step_size);
}

typedef struct {
    double steps[WINDOW]; /* the latest, in resolutions */
    int close, rises;     /* iterations in a row */
    double first_value, reach;
    nd_point best; /* kept only while the method is above it */
} progress;

/* The geometric series of the steps still to come, at the recent rate. */
static bool looks_close(progress *p, const nd_run *run, double step)
{
    double *oldest = &p->steps[run->iteration % WINDOW];
    double rate = *oldest > 0 ? nd_min(sqrt(sqrt(step / *oldest)), SLOWEST_RATE) : SLOWEST_RATE;
    *oldest = step;
    p->close = step <= run->settings->closeness * (1 - rate) ? p->close + 1 : 0;
    return p->close >= 2;
}

static bool runs_away(progress *p, const nd_method *method, const nd_run *run)
{
    bool has_risen = run->point.value > run->trial.value && run->point.value > p->first_value;
    p->rises = has_risen && !method->is_constrained ? p->rises + 1 : 0;
    double climb = run->point.value - p->first_value;
    return run->point.value < ND_RUNAWAY_VALUE || nd_max_abs(run->problem->n, run->point.x) > p->reach ||
           (p->rises >= RISES_THAT_DIVERGE && climb > RUNAWAY_CLIMB * fabs(p->first_value));
}

static void keep_best(progress *p, nd_run *run)
{
    size_t n = run->problem->n;
    if (!run->may_rise || run->point.value <= run->trial.value || run->trial.value >= p->best.value)
        return;
    if (!p->best.x)
        p->best = nd_new_point(&run->scratch, n);
    if (nd_have_memory(run->f->budget, &run->scratch))
        nd_copy_point(n, &run->trial, &p->best);
}

static void observe(const nd_run *run)
{
    const nd_hooks *hooks = &run->settings->hooks;
    if (hooks->observe)
        hooks->observe(hooks->context, run);
}

/* After an iteration, run->trial is the point before it, and is free to be overwritten by the step. */
static nd_status review(progress *p, const nd_method *method, nd_run *run)
{
    const nd_problem *problem = run->problem;
    if (!method->finds_roots)
        keep_best(p, run);
    double *step = run->trial.x;
    nd_step(problem->n, run->point.x, -1, step, step);
    run->step_norm = nd_norm(problem->n, step);
    run->iteration++;
    observe(run);
    if (method->finds_roots)
        return nd_max_abs(problem->n, run->point.x) > p->reach ? ND_DIVERGED : ND_RUNNING;
    if (runs_away(p, method, run))
        return ND_DIVERGED;
    return !method->stops_itself && looks_close(p, run, nd_resolutions(problem, run->point.x, step)) ? ND_FINISHED
                                                                                                     : ND_RUNNING;
}

static bool is_off_leash(const nd_run *run, const double *first)
{
    for (size_t i = 0; first && i < run->problem->n; i++)
        if (nd_is_logarithmic(run->problem, i) && fabs(run->point.x[i] - first[i]) > run->settings->log_leash)
            return true;
    return false;
}

static nd_status iterate(const nd_method *method, nd_run *run)
{
    const nd_evaluator *f = run->f;
    const nd_problem *problem = run->problem;
    progress p = {.first_value = run->point.value,
                  .reach = RUNAWAY_X * nd_max(1, nd_max_abs(problem->n, run->point.x)),
                  .best.value = NAN};
    if (!isfinite(run->point.value))
        return ND_NOT_FINITE;
    double *first = run->settings->log_leash > 0 ? nd_scratch_doubles(&run->scratch, problem->n) : NULL;
    nd_copy(first ? problem->n : 0, run->point.x, first);
    observe(run);
    nd_status status = ND_RUNNING;
    while (status == ND_RUNNING && !nd_stopped(f)) {
        if (run->iteration >= run->settings->max_iterations || is_off_leash(run, first))
            status = p.rises >= RISES_THAT_DIVERGE ? ND_DIVERGED : ND_MAX_ITERATIONS;
        else if ((status = method->iterate(run)) == ND_RUNNING)
            status = review(&p, method, run);
    }
    if (f->budget->stop == ND_INTERRUPTED && p.best.value < run->point.value)
        nd_copy_point(problem->n, &p.best, &run->point);
    return status;
}

nd_status nd_drive(const nd_evaluator *f, const nd_method *method, const nd_settings *settings, nd_point *point)
{
    const nd_problem *problem = f->problem;
    nd_run run = {.f = f, .problem = problem, .settings = settings, .point = *point};
    run.trial = nd_new_point(&run.scratch, problem->n);
    run.state = run.scratch.failed ? NULL : method->start(&run);
    nd_status status = nd_have_memory(f->budget, &run.scratch) && !nd_stopped(f) ? iterate(method, &run) : ND_RUNNING;
    /* A start that the budget cut short keeps the value that the caller knew. */
    if (run.iteration > 0 || !nd_stopped(f))
        nd_copy_point(problem->n, &run.point, point);
    if (run.state && method->finish)
        method->finish(run.state);
    nd_scratch_free(&run.scratch);
    return nd_stopped(f) ? f->budget->stop : status;
}
