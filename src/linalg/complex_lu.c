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

void nd_complex_solve(const nd_complex_lu *lu, size_t count, double complex *b)
{
    size_t n = lu->n;
    double complex *end = b + count * n;
    for (size_t k = 0; k < n; k++)
        for (double complex *column = b; column < end; column += n)
            eliminate(lu, k, column);
    for (size_t k = n; k-- > 0;)
        for (double complex *column = b; column < end; column += n) {
            const double complex *upper = lu->entries + k * n;
            double complex x = column[k] = nd_complex_product(column[k], upper[k]);
            for (size_t i = lu->first[k]; i < k; i++)
                column[i] -= nd_complex_product(upper[i], x);
        }
}
