/* symmetric.h: a sparse symmetric matrix A, and a Cholesky factor L of it.
 *
 * The factor is multifrontal (Liu 1992), on the supernodes of a plan. Unlike CHOLMOD's own, it can pass over a pivot
 * that fails and go on, which is how a free or a concave direction is found; and it starts no OpenMP threads, which
 * would hang a forked worker. Vectors are by variable throughout, so L is triangular only in the plan's order. */
#ifndef ND_SYMMETRIC_H
#define ND_SYMMETRIC_H

#include "base/buffer.h"
#include "linalg/elimination.h"
#include "linalg/sparse.h"

typedef struct {
    nd_elimination *plan;
    double *entries; /* on the plan's pattern, which has both triangles */
    double *factor;  /* the panels of the supernodes, and room for their squares; NULL until it is needed */
    double *pivots;  /* by variable: the square of L's diagonal; for one left out, its pivot if negative, or 0 */
    double *work;
    nd_buffer *memory, *factor_memory;
} nd_symmetric;

/* A matrix without a plan, which is freed with the scratch. NULL when memory runs out. */
nd_symmetric *nd_symmetric_new(nd_scratch *scratch);
/* The same, for the sum of a square matrix and its transpose, with the diagonal counted once. */
nd_symmetric *nd_symmetric_from_lower(const nd_sparse *lower, nd_scratch *scratch);
/* Gives it a plan, and room for the entries. This and the next are false when memory runs out. */
bool nd_symmetric_shape(nd_symmetric *a, nd_elimination *plan);
/* Entries that are not finite become 0. */
bool nd_symmetric_copy_finite(const nd_symmetric *from, nd_symmetric *to);

static inline double nd_diagonal_of(const nd_symmetric *a, size_t i)
{
    return a->entries[a->plan->diagonal[i]];
}

static inline void nd_symmetric_apply(const nd_symmetric *a, const double *v, double *out)
{
    nd_pattern_apply(a->plan->pattern, a->entries, v, out);
}

/* What is factorised is W A W + shift I, for a diagonal W, without the variables that are held or whose pivots fail.
 * Those are 0 in the result of every product with L or its inverse. */
typedef struct {
    const double *weights; /* W; a variable of weight 0 is held */
    double shift;
    double least_pivot; /* a pivot fails unless it is above this */
    bool stops;         /* at the first that fails, and leaves no factor */
} nd_pivoting;

typedef enum { ND_DEFINITE, ND_PIVOTS_FAILED, ND_NO_ROOM } nd_factoring;

nd_factoring nd_factorise(nd_symmetric *a, nd_pivoting pivoting);

/* Replace v by L⁻¹v, by L'⁻¹v, and by L'v. */
void nd_factor_solve(const nd_symmetric *a, double *v);
void nd_factor_solve_transposed(const nd_symmetric *a, double *v);
void nd_factor_apply_transposed(const nd_symmetric *a, double *v);

/* The entries of (L L')⁻¹ on the pattern of A, for about twice the work of the factor, which this uses up
 * (Takahashi, Fagan and Chen 1973). False when memory runs out. */
bool nd_factor_invert(nd_symmetric *a, double *entries);

#endif
