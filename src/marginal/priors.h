/* priors.h: which random effects have a density of their own, as far as a graph shows it.
 *
 * The terms of a density take each effect once, while those of the data repeat it over rows. An effect that reaches the
 * value only by being repeated therefore has a flat prior, unless several indices pick it, as they do for neighbours.
 */
#ifndef ND_PRIORS_H
#define ND_PRIORS_H

#include "marginal/joint.h"

typedef enum {
    ND_FLAT_COEFFICIENT, /* it multiplies a column, or is added to one */
    ND_FLAT_BY_GROUP,    /* it is picked by the codes of a factor */
    ND_OWN_DENSITY
} nd_prior;

/* Gives an nd_prior for each effect. */
void nd_find_priors(nd_joint *joint, double *priors);

#endif
