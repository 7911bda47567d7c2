/* The per-cell work of reading delimited text. lua/nadir/data decides what the text means. */
#include <iconv.h>
#include <math.h>
#include <string.h>

#include "bind/value.h"
#include "io/number.h"
#include "io/records.h"

static const char CLASS[] = "nadir.records";
enum { MOST_SPELLINGS = 64 };

static int l_close(lua_State *L)
{
    nd_records_free(luaL_checkudata(L, 1, CLASS));
    return 0;
}

static char character_field(lua_State *L, int table, const char *key)
{
    char character = *(lua_getfield(L, table, key) == LUA_TSTRING ? lua_tostring(L, -1) : "");
    lua_pop(L, 1);
    return character;
}

/* core.records(text, { delimiter, comment, width, skip, blank_is_cell }): a reader that starts after `skip` lines. */
static int l_records(lua_State *L)
{
    size_t length;
    const char *at = luaL_checklstring(L, 1, &length), *end = at + length;
    size_t line = 1, skip = (size_t)nd_number_field(L, 2, "skip", 0);
    for (; line <= skip && at < end; at++)
        line += *at == '\n' || (*at == '\r' && (at + 1 == end || at[1] != '\n'));
    nd_records settings = {at,
                           end,
                           line,
                           character_field(L, 2, "delimiter"),
                           character_field(L, 2, "comment"),
                           .width = (size_t)nd_number_field(L, 2, "width", 0),
                           .blank_is_cell = nd_flag_field(L, 2, "blank_is_cell")};
    *(nd_records *)lua_newuserdatauv(L, sizeof settings, 1) = settings;
    luaL_setmetatable(L, CLASS);
    lua_pushvalue(L, 1);
    lua_setiuservalue(L, -2, 1);
    return 1;
}

static void push_field(lua_State *L, const nd_records *r, nd_field field)
{
    lua_pushlstring(L, r->text + field.offset, field.length);
}

static int push_fault(lua_State *L, const nd_records *r)
{
    lua_pushnil(L);
    lua_pushinteger(L, (lua_Integer)r->first_line);
    lua_pushstring(L, r->fault);
    return 3;
}

static void push_record(lua_State *L, const nd_records *r)
{
    lua_createtable(L, (int)r->count, 3);
    for (size_t k = 0; k < r->count; k++) {
        push_field(L, r, nd_trimmed(r->text, r->fields[k]));
        lua_rawseti(L, -2, (lua_Integer)k + 1);
    }
    lua_pushinteger(L, (lua_Integer)r->first_line);
    lua_setfield(L, -2, "line");
    lua_pushinteger(L, (lua_Integer)r->line - 1);
    lua_setfield(L, -2, "last_line");
    lua_newtable(L);
    for (size_t k = 0; k < r->count; k++)
        if (r->fields[k].quoted) {
            lua_pushboolean(L, true);
            lua_rawseti(L, -2, (lua_Integer)k + 1);
        }
    lua_setfield(L, -2, "quoted");
}

/* The next record, less empty fields beyond the width. One with nothing in it counts only if it has every field. */
static bool next_row(nd_records *r)
{
    while (nd_next_record(r)) {
        while (r->width > 0 && r->count > r->width && r->fields[r->count - 1].length == 0)
            r->count--;
        if (r->filled || r->count >= r->width)
            return true;
    }
    return false;
}

/* reader:next() -> a list of trimmed fields with `line`, `last_line` and the set of those that are `quoted`;
 * or nil, line, fault */
static int l_next(lua_State *L)
{
    nd_records *r = luaL_checkudata(L, 1, CLASS);
    if (!next_row(r))
        return push_fault(L, r);
    push_record(L, r);
    return 1;
}

typedef struct {
    double *values;
    size_t numbers, words;
    size_t first_word_line;
    size_t codes;                 /* numbers that may be identifiers */
    size_t padded;                /* numbers with leading zeros */
    bool has_item_1, has_item_10; /* numbers that end in .1 and in .10 */
} column;

typedef struct {
    nd_number_format format;
    size_t count, lengths[MOST_SPELLINGS];
    const char *spellings[MOST_SPELLINGS];
} conventions;

static bool is_missing(const conventions *c, const char *text, size_t length)
{
    for (size_t k = 0; k < c->count && length > 0; k++)
        if (c->lengths[k] == length && c->spellings[k][0] == text[0] && memcmp(c->spellings[k], text, length) == 0)
            return true;
    return length == 0;
}

static conventions read_conventions(lua_State *L)
{
    conventions c = {.format = {character_field(L, 2, "decimal"), character_field(L, 2, "thousands")}};
    lua_getfield(L, 2, "missing");
    for (; c.count < MOST_SPELLINGS && lua_rawgeti(L, -1, (lua_Integer)c.count + 1) == LUA_TSTRING; c.count++) {
        c.spellings[c.count] = lua_tolstring(L, -1, &c.lengths[c.count]);
        lua_pop(L, 1);
    }
    lua_settop(L, 2);
    return c;
}

/* As in 007; but 07 is a month. */
static bool is_padded(const char *text, size_t length)
{
    return length > 2 && text[0] == '0' && text[1] >= '0' && text[1] <= '9';
}

static inline bool ends_in(const char *text, size_t length, const char *ending)
{
    return length >= strlen(ending) && memcmp(text + length - strlen(ending), ending, strlen(ending)) == 0;
}

/* Past 2^53 a double skips whole numbers. Quotes around leading zeros are there to keep them. */
static bool may_be_code(const char *text, nd_field field, double value)
{
    if (fabs(value) < 0x1p53 && !(field.quoted && is_padded(text, field.length)))
        return false;
    for (size_t i = text[0] == '-'; i < field.length; i++)
        if (text[i] < '0' || text[i] > '9')
            return false;
    return true;
}

static void read_cell(const nd_records *r, size_t k, const conventions *c, bool numeric_codes, column *into, size_t row)
{
    nd_field field = r->fields[k].quoted ? nd_trimmed(r->text, r->fields[k]) : r->fields[k];
    const char *text = r->text + field.offset;
    size_t length = field.length;
    bool number = nd_parse_number(text, length, c->format, &into->values[row]);
    if (number && !(numeric_codes && is_missing(c, text, length))) {
        into->numbers++;
        into->padded += is_padded(text, length);
        into->has_item_1 |= ends_in(text, length, ".1");
        into->has_item_10 |= ends_in(text, length, ".10");
        into->codes += may_be_code(text, field, into->values[row]);
        return;
    }
    into->values[row] = NAN;
    if (!is_missing(c, text, length) && into->words++ == 0)
        into->first_word_line = r->first_line;
}

/* Of a text that a zero byte follows. Counts that fit in a byte let the loop take a vector at a time. */
static size_t count_lines(const char *text, size_t length)
{
    enum { STRIDE = 240 };
    size_t lines = 1;
    for (size_t at = 0; at < length; at += STRIDE) {
        unsigned char ends = 0;
        for (size_t i = at, end = at + STRIDE < length ? at + STRIDE : length; i < end; i++)
            ends += (text[i] == '\n') | ((text[i] == '\r') & (text[i + 1] != '\n'));
        lines += ends;
    }
    return lines;
}

/* reader:numbers({ decimal, thousands, missing, numeric_codes }) -> a list of { values, numbers, words, codes,
 * padded, has_items, line } with NaN for each word and no empty rows at the end; or nil, line, fault, and the record if
 * it has the wrong width */
static int l_numbers(lua_State *L)
{
    nd_records *r = luaL_checkudata(L, 1, CLASS);
    conventions c = read_conventions(L);
    bool numeric_codes = nd_flag_field(L, 2, "numeric_codes");
    size_t lines = count_lines(r->at, (size_t)(r->end - r->at)), rows = 0, kept = 0, width = r->width;
    /* Each row takes at least a byte for each column, which bounds what a malformed text can make us allocate. */
    size_t most_rows = (size_t)(r->end - r->at) / (width ? width : 1) + 1;
    column *columns = nd_push_buffer(L, width * sizeof *columns)->data;
    lua_createtable(L, (int)width, 0);
    for (size_t k = 0; k < width; k++) {
        columns[k] = (column){.values = nd_values(nd_new_array(L, lines < most_rows ? lines : most_rows, 1, false))};
        lua_rawseti(L, 4, (lua_Integer)k + 1);
    }
    for (; next_row(r); rows++) {
        if (r->count != width) {
            push_fault(L, r);
            push_record(L, r);
            return 4;
        }
        for (size_t k = 0; k < width; k++)
            read_cell(r, k, &c, numeric_codes, &columns[k], rows);
        if (r->filled || (width > 0 && r->fields[0].quoted))
            kept = rows + 1;
    }
    if (r->fault)
        return push_fault(L, r);
    for (size_t k = 0; k < width; k++) {
        lua_createtable(L, 0, 7);
        lua_rawgeti(L, 4, (lua_Integer)k + 1);
        nd_test_array(L, -1)->rows = kept;
        lua_setfield(L, -2, "values");
        nd_set_number_field(L, "numbers", (double)columns[k].numbers);
        nd_set_number_field(L, "words", (double)columns[k].words);
        nd_set_number_field(L, "codes", (double)columns[k].codes);
        nd_set_number_field(L, "padded", (double)columns[k].padded);
        nd_set_number_field(L, "has_items", columns[k].has_item_1 && columns[k].has_item_10);
        nd_set_number_field(L, "line", (double)columns[k].first_word_line);
        lua_rawseti(L, 4, (lua_Integer)k + 1);
    }
    return 1;
}

/* reader:texts(lists, rows): appends field k of that many rows to lists[k], where there is such a list. */
static int l_texts(lua_State *L)
{
    nd_records *r = luaL_checkudata(L, 1, CLASS);
    luaL_checktype(L, 2, LUA_TTABLE);
    for (lua_Integer row = 1, rows = luaL_checkinteger(L, 3); row <= rows && next_row(r); row++)
        for (size_t k = 0; k < r->count; k++) {
            if (lua_rawgeti(L, 2, (lua_Integer)k + 1) == LUA_TTABLE) {
                push_field(L, r, r->fields[k]);
                lua_rawseti(L, -2, row);
            }
            lua_pop(L, 1);
        }
    return 0;
}

/* core.parse_number(text, decimal, thousands) -> a number, or nil */
static int l_parse_number(lua_State *L)
{
    size_t length;
    const char *text = luaL_checklstring(L, 1, &length);
    double number;
    if (!nd_parse_number(text, length, (nd_number_format){*luaL_optstring(L, 2, "."), *luaL_optstring(L, 3, "")},
                         &number))
        return 0;
    lua_pushnumber(L, number);
    return 1;
}

/* core.skip_ascii(text) -> a position up to which the text is ASCII, without a zero byte */
static int l_skip_ascii(lua_State *L)
{
    enum { STRIDE = 256 };
    size_t length, at = 0;
    const signed char *text = (const signed char *)luaL_checklstring(L, 1, &length);
    for (; at + STRIDE <= length; at += STRIDE) {
        unsigned char other = 0;
        for (size_t i = at; i < at + STRIDE; i++)
            other |= (unsigned char)(text[i] <= 0);
        if (other)
            break;
    }
    lua_pushinteger(L, (lua_Integer)at + 1);
    return 1;
}

/* core.to_utf8(text, encoding) -> text; or nil and the text up to the fault, which is nil for an unknown encoding */
static int l_to_utf8(lua_State *L)
{
    size_t left;
    char *in = (char *)luaL_checklstring(L, 1, &left);
    const char *encoding = luaL_checkstring(L, 2);
    size_t size = 4 * left + 16, room = size;
    char *start = nd_push_buffer(L, size)->data, *out = start;
    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter == -1)
        return 0;
    /* The second call gives up a last letter that was held back in case an accent followed. */
    bool converted = iconv(converter, &in, &left, &out, &room) != (size_t)-1 &&
                     iconv(converter, NULL, NULL, &out, &room) != (size_t)-1;
    iconv_close(converter);
    lua_pushnil(L);
    lua_pushlstring(L, start, size - room);
    return converted ? 1 : 2;
}

void nd_open_csv(lua_State *L)
{
    static const luaL_Reg methods[] = {{"__gc", l_close},      {"__close", l_close}, {"next", l_next},
                                       {"numbers", l_numbers}, {"texts", l_texts},   {NULL, NULL}};
    static const luaL_Reg functions[] = {{"records", l_records},
                                         {"parse_number", l_parse_number},
                                         {"skip_ascii", l_skip_ascii},
                                         {"to_utf8", l_to_utf8},
                                         {NULL, NULL}};
    nd_new_class(L, CLASS, methods);
    nd_add_functions(L, functions);
}
