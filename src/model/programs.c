#include "model/programs.h"

#include <math.h>

#include "graph/collect.h"
#include "graph/derive.h"

/* Forward mode about triples a graph; beyond this size, differences of the gradient serve instead. */
enum { MOST_NODES_FOR_TANGENTS = 1 << 22 };
/* Compiling costs about this many runs, where a run costs no more than this for each recorded node. */
enum { MOST_SUBSTITUTIONS = 60, MOST_COST_PER_NODE = 150 };

static const double NANOSECONDS_PER_COST = 0.25;

/* Along a known axis, most of a tangent's operations are on zeros and vanish. That outweighs a sweep for each axis,
 * unless the graph is long, or its columns are so long that a loop passes over such operations by itself. */
nd_purpose nd_purpose_of_jacobian(const nd_replay *replay)
{
    enum { MOST_NODES = 200 };
    const nd_graph *graph = &replay->graph;
    bool is_small = nd_size_of(graph, replay->point) <= ND_MOST_COLUMNS && replay->recorded_nodes <= MOST_NODES &&
                    replay->residuals >= 0 && nd_size_of(graph, replay->residuals) <= ND_BLOCK_ROWS;
    return is_small ? ND_FOR_COLUMNS : ND_FOR_JACOBIAN;
}

static nd_id tangent_along_axis(nd_replay *replay, size_t j)
{
    nd_graph *graph = &replay->graph;
    size_t n = nd_size_of(graph, replay->point);
    nd_buffer *table = nd_graph_table(graph, n * sizeof(double));
    for (size_t i = 0; table && i < n; i++)
        ((double *)table->data)[i] = i == j;
    nd_id axis = table ? nd_constant(graph, table, n, 1) : ND_ZERO;
    nd_buffer_release(table);
    return nd_tangent_of(graph, replay->residuals, (nd_seed){replay->point, axis});
}

static nd_id weighted_gradient(nd_replay *replay)
{
    nd_graph *graph = &replay->graph;
    if (replay->weighted_gradient < 0 && replay->has_own_residuals) {
        replay->weights_input = graph->input_count;
        nd_id weights = nd_input(graph, ND_WITH_POINT, nd_size_of(graph, replay->residuals), 1);
        replay->weighted_gradient = nd_gradient_of(graph, (nd_seed){replay->residuals, weights}, replay->point);
    }
    return replay->weighted_gradient;
}

nd_purpose nd_provider_of(const nd_replay *replay, nd_purpose purpose)
{
    nd_purpose richer = purpose == ND_FOR_GRADIENT    ? ND_FOR_HESSIAN
                        : purpose == ND_FOR_RESIDUALS ? nd_purpose_of_jacobian(replay)
                                                      : purpose;
    const nd_program *program = &replay->programs[richer];
    bool substitutes = replay->asked >> richer & 1 && !(replay->asked >> purpose & 1) && program->memory &&
                       replay->substitutions < MOST_SUBSTITUTIONS &&
                       program->cost[ND_WITH_POINT] < MOST_COST_PER_NODE * (double)replay->recorded_nodes;
    return substitutes ? richer : purpose;
}

nd_program *nd_program_for(nd_replay *replay, nd_purpose purpose)
{
    nd_program *program = &replay->programs[purpose];
    nd_graph *graph = &replay->graph;
    replay->asked |= 1U << purpose;
    if (program->memory)
        return program;
    size_t count = ND_OUTPUTS;
    nd_id outputs[ND_TANGENT_OUTPUT + ND_MOST_COLUMNS] = {
        [ND_VALUE_OUTPUT] = replay->value, [ND_GUARDS_OUTPUT] = replay->guards};
    nd_seed along = {replay->point, replay->direction};
    if (purpose != ND_FOR_VALUE && purpose < ND_FOR_ROUNDING)
        outputs[ND_TIES_OUTPUT] = replay->ties;
    if (purpose == ND_FOR_ROUNDING) {
        outputs[ND_VECTOR_OUTPUT] = nd_rounding_of(graph, replay->value, &replay->rounding_is_complete);
    } else if (purpose == ND_FOR_STEPS) {
        outputs[ND_VALUE_OUTPUT] = replay->kinks.has_steps ? nd_step_signature(graph, replay->value) : ND_ZERO;
    } else if (purpose == ND_FOR_PREMISES) {
        outputs[ND_VALUE_OUTPUT] = replay->premises;
    } else if (purpose == ND_FOR_RESIDUALS || purpose == ND_FOR_JACOBIAN) {
        outputs[ND_VECTOR_OUTPUT] = replay->residuals;
    } else if (purpose == ND_FOR_COLUMNS) {
        outputs[ND_VECTOR_OUTPUT] = replay->residuals;
        count = ND_TANGENT_OUTPUT + nd_size_of(graph, replay->point);
        for (size_t k = ND_TANGENT_OUTPUT; k < count; k++)
            outputs[k] = tangent_along_axis(replay, k - ND_TANGENT_OUTPUT);
    } else if (purpose == ND_FOR_GAUSS_NEWTON) {
        if (replay->residuals < 0 || nd_size_of(graph, replay->residuals) < replay->recorded_nodes)
            return NULL;
        /* The gradient is 2 J'r. Its tangent through that r alone, and not through J, is 2 J'J v. */
        size_t rows = nd_size_of(graph, replay->residuals);
        nd_id gate = nd_make(graph, nd_map_operation(ND_COPY), &replay->residuals, rows, 1);
        nd_id twice = nd_times(graph, nd_number(graph, 2), gate);
        outputs[ND_VECTOR_OUTPUT] = nd_gradient_of(graph, (nd_seed){replay->residuals, twice}, replay->point);
        outputs[ND_TANGENT_OUTPUT] = nd_factored_tangent_of(graph, outputs[ND_VECTOR_OUTPUT], along, gate);
    } else if (purpose == ND_FOR_WEIGHTED) {
        outputs[ND_VECTOR_OUTPUT] = weighted_gradient(replay);
    } else if (purpose != ND_FOR_VALUE) {
        if (replay->gradient < 0)
            replay->gradient = nd_gradient_of(graph, (nd_seed){replay->value, ND_ONE}, replay->point);
        outputs[ND_VECTOR_OUTPUT] = replay->gradient;
    }
    if (outputs[ND_VECTOR_OUTPUT] < 0)
        return NULL;
    if (purpose == ND_FOR_HESSIAN || purpose == ND_FOR_PRODUCT || purpose == ND_FOR_JACOBIAN ||
        purpose == ND_FOR_WEIGHTED) {
        if (outputs[ND_VECTOR_OUTPUT] > MOST_NODES_FOR_TANGENTS)
            return NULL;
        outputs[ND_TANGENT_OUTPUT] = purpose == ND_FOR_HESSIAN
                                         ? nd_factored_tangent_of(graph, outputs[ND_VECTOR_OUTPUT], along, ND_ZERO)
                                         : nd_tangent_of(graph, outputs[ND_VECTOR_OUTPUT], along);
    }
    if (purpose == ND_FOR_HESSIAN)
        outputs[ND_TANGENT_OUTPUT] =
            nd_collect_terms(graph, outputs[ND_TANGENT_OUTPUT], nd_size_of(graph, replay->point));
    return nd_replay_compile(replay, program, outputs, count) ? program : NULL;
}

double nd_replay_cost(nd_replay *replay, nd_purpose purpose)
{
    const nd_program *program = nd_program_for(replay, nd_provider_of(replay, purpose));
    if (!program)
        return INFINITY;
    double directions = purpose == ND_FOR_PRODUCT   ? 1
                        : purpose == ND_FOR_HESSIAN ? (double)nd_size_of(&replay->graph, replay->point)
                                                    : 0;
    return NANOSECONDS_PER_COST * (program->cost[ND_WITH_POINT] + directions * program->cost[ND_WITH_DIRECTION]);
}
