/* The reference L-BFGS-B as a Lua function: minimize(f, gradient, start, is_done), within bounds of 1e8. */
#include <lauxlib.h>
#include <stdbool.h>
#include <string.h>

enum { MOST = 64, MEMORY = 10, TEXT = 60, MOST_STEPS = 20000 };

void setulb_(int *n, int *m, double *x, double *lower, double *upper, int *kinds, double *f, double *g, double *factr,
             double *pgtol, double *work, int *integer_work, char *task, int *print, char *saved_text, int *saved_flags,
             int *saved_integers, double *saved_numbers, size_t task_length, size_t text_length);
int minimize(lua_State *L);

static void call_at(lua_State *L, int function, int n, const double *x)
{
    lua_pushvalue(L, function);
    lua_createtable(L, n, 0);
    for (int i = 0; i < n; i++) {
        lua_pushnumber(L, x[i]);
        lua_rawseti(L, -2, i + 1);
    }
    lua_call(L, 1, 1);
}

static void read_list(lua_State *L, int list, int n, double *to)
{
    for (int i = 0; i < n; i++) {
        lua_geti(L, list, i + 1);
        to[i] = lua_tonumber(L, -1);
        lua_pop(L, 1);
    }
}

int minimize(lua_State *L)
{
    static double work[(2 * MEMORY + 5) * MOST + 11 * MEMORY * MEMORY + 8 * MEMORY];
    double x[MOST], lower[MOST], upper[MOST], g[MOST], f = 0, no_tolerance = 0, numbers[29];
    int n = (int)luaL_len(L, 3), m = MEMORY, silent = -1, kinds[MOST], integer_work[3 * MOST], flags[4], integers[44];
    char task[TEXT + 1], text[TEXT];
    luaL_argcheck(L, n <= MOST, 3, "too many parameters");
    snprintf(task, sizeof task, "%-*s", TEXT, "START");
    read_list(L, 3, n, x);
    for (int i = 0; i < n; i++) {
        lower[i] = -1e8;
        upper[i] = 1e8;
        kinds[i] = 2;
    }
    for (int step = 0; step < MOST_STEPS; step++) {
        setulb_(&n, &m, x, lower, upper, kinds, &f, g, &no_tolerance, &no_tolerance, work, integer_work, task, &silent,
                text, flags, integers, numbers, TEXT, TEXT);
        lua_settop(L, 4);
        call_at(L, 4, 0, x);
        bool evaluates = strncmp(task, "FG", 2) == 0;
        if (lua_toboolean(L, -1) || (!evaluates && strncmp(task, "NEW_X", 5) != 0))
            break;
        if (evaluates) {
            call_at(L, 1, n, x);
            f = lua_tonumber(L, -1);
            call_at(L, 2, n, x);
            read_list(L, lua_gettop(L), n, g);
        }
    }
    return 0;
}
