#include "trace/tape.h"

#include <stdlib.h>

#include "base/scratch.h"

void nd_tape_init(nd_tape *tape, nd_graph *graph)
{
    *tape = (nd_tape){.graph = graph, .count = 1, .constant_count = 1};
}

void nd_tape_free(nd_tape *tape)
{
    free(tape->entries);
    free(tape->constants);
    free(tape->guards);
    free(tape->rolled);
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

nd_ref nd_tape_map(nd_tape *tape, int code, const nd_ref in[3])
{
    if (!make_room(tape, &tape->entries, &tape->capacity, tape->count, sizeof *tape->entries))
        return 0;
    uint64_t pattern = (uint64_t)code + 1;
    unsigned addends = 0;
    for (int k = 0; k < 3 && in[k] != 0; k++) {
        pattern *= 0x9E3779B97F4A7C15U;
        if (in[k] < 0)
            continue;
        nd_tape_entry *operand = &tape->entries[in[k]];
        pattern += operand->pattern;
        operand->uses += operand->uses < 2;
        addends = operand->addends > addends ? operand->addends : addends;
    }
    tape->entries[tape->count] = (nd_tape_entry){
        .in = {in[0], in[1], in[2]},
        .code = (uint8_t)code,
        .addends = code == ND_ADD || code == ND_SUB ? (uint16_t)(addends + (addends < UINT16_MAX)) : 0,
        .pattern = (uint32_t)(pattern * 0xBF58476D1CE4E5B9U >> 32),
        .node = -1,
    };
    return (nd_ref)tape->count++;
}

nd_ref nd_tape_element(nd_tape *tape, nd_id node, size_t index)
{
    if (!make_room(tape, &tape->entries, &tape->capacity, tape->count, sizeof *tape->entries))
        return 0;
    tape->entries[tape->count] =
        (nd_tape_entry){.in = {node, (nd_ref)index}, .code = ND_ELEMENT, .pattern = 0x51ED270BU, .node = -1};
    return (nd_ref)tape->count++;
}

void nd_tape_guard(nd_tape *tape, int code, nd_ref a, nd_ref b, bool outcome)
{
    nd_ref comparison = nd_tape_map(tape, code, (nd_ref[3]){a, b});
    if (make_room(tape, &tape->guards, &tape->guard_capacity, tape->guard_count, sizeof *tape->guards))
        tape->guards[tape->guard_count++] = (nd_addend){comparison, outcome ? 1 : -1};
}
