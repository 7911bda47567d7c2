#include "graph/recurrence.h"

#include <stdlib.h>
#include <string.h>

#include "graph/derive.h"
#include "graph/inline.h"
#include "graph/sparsity.h"
#include "graph/substitution.h"

static nd_step_kind *end_of_kinds(const nd_recurrence *recurrence)
{
    return recurrence->kinds + recurrence->kind_count;
}

static void free_recurrence(void *data)
{
    nd_recurrence *recurrence = data;
    for (nd_step_kind *kind = recurrence->kinds; kind < end_of_kinds(recurrence); kind++) {
        nd_program_free(&kind->program);
        nd_graph_free(&kind->body);
        free(kind->results);
        free(kind->links);
    }
    free(recurrence->kinds);
    nd_buffer_release(recurrence->runs);
    nd_buffer_release(recurrence->sources);
}

nd_buffer *nd_new_recurrence(size_t kinds)
{
    nd_step_kind *list = calloc(kinds, sizeof *list);
    nd_buffer *table = list ? nd_buffer_new(sizeof(nd_recurrence)) : NULL;
    if (!table) {
        free(list);
        return NULL;
    }
    *(nd_recurrence *)table->data = (nd_recurrence){.kinds = list, .kind_count = kinds};
    table->finish = free_recurrence;
    return table;
}

/* A column that is copied to or from the memory of a body at each step; or for a read, a column of sources. */
typedef struct {
    double *in_body;
    union {
        double *column;
        const int32_t *sources;
    };
} port;

/* Where a kind's ports begin, in this order. */
typedef struct {
    port *reads, *operands, *writes, *end;
} ports;

/* Lists the ports from `next` on, and sets the operands that are numbers. */
static ports connect(const nd_call *call, const nd_step_kind *kind, port *next)
{
    const nd_recurrence *recurrence = call->operation->table->data;
    const nd_program *program = &kind->program;
    const int32_t *sources = recurrence->sources->data;
    ports list = {.reads = next};
    for (size_t k = 0; k < kind->reads; k++)
        if (program->inputs[k].values)
            *next++ = (port){program->inputs[k].values, .sources = sources + nd_read_offset(kind, k)};
    list.operands = next;
    for (size_t k = 0; k < kind->operands; k++) {
        const nd_view *operand = &call->in[kind->first_operand + k];
        double *in_body = program->inputs[kind->reads + k].values;
        if (in_body && operand->rows > 1)
            *next++ = (port){in_body, .column = operand->values};
        else if (in_body)
            *in_body = *operand->values;
    }
    list.writes = next;
    for (size_t k = 0; k < kind->writes; k++)
        *next++ = (port){(double *)program->output[k], .column = call->out.values + nd_write_offset(kind, k)};
    list.end = next;
    return list;
}

static void take_steps(const nd_program *program, ports list, nd_step_run run, const double *states)
{
    for (size_t step = (size_t)run.first_step; step < (size_t)run.first_step + (size_t)run.steps; step++) {
        for (const port *p = list.reads; p != list.operands; p++)
            *p->in_body = states[p->sources[step]];
        for (const port *p = list.operands; p != list.writes; p++)
            *p->in_body = p->column[step];
        nd_run_scalars(program->scalars, program->scalar_count, program->memory->data);
        for (const port *p = list.writes; p != list.end; p++)
            p->column[step] = *p->in_body;
    }
}

static bool evaluate(const nd_call *call)
{
    const nd_recurrence *recurrence = call->operation->table->data;
    nd_scratch scratch = {0};
    ports *lists = nd_scratch_take(&scratch, recurrence->kind_count, sizeof *lists);
    for (size_t k = 0; !scratch.failed && k < recurrence->kind_count; k++) {
        const nd_step_kind *kind = &recurrence->kinds[k];
        port *room = nd_scratch_take(&scratch, kind->reads + kind->operands + kind->writes, sizeof *room);
        if (room)
            lists[k] = connect(call, kind, room);
    }
    bool ready = !scratch.failed;
    const nd_step_run *runs = recurrence->runs->data;
    for (size_t k = 0; ready && k < recurrence->runs->bytes / sizeof *runs; k++)
        take_steps(&recurrence->kinds[runs[k].kind].program, lists[runs[k].kind], runs[k], call->out.values);
    nd_scratch_free(&scratch);
    return ready;
}

/* The arguments of a kind's body, for the caller to free. Those of the rules are left as zeros. */
static nd_id *arguments_of(nd_graph *graph, nd_id id, const nd_step_kind *kind)
{
    nd_node node = graph->nodes[id];
    nd_id *arguments = nd_graph_allocate(graph, kind->body.input_count, sizeof *arguments);
    for (size_t k = 0; arguments && k < kind->reads; k++)
        arguments[k] = nd_read_column(graph, node.operation.table->data, kind, k, id);
    for (size_t k = 0; arguments && k < kind->operands; k++)
        arguments[kind->reads + k] = nd_operands(&node)[kind->first_operand + k];
    return arguments;
}

void nd_unfold(nd_graph *graph, nd_id id, size_t kind_number, nd_id *nodes, size_t count)
{
    nd_step_kind *kind = &((nd_recurrence *)graph->nodes[id].operation.table->data)->kinds[kind_number];
    nd_id *arguments = arguments_of(graph, id, kind);
    nd_inline(graph, &kind->body, arguments, nodes, count);
    free(arguments);
}

/* (I - ∂Φ/∂S)⁻¹ right, or its transpose */
static nd_id solve(nd_graph *graph, nd_id id, bool backwards, nd_id right)
{
    nd_buffer *table = graph->nodes[id].operation.table;
    const nd_recurrence *recurrence = table->data;
    nd_id *operands = nd_graph_allocate(graph, 1 + recurrence->links, sizeof *operands);
    if (!operands)
        return ND_ZERO;
    operands[0] = right;
    for (nd_step_kind *kind = recurrence->kinds; kind < end_of_kinds(recurrence); kind++) {
        nd_id *slopes = operands + 1 + kind->first_link;
        for (size_t k = 0; k < kind->link_count; k++)
            slopes[k] = kind->links[k].slope;
        nd_unfold(graph, id, (size_t)(kind - recurrence->kinds), slopes, kind->link_count);
    }
    nd_id solution = nd_substitute(graph, table, backwards, operands);
    free(operands);
    return solution;
}

/* `right` plus one kind's share of ∂Φ/∂U dU. */
static nd_id push_operands(nd_graph *graph, nd_id id, nd_step_kind *kind, const nd_id tangents[], nd_id right)
{
    nd_id *arguments = arguments_of(graph, id, kind), *moves = nd_graph_allocate(graph, kind->writes, sizeof *moves);
    nd_seed *seeds = nd_graph_allocate(graph, kind->operands, sizeof *seeds);
    if (seeds) {
        for (size_t k = 0, operand = kind->reads; k < kind->operands; k++, operand++) {
            arguments[operand + kind->operands] = tangents[k];
            seeds[k] = (nd_seed){kind->body.inputs[operand], kind->body.inputs[operand + kind->operands]};
        }
        memcpy(moves, kind->results, kind->writes * sizeof *moves);
        nd_sweep_forward(&kind->body, seeds, kind->operands, moves, kind->writes);
        nd_inline(graph, &kind->body, arguments, moves, kind->writes);
    }
    for (size_t k = 0; seeds && k < kind->writes; k++)
        if (moves[k] != ND_ZERO)
            right = nd_place(graph, right, nd_expand(graph, moves[k], kind->steps, 1), nd_write_offset(kind, k),
                             nd_size_of(graph, id));
    free(arguments);
    free(moves);
    free(seeds);
    return right;
}

static nd_id forward(nd_graph *graph, nd_id id, const nd_id tangents[])
{
    const nd_recurrence *recurrence = graph->nodes[id].operation.table->data;
    nd_id right = ND_ZERO;
    for (nd_step_kind *kind = recurrence->kinds; kind < end_of_kinds(recurrence); kind++)
        right = push_operands(graph, id, kind, tangents + kind->first_operand, right);
    return solve(graph, id, false, right);
}

/* One kind's share of (∂Φ/∂U)' weights. */
static void pull_operands(nd_graph *graph, nd_id id, nd_step_kind *kind, nd_id weights, nd_id adjoints[])
{
    nd_id *arguments = arguments_of(graph, id, kind);
    nd_seed *seeds = nd_graph_allocate(graph, kind->writes, sizeof *seeds);
    for (size_t k = 0, input = kind->reads + 2 * kind->operands; seeds && k < kind->writes; k++, input++) {
        arguments[input] = nd_write_column(graph, kind, k, weights);
        seeds[k] = (nd_seed){kind->results[k], kind->body.inputs[input]};
    }
    nd_id *in_body = seeds ? nd_adjoints_of(&kind->body, seeds, kind->writes) : NULL;
    graph->failed |= !in_body;
    for (size_t k = 0; in_body && k < kind->operands; k++)
        adjoints[k] =
            nd_varies(graph, arguments[kind->reads + k]) ? in_body[kind->body.inputs[kind->reads + k]] : ND_ZERO;
    nd_inline(graph, &kind->body, arguments, adjoints, kind->operands);
    for (size_t k = 0; in_body && k < kind->operands; k++)
        adjoints[k] = nd_sum_to(graph, adjoints[k], kind->steps, 1, arguments[kind->reads + k]);
    free(arguments);
    free(seeds);
    free(in_body);
}

static void reverse(nd_graph *graph, nd_id id, nd_id bar, nd_id adjoints[])
{
    const nd_recurrence *recurrence = graph->nodes[id].operation.table->data;
    nd_id weights = solve(graph, id, true, bar);
    for (nd_step_kind *kind = recurrence->kinds; kind < end_of_kinds(recurrence); kind++)
        pull_operands(graph, id, kind, weights, adjoints + kind->first_operand);
}

static double cost(const nd_call *call)
{
    const nd_recurrence *recurrence = call->operation->table->data;
    double sum = 0;
    for (nd_step_kind *kind = recurrence->kinds; kind < end_of_kinds(recurrence); kind++)
        sum += kind->program.cost[ND_WITH_POINT] * (double)kind->steps;
    return sum;
}

static void link_operands(nd_links *links, nd_step_kind *kind, size_t write)
{
    bool *needed = nd_find_needed(&kind->body, &kind->results[write], 1);
    for (size_t k = 0; k < kind->operands; k++) {
        int operand = (int)(kind->first_operand + k);
        if (needed && !needed[kind->body.inputs[kind->reads + k]])
            continue;
        if (nd_operand_shape(links, operand).rows > 1)
            links->in_step(links, nd_write_offset(kind, write), operand, 0, kind->steps);
        else
            links->all(links, nd_run_of(nd_write_offset(kind, write), kind->steps), operand, nd_run_of(0, 1));
    }
    free(needed);
}

static void link(nd_links *links)
{
    const nd_recurrence *recurrence = links->node->operation.table->data;
    for (nd_step_kind *kind = recurrence->kinds; kind < end_of_kinds(recurrence); kind++)
        for (size_t write = 0; write < kind->writes; write++)
            link_operands(links, kind, write);
    nd_link_steps(links, false);
}

static const nd_op recurrence_op = {
    .evaluate = evaluate, .forward = forward, .reverse = reverse, .sparsity = link, .cost = cost};

const nd_recurrence *nd_recurrence_of(const nd_graph *graph, nd_id id)
{
    return nd_is(graph, id, &recurrence_op) ? graph->nodes[id].operation.table->data : NULL;
}

static void find_links(nd_step_kind *kind)
{
    nd_graph *body = &kind->body;
    nd_id *slopes = nd_graph_allocate(body, kind->reads * kind->writes, sizeof *slopes);
    size_t count = 0;
    for (size_t read = 0; slopes && read < kind->reads; read++) {
        nd_id *column = memcpy(slopes + read * kind->writes, kind->results, kind->writes * sizeof *slopes);
        nd_sweep_forward(body, &(nd_seed){body->inputs[read], ND_ONE}, 1, column, kind->writes);
        for (size_t write = 0; write < kind->writes; write++)
            count += column[write] != ND_ZERO;
    }
    kind->links = nd_graph_allocate(body, count, sizeof *kind->links);
    for (size_t write = 0; slopes && kind->links && write < kind->writes; write++)
        for (size_t read = 0; read < kind->reads; read++)
            if (slopes[write + read * kind->writes] != ND_ZERO)
                kind->links[kind->link_count++] = (nd_link){write, read, slopes[write + read * kind->writes]};
    free(slopes);
}

nd_id nd_finish_recurrence(nd_graph *graph, nd_buffer *table, const nd_id *operands)
{
    nd_recurrence *recurrence = table->data;
    size_t reads = 0;
    for (nd_step_kind *kind = recurrence->kinds; kind < end_of_kinds(recurrence); kind++) {
        graph->failed |= !nd_program_compile(&kind->program, &kind->body, kind->results, kind->writes);
        find_links(kind);
        /* The rules' inputs: a tangent for each operand, and an adjoint for each write. */
        for (size_t k = 0; k < kind->operands + kind->writes; k++)
            nd_input(&kind->body, ND_WITH_DIRECTION, 1, 1);
        graph->failed |= kind->body.failed;
        kind->first_write = recurrence->states;
        kind->first_read = reads;
        kind->first_operand = recurrence->operands;
        kind->first_link = recurrence->links;
        recurrence->states += kind->writes * kind->steps;
        reads += kind->reads * kind->steps;
        recurrence->operands += kind->operands;
        recurrence->links += kind->link_count;
    }
    nd_operation operation = {.op = &recurrence_op, .table = table, .operands = (int32_t)recurrence->operands};
    return nd_make(graph, operation, operands, recurrence->states, 1);
}
