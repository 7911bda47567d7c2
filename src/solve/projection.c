/* Variable projection (Golub and Pereyra 1973, with Kaufman's Jacobian): Levenberg-Marquardt over the nonlinear
 * variables, with those in which the residuals are linear always at their best. Amplitudes then need no start, and
 * the narrow valley of a × exp(b x) far from x = 0 is gone. */
#include "linalg/dense.h"
#include "linalg/regression.h"
#include "solve/method.h"

/* A column that changes by less than this share, when the variables double, is constant; differences allow no less. */
static const double CONSTANT = 1e-6;
/* On a log scale a variable cannot change sign, and 1 + s loses its digits below this; so it shrinks in stages. */
static const double GREATEST_CUT = 1e-8;
enum { MOST_STAGES = 40 };

typedef struct {
    const nd_evaluator *f;
    size_t n, m;
    size_t *linear, count;
    nd_point at; /* the last point asked for, with its linear variables solved */
    double *residuals, *jacobian;
    double *basis, *sizes; /* the linear variables' columns, each over its greatest entry */
    double *coefficients, *left, *inverse;

    nd_evaluator projected;
    nd_budget unmetered; /* since f pays for each evaluation */
    void *inner;
} projection;

static bool is_constant(const projection *p, size_t j, const double *before, double factor)
{
    const double *now = p->jacobian + j * p->m;
    nd_step(p->m, now, -factor, before + j * p->m, p->left);
    return nd_norm(p->m, p->left) < CONSTANT * nd_norm(p->m, now);
}

/* Each variable is linear if its column, and those of the ones before it, stay the same when it moves. */
static void find_linear(projection *p, const double *x, double *before)
{
    const nd_problem *problem = p->f->problem;
    nd_copy(p->n, x, p->at.x);
    nd_jacobian(p->f, &p->at, p->residuals, before);
    for (size_t j = 0; j < p->n; j++) {
        bool on_log_scale = nd_is_logarithmic(problem, j);
        double step = on_log_scale ? M_LN2 : nd_typical_size(problem, j, x[j]);
        p->at.x[j] += nd_blocked(problem, j, x[j], step, step) ? -step / 2 : step;
        nd_clip(problem, p->at.x);
        nd_jacobian(p->f, &p->at, p->residuals, p->jacobian);
        bool is_linear = p->at.x[j] != x[j] && is_constant(p, j, before, on_log_scale ? 2 : 1);
        for (size_t k = 0; k < p->count; k++)
            is_linear = is_linear && is_constant(p, p->linear[k], before, 1);
        if (is_linear)
            p->linear[p->count++] = j;
        p->at.x[j] = x[j];
    }
}

static bool linearise(projection *p)
{
    nd_jacobian(p->f, &p->at, p->residuals, p->jacobian);
    for (size_t k = 0; k < p->count; k++) {
        const double *column = p->jacobian + p->linear[k] * p->m;
        p->sizes[k] = nd_max_abs(p->m, column);
        for (size_t i = 0; i < p->m; i++)
            p->basis[i + k * p->m] = p->sizes[k] > 0 ? column[i] / p->sizes[k] : 0;
    }
    return nd_all_finite(p->m, p->residuals) && nd_all_finite(p->m * p->count, p->basis);
}

/* What the linear variables cannot explain of a column, into `left`. */
static bool regress(projection *p, const double *column)
{
    return nd_regress(nd_matrix(p->basis, p->m, p->count), column, p->coefficients, p->left, p->inverse);
}

/* From 0 where that is allowed, since a change to a wrong value would cancel its digits. */
static bool solve_linear(projection *p, const double *x)
{
    const nd_problem *problem = p->f->problem;
    nd_copy(p->n, x, p->at.x);
    for (size_t k = 0; k < p->count; k++)
        p->at.x[p->linear[k]] *= nd_is_logarithmic(problem, p->linear[k]);
    nd_clip(problem, p->at.x);
    bool again = true;
    for (int stage = 0; again && stage < MOST_STAGES; stage++) {
        if (!linearise(p) || !regress(p, p->residuals))
            return false;
        again = false;
        for (size_t k = 0; k < p->count; k++) {
            size_t j = p->linear[k];
            double change = isnan(p->coefficients[k]) ? 0 : -p->coefficients[k] / p->sizes[k];
            bool on_log_scale = nd_is_logarithmic(problem, j);
            p->at.x[j] += on_log_scale ? log(nd_max(GREATEST_CUT, fabs(1 + change))) : change;
            again |= on_log_scale && fabs(1 + change) < sqrt(GREATEST_CUT);
        }
        nd_clip(problem, p->at.x);
    }
    return true;
}

static nd_answer evaluate(void *context, const double *x, const nd_request *request)
{
    projection *p = context;
    if (request->gradient)
        return ND_NO_DERIVATIVE;
    bool solved = solve_linear(p, x) && (!request->jacobian || linearise(p));
    if (!request->jacobian)
        p->at.value = nd_residuals(p->f, p->at.x, p->residuals);
    *request->value = solved ? p->at.value : NAN;
    if (request->residuals)
        nd_copy(p->m, p->residuals, request->residuals);
    for (size_t j = 0; request->jacobian && j < p->n; j++) {
        if (!solved || !nd_all_finite(p->m, p->jacobian + j * p->m) || !regress(p, p->jacobian + j * p->m))
            nd_fill(p->m, NAN, p->left);
        nd_copy(p->m, p->left, request->jacobian + j * p->m);
    }
    for (size_t k = 0; request->jacobian && k < p->count; k++)
        nd_fill(p->m, 0, request->jacobian + p->linear[k] * p->m);
    return nd_stopped(p->f) ? ND_FAILED : ND_ANSWERED;
}

static void *start(nd_run *run)
{
    size_t n = run->problem->n, m = run->problem->m;
    nd_scratch *scratch = &run->scratch;
    projection *p = nd_scratch_take(scratch, 1, sizeof *p);
    if (!p)
        return NULL;
    *p = (projection){.f = run->f,
                      .n = n,
                      .m = m,
                      .linear = nd_scratch_take(scratch, n, sizeof(size_t)),
                      .at = nd_new_point(scratch, n),
                      .residuals = nd_scratch_doubles(scratch, m),
                      .jacobian = nd_scratch_doubles(scratch, m * n),
                      .basis = nd_scratch_doubles(scratch, m * n),
                      .sizes = nd_scratch_doubles(scratch, n),
                      .coefficients = nd_scratch_doubles(scratch, n),
                      .left = nd_scratch_doubles(scratch, m),
                      .inverse = nd_scratch_doubles(scratch, n * n),
                      .projected = *run->f,
                      .unmetered = {.max_evaluations = SIZE_MAX, .deadline = INFINITY}};
    if (scratch->failed)
        return NULL;
    p->projected.function = (nd_function){evaluate, p};
    p->projected.form = ND_WHOLE_ONLY;
    p->projected.budget = &p->unmetered;
    find_linear(p, run->point.x, p->basis);
    if (p->count == 0)
        return p;
    double value = run->point.value;
    run->f = &p->projected;
    p->inner = nd_levenberg_marquardt.start(run);
    run->f = p->f;
    if (isfinite(run->point.value))
        nd_copy(n, p->at.x, run->point.x);
    else
        run->point.value = value;
    return p;
}

static nd_status iterate(nd_run *run)
{
    projection *p = run->state;
    if (!p->inner)
        return ND_FINISHED;
    run->f = &p->projected;
    run->state = p->inner;
    nd_status status = nd_levenberg_marquardt.iterate(run);
    run->f = p->f;
    run->state = p;
    if (status == ND_RUNNING)
        nd_copy(p->n, p->at.x, run->point.x);
    return status;
}

const nd_method nd_variable_projection = {
    .name = "variable-projection", .start = start, .iterate = iterate, .stops_itself = true};
