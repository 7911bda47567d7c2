#include "linalg/kernels.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#if defined ND_AVX512
#include <immintrin.h>
#define LANES ((size_t)8)
#define KERNEL_SET nd_kernels_avx512
#define KERNEL_SET_NAME "avx512"
#define MULTIPLY_ADD _mm512_fmadd_pd
#define LIBMVEC "_ZGVeN8"
#elif defined ND_AVX2
#include <immintrin.h>
#define LANES ((size_t)4)
#define KERNEL_SET nd_kernels_avx2
#define KERNEL_SET_NAME "avx2"
#define MULTIPLY_ADD _mm256_fmadd_pd
#define LIBMVEC "_ZGVdN4"
#else
#define LANES ((size_t)2)
#define KERNEL_SET nd_kernels_baseline
#define KERNEL_SET_NAME "baseline"
#define MULTIPLY_ADD(a, b, c) ((a) * (b) + (c))
#endif

#define INLINE static inline __attribute__((always_inline))

typedef double lanes __attribute__((vector_size(LANES * sizeof(double))));

INLINE lanes load(const double *from)
{
    lanes v;
    memcpy(&v, from, sizeof v);
    return v;
}

INLINE void store(double *to, lanes v)
{
    memcpy(to, &v, sizeof v);
}

INLINE double total(lanes v)
{
    double sum = 0;
    for (size_t k = 0; k < LANES; k++)
        sum += v[k];
    return sum;
}

typedef double scalar_function(double a, double b, double c);

/* `repeated` is a constant in each expansion, which lets the compiler vectorise the loop. */
INLINE void map_pattern(scalar_function *f, size_t n, double *out, const double *const in[3], unsigned repeated)
{
    const double *a = in[0], *b = in[1], *c = in[2];
    double a0 = *a, b0 = *b, c0 = *c;
#pragma omp simd
    for (size_t i = 0; i < n; i++)
        out[i] = f(repeated & 1 ? a0 : a[i], repeated & 2 ? b0 : b[i], repeated & 4 ? c0 : c[i]);
}

INLINE void map_loop(scalar_function *f, int operands, size_t n, double *out, const double *const in[3],
                     unsigned repeated)
{
    switch (operands == 1 ? 6 : operands == 2 ? repeated | 4 : repeated) {
    case 0: map_pattern(f, n, out, in, 0); break;
    case 1: map_pattern(f, n, out, in, 1); break;
    case 2: map_pattern(f, n, out, in, 2); break;
    case 3: map_pattern(f, n, out, in, 3); break;
    case 4: map_pattern(f, n, out, in, 4); break;
    case 5: map_pattern(f, n, out, in, 5); break;
    default: map_pattern(f, n, out, in, 6); break;
    }
}

/* Counts and categories repeat, so where only one operand varies its recent values are remembered. */
static void map_cached(scalar_function *f, size_t n, double *out, const double *const in[3], unsigned repeated)
{
    enum { SLOT_BITS = 8 };
    uint64_t keys[1 << SLOT_BITS];
    double results[1 << SLOT_BITS];
    bool filled[1 << SLOT_BITS] = {false};
    size_t step[3] = {!(repeated & 1), !(repeated & 2), !(repeated & 4)};
    bool one_varies = step[0] + step[1] + step[2] == 1;
    size_t keyed = step[0] ? 0 : step[1] ? 1 : 2;
    for (size_t i = 0; i < n; i++) {
        uint64_t key;
        memcpy(&key, &in[keyed][i * step[keyed]], sizeof key);
        size_t slot = key * 0x9E3779B97F4A7C15U >> (64 - SLOT_BITS);
        if (!filled[slot] || keys[slot] != key) {
            filled[slot] = one_varies;
            keys[slot] = key;
            results[slot] = f(in[0][i * step[0]], in[1][i * step[1]], in[2][i * step[2]]);
        }
        out[i] = results[slot];
    }
}

#define MAP_LOOP(NAME, operands) map_loop(scalar_##NAME, operands, n, out, in, repeated)
#define MAP_CACHED(NAME, operands) map_cached(scalar_##NAME, n, out, in, repeated)

#ifdef LIBMVEC
#include "linalg/vector_math.h"

/* The last, short group is padded, so that equal arguments give equal bits wherever they stand. */
INLINE void map_vector(lanes f(lanes, lanes), size_t n, double *out, const double *const in[3], unsigned repeated)
{
    lanes a = spread(*in[0]), b = spread(*in[1]);
    size_t i = 0;
    for (; i + LANES <= n; i += LANES)
        store(out + i, f(repeated & 1 ? a : load(in[0] + i), repeated & 2 ? b : load(in[1] + i)));
    if (i == n)
        return;
    for (size_t k = 0; k < LANES; k++) {
        size_t at = i + k < n ? i + k : i;
        a[k] = repeated & 1 ? a[k] : in[0][at];
        b[k] = repeated & 2 ? b[k] : in[1][at];
    }
    lanes rest = f(a, b);
    memcpy(out + i, &rest, (n - i) * sizeof *out);
}
#define MAP_VECTOR(NAME, operands) (void)scalar_##NAME, map_vector(vector_##NAME, n, out, in, repeated)
#else
#define MAP_VECTOR MAP_LOOP
#endif

#define DEFINE_MAP(NAME, name, operands, kernel, value, ...)                                    \
    static inline double scalar_##NAME(double a, double b, double c)                            \
    {                                                                                           \
        (void)b, (void)c;                                                                       \
        return value;                                                                           \
    }                                                                                           \
    static void map_##NAME(size_t n, double *out, const double *const in[3], unsigned repeated) \
    {                                                                                           \
        MAP_##kernel(NAME, operands);                                                           \
    }
ND_ELEMENTWISE(DEFINE_MAP)

/* Plain products, in groups, up to the first that has a NaN. Returns how many it has stored. */
INLINE size_t multiply_until_nan(size_t n, double *out, const double *a, bool is_repeated, const double *b)
{
    enum { GROUP = 8 };
    const lanes zeros = {0}; /* added, since TIMES gives +0 where a factor is 0 */
    size_t i = 0;
    for (double a0 = *a; i + GROUP * LANES <= n; i += GROUP * LANES) {
        lanes p[GROUP];
        for (size_t k = 0; k < GROUP; k++)
            p[k] = MULTIPLY_ADD(is_repeated ? a0 - zeros : load(a + i + k * LANES), load(b + i + k * LANES), zeros);
        if (isnan(total(((p[0] + p[1]) + (p[2] + p[3])) + ((p[4] + p[5]) + (p[6] + p[7])))))
            break;
        for (size_t k = 0; k < GROUP; k++)
            store(out + i + k * LANES, p[k]);
    }
    return i;
}

/* Most of a derivative's work is TIMES. It differs from a plain product only where that is NaN. */
static void map_times_quickly(size_t n, double *out, const double *const in[3], unsigned repeated)
{
    bool is_swapped = repeated & 2, is_repeated = repeated & 3;
    const double *a = in[is_swapped], *b = in[!is_swapped];
    size_t done = is_repeated ? multiply_until_nan(n, out, a, true, b) : multiply_until_nan(n, out, a, false, b);
    if (done < n)
        map_TIMES(n - done, out + done, (const double *[3]){is_repeated ? a : a + done, b + done, b}, is_repeated);
}

/* Σ a[i] b[i], or Σ a[i] without b. Four accumulators hide the latency of addition. */
INLINE double accumulate(size_t n, const double *a, const double *b)
{
    lanes sums[4] = {{0}};
    size_t i = 0;
    for (; i + 4 * LANES <= n; i += 4 * LANES)
        for (size_t k = 0; k < 4; k++) {
            lanes term = load(a + i + k * LANES);
            if (b)
                sums[k] = MULTIPLY_ADD(term, load(b + i + k * LANES), sums[k]);
            else
                sums[k] += term;
        }
    for (; i + LANES <= n; i += LANES)
        if (b)
            sums[0] = MULTIPLY_ADD(load(a + i), load(b + i), sums[0]);
        else
            sums[0] += load(a + i);
    double result = total((sums[0] + sums[1]) + (sums[2] + sums[3]));
    for (; i < n; i++)
        result += b ? a[i] * b[i] : a[i];
    return result;
}

static double sum(size_t n, const double *a)
{
    return accumulate(n, a, NULL);
}

static __attribute__((nonnull)) double dot(size_t n, const double *a, const double *b)
{
    return accumulate(n, a, b);
}

static void combine_columns(nd_view a, const double *v, double *out)
{
    size_t i = 0;
    for (; i + 4 * LANES <= a.rows; i += 4 * LANES) {
        lanes sums[4] = {{0}};
        for (size_t j = 0; j < a.columns; j++)
            for (size_t k = 0; k < 4; k++)
                sums[k] += load(a.values + j * a.stride + i + k * LANES) * v[j];
        for (size_t k = 0; k < 4; k++)
            store(out + i + k * LANES, sums[k]);
    }
    for (; i < a.rows; i++) {
        out[i] = 0;
        for (size_t j = 0; j < a.columns; j++)
            out[i] += a.values[j * a.stride + i] * v[j];
    }
}

/* A tile of 4 by 2 inner products: six loads feed eight multiplications. */
static void add_tile(nd_view a, nd_view b, nd_view out, size_t row, size_t column)
{
    const double *left = a.values + row * a.stride, *right = b.values + column * b.stride;
    lanes sums[4][2] = {{{0}}};
    size_t whole = a.rows - a.rows % LANES;
    for (size_t i = 0; i < whole; i += LANES)
        for (size_t r = 0; r < 4; r++)
            for (size_t c = 0; c < 2; c++)
                sums[r][c] = MULTIPLY_ADD(load(left + r * a.stride + i), load(right + c * b.stride + i), sums[r][c]);
    for (size_t r = 0; r < 4; r++)
        for (size_t c = 0; c < 2; c++) {
            double result = total(sums[r][c]);
            for (size_t i = whole; i < a.rows; i++)
                result += left[r * a.stride + i] * right[c * b.stride + i];
            out.values[row + r + (column + c) * out.stride] += result;
        }
}

static void add_cross_product(nd_view a, nd_view b, nd_view out)
{
    size_t tiled_rows = a.columns - a.columns % 4, tiled_columns = b.columns - b.columns % 2;
    for (size_t column = 0; column < b.columns; column++)
        for (size_t row = 0; row < a.columns; row++) {
            if (row >= tiled_rows || column >= tiled_columns)
                out.values[row + column * out.stride] +=
                    dot(a.rows, a.values + row * a.stride, b.values + column * b.stride);
            else if (row % 4 == 0 && column % 2 == 0)
                add_tile(a, b, out, row, column);
        }
}

#define LIST_MAP(NAME, ...) [ND_##NAME] = ND_##NAME == ND_TIMES ? map_times_quickly : map_##NAME,
const nd_kernels KERNEL_SET = {
    KERNEL_SET_NAME, {ND_ELEMENTWISE(LIST_MAP)}, sum, dot, combine_columns, add_cross_product,
};
