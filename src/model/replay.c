#include "model/replay.h"

#include <stdlib.h>

#include "model/squares.h"

bool nd_replay_init(nd_replay *replay, size_t parameters)
{
    nd_graph_init(&replay->graph);
    replay->point = nd_input(&replay->graph, ND_WITH_POINT, parameters, 1);
    replay->direction = nd_input(&replay->graph, ND_WITH_DIRECTION, parameters, 1);
    return !replay->graph.failed;
}

void nd_replay_start(nd_replay *replay, nd_id output, nd_id guards, nd_output_kind kind)
{
    bool as_residuals = kind == ND_RESIDUALS || kind == ND_SMOOTH_RESIDUALS;
    nd_graph *graph = &replay->graph;
    replay->guards = guards;
    replay->gradient = replay->weighted_gradient = replay->patterns[0].of = replay->patterns[1].of = ND_NONE;
    replay->has_own_residuals = as_residuals;
    replay->residuals = as_residuals ? output : ND_NONE;
    replay->value = as_residuals ? nd_total(graph, nd_map(graph, ND_SQUARE, output, ND_ZERO, ND_ZERO)) : output;
    replay->kinks = kind >= ND_SMOOTH_VALUE ? (nd_kinks){0} : nd_find_kinks(graph, &replay->value, 1);
    replay->ties = nd_count_ties(graph, &replay->kinks);
    replay->recorded_nodes = graph->count;
    nd_replay_rewind(replay);
}

void nd_replay_rewind(nd_replay *replay)
{
    replay->asked = 0;
    replay->substitutions = 0;
    replay->lasting_ties = 0;
    if (!replay->has_own_residuals)
        replay->residuals = ND_NONE;
}

size_t nd_replay_bytes(const nd_replay *replay)
{
    /* A node, its place in the index, and an instruction in each of a few programs. */
    size_t bytes = replay->graph.count * 4 * sizeof(nd_node);
    for (int purpose = 0; purpose < ND_PURPOSES; purpose++)
        bytes += replay->programs[purpose].memory ? replay->programs[purpose].memory->bytes : 0;
    return bytes;
}

void nd_replay_free(nd_replay *replay)
{
    for (int purpose = 0; purpose < ND_PURPOSES; purpose++)
        nd_program_free(&replay->programs[purpose]);
    for (size_t k = 0; k < 2; k++) {
        nd_pattern_release(replay->patterns[k].pattern);
        replay->patterns[k].pattern = NULL;
    }
    free(replay->data);
    replay->data = NULL, replay->data_count = 0;
    free(replay->kinks.list);
    replay->kinks = (nd_kinks){0};
    nd_graph_free(&replay->graph);
}

bool nd_replay_hold(nd_replay *replay, size_t input, const double *values)
{
    if (!replay->data && !(replay->data = calloc(replay->graph.input_count, sizeof *replay->data)))
        return false;
    replay->data[input] = values;
    replay->data_count = input < replay->data_count ? replay->data_count : input + 1;
    for (int purpose = 0; purpose < ND_PURPOSES; purpose++)
        nd_program_set(&replay->programs[purpose], input, values);
    return true;
}

bool nd_replay_compile(const nd_replay *replay, nd_program *program, const nd_id *outputs, size_t count)
{
    if (!nd_program_compile(program, &replay->graph, outputs, count))
        return false;
    for (size_t input = 0; input < replay->data_count; input++)
        if (replay->data[input])
            nd_program_set(program, input, replay->data[input]);
    return true;
}

size_t nd_replay_residual_count(nd_replay *replay)
{
    if (replay->residuals < 0)
        replay->residuals = nd_find_residuals(&replay->graph, replay->value);
    return replay->residuals < 0 ? 0 : nd_size_of(&replay->graph, replay->residuals);
}
