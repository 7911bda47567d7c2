/* Integrals and roots: by plain calls, and as nodes of a recording. */
#include "bind/callback.h"
#include "bind/tracing.h"
#include "calculus/panel.h"
#include "inner/breaks.h"
#include "inner/nodes.h"
#include "linalg/vector.h"

enum { FUNCTION = 1, LOWER, UPPER, TOLERANCE };

typedef struct {
    nd_callback callback;
    size_t rows; /* 0 for a number */
} caller;

static bool call(void *context, const double *x, double *values)
{
    caller *c = context;
    return nd_call_back(&c->callback, FUNCTION, NULL, x, c->rows, values);
}

/* Of (f, a, b), with two numbers or two vectors. */
typedef struct {
    nd_value a, b, answers;
    size_t rows;
    caller caller;
} plain_rows;

static plain_rows check_rows(lua_State *L)
{
    plain_rows p = {.a = nd_check_value(L, LOWER, "a limit"), .b = nd_check_value(L, UPPER, "a limit")};
    nd_view lower = nd_view_of(&p.a), upper = nd_view_of(&p.b);
    luaL_argcheck(L, lower.rows > 0 && lower.rows == upper.rows && lower.columns * upper.columns == 1, UPPER,
                  "unequal limits");
    p.rows = lower.rows;
    p.answers.array = p.a.array ? nd_new_array(L, p.rows, 1, false) : NULL;
    p.caller = (caller){{L, false}, p.a.array ? p.rows : 0};
    return p;
}

static double *values_of(nd_value *value)
{
    return nd_view_of(value).values;
}

/* The answers in the limits' form, the calls, and any fault, its row and x. An array of them is on top of the stack. */
static int push_report(lua_State *L, const plain_rows *p, nd_rows_report report)
{
    nd_push_fault(&p->caller.callback, report.fault);
    if (!p->answers.array) {
        lua_pushnumber(L, p->answers.number);
        lua_insert(L, -2);
    }
    lua_pushinteger(L, (lua_Integer)report.calls);
    lua_insert(L, -2);
    lua_pushinteger(L, (lua_Integer)report.row + 1);
    lua_pushnumber(L, report.x);
    return 5;
}

static nd_rows_report integrate(plain_rows *p, nd_rows_function f, double tolerance, const nd_partition *partitions)
{
    return nd_integrate(&f, (nd_quadrature){.tolerance = tolerance, .partitions = partitions}, values_of(&p->a),
                        values_of(&p->b), values_of(&p->answers));
}

/* core.integrate(f, a, b, tolerance) */
static int l_integrate(lua_State *L)
{
    double tolerance = luaL_checknumber(L, TOLERANCE);
    plain_rows p = check_rows(L);
    return push_report(L, &p, integrate(&p, (nd_rows_function){p.rows, call, &p.caller}, tolerance, NULL));
}

/* Runs a recording of the function, and compares it with a plain call at one node of each panel. */
typedef struct {
    plain_rows *plain;
    nd_program program;
    double *called, *sizes; /* by row */
    size_t calls;
    bool differs;
} checked_replay;

static bool replay(void *context, const double *x, double *values)
{
    /* A node at no round share of the way; and the agreement that is asked, of the largest value before it. */
    enum { CHECKED_NODE = 13 };
    static const double SAME_VALUE = 1e-11;
    checked_replay *r = context;
    size_t rows = r->plain->rows, node = r->calls++ % ND_PANEL_NODES;
    nd_program_set(&r->program, 0, x);
    if (!nd_program_run(&r->program, ND_WITH_DIRECTION))
        return false;
    for (size_t i = 0; i < rows; i++) {
        values[i] = r->program.output[0][i];
        r->sizes[i] = nd_max(node > 0 ? r->sizes[i] : 0, fabs(values[i]));
    }
    if (node != CHECKED_NODE)
        return true;
    if (!call(&r->plain->caller, x, r->called))
        return false;
    for (size_t i = 0; i < rows; i++)
        r->differs |= isfinite(values[i]) && !(fabs(r->called[i] - values[i]) <= SAME_VALUE * r->sizes[i]);
    return !r->differs;
}

static bool is_cut(const nd_breaks *breaks)
{
    for (size_t i = 0; breaks->partitions && i < breaks->rows; i++)
        if (breaks->partitions[i].count > 1)
            return true;
    return false;
}

/* core.integrate_pieces(f, a, b, tolerance, x, traced) -> as core.integrate; or nothing, where what was traced on the
 * stand-in has no break in the range. Where its replay fails or is wrong, f itself is integrated on the same pieces. */
static int l_integrate_pieces(lua_State *L)
{
    enum { X = TOLERANCE + 1, TRACED_ON_X };
    double tolerance = luaL_checknumber(L, TOLERANCE);
    nd_id x = nd_check_argument(L, X);
    nd_graph *graph = nd_active_graph(L);
    size_t rows = nd_size_of(graph, x);
    nd_id f = nd_check_column(L, TRACED_ON_X, rows);
    double *room = nd_values(nd_new_array(L, rows, 2, true));
    plain_rows p = check_rows(L);
    luaL_argcheck(L, p.rows == rows, X, "unlike the limits");

    nd_closure closure;
    nd_plain_operands operands;
    nd_breaks breaks = {0};
    checked_replay r = {&p, .called = room, .sizes = room + rows};
    bool has_pieces =
        nd_close_plainly(graph, (nd_traced){&x, 1, &f, 1, 0}, &closure, &operands) && nd_open_breaks(&breaks, &closure);
    nd_feed_breaks(&breaks, 1, operands.views, closure.operands);
    has_pieces = has_pieces && nd_find_breaks(&breaks, values_of(&p.a), values_of(&p.b)) && is_cut(&breaks);
    nd_rows_report report = {.fault = ND_FAULT_GAVE_UP};
    if (has_pieces && nd_program_compile(&r.program, &closure.body, closure.results, 1)) {
        nd_feed(&closure, &r.program, operands.views);
        report = integrate(&p, (nd_rows_function){rows, replay, &r}, tolerance, breaks.partitions);
    }
    if (has_pieces && report.fault)
        report = integrate(&p, (nd_rows_function){rows, call, &p.caller}, tolerance, breaks.partitions);
    nd_program_free(&r.program);
    nd_close_breaks(&breaks);
    nd_plain_operands_free(&operands);
    nd_closure_free(&closure);
    return has_pieces ? push_report(L, &p, report) : 0;
}

/* core.find_roots(f, a, b) */
static int l_find_roots(lua_State *L)
{
    plain_rows p = check_rows(L);
    nd_rows_function f = {p.rows, call, &p.caller};
    return push_report(L, &p, nd_find_roots(&f, values_of(&p.a), values_of(&p.b), values_of(&p.answers)));
}

/* The functions below begin with (answer, x, f): the plain answer, the stand-in, and what was traced on it. */
enum { ANSWER = 1, ARGUMENT, TRACED, FURTHER };

typedef struct {
    nd_graph *graph;
    nd_id x, f, a, b;
} between;

static between check_between(lua_State *L)
{
    between p = {nd_active_graph(L), .x = nd_check_argument(L, ARGUMENT)};
    size_t rows = nd_size_of(p.graph, p.x);
    p.f = nd_check_column(L, TRACED, rows);
    p.a = nd_check_column(L, FURTHER, rows);
    p.b = nd_check_column(L, FURTHER + 1, rows);
    return p;
}

/* core.record_integral(answer, x, f, a, b, tolerance) */
static int l_record_integral(lua_State *L)
{
    between p = check_between(L);
    return nd_push_solved(L, ANSWER, nd_integral(p.graph, p.x, p.f, p.a, p.b, luaL_checknumber(L, FURTHER + 2)));
}

/* core.record_roots(answer, x, f, a, b) */
static int l_record_roots(lua_State *L)
{
    between p = check_between(L);
    return nd_push_solved(L, ANSWER, nd_bracketed_root(p.graph, p.x, p.f, p.a, p.b));
}

static const double *check_numbers(lua_State *L, int index, size_t count)
{
    const nd_array *array = nd_check_data(L, index, "an inner solve");
    luaL_argcheck(L, nd_entries(array) == count, index, "of the wrong length");
    return nd_values(array);
}

/* core.record_solution(answer, x, f, lower, upper, held, sizes), as in continuation.h. A number f is minimised. */
static int l_record_solution(lua_State *L)
{
    nd_graph *graph = nd_active_graph(L);
    nd_id x = nd_check_argument(L, ARGUMENT);
    size_t n = nd_size_of(graph, x);
    nd_known_root known = {.n = n,
                           .is_minimum = !nd_check_value(L, TRACED, "an inner solve").array,
                           .x = check_numbers(L, ANSWER, n),
                           .lower = check_numbers(L, FURTHER, n),
                           .upper = check_numbers(L, FURTHER + 1, n),
                           .held = check_numbers(L, FURTHER + 2, n),
                           .sizes = check_numbers(L, FURTHER + 3, n)};
    nd_id f = nd_check_column(L, TRACED, known.is_minimum ? 1 : n);
    return nd_push_solved(L, ANSWER, nd_continued_root(graph, x, f, &known));
}

void nd_open_inner(lua_State *L)
{
    static const luaL_Reg functions[] = {{"record_integral", l_record_integral},
                                         {"record_roots", l_record_roots},
                                         {"record_solution", l_record_solution},
                                         {NULL, NULL}};
    nd_add_functions(L, functions);
    nd_add_calling_function(L, "integrate", l_integrate);
    nd_add_calling_function(L, "integrate_pieces", l_integrate_pieces);
    nd_add_calling_function(L, "find_roots", l_find_roots);
}
