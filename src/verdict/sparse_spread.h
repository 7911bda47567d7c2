/* sparse_spread.h: the inverse of a sparse Hessian, or of 2 J'J, for standard errors. It is the inverse of the formed
 * variables' own matrix, plus a a' for the axis a of each refined variable. */
#ifndef ND_SPARSE_SPREAD_H
#define ND_SPARSE_SPREAD_H

#include "linalg/symmetric.h"
#include "verdict/verdict.h"

/* Columns of n. */
typedef struct {
    double *values;
    size_t count;
} nd_directions;

typedef struct {
    const nd_pattern *pattern;
    double *matrix, *inverse; /* on the pattern, and 0 except among the formed variables */
    nd_directions axes;
    /* A few mixes, by chance, of the ways along the verdict's ridges; and of those on which only J is zero. */
    nd_directions ridges, folds;
    double amplification; /* of rounding; infinite where the factor has too few digits */
} nd_sparse_spread;

/* At x, with the variables held that the verdict's marks set aside. The result lives in the scratch. False where the
 * Hessian is not sparse or not positive definite, or the solve has stopped. */
bool nd_find_sparse_spread(const nd_evaluator *f, const double *x, const uint8_t *marks, nd_scratch *scratch,
                           nd_sparse_spread *spread);

#endif
