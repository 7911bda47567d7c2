/* sparsity.h: which entries of an input each entry of a node can depend on. */
#ifndef ND_SPARSITY_H
#define ND_SPARSITY_H

#include "linalg/pattern.h"
#include "ops/graph.h"

/* The pattern of the Jacobian of `output` in `input`, at any point and for any data. NULL where it has over `most`
 * entries, where most rows are nearly full, or when memory runs out. */
nd_pattern *nd_pattern_of(const nd_graph *graph, nd_id output, nd_id input, size_t most);

#endif
