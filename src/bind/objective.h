/* objective.h: Lua functions of one array as an nd_function: by replay where that can be trusted, and otherwise by
 * plain calls. Nothing here raises. A failure leaves its error in the ND_ERROR slot. */
#ifndef ND_OBJECTIVE_H
#define ND_OBJECTIVE_H

#include "bind/value.h"
#include "linalg/vector.h"
#include "model/smoothing.h"

/* The user values of the userdata that holds the objective, which is at stack index 1 while it is evaluated. */
enum {
    ND_FUNCTION = 1,
    ND_GRADIENT,
    ND_HESSIAN,
    ND_JACOBIAN,
    ND_WATCH,
    ND_RATE,
    ND_SELECT_ROWS,
    ND_ERROR,
    ND_REASON, /* why derivatives were not all automatic */
    ND_TRAMPOLINE,
    ND_SLOTS = ND_TRAMPOLINE
};

typedef struct nd_objective nd_objective;
struct nd_objective {
    lua_State *L;
    size_t parameters, residuals;
    bool gives_residuals, counted; /* the function returns a list, whose length is known once `counted` */
    bool supplied[ND_JACOBIAN + 1];
    bool automatic; /* may be recorded */

    nd_recording recording;
    bool recorded, stale;
    bool has_succeeded; /* in recording, at any point */
    double first_call;  /* the seconds that the first plain call took; 0 before it */
    double *recorded_at;
    size_t recordings, tape_length, regrouped;
    double spent, spared;   /* on recording again, and on the differences that it replaced, in plain calls */
    nd_smoothing smoothing; /* of the recording, made when it is first needed */
    double *smoothed_at, *smoothed_scales; /* or NULL: where the units of kinks are measured */
    nd_scratch scratch;
};

/* With the holder at the top of the stack. */
void nd_objective_init(lua_State *L, nd_objective *objective, size_t parameters);
void nd_objective_free(nd_objective *objective);
nd_function nd_objective_function(nd_objective *objective);

/* Runs `task` under lua_pcall, outside any recording, with the holder at stack index 1. */
typedef void nd_lua_task(lua_State *L, void *data);
bool nd_protect(nd_objective *objective, nd_lua_task *task, void *data);

/* Replaces the recording by one made at these parameters. False where it had to be given up. */
bool nd_record(nd_objective *objective, const double *theta);
/* Stops recording, and keeps the reason. */
void nd_give_up_recording(nd_objective *objective, const char *reason);

#endif
