/* operation.h: what can be done to arrays. Plain calls and replays run the same code.
 * Every value here is a matrix: a vector has one column, and a number one entry. */
#ifndef ND_OPERATION_H
#define ND_OPERATION_H

#include <stdbool.h>

#include "base/buffer.h"
#include "linalg/kernels.h"

/* These continue the numbering of elementwise.h, whose operations repeat an operand's single row or column. */
enum {
    /* Row i of the result needs only row i of the operands marked (rows). */
    ND_SUM_ACROSS = ND_ELEMENTWISE_COUNT, /* A (rows) */
    ND_MAX_ACROSS,                        /* A (rows) */
    ND_PRODUCT,                           /* A (rows) times B */
    ND_SPARSE_PRODUCT,                    /* the table times A */
    ND_GATHER,                            /* row i is row table[i] of A */
    /* Reductions: each block of rows adds to the result. */
    ND_SUM_DOWN,
    ND_MAX_DOWN,
    ND_CROSS_PRODUCT,        /* A'B */
    ND_SPARSE_CROSS_PRODUCT, /* the table's transpose times A */
    ND_SCATTER,              /* row i of A is added to row table[i] */
    /* These need their operands whole. */
    ND_TRANSPOSE,
    ND_SOLVE,           /* A⁻¹B, or NaN */
    ND_LOG_DETERMINANT, /* log det A, or NaN, when offset is 0; otherwise log |det A| */
    ND_RUNNING_SUM,     /* down each column when offset is 0, otherwise up */
    ND_SLICE,           /* the entries of A from `offset` on, in storage order, as a new shape */
    ND_PLACE,           /* A, with the entries of B added from `offset` on */
    ND_OPERATION_COUNT
};

typedef struct {
    uint8_t code;
    bool zero_safe; /* in products: zero times anything is zero */
    int32_t offset;
    nd_buffer *table; /* int32_t row indices from 0, or an nd_sparse */
} nd_operation;

static inline bool nd_is_elementwise(int code)
{
    return code < ND_ELEMENTWISE_COUNT;
}

static inline bool nd_is_reduction(int code)
{
    return code >= ND_SUM_DOWN && code <= ND_SCATTER;
}

static inline bool nd_works_by_rows(int code)
{
    return code <= ND_SCATTER;
}

int nd_operand_count(int code);
/* Whether the operation can take operand k a block of rows at a time. */
bool nd_reads_rows(int code, int k);

/* Sets a reduction's result to that of no rows; and adds to `total` another such result. */
void nd_reduction_start(int code, size_t size, double *result);
void nd_reduction_merge(int code, size_t size, const double *part, double *total);

/* Computes `out` from `in`, whose blocks of rows begin at row `first_row` of the whole. */
void nd_operate(const nd_operation *operation, size_t first_row, const nd_view in[3], const nd_view *out);

#endif
