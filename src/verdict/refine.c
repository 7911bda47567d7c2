#include "verdict/refine.h"

#include <float.h>

#include "solve/richardson.h"
#include "solve/sparse_hessian.h"
#include "verdict/sparse_frame.h"

/* A refined pivot is wrong by about the unit of rounding times its amplification; this leaves two digits. */
static const double GREATEST_AMPLIFICATION = 1e-2 / DBL_EPSILON;
/* A direction is refined until what remains of it along the frame is this share of its own curvature. */
static const double ORTHOGONAL = 1e-4;
enum { MOST_REFINEMENTS = 5, MOST_STEP_TRIALS = 24 };
/* Differences along a direction take a step whose bend is about this many times the noise, and need the lesser. */
static const double GOOD_BEND = 1e9, LEAST_BEND = 1e3;
/* A bend within this factor of the good one will do. A step grows by at most the second at once, and spans at most
 * the third times the variables' sizes. */
static const double BEND_RANGE = 100, FASTEST_GROWTH = 1e3, LONGEST_STEP = 10;
/* Shares of that step: for a second opinion, with no sample in common; and for gradients, which lose fewer digits. */
static const double OTHER_STEP = 0.4, STEP_FOR_GRADIENTS = 0.1;

/* Whether a place is too far beyond the formed variables of a sparse frame. */
static bool is_past(const nd_frame *c, size_t at, size_t most)
{
    return c->sparse && at >= c->formed + most;
}

/* The factor's row for the variable at `rank`. */
static double *next_row(const nd_frame *c, size_t *stride)
{
    *stride = c->sparse ? 1 : c->n;
    return c->sparse ? nd_sparse_frame_row(c, c->rank) : c->factor + c->rank;
}

static void join(nd_frame *c, double diagonal, double amplification)
{
    size_t stride;
    double *row = next_row(c, &stride);
    row[c->rank * stride] = diagonal;
    c->amplifications[c->rank++] = amplification;
}

/* The unit step of the variable at `rank`, with the frame following as its row of the factor says. */
static void follow_row(const nd_frame *c, double *step)
{
    size_t variable = c->order[c->rank], stride;
    const double *row = next_row(c, &stride);
    for (size_t k = 0; k < c->rank; k++)
        c->work[k] = -row[k * stride];
    nd_unwhiten(c, c->work, step);
    step[variable] = 1 / c->units[variable];
}

static double room_along(const nd_frame *c, const double *x, double *step)
{
    double ahead = nd_longest_step(c->f->problem, x, step);
    nd_scale(c->n, -1, step);
    double behind = nd_longest_step(c->f->problem, x, step);
    nd_scale(c->n, -1, step);
    return nd_min(ahead, behind);
}

/* The multiple of a step that suits differences; 0 where f does not bend along it within the variables' sizes. */
static double suitable_multiple(const nd_frame *c, nd_sampler *values, double *step)
{
    double longest = room_along(c, c->at.x, step) / 2, t = sqrt(GOOD_BEND * c->noise);
    for (size_t i = 0; i < c->n; i++)
        longest = nd_min(longest, LONGEST_STEP * nd_typical_size(c->f->problem, i, c->at.x[i]) / fabs(step[i]));
    for (int trials = 0; trials < MOST_STEP_TRIALS && longest > 0; trials++) {
        t = nd_min(t, longest);
        bool finite = nd_difference(values, (nd_line){.direction = step, .central = true}, t);
        double bend = finite ? fabs(*values->far) / c->noise : INFINITY;
        if (bend > BEND_RANGE * GOOD_BEND)
            longest = t / 4;
        else if (bend >= GOOD_BEND / BEND_RANGE || t == longest)
            return bend > LEAST_BEND ? t : 0;
        else
            t *= nd_min(sqrt(GOOD_BEND / bend), FASTEST_GROWTH);
    }
    return 0;
}

static double curvature_along(const nd_frame *c, const nd_sampler *values, const double *step, double *error)
{
    double curvature = NAN;
    *error = nd_extrapolate(values, c->noise, (nd_line){.direction = step, .central = true}, 2, &curvature);
    return curvature;
}

/* From values alone: u'Hv is a quarter of the curvature along u + v less that along u - v. */
static double couple_by_values(const nd_frame *c, const nd_sampler *values, double *step, double t, double *coupling)
{
    double error, length = sqrt(GOOD_BEND * c->noise);
    nd_scale(c->n, t, step);
    double curvature = curvature_along(c, values, step, &error);
    if (!(curvature > ND_CLEAR_OF_ERROR * error))
        return 0;
    for (size_t k = 0; k < c->rank; k++) {
        coupling[k] = 0;
        for (int sign = -1; sign <= 1; sign += 2) {
            nd_frame_axis(c, k, sign * length, c->scratch_x);
            nd_step(c->n, c->scratch_x, 1, step, c->scratch_x);
            double share = nd_min(room_along(c, c->at.x, c->scratch_x), 1);
            nd_scale(c->n, share, c->scratch_x);
            coupling[k] += sign * curvature_along(c, values, c->scratch_x, &error) / (4 * share * share * length * t);
        }
    }
    return curvature / (t * t);
}

static double couple_by_gradients(const nd_frame *c, const double *step, double t, double *coupling)
{
    nd_sampler gradients;
    nd_metered metered = nd_metered_of(c->f);
    double curvature = 0;
    if (nd_open_sampler(&gradients, &metered, ND_OF_GRADIENT, c->at.x, c->at.gradient) &&
        nd_difference(&gradients, (nd_line){.direction = step, .central = true}, t)) {
        nd_scale(c->n, 1 / t, gradients.near);
        nd_whiten(c, gradients.near, coupling);
        curvature = nd_dot(c->n, step, gradients.near);
    }
    nd_scratch_free(&gradients.scratch);
    return curvature;
}

void nd_frame_product(const nd_frame *c, const double *step, double *product)
{
    if (c->f->form == ND_SPARSE_GRAM)
        nd_gauss_newton_product(c->f, step, product);
    else
        nd_hessian_product(c->f, &c->at, step, product);
}

/* The curvature along a step, which may be overwritten, and its coupling to each axis of the frame.
 * Where there is no curvature to be seen, the coupling may be left alone. */
static double couple(const nd_frame *c, double *step, double *coupling)
{
    if (!c->differenced) {
        nd_frame_product(c, step, c->scratch_x);
        nd_whiten(c, c->scratch_x, coupling);
        return nd_dot(c->n, step, c->scratch_x);
    }
    nd_sampler values;
    nd_metered metered = nd_metered_of(c->f);
    bool ready = nd_open_sampler(&values, &metered, ND_OF_VALUE, c->at.x, &c->at.value);
    double t = ready ? suitable_multiple(c, &values, step) * (c->f->accuracy == ND_SECOND_OPINION ? OTHER_STEP : 1) : 0;
    double curvature = t == 0              ? 0
                       : c->at.differenced ? couple_by_values(c, &values, step, t, coupling)
                                           : couple_by_gradients(c, step, t * STEP_FOR_GRADIENTS, coupling);
    nd_scratch_free(&values.scratch);
    return curvature;
}

/* Brings a variable to position `rank`, and refines its row by Gram-Schmidt in the Hessian's own inner product.
 * Returns the curvature that it has to itself, or 0 where that cannot be told. */
static double orthogonalise(nd_frame *c, size_t variable)
{
    size_t at = c->rank, stride;
    while (at < c->included && c->order[at] != variable)
        at++;
    if (at == c->included) {
        c->order[c->included++] = variable;
        for (size_t k = 0; k < c->rank && !c->sparse; k++)
            c->factor[at + k * c->n] = 0;
    }
    nd_frame_bring_forward(c, at);
    double *row = next_row(c, &stride), *coupling = c->product, last = INFINITY;
    for (size_t k = c->sparse ? 0 : c->formed; k < c->rank; k++)
        row[k * stride] = 0;
    for (int pass = 0; pass < MOST_REFINEMENTS && c->roots[variable] > 0; pass++) {
        follow_row(c, c->direction);
        nd_fill(c->rank, 0, coupling);
        double curvature = couple(c, c->direction, coupling), shared = nd_dot(c->rank, coupling, coupling);
        if (!isfinite(shared) || !(shared < last / 4))
            break;
        for (size_t k = 0; k < c->rank; k++)
            row[k * stride] += coupling[k];
        if (shared <= ORTHOGONAL * fabs(curvature))
            return curvature - shared;
        last = shared;
    }
    return 0;
}

static double amplification_of_row(const nd_frame *c, double pivot)
{
    double length = 0;
    follow_row(c, c->direction);
    for (size_t i = 0; i < c->n; i++)
        length += fabs(c->direction[i]) * c->roots[i];
    return length / sqrt(pivot);
}

bool nd_frame_extend(nd_frame *c, size_t variable)
{
    if (is_past(c, c->rank, ND_MOST_REFINED))
        return false;
    double pivot = orthogonalise(c, variable), amplification = pivot > 0 ? amplification_of_row(c, pivot) : INFINITY;
    if (!(amplification < GREATEST_AMPLIFICATION))
        return false;
    join(c, sqrt(pivot), amplification);
    return true;
}

void nd_frame_factor(nd_frame *c, const bool *include, const double *scales)
{
    nd_frame_form(c, include, scales);
    /* A variable that joins trades places with one that has already been tried. */
    for (size_t at = c->rank; at < c->included && !is_past(c, at, ND_MOST_REFINED) && !nd_stopped(c->f); at++)
        nd_frame_extend(c, c->order[at]);
}

void nd_frame_impose(nd_frame *c, size_t variable, double curvature)
{
    orthogonalise(c, variable);
    if (!is_past(c, c->rank, ND_MOST_ROWS))
        join(c, sqrt(curvature) / c->units[variable], 1);
}

void nd_frame_complete(nd_frame *c)
{
    if (c->sparse && nd_sparse_frame_force(c))
        return;
    for (size_t at = c->rank; at < c->included; at++)
        if (c->roots[c->order[at]] > 0) {
            double pivot = fabs(orthogonalise(c, c->order[at]));
            join(c, pivot > c->precision ? sqrt(pivot) : 1, 1);
        }
}

void nd_frame_profile(nd_frame *c, size_t variable, double length, double *step)
{
    orthogonalise(c, variable);
    follow_row(c, step);
    nd_scale(c->n, length * c->units[variable], step);
}

void nd_frame_correct_gradient(const nd_frame *c, nd_point *point)
{
    if (!point->differenced || c->formed == c->rank || !nd_point_is_finite(c->n, point))
        return;
    nd_sampler values;
    nd_metered metered = nd_metered_of(c->f);
    bool ready = nd_open_sampler(&values, &metered, ND_OF_VALUE, point->x, &point->value);
    for (size_t k = c->formed; ready && k < c->rank; k++) {
        double length = sqrt(GOOD_BEND * c->noise), slope = NAN;
        nd_frame_axis(c, k, length, c->direction);
        double share = nd_min(room_along(c, point->x, c->direction), 1);
        nd_scale(c->n, share, c->direction);
        nd_extrapolate(&values, c->noise, (nd_line){.direction = c->direction, .central = true}, 1, &slope);
        nd_whiten(c, point->gradient, c->product);
        double change = (slope / (share * length) - c->product[k]) * c->factor[k * (c->n + 1)] * c->units[c->order[k]];
        point->gradient[c->order[k]] += isfinite(change) ? change : 0;
    }
    nd_scratch_free(&values.scratch);
}

double nd_frame_slope_error(const nd_frame *c)
{
    return sqrt(c->noise / GOOD_BEND);
}
