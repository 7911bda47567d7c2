/* Eigenvalues and eigenvectors of a symmetric matrix. Where values repeat, neither they nor their vectors have
 * derivatives, though a function of them may. The rules then give NaN to whatever depends on them. */
#include "linalg/dense.h"
#include "linalg/factor.h"
#include "linalg/vector.h"
#include "ops/matrices.h"

enum { MATRIX, SPECTRUM };

/* Derivatives divide by the gaps between values, which are known to a last bit of the greatest. A gap of this share
 * leaves them seven digits. */
static const double LEAST_GAP = 1e-9;

static double patternless(size_t i)
{
    return 1 / ((double)i + M_1_PI);
}

/* The sign of a vector must not leap as the matrix moves, so it is chosen by weights that no pattern cancels. */
static void choose_sign(size_t n, double *vector)
{
    double lean = 0;
    for (size_t i = 0; i < n; i++)
        lean += vector[i] * patternless(i);
    if (lean < 0)
        nd_scale(n, -1, vector);
}

/* Equal values may have any basis of their vectors. Zeros in it would hide the NaN of their derivatives, as in the
 * logarithm of the identity, so it is reflected in a plane that leaves none. */
static void mix_vectors(size_t n, size_t count, double *vectors)
{
    double length_squared = 0;
    for (size_t j = 0; j < count; j++)
        length_squared += patternless(j) * patternless(j);
    for (size_t i = 0; i < n; i++) {
        double along = 0;
        for (size_t j = 0; j < count; j++)
            along += vectors[i + j * n] * patternless(j);
        for (size_t j = 0; j < count; j++)
            vectors[i + j * n] -= 2 * along * patternless(j) / length_squared;
    }
}

/* The vectors, the values, and for each value NaN if it is repeated, and otherwise 0. */
static bool decompose(const nd_call *call)
{
    size_t n = call->in->rows;
    double *vectors = call->out.values, *values = vectors + n * n, *repeated = values + n;
    nd_copy(n * n, call->in->values, vectors);
    nd_symmetrize(n, vectors);
    if (!nd_is_nearly_symmetric(n, call->in->values) || !nd_eigen(n, vectors, values)) {
        nd_fill(call->out.rows, NAN, vectors);
        return true;
    }
    for (size_t first = 0, end = 1; end <= n; end++)
        if (end == n || values[end] != values[first]) {
            if (end - first > 1)
                mix_vectors(n, end - first, vectors + first * n);
            first = end;
        }
    double least_gap = LEAST_GAP * nd_max_abs(n, values);
    nd_fill(n, 0, repeated);
    for (size_t j = 0; j < n; j++) {
        choose_sign(n, vectors + j * n);
        if (j > 0 && values[j] - values[j - 1] <= least_gap)
            repeated[j - 1] = repeated[j] = NAN;
    }
    return true;
}

/* Much of the work is not in products. */
static double cost_of_spectrum(const nd_call *call)
{
    enum { PER_ENTRY = 200, IN_PRODUCTS = 5 };
    return PER_ENTRY * (double)nd_view_size(call->in) + nd_cost_in_blas(IN_PRODUCTS * nd_cube(call->in->rows));
}

const nd_op nd_spectrum_op = {.operands = 1, .evaluate = decompose, .cost = cost_of_spectrum};

typedef struct {
    nd_id values, vectors, repeated;
} spectrum;

static spectrum spectrum_of(nd_graph *graph, nd_id id)
{
    nd_node node = graph->nodes[id];
    size_t n = (size_t)node.rows;
    spectrum s;
    s.values = nd_make(graph, (nd_operation){.op = &nd_eigenvalues_op}, node.in, n, 1);
    s.vectors = nd_make(graph, (nd_operation){.op = &nd_eigenvectors_op}, node.in, n, n);
    s.repeated = nd_slice(graph, node.in[SPECTRUM], n * (n + 1), n, 1);
    return s;
}

/* An adjoint that is 0 for a repeated value stays 0. */
static nd_id refused_where(nd_graph *graph, nd_id repeated, nd_id bar)
{
    return nd_times(graph, bar, nd_add(graph, ND_ONE, repeated));
}

static bool take_values(const nd_call *call)
{
    nd_copy(call->out.rows, call->in[SPECTRUM].values + nd_view_size(call->in), call->out.values);
    return true;
}

/* dλ is the diagonal of V'dA V. */
static nd_id forward_values(nd_graph *graph, nd_id id, const nd_id tangents[])
{
    spectrum s = spectrum_of(graph, id);
    nd_id moved = nd_product(graph, nd_expand_like(graph, tangents[MATRIX], s.vectors), s.vectors);
    nd_id row = nd_apply_op(graph, &nd_sum_down_op, nd_times(graph, s.vectors, moved), ND_ZERO);
    return nd_add(graph, nd_transposed(graph, row), s.repeated);
}

/* Ā = V diag(λ̄) V' */
static void reverse_values(nd_graph *graph, nd_id id, nd_id bar, nd_id adjoints[])
{
    spectrum s = spectrum_of(graph, id);
    nd_id weighted = nd_times(graph, s.vectors, nd_transposed(graph, refused_where(graph, s.repeated, bar)));
    adjoints[MATRIX] = nd_product(graph, weighted, nd_transposed(graph, s.vectors));
}

const nd_op nd_eigenvalues_op = {
    .operands = 2,
    .evaluate = take_values,
    .forward = forward_values,
    .reverse = reverse_values,
};

static bool take_vectors(const nd_call *call)
{
    nd_copy(nd_view_size(&call->out), call->in[SPECTRUM].values, call->out.values);
    return true;
}

/* Entry (i, j) of A over λj - λi, and 0 on the diagonal. */
static nd_id over_gaps(nd_graph *graph, spectrum s, nd_id a)
{
    nd_id is_off_diagonal = nd_distance_below_diagonal(graph, nd_shape_of(graph, a).rows);
    nd_id gaps = nd_map(graph, ND_SUB, nd_transposed(graph, s.values), s.values, ND_ZERO);
    nd_id inverses = nd_map(graph, ND_DIV, ND_ONE, gaps, ND_ZERO);
    return nd_times(graph, nd_map(graph, ND_WHERE, is_off_diagonal, inverses, ND_ZERO), a);
}

/* dV = V (V'dA V / gaps) */
static nd_id forward_vectors(nd_graph *graph, nd_id id, const nd_id tangents[])
{
    spectrum s = spectrum_of(graph, id);
    nd_id coupling = nd_cross_product(graph, id, nd_product(graph, nd_symmetric_part(graph, tangents[MATRIX], id), id));
    nd_id turned = nd_product(graph, id, over_gaps(graph, s, coupling));
    return nd_add(graph, turned, nd_transposed(graph, s.repeated));
}

/* Ā is the symmetric part of V (V'V̄ / gaps) V'. */
static void reverse_vectors(nd_graph *graph, nd_id id, nd_id bar, nd_id adjoints[])
{
    spectrum s = spectrum_of(graph, id);
    bar = refused_where(graph, nd_transposed(graph, s.repeated), nd_expand_like(graph, bar, id));
    nd_id left = nd_product(graph, id, over_gaps(graph, s, nd_cross_product(graph, id, bar)));
    adjoints[MATRIX] = nd_symmetric_part(graph, nd_product(graph, left, nd_transposed(graph, id)), id);
}

const nd_op nd_eigenvectors_op = {
    .operands = 2,
    .evaluate = take_vectors,
    .forward = forward_vectors,
    .reverse = reverse_vectors,
};
