/* blas_memory.h: OpenBLAS under a limit on memory, such as batch systems set with ulimit -v. Each thread inside it
 * needs a large buffer, and where one cannot be had, it tries again for ever. */
#ifndef ND_BLAS_MEMORY_H
#define ND_BLAS_MEMORY_H

#include <stdbool.h>

/* As it loads, OpenBLAS starts a thread with a buffer for each core, which nadir never uses, and which spins for a
 * tenth of a second. Called before that, this shows it one core; nd_reserve_blas_memory gives back the others. */
void nd_hide_cores_from_blas(void);

/* Under a limit, takes the buffers now, and keeps to as many threads as have one. False if there is room for none. */
bool nd_reserve_blas_memory(void);

#endif
