/* convolution.h: a stretch of the convolution of two vectors. */
#ifndef ND_CONVOLUTION_H
#define ND_CONVOLUTION_H

#include <stdbool.h>
#include <stddef.h>

/* values[0] is term number `first`, and the terms outside are 0. */
typedef struct {
    double *values;
    ptrdiff_t first, count;
} nd_terms;

/* Term i of `out` is the sum of a[j] b[i - j]. Long ones go by Fourier transform: their errors are then relative to the
 * greatest term, and whatever a term that is not finite reaches is NaN. With `zero_safe`, zero times anything is zero.
 * False when memory runs out. */
bool nd_convolve(nd_terms a, nd_terms b, bool zero_safe, nd_terms out);
/* Roughly its arithmetic operations. */
double nd_convolution_cost(ptrdiff_t a_count, ptrdiff_t b_count, ptrdiff_t out_count);

#endif
