#include "marginal/precision.h"

#include "linalg/vector.h"

/* Under a unit diagonal, a smaller pivot is rounding, and one below minus the second is clearly negative. */
static const double LEAST_PIVOT = 1e-14, NEGATIVE_PIVOT = 1e-8;
/* Shifts rise by this factor, from the first to the last. */
static const double SHIFT_GROWTH = 8, LEAST_SHIFT = 1e-4, GREATEST_SHIFT = 1e20;

void nd_open_precision(nd_precision *p, nd_curvature *curvature, nd_elimination *plan)
{
    nd_scratch *scratch = &curvature->joint->scratch;
    *p = (nd_precision){.curvature = curvature,
                        .matrix = nd_symmetric_new(scratch),
                        .scales = nd_scratch_doubles(scratch, plan->n),
                        .found = nd_scratch_doubles(scratch, nd_pattern_entries(plan->pattern)),
                        .shift = NAN};
    scratch->failed = scratch->failed || !nd_symmetric_shape(p->matrix, plan);
}

static nd_factoring factorise(nd_precision *p, double shift, bool stops)
{
    nd_factoring outcome = nd_factorise(p->matrix, (nd_pivoting){p->scales, shift, LEAST_PIVOT, stops});
    p->curvature->joint->scratch.failed |= outcome == ND_NO_ROOM;
    return outcome;
}

bool nd_refresh_precision(nd_precision *p, nd_pair at)
{
    nd_symmetric *h = p->matrix;
    size_t entries = nd_pattern_entries(h->plan->pattern);
    if (!nd_find_curvature(p->curvature, at, p->found) || !nd_all_finite(entries, p->found))
        return false;
    /* In a linear model, H does not change with the effects. */
    if (!isnan(p->shift) && nd_same(entries, p->found, h->entries))
        return true;
    nd_copy(entries, p->found, h->entries);
    for (size_t j = 0; j < h->plan->n; j++)
        p->scales[j] = nd_diagonal_of(h, j) == 0 ? 1 : 1 / sqrt(fabs(nd_diagonal_of(h, j)));
    double shift = 0, first_shift = nd_max(LEAST_SHIFT, p->shift / SHIFT_GROWTH);
    nd_factoring outcome;
    while ((outcome = factorise(p, shift, true)) == ND_PIVOTS_FAILED && shift < GREATEST_SHIFT)
        shift = shift == 0 ? first_shift : SHIFT_GROWTH * shift;
    p->shift = outcome == ND_DEFINITE ? shift : NAN;
    return outcome == ND_DEFINITE;
}

bool nd_flag_failed_pivots(nd_precision *p, double *flags)
{
    bool is_negative = false;
    p->shift = NAN;
    factorise(p, 0, false);
    for (size_t j = 0; j < p->matrix->plan->n; j++) {
        flags[j] = !(p->matrix->pivots[j] > 0);
        is_negative |= p->matrix->pivots[j] < -NEGATIVE_PIVOT;
    }
    return is_negative;
}

double nd_log_determinant(const nd_precision *p)
{
    long double sum = 0;
    for (size_t j = 0; j < p->matrix->plan->n; j++)
        sum += log(nd_pivot_of(p, j));
    return (double)sum;
}

static void scale(const nd_precision *p, double *v)
{
    for (size_t j = 0; j < p->matrix->plan->n; j++)
        v[j] *= p->scales[j];
}

void nd_correlate(const nd_precision *p, double *v)
{
    nd_factor_solve_transposed(p->matrix, v);
    scale(p, v);
}

void nd_divide_by_precision(const nd_precision *p, double *v)
{
    scale(p, v);
    nd_factor_solve(p->matrix, v);
    nd_correlate(p, v);
}

void nd_invert_precision(nd_precision *p, double *entries)
{
    const nd_elimination *plan = p->matrix->plan;
    const nd_pattern *pattern = plan->pattern;
    nd_scratch *scratch = &p->curvature->joint->scratch;
    if (!p->spare && !(p->spare = nd_scratch_doubles(scratch, plan->values)))
        return;
    nd_copy(plan->values, p->matrix->factor, p->spare);
    scratch->failed |= !nd_factor_invert(p->matrix, entries);
    nd_copy(plan->values, p->spare, p->matrix->factor);
    for (size_t i = 0; i < plan->n; i++)
        for (int32_t k = pattern->first[i]; k < pattern->first[i + 1]; k++)
            entries[k] *= p->scales[i] * p->scales[pattern->column[k]];
}
