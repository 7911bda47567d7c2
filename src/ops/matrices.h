/* matrices.h: operations on a square matrix A. Several take a decomposition of A as a further operand. No derivative
 * passes through that, and since equal nodes are shared, it is computed once for all of them and all their rules. */
#ifndef ND_MATRICES_H
#define ND_MATRICES_H

#include "ops/ops.h"

/* matrices.c. The factor F is that of linalg/factor.h, as a column. Where A is singular, results are NaN.
 * log determinant: of A and F; its offset is an nd_determinant.
 * inverse:         A'⁻¹, of A and F. The transpose is what derivatives need.
 * solve:           A⁻¹B, of A, F and B; or with an offset of 1, A'⁻¹B.
 * cholesky:        the lower factor, of A alone. */
extern const nd_op nd_factor_op, nd_log_determinant_op, nd_inverse_op, nd_solve_op, nd_cholesky_op;

/* eigen.c, for a symmetric A. Its spectrum S is a column of n (n + 2); the rising values, and the vectors, are of A
 * and S. */
extern const nd_op nd_spectrum_op, nd_eigenvalues_op, nd_eigenvectors_op;

/* exponential.c: of a jet (see linalg/exponential.h) with its terms side by side, and so of a plain matrix. */
extern const nd_op nd_exponential_op;

/* The cost of so many multiplications in a product of matrices, where several go in the time of one addition. */
static inline double nd_cost_in_blas(double multiplications)
{
    return multiplications / 5;
}

static inline double nd_cube(size_t n)
{
    return (double)n * (double)n * (double)n;
}

/* A⁻¹B, or A'⁻¹B. */
nd_id nd_solution(nd_graph *graph, nd_id a, bool transposed, nd_id b);
/* (A + A') / 2, from a tangent or adjoint `a` of node `like`. */
nd_id nd_symmetric_part(nd_graph *graph, nd_id a, nd_id like);
/* The n by n matrix of i - j. */
nd_id nd_distance_below_diagonal(nd_graph *graph, size_t n);

static inline nd_id nd_product(nd_graph *graph, nd_id a, nd_id b)
{
    return nd_apply_op(graph, &nd_product_op, a, b);
}

static inline nd_id nd_cross_product(nd_graph *graph, nd_id a, nd_id b)
{
    return nd_apply_op(graph, &nd_cross_product_op, a, b);
}

#endif
