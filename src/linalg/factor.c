#include "linalg/factor.h"

#include <cblas.h>
#include <float.h>
#include <lapacke.h>

#include "base/scratch.h"
#include "linalg/dense.h"
#include "linalg/panels.h"
#include "linalg/scaling.h"
#include "linalg/vector.h"

/* An inverse or a product can lose half its digits. Averaging away this much moves a determinant by its square. */
static const double ROUNDING_ASYMMETRY = 1e-8;
/* A solution feels asymmetry in proportion, so no more than the factorisation's own rounding may be averaged away. */
static const double LAST_BITS = 16 * DBL_EPSILON;
/* Beyond this condition number, it is worth asking whether units are the cause. */
static const double SUSPECT_CONDITION = 1e7;

/* After the determinants come the method, the sizes of rows and of columns, the pivots and the triangles. */
enum { METHOD = ND_DETERMINANTS, SIZES };
enum { SINGULAR, CHOLESKY, LU };

typedef struct {
    size_t n;
    int method;
    double *rows, *columns; /* LU is of the matrix divided by these */
    lapack_int *pivots;
    double *triangles;
} parts;

size_t nd_factor_size(size_t n)
{
    return SIZES + 3 * n + n * n;
}

static parts parts_of(size_t n, const double *factor)
{
    double *sizes = (double *)factor + SIZES;
    return (parts){n, (int)factor[METHOD], sizes, sizes + n, (lapack_int *)(sizes + 2 * n), sizes + 3 * n};
}

/* Each pair is measured against its own row and column, so that units do not matter. */
static bool is_symmetric_to(double tolerance, size_t n, const double *a)
{
    for (size_t j = 0; j < n; j++)
        for (size_t i = 0; i < j; i++) {
            double upper = a[i + j * n], lower = a[j + i * n];
            if (upper == lower)
                continue;
            double size = fmax(fabs(upper), sqrt(fabs(a[i + i * n])) * sqrt(fabs(a[j + j * n])));
            if (!(fabs(upper - lower) <= tolerance * size))
                return false;
        }
    return true;
}

bool nd_is_nearly_symmetric(size_t n, const double *a)
{
    return is_symmetric_to(ROUNDING_ASYMMETRY, n, a);
}

/* One step of a blocked Cholesky: `width` columns are done down to the corner, which has `rest` rows. */
typedef struct {
    const double *block;
    double *below, *corner;
    int width, rest, stride;
} elimination;

static void solve_rows(const void *context, size_t first, size_t count)
{
    const elimination *e = context;
    cblas_dtrsm(CblasColMajor, CblasRight, CblasLower, CblasTrans, CblasNonUnit, (int)count, e->width, 1, e->block,
                e->stride, e->below + first, e->stride);
}

/* The column that has the same share of a triangle before it as column j has of a square. */
static size_t column_by_area(size_t side, size_t j)
{
    return side - (size_t)sqrt((double)(side * (side - j)));
}

static void update_corner(const void *context, size_t even_first, size_t even_count)
{
    const elimination *e = context;
    size_t first = column_by_area((size_t)e->rest, even_first);
    size_t count = column_by_area((size_t)e->rest, even_first + even_count) - first;
    double *diagonal = e->corner + first + first * (size_t)e->stride;
    const double *rows = e->below + first;
    cblas_dsyrk(CblasColMajor, CblasLower, CblasNoTrans, (int)count, e->width, -1, rows, e->stride, 1, diagonal,
                e->stride);
    cblas_dgemm(CblasColMajor, CblasNoTrans, CblasTrans, e->rest - (int)(first + count), (int)count, e->width, -1,
                rows + count, e->stride, rows, e->stride, 1, diagonal + count, e->stride);
}

static bool cholesky_in_place(size_t n, double *a)
{
    for (size_t j = 0, width; j < n; j += width) {
        width = n - j < 2 * (size_t)ND_PANEL_WIDTH ? n - j : ND_PANEL_WIDTH;
        double *block = a + j + j * n;
        size_t rest = n - j - width;
        if (LAPACKE_dpotrf_work(LAPACK_COL_MAJOR, 'L', (int)width, block, (int)n) != 0)
            return false;
        if (rest == 0)
            break;
        elimination e = {block, block + width, block + width + width * n, (int)width, (int)rest, (int)n};
        nd_for_panels(rest, width * width / 2, solve_rows, &e);
        nd_for_panels(rest, width * rest / 2, update_corner, &e);
    }
    /* An overflow on the way leaves NaN, which LAPACK takes for positive. */
    return n == 0 || a[n * n - 1] > 0;
}

static double log_of_diagonal(size_t n, const double *a)
{
    double sum = 0;
    for (size_t i = 0; i < n; i++)
        sum += log(fabs(a[i + i * n]));
    return sum;
}

void nd_lower_root(size_t n, const double *a, double *root)
{
    nd_copy(n * n, a, root);
    nd_symmetrize(n, root);
    if (!nd_all_finite(n * n, a) || !nd_is_nearly_symmetric(n, a) || !cholesky_in_place(n, root)) {
        nd_fill(n * n, NAN, root);
        return;
    }
    for (size_t j = 0; j < n; j++)
        nd_fill(j, 0, root + j * n);
}

static void solve_by_cholesky(size_t n, const double *root, size_t count, double *b)
{
    for (int pass = 0; pass < 2; pass++) {
        enum CBLAS_TRANSPOSE turn = pass ? CblasTrans : CblasNoTrans;
        if (count == 1)
            cblas_dtrsv(CblasColMajor, CblasLower, turn, CblasNonUnit, (int)n, root, (int)n, b, 1);
        else
            cblas_dtrsm(CblasColMajor, CblasLeft, CblasLower, turn, CblasNonUnit, (int)n, (int)count, 1, root, (int)n,
                        b, (int)n);
    }
}

static void solve_by_lu(const parts *f, bool transposed, size_t count, double *b)
{
    int n = (int)f->n;
    LAPACKE_dgetrs_work(LAPACK_COL_MAJOR, transposed ? 'T' : 'N', n, (int)count, f->triangles, n, f->pivots, b, n);
}

/* b = S⁻¹b or S'⁻¹b, where S is the matrix divided by its sizes. */
static void solve_scaled(const parts *f, bool transposed, double *b)
{
    if (f->method == LU) {
        solve_by_lu(f, transposed, 1, b);
        return;
    }
    for (size_t i = 0; i < f->n; i++)
        b[i] *= f->rows[i];
    solve_by_cholesky(f->n, f->triangles, 1, b);
    for (size_t i = 0; i < f->n; i++)
        b[i] *= f->rows[i];
}

static double scaled_norm(const parts *f, const double *a)
{
    double greatest = 0;
    for (size_t j = 0; j < f->n; j++) {
        double sum = 0;
        for (size_t i = 0; i < f->n; i++)
            sum += fabs(a[i + j * f->n]) / f->rows[i];
        greatest = nd_max(greatest, sum / f->columns[j]);
    }
    return greatest;
}

/* S's condition number, by Higham's estimate; or a cheaper figure that is not suspect. No entry of S exceeds 2, so its
 * determinant gives a bound; and one solve shows a singular S, unless a random vector misses by nine digits. */
static double condition_of(const parts *f, const double *a, double log_det_of_scaled, nd_scratch *scratch)
{
    size_t n = f->n;
    double most_norm = 2 * (double)n, bound = exp((double)(n + 1) * log(most_norm) - log_det_of_scaled), inverse = 0;
    if (bound < SUSPECT_CONDITION || log_det_of_scaled == -INFINITY)
        return bound;
    double *work = nd_scratch_doubles(scratch, 2 * n);
    lapack_int *signs = nd_scratch_take(scratch, n, sizeof *signs), request = 0, saved[3] = {0};
    if (scratch->failed)
        return INFINITY;
    for (size_t i = 0; i < n; i++)
        work[i] = nd_probe_entry(0, i);
    solve_scaled(f, false, work);
    bound = most_norm * nd_norm(n, work);
    if (bound < SUSPECT_CONDITION)
        return bound;
    while (LAPACKE_dlacn2_work((int)n, work + n, work, signs, &inverse, &request, saved) == 0 && request != 0)
        solve_scaled(f, request == 2, work);
    return isnan(inverse) ? INFINITY : inverse * scaled_norm(f, a);
}

static double log_of_sizes(const parts *f)
{
    double sum = 0;
    for (size_t i = 0; i < f->n; i++)
        sum += log(f->rows[i]) + log(f->columns[i]);
    return sum;
}

/* With the present sizes. Gives the condition number. */
static double factorise_by_lu(parts *f, const double *a, nd_scratch *scratch)
{
    size_t n = f->n;
    for (size_t j = 0; j < n; j++) {
        double per_column = 1 / f->columns[j];
        for (size_t i = 0; i < n; i++)
            f->triangles[i + j * n] = a[i + j * n] / f->rows[i] * per_column;
    }
    LAPACKE_dgetrf_work(LAPACK_COL_MAJOR, (int)n, (int)n, f->triangles, (int)n, f->pivots);
    return condition_of(f, a, log_of_diagonal(n, f->triangles), scratch);
}

static double factorise_in_best_units(parts *f, const double *a, nd_scratch *scratch)
{
    nd_size_by_greatest(f->n, a, f->rows, f->columns);
    double first = factorise_by_lu(f, a, scratch);
    if (first < SUSPECT_CONDITION || !nd_size_by_matching(f->n, a, f->rows, f->columns))
        return first;
    double second = factorise_by_lu(f, a, scratch);
    if (second <= first)
        return second;
    nd_size_by_greatest(f->n, a, f->rows, f->columns);
    return factorise_by_lu(f, a, scratch);
}

/* log |det A|, from the product of the pivots as a fraction and a power of 2, so that the sizes cancel exactly. */
static double log_det_by_lu(const parts *f, bool *negative)
{
    double fraction = 1, exponent = 0;
    for (size_t i = 0; i < f->n; i++) {
        int gained;
        fraction = frexp(fraction * f->triangles[i + i * f->n] * ((size_t)f->pivots[i] == i + 1 ? 1 : -1), &gained);
        exponent += gained + logb(f->rows[i]) + logb(f->columns[i]);
    }
    *negative = fraction < 0;
    return log(2 * fabs(fraction)) + (exponent - 1) * M_LN2;
}

bool nd_factorise_square(size_t n, const double *a, double *factor)
{
    nd_fill(SIZES + 3 * n, 0, factor);
    nd_fill(ND_DETERMINANTS, n > 0 ? NAN : 0, factor);
    if (n == 0 || !nd_all_finite(n * n, a))
        return true;
    parts f = parts_of(n, factor);
    bool is_exact = nd_is_symmetric(n, a), suits_cholesky = is_exact || is_symmetric_to(LAST_BITS, n, a);
    bool is_symmetric = suits_cholesky || nd_is_nearly_symmetric(n, a);
    if (is_symmetric) {
        for (size_t j = 0; j < n; j++)
            nd_copy(is_exact ? n - j : n, a + j * n + (is_exact ? j : 0), f.triangles + j * n + (is_exact ? j : 0));
        if (!is_exact)
            nd_symmetrize(n, f.triangles);
        if (cholesky_in_place(n, f.triangles))
            nd_fill(ND_DETERMINANTS, 2 * log_of_diagonal(n, f.triangles), factor);
    }
    nd_scratch scratch = {0};
    double condition;
    f.method = suits_cholesky && !isnan(factor[ND_LOG_DEFINITE]) ? CHOLESKY : LU;
    if (f.method == CHOLESKY) {
        for (size_t i = 0; i < n; i++)
            f.rows[i] = f.columns[i] = sqrt(a[i + i * n]);
        condition = condition_of(&f, a, factor[ND_LOG_DET] - log_of_sizes(&f), &scratch);
    } else {
        bool negative;
        condition = factorise_in_best_units(&f, a, &scratch);
        factor[ND_LOG_ABS_DET] = log_det_by_lu(&f, &negative);
        if (!is_symmetric && !negative)
            factor[ND_LOG_DET] = factor[ND_LOG_ABS_DET];
    }
    factor[METHOD] = condition * (DBL_EPSILON / 2) <= 1 ? f.method : SINGULAR;
    bool had_memory = !scratch.failed;
    nd_scratch_free(&scratch);
    return had_memory;
}

typedef struct {
    parts factor;
    bool transposed;
    double *columns;
} systems;

static void divide_rows(size_t n, const double *sizes, size_t count, double *b)
{
    for (size_t j = 0; j < count; j++)
        for (size_t i = 0; i < n; i++)
            b[i + j * n] /= sizes[i];
}

static void solve_columns(const void *context, size_t first, size_t count)
{
    const systems *s = context;
    const parts *f = &s->factor;
    double *b = s->columns + first * f->n;
    if (f->method == CHOLESKY) {
        solve_by_cholesky(f->n, f->triangles, count, b);
        return;
    }
    divide_rows(f->n, s->transposed ? f->columns : f->rows, count, b);
    solve_by_lu(f, s->transposed, count, b);
    divide_rows(f->n, s->transposed ? f->rows : f->columns, count, b);
}

bool nd_solve_by_factor(size_t n, const double *factor, bool transposed, size_t count, double *b)
{
    systems s = {parts_of(n, factor), transposed, b};
    if (n == 0 || count == 0)
        return true;
    if (s.factor.method == SINGULAR)
        nd_fill(n * count, NAN, b);
    else
        nd_for_panels(count, n * n, solve_columns, &s);
    return s.factor.method != SINGULAR;
}

/* One step of Takahashi's recurrence: the corner of the inverse W is done, and grows by `width` columns. */
typedef struct {
    const double *block; /* of the factor, on its diagonal */
    double *out;         /* the same place in W */
    size_t width, rest, stride;
} growth;

/* W21 = -W22 L21 L11⁻¹, and its mirror image. */
static void grow_rows(const void *context, size_t first, size_t count)
{
    const growth *g = context;
    size_t n = g->stride, top = g->width + first;
    cblas_dgemm(CblasColMajor, CblasNoTrans, CblasNoTrans, (int)count, (int)g->width, (int)g->rest, 1,
                g->out + top + g->width * n, (int)n, g->block + g->width, (int)n, 0, g->out + top, (int)n);
    cblas_dtrsm(CblasColMajor, CblasRight, CblasLower, CblasNoTrans, CblasNonUnit, (int)count, (int)g->width, -1,
                g->block, (int)n, g->out + top, (int)n);
    for (size_t i = top; i < top + count; i++)
        for (size_t j = 0; j < g->width; j++)
            g->out[j + i * n] = g->out[i + j * n];
}

/* W11 = L11'⁻¹ (L11⁻¹ - L21'W21) */
static void grow_diagonal(const growth *g)
{
    int n = (int)g->stride, width = (int)g->width;
    for (size_t j = 0; j < g->width; j++)
        for (size_t i = 0; i < g->width; i++)
            g->out[i + j * g->stride] = i == j;
    cblas_dtrsm(CblasColMajor, CblasLeft, CblasLower, CblasNoTrans, CblasNonUnit, width, width, 1, g->block, n, g->out,
                n);
    cblas_dgemm(CblasColMajor, CblasTrans, CblasNoTrans, width, width, (int)g->rest, -1, g->block + width, n,
                g->out + width, n, 1, g->out, n);
    cblas_dtrsm(CblasColMajor, CblasLeft, CblasLower, CblasTrans, CblasNonUnit, width, width, 1, g->block, n, g->out,
                n);
    nd_mirror_lower((nd_view){g->out, g->width, g->width, g->stride});
}

/* As quick as LAPACK on one thread, and its products can be shared. Wider steps leave more to triangles. */
static void invert_by_cholesky(size_t n, const double *root, double *out)
{
    enum { NARROW = 48, WIDE = 96, STEPS_FOR_WIDE = 12 };
    size_t step = n > (size_t)STEPS_FOR_WIDE * WIDE ? WIDE : NARROW;
    for (size_t end = n; end > 0;) {
        size_t width = end < step ? end : step, j = end - width;
        growth g = {root + j + j * n, out + j + j * n, width, n - end, n};
        if (g.rest > 0)
            nd_for_panels(g.rest, g.rest * width, grow_rows, &g);
        grow_diagonal(&g);
        end = j;
    }
}

void nd_invert_by_factor(size_t n, const double *factor, double *out)
{
    parts f = parts_of(n, factor);
    if (f.method == CHOLESKY) {
        invert_by_cholesky(n, f.triangles, out);
        return;
    }
    nd_fill(n * n, 0, out);
    for (size_t i = 0; i < n; i++)
        out[i + i * n] = 1;
    nd_solve_by_factor(n, factor, true, n, out);
}
