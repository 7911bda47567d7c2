/* With many variables these loops are bound by memory, so each reads every stored vector once, a block at a time,
 * on all threads. The chunks depend on n alone, which keeps the sums the same on any number of threads. */
#include "solve/pairs.h"

#include <float.h>

#include "base/threads.h"

enum { BLOCK = 1024, MOST_CHUNKS = 32, CHUNK_LEAST = 8192 };
/* The inner products of each stored pair with the new pair and the new gradient. */
enum { S_Y, Y_Y, S_G, Y_G, S_S, Y_S, PRODUCTS };

static size_t chunks_for(size_t n)
{
    return n < CHUNK_LEAST ? 1 : n / CHUNK_LEAST < MOST_CHUNKS ? n / CHUNK_LEAST : MOST_CHUNKS;
}

void nd_pairs_init(nd_pairs *pairs, nd_run *run, bool complete)
{
    size_t n = run->problem->n, capacity = run->settings->memory;
    nd_scratch *scratch = &run->scratch;
    *pairs = (nd_pairs){.n = n, .capacity = capacity, .complete = complete};
    pairs->s = nd_scratch_take(scratch, 2 * capacity, sizeof *pairs->s);
    pairs->sy = nd_scratch_doubles(scratch, 3 * capacity * capacity + 2 * capacity);
    pairs->partial_sums = nd_scratch_doubles(scratch, chunks_for(n) * PRODUCTS * capacity);
    if (scratch->failed)
        return;
    pairs->y = pairs->s + capacity;
    pairs->yy = pairs->sy + capacity * capacity;
    pairs->ss = pairs->yy + capacity * capacity;
    pairs->sg = pairs->ss + capacity * capacity;
    pairs->yg = pairs->sg + capacity;
    for (size_t k = 0; k < 2 * capacity; k++)
        pairs->s[k] = nd_scratch_doubles(scratch, n);
}

static void drop(nd_pairs *pairs)
{
    size_t m = pairs->capacity;
    double *s = pairs->s[0], *y = pairs->y[0];
    pairs->count--;
    for (size_t j = 0; j < pairs->count; j++) {
        pairs->s[j] = pairs->s[j + 1];
        pairs->y[j] = pairs->y[j + 1];
        nd_copy(pairs->count, pairs->sy + 1 + (j + 1) * m, pairs->sy + j * m);
        nd_copy(pairs->count, pairs->yy + 1 + (j + 1) * m, pairs->yy + j * m);
        nd_copy(pairs->count, pairs->ss + 1 + (j + 1) * m, pairs->ss + j * m);
    }
    pairs->s[pairs->count] = s;
    pairs->y[pairs->count] = y;
}

typedef struct {
    const nd_pairs *pairs;
    const nd_run *run;
} addition;

static void add_in_chunk(void *context, size_t chunk, int thread)
{
    (void)thread;
    const nd_pairs *pairs = ((addition *)context)->pairs;
    const nd_point *before = &((addition *)context)->run->point, *after = &((addition *)context)->run->trial;
    size_t chunks = chunks_for(pairs->n), end = (chunk + 1) * pairs->n / chunks;
    double *sums = pairs->partial_sums + chunk * PRODUCTS * pairs->capacity;
    nd_fill(PRODUCTS * pairs->capacity, 0, sums);
    for (size_t at = chunk * pairs->n / chunks; at < end; at += BLOCK) {
        size_t size = end - at < BLOCK ? end - at : BLOCK;
        double *s = pairs->s[pairs->count] + at, *y = pairs->y[pairs->count] + at;
        const double *g = after->gradient + at;
        nd_step(size, after->x + at, -1, before->x + at, s);
        nd_step(size, g, -1, before->gradient + at, y);
        double weighted_y[BLOCK], weighted_g[BLOCK];
        for (size_t i = 0; pairs->weight && i < size; i++) {
            weighted_y[i] = pairs->weight[at + i] * y[i];
            weighted_g[i] = pairs->weight[at + i] * g[i];
        }
        for (size_t k = 0; k <= pairs->count; k++) {
            const double *old_s = pairs->s[k] + at, *old_y = pairs->y[k] + at;
            double *sum = sums + k * PRODUCTS;
            sum[S_Y] += nd_dot(size, old_s, y);
            sum[S_G] += nd_dot(size, old_s, g);
            sum[Y_Y] += nd_dot(size, old_y, pairs->weight ? weighted_y : y);
            sum[Y_G] += nd_dot(size, old_y, pairs->weight ? weighted_g : g);
            sum[S_S] += pairs->complete ? nd_dot(size, old_s, s) : 0;
            sum[Y_S] += pairs->complete ? nd_dot(size, old_y, s) : 0;
        }
    }
}

void nd_pairs_add(nd_pairs *pairs, const nd_run *run)
{
    if (pairs->count == pairs->capacity)
        drop(pairs);
    size_t m = pairs->capacity, last = pairs->count, chunks = chunks_for(pairs->n);
    nd_parallel_for(chunks, add_in_chunk, &(addition){pairs, run});
    double *sums = pairs->partial_sums;
    for (size_t chunk = 1; chunk < chunks; chunk++)
        nd_step(PRODUCTS * m, sums, 1, sums + chunk * PRODUCTS * m, sums);
    for (size_t k = 0; k <= last; k++) {
        const double *sum = sums + k * PRODUCTS;
        pairs->sy[last + k * m] = sum[Y_S];
        pairs->sy[k + last * m] = sum[S_Y];
        pairs->yy[k + last * m] = pairs->yy[last + k * m] = sum[Y_Y];
        pairs->ss[k + last * m] = pairs->ss[last + k * m] = sum[S_S];
        pairs->sg[k] = sum[S_G];
        pairs->yg[k] = sum[Y_G];
    }
    pairs->count += pairs->sy[last + last * m] > DBL_EPSILON * fabs(pairs->sg[last]) && pairs->yy[last + last * m] > 0;
}

typedef struct {
    const nd_pairs *pairs;
    double g_weight;
    const double *g, *s_weight, *y_weight;
    double *out;
} combination;

static void combine_in_chunk(void *context, size_t chunk, int thread)
{
    (void)thread;
    const combination *c = context;
    size_t n = c->pairs->n, chunks = chunks_for(n), end = (chunk + 1) * n / chunks;
    for (size_t at = chunk * n / chunks; at < end; at += BLOCK) {
        size_t size = end - at < BLOCK ? end - at : BLOCK;
        double *out = c->out + at;
        for (size_t i = 0; i < size; i++)
            out[i] = c->g_weight * c->g[at + i];
        for (size_t k = 0; k < c->pairs->count; k++)
            nd_step(size, out, c->y_weight[k], c->pairs->y[k] + at, out);
        for (size_t i = 0; c->pairs->weight && i < size; i++)
            out[i] *= c->pairs->weight[at + i];
        for (size_t k = 0; k < c->pairs->count; k++)
            nd_step(size, out, c->s_weight[k], c->pairs->s[k] + at, out);
    }
}

void nd_pairs_combine(const nd_pairs *pairs, double g_weight, const double *g, const double *s_weight,
                      const double *y_weight, double *out)
{
    nd_parallel_for(chunks_for(pairs->n), combine_in_chunk,
                    &(combination){pairs, g_weight, g, s_weight, y_weight, out});
}
