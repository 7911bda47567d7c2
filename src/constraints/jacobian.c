#include "constraints/jacobian.h"

/* A whole Jacobian of so few columns comes from one request. */
enum { FEW_COLUMNS = 16 };

nd_pattern *nd_full_pattern(size_t rows, size_t columns)
{
    nd_pattern_builder builder = nd_pattern_begin(rows, columns, INT32_MAX);
    for (size_t i = 0; i < rows && builder.pattern; i++) {
        for (int32_t j = 0; (size_t)j < columns; j++)
            nd_pattern_add(&builder, &j, 1);
        nd_pattern_end_row(&builder);
    }
    return nd_pattern_end(&builder);
}

/* The short rows take at least as many colours as the longest of them has entries. */
static size_t choose_longest_short(const nd_pattern *p)
{
    size_t best = 0, least_passes = SIZE_MAX;
    for (size_t limit = 0; limit < 2 * p->columns; limit = limit ? 2 * limit : 1) {
        size_t long_rows = 0, longest = 0;
        for (size_t i = 0; i < p->rows; i++) {
            size_t length = nd_row_length(p, i);
            long_rows += length > limit;
            longest = length <= limit && length > longest ? length : longest;
        }
        if (long_rows + longest < least_passes)
            best = limit, least_passes = long_rows + longest;
    }
    return best;
}

static bool is_whole(const nd_sparse_jacobian *j)
{
    return j->is_full && j->pattern->columns <= FEW_COLUMNS;
}

bool nd_plan_jacobian(nd_sparse_jacobian *j, const nd_evaluator *c, nd_pattern *pattern, nd_scratch *scratch)
{
    size_t m = c->problem->m, n = c->problem->n;
    *j = (nd_sparse_jacobian){pattern ? nd_pattern_share(pattern) : nd_full_pattern(m, n), .is_full = !pattern};
    const nd_pattern *p = j->pattern;
    if (!p || is_whole(j))
        return p;
    j->longest_short = choose_longest_short(p);
    nd_pattern_builder builder = nd_pattern_begin(m, n, INT32_MAX);
    for (size_t i = 0; i < m; i++) {
        nd_pattern_add(&builder, p->column + p->first[i],
                       nd_row_length(p, i) <= j->longest_short ? nd_row_length(p, i) : 0);
        nd_pattern_end_row(&builder);
    }
    j->short_rows = nd_pattern_end(&builder);
    j->short_entries = j->short_rows ? nd_scratch_doubles(scratch, nd_pattern_entries(j->short_rows)) : NULL;
    j->weights = nd_scratch_doubles(scratch, m);
    j->slopes = nd_scratch_doubles(scratch, m);
    j->direction = nd_scratch_doubles(scratch, n);
    return j->short_rows && nd_colour_columns(&j->colouring, j->short_rows, scratch) && !scratch->failed;
}

void nd_sparse_jacobian_free(nd_sparse_jacobian *j)
{
    nd_pattern_release(j->pattern);
    nd_pattern_release(j->short_rows);
}

static bool fill_long_row(const nd_sparse_jacobian *j, const nd_evaluator *c, const double *x, size_t i,
                          double *entries)
{
    const nd_pattern *p = j->pattern;
    j->weights[i] = 1;
    bool is_exact = nd_ask_further(c, x, (nd_request){.weights = j->weights, .gradient = j->direction});
    j->weights[i] = 0;
    for (int32_t at = p->first[i]; at < p->first[i + 1]; at++)
        entries[at] = j->direction[p->column[at]];
    return is_exact;
}

static bool fill_by_passes(const nd_sparse_jacobian *j, const nd_evaluator *c, const double *x, double *entries)
{
    const nd_pattern *p = j->pattern;
    for (size_t colour = 0; nd_pattern_entries(j->short_rows) > 0 && colour < j->colouring.colours; colour++) {
        nd_colour_direction(&j->colouring, colour, j->direction);
        if (!nd_ask_further(c, x, (nd_request){.direction = j->direction, .slopes = j->slopes}))
            return false;
        nd_read_product(&j->colouring, colour, j->slopes, j->short_entries);
    }
    for (size_t i = 0; i < p->rows; i++)
        if (nd_row_length(p, i) <= j->longest_short)
            nd_copy(nd_row_length(p, i), j->short_entries + j->short_rows->first[i], entries + p->first[i]);
        else if (!fill_long_row(j, c, x, i, entries))
            return false;
    return true;
}

bool nd_fill_jacobian(const nd_sparse_jacobian *j, const nd_evaluator *c, const double *x, double *residuals,
                      double *entries)
{
    const nd_pattern *p = j->pattern;
    if (!is_whole(j) && fill_by_passes(j, c, x, entries)) {
        nd_residuals(c, x, residuals);
        return true;
    }
    nd_scratch scratch = {0};
    nd_point at = {.x = (double *)x};
    double *whole = nd_stopped(c) ? NULL : nd_scratch_doubles(&scratch, p->rows * p->columns);
    if (nd_have_memory(c->budget, &scratch) && whole)
        nd_jacobian(c, &at, residuals, whole);
    for (size_t i = 0; i < p->rows; i++)
        for (int32_t k = p->first[i]; k < p->first[i + 1]; k++)
            entries[k] = whole ? whole[i + (size_t)p->column[k] * p->rows] : NAN;
    nd_scratch_free(&scratch);
    return !at.differenced;
}
