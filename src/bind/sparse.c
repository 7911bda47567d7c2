/* The sparse matrix type. */
#include "bind/sparse.h"

#include <string.h>

#include "bind/calls.h"
#include "io/svmlight.h"
#include "linalg/dense.h"
#include "linalg/sparse_lu.h"
#include "linalg/symmetric.h"
#include "linalg/vector.h"

static const char CLASS[] = "nadir.sparse", SCRATCH_CLASS[] = "nadir.scratch";

/* A matrix holds its entries, and its factors once it has been solved with. */
enum { ENTRIES, FACTORS, BUFFERS };
/* These take 2.4 GB. */
enum { MOST_PRODUCT_ENTRIES = 200000000 };

static nd_buffer **new_sparse(lua_State *L)
{
    nd_buffer **owned = lua_newuserdatauv(L, BUFFERS * sizeof(nd_buffer *), 0);
    owned[ENTRIES] = owned[FACTORS] = NULL;
    luaL_setmetatable(L, CLASS);
    return owned;
}

static int finish_sparse(lua_State *L, nd_buffer **owned, nd_buffer *buffer)
{
    *owned = buffer;
    if (!buffer)
        nd_fail_for_memory(L);
    return 1;
}

/* The buffer of the matrix at that index, whose data is an nd_sparse. */
static nd_buffer *check_sparse(lua_State *L, int index)
{
    nd_buffer *buffer = *(nd_buffer **)luaL_checkudata(L, index, CLASS);
    if (!buffer)
        nd_fail(L, "this matrix has been collected");
    return buffer;
}

void nd_push_sparse(lua_State *L, const nd_pattern *p, const double *entries, bool lower)
{
    size_t count = 0, most = lower ? (nd_pattern_entries(p) + p->rows) / 2 : nd_pattern_entries(p);
    nd_buffer **owned = new_sparse(L);
    finish_sparse(L, owned, nd_sparse_new(p->rows, p->columns, most));
    nd_sparse *sparse = (*owned)->data;
    for (size_t i = 0; i < p->rows; i++) {
        for (int32_t k = p->first[i]; k < p->first[i + 1]; k++)
            if (entries[k] != 0 && !(lower && (size_t)p->column[k] > i)) {
                sparse->column[count] = p->column[k];
                sparse->values[count++] = entries[k];
            }
        sparse->first[i + 1] = count;
    }
}

static int l_free_scratch(lua_State *L)
{
    nd_scratch_free(luaL_checkudata(L, 1, SCRATCH_CLASS));
    return 0;
}

nd_scratch *nd_push_scratch(lua_State *L)
{
    nd_scratch *scratch = lua_newuserdatauv(L, sizeof *scratch, 0);
    *scratch = (nd_scratch){0};
    luaL_setmetatable(L, SCRATCH_CLASS);
    lua_toclose(L, -1);
    return scratch;
}

static int l_collect(lua_State *L)
{
    nd_buffer **owned = luaL_checkudata(L, 1, CLASS);
    nd_buffer_release(owned[ENTRIES]);
    nd_buffer_release(owned[FACTORS]);
    owned[ENTRIES] = owned[FACTORS] = NULL;
    return 0;
}

/* core.sparse(rows, columns, values, row_count, column_count) */
static int l_sparse(lua_State *L)
{
    const nd_array *values = nd_check_data(L, 3, "nd.sparse");
    size_t rows = nd_check_count(L, 4, "nd.sparse: the number of rows");
    size_t columns = nd_check_count(L, 5, "nd.sparse: the number of columns");
    const nd_buffer *row = nd_check_indices(L, 1, rows, "nd.sparse"),
                    *column = nd_check_indices(L, 2, columns, "nd.sparse");
    if (row->bytes != column->bytes || row->bytes != nd_entries(values) * sizeof(int32_t))
        nd_fail(L, "nd.sparse: the rows, the columns and the values must have one length");
    nd_buffer **owned = new_sparse(L);
    return finish_sparse(
        L, owned,
        nd_sparse_from_triples(rows, columns, nd_entries(values), row->data, column->data, nd_values(values)));
}

/* core.sparse_triples(S) -> rows, columns, values */
static int l_triples(lua_State *L)
{
    const nd_sparse *sparse = check_sparse(L, 1)->data;
    size_t entries = sparse->first[sparse->rows];
    double *row = nd_values(nd_new_array(L, entries, 1, false)),
           *column = nd_values(nd_new_array(L, entries, 1, false));
    for (size_t i = 0; i < sparse->rows; i++)
        for (size_t k = sparse->first[i]; k < sparse->first[i + 1]; k++) {
            row[k] = (double)i + 1;
            column[k] = sparse->column[k] + 1;
        }
    nd_push_array_of(L, entries, 1, false, sparse->values);
    return 3;
}

/* core.sparse_to_dense(S) */
static int l_to_dense(lua_State *L)
{
    const nd_sparse *sparse = check_sparse(L, 1)->data;
    double *dense = nd_values(nd_new_array(L, sparse->rows, sparse->columns, true));
    memset(dense, 0, sparse->rows * sparse->columns * sizeof *dense);
    for (size_t i = 0; i < sparse->rows; i++)
        for (size_t k = sparse->first[i]; k < sparse->first[i + 1]; k++)
            dense[i + (size_t)sparse->column[k] * sparse->rows] += sparse->values[k];
    return 1;
}

static int l_index(lua_State *L)
{
    const nd_sparse *sparse = check_sparse(L, 1)->data;
    if (lua_type(L, 2) == LUA_TSTRING) {
        const char *keys[] = {"rows", "columns", "entries"};
        size_t counts[] = {sparse->rows, sparse->columns, sparse->first[sparse->rows]};
        for (size_t k = 0; k < 3; k++)
            if (strcmp(lua_tostring(L, 2), keys[k]) == 0) {
                lua_pushinteger(L, (lua_Integer)counts[k]);
                return 1;
            }
        return 0;
    }
    if (lua_type(L, 2) == LUA_TNUMBER) {
        size_t i = nd_check_count(L, 2, "a row");
        if (i < 1 || i > sparse->rows)
            return 0;
        double *row = nd_values(nd_new_array(L, sparse->columns, 1, false));
        memset(row, 0, sparse->columns * sizeof *row);
        for (size_t k = sparse->first[i - 1]; k < sparse->first[i]; k++)
            row[sparse->column[k]] += sparse->values[k];
        return 1;
    }
    const nd_buffer *rows = nd_check_indices(L, 2, sparse->rows, "indexing");
    nd_buffer **owned = new_sparse(L);
    return finish_sparse(L, owned, nd_sparse_select_rows(sparse, rows->bytes / sizeof(int32_t), rows->data));
}

static int l_length(lua_State *L)
{
    lua_pushinteger(L, (lua_Integer)((const nd_sparse *)check_sparse(L, 1)->data)->rows);
    return 1;
}

static int l_tostring(lua_State *L)
{
    const nd_sparse *sparse = check_sparse(L, 1)->data;
    lua_pushfstring(L, "a sparse %d by %d matrix with %I entries", (int)sparse->rows, (int)sparse->columns,
                    (lua_Integer)sparse->first[sparse->rows]);
    return 1;
}

static int l_transpose(lua_State *L)
{
    const nd_sparse *sparse = check_sparse(L, 1)->data;
    nd_buffer **owned = new_sparse(L);
    return finish_sparse(L, owned, nd_sparse_transpose(sparse));
}

static bool is_sparse(lua_State *L, int index)
{
    return luaL_testudata(L, index, CLASS) != NULL;
}

static int l_refuse(lua_State *L)
{
    nd_fail(L, "a sparse matrix can be added to another, and multiplied or divided by a plain number; use nd.dot for "
               "products, or nd.array to make it dense");
    return 0;
}

/* The sparse matrix at `index`, times one number and over another. */
static int push_scaled(lua_State *L, int index, double times, double over)
{
    const nd_sparse *a = check_sparse(L, index)->data;
    if (!isfinite(times) || over == 0 || isnan(over))
        nd_fail(L, "this would turn the zeros of a sparse matrix into NaN");
    size_t entries = a->first[a->rows];
    nd_buffer **owned = new_sparse(L);
    finish_sparse(L, owned, nd_sparse_new(a->rows, a->columns, entries));
    nd_sparse *scaled = (*owned)->data;
    memcpy(scaled->first, a->first, (a->rows + 1) * sizeof *a->first);
    memcpy(scaled->column, a->column, entries * sizeof *a->column);
    for (size_t k = 0; k < entries; k++)
        scaled->values[k] = a->values[k] * times / over;
    return 1;
}

static int l_multiply(lua_State *L)
{
    int number = is_sparse(L, 1) ? 2 : 1;
    return lua_type(L, number) == LUA_TNUMBER ? push_scaled(L, 3 - number, lua_tonumber(L, number), 1) : l_refuse(L);
}

static int l_divide(lua_State *L)
{
    return lua_type(L, 2) == LUA_TNUMBER ? push_scaled(L, 1, 1, lua_tonumber(L, 2)) : l_refuse(L);
}

static int l_negate(lua_State *L)
{
    return push_scaled(L, 1, -1, 1);
}

static void fail_for_sides(lua_State *L, const nd_sparse *a, const nd_sparse *b)
{
    nd_fail(L, "the sides of a sparse %d by %d matrix and a sparse %d by %d matrix do not match", (int)a->rows,
            (int)a->columns, (int)b->rows, (int)b->columns);
}

static int push_sum(lua_State *L, double weight)
{
    if (!is_sparse(L, 1) || !is_sparse(L, 2))
        return l_refuse(L);
    const nd_sparse *a = check_sparse(L, 1)->data, *b = check_sparse(L, 2)->data;
    if (a->rows != b->rows || a->columns != b->columns)
        fail_for_sides(L, a, b);
    nd_buffer **owned = new_sparse(L);
    return finish_sparse(L, owned, nd_sparse_sum(a, weight, b));
}

static int l_add(lua_State *L)
{
    return push_sum(L, 1);
}

static int l_subtract(lua_State *L)
{
    return push_sum(L, -1);
}

/* core.sparse_product(A, B), of two sparse matrices */
static int l_product(lua_State *L)
{
    const nd_sparse *a = check_sparse(L, 1)->data, *b = check_sparse(L, 2)->data;
    if (a->columns != b->rows)
        fail_for_sides(L, a, b);
    nd_buffer **owned = new_sparse(L);
    *owned = nd_sparse_product(a, b, MOST_PRODUCT_ENTRIES);
    if (!*owned)
        nd_fail(L, "nd.dot: this sparse product needs more memory than there is, or over %d entries",
                MOST_PRODUCT_ENTRIES);
    return 1;
}

/* core.sparse_lengths(S, B) -> the length of each column of S B, which is never held */
static int l_lengths(lua_State *L)
{
    const nd_sparse *sparse = check_sparse(L, 1)->data;
    const nd_array *b = nd_check_data(L, 2, "a covariance");
    luaL_argcheck(L, b->rows == sparse->columns, 2, "the sides do not match");
    double *product = nd_values(nd_new_array(L, sparse->rows, 1, false));
    double *lengths = nd_values(nd_new_array(L, b->columns, 1, false));
    for (size_t j = 0; j < b->columns; j++) {
        nd_sparse_multiply(sparse, 0, nd_matrix(nd_values(b) + j * b->rows, b->rows, 1),
                           nd_matrix(product, sparse->rows, 1));
        lengths[j] = nd_norm(sparse->rows, product);
    }
    return 1;
}

/* core.sparse_dot(S, b, transposed): S b, or S'b. */
static int l_dot(lua_State *L)
{
    nd_buffer *table = check_sparse(L, 1);
    const nd_sparse *sparse = table->data;
    nd_value b = {.array = nd_check_array(L, 2, "nd.dot")};
    bool transposed = lua_toboolean(L, 3);
    if (b.array->rows != (transposed ? sparse->rows : sparse->columns))
        nd_fail(L, "nd.dot: the sides of a sparse %d by %d matrix and %s do not match", (int)sparse->rows,
                (int)sparse->columns, nd_describe(L, b.array));
    nd_operation product = {.op = transposed ? &nd_sparse_cross_product_op : &nd_sparse_product_op, .table = table};
    nd_push_operation(L, product, &b, NULL, transposed ? sparse->columns : sparse->rows, b.array->columns,
                      b.array->is_matrix ? 2 : 1);
    return 1;
}

/* core.sparse_solve(S, b) */
static int l_solve(lua_State *L)
{
    const nd_sparse *sparse = check_sparse(L, 1)->data;
    nd_value b = {.array = nd_check_array(L, 2, "nd.linear_solve")};
    if (sparse->rows != sparse->columns)
        nd_fail(L, "nd.linear_solve: expected a square matrix, but got a sparse %d by %d matrix", (int)sparse->rows,
                (int)sparse->columns);
    if (b.array->rows != sparse->rows)
        nd_fail(L, "nd.linear_solve: the matrix has %d rows, but the right-hand side is %s", (int)sparse->rows,
                nd_describe(L, b.array));
    nd_buffer **factors = (nd_buffer **)lua_touserdata(L, 1) + FACTORS;
    if (!*factors)
        finish_sparse(L, factors, nd_sparse_lu_new(sparse));
    nd_push_operation(L, (nd_operation){.op = &nd_sparse_solve_op, .table = *factors}, &b, NULL, sparse->rows,
                      b.array->columns, b.array->is_matrix ? 2 : 1);
    return 1;
}

/* core.sparse_factor_solve(lower, B, forwards, backwards) -> B, with each column solved by the Cholesky factor L, by
 * its transpose, or by both. Variables whose diagonal is 0 are left out. Nothing where the rest is not definite. */
static int l_factor_solve(lua_State *L)
{
    const nd_sparse *lower = check_sparse(L, 1)->data;
    const nd_array *b = nd_check_data(L, 2, "a covariance");
    bool forwards = lua_toboolean(L, 3), backwards = lua_toboolean(L, 4);
    size_t n = lower->rows;
    luaL_argcheck(L, n > 0 && lower->columns == n && b->rows == n, 2, "the sides do not match");
    nd_scratch *scratch = nd_push_scratch(L);
    nd_symmetric *a = nd_symmetric_from_lower(lower, scratch);
    double *weights = nd_scratch_doubles(scratch, n);
    if (!a || !weights)
        nd_fail_for_memory(L);
    for (size_t i = 0; i < n; i++)
        weights[i] = nd_diagonal_of(a, i) > 0 ? 1 / sqrt(nd_diagonal_of(a, i)) : 0;
    nd_factoring result = nd_factorise(a, (nd_pivoting){.weights = weights, .stops = true});
    if (result == ND_NO_ROOM)
        nd_fail_for_memory(L);
    if (result != ND_DEFINITE)
        return 0;
    double *v = nd_values(nd_push_array_of(L, n, b->columns, b->is_matrix, nd_values(b)));
    for (size_t k = 0; k < b->columns; k++, v += n) {
        for (size_t i = 0; forwards && i < n; i++)
            v[i] *= weights[i];
        if (forwards)
            nd_factor_solve(a, v);
        if (backwards)
            nd_factor_solve_transposed(a, v);
        for (size_t i = 0; backwards && i < n; i++)
            v[i] *= weights[i];
    }
    return 1;
}

/* core.read_svmlight(text, first_index, columns) -> matrix, labels; or nil, fault, line, token */
static int l_read_svmlight(lua_State *L)
{
    size_t length;
    const char *text = luaL_checklstring(L, 1, &length);
    nd_svmlight result = {.first_index = (int)luaL_checkinteger(L, 2), .columns = nd_check_count(L, 3, "columns")};
    nd_buffer **matrix = new_sparse(L);
    nd_array *labels = nd_new_empty_array(L);
    bool read = nd_read_svmlight(text, length, &result);
    *matrix = result.matrix;
    labels->buffer = result.labels;
    if (read) {
        labels->rows = ((const nd_sparse *)result.matrix->data)->rows;
        return 2;
    }
    lua_pushnil(L);
    lua_pushstring(L, result.fault);
    lua_pushinteger(L, (lua_Integer)result.line);
    lua_pushlstring(L, result.token, result.token_length);
    return 4;
}

void nd_open_sparse(lua_State *L)
{
    static const luaL_Reg metamethods[] = {
        {"__gc", l_collect}, {"__index", l_index},  {"__len", l_length},   {"__tostring", l_tostring},
        {"__add", l_add},    {"__sub", l_subtract}, {"__mul", l_multiply}, {"__div", l_divide},
        {"__unm", l_negate}, {"__pow", l_refuse},   {"__mod", l_refuse},   {"__idiv", l_refuse},
        {NULL, NULL}};
    static const luaL_Reg functions[] = {{"sparse", l_sparse},
                                         {"sparse_solve", l_solve},
                                         {"sparse_factor_solve", l_factor_solve},
                                         {"sparse_triples", l_triples},
                                         {"sparse_to_dense", l_to_dense},
                                         {"sparse_dot", l_dot},
                                         {"sparse_product", l_product},
                                         {"sparse_lengths", l_lengths},
                                         {"sparse_transpose", l_transpose},
                                         {"read_svmlight", l_read_svmlight},
                                         {NULL, NULL}};
    static const luaL_Reg of_scratch[] = {{"__gc", l_free_scratch}, {"__close", l_free_scratch}, {NULL, NULL}};
    nd_new_class(L, SCRATCH_CLASS, of_scratch);
    nd_new_class(L, CLASS, metamethods);
    nd_add_functions(L, functions);
}
