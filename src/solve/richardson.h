/* richardson.h: differences of a sampled output along a line, and their extrapolation to a step of zero. */
#ifndef ND_RICHARDSON_H
#define ND_RICHARDSON_H

#include "solve/sampler.h"

/* x + t × step, where the step moves one variable, two, or with a `direction` all. */
typedef struct {
    size_t variable[2];
    double step[2]; /* the second is 0 along an axis */
    const double *direction;
    bool central; /* sampled at ±t, and otherwise at t and 2t */
} nd_line;

/* A step that x can take exactly. */
static inline double nd_exact_step(double x, double step)
{
    return (x + step) - x;
}

/* Leaves the first difference in `near` and the second in `far`, each per step of t and exact for a parabola.
 * False where a sample is not finite. */
bool nd_difference(const nd_sampler *sampler, nd_line line, double t);

/* Ridders' method: the derivative in t of the given order (1 or 2), from ever shorter steps, until `noise` outweighs
 * the gain. Returns the estimated error, and leaves `best` alone where that is infinite. */
double nd_extrapolate(const nd_sampler *sampler, double noise, nd_line line, int order, double *best);

#endif
