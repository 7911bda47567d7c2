#include "constraints/chart.h"

#include <float.h>

#include "linalg/dense.h"

/* A second or two. */
static const double MOST_FLOPS = 5e9;
/* Newton's method takes new slopes unless each step is this share of the last. In sizes, it has met the noise when
 * steps no longer shrink below the second; or with fresh slopes, below the third. */
static const double SHRINKING = 0.05, ROUNDING = 1e-14, NOISE = 1e-9;
/* A basic variable that follows by less than this share of the largest move stands still, but for rounding. */
static const double CANCELLED = 1e-12;
/* In natural units: a wall within this distance may be what a search has stopped at. */
static const double NEAR = 1e-4;
/* Noise may keep a constraint of the basis from holding, by up to this share of a resolution. */
static const double NOISY_SHARE = 0.1;
enum { MOST_STEPS = 100, MOST_SETBACKS = 4 };

bool nd_fits_chart(const nd_constraints *constraints, size_t most_variables)
{
    size_t n = constraints->c.problem->n, equalities = 0;
    for (size_t i = 0; i < constraints->m; i++)
        equalities += constraints->is_equality[i];
    return n <= most_variables + equalities && nd_basis_flops(constraints) <= MOST_FLOPS;
}

static bool take_slopes(nd_chart *chart)
{
    nd_lagrangian *l = &chart->l;
    nd_copy(l->n, chart->site.x, chart->sloped.x);
    return nd_find_jacobian(l, &chart->sloped) && nd_factor_basis(&chart->basis, l, chart->sloped.jacobian);
}

/* Completes a move of the free variables, in their sizes, so that the basis's constraints change as `by_row` says. */
static void follow(nd_chart *chart, double *move)
{
    const nd_basis *basis = &chart->basis;
    const nd_pattern *p = chart->l.jacobian.pattern;
    for (size_t k = 0; k < basis->count; k++)
        for (int32_t at = p->first[basis->rows[k]]; at < p->first[basis->rows[k] + 1]; at++)
            if (basis->place[p->column[at]] < 0)
                chart->by_row[k] -= chart->sloped.jacobian[at] * move[p->column[at]];
    nd_solve_basis(basis, false, chart->by_row);
    for (size_t k = 0; k < basis->count; k++)
        move[basis->basic[k]] = chart->by_row[k];
}

/* From a move of the chart's variables to one of all, in their sizes. */
static void expand(nd_chart *chart, const double *du, double *move)
{
    size_t n = chart->l.n;
    nd_fill(chart->basis.count, 0, chart->by_row);
    for (size_t v = 0; v < chart->problem.n; v++) {
        size_t j = chart->meaning[v];
        *(j < n ? &move[j] : &chart->by_row[j - n]) = j < n ? du[v] / chart->l.sizes[j] : du[v];
    }
    follow(chart, move);
}

/* Its transpose, from slopes in natural units to the user's. `by_row` gets the multipliers. */
static void reduce(nd_chart *chart, const double *slopes, double unit, double *out)
{
    const nd_basis *basis = &chart->basis;
    const nd_pattern *p = chart->l.jacobian.pattern;
    size_t n = chart->l.n;
    for (size_t k = 0; k < basis->count; k++)
        chart->by_row[k] = slopes[basis->basic[k]];
    nd_solve_basis(basis, true, chart->by_row);
    double *left = memcpy(chart->by_variable, slopes, n * sizeof *left);
    for (size_t k = 0; k < basis->count; k++)
        for (int32_t at = p->first[basis->rows[k]]; at < p->first[basis->rows[k] + 1]; at++)
            left[p->column[at]] -= chart->sloped.jacobian[at] * chart->by_row[k];
    for (size_t v = 0; v < chart->problem.n; v++) {
        size_t j = chart->meaning[v];
        out[v] = unit * (j < n ? left[j] / chart->l.sizes[j] : chart->by_row[j - n]);
    }
}

/* Newton's step for the basic variables, in `by_row`; returns its length. */
static double find_step(nd_chart *chart)
{
    const nd_basis *basis = &chart->basis;
    const nd_problem *whole = chart->l.f.problem;
    for (size_t k = 0; k < basis->count; k++)
        chart->by_row[k] = chart->targets[k] - chart->site.c[basis->rows[k]];
    nd_solve_basis(basis, false, chart->by_row);
    double length = 0;
    for (size_t k = 0; k < basis->count; k++) {
        size_t j = basis->basic[k];
        double x = chart->site.x[j],
               share = fabs(chart->by_row[k]) * chart->l.sizes[j] / nd_max(fabs(x), nd_scale_of(whole, j, x));
        length = nd_max(length, isnan(share) ? INFINITY : share);
    }
    return length;
}

static void move_basic(nd_chart *chart)
{
    const nd_problem *whole = chart->l.f.problem;
    for (size_t k = 0; k < chart->basis.count; k++) {
        size_t j = chart->basis.basic[k];
        double wanted = chart->site.x[j] + chart->by_row[k] * chart->l.sizes[j];
        chart->site.x[j] = nd_clamp(wanted, nd_lower_of(whole, j), nd_upper_of(whole, j));
        chart->blocker = fabs(chart->site.x[j] - wanted) > NOISE * chart->l.sizes[j] ? chart->l.m + j : chart->blocker;
    }
}

/* A variable far below its scale can still matter to all its digits, as y does in x y = 1. */
static bool is_within_rounding(const nd_chart *chart)
{
    for (size_t k = 0; k < chart->basis.count; k++) {
        size_t i = chart->basis.rows[k];
        double rounding = nd_rounding_of_row(&chart->l, &chart->sloped, i);
        if (fabs(chart->targets[k] - chart->site.c[i]) >
            ROUNDING * (rounding / DBL_EPSILON + fabs(chart->targets[k]) + ROUNDING * ROUNDING))
            return false;
    }
    return true;
}

static bool settle_basic(nd_chart *chart)
{
    double last = INFINITY;
    for (int steps = 0, setbacks = 0; steps < MOST_STEPS && setbacks < MOST_SETBACKS; steps++) {
        nd_find_constraints(&chart->l, &chart->site);
        double length = find_step(chart);
        if (length == 0 || (length <= ROUNDING && steps > 0 && is_within_rounding(chart)))
            return true;
        if (isinf(length))
            return false;
        if (length > SHRINKING * last) {
            if (!take_slopes(chart))
                return false;
            length = find_step(chart);
            if (length <= NOISE && length >= last)
                return true;
            setbacks += length >= last;
        }
        move_basic(chart);
        last = length;
    }
    return false;
}

/* Along the tangent, from the point of the last slopes. */
static bool solve_from_slopes(nd_chart *chart, const double *u)
{
    const nd_lagrangian *l = &chart->l;
    const nd_site *from = &chart->sloped;
    double *move = chart->image;
    nd_copy(l->n, from->x, chart->site.x);
    for (size_t v = 0; v < chart->problem.n; v++) {
        size_t j = chart->meaning[v];
        if (j < l->n)
            chart->site.x[j] = u[v], move[j] = (u[v] - from->x[j]) / l->sizes[j];
        else
            chart->targets[j - l->n] = u[v];
    }
    for (size_t k = 0; k < chart->basis.count; k++)
        chart->by_row[k] = chart->targets[k] - from->c[chart->basis.rows[k]];
    follow(chart, move);
    move_basic(chart);
    return settle_basic(chart);
}

static void return_to_anchor(nd_chart *chart)
{
    nd_copy_site(&chart->l, &chart->anchor, &chart->sloped);
    nd_factor_basis(&chart->basis, &chart->l, chart->sloped.jacobian);
}

const double *nd_chart_place(nd_chart *chart, const double *u)
{
    if (chart->is_solved && nd_same(chart->problem.n, u, chart->u))
        return chart->site.x;
    nd_copy(chart->problem.n, u, chart->u);
    chart->has_slopes = chart->has_gradient = chart->has_hessian = false;
    /* After a far excursion, the way back could end on another sheet of the constraints. */
    double from_anchor = 0, from_last = 0;
    for (size_t v = 0; v < chart->problem.n; v++) {
        size_t j = chart->meaning[v];
        from_anchor += j < chart->l.n ? fabs(u[v] - chart->anchor.x[j]) / chart->l.sizes[j] : 0;
        from_last += j < chart->l.n ? fabs(u[v] - chart->sloped.x[j]) / chart->l.sizes[j] : 0;
    }
    if (from_anchor < from_last)
        return_to_anchor(chart);
    chart->is_solved = solve_from_slopes(chart, u);
    if (!chart->is_solved)
        return_to_anchor(chart);
    return chart->is_solved ? chart->site.x : NULL;
}

static bool have_slopes(nd_chart *chart)
{
    chart->has_slopes = chart->is_solved && (chart->has_slopes || take_slopes(chart));
    if (!chart->has_slopes)
        return_to_anchor(chart);
    return chart->has_slopes;
}

/* It is in `sloped`. */
static bool have_gradient(nd_chart *chart)
{
    if (chart->has_gradient || !have_slopes(chart) || !nd_find_gradient(&chart->l, &chart->sloped))
        return chart->has_gradient;
    reduce(chart, chart->sloped.gradient, 1, chart->image);
    nd_fill(chart->l.m, 0, chart->multipliers);
    for (size_t k = 0; k < chart->basis.count; k++)
        chart->multipliers[chart->basis.rows[k]] = chart->by_row[k];
    return chart->has_gradient = true;
}

static size_t worst_broken(const nd_chart *chart)
{
    size_t worst = ND_NO_BLOCKER;
    double most = 0;
    for (size_t i = 0; i < chart->l.m; i++) {
        double excess = nd_violation(chart->l.constraints, i, chart->site.c[i]) - chart->allowances[i];
        if (!(excess <= most))
            worst = i, most = isnan(excess) ? INFINITY : excess;
    }
    return worst;
}

/* Those of the basis hold as well as they can be made to. */
static void measure_allowances(nd_chart *chart)
{
    for (size_t i = 0; i < chart->l.m; i++)
        chart->allowances[i] = nd_allowance(&chart->l, &chart->sloped, i, ND_FEASIBLE_SHARE);
    for (size_t k = 0; k < chart->basis.count; k++)
        chart->allowances[chart->basis.rows[k]] = INFINITY;
}

size_t nd_chart_fault(nd_chart *chart)
{
    if (have_slopes(chart))
        measure_allowances(chart);
    for (size_t k = 0; k < chart->basis.count; k++) {
        size_t i = chart->basis.rows[k];
        double violation = nd_violation(chart->l.constraints, i, chart->site.c[i]);
        if (!(violation <= nd_allowance(&chart->l, &chart->sloped, i, NOISY_SHARE)))
            return i;
    }
    return worst_broken(chart);
}

static double distance_to(const nd_chart *chart, size_t wall)
{
    const nd_lagrangian *l = &chart->l;
    if (wall < l->m)
        return isinf(chart->allowances[wall]) ? INFINITY : chart->site.c[wall];
    size_t j = wall - l->m;
    double x = chart->site.x[j];
    return chart->basis.place[j] < 0 ? INFINITY : fabs(x - nd_nearer_bound(l->f.problem, j, x)) / l->sizes[j];
}

size_t nd_chart_obstacle(const nd_chart *chart)
{
    size_t nearest = ND_NO_BLOCKER;
    double least = NEAR;
    for (size_t wall = 0; wall < chart->l.m + chart->l.n; wall++) {
        double distance = distance_to(chart, wall);
        if (distance <= NEAR && wall == chart->blocker)
            return wall;
        if (distance <= least && (chart->blocker != ND_NO_BLOCKER || !nd_binds(chart->l.constraints, wall)))
            nearest = wall, least = distance;
    }
    return nearest;
}

bool nd_chart_stretch(nd_chart *chart, const double *du, double *dx)
{
    if (!have_slopes(chart))
        return false;
    expand(chart, du, dx);
    double least = CANCELLED * nd_max_abs(chart->l.n, dx);
    for (size_t j = 0; j < chart->l.n; j++)
        dx[j] = fabs(dx[j]) > least || chart->basis.place[j] < 0 ? dx[j] * chart->l.sizes[j] : 0;
    return true;
}

/* Z'H Z du, with H the Lagrangian's Hessian. */
static void bend(nd_chart *chart, const double *du, double *out)
{
    expand(chart, du, chart->l.direction);
    nd_pattern_apply(chart->l.hessian, chart->hessian, chart->l.direction, chart->image);
    reduce(chart, chart->image, chart->l.unit, out);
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
        return !have_slopes(chart)      ? give_nothing(chart, request)
               : chart->sloped.is_exact ? give_jacobian(chart, request)
                                        : ND_NO_DERIVATIVE;
    if (!have_gradient(chart))
        return give_nothing(chart, request);
    if (!chart->sloped.is_exact)
        return ND_NO_DERIVATIVE;
    if (request->value)
        *request->value = chart->sloped.raw_value;
    if (request->gradient)
        reduce(chart, chart->sloped.gradient, chart->l.unit, request->gradient);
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
    if (is_given && request->rounding && chart->anchor.is_exact && have_gradient(chart))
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
    size_t broken = chart->has_walls ? worst_broken(chart) : ND_NO_BLOCKER;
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

static void lay_out(nd_chart *chart)
{
    const nd_lagrangian *l = &chart->l;
    const nd_problem *whole = l->f.problem;
    nd_scratch *scratch = &chart->l.scratch;
    double *lower = nd_scratch_doubles(scratch, l->n), *upper = nd_scratch_doubles(scratch, l->n);
    double *start = nd_scratch_doubles(scratch, l->n);
    bool *logarithmic = nd_scratch_take(scratch, l->n, sizeof *logarithmic), has_bounds = false;
    size_t v = 0;
    for (size_t j = 0; !scratch->failed && j < l->n + chart->basis.count; j++) {
        bool is_own = j < l->n;
        if (is_own ? chart->basis.place[j] >= 0 : l->constraints->is_equality[chart->basis.rows[j - l->n]])
            continue;
        lower[v] = is_own ? nd_lower_of(whole, j) : 0, upper[v] = is_own ? nd_upper_of(whole, j) : INFINITY;
        start[v] = is_own ? whole->start[j] : 0, logarithmic[v] = is_own && nd_is_logarithmic(whole, j);
        has_bounds |= isfinite(lower[v]) || isfinite(upper[v]);
        chart->origin[v] = is_own ? chart->site.x[j] : 0;
        chart->meaning[v++] = j;
    }
    chart->problem = (nd_problem){v,
                                  whole->m,
                                  has_bounds ? lower : NULL,
                                  has_bounds ? upper : NULL,
                                  start,
                                  logarithmic,
                                  whole->tolerance,
                                  whole->log_stride,
                                  &chart->is_off};
}

/* Where the objective ends at an inequality, rounding must not carry the point across it. */
static void keep_off_edges(nd_chart *chart)
{
    static const double TIMES_THE_ROUNDING = 16;
    double *outside = chart->l.other, *lower = (double *)chart->problem.lower;
    size_t n = chart->l.n, count = chart->problem.n;
    if (count == 0 || chart->meaning[count - 1] < n)
        return;
    for (size_t v = 0; v < count; v++) {
        size_t j = chart->meaning[v];
        outside[v] =
            j < n ? chart->origin[v]
                  : -TIMES_THE_ROUNDING * nd_rounding_of_row(&chart->l, &chart->anchor, chart->basis.rows[j - n]) -
                        DBL_EPSILON * DBL_EPSILON;
    }
    if (!nd_chart_place(chart, outside) || nd_find_objective(&chart->l, &chart->site))
        return;
    chart->is_at_edge = true;
    for (size_t v = 0; v < count; v++)
        if (chart->meaning[v] >= n)
            chart->origin[v] = lower[v] = -outside[v];
}

static bool make_room(nd_chart *chart)
{
    nd_lagrangian *l = &chart->l;
    nd_scratch *scratch = &l->scratch;
    chart->site = nd_new_site(l, scratch), chart->sloped = nd_new_site(l, scratch),
    chart->anchor = nd_new_site(l, scratch);
    double **vectors[] = {&chart->origin, &chart->u,           &chart->targets,
                          &chart->by_row, &chart->by_variable, &chart->image};
    for (size_t k = 0; k < sizeof vectors / sizeof *vectors; k++)
        *vectors[k] = nd_scratch_doubles(scratch, l->n);
    chart->meaning = nd_scratch_take(scratch, l->n, sizeof *chart->meaning);
    chart->multipliers = nd_scratch_doubles(scratch, l->m);
    chart->allowances = nd_scratch_doubles(scratch, l->m);
    chart->hessian = nd_scratch_doubles(scratch, l->hessian ? nd_pattern_entries(l->hessian) : 0);
    return nd_have_memory(l->f.budget, scratch);
}

/* Slopes may be infinite on a bound, or just beyond an inequality; those at x then stand in. */
static bool anchor_at(nd_chart *chart, const double *x)
{
    nd_copy(chart->l.n, x, chart->anchor.x);
    bool is_finite = nd_find_jacobian(&chart->l, &chart->anchor);
    return is_finite && (nd_find_gradient(&chart->l, &chart->anchor), true);
}

bool nd_open_chart(nd_chart *chart, const double *x)
{
    nd_lagrangian *l = &chart->l;
    chart->blocker = ND_NO_BLOCKER;
    if (!make_room(chart))
        return false;
    for (size_t j = 0; j < l->n; j++)
        chart->site.x[j] = nd_binds(l->constraints, l->m + j) ? nd_nearer_bound(l->f.problem, j, x[j]) : x[j];
    if (!anchor_at(chart, chart->site.x) && !anchor_at(chart, x))
        return false;
    chart->basis = nd_choose_basis(l, &chart->anchor, &l->scratch);
    lay_out(chart);
    if (!nd_have_memory(l->f.budget, &l->scratch) || !nd_factor_basis(&chart->basis, l, chart->anchor.jacobian))
        return false;
    nd_copy_site(l, &chart->anchor, &chart->sloped);
    measure_allowances(chart);
    keep_off_edges(chart);
    return nd_chart_place(chart, chart->origin);
}

void nd_close_chart(nd_chart *chart)
{
    nd_close_lagrangian(&chart->l);
    *chart = (nd_chart){0};
}

/* A multiplier comes from the slopes in the basic variables, so it means nothing where those jump or vanish. */
static void withhold_unsteady(nd_chart *chart, double *multipliers)
{
    static const double SHIFT = 1e-7, STEADY = 1e-3, SMALL_MULTIPLIER = 0.1;
    nd_lagrangian *l = &chart->l;
    const nd_basis *basis = &chart->basis;
    for (int side = -1; side <= 1; side += 2) {
        nd_copy(l->n, chart->site.x, chart->sloped.x);
        for (size_t k = 0; k < basis->count; k++)
            chart->sloped.x[basis->basic[k]] +=
                side * SHIFT * nd_probe_entry(0, k) *
                nd_scale_of(l->f.problem, basis->basic[k], chart->site.x[basis->basic[k]]);
        nd_clip(l->f.problem, chart->sloped.x);
        if (!nd_find_jacobian(l, &chart->sloped) || !nd_find_gradient(l, &chart->sloped))
            continue;
        bool is_regular = nd_factor_basis(&chart->basis, l, chart->sloped.jacobian);
        reduce(chart, chart->sloped.gradient, 1, chart->image);
        for (size_t k = 0; k < basis->count; k++) {
            double own = chart->multipliers[basis->rows[k]];
            if (!is_regular || !(fabs(chart->by_row[k] - own) <= STEADY * nd_max(fabs(own), SMALL_MULTIPLIER)))
                multipliers[basis->rows[k]] = NAN;
        }
    }
    chart->has_slopes = chart->has_gradient = false;
    have_slopes(chart);
}

bool nd_report_chart(nd_chart *chart, double *gradient)
{
    const nd_lagrangian *l = &chart->l;
    nd_constraints *constraints = l->constraints;
    if (!have_gradient(chart)) {
        nd_fill(l->m, NAN, constraints->multipliers);
        return false;
    }
    for (size_t j = 0; j < l->n; j++) {
        double x = chart->site.x[j], *firmness = &constraints->firmness[l->m + j];
        gradient[j] = chart->sloped.gradient[j] * l->unit / l->sizes[j];
        *firmness = x == nd_nearer_bound(l->f.problem, j, x) ? nd_max(*firmness, ND_BARELY_FIRM) : 0;
    }
    for (size_t i = 0; i < l->m; i++) {
        bool binds =
            constraints->is_equality[i] || chart->site.c[i] <= nd_allowance(l, &chart->sloped, i, ND_FEASIBLE_SHARE);
        double multiplier = constraints->is_equality[i] ? chart->multipliers[i] : nd_max(0, chart->multipliers[i]);
        constraints->firmness[i] = binds ? nd_max(constraints->firmness[i], ND_BARELY_FIRM) : 0;
        constraints->multipliers[i] = binds ? multiplier * l->unit / l->units[i] : 0;
    }
    withhold_unsteady(chart, constraints->multipliers);
    return true;
}
