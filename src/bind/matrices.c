/* Functions of a square matrix. Each gives NaN where its decomposition fails. */
#include "ops/matrices.h"
#include "bind/calls.h"
#include "linalg/factor.h"

/* The registry's table of the last factor. Its one weak key is the matrix. */
static const char LAST_FACTOR = 0;

static nd_value check_square(lua_State *L, const char *who)
{
    nd_array *a = nd_check_array(L, 1, who);
    if (!a->is_matrix || a->rows != a->columns)
        nd_fail(L, "%s: expected a square matrix, but got %s", who, nd_describe(L, a));
    return (nd_value){.array = a};
}

/* `views` is room for those of the operands. */
static nd_call evaluate(lua_State *L, const nd_operation *operation, nd_value in[], nd_view views[], nd_value *result)
{
    for (int k = 0; k < operation->op->operands; k++)
        views[k] = nd_view_of(&in[k]);
    nd_call call = {operation, views, nd_view_of(result), 0};
    if (!nd_operate(&call))
        nd_fail_for_memory(L);
    return call;
}

static nd_value push_result(lua_State *L, const nd_op *op, nd_value in[], size_t rows, size_t columns, bool is_matrix)
{
    nd_view views[3];
    nd_operation operation = {.op = op};
    nd_value result = {.array = nd_new_array(L, rows, columns, is_matrix)};
    nd_call call = evaluate(L, &operation, in, views, &result);
    if (nd_call_is_live(L, &call, in))
        nd_record_node(L, &call, in, &result);
    return result;
}

static nd_value push_plain_factor(lua_State *L, nd_value *a)
{
    nd_value factor = {.array = nd_new_array(L, nd_factor_size(a->array->rows), 1, false)};
    evaluate(L, &(nd_operation){.op = &nd_factor_op}, a, &(nd_view){0}, &factor);
    return factor;
}

/* Pushes the last factor, and says whether it is that of the matrix at stack index 1. Its user value shares the
 * matrix's buffer, which any write would therefore have replaced. */
static bool push_last_factor(lua_State *L, const nd_array *a)
{
    lua_rawgetp(L, LUA_REGISTRYINDEX, &LAST_FACTOR);
    lua_pushvalue(L, 1);
    if (lua_rawget(L, -2) == LUA_TNIL)
        return false;
    lua_getiuservalue(L, -1, ND_FIELDS);
    bool is_current = nd_test_array(L, -1)->buffer == a->buffer;
    lua_pop(L, 1);
    return is_current;
}

static void push_new_factor(lua_State *L, nd_value *a)
{
    lua_rawgetp(L, LUA_REGISTRYINDEX, &LAST_FACTOR);
    for (lua_pushnil(L); lua_next(L, -2); lua_pushnil(L)) {
        lua_pop(L, 1);
        lua_pushnil(L);
        lua_rawset(L, -3);
    }
    push_plain_factor(L, a);
    nd_push_twin(L, a->array);
    lua_setiuservalue(L, -2, ND_FIELDS);
    lua_pushvalue(L, 1);
    lua_pushvalue(L, -2);
    lua_rawset(L, -4);
}

/* Of the matrix at stack index 1. Plain calls share it as nodes do, unless keeping it would cost more than making it.
 */
static nd_value push_factor(lua_State *L, nd_value *a)
{
    enum { FEW_ROWS = 8 };
    if (a->array->rows <= FEW_ROWS)
        return push_plain_factor(L, a);
    if (!push_last_factor(L, a->array))
        push_new_factor(L, a);
    return (nd_value){.array = nd_push_twin(L, nd_test_array(L, -1))};
}

/* Pushes the result of an operation on A, its factor, and B if it takes one. `rank` 0 gives a number. */
static int push_factored(lua_State *L, nd_operation operation, nd_value a, nd_value b, size_t columns, int rank)
{
    nd_view views[3];
    nd_value in[] = {a, push_factor(L, &a), b};
    nd_value result = {.array = rank > 0 ? nd_new_array(L, a.array->rows, columns, rank == 2) : NULL};
    nd_call call = evaluate(L, &operation, in, views, &result);
    if (nd_call_is_live(L, &call, in) && !nd_record_entries(L, &call, in, &result)) {
        if (nd_value_is_live(L, &a))
            nd_record_node(L, &(nd_call){&(nd_operation){.op = &nd_factor_op}, views, views[1], 0}, in, &in[1]);
        nd_record_node(L, &call, in, &result);
    }
    if (!result.array)
        nd_push_number(L, nd_context_of(L), result.number, result.ref);
    return 1;
}

/* core.solve(A, b) */
static int l_solve(lua_State *L)
{
    nd_value a = check_square(L, "nd.linear_solve"), b = {.array = nd_check_array(L, 2, "nd.linear_solve")};
    if (b.array->rows != a.array->rows)
        nd_fail(L, "nd.linear_solve: the matrix has %d rows, but the right-hand side is %s", (int)a.array->rows,
                nd_describe(L, b.array));
    return push_factored(L, (nd_operation){.op = &nd_solve_op}, a, b, b.array->columns, 1 + b.array->is_matrix);
}

/* core.inverse_transposed(A, who) */
static int l_inverse_transposed(lua_State *L)
{
    nd_value a = check_square(L, luaL_checkstring(L, 2));
    return push_factored(L, (nd_operation){.op = &nd_inverse_op}, a, a, a.array->rows, 2);
}

static int push_determinant(lua_State *L, nd_determinant which, const char *who)
{
    nd_operation operation = {.op = &nd_log_determinant_op, .offset = (int32_t)which};
    nd_value a = check_square(L, who);
    return push_factored(L, operation, a, a, 1, 0);
}

static int l_log_determinant(lua_State *L)
{
    return push_determinant(L, ND_LOG_DET, "nd.logdet");
}

static int l_log_abs_determinant(lua_State *L)
{
    return push_determinant(L, ND_LOG_ABS_DET, "nd.logabsdet");
}

/* core.log_definite(S, who): log det S, where S is symmetric and positive definite. */
static int l_log_definite(lua_State *L)
{
    return push_determinant(L, ND_LOG_DEFINITE, luaL_checkstring(L, 2));
}

static int l_cholesky(lua_State *L)
{
    nd_value a = check_square(L, "nd.cholesky");
    push_result(L, &nd_cholesky_op, &a, a.array->rows, a.array->rows, true);
    return 1;
}

/* core.spectrum(A) -> values, vectors */
static int l_spectrum(lua_State *L)
{
    nd_value a = check_square(L, "nd.eigen");
    size_t n = a.array->rows;
    nd_value in[] = {a, push_result(L, &nd_spectrum_op, &a, n * (n + 2), 1, false)};
    nd_array *values = push_result(L, &nd_eigenvalues_op, in, n, 1, false).array;
    /* So `vectors * values` scales the columns. */
    values->traits.down = push_result(L, &nd_eigenvectors_op, in, n, n, true).array->traits.across;
    return 2;
}

static int l_exponential(lua_State *L)
{
    nd_value a = check_square(L, "nd.expm");
    push_result(L, &nd_exponential_op, &a, a.array->rows, a.array->rows, true);
    return 1;
}

/* core.is_symmetric(A): to within rounding. It is for messages, and leaves no trace in a recording. */
static int l_is_symmetric(lua_State *L)
{
    const nd_array *a = check_square(L, "is_symmetric").array;
    lua_pushboolean(L, nd_is_nearly_symmetric(a->rows, nd_values(a)));
    return 1;
}

void nd_open_matrices(lua_State *L)
{
    static const luaL_Reg functions[] = {{"solve", l_solve},
                                         {"inverse_transposed", l_inverse_transposed},
                                         {"log_determinant", l_log_determinant},
                                         {"log_abs_determinant", l_log_abs_determinant},
                                         {"log_definite", l_log_definite},
                                         {"cholesky", l_cholesky},
                                         {"spectrum", l_spectrum},
                                         {"exponential", l_exponential},
                                         {"is_symmetric", l_is_symmetric},
                                         {NULL, NULL}};
    nd_add_functions(L, functions);
    lua_newtable(L);
    lua_newtable(L);
    lua_pushliteral(L, "k");
    lua_setfield(L, -2, "__mode");
    lua_setmetatable(L, -2);
    lua_rawsetp(L, LUA_REGISTRYINDEX, &LAST_FACTOR);
}
