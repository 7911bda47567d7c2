#include "marginal/joint.h"

#include <stdlib.h>

#include "base/halt.h"
#include "graph/inline.h"
#include "linalg/vector.h"

/* Where the entries of the recording's point have gone: `place` counts through θ, and then through u. */
typedef struct {
    nd_joint *joint;
    int32_t *place;
    nd_id both;
} splitter;

/* Some entries of the point, taken from θ or u alone where that can be. Derivatives in u then skip the work on θ. */
static nd_id pick(const splitter *s, const int32_t *entries, size_t first, size_t count)
{
    nd_graph *graph = &s->joint->graph;
    nd_buffer *table = nd_graph_table(graph, count * sizeof(int32_t));
    if (!table)
        return ND_ZERO;
    int32_t *index = table->data, first_effect = (int32_t)nd_size_of(graph, s->joint->theta);
    size_t effects = 0;
    for (size_t i = 0; i < count; i++) {
        index[i] = s->place[entries ? (size_t)entries[i] : first + i];
        effects += index[i] >= first_effect;
    }
    for (size_t i = 0; effects == count && i < count; i++)
        index[i] -= first_effect;
    nd_id picked = nd_pick(graph, effects == count ? s->joint->u : effects == 0 ? s->joint->theta : s->both, table);
    nd_buffer_release(table);
    return nd_expand(graph, picked, count, 1);
}

static void replace_point(const splitter *s, const nd_replay *replay, nd_id *copies)
{
    const nd_graph *from = &replay->graph;
    copies[replay->point] = pick(s, NULL, 0, nd_size_of(from, replay->point));
    for (nd_id id = replay->point; (size_t)id < replay->recorded_nodes; id++) {
        const nd_node *node = &from->nodes[id];
        bool gathers = nd_is(from, id, &nd_gather_op);
        if (node->in[0] != replay->point || !(gathers || nd_is(from, id, &nd_slice_op)) || nd_size_of(from, id) == 0)
            continue;
        nd_id column =
            pick(s, gathers ? node->operation.table->data : NULL, (size_t)node->operation.offset, nd_size_of(from, id));
        copies[id] = nd_slice(&s->joint->graph, column, 0, (size_t)node->rows, (size_t)node->columns);
    }
}

void nd_open_joint(nd_joint *joint, nd_replay *replay, const double *is_effect)
{
    nd_graph *graph = &joint->graph;
    size_t size = nd_size_of(&replay->graph, replay->point), q = 0;
    for (size_t i = 0; i < size; i++)
        q += is_effect[i] != 0;
    *joint = (nd_joint){.parameters = size - q, .effects = q};
    size_t first_effect = joint->parameters + 1;
    nd_graph_init(graph);
    joint->theta = nd_input(graph, ND_WITH_POINT, first_effect, 1);
    joint->u = nd_input(graph, ND_WITH_POINT, q, 1);
    splitter s = {joint, nd_graph_allocate(graph, size, sizeof *s.place), ND_ZERO};
    nd_id *copies = nd_graph_allocate(graph, replay->graph.count, sizeof *copies);
    if (copies) {
        for (size_t i = 0, next[2] = {0, first_effect}; i < size; i++)
            s.place[i] = (int32_t)next[is_effect[i] != 0]++;
        s.both = nd_place(graph, nd_place(graph, ND_ZERO, joint->theta, 0, size + 1), joint->u, first_effect, size + 1);
        replace_point(&s, replay, copies);
        nd_id outputs[] = {replay->value, replay->guards};
        nd_copy_graph(graph, &replay->graph, copies, outputs, 2);
        joint->value = outputs[0], joint->guards = outputs[1];
        joint->gradient = nd_gradient_of(graph, (nd_seed){joint->value, ND_ONE}, joint->u);
    }
    free(s.place);
    free(copies);
}

void nd_close_joint(nd_joint *joint)
{
    nd_scratch_free(&joint->scratch);
    nd_graph_free(&joint->graph);
}

nd_pair nd_new_pair(nd_joint *joint)
{
    return (nd_pair){nd_scratch_doubles(&joint->scratch, joint->parameters + 1),
                     nd_scratch_doubles(&joint->scratch, joint->effects)};
}

bool *nd_find_random_nodes(nd_joint *joint)
{
    const nd_graph *graph = &joint->graph;
    bool *is_random = nd_find_needed(&joint->graph, &joint->value, 1);
    for (nd_id id = 0; is_random && id <= joint->value; id++) {
        bool depends = id == joint->u;
        for (int k = 0; k < graph->nodes[id].operation.operands; k++)
            depends |= is_random[nd_operands(&graph->nodes[id])[k]];
        is_random[id] &= depends;
    }
    return is_random;
}

static void free_program(void *program)
{
    nd_program_free(program);
}

nd_program *nd_compile_joint(nd_joint *joint, const nd_id *outputs, size_t count)
{
    nd_program *program = nd_has_failed(joint) ? NULL : nd_scratch_own(&joint->scratch, sizeof *program, free_program);
    joint->scratch.failed = !program || !nd_program_compile(program, &joint->graph, outputs, count);
    return joint->scratch.failed ? NULL : program;
}

nd_program *nd_compile_slopes(nd_joint *joint, nd_seed output)
{
    nd_id *adjoints = nd_adjoints_of(&joint->graph, &output, 1), slopes[] = {joint->theta, joint->u};
    for (size_t k = 0; adjoints && k < 2; k++)
        slopes[k] = nd_expand_like(&joint->graph, adjoints[slopes[k]], slopes[k]);
    free(adjoints);
    return nd_compile_joint(joint, slopes, 2);
}

void nd_set_input(const nd_joint *joint, nd_program *program, nd_id input, const double *values)
{
    nd_program_set(program, (size_t)joint->graph.nodes[input].operation.offset, values);
}

bool nd_run_at(nd_joint *joint, nd_program *program, nd_pair at)
{
    if (!program || nd_has_failed(joint))
        return false;
    nd_set_input(joint, program, joint->theta, at.theta);
    nd_set_input(joint, program, joint->u, at.u);
    return nd_program_run(program, ND_WITH_POINT);
}

bool nd_run_with(nd_joint *joint, nd_program *program, nd_id input, const double *values)
{
    if (!program || nd_has_failed(joint))
        return false;
    nd_set_input(joint, program, input, values);
    return nd_program_run(program, ND_WITH_DIRECTION);
}

bool nd_add_slopes(nd_joint *joint, nd_program *program, nd_pair at, nd_id input, const double *weights, nd_pair sum)
{
    if (nd_must_halt() || !nd_run_at(joint, program, at) || !nd_run_with(joint, program, input, weights)) {
        nd_fill(joint->parameters, NAN, sum.theta);
        nd_fill(joint->effects, NAN, sum.u);
        return false;
    }
    nd_step(joint->parameters, sum.theta, 1, program->output[0], sum.theta);
    nd_step(joint->effects, sum.u, 1, program->output[1], sum.u);
    return true;
}
