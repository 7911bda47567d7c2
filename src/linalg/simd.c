#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "linalg/kernels.h"

extern const nd_kernels nd_kernels_baseline, nd_kernels_avx2, nd_kernels_avx512;
static const nd_kernels *chosen = &nd_kernels_baseline;

static void choose(void)
{
#ifdef __x86_64__
    const char *most = getenv("NADIR_SIMD");
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") || (most && strcmp(most, "baseline") == 0))
        return;
    bool widest = __builtin_cpu_supports("avx512dq") && !(most && strcmp(most, "avx2") == 0);
    chosen = widest ? &nd_kernels_avx512 : &nd_kernels_avx2;
#endif
}

const nd_kernels *nd_simd(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, choose);
    return chosen;
}
