/* frame.h: a pivoted Cholesky factorisation that orders variables from the best determined to the least.
 * Any leading `count` of them form a factorisation of their own. */
#ifndef ND_CURVATURE_H
#define ND_CURVATURE_H

#include "linalg/scratch.h"

typedef struct {
    size_t n, rank;
    size_t *order; /* the `rank` pivots, then the other included variables */
    size_t included;
    double *factor;   /* L, of the Hessian in units of `scale` */
    double *strength; /* of each pivot: the share of its variable's curvature that those before it leave */
    double *work, *remaining;
    const double *scale;
} nd_curvature;

void nd_curvature_init(nd_curvature *curvature, nd_scratch *scratch, size_t n, const double *scale);
/* A pivot must exceed `precision` times its diagonal entry, and that entry's error if `errors` are given. */
void nd_curvature_factor(nd_curvature *curvature, const double *hessian, const double *errors, double precision,
                         const bool *include);

/* With the leading `count` variables: u = L⁻¹ S g, of length `count`; and step = S L'⁻¹ u, zero elsewhere. */
void nd_whiten(const nd_curvature *curvature, size_t count, const double *gradient, double *u);
void nd_unwhiten(const nd_curvature *curvature, size_t count, const double *u, double *step);
/* step = -H⁻¹ g. Returns the fall that Newton's model predicts. `step` may be `gradient`. */
double nd_newton_step(const nd_curvature *curvature, size_t count, const double *gradient, double *step);

#endif
