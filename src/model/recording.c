#include "model/recording.h"

#include <stdlib.h>

#include "linalg/vector.h"

nd_recording *nd_recording_new(size_t parameters, const double *at)
{
    nd_recording *recording = calloc(1, sizeof *recording);
    if (!recording)
        return NULL;
    nd_tape_init(&recording->tape, &recording->replay.graph);
    recording->at = calloc(2 * parameters + 1, sizeof *at);
    if (!recording->at || !nd_replay_init(&recording->replay, parameters)) {
        nd_recording_free(recording);
        return NULL;
    }
    recording->served_at = recording->at + parameters;
    nd_copy(parameters, at, recording->at);
    nd_copy(parameters, at, recording->served_at);
    return recording;
}

char *nd_recording_new_place(nd_recording *recording)
{
    const nd_tape *tape = &recording->tape;
    if (tape->guard_count == 0 || recording->place_count == ND_MOST_PLACES)
        return NULL;
    uint32_t site = tape->guards[tape->guard_count - 1].site;
    for (size_t k = 0; k < recording->place_count; k++)
        if (recording->places[k].site == site)
            return NULL;
    recording->places[recording->place_count].site = site;
    return recording->places[recording->place_count++].text;
}

static void lead_with_busiest_place(nd_recording *recording)
{
    for (size_t k = 0, most = 0; k < recording->place_count; k++) {
        size_t guards = 0;
        for (size_t g = 0; g < recording->tape.guard_count; g++)
            guards += recording->tape.guards[g].site == recording->places[k].site;
        if (guards > most) {
            most = guards;
            recording->places[0] = recording->places[k];
        }
    }
}

void nd_recording_finish(nd_recording *recording, nd_id output, nd_output_kind kind)
{
    nd_replay *replay = &recording->replay;
    nd_ref broken = nd_tape_current(&recording->tape, recording->broken_numbers);
    if (broken)
        replay->premises = nd_add(&replay->graph, replay->premises, nd_lower(&recording->tape, broken));
    nd_replay_start(replay, output, nd_lower_guards(&recording->tape), kind);
    lead_with_busiest_place(recording);
    recording->guard_count = recording->tape.guard_count;
    recording->tape_length = recording->tape.count;
    recording->regrouped = recording->tape.regrouped;
    recording->merged = recording->tape.merged;
    recording->lost_arm = recording->tape.lost_arm;
    nd_tape_free(&recording->tape);
    free(recording->varies);
    recording->varies = NULL;
}

void nd_recording_free(nd_recording *recording)
{
    if (!recording)
        return;
    nd_tape_free(&recording->tape);
    nd_replay_free(&recording->replay);
    free(recording->varies);
    free(recording->signature);
    free(recording->at);
    free(recording);
}
