#include "bind/session.h"

#include <stdlib.h>

#include "base/threads.h"
#include "bind/interrupt.h"
#include "bind/restriction.h"

static const char CLASS[] = "nadir.session";
static const double DEFAULT_TOLERANCE = 1e-6;
/* A marginal likelihood is level, and then all rounding, where a variance is tiny. No step should leap there. */
static const double STRIDE_OF_VARIANCES = 1.5;

nd_session *nd_check_session(lua_State *L, int index)
{
    nd_session *s = nd_test_tagged(L, index, sizeof *s, CLASS);
    if (!s || !s->open)
        nd_fail(L, "this solve has ended");
    return s;
}

nd_session *nd_enter(lua_State *L)
{
    nd_session *s = nd_check_session(L, 1);
    luaL_checkstack(L, 20, NULL);
    s->objective.L = L, s->objective.is_guest = false;
    if (s->restriction) {
        lua_getiuservalue(L, 1, ND_GUEST);
        nd_objective *guest = &nd_check_session(L, -1)->objective;
        guest->L = L, guest->is_guest = true;
        lua_pop(L, 1);
    }
    return s;
}

void nd_leave(lua_State *L, nd_session *s)
{
    if (s->budget.stop == ND_NO_MEMORY)
        nd_fail_for_memory(L);
    if (s->budget.stop == ND_FUNCTION_FAILED) {
        lua_getiuservalue(L, 1, ND_ERROR);
        lua_error(L);
    }
}

nd_evaluator nd_evaluator_of(nd_session *s, nd_accuracy accuracy)
{
    nd_chart *chart = nd_chart_of(s);
    return (nd_evaluator){chart ? nd_chart_function(chart) : nd_transformed(&s->transform),
                          &s->problem,
                          &s->budget,
                          &s->steps,
                          &s->hessians,
                          accuracy,
                          ND_SPARSE_IF_ANY};
}

void nd_locate(nd_session *s, const nd_point *point)
{
    nd_point whole;
    if (nd_chart_of(s)) {
        whole = nd_whole_point(s->restriction, point);
        point = &whole;
    }
    if (s->transform.identity) {
        s->theta = point->x;
        s->slope = point->gradient;
        return;
    }
    nd_to_parameters(&s->transform, point->x, s->theta);
    nd_gradient_in_parameters(&s->transform, s->theta, point->gradient, s->slope);
}

static int l_close(lua_State *L)
{
    nd_session *s = luaL_checkudata(L, 1, CLASS);
    if (s->open) {
        s->open = false;
        nd_release_interrupts();
        if (s->restriction) {
            nd_close_restriction(s->restriction);
            nd_push_function(L, l_close, 0);
            lua_getiuservalue(L, 1, ND_GUEST);
            lua_call(L, 1, 0);
        }
        nd_scratch_free(&s->steps.scratch);
        nd_scratch_free(&s->hessians.scratch);
        nd_transform_free(&s->transform);
        const nd_store *store = s->objective.model.store;
        nd_recording *recording = s->objective.model.recording;
        /* It may remember the results of an inner solve that was cut short. */
        if (recording && (s->budget.stop == ND_INTERRUPTED || s->budget.stop == ND_MAX_TIME))
            recording->is_checked = false;
        bool is_new = store && store->kind != ND_OF_TWINS && recording && !recording->is_reused;
        nd_model_free(&s->objective.model);
        /* The collector cannot see what a store holds. */
        nd_context_of(L)->uncollected += is_new && store->count > 0 ? store->kept[store->count - 1]->bytes : 0;
        nd_scratch_free(&s->scratch);
        free(s->history);
        /* Its finaliser would keep all that it reaches alive for one more cycle. */
        for (int slot = ND_FUNCTION; slot <= ND_SLOTS; slot++) {
            lua_pushnil(L);
            lua_setiuservalue(L, 1, slot);
        }
    }
    return 0;
}

static void *take(lua_State *L, nd_session *s, size_t count, size_t size)
{
    void *memory = nd_scratch_take(&s->scratch, count, size);
    if (!memory)
        nd_fail_for_memory(L);
    return memory;
}

/* `blocks` lists a domain and a size in turn. */
static void read_blocks(lua_State *L, nd_session *s)
{
    lua_getfield(L, 1, "blocks");
    size_t count = (size_t)luaL_len(L, -1) / 2;
    nd_block *blocks = take(L, s, count, sizeof *blocks);
    for (size_t k = 0; k < count; k++) {
        static const char *const domains[] = {"free",    "positive",   "probability", "simplex",
                                              "ordered", "covariance", NULL};
        lua_geti(L, -1, 2 * (lua_Integer)k + 1);
        lua_geti(L, -2, 2 * (lua_Integer)k + 2);
        blocks[k] = (nd_block){(nd_domain)luaL_checkoption(L, -2, NULL, domains), nd_check_count(L, -1, "a size")};
        luaL_argcheck(L, blocks[k].size > 0, 1, "empty block");
        lua_pop(L, 2);
    }
    lua_pop(L, 1);
    if (!nd_transform_init(&s->transform, nd_model_function(&s->objective.model), blocks, count))
        nd_fail_for_memory(L);
}

/* A field in the user's parameters as search variables, or NULL. Open domains have no bounds: they get `instead`. */
static double *read_variables(lua_State *L, nd_session *s, const char *key, double instead)
{
    double *z = NULL;
    if (lua_getfield(L, 1, key) != LUA_TNIL) {
        const nd_array *theta = nd_check_data(L, -1, "a solve inside the function");
        luaL_argcheck(L, nd_entries(theta) == s->transform.parameters, 1, key);
        z = take(L, s, s->transform.variables, sizeof *z);
        nd_to_variables(&s->transform, nd_values(theta), z);
        if (!isnan(instead))
            nd_fill_open_domains(&s->transform, instead, z);
    }
    lua_pop(L, 1);
    return z;
}

static void mark_logarithmic(lua_State *L, nd_session *s)
{
    bool *flag = take(L, s, s->transform.variables, sizeof *flag);
    s->problem.logarithmic = flag;
    nd_mark_logarithmic(&s->transform, flag);
    s->theta = take(L, s, s->transform.parameters, sizeof(double));
    s->slope = take(L, s, s->transform.parameters, sizeof(double));
}

static void read_problem(lua_State *L, nd_session *s)
{
    nd_problem *problem = &s->problem;
    size_t n = s->transform.variables;
    *problem = (nd_problem){.n = n, .tolerance = nd_number_field(L, 1, "tolerance", DEFAULT_TOLERANCE)};
    if (!s->transform.identity)
        mark_logarithmic(L, s);
    problem->log_stride = s->objective.model.source.has_rounding ? STRIDE_OF_VARIANCES : 0;
    problem->start = read_variables(L, s, "start", NAN);
    problem->lower = read_variables(L, s, "lower", -INFINITY);
    problem->upper = read_variables(L, s, "upper", INFINITY);
    luaL_argcheck(L, problem->start && !problem->lower == !problem->upper, 1, "start and bounds");
    const double *at = read_variables(L, s, "at", NAN);
    s->point = (nd_point){.x = take(L, s, n, sizeof(double)), .gradient = take(L, s, n, sizeof(double)), .value = NAN};
    nd_copy(n, at ? at : problem->start, s->point.x);
    nd_fill(n, NAN, s->point.gradient);
}

static nd_budget read_budget(lua_State *L)
{
    double seconds = nd_number_field(L, 1, "max_time", INFINITY);
    return (nd_budget){
        .max_evaluations = (size_t)nd_clamp(nd_number_field(L, 1, "max_evaluations", INFINITY), 0, 0x1p62),
        .deadline = isfinite(seconds) ? nd_clock() + seconds : INFINITY,
        .interrupted = &nd_interrupted,
        .first_value = NAN,
    };
}

/* core.session(settings) */
static int l_session(lua_State *L)
{
    static const char *const slots[] = {NULL,   "f",           "gradient", "hessian", "jacobian", "rounding", "watch",
                                        "rate", "select_rows", "store",    "shape",   "data",     "with_copy"};
    luaL_checktype(L, 1, LUA_TTABLE);
    lua_settop(L, 1);
    nd_session *s = lua_newuserdatauv(L, sizeof *s, ND_SLOTS);
    *s = (nd_session){.tag = CLASS, .open = true};
    luaL_setmetatable(L, CLASS);
    nd_catch_interrupts();
    for (int slot = ND_FUNCTION; slot <= ND_WITH_COPY; slot++) {
        lua_getfield(L, 1, slots[slot]);
        lua_setiuservalue(L, 2, slot);
    }
    read_blocks(L, s);
    nd_objective_init(L, &s->objective, s->transform.parameters, nd_flag_field(L, 1, "residuals"));
    read_problem(L, s);
    s->budget = read_budget(L);
    s->seed = (uint64_t)nd_clamp(nd_number_field(L, 1, "seed", 0), 0, 0x1p53);
    s->begins_with_newton = nd_flag_field(L, 1, "begins_with_newton");
    s->keep_path = nd_flag_field(L, 1, "keep_path");
    s->watch_interval = nd_number_field(L, 1, "watch_interval", 0);
    s->next_watch = s->watch_interval > 0 ? nd_clock() + 1 : 0;
    return 1;
}

/* session:state() -> parameters, value, gradient, iterations, evaluations, differenced, reason */
static int l_state(lua_State *L)
{
    nd_session *s = nd_enter(L);
    nd_locate(s, &s->point);
    nd_push_array_of(L, s->transform.parameters, 1, false, s->theta);
    lua_pushnumber(L, s->point.value);
    nd_push_array_of(L, s->transform.parameters, 1, false, s->slope);
    lua_pushinteger(L, s->rows > 0 ? (lua_Integer)s->rows - 1 : 0);
    lua_pushinteger(L, (lua_Integer)s->budget.evaluations);
    lua_pushboolean(L, s->point.differenced);
    lua_pushstring(L, s->objective.model.reason[0] ? s->objective.model.reason : NULL);
    return 7;
}

/* session:progress() -> the value and the evaluations of session:state */
static int l_progress(lua_State *L)
{
    const nd_session *s = nd_enter(L);
    lua_pushnumber(L, s->point.value);
    lua_pushinteger(L, (lua_Integer)s->budget.evaluations);
    return 2;
}

/* session:time_left() -> seconds */
static int l_time_left(lua_State *L)
{
    lua_pushnumber(L, nd_enter(L)->budget.deadline - nd_clock());
    return 1;
}

/* session:save() -> the point, its gradient and its value in one array, for session:restore */
static int l_save(lua_State *L)
{
    const nd_session *s = nd_enter(L);
    size_t n = s->problem.n;
    double *saved = nd_values(nd_new_array(L, 2 * n + 1, 1, false));
    nd_copy_point(n, &s->point, &(nd_point){.x = saved, .gradient = saved + n});
    saved[2 * n] = s->point.value;
    return 1;
}

static int l_restore(lua_State *L)
{
    nd_session *s = nd_enter(L);
    size_t n = s->problem.n;
    const nd_array *saved = nd_check_array(L, 2, "restore");
    luaL_argcheck(L, nd_entries(saved) == 2 * n + 1, 2, "not a saved point");
    nd_copy_point(n, &(nd_point){nd_values(saved), nd_values(saved) + n, nd_values(saved)[2 * n], s->point.differenced},
                  &s->point);
    s->is_verified = false;
    return 0;
}

/* session:move(parameters) */
static int l_move(lua_State *L)
{
    nd_session *s = nd_enter(L);
    const nd_array *theta = nd_check_data(L, 2, "a solve inside the function");
    luaL_argcheck(L, nd_entries(theta) == s->transform.parameters && !nd_chart_of(s), 2, "wrong length");
    nd_to_variables(&s->transform, nd_values(theta), s->point.x);
    nd_clip(&s->problem, s->point.x);
    s->point.value = NAN;
    s->is_verified = false;
    return 0;
}

/* session:pin(variables, flags): moves there, and holds those with a flag until the next call. Without any, frees all.
 */
static int l_pin(lua_State *L)
{
    nd_session *s = nd_enter(L);
    size_t n = s->problem.n;
    luaL_argcheck(L, !s->restriction, 1, "under constraints");
    if (s->pinned_bounds)
        s->problem = s->unpinned;
    s->hessians.known = s->is_verified = false;
    if (lua_isnoneornil(L, 2))
        return 0;
    const nd_array *z = nd_check_data(L, 2, "pin"), *flags = nd_check_data(L, 3, "pin");
    luaL_argcheck(L, nd_entries(z) == n && nd_entries(flags) == n, 2, "wrong length");
    s->unpinned = s->problem;
    double *bounds = s->pinned_bounds = s->pinned_bounds ? s->pinned_bounds : take(L, s, 2 * n, sizeof(double));
    for (size_t i = 0; i < n; i++) {
        bounds[i] = nd_values(flags)[i] != 0 ? nd_values(z)[i] : nd_lower_of(&s->problem, i);
        bounds[n + i] = nd_values(flags)[i] != 0 ? nd_values(z)[i] : nd_upper_of(&s->problem, i);
    }
    s->problem.lower = bounds, s->problem.upper = bounds + n;
    nd_copy(n, nd_values(z), s->point.x);
    nd_clip(&s->problem, s->point.x);
    s->point.value = NAN;
    return 0;
}

/* session:history() -> a matrix with a column for each iteration */
static int l_history(lua_State *L)
{
    const nd_session *s = nd_enter(L);
    nd_push_array_of(L, ND_HISTORY_FIELDS + (s->keep_path ? s->transform.parameters : 0), s->rows, true, s->history);
    return 1;
}

/* session:lift_deadline(): a search that has converged in time gets its standard errors. */
static int l_lift_deadline(lua_State *L)
{
    nd_enter(L)->budget.deadline = INFINITY;
    return 0;
}

/* core.in_solve() -> whether a solver is calling the user's function, and whether it is recording that */
static int l_in_solve(lua_State *L)
{
    lua_pushboolean(L, nd_context_of(L)->calls > 0);
    lua_pushboolean(L, nd_context_of(L)->open != NULL);
    return 2;
}

/* core.as_in_solve(f, ...) -> f's results, for which a point outside a domain is NaN and no error */
static int l_as_in_solve(lua_State *L)
{
    nd_context *context = nd_context_of(L);
    luaL_checkany(L, 1);
    context->calls++;
    bool done = lua_pcall(L, lua_gettop(L) - 1, LUA_MULTRET, 0) == LUA_OK;
    context->calls--;
    return done ? lua_gettop(L) : lua_error(L);
}

void nd_open_session(lua_State *L)
{
    static const luaL_Reg methods[] = {{"__gc", l_close},
                                       {"__close", l_close},
                                       {"state", l_state},
                                       {"progress", l_progress},
                                       {"time_left", l_time_left},
                                       {"save", l_save},
                                       {"restore", l_restore},
                                       {"move", l_move},
                                       {"pin", l_pin},
                                       {"history", l_history},
                                       {"lift_deadline", l_lift_deadline},
                                       {NULL, NULL}};
    static const luaL_Reg functions[] = {
        {"session", l_session}, {"in_solve", l_in_solve}, {"as_in_solve", l_as_in_solve}, {NULL, NULL}};
    nd_new_class(L, CLASS, methods);
    luaL_getmetatable(L, CLASS);
    nd_add_functions(L, nd_session_search_methods);
    nd_add_functions(L, nd_session_verdict_methods);
    nd_add_functions(L, nd_session_derivative_methods);
    nd_add_functions(L, nd_session_sparse_methods);
    nd_add_functions(L, nd_session_constraint_methods);
    lua_pop(L, 1);
    nd_add_functions(L, functions);
}
