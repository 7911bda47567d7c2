#include "linalg/kkt.h"

#include <lapacke.h>
#include <suitesparse/amd.h>
#include <suitesparse/ldl.h>
#include <suitesparse/umfpack.h>

#include "linalg/gmres.h"
#include "linalg/vector.h"

enum { MOST_ALWAYS_DENSE = 120, SWEEPS_OF_SCALING = 4, LAPACK_BLOCK = 32 };
/* LDL goes entry by entry, so LAPACK is faster on a factor with this share of all its entries. */
static const double DENSE_SHARE = 0.4;
/* Of entries that are about 1. Without pivoting, half the digits go to the push, and half to the growth that it allows.
 */
static const double PUSH_WITH_PIVOTING = 1e-13, PUSH = 1e-8;
/* A long chain has eigenvalues below that push, each of which costs GMRES a step. A lighter one then serves, until it
 * fails. */
static const double LIGHT_PUSH = 1e-10;
enum { MANY_STEPS = 6 };

struct nd_kkt {
    const nd_pattern *hessian, *jacobian;
    size_t n, size;
    nd_pattern *pattern; /* of the whole; a row has its entries of H or J, then those of J', and last any diagonal */
    int32_t *source;     /* by entry: one of H, or from there on one of J; -1 for none */
    int32_t *diagonal;
    double *entries, *scales; /* scaled; a scale is 0 for an unknown that is left out */
    double *work, *right_side;
    nd_gmres gmres;
    bool is_slow, has_failed; /* of GMRES, on any matrix so far */

    double *dense; /* or NULL: LAPACK's factor */
    int *pivots;
    int *order, *place, *parents, *first, *counts, *rows, *flags, *stack; /* LDL's */
    double *lower, *pivot_values;
    void *symbolic, *numeric; /* UMFPACK's; the second is NULL unless LDL has failed on this matrix */
};

static void release(void *object)
{
    nd_kkt *k = object;
    nd_pattern_release(k->pattern);
    umfpack_di_free_symbolic(&k->symbolic);
    umfpack_di_free_numeric(&k->numeric);
}

static void add_entries(nd_kkt *k, nd_pattern_builder *builder, const nd_pattern *from, size_t row, size_t shift,
                        const int32_t *sources, int32_t first_source)
{
    for (int32_t at = from->first[row]; at < from->first[row + 1]; at++) {
        k->source[builder->count] = first_source + (sources ? sources[at] : at);
        nd_pattern_add(builder, &(int32_t){from->column[at] + (int32_t)shift}, 1);
    }
}

static bool assemble_pattern(nd_kkt *k, nd_scratch *scratch)
{
    const nd_pattern *h = k->hessian, *j = k->jacobian;
    size_t in_hessian = nd_pattern_entries(h), count = in_hessian + 2 * nd_pattern_entries(j) + j->rows;
    int32_t *sources = nd_scratch_take(scratch, nd_pattern_entries(j), sizeof *sources);
    k->source = nd_scratch_take(scratch, count, sizeof *k->source);
    k->diagonal = nd_scratch_take(scratch, k->size, sizeof *k->diagonal);
    k->entries = nd_scratch_doubles(scratch, count);
    nd_pattern *transposed = scratch->failed ? NULL : nd_pattern_transpose(j, sources);
    if (!transposed)
        return false;
    nd_pattern_builder builder = nd_pattern_begin(k->size, k->size, INT32_MAX);
    for (size_t i = 0; i < k->size; i++) {
        if (i < k->n) {
            k->diagonal[i] = (int32_t)builder.count +
                             nd_place_among(h->column + h->first[i], (int32_t)nd_row_length(h, i), (int32_t)i);
            add_entries(k, &builder, h, i, 0, NULL, 0);
            add_entries(k, &builder, transposed, i, k->n, sources, (int32_t)in_hessian);
        } else {
            add_entries(k, &builder, j, i - k->n, 0, NULL, (int32_t)in_hessian);
            k->source[k->diagonal[i] = (int32_t)builder.count] = -1;
            nd_pattern_add(&builder, &(int32_t){(int32_t)i}, 1);
        }
        nd_pattern_end_row(&builder);
    }
    nd_pattern_release(transposed);
    return (k->pattern = nd_pattern_end(&builder));
}

/* False where the factor would be too full for this way. */
static bool plan_sparse(nd_kkt *k, nd_scratch *scratch)
{
    int size = (int)k->size,
        **lists[] = {&k->order, &k->place, &k->parents, &k->first, &k->counts, &k->flags, &k->stack};
    for (size_t i = 0; i < sizeof lists / sizeof *lists; i++)
        *lists[i] = nd_scratch_take(scratch, k->size + 1, sizeof(int));
    double report[AMD_INFO];
    scratch->failed =
        scratch->failed || amd_order(size, k->pattern->first, k->pattern->column, k->order, NULL, report) < AMD_OK;
    if (scratch->failed || report[AMD_LNZ] > nd_min(DENSE_SHARE * size * size / 2, INT32_MAX))
        return false;
    ldl_symbolic(size, k->pattern->first, k->pattern->column, k->first, k->parents, k->counts, k->flags, k->order,
                 k->place);
    k->rows = nd_scratch_take(scratch, (size_t)k->first[size], sizeof *k->rows);
    k->lower = nd_scratch_doubles(scratch, (size_t)k->first[size]);
    k->pivot_values = nd_scratch_doubles(scratch, k->size);
    return true;
}

nd_kkt *nd_new_kkt(const nd_pattern *hessian, const nd_pattern *jacobian, nd_scratch *scratch)
{
    nd_kkt *k = nd_scratch_own(scratch, sizeof *k, release);
    if (!k)
        return NULL;
    *k = (nd_kkt){hessian, jacobian, hessian->rows, .size = hessian->rows + jacobian->rows};
    scratch->failed |= !assemble_pattern(k, scratch);
    if (!scratch->failed && (k->size <= MOST_ALWAYS_DENSE || !plan_sparse(k, scratch))) {
        k->dense = nd_scratch_doubles(scratch, k->size * k->size);
        k->pivots = nd_scratch_take(scratch, k->size, sizeof *k->pivots);
    }
    k->scales = nd_scratch_doubles(scratch, k->size);
    k->work = nd_scratch_doubles(scratch, (k->dense ? LAPACK_BLOCK : 1) * k->size);
    k->right_side = nd_scratch_doubles(scratch, k->size);
    k->gmres = nd_new_gmres(k->size, scratch);
    return scratch->failed ? NULL : k;
}

static void fill_entries(nd_kkt *k, const double *hessian, const double *jacobian, const double *diagonal)
{
    const nd_pattern *p = k->pattern;
    int32_t in_hessian = (int32_t)nd_pattern_entries(k->hessian);
    for (size_t i = 0; i < k->size; i++)
        k->scales[i] = isinf(diagonal[i]) ? 0 : 1;
    for (size_t i = 0; i < k->size; i++) {
        for (int32_t at = p->first[i]; at < p->first[i + 1]; at++) {
            int32_t source = k->source[at];
            bool counts = source >= 0 && k->scales[i] * k->scales[p->column[at]] != 0;
            k->entries[at] = !counts ? 0 : source < in_hessian ? hessian[source] : jacobian[source - in_hessian];
        }
        k->entries[k->diagonal[i]] += (i < k->n ? 1 : -1) * (k->scales[i] == 0 ? 1 : diagonal[i]);
    }
}

/* Ruiz's scaling, until the largest entry of each row is about 1. */
static void equilibrate(nd_kkt *k)
{
    const nd_pattern *p = k->pattern;
    for (int sweep = 0; sweep < SWEEPS_OF_SCALING; sweep++) {
        for (size_t i = 0; i < k->size; i++) {
            double largest = 0;
            for (int32_t at = p->first[i]; at < p->first[i + 1]; at++)
                largest = nd_max(largest, fabs(k->entries[at]));
            k->work[i] = largest > 0 ? 1 / sqrt(largest) : 1;
            k->scales[i] *= k->work[i];
        }
        for (size_t i = 0; i < k->size; i++)
            for (int32_t at = p->first[i]; at < p->first[i + 1]; at++)
                k->entries[at] *= k->work[i] * k->work[p->column[at]];
    }
}

/* Both return the number of positive eigenvalues, or SIZE_MAX. A block of 2 by 2 has one of each sign. */
static size_t factor_dense(nd_kkt *k)
{
    const nd_pattern *p = k->pattern;
    size_t size = k->size, positive = 0;
    nd_fill(size * size, 0, k->dense);
    for (size_t i = 0; i < size; i++) {
        for (int32_t at = p->first[i]; at < p->first[i + 1]; at++)
            k->dense[(size_t)p->column[at] + i * size] = k->entries[at];
        k->dense[i + i * size] += i < k->n ? PUSH_WITH_PIVOTING : -PUSH_WITH_PIVOTING;
    }
    if (LAPACKE_dsytrf_work(LAPACK_COL_MAJOR, 'L', (int)size, k->dense, (int)size, k->pivots, k->work,
                            LAPACK_BLOCK * (int)size))
        return SIZE_MAX;
    for (size_t i = 0; i < size; i += k->pivots[i] < 0 ? 2 : 1)
        positive += k->pivots[i] < 0 || k->dense[i + i * size] > 0;
    return positive;
}

static void push_diagonal(nd_kkt *k, double push)
{
    for (size_t i = 0; i < k->size; i++) {
        k->gmres.room[i] = k->entries[k->diagonal[i]];
        k->entries[k->diagonal[i]] += i < k->n ? push : -push;
    }
}

static void restore_diagonal(nd_kkt *k)
{
    for (size_t i = 0; i < k->size; i++)
        k->entries[k->diagonal[i]] = k->gmres.room[i];
}

static size_t factor_sparse(nd_kkt *k)
{
    push_diagonal(k, k->is_slow && !k->has_failed ? LIGHT_PUSH : PUSH);
    int done =
        ldl_numeric((int)k->size, k->pattern->first, k->pattern->column, k->entries, k->first, k->parents, k->counts,
                    k->rows, k->lower, k->pivot_values, k->work, k->stack, k->flags, k->order, k->place);
    restore_diagonal(k);
    size_t positive = 0;
    for (size_t i = 0; i < k->size; i++)
        positive += k->pivot_values[i] > 0;
    return (size_t)done == k->size ? positive : SIZE_MAX;
}

static bool factor_with_pivoting(nd_kkt *k)
{
    const nd_pattern *p = k->pattern;
    push_diagonal(k, PUSH_WITH_PIVOTING);
    if (!k->symbolic)
        umfpack_di_symbolic((int)k->size, (int)k->size, p->first, p->column, NULL, &k->symbolic, NULL, NULL);
    if (k->symbolic &&
        umfpack_di_numeric(p->first, p->column, k->entries, k->symbolic, &k->numeric, NULL, NULL) != UMFPACK_OK)
        umfpack_di_free_numeric(&k->numeric);
    restore_diagonal(k);
    return k->numeric;
}

bool nd_kkt_factor(nd_kkt *k, const double *hessian, const double *jacobian, const double *diagonal)
{
    umfpack_di_free_numeric(&k->numeric);
    fill_entries(k, hessian, jacobian, diagonal);
    if (!nd_all_finite(nd_pattern_entries(k->pattern), k->entries))
        return false;
    equilibrate(k);
    return (k->dense ? factor_dense(k) : factor_sparse(k)) == k->n;
}

static void multiply(void *context, const double *v, double *out)
{
    const nd_kkt *k = context;
    nd_pattern_apply(k->pattern, k->entries, v, out);
}

static void solve_pushed(void *context, const double *v, double *out)
{
    nd_kkt *k = context;
    int size = (int)k->size;
    if (k->dense) {
        nd_copy(k->size, v, out);
        LAPACKE_dsytrs_work(LAPACK_COL_MAJOR, 'L', size, 1, k->dense, size, k->pivots, out, size);
        return;
    }
    if (k->numeric) {
        double control[UMFPACK_CONTROL];
        umfpack_di_defaults(control);
        control[UMFPACK_IRSTEP] = 0;
        if (umfpack_di_solve(UMFPACK_A, NULL, NULL, NULL, out, v, k->numeric, control, NULL) != UMFPACK_OK)
            nd_fill(k->size, NAN, out);
        return;
    }
    ldl_perm(size, k->work, (double *)v, k->order);
    ldl_lsolve(size, k->work, k->first, k->rows, k->lower);
    ldl_dsolve(size, k->work, k->pivot_values);
    ldl_ltsolve(size, k->work, k->first, k->rows, k->lower);
    ldl_permt(size, out, k->work, k->order);
}

bool nd_kkt_solve(nd_kkt *k, double *vector)
{
    for (size_t i = 0; i < k->size; i++)
        vector[i] = k->scales[i] == 0 ? 0 : vector[i] * k->scales[i];
    nd_copy(k->size, vector, k->right_side);
    bool is_solved = nd_refine_by_gmres(&k->gmres, multiply, solve_pushed, k, vector);
    k->is_slow |= k->gmres.steps >= MANY_STEPS, k->has_failed |= !is_solved;
    if (!is_solved && !k->dense && !k->numeric && factor_with_pivoting(k)) {
        nd_copy(k->size, k->right_side, vector);
        is_solved = nd_refine_by_gmres(&k->gmres, multiply, solve_pushed, k, vector);
    }
    for (size_t i = 0; i < k->size; i++)
        vector[i] *= k->scales[i];
    return is_solved;
}
