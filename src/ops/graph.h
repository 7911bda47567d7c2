/* graph.h: expressions over matrices. Equal nodes are shared, and simplified as they are made.
 * Operands always precede their node, so the order of ids is an order of evaluation. */
#ifndef ND_GRAPH_H
#define ND_GRAPH_H

#include "ops/operation.h"

typedef int32_t nd_id;

/* Every graph starts with these. The point and the direction are its two inputs, vectors of one length. */
enum { ND_ZERO, ND_ONE, ND_POINT, ND_DIRECTION };
/* The codes of nodes without operands. A constant is `number`, or the doubles in its operation's table. */
enum { ND_CONSTANT = ND_OPERATION_COUNT, ND_INPUT };
enum { ND_ON_POINT = 1, ND_ON_DIRECTION = 2 };

typedef struct {
    nd_operation operation;
    nd_id in[3];
    int32_t rows, columns;
    uint8_t depends;
    double number;
} nd_node;

typedef struct {
    nd_node *nodes;
    size_t count, capacity;
    nd_id *index; /* a hash table of the nodes */
    size_t index_size;
    bool failed; /* out of memory: from then on, new nodes are ND_ZERO */
} nd_graph;

bool nd_graph_init(nd_graph *graph, size_t inputs);
void nd_graph_free(nd_graph *graph);

static inline size_t nd_size_of(const nd_graph *graph, nd_id id)
{
    return (size_t)graph->nodes[id].rows * (size_t)graph->nodes[id].columns;
}

static inline bool nd_is_number(const nd_graph *graph, nd_id id)
{
    return graph->nodes[id].operation.code == ND_CONSTANT && !graph->nodes[id].operation.table;
}

nd_id nd_number(nd_graph *graph, double number);
/* Shares `values`. */
nd_id nd_constant(nd_graph *graph, nd_buffer *values, size_t rows, size_t columns);

/* An operation of elementwise.h; operands that it lacks are ND_ZERO. A product of derivative rules may come back
 * smaller than its operands, standing for itself repeated. */
nd_id nd_map(nd_graph *graph, int code, nd_id a, nd_id b, nd_id c);
nd_id nd_add(nd_graph *graph, nd_id a, nd_id b);
nd_id nd_times(nd_graph *graph, nd_id a, nd_id b);
/* `a` repeated to the given shape. */
nd_id nd_expand(nd_graph *graph, nd_id a, size_t rows, size_t columns);

/* An operation of operation.h, on operands of their full shapes. Shares its table. */
nd_id nd_structure(nd_graph *graph, nd_operation operation, nd_id a, nd_id b, size_t rows, size_t columns);
nd_id nd_slice(nd_graph *graph, nd_id a, size_t offset, size_t rows, size_t columns);
/* `base` (which may be a number) as a column of `rows`, with `piece` added from `offset` on. */
nd_id nd_place(nd_graph *graph, nd_id base, nd_id piece, size_t offset, size_t rows);
/* The sum of `a` repeated to the shape `rows` by `columns`, along each side on which `like` has length 1. */
nd_id nd_sum_to(nd_graph *graph, nd_id a, size_t rows, size_t columns, nd_id like);

/* A node like one of another graph, on these operands, and not simplified. */
nd_id nd_copy_node(nd_graph *graph, nd_node node, const nd_id in[3]);
/* The sum of all entries of `a`. */
nd_id nd_total(nd_graph *graph, nd_id a);

/* The derivative of an elementwise node in its operand k. */
nd_id nd_partial(nd_graph *graph, nd_id id, int k);

#endif
