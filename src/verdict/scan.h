/* scan.h: whether variables that have no effect at the point have any elsewhere. */
#ifndef ND_SCAN_H
#define ND_SCAN_H

#include "verdict/inquiry.h"

typedef enum { ND_NEVER_MATTERS, ND_MATTERS_ELSEWHERE, ND_BETTER_ELSEWHERE } nd_scan;

/* Tries the variables, together, at sizes far from their own. A lower point is kept as `better`. */
nd_scan nd_scan_far(nd_inquiry *inquiry, const size_t *variables, size_t count);

/* Whether a staircase along the direction has a lower step, which is then kept as `better`. The point's own step is
 * `width` times the direction. */
bool nd_scan_stairs(nd_inquiry *inquiry, const double *direction, double width);

#endif
