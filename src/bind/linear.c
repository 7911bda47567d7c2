/* Factorisations and distributions for the statistics that lua/nadir does once per fit. */
#include "bind/value.h"
#include "linalg/dense.h"
#include "linalg/regression.h"
#include "linalg/vector.h"
#include "solve/linear_cg.h"

static nd_array *push_copy(lua_State *L, bool square)
{
    const nd_array *a = nd_check_data(L, 1, "a factorisation");
    luaL_argcheck(L, !square || a->rows == a->columns, 1, "not square");
    return nd_push_array_of(L, a->rows, a->columns, true, nd_values(a));
}

/* core.eigen(A) -> vectors, ascending values; nothing unless A is finite */
static int l_eigen(lua_State *L)
{
    const nd_array *vectors = push_copy(L, true);
    return nd_eigen(vectors->rows, nd_values(vectors), nd_values(nd_new_array(L, vectors->rows, 1, false))) ? 2 : 0;
}

/* core.triangle(A) -> R of A = QR; nothing unless A is finite */
static int l_triangle(lua_State *L)
{
    const nd_array *a = nd_check_data(L, 1, "linear algebra");
    double *r = nd_values(nd_new_array(L, a->columns, a->columns, true));
    if (nd_quick_triangle(a->rows, a->columns, nd_values(a), false, r))
        return 1;
    bool done = nd_qr_triangle(a->rows, a->columns, nd_values(push_copy(L, false)), r);
    lua_pop(L, 1);
    return done;
}

/* core.whiten(J, A, least) -> B, where J B is orthonormal and B spans what it can of A; and the rest of A, along which
 * J is at most `least` long, if there is any. Nothing unless J is finite. */
static int l_whiten(lua_State *L)
{
    const nd_array *jacobian = nd_check_data(L, 1, "linear algebra"), *axes = nd_check_data(L, 2, "linear algebra");
    double least = luaL_checknumber(L, 3);
    size_t m = jacobian->rows, n = axes->rows, count = axes->columns, rank = 0;
    luaL_argcheck(L, jacobian->columns == n && count <= n, 2, "wrong shape");
    double *triangle = nd_push_buffer(L, (3 * n * n + n) * sizeof(double))->data;
    double *turned = triangle + n * n, *right = turned + n * n, *singular = right + n * n;
    if (!nd_quick_triangle(m, n, nd_values(jacobian), false, triangle) &&
        !nd_qr_triangle(m, n, nd_values(push_copy(L, false)), triangle))
        return 0;
    nd_view basis = nd_matrix(nd_values(axes), n, count);
    nd_multiply(nd_matrix(triangle, n, n), basis, nd_matrix(turned, n, count));
    if (!nd_qr_triangle(n, count, turned, triangle) || !nd_svd(count, triangle, singular, right))
        return 0;
    for (size_t i = 0; i < count * count; i++)
        triangle[i] = right[i / count + i % count * count];
    nd_multiply(basis, nd_matrix(triangle, count, count), nd_matrix(turned, n, count));
    for (; rank < count && singular[rank] > least; rank++)
        nd_scale(n, 1 / singular[rank], turned + rank * n);
    nd_push_array_of(L, n, rank, true, turned);
    if (rank < count)
        nd_push_array_of(L, n, count - rank, true, turned + rank * n);
    return rank < count ? 2 : 1;
}

/* core.outer_square(A) -> A A', its diagonal, and the least and the greatest of that, which are NaN if any entry is */
static int l_outer_square(lua_State *L)
{
    const nd_array *a = nd_check_data(L, 1, "linear algebra");
    size_t n = a->rows, count = a->columns;
    double *rows = nd_push_buffer(L, n * count * sizeof(double))->data;
    for (size_t j = 0; j < count; j++)
        for (size_t i = 0; i < n; i++)
            rows[j + i * count] = nd_values(a)[i + j * n];
    double *square = nd_values(nd_new_array(L, n, n, true)), *diagonal = nd_values(nd_new_array(L, n, 1, false));
    nd_fill(n * n, 0, square);
    nd_add_symmetric_cross_product(nd_matrix(rows, count, n), nd_matrix(rows, count, n), nd_matrix(square, n, n));
    double least = INFINITY, greatest = 0;
    for (size_t i = 0; i < n; i++) {
        diagonal[i] = square[i + i * n];
        least = isnan(diagonal[i]) ? NAN : nd_min(least, diagonal[i]);
        greatest = isnan(diagonal[i]) ? NAN : nd_max(greatest, diagonal[i]);
    }
    lua_pushnumber(L, least);
    lua_pushnumber(L, greatest);
    return 4;
}

/* core.regress(X, y) -> coefficients, residuals, (X'X)⁻¹ */
static int l_regress(lua_State *L)
{
    nd_value x = {.array = nd_check_data(L, 1, "nd.ols")};
    const nd_array *y = nd_check_data(L, 2, "nd.ols");
    size_t m = x.array->rows, n = x.array->columns;
    luaL_argcheck(L, nd_entries(y) == m, 2, "wrong length");
    double *coefficients = nd_values(nd_new_array(L, n, 1, false)),
           *residuals = nd_values(nd_new_array(L, m, 1, false));
    if (!nd_regress(nd_view_of(&x), nd_values(y), coefficients, residuals, nd_values(nd_new_array(L, n, n, true))))
        nd_fail_for_memory(L);
    return 3;
}

static void apply(lua_State *L, int function, size_t n, const double *v, double *out)
{
    lua_pushvalue(L, function);
    nd_push_array_of(L, n, 1, false, v);
    lua_call(L, 1, 1);
    const nd_array *product = nd_check_data(L, -1, "nd.linear_cg");
    if (nd_entries(product) != n)
        nd_fail(L, "nd.linear_cg: a function returned %s for a vector of %d", nd_describe(L, product), (int)n);
    nd_copy(n, nd_values(product), out);
    lua_pop(L, 1);
}

/* core.conjugate_gradients(multiply, precondition, b, watch) -> x, and whether A was positive along every direction.
 * It runs until watch(x, residual norm, step size, step norm) returns true. */
static int l_conjugate_gradients(lua_State *L)
{
    const nd_array *b = nd_check_data(L, 3, "nd.linear_cg");
    size_t n = nd_entries(b);
    lua_settop(L, 4);
    double *work = nd_values(nd_new_array(L, n, 4, true));
    nd_cg cg = {n, work, work + n, work + 2 * n, work + 3 * n, 0};
    nd_copy(n, nd_values(b), cg.residual);
    nd_cg_start(&cg);
    bool positive = true;
    for (bool stop = false; !stop; lua_pop(L, 1)) {
        if (lua_isnil(L, 2))
            nd_copy(n, cg.residual, cg.product);
        else
            apply(L, 2, n, cg.residual, cg.product);
        nd_cg_turn(&cg);
        apply(L, 1, n, cg.direction, cg.product);
        double length = nd_cg_step_length(&cg);
        positive = cg.rho > 0 && length > 0 && isfinite(length);
        if (!positive)
            break;
        nd_cg_advance(&cg, length);
        lua_pushvalue(L, 4);
        nd_push_array_of(L, n, 1, false, cg.x);
        lua_pushnumber(L, nd_norm(n, cg.residual));
        lua_pushnumber(L, length);
        lua_pushnumber(L, length * nd_norm(n, cg.direction));
        lua_call(L, 4, 1);
        stop = lua_toboolean(L, -1);
    }
    nd_push_array_of(L, n, 1, false, cg.x);
    lua_pushboolean(L, positive);
    return 2;
}

#define DISTRIBUTION(name)                                                            \
    static int l_##name(lua_State *L)                                                 \
    {                                                                                 \
        lua_pushnumber(L, nd_##name(luaL_checknumber(L, 1), luaL_checknumber(L, 2))); \
        return 1;                                                                     \
    }
DISTRIBUTION(t_quantile)
DISTRIBUTION(t_upper_tail)
DISTRIBUTION(chi_squared_upper_tail)

void nd_open_linear(lua_State *L)
{
    static const luaL_Reg functions[] = {{"eigen", l_eigen},
                                         {"triangle", l_triangle},
                                         {"whiten", l_whiten},
                                         {"outer_square", l_outer_square},
                                         {"regress", l_regress},
                                         {"conjugate_gradients", l_conjugate_gradients},
                                         {"t_quantile", l_t_quantile},
                                         {"t_upper_tail", l_t_upper_tail},
                                         {"chi_squared_upper_tail", l_chi_squared_upper_tail},
                                         {NULL, NULL}};
    nd_add_functions(L, functions);
}
