#include "model/pools.h"

#include <stdlib.h>

#include "base/scratch.h"
#include "graph/derive.h"

/* After the numbers 0 and 1, the point and the direction. */
enum { FIRST_MADE = ND_ONE + 3 };

/* The shifted exponentials of logsumexp differ from pool to pool, so its addends are the values before them. */
static bool subtracts_shift(const nd_graph *graph, nd_id id)
{
    const nd_node *node = &graph->nodes[id];
    return node->operation.code == ND_SUB && graph->nodes[node->in[1]].operation.code == ND_SHIFT;
}

/* Whether a node only adds, selects or moves entries. */
static bool gathers(const nd_graph *graph, nd_id id)
{
    const nd_node *node = &graph->nodes[id];
    const nd_op *op = node->operation.op;
    int code = node->operation.code;
    if (code == ND_EXP)
        return subtracts_shift(graph, node->in[0]);
    /* An array may be a mask; a single factor is a weight, or the decay of a recursion. */
    if (code == ND_MUL || op == &nd_product_op || op == &nd_cross_product_op) {
        nd_id constant = nd_varies(graph, node->in[0]) ? node->in[1] : node->in[0];
        return !nd_varies(graph, constant) && !nd_is_number(graph, constant);
    }
    if (op == &nd_slice_op)
        return !nd_is(graph, node->in[0], &nd_input_op);
    return code == ND_COPY || code == ND_ADD || code == ND_SUB || code == ND_WHERE || op == &nd_place_op ||
           op->forward == nd_forward_linear;
}

static nd_id compare(nd_graph *graph, int code, nd_id a, nd_id b)
{
    return nd_map(graph, code, a, b, ND_ZERO);
}

/* Sets to 1 the entries of each pool that only this side's terms use, in -log(pool) or log(a / pool). */
static nd_id seed_pools(nd_graph *graph, nd_id last, const nd_id *own, const nd_id *other, nd_id *seeds)
{
    nd_id count = ND_ZERO;
    for (nd_id id = FIRST_MADE; id <= last; id++) {
        if (graph->nodes[id].operation.code != ND_LOG || own[id] == ND_ZERO || nd_varies(graph, own[id]))
            continue;
        nd_id operand = graph->nodes[id].in[0];
        bool is_ratio = graph->nodes[operand].operation.code == ND_DIV;
        nd_id pool = is_ratio ? graph->nodes[operand].in[1] : operand;
        if (!nd_varies(graph, pool) || nd_size_of(graph, pool) != nd_size_of(graph, id))
            continue;
        nd_id lowers = is_ratio ? compare(graph, ND_LESS, ND_ZERO, own[id]) : compare(graph, ND_LESS, own[id], ND_ZERO);
        nd_id seed = nd_times(graph, lowers, compare(graph, ND_EQUAL, other[id], ND_ZERO));
        seeds[pool] = nd_add(graph, seeds[pool], seed);
        count = nd_add(graph, count, nd_total(graph, nd_expand_like(graph, seed, pool)));
    }
    return count;
}

static void list_addends(nd_graph *graph, nd_id last, const bool *passes, nd_id *const uses[2], nd_pooling *pooling)
{
    for (nd_id id = FIRST_MADE; id <= last; id++)
        if (!passes[id] && (uses[0][id] != ND_ZERO || uses[1][id] != ND_ZERO))
            pooling->count += nd_size_of(graph, id);
    size_t offset = 0;
    for (nd_id id = FIRST_MADE; id <= last; id++) {
        if (passes[id] || (uses[0][id] == ND_ZERO && uses[1][id] == ND_ZERO))
            continue;
        pooling->values = nd_place(graph, pooling->values, id, offset, pooling->count);
        for (int side = 0; side < 2; side++)
            pooling->uses[side] =
                nd_place(graph, pooling->uses[side], nd_expand_like(graph, uses[side][id], id), offset, pooling->count);
        offset += nd_size_of(graph, id);
    }
    nd_id *lists[] = {&pooling->values, &pooling->uses[0], &pooling->uses[1]};
    for (size_t k = 0; k < 3 && pooling->count > 0; k++)
        *lists[k] = nd_expand(graph, *lists[k], pooling->count, 1);
}

nd_pooling nd_find_pools(nd_graph *graph, nd_id terms, nd_buffer *side)
{
    nd_id first = nd_constant(graph, side, nd_size_of(graph, terms), 1);
    nd_id second = compare(graph, ND_EQUAL, first, ND_ZERO);
    nd_id *adjoints[2] = {nd_adjoints_of(graph, &(nd_seed){terms, first}, 1),
                          nd_adjoints_of(graph, &(nd_seed){terms, second}, 1)};
    nd_scratch scratch = {0};
    size_t size = (size_t)terms + 1;
    bool *passes = nd_scratch_take(&scratch, size, sizeof *passes);
    nd_id *uses[2] = {nd_scratch_take(&scratch, size, sizeof(nd_id)), nd_scratch_take(&scratch, size, sizeof(nd_id))};
    nd_pooling pooling = {0};
    if (adjoints[0] && adjoints[1] && passes && uses[0] && uses[1]) {
        for (nd_id id = FIRST_MADE; id <= terms; id++) {
            passes[id] = gathers(graph, id);
            if (subtracts_shift(graph, id))
                passes[graph->nodes[id].in[0]] = false;
        }
        for (int k = 0; k < 2; k++) {
            pooling.pools = nd_add(graph, pooling.pools, seed_pools(graph, terms, adjoints[k], adjoints[!k], uses[k]));
            nd_sweep_back(graph, size, passes, uses[k]);
        }
        list_addends(graph, terms, passes, uses, &pooling);
    } else {
        graph->failed = true;
    }
    free(adjoints[0]);
    free(adjoints[1]);
    nd_scratch_free(&scratch);
    return pooling;
}
