#include "trace/tape.h"

#include <stdlib.h>

#include "base/scratch.h"

/* Comparisons in a chain may share a line, so the lowest bits of a site count them. */
enum { SITE_BITS_FOR_CHAINS = 3, LONGEST_CHAIN = (1 << SITE_BITS_FOR_CHAINS) - 1 };

void nd_tape_init(nd_tape *tape, nd_graph *graph)
{
    *tape = (nd_tape){.graph = graph, .count = 1, .surveyed = 1, .constant_count = 1};
}

void nd_tape_free(nd_tape *tape)
{
    free(tape->entries);
    free(tape->constants);
    free(tape->guards);
    free(tape->rolled);
    nd_scratch_free(&tape->scratch);
    nd_tape_init(tape, tape->graph);
}

static inline bool make_room(nd_tape *tape, void *items, size_t *capacity, size_t count, size_t size)
{
    if (count >= *capacity && (count >= ND_MOST_TAPE_ENTRIES || !nd_reserve(items, capacity, count + 1, size)))
        tape->graph->failed = true;
    return !tape->graph->failed;
}

nd_ref nd_tape_constant(nd_tape *tape, double number)
{
    if (!make_room(tape, &tape->constants, &tape->constant_capacity, tape->constant_count, sizeof number))
        return 0;
    tape->constants[tape->constant_count] = number;
    return -(nd_ref)tape->constant_count++;
}

/* Sets the pattern and the addends, from the operands'. */
static inline void describe(const nd_tape *tape, nd_tape_entry *entry)
{
    uint64_t pattern = entry->code;
    unsigned addends = 0;
    if (entry->code == ND_ELEMENT)
        pattern += (uint64_t)entry->in[0] << 8;
    for (int k = 0; entry->code < ND_ELEMENT && k < 3 && entry->in[k] != 0; k++) {
        pattern *= 0x9E3779B97F4A7C15U;
        if (entry->in[k] < 0)
            continue;
        const nd_tape_entry *operand = &tape->entries[entry->in[k]];
        pattern += operand->pattern;
        addends = operand->addends > addends ? operand->addends : addends;
    }
    entry->addends = entry->code == ND_ADD || entry->code == ND_SUB ? (uint16_t)(addends + (addends < UINT16_MAX)) : 0;
    entry->pattern = (uint32_t)(pattern * 0xBF58476D1CE4E5B9U >> 32);
}

static inline nd_ref append(nd_tape *tape, int code, nd_ref a, nd_ref b, nd_ref c)
{
    if (!make_room(tape, &tape->entries, &tape->capacity, tape->count, sizeof *tape->entries))
        return 0;
    nd_tape_entry *entry = &tape->entries[tape->count];
    *entry = (nd_tape_entry){.in = {a, b, c}, .code = (uint8_t)code, .node = ND_NONE};
    describe(tape, entry);
    return (nd_ref)tape->count++;
}

nd_ref nd_tape_current(nd_tape *tape, nd_ref ref)
{
    while (ref > 0 && tape->entries[ref].code == ND_MOVED) {
        tape->lost_arm |= tape->entries[ref].in[0] == 0;
        ref = tape->lost_arm ? nd_tape_constant(tape, 0) : tape->entries[ref].in[0];
    }
    return ref;
}

static inline nd_ref use(nd_tape *tape, nd_ref ref)
{
    if (ref > 0 && tape->entries[ref].code == ND_MOVED)
        ref = nd_tape_current(tape, ref);
    if (ref > 0)
        tape->entries[ref].uses += tape->entries[ref].uses < UINT8_MAX;
    return ref;
}

nd_ref nd_tape_map(nd_tape *tape, int code, const nd_ref in[3])
{
    nd_ref a = use(tape, in[0]), b = use(tape, in[1]), c = use(tape, in[2]);
    return append(tape, code, a, b, c);
}

nd_ref nd_tape_element(nd_tape *tape, nd_id node, size_t index)
{
    return append(tape, ND_ELEMENT, node, (nd_ref)index, 0);
}

void nd_tape_make_element(nd_tape *tape, nd_ref ref, nd_id node, size_t index)
{
    nd_tape_entry *entry = &tape->entries[ref];
    *entry = (nd_tape_entry){.in = {node, (nd_ref)index}, .code = ND_ELEMENT, .uses = entry->uses, .node = entry->node};
}

void nd_tape_repattern(nd_tape *tape, nd_ref first)
{
    for (size_t ref = (size_t)first; ref < tape->count; ref++)
        describe(tape, &tape->entries[ref]);
}

/* Whether a comparison tests the same new value as the one just before it, as in a < r and r < b. */
static bool continues_chain(const nd_tape *tape, const nd_guard *last, nd_ref a, nd_ref b)
{
    const nd_ref *in = tape->entries[last->comparison].in;
    nd_ref newest = a > b ? a : b;
    /* The second limit of a clamp may have been negated just now, as in `e > c ... elseif e < -c`. */
    bool negated = newest == last->comparison + 1 && tape->entries[newest].code == ND_NEG;
    newest = negated ? a + b - newest : newest;
    return (size_t)last->comparison + 1 + negated == tape->count && (newest == in[0] || newest == in[1]) &&
           last->comparison - newest <= LONGEST_CHAIN;
}

void nd_tape_guard(nd_tape *tape, int code, nd_ref a, nd_ref b, bool outcome, uint32_t site)
{
    site = site << SITE_BITS_FOR_CHAINS;
    const nd_guard *last = tape->guard_count > tape->settled_guards ? &tape->guards[tape->guard_count - 1] : NULL;
    if (last && last->site >> SITE_BITS_FOR_CHAINS == site >> SITE_BITS_FOR_CHAINS && continues_chain(tape, last, a, b))
        site = last->site + 1;
    nd_ref comparison = nd_tape_map(tape, code, (nd_ref[3]){a, b});
    if (make_room(tape, &tape->guards, &tape->guard_capacity, tape->guard_count, sizeof *tape->guards))
        tape->guards[tape->guard_count++] = (nd_guard){comparison, site, outcome};
}
