#include "bind/bind.h"
#include "host/modules.h"
#include "host/nadir.h"

static int load_module(lua_State *L)
{
    const nd_module *module = lua_touserdata(L, lua_upvalueindex(1));
    if (luaL_loadbuffer(L, (const char *)module->code, module->length, module->chunk_name) != LUA_OK)
        return lua_error(L);
    lua_insert(L, 1);
    lua_call(L, lua_gettop(L) - 1, 1);
    return 1;
}

void nd_preload(lua_State *L)
{
    luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_PRELOAD_TABLE);
    lua_pushcfunction(L, luaopen_nadir_core);
    lua_setfield(L, -2, "nadir.core");
    for (const nd_module *module = nd_modules; module->name; module++) {
        lua_pushlightuserdata(L, (void *)module);
        lua_pushcclosure(L, load_module, 1);
        lua_setfield(L, -2, module->name);
    }
    lua_pop(L, 1);
}
