/* collect.h: tangents for use along many directions, with like terms collected.
 *
 * The operations by element in a tangent are linear in whatever else changes with the direction. So a long column that
 * they make for another operation, such as a recursion's linear solve, is Σ weight ⊙ source. The weights are found
 * once at each point, and a direction then costs one product for each source. */
#ifndef ND_COLLECT_H
#define ND_COLLECT_H

#include "ops/ops.h"

/* A node with the tangent's values: the tangent itself, unless that many directions cost less in the other form. */
nd_id nd_collect_terms(nd_graph *graph, nd_id tangent, size_t directions);

#endif
