/* Stores of recordings, and what Lua code needs in order to treat recorded data as it does constants. */
#include "bind/objective.h"

static const char CLASS[] = "nadir.store";

nd_store *nd_check_store(lua_State *L, int index)
{
    return luaL_checkudata(L, index, CLASS);
}

static int push_store(lua_State *L, nd_store_kind kind)
{
    *(nd_store *)lua_newuserdatauv(L, sizeof(nd_store), 0) = (nd_store){.kind = kind};
    luaL_setmetatable(L, CLASS);
    return 1;
}

/* core.store(has_own_data) -> a place for the recordings of one function, which a session can be given */
static int l_store(lua_State *L)
{
    return push_store(L, lua_toboolean(L, 1) ? ND_OF_OWN_DATA : ND_OF_FUNCTION);
}

/* core.twins() -> the same for any functions, whose small graphs share their programs */
static int l_twins(lua_State *L)
{
    return push_store(L, ND_OF_TWINS);
}

static int l_close(lua_State *L)
{
    nd_store_close(nd_check_store(L, 1));
    return 0;
}

/* core.varies(value): whether it depends on the parameters of a recording that is being made. */
static int l_varies(lua_State *L)
{
    nd_value value = nd_check_value(L, 1, "varies");
    lua_pushboolean(L, nd_value_varies(L, &value));
    return 1;
}

/* core.is_always_zero(mask): true where it is all 0 and no parameter can change that. For recorded data, the answer
 * becomes a premise of the recording. */
static int l_is_always_zero(lua_State *L)
{
    nd_value mask = nd_check_value(L, 1, "a mask");
    bool is_zero = !nd_value_varies(L, &mask);
    nd_view view = nd_view_of(&mask);
    for (size_t i = 0; is_zero && i < nd_view_size(&view); i++)
        is_zero = view.values[i] == 0;
    if (is_zero)
        nd_assume(L, &mask);
    lua_pushboolean(L, is_zero);
    return 1;
}

void nd_open_reuse(lua_State *L)
{
    static const luaL_Reg methods[] = {{"__gc", l_close}, {"__close", l_close}, {"close", l_close}, {NULL, NULL}};
    static const luaL_Reg functions[] = {{"store", l_store},
                                         {"twins", l_twins},
                                         {"varies", l_varies},
                                         {"is_always_zero", l_is_always_zero},
                                         {NULL, NULL}};
    nd_new_class(L, CLASS, methods);
    nd_add_functions(L, functions);
}
