/* ops.h: the descriptors, by the file that defines them, and the usual ways to make their nodes. */
#ifndef ND_OPS_H
#define ND_OPS_H

#include "ops/graph.h"

/* map.c: every row of elementwise.h. An operand's single row or column is repeated. */
extern const nd_op nd_map_op;

static inline nd_operation nd_map_operation(int code)
{
    return (nd_operation){.op = &nd_map_op, .code = (uint8_t)code, .operands = nd_elementwise_table[code].operands};
}

/* The operands of column j of such a call, and which of them are repeated, as its kernel takes them. */
unsigned nd_map_columns(const nd_call *call, size_t j, const double *columns[3]);
enum { ND_ALL_REPEATED = 7 }; /* which no kernel takes */

/* Operands that it lacks are ND_ZERO. A product of derivative rules may come back smaller than its operands, standing
 * for itself repeated. */
nd_id nd_map(nd_graph *graph, int code, nd_id a, nd_id b, nd_id c);
nd_id nd_add(nd_graph *graph, nd_id a, nd_id b);
nd_id nd_times(nd_graph *graph, nd_id a, nd_id b);
/* `a` repeated to the given shape, or to that of node `like`. */
nd_id nd_expand(nd_graph *graph, nd_id a, size_t rows, size_t columns);
nd_id nd_expand_like(nd_graph *graph, nd_id a, nd_id like);
/* Loops go by blocks of rows, which suits no matrix with few rows or many columns. Its operations by element are
 * therefore those of one long column, and so are fused and shared among threads. */
nd_id nd_as_column_if_wide(nd_graph *graph, nd_id a);

/* An array as factor × core. Single numbers are carried outside products and sums, so that they cost one
 * multiplication and not one per row. */
typedef struct {
    nd_id factor, core;
} nd_scaled;
nd_scaled nd_split(const nd_graph *graph, nd_id id);

/* partials.c: the derivative of an elementwise node in its operand k. */
nd_id nd_partial(nd_graph *graph, nd_id id, int k);

/* reductions.c. A running sum goes down each column when its offset is 0, and otherwise up. */
extern const nd_op nd_sum_down_op, nd_sum_across_op, nd_max_down_op, nd_max_across_op, nd_running_sum_op;

/* The sum of `a` repeated to the shape `rows` by `columns`, along each side on which `like` has length 1. */
nd_id nd_sum_to(nd_graph *graph, nd_id a, size_t rows, size_t columns, nd_id like);
/* The sum of all entries of `a`. */
nd_id nd_total(nd_graph *graph, nd_id a);

/* products.c: A B and A'B; and the same with an nd_sparse, the table, in place of A. */
extern const nd_op nd_product_op, nd_cross_product_op, nd_sparse_product_op, nd_sparse_cross_product_op;

/* convolution.c: entry i is the sum of A[j] B[i + offset - j]. */
extern const nd_op nd_convolution_op;

/* sparse_solve.c: A⁻¹B, or with an offset of 1, A'⁻¹B. The table is the nd_sparse_lu of A. */
extern const nd_op nd_sparse_solve_op;

/* indexing.c. Tables hold int32_t rows, from 0.
 * gather:  row i is row table[i] of A.
 * scatter: row i of A is added to row table[i].
 * slice:   the entries of A from `offset` on, in storage order, as a new shape.
 * place:   A, with the entries of B added from `offset` on. */
extern const nd_op nd_gather_op, nd_scatter_op, nd_slice_op, nd_place_op, nd_transpose_op;

nd_id nd_slice(nd_graph *graph, nd_id a, size_t offset, size_t rows, size_t columns);
/* `base` (which may be a number) as a column of `rows`, with `piece` added from `offset` on. */
nd_id nd_place(nd_graph *graph, nd_id base, nd_id piece, size_t offset, size_t rows);
/* The entries of `source`, in storage order, that the table lists: a slice where they are consecutive, and one number
 * where they are all the same. */
nd_id nd_pick(nd_graph *graph, nd_id source, nd_buffer *table);
nd_id nd_transposed(nd_graph *graph, nd_id a);

/* lookup.c: indices that are operands, and count from 1. No slope passes through an index.
 * lookup:   row i is row B[i] of A, or NaN.
 * deposit:  row i of A is added to row B[i], if there is one.
 * interval: entry i is the number of entries of the rising A that are at most B[i].
 * last_mention: entry i is the last k with A[k] = i, or 0. All are NaN if an index is out of range. */
extern const nd_op nd_lookup_op, nd_deposit_op, nd_interval_op, nd_last_mention_op;

/* order.c: entry i is the position, from 1, of the i-th least entry of the vector A. Ties keep their order, and NaN
 * goes last. */
extern const nd_op nd_order_op;

/* rules.c: rules that several descriptors share. */
nd_shape nd_shape_of_first(nd_shape a, nd_shape b);
/* Forward, for an operation that is linear in each operand. */
nd_id nd_forward_linear(nd_graph *graph, nd_id id, const nd_id tangents[]);
/* The adjoint of a linear node's one operand: `transpose`, with the node's settings, applied to `bar`. */
nd_id nd_transpose_of(nd_graph *graph, nd_id id, const nd_op *transpose, nd_id bar);
/* Simplifies a linear operation by carrying its operands' factors outside. */
nd_id nd_factor_out(nd_graph *graph, nd_node node);
nd_id nd_rounds_nothing(nd_graph *graph, nd_id id);
nd_id nd_rounds_result(nd_graph *graph, nd_id id);
void nd_links_nothing(nd_links *links);

#endif
