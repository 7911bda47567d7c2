#include "model/store.h"

#include <string.h>

#include "linalg/vector.h"

/* Recordings with one signature differ in their branches, and each must be run to see whether it serves. */
enum { MOST_ALIKE = 4 };
/* A failure costs about two fits, so these bring its share down to a fifth, and then ever lower. */
enum { SKIPS_AFTER_TWO_FAILURES = 10 };
/* The latest recording stays, whatever its size. */
static const size_t MOST_BYTES = (size_t)256 << 20;

static nd_recording *take_out(nd_store *store, size_t index)
{
    nd_recording *recording = store->kept[index];
    for (store->count--; index < store->count; index++)
        store->kept[index] = store->kept[index + 1];
    store->bytes -= recording->bytes;
    return recording;
}

static bool is_signed(const nd_recording *recording, nd_inputs inputs, const char *signature, size_t size)
{
    return recording->inputs == inputs && recording->signature_size == size &&
           memcmp(recording->signature, signature, size) == 0;
}

bool nd_store_has(const nd_store *store, nd_inputs inputs)
{
    for (size_t k = 0; k < store->count; k++)
        if (store->kept[k]->inputs == inputs)
            return true;
    return false;
}

void nd_store_note_failure(nd_store *store, nd_inputs failed, nd_inputs next)
{
    /* One failure may come of one odd data set, so it costs no skip. */
    size_t before = store->setbacks[failed].failures;
    store->setbacks[failed] = (nd_setbacks){before + 1, SKIPS_AFTER_TWO_FAILURES * before * before, next};
}

nd_inputs nd_store_choose(nd_store *store, nd_inputs inputs)
{
    for (; inputs < ND_NO_NUMBERS && store->setbacks[inputs].skips > 0; inputs = store->setbacks[inputs].next)
        store->setbacks[inputs].skips--;
    return inputs;
}

nd_recording *nd_store_take(nd_store *store, nd_inputs inputs, const nd_data *data, const double *theta)
{
    for (size_t k = store->count; k-- > 0;) {
        nd_recording *recording = store->kept[k];
        nd_replay *replay = &recording->replay;
        if (!is_signed(recording, inputs, data->signature, data->signature_size) || !nd_data_feed(data, replay) ||
            !nd_replay_applies(replay, theta))
            continue;
        nd_replay_rewind(replay);
        nd_copy(nd_size_of(&replay->graph, replay->point), theta, recording->at);
        nd_copy(nd_size_of(&replay->graph, replay->point), theta, recording->served_at);
        recording->is_reused = true;
        recording->is_checked_far_off = false;
        return take_out(store, k);
    }
    return NULL;
}

void nd_store_keep(nd_store *store, nd_recording *recording)
{
    if (store->closed || recording->replay.graph.failed) {
        nd_recording_free(recording);
        return;
    }
    if (recording->inputs < ND_NO_NUMBERS)
        store->setbacks[recording->inputs] = (nd_setbacks){0};
    size_t alike = 1;
    for (size_t k = store->count; k-- > 0;)
        if (is_signed(store->kept[k], recording->inputs, recording->signature, recording->signature_size) &&
            ++alike > MOST_ALIKE)
            nd_recording_free(take_out(store, k));
    recording->bytes = recording->signature_size + nd_replay_bytes(&recording->replay);
    while (store->count == ND_MOST_KEPT || (store->count > 0 && store->bytes + recording->bytes > MOST_BYTES))
        nd_recording_free(take_out(store, 0));
    store->kept[store->count++] = recording;
    store->bytes += recording->bytes;
}

void nd_store_close(nd_store *store)
{
    while (store->count > 0)
        nd_recording_free(take_out(store, store->count - 1));
    store->closed = true;
}
