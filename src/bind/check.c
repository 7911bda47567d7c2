/* Lua cannot overload x == 0, type(x) or a table key, so a recording can lose a dependence without a sign.
 * A second point, with every parameter moved, shows the loss. */
#include <float.h>

#include "bind/session.h"

static const double NEARBY = 1e-3;

static nd_answer call_plainly(void *transform, const double *z, const nd_request *request)
{
    nd_function function = nd_transformed(transform);
    nd_request plain = *request;
    plain.plain = true;
    return function.evaluate(function.context, z, &plain);
}

static nd_evaluator plain_evaluator(nd_session *s)
{
    nd_evaluator f = nd_evaluator_of(s, ND_PRECISE);
    f.function = (nd_function){call_plainly, &s->transform};
    return f;
}

double nd_plain_value(nd_session *s, const double *z)
{
    nd_evaluator f = plain_evaluator(s);
    return nd_value_at(&f, z);
}

/* Not counted as an evaluation, unless the function has to be recorded for it. NaN where there is no replay. */
static double replayed_value(nd_session *s, const double *z, double *theta, bool may_record)
{
    nd_objective *o = &s->objective;
    double value = NAN;
    nd_to_parameters(&s->transform, z, theta);
    if (o->recorded && !o->stale &&
        nd_replay_evaluate(&o->recording.replay, theta, false, &(nd_request){.value = &value}) == ND_REPLAYED)
        return value;
    if (!may_record || !nd_spend(&s->budget))
        return NAN;
    if (nd_record(o, theta))
        nd_replay_evaluate(&o->recording.replay, theta, true, &(nd_request){.value = &value});
    return value;
}

static bool agree(nd_session *s, const double *z, double plain, double replayed, double change)
{
    /* A loop that adds equal terms rounds them all one way, which no measurement of noise would show. */
    double gap = fabs(plain - replayed), roundings = 64 + (double)s->objective.regrouped / 2;
    if (plain == replayed || gap <= roundings * DBL_EPSILON * fabs(plain) + 1e-9 * change)
        return true;
    if (!isfinite(plain) || !isfinite(replayed))
        return !isfinite(plain) && !isfinite(replayed);
    /* A function that draws random numbers would pass any gap off as noise. */
    if (nd_plain_value(s, z) != plain)
        return false;
    nd_evaluator f = plain_evaluator(s);
    return gap <= roundings * nd_noise(&f, z, plain);
}

static void move_nearby(const nd_session *s, double share, double *z)
{
    const nd_problem *problem = &s->problem;
    for (size_t i = 0; i < problem->n; i++) {
        double x = s->point.x[i],
               step = share * nd_probe_entry(s->seed, i) * nd_max(fabs(x), nd_scale_of(problem, i, x));
        z[i] = x + (nd_blocked(problem, i, x, step, fabs(step)) ? -step : step);
    }
    nd_clip(problem, z);
}

static bool matches(nd_session *s, double plain, double *z, double *theta)
{
    double replayed = replayed_value(s, s->point.x, theta, true);
    if (!s->objective.recorded)
        return s->objective.automatic; /* the budget ran out first */
    /* A shorter move is likelier to stay in the function's domain and on the recorded branches. */
    double share = NEARBY, replayed_near = NAN;
    for (int tries = 0; tries < 3 && !isfinite(replayed_near); tries++) {
        move_nearby(s, share, z);
        replayed_near = replayed_value(s, z, theta, tries == 2);
        share /= 100;
    }
    double plain_near = nd_plain_value(s, z), change = isfinite(plain_near) ? fabs(plain_near - plain) : 0;
    return (agree(s, s->point.x, plain, replayed, change) && agree(s, z, plain_near, replayed_near, change)) ||
           s->budget.stop;
}

bool nd_check_replay(nd_session *s, double plain)
{
    nd_scratch scratch = {0};
    double *z = nd_scratch_doubles(&scratch, s->problem.n),
           *theta = nd_scratch_doubles(&scratch, s->transform.parameters);
    bool trusted = !nd_have_memory(&s->budget, &scratch) || matches(s, plain, z, theta);
    nd_scratch_free(&scratch);
    if (!trusted && s->objective.automatic)
        nd_give_up_recording(&s->objective, "a recording of it differs from a plain call, as when a parameter meets "
                                            "==, ~=, type or tonumber, or is a table key");
    s->hessians.known &= trusted;
    return trusted;
}
