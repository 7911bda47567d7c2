/* inline.h: a call of one graph from another. */
#ifndef ND_INLINE_H
#define ND_INLINE_H

#include "ops/ops.h"

/* Replaces each of the `outputs`, which are nodes of `callee`, by its value in `graph` when the callee's inputs are the
 * `arguments`. Operations by element take columns where the callee has numbers, which calls it once for each row.
 * A result may stand for itself repeated. */
void nd_inline(nd_graph *graph, nd_graph *callee, const nd_id *arguments, nd_id *outputs, size_t count);

/* Replaces each of the `outputs`, which are nodes of `from`, by a copy in `graph`. Where `copies` is not ND_ZERO, it
 * has the node that stands for that one, as it must for every input that they read. */
void nd_copy_graph(nd_graph *graph, nd_graph *from, nd_id *copies, nd_id *outputs, size_t count);

#endif
