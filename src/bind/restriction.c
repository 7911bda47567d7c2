/* The methods of a session that deal with its constraints. Those, and then the variables' bounds, are numbered from 1.
 */
#include "bind/restriction.h"

nd_point nd_whole_point(nd_restriction *r, const nd_point *point)
{
    nd_chart *chart = &r->chart;
    const double *x = nd_chart_place(chart, point->x);
    nd_fill(r->whole.n, 0, r->gradient);
    for (size_t v = 0; v < chart->problem.n; v++)
        if (chart->meaning[v] < r->whole.n)
            r->gradient[chart->meaning[v]] = point->gradient[v];
    return (nd_point){x ? (double *)x : r->other.x, r->gradient, point->value, point->differenced};
}

void nd_close_restriction(nd_restriction *r)
{
    nd_close_chart(&r->chart);
    nd_scratch_free(&r->whole_steps.scratch);
}

static nd_restriction *restriction_of(lua_State *L, const nd_session *s)
{
    luaL_argcheck(L, s->restriction, 1, "no constraints");
    return s->restriction;
}

/* session:constrain(guest, equalities), which has 1 for each of those. Both sessions have been evaluated. */
static int l_constrain(lua_State *L)
{
    nd_session *s = nd_enter(L), *guest = nd_check_session(L, 2);
    const nd_array *equalities = nd_check_data(L, 3, "a solve inside the function");
    size_t n = s->problem.n, m = guest->problem.m;
    luaL_argcheck(
        L, !s->restriction && guest != s && !guest->restriction && guest->problem.n == n && nd_entries(equalities) == m,
        2, "no match");
    nd_restriction *r = nd_scratch_take(&s->scratch, 1, sizeof *r);
    bool *is_equality = nd_scratch_take(&s->scratch, m, sizeof *is_equality);
    nd_constraints constraints = {nd_evaluator_of(guest, ND_PRECISE),
                                  m,
                                  is_equality,
                                  nd_scratch_doubles(&s->scratch, m),
                                  nd_scratch_doubles(&s->scratch, m + n),
                                  nd_scratch_doubles(&s->scratch, m)};
    nd_point other = nd_new_point(&s->scratch, n);
    double *gradient = nd_scratch_doubles(&s->scratch, n);
    if (s->scratch.failed)
        nd_fail_for_memory(L);
    for (size_t i = 0; i < m; i++)
        is_equality[i] = nd_values(equalities)[i] != 0;
    constraints.c.budget = &s->budget;
    *r = (nd_restriction){constraints, .whole = s->problem, .other = other, .gradient = gradient};
    s->restriction = r;
    lua_pushvalue(L, 2);
    lua_setiuservalue(L, 1, ND_GUEST);
    return 0;
}

static nd_evaluator whole_evaluator(nd_session *s)
{
    nd_restriction *r = s->restriction;
    return (nd_evaluator){
        nd_transformed(&s->transform), &r->whole, &s->budget, &r->whole_steps, NULL, ND_PRECISE, ND_WHOLE_ONLY};
}

/* What the session knew of its variables goes. */
static void change_sides(nd_session *s)
{
    nd_restriction *r = s->restriction;
    nd_point point = s->point;
    r->is_on_chart = !r->is_on_chart;
    s->problem = r->is_on_chart ? r->chart.problem : r->whole;
    s->point = r->other, r->other = point;
    nd_scratch_free(&s->steps.scratch);
    nd_scratch_free(&s->hessians.scratch);
    s->steps = (nd_step_memory){0};
    s->hessians = (nd_hessian_cache){.is_needed = s->hessians.is_needed};
    s->is_verified = false;
}

/* session:open_chart(most_variables) -> the number of its variables, and whether they have bounds. The session is then
 * on it. False where the point cannot be put on the constraints that bind, and nil where they are too many. */
static int l_open_chart(lua_State *L)
{
    nd_session *s = nd_enter(L);
    nd_restriction *r = restriction_of(L, s);
    size_t most = nd_check_count(L, 2, "the variables");
    luaL_argcheck(L, !r->is_on_chart, 1, "on a chart");
    nd_evaluator f = whole_evaluator(s);
    nd_close_chart(&r->chart);
    r->has_chart = false;
    if (!nd_fits_chart(&r->constraints, most))
        return 0;
    r->has_chart =
        nd_open_lagrangian(&r->chart.l, &f, &r->constraints, s->point.x) && nd_open_chart(&r->chart, s->point.x);
    if (!r->has_chart) {
        lua_pushboolean(L, false);
        return nd_leave_with(L, s, 1);
    }
    change_sides(s);
    nd_copy(s->problem.n, r->chart.origin, s->point.x);
    nd_fill(s->problem.n, NAN, s->point.gradient);
    f = nd_evaluator_of(s, ND_PRECISE);
    s->point.value = nd_value_at(&f, s->point.x);
    lua_pushinteger(L, (lua_Integer)s->problem.n);
    lua_pushboolean(L, s->problem.lower != NULL);
    return nd_leave_with(L, s, 2);
}

/* A search may end on a fold, where the basic variables follow only from close by. */
static const double *place_or_retreat(nd_chart *chart, nd_point *point)
{
    static const double retreats[] = {1e-3, 1e-2, 0.1, 0.5};
    const double *x = nd_chart_place(chart, point->x);
    for (size_t k = 0; !x && k < sizeof retreats / sizeof *retreats; k++) {
        for (size_t v = 0; v < chart->problem.n; v++)
            point->x[v] += retreats[k] * (chart->origin[v] - point->x[v]);
        point->value = NAN;
        x = nd_chart_place(chart, point->x);
    }
    return x;
}

/* session:leave_chart(keeps): with `keeps`, the whole point becomes the chart's, with its multipliers. That holds even
 * once the budget is spent. */
static int l_leave_chart(lua_State *L)
{
    nd_session *s = nd_enter(L);
    nd_restriction *r = restriction_of(L, s);
    luaL_argcheck(L, r->is_on_chart, 1, "on no chart");
    nd_budget budget = s->budget;
    bool keeps = lua_toboolean(L, 2) && budget.stop != ND_INTERRUPTED;
    s->budget = (nd_budget){.max_evaluations = SIZE_MAX, .deadline = INFINITY, .interrupted = budget.interrupted};
    const double *x = keeps ? place_or_retreat(&r->chart, &s->point) : NULL;
    if (x && isnan(s->point.value))
        s->point.value = nd_value_at(&r->chart.l.f, x);
    if (x && !isnan(s->point.value)) {
        nd_copy(r->whole.n, x, r->other.x);
        r->other.value = s->point.value, r->other.differenced = s->point.differenced;
        if (!nd_report_chart(&r->chart, r->other.gradient))
            nd_fill(r->whole.n, NAN, r->other.gradient);
    }
    budget.stop = s->budget.stop ? s->budget.stop : budget.stop;
    s->budget = budget;
    change_sides(s);
    return nd_leave_with(L, s, 0);
}

/* session:rejoin_chart() -> whether there is one, at the point where it was left */
static int l_rejoin_chart(lua_State *L)
{
    nd_session *s = nd_enter(L);
    nd_restriction *r = restriction_of(L, s);
    if (r->has_chart && !r->is_on_chart)
        change_sides(s);
    lua_pushboolean(L, r->has_chart);
    return 1;
}

static nd_chart *placed_chart(lua_State *L, nd_session *s)
{
    nd_chart *chart = nd_chart_of(s);
    luaL_argcheck(L, chart, 1, "on no chart");
    return nd_chart_place(chart, s->point.x) ? chart : NULL;
}

static int push_wall(lua_State *L, nd_session *s, size_t wall)
{
    lua_pushinteger(L, (lua_Integer)wall + 1);
    return nd_leave_with(L, s, wall != ND_NO_BLOCKER);
}

/* session:fault() -> the constraint that the chart's point breaks most, or nil */
static int l_fault(lua_State *L)
{
    nd_session *s = nd_enter(L);
    nd_chart *chart = placed_chart(L, s);
    return push_wall(L, s, chart ? nd_chart_fault(chart) : ND_NO_BLOCKER);
}

/* session:obstacle() -> see nd_chart_obstacle */
static int l_obstacle(lua_State *L)
{
    nd_session *s = nd_enter(L);
    const nd_chart *chart = placed_chart(L, s);
    return push_wall(L, s, chart ? nd_chart_obstacle(chart) : ND_NO_BLOCKER);
}

/* session:raise_walls(): the function is NaN on the chart wherever a constraint is broken */
static int l_raise_walls(lua_State *L)
{
    nd_session *s = nd_enter(L);
    restriction_of(L, s)->chart.has_walls = true;
    s->hessians.known = false;
    return 0;
}

/* session:hold(wall): it binds in the next chart, more firmly than any other. Without one, nothing binds. */
static int l_hold(lua_State *L)
{
    const nd_session *s = nd_enter(L);
    nd_restriction *r = restriction_of(L, s);
    size_t count = r->constraints.m + r->whole.n, wall = (size_t)luaL_optinteger(L, 2, 0);
    luaL_argcheck(L, wall <= count, 2, "no such constraint");
    if (wall == 0)
        nd_fill(count, 0, r->constraints.firmness);
    else
        r->constraints.firmness[wall - 1] = 2 * nd_max(ND_BARELY_FIRM, nd_max_abs(count, r->constraints.firmness));
    return 0;
}

/* session:multipliers() -> those; 1 for each constraint that binds; and whether the objective ends at one of them */
static int l_multipliers(lua_State *L)
{
    const nd_restriction *r = restriction_of(L, nd_enter(L));
    const nd_constraints *constraints = &r->constraints;
    nd_push_array_of(L, constraints->m, 1, false, constraints->multipliers);
    double *binds = nd_values(nd_new_array(L, constraints->m, 1, false));
    for (size_t i = 0; i < constraints->m; i++)
        binds[i] = nd_binds(constraints, i);
    lua_pushboolean(L, r->chart.is_at_edge);
    return 3;
}

/* session:survey() -> the constraints at the whole point, their natural units, and by how much each may miss */
static int l_survey(lua_State *L)
{
    nd_session *s = nd_enter(L);
    nd_restriction *r = restriction_of(L, s);
    luaL_argcheck(L, !r->is_on_chart, 1, "on a chart");
    size_t m = r->constraints.m;
    double *results[3];
    for (int k = 0; k < 3; k++)
        nd_fill(m, NAN, results[k] = nd_values(nd_new_array(L, m, 1, false)));
    nd_evaluator f = whole_evaluator(s);
    nd_survey_constraints(&f, &r->constraints, s->point.x, (nd_survey_results){results[0], results[1], results[2]});
    return nd_leave_with(L, s, 3);
}

const luaL_Reg nd_session_constraint_methods[] = {{"constrain", l_constrain},
                                                  {"open_chart", l_open_chart},
                                                  {"leave_chart", l_leave_chart},
                                                  {"rejoin_chart", l_rejoin_chart},
                                                  {"fault", l_fault},
                                                  {"obstacle", l_obstacle},
                                                  {"raise_walls", l_raise_walls},
                                                  {"hold", l_hold},
                                                  {"multipliers", l_multipliers},
                                                  {"survey", l_survey},
                                                  {NULL, NULL}};
