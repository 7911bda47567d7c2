/* squares.h: recognises an objective that is a sum of squares, so that Gauss-Newton methods can take it. */
#ifndef ND_SQUARES_H
#define ND_SQUARES_H

#include "ops/ops.h"

/* A column r such that the number `value` is Σ r² plus a constant, or ND_NONE where none is found. */
nd_id nd_find_residuals(nd_graph *graph, nd_id value);

#endif
