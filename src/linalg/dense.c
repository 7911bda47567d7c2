#include "linalg/dense.h"

#include <cblas.h>
#include <float.h>
#include <lapacke.h>

#include "base/buffer.h"
#include "base/scratch.h"
#include "linalg/panels.h"
#include "linalg/vector.h"

/* Up to this many columns, our kernels beat BLAS, which first packs its operands. */
enum { THIN = 24 };
/* Up to this many entries, LAPACK spends longer on setting up than plain loops take in all: for an SVD, and for QR. */
enum { TINY_SVD = 18, SMALL_QR = 1024 };

void nd_dense_init(void)
{
    openblas_set_num_threads(1);
}

typedef struct {
    nd_view a, b, out;
    bool is_crossed; /* out += A'B, and not out = A B */
} product;

static void multiply_columns(const void *context, size_t first, size_t count)
{
    const product *p = context;
    cblas_dgemm(CblasColMajor, p->is_crossed ? CblasTrans : CblasNoTrans, CblasNoTrans, (int)p->out.rows, (int)count,
                (int)p->b.rows, 1, p->a.values, (int)p->a.stride, p->b.values + first * p->b.stride, (int)p->b.stride,
                p->is_crossed, p->out.values + first * p->out.stride, (int)p->out.stride);
}

static void multiply_by_blas(product p)
{
    nd_for_panels(p.b.columns, p.a.rows * p.a.columns, multiply_columns, &p);
}

void nd_multiply(nd_view a, nd_view b, nd_view out)
{
    if (a.columns <= THIN || a.rows == 0) {
        for (size_t j = 0; j < b.columns; j++)
            nd_simd()->combine_columns(a, b.values + j * b.stride, out.values + j * out.stride);
    } else if (b.columns == 1) {
        nd_fill(a.rows, 0, out.values);
        cblas_dgemv(CblasColMajor, CblasNoTrans, (int)a.rows, (int)a.columns, 1, a.values, (int)a.stride, b.values, 1,
                    1, out.values, 1);
    } else {
        multiply_by_blas((product){a, b, out, false});
    }
}

void nd_add_cross_product(nd_view a, nd_view b, nd_view out)
{
    if (a.columns <= THIN || b.columns < 4 || a.rows == 0)
        nd_simd()->add_cross_product(a, b, out);
    else
        multiply_by_blas((product){a, b, out, true});
}

void nd_apply(size_t rows, size_t columns, const double *a, const double *v, double *out)
{
    nd_multiply(nd_matrix(a, rows, columns), nd_matrix(v, columns, 1), nd_matrix(out, rows, 1));
}

void nd_apply_transposed(size_t rows, size_t columns, const double *a, const double *v, double *out)
{
    for (size_t j = 0; j < columns; j++)
        out[j] = nd_dot(rows, a + j * rows, v);
}

void nd_symmetrize(size_t n, double *a)
{
    for (size_t j = 0; j < n; j++)
        for (size_t i = 0; i < j; i++)
            a[i + j * n] = a[j + i * n] = 0.5 * a[i + j * n] + 0.5 * a[j + i * n];
}

/* Rows of a matrix are read a strip at a time, which stays in the first-level cache. */
enum { STRIP = 16 };

bool nd_is_symmetric(size_t n, const double *a)
{
    bool differs = false;
    for (size_t first = 0; first < n && !differs; first += STRIP)
        for (size_t i = first; i < n; i++)
            for (size_t j = first; j < first + STRIP && j < i; j++)
                differs |= a[i + j * n] != a[j + i * n];
    return !differs;
}

void nd_mirror_lower(nd_view a)
{
    for (size_t first = 0; first < a.rows; first += STRIP)
        for (size_t i = first; i < a.rows; i++)
            for (size_t j = first; j < first + STRIP && j < i; j++)
                a.values[j + i * a.stride] = a.values[i + j * a.stride];
}

static nd_view columns_of(nd_view a, size_t first, size_t count)
{
    return (nd_view){a.values + first * a.stride, a.rows, count, a.stride};
}

/* Halves the diagonal until its blocks are too small for BLAS to gain on. */
static void add_lower_cross_product(nd_view a, nd_view b, nd_view out) // NOLINT(misc-no-recursion): to a depth of log n
{
    size_t half = a.columns / 2, rest = a.columns - half;
    if (half <= THIN) {
        nd_add_cross_product(a, b, out);
        return;
    }
    nd_view left = columns_of(b, 0, half), lower = columns_of(a, half, rest);
    add_lower_cross_product(columns_of(a, 0, half), left, (nd_view){out.values, half, half, out.stride});
    nd_add_cross_product(lower, left, (nd_view){out.values + half, rest, half, out.stride});
    add_lower_cross_product(lower, columns_of(b, half, rest),
                            (nd_view){out.values + half + half * out.stride, rest, rest, out.stride});
}

void nd_add_symmetric_cross_product(nd_view a, nd_view b, nd_view out)
{
    add_lower_cross_product(a, b, out);
    if (a.columns / 2 > THIN)
        nd_mirror_lower(out);
}

static bool is_zero(size_t n, const double *v)
{
    double sum = 0;
#pragma omp simd reduction(+ : sum)
    for (size_t i = 0; i < n; i++)
        sum += fabs(v[i]);
    return sum == 0;
}

static bool is_diagonal(size_t n, const double *a)
{
    for (size_t j = 0; j + 1 < n; j++)
        if (!is_zero(n, a + j * (n + 1) + 1))
            return false;
    return true;
}

typedef struct {
    size_t n;
    const double *v, *d;
    double *middle, *out;
    bool is_diagonal, is_symmetric;
} sandwich;

static void sandwich_columns(const void *context, size_t first, size_t count)
{
    const sandwich *s = context;
    size_t n = s->n, top = s->is_symmetric ? first : 0;
    const double *right = s->v + first * n;
    double *middle = s->middle + first * n;
    /* Until the last product, the first column of the result can hold the diagonal in one run. */
    double *diagonal = s->out + first * n;
    for (size_t i = 0; s->is_diagonal && i < n; i++)
        diagonal[i] = s->d[i + i * n];
    for (size_t j = 0; s->is_diagonal && j < count; j++)
        for (size_t i = 0; i < n; i++)
            middle[i + j * n] = diagonal[i] * right[i + j * n];
    if (!s->is_diagonal)
        cblas_dgemm(CblasColMajor, CblasTrans, CblasNoTrans, (int)n, (int)count, (int)n, 1, s->d, (int)n, right, (int)n,
                    0, middle, (int)n);
    cblas_dgemm(CblasColMajor, CblasNoTrans, CblasNoTrans, (int)(n - top), (int)count, (int)n, 1, s->v + top, (int)n,
                middle, (int)n, 0, s->out + top + first * n, (int)n);
}

bool nd_sandwich(size_t n, const double *v, const double *d, double *out)
{
    sandwich s = {n, v, d, NULL, out, is_diagonal(n, d), false};
    bool vanishes = s.is_diagonal;
    for (size_t i = 0; i < n; i++)
        vanishes &= d[i + i * n] == 0;
    if (vanishes) {
        nd_fill(n * n, 0, out);
        return true;
    }
    nd_buffer *middle = nd_buffer_new(n * n * sizeof(double));
    if (!middle)
        return false;
    s.middle = middle->data;
    s.is_symmetric = (s.is_diagonal || nd_is_symmetric(n, d)) && nd_is_symmetric(n, v);
    nd_for_panels(n, n * n, sandwich_columns, &s);
    if (s.is_symmetric)
        nd_mirror_lower(nd_matrix(out, n, n));
    nd_buffer_release(middle);
    return true;
}

bool nd_cholesky(size_t n, double *a)
{
    return n == 0 || (nd_all_finite(n * n, a) && LAPACKE_dpotrf_work(LAPACK_COL_MAJOR, 'L', (int)n, a, (int)n) == 0);
}

void nd_solve_lower(size_t n, const double *factor, size_t stride, double *b)
{
    for (size_t j = 0; j < n; j++) {
        b[j] /= factor[j + j * stride];
        nd_step(n - j - 1, b + j + 1, -b[j], factor + j + 1 + j * stride, b + j + 1);
    }
}

void nd_solve_lower_transposed(size_t n, const double *factor, size_t stride, double *b)
{
    for (size_t j = n; j-- > 0;)
        b[j] = (b[j] - nd_dot(n - j - 1, factor + j + 1 + j * stride, b + j + 1)) / factor[j + j * stride];
}

void nd_cholesky_solve(size_t n, const double *factor, size_t stride, double *b)
{
    nd_solve_lower(n, factor, stride, b);
    nd_solve_lower_transposed(n, factor, stride, b);
}

bool nd_linear_solve(size_t n, const double *a, size_t count, double *b)
{
    if (n == 0 || count == 0)
        return true;
    nd_scratch scratch = {0};
    double *copy = nd_scratch_doubles(&scratch, 2 * n * n), *right = nd_scratch_doubles(&scratch, n * count);
    double *work = nd_scratch_doubles(&scratch, 6 * n), *errors = nd_scratch_doubles(&scratch, 2 * count);
    lapack_int *pivots = nd_scratch_take(&scratch, 2 * n, sizeof *pivots), size = (lapack_int)n;
    bool solved = !scratch.failed && nd_all_finite(n * n, a);
    if (solved) {
        /* The expert driver equilibrates first, so that units alone never make a matrix singular. */
        char equilibrated;
        double condition;
        nd_copy(n * n, a, copy);
        nd_copy(n * count, b, right);
        solved = LAPACKE_dgesvx_work(LAPACK_COL_MAJOR, 'E', 'N', size, (int)count, copy, size, copy + n * n, size,
                                     pivots, &equilibrated, work + 4 * n, work + 5 * n, right, size, b, size,
                                     &condition, errors, errors + count, work, pivots + n) == 0;
    }
    nd_scratch_free(&scratch);
    return solved;
}

bool nd_rough_solve(size_t n, double *a, size_t count, double *b)
{
    if (n == 0)
        return true;
    nd_scratch scratch = {0};
    lapack_int *pivots = nd_scratch_take(&scratch, n, sizeof *pivots), size = (lapack_int)n;
    bool solved = pivots && LAPACKE_dgesv_work(LAPACK_COL_MAJOR, size, (int)count, a, size, pivots, b, size) == 0;
    nd_scratch_free(&scratch);
    return solved && nd_all_finite(n * count, b);
}

bool nd_eigen(size_t n, double *a, double *values)
{
    enum { SMALL = 24 };
    if (n == 0 || !nd_all_finite(n * n, a))
        return n == 0;
    if (n > SMALL)
        return LAPACKE_dsyevd(LAPACK_COL_MAJOR, 'V', 'L', (int)n, a, (int)n, values) == 0;
    double work[3 * SMALL];
    return LAPACKE_dsyev_work(LAPACK_COL_MAJOR, 'V', 'L', (int)n, a, (int)n, values, work, 3 * SMALL) == 0;
}

static void rotate(size_t n, double *u, double *v, size_t stride, double cosine, double sine)
{
    for (size_t i = 0; i < n * stride; i += stride) {
        double first = u[i];
        u[i] = cosine * first + sine * v[i];
        v[i] = cosine * v[i] - sine * first;
    }
}

/* Householder's reflection I - tau v v', with v[0] = 1, which takes the first column to a multiple of the first axis.
 */
static void reflect(size_t rows, size_t columns, double *a, size_t stride)
{
    double length = nd_norm(rows, a), first = *a, image = -copysign(length, first), lead = first - image;
    if (length == 0)
        return;
    double tau = -lead / image;
    for (size_t i = 0; i < rows; i++)
        a[i] /= lead;
    *a = 1;
    for (double *column = a + stride; column < a + columns * stride; column += stride)
        nd_step(rows, column, -tau * nd_dot(rows, a, column), a, column);
    *a = image;
}

static bool factor_qr(size_t rows, size_t columns, double *a)
{
    if (rows * columns <= SMALL_QR) {
        for (size_t j = 0; j < columns && j + 1 < rows; j++)
            reflect(rows - j, columns - j, a + j + j * rows, rows);
        return true;
    }
    nd_scratch scratch = {0};
    size_t work_size = 64 * columns + 1;
    double *tau = nd_scratch_doubles(&scratch, columns), *work = nd_scratch_doubles(&scratch, work_size);
    bool done = !scratch.failed && LAPACKE_dgeqrf_work(LAPACK_COL_MAJOR, (int)rows, (int)columns, a, (int)rows, tau,
                                                       work, (int)work_size) == 0;
    nd_scratch_free(&scratch);
    return done;
}

bool nd_qr_triangle(size_t rows, size_t columns, double *a, double *r)
{
    bool done = nd_all_finite(rows * columns, a) && factor_qr(rows, columns, a);
    for (size_t j = 0; done && j < columns; j++)
        for (size_t i = 0; i < columns; i++)
            r[i + j * columns] = i <= j && i < rows ? a[i + j * rows] : 0;
    return done;
}

bool nd_triangle_of_gram(size_t n, double *a, double least)
{
    if (!nd_cholesky(n, a))
        return false;
    for (size_t j = 0; j < n; j++) {
        for (size_t i = 0; i < j; i++) {
            a[i + j * n] = a[j + i * n];
            a[j + i * n] = 0;
        }
        if (a[j + j * n] < least * nd_norm(j + 1, a + j * n))
            return false;
    }
    return true;
}

enum { GRAM_CHUNKS = 16, GRAM_BLOCK = 512 };

typedef struct {
    nd_view a;
    double *sums; /* a matrix for each chunk */
} gram;

static void add_gram_chunk(void *context, size_t chunk, int thread)
{
    (void)thread;
    const gram *g = context;
    size_t size = g->a.columns, end = (chunk + 1) * g->a.rows / GRAM_CHUNKS;
    for (size_t first = chunk * g->a.rows / GRAM_CHUNKS; first < end; first += GRAM_BLOCK) {
        nd_view block = {g->a.values + first, end - first < GRAM_BLOCK ? end - first : GRAM_BLOCK, size, g->a.stride};
        nd_add_cross_product(block, block, nd_matrix(g->sums + chunk * size * size, size, size));
    }
}

bool nd_quick_triangle(size_t rows, size_t size, const double *a, bool augmented, double *r)
{
    nd_scratch scratch = {0};
    bool tall = rows > ND_TALL && rows > GRAM_CHUNKS * size && size > 0;
    gram g = {nd_matrix(a, rows, size), tall ? nd_scratch_doubles(&scratch, GRAM_CHUNKS * size * size) : NULL};
    if (!g.sums)
        return false;
    nd_parallel_for(GRAM_CHUNKS, add_gram_chunk, &g);
    nd_fill(size * size, 0, r);
    for (size_t chunk = 0; chunk < GRAM_CHUNKS; chunk++)
        nd_step(size * size, r, 1, g.sums + chunk * size * size, r);
    nd_scratch_free(&scratch);
    if (augmented)
        r[size * size - 1] = 2 * r[size * size - 1] + DBL_MIN; /* kept positive for a perfect fit */
    return nd_triangle_of_gram(size, r, augmented ? 1e-4 : 1e-2);
}

/* Turns columns j and k square to each other, or swaps them where the later is longer. False if it need not. */
static bool turn_columns(size_t n, double *a, double *v_transposed, size_t j, size_t k)
{
    double *u = a + j * n, *v = a + k * n, uu = nd_dot(n, u, u), vv = nd_dot(n, v, v), uv = nd_dot(n, u, v);
    double cosine = 0, sine = 1;
    if (fabs(uv) > 2 * DBL_EPSILON * sqrt(uu) * sqrt(vv)) {
        double zeta = (uu - vv) / (2 * uv), tangent = copysign(1, zeta) / (fabs(zeta) + hypot(1, zeta));
        cosine = 1 / sqrt(1 + tangent * tangent);
        sine = tangent * cosine;
    } else if (uu >= vv) {
        return false;
    }
    rotate(n, u, v, 1, cosine, sine);
    rotate(n, v_transposed + j, v_transposed + k, n, cosine, sine);
    return true;
}

/* One-sided Jacobi (Hestenes 1958). */
static void tiny_svd(size_t n, double *a, double *values, double *v_transposed)
{
    for (size_t i = 0; i < n * n; i++)
        v_transposed[i] = i % (n + 1) == 0;
    for (int sweep = 0, turned = 1; turned && sweep < 30; sweep++) {
        turned = 0;
        for (size_t j = 0; j < n; j++)
            for (size_t k = j + 1; k < n; k++)
                turned |= turn_columns(n, a, v_transposed, j, k);
    }
    for (size_t j = 0; j < n; j++) {
        values[j] = nd_norm(n, a + j * n);
        nd_scale(n, values[j] > 1e-300 ? 1 / values[j] : 0, a + j * n);
    }
}

bool nd_svd(size_t n, double *a, double *values, double *v_transposed)
{
    if (n == 0 || !nd_all_finite(n * n, a))
        return n == 0;
    if (n * n <= TINY_SVD && fabs(log2(nd_max_abs(n * n, a))) < 100) {
        tiny_svd(n, a, values, v_transposed);
        return true;
    }
    nd_scratch scratch = {0};
    size_t work_size = (n > 32 ? 70 : 5) * n;
    double *work = nd_scratch_doubles(&scratch, work_size);
    bool done = work && LAPACKE_dgesvd_work(LAPACK_COL_MAJOR, 'O', 'A', (int)n, (int)n, a, (int)n, values, NULL, 1,
                                            v_transposed, (int)n, work, (int)work_size) == 0;
    nd_scratch_free(&scratch);
    return done;
}
