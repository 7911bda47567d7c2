/* svmlight.h: reads lines of the form "label index:value index:value # comment". */
#ifndef ND_SVMLIGHT_H
#define ND_SVMLIGHT_H

#include <stdbool.h>

#include "base/buffer.h"

enum { ND_MOST_SVMLIGHT_COLUMNS = 1 << 28 };

typedef struct {
    /* In. */
    int first_index; /* 0 or 1; or -1 to take 0 if the text uses it */
    size_t columns;  /* or 0 for as many as the text uses */
    /* Out: an nd_sparse and its rows' labels, which the caller releases; or why not. */
    nd_buffer *matrix, *labels;
    const char *fault, *token;
    size_t line, token_length;
} nd_svmlight;

bool nd_read_svmlight(const char *text, size_t length, nd_svmlight *result);

#endif
