/* Solves (H + λI) p = -g for a shift λ that makes p about as long as the radius (Moré and Sorensen 1983). Each λ costs
 * a factorisation, so the search starts from the last one and is easily satisfied. */
#include "solve/sparse_step.h"

#include <float.h>

#include "solve/linear_cg.h"

/* A shift of this share of the largest row is rounding. It lets a singular matrix be factorised. */
static const double LEAST_SHIFT = 1e-14;
/* A step within these shares of the radius will do, and so will any once this many have been found. */
static const double SHORTEST = 0.6, LONGEST = 1.2;
enum { MOST_STEPS = 3, MOST_FACTORS = 40 };
/* Where nothing better is known, the next shift is at least this share of one that is too large. */
static const double SHARE_OF_HIGH = 1e-2;

/* Where a factor takes this many flops for each of its values, a few solves cost less. The last one then serves as the
 * preconditioner, if each iteration leaves at most the second share of the squared residual, down to the third. */
static const double DEAR_FACTOR = 60, FAST_FALL = 3e-3, SMALL_RESIDUAL = 1e-5;
/* That is not tried once a unit, which follows the diagonal, has changed by this share. */
static const double SAME_UNITS = 3e-4;

typedef struct {
    double low, high, rounding;
} bracket;

/* From Gershgorin's discs. */
static bracket bound_shift(const nd_quadratic *model, double slope, double radius)
{
    const nd_pattern *p = model->sparse->plan->pattern;
    double largest = 0, concave = 0, lowest = 0;
    for (size_t i = 0; i < model->n; i++) {
        double row = 0, diagonal = model->weights[i] * nd_diagonal_of(model->sparse, i) * model->weights[i];
        for (int32_t k = p->first[i]; k < p->first[i + 1]; k++)
            row += model->weights[i] * fabs(model->sparse->entries[k]) * model->weights[p->column[k]];
        largest = nd_max(largest, row);
        concave = nd_max(concave, -diagonal);
        lowest = nd_max(lowest, row - fabs(diagonal) - diagonal);
    }
    double rounding = LEAST_SHIFT * largest;
    return (bracket){nd_max(concave, slope / radius - largest),
                     slope / radius + (model->gauss_newton ? 0 : lowest) + 2 * rounding, rounding};
}

static bool factorise(nd_quadratic *model, double shift)
{
    if (model->diagonalised && model->shift == shift)
        return true;
    model->diagonalised =
        nd_factorise(model->sparse, (nd_pivoting){model->weights, shift, .stops = true}) == ND_DEFINITE;
    model->shift = shift;
    for (size_t i = 0; i < model->n; i++)
        model->factored_weights[i] = model->diagonalised ? model->weights[i] : 0;
    return model->diagonalised;
}

static double solve(const nd_quadratic *model, double *step)
{
    for (size_t i = 0; i < model->n; i++)
        step[i] = -model->weights[i] * model->vector[i];
    nd_factor_solve(model->sparse, step);
    nd_factor_solve_transposed(model->sparse, step);
    return nd_norm(model->n, step);
}

static bool may_reuse_factor(const nd_quadratic *model)
{
    const nd_elimination *plan = model->sparse->plan;
    bool may = !model->diagonalised && !model->is_damped && model->sparse->factor &&
               plan->flops > DEAR_FACTOR * (double)plan->values;
    for (size_t i = 0; may && i < model->n; i++)
        may = fabs(model->weights[i] - model->factored_weights[i]) <= SAME_UNITS * model->weights[i];
    return may;
}

/* Newton's step, by conjugate gradients. False where they are slow. */
static bool iterate_on_old_factor(const nd_quadratic *model, nd_cg *cg)
{
    size_t n = model->n;
    const double *weights = model->factored_weights;
    nd_step(n, cg->residual, -1, model->vector, cg->residual);
    nd_cg_start(cg);
    for (double first = NAN, last = INFINITY;;) {
        for (size_t i = 0; i < n; i++)
            cg->product[i] = weights[i] * cg->residual[i];
        nd_factor_solve(model->sparse, cg->product);
        double left = nd_dot(n, cg->product, cg->product);
        if (left <= SMALL_RESIDUAL * first || !(left < FAST_FALL * last))
            return left <= SMALL_RESIDUAL * first;
        first = isnan(first) ? left : first;
        last = left;
        nd_factor_solve_transposed(model->sparse, cg->product);
        for (size_t i = 0; i < n; i++)
            cg->product[i] *= weights[i];
        nd_cg_turn(cg);
        nd_symmetric_apply(model->sparse, cg->direction, cg->product);
        double length = nd_cg_step_length(cg);
        if (!(length > 0 && isfinite(length)))
            return false;
        nd_cg_advance(cg, length);
    }
}

/* Its length; NaN where a new factor is needed. */
static double step_by_old_factor(const nd_quadratic *model, double *step)
{
    nd_scratch scratch = {0};
    nd_cg cg;
    nd_cg_init(&cg, &scratch, model->n);
    bool found = !scratch.failed && iterate_on_old_factor(model, &cg);
    for (size_t i = 0; found && i < model->n; i++)
        step[i] = cg.x[i] * model->units[i];
    nd_scratch_free(&scratch);
    return found ? nd_norm(model->n, step) : NAN;
}

/* Newton's method on 1 / |p(λ)|. */
static double next_shift(const nd_quadratic *model, const double *step, double length, double radius)
{
    nd_copy(model->n, step, model->work);
    nd_factor_solve(model->sparse, model->work);
    return model->shift + pow(length / nd_norm(model->n, model->work), 2) * (length - radius) / radius;
}

static double within(const nd_quadratic *model, bracket b, double shift)
{
    if (b.low == 0 && !(shift > b.rounding))
        return model->is_singular ? b.rounding : 0;
    return shift > b.low && shift <= b.high ? shift : nd_max(sqrt(b.low) * sqrt(b.high), SHARE_OF_HIGH * b.high);
}

double nd_sparse_step(nd_quadratic *model, double radius, double *step)
{
    for (size_t i = 0; i < model->n; i++) {
        model->weights[i] = model->fixed[i] ? 0 : 1 / model->units[i];
        step[i] = -model->weights[i] * model->vector[i];
    }
    double slope = nd_norm(model->n, step), length = NAN;
    if (!(slope > 0))
        return slope;
    double newton = may_reuse_factor(model) ? step_by_old_factor(model, step) : NAN;
    if (newton <= radius)
        return newton;
    bracket b = bound_shift(model, slope, radius);
    if (isinf(radius) && b.low == 0 && factorise(model, b.rounding))
        return solve(model, step);
    if (isinf(radius))
        return nd_sparse_step(model, slope, step);
    double shift = model->diagonalised ? model->shift : within(model, b, model->is_damped ? model->shift : 0);
    for (int factors = 0, steps = 0; factors < MOST_FACTORS && steps < MOST_STEPS; factors++) {
        if (!factorise(model, shift)) {
            model->is_singular |= shift == 0 && model->gauss_newton;
            b.low = shift;
            b.high = nd_max(b.high, 2 * shift);
            shift = shift == 0 ? nd_max(b.rounding, DBL_MIN) : within(model, b, NAN);
            continue;
        }
        length = solve(model, step);
        model->is_damped = shift > b.rounding || length > radius;
        if (length <= LONGEST * radius && (!model->is_damped || length >= SHORTEST * radius))
            break;
        *(length < radius ? &b.high : &b.low) = shift;
        shift = within(model, b, next_shift(model, step, length, radius));
        steps++;
    }
    if (length > radius)
        nd_scale(model->n, radius / length, step);
    return isfinite(length) && model->is_damped ? radius : length;
}
