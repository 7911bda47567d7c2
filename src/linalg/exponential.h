/* exponential.h: the exponential of a matrix, with its derivatives. */
#ifndef ND_EXPONENTIAL_H
#define ND_EXPONENTIAL_H

#include <stdbool.h>
#include <stddef.h>

/* A jet is a polynomial in some numbers e0, e1, ... whose squares are 0. Its `terms`, a power of 2, are n by n matrices
 * end to end: term k multiplies the numbers that the bits of k name. So exp(A + E e0) is exp A, and then its derivative
 * along E. NaN unless A is finite. False when memory runs out. */
bool nd_exponential(size_t n, size_t terms, const double *jet, double *out);

/* About its multiplications. */
double nd_exponential_work(size_t n, size_t terms);

#endif
