/* links.h: how the sparsity rule of an operation says which entries of its operands each of its own entries reads.
 * Entries are counted in storage order. A link too many costs time; one too few makes a derivative wrong. */
#ifndef ND_LINKS_H
#define ND_LINKS_H

#include "ops/graph.h"

typedef struct {
    size_t first, count, stride;
} nd_span;

static inline nd_span nd_run_of(size_t first, size_t count)
{
    return (nd_span){first, count, 1};
}

static inline nd_span nd_row_of(nd_shape shape, size_t i)
{
    return (nd_span){i, shape.columns, shape.rows};
}

static inline nd_span nd_column_of(nd_shape shape, size_t j)
{
    return (nd_span){j * shape.rows, shape.rows, 1};
}

struct nd_links {
    const nd_graph *graph;
    const nd_node *node;
    /* Entry `entry` + i reads entry `from` + i of the operand, for each i < count. */
    void (*in_step)(nd_links *links, size_t entry, int operand, size_t from, size_t count);
    /* The same for every entry of an operand as large as the node, which the rule then links no further. */
    void (*whole)(nd_links *links, int operand);
    /* Each of the entries reads all of those. */
    void (*all)(nd_links *links, nd_span entries, int operand, nd_span from);
};

static inline nd_shape nd_linked_shape(const nd_links *links)
{
    return (nd_shape){(size_t)links->node->rows, (size_t)links->node->columns};
}

static inline nd_shape nd_operand_shape(const nd_links *links, int operand)
{
    return nd_shape_of(links->graph, nd_operands(links->node)[operand]);
}

#endif
