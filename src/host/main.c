/* The nadir program: a Lua state with the library built in. nadir.tools.command reads the command line. */
#include <lauxlib.h>
#include <lualib.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>

#include "host/allocator.h"
#include "host/nadir.h"
#include "host/streams.h"
#include "host/terminal.h"
#include "linalg/blas_memory.h"

/* This runs before any library starts. */
__attribute__((section(".preinit_array"), used)) static void (*const before_libraries)(void) = nd_hide_cores_from_blas;

static int run(lua_State *L)
{
    char **words = lua_touserdata(L, 1);
    /* Nearly all that a model makes dies young, beside data that live on. The collector runs whenever the heap has
     * grown by a share, which for a small heap would be every solve. */
    lua_newuserdatauv(L, 512 << 10, 0);
    lua_gc(L, LUA_GCGEN, 0, 0);
    luaL_openlibs(L);
    nd_preload(L);
    luaL_requiref(L, "nadir.terminal", nd_open_terminal, false);
    lua_getglobal(L, "require");
    lua_pushliteral(L, "nadir.tools.command");
    lua_call(L, 1, 1);
    lua_newtable(L);
    for (lua_Integer k = 0; words[k]; k++) {
        lua_pushstring(L, words[k]);
        lua_rawseti(L, -2, k);
    }
    lua_call(L, 1, 1);
    return 1;
}

int main(int argc, char **argv)
{
    (void)argc;
    nd_guard_streams();
    /* Each fit asks for much the same memory as the last, and fresh pages cost more than the arithmetic on them. */
    mallopt(M_MMAP_THRESHOLD, 32 << 20);
    mallopt(M_TRIM_THRESHOLD, 128 << 20);
    static nd_allocator allocator;
    lua_State *L = lua_newstate(nd_allocate, &allocator);
    if (!L) {
        fputs("nadir: not enough memory\n", stderr);
        return EXIT_FAILURE;
    }
    nd_show_warnings(L);
    lua_pushcfunction(L, run);
    lua_pushlightuserdata(L, argv);
    int status = EXIT_FAILURE;
    if (lua_pcall(L, 1, 1, 0) == LUA_OK)
        status = (int)lua_tointeger(L, -1);
    else
        fprintf(stderr, "nadir: %s\n", lua_isstring(L, -1) ? lua_tostring(L, -1) : "an error without a message");
    nd_flush_streams();
    lua_close(L);
    nd_scratch_free(&allocator.pages);
    return status;
}
