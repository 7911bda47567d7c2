/* The problem of many.lua by liblbfgs. Usage: lbfgs FOLDER N. Prints the seconds, worst error and iterations. */
#include <lbfgs.h>
#include <math.h>

#include "peer.h"

static double *weight, *centre;

static double evaluate(void *context, const double *x, double *g, int n, double step)
{
    (void)context, (void)step;
    double sum = 0;
    for (int i = 0; i < n; i++) {
        double u = x[i] - centre[i], e = exp(u);
        sum += weight[i] * (e - u);
        g[i] = weight[i] * (e - 1);
    }
    return sum;
}

static int note(void *iterations, const double *x, const double *g, double value, double x_norm, double g_norm,
                double step, int n, int iteration, int evaluations)
{
    (void)x, (void)g, (void)value, (void)x_norm, (void)g_norm, (void)step, (void)n, (void)evaluations;
    *(int *)iterations = iteration;
    return 0;
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return EXIT_FAILURE;
    int n = (int)strtol(argv[2], NULL, 10), iterations = 0;
    weight = load(argv[1], "weight", (size_t)n);
    centre = load(argv[1], "centre", (size_t)n);
    double *x = lbfgs_malloc(n), worst = 0, began = now();
    lbfgs_parameter_t settings;
    lbfgs_parameter_init(&settings);
    settings.m = 10;
    settings.epsilon = 1e-8; /* the default stops far short of nadir's tolerance */
    lbfgs(n, x, NULL, evaluate, note, &iterations, &settings);
    double seconds = now() - began;
    for (int i = 0; i < n; i++)
        worst = fmax(worst, fabs(x[i] - centre[i]));
    printf("%f %g %d\n", seconds, worst, iterations);
    lbfgs_free(x);
    return EXIT_SUCCESS;
}
