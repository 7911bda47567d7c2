/* special.h: scalar functions that libm lacks. All are thread-safe, silent, and NaN outside their domain. */
#ifndef ND_SPECIAL_H
#define ND_SPECIAL_H

#include "linalg/tails.h"

double nd_lgamma(double x);
/* The derivative of log Γ of order + 1: order 0 is digamma. */
double nd_polygamma(double x, double order);
double nd_sigmoid(double x);
double nd_softplus(double x);
/* Lua's %: the result has the divisor's sign. */
double nd_modulo(double a, double b);

#endif
