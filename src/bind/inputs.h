/* inputs.h: Lua values as the data of a recording. Both walks take the same path, and either may raise. */
#ifndef ND_INPUTS_H
#define ND_INPUTS_H

#include "bind/value.h"

/* Adds to `data` the contents of the table on top of the stack. */
void nd_describe_data(lua_State *L, nd_inputs inputs, nd_data *data);
/* Replaces that table by a copy, in which the inputs that `data` lists are those of the active recording. */
void nd_bind_data(lua_State *L, nd_inputs inputs, const nd_data *data);

#endif
