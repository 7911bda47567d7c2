/* An ODE: on plain numbers, with its rates recorded or called; and as a node of a recording.
 * Its `problem` is a table of y0, t0, times, event_times, rates(t, y), change(event, y), and the settings. */
#include "base/halt.h"
#include "bind/callback.h"
#include "bind/interrupt.h"
#include "bind/tracing.h"
#include "inner/dynamics.h"
#include "inner/nodes.h"
#include "linalg/vector.h"

/* Recorded rates are compared with a plain call at each of so many first steps, then at one in so many, and
 * after each flip. */
enum { CHECKED_STEPS = 8, STEPS_BETWEEN_CHECKS = 8 };

/* Both functions take these, of which the traced ones may be absent in a plain solve. Fields are pushed after them. */
enum { PROBLEM = 1, TIME, STATE, TRACED_RATES, IS_KNOWN, TRACED_CHANGES, ANSWER };
enum { Y0 = ANSWER + 1, T0, TIMES, EVENT_TIMES, RATES, CHANGE };

static nd_ode_settings push_fields(lua_State *L)
{
    static const char *const FIELDS[] = {"y0", "t0", "times", "event_times", "rates", "change"};
    luaL_checktype(L, PROBLEM, LUA_TTABLE);
    lua_settop(L, ANSWER);
    luaL_checkstack(L, 2 * LUA_MINSTACK, NULL);
    for (size_t k = 0; k < sizeof FIELDS / sizeof *FIELDS; k++)
        lua_getfield(L, PROBLEM, FIELDS[k]);
    return (nd_ode_settings){nd_number_field(L, PROBLEM, "tolerance", NAN), nd_number_field(L, PROBLEM, "max_step", 0),
                             (size_t)nd_clamp(nd_number_field(L, PROBLEM, "max_steps", 0), 0, 0x1p62)};
}

static nd_traced_ode check_traced_rates(lua_State *L, size_t states)
{
    nd_traced_ode ode = {.t = nd_check_argument(L, TIME), .y = nd_check_argument(L, STATE)};
    const nd_graph *graph = nd_active_graph(L);
    luaL_argcheck(L, ode.t < ode.y && nd_size_of(graph, ode.t) == 1 && nd_size_of(graph, ode.y) == states, STATE,
                  "not t and y");
    ode.rates = nd_check_column(L, TRACED_RATES, states);
    ode.is_known = nd_check_column(L, IS_KNOWN, 1);
    return ode;
}

typedef struct {
    nd_callback callback;
    nd_motion *motion; /* or NULL, where the rates are called */
    size_t states, times;
    double *solution, *called_rates;
    bool differs;
} plain_solve;

static void call_rates(void *context, double t, const double *y, double *out)
{
    plain_solve *s = context;
    nd_call_back(&s->callback, RATES, &t, y, s->states, out);
}

static nd_fault begin(void *context, double t, double *y)
{
    plain_solve *s = context;
    return s->motion ? nd_settle(s->motion, t, y) : ND_FAULT_NONE;
}

static nd_fault change(void *context, size_t event, double t, double *y)
{
    plain_solve *s = context;
    return nd_call_back(&s->callback, CHANGE, &(double){(double)event + 1}, y, s->states, y) ? begin(s, t, y)
                                                                                             : ND_FAULT_GAVE_UP;
}

static nd_fault output(void *context, size_t time, double t, const double *y)
{
    (void)t;
    plain_solve *s = context;
    for (size_t i = 0; i < s->states; i++)
        s->solution[time + i * s->times] = y[i];
    return ND_FAULT_NONE;
}

static nd_fault compare_rates(void *context, const nd_ode_step *step)
{
    plain_solve *s = context;
    if (!step->follows_flip && step->count >= CHECKED_STEPS && step->count % STEPS_BETWEEN_CHECKS != 0)
        return ND_FAULT_NONE;
    call_rates(s, step->t, step->y, s->called_rates);
    for (size_t i = 0; i < s->states; i++)
        s->differs |= !(fabs(s->called_rates[i] - step->rates[i]) <= step->negligible[i]);
    return s->differs ? ND_FAULT_UNDEFINED : ND_FAULT_NONE;
}

static nd_ode_end solve_recorded(plain_solve *s, nd_graph *graph, nd_traced_ode ode, nd_ode_course course,
                                 double tolerance, double *y)
{
    nd_dynamics dynamics = {0};
    nd_motion motion = {0};
    nd_traced traced = {(nd_id[]){ode.t, ode.y}, 2, (nd_id[]){ode.rates, ode.is_known}, ND_RATE_RESULTS, 0};
    nd_plain_operands operands;
    bool is_ready = nd_close_plainly(graph, traced, &dynamics.closure, &operands);
    nd_ode_end end = {ND_FAULT_GAVE_UP, course.start};
    s->motion = &motion;
    course.visit = compare_rates;
    if (is_ready && nd_prepare_dynamics(&dynamics, 0) &&
        nd_open_motion(&motion, &dynamics, operands.views, 0, tolerance))
        end = nd_solve_ode(&motion.system, &course, y);
    end.fault = motion.has_failed ? ND_FAULT_GAVE_UP : end.fault;
    s->motion = NULL;
    nd_close_motion(&motion);
    nd_dynamics_free(&dynamics);
    nd_plain_operands_free(&operands);
    return end;
}

static const nd_array *check_vector(lua_State *L, int index)
{
    const nd_array *array = nd_check_data(L, index, "nd.ode");
    luaL_argcheck(L, array->columns == 1, PROBLEM, "expected a vector");
    return nd_push_twin(L, array);
}

/* core.solve_ode(problem, t, y, rates, is_known) -> each state at all the times, and any fault with its t and y.
 * The fault "differs" says that the traced rates are not those of a plain call. */
static int l_solve_ode(lua_State *L)
{
    nd_ode_settings settings = push_fields(L);
    const nd_array *y0 = check_vector(L, Y0), *times = check_vector(L, TIMES), *events = check_vector(L, EVENT_TIMES);
    size_t n = y0->rows;
    luaL_argcheck(L, n > 0, PROBLEM, "no states");
    bool is_traced = !lua_isnil(L, TIME);
    nd_traced_ode traced = is_traced ? check_traced_rates(L, n) : (nd_traced_ode){0};
    nd_graph *graph = is_traced ? nd_active_graph(L) : NULL;
    plain_solve s = {
        {L, false}, .states = n, .times = times->rows, .called_rates = nd_values(nd_new_array(L, n, 1, false))};
    nd_ode_course course = {nd_check_plain_number(L, T0, "nd.ode"),
                            nd_values(times),
                            nd_values(events),
                            times->rows,
                            events->rows,
                            settings.longest_step,
                            settings.most_steps,
                            &s,
                            begin,
                            change,
                            output,
                            NULL};
    double *y = nd_values(nd_push_array_of(L, n, 1, false, nd_values(y0)));
    int state = lua_gettop(L);
    s.solution = nd_values(nd_new_array(L, n * s.times, 1, false));

    nd_halt halt = {&nd_interrupted, .deadline = INFINITY};
    nd_catch_interrupts();
    nd_begin_halt(&halt);
    nd_ode_system called = {n, 1, &settings.tolerance, &s, .rates = call_rates};
    nd_ode_end end = is_traced ? solve_recorded(&s, graph, traced, course, settings.tolerance, y)
                               : nd_solve_ode(&called, &course, y);
    bool is_interrupted = nd_interrupted;
    nd_end_halt(&halt);
    nd_release_interrupts();

    nd_fill(end.fault ? n * s.times : 0, NAN, s.solution);
    if (is_interrupted || (s.differs && !s.callback.has_failed))
        lua_pushstring(L, is_interrupted ? "interrupted" : "differs");
    else
        nd_push_fault(&s.callback, end.fault);
    lua_pushnumber(L, end.t);
    lua_pushvalue(L, state);
    return 4;
}

/* core.record_ode(problem, t, y, rates, is_known, changes, answer) -> the answer, as recorded */
static int l_record_ode(lua_State *L)
{
    nd_ode_settings settings = push_fields(L);
    size_t n = nd_check_array(L, Y0, "nd.ode")->rows, events = nd_check_array(L, EVENT_TIMES, "nd.ode")->rows;
    nd_traced_ode ode = check_traced_rates(L, n);
    ode.initial = nd_check_column(L, Y0, n);
    ode.start = nd_check_column(L, T0, 1);
    ode.times = nd_check_column(L, TIMES, nd_check_array(L, TIMES, "nd.ode")->rows);
    ode.event_times = nd_check_column(L, EVENT_TIMES, events);
    nd_id *changes = lua_newuserdatauv(L, events * sizeof *changes, 0);
    for (size_t k = 0; k < events; k++) {
        lua_geti(L, TRACED_CHANGES, (lua_Integer)k + 1);
        changes[k] = nd_check_column(L, lua_gettop(L), n);
        lua_pop(L, 1);
    }
    ode.changes = changes;
    return nd_push_solved(L, ANSWER, nd_trajectory(nd_active_graph(L), &ode, settings));
}

void nd_open_ode(lua_State *L)
{
    nd_add_functions(L, (const luaL_Reg[]){{"record_ode", l_record_ode}, {NULL, NULL}});
    nd_add_calling_function(L, "solve_ode", l_solve_ode);
}
