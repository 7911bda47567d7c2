/* branches.h: turns the branches that a loop takes on each row into choices between values, so that a recording still
 * holds when rows change sides.
 *
 * Each row is given the arms that other rows took. That is a guess: an arm may have read other data, or changed a plain
 * number. It is exact at the recorded point, and elsewhere it must be checked against plain calls. */
#ifndef ND_BRANCHES_H
#define ND_BRANCHES_H

#include "trace/tape.h"

/* To be called on refs that are about to be lowered, which it brings up to date. Loops since the last call are written
 * anew at the end of the tape, with the code after them, and their old entries become ND_MOVED. Other guards stay. */
void nd_merge_branches(nd_tape *tape, nd_ref *refs, size_t count);
/* Whether a list was filled in the course of such a loop, and not within one of its rows. */
bool nd_spans_branches(const nd_tape *tape, const nd_ref *refs, size_t count);

#endif
