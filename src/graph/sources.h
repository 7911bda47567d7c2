/* sources.h: tangents in which sums over rows are taken before the direction enters. X'(w ⊙ X v) then becomes
 * (X' diag(w) X) v, and a whole Hessian costs one pass over the data.
 *
 * For that, a long column's tangent is also kept as Σ weight ⊙ (tangent of source), with weights that do not depend on
 * the direction. The sources are where the parameters enter the rows: numbers, products X β, and gathers. */
#ifndef ND_SOURCES_H
#define ND_SOURCES_H

#include "ops/ops.h"

typedef struct {
    nd_graph *graph;
    struct nd_expansion *of; /* by node */
    struct nd_term *terms;
    size_t term_count, term_capacity;
} nd_sources;

/* For the nodes that the graph has now. On failure, the graph has failed. */
nd_sources nd_open_sources(nd_graph *graph);
void nd_close_sources(nd_sources *sources);

/* Call for each node that gets a tangent, in order. `operands` holds the tangents of its operands, if it has any. */
void nd_note_tangent(nd_sources *sources, nd_id id, nd_id tangent, const nd_id operands[]);
/* The tangent of a node that sums over rows, from those of its operands; ND_NONE for any other node. */
nd_id nd_tangent_of_sum(const nd_sources *sources, nd_id id, const nd_id operands[]);

#endif
