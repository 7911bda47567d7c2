#include "linalg/regression.h"

#include <stdlib.h>

#include "base/scratch.h"
#include "linalg/dense.h"
#include "linalg/vector.h"

/* Of a column's norm. R's 1e-7 would discard a term of NIST's Filip polynomial. */
static const double ALIASED = 1e-11;
enum { REFINEMENTS = 3, MOST_WORK_ON_TRIANGLE = 20000000 };

typedef struct {
    size_t rank, *kept;
    double *triangle; /* R of the kept columns and then y */
    double *lower;    /* R' of the kept columns */
} factorisation;

/* Dropping a column leaves a small matrix to triangulate again, so the data are read only once. */
static bool pivot_out_aliases(factorisation *f, double *work)
{
    for (size_t j = 0; j < f->rank;) {
        size_t size = f->rank + 1;
        const double *column = f->triangle + j * size;
        if (fabs(column[j]) > ALIASED * nd_norm(j + 1, column)) {
            j++;
            continue;
        }
        nd_copy(j * size, f->triangle, work);
        nd_copy((size - j - 1) * size, column + size, work + j * size);
        memmove(f->kept + j, f->kept + j + 1, (--f->rank - j) * sizeof *f->kept);
        if (!nd_qr_triangle(size, size - 1, work, f->triangle))
            return false;
    }
    for (size_t j = 0; j < f->rank; j++)
        for (size_t i = j; i < f->rank; i++)
            f->lower[i + j * f->rank] = f->triangle[j + i * (f->rank + 1)];
    return true;
}

/* Q = X R⁻¹ is orthogonal only as far as R is accurate; the Cholesky factor of Q'Q corrects R for the rest. */
static void refine_triangle(nd_view x, factorisation *f, double *gram, long double *q)
{
    size_t n = f->rank;
    nd_fill(n * n, 0, gram);
    long double *sums = q + n;
    for (size_t i = 0; i < x.rows; i++)
        for (size_t j = 0; j < n; j++) {
            q[j] = x.values[i + f->kept[j] * x.rows];
            for (size_t k = 0; k < j; k++)
                q[j] -= f->lower[j + k * n] * q[k];
            q[j] /= f->lower[j + j * n];
            for (size_t k = 0; k <= j; k++)
                gram[j + k * n] = (double)(sums[j + k * n] += q[j] * q[k]);
        }
    bool positive = nd_cholesky(n, gram);
    for (size_t j = 0; positive && j < n; j++)
        for (size_t i = j; i < n; i++) {
            long double entry = 0;
            for (size_t k = j; k <= i; k++)
                entry += (long double)f->lower[i + k * n] * gram[k + j * n];
            f->lower[i + j * n] = (double)entry;
        }
}

/* Leaves the residuals of b, and X' times them. */
static void find_residuals(nd_view x, const double *y, const factorisation *f, const double *b, double *residuals,
                           long double *sums)
{
    for (size_t j = 0; j < f->rank; j++)
        sums[j] = 0;
    for (size_t i = 0; i < x.rows; i++) {
        long double r = y[i];
        for (size_t j = 0; j < f->rank; j++)
            r -= (long double)x.values[i + f->kept[j] * x.rows] * b[j];
        for (size_t j = 0; j < f->rank; j++)
            sums[j] += x.values[i + f->kept[j] * x.rows] * r;
        residuals[i] = (double)r;
    }
}

static void solve(nd_view x, const double *y, const factorisation *f, double *b, double *residuals, double *step,
                  long double *sums)
{
    nd_copy(f->rank, f->triangle + f->rank * (f->rank + 1), b);
    nd_solve_lower_transposed(f->rank, f->lower, f->rank, b);
    for (int round = 0;; round++) {
        find_residuals(x, y, f, b, residuals, sums);
        if (round == REFINEMENTS)
            return;
        for (size_t j = 0; j < f->rank; j++)
            step[j] = (double)sums[j];
        nd_cholesky_solve(f->rank, f->lower, f->rank, step);
        nd_step(f->rank, b, 1, step, step);
        if (nd_same(f->rank, b, step) || !nd_all_finite(f->rank, step))
            return;
        nd_copy(f->rank, step, b);
    }
}

bool nd_regress(nd_view x, const double *y, double *coefficients, double *residuals, double *inverse)
{
    size_t m = x.rows, n = x.columns;
    nd_scratch scratch = {0};
    factorisation f = {n, nd_scratch_take(&scratch, n, sizeof(size_t)), nd_scratch_doubles(&scratch, (n + 1) * (n + 1)),
                       nd_scratch_doubles(&scratch, n * n)};
    double *work = nd_scratch_doubles(&scratch, (m > n ? m : n + 1) * (n + 1)), *b = nd_scratch_doubles(&scratch, n);
    bool small = (double)m * (double)(n * n) <= MOST_WORK_ON_TRIANGLE;
    long double *sums = calloc(small ? (n + 1) * (n + 1) : n, sizeof *sums);
    bool done = sums && !scratch.failed;
    if (done) {
        for (size_t j = 0; j < n; j++)
            f.kept[j] = j;
        nd_copy(m * n, x.values, work);
        nd_copy(m, y, work + m * n);
        done = nd_qr_triangle(m, n + 1, work, f.triangle) && pivot_out_aliases(&f, work);
    }
    if (done) {
        solve(x, y, &f, b, residuals, work, sums);
        if (small)
            refine_triangle(x, &f, work, sums);
        nd_fill(n, NAN, coefficients);
        nd_fill(n * n, NAN, inverse);
    }
    for (size_t j = 0; done && j < f.rank; j++) {
        coefficients[f.kept[j]] = b[j];
        nd_fill(f.rank, 0, work);
        work[j] = 1;
        nd_cholesky_solve(f.rank, f.lower, f.rank, work);
        for (size_t i = j; i < f.rank; i++)
            inverse[f.kept[i] + f.kept[j] * n] = inverse[f.kept[j] + f.kept[i] * n] = work[i];
    }
    free(sums);
    nd_scratch_free(&scratch);
    return done;
}
