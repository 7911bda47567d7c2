/* The order of a vector's entries, as indices for a lookup. It is a node, so every replay sorts afresh. */
#include <stdlib.h>

#include "ops/ops.h"

typedef struct {
    double key;
    size_t position;
} entry;

static int compare(const void *first, const void *second)
{
    const entry *a = first, *b = second;
    if (a->key < b->key || a->key > b->key)
        return a->key < b->key ? -1 : 1;
    if (!isnan(a->key) != !isnan(b->key))
        return isnan(a->key) ? 1 : -1;
    return a->position < b->position ? -1 : 1;
}

static bool find_order(const nd_call *call)
{
    size_t count = call->out.rows;
    entry *entries = malloc((count + 1) * sizeof *entries);
    if (!entries)
        return false;
    for (size_t i = 0; i < count; i++)
        entries[i] = (entry){call->in->values[i], i};
    qsort(entries, count, sizeof *entries, compare);
    for (size_t i = 0; i < count; i++)
        call->out.values[i] = (double)entries[i].position + 1;
    free(entries);
    return true;
}

static double cost(const nd_call *call)
{
    enum { COST_OF_A_COMPARISON = 10 };
    return COST_OF_A_COMPARISON * (double)call->out.rows * log2((double)call->out.rows + 1);
}

const nd_op nd_order_op = {
    .operands = 1,
    .flat = 1 << 0,
    .shape = nd_shape_of_first,
    .evaluate = find_order,
    .rounding = nd_rounds_nothing,
    .sparsity = nd_links_nothing,
    .cost = cost,
};
