/* nadir.h: nadir inside a C program that has its own lua_State. Link with `pkg-config --libs nadir`. */
#ifndef NADIR_H
#define NADIR_H

#include <lua.h>

/* Makes `require "nadir"` work, without any file, in a Lua 5.4 state that has the standard libraries open.
 * Raises only when memory runs out. */
void nd_preload(lua_State *L);

#endif
