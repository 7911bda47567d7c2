/* special.h: scalar functions that libm lacks. All are thread-safe, silent, and NaN outside their domain. */
#ifndef ND_SPECIAL_H
#define ND_SPECIAL_H

#include <stdbool.h>

double nd_lgamma(double x);
/* The derivative of log Γ of order + 1: order 0 is digamma. */
double nd_polygamma(double x, double order);
double nd_sigmoid(double x);
double nd_softplus(double x);
/* Lua's %: the result has the divisor's sign. */
double nd_modulo(double a, double b);
double nd_log_normal_cdf(double z);

/* log P(X <= x) for X ~ Gamma(shape, 1) when side > 0, otherwise log P(X > x);
 * or its derivative in the shape, of order 1 or 2. */
double nd_log_gamma_tail(double x, double shape, double side, int order);
/* log P(X <= x) for X ~ Beta(a, b), or a derivative of total order up to 2 in a and b. */
double nd_log_beta_cdf(double x, double a, double b, int order_a, int order_b);

/* Student's t; infinite df gives the normal distribution. */
double nd_t_quantile(double p, double df);
double nd_t_upper_tail(double t, double df);
double nd_chi_squared_upper_tail(double x, double df);

#endif
