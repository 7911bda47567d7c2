#include "linalg/sparse.h"

#include <stdlib.h>
#include <string.h>

nd_buffer *nd_sparse_new(size_t rows, size_t columns, size_t entries)
{
    nd_buffer *buffer =
        nd_buffer_new(sizeof(nd_sparse) + (rows + 1) * sizeof(size_t) + entries * (sizeof(double) + sizeof(int32_t)));
    if (!buffer)
        return NULL;
    nd_sparse *sparse = buffer->data;
    *sparse = (nd_sparse){.rows = rows, .columns = columns, .first = (size_t *)(sparse + 1)};
    sparse->values = (double *)(sparse->first + rows + 1);
    sparse->column = (int32_t *)(sparse->values + entries);
    memset(sparse->first, 0, (rows + 1) * sizeof(size_t));
    return buffer;
}

nd_buffer *nd_sparse_from_triples(size_t rows, size_t columns, size_t count, const int32_t *row, const int32_t *column,
                                  const double *values)
{
    nd_buffer *buffer = nd_sparse_new(rows, columns, count);
    if (!buffer)
        return NULL;
    /* A counting sort: first[i] is the end of row i, and walks back to its start as the row fills. */
    nd_sparse *sparse = buffer->data;
    for (size_t k = 0; k < count; k++)
        sparse->first[row[k]]++;
    for (size_t i = 0; i < rows; i++)
        sparse->first[i + 1] += sparse->first[i];
    for (size_t k = count; k-- > 0;) {
        size_t at = --sparse->first[row[k]];
        sparse->column[at] = column[k];
        sparse->values[at] = values[k];
    }
    return buffer;
}

nd_buffer *nd_sparse_select_rows(const nd_sparse *from, size_t count, const int32_t *rows)
{
    size_t entries = 0;
    for (size_t i = 0; i < count; i++)
        entries += from->first[rows[i] + 1] - from->first[rows[i]];
    nd_buffer *buffer = nd_sparse_new(count, from->columns, entries);
    if (!buffer)
        return NULL;
    nd_sparse *to = buffer->data;
    for (size_t i = 0; i < count; i++) {
        size_t start = from->first[rows[i]], length = from->first[rows[i] + 1] - start;
        memcpy(to->values + to->first[i], from->values + start, length * sizeof *to->values);
        memcpy(to->column + to->first[i], from->column + start, length * sizeof *to->column);
        to->first[i + 1] = to->first[i] + length;
    }
    return buffer;
}

nd_buffer *nd_sparse_transpose(const nd_sparse *from)
{
    size_t entries = from->first[from->rows];
    int32_t *row = calloc(entries + 1, sizeof *row);
    if (!row)
        return NULL;
    for (size_t i = 0; i < from->rows; i++)
        for (size_t k = from->first[i]; k < from->first[i + 1]; k++)
            row[k] = (int32_t)i;
    nd_buffer *buffer = nd_sparse_from_triples(from->columns, from->rows, entries, from->column, row, from->values);
    free(row);
    return buffer;
}

/* Gathers rows into those of a new matrix (Gustavson 1978). Without `to`, it only counts the entries. */
typedef struct {
    nd_sparse *to;
    size_t *place; /* by column: one more than its last entry */
    size_t count, row_start;
} gathering;

static void gather_row(gathering *g, const nd_sparse *from, size_t i, double weight)
{
    for (size_t k = from->first[i]; k < from->first[i + 1]; k++) {
        int32_t j = from->column[k];
        bool is_new = g->place[j] <= g->row_start;
        if (is_new)
            g->place[j] = ++g->count;
        if (g->to) {
            size_t at = g->place[j] - 1;
            g->to->column[at] = j;
            g->to->values[at] = (is_new ? 0 : g->to->values[at]) + weight * from->values[k];
        }
    }
}

static void end_row(gathering *g, size_t i)
{
    g->row_start = g->count;
    if (g->to)
        g->to->first[i + 1] = g->count;
}

nd_buffer *nd_sparse_product(const nd_sparse *a, const nd_sparse *b, size_t most)
{
    size_t *places = calloc(2 * b->columns + 1, sizeof *places);
    nd_buffer *buffer = NULL;
    for (size_t pass = 0; places && pass < (buffer ? 2 : 1); pass++) {
        gathering g = {.to = buffer ? buffer->data : NULL, .place = places + pass * b->columns};
        for (size_t i = 0; i < a->rows && g.count <= most; i++) {
            for (size_t k = a->first[i]; k < a->first[i + 1]; k++)
                gather_row(&g, b, (size_t)a->column[k], a->values[k]);
            end_row(&g, i);
        }
        if (pass == 0 && g.count <= most)
            buffer = nd_sparse_new(a->rows, b->columns, g.count);
    }
    free(places);
    return buffer;
}

nd_buffer *nd_sparse_sum(const nd_sparse *a, double weight, const nd_sparse *b)
{
    size_t *place = calloc(a->columns + 1, sizeof *place);
    nd_buffer *buffer = place ? nd_sparse_new(a->rows, a->columns, a->first[a->rows] + b->first[b->rows]) : NULL;
    gathering g = {.to = buffer ? buffer->data : NULL, .place = place};
    for (size_t i = 0; buffer && i < a->rows; i++) {
        gather_row(&g, a, i, 1);
        gather_row(&g, b, i, weight);
        end_row(&g, i);
    }
    free(place);
    return buffer;
}

void nd_sparse_multiply(const nd_sparse *sparse, size_t first_row, nd_view b, nd_view out)
{
    const size_t *first = sparse->first + first_row;
    for (size_t j = 0; j < b.columns; j++) {
        const double *v = b.values + j * b.stride;
        for (size_t i = 0; i < out.rows; i++) {
            double sum = 0;
            for (size_t k = first[i]; k < first[i + 1]; k++)
                sum += sparse->values[k] * v[sparse->column[k]];
            out.values[i + j * out.stride] = sum;
        }
    }
}

void nd_sparse_add_cross_product(const nd_sparse *sparse, size_t first_row, nd_view b, nd_view out)
{
    const size_t *first = sparse->first + first_row;
    for (size_t j = 0; j < b.columns; j++) {
        double *sums = out.values + j * out.stride;
        for (size_t i = 0; i < b.rows; i++) {
            double weight = b.values[i + j * b.stride];
            for (size_t k = first[i]; k < first[i + 1]; k++)
                sums[sparse->column[k]] += sparse->values[k] * weight;
        }
    }
}
