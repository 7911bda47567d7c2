#include "verdict/edge.h"

#include <float.h>

/* Enough to come down from a first probe to the noise. */
enum { MOST_NEARER_PROBES = 12 };
/* An edge is located to this share of the stretch; and then, since any edge looks sharp from afar, to where the rise
 * is this many signals. */
static const double EDGE_PRECISION = 1e-4, EDGE_SIGNALS = 64;
/* From a kink the rise grows by this near the edge, and twice the distance then multiplies it by at most the second (a
 * cubic by 8). */
static const double WELL_RISEN = 1e3, SHARP_DOUBLING = 16;
/* A jump below this share of the rise further out is a step of rounding. */
static const double LEAST_JUMP = 1e-10;
/* Twice the distance multiplies the rise by 2 for a line, and by 4 for a parabola. */
static const double LEAST_DOUBLING = 1.5, BEYOND_A_PARABOLA = 6;
/* A first rise of this share of the value is suspect; a logarithm then less than doubles it over the second. */
static const double STEEP_SHARE = 1e-4, SPIKE_DISTANCE = 100;

static nd_walk ends_gently(const nd_walker *w, double to, double rise)
{
    const nd_inquiry *q = w->inquiry;
    double multiple = fabs(to - w->origin) / (w->driver == ND_NO_DRIVER ? 1 : q->scale[w->driver]);
    return (nd_walk){ND_GENTLE, .reach = w->reach, .curvature = 2 * rise / (multiple * multiple)};
}

nd_walk nd_judge_first_rise(nd_walker *w, double to, double rise)
{
    /* Beside a kink, a probe can be long enough to step over a visible fall. */
    double nearer = to, its_rise = rise;
    for (int k = 0; w->inquiry->at_kink && k < MOST_NEARER_PROBES && its_rise > w->signal; k++)
        if ((its_rise = nd_rise_at(w, nearer = w->origin + (nearer - w->origin) / ND_GROWTH)) < -2 * w->signal)
            return nd_follow_fall(w, nearer);
    double further = nd_clamp_coordinate(w, w->origin + SPIKE_DISTANCE * (to - w->origin));
    bool suspect = !w->route.only_for_falls && isfinite(rise) && rise > STEEP_SHARE * w->inquiry->height &&
                   fabs(further - w->origin) > SPIKE_DISTANCE / 2 * fabs(to - w->origin);
    return suspect && nd_rise_at(w, further) < 2 * rise ? nd_walk_ends(w, ND_SPIKE) : ends_gently(w, to, rise);
}

nd_walk nd_judge_growth(nd_walker *w, double to, double rise)
{
    double twice = nd_rise_at(w, nd_clamp_coordinate(w, 2 * to - w->origin)), doubling = twice / rise;
    nd_walk walk = doubling > LEAST_DOUBLING && doubling <= ND_GENTLE_DOUBLING ? ends_gently(w, to, rise)
                                                                               : nd_walk_ends(w, ND_CREEPS);
    /* The first rise is too near the noise to tell orders apart by itself. */
    walk.higher_order = walk.end == ND_GENTLE && doubling > BEYOND_A_PARABOLA && !w->route.only_for_falls &&
                        nd_rise_at(w, nd_clamp_coordinate(w, 4 * to - 3 * w->origin)) > BEYOND_A_PARABOLA * twice;
    return walk;
}

static bool follower_has_met_bound(const nd_walker *w)
{
    const nd_inquiry *q = w->inquiry;
    for (size_t i = 0; w->relaxes && i < q->n; i++) {
        double x = w->at.x[i];
        if (w->relaxer.relaxed[i] && x != q->point->x[i] &&
            (x == nd_lower_of(q->problem, i) || x == nd_upper_of(q->problem, i)))
            return true;
    }
    return false;
}

double nd_span_of(const nd_walker *w)
{
    double travel = fabs(w->here - w->origin);
    return nd_max(nd_nears_zero(w) ? nd_min(travel, fabs(w->here)) : travel, w->probe * EDGE_PRECISION);
}

static double greatest_signal(const nd_walker *w)
{
    return nd_max(w->first_signal, w->last_signal);
}

bool nd_is_near_edge(const nd_walker *w, double to)
{
    return fabs(to - w->here) <= EDGE_PRECISION * nd_span_of(w);
}

static bool is_at_edge(const nd_walker *w, double to, double rise)
{
    return nd_is_near_edge(w, to) &&
           (rise <= EDGE_SIGNALS * greatest_signal(w) || isinf(rise) || w->inquiry->smoothed ||
            fabs(to - w->here) <= 4 * DBL_EPSILON * nd_max(fabs(w->here), nd_span_of(w)));
}

static double rise_beyond(nd_walker *w, double distance)
{
    return nd_rise_at(w, nd_clamp_coordinate(w, w->here + w->sign * distance));
}

static bool rises_from_a_kink(nd_walker *w, double distance, double rise)
{
    double well_risen = WELL_RISEN * nd_max(rise, greatest_signal(w));
    while (rise < well_risen && distance < ND_NEAR_EDGE * nd_span_of(w))
        rise = rise_beyond(w, distance *= 2);
    double further = rise_beyond(w, 2 * distance);
    return rise >= well_risen && further > LEAST_DOUBLING * rise && further <= SHARP_DOUBLING * rise;
}

/* The edge is known ten times more finely than this look beyond it, so a kink's rise would grow tenfold. */
static nd_walk ends_abruptly(nd_walker *w, double rise)
{
    nd_walk walk = nd_walk_ends(w, ND_SHARP);
    walk.jumps = rise_beyond(w, 10 * EDGE_PRECISION * nd_span_of(w)) < LEAST_DOUBLING * rise;
    return walk;
}

/* The last level point is at the edge, and `at` has risen just beyond it. */
static nd_walk judge_edge(nd_walker *w, double to, double rise)
{
    if (isinf(rise))
        return nd_walk_ends(w, w->reach > ND_WIDE ? ND_ENDLESS : ND_SHARP);
    /* Smoothing has rounded every kink off, so there only the view from afar counts. */
    if (w->inquiry->smoothed && rise_beyond(w, 10 * EDGE_PRECISION * nd_span_of(w)) > WELL_RISEN * w->last_signal)
        return ends_abruptly(w, rise);
    if (rise > EDGE_SIGNALS * greatest_signal(w)) {
        double size = w->driver == ND_NO_DRIVER ? 1 : nd_size_on_walk(w, w->driver);
        return rise > LEAST_JUMP * rise_beyond(w, nd_max(nd_span_of(w), size)) ? ends_abruptly(w, rise)
                                                                               : nd_walk_ends(w, ND_CREEPS);
    }
    nd_walk walk = nd_judge_growth(w, to, rise);
    if (walk.end == ND_GENTLE)
        return walk;
    return nd_walk_ends(
        w, rises_from_a_kink(w, nd_max(fabs(to - w->here), DBL_EPSILON * nd_span_of(w)), rise) ? ND_SHARP : ND_CREEPS);
}

nd_walk nd_find_edge(nd_walker *w, double beyond, double rise)
{
    bool meets_bound = follower_has_met_bound(w);
    while (!meets_bound && !is_at_edge(w, beyond, rise) && !nd_stopped(w->inquiry->f)) {
        bool by_factor = w->geometric && beyond / w->here > 0;
        double to = by_factor ? copysign(sqrt(fabs(beyond)) * sqrt(fabs(w->here)), beyond) : beyond / 2 + w->here / 2;
        if (!(w->sign * w->here < w->sign * to && w->sign * to < w->sign * beyond))
            break;
        double its_rise;
        nd_comparison found = nd_step_to(w, to, &its_rise);
        if (found == ND_IS_LOWER || found == ND_IS_BLURRED)
            return found == ND_IS_LOWER ? nd_follow_fall(w, to) : nd_walk_ends(w, ND_ENDLESS);
        beyond = found == ND_IS_LEVEL ? beyond : to;
        rise = found == ND_IS_LEVEL ? rise : its_rise;
    }
    return meets_bound ? nd_walk_ends(w, ND_AT_BOUND) : judge_edge(w, beyond, rise);
}
