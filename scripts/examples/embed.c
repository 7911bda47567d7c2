/* nadir inside another program: the rate of an exponential distribution, from data that C holds.
 * Build: cc embed.c $(pkg-config --cflags --libs nadir) */
#include <lauxlib.h>
#include <lualib.h>
#include <nadir.h>
#include <stdio.h>
#include <stdlib.h>

static const char FIT[] = "local nd, waits = require 'nadir', ... "
                          "local function loglik(rate) return nd.logpdf.exponential(waits, rate) end "
                          "local fit = nd.mle(loglik, nd.positive(1), { strict = true }) "
                          "return fit.x, fit.se";

int main(void)
{
    static const double waits[] = {1.5, 7, 2.5, 4, 5};
    lua_State *L = luaL_newstate();
    luaL_openlibs(L);
    nd_preload(L);

    luaL_loadstring(L, FIT);
    lua_newtable(L);
    for (size_t i = 0; i < sizeof waits / sizeof *waits; i++) {
        lua_pushnumber(L, waits[i]);
        lua_rawseti(L, -2, (lua_Integer)i + 1);
    }
    int status = lua_pcall(L, 1, 2, 0);
    if (status == LUA_OK)
        printf("rate %.4f, standard error %.4f\n", lua_tonumber(L, -2), lua_tonumber(L, -1));
    else
        fprintf(stderr, "%s\n", lua_tostring(L, -1));
    lua_close(L);
    return status == LUA_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}
