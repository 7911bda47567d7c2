/* The methods of a session for sparse Hessians: their cost, and the spread of a fit.
 * A symmetric matrix crosses over as its lower triangle. */
#include "verdict/sparse_spread.h"
#include "bind/session.h"
#include "bind/sparse.h"
#include "solve/sparse_hessian.h"

static void *need(lua_State *L, void *memory)
{
    if (!memory)
        nd_fail_for_memory(L);
    return memory;
}

/* session:sparsity(seek) -> the products that a sparse Hessian takes, and the flops of its factor; nothing where it is
 * dense. Without `seek`, also nothing where that has not been looked into. */
static int l_sparsity(lua_State *L)
{
    nd_session *s = nd_enter(L);
    nd_evaluator f = nd_evaluator_of(s, ND_PRECISE);
    bool sparse = lua_toboolean(L, 2) ? nd_is_sparse(&f, s->point.x) : nd_was_sparse(&f);
    nd_leave(L, s);
    if (!sparse)
        return 0;
    lua_pushinteger(L, (lua_Integer)nd_sparse_colouring(&f)->colours);
    lua_pushnumber(L, nd_sparse_flops(&f));
    return 2;
}

/* session:need_hessians(), before the search: a sparse one is then taken however dear it is. */
static int l_need_hessians(lua_State *L)
{
    nd_enter(L)->hessians.is_needed = true;
    return 0;
}

/* ∂parameters/∂variables */
typedef struct {
    const nd_pattern *pattern;
    double *entries;
} stretch;

static stretch find_stretch(lua_State *L, nd_session *s, nd_scratch *scratch)
{
    const nd_pattern *p = need(L, nd_pattern_keep(scratch, nd_transform_pattern(&s->transform, SIZE_MAX)));
    double *entries = need(L, nd_scratch_doubles(scratch, nd_pattern_entries(p)));
    double *direction = need(L, nd_scratch_doubles(scratch, p->columns + p->rows)), *product = direction + p->columns;
    nd_colouring colouring;
    if (!nd_colour_columns(&colouring, p, scratch))
        nd_fail_for_memory(L);
    nd_locate(s, &s->point);
    for (size_t colour = 0; colour < colouring.colours; colour++) {
        nd_colour_direction(&colouring, colour, direction);
        nd_push_forward(&s->transform, s->theta, direction, product);
        nd_read_product(&colouring, colour, product, entries);
    }
    return (stretch){p, entries};
}

/* The diagonal of S Z S'. The variables of one parameter are all coupled, so Z's pattern has what this needs. */
static void push_variances(lua_State *L, stretch by, const nd_sparse_spread *spread, double *row)
{
    const nd_pattern *s = by.pattern, *z = spread->pattern;
    double *variances = nd_values(nd_new_array(L, s->rows, 1, false));
    for (size_t i = 0; i < s->rows; i++) {
        variances[i] = 0;
        for (int32_t a = s->first[i]; a < s->first[i + 1]; a++)
            row[s->column[a]] = by.entries[a];
        for (int32_t a = s->first[i]; a < s->first[i + 1]; a++)
            for (int32_t k = z->first[s->column[a]]; k < z->first[s->column[a] + 1]; k++)
                variances[i] += row[z->column[k]] != 0 ? by.entries[a] * spread->inverse[k] * row[z->column[k]] : 0;
        for (int32_t a = s->first[i]; a < s->first[i + 1]; a++)
            row[s->column[a]] = 0;
    }
}

static void set_directions(lua_State *L, const char *key, stretch by, nd_directions directions)
{
    const nd_pattern *p = by.pattern;
    if (directions.count == 0)
        return;
    double *columns = nd_values(nd_new_array(L, p->rows, directions.count, true));
    for (size_t k = 0; k < directions.count; k++)
        nd_pattern_apply(p, by.entries, directions.values + k * p->columns, columns + k * p->rows);
    lua_setfield(L, -2, key);
}

/* Without the bending of the transform, as session:hessian gives it. */
static void set_hessian(lua_State *L, nd_session *s, nd_scratch *scratch)
{
    nd_evaluator f = nd_evaluator_of(s, ND_PRECISE);
    size_t n = s->problem.n;
    double *room = need(L, nd_scratch_doubles(scratch, 4 * n)), *direction = room + 2 * n, *product = room + 3 * n;
    nd_point at = {.x = room, .gradient = room + n};
    nd_copy(n, nd_place_of_sparse_hessian(&f, s->point.x), at.x);
    const nd_symmetric *hessian = nd_sparse_hessian_at(&f, &at);
    if (!hessian)
        return;
    const nd_pattern *p = hessian->plan->pattern;
    double *entries = hessian->entries;
    if (!s->transform.identity) {
        const nd_colouring *colouring = nd_sparse_colouring(&f);
        entries = need(L, nd_scratch_doubles(scratch, nd_pattern_entries(p)));
        for (size_t colour = 0; colour < colouring->colours; colour++) {
            nd_colour_direction(colouring, colour, direction);
            nd_fill(n, 0, product);
            nd_add_bending(&s->transform, s->theta, at.gradient, -1, direction, product);
            nd_read_product(colouring, colour, product, entries);
        }
        nd_step(nd_pattern_entries(p), entries, 1, hessian->entries, entries);
    }
    nd_push_sparse(L, p, entries, true);
    lua_setfield(L, -2, "hessian");
}

/* session:sparse_spread(variables, of_residuals) -> a nadir.SparseAxes, of the Hessian or of 2 J'J; nothing where that
 * is not positive definite. */
static int l_sparse_spread(lua_State *L)
{
    nd_session *s = nd_enter(L);
    size_t n = s->problem.n;
    const char *given = luaL_optstring(L, 2, NULL);
    luaL_argcheck(L, !given || lua_rawlen(L, 2) == n, 2, "not the marks of this solve");
    nd_evaluator f = nd_evaluator_of(s, ND_PRECISE);
    f.form = lua_toboolean(L, 3) ? ND_SPARSE_GRAM : ND_SPARSE_IF_ANY;
    nd_scratch *scratch = nd_push_scratch(L);
    const uint8_t *marks = given ? (const uint8_t *)given : need(L, nd_scratch_take(scratch, n, 1));
    nd_sparse_spread spread;
    bool found = nd_find_sparse_spread(&f, s->point.x, marks, scratch, &spread);
    nd_leave(L, s);
    if (!found)
        return 0;
    stretch by = find_stretch(L, s, scratch);
    lua_createtable(L, 0, 8);
    nd_set_number_field(L, "amplification", spread.amplification);
    push_variances(L, by, &spread, need(L, nd_scratch_doubles(scratch, n)));
    lua_setfield(L, -2, "variances");
    nd_push_sparse(L, spread.pattern, spread.matrix, true);
    lua_setfield(L, -2, "information");
    nd_push_sparse(L, by.pattern, by.entries, false);
    lua_setfield(L, -2, "stretch");
    set_directions(L, "axes", by, spread.axes);
    set_directions(L, "ridges", by, spread.ridges);
    set_directions(L, "folds", by, spread.folds);
    set_hessian(L, s, scratch);
    nd_leave(L, s);
    return 1;
}

const luaL_Reg nd_session_sparse_methods[] = {
    {"sparsity", l_sparsity}, {"need_hessians", l_need_hessians}, {"sparse_spread", l_sparse_spread}, {NULL, NULL}};
