/* records.h: splits delimited text into records with strict libcsv, adding line numbers, comments and blank rows. */
#ifndef ND_RECORDS_H
#define ND_RECORDS_H

#include <csv.h>
#include <stdbool.h>
#include <stddef.h>

typedef struct {
    size_t offset, length; /* in the record's `text`, without quotes or the blanks outside them */
    bool quoted;
} nd_field;

/* Starts zeroed, apart from the first seven fields. */
typedef struct {
    const char *at, *end; /* a zero byte follows the end */
    size_t line;          /* the number of the next line */
    char delimiter;       /* a space stands for any run of spaces and tabs */
    char comment;         /* or 0: a line that begins with it is skipped, unless it has `width` fields */
    size_t width;         /* or 0 */
    bool blank_is_cell;   /* a blank line is a record of one empty field */

    /* The last record. */
    size_t first_line, count;
    nd_field *fields;
    const char *text;
    bool filled;       /* some field is not empty */
    const char *fault; /* why there is none, or NULL at the end of the text */

    struct csv_parser parser;
    char *unquoted;
    size_t field_capacity, text_length, text_capacity;
    bool started, complete, field_quoted, in_quotes;
} nd_records;

/* The field of `text` without the blanks at its ends, also those within quotes. */
nd_field nd_trimmed(const char *text, nd_field field);
/* Reads the next record; one of empty fields counts, a line with only a form feed does not. */
bool nd_next_record(nd_records *records);
void nd_records_free(nd_records *records);

#endif
