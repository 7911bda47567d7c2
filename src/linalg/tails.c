/* Libraries fall short here: GSL has no logarithms of tails, and R's lose the far ones and print warnings. */
#include "linalg/tails.h"

#include <float.h>
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "linalg/special.h"

static const double HALF_LOG_2PI = 0.91893853320467274178;

/* From here on, these terms of Stirling's series, B(2k) / (2k (2k - 1)), reach the last bit. */
enum { STIRLING_FROM = 10, STIRLING_TERMS = 7 };
static const double STIRLING[STIRLING_TERMS] = {1. / 12,   -1. / 360,      1. / 1260, -1. / 1680,
                                                1. / 1188, -691. / 360360, 1. / 156};

/* Near the mean the continued fraction takes about 10 cbrt(shape) terms. Past this shape and within this many
 * deviations, a normal tail corrected for skewness takes over, with an error under 1 / shape. */
static const double NEARLY_NORMAL = 1e10, CENTRAL_DEVIATIONS = 3;
enum { MOST_TERMS = 100000 };

/* P(Z > z). Far out, erfc magnifies the rounding of z / sqrt(2) by z^2, so the part that was lost is put back. */
static double normal_upper_tail(double z)
{
    static const double REST_OF_SQRT1_2 = -4.8336466567264565e-17, MAGNIFIES_FROM = 2;
    double x = z * M_SQRT1_2, tail = 0.5 * erfc(x);
    if (!(z > MAGNIFIES_FROM && tail > 0))
        return tail;
    return tail - tail * 2 * x * (fma(z, M_SQRT1_2, -x) + z * REST_OF_SQRT1_2);
}

double nd_log_normal_cdf(double z)
{
    static const double ERFC_UNDERFLOWS = -37;
    if (z > 0)
        return log1p(-normal_upper_tail(z));
    if (z > ERFC_UNDERFLOWS)
        return log(normal_upper_tail(-z));
    double w = 1 / (z * z); /* Abramowitz and Stegun 26.2.12 */
    return -0.5 * z * z - log(-z) - HALF_LOG_2PI + log1p(-w * (1 - 3 * w * (1 - 5 * w * (1 - 7 * w * (1 - 9 * w)))));
}

/* log Γ(a) less (a - 1/2) log a - a + log sqrt(2π). */
static double stirling_error(double a)
{
    if (a < STIRLING_FROM)
        return nd_lgamma(a) - (a - 0.5) * log(a) + a - HALF_LOG_2PI;
    double w = 1 / (a * a), sum = 0;
    for (int k = STIRLING_TERMS - 1; k >= 0; k--)
        sum = sum * w + STIRLING[k];
    return sum / a;
}

/* v - log(1 + v), for |v| up to 1/2, from the series of atanh. */
static double log1p_shortfall(double v)
{
    enum { PAIRS = 9 }; /* of terms, each under a ninth of the last; the two sums do not wait for each other */
    double u = v / (2 + v), square = u * u, even = 0, odd = 0;
    for (int k = PAIRS - 1; k >= 0; k--) {
        even = even * (square * square) + 2.0 / (4 * k + 3);
        odd = odd * (square * square) + 2.0 / (4 * k + 5);
    }
    return v * u - u * square * (even + square * odd);
}

/* log(a b / c), though that may leave the range of doubles. */
static double log_ratio(double a, double b, double c)
{
    return isnormal(a * b) && isnormal(a * b / c) ? log(a * b / c) : log(a) + log(b) - log(c);
}

/* k log(k / m) + m - k for m = n p, given the excess m - k (Loader 2000). */
static double deviance(double k, double n, double p, double excess)
{
    return fabs(excess) < 0.5 * k ? k * log1p_shortfall(excess / k) : excess - k * log_ratio(n, p, k);
}

/* log Γ(b + a) - log Γ(b) - a log b for a < 1, with an error in proportion to a. */
static double log_rising(double b, double a)
{
    double shifted = b, growth = 0; /* 1 + growth is the product of the (b + a + k) / (b + k) after the first */
    if (b < STIRLING_FROM)
        while ((shifted += 1) < STIRLING_FROM)
            growth += (1 + growth) * a / shifted;
    double v = a / shifted, sum = (a - 0.5) * log1p(v) - shifted * log1p_shortfall(v);
    /* The change in each term of Stirling's series: fall is (1 + v)^-(2k + 1) - 1. */
    double fall = -v / (1 + v), double_fall = fall * (2 + fall), power = 1 / shifted;
    for (int k = 0; k < STIRLING_TERMS; k++) {
        sum += STIRLING[k] * power * fall;
        fall += (1 + fall) * double_fall;
        power /= shifted * shifted;
    }
    if (b >= STIRLING_FROM)
        return sum;
    return sum + a * log_ratio(shifted, 1, b) - log1p(growth) - (a < b ? log1p(a / b) : log_ratio(a + b, 1, b));
}

/* The terms of a tail that depend on its shapes alone. Rows share their shapes, so each thread keeps the latest. */
typedef double shape_term(double a, double b);

static double remembered(shape_term *term, double a, double b)
{
    enum { SLOT_BITS = 8 }; /* room for the 49 pairs of shapes in a mixed derivative */
    static _Thread_local struct {
        shape_term *term;
        double a, b, value;
    } slots[1 << SLOT_BITS];
    static const uint64_t GOLDEN_RATIO = 0x9E3779B97F4A7C15U;
    uint64_t bits[2];
    memcpy(bits, (double[]){a, b}, sizeof bits);
    uint64_t mixed = (bits[0] ^ bits[0] >> 32) * GOLDEN_RATIO + (bits[1] ^ bits[1] >> 32) + (uintptr_t)term;
    size_t k = mixed * GOLDEN_RATIO >> (64 - SLOT_BITS);
    if (slots[k].term != term || slots[k].a != a || slots[k].b != b) {
        slots[k].value = term(a, b);
        slots[k].term = term, slots[k].a = a, slots[k].b = b;
    }
    return slots[k].value;
}

/* The log of the kernel x^a (1 - x)^b / B(a, b) at its peak; for infinite b, of x^a exp(-x) / Γ(a). */
static double log_peak(double a, double b)
{
    if (isinf(b))
        return 0.5 * log(a) - HALF_LOG_2PI - stirling_error(a);
    return 0.5 * log_ratio(a, b, a + b) - HALF_LOG_2PI +
           (stirling_error(a + b) - stirling_error(a) - stirling_error(b));
}

/* -log(a B(a, b) b^a) for a < 1, which for infinite b is -log Γ(1 + a). */
static double log_series_factor(double a, double b)
{
    return (isinf(b) ? 0 : log_rising(b, a)) - log_rising(1, a);
}

/* The lower tail of Beta(a, b) at x. The gamma distribution's tails are its limits: the lower as b grows with b x
 * fixed, and the upper as a grows with a (1 - x) fixed. */
typedef struct {
    double a, x, bx;
    double gap; /* a - (a + b) x */
} lower_tail;

/* The kernel x^a (1 - x)^b / B(a, b) over the tail, for x below (a + 1) / (a + b + 2): the continued fraction of
 * DiDonato and Morris (1992), by Lentz's method. */
static double kernel_over_tail(lower_tail t)
{
    static const double NOT_ZERO = 1e-100;
    double value = t.a / (t.a + 1) * fmax(t.gap + 1, NOT_ZERO), above = value, below = 0;
    for (int term = 1; term < MOST_TERMS; term++) {
        double m = term, inverse = 1 / (t.a + (2 * m - 1)), shrink = (t.bx - m * t.x) * inverse * m;
        double numerator = (t.a + (m - 1)) * inverse * shrink * (t.bx + (t.a + (m - 1)) * t.x);
        double denominator = m + shrink + (t.a + m) / (t.a + (2 * m + 1)) * (t.gap + 1 + m * (2 - t.x));
        below = 1 / (denominator + numerator * below);
        above = denominator + numerator / above;
        value *= above * below;
        if (fabs(above * below - 1) <= DBL_EPSILON)
            break;
    }
    return value;
}

/* The log of the tail over x^a / (a B(a, b)), by its power series. With a < 1 the tail may be so near 1 that its
 * complement needs this, in which every term is in proportion to a. */
static double log_power_series(lower_tail t)
{
    double sum = 0, power = 1;
    for (int n = 1; n == 1 || fabs(power) > DBL_EPSILON * fabs(sum); n++) {
        power *= t.x - t.bx / n;
        sum += power / (t.a + n);
    }
    return log1p(t.a * sum);
}

static nd_log_tail from_tail(double tail, double kernel)
{
    return (nd_log_tail){tail, kernel - tail};
}

static nd_log_tail from_fraction(lower_tail t, double kernel)
{
    double hazard = log(kernel_over_tail(t));
    return (nd_log_tail){kernel - hazard, hazard};
}

static nd_log_tail complement(nd_log_tail other, double kernel)
{
    return from_tail(other.tail > -M_LN2 ? log(-expm1(fmin(other.tail, 0))) : log1p(-exp(other.tail)), kernel);
}

static bool is_nearly_normal(double least_shape, double its_deviance)
{
    return least_shape > NEARLY_NORMAL && 2 * its_deviance < CENTRAL_DEVIATIONS * CENTRAL_DEVIATIONS;
}

nd_log_tail nd_gamma_tail(double x, double shape, bool lower)
{
    static const double ENDLESS = 0x1p1000;
    double gap = shape - x, spent = deviance(shape, 1, x, -gap);
    double kernel = remembered(log_peak, shape, INFINITY) - spent;
    if (is_nearly_normal(shape, spent)) {
        double z = copysign(sqrt(2 * spent), -gap) + 1 / (3 * sqrt(shape));
        return from_tail(nd_log_normal_cdf(lower ? z : -z), kernel);
    }
    bool below = gap + 1 > 0;
    lower_tail t = below ? (lower_tail){shape, 0, x, gap} : (lower_tail){ENDLESS, 1, shape, -gap};
    nd_log_tail direct =
        t.a < 1
            ? from_tail(shape * log(x) + remembered(log_series_factor, shape, INFINITY) + log_power_series(t), kernel)
            : from_fraction(t, kernel);
    return below == lower ? direct : complement(direct, kernel);
}

/* a - (a + b) x, rounded once. */
static double gap_to_mean(double x, double a, double b)
{
    double sum = a + b, lost = fmin(a, b) - (sum - fmax(a, b));
    return fma(-sum, x, a) - lost * x;
}

nd_log_tail nd_beta_tail(double x, double y, double a, double b)
{
    double n = a + b, gap = x < y ? gap_to_mean(x, a, b) : -gap_to_mean(y, b, a);
    double spent = deviance(a, n, x, -gap) + deviance(b, n, y, gap);
    double kernel = remembered(log_peak, a, b) - spent;
    if (is_nearly_normal(fmin(a, b), spent))
        return from_tail(nd_log_normal_cdf(copysign(sqrt(2 * spent), -gap) + (b - a) / n / (3 * sqrt(a / n * b))),
                         kernel);
    bool below = gap > x - y;
    lower_tail t = below ? (lower_tail){a, x, b * x, gap} : (lower_tail){b, y, a * y, -gap};
    double other = below ? b : a;
    nd_log_tail direct = t.a < 1 ? from_tail(t.a * log_ratio(other, t.x, 1) +
                                                 remembered(log_series_factor, t.a, other) + log_power_series(t),
                                             kernel)
                                 : from_fraction(t, kernel);
    return below ? direct : complement(direct, kernel);
}

/* Derivatives in the shapes have no closed form, and are central differences. Their step is a share of the change in
 * the shape that moves the mean by a deviation, which balances truncation and rounding. It is a power of 2 and no less
 * than the shape's last bit, so that each step is exact. */
static double shape_step(double shape, double other_shape)
{
    static const double SHARE = 0.01;
    double scale = fmin(shape, sqrt(shape) * sqrt(1 + shape / other_shape));
    return ldexp(1, ilogb(fmax(SHARE * scale, fmax(2 * DBL_EPSILON * shape, DBL_TRUE_MIN))));
}

static bool is_shape(double a)
{
    return a > 0 && a < INFINITY;
}

double nd_log_gamma_tail(double x, double shape, double side, int order)
{
    if (isnan(x) || !is_shape(shape))
        return NAN;
    if (x <= 0 || isinf(x))
        return order > 0 || (x > 0) == (side > 0) ? 0 : -INFINITY;
    if (order == 0)
        return nd_gamma_tail(x, shape, side > 0).tail;
    double h = shape_step(shape, INFINITY), sum = 0;
    for (int i = -ND_STENCIL_REACH; i <= ND_STENCIL_REACH; i++)
        if (ND_STENCIL[order][i + ND_STENCIL_REACH] != 0)
            sum += ND_STENCIL[order][i + ND_STENCIL_REACH] * nd_gamma_tail(x, shape + i * h, side > 0).tail;
    return sum / pow(h, order);
}

/* The density at the end of its support, where it goes as the distance to the power shape - 1. */
static double density_at_end(double shape, double if_flat)
{
    return shape == 1 ? if_flat : shape < 1 ? INFINITY : 0;
}

double nd_log_gamma_tail_slope(double x, double shape, double side)
{
    if (isnan(x) || !is_shape(shape))
        return NAN;
    if (x < 0 || isinf(x))
        return x > 0 && side < 0 ? -1 : 0;
    if (x == 0)
        return side > 0 ? INFINITY : -density_at_end(shape, 1);
    return copysign(exp(nd_gamma_tail(x, shape, side > 0).hazard - log(x)), side);
}

double nd_log_beta_cdf(double x, double a, double b, int order_a, int order_b)
{
    if (isnan(x) || !is_shape(a) || !is_shape(b))
        return NAN;
    double y = x < 0 ? -x : 1 - x;
    x = x < 0 ? 1 + x : x;
    if (x <= 0 || y <= 0)
        return order_a + order_b > 0 || x > 0 ? 0 : -INFINITY;
    if (order_a + order_b == 0)
        return nd_beta_tail(x, y, a, b).tail;
    double h = shape_step(a, b), k = shape_step(b, a), sum = 0;
    for (int i = -ND_STENCIL_REACH; i <= ND_STENCIL_REACH; i++)
        for (int j = -ND_STENCIL_REACH; j <= ND_STENCIL_REACH; j++) {
            double weight = ND_STENCIL[order_a][i + ND_STENCIL_REACH] * ND_STENCIL[order_b][j + ND_STENCIL_REACH];
            if (weight != 0)
                sum += weight * nd_beta_tail(x, y, a + i * h, b + j * k).tail;
        }
    return sum / (pow(h, order_a) * pow(k, order_b));
}

double nd_log_beta_cdf_slope(double x, double a, double b)
{
    if (isnan(x) || !is_shape(a) || !is_shape(b))
        return NAN;
    double y = x < 0 ? -x : 1 - x;
    x = x < 0 ? 1 + x : x;
    if (x <= 0 || y <= 0)
        return x <= 0 ? INFINITY : y == 0 ? density_at_end(b, a) : 0;
    return exp(nd_beta_tail(x, y, a, b).hazard - log(x * y));
}

/* log P(|T| > t), for t >= 0. */
static double log_t_beyond(double t, double df)
{
    if (isinf(df))
        return t < 1 ? log1p(-erf(t * M_SQRT1_2)) : M_LN2 + nd_log_normal_cdf(-t);
    /* Past this many sqrt(df) the tail is a power of t to the last bit, and t^2 may overflow. */
    static const double FAR = 1e100;
    double ratio = t / sqrt(df), odds = fmin(ratio, FAR) * fmin(ratio, FAR);
    if (odds == 0)
        return 0;
    double beyond = nd_beta_tail(1 / (1 + odds), odds / (1 + odds), df / 2, 0.5).tail;
    return ratio > FAR ? beyond - df * log_ratio(t, 1 / FAR, sqrt(df)) : beyond;
}

double nd_t_upper_tail(double t, double df)
{
    if (isnan(t) || !(df > 0))
        return NAN;
    double half = 0.5 * exp(log_t_beyond(fabs(t), df));
    return t < 0 ? 1 - half : half;
}

double nd_chi_squared_upper_tail(double x, double df)
{
    return exp(nd_log_gamma_tail(x / 2, df / 2, -1, 0));
}
