/* Minibatch SGD and Adam (Kingma and Ba 2015). An iteration is an epoch: one pass over the rows in a new order,
 * and then the whole objective, for the history and the verdict. */
#include "solve/line_search.h"
#include "solve/method.h"

static const double MOMENTUM = 0.9, SQUARE_MOMENTUM = 0.999, ADAM_RATE = 0.05;
/* Keeps Adam's step finite where the gradient has been 0. */
static const double ADAM_EPSILON = 1e-8;
/* SGD's rate starts at this share of the limit 1 / curvature, or without one, of a line search's first step. */
static const double OF_STABLE_RATE = 0.5, OF_FIRST_STEP = 0.1;
/* Power iterations give the greatest curvature roughly; and the rate halves no sooner than after these steps. */
enum { POWER_ITERATIONS = 8, LEAST_HALF_LIFE = 200 };

typedef struct {
    size_t *rows;
    size_t steps, batches;
    uint64_t draws;
    double *mean, *square; /* Adam's moving averages of the gradient */
    double first_rate;     /* of SGD's default schedule; 0 until measured */
} epochs;

static void *start(nd_run *run)
{
    const nd_settings *settings = run->settings;
    epochs *e = nd_scratch_take(&run->scratch, 1, sizeof *e);
    if (!e)
        return NULL;
    e->rows = nd_scratch_take(&run->scratch, settings->samples, sizeof *e->rows);
    e->mean = nd_scratch_doubles(&run->scratch, run->problem->n);
    e->square = nd_scratch_doubles(&run->scratch, run->problem->n);
    e->batches = settings->samples ? (settings->samples + settings->batch_size - 1) / settings->batch_size : 1;
    e->draws = nd_mix(settings->seed);
    for (size_t i = 0; e->rows && i < settings->samples; i++)
        e->rows[i] = i;
    nd_evaluate(run->f, &run->point);
    return e;
}

static void shuffle(epochs *e, size_t count)
{
    for (size_t i = count; i > 1; i--) {
        size_t j = nd_mix(e->draws++) % i, row = e->rows[j];
        e->rows[j] = e->rows[i - 1];
        e->rows[i - 1] = row;
    }
}

/* Half the inverse of the batch's largest curvature, by power iteration. */
static double stable_rate(nd_run *run, const epochs *e)
{
    size_t n = run->problem->n;
    double *direction = e->mean, *product = e->square, curvature = 0;
    for (size_t i = 0; i < n; i++)
        product[i] = nd_probe_entry(2, i);
    for (int k = 0; k < POWER_ITERATIONS && nd_norm(n, product) > 0; k++) {
        nd_copy(n, product, direction);
        nd_scale(n, 1 / nd_norm(n, direction), direction);
        nd_hessian_product(run->f, &run->trial, direction, product);
        curvature = nd_norm(n, product);
    }
    return curvature > 0 ? OF_STABLE_RATE / curvature
                         : OF_FIRST_STEP * nd_first_step(run->problem, run->trial.x, run->trial.gradient);
}

/* Robbins and Monro's conditions hold: the rates sum to infinity and their squares do not. */
static double decay(const epochs *e)
{
    return e->batches > 1 ? 1 / (1 + (double)(e->steps - 1) / nd_max(LEAST_HALF_LIFE, (double)e->batches)) : 1;
}

static double sgd_step(nd_run *run, epochs *e, double rate)
{
    if (isnan(rate) && e->first_rate == 0)
        e->first_rate = stable_rate(run, e);
    rate = isnan(rate) ? e->first_rate * decay(e) : rate;
    nd_step(run->problem->n, run->trial.x, -rate, run->trial.gradient, run->trial.x);
    return rate;
}

static double adam_step(nd_run *run, epochs *e, double rate)
{
    double mean_bias = 1 - pow(MOMENTUM, (double)e->steps), square_bias = 1 - pow(SQUARE_MOMENTUM, (double)e->steps);
    rate = isnan(rate) ? ADAM_RATE * decay(e) : rate;
    for (size_t i = 0; i < run->problem->n; i++) {
        double g = run->trial.gradient[i];
        e->mean[i] += (1 - MOMENTUM) * (g - e->mean[i]);
        e->square[i] += (1 - SQUARE_MOMENTUM) * (g * g - e->square[i]);
        run->trial.x[i] -= rate * e->mean[i] / mean_bias / (sqrt(e->square[i] / square_bias) + ADAM_EPSILON);
    }
    return rate;
}

static nd_status epoch(nd_run *run, double step(nd_run *, epochs *, double))
{
    const nd_settings *settings = run->settings;
    const nd_hooks *hooks = &settings->hooks;
    epochs *e = run->state;
    double rate = 0;
    shuffle(e, settings->samples);
    nd_copy_point(run->problem->n, &run->point, &run->trial);
    for (size_t batch = 0; batch < e->batches && !nd_stopped(run->f); batch++) {
        if (settings->samples) {
            size_t first = batch * settings->batch_size, left = settings->samples - first;
            hooks->select_rows(hooks->context, e->rows + first,
                               left < settings->batch_size ? left : settings->batch_size);
            nd_evaluate(run->f, &run->trial);
        }
        rate = nd_learning_rate(run, ++e->steps);
        rate = step(run, e, rate > 0 || hooks->rate ? rate : NAN);
        nd_clip(run->problem, run->trial.x);
    }
    if (settings->samples)
        hooks->select_rows(hooks->context, NULL, settings->samples);
    return nd_take_trial(run, rate);
}

static nd_status sgd_epoch(nd_run *run)
{
    return epoch(run, sgd_step);
}

static nd_status adam_epoch(nd_run *run)
{
    return epoch(run, adam_step);
}

const nd_method nd_sgd = {.name = "sgd", .start = start, .iterate = sgd_epoch};
const nd_method nd_adam = {.name = "adam", .start = start, .iterate = adam_epoch};
