#include "calculus/stepper.h"

#include <float.h>
#include <gsl/gsl_errno.h>

#include "linalg/vector.h"

/* A state that dies away is followed to this share of its peak, since it may be fitted in logarithms or grow again. */
static const double DEPTH = 1e-20;
/* A derivative passes through 0 in the normal course. Its floor is this share of its peak, and falls with its state. */
static const double DEPTH_OF_DERIVATIVES = 1e-2;
/* Below this, underflow takes digits. */
static const double LEAST_SIZE = 1e-280;
/* Noise is measured by a move of so many last bits, and an estimate of a step's error may hold so many times it. */
static const double BITS_MOVED = 64, NOISE_IN_ERRORS = 10;
/* Two samples of pure rounding can be this many times below its worst. */
static const double ROUNDING_MISSED = 32;

void nd_open_stepper(nd_stepper *s, const nd_ode_system *system, double *y)
{
    size_t size = system->states * system->blocks;
    *s = (nd_stepper){.system = system, .size = size, .y = y};
    double **vectors[] = {&s->rates, &s->next, &s->error, &s->peaks, &s->sizes, &s->noise, &s->probe};
    for (size_t k = 0; k < sizeof vectors / sizeof *vectors; k++)
        *vectors[k] = nd_scratch_doubles(&s->scratch, size);
    s->work = nd_scratch_doubles(&s->scratch, 4 * size);
    gsl_set_error_handler_off();
    s->explicit = gsl_odeiv2_step_alloc(gsl_odeiv2_step_rk8pd, size);
    s->scratch.failed |= !s->explicit;
}

void nd_close_stepper(nd_stepper *s)
{
    if (s->explicit)
        gsl_odeiv2_step_free(s->explicit);
    nd_scratch_free(&s->scratch);
}

void nd_arrive(nd_stepper *s)
{
    size_t n = s->system->states;
    s->system->rates(s->system->context, s->t, s->y, s->rates);
    for (size_t i = 0; i < n; i++) {
        s->peaks[i] = nd_max(s->peaks[i], fabs(s->y[i]));
        s->sizes[i] = nd_max(fabs(s->y[i]), DEPTH * s->peaks[i]);
        double depth = DEPTH_OF_DERIVATIVES * (s->peaks[i] > 0 ? s->sizes[i] / s->peaks[i] : 1);
        for (size_t k = i + n; k < s->size; k += n) {
            s->peaks[k] = nd_max(s->peaks[k], fabs(s->y[k]));
            s->sizes[k] = nd_max(fabs(s->y[k]), depth * s->peaks[k]);
        }
    }
}

/* A rate that is the difference of equal terms has no digits to ask for. Two moves, since one may keep them equal.
 * The terms of a derivative can cancel to second order, as where the solution is linear in a parameter. A move then
 * shows only their rounding, and that only by luck. */
void nd_measure_rate_noise(nd_stepper *s)
{
    double *moved = s->work, *rates = moved + s->size, *changes = rates + s->size;
    nd_fill(s->size, 0, changes);
    for (uint64_t seed = 1; seed <= 2; seed++) {
        for (size_t k = 0; k < s->size; k++)
            moved[k] = s->y[k] * (1 + BITS_MOVED * DBL_EPSILON * nd_probe_entry(seed, k));
        s->system->rates(s->system->context, s->t * (1 + DBL_EPSILON * (double)seed), moved, rates);
        for (size_t k = 0; k < s->size; k++) {
            double change = fabs(rates[k] - s->rates[k]);
            changes[k] = nd_max(changes[k], isfinite(change) ? change : 0);
        }
    }
    for (size_t k = 0; k < s->system->states; k++)
        s->noise[k] = changes[k] / BITS_MOVED;
    for (size_t k = s->system->states; k < s->size; k++)
        s->noise[k] = changes[k] > 0 ? ROUNDING_MISSED * changes[k] : s->noise[k];
}

double nd_birth_step(const nd_stepper *s, size_t block)
{
    return nd_max(s->system->tolerances[block] * s->reach, ND_BARELY_MOVED * fabs(s->t));
}

double nd_weigh(const nd_stepper *s, const double *v, const double *tolerances, double h, const double *damping)
{
    double largest = 0;
    for (size_t block = 0, k = 0; block < s->system->blocks; block++)
        for (size_t i = 0; i < s->system->states; i++, k++) {
            double allowed = tolerances[block] * nd_max(s->sizes[k], fabs(s->next[k])) + LEAST_SIZE +
                             NOISE_IN_ERRORS * h * s->noise[k] * (damping ? damping[i] : 1);
            if (fabs(v[k]) <= largest * allowed && allowed < INFINITY)
                continue;
            if (!isfinite(v[k] + s->next[k]))
                return INFINITY;
            largest = s->y[k] == 0 && h <= nd_birth_step(s, block) ? largest : fabs(v[k]) / allowed;
        }
    return largest;
}

static int rates_for_gsl(double t, const double y[], double out[], void *stepper)
{
    const nd_ode_system *system = ((nd_stepper *)stepper)->system;
    system->rates(system->context, t, y, out);
    return GSL_SUCCESS;
}

double nd_try_step(nd_stepper *s, double h)
{
    if (s->is_implicit)
        return nd_try_radau(s, h);
    nd_copy(s->size, s->y, s->next);
    gsl_odeiv2_step_apply(s->explicit, s->t, h, s->next, s->error, s->rates, NULL,
                          &(gsl_odeiv2_system){rates_for_gsl, NULL, s->size, s});
    return nd_weigh(s, s->error, s->system->tolerances, h, NULL);
}

double nd_error_order(const nd_stepper *s)
{
    return s->is_implicit ? ND_RADAU_STAGES + 1 : gsl_odeiv2_step_order(s->explicit);
}

double nd_typical_state(const nd_stepper *s, size_t i)
{
    /* A difference on a state that has all but vanished would be lost in the other terms of a rate. */
    static const double SHARE_OF_PEAK = 1e-6;
    double size = nd_max(s->sizes[i], SHARE_OF_PEAK * s->peaks[i]);
    size = size > 0 ? size : SHARE_OF_PEAK * nd_max_abs(s->system->states, s->peaks);
    return size > 0 ? size : 1;
}

void nd_apply_slopes(nd_stepper *s, nd_ode_point at, const double *v, double *out)
{
    const nd_ode_system *system = s->system;
    if (system->slopes) {
        system->slopes(system->context, at.t, at.y, v, out);
        return;
    }
    double *moved = s->work, *rates = s->work + s->size, step = sqrt(DBL_EPSILON);
    nd_copy(s->size, at.y, moved);
    nd_step(system->states, at.y, step, v, moved);
    system->rates(system->context, at.t, moved, rates);
    for (size_t i = 0; i < system->states; i++)
        out[i] = (rates[i] - at.rates[i]) / step;
}

/* The power method, in the states' own sizes. The growth is averaged, since a complex pair makes it oscillate. */
double nd_fastest_rate(nd_stepper *s)
{
    enum { WARMING_TURNS = 3, COUNTED_TURNS = 4 };
    size_t n = s->system->states;
    double *v = s->work + 2 * s->size, *image = v + s->size, logarithm = 0;
    for (size_t i = 0; i < n; i++)
        s->probe[i] = (isfinite(s->probe[i]) ? s->probe[i] : 0) + nd_probe_entry(0, i) / 2;
    for (int turn = 0; turn < WARMING_TURNS + COUNTED_TURNS; turn++) {
        for (size_t i = 0; i < n; i++)
            v[i] = s->probe[i] * nd_typical_state(s, i);
        nd_apply_slopes(s, (nd_ode_point){s->t, s->y, s->rates}, v, image);
        for (size_t i = 0; i < n; i++)
            s->probe[i] = image[i] / nd_typical_state(s, i);
        double growth = nd_max_abs(n, s->probe);
        if (!(growth > 0 && growth < INFINITY))
            return 0;
        nd_scale(n, 1 / growth, s->probe);
        logarithm += turn < WARMING_TURNS ? 0 : log(growth);
    }
    return exp(logarithm / COUNTED_TURNS);
}
