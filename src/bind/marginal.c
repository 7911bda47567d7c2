/* The marginal likelihood of a recorded joint density. Its methods, after `move`, need that to have found a mode. */
#include "bind/session.h"
#include "bind/sparse.h"
#include "marginal/adequacy.h"
#include "marginal/priors.h"

static const char CLASS[] = "nadir.marginal";

typedef struct {
    const void *tag;
    bool is_open;
    nd_laplace laplace;
} marginal;

static nd_laplace *check_open(lua_State *L)
{
    marginal *m = nd_test_tagged(L, 1, sizeof *m, CLASS);
    luaL_argcheck(L, m && m->is_open, 1, "not an open marginal");
    if (nd_has_failed(&m->laplace.joint))
        nd_fail_for_memory(L);
    return &m->laplace;
}

static nd_laplace *check_at_mode(lua_State *L)
{
    nd_laplace *l = check_open(L);
    luaL_argcheck(L, l->is_current && l->outcome == ND_AT_MODE, 1, "not at a mode");
    return l;
}

static int leave_with(lua_State *L, int results)
{
    check_open(L);
    return results;
}

static double *push_vector(lua_State *L, size_t length)
{
    return nd_values(nd_new_array(L, length, 1, false));
}

static int l_close(lua_State *L)
{
    marginal *m = luaL_checkudata(L, 1, CLASS);
    if (m->is_open)
        nd_close_laplace(&m->laplace);
    m->is_open = false;
    return 0;
}

/* core.marginal(session, is_effect) -> that of its recording, whose effects start at its point; nil where their Hessian
 * is too large and dense */
static int l_marginal(lua_State *L)
{
    nd_session *s = nd_enter(L);
    nd_replay *replay = nd_replay_of(&s->objective.model);
    const nd_array *is_effect = nd_check_data(L, 2, "nd.random");
    luaL_argcheck(L, replay && replay->graph.input_count == ND_DATA_INPUT, 1, "no recording of its own");
    luaL_argcheck(L, nd_entries(is_effect) == s->transform.parameters, 2, "wrong length");
    luaL_argcheck(L, nd_max_abs(nd_entries(is_effect), nd_values(is_effect)) > 0, 2, "no effects");
    marginal *m = lua_newuserdatauv(L, sizeof *m, 0);
    *m = (marginal){.tag = CLASS, .is_open = true};
    luaL_setmetatable(L, CLASS);
    nd_locate(s, &s->point);
    m->is_open = nd_open_laplace(&m->laplace, replay, nd_values(is_effect), s->theta);
    if (m->is_open)
        return 1;
    bool has_failed = nd_has_failed(&m->laplace.joint);
    nd_close_laplace(&m->laplace);
    if (has_failed)
        nd_fail_for_memory(L);
    return 0;
}

/* marginal:move(parameters) -> nil; or why there is no mode (see mode.h), and a flag for each effect at fault */
static int l_move(lua_State *L)
{
#define TEXT_OF(NAME, text) text,
    static const char *const outcomes[] = {ND_MODE_OUTCOMES(TEXT_OF)};
    nd_laplace *l = check_open(L);
    const nd_array *theta = nd_check_data(L, 2, "nd.random");
    luaL_argcheck(L, nd_entries(theta) == l->joint.parameters, 2, "wrong length");
    nd_mode_outcome outcome = nd_move_laplace(l, nd_values(theta));
    outcome = l->is_current ? outcome : ND_MODE_NOT_FINITE;
    if (outcome == ND_AT_MODE)
        return leave_with(L, 0);
    lua_pushstring(L, outcomes[outcome]);
    nd_push_array_of(L, l->joint.effects, 1, false, l->mode.culprits);
    return leave_with(L, 2);
}

/* marginal:effects() -> where the last search left them, and the joint's value there */
static int l_effects(lua_State *L)
{
    const nd_laplace *l = check_open(L);
    nd_push_array_of(L, l->joint.effects, 1, false, l->mode.at.u);
    lua_pushnumber(L, l->mode.value);
    return 2;
}

/* marginal:value(points) */
static int l_value(lua_State *L)
{
    nd_laplace *l = check_at_mode(L);
    size_t points = nd_check_count(L, 2, "the points");
    luaL_argcheck(L, points >= 1 && points <= ND_MOST_POINTS, 2, "out of range");
    lua_pushnumber(L, nd_marginal_value(l, points));
    return leave_with(L, 1);
}

/* marginal:gradient() -> that of the last value */
static int l_gradient(lua_State *L)
{
    nd_laplace *l = check_at_mode(L);
    double *gradient = push_vector(L, l->joint.parameters);
    if (l->points > 0 && isfinite(l->value))
        nd_marginal_gradient(l, gradient);
    else
        nd_fill(l->joint.parameters, NAN, gradient);
    return leave_with(L, 1);
}

/* marginal:rounding() -> the fields of an nd_rounding */
static int l_rounding(lua_State *L)
{
    nd_rounding rounding = nd_marginal_rounding(check_at_mode(L));
    lua_pushnumber(L, rounding.bound);
    lua_pushboolean(L, rounding.complete);
    return leave_with(L, 2);
}

/* marginal:blocks() -> the effects in the largest independent block, and whether quadrature can be used */
static int l_blocks(lua_State *L)
{
    nd_laplace *l = check_open(L);
    lua_pushinteger(L, (lua_Integer)l->blocks.largest);
    lua_pushboolean(L, nd_allows_quadrature(l));
    return leave_with(L, 2);
}

/* marginal:priors() -> an nd_prior for each effect */
static int l_priors(lua_State *L)
{
    nd_laplace *l = check_open(L);
    nd_find_priors(&l->joint, push_vector(L, l->joint.effects));
    return leave_with(L, 1);
}

/* marginal:precision() -> the lower triangle of H, and the diagonal of its inverse */
static int l_precision(lua_State *L)
{
    nd_laplace *l = check_at_mode(L);
    const nd_symmetric *h = l->mode.precision.matrix;
    nd_push_sparse(L, h->plan->pattern, h->entries, true);
    double *variances = push_vector(L, l->joint.effects);
    nd_invert_precision(&l->mode.precision, l->inverse);
    for (size_t j = 0; j < l->joint.effects; j++)
        variances[j] = l->inverse[h->plan->diagonal[j]];
    return leave_with(L, 2);
}

/* marginal:follow(directions) -> how the mode moves as the parameters do along each column */
static int l_follow(lua_State *L)
{
    nd_laplace *l = check_at_mode(L);
    const nd_array *directions = nd_check_data(L, 2, "nd.random");
    size_t p = l->joint.parameters, q = l->joint.effects;
    luaL_argcheck(L, directions->rows == p, 2, "wrong length");
    double *moves = nd_values(nd_new_array(L, q, directions->columns, true));
    for (size_t k = 0; k < directions->columns; k++)
        nd_follow_mode(l, nd_values(directions) + k * p, moves + k * q);
    return leave_with(L, 1);
}

/* marginal:next_term() -> see nd_next_term */
static int l_next_term(lua_State *L)
{
    lua_pushnumber(L, nd_next_term(check_at_mode(L)));
    return leave_with(L, 1);
}

/* marginal:rival() -> flags and a gain, as nd_find_rival_mode gives them; or nothing */
static int l_rival(lua_State *L)
{
    nd_laplace *l = check_at_mode(L);
    double gain = nd_find_rival_mode(l, push_vector(L, l->joint.effects));
    lua_pushnumber(L, gain);
    return leave_with(L, isnan(gain) ? 0 : 2);
}

void nd_open_marginal(lua_State *L)
{
    static const luaL_Reg methods[] = {{"__gc", l_close},          {"close", l_close},   {"move", l_move},
                                       {"effects", l_effects},     {"value", l_value},   {"gradient", l_gradient},
                                       {"rounding", l_rounding},   {"blocks", l_blocks}, {"priors", l_priors},
                                       {"precision", l_precision}, {"follow", l_follow}, {"next_term", l_next_term},
                                       {"rival", l_rival},         {NULL, NULL}};
    static const luaL_Reg functions[] = {{"marginal", l_marginal}, {NULL, NULL}};
    nd_new_class(L, CLASS, methods);
    nd_add_functions(L, functions);
}
