/* differences.h: derivatives by differences. No sample leaves the bounds. Each variable's step follows the
 * function's measured noise and its curvature along that variable, so units do not matter. */
#ifndef ND_DIFFERENCES_H
#define ND_DIFFERENCES_H

#include "solve/problem.h"

/* The rounding noise of the value near x, where it is `value`: at least its last bit. */
double nd_noise(nd_problem *problem, const double *x, double value);

/* Column j of `out` is the derivative in variable j of the output `kind`, which is `base` at x.
 * One central difference each; or, when the problem is `precise`, Richardson extrapolation. */
void nd_difference_columns(nd_problem *problem, nd_sample_kind kind, const double *x, const double *base, double *out);

/* The Hessian from values alone, just after a gradient at the same point has settled the steps. */
void nd_difference_twice(nd_problem *problem, const double *x, double value, double *hessian);

void nd_difference_product(nd_problem *problem, const double *x, const double *direction, double *product);

#endif
