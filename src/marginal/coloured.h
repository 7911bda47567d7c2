/* coloured.h: a sparse matrix that depends on a joint's point, read from its products with a few vectors. */
#ifndef ND_COLOURED_H
#define ND_COLOURED_H

#include "linalg/colouring.h"
#include "marginal/joint.h"

typedef struct {
    nd_pattern *pattern;
    nd_colouring colouring;
    nd_id direction, product; /* an input of the joint, and the matrix times that */
    nd_id weights;            /* another input, as long as the product */
    nd_program *forward, *backward;
    double *vector;
} nd_coloured;

/* Fills the entries on its pattern. False where it was cut short. */
bool nd_read_coloured(nd_joint *joint, nd_coloured *matrix, nd_pair at, double *entries);
/* Adds the slopes of Σ weights ⊙ entries. */
void nd_pull_back_coloured(nd_joint *joint, nd_coloured *matrix, nd_pair at, const double *weights, nd_pair slopes);

#endif
