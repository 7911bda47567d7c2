#include "calculus/rays.h"

#include <float.h>
#include <stdlib.h>

#include "base/scratch.h"
#include "linalg/vector.h"

enum { LAST = ND_PANEL_NODES - 1, MOST_RAYS = 4, EXTRAPOLATED_TERMS = 12 };
/* So many splits of panels next to an anchor show noise: a jump there takes fewer. */
enum { MOST_DEEP_SPLITS = 40 };
/* No round number, which would make a node of a place such as the 0 / 0 of sin(x - 1) / (x - 1). */
static const double ODD_SHARE = 0.9427;
/* In s: the first panel of a tail, and how far panels go unasked, towards an anchor and towards infinity. */
static const double FIRST_WIDTH = 4, FIRST_DEPTH = 28, FIRST_REACH = 12;
/* Near an anchor other than 0, x loses its digits. Panels go unasked to this share of it, and at most to this. */
static const double SAFE_SHARE = 1e-8, LEAST_SHARE = 64 * DBL_EPSILON;
static const double LEAST_DISTANCE = 1e-300;
/* While every sample is 0, a peak is sought out to this s, on panels this wide; within FIRST_REACH, on narrower ones.
 */
static const double HUNTING_RANGE = 100, FAR_HUNTING_WIDTH = 4, NEAR_HUNTING_WIDTH = 0.25;
/* A tail that fades more slowly than this in s may be as long as all of s. */
static const double LEAST_FADING = 1e-3, RANGE_OF_S = 1400;
/* An integral that cancels is found to the tolerance of this share of its mass; and none beyond so many last bits. */
static const double SHARE_OF_MASS = 1e-3, LAST_BITS = 200;

typedef struct {
    double anchor, reach;
} ray;

typedef struct {
    const ray *ray;
    double from, to;
    nd_panel_sum sum; /* its error is NaN until it has been sampled */
} panel;

/* What lies beyond the panels of a ray. Its distances are in |s|. */
typedef struct {
    const ray *ray;
    double sign; /* of s */
    double edge, goal, limit;
    double value, error;
    bool fades, meets_nan;
    double terms[EXTRAPOLATED_TERMS]; /* in a wary attempt: the integrals of the last panels, the latest first */
} tail;

struct nd_rays {
    nd_quadrature settings;
    double a, b;
    ray rays[MOST_RAYS];
    tail tails[2 * MOST_RAYS];
    size_t ray_count, tail_count;
    panel *panels;
    size_t count, capacity;
    size_t sampled;  /* the panel that has been asked for */
    tail *extending; /* or NULL: whose new panel that is */
    bool is_alive, is_hunting;
    /* A formula such as (1 - cos x) / x² is noise near its end. So a second attempt takes short panels,
     * and extrapolates from them as soon as it can. */
    bool is_wary, has_ended;
    int deep_splits;
    nd_fault fault;
    double outcome;
};

bool nd_is_accurate(nd_panel_sum sum, nd_quadrature settings)
{
    double size = settings.is_derivative ? sum.mass : nd_max(fabs(sum.value), SHARE_OF_MASS * sum.mass);
    size = nd_max(size, SHARE_OF_MASS * settings.mass_elsewhere);
    return sum.error <= nd_max(settings.tolerance * size, LAST_BITS * DBL_EPSILON * sum.mass) + DBL_MIN;
}

static double place_on(const ray *on, double s)
{
    return on->anchor + on->reach * exp(s);
}

static void add_tail(nd_rays *r, const ray *on, double sign, double goal, double limit)
{
    limit = nd_max(limit, 1);
    goal = nd_clamp(r->is_wary ? FIRST_WIDTH : goal, 1, limit);
    r->tails[r->tail_count++] = (tail){on, sign, .goal = goal, .limit = limit, .error = INFINITY};
}

static void add_ray(nd_rays *r, double anchor, double reach, bool is_endless)
{
    ray *on = &r->rays[r->ray_count++];
    *on = (ray){anchor, reach};
    double top = log(fabs(reach)), safe = top - log(SAFE_SHARE * fabs(anchor));
    add_tail(r, on, -1, nd_min(FIRST_DEPTH, safe), top - log(LEAST_SHARE * fabs(anchor) + LEAST_DISTANCE));
    if (is_endless)
        add_tail(r, on, 1, FIRST_REACH, -log(LEAST_DISTANCE) - top);
}

static void cover(nd_rays *r, double a, double b)
{
    if (a < 0 && b > 0) {
        cover(r, a, 0);
        cover(r, 0, b);
    } else if (isinf(b)) {
        add_ray(r, a, ODD_SHARE * nd_max(a, 1), true);
    } else if (isinf(a)) {
        add_ray(r, b, ODD_SHARE * nd_min(b, -1), true);
    } else {
        double join = a + ODD_SHARE * (b - a) / 2;
        add_ray(r, a, join - a, false);
        add_ray(r, b, join - b, false);
    }
}

nd_rays *nd_new_rays(double a, double b, nd_quadrature settings)
{
    nd_rays *r = calloc(1, sizeof *r);
    if (r) {
        r->settings = settings, r->a = a, r->b = b;
        cover(r, a, b);
    }
    return r;
}

void nd_free_rays(nd_rays *r)
{
    if (r)
        free(r->panels);
    free(r);
}

static void start_warily(nd_rays *r)
{
    r->is_wary = true;
    r->is_alive = r->is_hunting = false;
    r->count = r->ray_count = r->tail_count = 0;
    r->extending = NULL;
    cover(r, r->a, r->b);
}

/* The first fault stands, unless the second attempt succeeds. */
static void fail(nd_rays *r, nd_fault fault, double x)
{
    if (!r->fault)
        r->fault = fault, r->outcome = x;
    r->has_ended = r->is_wary || fault == ND_FAULT_GAVE_UP;
    start_warily(r);
}

static void add_panel(nd_rays *r, const ray *on, double from, double to)
{
    if (r->count == ND_MOST_PANELS)
        fail(r, ND_FAULT_TOO_MUCH_WORK, place_on(on, from));
    else if (!nd_reserve(&r->panels, &r->capacity, r->count + 1, sizeof *r->panels))
        fail(r, ND_FAULT_GAVE_UP, NAN);
    else
        r->panels[r->count++] = (panel){on, from, to, {.error = NAN}};
}

static void extend(nd_rays *r, tail *t)
{
    if (t->edge >= t->limit) {
        double end = t->sign < 0 ? t->ray->anchor : copysign(INFINITY, t->ray->reach);
        if (t->meets_nan)
            fail(r, ND_FAULT_UNDEFINED, place_on(t->ray, t->sign * t->limit));
        else
            fail(r, t->fades ? ND_FAULT_SINGULAR : ND_FAULT_DIVERGENT, end);
        return;
    }
    bool is_delicate = t->sign < 0 && t->ray->anchor != 0 && t->edge >= t->goal;
    double to = t->edge + (r->is_wary ? 1 : is_delicate ? FIRST_WIDTH / 2 : t->edge + FIRST_WIDTH);
    /* A sliver at the end could not show the power. */
    double end = t->edge < t->goal ? nd_min(t->goal, t->limit) : t->limit;
    r->extending = t;
    add_panel(r, t->ray, t->sign * t->edge, t->sign * (to + 1 > end ? end : to));
}

static void split(nd_rays *r, panel *p)
{
    double middle = (p->from + p->to) / 2, to = p->to, x = place_on(p->ray, middle);
    if (fabs(place_on(p->ray, to) - x) <= 2 * DBL_EPSILON * fabs(x) || middle == to || middle == p->from) {
        fail(r, ND_FAULT_SINGULAR, x);
        return;
    }
    p->to = middle;
    p->sum.error = NAN;
    add_panel(r, p->ray, middle, to);
}

/* False once there is nowhere left to look. */
static bool hunt(nd_rays *r)
{
    for (tail *t = r->tails; t < r->tails + r->tail_count; t++)
        if (t->edge < nd_min(HUNTING_RANGE, t->limit)) {
            t->goal = nd_min(HUNTING_RANGE, t->limit);
            return true;
        }
    panel *widest = NULL;
    double most = 1;
    for (panel *p = r->panels; p < r->panels + r->count; p++) {
        double allowed = fabs(p->from) < FIRST_REACH ? NEAR_HUNTING_WIDTH : FAR_HUNTING_WIDTH;
        if (fabs(p->to - p->from) > most * allowed)
            widest = p, most = fabs(p->to - p->from) / allowed;
    }
    if (widest)
        split(r, widest);
    return widest;
}

/* Ends, or marks what to sample next. */
static void refine(nd_rays *r)
{
    nd_panel_sum total = {0};
    panel *worst = r->panels;
    tail *worst_tail = r->tails;
    for (tail *t = r->tails; t < r->tails + r->tail_count; t++) {
        if (t->edge < nd_min(t->goal, t->limit)) {
            extend(r, t);
            return;
        }
        total.value += t->value, total.error += t->error, total.mass += fabs(t->value);
        worst_tail = t->error > worst_tail->error ? t : worst_tail;
    }
    for (panel *p = r->panels; p < r->panels + r->count; p++) {
        total.value += p->sum.value, total.error += p->sum.error, total.mass += p->sum.mass;
        worst = p->sum.error > worst->sum.error ? p : worst;
    }
    /* A hunt goes on after its first find, which may be one of a pair. */
    r->is_hunting |= !r->is_alive;
    if (r->is_hunting && (r->is_hunting = hunt(r)))
        return;
    if (isfinite(total.mass) && nd_is_accurate(total, r->settings))
        r->has_ended = true, r->fault = ND_FAULT_NONE, r->outcome = total.value;
    else if (r->count == 0 || worst->sum.error <= worst_tail->error)
        extend(r, worst_tail);
    else if (!r->is_wary && worst->to < -FIRST_REACH && ++r->deep_splits > MOST_DEEP_SPLITS)
        start_warily(r);
    else
        split(r, worst);
}

static double s_of_node(const panel *p, int j)
{
    return p->from + (p->to - p->from) * nd_panel_nodes()[j];
}

bool nd_plan_samples(nd_rays *r, double x[ND_PANEL_NODES])
{
    for (; !r->has_ended; refine(r))
        for (r->sampled = r->count; r->sampled-- > 0;) {
            const panel *p = &r->panels[r->sampled];
            if (!isnan(p->sum.error))
                continue;
            for (int j = 0; j <= LAST; j++)
                x[j] = place_on(p->ray, s_of_node(p, j));
            return true;
        }
    return false;
}

/* The rate at which g fades with |s|, between two samples at these distances from the anchor. */
static double fading(const double *g, const double *distance, int inner, int outer)
{
    return log(g[inner] / g[outer]) / fabs(log(distance[inner] / distance[outer]));
}

/* If g fades at the rate r, the tail is g / r. If r drifts, that is wrong by about g r' / r³. */
static void estimate_tail(tail *t, const panel *p, const double *g, const double *distance)
{
    enum { NEAR = LAST - 4, FAR = LAST - 8 };
    double rate = fading(g, distance, NEAR, LAST), drift = fabs(fading(g, distance, FAR, NEAR) - rate);
    double spacing = fabs(s_of_node(p, FAR) - p->to) / 2;
    t->edge = fabs(p->to);
    t->fades = rate > LEAST_FADING && isfinite(drift);
    t->value = t->fades ? g[LAST] / rate : 0;
    t->error = t->fades ? fabs(t->value) * drift / rate * nd_max(1, 2 / (rate * spacing))
                        : RANGE_OF_S * nd_max_abs(LAST - NEAR + 1, g + NEAR);
}

/* What a series goes on to add after these terms, by Wynn's epsilon algorithm. That is exact for a sum of powers. */
static double remainder_of(const double *terms, int count)
{
    double before[EXTRAPOLATED_TERMS + 1] = {0}, column[EXTRAPOLATED_TERMS + 1] = {0}, remainder = 0;
    for (int k = 0; k < count; k++)
        column[k + 1] = column[k] - terms[k];
    for (int depth = 1; depth <= count; depth++) {
        for (int k = 0; k <= count - depth; k++) {
            double next = before[k + 1] + 1 / (column[k] - column[k + 1]);
            before[k] = column[k], column[k] = next;
        }
        before[count - depth + 1] = column[count - depth + 1];
        remainder = depth % 2 == 0 && isfinite(column[0]) ? column[0] : remainder;
    }
    return remainder;
}

/* The error is how far the limit has moved with each of the last two terms. */
static void extrapolate_tail(tail *t, const panel *p)
{
    double *terms = t->terms;
    memmove(terms + 1, terms, (EXTRAPOLATED_TERMS - 1) * sizeof *terms);
    terms[0] = p->sum.value;
    t->edge = fabs(p->to);
    int count = 1;
    while (count < EXTRAPOLATED_TERMS && log(terms[count] / terms[count - 1]) > LEAST_FADING)
        count++;
    t->fades = count >= 4 && terms[0] != 0;
    t->value = t->fades ? remainder_of(terms, count) : 0;
    t->error = t->fades ? fabs(remainder_of(terms + 1, count - 1) - terms[0] - t->value) +
                              fabs(remainder_of(terms + 2, count - 2) - terms[1] - terms[0] - t->value)
                        : RANGE_OF_S * p->sum.mass;
}

/* Rounding has moved each x off its node. Near a singular anchor that matters, and the local power undoes it. */
static void move_to_nodes(const panel *p, const double *distance, const double *g, double *moved)
{
    static const double NEGLIGIBLE_SHIFT = 1e-13, LARGEST_POWER = 4;
    for (int j = 0; j <= LAST; j++) {
        double shift = fabs(p->ray->reach) * exp(s_of_node(p, j)) / distance[j];
        int other = j < LAST ? j + 1 : j - 1;
        double power =
            fabs(shift - 1) > NEGLIGIBLE_SHIFT ? log(g[other] / g[j]) / log(distance[other] / distance[j]) : 0;
        moved[j] = g[j] * (power == 0 ? 1 : fabs(power) < LARGEST_POWER ? pow(shift, power) : shift);
    }
}

/* Far out, a formula may overflow, as exp(x) / (1 + exp(x))² does. The tail then starts before that. */
static void meet_nan(nd_rays *r, int node, double x)
{
    tail *t = r->extending;
    double last_good = node > 1 ? fabs(s_of_node(&r->panels[r->sampled], node - 1)) : 0;
    if (!t || (t->edge == 0 && node <= 1)) {
        fail(r, ND_FAULT_UNDEFINED, x);
        return;
    }
    t->limit = nd_max(t->edge, last_good);
    t->meets_nan = true;
    r->extending = NULL;
    r->count--;
}

void nd_take_samples(nd_rays *r, const double x[ND_PANEL_NODES], const double f[ND_PANEL_NODES], bool is_alive)
{
    panel *p = &r->panels[r->sampled];
    double distance[ND_PANEL_NODES], g[ND_PANEL_NODES], moved[ND_PANEL_NODES];
    for (int j = 0; j <= LAST; j++) {
        distance[j] = fabs(x[j] - p->ray->anchor);
        g[j] = f[j] * distance[j];
        if (!(fabs(g[j]) < DBL_MAX / RANGE_OF_S / ND_MOST_PANELS)) {
            meet_nan(r, j, x[j]);
            return;
        }
    }
    r->is_alive |= is_alive;
    if (p->ray->anchor != 0)
        move_to_nodes(p, distance, g, moved);
    p->sum = nd_sum_panel(p->ray->anchor != 0 ? moved : g, fabs(p->to - p->from));
    if (isnan(p->sum.error))
        fail(r, ND_FAULT_SINGULAR, p->ray->anchor);
    else if (r->extending && r->is_wary)
        extrapolate_tail(r->extending, p);
    else if (r->extending)
        estimate_tail(r->extending, p, g, distance);
    r->extending = NULL;
}

nd_fault nd_rays_outcome(const nd_rays *r, double *value)
{
    *value = r->outcome;
    return r->fault;
}
