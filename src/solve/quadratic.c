#include "solve/quadratic.h"

#include <float.h>

#include "linalg/dense.h"
#include "solve/sparse_step.h"

/* A pivot below this share of its column has lost too many digits: in a Cholesky factor, and in a QR one. */
static const double LEAST_CHOLESKY_PIVOT = 1e-6, LEAST_QR_PIVOT = 1e-7;
/* A slope along a ridge is rounding up to this many times that of the eigenvectors. */
static const double RIDGE_ROUNDING = 1e3;
/* A step this much over the radius is near enough; Newton's method gets there in a few of these tries. */
static const double OVER_RADIUS = 1.001;
enum { MOST_SHIFTS = 50 };

void nd_quadratic_init(nd_quadratic *model, nd_scratch *scratch, size_t n, bool gauss_newton, bool sparse)
{
    size_t square = sparse ? 0 : n * n;
    *model = (nd_quadratic){.n = n,
                            .gauss_newton = gauss_newton,
                            .units = nd_scratch_doubles(scratch, n),
                            .fixed = nd_scratch_take(scratch, n, sizeof(bool)),
                            .sparse = sparse ? nd_symmetric_new(scratch) : NULL,
                            .weights = nd_scratch_doubles(scratch, sparse ? n : 0),
                            .factored_weights = nd_scratch_doubles(scratch, sparse ? n : 0),
                            .axes = nd_scratch_doubles(scratch, square),
                            .curvatures = nd_scratch_doubles(scratch, n),
                            .slopes = nd_scratch_doubles(scratch, n),
                            .work = nd_scratch_doubles(scratch, n),
                            .spare = nd_scratch_doubles(scratch, gauss_newton ? 2 * square : 0)};
}

void nd_quadratic_changed(nd_quadratic *model)
{
    model->diagonalised = false;
}

static void scale_hessian(const nd_quadratic *model, double *scaled, double *gradient)
{
    size_t n = model->n;
    for (size_t j = 0; j < n; j++) {
        gradient[j] = model->fixed[j] ? 0 : model->vector[j] / model->units[j];
        for (size_t i = 0; i < n; i++)
            scaled[i + j * n] = model->fixed[i] || model->fixed[j]
                                    ? i == j
                                    : model->matrix[i + j * n] / model->units[i] / model->units[j];
    }
}

/* The unconstrained minimiser in scaled variables, where a triangular solve finds it safely. */
static bool solve_directly(const nd_quadratic *model, double *step)
{
    size_t n = model->n;
    if (!model->gauss_newton) {
        scale_hessian(model, model->axes, step);
        if (!nd_cholesky(n, model->axes))
            return false;
        for (size_t j = 0; j < n; j++)
            if (!model->fixed[j] &&
                model->axes[j + j * n] * model->units[j] < LEAST_CHOLESKY_PIVOT * sqrt(model->matrix[j + j * n]))
                return false;
        nd_cholesky_solve(n, model->axes, n, step);
        nd_scale(n, -1, step);
        return true;
    }
    nd_copy(n, model->vector, step);
    for (size_t j = n; j-- > 0;) {
        const double *column = model->matrix + j * n;
        if (model->fixed[j] || fabs(column[j]) <= LEAST_QR_PIVOT * nd_norm(j + 1, column))
            return false;
        step[j] /= -column[j];
        nd_step(j, step, step[j], column, step);
        step[j] *= model->units[j];
    }
    return true;
}

static bool diagonalise_newton(nd_quadratic *model)
{
    size_t n = model->n;
    scale_hessian(model, model->axes, model->work);
    if (!nd_eigen(n, model->axes, model->curvatures))
        return false;
    nd_apply_transposed(n, n, model->axes, model->work, model->slopes);
    /* Along a ridge both are rounding, and their ratio would be a step of any length. */
    double rounding = 4 * (double)n * DBL_EPSILON, largest = nd_max_abs(n, model->curvatures);
    double steepest = nd_norm(n, model->slopes);
    for (size_t k = 0; k < n; k++)
        if (fabs(model->curvatures[k]) <= rounding * largest) {
            model->curvatures[k] = 0;
            model->slopes[k] = fabs(model->slopes[k]) <= RIDGE_ROUNDING * rounding * steepest ? 0 : model->slopes[k];
        }
    return true;
}

static bool diagonalise_gauss_newton(nd_quadratic *model)
{
    size_t n = model->n;
    double *left = model->spare, *right = model->spare + n * n, *singular = model->work;
    for (size_t j = 0; j < n; j++)
        for (size_t i = 0; i < n; i++)
            left[i + j * n] = model->fixed[j] ? 0 : model->matrix[i + j * n] / model->units[j];
    if (!nd_svd(n, left, singular, right))
        return false;
    for (size_t k = 0; k < n; k++) {
        double sigma = singular[k] > 4 * (double)n * DBL_EPSILON * singular[0] ? singular[k] : 0;
        model->curvatures[n - 1 - k] = 2 * sigma * sigma;
        model->slopes[n - 1 - k] = 2 * sigma * nd_dot(n, left + k * n, model->vector);
        for (size_t i = 0; i < n; i++)
            model->axes[i + (n - 1 - k) * n] = right[k + i * n];
    }
    return true;
}

/* The step along the axes for (H + (shift - least) I), where `least` is the lowest curvature if that is negative. */
static double shifted_step(const nd_quadratic *model, double least, double shift, double *step)
{
    for (size_t k = 0; k < model->n; k++)
        step[k] = model->slopes[k] == 0 ? 0 : -model->slopes[k] / (model->curvatures[k] - least + shift);
    return nd_norm(model->n, step);
}

/* Newton's method on 1 / |p(shift)|, which is concave, from below. */
static void solve_on_axes(const nd_quadratic *model, double radius, double *step)
{
    size_t n = model->n;
    double least = nd_min(model->curvatures[0], 0), shift = 0;
    for (size_t k = 0; k < n; k++)
        shift = nd_max(shift, fabs(model->slopes[k]) / radius - (model->curvatures[k] - least));
    double length = shifted_step(model, least, shift, step);
    if (shift == 0 && length <= radius && least < 0) /* the hard case: fill up along the lowest axis */
        step[0] = radius * sqrt(1 - (length / radius) * (length / radius));
    for (int tries = 0; tries < MOST_SHIFTS && length > OVER_RADIUS * radius; tries++) {
        double rate = 0;
        for (size_t k = 0; k < n; k++)
            rate += step[k] == 0 ? 0 : (step[k] / length) * (step[k] / length) / (model->curvatures[k] - least + shift);
        shift += (length / radius - 1) / rate;
        length = shifted_step(model, least, shift, step);
    }
}

static double dense_step(nd_quadratic *model, double radius, double *step)
{
    size_t n = model->n;
    if (model->diagonalised || !solve_directly(model, step) || !(nd_norm(n, step) <= radius)) {
        if (!model->diagonalised && !(model->gauss_newton ? diagonalise_gauss_newton : diagonalise_newton)(model))
            return NAN;
        model->diagonalised = true;
        if (isinf(radius) && (model->curvatures[0] < 0 || !isfinite(shifted_step(model, 0, 0, model->work))))
            radius = nd_norm(n, model->slopes);
        if (radius > 0)
            solve_on_axes(model, radius, model->work);
        else
            nd_fill(n, 0, model->work);
        nd_apply(n, n, model->axes, model->work, step);
    }
    return nd_norm(n, step);
}

double nd_quadratic_step(nd_quadratic *model, double radius, double *step)
{
    double length = (model->sparse ? nd_sparse_step : dense_step)(model, radius, step);
    for (size_t i = 0; i < model->n; i++)
        step[i] = model->fixed[i] ? 0 : step[i] / model->units[i];
    return length;
}

double nd_quadratic_root(const nd_quadratic *model, size_t i)
{
    size_t n = model->n;
    if (model->sparse)
        return sqrt(fabs(nd_diagonal_of(model->sparse, i)));
    return model->gauss_newton ? nd_norm(n, model->matrix + i * n) : sqrt(fabs(model->matrix[i + i * n]));
}

double nd_quadratic_fall(nd_quadratic *model, const double *step)
{
    size_t n = model->n;
    if (model->sparse)
        nd_symmetric_apply(model->sparse, step, model->work);
    else
        nd_apply(n, n, model->matrix, step, model->work);
    if (model->gauss_newton && !model->sparse)
        return -2 * nd_dot(n, model->vector, model->work) - nd_dot(n, model->work, model->work);
    return -nd_dot(n, model->vector, step) - nd_dot(n, step, model->work) / 2;
}
