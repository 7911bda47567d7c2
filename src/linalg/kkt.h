/* kkt.h: the equations of a Newton step under constraints,
 *
 *     | H + diag(d)      J'    |
 *     |      J       -diag(e)  |
 *
 * A small or full one gets LAPACK's pivoted factor. A sparse one gets SuiteSparse's LDL, which does not pivot, and so
 * needs both diagonals pushed away from 0 (Vanderbei 1995). GMRES then takes that push out of the solution. Where it
 * cannot, UMFPACK solves with pivoting, and LDL gives only the inertia. */
#ifndef ND_KKT_H
#define ND_KKT_H

#include "base/scratch.h"
#include "linalg/pattern.h"

typedef struct nd_kkt nd_kkt;

/* The first pattern is as nd_pattern_symmetric makes them. Both must outlive it. NULL, with the scratch failed, when
 * memory runs out. */
nd_kkt *nd_new_kkt(const nd_pattern *hessian, const nd_pattern *jacobian, nd_scratch *scratch);

/* `diagonal` has d and then e. Where that is infinite, the unknown is left out, and is 0 in every solution.
 * Returns whether the inertia is that of a minimum: H + diag(d) is positive definite along the constraints. */
bool nd_kkt_factor(nd_kkt *k, const double *hessian, const double *jacobian, const double *diagonal);

/* In place. False where the equations have no solution, and those with the pushed diagonals were solved instead. */
bool nd_kkt_solve(nd_kkt *k, double *vector);

#endif
