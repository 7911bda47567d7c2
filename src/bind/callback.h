/* callback.h: plain calls of a Lua function from a solver in calculus, which no error may cross. */
#ifndef ND_CALLBACK_H
#define ND_CALLBACK_H

#include "bind/value.h"
#include "calculus/fault.h"

/* Adds to the table on top of the stack a function that may use what follows. */
void nd_add_calling_function(lua_State *L, const char *name, lua_CFunction function);

/* After an error, which stays on top of the stack, nothing is called again. */
typedef struct {
    lua_State *L;
    bool has_failed;
} nd_callback;

/* Calls the function at `index` on a number, if there is one, and then on x: a vector, or with `rows` 0 a number.
 * Its result must have as many entries, or be one number. */
bool nd_call_back(nd_callback *c, int index, const double *first, const double *x, size_t rows, double *result);
/* Raises what made a solver give up, if it did. Otherwise pushes the fault's name, or nil. */
void nd_push_fault(const nd_callback *c, nd_fault fault);

#endif
