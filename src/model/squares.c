#include "model/squares.h"

#include <stdlib.h>

#include "base/scratch.h"

enum { MOST_TERMS = 1 << 16 };

/* weight × (the sum of the entries of node) */
typedef struct {
    nd_id node;
    double weight;
} term;

typedef struct {
    term *items;
    size_t count, capacity;
} terms;

static bool push(terms *list, nd_id node, double weight)
{
    if (list->count >= MOST_TERMS || !nd_reserve(&list->items, &list->capacity, list->count + 1, sizeof(term)))
        return false;
    list->items[list->count++] = (term){node, weight};
    return true;
}

/* Moves one term towards its squares. False where it is something else. */
static bool open_term(const nd_graph *graph, term t, terms *pending, terms *squares)
{
    const nd_node *nodes = graph->nodes, *node = &nodes[t.node];
    nd_id a = node->in[0], b = node->in[1];
    double size = (double)nd_size_of(graph, t.node);
    if (!nd_varies(graph, t.node))
        return true;
    if (nd_is(graph, t.node, &nd_cross_product_op))
        return a == b && size == 1 && t.weight > 0 && push(squares, a, t.weight);
    if (nd_is(graph, t.node, &nd_sum_down_op) || nd_is(graph, t.node, &nd_sum_across_op))
        return push(pending, a, t.weight);
    switch (node->operation.code) {
    case ND_SQUARE: return t.weight > 0 && isfinite(t.weight) && push(squares, a, t.weight);
    case ND_NEG: return push(pending, a, -t.weight);
    case ND_DIV: return nd_is_number(graph, b) && push(pending, a, t.weight / nodes[b].number);
    case ND_MUL:
    case ND_TIMES:
        if (nd_is_number(graph, a))
            return push(pending, b, t.weight * nodes[a].number);
        return nd_is_number(graph, b) && push(pending, a, t.weight * nodes[b].number);
    case ND_ADD:
    case ND_SUB: {
        double sign = node->operation.code == ND_SUB ? -1 : 1;
        return push(pending, b, sign * t.weight * size / (double)nd_size_of(graph, b)) &&
               push(pending, a, t.weight * size / (double)nd_size_of(graph, a));
    }
    default: return false;
    }
}

nd_id nd_find_residuals(nd_graph *graph, nd_id value)
{
    terms pending = {0}, squares = {0};
    bool found = push(&pending, value, 1);
    for (size_t opened = 0; found && pending.count > 0; opened++)
        found = opened < 4 * (size_t)MOST_TERMS && open_term(graph, pending.items[--pending.count], &pending, &squares);

    size_t rows = 0, offset = 0;
    for (size_t i = 0; i < squares.count; i++)
        rows += nd_size_of(graph, squares.items[i].node);
    nd_id column = found && rows > 0 && rows <= ND_MAX_ENTRIES ? ND_ZERO : ND_NONE;
    for (size_t i = 0; column >= 0 && i < squares.count; i++) {
        term t = squares.items[i];
        nd_id scaled = nd_map(graph, ND_MUL, nd_number(graph, sqrt(t.weight)), t.node, ND_ZERO);
        column = nd_place(graph, column, scaled, offset, rows);
        offset += nd_size_of(graph, t.node);
    }
    free(pending.items);
    free(squares.items);
    return column;
}
