#include "linalg/convolution.h"

#include <float.h>
#include <gsl/gsl_fft_complex.h>

#include "base/scratch.h"
#include "linalg/kernels.h"
#include "linalg/vector.h"

/* Direct sums keep the digits of small terms, as a likelihood needs. They are taken up to this many products, which is
 * a few milliseconds, and wherever they cost less than the transforms do for each term. */
static const double FEW_PRODUCTS = 2e7, PRODUCTS_IN_A_TRANSFORM = 600;

static ptrdiff_t end_of(nd_terms v)
{
    return v.first + v.count;
}

/* The terms from `first` up to `end`, as far as it has them. */
static nd_terms within(nd_terms v, ptrdiff_t first, ptrdiff_t end)
{
    first = first > v.first ? first : v.first;
    end = end < end_of(v) ? end : end_of(v);
    return end > first ? (nd_terms){v.values + (first - v.first), first, end - first} : (nd_terms){v.values, first, 0};
}

static nd_terms without_outer_zeros(nd_terms v)
{
    while (v.count > 0 && v.values[v.count - 1] == 0)
        v.count--;
    while (v.count > 0 && v.values[0] == 0)
        v.values++, v.first++, v.count--;
    return v;
}

static bool is_finite(nd_terms v)
{
    return nd_all_finite((size_t)v.count, v.values);
}

static double products_in(ptrdiff_t a_count, ptrdiff_t b_count, ptrdiff_t out_count)
{
    double a = (double)a_count, b = (double)b_count;
    return nd_min(a * b, nd_min(a, b) * (double)out_count);
}

static double cost_of_transforms(ptrdiff_t a_count, ptrdiff_t b_count)
{
    return PRODUCTS_IN_A_TRANSFORM * (double)(a_count + b_count);
}

double nd_convolution_cost(ptrdiff_t a_count, ptrdiff_t b_count, ptrdiff_t out_count)
{
    return nd_min(products_in(a_count, b_count, out_count), nd_max(FEW_PRODUCTS, cost_of_transforms(a_count, b_count)));
}

static double zero_safe_dot(size_t n, const double *a, const double *b)
{
    double sum = 0;
    for (size_t k = 0; k < n; k++)
        sum += a[k] == 0 || b[k] == 0 ? 0 : a[k] * b[k];
    return sum;
}

static void by_sums(nd_terms a, nd_terms b, bool zero_safe, nd_terms out, nd_scratch *scratch)
{
    double *backwards = nd_scratch_doubles(scratch, (size_t)b.count);
    if (!backwards)
        return;
    for (ptrdiff_t k = 0; k < b.count; k++)
        backwards[k] = b.values[b.count - 1 - k];
    double (*dot)(size_t, const double *, const double *) = zero_safe ? zero_safe_dot : nd_simd()->dot;
    for (ptrdiff_t i = out.first; i < end_of(out); i++) {
        ptrdiff_t first = i - end_of(b) + 1;
        nd_terms part = within(a, first, first + b.count);
        out.values[i - out.first] = dot((size_t)part.count, part.values, backwards + (part.first - first));
    }
}

/* The least number from `least` on that has no prime factor beyond 5. */
static size_t smooth_size(size_t least)
{
    size_t best = SIZE_MAX;
    for (size_t fives = 1; fives < 5 * least; fives *= 5)
        for (size_t odd = fives; odd < 3 * least; odd *= 3) {
            size_t size = odd;
            while (size < least)
                size *= 2;
            best = size < best ? size : best;
        }
    return best;
}

/* Copies the finite terms to every other double, with a norm near 1. Returns the power of 2 that it took off. */
static int interleave(nd_terms v, double *to, bool *has_negative)
{
    double greatest = DBL_MIN, squares = 0;
    for (ptrdiff_t k = 0; k < v.count; k++) {
        to[2 * k] = isfinite(v.values[k]) ? v.values[k] : 0;
        greatest = nd_max(greatest, fabs(to[2 * k]));
        *has_negative |= to[2 * k] < 0;
    }
    double scale = ldexp(1, -ilogb(greatest));
    for (ptrdiff_t k = 0; k < v.count; k++) {
        to[2 * k] *= scale;
        squares += to[2 * k] * to[2 * k];
    }
    int of_norm = ilogb(1 + squares) / 2;
    scale = ldexp(1, -of_norm);
    for (ptrdiff_t k = 0; k < v.count; k++)
        to[2 * k] *= scale;
    return ilogb(greatest) + of_norm;
}

/* Sets to NaN what the terms of `a` that are not finite reach. */
static void spoil(nd_terms a, nd_terms b, nd_terms out)
{
    ptrdiff_t done = out.first;
    for (ptrdiff_t j = a.first; j < end_of(a); j++)
        if (!isfinite(a.values[j - a.first])) {
            nd_terms part = within(out, j + b.first > done ? j + b.first : done, j + end_of(b));
            nd_fill((size_t)part.count, NAN, part.values);
            done = j + end_of(b);
        }
}

/* The convolution of a + ib with itself has twice that of a and b as its imaginary part. */
static void by_transforms(nd_terms a, nd_terms b, nd_terms out, nd_scratch *scratch)
{
    /* What wraps around must miss the terms that are wanted. */
    ptrdiff_t skipped = out.first - a.first - b.first, whole = a.count + b.count - 1;
    double least = nd_max((double)(whole - skipped), (double)(skipped + out.count));
    size_t size = smooth_size((size_t)nd_max(least, nd_max((double)a.count, (double)b.count)));
    double *z = nd_scratch_doubles(scratch, 2 * size);
    gsl_fft_complex_workspace work = {size, nd_scratch_doubles(scratch, 2 * size)};
    gsl_fft_complex_wavetable *table = scratch->failed ? NULL : gsl_fft_complex_wavetable_alloc(size);
    if (!table) {
        scratch->failed = true;
        return;
    }
    bool has_negative = false;
    int exponent = interleave(a, z, &has_negative);
    exponent += interleave(b, z + 1, &has_negative);
    gsl_fft_complex_forward(z, 1, size, table, &work);
    for (double *term = z; term < z + 2 * size; term += 2) {
        double re = term[0], im = term[1];
        term[0] = (re - im) * (re + im), term[1] = 2 * re * im;
    }
    gsl_fft_complex_backward(z, 1, size, table, &work);
    gsl_fft_complex_wavetable_free(table);
    for (ptrdiff_t k = 0; k < out.count; k++) {
        double term = ldexp(z[2 * (skipped + k) + 1] / (2 * (double)size), exponent);
        out.values[k] = has_negative ? term : fabs(term);
    }
    spoil(a, b, out);
    spoil(b, a, out);
}

bool nd_convolve(nd_terms a, nd_terms b, bool zero_safe, nd_terms out)
{
    nd_fill((size_t)out.count, 0, out.values);
    bool all_finite = is_finite(a) && is_finite(b);
    if (zero_safe || all_finite)
        a = without_outer_zeros(a), b = without_outer_zeros(b);
    out = within(out, a.first + b.first, end_of(a) + end_of(b) - 1);
    if (a.count == 0 || b.count == 0 || out.count == 0)
        return true;
    nd_scratch scratch = {0};
    if (nd_convolution_cost(a.count, b.count, out.count) < products_in(a.count, b.count, out.count))
        by_transforms(a, b, out, &scratch);
    else
        by_sums(a, b, zero_safe && !all_finite, out, &scratch);
    bool succeeded = !scratch.failed;
    nd_scratch_free(&scratch);
    return succeeded;
}
