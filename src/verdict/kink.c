/* At a kink the gradient jumps, and a minimum has zero in the hull of the gradients around it. The hull's shortest
 * vector gives a direction; a step along it either falls or meets a gradient that shortens the vector. */
#include "linalg/dense.h"
#include "solve/differences.h"
#include "verdict/inquiry.h"

enum { JUMP_HALVINGS = 24 };

typedef struct {
    size_t n, count;
    double *gradients; /* up to n + 2 columns, scaled */
    double *weights, *shortest;
    double *system, *triangle, *affine;
} hull;

/* The weights, summing to 1, of the shortest vector in the gradients' affine hull. */
static bool minimise_affine(hull *h)
{
    size_t rows = h->n + 1, k = h->count;
    for (size_t j = 0; j <= k; j++) {
        for (size_t i = 0; i < h->n; i++)
            h->system[i + j * rows] = j < k ? h->gradients[i + j * h->n] : 0;
        h->system[h->n + j * rows] = 1;
    }
    if (!nd_qr_triangle(rows, k + 1, h->system, h->triangle))
        return false;
    double sum = 0;
    nd_copy(k, h->triangle + k * (k + 1), h->affine);
    for (size_t j = k; j-- > 0;) {
        sum += h->affine[j] /= h->triangle[j + j * (k + 1)];
        nd_step(j, h->affine, -h->affine[j], h->triangle + j * (k + 1), h->affine);
    }
    nd_scale(k, 1 / sum, h->affine);
    return nd_all_finite(k, h->affine);
}

/* The inner loop of Wolfe (1976): move towards the affine minimum, dropping gradients whose weight runs out. */
static bool shorten(hull *h)
{
    for (;;) {
        if (!minimise_affine(h))
            return false;
        double share = 1;
        size_t spent = h->count;
        for (size_t j = 0; j < h->count; j++)
            if (h->affine[j] < 0 && h->weights[j] / (h->weights[j] - h->affine[j]) <= share) {
                share = h->weights[j] / (h->weights[j] - h->affine[j]);
                spent = j;
            }
        for (size_t j = 0; j < h->count; j++)
            h->weights[j] += share * (h->affine[j] - h->weights[j]);
        if (spent == h->count)
            break;
        h->weights[spent] = h->weights[--h->count];
        nd_copy(h->n, h->gradients + h->count * h->n, h->gradients + spent * h->n);
    }
    nd_apply(h->n, h->count, h->gradients, h->weights, h->shortest);
    return true;
}

/* Halving the interval, towards the greater change, soon shrinks the change of a continuous function. */
bool nd_jumps(nd_inquiry *q, const double *step, double sign)
{
    double ends[2] = {0, sign}, values[2] = {q->point->value, NAN}, whole = NAN;
    for (int halvings = 0; halvings < JUMP_HALVINGS; halvings++) {
        double t = halvings == 0 ? sign : (ends[0] + ends[1]) / 2;
        nd_step(q->n, q->point->x, t, step, q->trial.x);
        nd_clip(q->problem, q->trial.x);
        double value = nd_value_at(q->problem, q->trial.x);
        /* Differences cannot be trusted where the function ends. Exact gradients can still show a minimum there. */
        if (!isfinite(value))
            return q->problem->differenced;
        bool replaces_far = halvings == 0 || fabs(value - values[0]) > fabs(values[1] - value);
        ends[replaces_far] = t;
        values[replaces_far] = value;
        whole = halvings == 0 ? value - values[0] : whole;
        if (!(values[1] - values[0] > whole / 4 && whole > 1e-12 * fabs(q->point->value)))
            return false;
    }
    /* Rounding inside the function makes jumps too, but they are tiny beside the fall since the start. */
    return whole > 1e4 * nd_noise(q->problem, q->point->x, q->point->value) &&
           !(whole < 1e-9 * fabs(q->problem->first_value - q->point->value));
}

static double add_gradient(const nd_inquiry *q, hull *h, const nd_point *at)
{
    double *column = h->gradients + h->count * h->n;
    for (size_t i = 0; i < h->n; i++)
        column[i] = q->free[i] ? at->gradient[i] * q->scale[i] : 0;
    h->weights[h->count] = h->count == 0;
    h->count++;
    return nd_norm(h->n, column);
}

static nd_status search_hull(nd_inquiry *q, hull *h, double *step)
{
    size_t n = q->n;
    double tolerance = q->problem->tolerance, unit = add_gradient(q, h, q->point), largest = 1;
    if (unit == 0)
        return ND_CONVERGED;
    nd_scale(n, 1 / unit, h->gradients);
    for (size_t tries = 0; tries < 6 * n + 30 && shorten(h); tries++) {
        double length = nd_norm(n, h->shortest);
        if (length <= (q->problem->differenced ? 1e-5 : 1e-10) * largest || h->count > n ||
            length * unit * tolerance <= nd_signal(q))
            return ND_CONVERGED;
        for (size_t i = 0; i < n; i++)
            step[i] = -h->shortest[i] / nd_max_abs(n, h->shortest) * tolerance * q->scale[i];
        if (nd_descend(q, step, 1))
            return ND_SLOPING;
        if (nd_jumps(q, step, 1) || !nd_try(q, 1, step))
            break;
        largest = nd_max(largest, add_gradient(q, h, &q->trial) / unit);
        nd_scale(n, 1 / unit, h->gradients + (h->count - 1) * n);
    }
    return ND_STALLED;
}

nd_status nd_judge_kink(nd_inquiry *q)
{
    size_t n = q->n;
    nd_scratch scratch = {0};
    hull h = {.n = n,
              .gradients = nd_scratch_doubles(&scratch, n * (n + 2)),
              .weights = nd_scratch_doubles(&scratch, n + 2),
              .shortest = nd_scratch_doubles(&scratch, n),
              .system = nd_scratch_doubles(&scratch, (n + 1) * (n + 3)),
              .triangle = nd_scratch_doubles(&scratch, (n + 3) * (n + 3)),
              .affine = nd_scratch_doubles(&scratch, n + 2)};
    double *step = nd_scratch_doubles(&scratch, n);
    nd_status status = nd_have_memory(q->problem, &scratch) ? search_hull(q, &h, step) : ND_NO_MEMORY;
    nd_scratch_free(&scratch);
    return status;
}
