/* value.h: numbers and arrays as Lua holds them. Both always carry their plain values. While a recording is being
 * made, those that depend on the parameters also say where they stand in it; afterwards that is ignored. */
#ifndef ND_VALUE_H
#define ND_VALUE_H

#include "bind/bind.h"
#include "bind/traits.h"
#include "linalg/dense.h"
#include "model/recording.h"

typedef struct {
    const void *tag;
    double value;
    nd_ref ref;
    uint32_t serial;
} nd_recorded_number;

typedef struct {
    const void *tag;
    nd_buffer *buffer; /* NULL for a view of a row, whose matrix is its user value */
    size_t rows, columns, row;
    bool is_matrix;
    nd_traits traits;
    uint32_t serial;
    nd_id node;       /* or -1 */
    nd_buffer *cells; /* or NULL: an nd_ref for each entry written since `node`, and 0 for the rest */
} nd_array;

/* An array's user values: the table of its fields, or for a view its matrix; and a matrix's views by row. */
enum { ND_FIELDS = 1, ND_VIEWED = 1, ND_VIEWS };

/* An operand: an array, or else a number with its ref if it is being recorded. */
typedef struct {
    nd_array *array;
    double number;
    nd_ref ref;
} nd_value;

extern const char nd_number_tag, nd_array_tag;

/* A userdata of ours begins with its tag, which is quicker to check than a metatable and which Lua cannot forge. */
static inline void *nd_test_tagged(lua_State *L, int index, size_t size, const char *tag)
{
    const void **object = lua_touserdata(L, index);
    return object && lua_rawlen(L, index) >= size && *object == tag ? object : NULL;
}

static inline nd_recorded_number *nd_test_recorded(lua_State *L, int index)
{
    return nd_test_tagged(L, index, sizeof(nd_recorded_number), &nd_number_tag);
}

static inline nd_array *nd_test_array(lua_State *L, int index)
{
    return nd_test_tagged(L, index, sizeof(nd_array), &nd_array_tag);
}

/* Complex values are tables of lua/nadir/array/complex.lua. */
static inline bool nd_is_complex(lua_State *L, int index)
{
    if (!lua_istable(L, index) || luaL_getmetafield(L, index, "__apply") == LUA_TNIL)
        return false;
    lua_pop(L, 1);
    return true;
}

static inline double *nd_values(const nd_array *array)
{
    return array->buffer->data;
}

static inline size_t nd_entries(const nd_array *array)
{
    return array->rows * array->columns;
}

static inline nd_view nd_view_of(nd_value *value)
{
    const nd_array *array = value->array;
    return array ? nd_matrix(nd_values(array), array->rows, array->columns) : nd_matrix(&value->number, 1, 1);
}

/* Gives up the recording with this serial, if it is still open, because a dependence would be lost.
 * One that has been set aside only notes that. */
void nd_abandon(lua_State *L, uint32_t serial, const char *reason);

/* Whether a value with this serial belongs to the recording being made. */
static inline bool nd_is_live(lua_State *L, const nd_context *context, uint32_t serial)
{
    if (context->active && context->active->serial == serial)
        return true;
    if (serial != 0 && context->open)
        nd_abandon(L, serial, "a solve inside the function depends on its parameters");
    return false;
}

/* False unless it is a number, recorded or not. */
static inline bool nd_to_number(lua_State *L, const nd_context *context, int index, nd_value *value)
{
    if (lua_type(L, index) == LUA_TNUMBER) {
        *value = (nd_value){.number = lua_tonumber(L, index)};
        return true;
    }
    const nd_recorded_number *recorded = nd_test_recorded(L, index);
    if (recorded)
        *value = (nd_value){NULL, recorded->value, nd_is_live(L, context, recorded->serial) ? recorded->ref : 0};
    return recorded;
}

/* A plain number where `ref` is 0. */
static inline void nd_push_number(lua_State *L, const nd_context *context, double value, nd_ref ref)
{
    if (ref <= 0 || !context->active) {
        lua_pushnumber(L, value);
        return;
    }
    nd_recorded_number recorded = {&nd_number_tag, value, ref, context->active->serial};
    *(nd_recorded_number *)lua_newuserdatauv(L, sizeof recorded, 0) = recorded;
    lua_pushvalue(L, ND_NUMBER_METATABLE);
    lua_setmetatable(L, -2);
}

/* storage.c */

/* A buffer for the caller to give an owner at once. It counts towards the next collection. */
nd_buffer *nd_new_counted_buffer(lua_State *L, size_t bytes);
/* Pushes an array whose values are not set. A small one has them embedded, and needs no finaliser. */
nd_array *nd_new_array(lua_State *L, size_t rows, size_t columns, bool is_matrix);
nd_array *nd_push_array_of(lua_State *L, size_t rows, size_t columns, bool is_matrix, const double *values);
/* Pushes a plain array that shares the buffer of another. */
nd_array *nd_push_twin(lua_State *L, const nd_array *array);
/* Pushes an array without a buffer, for the caller to give it one. */
nd_array *nd_new_empty_array(lua_State *L);
nd_buffer *nd_push_buffer(lua_State *L, size_t bytes);
/* Gives the value on top of the stack these axes, if it is a matrix. */
void nd_inherit_axes(lua_State *L, nd_axis down, nd_axis across);

/* conversion.c */

/* Pushes "a vector of 3" or "a 2 by 3 matrix". */
const char *nd_describe(lua_State *L, const nd_array *array);
/* The length of the table at the absolute index `list`. Raises if reading it from 1 to there would leave something
 * out: it has a gap, another index, or, unless allowed, a named field that holds numbers. */
size_t nd_check_list(lua_State *L, int list, bool allow_fields, const char *who);
/* These replace a list or a view of a row, on the stack, by an array. `who` names the caller in messages. */
nd_value nd_check_value(lua_State *L, int index, const char *who);
nd_array *nd_check_array(lua_State *L, int index, const char *who);
/* For uses through which no derivative can pass; they abandon a recording that needs one to. */
nd_array *nd_check_data(lua_State *L, int index, const char *who);
double nd_check_plain_number(lua_State *L, int index, const char *who);
/* Pushes a table of 0-based indices from whole numbers 1 to `limit`. */
nd_buffer *nd_check_indices(lua_State *L, int index, size_t limit, const char *who);
/* The same of their present values, for a caller that keeps the dependence by other means. */
nd_buffer *nd_push_indices(lua_State *L, const nd_array *numbers, size_t limit, const char *who);
/* Where the value at `index` is complex, pushes the result of its metamethod __apply(name, arguments...),
 * for the `count` arguments from `first` on. */
bool nd_push_applied(lua_State *L, int index, const char *name, int first, int count);

/* value.c */

bool nd_value_is_live(lua_State *L, const nd_value *value);
/* Whether it is live, and depends on the parameters and not on data alone. */
bool nd_value_varies(lua_State *L, const nd_value *value);
/* For a value that does not vary: the active recording will serve only data that give the same. */
void nd_assume(lua_State *L, const nd_value *value);
/* Asks of both, since asking may have to abandon an outer recording. */
bool nd_either_is_live(lua_State *L, const nd_value *a, const nd_value *b);
/* The value's node, or an entry's ref, in the active recording; a constant where it is not live. */
nd_id nd_node_of(lua_State *L, const nd_value *value);
nd_ref nd_ref_of_entry(lua_State *L, const nd_array *array, size_t index);
/* The refs of a live array that has cells, once the branches that decided them have been merged. */
const nd_ref *nd_merge_cells(lua_State *L, const nd_array *array);
nd_value nd_get_entry(lua_State *L, const nd_array *array, size_t index);
void nd_set_entry(lua_State *L, nd_array *array, size_t index, nd_value value);
/* Makes `array` the value of a node of the active recording, or of a ref for each entry. */
void nd_bind_node(lua_State *L, nd_array *array, nd_id node);
void nd_bind_entries(lua_State *L, nd_array *array, const nd_ref *refs);
void nd_forget_cells(nd_array *array);

#endif
