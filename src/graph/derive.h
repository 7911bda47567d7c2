/* derive.h: derivatives of a graph, as further nodes of it, and so of any order. */
#ifndef ND_DERIVE_H
#define ND_DERIVE_H

#include "ops/ops.h"

/* A node, and its tangent or adjoint at the start of a sweep. */
typedef struct {
    nd_id node, value;
} nd_seed;

/* Forward mode: replaces each output by its tangent, which is ND_ZERO or may stand for itself repeated. */
void nd_sweep_forward(nd_graph *graph, const nd_seed *inputs, size_t input_count, nd_id *outputs, size_t count);
/* One output's tangent, in its full shape. */
nd_id nd_tangent_of(nd_graph *graph, nd_id output, nd_seed input);
/* The same, for use along many directions: see sources.h. Nodes after `gate` feel the direction only through that
 * node; ND_ZERO is no gate. */
nd_id nd_factored_tangent_of(nd_graph *graph, nd_id output, nd_seed input, nd_id gate);

/* Reverse mode. `adjoints` has an entry for each of the `count` first nodes: it holds the weights of the outputs, and
 * gets every adjoint. Unless `passes` is NULL, the sweep stops at the nodes that it leaves out. */
void nd_sweep_back(nd_graph *graph, size_t count, const bool *passes, nd_id *adjoints);
/* That list for every node that there is now, for the caller to free; NULL when the graph has failed. */
nd_id *nd_adjoints_of(nd_graph *graph, const nd_seed *outputs, size_t count);
/* The gradient of Σ weights ⊙ output in one input, in its full shape, with the weights held constant. */
nd_id nd_gradient_of(nd_graph *graph, nd_seed output, nd_id input);

/* Σ |adjoint × value| over every operation that rounds. Times the unit of rounding, it bounds the output's error to
 * first order (Higham 2002, section 3.3). `complete` is cleared where an operation, such as a solve, rounds by more
 * than its result shows. */
nd_id nd_rounding_of(nd_graph *graph, nd_id output, bool *complete);

#endif
