/* calls.h: operations on Lua's values, and their place in a recording. */
#ifndef ND_CALLS_H
#define ND_CALLS_H

#include "bind/value.h"

/* Pushes the result of an operation, recorded if an operand is. `rank` 0 gives a number. */
void nd_push_operation(lua_State *L, nd_operation operation, nd_value *a, nd_value *b, size_t rows, size_t columns,
                       int rank);

/* Whether any of the call's operands, which are `in`, is being recorded. */
bool nd_call_is_live(lua_State *L, const nd_call *call, const nd_value in[]);
/* Records a live call that has been computed into `result`: entry by entry if that is better, or else as a node. */
void nd_record_call(lua_State *L, const nd_call *call, const nd_value in[], nd_value *result);
/* Its two ways. The first is false where it is not taken. */
bool nd_record_entries(lua_State *L, const nd_call *call, const nd_value in[], nd_value *result);
void nd_record_node(lua_State *L, const nd_call *call, const nd_value in[], nd_value *result);

/* Whether the recording is in a long loop, where an array of this size is better kept entry by entry. */
bool nd_prefers_entries(lua_State *L, size_t size);

#endif
