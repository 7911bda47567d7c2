/* Each descriptor's rules agree with its values: derivatives to the third order, and sparsity. */
#include "graph/derive.h"
#include "graph/sparsity.h"
#include "linalg/factor.h"
#include "linalg/sparse.h"
#include "linalg/vector.h"
#include "ops/matrices.h"
#include "unit.h"

/* The input holds two square matrices, A and B. */
enum { SIDE = 3, ENTRIES = SIDE * SIDE, INPUTS = 2 * ENTRIES };

typedef struct {
    const nd_op *op;
    nd_id (*make)(nd_graph *graph, const nd_op *op, nd_id a, nd_id b);
} example;

static nd_id square_node(nd_graph *graph, nd_operation operation, const nd_id in[])
{
    return nd_build(graph, operation, in, SIDE, SIDE);
}

static nd_id plainly(nd_graph *graph, const nd_op *op, nd_id a, nd_id b)
{
    return nd_apply_op(graph, op, a, b);
}

static nd_id repeating(nd_graph *graph, const nd_op *op, nd_id a, nd_id b)
{
    (void)op;
    return nd_map(graph, ND_DIV, nd_slice(graph, a, 1, 1, SIDE), nd_slice(graph, b, 2, SIDE, 1), ND_ZERO);
}

static nd_id placing(nd_graph *graph, const nd_op *op, nd_id a, nd_id b)
{
    (void)op;
    return nd_place(graph, nd_slice(graph, a, 0, ENTRIES, 1), nd_slice(graph, b, 4, 2, 2), 3, ENTRIES);
}

static nd_id with_table(nd_graph *graph, const nd_op *op, nd_id a, nd_id b)
{
    static const int32_t rows[SIDE] = {2, 0, 2}, columns[SIDE] = {1, 1, 0};
    static const double values[SIDE] = {2, -3, 5};
    bool is_index = op == &nd_gather_op || op == &nd_scatter_op;
    nd_buffer *table =
        is_index ? nd_buffer_new(sizeof rows) : nd_sparse_from_triples(SIDE, SIDE, SIDE, rows, columns, values);
    if (is_index)
        memcpy(table->data, rows, sizeof rows);
    nd_id node = square_node(graph, (nd_operation){.op = op, .table = table}, (nd_id[]){nd_add(graph, a, b)});
    nd_buffer_release(table);
    return node;
}

static nd_id with_index(nd_graph *graph, const nd_op *op, nd_id a, nd_id b)
{
    nd_id index = nd_expand(graph, nd_number(graph, 2), SIDE, 1);
    return square_node(graph, (nd_operation){.op = op}, (nd_id[]){nd_add(graph, a, b), index});
}

static nd_id factored(nd_graph *graph, const nd_op *op, nd_id a, nd_id b)
{
    nd_id in[] = {a, nd_make(graph, (nd_operation){.op = &nd_factor_op}, &a, nd_factor_size(SIDE), 1), b};
    if (op == &nd_log_determinant_op)
        return nd_make(graph, (nd_operation){.op = op, .offset = ND_LOG_ABS_DET}, in, 1, 1);
    return square_node(graph, (nd_operation){.op = op}, in);
}

static nd_id of_definite(nd_graph *graph, const nd_op *op, nd_id a, nd_id b)
{
    nd_id in[2] = {nd_add(graph, nd_cross_product(graph, a, a), nd_cross_product(graph, b, b))};
    if (op->operands == 2)
        in[1] = nd_make(graph, (nd_operation){.op = &nd_spectrum_op}, in, (size_t)SIDE * (SIDE + 2), 1);
    return nd_make(graph, (nd_operation){.op = op}, in, SIDE, op == &nd_eigenvalues_op ? 1 : SIDE);
}

static nd_id of_first(nd_graph *graph, const nd_op *op, nd_id a, nd_id b)
{
    return square_node(graph, (nd_operation){.op = op}, (nd_id[]){a, b});
}

static nd_id of_vectors(nd_graph *graph, const nd_op *op, nd_id a, nd_id b)
{
    nd_id in[] = {nd_slice(graph, a, 0, 4, 1), nd_slice(graph, b, 0, ENTRIES, 1)};
    return nd_build(graph, (nd_operation){.op = op, .offset = 5}, in, 4, 1);
}

/* The derivatives of these have rules of their own at each order. */
static nd_id with_positives(nd_graph *graph, const nd_op *op, nd_id a, nd_id b)
{
    static const int codes[] = {ND_VOIGT_RE_0,      ND_BETA_TAIL,   ND_BETA_QUANTILE, ND_GAMMA_TAIL, ND_GAMMA_QUANTILE,
                                ND_BESSEL_J,        ND_BESSEL_Y,    ND_BESSEL_I,      ND_BESSEL_K,   ND_BESSEL_I_SCALED,
                                ND_BESSEL_K_SCALED, ND_LOG1P_RATIO, ND_EXPM1_RATIO};
    (void)op;
    nd_id x = nd_map(graph, ND_SIGMOID, nd_slice(graph, b, 0, SIDE, 1), ND_ZERO, ND_ZERO), sum = ND_ZERO, shapes[2];
    for (size_t k = 0; k < 2; k++)
        shapes[k] = nd_map(graph, ND_SOFTPLUS, nd_slice(graph, a, k * SIDE, SIDE, 1), ND_ZERO, ND_ZERO);
    for (size_t k = 0; k < sizeof codes / sizeof *codes; k++) {
        int code = codes[k];
        nd_id second = nd_elementwise_table[code].operands > 1 ? shapes[0] : ND_ZERO;
        nd_id third = code == ND_GAMMA_TAIL || code == ND_GAMMA_QUANTILE ? ND_ONE : ND_ZERO;
        bool has_two_shapes = code == ND_VOIGT_RE_0 || code == ND_BETA_TAIL || code == ND_BETA_QUANTILE;
        sum = nd_add(graph, sum, nd_map(graph, code, x, second, has_two_shapes ? shapes[1] : third));
    }
    return sum;
}

/* Every entry that moves with an input is in the pattern. */
static void check_sparsity(const nd_graph *graph, nd_id node, double *x)
{
    nd_pattern *pattern = nd_pattern_of(graph, node, graph->inputs[0], SIZE_MAX);
    double here[ENTRIES], moved[ENTRIES];
    evaluate_at(graph, node, x, here);
    for (int32_t input = 0; pattern && input < INPUTS; input++) {
        x[input] += 0.25;
        evaluate_at(graph, node, x, moved);
        x[input] -= 0.25;
        for (size_t entry = 0; entry < nd_size_of(graph, node); entry++) {
            bool is_linked = false;
            for (int32_t k = pattern->first[entry]; k < pattern->first[entry + 1]; k++)
                is_linked |= pattern->column[k] == input;
            CHECK(is_linked || is_close(moved[entry], here[entry], 1e-14));
        }
    }
    nd_pattern_release(pattern);
}

static void check_example(const void *argument)
{
    const example *e = argument;
    nd_graph graph;
    CHECK(nd_graph_init(&graph));
    nd_id input = nd_input(&graph, ND_WITH_POINT, INPUTS, 1);
    nd_id a = nd_slice(&graph, input, 0, SIDE, SIDE), b = nd_slice(&graph, input, ENTRIES, SIDE, SIDE);
    nd_id node = e->make(&graph, e->op, a, b);
    CHECK(nd_is(&graph, node, e->op));
    double x[INPUTS];
    for (size_t k = 0; k < INPUTS; k++)
        x[k] = nd_probe_entry(7, k) + (k < ENTRIES && k % (SIDE + 1) == 0 ? 2 : 0);
    check_sparsity(&graph, node, x);
    /* The square loses the sign of an eigenvector. */
    nd_shape shape = nd_shape_of(&graph, node);
    nd_id bent = nd_map(&graph, ND_LOG1P, nd_map(&graph, ND_SQUARE, node, ND_ZERO, ND_ZERO), ND_ZERO, ND_ZERO);
    nd_id weighted = nd_times(&graph, random_constant(&graph, 9, shape.rows, shape.columns), bent);
    check_derivatives(&graph, nd_total(&graph, weighted), x);
    nd_graph_free(&graph);
}

#define EXAMPLE(name, make)              \
    {                                    \
#name, check_example, &(example) \
        {                                \
            &nd_##name##_op, make        \
        }                                \
    }

const unit_test operation_tests[] = {
    EXAMPLE(map, repeating),
    {"special_functions", check_example, &(example){&nd_map_op, with_positives}},
    EXAMPLE(convolution, of_vectors),
    EXAMPLE(sum_down, plainly),
    EXAMPLE(sum_across, plainly),
    EXAMPLE(max_down, plainly),
    EXAMPLE(max_across, plainly),
    EXAMPLE(running_sum, plainly),
    EXAMPLE(product, plainly),
    EXAMPLE(cross_product, plainly),
    EXAMPLE(sparse_product, with_table),
    EXAMPLE(sparse_cross_product, with_table),
    EXAMPLE(gather, with_table),
    EXAMPLE(scatter, with_table),
    EXAMPLE(lookup, with_index),
    EXAMPLE(deposit, with_index),
    EXAMPLE(place, placing),
    EXAMPLE(transpose, plainly),
    EXAMPLE(solve, factored),
    EXAMPLE(inverse, factored),
    EXAMPLE(log_determinant, factored),
    EXAMPLE(cholesky, of_definite),
    EXAMPLE(eigenvalues, of_definite),
    EXAMPLE(eigenvectors, of_definite),
    EXAMPLE(exponential, of_first),
    {0},
};
