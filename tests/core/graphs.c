/* Graphs as functions: their inputs, their calls from other graphs, and the node of a recursion. */
#include <stdlib.h>

#include "graph/derive.h"
#include "graph/inline.h"
#include "graph/recurrence.h"
#include "linalg/vector.h"
#include "trace/recursions.h"
#include "unit.h"

static nd_id apply(nd_graph *graph, int code, nd_id a, nd_id b)
{
    return nd_map(graph, code, a, b, ND_ZERO);
}

/* Of u v and u + w², in one sweep each way. */
static void several_inputs_and_outputs(const void *unused)
{
    (void)unused;
    nd_graph graph;
    CHECK(nd_graph_init(&graph));
    nd_id u = nd_input(&graph, ND_WITH_POINT, 1, 1), v = nd_input(&graph, ND_WITH_DATA, 1, 1);
    nd_id w = nd_input(&graph, ND_WITH_POINT, 1, 1), ten = nd_number(&graph, 10);
    nd_id results[4] = {apply(&graph, ND_MUL, u, v), nd_add(&graph, u, apply(&graph, ND_MUL, w, w))};
    nd_id *adjoints = nd_adjoints_of(&graph, (nd_seed[]){{results[0], ten}, {results[1], ND_ONE}}, 2);
    CHECK(adjoints[v] == ND_ZERO);
    results[2] = adjoints[u];
    results[3] = adjoints[w];
    free(adjoints);
    nd_sweep_forward(&graph, (nd_seed[]){{u, ND_ONE}, {w, ten}}, 2, results, 2);

    nd_program program;
    CHECK(nd_program_compile(&program, &graph, results, 4));
    nd_program_set(&program, 2, &(double){3});
    for (int data = 5; data <= 6; data++) {
        nd_program_set(&program, 1, &(double){data});
        CHECK(nd_program_run(&program, ND_WITH_POINT));
        CHECK(*program.output[0] == data && *program.output[1] == 61);
        CHECK(*program.output[2] == 10 * data + 1 && *program.output[3] == 6);
    }
    nd_program_free(&program);
    nd_graph_free(&graph);
}

static void a_function_of_numbers_is_called_on_columns(const void *unused)
{
    (void)unused;
    nd_graph graph, callee;
    CHECK(nd_graph_init(&graph) && nd_graph_init(&callee));
    nd_id base = nd_input(&callee, ND_WITH_POINT, 1, 1), power = nd_input(&callee, ND_WITH_POINT, 1, 1);
    nd_id outputs[2] = {apply(&callee, ND_POW, base, power)};
    outputs[1] = nd_tangent_of(&callee, outputs[0], (nd_seed){base, ND_ONE});
    nd_id column = nd_input(&graph, ND_WITH_POINT, 3, 1);
    nd_inline(&graph, &callee, (nd_id[]){column, nd_number(&graph, 3)}, outputs, 2);
    double x[] = {1, 2, 3}, values[3];
    evaluate_at(&graph, outputs[0], x, values);
    CHECK(nd_same(3, values, (double[]){1, 8, 27}));
    evaluate_at(&graph, outputs[1], x, values);
    CHECK(nd_same(3, values, (double[]){3, 12, 27}));
    nd_graph_free(&graph);
    nd_graph_free(&callee);
}

static nd_ref trace(nd_tape *tape, int code, nd_ref a, nd_ref b)
{
    return nd_tape_map(tape, code, (nd_ref[3]){a, b});
}

/* a, b = sin(p a + b), q a + r cos i; every `period` steps, b is then squared. */
static nd_id recursion(nd_graph *graph, int steps, int period)
{
    nd_tape tape;
    nd_tape_init(&tape, graph);
    nd_id input = nd_input(graph, ND_WITH_POINT, 3, 1);
    nd_ref p = nd_tape_element(&tape, input, 0), q = nd_tape_element(&tape, input, 1);
    nd_ref r = nd_tape_element(&tape, input, 2), a = p, b = q, sum = r;
    for (int i = 1; i <= steps; i++) {
        nd_ref next = trace(&tape, ND_SIN, trace(&tape, ND_ADD, trace(&tape, ND_MUL, p, a), b), 0);
        nd_ref push = trace(&tape, ND_MUL, r, nd_tape_constant(&tape, cos(i)));
        b = trace(&tape, ND_ADD, trace(&tape, ND_MUL, q, a), push);
        b = i % period == 0 ? trace(&tape, ND_SQUARE, b, 0) : b;
        a = next;
        sum = trace(&tape, ND_ADD, sum, trace(&tape, ND_MUL, a, b));
    }
    nd_roll_recursions(&tape);
    nd_id total = nd_lower(&tape, sum);
    nd_tape_free(&tape);
    return total;
}

static void a_recursion_has_derivatives_of_every_order(const void *unused)
{
    (void)unused;
    nd_graph graph;
    CHECK(nd_graph_init(&graph));
    nd_id total = recursion(&graph, 600, 5);
    bool is_rolled = false;
    for (nd_id id = 0; id <= total; id++)
        is_rolled |= nd_recurrence_of(&graph, id) != NULL;
    CHECK(is_rolled);
    check_derivatives(&graph, total, (double[]){0.3, -0.2, 0.6});
    nd_graph_free(&graph);
}

static void a_longer_recursion_makes_no_larger_graph(const void *unused)
{
    (void)unused;
    nd_graph brief, lengthy;
    CHECK(nd_graph_init(&brief) && nd_graph_init(&lengthy));
    nd_gradient_of(&brief, (nd_seed){recursion(&brief, 2000, 5), ND_ONE}, ND_ONE + 1);
    nd_gradient_of(&lengthy, (nd_seed){recursion(&lengthy, 20000, 5), ND_ONE}, ND_ONE + 1);
    CHECK(!lengthy.failed && lengthy.count < 2 * brief.count && lengthy.count < 2000);
    nd_graph_free(&brief);
    nd_graph_free(&lengthy);
}

#define TEST(name)        \
    {                     \
#name, name, NULL \
    }

const unit_test graph_tests[] = {
    TEST(several_inputs_and_outputs),
    TEST(a_function_of_numbers_is_called_on_columns),
    TEST(a_recursion_has_derivatives_of_every_order),
    TEST(a_longer_recursion_makes_no_larger_graph),
    {0},
};
