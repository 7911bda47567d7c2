/* session.h: one solve as Lua sees it: the objective, its transform, the present point and the history.
 * lua/nadir/core.d.lua lists its methods. */
#ifndef ND_SESSION_H
#define ND_SESSION_H

#include "bind/objective.h"
#include "solve/method.h"
#include "solve/transform.h"

typedef struct nd_restriction nd_restriction; /* see restriction.h */

typedef struct {
    const void *tag;
    nd_objective objective;
    nd_transform transform;
    nd_problem problem;
    nd_budget budget;
    nd_step_memory steps;
    nd_hessian_cache hessians;
    nd_point point;
    nd_restriction
        *restriction;      /* or NULL: its constraints. While it is on their chart, the four above are the chart's */
    double *pinned_bounds; /* or NULL: room for those of session:pin, which keeps the problem as it was in the next */
    nd_problem unpinned;
    double *theta, *slope; /* room for the point and its gradient in the user's parameters */
    bool is_verified;      /* the point has converged since it last moved or was checked, with this value */
    double verified_value;
    uint64_t seed;
    bool open, begins_with_newton;
    nd_scratch scratch;

    bool keep_path, watched;
    double *history; /* a row for each iteration: ND_HISTORY_FIELDS numbers, then the parameters if kept */
    size_t rows, capacity;
    double watch_interval, next_watch;
} nd_session;

enum { ND_HISTORY_FIELDS = 5 }; /* value, gradient norm, step size, step norm, evaluations */

/* Every method begins with this and, if it evaluates, ends with nd_leave, which raises any error that it met. */
nd_session *nd_enter(lua_State *L);
void nd_leave(lua_State *L, nd_session *session);
nd_session *nd_check_session(lua_State *L, int index);

static inline int nd_leave_with(lua_State *L, nd_session *session, int results)
{
    nd_leave(L, session);
    return results;
}

nd_evaluator nd_evaluator_of(nd_session *session, nd_accuracy accuracy);

/* The point; or where the last Hessian was found, if that is all but the same and another would take long. */
const double *nd_place_of_hessian(nd_session *session, const nd_evaluator *f);

/* Sets `theta` and `slope` from a point. */
void nd_locate(nd_session *session, const nd_point *point);
nd_hooks nd_session_hooks(lua_State *L, nd_session *session);

extern const luaL_Reg nd_session_search_methods[], nd_session_verdict_methods[], nd_session_derivative_methods[],
    nd_session_sparse_methods[], nd_session_constraint_methods[];

#endif
