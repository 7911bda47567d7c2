/* A trust region that never forms the Hessian (Steihaug 1983). With bounds, it works on the free variables and
 * projects the step. */
#include <float.h>

#include "solve/line_search.h"
#include "solve/linear_cg.h"
#include "solve/method.h"

enum { MOST_TRIALS = 100 };
/* The residual must fall by the square root of the slope's fall so far, within these (Eisenstat and Walker 1996). */
static const double LEAST_FORCING = 1e-6, MOST_FORCING = 0.1;
/* Ratios of the fall to the predicted one that shrink the radius, and that double it. */
static const double POOR = 0.25, GOOD = 0.75;

typedef struct {
    nd_cg cg;
    double radius, first_slope;
} region;

static void *start(nd_run *run)
{
    region *t = nd_scratch_take(&run->scratch, 1, sizeof *t);
    nd_evaluate(run->f, &run->point);
    if (t) {
        nd_cg_init(&t->cg, &run->scratch, run->problem->n);
        t->first_slope = nd_norm(run->problem->n, run->point.gradient);
        t->radius = nd_max(nd_norm(run->problem->n, run->point.x), 1);
    }
    return t;
}

static void hold_at_bounds(const nd_run *run, double *v)
{
    for (size_t i = 0; run->problem->lower && i < run->problem->n; i++)
        if (nd_blocked(run->problem, i, run->point.x[i], -run->point.gradient[i], 0))
            v[i] = 0;
}

static double length_to_edge(const nd_cg *cg, double radius)
{
    double dd = nd_dot(cg->n, cg->direction, cg->direction), xd = nd_dot(cg->n, cg->x, cg->direction);
    double room = nd_max(radius * radius - nd_dot(cg->n, cg->x, cg->x), 0);
    return room / (xd + sqrt(xd * xd + dd * room));
}

/* Leaves the step in cg.x, and returns the fall that the model predicts for it. */
static double solve_model(nd_run *run, region *t)
{
    nd_cg *cg = &t->cg;
    size_t n = cg->n;
    for (size_t i = 0; i < n; i++)
        cg->residual[i] = -run->point.gradient[i];
    hold_at_bounds(run, cg->residual);
    double slope = nd_norm(n, cg->residual),
           enough = slope * nd_clamp(sqrt(slope / t->first_slope), LEAST_FORCING, MOST_FORCING);
    nd_cg_start(cg);
    for (size_t k = 0; k < 2 * n + 10 && nd_norm(n, cg->residual) > enough; k++) {
        nd_copy(n, cg->residual, cg->product);
        nd_cg_turn(cg);
        nd_hessian_product(run->f, &run->point, cg->direction, cg->product);
        hold_at_bounds(run, cg->product);
        if (!nd_all_finite(n, cg->product))
            nd_fill(n, 0, cg->product);
        double length = nd_cg_step_length(cg), to_edge = length_to_edge(cg, t->radius);
        bool inside = length > 0 && length < to_edge;
        nd_cg_advance(cg, inside ? length : to_edge);
        if (!inside)
            break;
    }
    return (nd_dot(n, cg->x, cg->residual) - nd_dot(n, cg->x, run->point.gradient)) / 2;
}

static nd_status iterate(nd_run *run)
{
    region *t = run->state;
    const nd_evaluator *f = run->f;
    const nd_problem *problem = run->problem;
    size_t n = problem->n;
    double rounding = 4 * DBL_EPSILON * fabs(run->point.value), *step = t->cg.x;
    for (int trials = 0; trials < MOST_TRIALS && !nd_stopped(f); trials++) {
        double predicted = solve_model(run, t), length = nd_norm(n, step);
        if (!(predicted > rounding))
            return ND_FINISHED;
        nd_step(n, run->point.x, 1, step, run->trial.x);
        if (nd_longest_step(problem, run->point.x, step) < 1) {
            nd_clip(problem, run->trial.x);
            nd_step(n, run->trial.x, -1, run->point.x, step);
            nd_hessian_product(f, &run->point, step, t->cg.product);
            predicted = -nd_dot(n, step, run->point.gradient) - nd_dot(n, step, t->cg.product) / 2;
        }
        nd_evaluate_below(f, &run->trial, run->point.value, NULL);
        double ratio = predicted > 0 && nd_point_is_finite(n, &run->trial)
                           ? (run->point.value - run->trial.value) / predicted
                           : -1;
        t->radius = ratio < POOR ? length / 4 : ratio > GOOD ? nd_max(t->radius, 2 * length) : t->radius;
        if (ratio > ND_DECREASE)
            return nd_accept_trial(run, t->radius);
    }
    return ND_FINISHED;
}

const nd_method nd_trust_region_cg = {.name = "trust-region-cg", .start = start, .iterate = iterate};
