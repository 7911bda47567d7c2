/* New arrays, and the pace at which dead ones are collected. */
#include "base/threads.h"
#include "bind/value.h"
#include "linalg/vector.h"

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
nd_buffer *nd_new_counted_buffer(lua_State *L, size_t bytes)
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

/* Pushes a userdata that owns a buffer, which may be empty or replaced. */
static nd_buffer **new_owner(lua_State *L)
{
    return &nd_new_empty_array(L)->cells;
}

nd_buffer *nd_push_buffer(lua_State *L, size_t bytes)
{
    nd_buffer **owned = new_owner(L);
    return *owned = nd_new_counted_buffer(L, bytes);
}

nd_array *nd_new_array(lua_State *L, size_t rows, size_t columns, bool is_matrix)
{
    if (rows > ND_MAX_ENTRIES || columns > ND_MAX_ENTRIES || rows * columns > ND_MAX_ENTRIES)
        nd_fail(L, "an array of %I by %I is too large: the limit is %d entries", (lua_Integer)rows,
                (lua_Integer)columns, (int)ND_MAX_ENTRIES);
    size_t bytes = rows * columns * sizeof(double);
    nd_array *array = rows * columns <= MOST_EMBEDDED ? new_small_array(L, bytes) : nd_new_empty_array(L);
    if (!array->buffer)
        array->buffer = nd_new_counted_buffer(L, bytes);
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

void nd_inherit_axes(lua_State *L, nd_axis down, nd_axis across)
{
    nd_array *array = nd_test_array(L, -1);
    if (array && array->is_matrix)
        nd_set_axes(&array->traits, down, across);
}
