#include "io/records.h"

#include <stdlib.h>
#include <string.h>

#include "base/scratch.h"

enum { MOST_FIELDS = 1 << 20 };

static int is_padding(unsigned char c)
{
    return c == ' ' || c == '\t';
}

/* Blanks, and the no-break spaces that spreadsheets put in. */
static size_t blank_at(const char *at, size_t length, bool at_end)
{
    if (length >= 1 && is_padding((unsigned char)at[at_end ? length - 1 : 0]))
        return 1;
    return length >= 2 && memcmp(at + (at_end ? length - 2 : 0), "\xC2\xA0", 2) == 0 ? 2 : 0;
}

nd_field nd_trimmed(const char *text, nd_field field)
{
    for (size_t blank; (blank = blank_at(text + field.offset, field.length, false)) > 0; field.length -= blank)
        field.offset += blank;
    for (size_t blank; (blank = blank_at(text + field.offset, field.length, true)) > 0;)
        field.length -= blank;
    return field;
}

/* A quick test that spares nearly every field its trimming: digits and ASCII letters are no part of a blank. */
static inline bool is_solid(const char *text, size_t length)
{
    return length > 0 && (signed char)text[0] > ' ' && (signed char)text[length - 1] > ' ';
}

/* Adds a field of r->text. */
static inline void add_field(nd_records *r, size_t offset, size_t length, bool quoted)
{
    if (r->count >= MOST_FIELDS) {
        r->fault = "there are more than 1048576 fields in a row";
        return;
    }
    if (r->count >= r->field_capacity && !nd_reserve(&r->fields, &r->field_capacity, r->count + 1, sizeof *r->fields)) {
        r->fault = "there is not enough memory";
        return;
    }
    nd_field *field = &r->fields[r->count++];
    *field = (nd_field){offset, length, quoted};
    if (is_solid(r->text + offset, length)) {
        r->filled = true;
        return;
    }
    nd_field trimmed = nd_trimmed(r->text, *field);
    r->filled |= trimmed.length > 0;
    if (!quoted)
        *field = trimmed;
}

static void on_field(void *text, size_t length, void *context)
{
    nd_records *r = context;
    if (!text && r->delimiter == ' ')
        return;
    if (!nd_reserve(&r->unquoted, &r->text_capacity, r->text_length + length + 1, 1)) {
        r->fault = "there is not enough memory";
        return;
    }
    if (text)
        memcpy(r->unquoted + r->text_length, text, length);
    r->text = r->unquoted;
    add_field(r, r->text_length, length, r->field_quoted);
    r->text_length += length;
}

/* The length of the text before its first delimiter. */
static inline size_t span_to_delimiter(const nd_records *r, const char *text, size_t length)
{
    if (r->delimiter == ' ') {
        size_t span = 0;
        while (span < length && !is_padding((unsigned char)text[span]))
            span++;
        return span;
    }
    const char *delimiter = memchr(text, r->delimiter, length);
    return delimiter ? (size_t)(delimiter - text) : length;
}

/* A line without quotes needs no parser and no copy, which makes the usual file of numbers twice as fast. */
static void split_in_place(nd_records *r, const char *line, size_t length)
{
    r->text = line;
    for (size_t at = 0; at <= length && !r->fault;) {
        size_t size = span_to_delimiter(r, line + at, length - at);
        if (size > 0 || r->delimiter != ' ')
            add_field(r, at, size, false);
        at += size + 1;
    }
}

static void on_record(int terminator, void *context)
{
    (void)terminator;
    ((nd_records *)context)->complete = true;
}

static int is_never(unsigned char c)
{
    (void)c;
    return false;
}

static int is_space(unsigned char c)
{
    return c == ' ';
}

static void start(nd_records *r)
{
    csv_init(&r->parser, 0);
    csv_set_delim(&r->parser, (unsigned char)r->delimiter);
    csv_set_space_func(&r->parser, r->delimiter == ' ' ? is_never : r->delimiter == '\t' ? is_space : is_padding);
    csv_set_blk_size(&r->parser, 1 << 16);
    r->started = true;
}

/* Moves past the next line, and returns its length without its ending. */
static size_t take_line(nd_records *r)
{
    const char *line = r->at;
    do
        r->at += strcspn(r->at, "\r\n");
    while (r->at < r->end && *r->at == '\0' && ++r->at < r->end);
    size_t length = (size_t)(r->at - line);
    r->at += r->end - r->at >= 2 && r->at[0] == '\r' && r->at[1] == '\n' ? 2 : r->at < r->end;
    r->line++;
    return length;
}

static bool feed(nd_records *r, const char *text, size_t length)
{
    return csv_parse(&r->parser, text, length, on_field, on_record, r) == length;
}

/* Whether the line has as many delimiters as a record, and so is data such as "#12,3.5" and no remark. */
static bool looks_like_data(const nd_records *r, const char *line, size_t length)
{
    size_t fields = 1;
    for (size_t i = 0; i < length; i++)
        fields += line[i] == r->delimiter;
    return r->width > 1 && fields == r->width && r->delimiter != ' ' && length > 1 &&
           !is_padding((unsigned char)line[1]);
}

/* Spreadsheets write #N/A, #DIV/0! and the like for a cell without a value. */
static bool is_spreadsheet_error(const char *line)
{
    size_t name = strspn(line + 1, "ABCDEFGHIJKLMNOPQRSTUVWXYZ/0");
    return line[0] == '#' && name >= 3 &&
           (strncmp(line, "#N/A", 4) == 0 || line[1 + name] == '!' || line[1 + name] == '?');
}

static size_t leading_blanks(const char *text, size_t length)
{
    size_t lead = 0;
    while (lead < length && is_padding((unsigned char)text[lead]))
        lead++;
    return lead;
}

/* Feeds the line that take_line has just passed. libcsv does not tell which fields were quoted, so it gets the text
 * from one delimiter to the next. Only quoted fields are strict: 5" for inches is not ambiguous. */
static bool feed_line(nd_records *r, const char *line, size_t length)
{
    /* Fields without quotes may bypass the parser, provided that it still gets a last one, and so ends a record. */
    bool may_bypass =
        r->delimiter != ' ' && length > 0 && line[length - 1] != r->delimiter && is_solid(line + length - 1, 1);
    for (const char *at = line, *end = line + length;; at++) {
        size_t size = span_to_delimiter(r, at, (size_t)(end - at)), lead = leading_blanks(at, size);
        if (!r->in_quotes) {
            r->field_quoted = lead < size && at[lead] == '"';
            if (may_bypass && !r->field_quoted && at + size < end) {
                on_field((void *)at, size, r);
                at += size;
                continue;
            }
            csv_set_opts(&r->parser, (r->field_quoted ? CSV_STRICT : 0) | CSV_EMPTY_IS_NULL | CSV_REPALL_NL);
        }
        for (size_t i = lead; r->field_quoted && i < size; i++)
            r->in_quotes ^= at[i] == '"';
        const char *stop = at + size;
        if (stop == end)
            return r->in_quotes ? feed(r, at, (size_t)(r->at - at)) : feed(r, at, size) && feed(r, "\n", 1);
        bool is_tab_for_space = *stop != r->delimiter && !r->in_quotes;
        if (!(is_tab_for_space ? feed(r, at, size) && feed(r, " ", 1) : feed(r, at, size + 1)))
            return false;
        at = stop;
    }
}

bool nd_next_record(nd_records *r)
{
    if (!r->started)
        start(r);
    r->count = r->text_length = 0;
    r->complete = r->filled = false;
    for (bool first = true; r->at < r->end && !r->fault;) {
        const char *line = r->at;
        r->first_line = first ? r->line : r->first_line;
        size_t length = take_line(r), lead = leading_blanks(line, length);
        if (first && length == 1 && line[0] == '\f')
            continue;
        if (first && lead == length && r->blank_is_cell) {
            r->text = line;
            add_field(r, 0, 0, false);
            return !r->fault;
        }
        if (first && lead < length && r->comment && line[lead] == r->comment &&
            !looks_like_data(r, line + lead, length - lead) && !is_spreadsheet_error(line + lead))
            continue;
        if (first && lead < length && !memchr(line, '"', length)) {
            split_in_place(r, line, length);
            return !r->fault;
        }
        if (!feed_line(r, line, length))
            r->fault = csv_error(&r->parser) == CSV_EPARSE ? "a quote is out of place" : "there is not enough memory";
        if (r->complete && r->count > 0)
            return !r->fault;
        first = r->complete;
        r->complete = false;
        if (!first && r->at == r->end && !r->fault)
            r->fault = "a quote is never closed";
    }
    return false;
}

void nd_records_free(nd_records *r)
{
    if (r->started)
        csv_free(&r->parser);
    free(r->fields);
    free(r->unquoted);
    *r = (nd_records){0};
}
