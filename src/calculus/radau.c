/* The Radau IIA method of order 9 (Hairer and Wanner 1996, section IV.8).
 *
 * With Z the stages less y, and D the matrix that differentiates the polynomial through them, it solves D Z / h = f(y +
 * Z). Newton's method on that falls apart, in the eigenvectors of D, into one system λ / h - J for each conjugate pair.
 * Derivatives of the states have the same J, so all blocks share those factors, which no library's stiff stepper does
 * at the cost of a small system. */
#include <lapacke.h>
#include <pthread.h>

#include "calculus/clones.h"
#include "calculus/stepper.h"
#include "linalg/complex_lu.h"
#include "linalg/vector.h"

enum { STAGES = ND_RADAU_STAGES, SYSTEMS = (STAGES + 1) / 2, MIDDLE = STAGES / 2 };
/* Newton's method has converged when this share of the tolerance is left. Each order of derivative lags by a turn. */
static const double CONVERGED = 0.05;
enum { MOST_TURNS = 12, TURNS_OF_LAG = 3, FEW_TURNS = 3 };
/* The estimate has order 5 and the method 9, so the estimate may be this many times tolerance^0.6. */
static const double ESTIMATE_FACTOR = 0.1, ESTIMATE_POWER = (STAGES + 1.0) / (2 * STAGES);

/* In stiff components, it may be this many times the tolerance. */
static const double STIFF_ESTIMATE_FACTOR = 10;

static struct {
    double nodes[STAGES + 1]; /* the first is 0 */
    double barycentric[STAGES + 1];
    double slope[STAGES + 1][STAGES]; /* at each node, from the stages */
    /* Of D. The real one is first. */
    double complex eigenvalues[SYSTEMS];
    double left[STAGES][STAGES], right[STAGES][STAGES]; /* of a pair, the real part and then the imaginary one */
} method;

/* The nodes are the zeros of P_s - P_(s-1), in Legendre's polynomials on [0, 1]. */
static double radau_polynomial(double c)
{
    double x = 2 * c - 1, before = 1, last = x;
    for (int k = 1; k < STAGES; k++) {
        double next = ((2 * k + 1) * x * last - k * before) / (k + 1);
        before = last, last = next;
    }
    return last - before;
}

static void find_nodes(void)
{
    enum { CELLS = 16, HALVINGS = 60 };
    for (int cell = 0, found = 0; cell + 1 < CELLS; cell++) {
        double low = (double)cell / CELLS, high = (cell + 1.0) / CELLS, at_low = radau_polynomial(low);
        if (at_low * radau_polynomial(high) > 0)
            continue;
        for (int k = 0; k < HALVINGS; k++)
            *(at_low * radau_polynomial((low + high) / 2) > 0 ? &low : &high) = (low + high) / 2;
        method.nodes[++found] = low;
    }
    method.nodes[STAGES] = 1;
}

static void find_slopes(void)
{
    const double *c = method.nodes;
    double *w = method.barycentric;
    for (int j = 0; j <= STAGES; j++) {
        w[j] = 1;
        for (int k = 0; k <= STAGES; k++)
            w[j] /= k == j ? 1 : c[j] - c[k];
    }
    for (int i = 0; i <= STAGES; i++)
        for (int j = 0; j <= STAGES; j++) {
            double entry = i == j ? 0 : w[j] / w[i] / (c[i] - c[j]);
            if (j > 0)
                method.slope[i][j - 1] += entry;
            if (i > 0)
                method.slope[i][i - 1] -= entry;
        }
}

static void find_eigenvectors(void)
{
    static const double REAL = 1e-6;
    double complex d[STAGES * STAGES], values[STAGES], left[STAGES][STAGES], right[STAGES][STAGES];
    for (int k = 0; k < STAGES * STAGES; k++)
        d[k] = method.slope[1 + k % STAGES][k / STAGES];
    LAPACKE_zgeev(LAPACK_COL_MAJOR, 'V', 'V', STAGES, d, STAGES, values, *left, STAGES, *right, STAGES);
    for (int k = 0, pairs = 0; k < STAGES; k++) {
        if (cimag(values[k]) < -REAL)
            continue;
        int m = cimag(values[k]) < REAL ? 0 : ++pairs;
        double complex overlap = 0;
        for (int i = 0; i < STAGES; i++)
            overlap += conj(left[k][i]) * right[k][i];
        method.eigenvalues[m] = m == 0 ? creal(values[k]) : values[k];
        for (int i = 0; i < STAGES; i++) {
            double complex to = conj(left[k][i]) / overlap, back = (m == 0 ? 1 : 2) * right[k][i];
            method.left[m > 0 ? 2 * m - 1 : 0][i] = creal(to), method.right[i][m > 0 ? 2 * m - 1 : 0] = creal(back);
            if (m > 0)
                method.left[m + m][i] = cimag(to), method.right[i][m + m] = -cimag(back);
        }
    }
}

static void make_method(void)
{
    find_nodes();
    find_slopes();
    find_eigenvectors();
}

struct nd_radau {
    double *jacobian, *damping, *tolerances;
    nd_complex_lu factors[SYSTEMS];
    double factored_h;          /* 0 where the factors are of no further use */
    double *z, *rates, *last_z; /* each stage's vector in turn */
    double h, last_h;           /* of z and last_z; the second is 0 where those do not lead here */
    double *moves;              /* as z, but in the eigenvectors */
    int turns;
};

nd_radau *nd_new_radau(nd_stepper *s)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_method);
    const nd_ode_system *system = s->system;
    nd_scratch *scratch = &s->scratch;
    nd_radau *r = nd_scratch_take(scratch, 1, sizeof *r);
    if (!r)
        return NULL;
    *r = (nd_radau){.jacobian = nd_scratch_doubles(scratch, system->states * system->states),
                    .damping = nd_scratch_doubles(scratch, system->states),
                    .tolerances = nd_scratch_doubles(scratch, system->blocks),
                    .z = nd_scratch_doubles(scratch, STAGES * s->size),
                    .rates = nd_scratch_doubles(scratch, STAGES * s->size),
                    .last_z = nd_scratch_doubles(scratch, STAGES * s->size),
                    .moves = nd_scratch_doubles(scratch, STAGES * s->size)};
    for (int m = 0; m < SYSTEMS; m++)
        r->factors[m] = nd_new_complex_lu(scratch, system->states);
    for (size_t k = 0; !scratch->failed && k < system->blocks; k++)
        r->tolerances[k] = nd_max(system->tolerances[k], ESTIMATE_FACTOR * pow(system->tolerances[k], ESTIMATE_POWER));
    return scratch->failed ? NULL : r;
}

void nd_radau_moved(nd_radau *r, bool smoothly)
{
    double *z = r->z;
    r->z = r->last_z, r->last_z = z;
    r->last_h = smoothly ? r->h : 0;
    r->factored_h = smoothly && r->turns <= FEW_TURNS ? r->factored_h : 0;
}

/* At the predicted middle of the step, which halves its error against the start. An infinite slope, as of a square root
 * at 0, is left out: it only slows Newton's method. */
static void measure_jacobian(nd_stepper *s, double h)
{
    const nd_ode_system *system = s->system;
    size_t n = system->states;
    double *axis = s->work + 2 * s->size, t = s->t + method.nodes[MIDDLE + 1] * h;
    nd_step(s->size, s->y, 1, s->radau->z + MIDDLE * s->size, s->next);
    if (!system->slopes)
        system->rates(system->context, t, s->next, s->error);
    nd_fill(n, 0, axis);
    for (size_t j = 0; j < n; j++) {
        double *column = s->radau->jacobian + j * n, size = s->system->slopes ? 1 : nd_typical_state(s, j);
        axis[j] = size;
        nd_apply_slopes(s, (nd_ode_point){t, s->next, s->error}, axis, column);
        axis[j] = 0;
        for (size_t i = 0; i < n; i++)
            column[i] = isfinite(column[i]) ? column[i] / size : 0;
    }
}

static bool factor(nd_stepper *s, double h)
{
    static const double SAME_STEP = 1e-9;
    nd_radau *r = s->radau;
    size_t n = s->system->states;
    if (fabs(h - r->factored_h) <= SAME_STEP * h)
        return true;
    measure_jacobian(s, h);
    r->factored_h = 0;
    for (int m = 0; m < SYSTEMS; m++) {
        double complex *entries = r->factors[m].entries;
        for (size_t k = 0; k < n * n; k++)
            entries[k] = -r->jacobian[k];
        for (size_t i = 0; i < n; i++)
            entries[i + i * n] += method.eigenvalues[m] / h;
        if (!nd_complex_factor(&r->factors[m]))
            return false;
    }
    for (size_t i = 0; i < n; i++)
        r->damping[i] = 1 / (1 + h * fabs(r->jacobian[i + i * n]));
    r->factored_h = h;
    return true;
}

static inline double combine(const double weights[STAGES], const double *stages, size_t stride)
{
    double sum = weights[0] * stages[0];
    for (size_t j = 1; j < STAGES; j++)
        sum += weights[j] * stages[j * stride];
    return sum;
}

/* The last step's polynomial, carried on. */
static void predict(nd_stepper *s, double h)
{
    static const double FURTHEST = 5; /* in its own lengths */
    nd_radau *r = s->radau;
    if (h > FURTHEST * r->last_h) {
        nd_fill(STAGES * s->size, 0, r->z);
        return;
    }
    for (size_t i = 0; i < STAGES; i++) {
        double at = 1 + method.nodes[i + 1] * h / r->last_h, weights[STAGES];
        for (size_t j = 0; j < STAGES; j++) {
            weights[j] = method.barycentric[j + 1];
            for (size_t k = 0; k <= STAGES; k++)
                weights[j] *= k == j + 1 ? 1 : at - method.nodes[k];
        }
        weights[STAGES - 1] -= 1;
#pragma omp simd
        for (size_t k = 0; k < s->size; k++)
            r->z[k + i * s->size] = combine(weights, r->last_z + k, s->size);
    }
}

/* The misfit of the stages, in the eigenvectors. */
ND_ALSO_FOR_AVX2 static void transform_misfit(size_t size, const double *restrict rates, const double *restrict z,
                                              double h, double *restrict moves)
{
    double frequency = 1 / h;
#pragma omp simd
    for (size_t k = 0; k < size; k++) {
        double misfit[STAGES];
        for (size_t i = 0; i < STAGES; i++)
            misfit[i] = rates[k + i * size] - frequency * combine(method.slope[i + 1], z + k, size);
        for (size_t m = 0; m < STAGES; m++)
            moves[k + m * size] = combine(method.left[m], misfit, 1);
    }
}

/* Back from the eigenvectors. `lengths` gets the mean size of each entry's moves. */
ND_ALSO_FOR_AVX2 static void move_stages(size_t size, const double *restrict moves, double *restrict z,
                                         double *restrict lengths)
{
#pragma omp simd
    for (size_t k = 0; k < size; k++) {
        double total = 0;
        for (size_t i = 0; i < STAGES; i++) {
            double move = combine(method.right[i], moves + k, size);
            z[k + i * size] += move;
            total += fabs(move);
        }
        lengths[k] = total / STAGES;
    }
}

/* One turn of Newton's method; returns its length. */
static double improve(nd_stepper *s, double h)
{
    nd_radau *r = s->radau;
    size_t size = s->size;
    for (size_t i = 0; i < STAGES; i++) {
        nd_step(size, s->y, 1, r->z + i * size, s->next);
        s->system->rates(s->system->context, s->t + method.nodes[i + 1] * h, s->next, r->rates + i * size);
    }
    transform_misfit(size, r->rates, r->z, h, r->moves);
    nd_real_solve(&r->factors[0], s->system->blocks, r->moves);
    for (size_t m = 1; m < SYSTEMS; m++)
        nd_complex_solve(&r->factors[m], s->system->blocks, r->moves + (2 * m - 1) * size, r->moves + 2 * m * size);
    move_stages(size, r->moves, r->z, s->error);
    nd_step(size, s->y, 1, r->z + (STAGES - 1) * size, s->next);
    return nd_weigh(s, s->error, s->system->tolerances, h, r->damping);
}

static bool solve_stages(nd_stepper *s, double h)
{
    nd_radau *r = s->radau;
    double last = 0;
    for (r->turns = 1; r->turns <= MOST_TURNS; r->turns++) {
        double length = improve(s, h), shrinking = length / last;
        if (length <= CONVERGED || (length < last && length * shrinking <= CONVERGED * (1 - shrinking)))
            return true;
        if (isinf(length) || (r->turns > TURNS_OF_LAG && length >= last))
            return length <= 1;
        last = length;
    }
    return false;
}

/* The polynomial's slope misses these rates at the start of the step. Stiff components soon forget that. */
static double estimate_error(nd_stepper *s, double h, const double *rates)
{
    nd_radau *r = s->radau;
    double *stiff = r->moves, frequency = 1 / h;
    for (size_t k = 0; k < s->size; k++)
        s->error[k] = rates[k] - frequency * combine(method.slope[0], r->z + k, s->size);
    nd_real_solve(&r->factors[0], s->system->blocks, s->error);
    double error = nd_weigh(s, s->error, r->tolerances, h, r->damping);
    /* The part that a second pass takes out is that of stiff components, where the method has no higher order. */
    nd_copy(s->size, s->error, stiff);
    nd_real_solve(&r->factors[0], s->system->blocks, stiff);
    nd_step(s->size, s->error, -creal(method.eigenvalues[0]) * frequency, stiff, stiff);
    return nd_max(error, nd_weigh(s, stiff, s->system->tolerances, h, r->damping) / STIFF_ESTIMATE_FACTOR);
}

double nd_try_radau(nd_stepper *s, double h)
{
    nd_radau *r = s->radau;
    r->h = h;
    predict(s, h);
    if (!factor(s, h) || !solve_stages(s, h))
        return INFINITY;
    double error = estimate_error(s, h, s->rates);
    if (error <= 1 || isinf(error) || r->last_h > 0)
        return error;
    /* After an event, a stiff component shows its offset from the slow course in any step. This takes that out. */
    nd_step(s->size, s->y, 1, s->error, s->work);
    s->system->rates(s->system->context, s->t, s->work, r->rates);
    return nd_min(error, estimate_error(s, h, r->rates));
}
