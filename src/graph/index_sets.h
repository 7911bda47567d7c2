/* index_sets.h: sets of indices, whose unions take constant time. A small set is a sorted list. A large one is only a
 * pair of others until it is read, so that a sum of n terms does not take n² steps. */
#ifndef ND_INDEX_SETS_H
#define ND_INDEX_SETS_H

#include "linalg/pattern.h"

/* 0 is the empty set, -1 - i is {i}, and the rest are places in the pool. */
typedef int32_t nd_set;

/* Starts zeroed. */
typedef struct {
    int32_t *pool;
    size_t used, capacity;
    nd_set *pending;
    size_t pending_capacity;
    int32_t readings;
    size_t steps; /* that all readings have taken */
    bool failed;  /* out of memory */
} nd_sets;

nd_set nd_merge_sets(nd_sets *sets, nd_set a, nd_set b);

static inline nd_set nd_union(nd_sets *sets, nd_set a, nd_set b)
{
    return a == b || b == 0 ? a : a == 0 ? b : nd_merge_sets(sets, a, b);
}

/* Adds the members of a set to the builder's present row. */
void nd_read_set(nd_sets *sets, nd_set set, nd_pattern_builder *row);
void nd_sets_free(nd_sets *sets);

#endif
