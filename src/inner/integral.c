/* The node of an integral. Its offset says which derivative of the integrand it is of. By Leibniz's rule,
 *
 *     dI = Σ (∫ ∂f/∂u) du + f(b) db - f(a) da */
#include <float.h>
#include <stdlib.h>

#include "calculus/panel.h"
#include "calculus/rows.h"
#include "graph/derive.h"
#include "graph/inline.h"
#include "inner/breaks.h"
#include "inner/jets.h"
#include "inner/memo.h"
#include "inner/nodes.h"
#include "inner/sides.h"
#include "linalg/vector.h"

enum { LOWER, UPPER, LIMITS };
enum { SAMPLED, ITSELF, SIDES, OUTPUTS };
/* In evaluations of the integrand, for an integral that takes a few panels; and in additions, for a node of it. */
enum { USUAL_CALLS = 300, COST_OF_A_NODE = 8 };

typedef struct {
    nd_multi_index index;
    nd_id node;
    nd_program program;
    bool watches_sides;
    nd_memo memo;
} integrand;

typedef struct {
    nd_closure closure;
    double tolerance;
    nd_breaks breaks;
    nd_id sides[ND_JUMP + 1]; /* changes with x where a break of that kind or worse depends on a variable */
    integrand *integrands;    /* the first is f */
    size_t count, capacity;
} integral;

static void free_integral(void *object)
{
    integral *it = object;
    for (size_t k = 0; k < it->count; k++) {
        nd_program_free(&it->integrands[k].program);
        nd_memo_free(&it->integrands[k].memo);
    }
    free(it->integrands);
    nd_close_breaks(&it->breaks);
    nd_closure_free(&it->closure);
}

typedef struct {
    integrand *of;
    size_t rows, calls;
    double *last_sides, *last_values, *sides_at_zero; /* by row */
} sampler;

/* Whether the range holds a break that a variable moves: between neighbours in a panel, unless f is 0 at both; or at
 * x = 0, across which no panel lies. */
static bool crosses_break(sampler *s, const double *x, const double *values, const double *sides)
{
    static const double NEARLY_ZERO = 1e-9;
    bool has_neighbour = s->calls++ % ND_PANEL_NODES > 0, crosses = false;
    for (size_t i = 0; i < s->rows; i++) {
        crosses |=
            has_neighbour && fabs(sides[i] - s->last_sides[i]) > 0 && fabs(values[i]) + fabs(s->last_values[i]) > 0;
        s->last_sides[i] = sides[i], s->last_values[i] = values[i];
        if (fabs(x[i]) < NEARLY_ZERO) {
            crosses |= fabs(sides[i] - s->sides_at_zero[i]) > 0;
            s->sides_at_zero[i] = sides[i];
        }
    }
    return crosses;
}

static bool sample(void *context, const double *x, double *values)
{
    sampler *s = context;
    nd_program *program = &s->of->program;
    nd_program_set(program, 0, x);
    if (!nd_program_run(program, ND_WITH_DIRECTION))
        return false;
    nd_copy(s->rows, program->output[SAMPLED], values);
    nd_copy(s->rows, program->output[ITSELF], values + s->rows);
    return !(s->of->watches_sides && crosses_break(s, x, program->output[ITSELF], program->output[SIDES]));
}

/* Samples both sides of each cut, since no panel lies across one. */
static bool sample_cuts(sampler *s, const nd_partition *partitions, const double *lower, double *x, double *values)
{
    /* Of the cut's place: enough for f to have left 0 at a kink. */
    static const double SHARE = 1e-9;
    for (size_t k = 1, most = 2; k < most; k++)
        for (s->calls = 0; s->calls < 2;) {
            for (size_t i = 0; i < s->rows; i++) {
                const nd_piece *pieces = partitions[i].pieces;
                most = partitions[i].count > most ? partitions[i].count : most;
                x[i] = k < partitions[i].count ? pieces[k].from : lower[i];
                double step = SHARE * (fabs(x[i]) > SHARE ? fabs(x[i]) : 1);
                x[i] += k >= partitions[i].count ? 0 : s->calls == 0 ? -step : step;
            }
            if (!sample(s, x, values))
                return false;
        }
    s->calls = 0;
    return true;
}

/* A moving jump adds a term to first derivatives, and a kink to second ones. Those are left to differences. */
static nd_id sides_that_matter(const integral *it, int order)
{
    return order == 0 ? ND_ZERO : it->sides[order == 1 ? ND_JUMP : ND_KINK];
}

static bool compile(integral *it, integrand *of, size_t rows)
{
    nd_graph *body = &it->closure.body;
    nd_id sides = sides_that_matter(it, of->index.order);
    nd_id outputs[OUTPUTS] = {of->node, it->integrands->node, sides};
    for (int k = 0; k < OUTPUTS; k++)
        outputs[k] = nd_expand(body, outputs[k], rows, 1);
    of->watches_sides = sides != ND_ZERO;
    return nd_program_compile(&of->program, body, outputs, OUTPUTS);
}

static bool integrate(const nd_call *call)
{
    integral *it = call->operation->table->data;
    integrand *of = &it->integrands[call->operation->offset];
    size_t rows = call->out.rows;
    double *room = of->program.memory || compile(it, of, rows) ? malloc((6 * rows + 1) * sizeof *room) : NULL;
    if (!room)
        return false;
    nd_fill(3 * rows, NAN, room);
    nd_feed(&it->closure, &of->program, call->in + LIMITS);
    sampler s = {of, rows, 0, room, room + rows, room + 2 * rows};
    const double *lower = call->in[LOWER].values, *upper = call->in[UPPER].values;
    const nd_partition *partitions = it->breaks.partitions;
    nd_quadrature settings = {nd_tolerance_of_order(it->tolerance, of->index.order), of->index.order > 0, partitions,
                              0};
    nd_feed_breaks(&it->breaks, 1, call->in + LIMITS, it->closure.operands);
    nd_rows_report report = {.fault = ND_FAULT_GAVE_UP};
    if (nd_find_breaks(&it->breaks, lower, upper) &&
        (!partitions || !of->watches_sides || sample_cuts(&s, partitions, lower, room + 3 * rows, room + 4 * rows)))
        report = nd_integrate(&(nd_rows_function){rows, sample, &s}, settings, lower, upper, call->out.values);
    free(room);
    return report.fault != ND_FAULT_GAVE_UP && !(report.fault && of->index.order > 1);
}

static bool evaluate(const nd_call *call)
{
    integral *it = call->operation->table->data;
    return nd_remembered(&it->integrands[call->operation->offset].memo, call, integrate);
}

static int32_t add_integrand(nd_graph *graph, integral *it, nd_multi_index index, nd_id node)
{
    graph->failed |=
        it->closure.body.failed || !nd_reserve(&it->integrands, &it->capacity, it->count + 1, sizeof(integrand));
    if (graph->failed)
        return 0;
    it->integrands[it->count] = (integrand){.index = index, .node = node};
    return (int32_t)it->count++;
}

/* ∫ ∂f/∂u, for one variable. */
static nd_id partial(nd_graph *graph, nd_id id, size_t variable)
{
    nd_node node = graph->nodes[id];
    integral *it = node.operation.table->data;
    integrand from = it->integrands[node.operation.offset];
    graph->failed |= from.index.order == ND_HIGHEST_ORDER;
    if (graph->failed)
        return ND_ZERO;
    nd_multi_index index = nd_raised(from.index, variable);
    size_t k = 0;
    while (k < it->count &&
           (it->integrands[k].index.order != index.order || nd_rank_of(it->integrands[k].index) != nd_rank_of(index)))
        k++;
    if (k == it->count) {
        nd_sweep_forward(&it->closure.body, &(nd_seed){nd_variable_of(&it->closure, variable), ND_ONE}, 1, &from.node,
                         1);
        k = (size_t)add_integrand(graph, it, index, from.node);
    }
    node.operation.offset = (int32_t)k;
    bool vanishes = it->integrands[k].node == ND_ZERO && sides_that_matter(it, index.order) == ND_ZERO;
    return vanishes ? ND_ZERO : nd_make(graph, node.operation, nd_operands(&node), (size_t)node.rows, 1);
}

static nd_id slope_in(nd_graph *graph, nd_id id, size_t operand)
{
    if (operand >= LIMITS)
        return partial(graph, id, operand - LIMITS);
    nd_node node = graph->nodes[id];
    integral *it = node.operation.table->data;
    nd_id *arguments = nd_arguments_at(graph, id, &it->closure), value = it->integrands[node.operation.offset].node;
    if (!arguments)
        return ND_ZERO;
    arguments[0] = node.in[operand];
    nd_inline(graph, &it->closure.body, arguments, &value, 1);
    free(arguments);
    return nd_times(graph, nd_number(graph, operand == LOWER ? -1 : 1), value);
}

static nd_id forward(nd_graph *graph, nd_id id, const nd_id tangents[])
{
    const integral *it = graph->nodes[id].operation.table->data;
    nd_id sum = ND_ZERO;
    for (size_t k = 0; k < LIMITS + it->closure.variables; k++)
        if (tangents[k] != ND_ZERO)
            sum = nd_add(graph, sum, nd_times(graph, slope_in(graph, id, k), tangents[k]));
    return sum;
}

static void reverse(nd_graph *graph, nd_id id, nd_id bar, nd_id adjoints[])
{
    nd_node node = graph->nodes[id];
    for (int k = 0; k < node.operation.operands; k++) {
        nd_id operand = nd_operands(&node)[k];
        if (nd_varies(graph, operand))
            adjoints[k] =
                nd_sum_to(graph, nd_times(graph, bar, slope_in(graph, id, (size_t)k)), (size_t)node.rows, 1, operand);
    }
}

static nd_id rounding(nd_graph *graph, nd_id id)
{
    const integral *it = graph->nodes[id].operation.table->data;
    return nd_times(graph, nd_number(graph, it->tolerance / DBL_EPSILON), id);
}

static double cost(const nd_call *call)
{
    const integral *it = call->operation->table->data;
    return (double)USUAL_CALLS * COST_OF_A_NODE * (double)it->integrands->node * (double)call->out.rows;
}

static const nd_op integral_op = {.evaluate = evaluate,
                                  .forward = forward,
                                  .reverse = reverse,
                                  .rounding = rounding,
                                  .sparsity = nd_link_rows,
                                  .cost = cost};

static void find_sides(integral *it, size_t rows)
{
    nd_closure *closure = &it->closure;
    nd_graph *body = &closure->body;
    if (closure->variables == 0)
        return;
    nd_id x = body->inputs[0], variable = nd_variable_of(closure, 0), end = (nd_id)body->count;
    bool *reads_x = nd_find_dependents(body, &x, 1);
    bool *moves = nd_find_dependents(body, body->inputs + closure->arguments, closure->variables);
    for (nd_id id = variable; moves && id < end; id++) {
        nd_break kind = reads_x[id - x] && moves[id - variable] ? nd_break_of(&body->nodes[id]) : ND_NO_BREAK;
        nd_id side = kind ? nd_side_of(body, body->nodes[id]) : ND_ZERO;
        side = !kind || nd_has_shape(body, side, rows, 1) ? side : nd_total(body, side);
        for (; kind > ND_NO_BREAK; kind--)
            it->sides[kind] =
                nd_add(body, it->sides[kind], nd_times(body, nd_number(body, nd_probe_entry(0, (size_t)id)), side));
    }
    free(reads_x);
    free(moves);
}

nd_id nd_integral(nd_graph *graph, nd_id x, nd_id f, nd_id a, nd_id b, double tolerance)
{
    size_t rows = nd_size_of(graph, x);
    nd_buffer *table = nd_new_holder(graph, sizeof(integral), free_integral);
    integral *it = table ? table->data : NULL;
    nd_id *operands = it ? nd_close(graph, (nd_traced){&x, 1, &f, 1, rows}, LIMITS, &it->closure) : NULL;
    nd_id node = operands ? ND_NONE : ND_ZERO;
    if (operands && it->closure.variables <= ND_MOST_INNER_VARIABLES) {
        it->tolerance = tolerance;
        find_sides(it, rows);
        graph->failed |= !nd_open_breaks(&it->breaks, &it->closure);
        add_integrand(graph, it, (nd_multi_index){0}, *it->closure.results);
        operands[LOWER] = a, operands[UPPER] = b;
        nd_operation operation = {&integral_op, table, .operands = LIMITS + (int32_t)it->closure.operands};
        node = nd_make(graph, operation, operands, rows, 1);
    }
    free(operands);
    nd_buffer_release(table);
    return node;
}
