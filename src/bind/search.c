/* The methods of a session that look for the optimum. */
#include "bind/restriction.h"
#include "constraints/interior.h"
#include "model/check.h"
#include "solve/gsl_methods.h"

static void set_residual_count(nd_session *s, size_t count)
{
    s->problem.m = s->transform.residuals = s->objective.model.residuals = count;
}

static int push_status(lua_State *L, nd_session *s, nd_status status)
{
    nd_leave(L, s);
    lua_pushstring(L, nd_status_name(s->budget.stop ? s->budget.stop : status));
    return 1;
}

static nd_check check_of(lua_State *L, nd_session *s)
{
    luaL_argcheck(L, !nd_chart_of(s), 1, "on a chart");
    return (nd_check){.model = &s->objective.model,
                      .transform = &s->transform,
                      .f = nd_evaluator_of(s, ND_PRECISE),
                      .point = &s->point,
                      .seed = s->seed};
}

/* session:value() -> the value of a plain call at the point, and the number of residuals */
static int l_value(lua_State *L)
{
    nd_session *s = nd_enter(L);
    nd_check check = check_of(L, s);
    double value = nd_plain_value(&check, s->point.x);
    nd_leave(L, s);
    set_residual_count(s, s->objective.model.residuals);
    if (!s->budget.stop)
        s->point.value = value;
    lua_pushnumber(L, s->point.value);
    lua_pushinteger(L, (lua_Integer)s->problem.m);
    return 2;
}

/* session:record(order) -> whether a replay is now in use. It follows session:value, and checks one that exists,
 * with its derivatives up to that order. A second result says that a recording has proved wrong since the last check,
 * so that any search since then must be made again. */
static int l_record(lua_State *L)
{
    nd_session *s = nd_enter(L);
    nd_check check = check_of(L, s);
    check.searched = s->is_verified ? &s->verified_value : NULL;
    s->is_verified = false;
    check.precedes_newton = s->begins_with_newton && s->rows == 0;
    s->hessians.known &= check.model->automatic;
    nd_allow_recording(check.model);
    bool trusted = nd_check_replay(&check, (int)luaL_optinteger(L, 2, 0));
    nd_leave(L, s);
    lua_pushboolean(L, trusted);
    lua_pushboolean(L, check.model->misled);
    check.model->misled = false;
    return 2;
}

/* session:forget(reason): the function has changed, or its recording has proved wrong for a reason */
static int l_forget(lua_State *L)
{
    nd_session *s = nd_enter(L);
    nd_note_reason(&s->objective.model, luaL_optstring(L, 2, ""));
    nd_forget_recordings(&s->objective.model);
    s->hessians.known = s->is_verified = false;
    return 0;
}

/* session:use_gradient(flag): whether a supplied gradient serves from now on, or differences do */
static int l_use_gradient(lua_State *L)
{
    nd_session *s = nd_enter(L);
    bool uses = lua_toboolean(L, 2) && lua_getiuservalue(L, 1, ND_GRADIENT) != LUA_TNIL;
    s->hessians.known &= uses == s->objective.model.source.has_gradient;
    s->objective.model.source.has_gradient = uses;
    return 0;
}

/* session:has_guessed() -> whether the search has relied on merged branches */
static int l_has_guessed(lua_State *L)
{
    const nd_model *model = &nd_enter(L)->objective.model;
    lua_pushboolean(L, model->misled || (model->recording && model->recording->merged));
    return 1;
}

/* session:status() -> "running", or the limit that was reached */
static int l_status(lua_State *L)
{
    return push_status(L, nd_enter(L), ND_RUNNING);
}

/* session:blame() -> where a recording at the point first meets a value that is not finite; or nil */
static int l_blame(lua_State *L)
{
    nd_session *s = nd_enter(L);
    nd_locate(s, &s->point);
    lua_pushstring(L, nd_blame(&s->objective.model, s->theta));
    return 1;
}

/* session:cost(what) -> about the nanoseconds of a "gradient" or a "hessian" by replay; nil without one */
static int l_cost(lua_State *L)
{
    static const char *const purposes[] = {"value", "gradient", "hessian", NULL};
    nd_replay *replay = nd_replay_of(&nd_enter(L)->objective.model);
    if (!replay)
        return 0;
    lua_pushnumber(L, nd_replay_cost(replay, (nd_purpose)luaL_checkoption(L, 2, NULL, purposes)));
    return 1;
}

/* session:squares() -> how many residuals the objective has, or is found to have. Branches could change that. */
static int l_squares(lua_State *L)
{
    nd_session *s = nd_enter(L);
    nd_replay *replay = nd_replay_of(&s->objective.model);
    if (!s->objective.model.source.gives_residuals) {
        bool steady = replay && replay->guards == ND_ZERO && !s->restriction;
        set_residual_count(s, steady ? nd_replay_residual_count(replay) : 0);
    }
    lua_pushinteger(L, (lua_Integer)s->problem.m);
    return 1;
}

static size_t count_field(lua_State *L, const char *key, double fallback)
{
    return (size_t)nd_clamp(nd_number_field(L, 3, key, fallback), 0, 0x1p53);
}

/* session:run(method, settings) -> why it stopped, and its number of iterations */
static int l_run(lua_State *L)
{
    nd_session *s = nd_enter(L);
    const char *name = luaL_checkstring(L, 2);
    const nd_method *method = nd_find_method(name) ? nd_find_method(name) : nd_find_gsl_method(name);
    if (s->restriction && !nd_chart_of(s))
        method = strcmp(name, nd_interior_point.name) == 0 ? &nd_interior_point : NULL;
    luaL_argcheck(L, method && s->problem.n > 0, 2, "no such method, or nothing to solve");
    luaL_checktype(L, 3, LUA_TTABLE);
    nd_settings settings = {
        .max_iterations = count_field(L, "max_iterations", 1000),
        .closeness = nd_number_field(L, 3, "closeness", 0.1),
        .learning_rate = nd_number_field(L, 3, "learning_rate", 0),
        .undamped = nd_flag_field(L, 3, "undamped"),
        .natural = nd_flag_field(L, 3, "natural"),
        .memory = count_field(L, "memory", 10),
        .samples = count_field(L, "samples", 0),
        .batch_size = count_field(L, "batch_size", 1),
        .seed = s->seed,
        .relative = nd_flag_field(L, 3, "relative"),
        .hessian_price = nd_number_field(L, 3, "hessian_price", 0),
        .yields_at_bounds = nd_flag_field(L, 3, "yields_at_bounds"),
        .scaled = nd_flag_field(L, 3, "scaled"),
        .measured = nd_flag_field(L, 3, "measured"),
        .log_leash = nd_number_field(L, 3, "log_leash", 0),
        .bracket = {nd_number_field(L, 3, "left", NAN), nd_number_field(L, 3, "right", NAN)},
        .constraints = s->restriction ? &s->restriction->constraints : NULL,
        .cautious = nd_flag_field(L, 3, "cautious"),
        .hooks = nd_session_hooks(L, s),
    };
    size_t rows = s->rows ? s->rows : 1;
    nd_evaluator f = nd_evaluator_of(s, nd_flag_field(L, 3, "precise") ? ND_PRECISE : ND_FOR_SEARCH);
    s->is_verified = false;
    push_status(L, s, nd_drive(&f, method, &settings, &s->point));
    lua_pushinteger(L, s->rows > rows ? (lua_Integer)(s->rows - rows) : 0);
    return 2;
}

/* session:spend() -> whether the budget had one more evaluation, for a call that Lua makes itself */
static int l_spend(lua_State *L)
{
    lua_pushboolean(L, nd_spend(&nd_enter(L)->budget));
    return 1;
}

const luaL_Reg nd_session_search_methods[] = {
    {"value", l_value}, {"record", l_record}, {"has_guessed", l_has_guessed},   {"status", l_status},
    {"blame", l_blame}, {"cost", l_cost},     {"squares", l_squares},           {"run", l_run},
    {"spend", l_spend}, {"forget", l_forget}, {"use_gradient", l_use_gradient}, {NULL, NULL}};
