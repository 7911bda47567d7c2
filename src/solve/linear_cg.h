/* linear_cg.h: preconditioned conjugate gradients for A x = b, one step at a time. The caller owns A, the
 * preconditioner and the decision to stop. */
#ifndef ND_LINEAR_CG_H
#define ND_LINEAR_CG_H

#include "solve/evaluator.h"

typedef struct {
    size_t n;
    double *x, *residual, *direction;
    double *product; /* the caller's input to each call below */
    double rho;      /* r'M⁻¹r */
} nd_cg;

void nd_cg_init(nd_cg *cg, nd_scratch *scratch, size_t n);
/* From x = 0, with b already in `residual`. */
void nd_cg_start(nd_cg *cg);
/* With M⁻¹ × residual in `product`: chooses the next direction. */
void nd_cg_turn(nd_cg *cg);
/* With A × direction in `product`: the length of the exact step, which is not positive and finite unless A is
 * positive along the direction; and taking a step. */
double nd_cg_step_length(const nd_cg *cg);
void nd_cg_advance(nd_cg *cg, double length);

/* Sets `weight` to the inverse of a diagonal that evens out the sizes of the Hessian's rows, and returns its usual
 * entry. It is 0 where a row is zero, or is not `free` (NULL for all). Needs two more vectors of room. */
double nd_precondition(const nd_evaluator *f, const nd_point *point, const bool *free, double *weight,
                       double *direction, double *product);

#endif
