/* dense.h: BLAS and LAPACK on packed matrices stored by columns.
 * A factorisation returns false for input that is not finite, and when memory runs out. */
#ifndef ND_DENSE_H
#define ND_DENSE_H

#include <stdbool.h>
#include <stddef.h>

#include "linalg/kernels.h"

/* Keeps BLAS on one thread, since its sums change in the last bits with the number of threads. */
void nd_dense_init(void);

static inline nd_view nd_matrix(const double *values, size_t rows, size_t columns)
{
    return (nd_view){(double *)values, rows, columns, rows};
}

/* out = A B, and out += A'B. */
void nd_multiply(nd_view a, nd_view b, nd_view out);
void nd_add_cross_product(nd_view a, nd_view b, nd_view out);
/* The same in half the time, where A'B and `out` are known to be symmetric. */
void nd_add_symmetric_cross_product(nd_view a, nd_view b, nd_view out);
/* out = A v, and out = A'v. */
void nd_apply(size_t rows, size_t columns, const double *a, const double *v, double *out);
void nd_apply_transposed(size_t rows, size_t columns, const double *a, const double *v, double *out);
void nd_symmetrize(size_t n, double *a);
bool nd_is_symmetric(size_t n, const double *a);
/* Copies the lower triangle to the upper. */
void nd_mirror_lower(nd_view a);
/* out = V D'V, with less work where both are symmetric, or D is diagonal. False when memory runs out. */
bool nd_sandwich(size_t n, const double *v, const double *d, double *out);

/* Replaces the lower triangle of A by L, with A = L L'. False unless A is positive definite. */
bool nd_cholesky(size_t n, double *a);
/* Replace b by L⁻¹b, by L'⁻¹b, and by A⁻¹b. `stride` is the distance between columns of L. */
void nd_solve_lower(size_t n, const double *factor, size_t stride, double *b);
void nd_solve_lower_transposed(size_t n, const double *factor, size_t stride, double *b);
void nd_cholesky_solve(size_t n, const double *factor, size_t stride, double *b);

/* Replaces the `count` columns of b by A⁻¹b. False where A is singular to working precision. */
bool nd_linear_solve(size_t n, const double *a, size_t count, double *b);
/* The same without refinement or a test of the condition, which cost most of the time. Overwrites A. */
bool nd_rough_solve(size_t n, double *a, size_t count, double *b);

/* Replaces symmetric A by its eigenvectors, with `values` ascending. */
bool nd_eigen(size_t n, double *a, double *values);
/* Destroys A, and writes the R of A = QR as a columns-by-columns matrix, padded with zero rows. */
bool nd_qr_triangle(size_t rows, size_t columns, double *a, double *r);
/* Replaces A'A by that R, up to signs. False where a column of A has under `least` of its length to itself. */
bool nd_triangle_of_gram(size_t n, double *a, double least);
enum { ND_TALL = 2000 }; /* rows */
/* The same R, up to signs and far cheaper, from the Cholesky factor of A'A. False unless A is tall and so well
 * conditioned that this is safe. Where A is `augmented` by a right-hand side, R's last entry is not meaningful. */
bool nd_quick_triangle(size_t rows, size_t columns, const double *a, bool augmented, double *r);
/* A = U diag(values) V' for square A, which U replaces; `values` descend. */
bool nd_svd(size_t n, double *a, double *values, double *v_transposed);

#endif
