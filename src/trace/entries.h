/* entries.h: an operation on small arrays, written on the tape entry by entry. A loop of those, such as a Kalman
 * filter in matrices, can then be rolled as one of single numbers is. */
#ifndef ND_ENTRIES_H
#define ND_ENTRIES_H

#include "trace/tape.h"

/* The most entries of such an array: a matrix of 6 by 6. */
enum { ND_FEW_ENTRIES = 36 };

/* Whether there is such a form of a call, whose values have been computed. */
bool nd_has_entries_form(const nd_call *call);
/* Whether that form reads operand k. */
bool nd_reads_entries(const nd_call *call, int k);
/* `in` holds the refs of each operand that it reads, and `out` gets those of the result, in storage order. */
void nd_trace_entries(nd_tape *tape, const nd_call *call, nd_ref in[][ND_FEW_ENTRIES], nd_ref *out);

#endif
