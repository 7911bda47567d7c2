#include "graph/sources.h"

#include <stdlib.h>
#include <string.h>

/* Beyond these, or below the first, the weights cost more than the passes that they save. */
enum { FEW_ROWS = 32, MOST_TERMS = 48, MOST_BASIS_COLUMNS = 512 };

typedef struct nd_term {
    nd_id weight, source;
} term;

/* A node without terms is a source. */
typedef struct nd_expansion {
    nd_id tangent;
    size_t first_term, terms;
} expansion;

nd_sources nd_open_sources(nd_graph *graph)
{
    return (nd_sources){.graph = graph, .of = nd_graph_allocate(graph, graph->count, sizeof(expansion))};
}

void nd_close_sources(nd_sources *s)
{
    free(s->of);
    free(s->terms);
}

static void add_term(nd_sources *s, expansion *e, term added)
{
    for (size_t t = e->first_term; t < e->first_term + e->terms; t++)
        if (s->terms[t].source == added.source) {
            s->terms[t].weight = nd_add(s->graph, s->terms[t].weight, added.weight);
            return;
        }
    if (!nd_reserve(&s->terms, &s->term_capacity, s->term_count + 1, sizeof added)) {
        s->graph->failed = true;
        return;
    }
    s->terms[s->term_count++] = added;
    e->terms++;
}

void nd_note_tangent(nd_sources *s, nd_id id, nd_id tangent, const nd_id operands[])
{
    nd_node node = s->graph->nodes[id];
    expansion *e = &s->of[id];
    *e = (expansion){tangent, s->term_count, 0};
    if (node.operation.op != &nd_map_op || node.columns != 1 || node.rows <= FEW_ROWS)
        return;
    for (int k = 0; k < node.operation.operands; k++) {
        expansion operand = s->of[node.in[k]];
        nd_id partial = operands[k] == ND_ZERO ? ND_ZERO : nd_partial(s->graph, id, k);
        if (partial != ND_ZERO && operand.terms == 0)
            add_term(s, e, (term){partial, node.in[k]});
        for (size_t t = 0; partial != ND_ZERO && t < operand.terms; t++) {
            term inner = s->terms[operand.first_term + t];
            add_term(s, e, (term){nd_times(s->graph, partial, inner.weight), inner.source});
        }
    }
    if (e->terms > MOST_TERMS)
        e->terms = 0;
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
    if (r.operation.op == &nd_cross_product_op)
        return nd_apply_op(graph, &nd_cross_product_op, r.left, a);
    return nd_build(graph, r.operation, &a, r.out_rows, columns);
}

static bool same_table(const nd_buffer *a, const nd_buffer *b)
{
    return a == b || (a->bytes == b->bytes && memcmp(a->data, b->data, a->bytes) == 0);
}

static nd_id full_tangent(const nd_sources *s, nd_id id)
{
    return nd_expand_like(s->graph, s->of[id].tangent, id);
}

static nd_id reduce_term(const nd_sources *s, reduction r, term t)
{
    nd_graph *graph = s->graph;
    nd_node source = graph->nodes[t.source];
    nd_id tangent = s->of[t.source].tangent, a = source.in[0];
    const nd_op *op = r.operation.op;
    if (nd_size_of(graph, tangent) == 1)
        return nd_times(graph, tangent, reduce(graph, r, t.weight, 1));
    if (source.operation.op == &nd_product_op && s->of[a].tangent == ND_ZERO &&
        graph->nodes[a].columns <= MOST_BASIS_COLUMNS) {
        nd_id matrix = reduce(graph, r, nd_times(graph, t.weight, a), (size_t)graph->nodes[a].columns);
        return nd_apply_op(graph, &nd_product_op, matrix, full_tangent(s, source.in[1]));
    }
    if (source.operation.op == &nd_gather_op) {
        size_t groups = (size_t)graph->nodes[a].rows;
        if (op == &nd_scatter_op && groups == r.out_rows && same_table(r.operation.table, source.operation.table))
            return nd_times(graph, reduce(graph, r, t.weight, 1), s->of[a].tangent);
        if ((op == &nd_sum_down_op || op == &nd_cross_product_op) && groups < r.in_rows) {
            reduction by_group = {{.op = &nd_scatter_op, .table = source.operation.table}, ND_ONE, r.in_rows, groups};
            nd_id sums = reduce(graph, by_group, nd_times(graph, t.weight, r.left), r.out_rows);
            return nd_apply_op(graph, &nd_cross_product_op, sums, full_tangent(s, a));
        }
    }
    /* l'(w ⊙ t) = (l ⊙ w)'t, which leaves one pass for each direction */
    if (op == &nd_cross_product_op && r.out_rows == 1 && nd_size_of(graph, t.weight) > 1) {
        r.left = nd_expand(graph, nd_times(graph, r.left, t.weight), r.in_rows, 1);
        return reduce(graph, r, tangent, 1);
    }
    return reduce(graph, r, nd_times(graph, t.weight, tangent), 1);
}

nd_id nd_tangent_of_sum(const nd_sources *s, nd_id id, const nd_id operands[])
{
    nd_graph *graph = s->graph;
    nd_node node = graph->nodes[id];
    if (!nd_folds_rows(&node.operation) || node.operation.op->forward != nd_forward_linear)
        return ND_NONE;
    bool is_product = node.operation.operands == 2;
    nd_id sum = ND_ZERO, rest[2] = {ND_ZERO, ND_ZERO};
    for (int k = 0; k < node.operation.operands; k++) {
        expansion e = s->of[node.in[k]];
        bool is_left_of_matrix = is_product && k == 0 && nd_size_of(graph, id) != 1;
        if (operands[k] == ND_ZERO || e.terms == 0 || is_left_of_matrix) {
            rest[k] = operands[k];
            continue;
        }
        reduction r = {node.operation, is_product ? node.in[1 - k] : ND_ONE, (size_t)graph->nodes[node.in[k]].rows,
                       (size_t)node.rows};
        for (size_t t = e.first_term; t < e.first_term + e.terms; t++)
            sum = nd_add(graph, sum, reduce_term(s, r, s->terms[t]));
    }
    return nd_add(graph, sum, nd_forward_linear(graph, id, rest));
}
