/* vector.h: operations on n doubles in a row. */
#ifndef ND_VECTOR_H
#define ND_VECTOR_H

#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "linalg/kernels.h"

static inline void nd_copy(size_t n, const double *from, double *to)
{
    if (n > 0)
        memmove(to, from, n * sizeof *to);
}

static inline void nd_fill(size_t n, double value, double *to)
{
    for (size_t i = 0; i < n; i++)
        to[i] = value;
}

static inline void nd_scale(size_t n, double factor, double *v)
{
    for (size_t i = 0; i < n; i++)
        v[i] *= factor;
}

/* to = from + t * direction */
static inline void nd_step(size_t n, const double *from, double t, const double *direction, double *to)
{
    for (size_t i = 0; i < n; i++)
        to[i] = from[i] + t * direction[i];
}

static inline double nd_dot(size_t n, const double *a, const double *b)
{
    if (n >= 16)
        return nd_simd()->dot(n, a, b);
    double sum = 0;
    for (size_t i = 0; i < n; i++)
        sum += a[i] * b[i];
    return sum;
}

/* fmin and fmax without a library call. A NaN in `b` is ignored. */
static inline double nd_min(double a, double b)
{
    return b < a ? b : a;
}

static inline double nd_max(double a, double b)
{
    return b > a ? b : a;
}

static inline double nd_clamp(double x, double low, double high)
{
    return nd_min(nd_max(x, low), high);
}

static inline double nd_max_abs(size_t n, const double *v)
{
    double largest = 0;
    for (size_t i = 0; i < n; i++)
        largest = nd_max(largest, fabs(v[i]));
    return largest;
}

/* The Euclidean norm, safe from overflow and underflow. */
static inline double nd_norm(size_t n, const double *v)
{
    double squares = nd_dot(n, v, v);
    if (isnan(squares) || (squares > 1e-280 && squares < 1e280))
        return sqrt(squares);
    double largest = nd_max_abs(n, v);
    if (largest == 0 || isinf(largest))
        return largest;
    squares = 0;
    for (size_t i = 0; i < n; i++)
        squares += (v[i] / largest) * (v[i] / largest);
    return largest * sqrt(squares);
}

static inline bool nd_all_finite(size_t n, const double *v)
{
    if (n >= 16 && isfinite(nd_simd()->sum(n, v)))
        return true;
    for (size_t i = 0; i < n; i++)
        if (!isfinite(v[i]))
            return false;
    return true;
}

static inline bool nd_same(size_t n, const double *a, const double *b)
{
    for (size_t i = 0; i < n; i++)
        if (a[i] != b[i])
            return false;
    return true;
}

/* The SplitMix64 finaliser: hashes, and the seeded directions of probes. */
static inline uint64_t nd_mix(uint64_t bits)
{
    bits += 0x9E3779B97F4A7C15U;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9U;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EBU;
    return bits ^ bits >> 31;
}

/* Entry i of a seeded direction: either sign, and a size in [0.5, 1) so that no entry is negligible. */
static inline double nd_probe_entry(uint64_t seed, size_t i)
{
    uint64_t bits = nd_mix(nd_mix(seed) + i);
    double size = 0.5 + (double)(bits >> 12) * 0x1p-53;
    return bits & 1 ? size : -size;
}

#endif
