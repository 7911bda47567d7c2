#include "calculus/switches.h"

#include <float.h>

#include "linalg/vector.h"

/* A flip is placed to this share of the time, or of the step. */
static const double RESOLUTION = 16 * DBL_EPSILON;
/* A step resolves a gap that follows the trapezoidal rule to this share of its size. */
static const double RESOLVED = 0.02;
/* Bounds may clear only tiny steps, as where a gap is the small difference of large terms. They are overruled after so
 * many refusals, less so many for each flip. */
enum { MOST_DOUBTS = 1000, DOUBTS_FOR_A_FLIP = 50 };
/* What about halves a step, at the order of either method. */
static const double STRAIN_OF_DOUBT = 50;
/* After so many trials by Newton's method, every other one bisects. */
enum { TRUSTED_TRIALS = 6, MOST_TRIALS = 120 };

nd_lookout nd_new_lookout(nd_stepper *s)
{
    nd_lookout l = {.past = nd_scratch_doubles(&s->scratch, s->size)};
    nd_surfaces *all[] = {&l.start, &l.end, &l.trial};
    for (size_t k = 0; k < sizeof all / sizeof(nd_surfaces *); k++) {
        all[k]->gaps = nd_scratch_doubles(&s->scratch, s->system->surfaces);
        all[k]->speeds = nd_scratch_doubles(&s->scratch, s->system->surfaces);
    }
    return l;
}

static bool holds(const nd_stepper *s, double t, const double *y, nd_surfaces seen)
{
    return s->system->surfaces == 0 || s->system->watch(s->system->context, t, y, seen.gaps, seen.speeds);
}

bool nd_is_on_its_sides(nd_lookout *l, const nd_stepper *s, double t, const double *y)
{
    return holds(s, t, y, l->trial);
}

void nd_look_around(nd_lookout *l, const nd_stepper *s)
{
    holds(s, s->t, s->y, l->start);
}

/* The cubic through both ends lies within the hull of its Bézier points. The steps follow the states; but a gap in time
 * alone needs steps that are short against its bend, and against its departure from the trapezoidal rule. */
static double strain_of(const nd_lookout *l, size_t k, double h, bool is_timed)
{
    double first = l->start.gaps[k], last = l->end.gaps[k];
    double early = h * l->start.speeds[k], late = h * l->end.speeds[k], side = first + last;
    bool turns_back = first * last > 0 && early * side < 0 && late * side > 0;
    if (turns_back && ((first + early / 3) * side < 0 || (last - late / 3) * side < 0))
        return INFINITY;
    double unresolved = fabs(late - early) + fabs(last - first - (early + late) / 2) / RESOLVED;
    return is_timed ? pow(unresolved / (fabs(first) + fabs(last) + fabs(early) + fabs(late)), 2) : 0;
}

/* The ends of a step do not show a gap that closes and opens again between them, as a periodic one may. */
static bool may_hide_flips(nd_lookout *l, const nd_stepper *s, double end)
{
    const nd_ode_system *system = s->system;
    double h = end - s->t;
    if (!system->is_clear || h <= nd_birth_step(s, 0))
        return false;
    if (system->is_clear(system->context, (double[]){s->t, end}, s->y, s->next)) {
        l->doubts = h > l->blind_step ? 0 : l->doubts;
        return false;
    }
    if (l->doubts == MOST_DOUBTS)
        return h > l->blind_step;
    l->doubts++;
    return true;
}

bool nd_look_ahead(nd_lookout *l, const nd_stepper *s, double end, double *strain)
{
    bool has_flipped = !holds(s, end, s->next, l->end);
    *strain = 0;
    for (size_t k = 0; end - s->t > nd_birth_step(s, 0) && k < s->system->surfaces; k++)
        *strain = nd_max(*strain, strain_of(l, k, end - s->t, s->system->is_timed[k]));
    if (*strain <= 1 && may_hide_flips(l, s, end))
        *strain = STRAIN_OF_DOUBT;
    return has_flipped;
}

/* The first zero of a gap between the two times: by Newton's method from the nearer end, or else along the chord. */
static double guess_flip(const nd_lookout *l, size_t surfaces, double before, double after)
{
    double earliest = INFINITY;
    for (size_t k = 0; k < surfaces; k++) {
        double first = l->start.gaps[k], last = l->end.gaps[k];
        if (first == last || !((first <= 0 && last >= 0) || (first >= 0 && last <= 0)))
            continue;
        double zero = fabs(first) < fabs(last) ? before - first / l->start.speeds[k] : after - last / l->end.speeds[k];
        earliest = nd_min(earliest,
                          zero >= before && zero <= after ? zero : before + (after - before) * first / (first - last));
    }
    return earliest;
}

static size_t nearest_surface(nd_surfaces seen, size_t surfaces, double within)
{
    size_t nearest = surfaces;
    for (size_t k = 0; k < surfaces; k++)
        if (fabs(seen.gaps[k] / seen.speeds[k]) < within)
            nearest = k, within = fabs(seen.gaps[k] / seen.speeds[k]);
    return nearest;
}

size_t nd_locate_flip(nd_lookout *l, nd_stepper *s, double *end)
{
    size_t surfaces = s->system->surfaces;
    double before = s->t, after = *end, h = after - before, resolution = RESOLUTION * nd_max(fabs(after), h);
    l->doubts = l->doubts > DOUBTS_FOR_A_FLIP ? l->doubts - DOUBTS_FOR_A_FLIP : 0;
    nd_copy(s->size, s->next, l->past);
    for (int trials = 0; after - before > 2 * resolution && trials < MOST_TRIALS; trials++) {
        double t = guess_flip(l, surfaces, before, after);
        t = isinf(t) || (trials > TRUSTED_TRIALS && trials % 2) ? before + (after - before) / 2 : t;
        t = nd_clamp(t, before + resolution, after - resolution);
        if (isinf(nd_try_step(s, t - s->t)))
            break;
        nd_surfaces seen = l->trial, *side = holds(s, t, s->next, seen) ? &l->start : &l->end;
        l->trial = *side, *side = seen;
        *(side == &l->start ? &before : &after) = t;
        if (side == &l->end)
            nd_copy(s->size, s->next, l->past);
    }
    nd_copy(s->size, l->past, s->next);
    *end = after;
    return nearest_surface(l->end, surfaces, h);
}

bool nd_leap_to_flip(nd_lookout *l, nd_stepper *s, double *end, size_t *surface)
{
    /* The leap goes beyond the zero by a last bit, times this at each trial. */
    enum { GROWTH_OF_EXCESS = 16 };
    double nearest = nd_birth_step(s, 0);
    *surface = s->system->surfaces;
    for (size_t k = 0; k < s->system->surfaces; k++) {
        double wait = -l->start.gaps[k] / l->start.speeds[k];
        if (wait >= 0 && wait < nearest)
            nearest = wait, *surface = k;
    }
    for (size_t i = 0; i < s->system->states; i++)
        if (s->y[i] != 0 && nearest * fabs(s->rates[i]) > s->system->tolerances[0] * s->peaks[i])
            return false;
    double excess = DBL_EPSILON * (nearest > 0 ? nearest : DBL_EPSILON * s->reach);
    while (*surface < s->system->surfaces && excess > 0 && excess < nd_birth_step(s, 0)) {
        nd_step(s->size, s->y, nearest + excess, s->rates, s->next);
        if (!holds(s, s->t + (nearest + excess), s->next, l->trial)) {
            *end = s->t + (nearest + excess);
            return true;
        }
        excess *= GROWTH_OF_EXCESS;
    }
    return false;
}
