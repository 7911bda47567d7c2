#include "bind/inputs.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { DEEPEST = 100, FEW_KEYS = 16 };

/* It either describes or copies. A visit replaces the value on top of the stack by its copy, if there is one. */
typedef struct {
    lua_State *L;
    nd_inputs inputs;
    int seen, depth;    /* the stack index of a map from each table met to its copy, or to its place in the order */
    lua_Integer tables; /* met so far */
    nd_data *data;      /* NULL while copying */
    nd_recording *recording;
    nd_id numbers;
    size_t next_number;
} walk;

typedef struct {
    const char *text; /* NULL for an integer */
    lua_Integer number;
} key;

static void sign(const walk *w, const void *bytes, size_t size)
{
    if (w->data)
        nd_data_sign(w->data, bytes, size);
}

static void mark(const walk *w, char tag, uint64_t number)
{
    char bytes[1 + sizeof number] = {tag};
    memcpy(bytes + 1, &number, sizeof number);
    sign(w, bytes, sizeof bytes);
}

static void note_input(const walk *w, bool is_whole)
{
    w->data->is_altered = true;
    w->data->has_whole_inputs |= is_whole;
}

static bool is_input(const walk *w, bool is_whole)
{
    return w->inputs < ND_FRACTIONAL_NUMBERS || (w->inputs == ND_FRACTIONAL_NUMBERS && !is_whole);
}

static void visit_number(walk *w, bool among_fractions)
{
    double number = lua_tonumber(w->L, -1);
    bool is_whole = !among_fractions && number == floor(number);
    if (!is_input(w, is_whole)) {
        sign(w, lua_isinteger(w->L, -1) ? "i" : "f", 1);
        sign(w, &number, sizeof number);
    } else if (w->data) {
        sign(w, "n", 1);
        note_input(w, is_whole);
        nd_data_add_number(w->data, number);
    } else {
        lua_pop(w->L, 1);
        nd_ref ref = nd_tape_element(&w->recording->tape, w->numbers, w->next_number++);
        nd_push_number(w->L, nd_context_of(w->L), number, ref);
    }
}

static bool holds_whole_numbers(const nd_array *array)
{
    for (size_t i = 0; i < nd_entries(array); i++)
        if (nd_values(array)[i] != floor(nd_values(array)[i]))
            return false;
    return true;
}

static void visit_array(walk *w)
{
    lua_State *L = w->L;
    const nd_array *array = nd_check_data(L, -1, "a solve inside the function");
    bool is_whole = holds_whole_numbers(array);
    mark(w, array->is_matrix ? 'm' : 'v', (uint64_t)array->rows << 32 | array->columns);
    if (nd_entries(array) == 0 || !is_input(w, is_whole)) {
        sign(w, "c", 1);
        sign(w, nd_values(array), nd_entries(array) * sizeof(double));
    } else if (w->data) {
        note_input(w, is_whole);
        nd_data_add_array(w->data, array->buffer);
    } else {
        nd_array *twin = nd_push_twin(L, array);
        lua_getiuservalue(L, -2, ND_FIELDS);
        lua_setiuservalue(L, -2, ND_FIELDS);
        nd_bind_node(L, twin, nd_input(&w->recording->replay.graph, ND_WITH_DATA, array->rows, array->columns));
        lua_replace(L, -2);
    }
}

/* In its place stands a value that almost any use refuses. The checks of a recording see the other uses. */
static void withhold(const walk *w)
{
    sign(w, "w", 1);
    if (w->data)
        w->data->withholds_text = w->data->is_altered = true;
    lua_pop(w->L, 1);
    lua_pushlightuserdata(w->L, NULL);
}

static void visit_text(const walk *w)
{
    size_t length;
    const char *text = lua_tolstring(w->L, -1, &length);
    if (w->inputs == ND_NUMBERS_WITHOUT_TEXT) {
        withhold(w);
        return;
    }
    mark(w, 's', length);
    sign(w, text, length);
}

static int compare_keys(const void *left, const void *right)
{
    const key *a = left, *b = right;
    if (a->text && b->text)
        return strcmp(a->text, b->text);
    return a->text || b->text ? (a->text ? 1 : -1) : (a->number > b->number) - (a->number < b->number);
}

/* Counts the keys beyond the list part, and stores the first `room`. SIZE_MAX where one has no place in an order. */
static size_t find_keys(lua_State *L, int table, key *keys, size_t room)
{
    lua_Integer length = (lua_Integer)lua_rawlen(L, table);
    size_t count = 0, size = 0;
    for (lua_pushnil(L); lua_next(L, table); lua_pop(L, 1)) {
        key found = {0};
        if (lua_type(L, -2) == LUA_TSTRING)
            found.text = lua_tolstring(L, -2, &size);
        if (found.text ? strlen(found.text) != size : !lua_isinteger(L, -2)) {
            lua_pop(L, 2);
            return SIZE_MAX;
        }
        found.number = found.text ? 0 : lua_tointeger(L, -2);
        if ((found.number < 1 || found.number > length) && count++ < room)
            keys[count - 1] = found;
    }
    return count;
}

static bool has_fractions(lua_State *L, int table)
{
    bool found = false;
    for (lua_Integer i = 1; !found && i <= (lua_Integer)lua_rawlen(L, table); i++, lua_pop(L, 1))
        found = lua_rawgeti(L, table, i) == LUA_TNUMBER && lua_tonumber(L, -1) != floor(lua_tonumber(L, -1));
    return found;
}

static void visit(walk *w, bool among_fractions);

/* Takes the key on top of the stack. The copy is just above the table. */
static void visit_entry(walk *w, int table, bool among_fractions)
{
    lua_pushvalue(w->L, -1);
    lua_rawget(w->L, table);
    visit(w, among_fractions);
    if (w->data)
        lua_pop(w->L, 2);
    else
        lua_rawset(w->L, table + 1);
}

/* In the order of the keys, since that of `next` differs between equal tables. */
static void visit_entries(walk *w, int table, key *keys, size_t count)
{
    lua_State *L = w->L;
    bool among_fractions = has_fractions(L, table);
    for (lua_Integer i = 1; i <= (lua_Integer)lua_rawlen(L, table); i++) {
        lua_pushinteger(L, i);
        visit_entry(w, table, among_fractions);
    }
    qsort(keys, count, sizeof *keys, compare_keys);
    for (const key *k = keys; k < keys + count; k++) {
        if (k->text) {
            sign(w, k->text, strlen(k->text) + 1);
            lua_pushstring(L, k->text);
        } else {
            mark(w, '\0', (uint64_t)k->number);
            lua_pushinteger(L, k->number);
        }
        visit_entry(w, table, false);
    }
}

static void visit_new_table(walk *w, int table)
{
    lua_State *L = w->L;
    key few[FEW_KEYS], *keys = few;
    size_t count = find_keys(L, table, few, FEW_KEYS);
    /* The finaliser of a copy would end what the original still holds. */
    if (count == SIZE_MAX || w->depth == DEEPEST || luaL_getmetafield(L, table, "__gc") != LUA_TNIL) {
        mark(w, 'o', (uintptr_t)lua_topointer(L, table));
        return;
    }
    if (w->data)
        lua_pushinteger(L, ++w->tables);
    else
        lua_createtable(L, (int)lua_rawlen(L, table), (int)count);
    if (w->depth > 0) {
        lua_pushvalue(L, table);
        lua_pushvalue(L, table + 1);
        lua_rawset(L, w->seen);
    }
    if (count > FEW_KEYS) {
        keys = lua_newuserdatauv(L, count * sizeof *keys, 0);
        find_keys(L, table, keys, count);
    }
    mark(w, 't', (uint64_t)lua_rawlen(L, table) << 32 | count);
    w->depth++;
    visit_entries(w, table, keys, count);
    w->depth--;
    if (w->data) {
        w->data->is_altered |= w->depth > 0;
        return;
    }
    if (lua_getmetatable(L, table))
        lua_setmetatable(L, table + 1);
    lua_copy(L, table + 1, table);
}

static void visit_table(walk *w)
{
    lua_State *L = w->L;
    int table = lua_gettop(L);
    luaL_checkstack(L, 10, NULL);
    bool is_text = lua_rawgeti(L, table, 1) == LUA_TSTRING;
    lua_pop(L, 1);
    if (is_text && w->inputs == ND_NUMBERS_WITHOUT_TEXT) {
        withhold(w);
        return;
    }
    if (w->depth == 1 && lua_isnil(L, w->seen)) {
        lua_newtable(L);
        lua_replace(L, w->seen);
    }
    lua_pushvalue(L, table);
    if (w->depth > 0 && lua_rawget(L, w->seen) != LUA_TNIL) {
        mark(w, 'r', (uint64_t)lua_tointeger(L, -1));
        lua_replace(L, table);
        return;
    }
    lua_pop(L, 1);
    visit_new_table(w, table);
    lua_settop(L, table);
}

static void visit(walk *w, bool among_fractions)
{
    lua_State *L = w->L;
    int type = lua_type(L, -1);
    if (type == LUA_TNUMBER)
        visit_number(w, among_fractions);
    else if (type == LUA_TSTRING)
        visit_text(w);
    else if (type == LUA_TTABLE)
        visit_table(w);
    else if (nd_test_array(L, -1))
        visit_array(w);
    else
        mark(w, (char)type, type == LUA_TBOOLEAN ? (uintptr_t)lua_toboolean(L, -1) : (uintptr_t)lua_topointer(L, -1));
}

static void run(walk w)
{
    lua_pushnil(w.L);
    lua_insert(w.L, -2);
    w.seen = lua_gettop(w.L) - 1;
    visit_table(&w);
    lua_remove(w.L, w.seen);
}

void nd_describe_data(lua_State *L, nd_inputs inputs, nd_data *data)
{
    run((walk){.L = L, .inputs = inputs, .data = data});
}

void nd_bind_data(lua_State *L, nd_inputs inputs, const nd_data *data)
{
    nd_recording *recording = nd_context_of(L)->active;
    nd_graph *graph = &recording->replay.graph;
    nd_id numbers = nd_input(graph, ND_WITH_DATA, data->number_count ? data->number_count : 1, 1);
    run((walk){.L = L, .inputs = inputs, .recording = recording, .numbers = numbers});
    if (graph->failed || graph->input_count != ND_DATA_INPUT + 1 + data->array_count)
        nd_fail_for_memory(L);
}
