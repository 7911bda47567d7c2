/* With no argument, lists the tests; with a name, runs that one. */
#include "unit.h"

#include <stdio.h>
#include <stdlib.h>

#include "graph/derive.h"
#include "graph/program.h"
#include "linalg/dense.h"
#include "linalg/vector.h"

enum { HIGHEST_ORDER = 3, MOST_INPUTS = 64 };

void fail_unless(bool holds, const char *condition, const char *file, int line)
{
    if (holds)
        return;
    fprintf(stderr, "%s:%d: %s\n", file, line, condition);
    _Exit(EXIT_FAILURE);
}

bool is_close(double a, double b, double tolerance)
{
    return fabs(a - b) <= tolerance * (1 + fabs(b));
}

nd_id random_constant(nd_graph *graph, uint64_t seed, size_t rows, size_t columns)
{
    nd_buffer *values = nd_graph_table(graph, rows * columns * sizeof(double));
    for (size_t k = 0; k < rows * columns; k++)
        ((double *)values->data)[k] = nd_probe_entry(seed, k);
    nd_id constant = nd_constant(graph, values, rows, columns);
    nd_buffer_release(values);
    return constant;
}

void evaluate_at(const nd_graph *graph, nd_id node, const double *x, double *values)
{
    nd_program program;
    CHECK(nd_program_compile(&program, graph, &node, 1));
    nd_program_set(&program, 0, x);
    CHECK(nd_program_run(&program, ND_WITH_DIRECTION));
    nd_copy(nd_size_of(graph, node), program.output[0], values);
    nd_program_free(&program);
}

static double number_at(const nd_graph *graph, nd_id number, const double *x)
{
    double value = NAN;
    evaluate_at(graph, number, x, &value);
    return value;
}

static double difference(const nd_graph *graph, nd_id number, const double *x, nd_id direction)
{
    const double step = 1e-5;
    size_t n = nd_size_of(graph, direction);
    double along[MOST_INPUTS], ahead[MOST_INPUTS], behind[MOST_INPUTS];
    evaluate_at(graph, direction, x, along);
    nd_step(n, x, step, along, ahead);
    nd_step(n, x, -step, along, behind);
    return (number_at(graph, number, ahead) - number_at(graph, number, behind)) / (2 * step);
}

static void check_from_order(nd_graph *graph, nd_id number, const double *x, int order)
{
    nd_id input = graph->inputs[0], direction = random_constant(graph, (uint64_t)order, nd_size_of(graph, input), 1);
    nd_id gradient = nd_gradient_of(graph, (nd_seed){number, ND_ONE}, input);
    const nd_id slopes[] = {
        nd_tangent_of(graph, number, (nd_seed){input, direction}),
        nd_factored_tangent_of(graph, number, (nd_seed){input, direction}, ND_ZERO),
        nd_apply_op(graph, &nd_cross_product_op, gradient, direction),
    };
    double forward = number_at(graph, slopes[0], x);
    CHECK(forward != 0 && is_close(forward, difference(graph, number, x, direction), 1e-6));
    CHECK(is_close(number_at(graph, slopes[1], x), forward, 1e-11));
    CHECK(is_close(number_at(graph, slopes[2], x), forward, 1e-11));
    if (order < HIGHEST_ORDER) {
        check_from_order(graph, slopes[0], x, order + 1);
        check_from_order(graph, slopes[2], x, order + 1);
    }
}

void check_derivatives(nd_graph *graph, nd_id number, const double *x)
{
    check_from_order(graph, number, x, 1);
}

int main(int argc, char **argv)
{
    const unit_test *const lists[] = {operation_tests, graph_tests, NULL};
    nd_dense_init();
    for (size_t k = 0; lists[k]; k++)
        for (const unit_test *test = lists[k]; test->name; test++) {
            if (argc < 2) {
                puts(test->name);
            } else if (strcmp(argv[1], test->name) == 0) {
                test->run(test->argument);
                return EXIT_SUCCESS;
            }
        }
    return argc < 2 ? EXIT_SUCCESS : EXIT_FAILURE;
}
