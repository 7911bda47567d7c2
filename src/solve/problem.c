#include "solve/problem.h"

#include "linalg/dense.h"
#include "linalg/threads.h"
#include "solve/differences.h"

const char *nd_status_name(nd_status status)
{
#define NAME_OF(NAME, text) text,
    static const char *const names[] = {ND_STATUSES(NAME_OF)};
    return names[status];
}

void nd_problem_init(nd_problem *problem, nd_function function, size_t n, const double *start)
{
    *problem = (nd_problem){.function = function,
                            .n = n,
                            .start = start,
                            .tolerance = 1e-6,
                            .max_evaluations = SIZE_MAX,
                            .deadline = INFINITY,
                            .first_value = NAN,
                            .widening = 1};
}

void nd_problem_free(nd_problem *problem)
{
    nd_scratch_free(&problem->scratch);
}

bool nd_have_memory(nd_problem *problem, const nd_scratch *scratch)
{
    if (scratch->failed)
        problem->stop = ND_NO_MEMORY;
    return !scratch->failed;
}

nd_point nd_new_point(nd_scratch *scratch, size_t n)
{
    return (nd_point){nd_scratch_doubles(scratch, n), nd_scratch_doubles(scratch, n), NAN};
}

void nd_copy_point(size_t n, const nd_point *from, nd_point *to)
{
    nd_copy(n, from->x, to->x);
    nd_copy(n, from->gradient, to->gradient);
    to->value = from->value;
}

static void spoil(const nd_problem *problem, const nd_request *request)
{
    size_t n = problem->n, m = problem->m;
    double *outputs[] = {request->value,     request->gradient, request->hessian,
                         request->residuals, request->jacobian, request->product};
    size_t sizes[] = {1, n, n * n, m, m * n, n};
    for (size_t k = 0; k < sizeof sizes / sizeof *sizes; k++)
        if (outputs[k])
            nd_fill(sizes[k], NAN, outputs[k]);
}

static nd_status limit_reached(const nd_problem *problem)
{
    if (problem->interrupted && *problem->interrupted)
        return ND_INTERRUPTED;
    if (problem->evaluations >= problem->max_evaluations)
        return ND_MAX_EVALUATIONS;
    return isfinite(problem->deadline) && nd_clock() > problem->deadline ? ND_MAX_TIME : ND_RUNNING;
}

bool nd_ask(nd_problem *problem, const double *x, const nd_request *request)
{
    if (!problem->stop)
        problem->stop = limit_reached(problem);
    if (!problem->stop && nd_all_finite(problem->n, x)) {
        nd_answer answer = problem->function.evaluate(problem->function.context, x, request);
        if (answer == ND_NO_DERIVATIVE)
            return false;
        problem->evaluations++;
        if (answer == ND_ANSWERED) {
            if (request->value && isnan(problem->first_value))
                problem->first_value = *request->value;
            problem->bottomless |= request->value && *request->value == -INFINITY;
            return true;
        }
        problem->stop = problem->interrupted && *problem->interrupted ? ND_INTERRUPTED : ND_FUNCTION_FAILED;
    }
    spoil(problem, request);
    return !problem->stop;
}

double nd_value_at(nd_problem *problem, const double *x)
{
    double value;
    nd_ask(problem, x, &(nd_request){.value = &value});
    return value;
}

double nd_residuals(nd_problem *problem, const double *x, double *residuals)
{
    double value;
    nd_ask(problem, x, &(nd_request){.value = &value, .residuals = residuals});
    return value;
}

void nd_evaluate_below(nd_problem *problem, nd_point *point, double ceiling)
{
    if (nd_ask(problem, point->x, &(nd_request){.value = &point->value, .gradient = point->gradient})) {
        problem->differenced = false;
        return;
    }
    point->value = nd_value_at(problem, point->x);
    problem->differenced |= !problem->stop;
    if (isfinite(point->value) && point->value <= ceiling)
        nd_difference_columns(problem, ND_OF_VALUE, point->x, &point->value, point->gradient);
    else
        nd_fill(problem->n, NAN, point->gradient);
}

void nd_evaluate(nd_problem *problem, nd_point *point)
{
    nd_evaluate_below(problem, point, INFINITY);
}

double nd_jacobian(nd_problem *problem, const double *x, double *residuals, double *jacobian)
{
    double value;
    if (nd_ask(problem, x, &(nd_request){.value = &value, .residuals = residuals, .jacobian = jacobian})) {
        problem->differenced = false;
        return value;
    }
    value = nd_residuals(problem, x, residuals);
    problem->differenced |= !problem->stop;
    nd_difference_columns(problem, ND_OF_RESIDUALS, x, residuals, jacobian);
    return value;
}

static void find_hessian(nd_problem *problem, nd_point *point)
{
    nd_request request = {.value = &point->value, .gradient = point->gradient, .hessian = problem->hessian};
    problem->hessian_differenced = !nd_ask(problem, point->x, &request);
    if (!problem->hessian_differenced) {
        problem->differenced = false;
        return;
    }
    bool precise = problem->precise;
    problem->precise = true;
    nd_evaluate(problem, point);
    problem->precise = precise;
    if (!nd_point_is_finite(problem->n, point)) {
        nd_fill(problem->n * problem->n, NAN, problem->hessian);
    } else if (problem->differenced) {
        nd_difference_twice(problem, point->x, point->value, problem->hessian);
    } else {
        nd_difference_columns(problem, ND_OF_GRADIENT, point->x, point->gradient, problem->hessian);
        nd_symmetrize(problem->n, problem->hessian);
    }
}

const double *nd_hessian(nd_problem *problem, nd_point *point)
{
    size_t n = problem->n;
    if (!problem->hessian) {
        problem->hessian_x = nd_scratch_doubles(&problem->scratch, 2 * n + 1);
        problem->hessian = nd_scratch_doubles(&problem->scratch, n * n);
    }
    if (!nd_have_memory(problem, &problem->scratch))
        return NULL;
    nd_point kept = {problem->hessian_x, problem->hessian_x + n, problem->hessian_x[2 * n]};
    if (problem->hessian_known && nd_same(n, point->x, kept.x)) {
        nd_copy_point(n, &kept, point);
        return problem->hessian;
    }
    nd_copy(n, point->x, kept.x);
    find_hessian(problem, &kept);
    problem->hessian_known = !problem->stop;
    if (problem->stop)
        return NULL;
    problem->hessian_x[2 * n] = kept.value;
    nd_copy_point(n, &kept, point);
    return problem->hessian;
}

void nd_hessian_product(nd_problem *problem, const double *x, const double *direction, double *product)
{
    if (!nd_ask(problem, x, &(nd_request){.direction = direction, .product = product}) && !problem->stop)
        nd_difference_product(problem, x, direction, product);
}

void nd_clip(const nd_problem *problem, double *x)
{
    for (size_t i = 0; problem->lower && i < problem->n; i++)
        x[i] = nd_clamp(x[i], problem->lower[i], problem->upper[i]);
}

double nd_longest_step(const nd_problem *problem, const double *x, const double *direction)
{
    double longest = INFINITY;
    for (size_t i = 0; problem->lower && i < problem->n; i++)
        if (direction[i] != 0)
            longest = nd_min(longest, ((direction[i] > 0 ? problem->upper : problem->lower)[i] - x[i]) / direction[i]);
    return longest;
}

double nd_resolutions(const nd_problem *problem, const double *x, const double *step)
{
    double largest = 0;
    for (size_t i = 0; i < problem->n; i++) {
        double scale = nd_scale_of(problem, i, x[i]);
        if (fabs(step[i]) > largest * scale)
            largest = fabs(step[i]) / scale;
    }
    return largest / problem->tolerance;
}
