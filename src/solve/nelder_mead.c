/* Nelder-Mead, with the coefficients of Gao and Han (2012) and trial points clipped to the bounds. A simplex can
 * collapse away from a minimum, so a small one is rebuilt until that brings nothing more. */
#include <float.h>

#include "solve/method.h"

/* The edges of the first simplex, and of one that only checks an answer, as shares of the variables' sizes. */
static const double FIRST_EDGE = 0.1, CHECKING_EDGE = 0.01;

typedef struct {
    size_t n;
    double **vertex, *value; /* n + 1 of each, best first */
    double *centre, *reflected, *further;
    double settled, *settled_x; /* the best vertex when the simplex was last rebuilt */
} simplex;

static double value_at(const nd_evaluator *f, double *x)
{
    nd_clip(f->problem, x);
    double value = nd_value_at(f, x);
    return isfinite(value) ? value : INFINITY;
}

/* Moves vertex k up to its place among those before it. */
static void rank(simplex *s, size_t k)
{
    double *vertex = s->vertex[k], value = s->value[k];
    for (; k > 0 && value < s->value[k - 1]; k--) {
        s->vertex[k] = s->vertex[k - 1];
        s->value[k] = s->value[k - 1];
    }
    s->vertex[k] = vertex;
    s->value[k] = value;
}

static void build(nd_run *run, simplex *s, double share)
{
    const nd_evaluator *f = run->f;
    const nd_problem *problem = run->problem;
    const double *x = run->point.x;
    nd_copy(s->n, x, s->vertex[0]);
    s->value[0] = run->point.value;
    for (size_t i = 0; i < s->n; i++) {
        double step = share * nd_typical_size(problem, i, x[i]), *vertex = s->vertex[i + 1];
        bool backwards = nd_upper_of(problem, i) - x[i] < nd_min(step, x[i] - nd_lower_of(problem, i));
        nd_copy(s->n, x, vertex);
        vertex[i] += backwards ? -step : step;
        s->value[i + 1] = value_at(f, vertex);
        rank(s, i + 1);
    }
}

static void *start(nd_run *run)
{
    size_t n = run->problem->n;
    simplex *s = nd_scratch_take(&run->scratch, 1, sizeof *s);
    if (!s)
        return NULL;
    *s = (simplex){.n = n,
                   .vertex = nd_scratch_take(&run->scratch, n + 1, sizeof *s->vertex),
                   .value = nd_scratch_doubles(&run->scratch, n + 1),
                   .centre = nd_scratch_doubles(&run->scratch, n),
                   .reflected = nd_scratch_doubles(&run->scratch, n),
                   .further = nd_scratch_doubles(&run->scratch, n),
                   .settled = INFINITY,
                   .settled_x = nd_scratch_doubles(&run->scratch, n)};
    for (size_t k = 0; s->vertex && k <= n; k++)
        s->vertex[k] = nd_scratch_doubles(&run->scratch, n);
    run->point.value = nd_value_at(run->f, run->point.x);
    nd_fill(n, NAN, run->point.gradient);
    nd_fill(n, NAN, run->trial.gradient);
    return s;
}

/* centre + t (centre - worst) */
static double try_along(nd_run *run, const simplex *s, double t, double *x)
{
    for (size_t i = 0; i < s->n; i++)
        x[i] = s->centre[i] + t * (s->centre[i] - s->vertex[s->n][i]);
    return value_at(run->f, x);
}

static void shrink(nd_run *run, simplex *s, double factor)
{
    nd_copy(s->n, s->vertex[0], s->centre);
    for (size_t k = 1; k <= s->n; k++) {
        for (size_t i = 0; i < s->n; i++)
            s->vertex[k][i] = s->centre[i] + factor * (s->vertex[k][i] - s->centre[i]);
        s->value[k] = value_at(run->f, s->vertex[k]);
        rank(s, k);
    }
}

static void move(nd_run *run, simplex *s)
{
    size_t n = s->n;
    double order = nd_max((double)n, 2), contraction = 0.75 - 0.5 / order;
    nd_fill(n, 0, s->centre);
    for (size_t k = 0; k < n; k++)
        nd_step(n, s->centre, 1 / (double)n, s->vertex[k], s->centre);
    double value = try_along(run, s, 1, s->reflected), other = INFINITY;
    if (value < s->value[0]) {
        other = try_along(run, s, 1 + 2 / order, s->further);
    } else if (value >= s->value[n - 1]) {
        other = try_along(run, s, value < s->value[n] ? contraction : -contraction, s->further);
        if (!(other <= value && other < s->value[n])) {
            shrink(run, s, 1 - 1 / order);
            return;
        }
    }
    nd_copy(n, other <= value ? s->further : s->reflected, s->vertex[n]);
    s->value[n] = nd_min(value, other);
    rank(s, n);
}

/* In resolutions. */
static double diameter(const nd_run *run, const simplex *s)
{
    double largest = 0;
    for (size_t k = 1; k <= s->n; k++) {
        nd_step(s->n, s->vertex[k], -1, s->vertex[0], s->further);
        largest = nd_max(largest, nd_resolutions(run->problem, s->vertex[0], s->further));
    }
    return largest;
}

static nd_status iterate(nd_run *run)
{
    simplex *s = run->state;
    double size = run->iteration > 0 ? diameter(run, s) : 0, best = run->point.value;
    double rounding = 4 * DBL_EPSILON * fabs(best);
    if (run->iteration == 0) {
        build(run, s, FIRST_EDGE);
    } else if (size <= run->settings->closeness || s->value[s->n] - best <= rounding) {
        nd_step(s->n, run->point.x, -1, s->settled_x, s->further);
        if (s->settled - best <= rounding ||
            (isfinite(s->settled) && nd_resolutions(run->problem, run->point.x, s->further) <= 1))
            return ND_FINISHED;
        s->settled = best;
        nd_copy(s->n, run->point.x, s->settled_x);
        build(run, s, CHECKING_EDGE);
    }
    move(run, s);
    nd_copy(s->n, s->vertex[0], run->trial.x);
    run->trial.value = s->value[0];
    return nd_accept_trial(run, size * run->problem->tolerance);
}

const nd_method nd_nelder_mead = {.name = "nelder-mead", .start = start, .iterate = iterate, .stops_itself = true};
