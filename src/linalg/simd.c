#include <pthread.h>
#include <stdatomic.h>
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
    static atomic_bool is_chosen; /* spares most calls the cost of pthread_once */
    if (!atomic_load_explicit(&is_chosen, memory_order_acquire)) {
        pthread_once(&once, choose);
        atomic_store_explicit(&is_chosen, true, memory_order_release);
    }
    return chosen;
}
