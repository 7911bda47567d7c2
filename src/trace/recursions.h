/* recursions.h: finds the recursions on a tape, and rolls them into a node of recurrence.h.
 * Any choice of entries and of steps gives the same function, so the guesses here can cost time but not correctness. */
#ifndef ND_RECURSIONS_H
#define ND_RECURSIONS_H

#include "trace/tape.h"

/* Looks at the entries made since it last did, if there are enough. Their states become elements of the new node. */
void nd_roll_recursions(nd_tape *tape);

/* The entries that take part in recursions, cut into steps. Nothing else that they read depends on any of them. */
typedef struct {
    nd_ref first; /* no entry comes before this */
    nd_ref *entries;
    int32_t *step_end; /* in `entries` */
    size_t count, steps;
    const uint8_t *roles; /* by ref, from `first` */
} nd_steps;

enum { ND_IN_RECURSION = 1, ND_READ_OUTSIDE = 2 };

/* steps.c. False, with the tape as it was, where the kinds of step would have more entries than that in all. */
bool nd_roll_steps(nd_tape *tape, const nd_steps *steps, size_t most_entries);

#endif
