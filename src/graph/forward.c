/* Forward mode. A tangent may be smaller than its node, and then stands for itself repeated. */
#include <stdlib.h>
#include <string.h>

#include "base/scratch.h"
#include "graph/derive.h"

enum { FEW_ROWS = 32, MOST_TERMS = 48, MOST_BASIS_COLUMNS = 512 };

/* A long column's tangent is also kept as Σ weight ⊙ (tangent of source), with weights that do not depend on the
 * direction. The sources are where the parameters enter the rows: numbers, products X β, and gathers. */
typedef struct {
    nd_id weight, source;
} term;

typedef struct {
    nd_id tangent;
    bool needed;
    size_t first_term, terms;
} derivative;

typedef struct {
    nd_graph *graph;
    derivative *of;
    derivative *ungated; /* the same, but never cleared at the gate: sources keep their tangents */
    term *terms;
    size_t term_count, term_capacity;
} sweep;

static nd_id full_tangent(const sweep *s, nd_id id)
{
    nd_node node = s->graph->nodes[id];
    return nd_expand(s->graph, s->of[id].tangent, (size_t)node.rows, (size_t)node.columns);
}

static void add_term(sweep *s, derivative *d, term added)
{
    for (size_t t = d->first_term; t < d->first_term + d->terms; t++)
        if (s->terms[t].source == added.source) {
            s->terms[t].weight = nd_add(s->graph, s->terms[t].weight, added.weight);
            return;
        }
    if (!nd_reserve(&s->terms, &s->term_capacity, s->term_count + 1, sizeof added)) {
        s->graph->failed = true;
        return;
    }
    s->terms[s->term_count++] = added;
    d->terms++;
}

static void collect_terms(sweep *s, nd_id id)
{
    nd_node node = s->graph->nodes[id];
    derivative *d = &s->of[id];
    d->first_term = s->term_count;
    for (int k = 0; k < nd_operand_count(node.operation.code); k++) {
        derivative operand = s->of[node.in[k]];
        nd_id partial = operand.tangent == ND_ZERO ? ND_ZERO : nd_partial(s->graph, id, k);
        if (partial != ND_ZERO && operand.terms == 0)
            add_term(s, d, (term){partial, node.in[k]});
        for (size_t t = 0; partial != ND_ZERO && t < operand.terms; t++) {
            term inner = s->terms[operand.first_term + t];
            add_term(s, d, (term){nd_times(s->graph, partial, inner.weight), inner.source});
        }
    }
    if (d->terms > MOST_TERMS)
        d->terms = 0;
}

/* A linear reduction of one column: its sum, its scatter, or its cross product with `left`. */
typedef struct {
    nd_operation operation;
    nd_id left;
    size_t in_rows, out_rows;
} reduction;

static nd_id reduce(nd_graph *graph, reduction r, nd_id a, size_t columns)
{
    a = nd_expand(graph, a, r.in_rows, columns);
    if (r.operation.code == ND_CROSS_PRODUCT)
        return nd_derived(graph, ND_CROSS_PRODUCT, r.left, a);
    return nd_structure(graph, r.operation, a, ND_ZERO, r.out_rows, columns);
}

static bool same_table(const nd_buffer *a, const nd_buffer *b)
{
    return a == b || (a->bytes == b->bytes && memcmp(a->data, b->data, a->bytes) == 0);
}

static nd_id reduce_term(const sweep *s, reduction r, term t)
{
    nd_graph *graph = s->graph;
    nd_node source = graph->nodes[t.source];
    nd_id tangent = s->of[t.source].tangent, a = source.in[0];
    int code = r.operation.code;
    if (nd_size_of(graph, tangent) == 1)
        return nd_times(graph, tangent, reduce(graph, r, t.weight, 1));
    if (source.operation.code == ND_PRODUCT && s->of[a].tangent == ND_ZERO &&
        graph->nodes[a].columns <= MOST_BASIS_COLUMNS) {
        nd_id matrix = reduce(graph, r, nd_times(graph, t.weight, a), (size_t)graph->nodes[a].columns);
        return nd_derived(graph, ND_PRODUCT, matrix, full_tangent(s, source.in[1]));
    }
    if (source.operation.code == ND_GATHER) {
        size_t groups = (size_t)graph->nodes[a].rows;
        if (code == ND_SCATTER && groups == r.out_rows && same_table(r.operation.table, source.operation.table))
            return nd_times(graph, reduce(graph, r, t.weight, 1), s->of[a].tangent);
        if (code == ND_SUM_DOWN || code == ND_CROSS_PRODUCT) {
            reduction by_group = {{.code = ND_SCATTER, .table = source.operation.table}, ND_ONE, r.in_rows, groups};
            nd_id sums = reduce(graph, by_group, nd_times(graph, t.weight, r.left), r.out_rows);
            return nd_derived(graph, ND_CROSS_PRODUCT, sums, full_tangent(s, a));
        }
    }
    return reduce(graph, r, nd_times(graph, t.weight, tangent), 1);
}

static nd_id reduce_tangent(const sweep *s, reduction r, nd_id operand)
{
    derivative d = s->of[operand];
    if (d.tangent == ND_ZERO)
        return ND_ZERO;
    if (d.terms == 0)
        return reduce(s->graph, r, d.tangent, (size_t)s->graph->nodes[operand].columns);
    nd_id sum = ND_ZERO;
    const sweep of_sources = {.graph = s->graph, .of = s->ungated};
    for (size_t t = d.first_term; t < d.first_term + d.terms; t++)
        sum = nd_add(s->graph, sum, reduce_term(&of_sources, r, s->terms[t]));
    return sum;
}

/* For a node that is linear in each operand: the node with operand k replaced by its tangent. */
static nd_id through_operand(const sweep *s, nd_id id, int k)
{
    nd_node node = s->graph->nodes[id];
    if (s->of[node.in[k]].tangent == ND_ZERO)
        return ND_ZERO;
    int code = node.operation.code;
    bool reduces_operand = code != ND_CROSS_PRODUCT ? nd_is_reduction(code) : k == 1 || nd_size_of(s->graph, id) == 1;
    if (reduces_operand) {
        reduction r = {node.operation, code == ND_CROSS_PRODUCT ? node.in[1 - k] : ND_ONE,
                       (size_t)s->graph->nodes[node.in[k]].rows, (size_t)node.rows};
        return reduce_tangent(s, r, node.in[k]);
    }
    node.operation.zero_safe = nd_operand_count(code) == 2;
    node.in[k] = full_tangent(s, node.in[k]);
    return nd_structure(s->graph, node.operation, node.in[0], node.in[1], (size_t)node.rows, (size_t)node.columns);
}

static nd_id tangent_of_structure(const sweep *s, nd_id id)
{
    nd_graph *graph = s->graph;
    nd_node node = graph->nodes[id];
    nd_id a = node.in[0], b = node.in[1], da = s->of[a].tangent, db = s->of[b].tangent;
    if (da == ND_ZERO && db == ND_ZERO)
        return ND_ZERO;
    size_t rows = (size_t)graph->nodes[a].rows, columns = (size_t)graph->nodes[a].columns;
    switch (node.operation.code) {
    case ND_MAX_DOWN:
    case ND_MAX_ACROSS: return nd_sum_to(graph, nd_times(graph, da, nd_maximum_shares(graph, id)), rows, columns, id);
    case ND_LOG_DETERMINANT:
        return nd_sum_to(graph, nd_times(graph, da, nd_inverse_transposed(graph, a)), rows, columns, id);
    case ND_PLACE:
        return db == ND_ZERO
                   ? da
                   : nd_place(graph, da, full_tangent(s, b), (size_t)node.operation.offset, (size_t)node.rows);
    case ND_SOLVE: {
        nd_id moved = da == ND_ZERO ? ND_ZERO : nd_derived(graph, ND_PRODUCT, full_tangent(s, a), id);
        return nd_derived(graph, ND_SOLVE, a, nd_map(graph, ND_SUB, full_tangent(s, b), moved, ND_ZERO));
    }
    default: {
        nd_id first = through_operand(s, id, 0);
        return nd_add(graph, first, through_operand(s, id, 1));
    }
    }
}

static nd_id tangent_of_map(const sweep *s, nd_id id)
{
    nd_node node = s->graph->nodes[id];
    nd_id sum = ND_ZERO;
    for (int k = 0; k < nd_operand_count(node.operation.code); k++)
        if (s->of[node.in[k]].tangent != ND_ZERO)
            sum = nd_add(s->graph, sum, nd_times(s->graph, nd_partial(s->graph, id, k), s->of[node.in[k]].tangent));
    return sum;
}

nd_id nd_tangent_of(nd_graph *graph, nd_id output, bool many_directions, nd_id gate)
{
    size_t count = (size_t)output + ND_DIRECTION;
    sweep s = {.graph = graph, .of = calloc(gate == ND_ZERO ? count : 2 * count, sizeof *s.of)};
    if (!s.of || !nd_reserve(&s.terms, &s.term_capacity, 1, sizeof *s.terms) || !s.terms) {
        free(s.of);
        graph->failed = true;
        return ND_ZERO;
    }
    s.of[output].needed = true;
    for (nd_id id = output; id > ND_DIRECTION; id--)
        for (int k = 0; s.of[id].needed && k < 3; k++)
            s.of[graph->nodes[id].in[k]].needed = true;

    s.ungated = gate == ND_ZERO ? s.of : s.of + count;
    s.of[ND_POINT].tangent = s.ungated[ND_POINT].tangent = ND_DIRECTION;
    for (nd_id id = ND_DIRECTION + 1; id <= output; id++) {
        nd_node node = graph->nodes[id];
        if (!s.of[id].needed || !node.depends)
            continue;
        bool is_map = nd_is_elementwise(node.operation.code);
        s.of[id].tangent = is_map ? tangent_of_map(&s, id) : tangent_of_structure(&s, id);
        if (is_map && many_directions && node.columns == 1 && node.rows > FEW_ROWS)
            collect_terms(&s, id);
        s.ungated[id] = s.of[id];
        if (id == gate)
            memset(s.of, 0, (size_t)gate * sizeof *s.of);
    }
    nd_id tangent = full_tangent(&s, output);
    free(s.of);
    free(s.terms);
    return tangent;
}
