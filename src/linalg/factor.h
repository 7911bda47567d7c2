/* factor.h: one factorisation of a square matrix, which its determinant, solutions and inverse share: Cholesky's where
 * the matrix is symmetric and positive definite, and otherwise LU. Units alone never make a matrix singular.
 * A factor is nd_factor_size(n) doubles. Matrices are packed, by columns. The number of threads changes no bit. */
#ifndef ND_FACTOR_H
#define ND_FACTOR_H

#include <stdbool.h>
#include <stddef.h>

/* A factor begins with these. Each is NaN for a matrix that is not finite. */
typedef enum {
    ND_LOG_DET,      /* NaN where the determinant is negative, or the matrix is symmetric and not positive definite */
    ND_LOG_ABS_DET,  /* -inf for a singular matrix */
    ND_LOG_DEFINITE, /* NaN unless the matrix is symmetric and positive definite */
    ND_DETERMINANTS
} nd_determinant;

size_t nd_factor_size(size_t n);
/* False when memory runs out. */
bool nd_factorise_square(size_t n, const double *a, double *factor);

/* Replaces the `count` columns of b by A⁻¹b or A'⁻¹b. False, with NaN, where A is singular to working precision. */
bool nd_solve_by_factor(size_t n, const double *factor, bool transposed, size_t count, double *b);
/* A'⁻¹, or NaN. By Cholesky, it is exactly symmetric. */
void nd_invert_by_factor(size_t n, const double *factor, double *out);

/* Whether A is symmetric to the digits that an inverse or a product can be trusted to keep. */
bool nd_is_nearly_symmetric(size_t n, const double *a);
/* The lower L with A = L L', or NaN unless A is nearly symmetric and positive definite. */
void nd_lower_root(size_t n, const double *a, double *root);

#endif
