#include "graph/substitution.h"

#include <stdlib.h>

#include "graph/sparsity.h"
#include "linalg/vector.h"

/* Against an addition on columns: each link waits for its loads, and each step for the last. */
enum { COST_OF_A_LINK = 5 };
/* The most operands that stay in registers. */
enum { WIDEST = 8 };

nd_id nd_read_column(nd_graph *graph, const nd_recurrence *recurrence, const nd_step_kind *kind, size_t read,
                     nd_id vector)
{
    nd_operation gather = {.op = &nd_gather_op, .table = recurrence->sources};
    nd_id reads = nd_build(graph, gather, &vector, recurrence->sources->bytes / sizeof(int32_t), 1);
    return nd_slice(graph, reads, nd_read_offset(kind, read), kind->steps, 1);
}

nd_id nd_write_column(nd_graph *graph, const nd_step_kind *kind, size_t write, nd_id vector)
{
    return nd_slice(graph, vector, nd_write_offset(kind, write), kind->steps, 1);
}

/* A link as the loops need it: columns, with a row for each step. */
typedef struct {
    const double *slope;
    const int32_t *source;
    double *written;
} term;

/* The terms that add to one state: forwards a write, and backwards the source of a read. */
typedef struct {
    const term *first, *end;
} state_sum;

typedef struct {
    const state_sum *first, *end;
    size_t width; /* or 0: where every sum has this many terms, with the same operands in the same order */
} sum_list;

static inline double operand_of(const term *t, bool backwards, const double *x, size_t step)
{
    return backwards ? t->written[step] : x[t->source[step]];
}

/* The rare sum that is NaN, again with zero times anything as zero. */
static __attribute__((noinline)) double add_safely(const state_sum *s, bool backwards, const double *x, size_t step,
                                                   double total)
{
    for (const term *t = s->first; t != s->end; t++) {
        double slope = t->slope[step], operand = operand_of(t, backwards, x, step);
        total += slope == 0 || operand == 0 ? 0 : slope * operand;
    }
    return total;
}

/* With a constant width, the operands stay in registers and the terms need no loop. */
static inline __attribute__((always_inline)) void take_steps(sum_list sums, size_t width, bool backwards,
                                                             nd_step_run run, double *x)
{
    size_t step = (size_t)(backwards ? run.first_step + run.steps - 1 : run.first_step);
    for (int32_t left = run.steps; left > 0; left--, step += backwards ? SIZE_MAX : 1) {
        double operands[WIDEST];
        for (size_t k = 0; k < width; k++)
            operands[k] = operand_of(sums.first->first + k, backwards, x, step);
        for (const state_sum *s = sums.first; s != sums.end; s++) {
            const term *t = s->first;
            double *state = backwards ? &x[t->source[step]] : &t->written[step], total = *state;
            for (size_t k = 0; k < width; k++)
                total += t[k].slope[step] * operands[k];
            for (; width == 0 && t != s->end; t++)
                total += t->slope[step] * operand_of(t, backwards, x, step);
            *state = __builtin_expect(isnan(total), false) ? add_safely(s, backwards, x, step, *state) : total;
        }
    }
}

#define DEFINE_WIDTH(width)                                                                         \
    static void take_steps_##width(sum_list sums, bool backwards, nd_step_run run, double *x)       \
    {                                                                                               \
        backwards ? take_steps(sums, width, true, run, x) : take_steps(sums, width, false, run, x); \
    }
#define LIST_WIDTH(width) take_steps_##width,
#define EACH_WIDTH(X) X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8)
EACH_WIDTH(DEFINE_WIDTH)
static void (*const take_steps_of_width[WIDEST + 1])(sum_list, bool, nd_step_run, double *) = {EACH_WIDTH(LIST_WIDTH)};

/* There is room for a term and a sum for each link. The links are in the order of their writes, and then reads. */
static sum_list list_sums(const nd_call *call, const nd_step_kind *kind, term *terms, state_sum *sums)
{
    const nd_recurrence *recurrence = call->operation->table->data;
    bool backwards = call->operation->offset;
    state_sum *next = sums;
    for (size_t slot = 0; slot < (backwards ? kind->reads : kind->writes); slot++) {
        const term *first = terms;
        for (size_t k = 0; k < kind->link_count; k++) {
            const nd_link *link = &kind->links[k];
            if ((backwards ? link->read : link->write) == slot)
                *terms++ = (term){
                    .slope = call->in[1 + kind->first_link + k].values,
                    .source = (const int32_t *)recurrence->sources->data + nd_read_offset(kind, link->read),
                    .written = call->out.values + nd_write_offset(kind, link->write),
                };
        }
        if (terms > first)
            *next++ = (state_sum){first, terms};
    }
    size_t width = backwards ? kind->writes : kind->reads;
    bool is_full = kind->link_count > 0 && kind->link_count == kind->reads * kind->writes;
    return (sum_list){sums, next, is_full && width <= WIDEST ? width : 0};
}

static bool evaluate(const nd_call *call)
{
    const nd_recurrence *recurrence = call->operation->table->data;
    nd_scratch scratch = {0};
    term *terms = nd_scratch_take(&scratch, recurrence->links, sizeof *terms);
    state_sum *sums = nd_scratch_take(&scratch, recurrence->links, sizeof *sums);
    sum_list *lists = nd_scratch_take(&scratch, recurrence->kind_count, sizeof *lists);
    bool ready = !scratch.failed, backwards = call->operation->offset;
    for (size_t k = 0; ready && k < recurrence->kind_count; k++) {
        const nd_step_kind *kind = &recurrence->kinds[k];
        lists[k] = list_sums(call, kind, terms + kind->first_link, sums + kind->first_link);
    }
    nd_copy(recurrence->states, call->in[0].values, call->out.values);
    size_t runs = recurrence->runs->bytes / sizeof(nd_step_run);
    for (size_t k = 0; ready && k < runs; k++) {
        nd_step_run run = ((const nd_step_run *)recurrence->runs->data)[backwards ? runs - 1 - k : k];
        take_steps_of_width[lists[run.kind].width](lists[run.kind], backwards, run, call->out.values);
    }
    nd_scratch_free(&scratch);
    return ready;
}

/* The node's own solve, or its transpose, on another right-hand side. */
static nd_id solve_again(nd_graph *graph, nd_id id, bool transposed, nd_id right)
{
    nd_node node = graph->nodes[id];
    nd_id *operands = nd_graph_allocate(graph, (size_t)node.operation.operands, sizeof *operands);
    if (!operands)
        return ND_ZERO;
    memcpy(operands, nd_operands(&node), (size_t)node.operation.operands * sizeof *operands);
    operands[0] = right;
    nd_id solution = nd_substitute(graph, node.operation.table, node.operation.offset != transposed, operands);
    free(operands);
    return solution;
}

/* `base` plus L x, or plus L'x, for these entries of L. */
static nd_id add_product(nd_graph *graph, nd_id id, nd_id base, const nd_id *slopes)
{
    const nd_recurrence *recurrence = graph->nodes[id].operation.table->data;
    bool backwards = graph->nodes[id].operation.offset;
    size_t length = backwards ? recurrence->sources->bytes / sizeof(int32_t) : recurrence->states;
    nd_id product = backwards ? ND_ZERO : base;
    for (const nd_step_kind *kind = recurrence->kinds; kind < recurrence->kinds + recurrence->kind_count; kind++)
        for (size_t slot = 0; slot < (backwards ? kind->reads : kind->writes); slot++) {
            nd_id sum = ND_ZERO;
            for (size_t k = 0; k < kind->link_count; k++) {
                nd_link link = kind->links[k];
                if ((backwards ? link.read : link.write) != slot)
                    continue;
                nd_id x = backwards ? nd_write_column(graph, kind, link.write, id)
                                    : nd_read_column(graph, recurrence, kind, link.read, id);
                sum = nd_add(graph, sum, nd_times(graph, slopes[kind->first_link + k], x));
            }
            size_t offset = backwards ? nd_read_offset(kind, slot) : nd_write_offset(kind, slot);
            product = sum == ND_ZERO ? product : nd_place(graph, product, sum, offset, length);
        }
    if (!backwards || product == ND_ZERO)
        return backwards ? base : product;
    nd_operation scatter = {.op = &nd_scatter_op, .table = recurrence->sources};
    return nd_add(graph, base, nd_build(graph, scatter, &product, recurrence->states, 1));
}

/* dx = (I - L)⁻¹(db + dL x) */
static nd_id forward(nd_graph *graph, nd_id id, const nd_id tangents[])
{
    return solve_again(graph, id, false, add_product(graph, id, tangents[0], tangents + 1));
}

/* b̄ = (I - L')⁻¹x̄, L̄ = b̄ x' */
static void reverse(nd_graph *graph, nd_id id, nd_id bar, nd_id adjoints[])
{
    nd_node node = graph->nodes[id];
    const nd_recurrence *recurrence = node.operation.table->data;
    adjoints[0] = solve_again(graph, id, true, bar);
    nd_id read = node.operation.offset ? adjoints[0] : id, written = node.operation.offset ? id : adjoints[0];
    for (const nd_step_kind *kind = recurrence->kinds; kind < recurrence->kinds + recurrence->kind_count; kind++)
        for (size_t k = 0, operand = 1 + kind->first_link; k < kind->link_count; k++, operand++) {
            nd_id left = nd_write_column(graph, kind, kind->links[k].write, written);
            nd_id entries = nd_times(graph, left, nd_read_column(graph, recurrence, kind, kind->links[k].read, read));
            adjoints[operand] = nd_sum_to(graph, entries, kind->steps, 1, nd_operands(&node)[operand]);
        }
}

static double cost(const nd_call *call)
{
    const nd_recurrence *recurrence = call->operation->table->data;
    double links = 0;
    for (size_t k = 0; k < recurrence->kind_count; k++)
        links += (double)recurrence->kinds[k].link_count * (double)recurrence->kinds[k].steps;
    return COST_OF_A_LINK * links;
}

/* The state that a link of a step adds to, and the one that it takes. */
typedef struct {
    size_t to, from;
} flow;

static flow flow_of(const nd_recurrence *recurrence, const nd_step_kind *kind, size_t link, size_t step, bool backwards)
{
    const int32_t *sources = recurrence->sources->data;
    size_t written = nd_write_offset(kind, kind->links[link].write) + step;
    size_t read = (size_t)sources[nd_read_offset(kind, kind->links[link].read) + step];
    return backwards ? (flow){read, written} : (flow){written, read};
}

void nd_link_steps(nd_links *links, bool backwards)
{
    const nd_recurrence *recurrence = links->node->operation.table->data;
    size_t runs = recurrence->runs->bytes / sizeof(nd_step_run);
    for (size_t r = 0; r < runs; r++) {
        nd_step_run run = ((const nd_step_run *)recurrence->runs->data)[backwards ? runs - 1 - r : r];
        const nd_step_kind *kind = &recurrence->kinds[run.kind];
        for (int32_t s = 0; s < run.steps; s++)
            for (size_t k = 0; k < kind->link_count; k++) {
                int32_t step = run.first_step + (backwards ? run.steps - 1 - s : s);
                flow f = flow_of(recurrence, kind, k, (size_t)step, backwards);
                links->in_step(links, f.to, ND_OWN_ENTRIES, f.from, 1);
            }
    }
}

static void link(nd_links *links)
{
    const nd_recurrence *recurrence = links->node->operation.table->data;
    bool backwards = links->node->operation.offset;
    links->in_step(links, 0, 0, 0, recurrence->states);
    for (const nd_step_kind *kind = recurrence->kinds; kind < recurrence->kinds + recurrence->kind_count; kind++)
        for (size_t k = 0; k < kind->link_count; k++)
            for (size_t step = 0; step < kind->steps; step++)
                links->in_step(links, flow_of(recurrence, kind, k, step, backwards).to, (int)(1 + kind->first_link + k),
                               step, 1);
    nd_link_steps(links, backwards);
}

static const nd_op substitution_op = {
    .evaluate = evaluate, .forward = forward, .reverse = reverse, .sparsity = link, .cost = cost};

nd_id nd_substitute(nd_graph *graph, nd_buffer *table, bool backwards, nd_id *operands)
{
    const nd_recurrence *recurrence = table->data;
    if (operands[0] == ND_ZERO)
        return ND_ZERO;
    operands[0] = nd_expand(graph, operands[0], recurrence->states, 1);
    for (const nd_step_kind *kind = recurrence->kinds; kind < recurrence->kinds + recurrence->kind_count; kind++)
        for (size_t k = 0, operand = 1 + kind->first_link; k < kind->link_count; k++, operand++)
            operands[operand] = nd_expand(graph, operands[operand], kind->steps, 1);
    nd_operation operation = {
        .op = &substitution_op, .table = table, .offset = backwards, .operands = 1 + (int32_t)recurrence->links};
    return nd_make(graph, operation, operands, recurrence->states, 1);
}
