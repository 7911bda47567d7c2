#include <stdlib.h>

#include "graph/derive.h"

/* Many slices of one vector add their adjoints to it piece by piece, and not as a whole vector each. */
typedef struct {
    nd_id spread; /* the sum of contributions to the whole node */
    nd_id placed; /* and, as one column, of those to its slices */
} adjoint;

static void accumulate(nd_graph *graph, adjoint *parts, nd_id contribution, nd_id id)
{
    nd_node node = graph->nodes[contribution];
    if (node.operation.op == &nd_slice_op && nd_size_of(graph, node.in[0]) == nd_size_of(graph, contribution))
        node = graph->nodes[node.in[0]];
    if (node.operation.op == &nd_place_op && node.in[0] == ND_ZERO && (size_t)node.rows == nd_size_of(graph, id))
        parts->placed = nd_place(graph, parts->placed, node.in[1], (size_t)node.operation.offset, (size_t)node.rows);
    else
        parts->spread = nd_add(graph, parts->spread, contribution);
}

static nd_id total(nd_graph *graph, adjoint parts, nd_id id)
{
    nd_shape shape = nd_shape_of(graph, id);
    if (nd_size_of(graph, parts.placed) != 1)
        parts.placed = nd_slice(graph, parts.placed, 0, shape.rows, shape.columns);
    return nd_add(graph, parts.spread, parts.placed);
}

static void pass_back(nd_graph *graph, nd_id id, nd_id bar, adjoint *adjoints)
{
    nd_node node = graph->nodes[id];
    nd_id few[3] = {ND_ZERO};
    nd_id *contributions = node.list ? nd_graph_allocate(graph, (size_t)node.operation.operands, sizeof(nd_id)) : few;
    if (!contributions)
        return;
    node.operation.op->reverse(graph, id, bar, contributions);
    for (int k = 0; k < node.operation.operands; k++) {
        nd_id operand = nd_operands(&node)[k];
        if (nd_varies(graph, operand))
            accumulate(graph, &adjoints[operand], contributions[k], operand);
    }
    if (contributions != few)
        free(contributions);
}

void nd_sweep_back(nd_graph *graph, size_t count, const bool *passes, nd_id *totals)
{
    adjoint *adjoints = nd_graph_allocate(graph, count, sizeof *adjoints);
    for (nd_id id = (nd_id)count - 1; adjoints && id > ND_ONE; id--) {
        nd_id bar = totals[id] = nd_add(graph, totals[id], total(graph, adjoints[id], id));
        if (bar != ND_ZERO && nd_varies(graph, id) && graph->nodes[id].operation.op->reverse && (!passes || passes[id]))
            pass_back(graph, id, bar, adjoints);
    }
    free(adjoints);
}

nd_id *nd_adjoints_of(nd_graph *graph, const nd_seed *outputs, size_t count)
{
    size_t nodes = graph->count;
    nd_id *totals = nd_graph_allocate(graph, nodes, sizeof *totals);
    for (size_t i = 0; totals && i < count; i++)
        totals[outputs[i].node] = nd_add(graph, totals[outputs[i].node], outputs[i].value);
    if (totals)
        nd_sweep_back(graph, nodes, NULL, totals);
    return totals;
}

nd_id nd_gradient_of(nd_graph *graph, nd_seed output, nd_id input)
{
    nd_id *adjoints = nd_adjoints_of(graph, &output, 1);
    nd_id gradient = adjoints ? nd_expand_like(graph, adjoints[input], input) : ND_ZERO;
    free(adjoints);
    return gradient;
}

nd_id nd_rounding_of(nd_graph *graph, nd_id output, bool *complete)
{
    nd_id *adjoints = nd_adjoints_of(graph, &(nd_seed){output, ND_ONE}, 1), sum = ND_ZERO;
    *complete = true;
    for (nd_id id = ND_ONE + 1; adjoints && id <= output; id++) {
        const nd_op *op = graph->nodes[id].operation.op;
        if (adjoints[id] == ND_ZERO || graph->nodes[id].operation.operands == 0)
            continue;
        nd_id size = op->rounding ? op->rounding(graph, id) : ND_NONE;
        *complete &= size != ND_NONE;
        nd_id effect = nd_times(graph, adjoints[id], size == ND_NONE ? id : size);
        sum = nd_add(graph, sum, nd_total(graph, nd_map(graph, ND_ABS, effect, ND_ZERO, ND_ZERO)));
    }
    free(adjoints);
    return sum;
}
