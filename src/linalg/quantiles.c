/* The inverses of the tails. GSL's stop at a few digits, and fail in the far tails and for small shapes. */
#include <float.h>
#include <gsl/gsl_cdf.h>
#include <math.h>

#include "linalg/special.h"

/* Where exp is just inside the range of doubles. Beyond it, a tail near 0 is a power of x to the last bit. */
static const double LOG_EDGE = 690;
/* As a share of the distribution's spread. The error after a Newton step is about the square of that step. */
static const double LAST_STEP = 1e-9;
enum { MOST_STEPS = 200 };

/* A tail as a function of s, the log of x / shape or the logit of x. Its log is concave in s. */
typedef struct tail_equation {
    nd_log_tail (*at)(const struct tail_equation *equation, double s);
    double a, b, side;
    double start, spread, least, most;
} tail_equation;

/* Newton's method within a bracket. Until it has one, its reach doubles. A root beyond the limits is extrapolated. */
static double solve(const tail_equation *e, double log_p)
{
    double low = -INFINITY, high = INFINITY, reach = fmin(e->spread, 1), last_step = INFINITY;
    double s = fmin(fmax(e->start, e->least), e->most), tolerance = LAST_STEP * reach;
    for (int k = 0; k < MOST_STEPS; k++, reach *= 2) {
        nd_log_tail here = e->at(e, s);
        double excess = e->side * (here.tail - log_p), step = -excess / exp(here.hazard);
        if (excess == 0 || isnan(excess))
            return s + excess;
        if (fabs(step) <= tolerance || (excess < 0 && s >= e->most))
            return s + step;
        if (excess > 0 && s <= e->least)
            return e->side > 0 ? s - excess / e->a : s + step;
        *(excess > 0 ? &high : &low) = s;
        if (isinf(high - low))
            step = copysign(fmin(fabs(step), reach), -excess);
        else if (!(s + step > low && s + step < high && fabs(step) < fabs(last_step) / 2))
            step = (low + high) / 2 - s;
        if (high - low <= DBL_EPSILON * (1 + fabs(s)))
            break;
        s = fmin(fmax(s + step, e->least), e->most);
        last_step = step;
    }
    return s;
}

static bool is_shape(double a)
{
    return a > 0 && a < INFINITY;
}

double nd_normal_quantile(double p)
{
    return p >= 0 && p <= 1 ? gsl_cdf_ugaussian_Pinv(p) : NAN;
}

static nd_log_tail gamma_at(const tail_equation *e, double s)
{
    return nd_gamma_tail(e->a * exp(s), e->a, e->side > 0);
}

double nd_gamma_quantile(double p, double shape, double side)
{
    if (!(p >= 0 && p <= 1) || !is_shape(shape))
        return NAN;
    if (p > 0.5)
        p = 1 - p, side = -side;
    if (p == 0)
        return side > 0 ? 0 : INFINITY;
    /* Wilson and Hilferty's cube root, or else the leading power. */
    double root = 1 - 1 / (9 * shape) + side * nd_normal_quantile(p) / (3 * sqrt(shape));
    double by_power = ((side > 0 ? log(p) : log1p(-p)) + nd_lgamma(shape + 1)) / shape - log(shape);
    if (by_power + log(shape) < -LOG_EDGE)
        return exp(by_power + log(shape));
    tail_equation e = {.at = gamma_at, .a = shape, .side = side, .spread = 1 / sqrt(shape)};
    e.start = root > 0.5 ? 3 * log(root) : by_power;
    e.least = -LOG_EDGE - log(shape), e.most = log(DBL_MAX / fmax(shape, 1));
    return shape * exp(solve(&e, log(p)));
}

static nd_log_tail beta_at(const tail_equation *e, double s)
{
    return nd_beta_tail(nd_sigmoid(s), nd_sigmoid(-s), e->a, e->b);
}

static double lower_logit(double p, double a, double b)
{
    if (p == 0)
        return -INFINITY;
    tail_equation e = {.at = beta_at, .a = a, .b = b, .side = 1, .least = -LOG_EDGE, .most = LOG_EDGE};
    e.spread = sqrt(1 / a + 1 / b);
    e.start = log(a) - log(b) + fmin(e.spread, 1) * nd_normal_quantile(p);
    double s = solve(&e, log(p));
    /* Far above, it is the other tail that is a power. */
    return s <= LOG_EDGE ? s : LOG_EDGE + (nd_beta_tail(exp(-LOG_EDGE), 1, b, a).tail - log1p(-p)) / b;
}

double nd_beta_quantile_logit(double p, double a, double b)
{
    if (!(p >= 0 && p <= 1) || !is_shape(a) || !is_shape(b))
        return NAN;
    return p > 0.5 ? -lower_logit(1 - p, b, a) : lower_logit(p, a, b);
}

/* df / (df + t²) has the distribution Beta(df / 2, 1 / 2). */
double nd_t_quantile(double p, double df)
{
    if (df == INFINITY)
        return nd_normal_quantile(p);
    return copysign(sqrt(df) * exp(-nd_beta_quantile_logit(2 * fmin(p, 1 - p), df / 2, 0.5) / 2), p - 0.5);
}
