/* A chart as an nd_function. */
#include "constraints/placing.h"
#include "linalg/dense.h"

/* Z'H Z du, with H the Lagrangian's Hessian. */
static void bend(nd_chart *chart, const double *du, double *out)
{
    nd_expand_move(chart, du, chart->l.direction);
    nd_pattern_apply(chart->l.hessian, chart->hessian, chart->l.direction, chart->image);
    nd_reduce_slopes(chart, chart->image, chart->l.unit, out);
}

static nd_answer give_curvature(nd_chart *chart, const nd_request *request)
{
    size_t count = chart->problem.n;
    chart->has_hessian =
        chart->has_hessian || nd_lagrangian_hessian(&chart->l, chart->site.x, chart->multipliers, chart->hessian);
    if (!chart->has_hessian)
        return ND_NO_DERIVATIVE;
    if (request->product)
        bend(chart, request->direction, request->product);
    double *axis = chart->l.product;
    nd_fill(count, 0, axis);
    for (size_t v = 0; request->hessian && v < count; v++) {
        axis[v] = 1;
        bend(chart, axis, request->hessian + v * count);
        axis[v] = 0;
    }
    if (request->hessian)
        nd_symmetrize(count, request->hessian);
    return ND_ANSWERED;
}

static nd_answer give_jacobian(nd_chart *chart, const nd_request *request)
{
    size_t rows = chart->problem.m, n = chart->l.n;
    nd_scratch scratch = {0};
    double *whole = nd_scratch_doubles(&scratch, rows * n), *axis = nd_scratch_doubles(&scratch, n);
    nd_request inner = {.value = request->value, .residuals = request->residuals, .jacobian = whole};
    bool is_given = !scratch.failed && nd_ask_further(&chart->l.f, chart->site.x, inner);
    for (size_t v = 0; is_given && v < chart->problem.n; v++) {
        axis[v] = 1;
        nd_chart_stretch(chart, axis, chart->image);
        nd_apply(rows, n, whole, chart->image, request->jacobian + v * rows);
        axis[v] = 0;
    }
    nd_scratch_free(&scratch);
    return is_given ? ND_ANSWERED : ND_NO_DERIVATIVE;
}

static nd_answer give_nothing(const nd_chart *chart, const nd_request *request)
{
    nd_spoil(&chart->problem, request);
    return ND_ANSWERED;
}

static nd_answer give_derivatives(nd_chart *chart, const nd_request *request)
{
    if (!chart->anchor.is_exact)
        return ND_NO_DERIVATIVE;
    if (request->jacobian)
        return !nd_have_slopes(chart)   ? give_nothing(chart, request)
               : chart->sloped.is_exact ? give_jacobian(chart, request)
                                        : ND_NO_DERIVATIVE;
    if (!nd_have_gradient(chart))
        return give_nothing(chart, request);
    if (!chart->sloped.is_exact)
        return ND_NO_DERIVATIVE;
    if (request->value)
        *request->value = chart->sloped.raw_value;
    if (request->gradient)
        nd_reduce_slopes(chart, chart->sloped.gradient, chart->l.unit, request->gradient);
    return request->hessian || request->product ? give_curvature(chart, request) : ND_ANSWERED;
}

static nd_answer find_kinks(nd_chart *chart, const double *scales)
{
    double *moves = chart->l.product;
    if (!nd_chart_stretch(chart, scales, moves))
        return ND_NO_DERIVATIVE;
    for (size_t k = 0; k < chart->basis.count; k++) {
        size_t j = chart->basis.basic[k];
        moves[j] = nd_max(fabs(moves[j]), ND_SHARE_OF_START * chart->l.sizes[j]);
    }
    chart->width = 0;
    return nd_find_smoothable(&chart->l, chart->site.x, moves) ? ND_ANSWERED : ND_NO_DERIVATIVE;
}

/* The basic variables are only known to their last bits, which no bound on the objective's own rounding covers. */
static nd_answer give_value(nd_chart *chart, const nd_request *request)
{
    bool is_given = nd_ask_further(&chart->l.f, chart->site.x, *request);
    if (request->rounding)
        request->rounding->complete = false;
    if (is_given && request->rounding && chart->anchor.is_exact && nd_have_gradient(chart))
        for (size_t k = 0; k < chart->basis.count; k++) {
            size_t i = chart->basis.rows[k];
            request->rounding->bound +=
                chart->l.unit * fabs(chart->multipliers[i]) * nd_rounding_of_row(&chart->l, &chart->sloped, i);
        }
    return is_given || nd_stopped(&chart->l.f) ? ND_ANSWERED : ND_NO_DERIVATIVE;
}

static nd_answer evaluate(void *context, const double *u, const nd_request *request)
{
    nd_chart *chart = context;
    if (request->structure || request->slopes || request->gauss_newton)
        return ND_NO_DERIVATIVE;
    if (request->kink_width != chart->width) {
        nd_set_kink_width(&chart->l, chart->width = request->kink_width);
        chart->is_solved = false;
    }
    chart->is_off = !nd_chart_place(chart, u);
    if (chart->is_off)
        return request->kink_scales ? ND_NO_DERIVATIVE : give_nothing(chart, request);
    if (request->kink_scales)
        return find_kinks(chart, request->kink_scales);
    size_t broken = chart->has_walls ? nd_worst_broken(chart) : ND_NO_BLOCKER;
    if (broken != ND_NO_BLOCKER) {
        chart->blocker = broken, chart->is_off = true;
        return give_nothing(chart, request);
    }
    bool wants_derivative = request->gradient || request->hessian || request->product || request->jacobian;
    return wants_derivative ? give_derivatives(chart, request) : give_value(chart, request);
}

nd_function nd_chart_function(nd_chart *chart)
{
    return (nd_function){evaluate, chart};
}
