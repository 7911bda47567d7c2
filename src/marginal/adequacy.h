/* adequacy.h: how far the effects' conditional density is from the normal that Laplace's approximation takes it for.
 * Both of these begin at a mode, and leave it. */
#ifndef ND_ADEQUACY_H
#define ND_ADEQUACY_H

#include "marginal/laplace.h"

/* The next term of Laplace's series, to be added to M (Shun and McCullagh 1995). It is a smooth function of θ, and
 * exactly 0 where H does not change with the effects. */
double nd_next_term(nd_laplace *laplace);

/* Searches from other starts. Where it finds another mode that matters, it flags the effects that differ, leaves the
 * mode's effects there, and returns by how much the joint is lower. Otherwise NaN. */
double nd_find_rival_mode(nd_laplace *laplace, double *flags);

#endif
