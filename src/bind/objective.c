#include "bind/objective.h"

#include "bind/inputs.h"
#include "bind/interrupt.h"
#include "linalg/dense.h"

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

static void push_holder(const nd_objective *o)
{
    if (o->is_guest)
        lua_getiuservalue(o->L, 1, ND_GUEST);
    else
        lua_pushvalue(o->L, 1);
}

static bool protect_within(nd_objective *o, nd_recording *recording, nd_lua_task *task, void *data)
{
    lua_State *L = o->L;
    nd_context *context = nd_context_of(L);
    nd_recording *active = context->active, *open = context->open;
    errand e = {task, data};
    lua_pushcfunction(L, add_traceback);
    lua_getiuservalue(L, 1, ND_TRAMPOLINE);
    push_holder(o);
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
    if (!done) {
        push_holder(o);
        lua_pushvalue(L, -2);
        lua_setiuservalue(L, -2, ND_ERROR);
        lua_pop(L, 1);
        lua_setiuservalue(L, 1, ND_ERROR);
    }
    lua_pop(L, 1);
    return done;
}

bool nd_protect(nd_objective *o, nd_lua_task *task, void *data)
{
    return protect_within(o, NULL, task, data);
}

typedef struct {
    nd_objective *objective;
    const double *theta;
    const nd_request *request;
    const nd_data *data;
} call;

static nd_array *push_call(lua_State *L, const call *c, int slot)
{
    lua_getiuservalue(L, 1, slot);
    return nd_push_array_of(L, c->objective->model.parameters, 1, false, c->theta);
}

static void check_residual_count(lua_State *L, nd_objective *o, const nd_array *residuals)
{
    if (o->counted && residuals->rows != o->model.residuals)
        nd_fail(L, "the function returned %d values at one point and %d at another", (int)o->model.residuals,
                (int)residuals->rows);
    o->model.residuals = residuals->rows;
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
    size_t n = c->objective->model.parameters, m = c->objective->model.residuals;
    if (residuals && (request->jacobian || (request->gradient && !c->objective->model.source.has_gradient))) {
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
    lua_call(L, 1, 1);
    if (c->objective->model.source.gives_residuals) {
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
    if (request->rounding) {
        push_call(L, c, ND_ROUNDING);
        lua_call(L, 1, 2);
        *request->rounding = (nd_rounding){lua_tonumber(L, -2), lua_toboolean(L, -1)};
    }
    if (isfinite(value) || !request->gradient)
        call_derivatives(L, c, residuals);
    else
        nd_fill(c->objective->model.parameters, NAN, request->gradient);
}

static void call_recording(lua_State *L, void *data)
{
    const call *c = data;
    nd_objective *o = c->objective;
    nd_recording *recording = nd_context_of(L)->active;
    nd_bind_node(L, push_call(L, c, c->data ? ND_WITH_COPY : ND_FUNCTION), recording->replay.point);
    if (c->data) {
        lua_getiuservalue(L, 1, ND_DATA);
        nd_bind_data(L, recording->inputs, c->data);
    }
    lua_call(L, c->data ? 2 : 1, 1);
    nd_value output = nd_check_value(L, -1, "the function's result");
    if (o->model.source.gives_residuals != !!output.array)
        nd_fail(L, "the function's result changed its shape");
    if (output.array)
        check_residual_count(L, o, output.array);
    nd_recording_finish(recording, nd_node_of(L, &output), output.array ? ND_RESIDUALS : ND_VALUE);
}

/* An error while recording is the recording's fault, until a plain call shows otherwise. */
static void blame_error(lua_State *L, void *data)
{
    nd_recording *recording = data;
    const char *message =
        lua_getiuservalue(L, 1, ND_ERROR) == LUA_TSTRING ? lua_tostring(L, -1) : "the function raised an error";
    snprintf(recording->abandoned, sizeof recording->abandoned, "%.*s", (int)strcspn(message, "\n"), message);
}

static bool answer(void *objective, const double *theta, const nd_request *request)
{
    return nd_protect(objective, call_plainly, &(call){objective, theta, request, NULL});
}

typedef struct {
    nd_inputs inputs;
    nd_data *data;
} description;

static void describe_in_lua(lua_State *L, void *wanted)
{
    const description *d = wanted;
    lua_getiuservalue(L, 1, ND_SHAPE);
    size_t size;
    const char *shape = luaL_checklstring(L, -1, &size);
    nd_data_sign(d->data, &size, sizeof size);
    nd_data_sign(d->data, shape, size);
    lua_getiuservalue(L, 1, ND_DATA);
    nd_describe_data(L, d->inputs, d->data);
}

static bool describe(void *objective, nd_inputs inputs, nd_data *data)
{
    return nd_protect(objective, describe_in_lua, &(description){inputs, data});
}

static bool record(void *objective, nd_recording *recording, const nd_data *data)
{
    nd_objective *o = objective;
    if (nd_interrupted)
        return false;
    recording->serial = nd_next_serial(nd_context_of(o->L));
    /* A loop that counts until it equals a recorded number never ends, and may record nothing on the way. */
    bool is_timed = data && nd_limit_time(o->L, recording->seconds);
    bool done = protect_within(o, recording, call_recording, &(call){o, recording->at, NULL, data});
    if (is_timed)
        nd_lift_time_limit(o->L);
    if (!done)
        nd_protect(o, blame_error, recording);
    return done && !recording->abandoned[0] && !nd_interrupted;
}

static bool has_slot(lua_State *L, int slot)
{
    bool given = lua_getiuservalue(L, -1, slot) != LUA_TNIL;
    lua_pop(L, 1);
    return given;
}

void nd_objective_init(lua_State *L, nd_objective *o, size_t parameters, bool gives_residuals)
{
    o->model.parameters = parameters;
    o->model.source = (nd_source){.call = answer,
                                  .record = record,
                                  .describe = describe,
                                  .context = o,
                                  .has_gradient = has_slot(L, ND_GRADIENT),
                                  .has_hessian = has_slot(L, ND_HESSIAN),
                                  .has_jacobian = has_slot(L, ND_JACOBIAN),
                                  .has_rounding = has_slot(L, ND_ROUNDING),
                                  .gives_residuals = gives_residuals};
    o->model.store = lua_getiuservalue(L, -1, ND_STORE) == LUA_TNIL ? NULL : nd_check_store(L, -1);
    lua_pop(L, 1);
    nd_push_function(L, run_errand, 0);
    lua_setiuservalue(L, -2, ND_TRAMPOLINE);
}
