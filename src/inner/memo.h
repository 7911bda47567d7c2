/* memo.h: the last answers of a dear node. The programs for a value, a gradient and a Hessian ask for them in turn, and
 * the checks of a point come back to it after a few probes. */
#ifndef ND_MEMO_H
#define ND_MEMO_H

#include "ops/operation.h"

enum { ND_MEMO_ENTRIES = 5 };

/* Starts zeroed. */
typedef struct {
    double *entries[ND_MEMO_ENTRIES]; /* the last used first: each has the result, and then the operands */
} nd_memo;

/* Copies the answer, or else gets and keeps it. */
bool nd_remembered(nd_memo *memo, const nd_call *call, bool (*evaluate)(const nd_call *call));
void nd_memo_free(nd_memo *memo);

#endif
