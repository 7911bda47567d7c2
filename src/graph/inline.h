/* inline.h: a call of one graph from another. */
#ifndef ND_INLINE_H
#define ND_INLINE_H

#include "ops/ops.h"

/* Replaces each of the `outputs`, which are nodes of `callee`, by its value in `graph` when the callee's inputs are the
 * `arguments`. Operations by element take columns where the callee has numbers, which calls it once for each row.
 * A result may stand for itself repeated. */
void nd_inline(nd_graph *graph, nd_graph *callee, const nd_id *arguments, nd_id *outputs, size_t count);

#endif
