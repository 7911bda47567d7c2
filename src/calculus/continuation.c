/* A step is taken if Newton's next one, with the same slopes, is shorter (Deuflhard 2004). That test has no units. */
#include "calculus/continuation.h"

#include <float.h>

#include "base/scratch.h"
#include "linalg/dense.h"
#include "linalg/vector.h"

enum { MOST_STEPS = 60, MOST_HALVINGS = 12 };
/* In typical sizes. Steps go on from here for as long as they shrink, which also serves an unknown that is tiny. */
static const double NEAR = 1e-9;

typedef struct {
    const nd_known_root *known;
    nd_equations *equations;
    void *context;
    const double *values, *slopes; /* at the last point */
    double *matrix, *step, *trial, *next_step;
} follower;

/* Held unknowns get the row and column of the identity. */
static void keep_slopes(follower *f)
{
    size_t n = f->known->n;
    const double *held = f->known->held;
    for (size_t j = 0; j < n; j++)
        for (size_t i = 0; i < n; i++)
            f->matrix[i + j * n] = held[i] == 0 && held[j] == 0 ? f->slopes[i + j * n] : i == j;
}

static bool find_step(const follower *f, double *step)
{
    size_t n = f->known->n;
    for (size_t i = 0; i < n; i++)
        step[i] = f->known->held[i] == 0 ? -f->values[i] : 0;
    return nd_all_finite(n, step) && nd_linear_solve(n, f->matrix, 1, step);
}

static double length_of(const follower *f, const double *x, const double *step, bool is_relative)
{
    double length = 0;
    for (size_t i = 0; i < f->known->n; i++)
        length = nd_max(length, fabs(step[i]) / nd_max(fabs(x[i]), is_relative ? DBL_MIN : f->known->sizes[i]));
    return length;
}

static bool is_inside(const nd_known_root *known, const double *x)
{
    for (size_t i = 0; i < known->n; i++)
        if (known->held[i] == 0 && !(x[i] > known->lower[i] && x[i] < known->upper[i]))
            return false;
    return true;
}

static nd_fault take_step(follower *f, double *x, double length)
{
    size_t n = f->known->n;
    for (int halvings = 0; halvings < MOST_HALVINGS; halvings++) {
        nd_step(n, x, ldexp(1, -halvings), f->step, f->trial);
        if (!is_inside(f->known, f->trial))
            continue;
        if (!f->equations(f->context, f->trial, &f->values, &f->slopes))
            return ND_FAULT_GAVE_UP;
        if (find_step(f, f->next_step) && length_of(f, x, f->next_step, false) < nd_max(length, NEAR)) {
            nd_copy(n, f->trial, x);
            return ND_FAULT_NONE;
        }
    }
    return ND_FAULT_SINGULAR;
}

static bool is_least(follower *f)
{
    for (size_t i = 0; i < f->known->n; i++)
        if (f->known->held[i] * f->values[i] < 0)
            return false;
    return nd_cholesky(f->known->n, f->matrix);
}

static nd_fault follow(follower *f, double *x)
{
    /* At a regular root, a step is far shorter than the last. At a multiple one it is at least half as long. */
    static const double SHRINKING = 0.1;
    if (!f->equations(f->context, x, &f->values, &f->slopes))
        return ND_FAULT_GAVE_UP;
    double last = INFINITY;
    for (int steps = 0; steps < MOST_STEPS; steps++) {
        keep_slopes(f);
        if (!find_step(f, f->step))
            return ND_FAULT_SINGULAR;
        double length = length_of(f, x, f->step, false), relative = length_of(f, x, f->step, true);
        if (relative <= DBL_EPSILON || (length <= NEAR && relative >= SHRINKING * last))
            return !f->known->is_minimum || is_least(f) ? ND_FAULT_NONE : ND_FAULT_SINGULAR;
        last = length <= NEAR ? relative : INFINITY;
        nd_fault fault = take_step(f, x, length);
        if (fault)
            return fault;
    }
    return ND_FAULT_TOO_MUCH_WORK;
}

nd_fault nd_continue_root(const nd_known_root *known, nd_equations *equations, void *context, double *x)
{
    nd_scratch scratch = {0};
    size_t n = known->n;
    follower f = {known,
                  equations,
                  context,
                  .matrix = nd_scratch_doubles(&scratch, n * n),
                  .step = nd_scratch_doubles(&scratch, n),
                  .trial = nd_scratch_doubles(&scratch, n),
                  .next_step = nd_scratch_doubles(&scratch, n)};
    nd_copy(n, known->x, x);
    nd_fault fault = scratch.failed ? ND_FAULT_GAVE_UP : follow(&f, x);
    nd_scratch_free(&scratch);
    return fault;
}
