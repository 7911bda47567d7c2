/* At a kink the gradient jumps, and a minimum has zero in the hull of the gradients around it. The hull's shortest
 * vector gives a direction; a step along it either falls or meets a gradient that shortens the vector. */
#include "linalg/dense.h"
#include "verdict/inquiry.h"

enum { JUMP_HALVINGS = 24 };
/* As shares of the radius at which gradients are sampled. */
static const double ASIDE = 1e-2, SHORT_STEP = 1e-3;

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
        double value = nd_try_value(q, t, step);
        /* Differences cannot be trusted where the function ends. Exact gradients can still show a minimum there. */
        if (!isfinite(value))
            return q->point->differenced;
        bool replaces_far = halvings == 0 || fabs(value - values[0]) > fabs(values[1] - value);
        ends[replaces_far] = t;
        values[replaces_far] = value;
        whole = halvings == 0 ? value - values[0] : whole;
        if (!(values[1] - values[0] > whole / 4 && whole > 1e-12 * fabs(q->point->value)))
            return false;
    }
    /* Rounding inside the function makes jumps too, but they are tiny beside the fall since the start. */
    return whole > 1e4 * nd_noise(q->f, q->point->x, q->point->value) &&
           !(whole < 1e-9 * fabs(q->f->budget->first_value - q->point->value));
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

/* The slope in variable i at the trial, whose value is given; and how far that value lies below the chord. */
static double chord(nd_inquiry *q, size_t i, double h, double *sag)
{
    double *x = q->trial.x, here = x[i], ends[2], values[2];
    for (int side = 0; side < 2; side++) {
        x[i] = ends[side] = nd_clamp(here + (side ? h : -h), nd_lower_of(q->problem, i), nd_upper_of(q->problem, i));
        values[side] = nd_value_at(q->f, x);
    }
    x[i] = here;
    double slope = (values[1] - values[0]) / (ends[1] - ends[0]);
    *sag = values[0] + slope * (here - ends[0]) - q->trial.value;
    return slope;
}

/* The usual differences would straddle the kink, and give a gradient that no side has. These are far shorter than the
 * distance from it, and move aside until every axis shows a line or a parabola. */
static bool difference_one_piece(nd_inquiry *q, const double *step, uint64_t seed)
{
    double radius = ND_FIRST_PROBE * q->problem->tolerance;
    for (uint64_t tries = 0; tries < 8; tries++) {
        for (size_t i = 0; i < q->n; i++) {
            double aside = q->free[i] ? ASIDE * radius * q->scale[i] * nd_probe_entry(8 * seed + tries, i) : 0;
            q->trial.x[i] = q->point->x[i] + step[i] + aside;
        }
        nd_clip(q->problem, q->trial.x);
        q->trial.value = nd_value_at(q->f, q->trial.x);
        double rounding = nd_signal(q) + 1e-14 * fabs(q->trial.value);
        bool smooth = isfinite(q->trial.value);
        for (size_t i = 0; smooth && i < q->n; i++) {
            double h = SHORT_STEP * radius * q->scale[i], sag = 0, half_sag = 0;
            q->trial.gradient[i] = q->free[i] ? chord(q, i, h, &sag) : 0;
            if (!(fabs(sag) <= rounding))
                chord(q, i, h / 2, &half_sag);
            smooth = fabs(sag - 4 * half_sag) <= 4 * rounding + 0.02 * fabs(sag);
        }
        if (smooth)
            return true;
    }
    return false;
}

static nd_status search_hull(nd_inquiry *q, hull *h, double *step)
{
    size_t n = q->n;
    bool differenced = q->point->differenced;
    double resolutions = differenced ? ND_FIRST_PROBE : 1, radius = resolutions * q->problem->tolerance;
    if (differenced && !difference_one_piece(q, step, 0))
        return ND_STALLED;
    double unit = add_gradient(q, h, differenced ? &q->trial : q->point), largest = 1;
    if (unit == 0)
        return ND_CONVERGED;
    nd_scale(n, 1 / unit, h->gradients);
    double error = differenced ? nd_signal(q) / (SHORT_STEP * radius) / unit : 0;
    for (size_t tries = 1; tries < 6 * n + 30 && shorten(h); tries++) {
        double length = nd_norm(n, h->shortest);
        if (length <= nd_clamp(error, 1e-10 * largest, 1e-7 * largest) ||
            length * unit <= 1e-13 * fabs(q->point->value))
            return ND_CONVERGED;
        for (size_t i = 0; i < n; i++)
            step[i] = -h->shortest[i] / nd_max_abs(n, h->shortest) * radius * q->scale[i];
        if (nd_descend(q, step, 1 / resolutions))
            return ND_SLOPING;
        if (h->count > n || nd_jumps(q, step, 1) ||
            !(differenced ? difference_one_piece(q, step, tries) : nd_try(q, 1, step)))
            break;
        largest = nd_max(largest, add_gradient(q, h, &q->trial) / unit);
        nd_scale(n, 1 / unit, h->gradients + (h->count - 1) * n);
    }
    return ND_STALLED;
}

bool nd_bends_sharply(nd_inquiry *q, const double *step)
{
    double bends[2] = {0, 0};
    for (int k = 0; k < 4; k++)
        bends[k / 2] += nd_try_value(q, (k % 2 ? -1 : 1) * (k < 2 ? 1 : 0.125), step) - q->point->value;
    return bends[1] > 4 * nd_signal(q) && bends[0] < 24 * bends[1];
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
    nd_status status = nd_have_memory(q->f->budget, &scratch) ? search_hull(q, &h, step) : ND_NO_MEMORY;
    nd_scratch_free(&scratch);
    return status;
}
