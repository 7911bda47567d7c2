/* From tape to graph. The terms of a long sum, or the entries of a list, are grouped by pattern. A large group is
 * lowered from the top down as columns: one operation for the whole group, whose operands are groups again, until
 * they are constants, elements, or one value that all share. Whatever is left stays scalar. */
#include <stdlib.h>

#include "base/scratch.h"
#include "linalg/vector.h"
#include "trace/tape.h"

struct nd_rolled {
    uint64_t key; /* 0 where empty */
    nd_id node;
};

/* A term of a sum. */
typedef struct {
    nd_ref ref;
    int32_t sign;
} nd_addend;

static nd_id roll(nd_tape *tape, const nd_ref *refs, size_t count);

/* The refs of a list or sum, reordered so that equal keys stand together, in their first order. */
typedef struct {
    nd_ref *refs;
    int32_t *origin; /* where each stood */
    size_t *end;     /* of each group */
    size_t groups;
} grouping;

static uint64_t key_of(const nd_tape *tape, nd_addend term)
{
    return (term.ref < 0 ? 1 : (uint64_t)tape->entries[term.ref].pattern + 2) * 2 + (term.sign < 0);
}

static bool group(nd_tape *tape, const nd_addend *terms, size_t count, grouping *g)
{
    size_t size = 4;
    while (size < 2 * count)
        size *= 2;
    struct nd_rolled *table = nd_graph_allocate(tape->graph, size, sizeof *table);
    int32_t *group_of = nd_graph_allocate(tape->graph, count, sizeof *group_of);
    *g = (grouping){.refs = nd_graph_allocate(tape->graph, count, sizeof *g->refs),
                    .origin = nd_graph_allocate(tape->graph, count, sizeof *g->origin),
                    .end = nd_graph_allocate(tape->graph, count + 1, sizeof *g->end)};
    bool ready = table && group_of && g->refs && g->origin && g->end;
    for (size_t i = 0; ready && i < count; i++) {
        uint64_t key = key_of(tape, terms[i]);
        size_t at = nd_mix(key) & (size - 1);
        while (table[at].key != 0 && table[at].key != key)
            at = (at + 1) & (size - 1);
        if (table[at].key == 0)
            table[at] = (struct nd_rolled){key, (nd_id)g->groups++};
        group_of[i] = table[at].node;
        g->end[group_of[i] + 1]++;
    }
    for (size_t k = 0; k < g->groups; k++)
        g->end[k + 1] += g->end[k];
    for (size_t i = 0; ready && i < count; i++) {
        size_t at = g->end[group_of[i]]++;
        g->refs[at] = terms[i].ref;
        g->origin[at] = (int32_t)i;
    }
    free(table);
    free(group_of);
    return ready;
}

static void free_grouping(grouping *g)
{
    free(g->refs);
    free(g->origin);
    free(g->end);
}

static nd_id lower_sum(nd_tape *tape, const nd_addend *terms, size_t count)
{
    nd_graph *graph = tape->graph;
    nd_id sum = ND_ZERO;
    grouping g;
    group(tape, terms, count, &g);
    tape->regrouped += count;
    for (size_t k = 0, first = 0; k < g.groups; first = g.end[k++]) {
        size_t size = g.end[k] - first;
        int code = terms[g.origin[first]].sign < 0 ? ND_SUB : ND_ADD;
        if (size >= ND_LEAST_GROUP)
            sum =
                nd_map(graph, code, sum, nd_sum_to(graph, roll(tape, g.refs + first, size), size, 1, ND_ONE), ND_ZERO);
        for (size_t i = first; size < ND_LEAST_GROUP && i < g.end[k]; i++)
            sum = nd_map(graph, code, sum, nd_lower(tape, g.refs[i]), ND_ZERO);
    }
    free_grouping(&g);
    return sum;
}

static unsigned addends_of(const nd_tape *tape, nd_ref ref)
{
    return ref > 0 ? tape->entries[ref].addends : 0;
}

/* Walks back along s = s + term for as long as nothing else reads the partial sums. */
static nd_id lower_chain(nd_tape *tape, nd_ref ref)
{
    nd_addend *terms = NULL, rest = {ref, 1};
    size_t count = 0, capacity = 0;
    do {
        if (!nd_reserve(&terms, &capacity, count + 2, sizeof *terms)) {
            free(terms);
            tape->graph->failed = true;
            return ND_ZERO;
        }
        const nd_tape_entry *entry = &tape->entries[rest.ref];
        nd_addend left = {entry->in[0], rest.sign};
        nd_addend right = {entry->in[1], entry->code == ND_SUB ? -rest.sign : rest.sign};
        bool leftward = addends_of(tape, left.ref) >= addends_of(tape, right.ref);
        terms[count++] = leftward ? right : left;
        rest = leftward ? left : right;
    } while (addends_of(tape, rest.ref) > 0 && tape->entries[rest.ref].uses < 2 && tape->entries[rest.ref].node < 0);
    terms[count++] = rest;
    for (size_t i = 0; i < count / 2; i++) {
        nd_addend last = terms[count - 1 - i];
        terms[count - 1 - i] = terms[i];
        terms[i] = last;
    }
    tape->depth += 4;
    nd_id sum = lower_sum(tape, terms, count);
    tape->depth -= 4;
    free(terms);
    return sum;
}

static bool ends_long_chain(const nd_tape *tape, const nd_tape_entry *entry)
{
    if (entry->addends < ND_LEAST_GROUP || tape->depth > ND_DEEPEST_ROLL)
        return false;
    nd_ref before = entry->in[addends_of(tape, entry->in[0]) < addends_of(tape, entry->in[1])];
    return tape->entries[before].uses < 2 && tape->entries[before].node < 0;
}

static nd_id lowered(nd_tape *tape, nd_ref ref)
{
    return ref > 0 ? tape->entries[ref].node : ref < 0 ? nd_number(tape->graph, tape->constants[-ref]) : ND_ZERO;
}

/* Lowers the entry if it can, and otherwise returns an operand that must come first. */
static nd_ref try_entry(nd_tape *tape, nd_ref ref)
{
    nd_tape_entry *entry = &tape->entries[ref];
    if (entry->code == ND_ELEMENT) {
        entry->node = nd_slice(tape->graph, entry->in[0], (size_t)entry->in[1], 1, 1);
        return 0;
    }
    if (ends_long_chain(tape, entry)) {
        entry->node = lower_chain(tape, ref);
        return 0;
    }
    for (int k = 0; k < 3; k++)
        if (entry->in[k] > 0 && tape->entries[entry->in[k]].node < 0)
            return entry->in[k];
    nd_id a = lowered(tape, entry->in[0]), b = lowered(tape, entry->in[1]);
    entry->node = nd_map(tape->graph, entry->code, a, b, lowered(tape, entry->in[2]));
    return 0;
}

/* With a stack of its own, since a recursion such as GARCH is as deep as its data are long. */
nd_id nd_lower(nd_tape *tape, nd_ref ref)
{
    nd_ref *waiting = NULL;
    size_t count = 0, capacity = 0;
    for (nd_ref next = ref; next > 0 && !tape->graph->failed;) {
        nd_ref operand = tape->entries[next].node < 0 ? try_entry(tape, next) : 0;
        if (operand == 0) {
            next = count > 0 ? waiting[--count] : 0;
        } else if (nd_reserve(&waiting, &capacity, count + 1, sizeof next)) {
            waiting[count++] = next;
            next = operand;
        } else {
            tape->graph->failed = true;
        }
    }
    free(waiting);
    return tape->graph->failed ? ND_ZERO : lowered(tape, ref);
}

static nd_id stack(nd_tape *tape, nd_id base, const nd_ref *refs, size_t count, size_t offset, size_t rows)
{
    for (size_t i = 0; i < count; i++)
        base = nd_place(tape->graph, base, nd_lower(tape, refs[i]), offset + i, rows);
    return base;
}

/* Takes over the table. */
static nd_id gather(nd_graph *graph, nd_id source, nd_buffer *table)
{
    nd_id node = nd_pick(graph, source, table);
    nd_buffer_release(table);
    return node;
}

static nd_id roll_constants(nd_tape *tape, const nd_ref *refs, size_t count)
{
    nd_buffer *column = nd_graph_table(tape->graph, count * sizeof(double));
    if (!column)
        return ND_ZERO;
    double *values = column->data;
    bool same = true;
    for (size_t i = 0; i < count; i++) {
        values[i] = tape->constants[-refs[i]];
        same &= values[i] == values[0];
    }
    nd_id node = nd_constant(tape->graph, column, same ? 1 : count, 1);
    nd_buffer_release(column);
    return node;
}

/* `operands` holds the lists of first, second and third operands. */
static nd_id roll_entries(nd_tape *tape, int code, const nd_ref *operands, size_t count)
{
    if (code == ND_ELEMENT) {
        nd_buffer *table = nd_graph_table(tape->graph, count * sizeof(int32_t));
        if (!table)
            return ND_ZERO;
        memcpy(table->data, operands + count, table->bytes);
        return gather(tape->graph, operands[0], table);
    }
    nd_id in[3] = {ND_ZERO, ND_ZERO, ND_ZERO};
    tape->depth++;
    for (int k = 0; k < nd_elementwise_table[code].operands; k++)
        in[k] = roll(tape, operands + (size_t)k * count, count);
    tape->depth--;
    return nd_map(tape->graph, code, in[0], in[1], in[2]);
}

static nd_id roll_new(nd_tape *tape, const nd_ref *refs, size_t count)
{
    bool constants = true, entries = true;
    for (size_t i = 0; i < count; i++) {
        constants &= refs[i] < 0;
        entries &= refs[i] > 0;
    }
    if (constants)
        return roll_constants(tape, refs, count);
    /* Overlapping lists, as in a stencil, repeat work; and sums longer than the list are better rolled alone. */
    tape->rolled_entries += count;
    if (!entries || tape->depth > ND_DEEPEST_ROLL || tape->rolled_entries > 8 * tape->count ||
        (tape->entries[refs[0]].addends > count && tape->entries[refs[0]].addends > 4 * ND_LEAST_GROUP))
        return stack(tape, ND_ZERO, refs, count, 0, count);

    const nd_tape_entry *first = &tape->entries[refs[0]];
    size_t width = first->code == ND_ELEMENT ? 2 : (size_t)nd_elementwise_table[first->code].operands;
    nd_ref *operands = nd_graph_allocate(tape->graph, width * count, sizeof *operands);
    if (!operands)
        return ND_ZERO;
    bool alike = true;
    for (size_t i = 0; i < count; i++) {
        const nd_tape_entry *entry = &tape->entries[refs[i]];
        alike &= entry->code == first->code && (first->code != ND_ELEMENT || entry->in[0] == first->in[0]);
        for (size_t k = 0; k < width; k++)
            operands[k * count + i] = entry->in[k];
    }
    nd_id node = alike ? roll_entries(tape, first->code, operands, count) : stack(tape, ND_ZERO, refs, count, 0, count);
    free(operands);
    return node;
}

static struct nd_rolled *find_rolled(const nd_tape *tape, uint64_t key)
{
    size_t at = nd_mix(key) & (tape->rolled_size - 1);
    while (tape->rolled[at].key != 0 && tape->rolled[at].key != key)
        at = (at + 1) & (tape->rolled_size - 1);
    return &tape->rolled[at];
}

static void remember(nd_tape *tape, uint64_t key, nd_id node)
{
    if (2 * tape->rolled_count >= tape->rolled_size) {
        size_t old_size = tape->rolled_size, size = old_size ? 4 * old_size : 64;
        struct nd_rolled *old = tape->rolled, *grown = nd_graph_allocate(tape->graph, size, sizeof *grown);
        if (!grown)
            return;
        tape->rolled = grown;
        tape->rolled_size = size;
        for (size_t i = 0; i < old_size; i++)
            if (old[i].key != 0)
                *find_rolled(tape, old[i].key) = old[i];
        free(old);
    }
    *find_rolled(tape, key) = (struct nd_rolled){key, node};
    tape->rolled_count++;
}

static bool are_same(const nd_ref *refs, size_t count)
{
    return memcmp(refs, refs + 1, (count - 1) * sizeof *refs) == 0;
}

/* A column of the refs, or one number where they are all the same. */
static nd_id roll(nd_tape *tape, const nd_ref *refs, size_t count)
{
    if (are_same(refs, count) || tape->graph->failed)
        return nd_lower(tape, refs[0]);
    uint64_t key = count;
    for (size_t i = 0; i < count; i++)
        key += nd_mix((uint64_t)i << 32 | (uint32_t)refs[i]);
    key |= 1;
    if (tape->rolled && find_rolled(tape, key)->key == key)
        return find_rolled(tape, key)->node;
    nd_id node = roll_new(tape, refs, count);
    remember(tape, key, node);
    return node;
}

/* The groups one after another, then gathered back into the list's order. */
static nd_id lower_groups(nd_tape *tape, const grouping *g, size_t count)
{
    nd_graph *graph = tape->graph;
    nd_id sorted = ND_ZERO;
    for (size_t k = 0, first = 0; k < g->groups; first = g->end[k++]) {
        size_t size = g->end[k] - first;
        if (size < ND_LEAST_GROUP)
            sorted = stack(tape, sorted, g->refs + first, size, first, count);
        else
            sorted =
                nd_place(graph, sorted, nd_expand(graph, roll(tape, g->refs + first, size), size, 1), first, count);
    }
    nd_buffer *table = nd_graph_table(tape->graph, count * sizeof(int32_t));
    if (!table)
        return ND_ZERO;
    for (size_t i = 0; i < count; i++)
        ((int32_t *)table->data)[g->origin[i]] = (int32_t)i;
    return gather(graph, sorted, table);
}

nd_id nd_lower_list(nd_tape *tape, const nd_ref *refs, size_t count)
{
    if (count < ND_LEAST_GROUP || tape->graph->failed)
        return nd_expand(tape->graph, stack(tape, ND_ZERO, refs, count, 0, count), count, 1);
    nd_addend *terms = nd_graph_allocate(tape->graph, count, sizeof *terms);
    if (!terms)
        return ND_ZERO;
    for (size_t i = 0; i < count; i++) {
        terms[i] = (nd_addend){refs[i], 1};
        if (refs[i] > 0)
            tape->entries[refs[i]].uses = 2;
    }
    grouping g;
    nd_id column = group(tape, terms, count, &g) ? lower_groups(tape, &g, count) : ND_ZERO;
    free_grouping(&g);
    free(terms);
    return column;
}

nd_id nd_lower_rows(nd_tape *tape, const nd_ref *refs, size_t count)
{
    if (are_same(refs, count))
        return nd_lower(tape, refs[0]);
    uint64_t key = key_of(tape, (nd_addend){refs[0], 1});
    for (size_t i = 1; i < count; i++)
        if (key_of(tape, (nd_addend){refs[i], 1}) != key)
            return nd_lower_list(tape, refs, count);
    return roll(tape, refs, count);
}

nd_id nd_lower_guards(nd_tape *tape)
{
    nd_addend *terms = tape->guard_count > 0 ? nd_graph_allocate(tape->graph, tape->guard_count, sizeof *terms) : NULL;
    if (!terms)
        return ND_ZERO;
    double held = 0;
    for (size_t i = 0; i < tape->guard_count; i++) {
        terms[i] = (nd_addend){tape->guards[i].comparison, tape->guards[i].held ? 1 : -1};
        held += tape->guards[i].held;
    }
    nd_id balance = lower_sum(tape, terms, tape->guard_count);
    free(terms);
    return nd_map(tape->graph, ND_SUB, balance, nd_number(tape->graph, held), ND_ZERO);
}
