/* pattern.h: where a matrix has entries, by rows. Patterns are counted references, and never change once built.
 * Whatever makes one gives NULL when memory runs out, when it would have over `most` entries, or when given NULL. */
#ifndef ND_PATTERN_H
#define ND_PATTERN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/scratch.h"

/* Row i has the entries first[i] <= k < first[i + 1], each column at most once. */
typedef struct {
    size_t references, rows, columns;
    int32_t *first, *column;
} nd_pattern;

nd_pattern *nd_pattern_share(nd_pattern *pattern);
void nd_pattern_release(nd_pattern *pattern);
/* Hands a reference over to a scratch, which releases it. */
nd_pattern *nd_pattern_keep(nd_scratch *scratch, nd_pattern *pattern);

static inline size_t nd_pattern_entries(const nd_pattern *pattern)
{
    return (size_t)pattern->first[pattern->rows];
}

static inline size_t nd_row_length(const nd_pattern *pattern, size_t i)
{
    return (size_t)(pattern->first[i + 1] - pattern->first[i]);
}

/* The place of an index among rising ones that have it. */
static inline int32_t nd_place_among(const int32_t *indices, int32_t count, int32_t index)
{
    int32_t low = 0;
    for (; count > 1; count -= count / 2)
        low += indices[low + count / 2] <= index ? count / 2 : 0;
    return low;
}

/* Builds a pattern a row at a time. After a failure `pattern` is NULL, and further calls do nothing. */
typedef struct {
    nd_pattern *pattern;
    size_t row, count, capacity, most;
    int32_t *last_row; /* by column: one more than the last row that has it */
} nd_pattern_builder;

nd_pattern_builder nd_pattern_begin(size_t rows, size_t columns, size_t most);
/* Adds to the present row those of the columns that it lacks. */
void nd_pattern_add(nd_pattern_builder *builder, const int32_t *columns, size_t count);
void nd_pattern_end_row(nd_pattern_builder *builder);
/* NULL unless every row has been ended. */
nd_pattern *nd_pattern_end(nd_pattern_builder *builder);

bool nd_same_pattern(const nd_pattern *a, const nd_pattern *b);
/* Its rows are sorted. Unless NULL, `source` gets the entry of `a` that each of its entries is. */
nd_pattern *nd_pattern_transpose(const nd_pattern *a, int32_t *source);
nd_pattern *nd_pattern_product(const nd_pattern *a, const nd_pattern *b, size_t most);
/* That of A + A' + I, with sorted rows. */
nd_pattern *nd_pattern_symmetric(const nd_pattern *a);

/* With these values as the entries of A: out = A v, and out = A'v. */
void nd_pattern_apply(const nd_pattern *a, const double *values, const double *v, double *out);
void nd_pattern_apply_transposed(const nd_pattern *a, const double *values, const double *v, double *out);

#endif
