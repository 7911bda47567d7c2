#include "verdict/frame.h"

#include <float.h>

#include "linalg/dense.h"
#include "solve/richardson.h"
#include "solve/sparse_hessian.h"
#include "verdict/sparse_frame.h"

/* A pivot of the formed Hessian is wrong by its precision times the squared amplification. This much is allowed:
 * eight digits are kept where they come free, and four from differences, whose refinement is dear. */
static const double FORMED_ERROR = 1e-8, DIFFERENCED_ERROR = 1e-4;
/* The precision of a Hessian from differences of an exact gradient, and at best of one from values. */
static const double DIFFERENCED_PRECISION = 1e-10;
/* A refined pivot is wrong by about the unit of rounding times its amplification; this leaves two digits. */
static const double GREATEST_AMPLIFICATION = 1e-2 / DBL_EPSILON;
/* A direction is refined until what remains of it along the frame is this share of its own curvature. */
static const double ORTHOGONAL = 1e-4;
enum { MOST_REFINEMENTS = 5, RANDOM_DIRECTIONS = 2, MOST_STEP_TRIALS = 24 };
/* Differences along a direction take a step whose bend is about this many times the noise, and need the lesser. */
static const double GOOD_BEND = 1e9, LEAST_BEND = 1e3;
/* Beyond these, the square of a variable or of its inverse overflows or underflows in a Hessian. */
static const double HUGE_SIZE = 1e100, TINY_SIZE = 1e-100;
/* A bend within this factor of the good one will do. A step grows by at most the second at once, and spans at most
 * the third times the variables' sizes. */
static const double BEND_RANGE = 100, FASTEST_GROWTH = 1e3, LONGEST_STEP = 10;
/* A curvature must be this many times its error. */
static const double CLEAR_OF_ERROR = 4;
/* Shares of that step: for a second opinion, with no sample in common; and for gradients, which lose fewer digits. */
static const double OTHER_STEP = 0.4, STEP_FOR_GRADIENTS = 0.1;

void nd_frame_init(nd_frame *frame, const nd_evaluator *f, nd_scratch *scratch)
{
    size_t n = f->problem->n;
    bool sparse = n > ND_MOST_DENSE || nd_was_sparse(f);
    *frame = (nd_frame){.f = f,
                        .n = n,
                        .at = nd_new_point(scratch, n),
                        .sparse = sparse ? nd_sparse_frame_new(n, scratch) : NULL,
                        .hessian = nd_scratch_doubles(scratch, sparse ? 0 : n * n),
                        .factor = nd_scratch_doubles(scratch, sparse ? 0 : n * n),
                        .order = nd_scratch_take(scratch, n, sizeof(size_t))};
    double **vectors[] = {&frame->roots,     &frame->units,   &frame->amplifications, &frame->work,
                          &frame->direction, &frame->product, &frame->scratch_x};
    for (size_t k = 0; k < sizeof vectors / sizeof *vectors; k++)
        *vectors[k] = nd_scratch_doubles(scratch, n);
}

/* One such variable can spoil the other columns too, since they share its squares. */
static bool is_out_of_range(const nd_hessian *h, size_t n)
{
    for (size_t j = 0; j < n && !h->differenced; j++) {
        double size = fabs(h->at.x[j]), curvature = fabs(h->matrix[j + j * n]);
        if ((size > HUGE_SIZE && curvature < DBL_MIN / DBL_EPSILON) ||
            (size > 0 && size < TINY_SIZE && !isfinite(curvature)))
            return true;
    }
    return false;
}

static double size_of(const nd_frame *c, size_t j)
{
    return c->at.x[j] != 0 ? fabs(c->at.x[j]) : 1;
}

/* Column j times the size of x_j, which keeps it in range. */
static void remeasure_column(nd_frame *c, size_t j)
{
    nd_fill(c->n, 0, c->direction);
    c->direction[j] = size_of(c, j);
    nd_hessian_product(c->f, &c->at, c->direction, c->hessian + j * c->n);
}

bool nd_frame_measure(nd_frame *c, nd_point *point)
{
    size_t n = c->n;
    if (c->sparse)
        return nd_sparse_frame_measure(c, point);
    const nd_hessian *h = nd_hessian_at(c->f, point);
    c->rank = c->formed = c->included = 0;
    if (!h || !nd_point_is_finite(n, point))
        return false;
    nd_copy_point(n, point, &c->at);
    c->differenced = h->differenced;
    c->precision = h->differenced ? DIFFERENCED_PRECISION : 8 * DBL_EPSILON;
    bool by_products = is_out_of_range(h, n);
    for (size_t j = 0; j < n; j++) {
        double curvature = fabs(h->matrix[j + j * n]), root = sqrt(curvature);
        if (by_products) {
            remeasure_column(c, j);
            root = sqrt(fabs(c->hessian[j + j * n])) / sqrt(size_of(c, j));
        }
        /* A curvature that does not stand out from its error is none. */
        double error = point->differenced ? h->errors[j + j * n] / curvature : 0;
        c->roots[j] = isfinite(root) && error < 1 / CLEAR_OF_ERROR ? root : 0;
        c->units[j] = c->roots[j] > 0 ? root : 1;
        c->precision = nd_max(c->precision, c->roots[j] > 0 ? error : 0);
    }
    const double *matrix = by_products ? c->hessian : h->matrix;
    for (size_t j = 0; j < n; j++) {
        double unit = by_products ? size_of(c, j) * c->units[j] : c->units[j];
        for (size_t i = 0; i < n; i++) {
            double entry = i == j && c->roots[j] == 0 ? 0 : matrix[i + j * n] / c->units[i] / unit;
            c->hessian[i + j * n] = isfinite(entry) ? entry : 0;
        }
    }
    return true;
}

static void move_to_front(nd_frame *c, size_t from)
{
    size_t to = c->rank, variable = c->order[from];
    c->order[from] = c->order[to];
    c->order[to] = variable;
    for (size_t k = 0; k < to && !c->sparse; k++) {
        double *column = c->factor + k * c->n, entry = column[from];
        column[from] = column[to];
        column[to] = entry;
    }
}

/* LAPACK's dpstrf has one threshold for all pivots; here each is held against its own variable's curvature. */
static void factor_formed(nd_frame *c, const double *scales, double least_pivot)
{
    size_t n = c->n;
    double *remaining = c->work;
    for (size_t i = 0; i < n; i++)
        remaining[i] = c->hessian[i + i * n];
    for (c->rank = 0; c->rank < c->included; c->rank++) {
        size_t k = c->rank, best = n;
        double greatest = -1;
        for (size_t at = k; at < c->included; at++) {
            size_t i = c->order[at];
            double effect = remaining[i] > least_pivot ? sqrt(remaining[i]) * c->roots[i] * scales[i] : -1;
            best = effect > greatest ? at : best;
            greatest = nd_max(greatest, effect);
        }
        if (best == n)
            return;
        move_to_front(c, best);
        size_t pivot = c->order[k], below = c->included - k - 1;
        double *column = c->factor + k * n;
        column[k] = sqrt(remaining[pivot]);
        for (size_t at = k + 1; at < c->included; at++)
            column[at] = c->hessian[c->order[at] + pivot * n];
        for (size_t j = 0; j < k; j++)
            if (c->factor[k + j * n] != 0)
                nd_step(below, column + k + 1, -c->factor[k + j * n], c->factor + k + 1 + j * n, column + k + 1);
        for (size_t at = k + 1; at < c->included; at++) {
            column[at] /= column[k];
            remaining[c->order[at]] -= column[at] * column[at];
        }
    }
}

/* Entry k of L⁻¹ w, for w of random signs, is about the length of the frame's axis k. */
static void estimate_amplifications(nd_frame *c)
{
    nd_fill(c->rank, 1, c->amplifications);
    for (uint64_t seed = 0; seed < RANDOM_DIRECTIONS; seed++) {
        for (size_t k = 0; k < c->rank; k++)
            c->work[k] = nd_probe_entry(seed, k);
        nd_solve_lower(c->rank, c->factor, c->n, c->work);
        for (size_t k = 0; k < c->rank; k++)
            c->amplifications[k] = nd_max(c->amplifications[k], nd_max(fabs(c->work[k]), 1 / c->factor[k + k * c->n]));
    }
}

/* Whether a place is too far beyond the formed variables of a sparse frame. */
static bool is_past(const nd_frame *c, size_t at, size_t most)
{
    return c->sparse && at >= c->formed + most;
}

static void form(nd_frame *c, const double *scales)
{
    double least_pivot = nd_min(c->precision / (c->differenced ? DIFFERENCED_ERROR : FORMED_ERROR), 0.5);
    factor_formed(c, scales, least_pivot);
    estimate_amplifications(c);
    for (c->formed = 0; c->formed < c->rank && pow(c->amplifications[c->formed], 2) * least_pivot <= 1;)
        c->formed++;
    c->rank = c->formed;
}

void nd_frame_factor(nd_frame *c, const bool *include, const double *scales)
{
    c->included = 0;
    for (size_t i = 0; i < c->n; i++)
        if (include[i])
            c->order[c->included++] = i;
    (c->sparse ? nd_sparse_frame_form : form)(c, scales);
    /* A variable that joins trades places with one that has already been tried. */
    for (size_t at = c->rank; at < c->included && !is_past(c, at, ND_MOST_REFINED) && !nd_stopped(c->f); at++)
        nd_frame_extend(c, c->order[at]);
}

void nd_frame_truncate(nd_frame *c, size_t rank)
{
    c->rank = rank;
    c->formed = c->formed < rank ? c->formed : rank;
}

typedef struct {
    size_t count;
    const double *entries;
    const int32_t *rows; /* NULL for all */
} hessian_column;

static hessian_column column_of(const nd_frame *c, size_t i)
{
    if (!c->sparse)
        return (hessian_column){c->n, c->hessian + i * c->n, NULL};
    const nd_pattern *p = c->sparse->hessian->plan->pattern;
    return (hessian_column){nd_row_length(p, i), c->sparse->hessian->entries + p->first[i], p->column + p->first[i]};
}

bool nd_frame_curves_in(const nd_frame *c, size_t i)
{
    hessian_column column = column_of(c, i);
    return nd_max_abs(column.count, column.entries) > 0;
}

double nd_frame_bend(const nd_frame *c, size_t i, const double *v, double *gross)
{
    hessian_column column = column_of(c, i);
    double sum = *gross = 0;
    for (size_t k = 0; k < column.count; k++) {
        double term = column.entries[k] * v[column.rows ? (size_t)column.rows[k] : k];
        sum += term;
        *gross += fabs(term);
    }
    return sum;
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

void nd_frame_axis(const nd_frame *c, size_t k, double length, double *step)
{
    nd_fill(c->rank, 0, c->work);
    c->work[k] = length;
    nd_unwhiten(c, c->work, step);
}

/* From values alone: u'Hv is a quarter of the curvature along u + v less that along u - v. */
static double couple_by_values(const nd_frame *c, const nd_sampler *values, double *step, double t, double *coupling)
{
    double error, length = sqrt(GOOD_BEND * c->noise);
    nd_scale(c->n, t, step);
    double curvature = curvature_along(c, values, step, &error);
    if (!(curvature > CLEAR_OF_ERROR * error))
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
    move_to_front(c, at);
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

double nd_frame_amplification(const nd_frame *c)
{
    return nd_max(1, nd_max_abs(c->rank, c->amplifications));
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

void nd_whiten(const nd_frame *c, const double *gradient, double *u)
{
    for (size_t k = 0; k < c->rank; k++)
        u[k] = gradient[c->order[k]] / c->units[c->order[k]];
    if (c->sparse)
        nd_sparse_frame_solve(c, u);
    else
        nd_solve_lower(c->rank, c->factor, c->n, u);
}

void nd_unwhiten(const nd_frame *c, const double *u, double *step)
{
    nd_copy(c->rank, u, c->work);
    if (c->sparse)
        nd_sparse_frame_solve_transposed(c, c->work);
    else
        nd_solve_lower_transposed(c->rank, c->factor, c->n, c->work);
    nd_fill(c->n, 0, step);
    for (size_t k = 0; k < c->rank; k++)
        step[c->order[k]] = c->work[k] / c->units[c->order[k]];
}

void nd_whiten_step(const nd_frame *c, const double *step, double *u)
{
    for (size_t k = 0; k < c->rank; k++)
        c->work[k] = step[c->order[k]] * c->units[c->order[k]];
    for (size_t k = 0; k < c->rank; k++)
        u[k] = c->sparse ? c->work[k] : nd_dot(c->rank - k, c->factor + k * (c->n + 1), c->work + k);
    if (c->sparse)
        nd_sparse_frame_apply_transposed(c, u);
}

double nd_newton_step(const nd_frame *c, const double *gradient, double *step)
{
    nd_whiten(c, gradient, c->work);
    double fall = nd_dot(c->rank, c->work, c->work) / 2;
    nd_scale(c->rank, -1, c->work);
    nd_unwhiten(c, c->work, step);
    return fall;
}

void nd_frame_spread(const nd_frame *c, double *spread)
{
    nd_fill(c->n, 0, spread);
    for (uint64_t seed = 0; seed < RANDOM_DIRECTIONS; seed++) {
        for (size_t k = 0; k < c->rank; k++)
            c->work[k] = nd_probe_entry(seed, k);
        nd_unwhiten(c, c->work, c->direction);
        for (size_t k = 0; k < c->rank; k++) {
            size_t i = c->order[k];
            spread[i] = nd_max(spread[i], nd_max(fabs(c->direction[i]), 1 / c->units[i]));
        }
    }
}
