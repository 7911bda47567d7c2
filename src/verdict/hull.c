/* At a kink the gradient jumps, and a minimum has zero in the hull of the gradients around it. The hull's shortest
 * vector gives a direction; a step along it either falls or meets a gradient that shortens the vector. */
#include <float.h>

#include "linalg/dense.h"
#include "verdict/tests.h"

/* Each gradient costs a QR factorisation of all so far, and a minimum can need one for each variable. */
enum {
    MOST_VARIABLES = 300,
    TRIES_PER_VARIABLE = 6,
    SPARE_TRIES = 30,
    MOST_SIDESTEPS = 8,
    NEARER_RADII = 2,
    MOST_RADII = 8
};
/* The hull holds zero once its shortest vector is this share of the longest; noisy differences allow the second. */
static const double CONTAINED = 1e-10, CONTAINED_IN_NOISE = 1e-7;
/* A step of an eighth leaves an eighth of a kink's second difference, and a 64th of a parabola's. */
static const double SHORTER = 1. / 8, BETWEEN_KINK_AND_PARABOLA = 24;
/* Halving a step quarters a parabola's sag, to within this share. */
static const double PARABOLIC = 0.02;
/* As shares of the radius at which gradients are sampled. */
static const double ASIDE = 1e-2, SHORT_STEP = 1e-3;

typedef struct {
    size_t n, count;
    double *gradients; /* up to n + 2 columns, scaled */
    double steepest;   /* the greatest change of f over the scales, by any gradient seen */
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

static double add_gradient(const nd_inquiry *q, hull *h, const nd_point *at)
{
    double *column = h->gradients + h->count * h->n;
    for (size_t i = 0; i < h->n; i++)
        column[i] = q->free[i] ? at->gradient[i] * q->scale[i] : 0;
    h->weights[h->count] = h->count == 0;
    h->count++;
    double length = nd_norm(h->n, column);
    h->steepest = nd_max(h->steepest, length);
    return length;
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
static bool difference_one_piece(nd_inquiry *q, double radius, const double *step, uint64_t seed)
{
    for (uint64_t tries = 0; tries < MOST_SIDESTEPS; tries++) {
        for (size_t i = 0; i < q->n; i++) {
            double aside =
                q->free[i] ? ASIDE * radius * q->scale[i] * nd_probe_entry(MOST_SIDESTEPS * seed + tries, i) : 0;
            q->trial.x[i] = q->point->x[i] + step[i] + aside;
        }
        nd_clip(q->problem, q->trial.x);
        q->trial.value = nd_value_at(q->f, q->trial.x);
        double rounding = nd_signal(q) + 4 * ND_SIGNAL * DBL_EPSILON * fabs(q->trial.value);
        bool smooth = isfinite(q->trial.value);
        for (size_t i = 0; smooth && i < q->n; i++) {
            double h = SHORT_STEP * radius * q->scale[i], sag = 0, half_sag = 0;
            q->trial.gradient[i] = q->free[i] ? chord(q, i, h, &sag) : 0;
            if (!(fabs(sag) <= rounding))
                chord(q, i, h / 2, &half_sag);
            smooth = fabs(sag - 4 * half_sag) <= 4 * rounding + PARABOLIC * fabs(sag);
        }
        if (smooth)
            return true;
    }
    return false;
}

static nd_status search_hull(nd_inquiry *q, hull *h, double radius, double *step)
{
    size_t n = q->n;
    bool differenced = q->point->differenced;
    h->count = 0;
    h->steepest = 0;
    nd_fill(n, 0, step);
    if (differenced && !difference_one_piece(q, radius, step, 0))
        return ND_STALLED;
    double unit = add_gradient(q, h, differenced ? &q->trial : q->point), largest = 1;
    if (unit == 0)
        return ND_CONVERGED;
    nd_scale(n, 1 / unit, h->gradients);
    double error = differenced ? nd_signal(q) / (SHORT_STEP * radius) / unit : 0;
    for (size_t tries = 1; tries < TRIES_PER_VARIABLE * n + SPARE_TRIES && shorten(h); tries++) {
        double length = nd_norm(n, h->shortest);
        if (length <= nd_clamp(error, CONTAINED * largest, CONTAINED_IN_NOISE * largest) ||
            length * unit <= ND_FIRST_PROBE * ND_SIGNAL * DBL_EPSILON * fabs(q->point->value))
            return ND_CONVERGED;
        for (size_t i = 0; i < n; i++)
            step[i] = -h->shortest[i] / nd_max_abs(n, h->shortest) * radius * q->scale[i];
        if (nd_descend(q, step, differenced ? 1. / ND_FIRST_PROBE : 1) > 0)
            return ND_SLOPING;
        if (h->count > n || nd_jumps(q, step, 1) ||
            !(differenced ? difference_one_piece(q, radius, step, tries) : nd_try(q, 1, step)))
            break;
        largest = nd_max(largest, add_gradient(q, h, &q->trial) / unit);
        nd_scale(n, 1 / unit, h->gradients + (h->count - 1) * n);
    }
    return ND_STALLED;
}

/* The value grows in proportion to the distance from a kink, so it is worth coming nearer than the tolerance asks.
 * A hull that holds zero leaves at most its radius times its slope to gain. Differences give no sound scale, so for
 * them that gain, on the shortest radius that they can tell, is the accuracy. */
static nd_status search_nearer(nd_inquiry *q, hull *h, double *step)
{
    double tolerance = q->problem->tolerance, radius = (q->point->differenced ? ND_FIRST_PROBE : 1) * tolerance;
    nd_status status = search_hull(q, h, radius, step);
    if (status != ND_CONVERGED || isfinite(q->reach))
        return status;
    double share_left = q->point->differenced && !q->vanished ? radius * h->steepest / fabs(q->point->value) : 0;
    for (int k = 0; k < NEARER_RADII || (k < MOST_RADII && share_left > tolerance); k++) {
        status = search_hull(q, h, radius /= ND_FIRST_PROBE, step);
        if (status == ND_SLOPING)
            return status;
        /* Where every slope is 0, the steps are lost in rounding. */
        if (status == ND_CONVERGED && h->steepest > 0)
            share_left = nd_min(share_left, radius * h->steepest / fabs(q->point->value));
    }
    /* Along a narrow valley the gain can be several times that, so no lenience is due. */
    q->verdict->accuracy = nd_max(q->verdict->accuracy, share_left > tolerance ? ND_LENIENCE * share_left : 0);
    return ND_CONVERGED;
}

bool nd_bends_sharply(nd_inquiry *q, const double *step)
{
    double bends[2] = {0, 0};
    for (int k = 0; k < 4; k++)
        bends[k / 2] += nd_try_value(q, (k % 2 ? -1 : 1) * (k < 2 ? 1 : SHORTER), step) - q->point->value;
    return bends[1] > 4 * nd_signal(q) && bends[0] < BETWEEN_KINK_AND_PARABOLA * bends[1];
}

nd_status nd_judge_by_hull(nd_inquiry *q)
{
    size_t n = q->n;
    if (n > MOST_VARIABLES)
        return ND_STALLED;
    nd_scratch scratch = {0};
    hull h = {.n = n,
              .gradients = nd_scratch_doubles(&scratch, n * (n + 2)),
              .weights = nd_scratch_doubles(&scratch, n + 2),
              .shortest = nd_scratch_doubles(&scratch, n),
              .system = nd_scratch_doubles(&scratch, (n + 1) * (n + 3)),
              .triangle = nd_scratch_doubles(&scratch, (n + 3) * (n + 3)),
              .affine = nd_scratch_doubles(&scratch, n + 2)};
    double *step = nd_scratch_doubles(&scratch, n);
    nd_status status = nd_have_memory(q->f->budget, &scratch) ? search_nearer(q, &h, step) : ND_NO_MEMORY;
    nd_scratch_free(&scratch);
    return status;
}
