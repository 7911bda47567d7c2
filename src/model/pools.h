/* pools.h: whether the terms of a likelihood share observations through their normalising sums.
 *
 * A pool is a sum whose logarithm a term subtracts, as Cox's likelihood does that of each risk set. Terms whose pools
 * overlap are not independent, although each is written for one observation. */
#ifndef ND_POOLS_H
#define ND_POOLS_H

#include "ops/ops.h"

/* Every addend of a pool that only one side's terms use: its value, and how often each side's pools hold it. */
typedef struct {
    nd_id pools; /* their number */
    nd_id values, uses[2];
    size_t count;
} nd_pooling;

/* `side` is 1 or 0 for each term. */
nd_pooling nd_find_pools(nd_graph *graph, nd_id terms, nd_buffer *side);

#endif
