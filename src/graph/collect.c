#include "graph/collect.h"

#include <stdlib.h>

#include "ops/loop.h"

/* Each column takes a sweep over the graph. All together may visit this many nodes, which takes a few milliseconds. */
enum { MOST_VISITS = 1 << 18 };

static bool turns(const nd_graph *graph, nd_id id)
{
    return graph->nodes[id].pace == ND_WITH_DIRECTION;
}

/* Whether it is a column or a number that is linear, by element, in those operands that change with the direction. */
static bool is_linear(const nd_graph *graph, nd_id id)
{
    const nd_node *node = &graph->nodes[id];
    bool first = turns(graph, node->in[0]), second = turns(graph, node->in[1]);
    switch (node->columns == 1 ? node->operation.code : ND_NOT_BY_ELEMENT) {
    case ND_COPY:
    case ND_NEG: return first;
    case ND_ADD:
    case ND_SUB: return first && second;
    case ND_TIMES: return first != second;
    default: return false;
    }
}

/* Marks the long linear columns that an operation needs whole, and returns their number. */
static size_t find_columns(const nd_graph *graph, nd_id last, const bool *needed, bool *is_wanted)
{
    size_t count = 0;
    for (nd_id id = ND_ONE + 1; id <= last; id++) {
        const nd_node *node = &graph->nodes[id];
        for (int k = 0; needed[id] && node->operation.op->order == ND_ALL_AT_ONCE && k < node->operation.operands;
             k++) {
            nd_id operand = nd_operands(node)[k];
            if (!is_wanted[operand] && graph->nodes[operand].rows > ND_BLOCK_ROWS && is_linear(graph, operand)) {
                is_wanted[operand] = true;
                count++;
            }
        }
    }
    return count;
}

/* A reverse sweep that sums over no rows. `weights` holds zeros, before and after. */
static nd_id collect(nd_graph *graph, nd_id column, nd_id *weights, const nd_id *copies)
{
    nd_id sum = ND_ZERO;
    weights[column] = ND_ONE;
    for (nd_id id = column; id > ND_ONE; id--) {
        nd_id weight = weights[id];
        weights[id] = ND_ZERO;
        if (weight == ND_ZERO)
            continue;
        if (!is_linear(graph, id)) {
            sum = nd_add(graph, sum, nd_times(graph, weight, copies[id]));
            continue;
        }
        for (int k = 0; k < graph->nodes[id].operation.operands; k++) {
            nd_id operand = graph->nodes[id].in[k];
            if (turns(graph, operand))
                weights[operand] = nd_add(graph, weights[operand], nd_times(graph, weight, nd_partial(graph, id, k)));
        }
    }
    return nd_expand_like(graph, sum, column);
}

static nd_id rebuild(nd_graph *graph, nd_id last, const bool *needed, const bool *is_wanted)
{
    nd_id *copies = nd_graph_allocate(graph, (size_t)last + 1, sizeof *copies);
    nd_id *weights = nd_graph_allocate(graph, (size_t)last + 1, sizeof *weights);
    for (nd_id id = 0; weights && id <= last; id++) {
        copies[id] = id;
        if (is_wanted[id])
            copies[id] = collect(graph, id, weights, copies);
        else if (needed[id] && turns(graph, id) && !nd_is(graph, id, &nd_input_op))
            copies[id] = nd_copy_node(graph, graph->nodes[id], copies, NULL);
    }
    nd_id copy = weights ? copies[last] : ND_ZERO;
    free(copies);
    free(weights);
    return copy;
}

/* The entries that operations by element compute. The two forms differ in no others. */
static double work_of(nd_graph *graph, nd_id output, size_t directions)
{
    bool *needed = nd_find_needed(graph, &output, 1);
    double work = 0;
    for (nd_id id = 0; needed && id <= output; id++)
        if (needed[id] && nd_is(graph, id, &nd_map_op))
            work += (double)nd_size_of(graph, id) * (turns(graph, id) ? (double)directions : 1);
    free(needed);
    return work;
}

nd_id nd_collect_terms(nd_graph *graph, nd_id tangent, size_t directions)
{
    bool *needed = nd_find_needed(graph, &tangent, 1);
    bool *is_wanted = nd_graph_allocate(graph, (size_t)tangent + 1, sizeof *is_wanted);
    size_t columns = is_wanted ? find_columns(graph, tangent, needed, is_wanted) : 0;
    bool is_affordable = columns > 0 && columns * (size_t)tangent <= MOST_VISITS;
    nd_id other = is_affordable ? rebuild(graph, tangent, needed, is_wanted) : tangent;
    free(needed);
    free(is_wanted);
    bool pays = other != tangent && work_of(graph, other, directions) < work_of(graph, tangent, directions);
    return pays ? other : tangent;
}
