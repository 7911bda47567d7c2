/* operation.h: all that nadir knows of an operation is in its descriptor. Plain calls and replays run the same code.
 * Every value here is a matrix: a vector has one column, and a number one entry. */
#ifndef ND_OPERATION_H
#define ND_OPERATION_H

#include <stdbool.h>

#include "base/buffer.h"
#include "linalg/kernels.h"

typedef int32_t nd_id;
typedef struct nd_graph nd_graph;
typedef struct nd_links nd_links;
typedef struct nd_node nd_node;
typedef struct nd_op nd_op;

/* A descriptor with its settings. */
typedef struct {
    const nd_op *op;
    nd_buffer *table; /* or NULL: row indices, a sparse matrix, or whatever else the descriptor says */
    int32_t offset;
    int32_t operands; /* where the descriptor leaves their number open */
    uint8_t code;     /* the row of elementwise.h, or ND_NOT_BY_ELEMENT */
    bool zero_safe;   /* in products: zero times anything is zero */
} nd_operation;

/* An operation on given values. Blocks of rows begin at row `first_row` of the whole. */
typedef struct {
    const nd_operation *operation;
    const nd_view *in;
    nd_view out;
    size_t first_row;
} nd_call;

typedef enum {
    ND_ALL_AT_ONCE,
    ND_ROW_BY_ROW, /* row i of the result needs only row i of the operands */
    ND_FOLDS_ROWS  /* each block of the operands' rows is folded into the result */
} nd_row_order;

typedef struct {
    size_t rows, columns;
} nd_shape;

/* A tangent or an adjoint is ND_ZERO where there is none. It may be smaller than its node, and then stands for itself
 * repeated. The rules make ordinary nodes, so derivatives can be taken to any order. */
struct nd_op {
    int operands; /* 0 where the operation says */
    nd_row_order order;
    unsigned whole;   /* bit k: operand k is needed whole, whatever the order */
    unsigned flat;    /* bit k: operand k only steers, as an index or a bracket does, and no slope passes through it */
    int fold;         /* ND_ADD or ND_MAX, with ND_FOLDS_ROWS */
    bool is_argument; /* it stands in for the argument of an inner function, while that is traced */

    /* From the first two operands'. NULL where the caller chooses the shape. */
    nd_shape (*shape)(nd_shape a, nd_shape b);
    /* False when memory runs out, which only an operation ND_ALL_AT_ONCE may need. */
    bool (*evaluate)(const nd_call *call);
    /* Or NULL: a simpler node with this one's values, which may stand for itself repeated; ND_NONE if there is none. */
    nd_id (*simplify)(nd_graph *graph, nd_node node);
    /* The node's tangent, from those of its operands, which are not all zero. */
    nd_id (*forward)(nd_graph *graph, nd_id id, const nd_id tangents[]);
    /* What the node's adjoint `bar` adds to that of each operand that varies. `adjoints` starts as zeros. */
    void (*reverse)(nd_graph *graph, nd_id id, nd_id bar, nd_id adjoints[]);
    /* What the node's own rounding error is relative to. NULL, or ND_NONE, where it can exceed the result's last bit by
     * an unknown factor. */
    nd_id (*rounding)(nd_graph *graph, nd_id id);
    /* Says which entries of the operands each entry reads; see links.h. NULL: every entry reads them all. */
    void (*sparsity)(nd_links *links);
    /* Roughly its arithmetic operations on whole operands. NULL: a few for each entry. */
    double (*cost)(const nd_call *call);
};

static inline int nd_operands_in(const nd_operation *operation)
{
    return operation->op->operands ? operation->op->operands : operation->operands;
}

static inline bool nd_folds_rows(const nd_operation *operation)
{
    return operation->op->order == ND_FOLDS_ROWS;
}

/* Whether the operation can take operand k a block of rows at a time. */
static inline bool nd_reads_rows(const nd_operation *operation, int k)
{
    return operation->op->order != ND_ALL_AT_ONCE && !(operation->op->whole >> k & 1);
}

/* Column j of a view, whose single column stands for itself repeated. */
static inline double *nd_column(const nd_view *view, size_t j)
{
    return view->values + (view->columns == 1 ? 0 : j * view->stride);
}

static inline size_t nd_view_size(const nd_view *view)
{
    return view->rows * view->columns;
}

double nd_cost_of(const nd_call *call);

/* total = total + part, or the greater of the two, by entry; and the total of nothing. */
void nd_fold(int fold, size_t n, const double *part, double *total);
void nd_start_fold(int fold, size_t n, double *total);

/* Evaluates a call on whole operands, on this thread. */
bool nd_operate(const nd_call *call);

#endif
