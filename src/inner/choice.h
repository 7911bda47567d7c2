/* choice.h: a function with `if`s, as a choice among the branches that it has been seen to take.
 * One node walks the tree of their comparisons, so a graph grows with those, and not with their paths. */
#ifndef ND_CHOICE_H
#define ND_CHOICE_H

#include "ops/ops.h"

typedef struct {
    nd_id comparison; /* a single number */
    int32_t outcome;
} nd_turn;

typedef struct {
    const nd_turn *turns;
    size_t count;
    nd_id result;
} nd_branch;

typedef struct {
    nd_id result;   /* NaN on any other branch */
    nd_id is_known; /* 0 there */
} nd_choice;

/* At least one of the branches must have a turn. */
nd_choice nd_choose(nd_graph *graph, const nd_branch *branches, size_t count);

#endif
