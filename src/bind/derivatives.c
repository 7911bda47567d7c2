/* The methods of a session that give derivatives at its point, as precisely as they can be had.
 * Matrices are in the search variables, but without the bending of their transform; session:stretch converts. */
#include "bind/restriction.h"
#include "bind/sparse.h"
#include "linalg/colouring.h"
#include "model/pools.h"

/* A Hessian that takes longer is not found again for a move of a tenth of a resolution. Nor is that of residuals,
 * whose standard errors come from their Jacobian at the point itself. */
static const double DEAR_NANOSECONDS = 1e5;

const double *nd_place_of_hessian(nd_session *s, const nd_evaluator *f)
{
    nd_replay *replay = nd_replay_of(&s->objective.model);
    bool reuse = nd_has_hessian_near(f, s->point.x) && (!replay || s->objective.model.source.gives_residuals ||
                                                        nd_replay_cost(replay, ND_FOR_HESSIAN) > DEAR_NANOSECONDS);
    return reuse ? s->hessians.last.at.x : s->point.x;
}

/* session:gradient() -> the errors of a differenced one, or nil. It becomes part of session:state. */
static int l_gradient(lua_State *L)
{
    nd_session *s = nd_enter(L);
    nd_evaluator f = nd_evaluator_of(s, ND_PRECISE);
    size_t n = s->problem.n;
    nd_point at = {.x = s->point.x, .gradient = nd_values(nd_new_array(L, n, 1, false))};
    double *errors = nd_values(nd_new_array(L, n, 1, false));
    nd_fill(n, INFINITY, errors);
    nd_evaluate_below(&f, &at, INFINITY, errors);
    if (!s->budget.stop)
        nd_copy_point(n, &at, &s->point);
    return nd_leave_with(L, s, at.differenced);
}

/* session:hessian() -> matrix */
static int l_hessian(lua_State *L)
{
    nd_session *s = nd_enter(L);
    nd_evaluator f = nd_evaluator_of(s, ND_PRECISE);
    size_t n = s->problem.n;
    luaL_argcheck(L, !nd_chart_of(s), 1, "on a chart");
    double *work = nd_values(nd_new_array(L, 3 * n + s->transform.parameters, 1, false));
    double *matrix = nd_values(nd_new_array(L, n, n, true)), *axis = work + 2 * n, *theta = work + 3 * n;
    nd_point at = {.x = work, .gradient = work + n};
    nd_copy(n, nd_place_of_hessian(s, &f), at.x);
    const nd_hessian *hessian = nd_hessian_at(&f, &at);
    if (hessian)
        nd_copy(n * n, hessian->matrix, matrix);
    else
        nd_fill(n * n, NAN, matrix);
    nd_to_parameters(&s->transform, at.x, theta);
    nd_fill(n, 0, axis);
    for (size_t j = 0; hessian && !s->transform.identity && j < n; j++) {
        axis[j] = 1;
        nd_add_bending(&s->transform, theta, at.gradient, -1, axis, matrix + j * n);
        axis[j] = 0;
    }
    return nd_leave_with(L, s, 1);
}

/* session:product(v) -> the Hessian times v */
static int l_product(lua_State *L)
{
    nd_session *s = nd_enter(L);
    nd_evaluator f = nd_evaluator_of(s, ND_PRECISE);
    const nd_array *direction = nd_check_data(L, 2, "a solve inside the function");
    luaL_argcheck(L, nd_entries(direction) == s->problem.n, 2, "wrong length");
    double *product = nd_values(nd_new_array(L, s->problem.n, 1, false));
    nd_hessian_product(&f, &s->point, nd_values(direction), product);
    return nd_leave_with(L, s, 1);
}

/* session:jacobian(second_opinion) -> matrix, whether it was differenced, residuals */
static int l_jacobian(lua_State *L)
{
    nd_session *s = nd_enter(L);
    nd_evaluator f = nd_evaluator_of(s, lua_toboolean(L, 2) ? ND_SECOND_OPINION : ND_PRECISE);
    nd_point at = {.x = s->point.x};
    double *jacobian = nd_values(nd_new_array(L, s->problem.m, s->problem.n, true));
    nd_jacobian(&f, &at, nd_values(nd_new_array(L, s->problem.m, 1, false)), jacobian);
    lua_pushboolean(L, at.differenced);
    lua_insert(L, -2);
    return nd_leave_with(L, s, 3);
}

/* session:sparse_jacobian() -> a sparse matrix, in the parameters; nothing unless a recording shows it to be sparse */
static int l_sparse_jacobian(lua_State *L)
{
    nd_session *s = nd_enter(L);
    nd_scratch *scratch = nd_push_scratch(L);
    const nd_problem sizes = {.n = s->transform.parameters, .m = s->problem.m};
    const nd_metered f = {s->transform.inner, &sizes, &s->budget};
    nd_structure structure = {.of_jacobian = true};
    nd_locate(s, &s->point);
    nd_ask(&f, s->theta, &(nd_request){.structure = &structure, .accuracy = ND_PRECISE});
    if (!structure.of_jacobian || !structure.pattern)
        return nd_leave_with(L, s, 0);
    const nd_pattern *pattern = nd_pattern_keep(scratch, nd_pattern_share(structure.pattern));
    if (!pattern)
        nd_fail_for_memory(L);
    double *entries = nd_scratch_doubles(scratch, nd_pattern_entries(pattern));
    double *direction = nd_scratch_doubles(scratch, sizes.n), *slopes = nd_scratch_doubles(scratch, sizes.m);
    nd_colouring colouring;
    if (scratch->failed || !nd_colour_columns(&colouring, pattern, scratch))
        nd_fail_for_memory(L);
    for (size_t colour = 0; colour < colouring.colours; colour++) {
        nd_colour_direction(&colouring, colour, direction);
        if (!nd_ask(&f, s->theta, &(nd_request){.direction = direction, .slopes = slopes, .accuracy = ND_PRECISE}))
            return nd_leave_with(L, s, 0);
        nd_read_product(&colouring, colour, slopes, entries);
    }
    nd_push_sparse(L, pattern, entries, false);
    return nd_leave_with(L, s, 1);
}

/* session:residuals(variables) -> the residuals there */
static int l_residuals(lua_State *L)
{
    nd_session *s = nd_enter(L);
    nd_evaluator f = nd_evaluator_of(s, ND_PRECISE);
    const nd_array *z = nd_check_data(L, 2, "a solve inside the function");
    luaL_argcheck(L, nd_entries(z) == s->problem.n && s->objective.model.source.gives_residuals, 2, "wrong length");
    nd_residuals(&f, nd_values(z), nd_values(nd_new_array(L, s->problem.m, 1, false)));
    return nd_leave_with(L, s, 1);
}

/* session:pools(side) -> values, both sides' uses and the number of pools (see nd_pooling); nothing without pools */
static int l_pools(lua_State *L)
{
    nd_session *s = nd_enter(L);
    nd_replay *replay = nd_replay_of(&s->objective.model);
    const nd_array *side = nd_check_data(L, 2, "a solve inside the function");
    luaL_argcheck(L, nd_entries(side) == s->problem.m && s->objective.model.source.gives_residuals, 2, "wrong length");
    nd_pooling found = replay ? nd_find_pools(&replay->graph, replay->residuals, side->buffer) : (nd_pooling){0};
    if (found.count == 0)
        return 0;
    const nd_id outputs[] = {found.values, found.uses[0], found.uses[1], found.pools};
    double *results[3];
    for (int k = 0; k < 3; k++)
        results[k] = nd_values(nd_new_array(L, found.count, 1, false));
    nd_program program = {0};
    bool done = nd_replay_compile(replay, &program, outputs, 4);
    nd_program_set(&program, ND_POINT_INPUT, s->objective.model.recording->at);
    done = done && nd_program_run(&program, ND_WITH_POINT);
    for (int k = 0; done && k < 3; k++)
        nd_copy(found.count, program.output[k], results[k]);
    lua_pushnumber(L, done ? *program.output[3] : 0);
    nd_program_free(&program);
    s->budget.stop = done ? s->budget.stop : ND_NO_MEMORY;
    return nd_leave_with(L, s, 4);
}

/* session:noise() -> the rounding noise of the value */
static int l_noise(lua_State *L)
{
    nd_session *s = nd_enter(L);
    nd_evaluator f = nd_evaluator_of(s, ND_PRECISE);
    lua_pushnumber(L, nd_noise(&f, s->point.x, nd_value_at(&f, s->point.x)));
    return nd_leave_with(L, s, 1);
}

/* session:stretch() -> the matrix ∂parameters/∂variables, or nil where they are the same */
static int l_stretch(lua_State *L)
{
    nd_session *s = nd_enter(L);
    size_t n = s->problem.n, size = s->transform.parameters;
    nd_chart *chart = nd_chart_of(s);
    if (s->transform.identity && !chart)
        return 0;
    double *move = nd_values(nd_new_array(L, chart ? chart->l.n : 0, 1, false));
    double *axis = nd_values(nd_new_array(L, n, 1, false)), *matrix = nd_values(nd_new_array(L, size, n, true));
    nd_locate(s, &s->point);
    nd_fill(n, 0, axis);
    for (size_t j = 0; j < n; j++) {
        axis[j] = 1;
        if (chart && !nd_chart_stretch(chart, axis, move))
            nd_fill(chart->l.n, NAN, move);
        nd_push_forward(&s->transform, s->theta, chart ? move : axis, matrix + j * size);
        axis[j] = 0;
    }
    return nd_leave_with(L, s, 1);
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
    luaL_argcheck(L, nd_entries(given) == s->problem.n && !nd_chart_of(s), 2, "wrong length");
    double *z = nd_values(nd_push_array_of(L, s->problem.n, 1, false, nd_values(given)));
    nd_clip(&s->problem, z);
    nd_to_parameters(&s->transform, z, nd_values(nd_new_array(L, s->transform.parameters, 1, false)));
    return 1;
}

const luaL_Reg nd_session_derivative_methods[] = {{"gradient", l_gradient},
                                                  {"hessian", l_hessian},
                                                  {"product", l_product},
                                                  {"jacobian", l_jacobian},
                                                  {"sparse_jacobian", l_sparse_jacobian},
                                                  {"residuals", l_residuals},
                                                  {"noise", l_noise},
                                                  {"stretch", l_stretch},
                                                  {"variables", l_variables},
                                                  {"parameters", l_parameters},
                                                  {"pools", l_pools},
                                                  {NULL, NULL}};
