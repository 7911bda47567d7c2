/* graph.h: expressions over matrices, in any number of inputs. Any of its nodes can serve as outputs, so a graph is a
 * function. Equal nodes are shared. Operands precede their node, so the order of ids is an order of evaluation. */
#ifndef ND_GRAPH_H
#define ND_GRAPH_H

#include "base/scratch.h"
#include "ops/operation.h"

/* Every graph starts with the numbers 0 and 1. */
enum { ND_NONE = -1, ND_ZERO, ND_ONE };

/* How often a value changes: each of these at least as often as the last. Derivatives pass over the first. */
typedef enum { ND_WITH_DATA, ND_WITH_POINT, ND_WITH_DIRECTION, ND_PACES } nd_pace;

/* The nodes without operands. A constant is `number`, or the doubles in its table. An input's offset is its place
 * among the graph's inputs. */
extern const nd_op nd_constant_op, nd_input_op;

struct nd_node {
    nd_operation operation;
    nd_id in[3];       /* the first operands, and ND_ZERO for those that it lacks */
    const nd_id *list; /* all of them, where there are more */
    int32_t rows, columns;
    uint8_t pace;
    bool follows_argument; /* it is such a stand-in, or depends on one */
    double number;
};

struct nd_graph {
    nd_node *nodes;
    size_t count, capacity;
    nd_id *inputs;
    size_t input_count, input_capacity;
    nd_id *index; /* a hash table of the nodes */
    size_t index_size;
    nd_scratch lists;
    bool failed; /* out of memory: from then on, new nodes are ND_ZERO */
};

bool nd_graph_init(nd_graph *graph);
void nd_graph_free(nd_graph *graph);

/* Zeroed memory for the caller to free, and a buffer for it to release. Without them, the graph has failed. */
void *nd_graph_allocate(nd_graph *graph, size_t count, size_t size);
nd_buffer *nd_graph_table(nd_graph *graph, size_t bytes);

static inline const nd_id *nd_operands(const nd_node *node)
{
    return node->list ? node->list : node->in;
}

static inline bool nd_is(const nd_graph *graph, nd_id id, const nd_op *op)
{
    return graph->nodes[id].operation.op == op;
}

static inline nd_shape nd_shape_of(const nd_graph *graph, nd_id id)
{
    return (nd_shape){(size_t)graph->nodes[id].rows, (size_t)graph->nodes[id].columns};
}

static inline size_t nd_size_of(const nd_graph *graph, nd_id id)
{
    return (size_t)graph->nodes[id].rows * (size_t)graph->nodes[id].columns;
}

static inline bool nd_has_shape(const nd_graph *graph, nd_id id, size_t rows, size_t columns)
{
    return (size_t)graph->nodes[id].rows == rows && (size_t)graph->nodes[id].columns == columns;
}

static inline bool nd_varies(const nd_graph *graph, nd_id id)
{
    return graph->nodes[id].pace != ND_WITH_DATA;
}

static inline bool nd_is_number(const nd_graph *graph, nd_id id)
{
    return nd_is(graph, id, &nd_constant_op) && !graph->nodes[id].operation.table;
}

nd_id nd_number(nd_graph *graph, double number);
/* Shares `values`. */
nd_id nd_constant(nd_graph *graph, nd_buffer *values, size_t rows, size_t columns);
nd_id nd_input(nd_graph *graph, nd_pace pace, size_t rows, size_t columns);

/* The node of an operation as it stands, which shares its table. */
nd_id nd_make(nd_graph *graph, nd_operation operation, const nd_id in[], size_t rows, size_t columns);
/* The same, as its descriptor simplifies it. The operands have their full shapes. */
nd_id nd_build(nd_graph *graph, nd_operation operation, const nd_id in[], size_t rows, size_t columns);
/* The same, for a descriptor with a rule for its shape, and no settings. A product is zero-safe, as rules need. */
nd_id nd_apply_op(nd_graph *graph, const nd_op *op, nd_id a, nd_id b);

/* A node of another graph as it stands, on the `copies` of that graph's nodes. An input becomes its argument. */
nd_id nd_copy_node(nd_graph *graph, nd_node node, const nd_id *copies, const nd_id *arguments);

static inline nd_id nd_last_of(const nd_id *nodes, size_t count)
{
    nd_id last = ND_ZERO;
    for (size_t k = 0; k < count; k++)
        last = nodes[k] > last ? nodes[k] : last;
    return last;
}

/* Marks the nodes that the outputs need, for the caller to free; NULL when the graph has failed. */
bool *nd_find_needed(nd_graph *graph, const nd_id *outputs, size_t count);

#endif
