/* bind.h: what the files of the Lua binding share.
 * Any of these functions may raise, so all memory is owned by a userdata before the next line that could. */
#ifndef ND_BIND_H
#define ND_BIND_H

#include <lauxlib.h>
#include <lua.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct nd_recording nd_recording;

/* One for each lua_State. */
typedef struct {
    nd_recording *active; /* the recording being made; NULL in a plain call */
    nd_recording *open;   /* the innermost that has not ended, which differs while a nested solve runs */
    int calls;            /* of objectives, that have not returned */
    uint32_t last_serial;
    size_t young;       /* bytes of arrays made since the last step of the collector */
    size_t uncollected; /* bytes of arrays made since the last collection and not freed, which Lua cannot see */
    size_t new_arrays, allowance; /* their number; and the bytes that may gather before the next */
    char library[256];            /* how the chunk names of nadir's own Lua code begin */
} nd_context;

/* Every function of the binding has these upvalues. */
#define ND_CONTEXT lua_upvalueindex(1)
#define ND_NUMBER_METATABLE lua_upvalueindex(2)
#define ND_ARRAY_METATABLE lua_upvalueindex(3)
#define ND_SMALL_ARRAY_METATABLE lua_upvalueindex(4) /* the same, but for the finaliser */
enum { ND_UPVALUES = 4 };

static inline nd_context *nd_context_of(lua_State *L)
{
    return lua_touserdata(L, ND_CONTEXT);
}

/* Never 0. */
static inline uint32_t nd_next_serial(nd_context *context)
{
    return context->last_serial += context->last_serial == UINT32_MAX ? 2 : 1;
}

/* Pushes a closure with the shared upvalues, followed by the `extra` values that it pops. */
void nd_push_function(lua_State *L, lua_CFunction function, int extra);
/* Adds functions to the table on top of the stack. */
void nd_add_functions(lua_State *L, const luaL_Reg *functions);
/* Registers a metatable that is its own __index, and that scripts cannot reach. */
void nd_new_class(lua_State *L, const char *name, const luaL_Reg *methods);

/* Pushes "file:line: " for the nearest caller that is the user's code, or "". */
void nd_push_users_line(lua_State *L);
/* Raises at the user's line. The format is lua_pushfstring's. */
_Noreturn void nd_fail(lua_State *L, const char *format, ...);
_Noreturn void nd_fail_for_memory(lua_State *L);

/* A whole number from 0 to the most entries of an array. */
size_t nd_check_count(lua_State *L, int index, const char *what);
double nd_number_field(lua_State *L, int table, const char *key, double fallback);
bool nd_flag_field(lua_State *L, int table, const char *key);
void nd_set_number_field(lua_State *L, const char *key, double number);

/* Each adds its functions to the module's table, which is on top of the stack. */
void nd_open_arrays(lua_State *L);
void nd_open_arithmetic(lua_State *L);
void nd_open_structure(lua_State *L);
void nd_open_matrices(lua_State *L);
void nd_open_sparse(lua_State *L);
void nd_open_session(lua_State *L);
void nd_open_marginal(lua_State *L);
void nd_open_tracing(lua_State *L);
void nd_open_inner(lua_State *L);
void nd_open_ode(lua_State *L);
void nd_open_reuse(lua_State *L);
void nd_open_linear(lua_State *L);
void nd_open_random(lua_State *L);
void nd_open_csv(lua_State *L);
void nd_open_system(lua_State *L);
void nd_open_files(lua_State *L);
void nd_open_process(lua_State *L);
void nd_open_snapshot(lua_State *L);

int luaopen_nadir_core(lua_State *L);

#endif
