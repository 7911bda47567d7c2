/* The verdict for many variables, from Hessian-vector products: conjugate gradients give the Newton step and meet
 * negative curvature, and walks go along whatever the step leaves unsettled. */
#include "solve/linear_cg.h"
#include "verdict/scan.h"
#include "verdict/tests.h"
#include "verdict/walk.h"

enum { MOST_POLISHING_STEPS = 12, LEAST_ITERATIONS = 25, CHECK_EVERY = 10 };
/* Newton's step is found once its residual has fallen by this, or the step grows by less than the second. */
static const double RESIDUAL_SHARE = 1e-3, STILL_GROWING = 1.1;
/* A random vector's share along one direction is 1 / √n, and its residual must fall this far below that. */
static const double BELOW_ONE_DIRECTION = 1e-2;
/* In resolutions, a step not worth taking; and each must be this much shorter than the last. */
static const double NEGLIGIBLE = 0.1, SHRINKING = 0.7;
/* Entries of this share of a direction's largest are the ones that it is about. */
static const double MAIN_SHARE = 1e-2;
/* A gradient's second difference of this share of its first marks a variable as no parabola. */
static const double ROUGH_SHARE = 5e-3;

typedef struct {
    nd_inquiry *inquiry;
    nd_cg cg;
    double *weight; /* the inverse of a diagonal preconditioner; 0 for variables that may not move */
    size_t effort;
    bool settled; /* the last solve ended with its step found */
} solver;

static void multiply(const solver *s, const double *v, double *product)
{
    nd_hessian_product(s->inquiry->f, s->inquiry->point, v, product);
}

/* Solves H x = residual until that has fallen by `share` or x has stopped growing. False on meeting a direction of
 * no positive curvature, which is left in cg.direction. */
static bool solve(solver *s, double share, size_t most)
{
    nd_inquiry *q = s->inquiry;
    nd_cg *cg = &s->cg;
    double first = NAN, length = 0;
    nd_cg_start(cg);
    s->settled = true;
    for (size_t k = 0; k < most && !nd_stopped(q->f); k++) {
        for (size_t i = 0; i < q->n; i++)
            cg->product[i] = s->weight[i] * cg->residual[i];
        nd_cg_turn(cg);
        first = k == 0 ? cg->rho : first;
        if (cg->rho <= share * share * first)
            return true;
        if (k > 0 && k % CHECK_EVERY == 0) {
            double before = length;
            length = nd_length_of(q, cg->x);
            if (length < STILL_GROWING * before && cg->rho < share * first)
                return true;
        }
        multiply(s, cg->direction, cg->product);
        double step = nd_cg_step_length(cg);
        if (!(step > 0 && isfinite(step)))
            return false;
        nd_cg_advance(cg, step);
    }
    s->settled = false;
    return true;
}

/* RUNNING unless the walk shows that the point is no minimum. */
static nd_status walk_both_ways(nd_inquiry *q, double *direction)
{
    if (!nd_normalise(q, direction))
        return ND_RUNNING;
    nd_walks walks = nd_walk_both_ways(q, (nd_route){.direction = direction, .driver = ND_NO_DRIVER});
    bool endless[2] = {nd_never_rose(walks.ahead), nd_never_rose(walks.back)};
    if (walks.fall || (!endless[0] && !endless[1] && nd_max(walks.ahead.reach, walks.back.reach) < ND_WIDE))
        return walks.fall;
    bool creeps = walks.ahead.end == ND_CREEPS || walks.back.end == ND_CREEPS;
    uint8_t mark = endless[0] != endless[1] ? ND_UNBOUNDED : creeps ? ND_ON_PLATEAU : ND_ON_RIDGE;
    for (size_t i = 0; i < q->n; i++)
        q->verdict->marks[i] |= fabs(direction[i]) > MAIN_SHARE * q->scale[i] ? mark : 0;
    return mark == ND_UNBOUNDED ? ND_NO_FINITE_OPTIMUM : creeps ? ND_FLAT : ND_RUNNING;
}

/* Without curvature, only a level direction is at rest. One that slopes and yet does not fall meets a kink or a wall.
 */
static nd_status walk_straight(nd_inquiry *q, double *direction)
{
    nd_status status = walk_both_ways(q, direction);
    double slope = fabs(nd_dot(q->n, direction, q->point->gradient));
    return !status && slope * q->problem->tolerance > nd_signal(q) ? nd_because(q, ND_STALLED, ND_AT_KINKS) : status;
}

/* Newton steps until one is within a resolution. The last is left in cg.x. */
static nd_status polish(solver *s, double *gain)
{
    nd_inquiry *q = s->inquiry;
    double last = INFINITY, *step = s->cg.x;
    for (int steps = 0; steps < MOST_POLISHING_STEPS; steps++) {
        for (size_t i = 0; i < q->n; i++)
            s->cg.residual[i] = -q->point->gradient[i];
        bool convex = solve(s, RESIDUAL_SHARE, 4 * s->effort + 10 * (size_t)LEAST_ITERATIONS);
        nd_status status = convex ? ND_RUNNING : walk_straight(q, s->cg.direction);
        double length = nd_length_of(q, step);
        *gain = -nd_dot(q->n, step, q->point->gradient) / 2;
        if (status || length <= NEGLIGIBLE || length > SHRINKING * last || !nd_may_polish(q, step, *gain) ||
            !nd_try(q, 1, step) || !nd_trial_holds(q))
            return status;
        nd_adopt_trial(q);
        nd_survey(q, NULL);
        if (length <= 1 && s->settled)
            break;
        last = length;
    }
    return ND_RUNNING;
}

/* Variables that are level on both sides may still matter far away. */
static nd_status scan_level(solver *s, size_t count)
{
    nd_inquiry *q = s->inquiry;
    size_t *level = nd_scratch_take(&q->scratch, count, sizeof *level), found = 0;
    if (!nd_have_memory(q->f->budget, &q->scratch))
        return ND_NO_MEMORY;
    for (size_t i = 0; i < q->n; i++)
        if (q->free[i] && s->weight[i] == 0 && q->verdict->marks[i] & ND_ON_RIDGE)
            level[found++] = i;
    if (found == 0 || nd_scan_far(q, level, found) == ND_NEVER_MATTERS)
        return found == q->n ? ND_FLAT : ND_RUNNING;
    for (size_t k = 0; k < found; k++)
        q->verdict->marks[level[k]] |= ND_ON_PLATEAU;
    return ND_FLAT;
}

/* Variables without curvature: on a plateau, along a slope, or of no effect. */
static nd_status judge_straight(solver *s)
{
    nd_inquiry *q = s->inquiry;
    double *direction = s->cg.direction;
    size_t count = 0;
    for (size_t i = 0; i < q->n; i++)
        count += q->free[i] && s->weight[i] == 0;
    nd_status status = ND_RUNNING;
    for (int kind = 0; count > 0 && kind < 3 && !status; kind++) {
        for (size_t i = 0; i < q->n; i++) {
            double ways[] = {-q->point->gradient[i], q->point->x[i] - q->problem->start[i],
                             nd_probe_entry(6, i) * q->scale[i]};
            direction[i] = q->free[i] && s->weight[i] == 0 ? ways[kind] : 0;
        }
        status = walk_straight(q, direction);
    }
    return count > 0 && !status ? scan_level(s, count) : status;
}

/* What remains of the Newton step: a slope, the way to infinity, or rounding. */
static nd_status judge_remainder(solver *s, double gain)
{
    nd_inquiry *q = s->inquiry;
    double *step = s->cg.x, length = nd_length_of(q, step), tolerance = q->problem->tolerance;
    q->verdict->accuracy = 0;
    for (size_t i = 0; i < q->n; i++)
        q->verdict->accuracy = nd_max(q->verdict->accuracy, fabs(step[i]) / nd_max(fabs(q->point->x[i]), q->scale[i]));
    if (length <= 1 && s->settled)
        return ND_RUNNING;
    bool visible = gain > nd_signal(q);
    if (visible && nd_descend(q, step, 1 / length) > 0)
        return ND_SLOPING;
    for (size_t i = 0; i < q->n; i++)
        s->cg.direction[i] = fabs(step[i]) > MAIN_SHARE / 10 * length * tolerance * q->scale[i] ? step[i] : 0;
    nd_status status = walk_both_ways(q, s->cg.direction);
    if (status)
        return status;
    return visible || !s->settled ? ND_STALLED : ND_RUNNING;
}

/* A cubic has short Newton steps too. Variables whose gradient leaves the model within a probe's length are walked
 * together, each to the side on which it bends down. */
static nd_status judge_rough(solver *s)
{
    nd_inquiry *q = s->inquiry;
    double *step = s->cg.x, *direction = s->cg.direction;
    for (size_t i = 0; i < q->n; i++) {
        double length = nd_probe_of(q, i);
        bool hemmed = nd_blocked(q->problem, i, q->point->x[i], 1, length) ||
                      nd_blocked(q->problem, i, q->point->x[i], -1, length);
        step[i] = hemmed ? 0 : length * nd_probe_entry(3, i);
        direction[i] = -2 * q->point->gradient[i];
    }
    for (int sign = -1; sign <= 1; sign += 2) {
        if (!nd_try(q, sign, step))
            return ND_RUNNING;
        double rise = q->trial.value - q->point->value;
        bool unexplained =
            rise > 2 * fabs(nd_dot(q->n, step, q->trial.gradient)) + ND_SIGNAL * ND_SIGNAL * q->least_noise;
        if (nd_trial_falls(q)) {
            nd_scale(q->n, sign, step);
            return nd_descend(q, step, 1) > 0 ? ND_SLOPING : ND_STALLED;
        }
        nd_step(q->n, direction, 1, q->trial.gradient, direction);
        if ((unexplained || q->point->differenced) && nd_jumps(q, step, sign))
            return nd_because(q, ND_STALLED, ND_AT_WALL);
    }
    for (size_t i = 0; i < q->n; i++) {
        bool rough = step[i] != 0 && fabs(direction[i]) * s->weight[i] > ROUGH_SHARE * fabs(step[i]);
        direction[i] = rough ? copysign(q->scale[i], -direction[i]) : 0;
    }
    if (q->point->differenced && nd_bends_sharply(q, step))
        return nd_because(q, ND_STALLED, ND_AT_KINKS);
    return walk_both_ways(q, direction);
}

/* The gradient may be blind to a saddle, so CG also runs from a random vector. */
static nd_status look_for_saddle(solver *s)
{
    nd_inquiry *q = s->inquiry;
    for (size_t i = 0; i < q->n; i++)
        s->cg.residual[i] = s->weight[i] > 0 ? nd_probe_entry(7, i) / sqrt(s->weight[i]) : 0;
    if (solve(s, BELOW_ONE_DIRECTION / sqrt((double)q->n), LEAST_ITERATIONS + s->effort / 8))
        return ND_RUNNING;
    nd_status status = walk_both_ways(q, s->cg.direction);
    return status == ND_NO_FINITE_OPTIMUM ? ND_RUNNING : status;
}

static nd_status judge(solver *s)
{
    nd_inquiry *q = s->inquiry;
    nd_copy(q->n, q->point->x, q->trial.x);
    nd_evaluate(q->f, &q->trial);
    if (!nd_point_is_finite(q->n, &q->trial))
        return ND_NOT_FINITE;
    nd_copy_point(q->n, &q->trial, q->point);
    nd_survey(q, NULL);
    nd_precondition(q->f, q->point, q->free, s->weight, s->cg.direction, s->cg.product);
    double gain;
    nd_status status = polish(s, &gain);
    status = status ? status : judge_remainder(s, gain);
    status = status ? status : judge_rough(s);
    status = status ? status : judge_straight(s);
    status = status ? status : look_for_saddle(s);
    return status ? status : ND_CONVERGED;
}

nd_status nd_judge_by_products(nd_inquiry *q, size_t effort)
{
    nd_scratch scratch = {0};
    solver s = {.inquiry = q, .effort = effort, .weight = nd_scratch_doubles(&scratch, q->n)};
    nd_cg_init(&s.cg, &scratch, q->n);
    nd_status status = nd_have_memory(q->f->budget, &scratch) ? judge(&s) : ND_NO_MEMORY;
    nd_scratch_free(&scratch);
    return status;
}
