/* scaling.h: sizes of a finite square matrix's rows and columns, as powers of 2. With each entry divided by its two
 * sizes, none exceeds 2. */
#ifndef ND_SCALING_H
#define ND_SCALING_H

#include <stdbool.h>
#include <stddef.h>

/* From the greatest entry of each row, and then of each column. That can fail for a matrix with many zeros. */
void nd_size_by_greatest(size_t n, const double *a, double *rows, double *columns);
/* Such that some permutation has only entries from 1 up, whatever the units (Olschowka and Neumaier 1996). False where
 * every permutation meets a zero, and when memory runs out. */
bool nd_size_by_matching(size_t n, const double *a, double *rows, double *columns);

#endif
