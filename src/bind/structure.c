/* Operations that change an array's shape: reductions, products and joins. */
#include <string.h>

#include "bind/calls.h"
#include "branches/branches.h"

/* Vectors up to this length are multiplied entry by entry while recording, so that a loop over rows can be rolled. */
enum { SHORT = 64 };

static int rank_of(const nd_array *array)
{
    return array->is_matrix ? 2 : 1;
}

/* Σ a[i], or Σ a[i] b[i], on the tape. */
static void push_sum_on_tape(lua_State *L, const nd_array *a, const nd_array *b)
{
    const nd_context *context = nd_context_of(L);
    nd_tape *tape = &context->active->tape;
    nd_ref sum = 0;
    double value = 0;
    for (size_t i = 0; i < nd_entries(a); i++) {
        nd_ref term = nd_ref_of_entry(L, a, i);
        if (b)
            term = nd_tape_map(tape, ND_MUL, (nd_ref[3]){term, nd_ref_of_entry(L, b, i)});
        sum = nd_tape_map(tape, ND_ADD, (nd_ref[3]){i == 0 ? nd_tape_constant(tape, 0) : sum, term});
        value += b ? nd_values(a)[i] * nd_values(b)[i] : nd_values(a)[i];
    }
    nd_push_number(L, context, value, sum);
}

/* Replaces the top of the stack, a matrix of one row or column, by a vector. */
static void flatten(lua_State *L, nd_axis axis)
{
    nd_value value = nd_check_value(L, -1, "flatten");
    nd_array *array = value.array;
    array->rows = nd_entries(array);
    array->columns = 1;
    array->is_matrix = false;
    array->traits = (nd_traits){.down = axis, .masking = array->traits.masking};
    if (nd_value_is_live(L, &value) && !array->cells)
        array->node = nd_slice(&nd_context_of(L)->active->replay.graph, array->node, 0, array->rows, 1);
}

static int reduce(lua_State *L, const nd_op *down, const nd_op *across, const char *who)
{
    lua_settop(L, 2);
    nd_value a = nd_check_value(L, 1, who);
    const char *way = lua_isnil(L, 2) ? NULL : luaL_tolstring(L, 2, NULL);
    if (way && strcmp(way, "rows") != 0 && strcmp(way, "columns") != 0)
        nd_fail(L, "%s: the second argument must be \"rows\" or \"columns\", not %s", who, way);
    if (way && !(a.array && a.array->is_matrix))
        nd_fail(L, "%s: \"%s\" needs a matrix", who, way);
    if (!a.array) {
        lua_settop(L, 1);
    } else if (way) {
        bool rows = *way == 'r';
        nd_push_operation(L, (nd_operation){.op = rows ? across : down}, &a, NULL, rows ? a.array->rows : 1,
                          rows ? 1 : a.array->columns, 2);
        flatten(L, rows ? a.array->traits.down : a.array->traits.across);
    } else if (down == &nd_sum_down_op && a.array->cells && nd_value_is_live(L, &a)) {
        if (nd_spans_branches(&nd_context_of(L)->active->tape, a.array->cells->data, nd_entries(a.array)))
            nd_merge_cells(L, a.array);
        push_sum_on_tape(L, a.array, NULL);
    } else if (a.array->columns == 1) {
        nd_push_operation(L, (nd_operation){.op = down}, &a, NULL, 1, 1, 0);
    } else {
        nd_push_operation(L, (nd_operation){.op = down}, &a, NULL, 1, a.array->columns, 2);
        nd_value row = nd_check_value(L, -1, who);
        nd_push_operation(L, (nd_operation){.op = across}, &row, NULL, 1, 1, 0);
    }
    return 1;
}

static int l_sum(lua_State *L)
{
    if (nd_push_applied(L, 1, "sum", 1, 2))
        return 1;
    return reduce(L, &nd_sum_down_op, &nd_sum_across_op, "nd.sum");
}

static int l_largest(lua_State *L)
{
    return reduce(L, &nd_max_down_op, &nd_max_across_op, "nd.max");
}

static _Noreturn void fail_product(lua_State *L, const nd_array *a, const nd_array *b)
{
    const char *first = nd_describe(L, a);
    nd_fail(L, "nd.dot: cannot multiply %s by %s", first, nd_describe(L, b));
}

/* core.cross(a, b): A'B, where a vector is one column and gives no side to the result. */
static int l_cross(lua_State *L)
{
    nd_value a = {.array = nd_check_array(L, 1, "nd.dot")}, b = {.array = nd_check_array(L, 2, "nd.dot")};
    if (a.array->rows != b.array->rows)
        fail_product(L, a.array, b.array);
    int rank = a.array->is_matrix + b.array->is_matrix;
    if (rank == 0 && a.array->rows <= SHORT && (nd_either_is_live(L, &a, &b))) {
        push_sum_on_tape(L, a.array, b.array);
        return 1;
    }
    nd_push_operation(L, (nd_operation){.op = &nd_cross_product_op}, &a, &b, a.array->columns, b.array->columns, rank);
    if (rank == 1)
        flatten(L, 0);
    nd_inherit_axes(L, a.array->traits.across, b.array->traits.across);
    return 1;
}

/* core.dot(a, b), for dense operands. */
static int l_dot(lua_State *L)
{
    if (nd_push_applied(L, 1, "dot", 1, 2) || nd_push_applied(L, 2, "dot", 1, 2))
        return 1;
    nd_value a = {.array = nd_check_array(L, 1, "nd.dot")}, b = {.array = nd_check_array(L, 2, "nd.dot")};
    if (!a.array->is_matrix)
        return l_cross(L);
    if (a.array->columns != b.array->rows)
        fail_product(L, a.array, b.array);
    nd_push_operation(L, (nd_operation){.op = &nd_product_op}, &a, &b, a.array->rows, b.array->columns,
                      rank_of(b.array));
    nd_inherit_axes(L, a.array->traits.down, b.array->traits.across);
    return 1;
}

static int l_transpose(lua_State *L)
{
    if (nd_push_applied(L, 1, "transpose", 1, 1))
        return 1;
    nd_value a = {.array = nd_check_array(L, 1, "nd.transpose")};
    nd_push_operation(L, (nd_operation){.op = &nd_transpose_op}, &a, NULL, a.array->columns, a.array->rows, 2);
    nd_inherit_axes(L, a.array->traits.across, a.array->traits.down);
    nd_test_array(L, -1)->traits.is_turned_column = a.array->columns == 1 && a.array->rows > 1;
    return 1;
}

static int l_running_sum(lua_State *L)
{
    if (nd_push_applied(L, 1, "running_sum", 1, 1))
        return 1;
    nd_value a = {.array = nd_check_array(L, 1, "nd.cumsum")};
    nd_push_operation(L, (nd_operation){.op = &nd_running_sum_op}, &a, NULL, a.array->rows, a.array->columns,
                      rank_of(a.array));
    nd_inherit_axes(L, a.array->traits.down, a.array->traits.across);
    return 1;
}

/* core.group_sum(values, groups, count) */
static int l_group_sum(lua_State *L)
{
    nd_value a = {.array = nd_check_array(L, 1, "nd.group_sum")};
    size_t count = nd_check_count(L, 3, "nd.group_sum: the number of groups");
    nd_buffer *table = nd_check_indices(L, 2, count, "nd.group_sum");
    if (table->bytes / sizeof(int32_t) != a.array->rows)
        nd_fail(L, "nd.group_sum: there are %d values but %d group numbers", (int)a.array->rows,
                (int)(table->bytes / sizeof(int32_t)));
    nd_push_operation(L, (nd_operation){.op = &nd_scatter_op, .table = table}, &a, NULL, count, a.array->columns,
                      rank_of(a.array));
    nd_inherit_axes(L, 0, a.array->traits.across);
    return 1;
}

static int push_by_entry(lua_State *L, const nd_op *op)
{
    nd_value table = {.array = nd_check_array(L, 1, "nd.interpolate")}, at = nd_check_value(L, 2, "nd.interpolate");
    luaL_argcheck(L, !table.array->is_matrix && !(at.array && at.array->is_matrix), 1, "expected vectors");
    nd_push_operation(L, (nd_operation){.op = op}, &table, &at, at.array ? at.array->rows : 1, 1, at.array != NULL);
    return 1;
}

/* core.interval(knots, at) and core.lookup(values, indices), as in ops.h */
static int l_interval(lua_State *L)
{
    return push_by_entry(L, &nd_interval_op);
}

static int l_lookup(lua_State *L)
{
    return push_by_entry(L, &nd_lookup_op);
}

/* core.convolve(values, kernel): the middle of the whole convolution, as long as `values`. */
static int l_convolve(lua_State *L)
{
    if (nd_push_applied(L, 1, "convolve", 1, 2) || nd_push_applied(L, 2, "convolve", 1, 2))
        return 1;
    if (lua_gettop(L) > 2)
        nd_fail(L, "nd.convolve(values, kernel): too many arguments; the result is always centred");
    nd_value values = {.array = nd_check_array(L, 1, "nd.convolve")};
    nd_value kernel = {.array = nd_check_array(L, 2, "nd.convolve: the kernel")};
    if (values.array->is_matrix || kernel.array->is_matrix)
        nd_fail(L, "nd.convolve: expected vectors, not %s",
                nd_describe(L, values.array->is_matrix ? values.array : kernel.array));
    if (kernel.array->rows == 0)
        nd_fail(L, "nd.convolve: the kernel is empty");
    nd_operation operation = {.op = &nd_convolution_op, .offset = (int32_t)(kernel.array->rows - 1) / 2};
    nd_push_operation(L, operation, &values, &kernel, values.array->rows, 1, 1);
    return 1;
}

/* core.order(vector), as in ops.h */
static int l_order(lua_State *L)
{
    nd_value keys = {.array = nd_check_array(L, 1, "nd.order")};
    luaL_argcheck(L, !keys.array->is_matrix, 1, "expected a vector");
    nd_push_operation(L, (nd_operation){.op = &nd_order_op}, &keys, NULL, keys.array->rows, 1, 1);
    nd_test_array(L, -1)->traits.masking = ND_NO_MASK;
    return 1;
}

/* core.follows_argument(array): whether it depends on the argument of an inner function that is being traced. */
static int l_follows_argument(lua_State *L)
{
    nd_value value = {.array = nd_check_array(L, 1, "nd.order")};
    nd_id node = nd_value_is_live(L, &value) ? nd_node_of(L, &value) : ND_NONE;
    lua_pushboolean(L, node != ND_NONE && nd_context_of(L)->active->replay.graph.nodes[node].follows_argument);
    return 1;
}

/* core.last_mention(indices, count), as in ops.h */
static int l_last_mention(lua_State *L)
{
    nd_value indices = {.array = nd_check_array(L, 1, "assignment")};
    size_t count = nd_check_count(L, 2, "the count");
    nd_push_operation(L, (nd_operation){.op = &nd_last_mention_op}, &indices, NULL, count, 1, 1);
    nd_test_array(L, -1)->traits.masking = ND_NO_MASK;
    return 1;
}

/* core.join(pieces, who): the entries of a list of numbers and arrays, end to end, as one vector. */
static int l_join(lua_State *L)
{
    luaL_checktype(L, 1, LUA_TTABLE);
    const char *who = luaL_checkstring(L, 2);
    lua_Integer count = (lua_Integer)nd_check_list(L, 1, false, who);
    size_t total = 0, offset = 0;
    bool live = false;
    nd_masking masking = ND_MASK;
    lua_settop(L, 2);
    lua_createtable(L, (int)count, 0);
    for (lua_Integer k = 1; k <= count; k++) {
        lua_rawgeti(L, 1, k);
        nd_value piece = nd_check_value(L, 4, who);
        total += piece.array ? nd_entries(piece.array) : 1;
        live |= nd_value_is_live(L, &piece);
        nd_masking its_masking = piece.array ? piece.array->traits.masking : ND_NO_MASK;
        masking = its_masking < masking ? its_masking : masking;
        lua_rawseti(L, 3, k);
    }
    nd_array *joined = nd_new_array(L, total, 1, false);
    joined->traits.masking = count > 0 ? masking : ND_NO_MASK;
    nd_id node = ND_ZERO;
    bool by_entries = live && nd_prefers_entries(L, total);
    for (lua_Integer k = 1; k <= count; k++) {
        lua_rawgeti(L, 3, k);
        nd_value piece = nd_check_value(L, 5, who);
        nd_view view = nd_view_of(&piece);
        memcpy(nd_values(joined) + offset, view.values, view.rows * view.columns * sizeof(double));
        for (size_t i = 0; by_entries && i < nd_view_size(&view); i++)
            nd_set_entry(L, joined, offset + i, piece.array ? nd_get_entry(L, piece.array, i) : piece);
        if (live && !by_entries)
            node = nd_place(&nd_context_of(L)->active->replay.graph, node, nd_node_of(L, &piece), offset, total);
        offset += view.rows * view.columns;
        lua_pop(L, 1);
    }
    if (live && !by_entries)
        nd_bind_node(L, joined, node);
    return 1;
}

void nd_open_structure(lua_State *L)
{
    static const luaL_Reg functions[] = {{"sum", l_sum},
                                         {"largest", l_largest},
                                         {"dot", l_dot},
                                         {"cross", l_cross},
                                         {"transpose", l_transpose},
                                         {"running_sum", l_running_sum},
                                         {"group_sum", l_group_sum},
                                         {"interval", l_interval},
                                         {"lookup", l_lookup},
                                         {"convolve", l_convolve},
                                         {"order", l_order},
                                         {"follows_argument", l_follows_argument},
                                         {"last_mention", l_last_mention},
                                         {"join", l_join},
                                         {NULL, NULL}};
    nd_add_functions(L, functions);
}
