/* Where a value stands in the recording. */
#include "bind/value.h"

#include "branches/branches.h"
#include "linalg/vector.h"
#include "model/premises.h"
#include "trace/recursions.h"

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
        array->cells = nd_new_counted_buffer(L, bytes);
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
        nd_buffer *copy = nd_new_counted_buffer(L, array->buffer->bytes);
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
