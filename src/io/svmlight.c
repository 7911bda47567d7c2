#include "io/svmlight.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "io/number.h"
#include "linalg/sparse.h"

typedef struct {
    const char *at, *end;
    nd_svmlight *result;
    nd_sparse *sparse;
    size_t entries;
    double least, greatest; /* of the indices */
    unsigned char *seen;    /* a bit for each index in this row; only the pages in use take memory */
} reader;

static bool ends_line(char c)
{
    return c == '\n' || c == '\r';
}

/* False at the end of the line, with any comment skipped. */
static bool next_token(reader *r)
{
    while (r->at < r->end && (*r->at == ' ' || *r->at == '\t'))
        r->at++;
    bool comment = r->at < r->end && *r->at == '#';
    r->result->token = r->at;
    while (r->at < r->end && !ends_line(*r->at) && (comment || (*r->at != ' ' && *r->at != '\t' && *r->at != '#')))
        r->at++;
    r->result->token_length = (size_t)(r->at - r->result->token);
    return !comment && r->result->token_length > 0;
}

static bool is_number(const char *text, size_t length, double *number)
{
    return nd_parse_number(text, length, (nd_number_format){'.', 0}, number) && isfinite(*number);
}

static const char *read_entry(reader *r)
{
    const nd_svmlight *result = r->result;
    const char *token = result->token, *colon = memchr(token, ':', result->token_length);
    double index, value;
    if (colon && colon - token == 3 && memcmp(token, "qid", 3) == 0)
        return NULL;
    if (!colon || !is_number(token, (size_t)(colon - token), &index) || index != floor(index) ||
        !is_number(colon + 1, result->token_length - (size_t)(colon + 1 - token), &value))
        return "expected index:value, with a whole index and a finite value";
    if (index < (result->first_index == 1) || index > ND_MOST_SVMLIGHT_COLUMNS)
        return "the index is out of range";
    size_t byte = (size_t)index / 8;
    unsigned char bit = (unsigned char)(1U << (size_t)index % 8);
    if (r->seen[byte] & bit)
        return "the index is repeated";
    r->seen[byte] |= bit;
    r->least = fmin(r->least, index);
    r->greatest = fmax(r->greatest, index);
    r->sparse->column[r->entries] = (int32_t)index;
    r->sparse->values[r->entries++] = value;
    return NULL;
}

static const char *read_lines(reader *r)
{
    nd_svmlight *result = r->result;
    double *labels = result->labels->data;
    size_t rows = 0;
    for (result->line = 1; r->at < r->end; result->line++) {
        if (next_token(r)) {
            if (!is_number(result->token, result->token_length, &labels[rows]))
                return "expected one number as the label";
            for (const char *fault; next_token(r);)
                if ((fault = read_entry(r)))
                    return fault;
            for (size_t k = r->sparse->first[rows]; k < r->entries; k++)
                r->seen[r->sparse->column[k] / 8] = 0;
            r->sparse->first[++rows] = r->entries;
        }
        r->at += r->end - r->at >= 2 && r->at[0] == '\r' && r->at[1] == '\n' ? 2 : r->at < r->end;
    }
    int first = result->first_index >= 0 ? result->first_index : r->least > 0;
    for (size_t k = 0; k < r->entries; k++)
        r->sparse->column[k] -= first;
    size_t used = r->entries > 0 ? (size_t)r->greatest + 1 - (size_t)first : 0;
    r->sparse->rows = rows;
    r->sparse->columns = result->columns ? result->columns : used;
    result->line = 0;
    return rows == 0                   ? "there are no rows"
           : used > r->sparse->columns ? "an index is beyond the `columns` given"
                                       : NULL;
}

bool nd_read_svmlight(const char *text, size_t length, nd_svmlight *result)
{
    size_t lines = 1, colons = 0;
    for (size_t i = 0; i < length; i++) {
        lines += ends_line(text[i]);
        colons += text[i] == ':';
    }
    result->matrix = lines <= ND_MAX_ENTRIES ? nd_sparse_new(lines, 0, colons) : NULL;
    result->labels = nd_buffer_new(lines * sizeof(double));
    unsigned char *seen = calloc(ND_MOST_SVMLIGHT_COLUMNS / 8 + 1, 1);
    result->fault =
        result->matrix && result->labels && seen
            ? read_lines(&(reader){text, text + length, result, result->matrix->data, 0, INFINITY, -1, seen})
            : "not enough memory";
    free(seen);
    return !result->fault;
}
