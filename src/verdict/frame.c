#include "verdict/frame.h"

#include <float.h>

#include "linalg/dense.h"
#include "solve/sparse_hessian.h"
#include "verdict/sparse_frame.h"

/* A pivot of the formed Hessian is wrong by its precision times the squared amplification. This much is allowed:
 * eight digits are kept where they come free, and four from differences, whose refinement is dear. */
static const double FORMED_ERROR = 1e-8, DIFFERENCED_ERROR = 1e-4;
/* The precision of a Hessian from differences of an exact gradient, and at best of one from values. */
static const double DIFFERENCED_PRECISION = 1e-10;
enum { RANDOM_DIRECTIONS = 2 };
/* Beyond these, the square of a variable or of its inverse overflows or underflows in a Hessian. */
static const double HUGE_SIZE = 1e100, TINY_SIZE = 1e-100;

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
        c->roots[j] = isfinite(root) && error < 1.0 / ND_CLEAR_OF_ERROR ? root : 0;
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

void nd_frame_bring_forward(nd_frame *c, size_t from)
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
        nd_frame_bring_forward(c, best);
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

static void form(nd_frame *c, const double *scales)
{
    double least_pivot = nd_min(c->precision / (c->differenced ? DIFFERENCED_ERROR : FORMED_ERROR), 0.5);
    factor_formed(c, scales, least_pivot);
    estimate_amplifications(c);
    for (c->formed = 0; c->formed < c->rank && pow(c->amplifications[c->formed], 2) * least_pivot <= 1;)
        c->formed++;
    c->rank = c->formed;
}

void nd_frame_form(nd_frame *c, const bool *include, const double *scales)
{
    c->included = 0;
    for (size_t i = 0; i < c->n; i++)
        if (include[i])
            c->order[c->included++] = i;
    (c->sparse ? nd_sparse_frame_form : form)(c, scales);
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

void nd_frame_axis(const nd_frame *c, size_t k, double length, double *step)
{
    nd_fill(c->rank, 0, c->work);
    c->work[k] = length;
    nd_unwhiten(c, c->work, step);
}

double nd_frame_amplification(const nd_frame *c)
{
    return nd_max(1, nd_max_abs(c->rank, c->amplifications));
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
