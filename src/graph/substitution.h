/* substitution.h: the linear solve in a recurrence's derivatives. With L strictly lower triangular, its entries those
 * of the recurrence's links, it gives (I - L)⁻¹b by forward substitution, or (I - L')⁻¹b backwards. */
#ifndef ND_SUBSTITUTION_H
#define ND_SUBSTITUTION_H

#include "graph/recurrence.h"

/* `operands` are b, and then a column or a number for each link. */
nd_id nd_substitute(nd_graph *graph, nd_buffer *recurrence, bool backwards, nd_id *operands);

/* For the sparsity rule of a node whose table is a recurrence: passes what each state reads along the links. */
void nd_link_steps(nd_links *links, bool backwards);

/* The column of a vector over the states that a kind of step reads, or writes. */
nd_id nd_read_column(nd_graph *graph, const nd_recurrence *recurrence, const nd_step_kind *kind, size_t read,
                     nd_id vector);
nd_id nd_write_column(nd_graph *graph, const nd_step_kind *kind, size_t write, nd_id vector);

#endif
