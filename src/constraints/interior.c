/* A primal-dual interior-point method with a filter (Wächter and Biegler 2006). It finishes once it is clear which
 * constraints bind, and stalls when no step will do. Restoring feasibility, and the last digits, are left to its
 * caller. It stops with ND_SINGULAR where the Hessian is dense and too large. Recorded kinks are smoothed over a width
 * of μ. Without a Hessian, it builds one from the gradients. */
#include "constraints/interior.h"

#include "constraints/barrier.h"
#include "linalg/dense.h"

/* μ falls once the error is within so many times it: by a factor, or as a power if that is faster. */
static const double FIRST_MU = 0.1, ERROR_IN_MUS = 10, MU_FACTOR = 0.2, MU_POWER = 1.5;
/* The search ends at the first, if it is clear by then which walls bind. Beyond it μ falls by the third. */
static const double SMALL_MU = 3e-9, LAST_MU = 3e-15, LATE_FACTOR = 1e-2;
/* A cautious search begins with this μ, and lets the violation grow less. */
static const double CAUTIOUS_MU = 1e-3, REACH = 1e4, CAUTIOUS_REACH = 0.1;
/* Corrections for the constraints' curvature, each of which must cut the violation to this share. */
enum { MOST_CORRECTIONS = 4 };
static const double CORRECTED_SHARE = 0.99;
/* A step of this share of the sizes solves a barrier problem, whatever the noise in its error. */
static const double NEGLIGIBLE_MOVE = 1e-10;
/* After a Newton step of more than so many sizes, it is not solved, whatever its error. */
static const double NEAR_MOVE = 5;
/* So many steps in a row, each under this share of Newton's, show that it has jammed against its walls. */
enum { MOST_SHORT_STEPS = 12 };
static const double SHORT_STEP = 1e-3;
/* A variable that has grown by the first factor needs new units, and by the second is on its way to infinity. */
static const double OUTGROWN = 100, FLOWN = 1e15;
/* Powell's damping keeps this share of the curvature along a step. */
static const double LEAST_CURVATURE = 0.2;

typedef struct {
    nd_barrier b;
    nd_filter filter;
    bool is_ready, has_stepped; /* the second since μ last fell */
    bool keeps_inside;          /* the objective has been NaN, so a gap that is open follows its inequality exactly */
    bool has_no_hessian, has_updated;
    int short_steps;
    double *misses, *old_stationarity, *bent;
} interior;

static void show_point(const interior *it, nd_point *point)
{
    const nd_lagrangian *l = &it->b.l;
    nd_copy(l->n, it->b.now.site.x, point->x);
    point->value = it->b.now.site.raw_value;
    point->differenced = !it->b.now.site.is_exact;
    for (size_t j = 0; j < l->n; j++)
        point->gradient[j] = it->b.stationarity[j] * l->unit / l->sizes[j];
}

static void open_at(interior *it, nd_run *run, double mu)
{
    nd_close_barrier(&it->b);
    it->is_ready = nd_open_barrier(&it->b, run->f, run->settings->constraints, run->point.x, mu);
    it->has_no_hessian = it->has_updated = it->has_stepped = false;
    if (it->is_ready)
        it->filter = nd_new_filter(nd_standing_of(&it->b, &it->b.now).violation,
                                   run->settings->cautious ? CAUTIOUS_REACH : REACH);
}

static void *start(nd_run *run)
{
    interior *it = nd_scratch_take(&run->scratch, 1, sizeof *it);
    if (!it)
        return NULL;
    it->misses = nd_scratch_doubles(&run->scratch, run->settings->constraints->m);
    it->old_stationarity = nd_scratch_doubles(&run->scratch, run->problem->n);
    it->bent = nd_scratch_doubles(&run->scratch, run->problem->n);
    open_at(it, run, run->settings->cautious ? CAUTIOUS_MU : FIRST_MU);
    /* Moving off the bounds may have left the function's domain. */
    if (!it->is_ready && !nd_stopped(run->f))
        open_at(it, run, SMALL_MU);
    if (it->is_ready)
        show_point(it, &run->point);
    else
        run->point.value = it->b.l.hessian ? NAN : nd_value_at(run->f, run->point.x);
    return it;
}

static void finish(void *state)
{
    interior *it = state;
    if (it->is_ready)
        nd_report_barrier(&it->b);
    nd_close_barrier(&it->b);
}

static bool is_smoothed(const interior *it)
{
    return it->b.l.smoothable[0].width > 0;
}

/* False at the last. */
static bool lower_mu(interior *it)
{
    nd_barrier *b = &it->b;
    if (b->mu <= LAST_MU || (b->mu <= SMALL_MU && (is_smoothed(it) || !b->now.site.is_exact || nd_walls_are_sorted(b))))
        return false;
    double factor = is_smoothed(it)     ? MU_FACTOR
                    : b->mu <= SMALL_MU ? LATE_FACTOR
                                        : nd_min(MU_FACTOR, pow(b->mu, MU_POWER - 1));
    nd_set_mu(b, factor * b->mu, it->has_stepped);
    it->has_stepped = false;
    it->filter.count = 0;
    if (!is_smoothed(it))
        return true;
    nd_set_kink_width(&b->l, b->mu);
    return nd_linearise(b);
}

static void find_hessian(interior *it)
{
    nd_barrier *b = &it->b;
    const nd_pattern *p = b->l.hessian;
    if (it->has_no_hessian || nd_lagrangian_hessian(&b->l, b->now.site.x, b->multipliers, b->hessian))
        return;
    it->has_no_hessian = !b->l.colouring.colour;
    for (size_t i = 0; i < p->rows; i++)
        for (int32_t at = p->first[i]; at < p->first[i + 1]; at++)
            b->hessian[at] = (size_t)p->column[at] == i;
}

/* BFGS, from the iterate before, which `trial` still holds. */
static void update_hessian(interior *it)
{
    nd_barrier *b = &it->b;
    size_t n = b->l.n;
    double *s = b->corrected.moves, *y = it->old_stationarity;
    nd_lagrangian_gradient(&b->l, &b->trial.site, b->multipliers, y);
    nd_step(n, b->stationarity, -1, y, y);
    for (size_t j = 0; j < n; j++)
        s[j] = (b->now.site.x[j] - b->trial.site.x[j]) / b->l.sizes[j];
    if (!it->has_updated && nd_dot(n, s, y) > 0)
        nd_scale(n * n, nd_dot(n, s, y) / nd_dot(n, s, s), b->hessian);
    it->has_updated = true;
    nd_apply(n, n, b->hessian, s, it->bent);
    double before = nd_dot(n, s, it->bent), seen = nd_dot(n, s, y);
    if (!(before > 0))
        return;
    if (seen < LEAST_CURVATURE * before) {
        double share = (1 - LEAST_CURVATURE) * before / (before - seen);
        nd_scale(n, share, y);
        nd_step(n, y, 1 - share, it->bent, y);
        seen = LEAST_CURVATURE * before;
    }
    for (size_t j = 0; j < n; j++)
        for (size_t i = 0; i < n; i++)
            b->hessian[i + j * n] += y[i] * y[j] / seen - it->bent[i] * it->bent[j] / before;
}

/* A gap that is narrower than its inequality is wide gains on both counts by widening. */
static void fit_gaps(const interior *it, nd_iterate *at)
{
    const nd_barrier *b = &it->b;
    for (size_t k = 0; k < b->wall_count; k++) {
        size_t i = b->walls[k].index;
        if (b->walls[k].sign == 0)
            at->gaps[k] = it->keeps_inside && b->now.site.c[i] > 0 ? at->site.c[i] : nd_max(at->gaps[k], at->site.c[i]);
    }
}

typedef enum { ADMITTED, REFUSED, UNDEFINED } hearing;

static hearing try_step(interior *it, nd_standing from, const nd_barrier_step *step, double length, double nominal)
{
    nd_barrier *b = &it->b;
    if (!nd_try_barrier_step(b, step, length))
        return UNDEFINED;
    fit_gaps(it, &b->trial);
    if (!nd_filter_admits(&it->filter, from, b->step.slope, nominal, nd_standing_of(b, &b->trial)))
        return REFUSED;
    nd_take_barrier_step(b, step, length);
    return ADMITTED;
}

/* A good step along a curved constraint can be worse on both counts (Maratos 1978). */
static bool correct_step(interior *it, nd_standing from)
{
    nd_barrier *b = &it->b;
    double length = b->step.longest, last = INFINITY;
    nd_copy(b->l.m, b->misses, it->misses);
    for (int corrections = 0; corrections < MOST_CORRECTIONS; corrections++) {
        double violation = nd_standing_of(b, &b->trial).violation;
        if (!(violation < CORRECTED_SHARE * last) || (corrections == 0 && violation < from.violation))
            return false;
        last = violation;
        nd_scale(b->l.m, length, it->misses);
        nd_add_misses(b, &b->trial, it->misses);
        nd_solve_for_misses(b, it->misses, &b->corrected);
        hearing heard = try_step(it, from, &b->corrected, length = b->corrected.longest, b->step.longest);
        if (heard != REFUSED)
            return heard == ADMITTED;
    }
    return false;
}

static bool has_left_an_inequality(const nd_barrier *b)
{
    for (size_t i = 0; i < b->l.m; i++)
        if (!b->l.constraints->is_equality[i] && b->now.site.c[i] > 0 && !(b->trial.site.c[i] > 0))
            return true;
    return false;
}

/* Returns the length of the step that was taken, or 0. */
static double search_line(interior *it)
{
    nd_barrier *b = &it->b;
    nd_standing from = nd_standing_of(b, &b->now);
    /* Newton's step sees no kink coming, and could undo all that the last μ has gained. */
    if (is_smoothed(it))
        it->filter.greatest_violation = nd_max(from.violation, ERROR_IN_MUS * b->mu);
    double length = b->step.longest, shortest = nd_shortest_step(&it->filter, from, b->step.slope);
    do {
        hearing heard = try_step(it, from, &b->step, length, length);
        if (heard == UNDEFINED && !it->keeps_inside && has_left_an_inequality(b)) {
            it->keeps_inside = true;
            it->filter.count = 0;
            fit_gaps(it, &b->now);
            return nd_linearise(b) && nd_find_barrier_step(b) ? search_line(it) : 0;
        }
        if (heard == ADMITTED || (heard == REFUSED && length == b->step.longest && correct_step(it, from)))
            return length;
    } while ((length /= 2) >= shortest && !nd_stopped(&b->l.f));
    return 0;
}

/* A filter can bar the way by what it remembers from far off. */
static double take_step(interior *it)
{
    nd_barrier *b = &it->b;
    if (!nd_find_barrier_step(b))
        return 0;
    bool is_negligible = nd_max_abs(b->l.n, b->step.moves) <= NEGLIGIBLE_MOVE;
    if (is_negligible && nd_try_barrier_step(b, &b->step, b->step.longest)) {
        nd_take_barrier_step(b, &b->step, b->step.longest);
        return b->step.longest;
    }
    double length = search_line(it);
    if (length == 0 && it->filter.count > 0 && it->short_steps++ < MOST_SHORT_STEPS) {
        it->filter.count = 0;
        length = search_line(it);
    }
    return length;
}

static bool has_flown(const nd_problem *problem, const double *x)
{
    for (size_t j = 0; j < problem->n; j++)
        if (fabs(x[j]) > FLOWN * nd_typical_size(problem, j, 0))
            return true;
    return false;
}

static bool has_outgrown_its_units(const nd_barrier *b)
{
    for (size_t j = 0; j < b->l.n; j++)
        if (nd_size_of_variable(b->l.f.problem, j, b->now.site.x[j]) > OUTGROWN * b->l.sizes[j])
            return true;
    return false;
}

static nd_status iterate(nd_run *run)
{
    interior *it = run->state;
    nd_barrier *b = &it->b;
    if (!b->l.hessian)
        return ND_SINGULAR;
    if (nd_has_new_patterns(&b->l, run->point.x) || (it->is_ready && has_outgrown_its_units(b)))
        open_at(it, run, b->mu);
    if (!it->is_ready || it->short_steps > MOST_SHORT_STEPS)
        return ND_STALLED;
    if (has_flown(run->problem, run->point.x))
        return ND_DIVERGED;
    bool is_at_rest = it->has_stepped && nd_max_abs(b->l.n, b->step.moves) <= NEGLIGIBLE_MOVE;
    /* Among thousands of terms, each slope is small however far there is to go. */
    bool is_near = it->has_stepped && nd_max_abs(b->l.n, b->step.moves) <= NEAR_MOVE;
    for (; is_at_rest || (is_near && nd_barrier_error(b) <= ERROR_IN_MUS * b->mu); is_at_rest = false)
        if (!lower_mu(it))
            return ND_FINISHED;
    find_hessian(it);
    double length = take_step(it);
    /* Noise can hide the last of a barrier problem. */
    while (length == 0 && nd_standing_of(b, &b->now).violation <= ERROR_IN_MUS * b->mu && lower_mu(it))
        length = take_step(it);
    if (length == 0 || !nd_linearise(b))
        return b->mu <= SMALL_MU ? ND_FINISHED : ND_STALLED;
    if (it->has_no_hessian)
        update_hessian(it);
    it->has_stepped = true;
    it->short_steps = length < SHORT_STEP ? it->short_steps + 1 : it->short_steps - (it->short_steps > 0);
    show_point(it, &run->trial);
    return nd_accept_trial(run, length);
}

const nd_method nd_interior_point = {"interior-point",       start,           iterate, .stops_itself = true,
                                     .is_constrained = true, .finish = finish};
