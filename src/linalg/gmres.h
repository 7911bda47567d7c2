/* gmres.h: the solution of A x = b, from the solutions of a nearby system (Saad and Schultz 1986). */
#ifndef ND_GMRES_H
#define ND_GMRES_H

#include "base/scratch.h"

typedef struct {
    size_t n, steps; /* the second of the last solve */
    double *room;    /* of at least n, and free for other uses between solves */
} nd_gmres;

nd_gmres nd_new_gmres(size_t n, nd_scratch *scratch);

typedef void nd_linear_map(void *context, const double *v, double *out);

/* Replaces b by x. Where a few steps do not reach that, it gives the nearby system's solution, and false. */
bool nd_refine_by_gmres(nd_gmres *g, nd_linear_map *multiply, nd_linear_map *solve_nearby, void *context, double *b);

#endif
