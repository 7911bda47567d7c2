/* A bound holds a variable on the word of its slope, which near the edge of a domain can be all rounding. So the values
 * must confirm it. */
#include "verdict/tests.h"
#include "verdict/walk.h"

/* The move inwards is one that the slope says will raise f by this many signals. */
static const double RISE = 100;
/* Held variables are tried in up to this many groups, so that one seldom hides behind the others. */
enum { MOST_GROUPS = 16 };

static bool is_held(const nd_inquiry *q, size_t i)
{
    return !q->free[i] && nd_lower_of(q->problem, i) < nd_upper_of(q->problem, i);
}

/* Sets the move inwards for one group, and returns the rise that the slopes promise. */
static double move_inwards(nd_inquiry *q, size_t group, double *step)
{
    double promised = 0;
    for (size_t i = 0, held = 0; i < q->n; i++) {
        step[i] = 0;
        if (!is_held(q, i) || held++ % MOST_GROUPS != group)
            continue;
        double slope = q->point->gradient[i], room = nd_upper_of(q->problem, i) - nd_lower_of(q->problem, i);
        double longest = ND_WIDE * nd_min(nd_scale_of(q->problem, i, q->point->x[i]), room);
        step[i] = copysign(nd_min(RISE * nd_signal(q) / fabs(slope), longest), slope);
        promised += slope * step[i];
    }
    return promised;
}

nd_status nd_confirm_bounds(nd_inquiry *q)
{
    nd_scratch scratch = {0};
    double *step = nd_scratch_doubles(&scratch, q->n);
    nd_status fall = nd_have_memory(q->f->budget, &scratch) ? ND_RUNNING : ND_NO_MEMORY;
    for (size_t group = 0; group < MOST_GROUPS && !fall; group++) {
        double promised = move_inwards(q, group, step);
        if (promised == 0)
            break;
        double rise = nd_try_value(q, 1, step) - q->point->value;
        if ((rise > promised / 2 && rise > nd_signal(q)) || !nd_normalise(q, step))
            continue;
        nd_route inwards = {.direction = step, .driver = ND_NO_DRIVER, .only_for_falls = true};
        nd_walk walk = nd_walk_along(q, inwards, 1);
        fall = walk.end == ND_FALLS ? ND_SLOPING : ND_RUNNING;
        /* Where the slope was false, the variable is known no better than the stretch that noise hides. */
        for (size_t i = 0; i < q->n && promised > RISE / 2 * nd_signal(q); i++) {
            double error = walk.reach * fabs(step[i]) / nd_size_for_errors(q, i);
            q->verdict->marks[i] |= error > q->problem->tolerance ? ND_VAGUE : 0;
            q->verdict->accuracy = nd_max(q->verdict->accuracy, error);
        }
    }
    nd_scratch_free(&scratch);
    return fall ? fall : ND_CONVERGED;
}
