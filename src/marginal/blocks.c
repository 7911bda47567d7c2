/* Each entry of each node is labelled with the block that it reads. Nodes that mix blocks must be linear, so a reverse
 * sweep through them gives the weight that each entry of the others has in the value. */
#include "marginal/blocks.h"

#include <stdlib.h>
#include <string.h>

#include "graph/sparsity.h"

/* Labels; block b has b + 1. */
enum { NO_BLOCK = 0, MIXED = -1 };

static int32_t root_of(int32_t *parent, int32_t j)
{
    while (parent[j] != j)
        j = parent[j] = parent[parent[j]];
    return j;
}

nd_blocks nd_find_blocks(nd_joint *joint, const nd_elimination *plan)
{
    const nd_pattern *h = plan->pattern;
    int32_t q = (int32_t)plan->n;
    nd_blocks blocks = {0};
    int32_t **lists[] = {&blocks.of, &blocks.slot, &blocks.size};
    for (size_t k = 0; k < sizeof lists / sizeof *lists; k++)
        *lists[k] = nd_scratch_take(&joint->scratch, plan->n, sizeof(int32_t));
    if (joint->scratch.failed)
        return blocks;
    int32_t *parent = blocks.slot;
    for (int32_t i = 0; i < q; i++) {
        parent[i] = i;
        for (int32_t k = h->first[i]; h->column[k] < i; k++)
            parent[root_of(parent, h->column[k])] = i;
    }
    for (int32_t i = q - 1; i >= 0; i--)
        blocks.of[i] = parent[i] == i ? (int32_t)blocks.count++ : blocks.of[parent[i]];
    for (int32_t k = 0; k < q; k++) {
        int32_t j = plan->variable[k];
        blocks.slot[j] = blocks.size[blocks.of[j]]++;
        blocks.largest += (size_t)blocks.slot[j] == blocks.largest;
    }
    return blocks;
}

typedef struct {
    nd_links links; /* first, so that a rule's argument is the labeller */
    nd_joint *joint;
    const nd_blocks *blocks;
    struct labelling {
        bool is_done;
        int32_t *labels; /* NULL where the node reads no effect */
    } * of;
    size_t known, capacity;
    int32_t *own; /* the labels of the present node */
    nd_id sum;    /* of the terms so far, by block */
    nd_scratch scratch;
} labeller;

static int32_t join(int32_t a, int32_t b)
{
    return a == NO_BLOCK || a == b ? b : b == NO_BLOCK ? a : MIXED;
}

static const int32_t *labels_of_operand(const nd_links *links, int operand)
{
    const labeller *l = (const labeller *)links;
    return operand == ND_OWN_ENTRIES ? l->own : l->of[nd_operands(links->node)[operand]].labels;
}

static void label_in_step(nd_links *links, size_t entry, int operand, size_t from, size_t count)
{
    const int32_t *read = labels_of_operand(links, operand);
    int32_t *own = ((labeller *)links)->own + entry;
    for (size_t i = 0; read && i < count; i++)
        own[i] = join(own[i], read[from + i]);
}

static void label_whole(nd_links *links, int operand)
{
    label_in_step(links, 0, operand, 0, (size_t)links->node->rows * (size_t)links->node->columns);
}

static void label_all(nd_links *links, nd_span entries, int operand, nd_span from)
{
    const int32_t *read = labels_of_operand(links, operand);
    int32_t all = NO_BLOCK, *own = ((labeller *)links)->own;
    for (size_t i = 0; read && i < from.count; i++)
        all = join(all, read[from.first + i * from.stride]);
    for (size_t i = 0, at = entries.first; read && i < entries.count; i++, at += entries.stride)
        own[at] = join(own[at], all);
}

static const int32_t *labels_of(labeller *l, nd_id id)
{
    nd_graph *graph = &l->joint->graph;
    graph->failed |= l->scratch.failed || !nd_reserve(&l->of, &l->capacity, graph->count, sizeof *l->of);
    if (graph->failed)
        return NULL;
    while (l->known < graph->count)
        l->of[l->known++] = (struct labelling){0};
    if (l->of[id].is_done)
        return l->of[id].labels;
    bool is_random = id == l->joint->u;
    for (int k = 0; k < graph->nodes[id].operation.operands; k++)
        is_random |= labels_of(l, nd_operands(&graph->nodes[id])[k]) != NULL;
    l->links.node = &graph->nodes[id];
    l->own = is_random ? nd_scratch_take(&l->scratch, nd_size_of(graph, id), sizeof *l->own) : NULL;
    for (size_t j = 0; l->own && id == l->joint->u && j < l->joint->effects; j++)
        l->own[j] = l->blocks->of[j] + 1;
    if (l->own && id != l->joint->u)
        nd_follow_links(&l->links);
    l->of[id] = (struct labelling){true, l->own};
    return l->own;
}

static bool mixes_blocks(labeller *l, nd_id id)
{
    const int32_t *labels = labels_of(l, id);
    for (size_t i = 0; labels && i < nd_size_of(&l->joint->graph, id); i++)
        if (labels[i] == MIXED)
            return true;
    return false;
}

/* Adds each entry of weights ⊙ node to the row of its label. False where one mixes blocks. */
static bool add_terms(labeller *l, nd_id weights, nd_id id)
{
    nd_graph *graph = &l->joint->graph;
    size_t count = nd_size_of(graph, id), rows = l->blocks->count + 1;
    nd_id terms = nd_slice(graph, nd_expand_like(graph, nd_times(graph, weights, id), id), 0, count, 1);
    terms = nd_expand(graph, terms, count, 1);
    const int32_t *labels = labels_of(l, terms);
    if (!labels || count == 0 || mixes_blocks(l, terms))
        return !labels || count == 0;
    bool is_one_block = true;
    for (size_t i = 1; i < count; i++)
        is_one_block &= labels[i] == labels[0];
    nd_buffer *table = is_one_block ? NULL : nd_graph_table(graph, count * sizeof *labels);
    if (table) {
        memcpy(table->data, labels, table->bytes);
        nd_operation scatter = {.op = &nd_scatter_op, .table = table};
        l->sum = nd_add(graph, l->sum, nd_build(graph, scatter, &terms, rows, 1));
    } else {
        l->sum = nd_place(graph, l->sum, nd_total(graph, terms), (size_t)labels[0], rows);
    }
    nd_buffer_release(table);
    return true;
}

/* Hands the weights of a node that mixes blocks to its operands. False unless it is linear in them, or bilinear. */
static bool pass_back(labeller *l, nd_id id, nd_id *weights)
{
    nd_graph *graph = &l->joint->graph;
    nd_node node = graph->nodes[id];
    const nd_op *op = node.operation.op;
    nd_id *shares = nd_scratch_take(&l->scratch, (size_t)node.operation.operands + 3, sizeof *shares);
    if (!shares || !op->reverse)
        return false;
    op->reverse(graph, id, weights[id], shares);
    if (op->forward == nd_forward_linear && labels_of(l, node.in[0]) && labels_of(l, node.in[1]))
        return add_terms(l, shares[1], node.in[1]);
    for (int k = 0; k < node.operation.operands; k++) {
        nd_id operand = nd_operands(&node)[k];
        if (!labels_of(l, operand))
            continue;
        if (labels_of(l, shares[k]))
            return false;
        weights[operand] = nd_add(graph, weights[operand], shares[k]);
    }
    return true;
}

nd_id nd_value_by_block(nd_joint *joint, const nd_blocks *blocks)
{
    nd_graph *graph = &joint->graph;
    labeller l = {.links = {.graph = graph, .in_step = label_in_step, .whole = label_whole, .all = label_all},
                  .joint = joint,
                  .blocks = blocks};
    nd_id *weights = nd_scratch_take(&l.scratch, (size_t)joint->value + 1, sizeof *weights);
    bool is_sum = weights != NULL;
    /* In order, so that no later call goes deep. */
    for (nd_id id = 0; is_sum && id <= joint->value; id++)
        labels_of(&l, id);
    if (is_sum)
        weights[joint->value] = ND_ONE;
    for (nd_id id = joint->value; is_sum && id >= 0; id--)
        if (weights[id] != ND_ZERO)
            is_sum = mixes_blocks(&l, id) ? pass_back(&l, id, weights) : add_terms(&l, weights[id], id);
    graph->failed |= l.scratch.failed;
    free(l.of);
    nd_scratch_free(&l.scratch);
    return is_sum ? nd_slice(graph, nd_expand(graph, l.sum, blocks->count + 1, 1), 1, blocks->count, 1) : ND_NONE;
}
