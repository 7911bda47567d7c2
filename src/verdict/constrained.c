/* Newton's method on the constraints that bind must come to rest, with every multiplier of the right sign and every
 * other constraint holding. The inertia of its matrix then shows a minimum along those that press; and the value must
 * rise as that says along the weakest way, which an inflection or a plateau does not. */
#include "verdict/constrained.h"

#include <float.h>

#include "linalg/kkt.h"
#include "verdict/inquiry.h"

enum { MOST_STEPS = 40, INVERSE_ITERATIONS = 2, PROJECTIONS = 3 };
/* In resolutions: a step that is done with. In natural units: a multiplier that is 0, and a step that leaves the point.
 */
static const double NEGLIGIBLE = 1e-2, NO_PRESSURE = 1e-9, TOO_FAR = 0.1;
/* The probe should rise by this many signals, within this range of the sizes. It may miss its rise by the last share.
 */
static const double VISIBLE_RISE = 1e3, SHORTEST_PROBE = 1e-7, LONGEST_PROBE = 1e-2, MISFIT = 0.5;

typedef struct {
    nd_lagrangian *l;
    nd_kkt *kkt;
    nd_site site, trial;
    double *multipliers, *stationarity, *hessian, *diagonal, *moves, *way;
} judge;

static double pressure_on_bound(const judge *j, size_t v)
{
    const nd_problem *problem = j->l->f.problem;
    if (nd_lower_of(problem, v) == nd_upper_of(problem, v))
        return INFINITY;
    return j->site.x[v] == nd_lower_of(problem, v) ? j->stationarity[v] : -j->stationarity[v];
}

/* With what binds held, or only what also presses. */
static bool factor(judge *j, double least_pressure)
{
    const nd_lagrangian *l = j->l;
    for (size_t v = 0; v < l->n; v++)
        j->diagonal[v] =
            nd_binds(l->constraints, l->m + v) && !(pressure_on_bound(j, v) < least_pressure) ? INFINITY : 0;
    for (size_t i = 0; i < l->m; i++) {
        bool is_held =
            l->constraints->is_equality[i] || (nd_binds(l->constraints, i) && j->multipliers[i] >= least_pressure);
        j->diagonal[l->n + i] = is_held ? 0 : INFINITY;
    }
    return nd_kkt_factor(j->kkt, j->hessian, j->site.jacobian, j->diagonal);
}

static bool linearise(judge *j)
{
    nd_lagrangian *l = j->l;
    for (size_t v = 0; v < l->n; v++)
        if (nd_binds(l->constraints, l->m + v))
            j->site.x[v] = nd_nearer_bound(l->f.problem, v, j->site.x[v]);
    for (size_t i = 0; i < l->m; i++)
        j->multipliers[i] = nd_binds(l->constraints, i) ? j->multipliers[i] : 0;
    if (!nd_find_jacobian(l, &j->site) || !nd_find_gradient(l, &j->site) || !j->site.is_exact ||
        nd_has_new_patterns(l, j->site.x))
        return false;
    nd_lagrangian_gradient(l, &j->site, j->multipliers, j->stationarity);
    return nd_lagrangian_hessian(l, j->site.x, j->multipliers, j->hessian);
}

/* Lets go of what pulls, and holds what is broken. Returns whether there was any. */
static bool revise_binding(judge *j)
{
    const nd_lagrangian *l = j->l;
    double *firmness = l->constraints->firmness;
    bool has_changed = false;
    for (size_t k = 0; k < l->m + l->n; k++) {
        if (k < l->m && l->constraints->is_equality[k])
            continue;
        if (firmness[k] > 1 && (k < l->m ? j->multipliers[k] : pressure_on_bound(j, k - l->m)) < -NO_PRESSURE)
            firmness[k] = 0, has_changed = true;
        else if (firmness[k] <= 1 && k < l->m && -j->site.c[k] > nd_allowance(l, &j->site, k, ND_FEASIBLE_SHARE))
            firmness[k] = ND_BARELY_FIRM, has_changed = true;
    }
    return has_changed;
}

static void move(const judge *j, const double *from, double length, const double *moves, double *to)
{
    for (size_t v = 0; v < j->l->n; v++)
        to[v] = from[v] + length * j->l->sizes[v] * moves[v];
}

static void take_step(judge *j)
{
    const nd_lagrangian *l = j->l;
    const nd_problem *problem = l->f.problem;
    move(j, j->site.x, 1, j->moves, j->site.x);
    nd_step(l->m, j->multipliers, -1, j->moves + l->n, j->multipliers);
    for (size_t v = 0; v < l->n; v++)
        if (j->site.x[v] < nd_lower_of(problem, v) || j->site.x[v] > nd_upper_of(problem, v))
            l->constraints->firmness[l->m + v] = ND_BARELY_FIRM;
}

static bool is_feasible(const judge *j)
{
    for (size_t i = 0; i < j->l->m; i++)
        if (!(nd_violation(j->l->constraints, i, j->site.c[i]) <= nd_allowance(j->l, &j->site, i, ND_FEASIBLE_SHARE)))
            return false;
    return true;
}

/* Returns the step that is left, in resolutions; infinite where it does not come to rest. */
static double polish(judge *j)
{
    const nd_lagrangian *l = j->l;
    double last = INFINITY;
    for (int steps = 0; steps < MOST_STEPS && linearise(j); steps++) {
        if (steps > 0 && revise_binding(j)) {
            last = INFINITY;
            continue;
        }
        factor(j, -INFINITY);
        for (size_t k = 0; k < l->n + l->m; k++)
            j->moves[k] = k < l->n ? -j->stationarity[k] : -j->site.c[k - l->n];
        nd_kkt_solve(j->kkt, j->moves);
        if (!(nd_max_abs(l->n, j->moves) <= TOO_FAR))
            break;
        nd_fill(l->n, 0, j->way);
        move(j, j->way, 1, j->moves, j->way);
        double length = nd_resolutions(l->f.problem, j->site.x, j->way);
        if (steps > 0 && is_feasible(j) && (length <= NEGLIGIBLE || length > last / 2))
            return length;
        last = length;
        take_step(j);
    }
    return INFINITY;
}

static double lagrangian_at(const judge *j, const nd_site *site)
{
    return site->value - nd_dot(j->l->m, j->multipliers, site->c);
}

static double noise_of(const judge *j)
{
    const nd_lagrangian *l = j->l;
    double noise = nd_noise(&l->f, j->site.x, j->site.raw_value) / l->unit, squares = 0;
    for (size_t i = 0; i < l->m; i++)
        squares += pow(j->multipliers[i] * nd_rounding_of_row(l, &j->site, i), 2);
    return noise + sqrt(squares);
}

/* The rise after a step along `way`, and then back onto the constraints. */
static double rise_along(judge *j, double length)
{
    const nd_lagrangian *l = j->l;
    move(j, j->site.x, length, j->way, j->trial.x);
    for (int projections = 0;; projections++) {
        nd_clip(l->f.problem, j->trial.x);
        if (!nd_find_constraints(l, &j->trial) || projections == PROJECTIONS)
            break;
        for (size_t k = 0; k < l->n + l->m; k++)
            j->moves[k] = k < l->n ? 0 : j->site.c[k - l->n] - j->trial.c[k - l->n];
        nd_kkt_solve(j->kkt, j->moves);
        move(j, j->trial.x, 1, j->moves, j->trial.x);
    }
    nd_find_objective(l, &j->trial);
    return lagrangian_at(j, &j->trial) - lagrangian_at(j, &j->site);
}

/* Sets `way`, with a largest entry of 1; each iteration turns it further towards the weakest. False where the
 * constraints leave none. */
static bool find_weak_way(judge *j, int iterations)
{
    static const double NO_WAY = 1e-8;
    const nd_lagrangian *l = j->l;
    for (size_t v = 0; v < l->n; v++)
        j->way[v] = nd_probe_entry(0, v);
    for (int turns = 0; turns < iterations; turns++) {
        nd_fill(l->m, 0, j->way + l->n);
        nd_kkt_solve(j->kkt, j->way);
        double length = nd_max_abs(l->n, j->way);
        if (!(length > 0))
            return false;
        nd_scale(l->n, 1 / length, j->way);
    }
    nd_pattern_apply(l->jacobian.pattern, j->site.jacobian, j->way, j->moves);
    for (size_t i = 0; i < l->m; i++)
        if (j->diagonal[l->n + i] == 0 && fabs(j->moves[i]) > NO_WAY)
            return false;
    return true;
}

static nd_status probe(judge *j, double signal)
{
    const nd_lagrangian *l = j->l;
    nd_pattern_apply(l->hessian, j->hessian, j->way, j->moves);
    double curvature = nd_dot(l->n, j->way, j->moves);
    double length = nd_clamp(sqrt(2 * VISIBLE_RISE * signal / fabs(curvature)), SHORTEST_PROBE, LONGEST_PROBE);
    double expected = curvature * length * length / 2, ahead = rise_along(j, length), behind = rise_along(j, -length);
    if (ahead < -signal || behind < -signal)
        return ND_SADDLE;
    /* A bound that binds without pressing cuts one side short. */
    return expected > signal && fabs(nd_max(ahead, behind) - expected) <= MISFIT * expected + signal ? ND_CONVERGED
                                                                                                     : ND_STALLED;
}

static nd_status certify(judge *j, double signal)
{
    if (j->l->is_linear && !j->l->smoothable[0].has_kinks && !j->l->smoothable[1].has_kinks)
        return ND_CONVERGED;
    if (!factor(j, NO_PRESSURE))
        return factor(j, -INFINITY) ? ND_STALLED : ND_SADDLE;
    nd_status status = ND_CONVERGED;
    for (int turns = 1; turns <= INVERSE_ITERATIONS && status == ND_CONVERGED && find_weak_way(j, turns); turns++)
        status = probe(j, signal);
    return status;
}

/* A step of 0 shows nothing where the equations had no solution, as along a level slope. */
static bool is_stationary(const judge *j)
{
    static const double BALANCED = 1e-7;
    const nd_lagrangian *l = j->l;
    double size = nd_max(1, nd_max_abs(l->m, j->multipliers));
    for (size_t v = 0; v < l->n; v++)
        if (!nd_binds(l->constraints, l->m + v) && !(fabs(j->stationarity[v]) <= BALANCED * size))
            return false;
    return true;
}

static void report(const judge *j, nd_point *point, nd_verdict *verdict)
{
    const nd_lagrangian *l = j->l;
    nd_copy(l->n, j->site.x, point->x);
    point->value = j->site.raw_value;
    for (size_t v = 0; v < l->n; v++) {
        point->gradient[v] = j->site.gradient[v] * l->unit / l->sizes[v];
        verdict->marks[v] = nd_binds(l->constraints, l->m + v) ? ND_ON_BOUND : 0;
    }
    for (size_t i = 0; i < l->m; i++)
        l->constraints->multipliers[i] = j->multipliers[i] * l->unit / l->units[i];
}

static void hear(nd_lagrangian *l, nd_point *point, nd_verdict *verdict)
{
    nd_scratch scratch = {0};
    judge j = {l, .site = nd_new_site(l, &scratch), .trial = nd_new_site(l, &scratch)};
    double **vectors[] = {&j.multipliers, &j.stationarity, &j.diagonal, &j.moves, &j.way};
    for (size_t k = 0; k < sizeof vectors / sizeof *vectors; k++)
        *vectors[k] = nd_scratch_doubles(&scratch, l->n + l->m);
    j.kkt = nd_new_kkt(l->hessian, l->jacobian.pattern, &scratch);
    j.hessian = nd_scratch_doubles(&scratch, nd_pattern_entries(l->hessian));
    if (nd_have_memory(l->f.budget, &scratch)) {
        nd_copy(l->n, point->x, j.site.x);
        for (size_t i = 0; i < l->m; i++)
            j.multipliers[i] =
                isnan(l->constraints->multipliers[i]) ? 0 : l->constraints->multipliers[i] * l->units[i] / l->unit;
        double left = polish(&j);
        if (left <= 1 && is_stationary(&j)) {
            double noise = noise_of(&j);
            nd_find_smoothable(l, j.site.x, l->sizes);
            verdict->noise = noise * l->unit, verdict->accuracy = left * l->f.problem->tolerance;
            verdict->status = certify(&j, ND_SIGNAL * noise);
            report(&j, point, verdict);
        }
    }
    nd_scratch_free(&scratch);
}

void nd_judge_by_kkt(const nd_evaluator *f, nd_constraints *constraints, nd_point *point, nd_verdict *verdict)
{
    nd_lagrangian l = {0};
    memset(verdict->marks, 0, f->problem->n);
    verdict->status = isfinite(point->value) ? ND_STALLED : ND_NOT_FINITE;
    verdict->better.value = verdict->accuracy = NAN;
    verdict->noise = DBL_EPSILON * fabs(point->value);
    if (!nd_stopped(f) && isfinite(point->value) && nd_open_lagrangian(&l, f, constraints, point->x) && l.hessian)
        hear(&l, point, verdict);
    nd_close_lagrangian(&l);
    verdict->cause = verdict->status == ND_STALLED ? ND_UNCERTIFIED : ND_NO_CAUSE;
    verdict->status = nd_stopped(f) ? f->budget->stop : verdict->status;
}

/* How many times the relative error of variable v that of a basic one is, if they follow it by `move`. */
static double amplification(const nd_chart *chart, const double *u, size_t v, const double *move)
{
    double greatest = 1;
    for (size_t k = 0; k < chart->basis.count; k++) {
        size_t j = chart->basis.basic[k];
        double x = chart->site.x[j], size = nd_max(fabs(x), nd_scale_of(chart->l.f.problem, j, x));
        greatest = nd_max(greatest, fabs(move[j]) * nd_scale_of(&chart->problem, v, u[v]) / size);
    }
    return greatest;
}

/* Where the constraints' slopes all but depend on each other, a chart may hold little more than its own point. */
static bool has_surroundings(nd_chart *chart, const double *u)
{
    static const double NEARBY = 1e-4;
    const nd_problem *problem = &chart->problem;
    double *moved = chart->l.other;
    for (int probe = 0; probe < 4; probe++) {
        for (size_t v = 0; v < problem->n; v++)
            moved[v] =
                u[v] + (probe % 2 ? NEARBY : -NEARBY) * nd_scale_of(problem, v, u[v]) * nd_probe_entry(probe / 2, v);
        nd_clip(problem, moved);
        if (!nd_chart_place(chart, moved))
            return false;
    }
    return true;
}

void nd_carry_verdict(nd_chart *chart, const double *u, nd_verdict *verdict, uint8_t *whole)
{
    const uint8_t *marks = verdict->marks;
    double accuracy = verdict->accuracy;
    bool is_regular = true;
    for (size_t v = 0; v < chart->problem.n; v++)
        is_regular &= !(marks[v] & (ND_NO_EFFECT | ND_ON_RIDGE));
    if (verdict->status == ND_CONVERGED && !is_regular && !chart->l.looks_linear && !has_surroundings(chart, u))
        verdict->status = ND_STALLED;
    const nd_lagrangian *l = &chart->l;
    const double *x = nd_chart_place(chart, u);
    double *axis = l->direction, *move = l->product;
    memset(whole, 0, l->n);
    nd_fill(chart->problem.n, 0, axis);
    for (size_t v = 0; v < chart->problem.n; v++) {
        if (chart->meaning[v] < l->n)
            whole[chart->meaning[v]] = marks[v];
        axis[v] = 1;
        bool is_followed = marks[v] && !(marks[v] & ND_ON_BOUND) && x && nd_chart_stretch(chart, axis, move);
        axis[v] = 0;
        if (is_followed && marks[v] & ND_VAGUE)
            verdict->accuracy = nd_max(verdict->accuracy, accuracy * amplification(chart, u, v, move));
        for (size_t k = 0; is_followed && k < chart->basis.count; k++)
            whole[chart->basis.basic[k]] |= move[chart->basis.basic[k]] != 0 ? marks[v] : 0;
    }
    for (size_t k = 0; x && k < chart->basis.count; k++) {
        size_t j = chart->basis.basic[k];
        whole[j] |= x[j] == nd_nearer_bound(l->f.problem, j, x[j]) ? ND_ON_BOUND : 0;
    }
    if (verdict->status == ND_CONVERGED && verdict->accuracy > ND_LENIENCE * chart->problem.tolerance)
        verdict->status = ND_IMPRECISE;
}
