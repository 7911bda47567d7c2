/* BFGS, with the inverse Hessian as a full matrix. */
#include "linalg/dense.h"
#include "solve/line_search.h"
#include "solve/method.h"

/* A measured Hessian takes steps of this share of each variable. Under a unit diagonal, it is good to the second. */
static const double MEASURING_STEP = 1e-5, LEAST_EIGENVALUE = 1e-9;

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

static bool is_fixed(const nd_problem *problem, size_t i)
{
    return nd_lower_of(problem, i) == nd_upper_of(problem, i);
}

/* Forward differences, with a unit diagonal; `units` gets the factors for that. False where one is not finite. */
static bool measure_hessian(nd_run *run, double *hessian, double *units)
{
    const nd_problem *problem = run->problem;
    size_t n = problem->n;
    for (size_t j = 0; j < n; j++) {
        double size = nd_is_logarithmic(problem, j) ? 1 : nd_typical_size(problem, j, run->point.x[j]);
        units[j] = 0;
        if (is_fixed(problem, j))
            continue;
        nd_copy(n, run->point.x, run->trial.x);
        run->trial.x[j] += MEASURING_STEP * size;
        nd_evaluate(run->f, &run->trial);
        if (!nd_point_is_finite(n, &run->trial))
            return false;
        for (size_t i = 0; i < n; i++)
            hessian[i + j * n] = (run->trial.gradient[i] - run->point.gradient[i]) / (MEASURING_STEP * size);
        units[j] = hessian[j + j * n] != 0 ? 1 / sqrt(fabs(hessian[j + j * n])) : size;
    }
    for (size_t j = 0; j < n; j++)
        for (size_t i = 0; i < n; i++)
            hessian[i + j * n] *= units[i] * units[j];
    nd_symmetrize(n, hessian);
    return true;
}

/* The inverse of |H|, which leads away from a saddle as fast as Newton's method would lead to it. */
static bool measure_inverse(nd_run *run, bfgs *b)
{
    size_t n = run->problem->n;
    double *vectors = nd_scratch_doubles(&run->scratch, n * n), *units = b->s, *values = b->y;
    if (!vectors || !measure_hessian(run, vectors, units) || !nd_eigen(n, vectors, values))
        return false;
    for (size_t k = 0; k < n; k++) {
        double *axis = vectors + k * n;
        for (size_t i = 0; i < n; i++)
            axis[i] *= units[i];
        for (size_t j = 0; j < n; j++)
            nd_step(n, b->inverse + j * n, axis[j] / nd_max(fabs(values[k]), LEAST_EIGENVALUE), axis,
                    b->inverse + j * n);
    }
    return true;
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
    if (b && !run->scratch.failed && run->settings->measured && nd_point_is_finite(n, &run->point))
        b->informed = measure_inverse(run, b);
    return b;
}

/* In `relative` mode each variable is measured by its own size. */
static double unit_squared(const nd_run *run, size_t i)
{
    double unit = run->settings->relative ? nd_typical_size(run->problem, i, run->point.x[i]) : 1;
    return is_fixed(run->problem, i) ? 0 : unit * unit;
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
