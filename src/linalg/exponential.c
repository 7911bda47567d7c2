/* Taylor's series and repeated squaring. Unlike a Padé quotient, it needs no solve, so units do not matter and a zero
 * that the pattern implies stays exact. */
#include "linalg/exponential.h"

#include <cblas.h>

#include "base/scratch.h"
#include "linalg/vector.h"

/* The series is taken in STEP groups of STEP terms (Paterson and Stockmeyer 1973), and one more term. Below a norm of
 * 1/2, what follows is under the last bit of a third derivative. */
enum { STEP = 4, DEGREE = STEP * STEP, TYPICAL_PRODUCTS = 10 };

typedef struct {
    size_t n, terms, size;
} algebra;

/* With a constant n, the compiler unrolls this, and it takes a fraction of a call of BLAS. */
static inline __attribute__((always_inline)) void add_small(size_t n, const double *restrict a,
                                                            const double *restrict b, double *restrict out)
{
    for (size_t j = 0; j < n; j++)
        for (size_t k = 0; k < n; k++)
#pragma omp simd
            for (size_t i = 0; i < n; i++)
                out[i + j * n] += a[i + k * n] * b[k + j * n];
}

static void add_matrix_product(int n, const double *a, const double *b, double *out)
{
    switch (n) {
    case 2: add_small(2, a, b, out); break;
    case 3: add_small(3, a, b, out); break;
    case 4: add_small(4, a, b, out); break;
    case 5: add_small(5, a, b, out); break;
    case 6: add_small(6, a, b, out); break;
    default: cblas_dgemm(CblasColMajor, CblasNoTrans, CblasNoTrans, n, n, n, 1, a, n, b, n, 1, out, n);
    }
}

/* out += a b */
static void add_product(algebra g, const double *a, const double *b, double *out)
{
    size_t square = g.n * g.n;
    for (size_t left = 0; left < g.terms; left++)
        for (size_t right = 0; right < g.terms; right++)
            if (!(left & right))
                add_matrix_product((int)g.n, a + left * square, b + right * square, out + (left | right) * square);
}

/* To bring the norm under 1/2; and to give the longest path through the matrix a small share of each factor's terms. */
static int count_squarings(size_t n, const double *a)
{
    double norm = (double)n / DEGREE;
    for (size_t j = 0; j < n; j++) {
        double sum = 0;
        for (size_t i = 0; i < n; i++)
            sum += fabs(a[i + j * n]);
        norm = nd_max(norm, sum);
    }
    return isfinite(norm) ? (int)nd_max(logb(norm) + 2, 0) : -1;
}

/* exp X - I by Horner's rule in X^STEP. `powers` begins with X. */
static void sum_series(algebra g, double *powers, double *spare, double *out)
{
    double coefficients[DEGREE + 1] = {1}, factorial = 1;
    for (int k = 1; k <= DEGREE; k++)
        coefficients[k] = 1 / (factorial *= k);
    for (size_t k = 1; k < STEP; k++)
        add_product(g, powers + (k - 1) * g.size, powers, powers + k * g.size);
    const double *last_power = powers + (STEP - 1) * g.size;
    nd_fill(g.size, 0, out);
    nd_step(g.size, out, coefficients[DEGREE], last_power, out);
    for (size_t group = STEP; group-- > 0;) {
        for (size_t k = STEP - 1; k > 0; k--)
            nd_step(g.size, out, coefficients[group * STEP + k], powers + (k - 1) * g.size, out);
        if (group == 0)
            break;
        for (size_t i = 0; i < g.n; i++)
            out[i + i * g.n] += coefficients[group * STEP];
        nd_copy(g.size, out, spare);
        nd_fill(g.size, 0, out);
        add_product(g, last_power, spare, out);
    }
}

/* A diagonal entry near 1 holds few digits of its slow rate, and squaring doubles their error. So each one's excess
 * over 1 is squared beside it, and sets it for as long as that is the more precise. */
static void square(algebra g, double *excess, double *spare, double *jet)
{
    size_t n = g.n;
    nd_copy(g.size, jet, spare);
    nd_fill(g.size, 0, jet);
    add_product(g, spare, spare, jet);
    for (size_t i = 0; i < n; i++) {
        excess[i] *= 2 + excess[i];
        for (size_t k = 0; k < n; k++)
            excess[i] += k == i ? 0 : spare[i + k * n] * spare[k + i * n];
        if (fabs(excess[i]) < 0.5)
            jet[i + i * n] = 1 + excess[i];
        else
            excess[i] = jet[i + i * n] - 1;
    }
}

bool nd_exponential(size_t n, size_t terms, const double *jet, double *out)
{
    algebra g = {n, terms, n * n * terms};
    int squarings = n > 0 && nd_all_finite(n * n, jet) ? count_squarings(n, jet) : -1;
    if (squarings < 0) {
        nd_fill(g.size, NAN, out);
        return true;
    }
    nd_scratch scratch = {0};
    double *powers = nd_scratch_doubles(&scratch, (STEP + 1) * g.size + n);
    if (!powers)
        return false;
    double *spare = powers + STEP * g.size, *excess = spare + g.size;
    nd_step(g.size, powers, ldexp(1, -squarings), jet, powers);
    sum_series(g, powers, spare, out);
    for (size_t i = 0; i < n; i++)
        excess[i] = out[i + i * n]++;
    for (int k = 0; k < squarings; k++)
        square(g, excess, spare, out);
    nd_scratch_free(&scratch);
    return true;
}

double nd_exponential_work(size_t n, size_t terms)
{
    enum { WORK_OF_A_CALL = 500 };
    double pairs = pow(3, log2((double)terms));
    return TYPICAL_PRODUCTS * pairs * (WORK_OF_A_CALL + (double)n * (double)n * (double)n);
}
