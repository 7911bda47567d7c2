#include "solve/gsl_methods.h"

#include <float.h>
#include <gsl/gsl_errno.h>
#include <gsl/gsl_multifit_nlinear.h>
#include <gsl/gsl_multimin.h>
#include <gsl/gsl_multiroots.h>
#include <gsl/gsl_roots.h>

#include "linalg/dense.h"
#include "solve/line_search.h"

/* Steepest descent and the conjugate-gradient methods may spend many iterations only shrinking their step. */
enum { MOST_IDLE_ITERATIONS = 200 };

typedef struct {
    const nd_evaluator *f;
    nd_point asked; /* GSL asks for the value and the gradient apart, so the last answer is kept */
    bool has_value, has_gradient;
    double *residuals, *jacobian;

    gsl_multimin_function_fdf with_gradient;
    gsl_multimin_function values;
    gsl_multifit_nlinear_fdf fit;
    gsl_function equation;
    gsl_multiroot_function_fdf equations;

    gsl_multimin_fdfminimizer *minimizer;
    gsl_multimin_fminimizer *simplex;
    gsl_multifit_nlinear_workspace *fitter;
    gsl_root_fsolver *bracketer;
    gsl_multiroot_fdfsolver *system;
} adapter;

static adapter *new_adapter(nd_run *run)
{
    size_t n = run->problem->n, m = run->problem->m;
    gsl_set_error_handler_off();
    adapter *a = nd_scratch_take(&run->scratch, 1, sizeof *a);
    if (a)
        *a = (adapter){.f = run->f,
                       .asked = nd_new_point(&run->scratch, n),
                       .residuals = nd_scratch_doubles(&run->scratch, m),
                       .jacobian = nd_scratch_doubles(&run->scratch, m * n)};
    return run->scratch.failed ? NULL : a;
}

static void finish(void *state)
{
    adapter *a = state;
    gsl_multimin_fdfminimizer_free(a->minimizer);
    gsl_multimin_fminimizer_free(a->simplex);
    gsl_multifit_nlinear_free(a->fitter);
    gsl_root_fsolver_free(a->bracketer);
    gsl_multiroot_fdfsolver_free(a->system);
}

static void read_vector(const gsl_vector *from, double *to)
{
    for (size_t i = 0; i < from->size; i++)
        to[i] = gsl_vector_get(from, i);
}

static void write_vector(const double *from, gsl_vector *to)
{
    for (size_t i = 0; i < to->size; i++)
        gsl_vector_set(to, i, from[i]);
}

static void move_to(adapter *a, const gsl_vector *x)
{
    for (size_t i = 0; i < x->size; i++)
        if (a->asked.x[i] != gsl_vector_get(x, i))
            a->has_value = a->has_gradient = false;
    read_vector(x, a->asked.x);
}

/* GSL's line searches take NaN for success, and back away from a huge value. */
static double tamed(double value)
{
    return isfinite(value) ? value : DBL_MAX / 4;
}

static void value_and_gradient(const gsl_vector *x, void *state, double *value, gsl_vector *gradient)
{
    adapter *a = state;
    move_to(a, x);
    if (!a->has_gradient)
        nd_evaluate(a->f, &a->asked);
    a->has_value = a->has_gradient = true;
    *value = tamed(a->asked.value);
    if (gradient)
        write_vector(a->asked.gradient, gradient);
}

static double value_alone(const gsl_vector *x, void *state)
{
    adapter *a = state;
    move_to(a, x);
    if (!a->has_value)
        a->asked.value = nd_value_at(a->f, a->asked.x);
    a->has_value = true;
    return tamed(a->asked.value);
}

/* An exact gradient comes with the value at little cost, and then one point counts as one evaluation. */
static double value_before_gradient(const gsl_vector *x, void *state)
{
    double value;
    if (((adapter *)state)->asked.differenced)
        return value_alone(x, state);
    value_and_gradient(x, state, &value, NULL);
    return value;
}

static void gradient_alone(const gsl_vector *x, void *state, gsl_vector *gradient)
{
    double value;
    value_and_gradient(x, state, &value, gradient);
}

static void *start_minimizer(nd_run *run, const gsl_multimin_fdfminimizer_type *type)
{
    size_t n = run->problem->n;
    adapter *a = new_adapter(run);
    if (!a)
        return NULL;
    gsl_vector_view x = gsl_vector_view_array(run->point.x, n);
    double value;
    value_and_gradient(&x.vector, a, &value, NULL);
    nd_copy_point(n, &a->asked, &run->point);
    a->with_gradient = (gsl_multimin_function_fdf){value_before_gradient, gradient_alone, value_and_gradient, n, a};
    a->minimizer = gsl_multimin_fdfminimizer_alloc(type, n);
    run->scratch.failed |= !a->minimizer;
    double length = nd_first_step(run->problem, run->point.x, run->point.gradient) * nd_norm(n, run->point.gradient);
    if (a->minimizer)
        gsl_multimin_fdfminimizer_set(a->minimizer, &a->with_gradient, &x.vector, length > 0 ? 0.1 * length : 0.1, 0.1);
    return a;
}

static nd_status iterate_minimizer(nd_run *run)
{
    const adapter *a = run->state;
    size_t n = run->problem->n;
    for (int idle = 0; idle < MOST_IDLE_ITERATIONS && !nd_stopped(run->f); idle++) {
        if (gsl_multimin_fdfminimizer_iterate(a->minimizer) != GSL_SUCCESS)
            break;
        read_vector(a->minimizer->x, run->trial.x);
        read_vector(a->minimizer->gradient, run->trial.gradient);
        run->trial.value = a->minimizer->f;
        if (!nd_point_is_finite(n, &run->trial))
            break;
        if (run->trial.value < run->point.value)
            return nd_accept_trial(run, NAN);
    }
    return ND_FINISHED;
}

static void *start_simplex(nd_run *run)
{
    size_t n = run->problem->n;
    adapter *a = new_adapter(run);
    if (!a)
        return NULL;
    for (size_t i = 0; i < n; i++)
        run->trial.x[i] = 0.1 * nd_typical_size(run->problem, i, run->point.x[i]);
    gsl_vector_view x = gsl_vector_view_array(run->point.x, n), steps = gsl_vector_view_array(run->trial.x, n);
    value_alone(&x.vector, a);
    run->point.value = a->asked.value;
    nd_fill(n, NAN, run->point.gradient);
    nd_fill(n, NAN, run->trial.gradient);
    a->values = (gsl_multimin_function){value_alone, n, a};
    a->simplex = gsl_multimin_fminimizer_alloc(gsl_multimin_fminimizer_nmsimplex2, n);
    run->scratch.failed |= !a->simplex;
    if (a->simplex)
        gsl_multimin_fminimizer_set(a->simplex, &a->values, &x.vector, &steps.vector);
    return a;
}

static nd_status iterate_simplex(nd_run *run)
{
    const adapter *a = run->state;
    const nd_problem *problem = run->problem;
    double finest = INFINITY;
    for (size_t i = 0; i < problem->n; i++)
        finest = nd_min(finest, nd_scale_of(problem, i, run->point.x[i]));
    for (size_t idle = 0; idle < MOST_IDLE_ITERATIONS + 20 * problem->n && !nd_stopped(run->f); idle++) {
        if (a->simplex->size <= 0.1 * run->settings->closeness * problem->tolerance * finest ||
            gsl_multimin_fminimizer_iterate(a->simplex) != GSL_SUCCESS)
            break;
        read_vector(a->simplex->x, run->trial.x);
        run->trial.value = a->simplex->fval;
        if (run->trial.value < run->point.value)
            return nd_accept_trial(run, a->simplex->size);
    }
    return ND_FINISHED;
}

static int residuals(const gsl_vector *x, void *state, gsl_vector *f)
{
    adapter *a = state;
    read_vector(x, a->asked.x);
    nd_residuals(a->f, a->asked.x, a->residuals);
    if (!nd_all_finite(f->size, a->residuals))
        nd_fill(f->size, 1e140, a->residuals);
    write_vector(a->residuals, f);
    return nd_stopped(a->f) ? GSL_EBADFUNC : GSL_SUCCESS;
}

/* Leaves in a->asked the point with the sum of squares and its gradient. */
static int jacobian(const gsl_vector *x, void *state, gsl_matrix *matrix)
{
    adapter *a = state;
    size_t n = a->f->problem->n, m = a->f->problem->m;
    read_vector(x, a->asked.x);
    nd_jacobian(a->f, &a->asked, a->residuals, a->jacobian);
    nd_apply_transposed(m, n, a->jacobian, a->residuals, a->asked.gradient);
    nd_scale(n, 2, a->asked.gradient);
    for (size_t j = 0; j < n; j++)
        for (size_t i = 0; i < m; i++)
            gsl_matrix_set(matrix, i, j, a->jacobian[i + j * m]);
    return nd_all_finite(m * n, a->jacobian) ? GSL_SUCCESS : GSL_EBADFUNC;
}

static void *start_fit(nd_run *run)
{
    size_t n = run->problem->n, m = run->problem->m;
    adapter *a = new_adapter(run);
    if (!a)
        return NULL;
    gsl_multifit_nlinear_parameters parameters = gsl_multifit_nlinear_default_parameters();
    gsl_vector_view x = gsl_vector_view_array(run->point.x, n);
    a->fit = (gsl_multifit_nlinear_fdf){.f = residuals, .df = jacobian, .n = m, .p = n, .params = a};
    a->fitter = gsl_multifit_nlinear_alloc(gsl_multifit_nlinear_trust, &parameters, m, n);
    run->scratch.failed |= !a->fitter;
    if (a->fitter && gsl_multifit_nlinear_init(&x.vector, &a->fit, a->fitter) == GSL_SUCCESS)
        nd_copy_point(n, &a->asked, &run->point);
    else
        run->point.value = NAN;
    return a;
}

static nd_status iterate_fit(nd_run *run)
{
    const adapter *a = run->state;
    if (gsl_multifit_nlinear_iterate(a->fitter) != GSL_SUCCESS || !(a->asked.value <= run->point.value))
        return ND_FINISHED;
    nd_copy_point(run->problem->n, &a->asked, &run->trial);
    return nd_accept_trial(run, NAN);
}

static double equation(double x, void *state)
{
    double f;
    nd_residuals(((adapter *)state)->f, &x, &f);
    return isinf(f) ? copysign(DBL_MAX / 4, f) : f;
}

static void *start_bracket(nd_run *run)
{
    adapter *a = new_adapter(run);
    if (!a)
        return NULL;
    const double *ends = run->settings->bracket;
    a->equation = (gsl_function){equation, a};
    a->bracketer = gsl_root_fsolver_alloc(gsl_root_fsolver_brent);
    run->scratch.failed |= !a->bracketer;
    *run->point.x = ends[0];
    *run->point.gradient = *run->trial.gradient = NAN;
    bool ready = a->bracketer && gsl_root_fsolver_set(a->bracketer, &a->equation, ends[0], ends[1]) == GSL_SUCCESS;
    run->point.value = ready ? equation(ends[0], a) : NAN;
    return a;
}

static nd_status iterate_bracket(nd_run *run)
{
    adapter *a = run->state;
    gsl_root_fsolver *s = a->bracketer;
    if (run->point.value == 0 || s->x_upper - s->x_lower <= 4 * DBL_EPSILON * fabs(s->root) + 1e-30 ||
        gsl_root_fsolver_iterate(s) != GSL_SUCCESS)
        return ND_FINISHED;
    *run->trial.x = s->root;
    run->trial.value = equation(s->root, a);
    return nd_accept_trial(run, s->x_upper - s->x_lower);
}

static int residuals_and_jacobian(const gsl_vector *x, void *state, gsl_vector *f, gsl_matrix *matrix)
{
    int status = jacobian(x, state, matrix);
    write_vector(((adapter *)state)->residuals, f);
    return status;
}

static void read_system(const adapter *a, nd_point *point)
{
    size_t n = a->f->problem->n;
    read_vector(a->system->x, point->x);
    read_vector(a->system->f, a->residuals);
    nd_fill(n, NAN, point->gradient);
    point->value = n == 1 ? *a->residuals : nd_norm(n, a->residuals);
}

static void *start_system(nd_run *run, const gsl_multiroot_fdfsolver_type *type)
{
    size_t n = run->problem->n;
    adapter *a = new_adapter(run);
    if (!a)
        return NULL;
    gsl_vector_view x = gsl_vector_view_array(run->point.x, n);
    a->equations = (gsl_multiroot_function_fdf){residuals, jacobian, residuals_and_jacobian, n, a};
    a->system = gsl_multiroot_fdfsolver_alloc(type, n);
    run->scratch.failed |= !a->system;
    if (a->system && gsl_multiroot_fdfsolver_set(a->system, &a->equations, &x.vector) == GSL_SUCCESS)
        read_system(a, &run->point);
    else
        run->point.value = NAN;
    return a;
}

static nd_status iterate_system(nd_run *run)
{
    const adapter *a = run->state;
    size_t n = run->problem->n;
    for (int idle = 0; idle < MOST_IDLE_ITERATIONS && run->point.value != 0; idle++) {
        if (gsl_multiroot_fdfsolver_iterate(a->system) != GSL_SUCCESS)
            break;
        read_system(a, &run->trial);
        if (!isfinite(run->trial.value))
            return ND_DIVERGED;
        nd_step(n, run->trial.x, -1, run->point.x, a->asked.gradient);
        double length = nd_resolutions(run->problem, run->point.x, a->asked.gradient);
        if (length > 1 || (length > 1e-24 && fabs(run->trial.value) < fabs(run->point.value)))
            return nd_accept_trial(run, NAN);
    }
    return ND_FINISHED;
}

#define STARTER(name, start, type) \
    static void *name(nd_run *run) \
    {                              \
        return start(run, type);   \
    }
STARTER(start_bfgs2, start_minimizer, gsl_multimin_fdfminimizer_vector_bfgs2)
STARTER(start_fr, start_minimizer, gsl_multimin_fdfminimizer_conjugate_fr)
STARTER(start_pr, start_minimizer, gsl_multimin_fdfminimizer_conjugate_pr)
STARTER(start_steepest, start_minimizer, gsl_multimin_fdfminimizer_steepest_descent)
STARTER(start_newton, start_system, gsl_multiroot_fdfsolver_newton)
STARTER(start_hybrid, start_system, gsl_multiroot_fdfsolver_hybridsj)

static const nd_method methods[] = {
    {"gsl.bfgs2", start_bfgs2, iterate_minimizer, .finish = finish},
    {"gsl.conjugate_fr", start_fr, iterate_minimizer, .finish = finish},
    {"gsl.conjugate_pr", start_pr, iterate_minimizer, .finish = finish},
    {"gsl.steepest_descent", start_steepest, iterate_minimizer, .finish = finish},
    {"gsl.nmsimplex2", start_simplex, iterate_simplex, .stops_itself = true, .finish = finish},
    {"gsl.lm", start_fit, iterate_fit, .finish = finish},
    {"gsl.brent", start_bracket, iterate_bracket, .finds_roots = true, .finish = finish},
    {"gsl.newton", start_newton, iterate_system, .finds_roots = true, .finish = finish},
    {"gsl.hybridsj", start_hybrid, iterate_system, .finds_roots = true, .finish = finish},
};

const nd_method *nd_find_gsl_method(const char *name)
{
    for (size_t i = 0; i < sizeof methods / sizeof *methods; i++)
        if (strcmp(methods[i].name, name) == 0)
            return &methods[i];
    return NULL;
}
