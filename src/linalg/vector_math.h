/* vector_math.h: the VECTOR rows of elementwise.h, over glibc's libmvec. kernels.c defines `lanes` and LIBMVEC. */
#ifndef ND_VECTOR_MATH_H
#define ND_VECTOR_MATH_H

typedef int64_t lane_bits __attribute__((vector_size(sizeof(lanes))));

lanes nd_mvec_exp(lanes) __asm__(LIBMVEC "v_exp");
lanes nd_mvec_log(lanes) __asm__(LIBMVEC "v_log");
lanes nd_mvec_sin(lanes) __asm__(LIBMVEC "v_sin");
lanes nd_mvec_cos(lanes) __asm__(LIBMVEC "v_cos");
lanes nd_mvec_pow(lanes, lanes) __asm__(LIBMVEC "vv_pow");

static inline lanes spread(double x)
{
    return x - (lanes){0};
}

static inline lanes choose(lane_bits mask, lanes a, lanes b)
{
    return (lanes)((mask & (lane_bits)a) | (~mask & (lane_bits)b));
}

#define ND_VECTOR_FUNCTION(NAME) static inline lanes vector_##NAME(lanes a, __attribute__((unused)) lanes b)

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
    lanes u = 1 + a, correction = (a - (u - 1)) / u;
    return nd_mvec_log(u) + choose(correction < 1, correction, spread(0));
}

static inline lanes exp_of_minus_abs(lanes a)
{
    return nd_mvec_exp((lanes)((lane_bits)a | INT64_MIN));
}

ND_VECTOR_FUNCTION(SIGMOID)
{
    lanes e = exp_of_minus_abs(a);
    return choose(a < 0, e, spread(1)) / (1 + e);
}

ND_VECTOR_FUNCTION(SOFTPLUS)
{
    return choose(a > 0, a, spread(0)) + vector_LOG1P(exp_of_minus_abs(a), b);
}

ND_VECTOR_FUNCTION(LOGADDEXP)
{
    return choose(a > b, a, b) + vector_LOG1P(exp_of_minus_abs(choose(a == b, spread(0), a - b)), b);
}

#endif
