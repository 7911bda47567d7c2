/* The array type: making, indexing and converting. */
#include "bind/calls.h"
#include "linalg/vector.h"

#define METHODS lua_upvalueindex(ND_UPVALUES + 1)
#define WEAK_VALUES lua_upvalueindex(ND_UPVALUES + 2)

/* Where the entries of a vector, or of a view of a row, are stored. */
typedef struct {
    nd_array *array;
    size_t first, stride, length;
} storage;

static storage storage_of(lua_State *L)
{
    nd_array *array = nd_test_array(L, 1);
    luaL_argexpected(L, array, 1, "array");
    if (array->buffer)
        return (storage){array, 0, 1, array->rows};
    lua_getiuservalue(L, 1, ND_VIEWED);
    nd_array *matrix = nd_test_array(L, -1);
    lua_pop(L, 1);
    if (!matrix || !matrix->buffer)
        nd_fail(L, "this array has been collected");
    return (storage){matrix, array->row, matrix->rows, matrix->columns};
}

static bool is_matrix(lua_State *L)
{
    return ((const nd_array *)lua_touserdata(L, 1))->is_matrix;
}

/* From 0. Reading one place past the end is allowed, for the sake of ipairs. */
static size_t check_position(lua_State *L, size_t length, bool reading)
{
    double position = nd_check_plain_number(L, 2, "an index");
    if (!(position >= 1 && position <= (double)length + reading && position == (double)(size_t)position))
        nd_fail(L, "index %s is not a whole number from 1 to %d", luaL_tolstring(L, 2, NULL), (int)length);
    return (size_t)position - 1;
}

static int index_field(lua_State *L, storage s)
{
    const char *key = lua_tostring(L, 2);
    if (strcmp(key, "rows") == 0 || strcmp(key, "columns") == 0) {
        lua_pushinteger(L, (lua_Integer)(*key == 'r' ? s.length : is_matrix(L) ? s.array->columns : 1));
        return 1;
    }
    if (lua_getiuservalue(L, 1, ND_FIELDS) != LUA_TTABLE || lua_getfield(L, -1, key) == LUA_TNIL)
        lua_getfield(L, METHODS, key);
    return 1;
}

/* A row has one view at a time, which the matrix at stack index 1 can find again when the row is replaced. */
static void push_view(lua_State *L, size_t row)
{
    if (lua_getiuservalue(L, 1, ND_VIEWS) != LUA_TTABLE) {
        lua_newtable(L);
        lua_pushvalue(L, WEAK_VALUES);
        lua_setmetatable(L, -2);
        lua_pushvalue(L, -1);
        lua_setiuservalue(L, 1, ND_VIEWS);
    }
    if (lua_rawgeti(L, -1, (lua_Integer)row + 1) != LUA_TNIL)
        return;
    nd_new_empty_array(L)->row = row;
    lua_pushvalue(L, 1);
    lua_setiuservalue(L, -2, ND_VIEWED);
    lua_pushvalue(L, -1);
    lua_rawseti(L, -4, (lua_Integer)row + 1);
}

/* Pushes the table of views and that of this row, which is NULL if there is none. */
static nd_array *find_view(lua_State *L, size_t row)
{
    if (lua_getiuservalue(L, 1, ND_VIEWS) != LUA_TTABLE)
        return NULL;
    lua_rawgeti(L, -1, (lua_Integer)row + 1);
    return nd_test_array(L, -1);
}

/* As in a list of lists, whoever holds a row that is replaced keeps the old one. So A[i], A[j] = A[j], A[i] swaps. */
static void detach_view(lua_State *L, size_t row)
{
    nd_array *view = find_view(L, row);
    if (!view)
        return;
    lua_pushvalue(L, -1);
    const nd_array *copy = nd_check_array(L, -1, "assignment");
    nd_buffer *values = nd_buffer_share(copy->buffer);
    if (!values)
        nd_fail_for_memory(L);
    *view = *copy;
    view->buffer = values;
    view->cells = NULL;
    if (copy->cells)
        nd_bind_entries(L, view, copy->cells->data);
    lua_pushnil(L);
    lua_setiuservalue(L, -3, ND_VIEWED);
    lua_pushnil(L);
    lua_rawseti(L, -4, (lua_Integer)row + 1);
}

/* The rows of the matrix at stack index 1 that are on top of the stack have its columns. */
static void inherit_columns(lua_State *L, const nd_array *matrix)
{
    nd_inherit_axes(L, 0, matrix->traits.across);
    lua_getiuservalue(L, 1, ND_FIELDS);
    lua_setiuservalue(L, -2, ND_FIELDS);
}

/* A gather's derivative is as long as its source, and a source that is being written must first be copied whole.
 * In a loop either is quadratic, so a few entries of a long recorded vector are taken one by one. */
static bool is_better_picked(lua_State *L, const nd_value *whole, size_t count)
{
    enum { FEW = 64, LONG = 256 };
    const nd_array *source = whole->array;
    return !source->is_matrix && count <= FEW && source->rows >= LONG && nd_value_is_live(L, whole);
}

static void push_picked(lua_State *L, const nd_array *source, const int32_t *positions, size_t count)
{
    nd_array *picked = nd_new_array(L, count, 1, false);
    for (size_t i = 0; i < count; i++)
        nd_set_entry(L, picked, i, nd_get_entry(L, source, (size_t)positions[i]));
    picked->traits.masking = source->traits.masking;
}

/* The rows that the indices at stack index 2 choose. Indices that vary, or where data choose from data, stay operands.
 */
static void push_rows(lua_State *L, nd_value *whole)
{
    nd_value indices = {.array = nd_check_array(L, 2, "indexing")};
    size_t count = indices.array->rows, columns = whole->array->columns;
    int rank = is_matrix(L) ? 2 : 1;
    if (nd_value_varies(L, &indices) || (nd_value_is_live(L, &indices) && !nd_value_varies(L, whole))) {
        nd_push_indices(L, indices.array, whole->array->rows, "indexing");
        nd_push_operation(L, (nd_operation){.op = &nd_lookup_op}, whole, &indices, count, columns, rank);
        return;
    }
    nd_buffer *table = nd_check_indices(L, 2, whole->array->rows, "indexing");
    if (is_better_picked(L, whole, count))
        push_picked(L, whole->array, table->data, count);
    else
        nd_push_operation(L, (nd_operation){.op = &nd_gather_op, .table = table}, whole, NULL, count, columns, rank);
}

static bool chooses_several(lua_State *L)
{
    int type = lua_type(L, 2);
    return type == LUA_TTABLE || (type == LUA_TUSERDATA && !nd_test_recorded(L, 2));
}

static int l_index(lua_State *L)
{
    storage s = storage_of(L);
    if (lua_type(L, 2) == LUA_TSTRING)
        return index_field(L, s);
    if (chooses_several(L)) {
        nd_value whole = nd_check_value(L, 1, "indexing");
        push_rows(L, &whole);
        if (is_matrix(L))
            inherit_columns(L, whole.array);
        return 1;
    }
    size_t position = check_position(L, s.length, true);
    if (position == s.length)
        return 0;
    if (is_matrix(L)) {
        push_view(L, position);
        return 1;
    }
    nd_value entry = nd_get_entry(L, s.array, s.first + position * s.stride);
    nd_push_number(L, nd_context_of(L), entry.number, entry.ref);
    return 1;
}

/* Of the list of names at stack index 3; 0 if there are none. */
static nd_axis axis_of_names(lua_State *L)
{
    nd_axis axis = 0;
    for (lua_Integer j = 1; lua_istable(L, 3) && j <= (lua_Integer)lua_rawlen(L, 3); j++) {
        axis = nd_named_axis(axis, lua_rawgeti(L, 3, j) == LUA_TSTRING ? lua_tostring(L, -1) : "");
        lua_pop(L, 1);
    }
    return axis;
}

static int set_field(lua_State *L, storage s)
{
    if (s.array != lua_touserdata(L, 1) || strcmp(lua_tostring(L, 2), "names") != 0)
        nd_fail(L, "an array has no field `%s` to set", lua_tostring(L, 2));
    nd_axis named = s.array->is_matrix ? axis_of_names(L) : 0;
    if (named)
        nd_set_axes(&s.array->traits, s.array->traits.down, named);
    lua_createtable(L, 0, 1);
    lua_pushvalue(L, 3);
    lua_setfield(L, -2, "names");
    lua_setiuservalue(L, 1, ND_FIELDS);
    return 0;
}

static int l_newindex(lua_State *L)
{
    storage s = storage_of(L);
    if (lua_type(L, 2) == LUA_TSTRING)
        return set_field(L, s);
    if (chooses_several(L)) {
        lua_getfield(L, ND_ARRAY_METATABLE, "__assign");
        lua_insert(L, 1);
        lua_call(L, 3, 0);
        return 0;
    }
    size_t position = check_position(L, s.length, false);
    if (is_matrix(L) && find_view(L, position) && lua_rawequal(L, -1, 3))
        return 0;
    nd_value value = nd_check_value(L, 3, "assignment");
    if (is_matrix(L) ? !value.array || value.array->is_matrix || value.array->rows != s.array->columns : !!value.array)
        nd_fail(L, "cannot store %s in %s of %s", value.array ? nd_describe(L, value.array) : "a number",
                is_matrix(L) ? "a row" : "an entry", nd_describe(L, s.array));
    if (!value.array)
        nd_set_entry(L, s.array, s.first + position * s.stride, value);
    else
        detach_view(L, position);
    for (size_t j = 0; value.array && j < s.array->columns; j++)
        nd_set_entry(L, s.array, position + j * s.array->rows, nd_get_entry(L, value.array, j));
    return 0;
}

/* core.overwrite(a, b): `a` takes the values of `b`, which has its shape, and their place in the recording. */
static int l_overwrite(lua_State *L)
{
    storage s = storage_of(L);
    nd_value from = {.array = nd_check_array(L, 2, "assignment")};
    size_t count = nd_entries(from.array);
    bool is_view = s.array != lua_touserdata(L, 1);
    luaL_argcheck(L, count == (is_view ? s.length : nd_entries(s.array)), 2, "another size");
    if (is_view || from.array->cells || nd_is_embedded(s.array->buffer) || nd_is_embedded(from.array->buffer)) {
        for (size_t i = 0; i < count; i++)
            nd_set_entry(L, s.array, s.first + i * s.stride, nd_get_entry(L, from.array, i));
        return 0;
    }
    nd_buffer *values = nd_buffer_share(from.array->buffer);
    nd_forget_cells(s.array);
    nd_buffer_release(s.array->buffer);
    s.array->buffer = values;
    s.array->serial = from.array->serial, s.array->node = from.array->node;
    if (from.array->traits.masking < s.array->traits.masking)
        s.array->traits.masking = from.array->traits.masking;
    return 0;
}

/* core.check_indices(indices, limit), whether or not they vary */
static int l_check_indices(lua_State *L)
{
    nd_push_indices(L, nd_check_array(L, 1, "assignment"), nd_check_count(L, 2, "the limit"), "assignment");
    return 0;
}

static int l_is_complex(lua_State *L)
{
    lua_pushboolean(L, nd_is_complex(L, 1));
    return 1;
}

static int l_length(lua_State *L)
{
    lua_pushinteger(L, (lua_Integer)storage_of(L).length);
    return 1;
}

static int l_collect(lua_State *L)
{
    nd_array *array = nd_test_array(L, 1);
    if (array) {
        size_t *uncollected = &nd_context_of(L)->uncollected;
        size_t freed = array->buffer && array->buffer->references == 1 ? array->buffer->bytes : 0;
        *uncollected -= freed < *uncollected ? freed : *uncollected;
        nd_buffer_release(array->buffer);
        nd_buffer_release(array->cells);
        array->buffer = array->cells = NULL;
    }
    return 0;
}

/* core.slice(a, offset, rows, columns): entries in storage order as a new array; a vector without `columns`. */
static int l_slice(lua_State *L)
{
    nd_value whole = {.array = nd_check_array(L, 1, "slice")};
    bool matrix = !lua_isnoneornil(L, 4);
    size_t offset = nd_check_count(L, 2, "the offset"), rows = nd_check_count(L, 3, "the number of rows");
    size_t columns = matrix ? nd_check_count(L, 4, "the number of columns") : 1;
    if (offset + rows * columns > nd_entries(whole.array))
        nd_fail(L, "%s has too few entries", nd_describe(L, whole.array));
    if (rows * columns < nd_entries(whole.array)) {
        nd_push_operation(L, (nd_operation){.op = &nd_slice_op, .offset = (int32_t)offset}, &whole, NULL, rows, columns,
                          matrix ? 2 : 1);
        return 1;
    }
    /* The whole of it shares the buffer, until one of the two is written. */
    nd_array *same = nd_push_twin(L, whole.array);
    same->rows = rows, same->columns = columns, same->is_matrix = matrix;
    if (rows != whole.array->rows || (whole.array->is_matrix && !matrix))
        same->traits = (nd_traits){.masking = same->traits.masking};
    nd_inherit_axes(L, same->traits.down, same->traits.across);
    nd_value result = {.array = same};
    nd_view view = nd_view_of(&whole);
    nd_call call = {&(nd_operation){.op = &nd_slice_op}, &view, nd_view_of(&result), 0};
    if (nd_call_is_live(L, &call, &whole))
        nd_record_call(L, &call, &whole, &result);
    return 1;
}

/* core.unpack(a, offset, count): entries in storage order as a list. */
static int l_unpack(lua_State *L)
{
    const nd_array *array = nd_check_array(L, 1, "unpack");
    size_t offset = nd_check_count(L, 2, "the offset"), count = nd_check_count(L, 3, "the count");
    luaL_argcheck(L, offset + count <= nd_entries(array), 3, "past the end");
    lua_createtable(L, (int)count, 0);
    for (size_t i = 0; i < count; i++) {
        nd_value entry = nd_get_entry(L, array, offset + i);
        nd_push_number(L, nd_context_of(L), entry.number, entry.ref);
        lua_rawseti(L, -2, (lua_Integer)i + 1);
    }
    return 1;
}

/* core.unpack_named(a, offset, names): the same as a table with these keys. */
static int l_unpack_named(lua_State *L)
{
    const nd_context *context = nd_context_of(L);
    const nd_array *array = nd_check_array(L, 1, "unpack");
    luaL_checktype(L, 3, LUA_TTABLE);
    size_t offset = nd_check_count(L, 2, "the offset"), count = lua_rawlen(L, 3);
    luaL_argcheck(L, offset + count <= nd_entries(array), 3, "past the end");
    lua_createtable(L, 0, (int)count);
    for (size_t i = 0; i < count; i++) {
        nd_value entry = nd_get_entry(L, array, offset + i);
        lua_rawgeti(L, 3, (lua_Integer)i + 1);
        nd_push_number(L, context, entry.number, entry.ref);
        lua_rawset(L, -3);
    }
    return 1;
}

/* core.table(items, fields): an empty table with room. A small one that grows is rehashed at every power of two. */
static int l_table(lua_State *L)
{
    lua_createtable(L, (int)nd_check_count(L, 1, "the items"), (int)nd_check_count(L, 2, "the fields"));
    return 1;
}

/* core.as_array(value, who): a list as an array; an array as it is. */
static int l_as_array(lua_State *L)
{
    nd_check_array(L, 1, luaL_checkstring(L, 2));
    lua_settop(L, 1);
    return 1;
}

/* core.check_list(list, who) -> list, once it is known to have no gap or stray entry */
static int l_check_list(lua_State *L)
{
    luaL_checktype(L, 1, LUA_TTABLE);
    nd_check_list(L, 1, false, luaL_checkstring(L, 2));
    lua_settop(L, 1);
    return 1;
}

/* core.plain(value, who): the same values, outside any recording. */
static int l_plain(lua_State *L)
{
    const char *who = luaL_checkstring(L, 2);
    if (lua_type(L, 1) == LUA_TNUMBER || nd_test_recorded(L, 1)) {
        lua_pushnumber(L, nd_check_plain_number(L, 1, who));
        return 1;
    }
    nd_push_twin(L, nd_check_data(L, 1, who));
    return 1;
}

/* core.masking(array, masking) -> "none", "sum" of masks or "mask", which it is first set to if that is given. */
static int l_masking(lua_State *L)
{
    static const char *const NAMES[] = {[ND_NO_MASK] = "none", [ND_SUM_OF_MASKS] = "sum", [ND_MASK] = "mask", NULL};
    nd_array *array = nd_test_array(L, 1);
    luaL_argexpected(L, array, 1, "array");
    array->traits.masking = (nd_masking)luaL_checkoption(L, 2, NAMES[array->traits.masking], NAMES);
    lua_pushstring(L, NAMES[array->traits.masking]);
    return 1;
}

/* core.kind(value): "number", "vector", "matrix" or "sparse"; otherwise Lua's type. */
static int l_kind(lua_State *L)
{
    const nd_array *array = nd_test_array(L, 1);
    lua_settop(L, 1);
    lua_pushstring(L, array                                  ? (array->is_matrix ? "matrix" : "vector")
                      : nd_test_recorded(L, 1)               ? "number"
                      : luaL_testudata(L, 1, "nadir.sparse") ? "sparse"
                                                             : luaL_typename(L, 1));
    return 1;
}

/* core.vector_length(value): 0 for anything but a vector. */
static int l_vector_length(lua_State *L)
{
    const nd_array *array = nd_test_array(L, 1);
    lua_pushinteger(L, array && !array->is_matrix ? (lua_Integer)storage_of(L).length : 0);
    return 1;
}

/* core.fill(first, step, rows, columns): first, first + step, ... in storage order. */
static int l_fill(lua_State *L)
{
    double first = luaL_checknumber(L, 1), step = luaL_checknumber(L, 2);
    bool matrix = !lua_isnoneornil(L, 4);
    size_t rows = nd_check_count(L, 3, "the number of rows");
    const nd_array *array = nd_new_array(L, rows, matrix ? nd_check_count(L, 4, "the number of columns") : 1, matrix);
    for (size_t i = 0; i < nd_entries(array); i++)
        nd_values(array)[i] = first + step * (double)i;
    return 1;
}

/* core.which(mask): the positions of entries that are not 0. */
static int l_which(lua_State *L)
{
    const nd_array *mask = nd_check_data(L, 1, "nd.which");
    size_t count = 0;
    for (size_t i = 0; i < nd_entries(mask); i++)
        count += nd_values(mask)[i] != 0;
    double *positions = nd_values(nd_new_array(L, count, 1, false));
    for (size_t i = 0; i < nd_entries(mask); i++)
        if (nd_values(mask)[i] != 0)
            *positions++ = (double)i + 1;
    return 1;
}

/* core.bytes(array): the doubles in storage order. */
static int l_bytes(lua_State *L)
{
    const nd_array *array = nd_check_data(L, 1, "storing");
    lua_pushlstring(L, array->buffer->data, nd_entries(array) * sizeof(double));
    return 1;
}

/* core.set_metamethod(name, f), for every array. */
static int l_set_metamethod(lua_State *L)
{
    const char *name = luaL_checkstring(L, 1);
    lua_settop(L, 2);
    lua_pushvalue(L, 2);
    lua_setfield(L, ND_ARRAY_METATABLE, name);
    lua_setfield(L, ND_SMALL_ARRAY_METATABLE, name);
    return 0;
}

/* It follows nd_open_arithmetic, whose operators small arrays need too. */
void nd_open_arrays(lua_State *L)
{
    static const luaL_Reg metamethods[] = {{"__newindex", l_newindex}, {"__len", l_length}, {NULL, NULL}};
    static const luaL_Reg functions[] = {{"slice", l_slice},
                                         {"unpack", l_unpack},
                                         {"unpack_named", l_unpack_named},
                                         {"table", l_table},
                                         {"as_array", l_as_array},
                                         {"overwrite", l_overwrite},
                                         {"check_indices", l_check_indices},
                                         {"is_complex", l_is_complex},
                                         {"plain", l_plain},
                                         {"kind", l_kind},
                                         {"vector_length", l_vector_length},
                                         {"masking", l_masking},
                                         {"fill", l_fill},
                                         {"which", l_which},
                                         {"bytes", l_bytes},
                                         {"check_list", l_check_list},
                                         {"set_metamethod", l_set_metamethod},
                                         {NULL, NULL}};
    nd_add_functions(L, functions);
    lua_pushvalue(L, ND_ARRAY_METATABLE);
    nd_add_functions(L, metamethods);
    lua_pushliteral(L, "nadir.array");
    lua_setfield(L, -2, "__metatable");
    lua_newtable(L);
    lua_pushvalue(L, -1);
    lua_setfield(L, -4, "array_methods");
    lua_newtable(L);
    lua_pushliteral(L, "v");
    lua_setfield(L, -2, "__mode");
    nd_push_function(L, l_index, 2);
    lua_setfield(L, -2, "__index");
    for (lua_pushnil(L); lua_next(L, -2); lua_settable(L, ND_SMALL_ARRAY_METATABLE)) {
        lua_pushvalue(L, -2);
        lua_insert(L, -2);
    }
    nd_push_function(L, l_collect, 0);
    lua_setfield(L, -2, "__gc");
    lua_pop(L, 1);
}
