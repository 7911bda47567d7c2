#include "linalg/special.h"

#include <math.h>

#define MATHLIB_STANDALONE
#include <Rmath.h>

/* R's library prints a warning for arguments outside the domain, so those never reach it. */
static bool is_shape(double a)
{
    return a > 0 && a < 1e15;
}

double nd_lgamma(double x)
{
    int sign_of_gamma;
    return lgamma_r(x, &sign_of_gamma);
}

/* Recurrence up to 12, then the asymptotic series (Abramowitz and Stegun 6.3.18, 6.4.12).
 * R's versions cost ten times as much, and count models call these for every row. */
static double positive_polygamma(double x, bool second)
{
    double shift = 0;
    while (x < 12) {
        shift += second ? 1 / (x * x) : -1 / x;
        x += 1;
    }
    static const double bernoulli[] = {1. / 6, -1. / 30, 1. / 42, -1. / 30, 5. / 66, -691. / 2730, 7. / 6};
    double w = 1 / (x * x), series = 0;
    for (int k = 7; k >= 1; k--)
        series = w * (series + (second ? bernoulli[k - 1] : bernoulli[k - 1] / (2 * k)));
    return shift + (second ? (1 + 0.5 / x + series) / x : log(x) - 0.5 / x - series);
}

double nd_polygamma(double x, double order)
{
    if (isnan(x) || (x <= 0 && x == floor(x)) || !(order >= 0 && order <= 4))
        return NAN;
    return x > 0 && order < 2 ? positive_polygamma(x, order == 1) : psigamma(x, order);
}

double nd_sigmoid(double x)
{
    double e = exp(-fabs(x));
    return (x < 0 ? e : 1) / (1 + e);
}

double nd_softplus(double x)
{
    return (x > 0 ? x : 0) + log1p(exp(-fabs(x)));
}

double nd_modulo(double a, double b)
{
    double rest = fmod(a, b);
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

double nd_log_normal_cdf(double z)
{
    return pnorm(z, 0, 1, true, true);
}

/* Derivatives of the incomplete gamma and beta functions in their shapes have no closed form. They are
 * sixth-order central differences of R's values, on the scale over which the tail varies. */
enum { REACH = 3 };
static const double STENCIL[3][2 * REACH + 1] = {
    {0, 0, 0, 1, 0, 0, 0},
    {-1. / 60, 3. / 20, -3. / 4, 0, 3. / 4, -3. / 20, 1. / 60},
    {1. / 90, -3. / 20, 3. / 2, -49. / 18, 3. / 2, -3. / 20, 1. / 90},
};

static double shape_step(double shape)
{
    return 0.008 * fmin(shape, sqrt(shape));
}

double nd_log_gamma_tail(double x, double shape, double side, int order)
{
    if (isnan(x) || !is_shape(shape))
        return NAN;
    if (order > 0 && (x <= 0 || isinf(x)))
        return 0;
    double h = shape_step(shape), sum = 0;
    for (int i = -REACH; i <= REACH; i++)
        if (STENCIL[order][i + REACH] != 0)
            sum += STENCIL[order][i + REACH] * pgamma(x, shape + i * h, 1, side > 0, true);
    return sum / pow(h, order);
}

double nd_log_beta_cdf(double x, double a, double b, int order_a, int order_b)
{
    if (isnan(x) || !is_shape(a) || !is_shape(b))
        return NAN;
    if (order_a + order_b > 0 && (x <= 0 || x >= 1))
        return 0;
    double h = shape_step(a), k = shape_step(b), sum = 0;
    for (int i = -REACH; i <= REACH; i++)
        for (int j = -REACH; j <= REACH; j++) {
            double weight = STENCIL[order_a][i + REACH] * STENCIL[order_b][j + REACH];
            if (weight != 0)
                sum += weight * pbeta(x, a + i * h, b + j * k, true, true);
        }
    return sum / (pow(h, order_a) * pow(k, order_b));
}

double nd_t_quantile(double p, double df)
{
    return p >= 0 && p <= 1 && df > 0 ? qt(p, df, true, false) : NAN;
}

double nd_t_upper_tail(double t, double df)
{
    return df > 0 ? pt(t, df, false, false) : NAN;
}

double nd_chi_squared_upper_tail(double x, double df)
{
    return is_shape(df) ? pchisq(x, df, false, false) : NAN;
}
