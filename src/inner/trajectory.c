/* The node of an ODE's solution. With an offset of k, it holds the solution's derivatives of that order, one after
 * another, so its own derivatives are sums over the node of order k + 1. Where the times of the outputs vary, a last
 * variable shifts them all, since each row depends on its own time alone. */
#include <float.h>
#include <stdlib.h>

#include "inner/dynamics.h"
#include "inner/memo.h"
#include "inner/nodes.h"
#include "linalg/vector.h"

enum { INITIAL = ND_RATE_RESULTS, START, EVENT_TIMES, FIRST_CHANGE };
enum { TIMES, LEADING };
/* In evaluations of the rates; and in additions, for a node of those. */
enum { USUAL_CALLS = 1500, COST_OF_A_NODE = 8 };

typedef struct {
    nd_dynamics dynamics;
    nd_ode_settings settings;
    size_t events;
    nd_memo memos[ND_HIGHEST_ORDER + 1];
} trajectory;

static void free_trajectory(void *object)
{
    trajectory *it = object;
    nd_dynamics_free(&it->dynamics);
    for (int order = 0; order <= ND_HIGHEST_ORDER; order++)
        nd_memo_free(&it->memos[order]);
}

typedef struct {
    nd_motion motion;
    const nd_call *call;
    size_t events;
    double *start, *event_times; /* jets */
} journey;

static nd_fault begin(void *context, double t, double *y)
{
    journey *j = context;
    nd_motion *m = &j->motion;
    nd_jet_of(m, m->dynamics->closure.results[INITIAL], t, y, y);
    nd_fault fault = nd_settle(m, t, y);
    nd_copy(m->system.blocks, j->start, m->delay);
    nd_carry(m, t, y, true);
    return fault;
}

static nd_fault change(void *context, size_t event, double t, double *y)
{
    journey *j = context;
    nd_motion *m = &j->motion;
    for (size_t k = 0; k < m->system.blocks; k++)
        m->delay[k] = j->event_times[event + k * j->events];
    nd_carry(m, t, y, false);
    nd_jet_of(m, m->dynamics->closure.results[FIRST_CHANGE + event], t, y, y);
    nd_fault fault = nd_settle(m, t, y);
    nd_carry(m, t, y, true);
    return fault;
}

static nd_fault output(void *context, size_t time, double t, const double *y)
{
    journey *j = context;
    nd_motion *m = &j->motion;
    const nd_dynamics *d = m->dynamics;
    size_t times = j->call->in[TIMES].rows, size = m->system.blocks * d->states;
    if (d->variable_count > d->closure.variables && m->order > 0) {
        nd_fill(m->system.blocks, 0, m->delay);
        m->delay[d->variable_count] = 1;
        y = memcpy(m->moved, y, size * sizeof *y);
        nd_carry(m, t, m->moved, false);
    }
    for (size_t first = nd_count_below(d->variable_count, m->order) * d->states, k = first; k < size; k++)
        j->call->out.values[time + (k - first) * times] = y[k];
    return ND_FAULT_NONE;
}

static nd_fault travel(journey *j, const trajectory *it)
{
    nd_motion *m = &j->motion;
    const nd_id *results = it->dynamics.closure.results;
    double *y = nd_scratch_doubles(&m->scratch, m->system.blocks * m->system.states);
    j->start = nd_scratch_doubles(&m->scratch, m->system.blocks);
    j->event_times = nd_scratch_doubles(&m->scratch, m->system.blocks * it->events);
    if (m->scratch.failed)
        return ND_FAULT_GAVE_UP;
    nd_jet_of(m, results[START], 0, y, j->start);
    if (it->events > 0)
        nd_jet_of(m, results[EVENT_TIMES], 0, y, j->event_times);
    nd_ode_course course = {.start = *j->start,
                            .times = j->call->in[TIMES].values,
                            .time_count = j->call->in[TIMES].rows,
                            .event_times = j->event_times,
                            .event_count = it->events,
                            .longest_step = it->settings.longest_step,
                            .most_steps = it->settings.most_steps,
                            .context = j,
                            .begin = begin,
                            .change = change,
                            .output = output};
    nd_fault fault = nd_solve_ode(&m->system, &course, y).fault;
    return m->has_failed ? ND_FAULT_GAVE_UP : fault;
}

/* A gradient that is NaN sends the caller to differences. For higher orders, only a failure does. */
static bool solve(const nd_call *call)
{
    trajectory *it = call->operation->table->data;
    int order = call->operation->offset;
    journey j = {.call = call, .events = it->events};
    bool is_open = nd_open_motion(&j.motion, &it->dynamics, call->in + LEADING, order, it->settings.tolerance);
    nd_fault fault = is_open ? travel(&j, it) : ND_FAULT_GAVE_UP;
    nd_close_motion(&j.motion);
    nd_fill(fault ? call->out.rows : 0, NAN, call->out.values);
    return fault != ND_FAULT_GAVE_UP && !(fault && order > 1);
}

static bool evaluate(const nd_call *call)
{
    trajectory *it = call->operation->table->data;
    return nd_remembered(&it->memos[call->operation->offset], call, solve);
}

/* A node's blocks, each with a row for each time and a column for each state. */
typedef struct {
    const nd_dynamics *dynamics;
    size_t times, size, count;
    nd_id next; /* the node of the next order */
} blocks;

static blocks blocks_of(nd_graph *graph, nd_id id)
{
    nd_node node = graph->nodes[id];
    const nd_dynamics *d = &((trajectory *)node.operation.table->data)->dynamics;
    size_t times = nd_size_of(graph, node.in[TIMES]), size = times * d->states;
    int order = node.operation.offset++;
    size_t rows = size * nd_count_of_order(d->variable_count, order + 1);
    graph->failed |= order == ND_HIGHEST_ORDER || rows > ND_MAX_ENTRIES;
    return (blocks){d, times, size, graph->failed ? 0 : nd_count_of_order(d->variable_count, order),
                    nd_make(graph, node.operation, nd_operands(&node), rows, 1)};
}

static nd_id block_at(nd_graph *graph, blocks b, nd_id node, size_t rank)
{
    return nd_size_of(graph, node) == 1 ? node : nd_slice(graph, node, rank * b.size, b.times, b.dynamics->states);
}

static size_t operand_of(blocks b, size_t variable)
{
    return variable < b.dynamics->closure.variables ? LEADING + variable : TIMES;
}

static nd_id forward(nd_graph *graph, nd_id id, const nd_id tangents[])
{
    blocks b = blocks_of(graph, id);
    nd_multi_index index = {.order = graph->nodes[id].operation.offset};
    nd_id whole = ND_ZERO;
    for (size_t rank = 0; rank < b.count; rank++, nd_advance_index(&index)) {
        nd_id sum = ND_ZERO;
        for (size_t v = 0; v < b.dynamics->variable_count; v++) {
            nd_id slope = block_at(graph, b, b.next, nd_rank_of(nd_raised(index, v)));
            sum = nd_add(graph, sum, nd_times(graph, slope, tangents[operand_of(b, v)]));
        }
        if (sum != ND_ZERO)
            whole = nd_place(graph, whole, sum, rank * b.size, b.count * b.size);
    }
    return whole;
}

static void reverse(nd_graph *graph, nd_id id, nd_id bar, nd_id adjoints[])
{
    nd_node node = graph->nodes[id];
    blocks b = blocks_of(graph, id);
    for (size_t v = 0; v < b.dynamics->variable_count; v++) {
        nd_multi_index index = {.order = node.operation.offset};
        nd_id sum = ND_ZERO;
        for (size_t rank = 0; rank < b.count; rank++, nd_advance_index(&index)) {
            nd_id slope = block_at(graph, b, b.next, nd_rank_of(nd_raised(index, v)));
            sum = nd_add(graph, sum, nd_times(graph, slope, block_at(graph, b, bar, rank)));
        }
        size_t k = operand_of(b, v);
        adjoints[k] = nd_sum_to(graph, sum, b.times, b.dynamics->states, nd_operands(&node)[k]);
    }
}

static nd_id rounding(nd_graph *graph, nd_id id)
{
    const trajectory *it = graph->nodes[id].operation.table->data;
    return nd_times(graph, nd_number(graph, it->settings.tolerance / DBL_EPSILON), id);
}

static double cost(const nd_call *call)
{
    const nd_dynamics *d = &((trajectory *)call->operation->table->data)->dynamics;
    double nodes = (double)d->closure.results[ND_RATES] + (double)d->states;
    return (double)USUAL_CALLS * COST_OF_A_NODE * nodes *
           (double)nd_count_below(d->variable_count, call->operation->offset + 1);
}

static const nd_op trajectory_op = {
    .evaluate = evaluate, .forward = forward, .reverse = reverse, .rounding = rounding, .cost = cost};

static nd_id *close_over(nd_graph *graph, const nd_traced_ode *ode, trajectory *it)
{
    nd_id *results = nd_graph_allocate(graph, FIRST_CHANGE + it->events, sizeof *results);
    if (!results)
        return NULL;
    results[ND_RATES] = ode->rates, results[ND_IS_KNOWN] = ode->is_known;
    results[INITIAL] = ode->initial, results[START] = ode->start;
    results[EVENT_TIMES] = it->events > 0 ? ode->event_times : ND_ZERO;
    memcpy(results + FIRST_CHANGE, ode->changes, it->events * sizeof *results);
    nd_traced traced = {(nd_id[]){ode->t, ode->y}, 2, results, FIRST_CHANGE + it->events, 1};
    nd_id *operands = nd_close(graph, traced, LEADING, &it->dynamics.closure);
    free(results);
    return operands;
}

nd_id nd_trajectory(nd_graph *graph, const nd_traced_ode *ode, nd_ode_settings settings)
{
    nd_buffer *table = nd_new_holder(graph, sizeof(trajectory), free_trajectory);
    if (!table)
        return ND_ZERO;
    trajectory *it = table->data;
    it->settings = settings;
    it->events = nd_size_of(graph, ode->event_times);
    nd_id *operands = close_over(graph, ode, it), node = operands ? ND_NONE : ND_ZERO;
    if (operands && it->dynamics.closure.variables <= ND_MOST_INNER_VARIABLES) {
        graph->failed |= !nd_prepare_dynamics(&it->dynamics, nd_varies(graph, ode->times));
        operands[TIMES] = ode->times;
        nd_operation operation = {&trajectory_op, table, .operands = LEADING + (int32_t)it->dynamics.closure.operands};
        node = nd_make(graph, operation, operands, nd_size_of(graph, ode->times) * it->dynamics.states, 1);
    }
    free(operands);
    nd_buffer_release(table);
    return node;
}
