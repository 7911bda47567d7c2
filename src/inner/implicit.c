/* The node of a root of F(x, u), which for a minimum is the gradient. By the implicit function theorem,
 *
 *     dx = -(∂F/∂x)⁻¹ ∂F/∂u du
 *
 * Both slopes are the body's own, inlined at the root, so the way that it was found leaves no trace. */
#include <stdlib.h>

#include "calculus/rows.h"
#include "graph/derive.h"
#include "graph/inline.h"
#include "inner/memo.h"
#include "inner/nodes.h"
#include "linalg/vector.h"
#include "ops/matrices.h"

enum { LOWER, UPPER, LIMITS };
/* In runs of its program. */
enum { USUAL_CALLS = 10 };

typedef struct {
    nd_closure closure; /* with further inputs: a tangent for each variable, and then weights for the equations */
    bool by_rows;       /* the slope is then a column */
    nd_id equations, slope;
    nd_program program;
    nd_memo memo;
    nd_known_root known;
    double *known_values;
} implicit;

static void free_implicit(void *object)
{
    implicit *it = object;
    nd_program_free(&it->program);
    nd_closure_free(&it->closure);
    nd_memo_free(&it->memo);
    free(it->known_values);
}

static bool run_at(implicit *it, const double *x)
{
    nd_program_set(&it->program, 0, x);
    return nd_program_run(&it->program, ND_WITH_DIRECTION);
}

static bool give_rows(void *context, const double *x, double *values)
{
    implicit *it = context;
    bool has_run = run_at(it, x);
    nd_copy(it->program.inputs->size, it->program.output[0], values);
    return has_run;
}

static bool give_equations(void *context, const double *x, const double **values, const double **slopes)
{
    implicit *it = context;
    *values = it->program.output[0], *slopes = it->program.output[1];
    return run_at(it, x);
}

static bool solve(const nd_call *call)
{
    implicit *it = call->operation->table->data;
    size_t n = call->out.rows;
    double *x = call->out.values;
    nd_feed(&it->closure, &it->program, call->in + (it->by_rows ? LIMITS : 0));
    if (it->by_rows) {
        nd_rows_function f = {n, give_rows, it};
        return nd_find_roots(&f, call->in[LOWER].values, call->in[UPPER].values, x).fault != ND_FAULT_GAVE_UP;
    }
    nd_fault fault = nd_continue_root(&it->known, give_equations, it, x);
    nd_fill(fault ? n : 0, NAN, x);
    return fault != ND_FAULT_GAVE_UP;
}

static bool evaluate(const nd_call *call)
{
    return nd_remembered(&((implicit *)call->operation->table->data)->memo, call, solve);
}

/* The arguments of the body at the root, for the caller to free. */
static nd_id *arguments_of(nd_graph *graph, nd_id id, const implicit *it)
{
    nd_id *arguments = nd_arguments_at(graph, id, &it->closure);
    if (arguments)
        arguments[0] = id;
    return arguments;
}

/* -(∂F/∂x)⁻¹ right, or with its transpose. */
static nd_id undo(nd_graph *graph, nd_id id, const nd_id *arguments, bool transposed, nd_id right)
{
    implicit *it = graph->nodes[id].operation.table->data;
    nd_id slope = it->slope, minus_one = nd_number(graph, -1);
    size_t n = nd_size_of(graph, id);
    nd_inline(graph, &it->closure.body, arguments, &slope, 1);
    if (it->by_rows)
        return nd_times(graph, nd_map(graph, ND_DIV, minus_one, slope, ND_ZERO), right);
    right = nd_expand(graph, nd_times(graph, minus_one, right), n, 1);
    return nd_solution(graph, nd_expand(graph, slope, n, n), transposed, right);
}

static nd_id forward(nd_graph *graph, nd_id id, const nd_id tangents[])
{
    implicit *it = graph->nodes[id].operation.table->data;
    nd_closure *closure = &it->closure;
    nd_id *arguments = arguments_of(graph, id, it), change = it->equations;
    nd_seed *seeds = nd_graph_allocate(graph, closure->variables, sizeof *seeds);
    size_t count = 0;
    for (size_t k = 0, input = 1 + closure->operands; seeds && k < closure->variables; k++, input++)
        if ((arguments[input] = tangents[(it->by_rows ? LIMITS : 0) + k]) != ND_ZERO)
            seeds[count++] = (nd_seed){nd_variable_of(closure, k), closure->body.inputs[input]};
    nd_sweep_forward(&closure->body, seeds, count, &change, 1);
    nd_inline(graph, &closure->body, arguments, &change, 1);
    nd_id tangent = change == ND_ZERO ? ND_ZERO : undo(graph, id, arguments, false, change);
    free(arguments);
    free(seeds);
    return tangent;
}

static void reverse(nd_graph *graph, nd_id id, nd_id bar, nd_id adjoints[])
{
    implicit *it = graph->nodes[id].operation.table->data;
    nd_closure *closure = &it->closure;
    nd_graph *body = &closure->body;
    size_t weights = body->input_count - 1;
    nd_id *arguments = arguments_of(graph, id, it), *own = adjoints + (it->by_rows ? LIMITS : 0);
    nd_id *in_body = arguments ? nd_adjoints_of(body, &(nd_seed){it->equations, body->inputs[weights]}, 1) : NULL;
    graph->failed |= !in_body;
    if (in_body) {
        arguments[weights] = nd_expand_like(graph, undo(graph, id, arguments, true, bar), id);
        for (size_t k = 0; k < closure->variables; k++)
            own[k] = in_body[nd_variable_of(closure, k)];
        nd_inline(graph, body, arguments, own, closure->variables);
    }
    free(arguments);
    free(in_body);
}

/* A running bound on the rounding of each row of the equations; ND_NONE unless they are all operations by element. */
static nd_id rounding_of_rows(nd_graph *body, nd_id equations)
{
    nd_id *bounds = nd_graph_allocate(body, (size_t)equations + 1, sizeof *bounds), bound = ND_ZERO;
    for (nd_id id = ND_ONE + 1; bounds && id <= equations && bound != ND_NONE; id++) {
        nd_node node = body->nodes[id];
        if (node.operation.operands == 0 || !nd_varies(body, id))
            continue;
        bound = node.operation.op == &nd_map_op ? nd_map_op.rounding(body, id) : ND_NONE;
        bound = bound == ND_NONE ? bound : nd_map(body, ND_ABS, bound, ND_ZERO, ND_ZERO);
        for (int k = 0; bound != ND_NONE && k < node.operation.operands; k++) {
            nd_id slope = nd_map(body, ND_ABS, nd_partial(body, id, k), ND_ZERO, ND_ZERO);
            bound = nd_add(body, bound, nd_times(body, slope, bounds[node.in[k]]));
        }
        bounds[id] = bound;
    }
    free(bounds);
    return bound;
}

/* The root's own last bit, and what the rounding of F moves it by. */
static nd_id rounding(nd_graph *graph, nd_id id)
{
    implicit *it = graph->nodes[id].operation.table->data;
    nd_id bound = rounding_of_rows(&it->closure.body, it->equations);
    nd_id *arguments = bound == ND_NONE ? NULL : arguments_of(graph, id, it);
    if (!arguments)
        return ND_NONE;
    nd_inline(graph, &it->closure.body, arguments, &bound, 1);
    nd_id shift = nd_map(graph, ND_ABS, undo(graph, id, arguments, false, bound), ND_ZERO, ND_ZERO);
    free(arguments);
    return nd_add(graph, shift, nd_map(graph, ND_ABS, id, ND_ZERO, ND_ZERO));
}

static double cost(const nd_call *call)
{
    return USUAL_CALLS * ((implicit *)call->operation->table->data)->program.cost[ND_WITH_DIRECTION];
}

static const nd_op root_op = {.evaluate = evaluate, .forward = forward, .reverse = reverse, .cost = cost};
static const nd_op roots_by_rows_op = {.flat = 1 << LOWER | 1 << UPPER,
                                       .evaluate = evaluate,
                                       .forward = forward,
                                       .reverse = reverse,
                                       .rounding = rounding,
                                       .sparsity = nd_link_rows,
                                       .cost = cost};

/* Whether each operand that varies is a number, or a column that the body reads row by row. */
static bool reads_by_rows(const nd_closure *closure, size_t rows)
{
    const nd_graph *body = &closure->body;
    for (nd_id id = 0; id <= *closure->results; id++)
        for (int k = 0; !nd_is(body, id, &nd_map_op) && k < body->nodes[id].operation.operands; k++) {
            nd_id operand = nd_operands(&body->nodes[id])[k];
            if (body->nodes[operand].pace == ND_WITH_POINT && nd_has_shape(body, operand, rows, 1))
                return false;
        }
    return true;
}

/* Once the equations and their slope are in the body. */
static nd_id finish(nd_graph *graph, nd_buffer *table, const nd_id *operands, nd_id *outputs, size_t count)
{
    implicit *it = table->data;
    nd_graph *body = &it->closure.body;
    size_t n = nd_size_of(body, body->inputs[0]);
    for (size_t k = 0; k < it->closure.variables; k++) {
        nd_shape shape = nd_shape_of(body, nd_variable_of(&it->closure, k));
        nd_input(body, ND_WITH_DIRECTION, shape.rows, shape.columns);
    }
    nd_input(body, ND_WITH_DIRECTION, n, 1);
    graph->failed |= !nd_program_compile(&it->program, body, outputs, count);
    nd_operation operation = {it->by_rows && reads_by_rows(&it->closure, n) ? &roots_by_rows_op : &root_op, table,
                              .operands = (it->by_rows ? LIMITS : 0) + (int32_t)it->closure.operands};
    return nd_make(graph, operation, operands, n, 1);
}

nd_id nd_bracketed_root(nd_graph *graph, nd_id x, nd_id f, nd_id a, nd_id b)
{
    nd_buffer *table = nd_new_holder(graph, sizeof(implicit), free_implicit);
    implicit *it = table ? table->data : NULL;
    nd_id *operands = it ? nd_close(graph, (nd_traced){&x, 1, &f, 1, 0}, LIMITS, &it->closure) : NULL, node = ND_ZERO;
    if (operands) {
        it->by_rows = true;
        it->slope = it->equations = *it->closure.results;
        nd_sweep_forward(&it->closure.body, &(nd_seed){it->closure.body.inputs[0], ND_ONE}, 1, &it->slope, 1);
        operands[LOWER] = a, operands[UPPER] = b;
        node = finish(graph, table, operands, &it->equations, 1);
    }
    free(operands);
    nd_buffer_release(table);
    return node;
}

static nd_id column_of(nd_graph *graph, size_t n, const double *values)
{
    nd_buffer *table = nd_graph_table(graph, n * sizeof *values);
    if (table)
        nd_copy(n, values, table->data);
    nd_id column = table ? nd_constant(graph, table, n, 1) : ND_ZERO;
    nd_buffer_release(table);
    return column;
}

static nd_id jacobian_of(nd_graph *body, nd_id equations, nd_id x)
{
    size_t n = nd_size_of(body, x);
    double *axis = nd_graph_allocate(body, n, sizeof *axis);
    nd_id columns = ND_ZERO;
    for (size_t j = 0; axis && j < n; j++) {
        axis[j] = 1;
        columns = nd_place(body, columns, nd_tangent_of(body, equations, (nd_seed){x, column_of(body, n, axis)}), j * n,
                           n * n);
        axis[j] = 0;
    }
    free(axis);
    return nd_slice(body, nd_expand(body, columns, n * n, 1), 0, n, n);
}

static bool keep_known(nd_graph *graph, implicit *it, const nd_known_root *known)
{
    it->known = *known;
    const double **fields[] = {&it->known.x, &it->known.lower, &it->known.upper, &it->known.held, &it->known.sizes};
    size_t count = sizeof fields / sizeof *fields;
    it->known_values = nd_graph_allocate(graph, count * known->n, sizeof(double));
    for (size_t k = 0; it->known_values && k < count; k++)
        *fields[k] = memcpy(it->known_values + k * known->n, *fields[k], known->n * sizeof(double));
    return it->known_values;
}

nd_id nd_continued_root(nd_graph *graph, nd_id x, nd_id f, const nd_known_root *known)
{
    nd_buffer *table = nd_new_holder(graph, sizeof(implicit), free_implicit);
    implicit *it = table ? table->data : NULL;
    nd_id *operands = it ? nd_close(graph, (nd_traced){&x, 1, &f, 1, 0}, 0, &it->closure) : NULL, node = ND_ZERO;
    if (operands && keep_known(graph, it, known)) {
        nd_graph *body = &it->closure.body;
        nd_id own_x = body->inputs[0], result = *it->closure.results;
        nd_id values = known->is_minimum ? nd_gradient_of(body, (nd_seed){result, ND_ONE}, own_x) : result;
        /* A held unknown has the equation x = constant, whose slopes are all that the rules use. */
        nd_id is_held = nd_map(body, ND_NOT_EQUAL, column_of(body, known->n, known->held), ND_ZERO, ND_ZERO);
        it->equations = nd_map(body, ND_WHERE, is_held, own_x, values);
        it->slope = jacobian_of(body, it->equations, own_x);
        node = finish(graph, table, operands, (nd_id[]){values, it->slope}, 2);
    }
    free(operands);
    nd_buffer_release(table);
    return node;
}
