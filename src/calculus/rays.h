/* rays.h: one adaptive integral, as a machine that asks for a panel of samples at a time.
 *
 * The range is cut into rays, x = anchor + reach e^s, from each finite limit and from 0. In s, a singular end or an
 * infinite one is a tail that fades exponentially, and a feature has the same width in any units. Panels cover a
 * stretch of s, and the power law through the outermost samples gives the rest. */
#ifndef ND_RAYS_H
#define ND_RAYS_H

#include "calculus/panel.h"
#include "calculus/rows.h"

typedef struct nd_rays nd_rays;

/* For a < b. NULL when memory runs out. */
nd_rays *nd_new_rays(double a, double b, nd_quadrature settings);
void nd_free_rays(nd_rays *rays);

/* Where to sample next; false once it has ended. */
bool nd_plan_samples(nd_rays *rays, double x[ND_PANEL_NODES]);
/* `is_alive` says that the integrand itself was not 0 at all of them. */
void nd_take_samples(nd_rays *rays, const double x[ND_PANEL_NODES], const double f[ND_PANEL_NODES], bool is_alive);

/* Once it has ended: the integral, or with a fault the place of that. */
nd_fault nd_rays_outcome(const nd_rays *rays, double *value);

bool nd_is_accurate(nd_panel_sum sum, nd_quadrature settings);

#endif
