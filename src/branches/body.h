/* body.h: the body of a loop without its branches: one list of formulas that does the work of every path. */
#ifndef ND_BODY_H
#define ND_BODY_H

#include "branches/formulas.h"

typedef struct {
    nd_formulas formulas;
    int *needed, needed_count;        /* the formulas that a turn computes, in order */
    int variables[ND_MOST_VARIABLES]; /* at the end of the turn */
    int list_entry;
    int strays; /* 1 where a turn leaves the known paths; nothing if it cannot */
    /* For each position of each path, what later code reads in its place; nothing where that is not known. */
    int (*stands_for)[ND_LONGEST_PATH];
    /* The first position of each path whose value depends on the outcomes and outlives the turn, or else its last
     * comparison. A turn that follows the path so far has taken its arm. */
    int arm_end[ND_MOST_PATHS];
} nd_body;

/* `results` are read after the loop. False where the paths cannot be merged, or no value depends on which is taken.
 * Either way the caller frees formulas.all. */
bool nd_merge_paths(nd_body *body, nd_branching *loop, const nd_ref *results, size_t count);

#endif
