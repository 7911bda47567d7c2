#include "linalg/pattern.h"

#include <stdlib.h>

#include "base/buffer.h"
#include "linalg/vector.h"

nd_pattern *nd_pattern_share(nd_pattern *pattern)
{
    if (pattern)
        pattern->references++;
    return pattern;
}

void nd_pattern_release(nd_pattern *pattern)
{
    if (pattern && --pattern->references == 0) {
        free(pattern->column);
        free(pattern);
    }
}

static void release_kept(void *slot)
{
    nd_pattern_release(*(nd_pattern **)slot);
}

nd_pattern *nd_pattern_keep(nd_scratch *scratch, nd_pattern *pattern)
{
    nd_pattern **slot = nd_scratch_own(scratch, sizeof(nd_pattern *), release_kept);
    if (slot)
        return *slot = pattern;
    nd_pattern_release(pattern);
    return NULL;
}

static nd_pattern *new_pattern(size_t rows, size_t columns, size_t entries)
{
    nd_pattern *pattern = calloc(1, sizeof *pattern + (rows + 2) * sizeof(int32_t));
    int32_t *column = calloc(entries + 1, sizeof *column);
    if (!pattern || !column) {
        free(pattern);
        free(column);
        return NULL;
    }
    *pattern = (nd_pattern){1, rows, columns, (int32_t *)(pattern + 1), column};
    return pattern;
}

static void abandon(nd_pattern_builder *b)
{
    nd_pattern_release(b->pattern);
    b->pattern = NULL;
}

nd_pattern_builder nd_pattern_begin(size_t rows, size_t columns, size_t most)
{
    nd_pattern_builder b = {.pattern = new_pattern(rows, columns, rows),
                            .capacity = rows,
                            .most = most < ND_MAX_ENTRIES ? most : ND_MAX_ENTRIES,
                            .last_row = calloc(columns + 1, sizeof(int32_t))};
    if (!b.last_row)
        abandon(&b);
    return b;
}

void nd_pattern_add(nd_pattern_builder *b, const int32_t *columns, size_t count)
{
    if (!b->pattern)
        return;
    if (b->count + count >= b->capacity &&
        !nd_reserve(&b->pattern->column, &b->capacity, b->count + count + 1, sizeof *columns)) {
        abandon(b);
        return;
    }
    int32_t stamp = (int32_t)b->row + 1, *last_row = b->last_row, *next = b->pattern->column + b->count;
    for (size_t k = 0; k < count; k++) {
        int32_t j = *next = columns[k];
        next += last_row[j] != stamp;
        last_row[j] = stamp;
    }
    b->count = (size_t)(next - b->pattern->column);
}

void nd_pattern_end_row(nd_pattern_builder *b)
{
    if (b->count > b->most)
        abandon(b);
    if (b->pattern)
        b->pattern->first[++b->row] = (int32_t)b->count;
}

nd_pattern *nd_pattern_end(nd_pattern_builder *b)
{
    free(b->last_row);
    if (b->pattern && b->row < b->pattern->rows)
        abandon(b);
    return b->pattern;
}

static void add_row(nd_pattern_builder *builder, const nd_pattern *from, size_t i)
{
    nd_pattern_add(builder, from->column + from->first[i], nd_row_length(from, i));
}

bool nd_same_pattern(const nd_pattern *a, const nd_pattern *b)
{
    return a == b || (a && b && a->rows == b->rows && a->columns == b->columns &&
                      memcmp(a->first, b->first, (a->rows + 1) * sizeof *a->first) == 0 &&
                      memcmp(a->column, b->column, nd_pattern_entries(a) * sizeof *a->column) == 0);
}

nd_pattern *nd_pattern_transpose(const nd_pattern *a, int32_t *source)
{
    nd_pattern *t = a ? new_pattern(a->columns, a->rows, nd_pattern_entries(a)) : NULL;
    if (!t)
        return NULL;
    /* A counting sort: first[j + 1] is the start of row j, and walks on to its end as the row fills. */
    for (size_t k = 0; k < nd_pattern_entries(a); k++)
        t->first[a->column[k] + 2]++;
    for (size_t j = 1; j < t->rows; j++)
        t->first[j + 1] += t->first[j];
    for (size_t i = 0; i < a->rows; i++)
        for (int32_t k = a->first[i]; k < a->first[i + 1]; k++) {
            int32_t at = t->first[a->column[k] + 1]++;
            t->column[at] = (int32_t)i;
            if (source)
                source[at] = k;
        }
    return t;
}

nd_pattern *nd_pattern_product(const nd_pattern *a, const nd_pattern *b, size_t most)
{
    if (!a || !b)
        return NULL;
    nd_pattern_builder product = nd_pattern_begin(a->rows, b->columns, most);
    for (size_t i = 0; i < a->rows && product.pattern; i++) {
        for (int32_t k = a->first[i]; k < a->first[i + 1]; k++)
            add_row(&product, b, (size_t)a->column[k]);
        nd_pattern_end_row(&product);
    }
    return nd_pattern_end(&product);
}

nd_pattern *nd_pattern_symmetric(const nd_pattern *a)
{
    nd_pattern *mirrored = nd_pattern_transpose(a, NULL);
    if (!mirrored)
        return NULL;
    nd_pattern_builder sum = nd_pattern_begin(a->rows, a->rows, SIZE_MAX);
    for (size_t i = 0; i < a->rows; i++) {
        add_row(&sum, a, i);
        add_row(&sum, mirrored, i);
        nd_pattern_add(&sum, &(int32_t){(int32_t)i}, 1);
        nd_pattern_end_row(&sum);
    }
    nd_pattern_release(mirrored);
    nd_pattern *unsorted = nd_pattern_end(&sum), *sorted = nd_pattern_transpose(unsorted, NULL);
    nd_pattern_release(unsorted);
    return sorted;
}

void nd_pattern_apply(const nd_pattern *a, const double *values, const double *v, double *out)
{
    for (size_t i = 0; i < a->rows; i++) {
        double sum = 0;
        for (int32_t k = a->first[i]; k < a->first[i + 1]; k++)
            sum += values[k] * v[a->column[k]];
        out[i] = sum;
    }
}

void nd_pattern_apply_transposed(const nd_pattern *a, const double *values, const double *v, double *out)
{
    nd_fill(a->columns, 0, out);
    for (size_t i = 0; i < a->rows; i++)
        for (int32_t k = a->first[i]; k < a->first[i + 1]; k++)
            out[a->column[k]] += values[k] * v[i];
}
