#include "solve/richardson.h"

/* Ten levels shorten the step 4,000 times; a few more tries allow for long steps that leave the function's domain. */
enum { LEVELS = 10, MOST_TRIES = LEVELS + 4, ORDERS = 4 };
static const double LEVEL_RATIO = 2.5;
/* The noise of a second difference, or of one on a single side, over that of a central slope. */
static const double NOISE_GAIN = 3;

static bool sample_on(const nd_sampler *s, nd_line line, double t, double *out)
{
    const nd_problem *problem = s->f.problem;
    if (line.direction) {
        nd_step(problem->n, s->x, t, line.direction, s->at);
        nd_clip(problem, s->at);
    }
    for (int k = 1; k >= 0 && !line.direction; k--) {
        size_t i = line.variable[k];
        s->at[i] = nd_clamp(s->x[i] + t * line.step[k], nd_lower_of(problem, i), nd_upper_of(problem, i));
    }
    bool finite = nd_sample(s, out);
    if (line.direction)
        nd_copy(problem->n, s->x, s->at);
    for (int k = 0; k < 2; k++)
        s->at[line.variable[k]] = s->x[line.variable[k]];
    return finite;
}

bool nd_difference(const nd_sampler *s, nd_line line, double t)
{
    if (!sample_on(s, line, t, s->near) || !sample_on(s, line, line.central ? -t : 2 * t, s->far))
        return false;
    for (size_t k = 0; k < s->size; k++) {
        double near = s->near[k] - s->base[k], far = s->far[k] - s->base[k];
        s->near[k] = line.central ? (near - far) / 2 : 2 * near - far / 2;
        s->far[k] = line.central ? near + far : far - 2 * near;
    }
    return true;
}

typedef struct {
    size_t size;
    double *rows; /* the last level's estimate of each order */
    int level;
    double power, power_step; /* of the step, in the error's first term and from one term to the next */
    double *best, best_error;
} tableau;

/* Adds a level, and keeps the entry of least error. */
static void extend(tableau *t, double *estimate, double rounding)
{
    for (int order = 0; order <= t->level && order < ORDERS; order++) {
        double *row = t->rows + (size_t)order * t->size, gain = pow(LEVEL_RATIO, t->power + order * t->power_step) - 1;
        double change = 0;
        for (size_t k = 0; k < t->size; k++) {
            double gap = order < t->level ? estimate[k] - row[k] : 0;
            row[k] = estimate[k];
            estimate[k] += gap / gain;
            change = nd_max(change, fabs(gap));
        }
        if (order < t->level && change / gain + rounding < t->best_error) {
            t->best_error = change / gain + rounding;
            nd_copy(t->size, estimate, t->best);
        }
    }
    t->level++;
}

double nd_extrapolate(const nd_sampler *s, double noise, nd_line line, int order, double *best)
{
    nd_scratch scratch = {0};
    double rows_of_one[ORDERS], t = 1;
    tableau table = {.size = s->size,
                     .rows = s->size == 1 ? rows_of_one : nd_scratch_doubles(&scratch, ORDERS * s->size),
                     .power = line.central || order == 1 ? 2 : 1,
                     .power_step = line.central ? 2 : 1,
                     .best = best,
                     .best_error = INFINITY};
    noise *= (line.central ? 1 : NOISE_GAIN) * (order == 2 ? NOISE_GAIN : 1);
    nd_have_memory(s->f.budget, &scratch);
    for (int tries = 0; tries < MOST_TRIES && table.level < LEVELS && !s->f.budget->stop; tries++) {
        if (!line.direction && line.step[1] == 0)
            t = nd_exact_step(s->x[line.variable[0]], t * line.step[0]) / line.step[0];
        double divisor = order == 2 ? t * t : t;
        if (noise / divisor >= table.best_error || t == 0)
            break;
        if (nd_difference(s, line, t)) {
            double *estimate = order == 2 ? s->far : s->near;
            nd_scale(s->size, 1 / divisor, estimate);
            extend(&table, estimate, noise / divisor);
        } else {
            table.level = 0;
        }
        t /= LEVEL_RATIO;
    }
    nd_scratch_free(&scratch);
    return table.best_error;
}
