/* special.h: scalar functions that libm lacks. All are thread-safe, silent, and NaN outside their domain. */
#ifndef ND_SPECIAL_H
#define ND_SPECIAL_H

#include <math.h>
#include <stdbool.h>

#include "linalg/tails.h"

/* Central differences for derivatives up to the third. Their error is of the sixth order, and for that one the fourth.
 */
enum { ND_STENCIL_REACH = 3, ND_STENCIL_ORDERS = 4 };
extern const double ND_STENCIL[ND_STENCIL_ORDERS][2 * ND_STENCIL_REACH + 1];

double nd_lgamma(double x);
/* The derivative of log Γ of order + 1: order 0 is digamma. */
double nd_polygamma(double x, double order);
double nd_sigmoid(double x);
double nd_softplus(double x);
double nd_logaddexp(double a, double b);
/* The derivatives, of a whole order from 0, of log(1 + u) / u and of (exp(u) - 1) / u, which are smooth through 0. */
double nd_log1p_ratio(double u, double order);
double nd_expm1_ratio(double u, double order);
/* Lua's %: the result has the divisor's sign. */
double nd_modulo(double a, double b);

/* A part of a function of a + ib, on the principal branch. Of the logarithm, it is the real one. */
double nd_complex_log(double a, double b);
double nd_complex_sqrt(double a, double b, bool imaginary);
double nd_complex_tanh(double a, double b, bool imaginary);

/* voigt.c: a part of a derivative in x of the complex Voigt profile, whose real part is the profile itself. */
double nd_voigt(double x, double sigma, double gamma, int order, bool imaginary);

/* bessel.c. The scaled functions are exp(-|x|) I and exp(x) K. In `derivatives`, each in the order counts 1, and each
 * in x counts ND_BESSEL_IN_X. The time grows with the order, which therefore has a limit. */
typedef enum { ND_J, ND_Y, ND_I, ND_K, ND_I_SCALED, ND_K_SCALED } nd_bessel_kind;
enum { ND_BESSEL_IN_X = 16, ND_MOST_BESSEL_ORDER = 100000 };
double nd_bessel(nd_bessel_kind kind, double order, double x, double derivatives);

/* A power of two, usually 1, that brings a + ib to a size whose first few powers neither overflow nor underflow. */
static inline double nd_safe_scale(double a, double b)
{
    double size = fabs(a) + fabs(b);
    double down = size > 0x1p896 ? 0x1p-960 : size > 0x1p640 ? 0x1p-768 : size > 0x1p384 ? 0x1p-512 : 0x1p-256;
    double up = size < 0x1p-896 ? 0x1p960 : size < 0x1p-640 ? 0x1p768 : size < 0x1p-384 ? 0x1p512 : 0x1p256;
    return size > 0x1p128 ? down : size < 0x1p-128 && size > 0 ? up : 1;
}

#endif
