#include "marginal/curvature.h"

#include <stdlib.h>

#include "graph/inline.h"
#include "graph/sparsity.h"
#include "linalg/vector.h"

/* Up to this many products, H is read directly. Lifted ones are longer, so they must be this many times fewer. */
enum { FEW_COLOURS = 16, FEWER = 4 };
/* Their list then takes 2 GB. */
enum { MOST_TERMS = 500000000 };

static size_t most_entries(size_t rows, size_t columns)
{
    const size_t dense = (size_t)ND_MOST_DENSE_EFFECTS * ND_MOST_DENSE_EFFECTS;
    return rows * columns <= dense ? rows * columns : nd_most_sparse_entries(rows, columns);
}

static nd_pattern *full_pattern(size_t n)
{
    nd_pattern_builder builder = nd_pattern_begin(n, n, SIZE_MAX);
    for (size_t i = 0; i < n; i++) {
        for (int32_t j = 0; j < (int32_t)n; j++)
            nd_pattern_add(&builder, &j, 1);
        nd_pattern_end_row(&builder);
    }
    return nd_pattern_end(&builder);
}

static nd_coloured colour_hessian(nd_joint *joint, nd_pattern *found)
{
    nd_coloured hessian = {.pattern = nd_pattern_keep(&joint->scratch, nd_pattern_symmetric(found))};
    nd_pattern_release(found);
    if (hessian.pattern && !nd_colour_symmetric(&hessian.colouring, hessian.pattern, &joint->scratch))
        hessian.pattern = NULL;
    return hessian;
}

static nd_pattern *find_pattern(const nd_graph *graph, nd_id output, nd_id input)
{
    return nd_pattern_of(graph, output, input, most_entries(nd_size_of(graph, output), nd_size_of(graph, input)));
}

/* Leaves flags on the last nodes that spread effects over more rows, and returns the length of z. */
static size_t choose_columns(const nd_joint *joint, bool *is_random, bool *feeds_one)
{
    const nd_graph *graph = &joint->graph;
    size_t size = joint->effects;
    for (nd_id id = joint->value; id >= 0; id--) {
        const nd_node *node = &graph->nodes[id];
        bool spreads = (nd_is(graph, id, &nd_gather_op) || nd_is(graph, id, &nd_sparse_product_op)) &&
                       node->rows > graph->nodes[node->in[0]].rows;
        is_random[id] &= spreads && !feeds_one[id];
        size += is_random[id] ? nd_size_of(graph, id) : 0;
        for (int k = 0; k < node->operation.operands; k++)
            feeds_one[nd_operands(node)[k]] |= is_random[id] || feeds_one[id];
    }
    return size;
}

/* The joint as a function F(θ, z). Its Lagrangian adds λ'z(θ, u), for the bending of the columns themselves. */
typedef struct {
    nd_graph graph;
    nd_id theta, z, multipliers, direction; /* its inputs */
    nd_id gradient, lagrangian_gradient;
    nd_id joint_z; /* in the joint's graph */
} lifted;

static void build_lifted(lifted *l, nd_joint *joint, const bool *is_column, size_t size)
{
    nd_graph *graph = &l->graph, *from = &joint->graph;
    nd_graph_init(graph);
    l->theta = nd_input(graph, ND_WITH_POINT, joint->parameters + 1, 1);
    l->z = nd_input(graph, ND_WITH_POINT, size, 1);
    l->multipliers = nd_input(graph, ND_WITH_POINT, size, 1);
    l->direction = nd_input(graph, ND_WITH_DIRECTION, size, 1);
    l->joint_z = nd_place(from, ND_ZERO, joint->u, 0, size);
    for (size_t id = 0, offset = joint->effects; id <= (size_t)joint->value; id++)
        if (is_column[id]) {
            l->joint_z = nd_place(from, l->joint_z, (nd_id)id, offset, size);
            offset += nd_size_of(from, (nd_id)id);
        }
    nd_id *free_columns = nd_graph_allocate(graph, 2 * from->count, sizeof(nd_id));
    if (!free_columns)
        return;
    nd_id *tied_columns = free_columns + from->count, value = joint->value, z = l->joint_z;
    free_columns[joint->theta] = tied_columns[joint->theta] = l->theta;
    free_columns[joint->u] = tied_columns[joint->u] = nd_slice(graph, l->z, 0, joint->effects, 1);
    for (size_t id = 0, offset = joint->effects; id <= (size_t)joint->value; id++)
        if (is_column[id]) {
            nd_shape shape = nd_shape_of(from, (nd_id)id);
            free_columns[id] = nd_slice(graph, l->z, offset, shape.rows, shape.columns);
            offset += shape.rows * shape.columns;
        }
    nd_copy_graph(graph, from, free_columns, &value, 1);
    nd_copy_graph(graph, from, tied_columns, &z, 1);
    free(free_columns);
    l->gradient = nd_gradient_of(graph, (nd_seed){value, ND_ONE}, l->z);
    l->lagrangian_gradient = nd_add(graph, l->gradient, nd_gradient_of(graph, (nd_seed){z, l->multipliers}, l->z));
}

/* B v in the joint's graph, where z and λ = ∂F/∂z take their values. */
static void derive_lifted(nd_curvature *c, lifted *l)
{
    nd_joint *joint = c->joint;
    nd_graph *graph = &joint->graph;
    size_t size = nd_size_of(graph, l->joint_z);
    nd_id product = nd_tangent_of(&l->graph, l->lagrangian_gradient, (nd_seed){l->z, l->direction});
    nd_id multipliers = l->gradient, direction = nd_input(graph, ND_WITH_DIRECTION, size, 1);
    nd_inline(graph, &l->graph, (nd_id[]){joint->theta, l->joint_z, ND_ZERO, ND_ZERO}, &multipliers, 1);
    multipliers = nd_expand(graph, multipliers, size, 1);
    nd_inline(graph, &l->graph, (nd_id[]){joint->theta, l->joint_z, multipliers, direction}, &product, 1);
    c->hessian.direction = direction;
    c->hessian.product = nd_expand(graph, product, size, 1);
    c->lift.direction = nd_input(graph, ND_WITH_DIRECTION, joint->effects, 1);
    c->lift.product = nd_tangent_of(graph, l->joint_z, (nd_seed){joint->u, c->lift.direction});
}

/* The terms of A'B A, as an entry of each factor, in the order in which those are stored. */
#define EACH_TERM(a, b)                                                                                          \
    for (size_t i = 0; i < (b)->rows; i++)                                                                       \
        for (int32_t left = (a)->first[i]; left < (a)->first[i + 1]; left++)                                     \
            for (int32_t middle = (b)->first[i]; middle < (b)->first[i + 1]; middle++)                           \
                for (int32_t right = (a)->first[(b)->column[middle]], end = (a)->first[(b)->column[middle] + 1]; \
                     right < end; right++)

static size_t count_terms(const nd_pattern *a, const nd_pattern *b)
{
    size_t count = 0;
    for (size_t i = 0; i < b->rows; i++)
        for (int32_t middle = b->first[i]; middle < b->first[i + 1]; middle++)
            count += nd_row_length(a, i) * nd_row_length(a, (size_t)b->column[middle]);
    return count;
}

/* That of A'B A. */
static nd_pattern *multiply_patterns(const nd_pattern *a, const nd_pattern *b)
{
    nd_pattern *transposed = nd_pattern_transpose(a, NULL), *left = nd_pattern_product(transposed, b, SIZE_MAX);
    nd_pattern *whole = nd_pattern_product(left, a, most_entries(a->columns, a->columns));
    nd_pattern *sorted = nd_pattern_symmetric(whole);
    nd_pattern_release(transposed);
    nd_pattern_release(left);
    nd_pattern_release(whole);
    return sorted;
}

static void list_targets(const nd_pattern *a, const nd_pattern *b, const nd_pattern *h, int32_t *target)
{
    EACH_TERM (a, b) {
        int32_t first = h->first[a->column[left]], length = h->first[a->column[left] + 1] - first;
        *target++ = first + nd_place_among(h->column + first, length, a->column[right]);
    }
}

/* Changes to the lifted form, where that saves enough. */
static void adopt_lifted(nd_curvature *c, lifted *l)
{
    nd_joint *joint = c->joint;
    nd_scratch *scratch = &joint->scratch;
    nd_coloured b = colour_hessian(joint, find_pattern(&l->graph, l->lagrangian_gradient, l->z));
    nd_coloured a = {.pattern = nd_pattern_keep(scratch, find_pattern(&joint->graph, l->joint_z, joint->u))};
    if (!b.pattern || !a.pattern || !nd_colour_columns(&a.colouring, a.pattern, scratch) ||
        FEWER * (a.colouring.colours + b.colouring.colours) > c->hessian.colouring.colours)
        return;
    size_t terms = count_terms(a.pattern, b.pattern);
    nd_pattern *h = terms > MOST_TERMS ? NULL : nd_pattern_keep(scratch, multiply_patterns(a.pattern, b.pattern));
    if (!h || !(c->targets = nd_scratch_take(scratch, terms, sizeof *c->targets)))
        return;
    list_targets(a.pattern, b.pattern, h, c->targets);
    c->pattern = h, c->hessian = b, c->lift = a;
    size_t a_entries = nd_pattern_entries(a.pattern), b_entries = nd_pattern_entries(b.pattern);
    c->a = nd_scratch_doubles(scratch, a_entries), c->a_weights = nd_scratch_doubles(scratch, a_entries);
    c->b = nd_scratch_doubles(scratch, b_entries), c->b_weights = nd_scratch_doubles(scratch, b_entries);
    derive_lifted(c, l);
}

static void try_lifting(nd_curvature *c)
{
    nd_joint *joint = c->joint;
    bool *is_column = nd_find_random_nodes(joint);
    bool *feeds_one = nd_graph_allocate(&joint->graph, (size_t)joint->value + 1, sizeof *feeds_one);
    size_t size = feeds_one ? choose_columns(joint, is_column, feeds_one) : 0;
    if (size > joint->effects && size <= ND_MAX_ENTRIES) {
        lifted l;
        build_lifted(&l, joint, is_column, size);
        if (!l.graph.failed && !nd_has_failed(joint))
            adopt_lifted(c, &l);
        joint->graph.failed |= l.graph.failed;
        nd_graph_free(&l.graph);
    }
    free(is_column);
    free(feeds_one);
}

void nd_open_curvature(nd_curvature *c, nd_joint *joint)
{
    nd_graph *graph = &joint->graph;
    size_t q = joint->effects;
    nd_pattern *found = find_pattern(graph, joint->gradient, joint->u);
    *c = (nd_curvature){.joint = joint};
    c->hessian = colour_hessian(joint, found || q > ND_MOST_DENSE_EFFECTS ? found : full_pattern(q));
    c->pattern = c->hessian.pattern;
    if (c->hessian.colouring.colours > FEW_COLOURS)
        try_lifting(c);
    if (c->lift.pattern)
        return;
    c->hessian.direction = nd_input(graph, ND_WITH_DIRECTION, q, 1);
    c->hessian.product = nd_tangent_of(graph, joint->gradient, (nd_seed){joint->u, c->hessian.direction});
}

bool nd_find_curvature(nd_curvature *c, nd_pair at, double *entries)
{
    const nd_pattern *a = c->lift.pattern, *b = c->hessian.pattern;
    if (!a)
        return nd_read_coloured(c->joint, &c->hessian, at, entries);
    if (!nd_read_coloured(c->joint, &c->hessian, at, c->b) || !nd_read_coloured(c->joint, &c->lift, at, c->a))
        return false;
    const int32_t *target = c->targets;
    nd_fill(nd_pattern_entries(c->pattern), 0, entries);
    EACH_TERM (a, b)
        entries[*target++] += c->a[left] * c->b[middle] * c->a[right];
    return true;
}

void nd_pull_back_curvature(nd_curvature *c, nd_pair at, const double *weights, nd_pair slopes)
{
    const nd_pattern *a = c->lift.pattern, *b = c->hessian.pattern;
    if (!a) {
        nd_pull_back_coloured(c->joint, &c->hessian, at, weights, slopes);
        return;
    }
    const int32_t *target = c->targets;
    nd_fill(nd_pattern_entries(a), 0, c->a_weights);
    nd_fill(nd_pattern_entries(b), 0, c->b_weights);
    /* By symmetry, the A on the left gets as much as the one on the right. */
    EACH_TERM (a, b) {
        double weight = weights[*target++] * c->a[right];
        c->b_weights[middle] += weight * c->a[left];
        c->a_weights[left] += 2 * weight * c->b[middle];
    }
    nd_pull_back_coloured(c->joint, &c->hessian, at, c->b_weights, slopes);
    nd_pull_back_coloured(c->joint, &c->lift, at, c->a_weights, slopes);
}
