/* Lua's arguments as numbers, arrays and indices, with messages for those that are none. */
#include <string.h>

#include "bind/value.h"

const char *nd_describe(lua_State *L, const nd_array *array)
{
    return array->is_matrix ? lua_pushfstring(L, "a %d by %d matrix", (int)array->rows, (int)array->columns)
                            : lua_pushfstring(L, "a vector of %d", (int)array->rows);
}

static void copy_row(lua_State *L, int index, const nd_array *view)
{
    lua_getiuservalue(L, index, ND_VIEWED);
    const nd_array *matrix = nd_test_array(L, -1);
    if (!matrix || !matrix->buffer)
        nd_fail(L, "this array has been collected");
    nd_array *row = nd_new_array(L, matrix->columns, 1, false);
    row->traits = (nd_traits){.down = matrix->traits.across, .masking = matrix->traits.masking};
    for (size_t j = 0; j < matrix->columns; j++)
        nd_set_entry(L, row, j, nd_get_entry(L, matrix, view->row + j * matrix->rows));
    lua_replace(L, index);
    lua_pop(L, 1);
}

static bool holds_numbers(lua_State *L, int index)
{
    if (!lua_istable(L, index))
        return lua_type(L, index) == LUA_TNUMBER || nd_test_recorded(L, index) || nd_test_array(L, index);
    int first = lua_rawgeti(L, index, 1);
    lua_pop(L, 1);
    return first == LUA_TNUMBER || first == LUA_TUSERDATA || first == LUA_TTABLE;
}

static _Noreturn void fail_for_gap(lua_State *L, int list, const char *who)
{
    lua_Integer gap = 1;
    for (; lua_rawgeti(L, list, gap) != LUA_TNIL; gap++)
        lua_pop(L, 1);
    nd_fail(L,
            "%s: entry %I of the list is nil, but the list goes on; fill it from 1 without gaps, as with "
            "list[#list + 1] = value",
            who, gap);
}

/* The field and its value are on top of the stack. The count that table.pack adds is no entry. */
static void check_field(lua_State *L, int list, lua_Integer length, const char *who)
{
    const char *name = lua_tostring(L, -2);
    if (length == 0)
        nd_fail(L, "%s: expected a list of numbers, but the table has named fields, such as `%s`", who, name);
    if (strcmp(name, "n") == 0 && lua_isinteger(L, -1) && lua_tointeger(L, -1) >= length) {
        if (lua_tointeger(L, -1) > length)
            fail_for_gap(L, list, who);
    } else if (holds_numbers(L, -1)) {
        nd_fail(L, "%s: the list also has the field `%s`, which would be left out", who, name);
    }
}

size_t nd_check_list(lua_State *L, int list, bool allow_fields, const char *who)
{
    lua_Integer length = (lua_Integer)lua_rawlen(L, list), count = 0;
    for (lua_pushnil(L); lua_next(L, list); lua_pop(L, 1)) {
        int type = lua_type(L, -2);
        lua_Integer position = type == LUA_TNUMBER ? lua_tointeger(L, -2) : 0;
        if (position > length)
            fail_for_gap(L, list, who);
        else if (position >= 1)
            count++;
        else if (type != LUA_TSTRING)
            nd_fail(L, "%s: the list has an entry at index %s, but lists count 1, 2, 3 and so on", who,
                    luaL_tolstring(L, -2, NULL));
        else if (!allow_fields)
            check_field(L, list, length, who);
    }
    if (count < length)
        fail_for_gap(L, list, who);
    return (size_t)length;
}

static _Noreturn void fail_for_entry(lua_State *L, size_t position, const char *who)
{
    if (nd_is_complex(L, -1))
        nd_fail(L, "%s: entry %d of the list is complex; nd.complex(list) makes a complex array", who, (int)position);
    nd_fail(L, "%s: entry %d of the list is %s, not a number", who, (int)position,
            lua_type(L, -1) == LUA_TSTRING
                ? lua_pushfstring(L, "the text \"%s\"", lua_tostring(L, -1))
                : lua_pushfstring(L, "a %s", nd_test_array(L, -1) ? "whole array" : luaL_typename(L, -1)));
}

/* Pushes the list as an array. One pass both copies it and shows whether it needs a closer look. */
static void push_vector_of(lua_State *L, int list, const char *who)
{
    const nd_context *context = nd_context_of(L);
    size_t length = lua_rawlen(L, list), keys = 0, entries = 0;
    nd_array *array = nd_new_array(L, length, 1, false);
    for (lua_pushnil(L); lua_next(L, list); lua_pop(L, 1), keys++) {
        size_t i = lua_isinteger(L, -2) ? (size_t)lua_tointeger(L, -2) - 1 : length;
        nd_value entry;
        if (i >= length)
            continue;
        if (!nd_to_number(L, context, -1, &entry))
            fail_for_entry(L, i + 1, who);
        if (entry.ref)
            nd_set_entry(L, array, i, entry);
        else
            nd_values(array)[i] = entry.number;
        entries++;
    }
    if (keys != length || entries != length)
        nd_check_list(L, list, false, who);
}

static nd_array *vector_at(lua_State *L, int index, const char *who)
{
    if (lua_istable(L, index)) {
        push_vector_of(L, index, who);
        lua_replace(L, index);
    }
    nd_array *array = nd_test_array(L, index);
    if (array && !array->buffer)
        copy_row(L, index, array);
    return nd_test_array(L, index);
}

static void convert_rows(lua_State *L, int index, const char *who)
{
    size_t rows = nd_check_list(L, index, true, who);
    nd_array *matrix = NULL;
    for (size_t i = 0; i < rows; i++) {
        lua_rawgeti(L, index, (lua_Integer)i + 1);
        const nd_array *row = vector_at(L, lua_gettop(L), who);
        if (!row || row->is_matrix)
            nd_fail(L, "%s: row %d is not a list of numbers", who, (int)i + 1);
        if (!matrix) {
            matrix = nd_new_array(L, rows, row->rows, true);
            lua_insert(L, -2);
        }
        if (row->rows != matrix->columns)
            nd_fail(L, "%s: row %d has %d entries, but row 1 has %d", who, (int)i + 1, (int)row->rows,
                    (int)matrix->columns);
        for (size_t j = 0; j < row->rows; j++)
            nd_set_entry(L, matrix, i + j * rows, nd_get_entry(L, row, j));
        lua_pop(L, 1);
    }
    lua_replace(L, index);
}

nd_value nd_check_value(lua_State *L, int index, const char *who)
{
    nd_value value = {.array = nd_test_array(L, index)};
    if ((value.array && value.array->buffer) || nd_to_number(L, nd_context_of(L), index, &value))
        return value;
    index = lua_absindex(L, index);
    luaL_checkstack(L, 12, NULL);
    if (nd_is_complex(L, index))
        nd_fail(L, "%s: expected real numbers, but got complex ones; take their re, im or nd.abs", who);
    if (lua_istable(L, index)) {
        bool nested = (lua_rawgeti(L, index, 1) == LUA_TTABLE && !nd_is_complex(L, -1)) || nd_test_array(L, -1);
        lua_pop(L, 1);
        if (nested)
            convert_rows(L, index, who);
    }
    value.array = vector_at(L, index, who);
    if (!value.array)
        nd_fail(L, "%s: expected a number, list or array, but got %s", who,
                lua_isnoneornil(L, index)                  ? "nil"
                : luaL_testudata(L, index, "nadir.sparse") ? "a sparse matrix"
                                                           : lua_pushfstring(L, "a %s", luaL_typename(L, index)));
    return value;
}

nd_array *nd_check_array(lua_State *L, int index, const char *who)
{
    nd_array *array = nd_check_value(L, index, who).array;
    if (!array)
        nd_fail(L, "%s: expected a list or array, but got a number", who);
    return array;
}

/* Data become constants, but a dependence on the parameters is lost. */
static void take_plainly(lua_State *L, nd_value value, uint32_t serial, const char *who)
{
    const nd_context *context = nd_context_of(L);
    if (serial == 0 || !context->open)
        return;
    if (context->active && context->active->serial == serial && !nd_value_varies(L, &value)) {
        nd_assume(L, &value);
        return;
    }
    nd_abandon(L, serial, lua_pushfstring(L, "no derivative passes through %s", who));
    lua_pop(L, 1);
}

nd_array *nd_check_data(lua_State *L, int index, const char *who)
{
    nd_array *array = nd_check_array(L, index, who);
    take_plainly(L, (nd_value){.array = array}, array->serial, who);
    return array;
}

double nd_check_plain_number(lua_State *L, int index, const char *who)
{
    const nd_recorded_number *recorded = nd_test_recorded(L, index);
    if (recorded) {
        take_plainly(L, (nd_value){NULL, recorded->value, recorded->ref}, recorded->serial, who);
        return recorded->value;
    }
    if (lua_type(L, index) != LUA_TNUMBER)
        nd_fail(L, "%s: expected a number, but got %s", who, luaL_typename(L, index));
    return lua_tonumber(L, index);
}

nd_buffer *nd_check_indices(lua_State *L, int index, size_t limit, const char *who)
{
    return nd_push_indices(L, nd_check_data(L, index, who), limit, who);
}

nd_buffer *nd_push_indices(lua_State *L, const nd_array *numbers, size_t limit, const char *who)
{
    if (numbers->columns != 1)
        nd_fail(L, "%s: indices must be a vector, not %s", who, nd_describe(L, numbers));
    nd_masking masking = numbers->traits.masking;
    if (masking == ND_MASK || (masking == ND_SUM_OF_MASKS && numbers->rows == limit))
        nd_fail(L, "%s: a mask is no list of indices; write a[nd.which(mask)], or use nd.filter", who);
    nd_buffer *table = nd_push_buffer(L, numbers->rows * sizeof(int32_t));
    for (size_t i = 0; i < numbers->rows; i++) {
        double number = nd_values(numbers)[i];
        if (!(number >= 1 && number <= (double)limit && number == (int32_t)number))
            nd_fail(L, "%s: entry %d of the indices is %f, not a whole number from 1 to %d%s", who, (int)i + 1, number,
                    (int)limit, number == 0 ? " (indices start at 1; to select by a mask, use nd.filter)" : "");
        ((int32_t *)table->data)[i] = (int32_t)number - 1;
    }
    return table;
}

bool nd_push_applied(lua_State *L, int index, const char *name, int first, int count)
{
    if (!nd_is_complex(L, index))
        return false;
    int last_given = lua_gettop(L);
    luaL_getmetafield(L, index, "__apply");
    lua_pushstring(L, name);
    for (int k = first; k < first + count; k++)
        if (k <= last_given)
            lua_pushvalue(L, k);
        else
            lua_pushnil(L);
    lua_call(L, count + 1, 1);
    return true;
}
