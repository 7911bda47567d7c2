/* With z = x + iγ and s = σ√2, the complex profile is W(z) = w(z / s) / (s√π), where w is Faddeeva's function. */
#include <cerf.h>
#include <complex.h>
#include <math.h>

#include "linalg/special.h"

/* In units of s. Beyond it the recurrence for derivatives cancels, and the asymptotic series reaches the last bit. */
static const double WINGS = 6.5;
/* In the same units: the series leaves out the Gaussian, which shows only this near the real axis. */
static const double NEAR_THE_AXIS = 0.1, GAUSSIAN_UNDERFLOWS = 28;

/* The derivative of a solution of f' = source - 2 u f, which both w and exp(-u²) are. */
static double complex by_recurrence(double complex u, double complex f, double complex source, int order)
{
    double complex before = 0;
    for (int n = 0; n < order; n++) {
        double complex next = -2 * (u * f + n * before) + (n == 0 ? source : 0);
        before = f, f = next;
    }
    return f;
}

/* W = i/π Σ (2k - 1)!! σ^2k / z^(2k + 1), of which the first term is Lorentz's profile. */
static double complex by_series(double complex z, double sigma, int order)
{
    static const double NEGLIGIBLE = 1e-18;
    double complex inverse = 1 / z, ratio = (sigma * inverse) * (sigma * inverse), term = I * M_1_PI * inverse, sum = 0;
    for (int n = 1; n <= order; n++)
        term *= -n * inverse;
    double size = 1, size_of_ratio = cabs(ratio);
    for (int k = 1; size > NEGLIGIBLE; k++) {
        double growth = (2.0 * k + order - 1) * (2 * k + order) / (2 * k);
        sum += term;
        if (k > order && growth * size_of_ratio >= 1)
            break;
        term *= growth * ratio;
        size *= growth * size_of_ratio;
    }
    return sum;
}

double nd_voigt(double x, double sigma, double gamma, int order, bool imaginary)
{
    if (isnan(x) || !(sigma >= 0 && gamma >= 0))
        return NAN;
    if (isinf(x) || isinf(sigma) || isinf(gamma))
        return 0;
    if (x == 0 && sigma == 0 && gamma == 0)
        return order == 0 && !imaginary ? INFINITY : NAN;
    double s = sigma * M_SQRT2;
    double complex u = __builtin_complex(x / s, gamma / s), wings = 0, core = 0;
    if (creal(u) * creal(u) + cimag(u) * cimag(u) < WINGS * WINGS) {
        core = by_recurrence(u, w_of_z(u), I * M_2_SQRTPI, order);
    } else {
        wings = by_series(__builtin_complex(x, gamma), sigma, order);
        if (cimag(u) < NEAR_THE_AXIS && fabs(creal(u)) < GAUSSIAN_UNDERFLOWS)
            core = by_recurrence(u, cexp(-u * u), 0, order);
    }
    double part = imaginary ? cimag(core) : creal(core);
    for (int n = 0; n <= order && part != 0; n++)
        part /= s;
    return part * (M_2_SQRTPI / 2) + (imaginary ? cimag(wings) : creal(wings));
}
