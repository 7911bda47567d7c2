/* differences.h: the derivatives that a function lacks, by differences. Each variable's step follows the function's
 * measured noise and its curvature along that variable, so units do not matter. */
#ifndef ND_DIFFERENCES_H
#define ND_DIFFERENCES_H

#include "solve/sampler.h"

/* The steps that suited the last differences, from which the next begin. Starts zeroed. */
typedef struct {
    struct nd_steps_of_output {
        double *steps;
        double noise, magnitude; /* as last measured, and the output's size there */
    } of[ND_OUTPUT_KINDS];
    nd_scratch scratch;
} nd_step_memory;

typedef struct {
    nd_metered f;
    nd_step_memory *memory;
    nd_accuracy accuracy; /* one central difference for each variable; or, if precise, Richardson extrapolation */
} nd_differences;

/* Column j of `out` is the derivative in variable j of the output `kind`, which is `base` at x.
 * `errors`, unless NULL, gets that of each column. */
void nd_difference_columns(const nd_differences *d, nd_output kind, const double *x, const double *base, double *out,
                           double *errors);

/* The Hessian and its errors from values alone, just after a gradient at the same point has settled the steps. */
void nd_difference_twice(const nd_differences *d, const double *x, double value, double *hessian, double *errors);

#endif
