/* jumps.h: whether the curvature at a fit describes the function over its standard errors. Where the value or the
 * slope jumps from row to row, as in a truncated loss, the Hessian between the rows misses the jumps. */
#ifndef ND_JUMPS_H
#define ND_JUMPS_H

#include "solve/evaluator.h"

typedef struct {
    const double *step; /* of one standard error */
    double curvature;   /* along the step, as the errors take it */
    bool is_replayed;   /* exact derivatives can be had anywhere, without recording again */
} nd_error_axis;

/* Jumps of the curvature alone, as in Huber's loss, do not count. Nor do those of the slope that cancel, as at a knot.
 */
bool nd_jumps_matter(const nd_evaluator *f, const nd_point *optimum, nd_error_axis axis);

#endif
