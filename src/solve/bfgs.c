/* BFGS, with the inverse Hessian as a full matrix. */
#include "linalg/dense.h"
#include "solve/line_search.h"
#include "solve/method.h"

typedef struct {
    double *inverse, *direction, *s, *y;
    bool informed; /* the matrix has had an update since it was reset */
} bfgs;

void nd_bfgs_update(size_t n, double *inverse, const double *s, const double *y, double *work)
{
    double sy = nd_dot(n, s, y);
    if (!(sy > 0))
        return;
    nd_apply(n, n, inverse, y, work);
    double weight = (1 + nd_dot(n, y, work) / sy) / sy;
    for (size_t j = 0; j < n; j++) {
        double *column = inverse + j * n;
        nd_step(n, column, weight * s[j] - work[j] / sy, s, column);
        nd_step(n, column, -s[j] / sy, work, column);
    }
}

static void *start(nd_run *run)
{
    size_t n = run->problem->n;
    bfgs *b = nd_scratch_take(&run->scratch, 1, sizeof *b);
    if (b)
        *b = (bfgs){.inverse = nd_scratch_doubles(&run->scratch, n * n),
                    .direction = nd_scratch_doubles(&run->scratch, n),
                    .s = nd_scratch_doubles(&run->scratch, n),
                    .y = nd_scratch_doubles(&run->scratch, n)};
    nd_evaluate(run->f, &run->point);
    return b;
}

/* In `relative` mode each variable is measured by its own size. */
static double unit_squared(const nd_run *run, size_t i)
{
    double unit = run->settings->relative ? nd_typical_size(run->problem, i, run->point.x[i]) : 1;
    return unit * unit;
}

static void reset(const nd_run *run, bfgs *b, double factor)
{
    size_t n = run->problem->n;
    nd_fill(n * n, 0, b->inverse);
    for (size_t i = 0; i < n; i++)
        b->inverse[i + i * n] = factor * unit_squared(run, i);
}

static bool search(nd_run *run, bfgs *b, double *step)
{
    size_t n = run->problem->n;
    if (!b->informed)
        reset(run, b, 1);
    nd_apply(n, n, b->inverse, run->point.gradient, b->direction);
    nd_scale(n, -1, b->direction);
    *step = b->informed ? 1 : nd_first_step(run->problem, run->point.x, b->direction);
    return nd_line_search(run->f, &run->point, b->direction, ND_LOOSE_SEARCH, step, &run->trial);
}

static nd_status iterate(nd_run *run)
{
    bfgs *b = run->state;
    size_t n = run->problem->n;
    double step;
    while (!search(run, b, &step)) {
        if (!b->informed)
            return ND_FINISHED;
        b->informed = false;
    }
    nd_step(n, run->trial.x, -1, run->point.x, b->s);
    nd_step(n, run->trial.gradient, -1, run->point.gradient, b->y);
    double sy = nd_dot(n, b->s, b->y), yy = 0;
    if (!b->informed && sy > 0) {
        /* Nocedal and Wright's scale for the first matrix, their equation 6.20. */
        for (size_t i = 0; i < n; i++)
            yy += b->y[i] * unit_squared(run, i) * b->y[i];
        reset(run, b, sy / yy);
        b->informed = true;
    }
    nd_bfgs_update(n, b->inverse, b->s, b->y, b->direction);
    return nd_accept_trial(run, step);
}

const nd_method nd_bfgs = {.name = "bfgs", .start = start, .iterate = iterate};
