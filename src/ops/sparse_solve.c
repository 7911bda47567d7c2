/* A⁻¹B for a sparse A, which is data. */
#include "linalg/sparse_lu.h"
#include "ops/ops.h"

/* For each entry of the factors: an indexed load, in the solve and in its refinement. */
enum { COST_OF_AN_ENTRY = 20 };

static bool solve(const nd_call *call)
{
    for (size_t j = 0; j < call->out.columns; j++)
        if (!nd_sparse_lu_solve(call->operation->table->data, call->operation->offset, nd_column(call->in, j),
                                nd_column(&call->out, j)))
            return false;
    return true;
}

static void reverse(nd_graph *graph, nd_id id, nd_id bar, nd_id adjoints[])
{
    nd_node node = graph->nodes[id];
    node.operation.offset = !node.operation.offset;
    bar = nd_expand_like(graph, bar, id);
    adjoints[0] = nd_build(graph, node.operation, &bar, (size_t)node.rows, (size_t)node.columns);
}

static double cost(const nd_call *call)
{
    return COST_OF_AN_ENTRY * nd_sparse_lu_size(call->operation->table->data) * (double)call->out.columns;
}

const nd_op nd_sparse_solve_op = {
    .operands = 1,
    .shape = nd_shape_of_first,
    .evaluate = solve,
    .forward = nd_forward_linear,
    .reverse = reverse,
    .cost = cost,
};
