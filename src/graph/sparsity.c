/* Each entry of each node gets the set of the input's entries that it reads, by its operation's rule. */
#include "graph/sparsity.h"

#include <stdlib.h>
#include <string.h>

#include "graph/index_sets.h"
#include "linalg/vector.h"

/* A dense pattern is recognised from a sample of its rows, if most of them have over this share of the columns. */
enum { SAMPLED_ROWS = 15 };
static const double FULL_SHARE = 0.25;
/* Reading the sets may take this many steps for each entry of the graph, which is the time of a thousand values. */
enum { STEPS_PER_ENTRY = 200 };

typedef struct {
    nd_links links; /* first, so that a rule's argument is the tracer */
    nd_id id;
    nd_sets sets;
    nd_buffer **of; /* by node: its sets; NULL where all are empty, or no reader is left */
    int32_t *readers;
    size_t entries;
} tracer;

static nd_id operand_id(const tracer *t, int operand)
{
    return operand == ND_OWN_ENTRIES ? t->id : nd_operands(t->links.node)[operand];
}

/* The present node's sets, ready to be changed; NULL when memory runs out. */
static nd_set *writable(tracer *t)
{
    nd_buffer *old = t->of[t->id];
    if (old && old->references == 1)
        return old->data;
    size_t size = nd_size_of(t->links.graph, t->id);
    nd_buffer *own = t->of[t->id] = nd_buffer_new(size * sizeof(nd_set));
    if (own && old)
        memcpy(own->data, old->data, own->bytes);
    else if (own)
        memset(own->data, 0, own->bytes);
    nd_buffer_release(old);
    t->entries += size;
    t->sets.failed |= !own;
    return own ? own->data : NULL;
}

static void link_in_step(nd_links *links, size_t entry, int operand, size_t from, size_t count)
{
    tracer *t = (tracer *)links;
    nd_buffer *source = t->of[operand_id(t, operand)];
    if (!source)
        return;
    if (!t->of[t->id] && count == nd_size_of(links->graph, t->id) && count * sizeof(nd_set) == source->bytes) {
        t->of[t->id] = nd_buffer_share(source);
        return;
    }
    const nd_set *read = (const nd_set *)source->data + from;
    nd_set *sets = writable(t);
    for (size_t i = 0; sets && i < count; i++)
        sets[entry + i] = nd_union(&t->sets, sets[entry + i], read[i]);
}

static void link_all(nd_links *links, nd_span entries, int operand, nd_span from)
{
    tracer *t = (tracer *)links;
    const nd_buffer *source = t->of[operand_id(t, operand)];
    nd_set all = 0, *sets = source ? writable(t) : NULL;
    for (size_t i = 0; sets && i < from.count; i++)
        all = nd_union(&t->sets, all, ((const nd_set *)source->data)[from.first + i * from.stride]);
    for (size_t i = 0, at = entries.first; sets && i < entries.count; i++, at += entries.stride)
        sets[at] = nd_union(&t->sets, sets[at], all);
}

/* An operand that has no other reader gives up its sets, so that a chain of pieces builds up one vector. */
static void link_whole(nd_links *links, int operand)
{
    tracer *t = (tracer *)links;
    nd_id from = operand_id(t, operand);
    link_in_step(links, 0, operand, 0, nd_size_of(links->graph, from));
    if (t->readers[from] == 1) {
        nd_buffer_release(t->of[from]);
        t->of[from] = NULL;
    }
}

void nd_follow_links(nd_links *links)
{
    const nd_node *node = links->node;
    const nd_op *op = node->operation.op;
    if (op->sparsity)
        op->sparsity(links);
    for (int k = 0; !op->sparsity && k < node->operation.operands; k++)
        links->all(links, nd_run_of(0, (size_t)node->rows * (size_t)node->columns), k,
                   nd_run_of(0, nd_size_of(links->graph, nd_operands(node)[k])));
}

static void trace_node(tracer *t, nd_id id)
{
    const nd_graph *graph = t->links.graph;
    const nd_node *node = t->links.node = &graph->nodes[id];
    int operands = nd_operands_in(&node->operation);
    bool reads_input = false;
    t->id = id;
    for (int k = 0; k < operands; k++)
        reads_input |= t->of[operand_id(t, k)] != NULL;
    if (reads_input)
        nd_follow_links(&t->links);
    for (int k = 0; k < operands; k++) {
        nd_id operand = operand_id(t, k);
        if (--t->readers[operand] == 0) {
            nd_buffer_release(t->of[operand]);
            t->of[operand] = NULL;
        }
    }
}

static void trace(tracer *t, nd_id output, nd_id input)
{
    const nd_graph *graph = t->links.graph;
    t->readers[output] = 1;
    for (nd_id id = output; id > input; id--)
        for (int k = 0; t->readers[id] > 0 && k < nd_operands_in(&graph->nodes[id].operation); k++)
            t->readers[nd_operands(&graph->nodes[id])[k]]++;
    t->id = input;
    nd_set *own = writable(t);
    for (size_t i = 0; own && i < nd_size_of(graph, input); i++)
        own[i] = -1 - (nd_set)i;
    for (nd_id id = input + 1; id <= output && !t->sets.failed; id++)
        if (t->readers[id] > 0)
            trace_node(t, id);
}

static bool is_mostly_full(tracer *t, const nd_set *sets, size_t rows, size_t columns)
{
    nd_pattern_builder sample = nd_pattern_begin(SAMPLED_ROWS, columns, SIZE_MAX);
    size_t full = 0;
    for (uint64_t k = 0; k < SAMPLED_ROWS; k++) {
        size_t before = sample.count;
        nd_read_set(&t->sets, sets[nd_mix(k) % rows], &sample);
        full += (double)(sample.count - before) > FULL_SHARE * (double)columns;
        nd_pattern_end_row(&sample);
    }
    nd_pattern_release(nd_pattern_end(&sample));
    return 2 * full > SAMPLED_ROWS;
}

static nd_pattern *read_rows(tracer *t, const nd_set *sets, size_t rows, size_t columns, size_t most)
{
    if (rows == 0 || (most < rows * columns && is_mostly_full(t, sets, rows, columns)))
        return NULL;
    nd_pattern_builder builder = nd_pattern_begin(rows, columns, most);
    for (size_t i = 0; i < rows && builder.pattern && t->sets.steps <= STEPS_PER_ENTRY * t->entries; i++) {
        nd_read_set(&t->sets, sets[i], &builder);
        if (!t->sets.failed)
            nd_pattern_end_row(&builder);
    }
    return nd_pattern_end(&builder);
}

nd_pattern *nd_pattern_of(const nd_graph *graph, nd_id output, nd_id input, size_t most)
{
    size_t count = (size_t)(output > input ? output : input) + 1;
    tracer t = {.links = {.graph = graph, .in_step = link_in_step, .all = link_all, .whole = link_whole},
                .of = calloc(count, sizeof(nd_buffer *)),
                .readers = calloc(count, sizeof *t.readers)};
    nd_pattern *pattern = NULL;
    if (t.of && t.readers && !graph->failed) {
        trace(&t, output, input);
        t.id = output;
        const nd_set *sets = writable(&t);
        if (sets && !t.sets.failed)
            pattern = read_rows(&t, sets, nd_size_of(graph, output), nd_size_of(graph, input), most);
    }
    for (size_t id = 0; t.of && id < count; id++)
        nd_buffer_release(t.of[id]);
    nd_sets_free(&t.sets);
    free(t.of);
    free(t.readers);
    return pattern;
}
