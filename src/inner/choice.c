#include "inner/choice.h"

#include <stdlib.h>
#include <string.h>

/* The root is at 0, which also stands for no link. Siblings may ask different things, as those of math.floor do. */
typedef struct {
    int32_t operand, outcome;
    int32_t parent, child, sibling;
    int32_t answer; /* from 1, where a branch ends here */
} twig;

static bool walk(const nd_call *call)
{
    const twig *tree = call->operation->table->data;
    int32_t at = tree->child;
    while (at > 0) {
        bool holds = (*call->in[tree[at].operand].values != 0) == tree[at].outcome;
        if (holds && tree[at].answer)
            break;
        if (holds) {
            at = tree[at].child;
            continue;
        }
        while (at > 0 && !tree[at].sibling)
            at = tree[at].parent;
        at = tree[at].sibling;
    }
    *call->out.values = tree[at].answer;
    return true;
}

static const nd_op choice_op = {.evaluate = walk, .rounding = nd_rounds_nothing};

/* Distinct nodes, in the order that they came. */
typedef struct {
    nd_id *nodes;
    int32_t *numbers; /* by node, from 1 */
    int32_t count;
} register_of_nodes;

static int32_t number_of(register_of_nodes *r, nd_id node)
{
    if (!r->numbers[node])
        r->nodes[r->count] = node, r->numbers[node] = ++r->count;
    return r->numbers[node];
}

static register_of_nodes new_register(nd_graph *graph)
{
    return (register_of_nodes){nd_graph_allocate(graph, graph->count, sizeof(nd_id)),
                               nd_graph_allocate(graph, graph->count, sizeof(int32_t)), 0};
}

/* Returns the twigs that there now are. */
static int32_t graft(twig *tree, int32_t count, const nd_branch *branch, register_of_nodes *comparisons, int32_t answer)
{
    int32_t at = 0;
    for (const nd_turn *turn = branch->turns; turn < branch->turns + branch->count; turn++) {
        int32_t operand = number_of(comparisons, turn->comparison) - 1, next = tree[at].child;
        while (next && (tree[next].operand != operand || tree[next].outcome != turn->outcome))
            next = tree[next].sibling;
        if (!next) {
            tree[next = count++] = (twig){operand, turn->outcome, at, 0, tree[at].child, 0};
            tree[at].child = next;
        }
        at = next;
    }
    tree[at].answer = answer;
    return count;
}

static nd_id make_walk(nd_graph *graph, const nd_branch *branches, size_t count, register_of_nodes *results)
{
    size_t most = 1;
    for (size_t k = 0; k < count; k++)
        most += branches[k].count;
    graph->failed |= most > INT32_MAX;
    register_of_nodes comparisons = new_register(graph);
    twig *tree = nd_graph_allocate(graph, most, sizeof *tree);
    int32_t twigs = 1;
    for (size_t k = 0; tree && k < count; k++)
        twigs = graft(tree, twigs, &branches[k], &comparisons, number_of(results, branches[k].result));
    nd_buffer *table = tree ? nd_graph_table(graph, (size_t)twigs * sizeof *tree) : NULL;
    nd_id node = ND_ZERO;
    if (table) {
        memcpy(table->data, tree, table->bytes);
        node =
            nd_make(graph, (nd_operation){&choice_op, table, .operands = comparisons.count}, comparisons.nodes, 1, 1);
    }
    nd_buffer_release(table);
    free(tree);
    free(comparisons.nodes);
    free(comparisons.numbers);
    return node;
}

/* Results that differ only in a dose share the rest of their formula, and the choice is made between the doses. That is
 * worth it from so many results, and is tried on so many nodes, since shared ones are met again and again. */
enum { MANY_RESULTS = 8, MOST_SHARED_NODES = 200 };

typedef struct {
    nd_graph *graph;
    nd_id answer;
    int32_t count;
    int nodes_left;
} merger;

static bool are_alike(const nd_graph *graph, nd_id one, nd_id other)
{
    const nd_node *a = &graph->nodes[one], *b = &graph->nodes[other];
    bool is_alike = (a->operation.op == &nd_map_op || a->operation.op == &nd_place_op) &&
                    a->operation.op == b->operation.op && a->operation.code == b->operation.code &&
                    a->operation.offset == b->operation.offset && a->rows == b->rows && a->columns == b->columns;
    for (int k = 0; is_alike && k < a->operation.operands; k++)
        is_alike =
            nd_has_shape(graph, a->in[k], (size_t)graph->nodes[b->in[k]].rows, (size_t)graph->nodes[b->in[k]].columns);
    return is_alike;
}

/* `nodes` has one for each answer. */
static nd_id merge(merger *m, const nd_id *nodes)
{
    nd_graph *graph = m->graph;
    nd_id usual = nodes[m->count / 2], result = usual;
    int32_t alike = 0;
    for (int32_t k = 0; k < m->count; k++)
        alike += nodes[k] != usual && are_alike(graph, nodes[k], usual);
    nd_id *operands = alike >= MANY_RESULTS && m->nodes_left-- > 0
                          ? nd_graph_allocate(graph, (size_t)m->count, sizeof *operands)
                          : NULL;
    bool is_shared = operands;
    if (is_shared) {
        nd_node node = graph->nodes[usual];
        for (int i = 0; i < node.operation.operands; i++) {
            for (int32_t k = 0; k < m->count; k++)
                operands[k] = graph->nodes[are_alike(graph, nodes[k], usual) ? nodes[k] : usual].in[i];
            node.in[i] = merge(m, operands);
        }
        result = nd_make(graph, node.operation, node.in, (size_t)node.rows, (size_t)node.columns);
    }
    free(operands);
    for (int32_t k = 0; k < m->count; k++)
        if (nodes[k] != usual && !(is_shared && are_alike(graph, nodes[k], usual)))
            result = nd_map(graph, ND_WHERE, nd_map(graph, ND_EQUAL, m->answer, nd_number(graph, k + 1), ND_ZERO),
                            nodes[k], result);
    return result;
}

nd_choice nd_choose(nd_graph *graph, const nd_branch *branches, size_t count)
{
    register_of_nodes results = new_register(graph);
    nd_id answer = make_walk(graph, branches, count, &results);
    nd_id result =
        graph->failed ? ND_ZERO : merge(&(merger){graph, answer, results.count, MOST_SHARED_NODES}, results.nodes);
    free(results.nodes);
    free(results.numbers);
    nd_id is_known = nd_map(graph, ND_NOT_EQUAL, answer, ND_ZERO, ND_ZERO);
    return (nd_choice){nd_map(graph, ND_WHERE, is_known, result, nd_number(graph, NAN)), is_known};
}
