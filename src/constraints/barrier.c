#include "constraints/barrier.h"

/* The first gaps are at least this many times μ. */
static const double FIRST_GAP = 0.1;
/* Beyond this gap the barrier levels off, so that nothing gains by flying away from a wall. */
static const double WIDE_GAP = 10;
/* The gap of a bound is wider by this share of μ, so that it has room even where equalities hold x on it. */
static const double LEEWAY = 1e-4;
/* A step closes a gap by at most this share, or by 1 - μ. A dual stays within the second factor of μ / gap. */
static const double MOST_CLOSED = 0.99, MOST_STRAYING = 1e10;
/* The shift of the Hessian: the first, its growth at first and later, its decay, and its range. */
static const double FIRST_SHIFT = 1e-4, FIRST_GROWTH = 100, GROWTH = 8, DECAY = 3, LEAST_SHIFT = 1e-20,
                    MOST_SHIFT = 1e20;
/* No step moves a variable by more than so many times its size. One that would move it by the second has met no
 * curvature, and needs a shift too. A logarithm then moves by 2, which is as far. */
static const double LONGEST_MOVE = 5, BOUNDLESS_MOVE = 1e6, SIZE_OF_LOGARITHM = 0.4;
/* What is left of the equations when they are solved as well as they can be. */
static const double ROUNDING = 1e-11;
/* Errors are relative to multipliers beyond this size. A first guess beyond the second is of dependent constraints. */
static const double LARGE_MULTIPLIER = 100, ABSURD_MULTIPLIER = 1e3;

static double pull_of(const nd_barrier *b, size_t k)
{
    return b->mu / b->now.gaps[k] / (1 + b->now.gaps[k] / WIDE_GAP);
}

static bool is_fixed(const nd_problem *problem, size_t j)
{
    return nd_lower_of(problem, j) == nd_upper_of(problem, j);
}

static void add_bounds(nd_barrier *b, size_t j)
{
    const nd_problem *problem = b->l.f.problem;
    double lower = nd_lower_of(problem, j), upper = nd_upper_of(problem, j), size = b->l.sizes[j],
           *x = &b->now.site.x[j];
    *x = nd_clamp(*x, lower + FIRST_GAP * b->mu * size, upper - FIRST_GAP * b->mu * size);
    for (int sign = 1; sign >= -1; sign -= 2) {
        double gap = (sign > 0 ? *x - lower : upper - *x) / size;
        if (isfinite(gap)) {
            b->walls[b->wall_count] = (nd_wall){j, sign};
            b->now.gaps[b->wall_count++] = nd_max(gap, FIRST_GAP * b->mu / 2) + LEEWAY * b->mu;
        }
    }
}

/* Those that best balance the gradient, given the duals. */
static void guess_multipliers(nd_barrier *b)
{
    const nd_lagrangian *l = &b->l;
    double *moves = b->step.moves;
    nd_fill(nd_pattern_entries(l->hessian), 0, b->hessian);
    for (size_t j = 0; j < l->n; j++)
        b->diagonal[j] = is_fixed(l->f.problem, j) ? INFINITY : 1, moves[j] = -b->stationarity[j];
    for (size_t i = 0; i < l->m; i++)
        b->diagonal[l->n + i] = l->constraints->is_equality[i] ? 0 : INFINITY, moves[l->n + i] = 0;
    for (size_t k = 0; k < b->wall_count; k++)
        moves[b->walls[k].index] += b->walls[k].sign * b->duals[k];
    if (!nd_kkt_factor(b->kkt, b->hessian, b->now.site.jacobian, b->diagonal))
        return;
    nd_kkt_solve(b->kkt, moves);
    if (nd_max_abs(l->m, moves + l->n) <= ABSURD_MULTIPLIER * (double)l->n * (double)l->n)
        nd_step(l->m, b->multipliers, -1, moves + l->n, b->multipliers);
    nd_lagrangian_gradient(l, &b->now.site, b->multipliers, b->stationarity);
}

static void make_room(nd_barrier *b)
{
    nd_lagrangian *l = &b->l;
    nd_scratch *scratch = &l->scratch;
    size_t n = l->n, m = l->m, most_walls = m + (l->f.problem->lower ? 2 * n : 0);
    b->kkt = nd_new_kkt(l->hessian, l->jacobian.pattern, scratch);
    b->walls = nd_scratch_take(scratch, most_walls, sizeof *b->walls);
    b->now.site = nd_new_site(l, scratch), b->trial.site = nd_new_site(l, scratch);
    double **by_wall[] = {&b->now.gaps,     &b->trial.gaps,    &b->duals,          &b->step.gaps,      &b->step.duals,
                          &b->earlier_gaps, &b->earlier_duals, &b->corrected.gaps, &b->corrected.duals};
    for (size_t k = 0; k < sizeof by_wall / sizeof *by_wall; k++)
        *by_wall[k] = nd_scratch_doubles(scratch, most_walls);
    double **by_unknown[] = {&b->diagonal,    &b->step.moves,   &b->corrected.moves,
                             &b->multipliers, &b->stationarity, &b->misses};
    for (size_t k = 0; k < sizeof by_unknown / sizeof *by_unknown; k++)
        *by_unknown[k] = nd_scratch_doubles(scratch, n + m);
    b->hessian = nd_scratch_doubles(scratch, nd_pattern_entries(l->hessian));
}

bool nd_open_barrier(nd_barrier *b, const nd_evaluator *f, nd_constraints *constraints, const double *x, double mu)
{
    *b = (nd_barrier){.mu = mu};
    nd_lagrangian *l = &b->l;
    if (!nd_open_lagrangian(l, f, constraints, x) || !l->hessian)
        return false;
    make_room(b);
    if (!nd_have_memory(f->budget, &l->scratch))
        return false;
    nd_copy(l->n, x, b->now.site.x);
    for (size_t j = 0; f->problem->lower && j < l->n; j++)
        if (!is_fixed(f->problem, j))
            add_bounds(b, j);
    if (nd_find_smoothable(l, b->now.site.x, l->sizes))
        nd_set_kink_width(l, mu);
    if (!nd_find_constraints(l, &b->now.site))
        return false;
    for (size_t i = 0; i < l->m; i++)
        if (!constraints->is_equality[i]) {
            b->walls[b->wall_count] = (nd_wall){i, 0};
            b->now.gaps[b->wall_count++] = nd_max(fabs(b->now.site.c[i]), FIRST_GAP * mu);
        }
    for (size_t k = 0; k < b->wall_count; k++) {
        b->duals[k] = nd_min(1, pull_of(b, k) / FIRST_GAP);
        if (b->walls[k].sign == 0)
            b->multipliers[b->walls[k].index] = b->duals[k];
    }
    if (!nd_linearise(b))
        return false;
    guess_multipliers(b);
    return true;
}

void nd_close_barrier(nd_barrier *b)
{
    nd_close_lagrangian(&b->l);
}

void nd_add_misses(const nd_barrier *b, const nd_iterate *at, double *misses)
{
    nd_step(b->l.m, misses, 1, at->site.c, misses);
    for (size_t k = 0; k < b->wall_count; k++)
        if (b->walls[k].sign == 0)
            misses[b->walls[k].index] -= at->gaps[k];
}

bool nd_linearise(nd_barrier *b)
{
    if (!nd_find_jacobian(&b->l, &b->now.site) || !nd_find_gradient(&b->l, &b->now.site))
        return false;
    nd_lagrangian_gradient(&b->l, &b->now.site, b->multipliers, b->stationarity);
    nd_fill(b->l.m, 0, b->misses);
    nd_add_misses(b, &b->now, b->misses);
    return true;
}

double nd_barrier_error(const nd_barrier *b)
{
    const nd_lagrangian *l = &b->l;
    double *left = b->corrected.moves, products = 0, total = 0;
    for (size_t j = 0; j < l->n; j++)
        left[j] = is_fixed(l->f.problem, j) ? 0 : b->stationarity[j];
    for (size_t k = 0; k < b->wall_count; k++) {
        left[b->walls[k].index] -= b->walls[k].sign * b->duals[k];
        products = nd_max(products, fabs(b->duals[k] - pull_of(b, k)) * b->now.gaps[k]);
    }
    for (size_t i = 0; i < l->m; i++)
        total += fabs(b->multipliers[i]);
    double size = nd_max(1, total / (double)l->m / LARGE_MULTIPLIER);
    return nd_max(products, nd_max(nd_max_abs(l->n, left) / size, nd_max_abs(l->m, b->misses)) - ROUNDING);
}

nd_standing nd_standing_of(const nd_barrier *b, const nd_iterate *at)
{
    nd_standing standing = {0, at->site.value};
    for (size_t i = 0; i < b->l.m; i++)
        standing.violation += b->l.constraints->is_equality[i] ? fabs(at->site.c[i]) : 0;
    for (size_t k = 0; k < b->wall_count; k++) {
        standing.value += b->mu * log1p(WIDE_GAP / at->gaps[k]);
        standing.violation += b->walls[k].sign == 0 ? fabs(at->site.c[b->walls[k].index] - at->gaps[k]) : 0;
    }
    return standing;
}

static double move_of_gap(const nd_barrier *b, size_t k, const double *moves, const double *misses)
{
    nd_wall wall = b->walls[k];
    if (wall.sign != 0)
        return wall.sign * moves[wall.index];
    /* From the dual's move, where the gap is so small that J dx could not resolve it. */
    if (b->duals[k] > b->now.gaps[k])
        return (pull_of(b, k) - b->duals[k] + moves[b->l.n + wall.index]) * b->now.gaps[k] / b->duals[k];
    const nd_pattern *p = b->l.jacobian.pattern;
    double sum = misses[wall.index];
    for (int32_t at = p->first[wall.index]; at < p->first[wall.index + 1]; at++)
        sum += b->now.site.jacobian[at] * moves[p->column[at]];
    return sum;
}

/* The largest move of a variable, over its size. */
static double reach_of(const nd_barrier *b, const double *moves)
{
    const nd_lagrangian *l = &b->l;
    double largest = 0;
    for (size_t j = 0; j < l->n; j++) {
        double size =
            nd_is_logarithmic(l->f.problem, j) ? SIZE_OF_LOGARITHM : nd_max(1, fabs(b->now.site.x[j]) / l->sizes[j]);
        largest = nd_max(largest, isnan(moves[j]) ? INFINITY : fabs(moves[j]) / size);
    }
    return largest;
}

void nd_solve_for_misses(nd_barrier *b, const double *misses, nd_barrier_step *step)
{
    size_t n = b->l.n;
    double *moves = step->moves, share = nd_max(MOST_CLOSED, 1 - b->mu);
    for (size_t k = 0; k < n + b->l.m; k++)
        moves[k] = k < n ? -b->stationarity[k] : -misses[k - n];
    for (size_t k = 0; k < b->wall_count; k++) {
        nd_wall wall = b->walls[k];
        if (wall.sign != 0)
            moves[wall.index] += wall.sign * pull_of(b, k);
        else
            moves[n + wall.index] += (pull_of(b, k) / b->duals[k] - 1) * b->now.gaps[k];
    }
    nd_kkt_solve(b->kkt, moves);
    step->longest = nd_min(1, LONGEST_MOVE / reach_of(b, moves)), step->longest_for_duals = 1;
    step->slope = nd_dot(n, b->now.site.gradient, moves);
    for (size_t k = 0; k < b->wall_count; k++) {
        double gap = b->now.gaps[k], dual = b->duals[k], move = step->gaps[k] = move_of_gap(b, k, moves, misses);
        step->duals[k] = pull_of(b, k) - dual - dual / gap * move;
        step->slope -= pull_of(b, k) * move;
        step->longest = nd_min(step->longest, move < 0 ? -share * gap / move : 1);
        step->longest_for_duals =
            nd_min(step->longest_for_duals, step->duals[k] < 0 ? -share * dual / step->duals[k] : 1);
    }
}

static bool solve_with_shift(nd_barrier *b, double shift)
{
    const nd_lagrangian *l = &b->l;
    for (size_t k = 0; k < l->n + l->m; k++)
        b->diagonal[k] = k >= l->n ? 0 : is_fixed(l->f.problem, k) ? INFINITY : shift;
    for (size_t k = 0; k < b->wall_count; k++) {
        nd_wall wall = b->walls[k];
        if (wall.sign != 0)
            b->diagonal[wall.index] += b->duals[k] / b->now.gaps[k];
        else
            b->diagonal[l->n + wall.index] = b->now.gaps[k] / b->duals[k];
    }
    if (!nd_kkt_factor(b->kkt, b->hessian, b->now.site.jacobian, b->diagonal))
        return false;
    nd_solve_for_misses(b, b->misses, &b->step);
    return shift > 0 ? b->step.longest > 0 : reach_of(b, b->step.moves) < BOUNDLESS_MOVE;
}

bool nd_find_barrier_step(nd_barrier *b)
{
    if (solve_with_shift(b, 0))
        return true;
    double shift = b->last_shift > 0 ? nd_max(LEAST_SHIFT, b->last_shift / DECAY) : FIRST_SHIFT;
    while (shift <= MOST_SHIFT && !solve_with_shift(b, shift))
        shift *= b->last_shift > 0 ? GROWTH : FIRST_GROWTH;
    b->last_shift = shift;
    return shift <= MOST_SHIFT;
}

bool nd_try_barrier_step(nd_barrier *b, const nd_barrier_step *step, double length)
{
    const nd_lagrangian *l = &b->l;
    nd_site *site = &b->trial.site;
    for (size_t j = 0; j < l->n; j++)
        site->x[j] = b->now.site.x[j] + length * l->sizes[j] * step->moves[j];
    nd_clip(l->f.problem, site->x);
    nd_step(b->wall_count, b->now.gaps, length, step->gaps, b->trial.gaps);
    return nd_find_constraints(l, site) && nd_find_objective(l, site);
}

void nd_take_barrier_step(nd_barrier *b, const nd_barrier_step *step, double length)
{
    nd_iterate before = b->now;
    b->now = b->trial, b->trial = before;
    nd_step(b->l.m, b->multipliers, -length, step->moves + b->l.n, b->multipliers);
    for (size_t k = 0; k < b->wall_count; k++) {
        double central = pull_of(b, k), dual = b->duals[k] + step->longest_for_duals * step->duals[k];
        b->duals[k] = nd_clamp(dual, central / MOST_STRAYING, central * MOST_STRAYING);
        if (b->walls[k].sign == 0)
            b->multipliers[b->walls[k].index] = b->duals[k];
    }
}

void nd_set_mu(nd_barrier *b, double mu, bool remembers)
{
    nd_copy(remembers ? b->wall_count : 0, b->now.gaps, b->earlier_gaps);
    nd_copy(remembers ? b->wall_count : 0, b->duals, b->earlier_duals);
    for (size_t k = 0; k < b->wall_count; k++)
        if (b->walls[k].sign != 0)
            b->now.gaps[k] = nd_max(b->now.gaps[k] - LEEWAY * (b->mu - mu), b->now.gaps[k] * mu / b->mu);
    b->mu = mu;
}

/* As μ falls, a wall that binds loses its gap and keeps its dual, and any other does the opposite (El-Bakry, Tapia and
 * Zhang 1994). This is near 1 for the first kind, -1 for the second, and NaN where too little has changed. */
static double indicator_of(const nd_barrier *b, size_t k)
{
    static const double LEAST_FALL = 2;
    double of_gap = log(b->earlier_gaps[k] / b->now.gaps[k]), of_dual = log(b->earlier_duals[k] / b->duals[k]);
    return of_gap + of_dual > LEAST_FALL ? (of_gap - of_dual) / (of_gap + of_dual) : NAN;
}

bool nd_walls_are_sorted(const nd_barrier *b)
{
    static const double CLEAR = 0.6;
    for (size_t k = 0; k < b->wall_count; k++)
        if (b->now.gaps[k] < 1 && !(fabs(indicator_of(b, k)) > CLEAR))
            return false;
    return true;
}

void nd_report_barrier(const nd_barrier *b)
{
    const nd_lagrangian *l = &b->l;
    nd_constraints *constraints = l->constraints;
    nd_fill(l->m + l->n, 0, constraints->firmness);
    for (size_t i = 0; i < l->m; i++)
        constraints->multipliers[i] = b->multipliers[i] * l->unit / l->units[i];
    for (size_t k = 0; k < b->wall_count; k++) {
        double *firmness = &constraints->firmness[b->walls[k].index + (b->walls[k].sign != 0 ? l->m : 0)];
        double ratio = b->duals[k] / b->now.gaps[k], indicator = indicator_of(b, k);
        *firmness = nd_max(*firmness, indicator > 0 ? ND_BARELY_FIRM + ratio : indicator < 0 ? 0 : ratio);
    }
}
