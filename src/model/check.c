/* Lua cannot overload x == 0, type(x) or a table key, so a recording can lose a dependence without a sign.
 * A second point, with every parameter moved, shows the loss. One that is lost in branches shows in the slopes. */
#include "model/check.h"

#include <float.h>

#include "linalg/dense.h"
#include "model/programs.h"
#include "solve/slope_check.h"

/* Relative to x: far above rounding and the tolerance of an inner solver, and still near. */
static const double NEARBY = 1e-3;
/* Relative to the typical size of each variable. */
static const double FAR_OFF = 0.25;
/* A row that switches arms within a short step takes its share of the curvature with it. */
static const double SHARE_OF_SWITCHING_ROWS = 0.05;
/* Along one axis a small slope cannot hide behind a large one, but each costs a few plain calls. */
enum { MOST_CHECKED_AXES = 20, RANDOM_DIRECTIONS = 3 };
static const size_t EVERY_AXIS = SIZE_MAX;
/* A replay may differ by this many last bits, and by this share of the change between the two points. */
static const double REORDERED_BITS = 64, SHARE_OF_CHANGE = 1e-9;
/* A shorter move is likelier to stay in the function's domain and on the recorded branches. */
enum { MOVES = 3, SHORTENING = 100 };

static nd_answer call_plainly(void *transform, const double *z, const nd_request *request)
{
    nd_function function = nd_transformed(transform);
    nd_request plain = *request;
    plain.plain = true;
    return function.evaluate(function.context, z, &plain);
}

static nd_evaluator plain_evaluator(const nd_check *c)
{
    nd_evaluator f = c->f;
    f.function = (nd_function){call_plainly, c->transform};
    return f;
}

double nd_plain_value(const nd_check *c, const double *z)
{
    nd_evaluator f = plain_evaluator(c);
    return nd_value_at(&f, z);
}

/* A program keeps what it has computed at its last point, so the one that the search needs next checks for free. */
static double value_by_hessian(nd_replay *replay, const double *theta)
{
    nd_program *program = nd_replay_residual_count(replay) == 0 ? nd_program_for(replay, ND_FOR_HESSIAN) : NULL;
    if (program)
        nd_program_set(program, ND_POINT_INPUT, theta);
    return program && nd_program_run(program, ND_WITH_POINT) ? *program->output[ND_VALUE_OUTPUT] : NAN;
}

/* Not counted as an evaluation, unless the function has to be recorded for it. NaN where there is no replay. */
static double replayed_value(const nd_check *c, const double *z, double *theta, bool may_record)
{
    nd_model *model = c->model;
    double value = NAN;
    nd_to_parameters(c->transform, z, theta);
    if (model->recording && !model->stale &&
        nd_replay_evaluate(nd_replay_of(model), theta, false, &(nd_request){.value = &value}) == ND_REPLAYED)
        return value;
    if (!may_record || !nd_spend(c->f.budget))
        return NAN;
    if (!(!model->recording && nd_reuse_recording(model, theta)) && !nd_record(model, theta))
        return NAN;
    if (c->precedes_newton && z == c->point->x)
        value = value_by_hessian(nd_replay_of(model), theta);
    if (isnan(value))
        nd_replay_evaluate(nd_replay_of(model), theta, true, &(nd_request){.value = &value});
    return value;
}

/* Without guards or kinks, one recording has given the search every value that came with a gradient. */
static bool has_served_alone(const nd_check *c)
{
    const nd_recording *recording = c->model->recording;
    return recording && recording->is_checked && !c->model->stale && !c->point->differenced &&
           recording->replay.guards == ND_ZERO && recording->replay.kinks.count == 0;
}

static bool agree(const nd_check *c, const double *z, double plain, double replayed, double change)
{
    /* A loop that adds equal terms rounds them all one way, which no measurement of noise would show. */
    size_t regrouped = c->model->recording ? c->model->recording->regrouped : 0;
    double gap = fabs(plain - replayed), roundings = REORDERED_BITS + (double)regrouped / 2;
    if (plain == replayed || gap <= roundings * DBL_EPSILON * fabs(plain) + SHARE_OF_CHANGE * change)
        return true;
    if (!isfinite(plain) || !isfinite(replayed))
        return !isfinite(plain) && !isfinite(replayed);
    /* A function that draws random numbers would pass any gap off as noise. */
    if (nd_plain_value(c, z) != plain)
        return false;
    nd_evaluator f = plain_evaluator(c);
    return gap <= roundings * nd_noise(&f, z, plain);
}

static void move_nearby(const nd_check *c, double share, double *z)
{
    const nd_problem *problem = c->f.problem;
    for (size_t i = 0; i < problem->n; i++) {
        double x = c->point->x[i],
               step = share * nd_probe_entry(c->seed, i) * nd_max(fabs(x), nd_scale_of(problem, i, x));
        z[i] = x + (nd_blocked(problem, i, x, step, fabs(step)) ? -step : step);
    }
    nd_clip(problem, z);
}

/* An answer that differs in every parameter from the point of the recording is a second point in itself. */
static bool has_left_recording(const nd_check *c, double *theta)
{
    const double *at = c->model->recording->at;
    nd_to_parameters(c->transform, c->point->x, theta);
    for (size_t i = 0; i < c->transform->parameters; i++)
        if (!(fabs(theta[i] - at[i]) > NEARBY * nd_max(fabs(theta[i]), at[i] == 0 ? 1 : fabs(at[i]))))
            return false;
    return true;
}

static bool matches(const nd_check *c, double plain, double *z, double *theta)
{
    double replayed = c->searched ? *c->searched : replayed_value(c, c->point->x, theta, true);
    if (!c->model->recording)
        return c->model->automatic; /* the budget ran out first */
    if (c->searched && has_left_recording(c, theta) && agree(c, c->point->x, plain, replayed, 0))
        return true;
    double share = NEARBY, replayed_near = NAN;
    for (int tries = 0; tries < MOVES && !isfinite(replayed_near); tries++) {
        move_nearby(c, share, z);
        replayed_near = replayed_value(c, z, theta, tries == MOVES - 1);
        share /= SHORTENING;
    }
    double plain_near = nd_plain_value(c, z), change = isfinite(plain_near) ? fabs(plain_near - plain) : 0;
    return (agree(c, c->point->x, plain, replayed, change) && agree(c, z, plain_near, replayed_near, change)) ||
           c->f.budget->stop;
}

/* A changed upvalue, or data that met ==, can hide near one point, as a penalty on squares does near 0. Merged
 * branches show their faults only where rows change sides. */
static bool may_hide_a_fault(const nd_model *model)
{
    bool has_inputs = model->store && model->store->kind == ND_OF_FUNCTION;
    return model->recording->merged || (has_inputs && (model->recording->is_reused || model->data.is_altered));
}

/* The function may be undefined so far off, which is no error of the solve. */
static bool holds_far_off(const nd_check *c, double *z, double *theta)
{
    nd_model *model = c->model;
    if (!model->recording || c->f.budget->stop || model->recording->is_checked_far_off || !may_hide_a_fault(model))
        return true;
    model->recording->is_checked_far_off = true;
    nd_budget budget = {.max_evaluations = SIZE_MAX, .deadline = INFINITY, .interrupted = c->f.budget->interrupted};
    nd_check unpaid = *c;
    unpaid.f.budget = &budget;
    const nd_problem *problem = c->f.problem;
    double replayed = NAN, share = FAR_OFF;
    for (int tries = 0; tries < MOVES && !isfinite(replayed); tries++) {
        for (size_t i = 0; i < problem->n; i++)
            z[i] =
                c->point->x[i] + share * nd_probe_entry(c->seed + 1, i) * nd_typical_size(problem, i, c->point->x[i]);
        nd_clip(problem, z);
        replayed = replayed_value(&unpaid, z, theta, false);
        share /= SHORTENING;
    }
    double plain = isfinite(replayed) ? nd_plain_value(&unpaid, z) : NAN;
    return !isfinite(plain) || agree(&unpaid, z, plain, replayed, 0);
}

/* A step of NEARBY times the size of variable `axis`, or of every variable, with room for twice that. */
static void choose_step(const nd_check *c, size_t axis, uint64_t seed, double *step)
{
    const nd_problem *problem = c->f.problem;
    for (size_t i = 0; i < problem->n; i++) {
        double x = c->point->x[i], above = nd_upper_of(problem, i) - x, below = x - nd_lower_of(problem, i);
        double length = NEARBY * nd_max(fabs(x), nd_scale_of(problem, i, x)) * nd_probe_entry(seed, i);
        length = fabs(length) > nd_min(above, below) / 2
                     ? copysign(nd_min(fabs(length), nd_max(above, below) / 2), above - below)
                     : length;
        step[i] = axis == EVERY_AXIS || axis == i ? length : 0;
    }
}

/* Within one smooth piece, a recording's derivatives are the function's. */
static bool keeps_to_one_piece(const nd_check *c, double *z, double *theta)
{
    nd_replay *replay = nd_replay_of(c->model);
    double pieces[3];
    for (int side = -1; side <= 1; side++) {
        choose_step(c, EVERY_AXIS, c->seed, z);
        nd_step(c->f.problem->n, c->point->x, side, z, z);
        nd_clip(c->f.problem, z);
        nd_to_parameters(c->transform, z, theta);
        pieces[side + 1] = nd_replay_piece(replay, theta);
    }
    return pieces[0] == pieces[1] && pieces[1] == pieces[2];
}

/* The Hessian that the verdict used, if there is one. */
static double curvature_along(const nd_check *c, const double *step, double *work)
{
    nd_evaluator f = c->f;
    size_t n = c->f.problem->n;
    if (nd_has_hessian_near(&f, c->point->x))
        nd_apply(n, n, c->f.cache->last.matrix, step, work);
    else
        nd_hessian_product(&f, c->point, step, work);
    return nd_dot(n, step, work);
}

static bool derivatives_hold(const nd_check *c, int order, double *step, nd_scratch *scratch)
{
    /* Values have been checked, so the replay may give them. Where a guard fails, a plain call does. */
    nd_evaluator f = c->f;
    bool of_residuals = c->model->source.gives_residuals;
    double slack = c->model->recording->merged ? SHARE_OF_SWITCHING_ROWS : 0;
    size_t n = c->f.problem->n, size = of_residuals ? c->f.problem->m : 1;
    bool hold = true, one_by_one = n <= MOST_CHECKED_AXES, by_slopes = of_residuals && !one_by_one;
    double *base = nd_scratch_doubles(scratch, size), *slopes = nd_scratch_doubles(scratch, size);
    double *jacobian = nd_scratch_doubles(scratch, by_slopes ? 0 : size * n), *work = nd_scratch_doubles(scratch, n);
    if (!nd_have_memory(c->f.budget, scratch))
        return true;
    nd_point at = {.x = c->point->x, .gradient = jacobian, .value = c->point->value};
    if (by_slopes)
        nd_residuals(&f, at.x, base);
    else if (of_residuals)
        nd_jacobian(&f, &at, base, jacobian);
    else if (nd_all_finite(n, c->point->gradient))
        nd_copy(n, c->point->gradient, jacobian);
    else
        nd_evaluate(&f, &at);
    *base = of_residuals ? *base : c->point->value;

    nd_sampler sampler;
    nd_metered metered = nd_metered_of(&f);
    nd_open_sampler(&sampler, &metered, of_residuals ? ND_OF_RESIDUALS : ND_OF_VALUE, c->point->x, base);
    for (size_t k = 0; hold && k < (one_by_one ? n : RANDOM_DIRECTIONS) && !c->f.budget->stop; k++) {
        choose_step(c, one_by_one ? k : EVERY_AXIS, c->seed + k, step);
        if (!by_slopes)
            nd_apply(size, n, jacobian, step, slopes);
        else if (!nd_ask_exactly(&f, at.x, (nd_request){.direction = step, .slopes = slopes}))
            break;
        double curvature = order > 1 && !of_residuals ? curvature_along(c, step, work) : NAN;
        hold = !nd_differences_refute(&sampler, step, (nd_claim){slopes, isnan(curvature) ? NULL : &curvature, slack});
    }
    nd_scratch_free(&sampler.scratch);
    return hold;
}

static const char *find_fault(const nd_check *c, int order, double *z, double *theta, nd_scratch *scratch)
{
    if (!matches(c, c->point->value, z, theta) || !holds_far_off(c, z, theta))
        return "a recording of it differs from a plain call, as when a parameter meets ==, ~=, type or tonumber, or "
               "is a table key";
    if (order > 0 && c->model->recording && !c->f.budget->stop && !keeps_to_one_piece(c, z, theta) &&
        !derivatives_hold(c, order, z, scratch))
        return "a recording of it has other slopes than plain calls, as when it bisects, rounds, or iterates from its "
               "last answer";
    return NULL;
}

bool nd_check_replay(const nd_check *c, int order)
{
    nd_model *model = c->model;
    nd_budget *budget = c->f.budget;
    nd_scratch scratch = {0};
    double *z = nd_scratch_doubles(&scratch, c->f.problem->n);
    double *theta = nd_scratch_doubles(&scratch, c->transform->parameters);
    bool has_served = model->recording != NULL;
    size_t evaluations = budget->evaluations;
    const char *fault = NULL;
    nd_check next = *c;
    next.searched = has_served_alone(c) ? c->searched : NULL;
    while (nd_have_memory(budget, &scratch) && (fault = find_fault(&next, order, z, theta, &scratch))) {
        next.searched = NULL;
        c->f.cache->known = false;
        if (!nd_reject_recording(model))
            break;
        /* What ran before decides how many recordings are tried, so only the last counts. */
        budget->evaluations = evaluations;
        model->misled |= has_served;
    }
    nd_scratch_free(&scratch);
    if (fault && model->automatic)
        nd_give_up_recording(model, fault);
    if (model->recording && !budget->stop)
        model->recording->is_checked = true;
    return !fault;
}
