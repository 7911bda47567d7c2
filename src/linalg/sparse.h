/* sparse.h: matrices in compressed rows, held in one buffer. They are data: derivatives pass through them. */
#ifndef ND_SPARSE_H
#define ND_SPARSE_H

#include "base/buffer.h"
#include "linalg/kernels.h"

/* Row i has the entries first[i] <= k < first[i + 1], in any order; repeats of a column add up. */
typedef struct {
    size_t rows, columns;
    size_t *first;
    double *values;
    int32_t *column;
} nd_sparse;

/* A buffer whose data is an nd_sparse with room for `entries`, which the caller fills. */
nd_buffer *nd_sparse_new(size_t rows, size_t columns, size_t entries);
/* From `count` triples with 0-based indices, which must be in range. */
nd_buffer *nd_sparse_from_triples(size_t rows, size_t columns, size_t count, const int32_t *row, const int32_t *column,
                                  const double *values);
nd_buffer *nd_sparse_select_rows(const nd_sparse *from, size_t count, const int32_t *rows);
nd_buffer *nd_sparse_transpose(const nd_sparse *from);
/* A B, without repeats. NULL also where that would have over `most` entries. */
nd_buffer *nd_sparse_product(const nd_sparse *a, const nd_sparse *b, size_t most);
/* A + weight B, for matrices of one shape, without repeats. */
nd_buffer *nd_sparse_sum(const nd_sparse *a, double weight, const nd_sparse *b);

/* With S the rows of `sparse` from `first_row` on: out = S B, and out += S'B. */
void nd_sparse_multiply(const nd_sparse *sparse, size_t first_row, nd_view b, nd_view out);
void nd_sparse_add_cross_product(const nd_sparse *sparse, size_t first_row, nd_view b, nd_view out);

#endif
