#include "linalg/scaling.h"

#include <float.h>

#include "base/scratch.h"
#include "linalg/vector.h"

/* Its reciprocal is a normal number too. */
static double power_of_two(double exponent)
{
    return ldexp(1, (int)nd_clamp(exponent, DBL_MIN_EXP - 1, 1 - DBL_MIN_EXP));
}

static double size_below(double greatest)
{
    return greatest > 0 ? power_of_two(logb(greatest)) : 1;
}

void nd_size_by_greatest(size_t n, const double *a, double *rows, double *columns)
{
    nd_fill(n, 0, rows);
    for (size_t j = 0; j < n; j++)
        for (size_t i = 0; i < n; i++)
            rows[i] = nd_max(rows[i], fabs(a[i + j * n]));
    for (size_t i = 0; i < n; i++)
        rows[i] = size_below(rows[i]);
    for (size_t j = 0; j < n; j++) {
        double greatest = 0;
#pragma omp simd reduction(max : greatest)
        for (size_t i = 0; i < n; i++)
            greatest = nd_max(greatest, fabs(a[i + j * n]) / rows[i]);
        columns[j] = size_below(greatest);
    }
}

/* The Hungarian method. `rows` and `columns` are exponents whose sum is at least that of each entry, and equal to it on
 * the matching. Row n stands for the start of a path. */
typedef struct {
    size_t n;
    const double *a;
    double *rows, *columns, *slack;
    size_t *column_of, *previous; /* by row; column n is none */
    bool *reached;
} matching;

/* Reaches on from a row through its column, and gives the row that is then nearest; n if there is none. */
static size_t extend_path(matching *m, size_t from)
{
    size_t n = m->n, j = m->column_of[from], nearest = n;
    double least = INFINITY;
    m->reached[from] = true;
    for (size_t i = 0; i < n; i++) {
        if (m->reached[i])
            continue;
        double slack = m->rows[i] + m->columns[j] - logb(m->a[i + j * n]);
        if (slack < m->slack[i]) {
            m->slack[i] = slack;
            m->previous[i] = from;
        }
        if (m->slack[i] < least || (m->slack[i] == least && nearest < n && m->column_of[i] == n)) {
            least = m->slack[i];
            nearest = i;
        }
    }
    for (size_t i = 0; nearest < n && i <= n; i++) {
        if (!m->reached[i]) {
            m->slack[i] -= least;
            continue;
        }
        m->columns[m->column_of[i]] -= least;
        m->rows[i] += least;
    }
    return nearest;
}

static bool match_column(matching *m, size_t j)
{
    size_t n = m->n, row = n;
    nd_fill(n + 1, INFINITY, m->slack);
    memset(m->reached, 0, (n + 1) * sizeof *m->reached);
    m->column_of[n] = j;
    do
        row = extend_path(m, row);
    while (row < n && m->column_of[row] < n);
    bool found = row < n;
    for (; row < n; row = m->previous[row])
        m->column_of[row] = m->column_of[m->previous[row]];
    return found;
}

bool nd_size_by_matching(size_t n, const double *a, double *rows, double *columns)
{
    nd_scratch scratch = {0};
    matching m = {
        .n = n,
        .a = a,
        .rows = nd_scratch_doubles(&scratch, n + 1),
        .columns = nd_scratch_doubles(&scratch, n),
        .slack = nd_scratch_doubles(&scratch, n + 1),
        .column_of = nd_scratch_take(&scratch, n + 1, sizeof(size_t)),
        .previous = nd_scratch_take(&scratch, n + 1, sizeof(size_t)),
        .reached = nd_scratch_take(&scratch, n + 1, sizeof(bool)),
    };
    bool matched = !scratch.failed;
    for (size_t i = 0; matched && i < n; i++)
        m.column_of[i] = n;
    for (size_t j = 0; matched && j < n; j++)
        matched = match_column(&m, j);
    /* No row's exponent is negative, so rows and columns share the range. */
    double shift = matched ? floor(nd_max_abs(n, m.rows) / 2) : 0;
    for (size_t i = 0; matched && i < n; i++) {
        rows[i] = power_of_two(m.rows[i] - shift);
        columns[i] = power_of_two(m.columns[i] + shift);
    }
    nd_scratch_free(&scratch);
    return matched;
}
