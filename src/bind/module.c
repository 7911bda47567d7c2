/* nadir.core: the C half of the library. Only lua/nadir calls it. */
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "base/buffer.h"
#include "bind/bind.h"
#include "linalg/dense.h"

void nd_push_function(lua_State *L, lua_CFunction function, int extra)
{
    for (int k = 1; k <= ND_UPVALUES; k++)
        lua_pushvalue(L, lua_upvalueindex(k));
    lua_rotate(L, -ND_UPVALUES - extra, ND_UPVALUES);
    lua_pushcclosure(L, function, ND_UPVALUES + extra);
}

void nd_add_functions(lua_State *L, const luaL_Reg *functions)
{
    for (; functions->name; functions++) {
        nd_push_function(L, functions->func, 0);
        lua_setfield(L, -2, functions->name);
    }
}

void nd_new_class(lua_State *L, const char *name, const luaL_Reg *methods)
{
    luaL_newmetatable(L, name);
    lua_pushvalue(L, -1);
    lua_setfield(L, -2, "__index");
    lua_pushstring(L, name);
    lua_setfield(L, -2, "__metatable");
    nd_add_functions(L, methods);
    lua_pop(L, 1);
}

static bool find_users_frame(lua_State *L, lua_Debug *frame)
{
    const char *library = nd_context_of(L)->library;
    for (int level = 1; lua_getstack(L, level, frame) && lua_getinfo(L, "Sl", frame); level++)
        if (frame->currentline > 0 && strncmp(frame->source, library, strlen(library)) != 0)
            return true;
    return false;
}

void nd_push_users_line(lua_State *L)
{
    lua_Debug frame;
    if (find_users_frame(L, &frame))
        lua_pushfstring(L, "%s:%d: ", frame.short_src, frame.currentline);
    else
        lua_pushliteral(L, "");
}

void nd_fail(lua_State *L, const char *format, ...)
{
    luaL_checkstack(L, 4, NULL);
    nd_push_users_line(L);
    va_list arguments;
    va_start(arguments, format);
    lua_pushvfstring(L, format, arguments);
    va_end(arguments);
    lua_concat(L, 2);
    lua_error(L);
    abort();
}

void nd_fail_for_memory(lua_State *L)
{
    nd_fail(L, "not enough memory");
}

size_t nd_check_count(lua_State *L, int index, const char *what)
{
    int is_integer = false;
    lua_Integer count = lua_type(L, index) == LUA_TNUMBER ? lua_tointegerx(L, index, &is_integer) : -1;
    if (!is_integer || count < 0 || (size_t)count > ND_MAX_ENTRIES)
        nd_fail(L, "%s must be a whole number from 0 to %d, not %s", what, (int)ND_MAX_ENTRIES,
                lua_isnone(L, index) ? "nil" : luaL_tolstring(L, index, NULL));
    return (size_t)count;
}

double nd_number_field(lua_State *L, int table, const char *key, double fallback)
{
    double number = lua_getfield(L, table, key) == LUA_TNUMBER ? lua_tonumber(L, -1) : fallback;
    lua_pop(L, 1);
    return number;
}

bool nd_flag_field(lua_State *L, int table, const char *key)
{
    lua_getfield(L, table, key);
    bool flag = lua_toboolean(L, -1);
    lua_pop(L, 1);
    return flag;
}

void nd_set_number_field(lua_State *L, const char *key, double number)
{
    lua_pushnumber(L, number);
    lua_setfield(L, -2, key);
}

/* core.fail(message) */
static int l_fail(lua_State *L)
{
    nd_fail(L, "%s", luaL_checkstring(L, 1));
}

/* core.where() -> "file:line: " of the nearest caller that is the user's code, and its chunk's name */
static int l_where(lua_State *L)
{
    lua_Debug frame;
    nd_push_users_line(L);
    lua_pushstring(L, find_users_frame(L, &frame) ? frame.source : "");
    return 2;
}

/* core.set_library(prefix): errors skip the frames of chunks whose names begin so. */
static int l_set_library(lua_State *L)
{
    nd_context *context = nd_context_of(L);
    snprintf(context->library, sizeof context->library, "%s", luaL_checkstring(L, 1));
    return 0;
}

static int open_module(lua_State *L)
{
    static const luaL_Reg functions[] = {
        {"fail", l_fail}, {"where", l_where}, {"set_library", l_set_library}, {NULL, NULL}};
    lua_newtable(L);
    nd_add_functions(L, functions);
    nd_open_arithmetic(L);
    nd_open_arrays(L);
    nd_open_structure(L);
    nd_open_matrices(L);
    nd_open_sparse(L);
    nd_open_session(L);
    nd_open_marginal(L);
    nd_open_tracing(L);
    nd_open_inner(L);
    nd_open_ode(L);
    nd_open_reuse(L);
    nd_open_linear(L);
    nd_open_random(L);
    nd_open_csv(L);
    nd_open_system(L);
    nd_open_files(L);
    nd_open_process(L);
    nd_open_snapshot(L);
    lua_pushliteral(L, ND_VERSION);
    lua_setfield(L, -2, "version");
    return 1;
}

__attribute__((visibility("default"))) int luaopen_nadir_core(lua_State *L)
{
    luaL_checkversion(L);
    /* Loading the module again must not make a second context, whose recordings the first would not know. */
    if (lua_getfield(L, LUA_REGISTRYINDEX, "nadir.core") == LUA_TTABLE)
        return 1;
    nd_dense_init();
    nd_context *context = lua_newuserdatauv(L, sizeof *context, 0);
    *context = (nd_context){.library = "@nadir/"};
    luaL_newmetatable(L, "nadir.number");
    luaL_newmetatable(L, "nadir.array");
    lua_newtable(L);
    lua_pushcclosure(L, open_module, ND_UPVALUES);
    lua_call(L, 0, 1);
    lua_pushvalue(L, -1);
    lua_setfield(L, LUA_REGISTRYINDEX, "nadir.core");
    return 1;
}
