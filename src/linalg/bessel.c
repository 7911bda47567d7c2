/* Bessel functions of any real order and argument. libm and GSL give the middle range of x. At its ends the classical
 * series do, since there GSL loses up to half of the digits, or gives NaN. */
#include <float.h>
#include <gsl/gsl_sf_bessel.h>
#include <math.h>
#include <stdint.h>

#include "linalg/special.h"

/* sin πx, which is exactly 0 at whole numbers. */
static double sin_pi(double x)
{
    double nearest = round(x);
    return (fmod(nearest, 2) == 0 ? 1 : -1) * sin(M_PI * (x - nearest));
}

static double cos_pi(double x)
{
    return sin_pi(0.5 - fmod(fabs(x), 2));
}

static double times(double weight, double value)
{
    return weight == 0 ? 0 : weight * value;
}

/* value exp(x), though the second may be out of range alone. */
static double times_exp(double value, double x)
{
    double root = exp(x / 2);
    return value * root * root;
}

/* Within this, the terms of J's power series cancel by under two digits. */
static bool is_small(double order, double x)
{
    return x * x < 10 * (order + 1);
}

/* J, or for a positive sign I (Abramowitz and Stegun 9.1.10). */
static double power_series(double order, double x, double sign)
{
    double sum = 0, term = 1;
    for (int k = 1; fabs(term) > DBL_EPSILON / 4 * fabs(sum); k++) {
        sum += term;
        term *= sign * x * x / (4 * k * (order + k));
    }
    double first = pow(x / 2, order) / tgamma(order + 1);
    return sum * (isnormal(first) ? first : exp(order * log(x / 2) - nd_lgamma(order + 1)));
}

/* Beyond this, the terms of Hankel's series fall from the first on, and reach the last bit. */
static bool is_large(double order, double x)
{
    return x > 30 && x > order * order / 2;
}

/* The terms a(k) / x^k of Hankel's series, added up by k modulo 4. Each has the factor that this many derivatives in x
 * give to x^-(k + 1/2). */
static void hankel_sums(double order, double x, int derivatives, double sums[4])
{
    double term = 1;
    for (int k = 0; k < 4; k++)
        sums[k] = 0;
    for (int k = 0; fabs(term) > DBL_EPSILON / 64 && k < 2 * x; k++) {
        double derived = term;
        for (int n = 0; n < derivatives; n++)
            derived *= -(k + n + 0.5) / x;
        sums[k % 4] += derived;
        term *= (order - k - 0.5) * (order + k + 0.5) / (2 * (k + 1)) / x;
    }
}

/* Abramowitz and Stegun 9.2.5 and 9.2.6. The phase is never formed, since it would round. */
static double far_wave(nd_bessel_kind kind, double order, double x)
{
    double sums[4], lag = order / 2 + (kind == ND_J ? 0.25 : 0.75), c = cos_pi(lag), s = sin_pi(lag);
    hankel_sums(order, x, 0, sums);
    double p = sums[0] - sums[2], q = sums[1] - sums[3];
    return sqrt(M_2_PI / x) * (p * (cos(x) * c + sin(x) * s) - q * (sin(x) * c - cos(x) * s));
}

/* Abramowitz and Stegun 9.7.1 and 9.7.2. */
static double far_scaled(nd_bessel_kind kind, double order, double x, int derivatives)
{
    double sums[4];
    hankel_sums(order, x, derivatives, sums);
    double even = sums[0] + sums[2], odd = sums[1] + sums[3];
    return (kind == ND_I_SCALED ? (even - odd) / M_PI : even + odd) * sqrt(M_PI_2 / x);
}

static double wave(nd_bessel_kind kind, double order, double x)
{
    if (order == floor(order))
        return (kind == ND_J ? jn : yn)((int)order, x);
    if (kind == ND_J && is_small(order, x))
        return power_series(order, x, -1);
    if (is_large(order, x))
        return far_wave(kind, order, x);
    double (*library)(double, double) = kind == ND_J ? gsl_sf_bessel_Jnu : gsl_sf_bessel_Ynu;
    double value = library(order, x);
    if (!isnan(value))
        return value;
    /* Either the value is out of range, or GSL has divided by an exact zero of a lower order. */
    return x > order ? library(order, nextafter(x, INFINITY)) : kind == ND_J ? 0 : -INFINITY;
}

static double scaled_i(double order, double x)
{
    if (is_large(order, x))
        return far_scaled(ND_I_SCALED, order, x, 0);
    if (is_small(order, x))
        return power_series(order, x, 1) * exp(-x);
    return order == 0   ? gsl_sf_bessel_I0_scaled(x)
           : order == 1 ? gsl_sf_bessel_I1_scaled(x)
                        : gsl_sf_bessel_Inu_scaled(order, x);
}

static double scaled_k(double order, double x)
{
    if (is_large(order, x))
        return far_scaled(ND_K_SCALED, order, x, 0);
    double value = order == 0   ? gsl_sf_bessel_K0_scaled(x)
                   : order == 1 ? gsl_sf_bessel_K1_scaled(x)
                                : gsl_sf_bessel_Knu_scaled(order, x);
    return isnan(value) ? INFINITY : value;
}

/* For a high order, I and K may be in range where their scaled forms are not. */
static double unscaled_k(double order, double x)
{
    double scaled = scaled_k(order, x);
    return scaled < INFINITY ? times_exp(scaled, -x) : x < 1 ? INFINITY : exp(gsl_sf_bessel_lnKnu(order, x));
}

static double unscaled_i(double order, double x)
{
    if (is_small(order, x))
        return power_series(order, x, 1);
    double scaled = scaled_i(order, x), ratio = 0;
    if (scaled > DBL_MIN / DBL_EPSILON)
        return times_exp(scaled, x);
    /* The Wronskian, with I(order + 1) / I(order) from its continued fraction. Its terms then fall fast enough. */
    enum { TERMS = 200 };
    for (int k = TERMS; k > 0; k--)
        ratio = x / (2 * (order + k) + x * ratio);
    double log_k = gsl_sf_bessel_lnKnu(order, x);
    return exp(-log_k - log(x * (exp(gsl_sf_bessel_lnKnu(order + 1, x) - log_k) + ratio)));
}

static bool is_regular(nd_bessel_kind kind)
{
    return kind == ND_J || kind == ND_I || kind == ND_I_SCALED;
}

static double of_positives(nd_bessel_kind kind, double order, double x)
{
    if (x == 0)
        return is_regular(kind) ? (double)(order == 0) : kind == ND_Y ? -INFINITY : INFINITY;
    if (isinf(x))
        return kind == ND_I ? INFINITY : 0;
    switch (kind) {
    case ND_I: return unscaled_i(order, x);
    case ND_K: return unscaled_k(order, x);
    case ND_I_SCALED: return scaled_i(order, x);
    case ND_K_SCALED: return scaled_k(order, x);
    default: return wave(kind, order, x);
    }
}

static double weighted(double weight, nd_bessel_kind kind, double order, double x)
{
    return weight == 0 ? 0 : weight * of_positives(kind, order, x);
}

/* By the reflections of Abramowitz and Stegun 9.1.2 and 9.6.2. */
static double value_of(nd_bessel_kind kind, double order, double x)
{
    double size = fabs(order), sign = 1;
    if (x < 0 && !(is_regular(kind) && order == floor(order)))
        return NAN;
    if (x < 0)
        sign = cos_pi(order);
    x = fabs(x);
    if (order >= 0 || kind == ND_K || kind == ND_K_SCALED)
        return sign * of_positives(kind, size, x);
    double c = cos_pi(size), s = sin_pi(size);
    if (kind == ND_J || kind == ND_Y)
        return sign *
               (weighted(c, kind, size, x) + weighted(kind == ND_J ? -s : s, kind == ND_J ? ND_Y : ND_J, size, x));
    return sign * (of_positives(kind, size, x) + weighted(M_2_PI * s * (kind == ND_I ? 1 : exp(-x)), ND_K, size, x));
}

/* A derivative in x is a weighted sum over the order and its two neighbours. */
static double derivative_in_x(nd_bessel_kind kind, double order, double x, int count)
{
    enum { MOST = 6, WIDTH = 2 * MOST + 3, MIDDLE = MOST + 1 };
    if (count == 0 || count > MOST)
        return count == 0 ? value_of(kind, order, x) : NAN;
    /* There that sum would cancel. */
    if ((kind == ND_I_SCALED || kind == ND_K_SCALED) && is_large(order, x))
        return far_scaled(kind, order, x, count);
    double below = kind == ND_K || kind == ND_K_SCALED ? -0.5 : 0.5,
           above = kind == ND_J || kind == ND_Y ? -0.5 : below;
    double own = kind == ND_K_SCALED ? 1 : kind == ND_I_SCALED ? (double)((x < 0) - (x > 0)) : 0;
    double weights[2][WIDTH] = {{[MIDDLE] = 1}}, sum = 0;
    for (int n = 0; n < count; n++)
        for (int k = 1; k < WIDTH - 1; k++)
            weights[(n + 1) % 2][k] =
                below * weights[n % 2][k + 1] + own * weights[n % 2][k] + above * weights[n % 2][k - 1];
    for (int k = 0; k < WIDTH; k++)
        if (weights[count % 2][k] != 0)
            sum += weights[count % 2][k] * value_of(kind, order + (k - MIDDLE), x);
    return sum;
}

/* A power of 2 that is a small share of the change in the order that moves the function by its own size. */
static double order_step(double order, double x)
{
    static const double SHARE = 0.04;
    double rate = x > 0 ? fmax(M_PI, log(2 * (fabs(order) + 1) / x)) : M_PI;
    return ldexp(1, ilogb(SHARE / fmin(rate, DBL_MAX_EXP)));
}

double nd_bessel(nd_bessel_kind kind, double order, double x, double derivatives)
{
    if (isnan(x) || !(fabs(order) <= ND_MOST_BESSEL_ORDER) || !(derivatives >= 0 && derivatives < INT16_MAX))
        return NAN;
    int in_x = (int)derivatives / ND_BESSEL_IN_X, in_order = (int)derivatives % ND_BESSEL_IN_X;
    if (in_order == 0 || in_order >= ND_STENCIL_ORDERS)
        return in_order == 0 ? derivative_in_x(kind, order, x, in_x) : NAN;
    double h = order_step(order, x), sum = 0;
    for (int i = -ND_STENCIL_REACH; i <= ND_STENCIL_REACH; i++)
        sum += times(ND_STENCIL[in_order][i + ND_STENCIL_REACH], derivative_in_x(kind, order + i * h, x, in_x));
    return sum / pow(h, in_order);
}
