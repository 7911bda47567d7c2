/* slope_check.h: whether derivatives are the function's, and not just those of the path that one call took.
 * A bisection, or an iteration that starts at its answer, has the right value along a path whose slope is 0. */
#ifndef ND_SLOPE_CHECK_H
#define ND_SLOPE_CHECK_H

#include "solve/sampler.h"

/* The first and second derivative of each entry of an output, along one step. */
typedef struct {
    const double *slopes;
    const double *curvatures; /* or NULL */
    double slack;             /* the share by which a curvature may be off, beyond the usual */
} nd_claim;

/* True where differences of the output, on `step` and on shorter ones, agree with one another and not with the claim.
 * Either slope of a kink stands. */
bool nd_differences_refute(nd_sampler *sampler, const double *step, nd_claim claim);

#endif
