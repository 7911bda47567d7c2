/* pieces.h: where a recorded function passes from one smooth piece to another. */
#ifndef ND_PIECES_H
#define ND_PIECES_H

#include "ops/ops.h"

/* The kinks on which an output's slope depends: abs, min, max, the greatest entry, and the length of a vector. */
typedef struct {
    nd_id *nodes; /* in rising order */
    size_t count, capacity;
    /* Whether it also passes through a step, such as a comparison or floor, whose slope is 0 wherever it exists. */
    bool has_steps;
} nd_kinks;

/* The caller frees `nodes`. */
nd_kinks nd_find_kinks(nd_graph *graph, nd_id output);

/* What a kink's node turns on: for most, a value that is 0 at the kink; for the greatest entry, all entries. */
nd_id nd_kink_argument(nd_graph *graph, nd_id kink);

/* The number of kinks that the point lies exactly on. */
nd_id nd_count_ties(nd_graph *graph, const nd_kinks *kinks);

/* A number that changes whenever one of the output's steps does. */
nd_id nd_step_signature(nd_graph *graph, nd_id output);

#endif
