#include "inner/switched.h"

#include <stdlib.h>
#include <string.h>

#include "graph/derive.h"
#include "inner/sides.h"

typedef struct {
    nd_id *nodes;
    size_t count, capacity, entries;
} pieces;

static void append(nd_graph *graph, pieces *list, nd_id node)
{
    graph->failed |= !nd_reserve(&list->nodes, &list->capacity, list->count + 1, sizeof node);
    if (!graph->failed)
        list->nodes[list->count++] = node, list->entries += nd_size_of(graph, node);
}

static nd_id joined(nd_graph *graph, const pieces *list)
{
    nd_id column = ND_ZERO;
    for (size_t k = 0, offset = 0; k < list->count; offset += nd_size_of(graph, list->nodes[k++]))
        column = nd_place(graph, column, list->nodes[k], offset, list->entries);
    return column;
}

nd_id nd_along_solution(nd_graph *body, nd_id node, nd_id rates)
{
    nd_sweep_forward(body, (nd_seed[]){{body->inputs[0], ND_ONE}, {body->inputs[1], rates}}, 2, &node, 1);
    return node;
}

static nd_id hold(nd_graph *body, nd_node node, const nd_id *copies, pieces *sides, pieces *gaps)
{
    for (int k = 0; k < 3; k++)
        node.in[k] = copies[node.in[k]];
    nd_id side = nd_input(body, ND_WITH_POINT, (size_t)node.rows, (size_t)node.columns), own[ND_MOST_GAPS];
    append(body, sides, nd_expand_like(body, nd_side_of(body, node), side));
    for (int k = nd_gaps_of(body, node, side, own); k-- > 0;)
        append(body, gaps, own[k]);
    return nd_on_side(body, node, side);
}

static bool *find_timed(nd_graph *body, const pieces *gaps)
{
    nd_id y = body->inputs[1];
    bool *reads_y = nd_find_dependents(body, &y, 1);
    bool *is_timed = nd_graph_allocate(body, gaps->entries, sizeof *is_timed), *next = is_timed;
    for (size_t k = 0; is_timed && k < gaps->count; k++)
        for (size_t i = 0; i < nd_size_of(body, gaps->nodes[k]); i++)
            *next++ = gaps->nodes[k] < y || !reads_y[gaps->nodes[k] - y];
    free(reads_y);
    return is_timed;
}

static void find_bent(nd_graph *body, const pieces *gaps, nd_switches *s)
{
    nd_seed seeds[2];
    for (int k = 0; k < 2; k++) {
        s->chord[k] = nd_input(body, ND_WITH_DIRECTION, nd_size_of(body, body->inputs[k]), 1);
        seeds[k] = (nd_seed){body->inputs[k], s->chord[k]};
    }
    nd_id *slopes = nd_graph_allocate(body, gaps->count, sizeof *slopes), t = body->inputs[0];
    if (slopes)
        nd_sweep_forward(body, seeds, 2, memcpy(slopes, gaps->nodes, gaps->count * sizeof *slopes), gaps->count);
    bool *moves = nd_find_dependents(body, body->inputs, 2);
    pieces bent = {0};
    for (size_t k = 0; slopes && moves && k < gaps->count; k++)
        if (slopes[k] >= t && moves[slopes[k] - t]) {
            append(body, &bent, gaps->nodes[k]);
            append(body, &bent, nd_expand_like(body, slopes[k], gaps->nodes[k]));
        }
    s->bent = bent.nodes, s->bent_count = bent.count;
    free(slopes);
    free(moves);
}

nd_switches nd_hold_sides(nd_graph *body, nd_id *rates, nd_id is_known)
{
    nd_switches s = {.first_input = body->input_count};
    nd_id end = (nd_id)body->count;
    pieces sides = {0}, gaps = {0}, watched = {0};
    bool *needed = nd_find_needed(body, (nd_id[]){*rates, is_known}, 2);
    nd_id *copies = nd_graph_allocate(body, body->count, sizeof *copies);
    for (nd_id id = 0; copies && id < end; id++) {
        nd_node node = body->nodes[id];
        bool moves = needed[id] && node.pace == ND_WITH_DIRECTION && node.operation.operands > 0;
        copies[id] = !moves               ? id
                     : nd_break_of(&node) ? hold(body, node, copies, &sides, &gaps)
                                          : nd_copy_node(body, node, copies, NULL);
    }
    if (copies) {
        *rates = copies[*rates];
        s.inputs = sides.count, s.sides = sides.entries, s.surfaces = gaps.entries;
        s.gaps = joined(body, &gaps);
        s.is_timed = find_timed(body, &gaps);
    }
    if (copies && s.surfaces > 0) {
        append(body, &watched, s.gaps);
        append(body, &watched, nd_expand_like(body, nd_along_solution(body, s.gaps, *rates), s.gaps));
        append(body, &watched, joined(body, &sides));
        append(body, &watched, copies[is_known]);
        s.watched = joined(body, &watched);
        find_bent(body, &gaps, &s);
    }
    free(needed);
    free(copies);
    free(sides.nodes);
    free(gaps.nodes);
    free(watched.nodes);
    return s;
}
