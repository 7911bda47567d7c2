#include "solve/slope_check.h"

#include <float.h>

#include "solve/richardson.h"

/* Each step is a tenth of the last; five reach from well above an inner solver's tolerance to near rounding. */
enum { STEPS = 5 };
static const double SHORTENING = 0.1;
/* Relative errors that no figure would show: a standard error takes half that of a curvature. */
static const double SLOPE_TOLERANCE = 1e-5, CURVATURE_TOLERANCE = 1e-3;
/* A claim is refuted by a gap of this many times what the differences leave in doubt. */
static const double CERTAINTY = 8;
/* The least rounding error of a difference, in last bits of the output. */
static const double ROUNDING_BITS = 64;

typedef enum { OPEN, CONFIRMED, REFUTED } finding;

/* `last` is the estimate on the step before, or NaN. */
static finding compare(double claimed, double seen, double last, double doubt, double tolerance)
{
    double gap = fabs(claimed - seen);
    if (!(gap > tolerance))
        return CONFIRMED;
    /* Steps that span a whole feature agree on no number, however far they are from the claim. */
    doubt += fabs(seen - last);
    return CERTAINTY * doubt < nd_min(gap, fabs(seen)) || (seen == 0 && last == 0 && CERTAINTY * doubt < gap) ? REFUTED
                                                                                                              : OPEN;
}

typedef struct {
    double slope, curvature; /* on the step before */
    bool slope_confirmed, curvature_confirmed;
} entry;

static bool refutes_entry(entry *e, const nd_sampler *s, size_t k, double t, nd_claim claim)
{
    double slope = s->near[k] / t, curvature = s->far[k] / (t * t);
    double rounding = ROUNDING_BITS * DBL_EPSILON * fabs(s->base[k]) / t;
    /* The slopes on the two sides differ by this, which at a kink does not shrink. */
    double spread = fabs(curvature) * t;
    finding of_slope = compare(claim.slopes[k], slope, e->slope, spread + rounding,
                               SLOPE_TOLERANCE * (fabs(slope) + fabs(curvature)) + rounding);
    finding of_curvature = claim.curvatures
                               ? compare(claim.curvatures[k], curvature, e->curvature, rounding / t,
                                         (CURVATURE_TOLERANCE + claim.slack) * fabs(curvature) + rounding / t)
                               : CONFIRMED;
    bool refuted = (of_slope == REFUTED && !e->slope_confirmed) || (of_curvature == REFUTED && !e->curvature_confirmed);
    *e = (entry){slope, curvature, e->slope_confirmed || of_slope == CONFIRMED,
                 e->curvature_confirmed || of_curvature == CONFIRMED};
    return refuted;
}

bool nd_differences_refute(nd_sampler *s, const double *step, nd_claim claim)
{
    const nd_problem *problem = s->f.problem;
    entry *entries = nd_scratch_take(&s->scratch, s->size, sizeof *entries);
    if (!nd_have_memory(s->f.budget, &s->scratch))
        return false;
    for (size_t k = 0; k < s->size; k++)
        entries[k] = (entry){.slope = NAN, .curvature = NAN};
    bool open = true;
    double t = 1;
    for (int tries = 0; tries < STEPS && open; tries++) {
        nd_line line = {.direction = step, .central = true};
        for (size_t i = 0; i < problem->n; i++)
            line.central &= step[i] == 0 || !nd_blocked(problem, i, s->x[i], -step[i], t * fabs(step[i]));
        if (nd_difference(s, line, t)) {
            open = false;
            for (size_t k = 0; k < s->size; k++) {
                if (refutes_entry(&entries[k], s, k, t, claim))
                    return true;
                open |= !entries[k].slope_confirmed || !entries[k].curvature_confirmed;
            }
        }
        t *= SHORTENING;
    }
    return false;
}
