/* regression.h: linear least squares by Householder QR, refined with residuals in extended precision. */
#ifndef ND_REGRESSION_H
#define ND_REGRESSION_H

#include <stdbool.h>

#include "linalg/kernels.h"

/* Minimises |y - X b| for finite, packed X. A column that those before it reproduce is pivoted out, and its
 * coefficient and its row and column of `inverse` = (X'X)⁻¹ are NaN. False when memory runs out. */
bool nd_regress(nd_view x, const double *y, double *coefficients, double *residuals, double *inverse);

#endif
