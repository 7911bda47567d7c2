/* sparse_lu.h: systems with a square sparse matrix, by UMFPACK. */
#ifndef ND_SPARSE_LU_H
#define ND_SPARSE_LU_H

#include <stdbool.h>

#include "linalg/sparse.h"

typedef struct nd_sparse_lu nd_sparse_lu;

/* A buffer whose data is the factorisation; NULL when memory runs out. */
nd_buffer *nd_sparse_lu_new(const nd_sparse *matrix);

/* x = A⁻¹b, or A'⁻¹b; NaN where A is not finite, or is singular to working precision. False when memory runs out. */
bool nd_sparse_lu_solve(const nd_sparse_lu *lu, bool transposed, const double *b, double *x);
/* The entries of the factors. */
double nd_sparse_lu_size(const nd_sparse_lu *lu);

#endif
