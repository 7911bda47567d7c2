/* clones.h: marks a function to be compiled for wide registers too. The loader chooses; no bit of a result changes. */
#ifndef ND_CLONES_H
#define ND_CLONES_H

#ifdef __x86_64__
#define ND_ALSO_FOR_AVX2 __attribute__((target_clones("avx2", "default")))
#else
#define ND_ALSO_FOR_AVX2
#endif

#endif
