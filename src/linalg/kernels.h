/* kernels.h: the loops that run per element. kernels.c is compiled once per instruction set. */
#ifndef ND_KERNELS_H
#define ND_KERNELS_H

#include <stddef.h>

#include "linalg/elementwise.h"

/* A matrix by columns, or some rows of one: entry (i, j) is values[i + j * stride]. */
typedef struct {
    double *values;
    size_t rows, columns, stride;
} nd_view;

/* out[i] = op(in[0][i], in[1][i], in[2][i]). Where bit k of `repeated` is set, in[k] is one number.
 * At least one operand is not. `out` may be one of the operands. */
typedef void nd_map_kernel(size_t n, double *out, const double *const in[3], unsigned repeated);

typedef struct {
    const char *name;
    nd_map_kernel *map[ND_ELEMENTWISE_COUNT];
    double (*sum)(size_t n, const double *a);
    double (*dot)(size_t n, const double *a, const double *b);
    /* out = A v, and out += A'B: for the thin matrices on which a BLAS call costs more than its arithmetic. */
    void (*combine_columns)(nd_view a, const double *v, double *out);
    void (*add_cross_product)(nd_view a, nd_view b, nd_view out);
} nd_kernels;

/* The best set for this processor; NADIR_SIMD=baseline or avx2 asks for a narrower one. */
const nd_kernels *nd_simd(void);

#endif
