#include "constraints/basis.h"

#include <lapacke.h>
#include <stdlib.h>

/* A row depends on those before it if no more than this share of it is left: with exact slopes, and with differences.
 */
static const double DEPENDENT = 1e-9, DEPENDENT_BY_DIFFERENCES = 1e-6;
/* A variable off its bounds serves before one on them, if it has this share of the row's largest entry. */
static const double SOUND_PIVOT = 1e-6;

static size_t count_binding(const nd_constraints *constraints)
{
    size_t count = 0;
    for (size_t i = 0; i < constraints->m; i++)
        count += nd_binds(constraints, i);
    return count;
}

double nd_basis_flops(const nd_constraints *constraints)
{
    double rows = (double)count_binding(constraints), n = (double)constraints->c.problem->n;
    return rows * nd_min(rows, n) * n;
}

static double firmness_of(const nd_constraints *constraints, size_t i)
{
    return constraints->is_equality[i] ? INFINITY : constraints->firmness[i];
}

static int compare_firmness(const void *left, const void *right, void *constraints)
{
    size_t a = *(const size_t *)left, b = *(const size_t *)right;
    double first = firmness_of(constraints, a), second = firmness_of(constraints, b);
    return first != second ? (first < second) - (first > second) : (a > b) - (a < b);
}

/* How far variable j can go, in its size: to its bound, or to 0, where it may have a kink. */
static double room_of(const nd_lagrangian *l, size_t j, double x)
{
    const nd_problem *problem = l->f.problem;
    double size = nd_is_logarithmic(problem, j) ? 1 : nd_max(fabs(x) / l->sizes[j], ND_SHARE_OF_START);
    return nd_min(size, fabs(x - nd_nearer_bound(problem, j, x)) / l->sizes[j]);
}

/* The variable for what is left of a row, or SIZE_MAX. One on a bound serves only a constraint that is firmer. */
static size_t choose_pivot(const nd_lagrangian *l, const double *rooms, const double *row, double least,
                           double firmness)
{
    size_t best = SIZE_MAX, loosest = SIZE_MAX;
    const double *bounds = l->constraints->firmness + l->m;
    double most = 0, sound = nd_max(least, SOUND_PIVOT * nd_max_abs(l->n, row));
    for (size_t j = 0; j < l->n; j++) {
        if (!(fabs(row[j]) > sound) || nd_lower_of(l->f.problem, j) == nd_upper_of(l->f.problem, j))
            continue;
        if (fabs(row[j]) * rooms[j] > most)
            best = j, most = fabs(row[j]) * rooms[j];
        if (bounds[j] < firmness)
            loosest = j, firmness = bounds[j];
    }
    return best != SIZE_MAX ? best : loosest;
}

nd_basis nd_choose_basis(const nd_lagrangian *l, const nd_site *site, nd_scratch *scratch)
{
    size_t n = l->n, candidates = count_binding(l->constraints), most = candidates < n ? candidates : n;
    nd_basis basis = {.rows = nd_scratch_take(scratch, candidates, sizeof(size_t)),
                      .basic = nd_scratch_take(scratch, most, sizeof(size_t)),
                      .place = nd_scratch_take(scratch, n, sizeof(int32_t)),
                      .factors = nd_scratch_doubles(scratch, most * most),
                      .pivots = nd_scratch_take(scratch, most, sizeof(int))};
    nd_scratch own = {0};
    double *echelon = nd_scratch_doubles(&own, most * n), *rooms = nd_scratch_doubles(&own, n);
    scratch->failed |= own.failed;
    for (size_t i = 0, k = 0; !scratch->failed && i < l->m; i++)
        if (nd_binds(l->constraints, i))
            basis.rows[k++] = i;
    for (size_t j = 0; !scratch->failed && j < n; j++)
        basis.place[j] = -1, rooms[j] = room_of(l, j, site->x[j]);
    if (!scratch->failed)
        qsort_r(basis.rows, candidates, sizeof *basis.rows, compare_firmness, l->constraints);
    const nd_pattern *p = l->jacobian.pattern;
    for (size_t k = 0; !scratch->failed && k < candidates && basis.count < most; k++) {
        size_t i = basis.rows[k];
        double *row = echelon + basis.count * n;
        nd_fill(n, 0, row);
        for (int32_t at = p->first[i]; at < p->first[i + 1]; at++)
            row[p->column[at]] = site->jacobian[at];
        double least = (site->is_exact ? DEPENDENT : DEPENDENT_BY_DIFFERENCES) * nd_max_abs(n, row);
        for (size_t e = 0; e < basis.count; e++) {
            size_t j = basis.basic[e];
            if (row[j] != 0)
                nd_step(n, row, -row[j] / echelon[j + e * n], echelon + e * n, row);
            row[j] = 0;
        }
        size_t pivot = choose_pivot(l, rooms, row, least, firmness_of(l->constraints, i));
        if (pivot != SIZE_MAX) {
            basis.place[pivot] = (int32_t)basis.count;
            basis.rows[basis.count] = i, basis.basic[basis.count++] = pivot;
        }
    }
    nd_scratch_free(&own);
    return basis;
}

bool nd_factor_basis(nd_basis *basis, const nd_lagrangian *l, const double *jacobian)
{
    const nd_pattern *p = l->jacobian.pattern;
    size_t count = basis->count;
    nd_fill(count * count, 0, basis->factors);
    for (size_t k = 0; k < count; k++)
        for (int32_t at = p->first[basis->rows[k]]; at < p->first[basis->rows[k] + 1]; at++)
            if (basis->place[p->column[at]] >= 0)
                basis->factors[k + (size_t)basis->place[p->column[at]] * count] = jacobian[at];
    return count == 0 || (nd_all_finite(count * count, basis->factors) &&
                          LAPACKE_dgetrf_work(LAPACK_COL_MAJOR, (int)count, (int)count, basis->factors, (int)count,
                                              basis->pivots) == 0);
}

void nd_solve_basis(const nd_basis *basis, bool transposed, double *vector)
{
    int count = (int)basis->count;
    if (count > 0)
        LAPACKE_dgetrs_work(LAPACK_COL_MAJOR, transposed ? 'T' : 'N', count, 1, basis->factors, count, basis->pivots,
                            vector, count);
}
