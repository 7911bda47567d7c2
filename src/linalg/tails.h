/* tails.h: tails of the normal, gamma, beta and t distributions, as logarithms that keep their relative accuracy on
 * both sides and for shapes of any size. All are thread-safe, silent, and NaN outside their domain. */
#ifndef ND_TAILS_H
#define ND_TAILS_H

#include <stdbool.h>

/* Both as logs. The hazard is the size of the log tail's slope in log x, or for the beta in the logit of x. */
typedef struct {
    double tail, hazard;
} nd_log_tail;

/* These two check nothing. They need 0 < x < inf; or positive x and y = 1 - x, of which the smaller counts as exact. */
nd_log_tail nd_gamma_tail(double x, double shape, bool lower);
nd_log_tail nd_beta_tail(double x, double y, double a, double b);

double nd_log_normal_cdf(double z);

/* log P(X <= x) for X ~ Gamma(shape, 1) when side > 0, otherwise log P(X > x);
 * or its derivative in the shape, of an order up to 3. */
double nd_log_gamma_tail(double x, double shape, double side, int order);
/* Its derivative in x. */
double nd_log_gamma_tail_slope(double x, double shape, double side);

/* log P(X <= x) for X ~ Beta(a, b), or a derivative of total order up to 3 in a and b.
 * A negative x stands for 1 + x, whose distance from 1 rounding would lose. */
double nd_log_beta_cdf(double x, double a, double b, int order_a, int order_b);
/* Its derivative in x. */
double nd_log_beta_cdf_slope(double x, double a, double b);

/* Plain probabilities. Student's t with infinite df is the normal distribution. */
double nd_t_upper_tail(double t, double df);
double nd_chi_squared_upper_tail(double x, double df);

/* quantiles.c: the x whose lower tail is p, or for a negative side the upper. The logit keeps the digits of 1 - x. */
double nd_normal_quantile(double p);
double nd_gamma_quantile(double p, double shape, double side);
double nd_beta_quantile_logit(double p, double a, double b);
double nd_t_quantile(double p, double df);

#endif
