/* terminal.h: what the command line and the REPL, which are written in Lua, need from C: readline and Ctrl-C. */
#ifndef ND_TERMINAL_H
#define ND_TERMINAL_H

#include <lua.h>

/* Opens the module nadir.terminal. */
int nd_open_terminal(lua_State *L);

#endif
