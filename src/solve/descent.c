/* Gradient descent and nonlinear conjugate gradients: methods that keep one direction. */
#include "solve/line_search.h"
#include "solve/method.h"

/* Conjugacy needs nearly exact line searches; steepest descent gains less from them. */
static const double CONJUGATE_SEARCH = 0.1, STEEPEST_SEARCH = 0.4;
/* Gradients that overlap by this share have lost their conjugacy (Powell 1977). */
static const double LOST_CONJUGACY = 0.2;

typedef struct {
    double *direction, *last_gradient;
    double last_decrease; /* step × slope of the last search, which the next first trial repeats */
    size_t since_restart;
} descent;

static void *start(nd_run *run)
{
    descent *d = nd_scratch_take(&run->scratch, 1, sizeof *d);
    if (d) {
        d->direction = nd_scratch_doubles(&run->scratch, run->problem->n);
        d->last_gradient = nd_scratch_doubles(&run->scratch, run->problem->n);
    }
    nd_evaluate(run->f, &run->point);
    return d;
}

static nd_status search(nd_run *run, descent *d, double curvature)
{
    double slope = nd_dot(run->problem->n, run->point.gradient, d->direction);
    double step =
        d->last_decrease < 0 ? d->last_decrease / slope : nd_first_step(run->problem, run->point.x, d->direction);
    if (!nd_line_search(run->f, &run->point, d->direction, curvature, &step, &run->trial))
        return ND_FINISHED;
    d->last_decrease = step * slope;
    return nd_accept_trial(run, step);
}

static void point_downhill(const nd_run *run, double *direction)
{
    for (size_t i = 0; i < run->problem->n; i++) {
        double down = -run->point.gradient[i];
        direction[i] = nd_blocked(run->problem, i, run->point.x[i], down, 0) ? 0 : down;
    }
}

static nd_status descend(nd_run *run)
{
    descent *d = run->state;
    point_downhill(run, d->direction);
    double rate = nd_learning_rate(run, run->iteration + 1);
    if (rate == 0 && !run->settings->hooks.rate)
        return search(run, d, STEEPEST_SEARCH);
    if (nd_max_abs(run->problem->n, d->direction) == 0)
        return ND_FINISHED;
    nd_step(run->problem->n, run->point.x, rate, d->direction, run->trial.x);
    return nd_take_trial(run, rate);
}

/* Restarts once successive gradients are far from orthogonal (Powell 1977), and whenever a search fails. */
static nd_status conjugate(nd_run *run, bool polak_ribiere)
{
    descent *d = run->state;
    size_t n = run->problem->n;
    const double *g = run->point.gradient;
    double squared = nd_dot(n, g, g), overlap = nd_dot(n, g, d->last_gradient);
    double beta = (squared - (polak_ribiere ? overlap : 0)) / nd_dot(n, d->last_gradient, d->last_gradient);
    bool restart =
        !(beta > 0 && isfinite(beta)) || (d->since_restart >= n && fabs(overlap) >= LOST_CONJUGACY * squared);
    nd_copy(n, g, d->last_gradient);
    if (!restart) {
        nd_scale(n, beta, d->direction);
        nd_step(n, d->direction, -1, g, d->direction);
        d->since_restart++;
        if (search(run, d, CONJUGATE_SEARCH) == ND_RUNNING)
            return ND_RUNNING;
    }
    d->since_restart = 1;
    point_downhill(run, d->direction);
    return search(run, d, CONJUGATE_SEARCH);
}

static nd_status fletcher_reeves(nd_run *run)
{
    return conjugate(run, false);
}

static nd_status polak_ribiere(nd_run *run)
{
    return conjugate(run, true);
}

const nd_method nd_gradient_descent = {.name = "gradient-descent", .start = start, .iterate = descend};
const nd_method nd_cg_fletcher_reeves = {.name = "cg-fr", .start = start, .iterate = fletcher_reeves};
const nd_method nd_cg_polak_ribiere = {.name = "cg-pr", .start = start, .iterate = polak_ribiere};
