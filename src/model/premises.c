#include "model/premises.h"

static bool entry_varies(const nd_recording *recording, const nd_tape_entry *entry)
{
    if (entry->code == ND_ELEMENT)
        return nd_varies(&recording->replay.graph, entry->in[0]);
    for (int k = 0; entry->code != ND_MOVED && k < 3; k++)
        if (entry->in[k] > 0 && recording->varies[entry->in[k]])
            return true;
    return false;
}

/* The tape is read only when asked, so that recording without such questions costs nothing more. */
bool nd_ref_varies(nd_recording *recording, nd_ref ref)
{
    ref = nd_tape_current(&recording->tape, ref);
    if (ref < 0)
        return false;
    size_t needed = (size_t)ref + 1;
    if (recording->replay.graph.input_count <= ND_DATA_INPUT ||
        !nd_reserve(&recording->varies, &recording->varies_capacity, needed, sizeof(bool)))
        return true;
    while (recording->varies_known + 1 < needed) {
        size_t next = ++recording->varies_known;
        recording->varies[next] = entry_varies(recording, &recording->tape.entries[next]);
    }
    return recording->varies[ref];
}

void nd_assume_number(nd_recording *recording, nd_ref ref, double value)
{
    nd_tape *tape = &recording->tape;
    nd_ref broken = nd_tape_map(tape, ND_NOT_EQUAL, (nd_ref[3]){ref, nd_tape_constant(tape, value)});
    nd_ref before = recording->broken_numbers;
    recording->broken_numbers = before ? nd_tape_map(tape, ND_ADD, (nd_ref[3]){before, broken}) : broken;
}

void nd_assume_array(nd_recording *recording, nd_id node, nd_buffer *values)
{
    nd_replay *replay = &recording->replay;
    nd_graph *graph = &replay->graph;
    nd_shape shape = nd_shape_of(graph, node);
    nd_id broken = nd_map(graph, ND_NOT_EQUAL, node, nd_constant(graph, values, shape.rows, shape.columns), ND_ZERO);
    replay->premises = nd_add(graph, replay->premises, nd_total(graph, broken));
}
