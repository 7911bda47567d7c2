/* memo.h: the last answer of a dear node, which the programs for a value, a gradient and a Hessian ask for in turn. */
#ifndef ND_MEMO_H
#define ND_MEMO_H

#include "ops/operation.h"

/* Starts as NULL. Its owner frees it. */
typedef double *nd_memo;

/* Copies the answer, or else gets and keeps it. */
bool nd_remembered(nd_memo *memo, const nd_call *call, bool (*evaluate)(const nd_call *call));

#endif
