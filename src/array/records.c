#include "array/records.h"

#include <stdlib.h>
#include <string.h>

#include "linalg/scratch.h"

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

/* Adds the field that lies at `offset` in r->text. */
static inline void add_field(nd_records *r, size_t offset, size_t length)
{
    for (size_t blank; (blank = blank_at(r->text + offset, length, false)) > 0; length -= blank)
        offset += blank;
    for (size_t blank; (blank = blank_at(r->text + offset, length, true)) > 0;)
        length -= blank;
    if (r->count >= MOST_FIELDS)
        r->fault = "there are more than 1048576 fields in a row";
    else if (r->count >= r->field_capacity &&
             !nd_reserve(&r->fields, &r->field_capacity, r->count + 1, sizeof *r->fields))
        r->fault = "there is not enough memory";
    else
        r->fields[r->count++] = (nd_field){offset, length};
    r->filled |= length > 0;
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
    add_field(r, r->text_length, length);
    r->text_length += length;
}

/* A line without quotes needs no parser and no copy, which makes the usual file of numbers twice as fast. */
static void split_in_place(nd_records *r, const char *line, size_t length)
{
    r->text = line;
    for (size_t at = 0; at <= length && !r->fault;) {
        const char *delimiter = memchr(line + at, r->delimiter, length - at);
        size_t size = delimiter ? (size_t)(delimiter - line) - at : length - at;
        if (size > 0 || r->delimiter != ' ')
            add_field(r, at, size);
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

/* libcsv's strict mode refuses a quote inside an unquoted field, such as 5" for inches, which is not ambiguous. */
static bool feed_line(nd_records *r, const char *line, size_t length, bool first)
{
    bool opens_field = !first;
    for (const char *quote = line; !opens_field && (quote = memchr(quote, '"', (size_t)(line + length - quote)));
         quote++) {
        const char *before = quote;
        while (before > line && before[-1] != r->delimiter && is_padding((unsigned char)before[-1]))
            before--;
        opens_field = before == line || before[-1] == r->delimiter;
    }
    csv_set_opts(&r->parser, (opens_field ? CSV_STRICT : 0) | CSV_EMPTY_IS_NULL | CSV_REPALL_NL);
    return feed(r, line, length) && feed(r, "\n", 1);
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
        size_t length = take_line(r), lead = 0;
        while (lead < length && is_padding((unsigned char)line[lead]))
            lead++;
        if (first && lead < length && r->comment && line[lead] == r->comment &&
            !looks_like_data(r, line + lead, length - lead))
            continue;
        if (first && lead < length && !memchr(line, '"', length)) {
            split_in_place(r, line, length);
            return !r->fault;
        }
        if (!feed_line(r, line, length, first))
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
