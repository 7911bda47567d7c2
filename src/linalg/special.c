#include "linalg/special.h"

#include <complex.h>
#include <float.h>
#include <math.h>

const double ND_STENCIL[ND_STENCIL_ORDERS][2 * ND_STENCIL_REACH + 1] = {
    {0, 0, 0, 1, 0, 0, 0},
    {-1. / 60, 3. / 20, -3. / 4, 0, 3. / 4, -3. / 20, 1. / 60},
    {1. / 90, -3. / 20, 3. / 2, -49. / 18, 3. / 2, -3. / 20, 1. / 90},
    {1. / 8, -1, 13. / 8, 0, -13. / 8, 1, -1. / 8},
};

double nd_lgamma(double x)
{
    int sign_of_gamma;
    return lgamma_r(x, &sign_of_gamma);
}

/* Recurrence up to where the asymptotic series reaches the last bit (Abramowitz and Stegun 6.3.18, 6.4.11). */
static inline double positive_polygamma(double x, int order)
{
    static const double bernoulli[] = {1. / 6, -1. / 30, 1. / 42, -1. / 30, 5. / 66, -691. / 2730, 7. / 6};
    static const double factorial[] = {1, 1, 2, 6, 24};
    double shift = 0;
    while (x < (order < 2 ? 12 : 24)) {
        shift += order == 0 ? 1 / x : order == 1 ? 1 / (x * x) : pow(x, -order - 1);
        x += 1;
    }
    double w = 1 / (x * x), series = 0;
    for (int k = 7; k >= 1; k--) {
        double weight = order == 0 ? bernoulli[k - 1] / (2 * k) : bernoulli[k - 1];
        for (int j = 1; j < order; j++)
            weight *= 2 * k + j;
        series = w * (series + weight);
    }
    if (order == 0)
        return -shift + (log(x) - 0.5 / x - series);
    double leading = factorial[order - 1] + 0.5 * factorial[order] / x;
    double size = factorial[order] * shift + (leading + series) / (order == 1 ? x : pow(x, order));
    return order % 2 ? size : -size;
}

/* The derivatives of ψ(1 - x) - ψ(x) = π cot πx. */
static double reflected_polygamma(double x, int order)
{
    double part = x - round(x), c = fabs(part) == 0.5 ? 0 : 1 / tan(M_PI * part), s = 1 + c * c;
    const double of_cotangent[] = {c, -s, 2 * c * s, -2 * s * (1 + 3 * c * c), 8 * c * s * (2 + 3 * c * c)};
    return (order % 2 ? -1 : 1) * positive_polygamma(1 - x, order) - pow(M_PI, order + 1) * of_cotangent[order];
}

double nd_polygamma(double x, double order)
{
    if (isnan(x) || (x <= 0 && x == floor(x)) || !(order >= 0 && order <= 4))
        return NAN;
    if (x < 0)
        return reflected_polygamma(x, (int)order);
    /* Count models call the first two for every row, and a constant order makes those loops short. */
    if (order < 2)
        return order < 1 ? positive_polygamma(x, 0) : positive_polygamma(x, 1);
    return positive_polygamma(x, (int)order);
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

/* Equal infinities have no difference. */
double nd_logaddexp(double a, double b)
{
    return (a > b ? a : b) + log1p(exp(a == b ? 0 : -fabs(a - b)));
}

/* Where u f(u) = g(u), the derivatives follow from u f⁽ⁿ⁾ = g⁽ⁿ⁾ - n f⁽ⁿ⁻¹⁾. That cancels for small u, where the power
 * series takes over. */
static const double SERIES_WITHIN = 0.125;

double nd_log1p_ratio(double u, double order)
{
    if (u != 0 && !(order > 0 && fabs(u) < SERIES_WITHIN)) {
        double value = log1p(u) / u, of_product = 1 / (1 + u);
        for (int n = 1; n <= order; n++) {
            value = (of_product - n * value) / u;
            of_product *= -n / (1 + u);
        }
        return value;
    }
    double sum = 0, term = 1;
    for (int n = 1; n <= order; n++)
        term *= -n;
    for (int k = 1; fabs(term) > DBL_EPSILON * fabs(sum); k++) {
        sum += term / (k + order);
        term *= -u * (k + order) / k;
    }
    return sum;
}

double nd_expm1_ratio(double u, double order)
{
    if (u != 0 && !(order > 0 && fabs(u) < 1)) {
        double value = expm1(u) / u;
        for (int n = 1; n <= order; n++)
            value = (exp(u) - n * value) / u;
        return value;
    }
    double sum = 0, term = 1;
    for (int k = 1; fabs(term) > DBL_EPSILON * fabs(sum); k++) {
        sum += term / (k + order);
        term *= u / k;
    }
    return sum;
}

double nd_modulo(double a, double b)
{
    double rest = fmod(a, b);
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

static double part_of(double complex z, bool imaginary)
{
    return imaginary ? cimag(z) : creal(z);
}

double nd_complex_log(double a, double b)
{
    return creal(clog(__builtin_complex(a, b)));
}

double nd_complex_sqrt(double a, double b, bool imaginary)
{
    return part_of(csqrt(__builtin_complex(a, b)), imaginary);
}

double nd_complex_tanh(double a, double b, bool imaginary)
{
    return part_of(ctanh(__builtin_complex(a, b)), imaginary);
}
