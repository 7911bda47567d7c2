#include "solve/domains.h"

#include "linalg/vector.h"

static double bounded_exp(double z)
{
    return nd_clamp(exp(z), ND_LEAST, ND_GREATEST);
}

static bool simplex_is_logarithmic(size_t size, size_t variable)
{
    (void)size, (void)variable;
    return true;
}

static void simplex_parameters(size_t size, const double *z, double *theta)
{
    double largest = 0, sum = 0;
    for (size_t i = 0; i + 1 < size; i++)
        largest = nd_max(largest, z[i]);
    for (size_t i = 0; i < size; i++)
        sum += theta[i] = exp((i + 1 < size ? z[i] : 0) - largest);
    for (size_t i = 0; i < size; i++)
        theta[i] = nd_clamp(theta[i] / sum, ND_LEAST, ND_BELOW_ONE);
}

static void simplex_variables(nd_joint_point at, double *z)
{
    for (size_t i = 0; i + 1 < at.size; i++)
        z[i] = log(at.theta[i]) - log(at.theta[at.size - 1]);
}

static void simplex_forward(nd_joint_point at, const double *dz, double *dtheta)
{
    double mean = nd_dot(at.size - 1, at.theta, dz);
    for (size_t i = 0; i < at.size; i++)
        dtheta[i] = at.theta[i] * ((i + 1 < at.size ? dz[i] : 0) - mean);
}

static void simplex_back(nd_joint_point at, const double *in_theta, double *in_z)
{
    double mean = 0;
    for (size_t i = 0; i < at.size; i++)
        mean += at.theta[i] * in_theta[i];
    for (size_t i = 0; i + 1 < at.size; i++)
        in_z[i] = at.theta[i] * (in_theta[i] - mean);
}

static void simplex_gradient(nd_joint_point at, const double *in_z, double *in_theta)
{
    double sum = 0, mean = 0;
    for (size_t i = 0; i < at.size; i++) {
        in_theta[i] = (i + 1 < at.size ? in_z[i] : -sum) / at.theta[i];
        sum += i + 1 < at.size ? in_z[i] : 0;
        mean += in_theta[i] / (double)at.size;
    }
    for (size_t i = 0; i < at.size; i++)
        in_theta[i] -= mean;
}

static void simplex_bending(nd_joint_point at, const double *g, const double *v, double *product)
{
    double along_theta = nd_dot(at.size - 1, at.theta, v), along_g = nd_dot(at.size - 1, g, v);
    for (size_t i = 0; i + 1 < at.size; i++)
        product[i] = g[i] * (v[i] - along_theta) - at.theta[i] * along_g;
}

static bool ordered_is_logarithmic(size_t size, size_t variable)
{
    (void)size;
    return variable > 0;
}

static void ordered_parameters(size_t size, const double *z, double *theta)
{
    theta[0] = z[0];
    for (size_t i = 1; i < size; i++)
        theta[i] = nd_max(theta[i - 1] + bounded_exp(z[i]), nextafter(theta[i - 1], INFINITY));
}

/* How fast entry i, and with it each later one, moves with variable i. */
static double ordered_slope(nd_joint_point at, size_t i)
{
    return i > 0 ? at.theta[i] - at.theta[i - 1] : 1;
}

static void ordered_variables(nd_joint_point at, double *z)
{
    for (size_t i = 0; i < at.size; i++)
        z[i] = i > 0 ? log(ordered_slope(at, i)) : at.theta[0];
}

static void ordered_forward(nd_joint_point at, const double *dz, double *dtheta)
{
    double sum = 0;
    for (size_t i = 0; i < at.size; i++)
        dtheta[i] = sum += ordered_slope(at, i) * dz[i];
}

static void ordered_back(nd_joint_point at, const double *in_theta, double *in_z)
{
    double sum = 0;
    for (size_t i = at.size; i-- > 0;) {
        sum += in_theta[i];
        in_z[i] = ordered_slope(at, i) * sum;
    }
}

static void ordered_gradient(nd_joint_point at, const double *in_z, double *in_theta)
{
    for (size_t i = 0; i < at.size; i++)
        in_theta[i] = in_z[i] / ordered_slope(at, i) - (i + 1 < at.size ? in_z[i + 1] / ordered_slope(at, i + 1) : 0);
}

static void ordered_bending(nd_joint_point at, const double *g, const double *v, double *product)
{
    for (size_t i = 0; i < at.size; i++)
        product[i] = i > 0 ? g[i] * v[i] : 0;
}

/* In a covariance, U holds regression coefficients and D the variances that they leave. So a matrix becomes singular
 * as a single variable goes to -inf. */

/* The side of the matrix whose triangle has `size` entries. */
static size_t side_of(size_t size)
{
    return (size_t)sqrt(2 * (double)size);
}

/* Where entry (i, j) of a lower triangle stands, less i. */
static size_t column_of(size_t side, size_t j)
{
    return j * side - j * (j + 1) / 2;
}

/* Each variance is raised by this factor, which no rounding of the other entries can undo. */
static double margin_of(size_t side)
{
    return 1 + 4 * DBL_EPSILON * (double)(side * (side - 1));
}

/* Entry i of column j of U, from that column of a factor. */
static double unit_entry(const double *column, size_t i, size_t j)
{
    return i == j ? 1 : column[i];
}

static bool covariance_is_logarithmic(size_t size, size_t variable)
{
    size_t side = side_of(size), j = 0;
    while (j + 1 < side && column_of(side, j) + j < variable)
        j++;
    return column_of(side, j) + j == variable;
}

static void covariance_parameters(size_t size, const double *z, double *theta)
{
    size_t side = side_of(size);
    nd_fill(size, 0, theta);
    for (size_t m = 0; m < side; m++) {
        const double *u = z + column_of(side, m);
        double d = bounded_exp(u[m]);
        for (size_t j = m; j < side; j++)
            for (size_t i = j; i < side; i++)
                theta[column_of(side, j) + i] += unit_entry(u, i, m) * (d * unit_entry(u, j, m));
        theta[column_of(side, m) + m] *= margin_of(side);
    }
}

/* U, with D on its diagonal, in the first part of the work. */
static const double *factor_of(nd_joint_point at)
{
    size_t side = side_of(at.size);
    nd_copy(at.size, at.theta, at.work);
    for (size_t j = 0; j < side; j++) {
        double *column = at.work + column_of(side, j), variance = column[j] /= margin_of(side);
        for (size_t m = 0; m < j; m++) {
            const double *u = at.work + column_of(side, m);
            nd_step(side - j, column + j, -u[m] * u[j], u + j, column + j);
        }
        column[j] = nd_max(column[j], DBL_EPSILON * variance);
        for (size_t i = j + 1; i < side; i++)
            column[i] /= column[j];
    }
    return at.work;
}

static void covariance_variables(nd_joint_point at, double *z)
{
    size_t side = side_of(at.size);
    nd_copy(at.size, factor_of(at), z);
    for (size_t j = 0; j < side; j++)
        z[column_of(side, j) + j] = log(z[column_of(side, j) + j]);
}

/* Each column adds d u u', which changes by w u' + u w', with w = d (du + u dlog d / 2). */
static void covariance_forward(nd_joint_point at, const double *dz, double *dtheta)
{
    size_t side = side_of(at.size);
    const double *factor = factor_of(at);
    double *w = at.work + at.size;
    nd_fill(at.size, 0, dtheta);
    for (size_t m = 0; m < side; m++) {
        const double *u = factor + column_of(side, m), *du = dz + column_of(side, m);
        for (size_t i = m; i < side; i++)
            w[i] = u[m] * ((i > m ? du[i] : 0) + unit_entry(u, i, m) * du[m] / 2);
        for (size_t j = m; j < side; j++)
            for (size_t i = j; i < side; i++)
                dtheta[column_of(side, j) + i] += w[i] * unit_entry(u, j, m) + unit_entry(u, i, m) * w[j];
    }
}

/* Entry (i, j) of the symmetric G with df = tr(G dS), from the gradient in the triangle. */
static double matrix_slope(size_t side, const double *in_theta, size_t i, size_t j)
{
    return in_theta[i < j ? column_of(side, i) + j : column_of(side, j) + i] * (i == j ? 1 : 0.5);
}

/* Row i of G times the entries of `column` below row m. */
static double times_below(size_t side, const double *in_theta, size_t i, const double *column, size_t m)
{
    double sum = 0;
    for (size_t j = m + 1; j < side; j++)
        sum += matrix_slope(side, in_theta, i, j) * column[j];
    return sum;
}

/* The slope in a column u is 2 d G u, and that in log d is d u'G u. */
static void covariance_back(nd_joint_point at, const double *in_theta, double *in_z)
{
    size_t side = side_of(at.size);
    const double *factor = factor_of(at);
    for (size_t m = 0; m < side; m++) {
        const double *u = factor + column_of(side, m);
        double *g = in_z + column_of(side, m), sum = 0;
        for (size_t i = m; i < side; i++) {
            g[i] = 2 * u[m] * (matrix_slope(side, in_theta, i, m) + times_below(side, in_theta, i, u, m));
            sum += unit_entry(u, i, m) * g[i];
        }
        g[m] = sum / 2;
    }
}

/* The same equations, solved for G from its last column back. */
static void covariance_gradient(nd_joint_point at, const double *in_z, double *in_theta)
{
    size_t side = side_of(at.size);
    const double *factor = factor_of(at);
    for (size_t m = side; m-- > 0;) {
        const double *u = factor + column_of(side, m), *g = in_z + column_of(side, m);
        double *slope = in_theta + column_of(side, m);
        for (size_t i = m + 1; i < side; i++)
            slope[i] = g[i] / u[m] - 2 * times_below(side, in_theta, i, u, m);
        slope[m] =
            (g[m] - nd_dot(side - m - 1, u + m + 1, g + m + 1) / 2) / u[m] - times_below(side, in_theta, m, u, m);
    }
}

static void covariance_bending(nd_joint_point at, const double *gradient_in_z, const double *direction, double *product)
{
    size_t side = side_of(at.size);
    double *in_theta = at.work + at.size;
    covariance_gradient(at, gradient_in_z, in_theta);
    for (size_t m = 0; m < side; m++) {
        size_t first = column_of(side, m);
        const double *g = gradient_in_z + first, *v = direction + first;
        product[first + m] = nd_dot(side - m, g + m, v + m);
        for (size_t i = m + 1; i < side; i++)
            product[first + i] = v[m] * g[i] + 2 * at.work[first + m] * times_below(side, in_theta, i, v, m);
    }
}

const nd_joint_domain *nd_joint_rules(nd_domain domain)
{
#define RULES_OF(name)                                                                                            \
    {                                                                                                             \
        name##_is_logarithmic, name##_parameters, name##_variables, name##_forward, name##_back, name##_gradient, \
            name##_bending                                                                                        \
    }
    static const nd_joint_domain rules[] = {RULES_OF(simplex), RULES_OF(ordered), RULES_OF(covariance)};
    return domain >= ND_SIMPLEX ? &rules[domain - ND_SIMPLEX] : NULL;
}
