/* pieces.h: where a recorded function passes from one smooth piece to another. */
#ifndef ND_PIECES_H
#define ND_PIECES_H

#include "ops/ops.h"

/* A kink in the steps of a recurrence is held by that node, and `node` is its column. Any other holds itself. */
typedef struct {
    nd_id node, holder;
} nd_kink;

/* The kinks on which the outputs' slopes depend: abs, min, max, the greatest entry, and the length of a vector. */
typedef struct {
    nd_kink *list; /* in the order of their holders, and within one, of its kinds of step */
    size_t count, capacity;
    /* Whether they also pass through a step, such as a comparison or floor, whose slope is 0 wherever it exists. */
    bool has_steps;
    size_t breaks; /* the entries of all those kinks and steps */
} nd_kinks;

/* The caller frees the list. */
nd_kinks nd_find_kinks(nd_graph *graph, const nd_id *outputs, size_t count);

/* What a kink's node turns on: for most, a value that is 0 at the kink; for the greatest entry, all entries. */
nd_id nd_kink_argument(nd_graph *graph, nd_id kink);

/* The number of kinks that the point lies exactly on. */
nd_id nd_count_ties(nd_graph *graph, const nd_kinks *kinks);

/* A number that changes whenever one of the output's steps does. */
nd_id nd_step_signature(nd_graph *graph, nd_id output);

#endif
