#include "constraints/placing.h"

#include <float.h>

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

void nd_expand_move(nd_chart *chart, const double *du, double *move)
{
    size_t n = chart->l.n;
    nd_fill(chart->basis.count, 0, chart->by_row);
    for (size_t v = 0; v < chart->problem.n; v++) {
        size_t j = chart->meaning[v];
        *(j < n ? &move[j] : &chart->by_row[j - n]) = j < n ? du[v] / chart->l.sizes[j] : du[v];
    }
    follow(chart, move);
}

void nd_reduce_slopes(nd_chart *chart, const double *slopes, double unit, double *out)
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

bool nd_have_slopes(nd_chart *chart)
{
    chart->has_slopes = chart->is_solved && (chart->has_slopes || take_slopes(chart));
    if (!chart->has_slopes)
        return_to_anchor(chart);
    return chart->has_slopes;
}

bool nd_have_gradient(nd_chart *chart)
{
    if (chart->has_gradient || !nd_have_slopes(chart) || !nd_find_gradient(&chart->l, &chart->sloped))
        return chart->has_gradient;
    nd_reduce_slopes(chart, chart->sloped.gradient, 1, chart->image);
    nd_fill(chart->l.m, 0, chart->multipliers);
    for (size_t k = 0; k < chart->basis.count; k++)
        chart->multipliers[chart->basis.rows[k]] = chart->by_row[k];
    return chart->has_gradient = true;
}

size_t nd_worst_broken(const nd_chart *chart)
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

void nd_measure_allowances(nd_chart *chart)
{
    for (size_t i = 0; i < chart->l.m; i++)
        chart->allowances[i] = nd_allowance(&chart->l, &chart->sloped, i, ND_FEASIBLE_SHARE);
    for (size_t k = 0; k < chart->basis.count; k++)
        chart->allowances[chart->basis.rows[k]] = INFINITY;
}

size_t nd_chart_fault(nd_chart *chart)
{
    if (nd_have_slopes(chart))
        nd_measure_allowances(chart);
    for (size_t k = 0; k < chart->basis.count; k++) {
        size_t i = chart->basis.rows[k];
        double violation = nd_violation(chart->l.constraints, i, chart->site.c[i]);
        if (!(violation <= nd_allowance(&chart->l, &chart->sloped, i, NOISY_SHARE)))
            return i;
    }
    return nd_worst_broken(chart);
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
    if (!nd_have_slopes(chart))
        return false;
    nd_expand_move(chart, du, dx);
    double least = CANCELLED * nd_max_abs(chart->l.n, dx);
    for (size_t j = 0; j < chart->l.n; j++)
        dx[j] = fabs(dx[j]) > least || chart->basis.place[j] < 0 ? dx[j] * chart->l.sizes[j] : 0;
    return true;
}
