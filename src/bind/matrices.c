/* Functions of a square matrix. */
#include "bind/value.h"

static nd_value check_square(lua_State *L, const char *who)
{
    nd_array *a = nd_check_array(L, 1, who);
    if (!a->is_matrix || a->rows != a->columns)
        nd_fail(L, "%s: expected a square matrix, but got %s", who, nd_describe(L, a));
    return (nd_value){.array = a};
}

/* core.solve(A, b): NaN where A is singular. */
static int l_solve(lua_State *L)
{
    nd_value a = check_square(L, "nd.linear_solve"), b = {.array = nd_check_array(L, 2, "nd.linear_solve")};
    if (b.array->rows != a.array->rows)
        nd_fail(L, "nd.linear_solve: the matrix has %d rows, but the right-hand side is %s", (int)a.array->rows,
                nd_describe(L, b.array));
    nd_push_operation(L, (nd_operation){.op = &nd_solve_op}, &a, &b, b.array->rows, b.array->columns,
                      1 + b.array->is_matrix);
    return 1;
}

static int l_log_determinant(lua_State *L)
{
    nd_value a = check_square(L, "nd.logdet");
    nd_push_operation(L, (nd_operation){.op = &nd_log_determinant_op}, &a, NULL, 1, 1, 0);
    return 1;
}

static int l_log_abs_determinant(lua_State *L)
{
    nd_value a = check_square(L, "nd.logabsdet");
    nd_push_operation(L, (nd_operation){.op = &nd_log_determinant_op, .offset = 1}, &a, NULL, 1, 1, 0);
    return 1;
}

void nd_open_matrices(lua_State *L)
{
    static const luaL_Reg functions[] = {{"solve", l_solve},
                                         {"log_determinant", l_log_determinant},
                                         {"log_abs_determinant", l_log_abs_determinant},
                                         {NULL, NULL}};
    nd_add_functions(L, functions);
}
