/* What the driver calls back: the history, and the user's watcher, schedule and minibatches. */
#include "base/threads.h"
#include "bind/interrupt.h"
#include "bind/session.h"

static void run_hook(nd_session *s, nd_lua_task *task, void *data)
{
    if (!s->budget.stop && !nd_protect(&s->objective, task, data))
        s->budget.stop = nd_interrupted ? ND_INTERRUPTED : ND_FUNCTION_FAILED;
}

static size_t row_width(const nd_session *s)
{
    return ND_HISTORY_FIELDS + (s->keep_path ? s->transform.parameters : 0);
}

/* watch(iteration, row) -> true to stop */
static void call_watcher(lua_State *L, void *session)
{
    nd_session *s = session;
    lua_getiuservalue(L, 1, ND_WATCH);
    lua_pushinteger(L, (lua_Integer)s->rows - 1);
    nd_push_array_of(L, row_width(s), 1, false, s->history + (s->rows - 1) * row_width(s));
    lua_call(L, 2, 1);
    if (lua_toboolean(L, -1))
        s->budget.stop = ND_STOPPED;
}

static void observe(void *session, const nd_run *run)
{
    nd_session *s = session;
    size_t width = row_width(s), parameters = s->transform.parameters;
    if (run->iteration == 0 && s->rows > 0)
        return;
    if (!nd_reserve(&s->history, &s->capacity, (s->rows + 1) * width, sizeof *s->history)) {
        s->budget.stop = ND_NO_MEMORY;
        return;
    }
    nd_locate(s, &run->point);
    double *row = s->history + s->rows++ * width;
    const double fields[ND_HISTORY_FIELDS] = {run->point.value, nd_norm(parameters, s->slope), run->step_size,
                                              run->step_norm, (double)s->budget.evaluations};
    nd_copy(ND_HISTORY_FIELDS, fields, row);
    nd_copy(width - ND_HISTORY_FIELDS, s->theta, row + ND_HISTORY_FIELDS);
    if (s->keep_path && s->rows > 1 && !s->transform.identity) {
        nd_step(parameters, s->theta, -1, row + ND_HISTORY_FIELDS - width, s->slope);
        row[3] = nd_norm(parameters, s->slope);
    }
    if (s->watch_interval > 0 && nd_clock() < s->next_watch)
        return;
    s->next_watch = s->watch_interval > 0 ? nd_clock() + s->watch_interval : 0;
    if (s->watched)
        run_hook(s, call_watcher, s);
}

/* Takes the step's number, and leaves the rate in its place. */
static void call_schedule(lua_State *L, void *number)
{
    lua_getiuservalue(L, 1, ND_RATE);
    lua_pushinteger(L, (lua_Integer) * (double *)number);
    lua_call(L, 1, 1);
    *(double *)number = nd_check_plain_number(L, -1, "learning_rate");
}

static double rate(void *session, size_t step)
{
    double number = (double)step;
    run_hook(session, call_schedule, &number);
    return number;
}

typedef struct {
    const size_t *rows;
    size_t count;
} batch;

static void call_selector(lua_State *L, void *data)
{
    const batch *b = data;
    lua_getiuservalue(L, 1, ND_SELECT_ROWS);
    lua_createtable(L, b->rows ? (int)b->count : 0, 0);
    for (size_t i = 0; b->rows && i < b->count; i++) {
        lua_pushinteger(L, (lua_Integer)b->rows[i] + 1);
        lua_rawseti(L, -2, (lua_Integer)i + 1);
    }
    lua_call(L, 1, 0);
}

static void select_rows(void *session, const size_t *rows, size_t count)
{
    nd_session *s = session;
    s->objective.model.stale = true;
    s->hessians.known = false;
    run_hook(s, call_selector, &(batch){rows, count});
}

nd_hooks nd_session_hooks(lua_State *L, nd_session *s)
{
    bool scheduled = lua_getiuservalue(L, 1, ND_RATE) != LUA_TNIL;
    s->watched = lua_getiuservalue(L, 1, ND_WATCH) != LUA_TNIL;
    lua_pop(L, 2);
    return (nd_hooks){s, observe, scheduled ? rate : NULL, select_rows};
}
