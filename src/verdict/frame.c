#include "verdict/frame.h"

#include "linalg/dense.h"
#include "linalg/vector.h"

void nd_curvature_init(nd_curvature *curvature, nd_scratch *scratch, size_t n, const double *scale)
{
    *curvature = (nd_curvature){.n = n,
                                .order = nd_scratch_take(scratch, n, sizeof(size_t)),
                                .factor = nd_scratch_doubles(scratch, n * n),
                                .strength = nd_scratch_doubles(scratch, n),
                                .work = nd_scratch_doubles(scratch, n),
                                .remaining = nd_scratch_doubles(scratch, n),
                                .scale = scale};
}

static double scaled(const nd_curvature *c, const double *matrix, size_t i, size_t j)
{
    return matrix[i + j * c->n] * c->scale[i] * c->scale[j];
}

static void move_to_front(nd_curvature *c, size_t from)
{
    size_t to = c->rank, variable = c->order[from];
    c->order[from] = c->order[to];
    c->order[to] = variable;
    for (size_t k = 0; k < to; k++) {
        double *column = c->factor + k * c->n, entry = column[from];
        column[from] = column[to];
        column[to] = entry;
    }
}

/* LAPACK's dpstrf has one threshold for all pivots; here each is held against its own variable's curvature. */
void nd_curvature_factor(nd_curvature *c, const double *hessian, const double *errors, double precision,
                         const bool *include)
{
    size_t n = c->n;
    c->included = 0;
    for (size_t i = 0; i < n; i++)
        if (include[i]) {
            c->order[c->included++] = i;
            c->remaining[i] = scaled(c, hessian, i, i);
        }
    for (c->rank = 0; c->rank < c->included; c->rank++) {
        size_t k = c->rank, best = n;
        for (size_t at = k; at < c->included; at++) {
            size_t i = c->order[at];
            double floor = nd_max(precision * scaled(c, hessian, i, i), errors ? 4 * scaled(c, errors, i, i) : 0);
            if (c->remaining[i] > nd_max(floor, 1e-300) &&
                (best == n || c->remaining[i] > c->remaining[c->order[best]]))
                best = at;
        }
        if (best == n)
            return;
        move_to_front(c, best);
        size_t pivot = c->order[k], below = c->included - k - 1;
        double *column = c->factor + k * n;
        c->strength[k] = c->remaining[pivot] / scaled(c, hessian, pivot, pivot);
        column[k] = sqrt(c->remaining[pivot]);
        for (size_t at = k + 1; at < c->included; at++)
            column[at] = scaled(c, hessian, c->order[at], pivot);
        for (size_t j = 0; j < k; j++)
            nd_step(below, column + k + 1, -c->factor[k + j * n], c->factor + k + 1 + j * n, column + k + 1);
        for (size_t at = k + 1; at < c->included; at++) {
            column[at] /= column[k];
            c->remaining[c->order[at]] -= column[at] * column[at];
        }
    }
}

void nd_whiten(const nd_curvature *c, size_t count, const double *gradient, double *u)
{
    for (size_t k = 0; k < count; k++)
        u[k] = gradient[c->order[k]] * c->scale[c->order[k]];
    nd_solve_lower(count, c->factor, c->n, u);
}

void nd_unwhiten(const nd_curvature *c, size_t count, const double *u, double *step)
{
    nd_copy(count, u, c->work);
    nd_solve_lower_transposed(count, c->factor, c->n, c->work);
    nd_fill(c->n, 0, step);
    for (size_t k = 0; k < count; k++)
        step[c->order[k]] = c->work[k] * c->scale[c->order[k]];
}

double nd_newton_step(const nd_curvature *c, size_t count, const double *gradient, double *step)
{
    nd_whiten(c, count, gradient, c->work);
    double fall = nd_dot(count, c->work, c->work) / 2;
    nd_scale(count, -1, c->work);
    nd_unwhiten(c, count, c->work, step);
    return fall;
}
