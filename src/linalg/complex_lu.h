/* complex_lu.h: LU factors of a complex matrix, for the stages of an implicit integrator. Its matrices are tiny, where
 * a call of LAPACK costs more than the arithmetic, or mostly banded, where skipping zeros saves nearly all of that. */
#ifndef ND_COMPLEX_LU_H
#define ND_COMPLEX_LU_H

#include <complex.h>

#include "base/scratch.h"

typedef struct {
    size_t n;
    double complex *entries;       /* by columns: the matrix, and then its factors */
    size_t *pivots, *first, *last; /* by column: the row exchanged, and the rows that are not all zero */
} nd_complex_lu;

/* CMPLX, which glibc withholds from Clang. */
static inline double complex nd_complex(double re, double im)
{
    return __builtin_complex(re, im);
}

/* C's own product calls a library to treat infinities. */
static inline double complex nd_complex_product(double complex a, double complex b)
{
    return nd_complex(creal(a) * creal(b) - cimag(a) * cimag(b), creal(a) * cimag(b) + cimag(a) * creal(b));
}

nd_complex_lu nd_new_complex_lu(nd_scratch *scratch, size_t n);
/* False where the matrix is singular or not finite. */
bool nd_complex_factor(nd_complex_lu *lu);
/* Replaces the `count` columns of b by A⁻¹b. */
void nd_complex_solve(const nd_complex_lu *lu, size_t count, double *real, double *imaginary);
/* The same, where A is real. */
void nd_real_solve(const nd_complex_lu *lu, size_t count, double *b);

#endif
