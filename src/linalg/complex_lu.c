#include "linalg/complex_lu.h"

#include <math.h>

nd_complex_lu nd_new_complex_lu(nd_scratch *scratch, size_t n)
{
    return (nd_complex_lu){n, nd_scratch_take(scratch, n * n, sizeof(double complex)),
                           nd_scratch_take(scratch, n, sizeof(size_t)), nd_scratch_take(scratch, n, sizeof(size_t)),
                           nd_scratch_take(scratch, n, sizeof(size_t))};
}

static double size_of(double complex z)
{
    return fabs(creal(z)) + fabs(cimag(z));
}

/* Step k of the elimination, on one column. */
static inline void eliminate(const nd_complex_lu *lu, size_t k, double complex *column)
{
    double complex pivot = column[lu->pivots[k]];
    column[lu->pivots[k]] = column[k];
    column[k] = pivot;
    for (size_t i = k + 1; pivot != 0 && i <= lu->last[k]; i++)
        column[i] -= nd_complex_product(lu->entries[i + k * lu->n], pivot);
}

/* Column by column. The diagonal gets the pivots' inverses. */
bool nd_complex_factor(nd_complex_lu *lu)
{
    for (size_t n = lu->n, j = 0; j < n; j++) {
        double complex *column = lu->entries + j * n;
        for (size_t k = 0; k < j; k++)
            eliminate(lu, k, column);
        size_t best = j, first = 0, last = n - 1;
        while (first < j && column[first] == 0)
            first++;
        while (last > j && column[last] == 0)
            last--;
        for (size_t i = j + 1; i <= last; i++)
            best = size_of(column[i]) > size_of(column[best]) ? i : best;
        double size = size_of(column[best]);
        if (!(size > 0 && size < INFINITY))
            return false;
        double complex unit = column[best] / size;
        double complex inverse = conj(unit) / ((creal(unit) * creal(unit) + cimag(unit) * cimag(unit)) * size);
        column[best] = column[j];
        column[j] = inverse;
        for (size_t i = j + 1; i <= last; i++)
            column[i] = nd_complex_product(column[i], inverse);
        lu->pivots[j] = best, lu->first[j] = first, lu->last[j] = last;
    }
    return true;
}

/* A right-hand side. Where it is real, so are the factors. */
typedef struct {
    double *real, *imaginary;
    bool is_real;
} side;

static inline double complex get(side b, size_t i)
{
    return nd_complex(b.real[i], b.is_real ? 0 : b.imaginary[i]);
}

static inline void set(side b, size_t i, double complex value)
{
    b.real[i] = creal(value);
    if (!b.is_real)
        b.imaginary[i] = cimag(value);
}

static inline double complex times(side b, double complex entry, double complex x)
{
    return b.is_real ? creal(entry) * creal(x) : nd_complex_product(entry, x);
}

/* The columns are innermost, since they are many and do not wait for each other. */
__attribute__((always_inline)) static inline void solve(const nd_complex_lu *lu, size_t count, side b)
{
    size_t n = lu->n, end = count * n;
    for (size_t k = 0; k + 1 < n; k++) {
        for (size_t pivot = lu->pivots[k], at = 0; pivot != k && at < end; at += n) {
            double complex x = get(b, at + pivot);
            set(b, at + pivot, get(b, at + k));
            set(b, at + k, x);
        }
        for (size_t i = k + 1; i <= lu->last[k]; i++) {
            double complex entry = lu->entries[i + k * n];
            for (size_t at = 0; at < end; at += n)
                set(b, at + i, get(b, at + i) - times(b, entry, get(b, at + k)));
        }
    }
    for (size_t k = n; k-- > 0;) {
        double complex inverse = lu->entries[k + k * n];
        for (size_t at = 0; at < end; at += n)
            set(b, at + k, times(b, inverse, get(b, at + k)));
        for (size_t i = lu->first[k]; i < k; i++) {
            double complex entry = lu->entries[i + k * n];
            for (size_t at = 0; at < end; at += n)
                set(b, at + i, get(b, at + i) - times(b, entry, get(b, at + k)));
        }
    }
}

void nd_complex_solve(const nd_complex_lu *lu, size_t count, double *real, double *imaginary)
{
    solve(lu, count, (side){real, imaginary, false});
}

void nd_real_solve(const nd_complex_lu *lu, size_t count, double *b)
{
    solve(lu, count, (side){b, NULL, true});
}
