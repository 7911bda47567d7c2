#include "marginal/priors.h"

#include <stdlib.h>

#include "linalg/vector.h"

/* Two ways in by group count as a density. */
static double combine(double a, double b)
{
    return nd_min(a + b, ND_OWN_DENSITY);
}

/* How often a gather takes each row, up to twice; for the caller to free. */
static uint8_t *count_picks(nd_graph *graph, const nd_node *node, bool *repeats)
{
    const int32_t *index = node->operation.table->data;
    uint8_t *picks = nd_graph_allocate(graph, (size_t)graph->nodes[node->in[0]].rows, 1);
    for (int32_t i = 0; picks && i < node->rows; i++) {
        *repeats |= picks[index[i]] > 0;
        picks[index[i]] = 1;
    }
    return picks;
}

static bool spreads_over_rows(const nd_graph *graph, nd_id id, nd_id operand)
{
    bool may_spread = nd_is(graph, id, &nd_map_op) || nd_is(graph, id, &nd_product_op) ||
                      nd_is(graph, id, &nd_sparse_product_op) || nd_is(graph, id, &nd_lookup_op);
    return may_spread && graph->nodes[id].rows > graph->nodes[operand].rows;
}

/* What the node has, its operand has too, unless the node repeats it. The entries of u are told apart. */
static void pass_back(nd_joint *joint, nd_id id, nd_id operand, double *of_node, double *priors)
{
    nd_graph *graph = &joint->graph;
    const nd_node *node = &graph->nodes[id];
    bool repeats = false;
    uint8_t *picks = nd_is(graph, id, &nd_gather_op) ? count_picks(graph, node, &repeats) : NULL;
    double prior = repeats                                 ? ND_FLAT_BY_GROUP
                   : spreads_over_rows(graph, id, operand) ? ND_FLAT_COEFFICIENT
                                                           : of_node[id];
    bool is_slice = nd_is(graph, id, &nd_slice_op);
    size_t first = is_slice ? (size_t)node->operation.offset : 0,
           count = is_slice ? nd_size_of(graph, id) : joint->effects;
    for (size_t j = first; operand == joint->u && j < first + count; j++)
        priors[j] = combine(priors[j], !picks || picks[j] ? prior : 0);
    of_node[operand] = combine(of_node[operand], prior);
    free(picks);
}

void nd_find_priors(nd_joint *joint, double *priors)
{
    nd_graph *graph = &joint->graph;
    bool *is_random = nd_find_random_nodes(joint);
    double *of_node = nd_graph_allocate(graph, (size_t)joint->value + 1, sizeof *of_node);
    nd_fill(joint->effects, ND_FLAT_COEFFICIENT, priors);
    if (of_node)
        of_node[joint->value] = ND_OWN_DENSITY;
    for (nd_id id = joint->value; of_node && id > joint->u; id--)
        for (int k = 0; is_random[id] && k < graph->nodes[id].operation.operands; k++)
            if (is_random[nd_operands(&graph->nodes[id])[k]])
                pass_back(joint, id, nd_operands(&graph->nodes[id])[k], of_node, priors);
    free(is_random);
    free(of_node);
}
