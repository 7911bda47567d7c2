/* objective.h: Lua functions of one array as the source of a model.
 * Nothing here raises. A failure leaves its error in the ND_ERROR slot. */
#ifndef ND_OBJECTIVE_H
#define ND_OBJECTIVE_H

#include "bind/value.h"
#include "linalg/vector.h"
#include "model/model.h"

/* The user values of the userdata that holds the objective, which is at stack index 1 while it is evaluated. */
enum {
    ND_FUNCTION = 1,
    ND_GRADIENT,
    ND_HESSIAN,
    ND_JACOBIAN,
    ND_ROUNDING, /* gives the fields of an nd_rounding */
    ND_WATCH,
    ND_RATE,
    ND_SELECT_ROWS,
    ND_STORE,
    ND_SHAPE,     /* a string that tells apart the functions that use the store */
    ND_DATA,      /* a table of the function's data */
    ND_WITH_COPY, /* the function, on a copy of that table as its second argument */
    ND_GUEST,     /* another holder, whose objective is evaluated during the calls of this one */
    ND_ERROR,
    ND_TRAMPOLINE,
    ND_SLOTS = ND_TRAMPOLINE
};

typedef struct {
    lua_State *L;
    nd_model model;
    bool counted;  /* the number of residuals is known */
    bool is_guest; /* its holder is the ND_GUEST of the one at stack index 1, which also gets its errors */
} nd_objective;

/* With the holder at the top of the stack, and its functions in their slots. */
void nd_objective_init(lua_State *L, nd_objective *objective, size_t parameters, bool gives_residuals);

nd_store *nd_check_store(lua_State *L, int index);

/* Runs `task` under lua_pcall, outside any recording, with the holder at stack index 1. */
typedef void nd_lua_task(lua_State *L, void *data);
bool nd_protect(nd_objective *objective, nd_lua_task *task, void *data);

#endif
