#include "inner/closure.h"

#include <stdlib.h>

#include "inner/sides.h"
#include "linalg/vector.h"
#include "ops/links.h"

/* With more variables than this, it is worth looking far back for fewer, through nodes of up to so many entries. */
enum { FEW_VARIABLES = 6, LARGEST_ABSORBED = 1 << 14 };

static bool leak(const nd_call *call)
{
    nd_fill(nd_view_size(&call->out), NAN, call->out.values);
    return true;
}

static const nd_op argument_op = {.operands = 1, .is_argument = true, .evaluate = leak};

nd_id nd_new_argument(nd_graph *graph, nd_id like, size_t rows)
{
    return nd_make(graph, (nd_operation){.op = &argument_op, .offset = (int32_t)graph->count}, &like, rows, 1);
}

bool nd_is_argument(const nd_graph *graph, nd_id id)
{
    return nd_is(graph, id, &argument_op);
}

bool *nd_find_dependents(nd_graph *graph, const nd_id *sources, size_t count)
{
    nd_id first = sources[0];
    bool *depends = nd_graph_allocate(graph, graph->count - (size_t)first, sizeof *depends);
    for (size_t k = 0; depends && k < count; k++)
        depends[sources[k] - first] = true;
    for (nd_id id = first; depends && (size_t)id < graph->count; id++)
        for (int k = 0; k < graph->nodes[id].operation.operands; k++) {
            nd_id operand = nd_operands(&graph->nodes[id])[k];
            depends[id - first] |= operand >= first && depends[operand - first];
        }
    return depends;
}

enum { UNSEEN, INSIDE, CAPTURED, CAPTURED_BY_ENTRIES };

/* The nodes that the results need, as far back as the cut between the body and its operands. */
typedef struct {
    nd_graph *graph;
    uint8_t *roles;
    nd_id *members;
    size_t count, capacity;
} cut;

static void admit(cut *c, nd_id id)
{
    if (c->roles[id] != UNSEEN)
        return;
    c->graph->failed |= !nd_reserve(&c->members, &c->capacity, c->count + 1, sizeof id);
    if (c->graph->failed)
        return;
    c->members[c->count++] = id;
    c->roles[id] = nd_is(c->graph, id, &nd_constant_op) ? INSIDE : CAPTURED;
}

static void absorb(cut *c, nd_id id)
{
    const nd_node *node = &c->graph->nodes[id];
    c->roles[id] = INSIDE;
    for (int k = 0; !nd_is_argument(c->graph, id) && k < node->operation.operands; k++)
        admit(c, nd_operands(node)[k]);
}

static size_t variables_in(const nd_graph *graph, nd_id id)
{
    return nd_varies(graph, id) ? nd_size_of(graph, id) : 0;
}

static size_t count_variables(const cut *c)
{
    size_t count = 0;
    for (size_t k = 0; k < c->count; k++)
        count += c->roles[c->members[k]] == CAPTURED ? variables_in(c->graph, c->members[k]) : 0;
    return count;
}

/* Kinks stay outside, where the verdict knows of them. */
static bool is_worth_absorbing(const cut *c, nd_id id, bool eagerly)
{
    const nd_graph *graph = c->graph;
    const nd_node *node = &graph->nodes[id];
    bool holds_function = node->operation.table && node->operation.table->finish;
    if (c->roles[id] != CAPTURED || !nd_varies(graph, id) || node->operation.operands == 0 || holds_function ||
        nd_is_argument(graph, id) || nd_break_of(node) != ND_NO_BREAK)
        return false;
    size_t added = 0;
    for (int k = 0; k < node->operation.operands; k++) {
        nd_id operand = nd_operands(node)[k];
        added += c->roles[operand] == UNSEEN ? variables_in(graph, operand) : 0;
    }
    return added <= (eagerly && !nd_is(graph, node->in[0], &nd_input_op) ? LARGEST_ABSORBED : nd_size_of(graph, id));
}

/* Each variable costs a solve of its own, and k and -k would be two. */
static void move_cut_back(cut *c, bool eagerly)
{
    for (bool has_moved = true; has_moved;) {
        has_moved = false;
        for (size_t k = 0; k < c->count; k++)
            if (is_worth_absorbing(c, c->members[k], eagerly)) {
                absorb(c, c->members[k]);
                has_moved = true;
            }
    }
}

static void free_cut(cut *c)
{
    free(c->roles);
    free(c->members);
}

static cut find_cut(nd_graph *graph, nd_traced traced, bool eagerly)
{
    cut c = {.graph = graph, .roles = nd_graph_allocate(graph, graph->count, sizeof *c.roles)};
    bool *depends = nd_find_dependents(graph, traced.arguments, traced.argument_count);
    nd_id first = traced.arguments[0];
    for (size_t k = 0; depends && k < traced.result_count; k++)
        admit(&c, traced.results[k]);
    for (size_t k = 0; depends && k < c.count; k++)
        if (c.members[k] >= first && depends[c.members[k] - first])
            absorb(&c, c.members[k]);
    free(depends);
    if (traced.rows == 1)
        move_cut_back(&c, eagerly);
    return c;
}

static cut find_narrowest_cut(nd_graph *graph, nd_traced traced)
{
    cut near = find_cut(graph, traced, false);
    if (traced.rows != 1 || count_variables(&near) <= FEW_VARIABLES)
        return near;
    cut far = find_cut(graph, traced, true);
    bool is_narrower = count_variables(&far) < count_variables(&near);
    free_cut(is_narrower ? &near : &far);
    return is_narrower ? far : near;
}

static void mark_unless_by_rows(cut *c, nd_id id, size_t rows, bool is_read_by_rows)
{
    bool is_whole = variables_in(c->graph, id) <= 1 || (is_read_by_rows && nd_has_shape(c->graph, id, rows, 1));
    if (c->roles[id] == CAPTURED && !is_whole)
        c->roles[id] = CAPTURED_BY_ENTRIES;
}

static void mark_entries(cut *c, nd_traced traced)
{
    for (size_t k = 0; k < traced.result_count; k++)
        mark_unless_by_rows(c, traced.results[k], traced.rows, true);
    for (size_t m = 0; m < c->count; m++) {
        const nd_node *node = &c->graph->nodes[c->members[m]];
        for (int k = 0; c->roles[c->members[m]] == INSIDE && k < node->operation.operands; k++)
            mark_unless_by_rows(c, nd_operands(node)[k], traced.rows, node->operation.op == &nd_map_op);
    }
}

static size_t operands_for(const cut *c, nd_id id)
{
    return c->roles[id] == CAPTURED_BY_ENTRIES ? nd_size_of(c->graph, id) : c->roles[id] == CAPTURED;
}

/* Adds the body's inputs for a captured node, and returns its copy. */
static nd_id capture(const cut *c, nd_id id, nd_closure *closure, nd_id *operands)
{
    nd_graph *body = &closure->body;
    nd_shape shape = nd_shape_of(c->graph, id);
    if (c->roles[id] == CAPTURED) {
        operands[closure->operands++] = id;
        return nd_input(body, nd_varies(c->graph, id) ? ND_WITH_POINT : ND_WITH_DATA, shape.rows, shape.columns);
    }
    nd_id column = ND_ZERO;
    for (size_t size = shape.rows * shape.columns, i = 0; i < size; i++) {
        operands[closure->operands++] = nd_slice(c->graph, id, i, 1, 1);
        column = nd_place(body, column, nd_input(body, ND_WITH_POINT, 1, 1), i, size);
    }
    return nd_slice(body, column, 0, shape.rows, shape.columns);
}

static int compare_ids(const void *left, const void *right)
{
    return *(const nd_id *)left - *(const nd_id *)right;
}

static void copy_body(cut *c, nd_traced traced, nd_closure *closure, nd_id *copies, nd_id *operands)
{
    nd_graph *graph = c->graph, *body = &closure->body;
    qsort(c->members, c->count, sizeof *c->members, compare_ids);
    for (size_t k = 0; k < traced.argument_count; k++)
        copies[traced.arguments[k]] = nd_input(body, ND_WITH_DIRECTION, nd_size_of(graph, traced.arguments[k]), 1);
    for (int varies = true; varies >= false; varies--) {
        closure->variables = closure->operands;
        for (const nd_id *id = c->members; id < c->members + c->count; id++)
            if (c->roles[*id] != INSIDE && nd_varies(graph, *id) == varies)
                copies[*id] = capture(c, *id, closure, operands);
    }
    for (const nd_id *id = c->members; id < c->members + c->count; id++)
        if (c->roles[*id] == INSIDE && !nd_is_argument(graph, *id))
            copies[*id] = nd_copy_node(body, graph->nodes[*id], copies, NULL);
    for (size_t k = 0; k < traced.result_count; k++)
        closure->results[k] = copies[traced.results[k]];
}

nd_id *nd_close(nd_graph *graph, nd_traced traced, size_t leading, nd_closure *closure)
{
    *closure = (nd_closure){.arguments = traced.argument_count};
    graph->failed |= !nd_graph_init(&closure->body);
    cut c = find_narrowest_cut(graph, traced);
    if (traced.rows > 0 && !graph->failed)
        mark_entries(&c, traced);
    size_t count = leading;
    for (size_t k = 0; k < c.count; k++)
        count += operands_for(&c, c.members[k]);
    closure->results = nd_graph_allocate(graph, traced.result_count, sizeof *closure->results);
    nd_id *copies = nd_graph_allocate(graph, graph->count, sizeof *copies);
    nd_id *operands = nd_graph_allocate(graph, count, sizeof *operands);
    if (operands && c.members)
        copy_body(&c, traced, closure, copies, operands + leading);
    graph->failed |= closure->body.failed;
    free(copies);
    free_cut(&c);
    if (!graph->failed)
        return operands;
    free(operands);
    return NULL;
}

void nd_closure_free(nd_closure *closure)
{
    nd_graph_free(&closure->body);
    free(closure->results);
}

void nd_feed(const nd_closure *closure, nd_program *program, const nd_view *operands)
{
    for (size_t k = 0; k < closure->operands; k++)
        nd_program_set(program, closure->arguments + k, operands[k].values);
}

nd_id *nd_arguments_at(nd_graph *graph, nd_id id, const nd_closure *closure)
{
    nd_id *arguments = nd_graph_allocate(graph, closure->body.input_count, sizeof *arguments);
    const nd_node *node = &graph->nodes[id];
    const nd_id *operands = nd_operands(node) + node->operation.operands - closure->operands;
    if (arguments)
        memcpy(arguments + closure->arguments, operands, closure->operands * sizeof *operands);
    return arguments;
}

void nd_link_rows(nd_links *links)
{
    size_t rows = nd_linked_shape(links).rows;
    for (int k = 0; k < links->node->operation.operands; k++) {
        nd_shape in = nd_operand_shape(links, k);
        if (in.rows == rows && in.columns == 1)
            links->whole(links, k);
        else
            links->all(links, nd_run_of(0, rows), k, nd_run_of(0, in.rows * in.columns));
    }
}

nd_buffer *nd_new_holder(nd_graph *graph, size_t size, void (*finish)(void *object))
{
    nd_buffer *table = nd_graph_table(graph, size);
    if (table) {
        memset(table->data, 0, size);
        table->finish = finish;
    }
    return table;
}
