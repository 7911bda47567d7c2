#include "calculus/panel.h"

#include <math.h>
#include <pthread.h>

/* The error is the size of the last Chebyshev coefficients: several, since symmetry or chance can cancel one. */
enum { DEGREE = ND_PANEL_NODES - 1, LAST_COEFFICIENTS = 4 };

static double nodes[ND_PANEL_NODES], weights[ND_PANEL_NODES], last[ND_PANEL_NODES][LAST_COEFFICIENTS];

/* What sample j adds to the coefficient of T_k in the interpolant. */
static double share_of(int j, int k)
{
    return (j % DEGREE ? 2 : 1) * (k % DEGREE ? 2 : 1) * cos(M_PI * (j * k % (2 * DEGREE)) / DEGREE) / (2 * DEGREE);
}

/* The mean of T_k is 1 / (1 - k²) for even k, and otherwise 0. */
static void make_rule(void)
{
    for (int j = 0; j <= DEGREE; j++) {
        nodes[j] = pow(sin(M_PI_2 * j / DEGREE), 2);
        for (int k = 0; k <= DEGREE; k += 2)
            weights[j] += share_of(j, k) / (1 - k * k);
        for (int k = 0; k < LAST_COEFFICIENTS; k++)
            last[j][k] = share_of(j, DEGREE - k);
    }
}

const double *nd_panel_nodes(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_rule);
    return nodes;
}

nd_panel_sum nd_sum_panel(const double samples[ND_PANEL_NODES], double width)
{
    double value = 0, mass = 0, error = 0, coefficients[LAST_COEFFICIENTS] = {0};
    for (int j = 0; j <= DEGREE; j++) {
        value += weights[j] * samples[j];
        mass += weights[j] * fabs(samples[j]);
        for (int k = 0; k < LAST_COEFFICIENTS; k++)
            coefficients[k] += last[j][k] * samples[j];
    }
    for (int k = 0; k < LAST_COEFFICIENTS; k++)
        error += fabs(coefficients[k]) / 2;
    return (nd_panel_sum){value * width, error * fabs(width), mass * fabs(width)};
}
