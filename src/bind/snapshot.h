/* snapshot.h: remembers all that a Lua value reaches, so that changes to it can be undone. */
#ifndef ND_SNAPSHOT_H
#define ND_SNAPSHOT_H

#include <lua.h>

/* Adds its functions to the table on top of the stack. */
void nd_open_snapshot(lua_State *L);

#endif
