#include "bind/value.h"

#include "base/threads.h"
#include "branches/branches.h"
#include "linalg/dense.h"
#include "linalg/vector.h"
#include "model/premises.h"
#include "trace/recursions.h"

const char nd_number_tag = 0, nd_array_tag = 0;

/* Temporaries are reused while they are still in cache, if they are collected about this often. */
enum { COLLECT_EVERY = 6 << 20, TIMES_THE_HEAP = 8 };
/* A step of a generational collector frees most of them, at a tenth of the cost. This much may outlive such steps. */
enum { MOST_SURVIVING = 3 * COLLECT_EVERY };
/* A heap that is mostly one long string, as while a file is read, is collected far sooner than its size suggests. */
static const double BYTES_PER_SECOND_OF_CYCLE = 2e10;
/* A finaliser costs more than the arithmetic on this many entries, and copying them less than sharing. */
enum { MOST_EMBEDDED = 48 };
/* What an array takes of Lua's heap, with its header and user values. */
enum { ARRAY_BYTES = sizeof(nd_array) + 96 };

void nd_abandon(lua_State *L, uint32_t serial, const char *reason)
{
    nd_context *context = nd_context_of(L);
    for (nd_recording *recording = context->open; recording; recording = recording->outer)
        if (recording->serial == serial && recording->is_aside) {
            recording->was_touched = true;
        } else if (recording->serial == serial && !recording->abandoned[0]) {
            nd_push_users_line(L);
            snprintf(recording->abandoned, sizeof recording->abandoned, "%s%s", lua_tostring(L, -1), reason);
            lua_pop(L, 1);
        }
}

static void collect(lua_State *L, nd_context *context)
{
    double began = nd_clock();
    lua_gc(L, LUA_GCCOLLECT);
    /* That cycle only finalised the dead arrays, so they are still in the count. */
    double heap = 1024.0 * lua_gc(L, LUA_GCCOUNT) - (double)(context->new_arrays * ARRAY_BYTES);
    double by_time = BYTES_PER_SECOND_OF_CYCLE * (nd_clock() - began);
    context->allowance = (size_t)nd_clamp(TIMES_THE_HEAP * heap, 0, by_time);
    context->uncollected = context->new_arrays = 0;
}

/* The collector sees only the small userdata, and falls behind on those too, since they have finalisers. So buffers
 * set its pace themselves, in step with the cost of a cycle. */
static nd_buffer *allocate(lua_State *L, size_t bytes)
{
    nd_context *context = nd_context_of(L);
    if (context->young > COLLECT_EVERY) {
        context->young = 0;
        lua_gc(L, LUA_GCSTEP, 0);
    }
    if (context->uncollected > MOST_SURVIVING && context->uncollected > context->allowance)
        collect(L, context);
    context->young += bytes;
    context->uncollected += bytes + (size_t)TIMES_THE_HEAP * ARRAY_BYTES;
    context->new_arrays++;
    nd_buffer *buffer = nd_buffer_new(bytes);
    if (!buffer)
        nd_fail_for_memory(L);
    return buffer;
}

nd_array *nd_new_empty_array(lua_State *L)
{
    nd_array *array = lua_newuserdatauv(L, sizeof *array, ND_VIEWS);
    *array = (nd_array){.tag = &nd_array_tag, .columns = 1, .node = -1};
    lua_pushvalue(L, ND_ARRAY_METATABLE);
    lua_setmetatable(L, -2);
    return array;
}

static nd_array *new_small_array(lua_State *L, size_t bytes)
{
    struct {
        nd_array array;
        nd_buffer buffer;
        double values[];
    } *small = lua_newuserdatauv(L, sizeof *small + bytes, ND_VIEWS);
    small->buffer = (nd_buffer){.bytes = bytes, .data = small->values};
    small->array = (nd_array){.tag = &nd_array_tag, .buffer = &small->buffer, .node = ND_NONE};
    lua_pushvalue(L, ND_SMALL_ARRAY_METATABLE);
    lua_setmetatable(L, -2);
    return &small->array;
}

nd_buffer **nd_new_owner(lua_State *L)
{
    return &nd_new_empty_array(L)->cells;
}

nd_buffer *nd_push_buffer(lua_State *L, size_t bytes)
{
    nd_buffer **owned = nd_new_owner(L);
    return *owned = allocate(L, bytes);
}

nd_array *nd_new_array(lua_State *L, size_t rows, size_t columns, bool is_matrix)
{
    if (rows > ND_MAX_ENTRIES || columns > ND_MAX_ENTRIES || rows * columns > ND_MAX_ENTRIES)
        nd_fail(L, "an array of %I by %I is too large: the limit is %d entries", (lua_Integer)rows,
                (lua_Integer)columns, (int)ND_MAX_ENTRIES);
    size_t bytes = rows * columns * sizeof(double);
    nd_array *array = rows * columns <= MOST_EMBEDDED ? new_small_array(L, bytes) : nd_new_empty_array(L);
    if (!array->buffer)
        array->buffer = allocate(L, bytes);
    array->rows = rows;
    array->columns = columns;
    array->is_matrix = is_matrix;
    if (is_matrix)
        array->traits = nd_new_matrix_traits();
    return array;
}

nd_array *nd_push_array_of(lua_State *L, size_t rows, size_t columns, bool is_matrix, const double *values)
{
    nd_array *array = nd_new_array(L, rows, columns, is_matrix);
    nd_copy(rows * columns, values, nd_values(array));
    return array;
}

nd_array *nd_push_twin(lua_State *L, const nd_array *array)
{
    bool is_small = nd_is_embedded(array->buffer);
    nd_array *twin = is_small ? new_small_array(L, array->buffer->bytes) : nd_new_empty_array(L);
    if (is_small)
        nd_copy(nd_entries(array), nd_values(array), nd_values(twin));
    else
        twin->buffer = nd_buffer_share(array->buffer);
    twin->rows = array->rows, twin->columns = array->columns, twin->is_matrix = array->is_matrix;
    twin->traits = array->traits;
    return twin;
}

const char *nd_describe(lua_State *L, const nd_array *array)
{
    return array->is_matrix ? lua_pushfstring(L, "a %d by %d matrix", (int)array->rows, (int)array->columns)
                            : lua_pushfstring(L, "a vector of %d", (int)array->rows);
}

static bool array_is_live(lua_State *L, const nd_array *array)
{
    return array->serial != 0 && nd_is_live(L, nd_context_of(L), array->serial);
}

bool nd_value_is_live(lua_State *L, const nd_value *value)
{
    return value->array ? array_is_live(L, value->array) : value->ref != 0;
}

bool nd_value_varies(lua_State *L, const nd_value *value)
{
    if (!nd_value_is_live(L, value))
        return false;
    nd_recording *recording = nd_context_of(L)->active;
    const nd_array *array = value->array;
    if (!array)
        return nd_ref_varies(recording, value->ref);
    const nd_ref *cells = array->cells ? array->cells->data : NULL;
    for (size_t i = 0; cells && i < nd_entries(array); i++)
        if (cells[i] > 0 && nd_ref_varies(recording, cells[i]))
            return true;
    return array->node >= 0 && nd_varies(&recording->replay.graph, array->node);
}

void nd_assume(lua_State *L, const nd_value *value)
{
    if (!nd_value_is_live(L, value))
        return;
    nd_recording *recording = nd_context_of(L)->active;
    if (value->array)
        nd_assume_array(recording, nd_node_of(L, value), value->array->buffer);
    else
        nd_assume_number(recording, value->ref, value->number);
}

bool nd_either_is_live(lua_State *L, const nd_value *a, const nd_value *b)
{
    bool first = nd_value_is_live(L, a);
    return nd_value_is_live(L, b) || first;
}

/* Those of a small array, which has no finaliser, end with the tape. */
static void *new_cells(lua_State *L, nd_array *array)
{
    size_t bytes = nd_entries(array) * sizeof(nd_ref);
    if (!nd_is_embedded(array->buffer)) {
        array->cells = allocate(L, bytes);
        return memset(array->cells->data, 0, bytes);
    }
    nd_buffer *cells = nd_scratch_take(&nd_context_of(L)->active->tape.scratch, 1, sizeof *cells + bytes);
    if (!cells)
        nd_fail_for_memory(L);
    *cells = (nd_buffer){.bytes = bytes, .data = cells + 1};
    array->cells = cells;
    return cells->data;
}

void nd_forget_cells(nd_array *array)
{
    if (!nd_is_embedded(array->buffer))
        nd_buffer_release(array->cells);
    array->cells = NULL;
}

void nd_bind_node(lua_State *L, nd_array *array, nd_id node)
{
    nd_forget_cells(array);
    array->serial = nd_context_of(L)->active->serial;
    array->node = node;
}

void nd_bind_entries(lua_State *L, nd_array *array, const nd_ref *refs)
{
    nd_bind_node(L, array, ND_NONE);
    memcpy(new_cells(L, array), refs, nd_entries(array) * sizeof *refs);
}

nd_value nd_get_entry(lua_State *L, const nd_array *array, size_t index)
{
    nd_value entry = {.number = nd_values(array)[index]};
    if (!array_is_live(L, array))
        return entry;
    nd_ref cell = array->cells ? ((const nd_ref *)array->cells->data)[index] : 0;
    if (cell > 0)
        entry.ref = cell;
    else if (cell == 0 && array->node >= 0)
        entry.ref = nd_tape_element(&nd_context_of(L)->active->tape, array->node, index);
    return entry;
}

nd_ref nd_ref_of_entry(lua_State *L, const nd_array *array, size_t index)
{
    nd_value entry = nd_get_entry(L, array, index);
    return entry.ref ? entry.ref : nd_tape_constant(&nd_context_of(L)->active->tape, entry.number);
}

void nd_set_entry(lua_State *L, nd_array *array, size_t index, nd_value value)
{
    enum { PLAIN = -1 };
    if (array->buffer->references > 1) {
        nd_buffer *copy = allocate(L, array->buffer->bytes);
        memcpy(copy->data, array->buffer->data, copy->bytes);
        nd_buffer_release(array->buffer);
        array->buffer = copy;
    }
    nd_values(array)[index] = value.number;
    if (array->traits.masking && value.number != 0 && value.number != 1)
        array->traits.masking = ND_NO_MASK;
    if (!array_is_live(L, array)) {
        if (!value.ref)
            return;
        nd_bind_node(L, array, -1);
    }
    if (!array->cells)
        new_cells(L, array);
    ((nd_ref *)array->cells->data)[index] = value.ref ? value.ref : PLAIN;
}

const nd_ref *nd_merge_cells(lua_State *L, const nd_array *array)
{
    nd_ref *refs = array->cells->data;
    for (size_t i = 0; i < nd_entries(array); i++)
        refs[i] = nd_ref_of_entry(L, array, i);
    nd_merge_branches(&nd_context_of(L)->active->tape, refs, nd_entries(array));
    return refs;
}

nd_id nd_node_of(lua_State *L, const nd_value *value)
{
    nd_recording *recording = nd_context_of(L)->active;
    nd_graph *graph = &recording->replay.graph;
    nd_array *array = value->array;
    if (!array && !value->ref)
        return nd_number(graph, value->number);
    if (!array) {
        nd_ref ref = value->ref;
        nd_merge_branches(&recording->tape, &ref, 1);
        nd_roll_recursions(&recording->tape);
        return nd_lower(&recording->tape, ref);
    }
    if (!array_is_live(L, array))
        return nd_constant(graph, array->buffer, array->rows, array->columns);
    if (array->cells) {
        const nd_ref *refs = nd_merge_cells(L, array);
        nd_roll_recursions(&recording->tape);
        nd_id column = nd_lower_list(&recording->tape, refs, nd_entries(array));
        nd_bind_node(L, array, nd_slice(graph, column, 0, array->rows, array->columns));
    }
    return array->node;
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
    const nd_array *numbers = nd_check_data(L, index, who);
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

void nd_inherit_axes(lua_State *L, nd_axis down, nd_axis across)
{
    nd_array *array = nd_test_array(L, -1);
    if (array && array->is_matrix)
        nd_set_axes(&array->traits, down, across);
}
