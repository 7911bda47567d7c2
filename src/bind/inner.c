/* Integrals and roots: by plain calls, and as nodes of a recording. */
#include "bind/callback.h"
#include "bind/tracing.h"
#include "calculus/rows.h"
#include "inner/nodes.h"

enum { FUNCTION = 1, LOWER, UPPER };

typedef struct {
    nd_callback callback;
    size_t rows; /* 0 for a number */
} caller;

static bool call(void *context, const double *x, double *values)
{
    caller *c = context;
    return nd_call_back(&c->callback, FUNCTION, NULL, x, c->rows, values);
}

/* Of (f, a, b), with two numbers or two vectors: the answers in that form, the calls, and any fault, its row and x. */
static int solve_rows(lua_State *L, const nd_quadrature *quadrature)
{
    nd_value a = nd_check_value(L, LOWER, "a limit"), b = nd_check_value(L, UPPER, "a limit");
    nd_view lower = nd_view_of(&a), upper = nd_view_of(&b);
    luaL_argcheck(L, lower.rows > 0 && lower.rows == upper.rows && lower.columns * upper.columns == 1, UPPER,
                  "unequal limits");
    nd_value answers = {.array = a.array ? nd_new_array(L, lower.rows, 1, false) : NULL};
    caller c = {{L, false}, a.array ? lower.rows : 0};
    nd_rows_function f = {lower.rows, call, &c};
    double *out = nd_view_of(&answers).values;
    nd_rows_report report = quadrature ? nd_integrate(&f, *quadrature, lower.values, upper.values, out)
                                       : nd_find_roots(&f, lower.values, upper.values, out);
    nd_push_fault(&c.callback, report.fault);
    if (!answers.array) {
        lua_pushnumber(L, answers.number);
        lua_insert(L, -2);
    }
    lua_pushinteger(L, (lua_Integer)report.calls);
    lua_insert(L, -2);
    lua_pushinteger(L, (lua_Integer)report.row + 1);
    lua_pushnumber(L, report.x);
    return 5;
}

/* core.integrate(f, a, b, tolerance) */
static int l_integrate(lua_State *L)
{
    return solve_rows(L, &(nd_quadrature){.tolerance = luaL_checknumber(L, 4)});
}

/* core.find_roots(f, a, b) */
static int l_find_roots(lua_State *L)
{
    return solve_rows(L, NULL);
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
    nd_add_calling_function(L, "find_roots", l_find_roots);
}
