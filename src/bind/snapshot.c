/* Remembers all that a Lua value reaches, so that changes to it can be undone.
 * A store is a flat list of records. Each has a header and then its slots: a table's keys and values in the order of
 * `next`, a function's upvalues, or an array's user value. An open file has none. The store itself stands for nil. */
#include <fcntl.h>
#include <string.h>

#include "bind/value.h"

/* A header. The extra is a table's metatable, a file's position, or a twin that shares an array's buffer until the
 * array is written. */
enum { OBJECT, SLOT_COUNT, EXTRA, HEADER };

/* Places on the stack. */
enum { STORE = 1, SEEN, ROOT, QUEUE };

typedef struct {
    lua_Integer length, queued;
    bool needs_copy; /* some state can be kept only by running in a copy of the process */
} walk;

/* Pops a value into the store. */
static void put(lua_State *L, lua_Integer position)
{
    if (lua_isnil(L, -1))
        lua_copy(L, STORE, -1);
    lua_rawseti(L, STORE, position);
}

static void get(lua_State *L, lua_Integer position)
{
    if (lua_rawgeti(L, STORE, position) == LUA_TTABLE && lua_rawequal(L, -1, STORE)) {
        lua_pop(L, 1);
        lua_pushnil(L);
    }
}

static bool is_suspended(lua_State *thread)
{
    lua_Debug frame;
    return lua_status(thread) == LUA_YIELD ||
           (lua_status(thread) == LUA_OK && !lua_getstack(thread, 0, &frame) && lua_gettop(thread) > 0);
}

/* Its iterator holds the text, the pattern, and its position in memory that only Lua's library can read. */
static bool is_from_gmatch(lua_State *L, int index)
{
    int top = lua_gettop(L);
    bool is_iterator = lua_iscfunction(L, index) && lua_getupvalue(L, index, 1) && lua_type(L, -1) == LUA_TSTRING &&
                       lua_getupvalue(L, index, 3) && lua_type(L, -1) == LUA_TUSERDATA;
    lua_settop(L, top);
    return is_iterator;
}

/* The stream of a file that is open for reading only, or NULL. What tasks write to a file is meant to last. */
static FILE *test_reader(lua_State *L, int index)
{
    const luaL_Stream *stream = luaL_testudata(L, index, LUA_FILEHANDLE);
    return stream && stream->closef && (fcntl(fileno(stream->f), F_GETFL) & O_ACCMODE) == O_RDONLY ? stream->f : NULL;
}

static bool can_change(lua_State *L, int index)
{
    switch (lua_type(L, index)) {
    case LUA_TTABLE: return true;
    case LUA_TUSERDATA: return nd_test_array(L, index) || test_reader(L, index);
    case LUA_TFUNCTION:
        if (!lua_getupvalue(L, index, 1))
            return false;
        lua_pop(L, 1);
        return true;
    default: return false;
    }
}

/* Queues the value on top of the stack, if it can change and is new. */
static void reach(lua_State *L, walk *w)
{
    w->needs_copy |= lua_isthread(L, -1) ? is_suspended(lua_tothread(L, -1)) : is_from_gmatch(L, lua_gettop(L));
    if (!can_change(L, -1))
        return;
    lua_pushvalue(L, -1);
    bool is_new = lua_rawget(L, SEEN) == LUA_TNIL;
    lua_pop(L, 1);
    if (!is_new)
        return;
    lua_pushvalue(L, -1);
    lua_pushboolean(L, true);
    lua_rawset(L, SEEN);
    lua_pushvalue(L, -1);
    lua_rawseti(L, QUEUE, ++w->queued);
}

static void append(lua_State *L, walk *w)
{
    reach(L, w);
    put(L, ++w->length);
}

static void push_metatable(lua_State *L, int table)
{
    if (!lua_getmetatable(L, table))
        lua_pushnil(L);
}

static void remember_table(lua_State *L, walk *w, int table)
{
    push_metatable(L, table);
    append(L, w);
    for (lua_pushnil(L); lua_next(L, table);) {
        lua_pushvalue(L, -2);
        append(L, w);
        append(L, w);
    }
}

static bool is_users(lua_State *L, int function)
{
    const char *library = nd_context_of(L)->library;
    lua_Debug about;
    lua_pushvalue(L, function);
    lua_getinfo(L, ">S", &about);
    return !lua_iscfunction(L, function) && strncmp(about.source, library, strlen(library)) != 0;
}

/* The library's own closures keep their state, which is caches, but may hold a function or file of the user's. */
static void remember_function(lua_State *L, walk *w, int function)
{
    bool is_kept = is_users(L, function);
    lua_pushnil(L);
    append(L, w);
    for (int k = 1; lua_getupvalue(L, function, k); k++)
        if (is_kept) {
            append(L, w);
        } else {
            if (lua_isfunction(L, -1) || lua_isthread(L, -1) || test_reader(L, -1))
                reach(L, w);
            lua_pop(L, 1);
        }
}

/* A small array keeps its own room, and its size, for life. */
static void share_contents(lua_State *L, nd_array *to, const nd_array *from)
{
    nd_buffer *values = to->buffer;
    nd_forget_cells(to);
    if (nd_is_embedded(values)) {
        memcpy(values->data, from->buffer->data, values->bytes);
    } else {
        values = nd_buffer_share(from->buffer);
        if (from->buffer && !values)
            nd_fail_for_memory(L);
        nd_buffer_release(to->buffer);
    }
    *to = *from;
    to->buffer = values;
    to->cells = NULL;
}

static bool has_same_contents(const nd_array *array, const nd_array *twin)
{
    return array->buffer == twin->buffer ||
           (nd_is_embedded(array->buffer) && memcmp(nd_values(array), nd_values(twin), array->buffer->bytes) == 0);
}

static void remember_array(lua_State *L, walk *w, int array)
{
    share_contents(L, nd_new_empty_array(L), nd_test_array(L, array));
    put(L, ++w->length);
    lua_getiuservalue(L, array, 1);
    append(L, w);
}

static void remember_object(lua_State *L, walk *w, int object)
{
    if (lua_istable(L, object)) {
        remember_table(L, w, object);
    } else if (lua_isfunction(L, object)) {
        remember_function(L, w, object);
    } else if (nd_test_array(L, object)) {
        remember_array(L, w, object);
    } else {
        FILE *file = test_reader(L, object);
        lua_pushinteger(L, file ? ftello(file) : -1);
        put(L, ++w->length);
    }
}

/* core.remember(store, seen, value) -> the store's new length, and whether a coroutine or iterator was reached.
 * Appends what the value reaches, nearest first, except through the keys of `seen`, to which it adds. */
static int l_remember(lua_State *L)
{
    luaL_checktype(L, STORE, LUA_TTABLE);
    luaL_checktype(L, SEEN, LUA_TTABLE);
    lua_settop(L, ROOT);
    lua_newtable(L);
    walk w = {.length = (lua_Integer)lua_rawlen(L, STORE)};
    lua_pushvalue(L, ROOT);
    reach(L, &w);
    for (lua_Integer k = 1; k <= w.queued; k++) {
        lua_settop(L, QUEUE);
        lua_rawgeti(L, QUEUE, k);
        int object = lua_gettop(L);
        lua_Integer record = w.length + 1;
        for (int field = OBJECT; field < EXTRA; field++) {
            lua_pushvalue(L, object);
            put(L, ++w.length);
        }
        remember_object(L, &w, object);
        lua_pushinteger(L, w.length + 1 - record - HEADER);
        put(L, record + SLOT_COUNT);
    }
    lua_pushinteger(L, w.length);
    lua_pushboolean(L, w.needs_copy);
    return 2;
}

/* Whether the value at `index` is the stored one. NaN is itself, but 1 is not 1.0, nor 0.0 the same as -0.0. */
static bool is_stored(lua_State *L, int index, lua_Integer position)
{
    index = lua_absindex(L, index);
    get(L, position);
    bool same;
    if (lua_type(L, index) != LUA_TNUMBER || lua_type(L, -1) != LUA_TNUMBER || lua_isinteger(L, index)) {
        same = lua_rawequal(L, index, -1) && lua_isinteger(L, index) == lua_isinteger(L, -1);
    } else {
        union {
            double number;
            uint64_t bits;
        } now = {lua_tonumber(L, index)}, before = {lua_tonumber(L, -1)};
        same = now.bits == before.bits && !lua_isinteger(L, -1);
    }
    lua_pop(L, 1);
    return same;
}

static bool has_stored_entries(lua_State *L, int table, lua_Integer slot, lua_Integer end)
{
    for (lua_pushnil(L); lua_next(L, table); lua_pop(L, 1), slot += 2)
        if (slot == end || !is_stored(L, -2, slot) || !is_stored(L, -1, slot + 1))
            return false;
    return slot == end;
}

static bool restore_table(lua_State *L, int table, lua_Integer record, lua_Integer end)
{
    push_metatable(L, table);
    if (is_stored(L, -1, record + EXTRA) && has_stored_entries(L, table, record + HEADER, end))
        return false;
    get(L, record + EXTRA);
    lua_setmetatable(L, table);
    for (lua_pushnil(L); lua_next(L, table);) {
        lua_copy(L, -2, -1);
        lua_pushnil(L);
        lua_rawset(L, table);
    }
    for (lua_Integer slot = record + HEADER; slot < end; slot += 2) {
        get(L, slot);
        get(L, slot + 1);
        lua_rawset(L, table);
    }
    /* A table that has grown may now have another order. */
    lua_Integer slot = record + HEADER;
    for (lua_pushnil(L); lua_next(L, table); slot += 2) {
        put(L, slot + 1);
        lua_pushvalue(L, -1);
        put(L, slot);
    }
    return true;
}

static bool restore_function(lua_State *L, int function, lua_Integer record, lua_Integer end)
{
    bool changed = false;
    for (int k = 1; record + HEADER + k <= end && lua_getupvalue(L, function, k); k++, lua_pop(L, 1))
        if (!is_stored(L, -1, record + HEADER + k - 1)) {
            get(L, record + HEADER + k - 1);
            lua_setupvalue(L, function, k);
            changed = true;
        }
    return changed;
}

/* A task that replaced a row has parted it from its matrix, which must know the view again to do so next time. */
static void reattach_view(lua_State *L, int view, size_t row)
{
    lua_getiuservalue(L, view, ND_VIEWED);
    if (nd_test_array(L, -1) && lua_getiuservalue(L, -1, ND_VIEWS) == LUA_TTABLE) {
        lua_pushvalue(L, view);
        lua_rawseti(L, -2, (lua_Integer)row + 1);
    }
}

static bool restore_array(lua_State *L, int index, lua_Integer record)
{
    get(L, record + EXTRA);
    nd_array *array = nd_test_array(L, index);
    const nd_array *twin = nd_test_array(L, -1);
    luaL_argcheck(L, array && twin, STORE, "not a store");
    lua_getiuservalue(L, index, 1);
    if (has_same_contents(array, twin) && is_stored(L, -1, record + HEADER))
        return false;
    share_contents(L, array, twin);
    get(L, record + HEADER);
    lua_setiuservalue(L, index, 1);
    if (!array->buffer)
        reattach_view(L, index, array->row);
    return true;
}

/* A pipe has no position. */
static bool restore_file(lua_State *L, int index, lua_Integer record)
{
    get(L, record + EXTRA);
    off_t position = lua_tointeger(L, -1);
    FILE *file = test_reader(L, index);
    return file && position >= 0 && ftello(file) != position && fseeko(file, position, SEEK_SET) == 0;
}

/* core.restore(store, after, last, budget) -> whether anything had changed. Takes the records between two lengths that
 * the store has had, and passes over those that would take it beyond `budget` places. */
static int l_restore(lua_State *L)
{
    luaL_checktype(L, STORE, LUA_TTABLE);
    lua_Integer record = luaL_checkinteger(L, 2) + 1, last = luaL_checkinteger(L, 3);
    lua_Integer budget = luaL_optinteger(L, 4, LUA_MAXINTEGER);
    bool changed = false;
    while (record <= last && budget > 0) {
        lua_settop(L, STORE);
        lua_rawgeti(L, STORE, record + SLOT_COUNT);
        lua_Integer size = HEADER + luaL_checkinteger(L, -1), end = record + size;
        int type = lua_rawgeti(L, STORE, record + OBJECT), object = lua_gettop(L);
        if (size <= budget)
            changed |= type == LUA_TTABLE         ? restore_table(L, object, record, end)
                       : type == LUA_TFUNCTION    ? restore_function(L, object, record, end)
                       : nd_test_array(L, object) ? restore_array(L, object, record)
                                                  : restore_file(L, object, record);
        budget -= size <= budget ? size : HEADER;
        record = end;
    }
    lua_pushboolean(L, changed);
    return 1;
}

/* core.source_of(file) -> a path to what it reads; false if it only writes; nothing if it does both, or is closed */
static int l_source_of(lua_State *L)
{
    const luaL_Stream *stream = luaL_checkudata(L, 1, LUA_FILEHANDLE);
    if (test_reader(L, 1))
        lua_pushfstring(L, "/proc/self/fd/%d", fileno(stream->f));
    else if (stream->closef && (fcntl(fileno(stream->f), F_GETFL) & O_ACCMODE) == O_WRONLY)
        lua_pushboolean(L, false);
    else
        return 0;
    return 1;
}

void nd_open_snapshot(lua_State *L)
{
    static const luaL_Reg functions[] = {
        {"remember", l_remember}, {"restore", l_restore}, {"source_of", l_source_of}, {NULL, NULL}};
    nd_add_functions(L, functions);
}
