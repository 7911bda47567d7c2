/* The methods of a session that give derivatives at its point, as precisely as they can be had.
 * Matrices are in the search variables, but without the bending of their transform; session:stretch converts. */
#include "bind/session.h"
#include "solve/differences.h"

static nd_session *enter_precisely(lua_State *L, double widening)
{
    nd_session *s = nd_enter(L);
    s->problem.precise = true;
    s->problem.hessian_known &= widening == s->problem.widening;
    s->problem.widening = widening;
    return s;
}

static int leave(lua_State *L, nd_session *s, int results)
{
    s->problem.precise = false;
    nd_leave(L, s);
    return results;
}

/* session:gradient() -> the errors of a differenced one, or nil. It becomes part of session:state. */
static int l_gradient(lua_State *L)
{
    nd_session *s = enter_precisely(L, 1);
    size_t n = s->problem.n;
    nd_point at = {s->point.x, nd_values(nd_new_array(L, n, 1, false)), NAN};
    nd_evaluate(&s->problem, &at);
    if (!s->problem.stop)
        nd_copy_point(n, &at, &s->point);
    if (!s->problem.differenced || !s->problem.gradient_error)
        return leave(L, s, 0);
    nd_push_array_of(L, n, 1, false, s->problem.gradient_error);
    return leave(L, s, 1);
}

/* session:hessian(widening, reuse) -> matrix, whether it was differenced, and the worst relative error of a
 * curvature that stands out from its error. `reuse` takes the verdict's. */
static int l_hessian(lua_State *L)
{
    nd_session *s = enter_precisely(L, luaL_optnumber(L, 2, 1));
    nd_problem *problem = &s->problem;
    size_t n = problem->n;
    bool reuse = lua_toboolean(L, 3) && problem->hessian_known;
    double *work = nd_values(nd_new_array(L, 3 * n + s->transform.parameters, 1, false));
    double *matrix = nd_values(nd_new_array(L, n, n, true)), *axis = work + 2 * n, *theta = work + 3 * n;
    nd_point at = {work, work + n, NAN};
    if (reuse)
        nd_step(n, s->point.x, -1, problem->hessian_x, axis);
    reuse = reuse && nd_resolutions(problem, s->point.x, axis) <= (problem->hessian_differenced ? 10 : 0.1);
    nd_copy(n, reuse ? problem->hessian_x : s->point.x, at.x);
    const double *hessian = nd_hessian(problem, &at);
    if (hessian)
        nd_copy(n * n, hessian, matrix);
    else
        nd_fill(n * n, NAN, matrix);
    nd_to_parameters(&s->transform, at.x, theta);
    nd_fill(n, 0, axis);
    for (size_t j = 0; hessian && !s->transform.identity && j < n; j++) {
        axis[j] = 1;
        nd_add_bending(&s->transform, theta, at.gradient, -1, axis, matrix + j * n);
        axis[j] = 0;
    }
    lua_pushboolean(L, problem->hessian_differenced);
    double doubt = 0;
    for (size_t j = 0; hessian && problem->differenced && problem->hessian_error && j < n * n; j += n + 1)
        doubt = nd_max(doubt, hessian[j] > 4 * problem->hessian_error[j] ? problem->hessian_error[j] / hessian[j] : 0);
    lua_pushnumber(L, doubt);
    return leave(L, s, 3);
}

/* session:product(v) -> the Hessian times v */
static int l_product(lua_State *L)
{
    nd_session *s = enter_precisely(L, 1);
    const nd_array *direction = nd_check_data(L, 2, "a solve inside the function");
    luaL_argcheck(L, nd_entries(direction) == s->problem.n, 2, "wrong length");
    double *product = nd_values(nd_new_array(L, s->problem.n, 1, false));
    nd_hessian_product(&s->problem, s->point.x, nd_values(direction), product);
    return leave(L, s, 1);
}

/* session:jacobian(widening) -> matrix, whether it was differenced, residuals */
static int l_jacobian(lua_State *L)
{
    nd_session *s = enter_precisely(L, luaL_optnumber(L, 2, 1));
    double *jacobian = nd_values(nd_new_array(L, s->problem.m, s->problem.n, true));
    nd_jacobian(&s->problem, s->point.x, nd_values(nd_new_array(L, s->problem.m, 1, false)), jacobian);
    lua_pushboolean(L, s->problem.differenced);
    lua_insert(L, -2);
    return leave(L, s, 3);
}

/* session:noise() -> the rounding noise of the value */
static int l_noise(lua_State *L)
{
    nd_session *s = nd_enter(L);
    lua_pushnumber(L, nd_noise(&s->problem, s->point.x, nd_value_at(&s->problem, s->point.x)));
    return leave(L, s, 1);
}

/* session:stretch() -> the matrix ∂parameters/∂variables, or nil where they are the same */
static int l_stretch(lua_State *L)
{
    nd_session *s = nd_enter(L);
    size_t n = s->problem.n, size = s->transform.parameters;
    if (s->transform.identity)
        return 0;
    double *axis = nd_values(nd_new_array(L, n, 1, false)), *matrix = nd_values(nd_new_array(L, size, n, true));
    nd_locate(s, &s->point);
    nd_fill(n, 0, axis);
    for (size_t j = 0; j < n; j++) {
        axis[j] = 1;
        nd_push_forward(&s->transform, s->theta, axis, matrix + j * size);
        axis[j] = 0;
    }
    return 1;
}

/* session:variables() -> the point in the search variables */
static int l_variables(lua_State *L)
{
    const nd_session *s = nd_enter(L);
    nd_push_array_of(L, s->problem.n, 1, false, s->point.x);
    return 1;
}

/* session:parameters(variables) -> the parameters there, within the bounds */
static int l_parameters(lua_State *L)
{
    const nd_session *s = nd_enter(L);
    const nd_array *given = nd_check_data(L, 2, "a solve inside the function");
    luaL_argcheck(L, nd_entries(given) == s->problem.n, 2, "wrong length");
    double *z = nd_values(nd_push_array_of(L, s->problem.n, 1, false, nd_values(given)));
    nd_clip(&s->problem, z);
    nd_to_parameters(&s->transform, z, nd_values(nd_new_array(L, s->transform.parameters, 1, false)));
    return 1;
}

const luaL_Reg nd_session_derivative_methods[] = {
    {"gradient", l_gradient},   {"hessian", l_hessian},       {"product", l_product},
    {"jacobian", l_jacobian},   {"noise", l_noise},           {"stretch", l_stretch},
    {"variables", l_variables}, {"parameters", l_parameters}, {NULL, NULL}};
