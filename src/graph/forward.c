#include <stdlib.h>
#include <string.h>

#include "graph/derive.h"
#include "graph/sources.h"

typedef struct {
    const nd_seed *inputs;
    size_t input_count;
    nd_sources *sources; /* or NULL */
    nd_id gate;
} sweep;

static nd_id pass_forward(nd_graph *graph, nd_id id, const nd_id *tangents, nd_sources *sources)
{
    nd_node node = graph->nodes[id];
    nd_id few[3], tangent = ND_ZERO;
    nd_id *operands = node.list ? nd_graph_allocate(graph, (size_t)node.operation.operands, sizeof(nd_id)) : few;
    bool moves = false;
    for (int k = 0; operands && k < node.operation.operands; k++) {
        operands[k] = tangents[nd_operands(&node)[k]];
        moves |= operands[k] != ND_ZERO;
    }
    if (moves) {
        tangent = sources ? nd_tangent_of_sum(sources, id, operands) : ND_NONE;
        tangent = tangent == ND_NONE ? node.operation.op->forward(graph, id, operands) : tangent;
    }
    if (moves && sources)
        nd_note_tangent(sources, id, tangent, operands);
    if (operands != few)
        free(operands);
    return tangent;
}

static void run(nd_graph *graph, sweep s, nd_id *outputs, size_t count)
{
    nd_id nodes = (nd_id)graph->count;
    bool *needed = nd_find_needed(graph, outputs, count);
    nd_id *tangents = nd_graph_allocate(graph, graph->count, sizeof *tangents);
    for (size_t i = 0; tangents && i < s.input_count; i++) {
        tangents[s.inputs[i].node] = s.inputs[i].value;
        if (s.sources)
            nd_note_tangent(s.sources, s.inputs[i].node, s.inputs[i].value, NULL);
    }
    for (nd_id id = ND_ONE + 1; tangents && id < nodes; id++) {
        if (needed[id] && graph->nodes[id].operation.op->forward)
            tangents[id] = pass_forward(graph, id, tangents, s.sources);
        if (id == s.gate)
            memset(tangents, 0, (size_t)id * sizeof *tangents);
    }
    for (size_t i = 0; i < count; i++)
        outputs[i] = tangents ? tangents[outputs[i]] : ND_ZERO;
    free(needed);
    free(tangents);
}

void nd_sweep_forward(nd_graph *graph, const nd_seed *inputs, size_t input_count, nd_id *outputs, size_t count)
{
    run(graph, (sweep){inputs, input_count, NULL, ND_ZERO}, outputs, count);
}

nd_id nd_tangent_of(nd_graph *graph, nd_id output, nd_seed input)
{
    nd_id tangent = output;
    nd_sweep_forward(graph, &input, 1, &tangent, 1);
    return nd_expand_like(graph, tangent, output);
}

nd_id nd_factored_tangent_of(nd_graph *graph, nd_id output, nd_seed input, nd_id gate)
{
    nd_id tangent = output;
    nd_sources sources = nd_open_sources(graph);
    run(graph, (sweep){&input, 1, &sources, gate}, &tangent, 1);
    nd_close_sources(&sources);
    return nd_expand_like(graph, tangent, output);
}
