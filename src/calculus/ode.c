/* Chooses the steps, and the method: GSL's explicit one of order 8 (Prince and Dormand), or Radau's.
 *
 * Each stretch to the next output is cut into equal steps. So nothing is interpolated, and the steps stay as they are
 * under a small change of the parameters, which leaves the solution a smooth function of those. */
#include <float.h>
#include <stdlib.h>

#include "base/halt.h"
#include "calculus/switches.h"
#include "linalg/vector.h"

/* The next step, over the one that would just pass; and the limits of its change. */
static const double SAFETY = 0.85, MOST_GROWTH = 4, MOST_SHRINKING = 0.05, AFTER_FAILURE = 0.3;
/* Steps are stretched to leave out a last piece of this share. */
static const double STRETCH = 0.25;
/* The first step changes no state by more than this share. */
static const double FIRST_CHANGE = 0.2;
/* A system at rest would otherwise leap over whatever comes to disturb it. Rates whose switches are not known get far
 * more. Neither is a round number, so that steps do not keep time with a period. */
static const double LEAST_STEPS = 10.137, LEAST_BLIND_STEPS = 253.7;
/* The first step is shortened as if there were so much more of one to take. */
static const double ODD_PIECE = 0.618;
/* Accuracy alone keeps an explicit step to about 0.6 over the fastest rate. Beyond this, stiffness is what limits it.
 */
static const double STIFF = 1.2;
/* Steps before the method is reconsidered, and those that must remain for an implicit one to pay. */
enum { FIRST_PATIENCE = 12, STEPS_WORTH_SAVING = 60 };
enum { STEPS_BETWEEN_CHECKS = 8, MOST_FLIPS_AT_ONCE = 100 };
/* A step of so few last bits of the time has made no progress. */
static const double VANISHED = 8 * DBL_EPSILON;

typedef struct {
    nd_stepper s;
    nd_lookout lookout;
    const nd_ode_course *course;
    double finish, longest, h;
    size_t steps, flips_at_once;
    size_t patience, waited;
    bool has_just_flipped;
    double *negligible;
} solver;

static nd_fault restart(solver *o)
{
    nd_stepper *s = &o->s;
    nd_arrive(s);
    if (!nd_all_finite(s->size, s->y) || !nd_all_finite(s->size, s->rates))
        return ND_FAULT_UNDEFINED;
    nd_measure_rate_noise(s);
    nd_look_around(&o->lookout, s);
    if (s->radau)
        nd_radau_moved(s->radau, false);
    return ND_FAULT_NONE;
}

static void choose_first_step(solver *o)
{
    const nd_stepper *s = &o->s;
    double h = o->h;
    for (size_t i = 0; i < s->system->states; i++)
        if (s->y[i] != 0)
            h = nd_min(h, FIRST_CHANGE * s->peaks[i] / fabs(s->rates[i]));
    o->h = nd_max(h, nd_max(DBL_EPSILON * o->h, ND_BARELY_MOVED * fabs(s->t)));
}

static nd_fault reconsider_method(solver *o, double h)
{
    nd_stepper *s = &o->s;
    if (++o->waited < o->patience)
        return ND_FAULT_NONE;
    o->waited = 0;
    bool is_stiff = h * nd_fastest_rate(s) > STIFF;
    if (is_stiff == s->is_implicit || (is_stiff && o->finish - s->t < STEPS_WORTH_SAVING * h))
        return ND_FAULT_NONE;
    s->radau = s->radau ? s->radau : nd_new_radau(s);
    if (!s->radau)
        return ND_FAULT_GAVE_UP;
    nd_radau_moved(s->radau, false);
    s->is_implicit = is_stiff;
    o->patience += is_stiff ? FIRST_PATIENCE : 0;
    return ND_FAULT_NONE;
}

/* Rounding blurs the side that a flip's own point is on. So the step after one is shown from within. */
static nd_fault show_step(solver *o, double h)
{
    /* Of what a step may be wrong by; and over the rounding of a rate. */
    static const double SHARE_OF_TOLERANCE = 0.1, TIMES_THE_NOISE = 1e3;
    nd_stepper *s = &o->s;
    const nd_ode_system *system = s->system;
    if (!o->course->visit)
        return ND_FAULT_NONE;
    nd_ode_step shown = {o->steps, o->has_just_flipped, s->t, s->y, s->rates, o->negligible};
    if (o->has_just_flipped) {
        double *y = s->work, *rates = s->work + s->size;
        for (size_t k = 0; k < s->size; k++)
            y[k] = (s->y[k] + s->next[k]) / 2;
        shown.t += h / 2, shown.y = y, shown.rates = rates;
        if (h <= nd_birth_step(s, 0) || !nd_is_on_its_sides(&o->lookout, s, shown.t, y))
            return ND_FAULT_NONE;
        system->rates(system->context, shown.t, y, rates);
    }
    for (size_t i = 0; i < system->states; i++)
        o->negligible[i] = SHARE_OF_TOLERANCE * system->tolerances[0] * (s->sizes[i] / h + fabs(shown.rates[i])) +
                           TIMES_THE_NOISE * s->noise[i];
    return o->course->visit(o->course->context, &shown);
}

/* To `end`, where the states are `next`. The old sides are last asked at the stepper's own point. */
static nd_fault flip(solver *o, double start, double end, size_t surface)
{
    nd_stepper *s = &o->s;
    o->flips_at_once = end - start <= nd_birth_step(s, 0) ? o->flips_at_once + 1 : 0;
    if (o->flips_at_once > MOST_FLIPS_AT_ONCE + s->system->surfaces)
        return ND_FAULT_CHATTER;
    nd_fault fault = s->system->cross(s->system->context, s->t, s->y, (nd_crossing){surface, end, s->next});
    s->t = end;
    o->has_just_flipped = true;
    return fault ? fault : restart(o);
}

/* A step to `end` has passed a flip. */
static nd_fault cut_back(solver *o, double end)
{
    nd_stepper *s = &o->s;
    double start = s->t;
    size_t surface = nd_locate_flip(&o->lookout, s, &end);
    nd_fault fault = show_step(o, end - start);
    s->t = end;
    nd_copy(s->size, s->next, s->y);
    return fault ? fault : flip(o, start, end, surface);
}

static nd_fault accept(solver *o, double end, bool is_stop)
{
    nd_stepper *s = &o->s;
    double h = end - s->t;
    nd_fault fault = show_step(o, h);
    if (fault)
        return fault;
    o->has_just_flipped &= h <= nd_birth_step(s, 0);
    s->t = end;
    nd_copy(s->size, s->next, s->y);
    nd_arrive(s);
    nd_surfaces seen = o->lookout.end;
    o->lookout.end = o->lookout.start, o->lookout.start = seen;
    if (s->is_implicit)
        nd_radau_moved(s->radau, true);
    /* Where one explicit step reaches each output, nothing can be gained. */
    return is_stop && !s->is_implicit ? ND_FAULT_NONE : reconsider_method(o, h);
}

/* One step towards a stop, after as many trials as it takes. */
static nd_fault step(solver *o, double stop)
{
    nd_stepper *s = &o->s;
    double way = stop - s->t, growth = MOST_GROWTH;
    s->reach = nd_min(way, o->longest);
    for (int trials = 0;; trials++, growth = 1) {
        double pieces = ceil(nd_max(way / o->h - (trials == 0 ? STRETCH : 0), way / o->longest) * (1 - VANISHED));
        /* Equal pieces of a round way are round again, so the first of all is uneven. */
        pieces += o->steps == 0 && pieces > 1 ? ODD_PIECE : 0;
        double end = pieces > 1 ? s->t + way / pieces : stop, h = end - s->t;
        size_t surface;
        if (o->h < nd_birth_step(s, 0) && nd_leap_to_flip(&o->lookout, s, &end, &surface))
            return flip(o, s->t, nd_min(end, stop), surface);
        if (pieces > 1 && !(h > VANISHED * fabs(s->t) + DBL_MIN))
            return nd_all_finite(s->size, s->next) ? ND_FAULT_SINGULAR : ND_FAULT_UNDEFINED;
        if (trials == 1 || (trials == 0 && o->steps % STEPS_BETWEEN_CHECKS == STEPS_BETWEEN_CHECKS - 1)) {
            if (nd_must_halt())
                return ND_FAULT_GAVE_UP;
            nd_measure_rate_noise(s);
        }
        double error = nd_try_step(s, h), strain = 0;
        bool has_flipped = error <= 1 && nd_look_ahead(&o->lookout, s, end, &strain);
        error = nd_max(error, strain);
        if (isinf(error)) {
            o->h = AFTER_FAILURE * h;
            continue;
        }
        double factor = nd_clamp(SAFETY * pow(error, -1 / nd_error_order(s)), MOST_SHRINKING, growth);
        o->h = factor >= growth ? nd_max(o->h, factor * h) : factor * h;
        if (error > 1) {
            /* An error that will not fall is that of a birth or a jump. */
            o->h = trials > 1 ? nd_min(o->h, AFTER_FAILURE * h) : o->h;
            continue;
        }
        return has_flipped ? cut_back(o, end) : accept(o, end, pieces <= 1);
    }
}

static nd_fault advance(solver *o, double stop)
{
    const nd_ode_course *course = o->course;
    nd_fault fault = ND_FAULT_NONE;
    for (; !fault && o->s.t < stop; o->steps++)
        fault = o->steps < course->most_steps + course->time_count + course->event_count ? step(o, stop)
                                                                                         : ND_FAULT_TOO_MUCH_WORK;
    return fault;
}

/* An event, or from `event_count` on, an output. */
typedef struct {
    double t;
    size_t index;
} stop;

static int compare_stops(const void *left, const void *right)
{
    const stop *a = left, *b = right;
    return a->t != b->t ? (a->t > b->t) - (a->t < b->t) : (a->index > b->index) - (a->index < b->index);
}

/* Those up to the last output, in order. False where a time is no time. */
static bool list_stops(const nd_ode_course *course, stop *stops, size_t *count)
{
    *count = course->event_count + course->time_count;
    bool is_sorted = true;
    for (size_t k = 0; k < *count; k++) {
        bool is_event = k < course->event_count;
        stops[k] = (stop){is_event ? course->event_times[k] : course->times[k - course->event_count], k};
        if (!(stops[k].t >= course->start) || (!is_event && isinf(stops[k].t - course->start)))
            return false;
        is_sorted &= k == 0 || stops[k - 1].t <= stops[k].t;
    }
    if (!is_sorted)
        qsort(stops, *count, sizeof *stops, compare_stops);
    while (*count > 0 && stops[*count - 1].index < course->event_count)
        --*count;
    return true;
}

static nd_fault follow(solver *o, const stop *stops, size_t count)
{
    const nd_ode_course *course = o->course;
    nd_stepper *s = &o->s;
    o->finish = count > 0 ? stops[count - 1].t : s->t;
    double least_steps = s->system->watch ? LEAST_STEPS : LEAST_BLIND_STEPS;
    o->longest = course->longest_step > 0 ? course->longest_step : (o->finish - s->t) / least_steps;
    o->h = o->longest;
    o->lookout.blind_step = (o->finish - s->t) / LEAST_BLIND_STEPS;
    nd_fault fault = course->begin(course->context, s->t, s->y);
    bool has_jumped = true;
    for (const stop *next = stops; !fault && next < stops + count; next++) {
        if (has_jumped && next->t > s->t) {
            fault = restart(o);
            choose_first_step(o);
            has_jumped = false;
        }
        if (fault || (fault = advance(o, next->t)))
            break;
        has_jumped |= next->index < course->event_count;
        fault = next->index < course->event_count
                    ? course->change(course->context, next->index, s->t, s->y)
                    : course->output(course->context, next->index - course->event_count, s->t, s->y);
    }
    return fault;
}

nd_ode_end nd_solve_ode(const nd_ode_system *system, const nd_ode_course *course, double *y)
{
    solver o = {.course = course, .patience = FIRST_PATIENCE};
    nd_stepper *s = &o.s;
    nd_open_stepper(s, system, y);
    s->t = course->start;
    o.lookout = nd_new_lookout(s);
    o.negligible = nd_scratch_doubles(&s->scratch, system->states);
    stop *stops = nd_scratch_take(&s->scratch, course->event_count + course->time_count, sizeof *stops);
    size_t count;
    nd_fault fault = s->scratch.failed                   ? ND_FAULT_GAVE_UP
                     : list_stops(course, stops, &count) ? follow(&o, stops, count)
                                                         : ND_FAULT_UNDEFINED;
    nd_ode_end end = {fault, s->t};
    nd_close_stepper(s);
    return end;
}
