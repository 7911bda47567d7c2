/* sparsity.h: which entries of an input each entry of a node can depend on. */
#ifndef ND_SPARSITY_H
#define ND_SPARSITY_H

#include "linalg/pattern.h"
#include "ops/links.h"

/* In place of an operand, for `in_step`: entries of the node itself, which its rule has finished linking. */
enum { ND_OWN_ENTRIES = -1 };

/* Makes the links of its node, by the operation's rule or for want of one. */
void nd_follow_links(nd_links *links);

/* The pattern of the Jacobian of `output` in `input`, at any point and for any data. NULL where it has over `most`
 * entries, where most rows are nearly full and `most` does not allow for all, or when memory runs out. */
nd_pattern *nd_pattern_of(const nd_graph *graph, nd_id output, nd_id input, size_t most);

#endif
