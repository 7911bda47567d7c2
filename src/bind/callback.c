#include "bind/callback.h"

#include "bind/interrupt.h"
#include "linalg/vector.h"

typedef struct {
    const double *first, *x;
    size_t rows;
    double *result;
} errand;

static int run_errand(lua_State *L)
{
    const errand *e = lua_touserdata(L, 1);
    if (e->first)
        lua_pushnumber(L, *e->first);
    if (e->rows > 0)
        nd_push_array_of(L, e->rows, 1, false, e->x);
    else
        lua_pushnumber(L, *e->x);
    lua_call(L, e->first ? 2 : 1, 1);
    nd_value value = nd_check_value(L, -1, "an inner function");
    size_t size = e->rows > 0 ? e->rows : 1;
    if (value.array && nd_entries(value.array) != size)
        nd_fail(L, "an inner function gave %s, where %d values are needed", nd_describe(L, value.array), (int)size);
    if (value.array)
        nd_copy(size, nd_values(nd_check_data(L, -1, "an inner function")), e->result);
    else
        nd_fill(size, nd_check_plain_number(L, -1, "an inner function"), e->result);
    return 0;
}

bool nd_call_back(nd_callback *c, int index, const double *first, const double *x, size_t rows, double *result)
{
    if (!c->has_failed) {
        lua_pushvalue(c->L, lua_upvalueindex(ND_UPVALUES + 1));
        lua_pushlightuserdata(c->L, &(errand){first, x, rows, result});
        lua_pushvalue(c->L, index);
        c->has_failed = nd_interruptible_pcall(c->L, 2, 0, 0) != LUA_OK;
    }
    nd_fill(!c->has_failed ? 0 : rows > 0 ? rows : 1, NAN, result);
    return !c->has_failed;
}

void nd_add_calling_function(lua_State *L, const char *name, lua_CFunction function)
{
    nd_push_function(L, run_errand, 0);
    nd_push_function(L, function, 1);
    lua_setfield(L, -2, name);
}

void nd_push_fault(const nd_callback *c, nd_fault fault)
{
#define NAME_OF(NAME, text) text,
    static const char *const NAMES[] = {ND_FAULTS(NAME_OF)};
#undef NAME_OF
    if (c->has_failed)
        lua_error(c->L);
    if (fault == ND_FAULT_GAVE_UP)
        nd_fail(c->L, nd_interrupted ? "interrupted" : "an inner solve has run out of time or memory");
    lua_pushstring(c->L, fault ? NAMES[fault] : NULL);
}
