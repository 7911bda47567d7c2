#include "linalg/colouring.h"

/* The lowest colour that column j may have, where taken[c] is j + 1 for those that it may not. */
static void choose_colour(nd_colouring *c, const int32_t *taken, size_t j)
{
    size_t colour = 0;
    while (taken[colour] == (int32_t)j + 1)
        colour++;
    c->colour[j] = (int32_t)colour;
    c->colours = colour < c->colours ? c->colours : colour + 1;
}

/* Entry (i, j) is in row i of the product for column j; or, where `rank` puts i first, in row j of that for i. */
static bool list_readings(nd_colouring *c, const nd_pattern *p, const int32_t *rank, nd_scratch *scratch)
{
    c->first = nd_scratch_take(scratch, c->colours + 2, sizeof *c->first);
    c->readings = nd_scratch_take(scratch, nd_pattern_entries(p), sizeof *c->readings);
    if (scratch->failed)
        return false;
    for (int pass = 0; pass < 2; pass++) {
        for (int32_t i = 0; i < (int32_t)p->rows; i++)
            for (int32_t k = p->first[i]; k < p->first[i + 1]; k++) {
                int32_t j = p->column[k];
                bool mirrored = rank && rank[i] < rank[j];
                int32_t colour = c->colour[mirrored ? i : j];
                if (pass == 0)
                    c->first[colour + 2]++;
                else
                    c->readings[c->first[colour + 1]++] = (nd_reading){k, mirrored ? j : i};
            }
        for (size_t colour = 1; pass == 0 && colour < c->colours; colour++)
            c->first[colour + 1] += c->first[colour];
    }
    return true;
}

/* Ranks the rows from the longest to the shortest. Lengths within a factor of two count as equal and keep their order,
 * which is the best one for a band or a grid. */
static void rank_rows(const nd_pattern *p, int32_t *order, int32_t *rank)
{
    enum { CLASSES = 33 };
    size_t next[CLASSES + 1] = {0};
    for (size_t i = 0; i < p->rows; i++) {
        rank[i] = __builtin_clz((unsigned)nd_row_length(p, i) | 1);
        next[rank[i] + 1]++;
    }
    for (size_t size = 0; size < CLASSES; size++)
        next[size + 1] += next[size];
    for (size_t i = 0; i < p->rows; i++) {
        rank[i] = (int32_t)next[rank[i]]++;
        order[rank[i]] = (int32_t)i;
    }
}

/* Colours the columns in `order`. Row i keeps a list of the colours that no further column of it may have: those of
 * the entries that are read from it. With `rank`, those are its columns up to i itself. */
static void colour_in_order(nd_colouring *c, const nd_pattern *p, const nd_pattern *by_column, const int32_t *order,
                            const int32_t *rank, nd_scratch *work)
{
    int32_t *taken = nd_scratch_take(work, p->columns + 1, sizeof *taken);
    int32_t *listed = nd_scratch_take(work, nd_pattern_entries(p), sizeof *listed);
    int32_t *count = nd_scratch_take(work, p->rows, sizeof *count);
    for (size_t at = 0; at < p->columns && !work->failed; at++) {
        int32_t j = order[at];
        const int32_t *first = by_column->column + by_column->first[j], *end = first + nd_row_length(by_column, j);
        for (const int32_t *i = first; i < end; i++)
            for (int32_t k = p->first[*i], last = k + count[*i]; k < last; k++)
                taken[listed[k]] = j + 1;
        choose_colour(c, taken, (size_t)j);
        for (const int32_t *i = first; i < end; i++)
            if (!rank || rank[j] <= rank[*i])
                listed[p->first[*i] + count[*i]++] = c->colour[j];
    }
}

static bool colour(nd_colouring *c, const nd_pattern *p, const nd_pattern *by_column, nd_scratch *scratch)
{
    nd_scratch work = {0};
    *c = (nd_colouring){.columns = p->columns, .colour = nd_scratch_take(scratch, p->columns, sizeof *c->colour)};
    int32_t *order = nd_scratch_take(&work, p->columns, sizeof *order);
    int32_t *rank = nd_scratch_take(&work, p->columns, sizeof *rank), *symmetric_rank = p == by_column ? rank : NULL;
    if (c->colour && !work.failed) {
        rank_rows(by_column, order, rank);
        colour_in_order(c, p, by_column, order, symmetric_rank, &work);
    }
    bool done = c->colour && !work.failed && list_readings(c, p, symmetric_rank, scratch);
    nd_scratch_free(&work);
    return done;
}

bool nd_colour_columns(nd_colouring *colouring, const nd_pattern *pattern, nd_scratch *scratch)
{
    nd_pattern *by_column = nd_pattern_transpose(pattern, NULL);
    bool done = by_column && colour(colouring, pattern, by_column, scratch);
    nd_pattern_release(by_column);
    return done;
}

bool nd_colour_symmetric(nd_colouring *colouring, const nd_pattern *pattern, nd_scratch *scratch)
{
    return colour(colouring, pattern, pattern, scratch);
}

void nd_colour_direction(const nd_colouring *c, size_t colour, double *direction)
{
    for (size_t j = 0; j < c->columns; j++)
        direction[j] = c->colour[j] == (int32_t)colour;
}

void nd_read_product(const nd_colouring *c, size_t colour, const double *product, double *entries)
{
    for (const nd_reading *r = c->readings + c->first[colour]; r < c->readings + c->first[colour + 1]; r++)
        entries[r->entry] = product[r->row];
}
