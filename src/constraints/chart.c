/* Opening a chart, and what it reports at the end. */
#include "constraints/chart.h"

#include <float.h>

#include "constraints/placing.h"

/* A second or two. */
static const double MOST_FLOPS = 5e9;

bool nd_fits_chart(const nd_constraints *constraints, size_t most_variables)
{
    size_t n = constraints->c.problem->n, equalities = 0;
    for (size_t i = 0; i < constraints->m; i++)
        equalities += constraints->is_equality[i];
    return n <= most_variables + equalities && nd_basis_flops(constraints) <= MOST_FLOPS;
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
    nd_measure_allowances(chart);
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
        nd_reduce_slopes(chart, chart->sloped.gradient, 1, chart->image);
        for (size_t k = 0; k < basis->count; k++) {
            double own = chart->multipliers[basis->rows[k]];
            if (!is_regular || !(fabs(chart->by_row[k] - own) <= STEADY * nd_max(fabs(own), SMALL_MULTIPLIER)))
                multipliers[basis->rows[k]] = NAN;
        }
    }
    chart->has_slopes = chart->has_gradient = false;
    nd_have_slopes(chart);
}

bool nd_report_chart(nd_chart *chart, double *gradient)
{
    const nd_lagrangian *l = &chart->l;
    nd_constraints *constraints = l->constraints;
    if (!nd_have_gradient(chart)) {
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
