/* vector_math.h: AVX2 forms of the VECTOR rows of elementwise.h, over glibc's libmvec. */
#ifndef ND_VECTOR_MATH_H
#define ND_VECTOR_MATH_H

#include <immintrin.h>
#include <math.h>

__m256d nd_mvec_exp(__m256d) __asm__("_ZGVdN4v_exp");
__m256d nd_mvec_log(__m256d) __asm__("_ZGVdN4v_log");
__m256d nd_mvec_sin(__m256d) __asm__("_ZGVdN4v_sin");
__m256d nd_mvec_cos(__m256d) __asm__("_ZGVdN4v_cos");
__m256d nd_mvec_pow(__m256d, __m256d) __asm__("_ZGVdN4vv_pow");

#define ND_VECTOR_FUNCTION(NAME) static inline __m256d vector_##NAME(__m256d a, __attribute__((unused)) __m256d b)

ND_VECTOR_FUNCTION(EXP)
{
    return nd_mvec_exp(a);
}

ND_VECTOR_FUNCTION(LOG)
{
    return nd_mvec_log(a);
}

ND_VECTOR_FUNCTION(SIN)
{
    return nd_mvec_sin(a);
}

ND_VECTOR_FUNCTION(COS)
{
    return nd_mvec_cos(a);
}

ND_VECTOR_FUNCTION(POW)
{
    return nd_mvec_pow(a, b);
}

/* log u for u = 1 + a as rounded, plus the first-order effect of that rounding. */
ND_VECTOR_FUNCTION(LOG1P)
{
    __m256d u = 1 + a, correction = (a - (u - 1)) / u;
    return nd_mvec_log(u) + _mm256_and_pd(correction, _mm256_cmp_pd(correction, correction, _CMP_ORD_Q));
}

static inline __m256d exp_of_minus_abs(__m256d a)
{
    return nd_mvec_exp(_mm256_or_pd(a, _mm256_set1_pd(-0.0)));
}

ND_VECTOR_FUNCTION(SIGMOID)
{
    __m256d e = exp_of_minus_abs(a);
    return _mm256_blendv_pd(_mm256_set1_pd(1), e, a) / (1 + e);
}

ND_VECTOR_FUNCTION(SOFTPLUS)
{
    return _mm256_max_pd(a, _mm256_setzero_pd()) + vector_LOG1P(exp_of_minus_abs(a), b);
}

#endif
