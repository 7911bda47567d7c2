/* The first four fits of models.lua by GSL's BFGS with hand-derived gradients, and a Hessian by their differences.
 * Usage: gsl_fits FOLDER ROWS. Prints the seconds and the log-likelihood of each. */
#include <gsl/gsl_errno.h>
#include <gsl/gsl_multimin.h>
#include <gsl/gsl_sf_psi.h>
#include <math.h>
#include <stdbool.h>
#include <string.h>

#include "peer.h"

enum { K = 8, MOST_PARAMETERS = K + 1 };

static size_t rows;
static double (*X)[K], *yes, *mix, *log_life, *event, *count;

static double predictor(size_t i, const double *p)
{
    double eta = 0;
    for (int j = 0; j < K; j++)
        eta += X[i][j] * p[j];
    return eta;
}

static void add_row(size_t i, double weight, double *g)
{
    for (int j = 0; j < K; j++)
        g[j] += weight * X[i][j];
}

static double logistic(const double *p, double *g)
{
    double sum = 0;
    for (size_t i = 0; i < rows; i++) {
        double eta = predictor(i, p), odds = exp(eta);
        sum += yes[i] * eta - log(1 + odds);
        add_row(i, yes[i] - odds / (1 + odds), g);
    }
    return sum;
}

/* p holds the means, less -2 and 2, the logs of the deviations, and the logit of the weight. */
static double mixture(const double *p, double *g)
{
    double sum = 0, a = exp(-p[2]), b = exp(-p[3]), w = 1 / (1 + exp(-p[4]));
    for (size_t i = 0; i < rows; i++) {
        double u = (mix[i] - p[0] + 2) * a, v = (mix[i] - p[1] - 2) * b;
        double first = w * a * exp(-0.5 * u * u), second = (1 - w) * b * exp(-0.5 * v * v);
        double share = first / (first + second);
        sum += log(first + second);
        g[0] += share * u * a;
        g[1] += (1 - share) * v * b;
        g[2] += share * (u * u - 1);
        g[3] += (1 - share) * (v * v - 1);
        g[4] += share - w;
    }
    return sum;
}

static double weibull(const double *p, double *g)
{
    double sum = 0, shape = exp(p[K]);
    for (size_t i = 0; i < rows; i++) {
        double z = shape * (log_life[i] - predictor(i, p)), hazard = exp(z);
        sum += event[i] * (p[K] + z) - hazard;
        add_row(i, shape * (hazard - event[i]), g);
        g[K] += event[i] * (1 + z) - hazard * z;
    }
    return sum;
}

static double negbin(const double *p, double *g)
{
    double sum = 0, size = exp(p[K]), base = size * p[K] - lgamma(size), base_slope = p[K] + 1 - gsl_sf_psi(size);
    for (size_t i = 0; i < rows; i++) {
        double eta = predictor(i, p), mean = exp(eta), y = count[i];
        double logarithm = log(size + mean), ratio = (size + y) / (size + mean);
        sum += base + lgamma(y + size) + y * eta - (size + y) * logarithm;
        add_row(i, y - mean * ratio, g);
        g[K] += size * (base_slope + gsl_sf_psi(y + size) - logarithm - ratio);
    }
    return sum;
}

/* The last point is kept, because GSL asks for the value and the gradient apart. */
typedef struct {
    double (*loglik)(const double *p, double *g);
    size_t n;
    bool known;
    double at[MOST_PARAMETERS], gradient[MOST_PARAMETERS], value;
} model;

static void both(const gsl_vector *x, void *context, double *f, gsl_vector *df)
{
    model *m = context;
    if (!m->known || memcmp(m->at, x->data, m->n * sizeof *m->at) != 0) {
        memcpy(m->at, x->data, m->n * sizeof *m->at);
        memset(m->gradient, 0, sizeof m->gradient);
        m->value = m->loglik(m->at, m->gradient);
        m->known = true;
    }
    if (f)
        *f = -m->value / (double)rows;
    for (size_t j = 0; df && j < m->n; j++)
        gsl_vector_set(df, j, -m->gradient[j] / (double)rows);
}

static double value(const gsl_vector *x, void *context)
{
    double f;
    both(x, context, &f, NULL);
    return f;
}

static void gradient(const gsl_vector *x, void *context, gsl_vector *df)
{
    both(x, context, NULL, df);
}

static double fit(model m)
{
    gsl_multimin_function_fdf function = {value, gradient, both, m.n, &m};
    gsl_multimin_fdfminimizer *s = gsl_multimin_fdfminimizer_alloc(gsl_multimin_fdfminimizer_vector_bfgs2, m.n);
    gsl_vector *x = gsl_vector_calloc(m.n);
    gsl_multimin_fdfminimizer_set(s, &function, x, 0.1, 0.1);
    while (!gsl_multimin_fdfminimizer_iterate(s) && gsl_multimin_test_gradient(s->gradient, 1e-6) == GSL_CONTINUE)
        continue;
    for (size_t j = 0; j < m.n; j++) {
        gsl_vector_memcpy(x, s->x);
        x->data[j] += 1e-6;
        gradient(x, &m, s->gradient);
    }
    double loglik = -s->f * (double)rows;
    gsl_vector_free(x);
    gsl_multimin_fdfminimizer_free(s);
    return loglik;
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return EXIT_FAILURE;
    gsl_set_error_handler_off();
    rows = strtoul(argv[2], NULL, 10);
    double *by_columns = load(argv[1], "X", rows * K);
    X = (double(*)[K])load(argv[1], "X", rows * K);
    for (size_t i = 0; i < rows * K; i++)
        X[i % rows][i / rows] = by_columns[i];
    free(by_columns);
    yes = load(argv[1], "yes", rows);
    mix = load(argv[1], "mix", rows);
    log_life = load(argv[1], "log_life", rows);
    event = load(argv[1], "event", rows);
    count = load(argv[1], "count", rows);
    const model models[] = {{logistic, .n = K}, {mixture, .n = 5}, {weibull, .n = K + 1}, {negbin, .n = K + 1}};
    for (size_t k = 0; k < sizeof models / sizeof *models; k++) {
        double least = INFINITY, loglik = NAN;
        for (int times = 0; times < 5; times++) {
            double began = now();
            loglik = fit(models[k]);
            least = fmin(least, now() - began);
        }
        printf("%f %f\n", least, loglik);
    }
    return EXIT_SUCCESS;
}
