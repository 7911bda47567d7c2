/* derive.h: derivatives of a graph, as further nodes of it. Results have their full shapes. */
#ifndef ND_DERIVE_H
#define ND_DERIVE_H

#include "ops/graph.h"

/* The gradient of Σ weights ⊙ output in ND_POINT, with the weights held constant (reverse mode). */
nd_id nd_gradient_of(nd_graph *graph, nd_id output, nd_id weights);

/* The adjoint of each node up to `output` in that sweep, for the caller to free; NULL when memory runs out.
 * One may be smaller than its node, and then stands for itself repeated. */
nd_id *nd_adjoints_of(nd_graph *graph, nd_id output, nd_id weights);

/* The same sweep from several nodes: `adjoints` holds their weights, and gets the result. Unless `passes` is NULL, the
 * sweep stops at the nodes that it leaves out. */
void nd_sweep_back(nd_graph *graph, nd_id last, const bool *passes, nd_id *adjoints);

/* Σ |adjoint × value| over every operation that rounds. Times the unit of rounding, it bounds the output's error to
 * first order (Higham 2002, section 3.3). `complete` is cleared where an operation, such as a solve, rounds by more
 * than its result shows. */
nd_id nd_rounding_of(nd_graph *graph, nd_id output, bool *complete);

/* The derivative of `output` along ND_DIRECTION (forward mode).
 * With `many_directions`, sums over rows are taken before the direction enters wherever that is possible, so that
 * X'(w ⊙ X v) becomes (X' diag(w) X) v and a whole Hessian costs one pass over the data.
 * Nodes after `gate` feel the direction only through that node; ND_ZERO is no gate. */
nd_id nd_tangent_of(nd_graph *graph, nd_id output, bool many_directions, nd_id gate);

/* For both modes: the weights, summing to 1, with which entries share in the maximum that node `id` takes;
 * and A⁻¹ transposed. */
nd_id nd_maximum_shares(nd_graph *graph, nd_id id);
nd_id nd_inverse_transposed(nd_graph *graph, nd_id a);

/* `value` repeated to the shape of node `like`. */
nd_id nd_expand_like(nd_graph *graph, nd_id value, nd_id like);

/* A zero-safe operation whose shape follows from its operands. */
nd_id nd_derived(nd_graph *graph, int code, nd_id a, nd_id b);

#endif
