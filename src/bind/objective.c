#include "bind/objective.h"

#include "base/threads.h"
#include "bind/interrupt.h"
#include "linalg/dense.h"

enum {
    SHORT_TAPE = 2000,   /* always worth recording again */
    RECORDING_COST = 25, /* in plain calls */
    FREE_RECORDINGS = 3, /* before their cost is weighed */
    MOST_DIFFERENCED = 1000,
    MOST_GRAPH_NODES = 1 << 23
};

/* No Lua operation is as quick as this, so a plain call's time bounds the length of an honest recording. */
static const double MOST_OPERATIONS_PER_SECOND = 2e9;
enum { OPERATIONS_ALWAYS_ALLOWED = 1 << 19 };

typedef struct {
    nd_lua_task *task;
    void *data;
} errand;

static int run_errand(lua_State *L)
{
    const errand *e = lua_touserdata(L, 2);
    lua_settop(L, 1);
    e->task(L, e->data);
    return 0;
}

static int add_traceback(lua_State *L)
{
    if (lua_type(L, 1) == LUA_TSTRING && !strstr(lua_tostring(L, 1), "\nstack traceback:") && lua_checkstack(L, 10))
        luaL_traceback(L, L, lua_tostring(L, 1), 1);
    return 1;
}

void nd_objective_init(lua_State *L, nd_objective *o, size_t parameters)
{
    o->parameters = parameters;
    nd_push_function(L, run_errand, 0);
    lua_setiuservalue(L, -2, ND_TRAMPOLINE);
}

static void discard_recording(nd_objective *o)
{
    nd_tape_free(&o->recording.tape);
    nd_replay_free(&o->recording.replay);
    nd_smoothing_free(&o->smoothing);
    o->recorded = false;
}

void nd_objective_free(nd_objective *o)
{
    discard_recording(o);
    nd_scratch_free(&o->scratch);
}

static bool protect_within(nd_objective *o, nd_recording *recording, nd_lua_task *task, void *data)
{
    lua_State *L = o->L;
    nd_context *context = nd_context_of(L);
    nd_recording *active = context->active, *open = context->open;
    errand e = {task, data};
    lua_pushcfunction(L, add_traceback);
    lua_getiuservalue(L, 1, ND_TRAMPOLINE);
    lua_pushvalue(L, 1);
    lua_pushlightuserdata(L, &e);
    context->active = recording;
    if (recording) {
        recording->outer = open;
        context->open = recording;
    }
    context->calls++;
    bool done = nd_interruptible_pcall(L, 2, 0, -4) == LUA_OK;
    context->calls--;
    context->active = active;
    context->open = open;
    if (!done)
        lua_setiuservalue(L, 1, ND_ERROR);
    lua_pop(L, 1);
    return done;
}

bool nd_protect(nd_objective *o, nd_lua_task *task, void *data)
{
    return protect_within(o, NULL, task, data);
}

static void keep_reason(lua_State *L, void *reason)
{
    lua_pushstring(L, reason);
    lua_setiuservalue(L, 1, ND_REASON);
}

void nd_give_up_recording(nd_objective *o, const char *reason)
{
    nd_protect(o, keep_reason, (void *)reason);
    discard_recording(o);
    o->automatic = false;
}

typedef struct {
    nd_objective *objective;
    const double *theta;
    const nd_request *request;
} call;

static nd_array *push_call(lua_State *L, const call *c, int slot)
{
    lua_getiuservalue(L, 1, slot);
    return nd_push_array_of(L, c->objective->parameters, 1, false, c->theta);
}

static void check_residual_count(lua_State *L, nd_objective *o, const nd_array *residuals)
{
    if (o->counted && residuals->rows != o->residuals)
        nd_fail(L, "the function returned %d values at one point and %d at another", (int)o->residuals,
                (int)residuals->rows);
    o->residuals = residuals->rows;
    o->counted = true;
}

static const double *call_for_array(lua_State *L, const call *c, int slot, size_t entries)
{
    push_call(L, c, slot);
    lua_call(L, 1, 1);
    const nd_array *array = nd_check_data(L, -1, "a solve inside the function");
    if (nd_entries(array) != entries)
        nd_fail(L, "a supplied derivative has %d entries where %d are needed", (int)nd_entries(array), (int)entries);
    return nd_values(array);
}

static void call_derivatives(lua_State *L, const call *c, const double *residuals)
{
    const nd_request *request = c->request;
    size_t n = c->objective->parameters, m = c->objective->residuals;
    if (residuals && (request->jacobian || (request->gradient && !c->objective->supplied[ND_GRADIENT]))) {
        const double *jacobian = call_for_array(L, c, ND_JACOBIAN, m * n);
        if (request->jacobian) {
            nd_copy(m * n, jacobian, request->jacobian);
        } else {
            nd_apply_transposed(m, n, jacobian, residuals, request->gradient);
            nd_scale(n, 2, request->gradient);
        }
    } else if (request->gradient) {
        nd_copy(n, call_for_array(L, c, ND_GRADIENT, n), request->gradient);
    }
    if (request->hessian) {
        nd_copy(n * n, call_for_array(L, c, ND_HESSIAN, n * n), request->hessian);
        nd_symmetrize(n, request->hessian);
    }
    if (request->product)
        nd_apply(n, n, call_for_array(L, c, ND_HESSIAN, n * n), request->direction, request->product);
}

static void call_plainly(lua_State *L, void *data)
{
    const call *c = data;
    const nd_request *request = c->request;
    const double *residuals = NULL;
    double value;
    push_call(L, c, ND_FUNCTION);
    double began = c->objective->first_call > 0 ? 0 : nd_clock();
    lua_call(L, 1, 1);
    if (c->objective->first_call == 0)
        c->objective->first_call = nd_clock() - began;
    if (c->objective->gives_residuals) {
        const nd_array *array = nd_check_data(L, -1, "a solve inside the function");
        check_residual_count(L, c->objective, array);
        residuals = nd_values(array);
        value = nd_dot(array->rows, residuals, residuals);
        if (request->residuals)
            nd_copy(array->rows, residuals, request->residuals);
    } else {
        value = nd_check_plain_number(L, -1, "a solve inside the function");
    }
    if (request->value)
        *request->value = value;
    if (isfinite(value) || !request->gradient)
        call_derivatives(L, c, residuals);
    else
        nd_fill(c->objective->parameters, NAN, request->gradient);
}

static void call_recording(lua_State *L, void *data)
{
    const call *c = data;
    nd_objective *o = c->objective;
    nd_recording *recording = &o->recording;
    nd_bind_node(L, push_call(L, c, ND_FUNCTION), recording->replay.point);
    lua_call(L, 1, 1);
    nd_value output = nd_check_value(L, -1, "the function's result");
    if (o->gives_residuals != !!output.array)
        nd_fail(L, "the function's result changed its shape");
    if (output.array)
        check_residual_count(L, o, output.array);
    nd_id node = nd_node_of(L, &output);
    nd_replay_start(&recording->replay, node, nd_lower_guards(&recording->tape),
                    o->gives_residuals ? ND_RESIDUALS : ND_VALUE);
}

/* An error while recording is the recording's fault, until a plain call shows otherwise. */
static void blame_error(lua_State *L, void *data)
{
    nd_recording *recording = data;
    const char *message =
        lua_getiuservalue(L, 1, ND_ERROR) == LUA_TSTRING ? lua_tostring(L, -1) : "the function raised an error";
    snprintf(recording->abandoned, sizeof recording->abandoned, "%.*s", (int)strcspn(message, "\n"), message);
}

/* A recorded number never equals a plain one, so a loop that waits for `term == 0` would run until the tape is full. */
static size_t most_operations(const nd_objective *o)
{
    if (o->has_succeeded || o->first_call == 0)
        return SIZE_MAX;
    return OPERATIONS_ALWAYS_ALLOWED + (size_t)(MOST_OPERATIONS_PER_SECOND * o->first_call);
}

bool nd_record(nd_objective *o, const double *theta)
{
    nd_recording *recording = &o->recording;
    nd_graph *graph = &recording->replay.graph;
    nd_context *context = nd_context_of(o->L);
    discard_recording(o);
    if (!o->recorded_at)
        o->recorded_at = nd_scratch_doubles(&o->scratch, o->parameters);
    context->last_serial += context->last_serial == UINT32_MAX ? 2 : 1;
    recording->serial = context->last_serial;
    recording->abandoned[0] = '\0';
    recording->operations_left = most_operations(o);
    nd_tape_init(&recording->tape, graph);
    bool ready = nd_replay_init(&recording->replay, o->parameters) && o->recorded_at;
    if (ready && !protect_within(o, recording, call_recording, &(call){o, theta, NULL}))
        nd_protect(o, blame_error, recording);
    o->tape_length = recording->tape.count;
    o->regrouped = recording->tape.regrouped;
    o->recordings++;
    nd_tape_free(&recording->tape);
    if (!ready || graph->failed || graph->count > MOST_GRAPH_NODES)
        nd_give_up_recording(o, "the function does too many operations on single numbers to record; use arrays");
    else if (recording->abandoned[0] || nd_interrupted)
        nd_give_up_recording(o, recording->abandoned);
    else
        nd_copy(o->parameters, theta, o->recorded_at);
    o->stale = false;
    o->has_succeeded |= o->automatic;
    return o->recorded = o->automatic;
}

static bool wants_derivative(const nd_request *request)
{
    return request->gradient || request->hessian || request->jacobian || request->product;
}

/* Recording again is paid for by the differences that it saves. */
static bool worth_recording(nd_objective *o, const nd_request *request)
{
    if (o->stale || request->accuracy != ND_FOR_SEARCH || o->tape_length < SHORT_TAPE ||
        o->recordings < FREE_RECORDINGS)
        return true;
    if (o->spent > o->spared) {
        nd_protect(o, keep_reason, "its branches change so often that differences cost less than recording");
        return false;
    }
    o->spent += RECORDING_COST;
    return true;
}

static nd_replay_outcome replay(nd_objective *o, const double *theta, const nd_request *request)
{
    if (!o->recorded || o->stale)
        return ND_GUARD_FAILED;
    nd_replay *recorded = &o->recording.replay;
    bool trusted = recorded->guards == ND_ZERO || nd_same(o->parameters, theta, o->recorded_at);
    if (request->kink_width == 0 || recorded->kinks.count == 0)
        return nd_replay_evaluate(recorded, theta, trusted, request);
    if (!trusted && recorded->guards != ND_ZERO && isnan(nd_replay_piece(recorded, theta)))
        return ND_GUARD_FAILED;
    if (!o->smoothing.widths && !nd_smooth(&o->smoothing, recorded, o->smoothed_at, o->smoothed_scales))
        return ND_TOO_LARGE;
    return nd_smoothing_evaluate(&o->smoothing, theta, request);
}

/* Rules such as inf / inf fail where the function itself is fine. */
static bool has_usable_slope(const nd_objective *o, const nd_request *request)
{
    size_t n = o->parameters;
    if (!request->value || !isfinite(*request->value) || n > MOST_DIFFERENCED)
        return true;
    return (!request->gradient || nd_all_finite(n, request->gradient)) &&
           (!request->jacobian || nd_all_finite(n * o->residuals, request->jacobian));
}

static bool answer_by_replay(nd_objective *o, const double *theta, const nd_request *request)
{
    double n = (double)o->parameters;
    o->spared += request->hessian ? 5 * n * n + 10 * n : wants_derivative(request) ? 2 * n + 1 : 0;
    nd_replay_outcome outcome = replay(o, theta, request);
    bool needs_replay = wants_derivative(request) || request->kink_width > 0;
    if (outcome == ND_GUARD_FAILED && needs_replay && worth_recording(o, request) && nd_record(o, theta))
        outcome = replay(o, theta, request);
    if (outcome != ND_REPLAYED)
        return false;
    if (has_usable_slope(o, request))
        return true;
    if (request->accuracy != ND_FOR_SEARCH)
        nd_protect(o, keep_reason, "the exact derivative is not finite at this point, although the function is");
    return false;
}

static bool can_supply(const nd_objective *o, const nd_request *request)
{
    const bool *has = o->supplied;
    return (!request->gradient || has[ND_GRADIENT] || has[ND_JACOBIAN]) && (!request->jacobian || has[ND_JACOBIAN]) &&
           (!(request->hessian || request->product) || has[ND_HESSIAN]) && !request->gauss_newton && !request->rounding;
}

static nd_answer set_kink_units(nd_objective *o, const double *theta, const double *scales)
{
    if (!o->recorded || o->recording.replay.kinks.count == 0)
        return ND_NO_DERIVATIVE;
    if (!o->smoothed_at) {
        o->smoothed_at = nd_scratch_doubles(&o->scratch, o->parameters);
        o->smoothed_scales = nd_scratch_doubles(&o->scratch, o->parameters);
    }
    if (o->scratch.failed)
        return ND_NO_DERIVATIVE;
    nd_copy(o->parameters, theta, o->smoothed_at);
    nd_copy(o->parameters, scales, o->smoothed_scales);
    nd_smoothing_free(&o->smoothing);
    return ND_ANSWERED;
}

static nd_answer evaluate(void *context, const double *theta, const nd_request *request)
{
    nd_objective *o = context;
    if (request->kink_scales)
        return set_kink_units(o, theta, request->kink_scales);
    if (o->automatic && !request->plain && answer_by_replay(o, theta, request))
        return ND_ANSWERED;
    if (!can_supply(o, request))
        return ND_NO_DERIVATIVE;
    /* Residuals that were found in a recording end with it, as does its smoothed form. */
    if ((request->residuals && !o->gives_residuals) || request->kink_width > 0) {
        nd_fill(request->residuals ? o->residuals : 0, NAN, request->residuals);
        *request->value = NAN;
        return ND_ANSWERED;
    }
    return nd_protect(o, call_plainly, &(call){o, theta, request}) ? ND_ANSWERED : ND_FAILED;
}

nd_function nd_objective_function(nd_objective *objective)
{
    return (nd_function){evaluate, objective};
}
