#include "graph/inline.h"

#include <stdlib.h>

static nd_id rebuild(nd_graph *graph, const nd_graph *callee, nd_id id, nd_id *copies, const nd_id *arguments)
{
    nd_node node = callee->nodes[id];
    if (node.operation.op == &nd_map_op && node.operation.code != ND_COPY)
        return nd_map(graph, node.operation.code, copies[node.in[0]], copies[node.in[1]], copies[node.in[2]]);
    for (int k = 0; k < node.operation.operands; k++) {
        nd_id operand = nd_operands(&node)[k];
        nd_shape shape = nd_shape_of(callee, operand);
        copies[operand] = nd_expand(graph, copies[operand], shape.rows, shape.columns);
    }
    return nd_copy_node(graph, node, copies, arguments);
}

void nd_inline(nd_graph *graph, nd_graph *callee, const nd_id *arguments, nd_id *outputs, size_t count)
{
    bool *needed = nd_find_needed(callee, outputs, count);
    nd_id *copies = needed ? nd_graph_allocate(graph, callee->count, sizeof *copies) : NULL;
    graph->failed |= !copies;
    for (nd_id id = ND_ONE; copies && (size_t)id < callee->count; id++)
        if (needed[id])
            copies[id] = rebuild(graph, callee, id, copies, arguments);
    for (size_t i = 0; i < count; i++)
        outputs[i] = copies ? copies[outputs[i]] : ND_ZERO;
    free(needed);
    free(copies);
}

void nd_copy_graph(nd_graph *graph, nd_graph *from, nd_id *copies, nd_id *outputs, size_t count)
{
    bool *needed = nd_find_needed(from, outputs, count);
    graph->failed |= !needed;
    for (nd_id id = ND_ONE; needed && (size_t)id < from->count; id++)
        if (needed[id] && copies[id] == ND_ZERO)
            copies[id] = nd_copy_node(graph, from->nodes[id], copies, NULL);
    for (size_t i = 0; i < count; i++)
        outputs[i] = copies[outputs[i]];
    free(needed);
}
