/* line_search.h: a step that satisfies the strong Wolfe conditions (Nocedal and Wright 2006, section 3.5). */
#ifndef ND_LINE_SEARCH_H
#define ND_LINE_SEARCH_H

#include "solve/evaluator.h"

/* f(t) <= f(0) + ND_DECREASE × t × f'(0) */
#define ND_DECREASE 1e-4
/* The usual `curvature` where a step of 1 is likely to do, as in Newton's method and its kin. */
#define ND_LOOSE_SEARCH 0.9

/* Searches from `from` along `direction`, trying *step first, for |f'(t)| <= curvature × |f'(0)|.
 * A trial that is not finite shortens the step, and no trial leaves the bounds. Where values differ by rounding
 * alone, slopes decide. At a kink or a bound, where the conditions cannot be met, a plain decrease is accepted.
 * On true, `to` is the accepted point and *step its length; false means that nothing lower was found. */
bool nd_line_search(const nd_evaluator *f, const nd_point *from, const double *direction, double curvature,
                    double *step, nd_point *to);

/* A first trial that moves the variables by about their own size, whatever the units of f. */
double nd_first_step(const nd_problem *problem, const double *x, const double *direction);

#endif
