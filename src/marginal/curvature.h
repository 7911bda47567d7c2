/* curvature.h: the sparse Hessian H of a joint in its random effects, and the slopes of its entries.
 *
 * Crossed effects would take a product for each level of a factor. There, the columns into which effects are gathered
 * count as variables of their own, z = (u, columns). Then H = A'B A, with A = ∂z/∂u and B the Hessian of the Lagrangian
 * in z, and each of those takes a few products. */
#ifndef ND_CURVATURE_H
#define ND_CURVATURE_H

#include "marginal/coloured.h"

/* Beyond this many effects, H must be sparse. */
enum { ND_MOST_DENSE_EFFECTS = 3000 };

typedef struct {
    nd_joint *joint;
    nd_pattern *pattern; /* of H, as nd_pattern_symmetric makes them; NULL where it is too large */
    nd_coloured hessian; /* B, or H itself */
    nd_coloured lift;    /* A, unless it has no pattern */
    int32_t *targets;    /* the entry of H that each term of A'B A adds to */
    double *a, *b, *a_weights, *b_weights;
} nd_curvature;

void nd_open_curvature(nd_curvature *curvature, nd_joint *joint);
/* False where it was cut short. */
bool nd_find_curvature(nd_curvature *curvature, nd_pair at, double *entries);
/* Adds the slopes of Σ weights ⊙ H, for symmetric weights, at the point where H was last found. */
void nd_pull_back_curvature(nd_curvature *curvature, nd_pair at, const double *weights, nd_pair slopes);

#endif
