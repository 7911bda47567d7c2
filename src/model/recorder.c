/* How a model comes by its recording, from its source or its store, and what becomes of the last one. */
#include <stdio.h>
#include <stdlib.h>

#include "linalg/vector.h"
#include "model/model.h"
#include "model/twins.h"

enum { MOST_GRAPH_NODES = 1 << 23 };
/* No Lua operation is as quick as this, so a plain call's time bounds the length of an honest recording. */
static const double MOST_OPERATIONS_PER_SECOND = 2e9;
enum { OPERATIONS_ALWAYS_ALLOWED = 1 << 19 };
/* Nor does it take longer than this, in seconds and in plain calls. */
static const double SECONDS_ALWAYS_ALLOWED = 1, MOST_PLAIN_CALLS = 1000;
/* Relative: above the rounding of a minibatch's sum. A false alarm costs only time. */
static const double SAME_VALUE = 1e-11;
/* Before it is clear whether recordings are reused: there is one for each size of batch, and some for branches. */
enum { FREE_BATCHES = 8 };

/* What merging makes of a loop depends on which rows took which arm. A solve that took such a recording over, or one
 * made in its stead, could differ in its last bits from a solve on its own. */
static bool is_fit_to_keep(const nd_model *model)
{
    const nd_recording *recording = model->recording;
    return model->store && recording && recording->is_checked && recording->signature &&
           (model->store->kind != ND_OF_FUNCTION || !(recording->merged || model->keeps_guards));
}

static void discard_recording(nd_model *model)
{
    nd_smoothing_free(&model->smoothing);
    if (is_fit_to_keep(model))
        nd_store_keep(model->store, model->recording);
    else
        nd_recording_free(model->recording);
    model->recording = NULL;
}

void nd_model_free(nd_model *model)
{
    discard_recording(model);
    nd_data_free(&model->data);
    nd_scratch_free(&model->scratch);
}

void nd_forget_recordings(nd_model *model)
{
    discard_recording(model);
    model->store = NULL;
    model->automatic = false;
}

void nd_note_reason(nd_model *model, const char *reason)
{
    snprintf(model->reason, sizeof model->reason, "%s", reason);
}

void nd_allow_recording(nd_model *model)
{
    if (!model->automatic)
        model->recordings = 0;
    model->automatic = true;
}

void nd_give_up_recording(nd_model *model, const char *reason)
{
    nd_note_reason(model, reason);
    discard_recording(model);
    model->automatic = false;
}

/* A recorded number never equals a plain one, so a loop that waits for `term == 0` would run until the tape is full. */
static size_t most_operations(const nd_model *model)
{
    if (model->has_succeeded || model->first_call == 0)
        return SIZE_MAX;
    return OPERATIONS_ALWAYS_ALLOWED + (size_t)(MOST_OPERATIONS_PER_SECOND * model->first_call);
}

/* Whether the store finds recordings by their data, before the function has run. */
static bool shares_by_data(const nd_model *model)
{
    return model->store && model->store->kind != ND_OF_TWINS;
}

static bool describe(nd_model *model, nd_inputs inputs)
{
    nd_data_clear(&model->data);
    return model->source.describe(model->source.context, inputs, &model->data) && !model->data.failed;
}

/* After a failure with the data as they were last described. False where they cannot be its cause. */
static bool take_fewer_inputs(nd_model *model, nd_inputs failed)
{
    const nd_data *data = &model->data;
    if (!shares_by_data(model) || failed == ND_NO_NUMBERS || !data->is_altered)
        return false;
    if (model->store->kind == ND_OF_OWN_DATA)
        model->store = NULL;
    model->inputs = data->withholds_text     ? ND_ALL_NUMBERS
                    : data->has_whole_inputs ? ND_FRACTIONAL_NUMBERS
                                             : ND_NO_NUMBERS;
    if (model->store)
        nd_store_note_failure(model->store, failed, model->inputs);
    model->keeps_guards = false;
    return true;
}

/* Gives a new recording its data, and the signature by which the store will find it. False when memory runs out. */
static bool sign(nd_model *model, nd_recording *recording)
{
    nd_data *data = &model->data;
    if (!shares_by_data(model)) {
        if (!model->store || !nd_describe_graph(recording, data))
            return true;
        if (data->failed)
            return false;
        recording->inputs = ND_NO_NUMBERS;
        nd_adopt_twin(recording, model->store, data);
    }
    recording->signature = malloc(data->signature_size);
    recording->signature_size = data->signature_size;
    if (recording->signature)
        memcpy(recording->signature, data->signature, data->signature_size);
    return recording->signature && nd_data_feed(data, &recording->replay);
}

/* Runs the function into an empty recording. Returns why that cannot be used, or NULL. */
static const char *fill(nd_model *model, nd_recording *recording, const nd_data *data)
{
    static const char TOO_LARGE[] = "the function does too many operations on single numbers to record; use arrays";
    if (!recording)
        return TOO_LARGE;
    recording->operations_left = most_operations(model);
    recording->seconds = SECONDS_ALWAYS_ALLOWED + MOST_PLAIN_CALLS * model->first_call;
    recording->tape.may_merge = !model->keeps_guards;
    bool done = model->source.record(model->source.context, recording, data);
    if (recording->replay.graph.failed || recording->replay.graph.count > MOST_GRAPH_NODES)
        return TOO_LARGE;
    return done ? NULL : recording->abandoned;
}

static bool record_afresh(nd_model *model, const double *theta)
{
    model->recordings++;
    while (!model->recording && model->automatic) {
        if (shares_by_data(model) && model->recordings == 1)
            model->inputs = nd_store_choose(model->store, model->inputs);
        if (shares_by_data(model) && !describe(model, model->inputs))
            model->store = NULL;
        nd_recording *recording = nd_recording_new(model->parameters, theta);
        bool is_altered = shares_by_data(model) && model->inputs != ND_NO_NUMBERS && model->data.is_altered;
        if (recording)
            recording->inputs = model->inputs;
        const char *fault = fill(model, recording, is_altered ? &model->data : NULL);
        if (!fault && !sign(model, recording))
            fault = "there is not enough memory to record it";
        if (!fault && recording && recording->lost_arm)
            model->keeps_guards = true;
        else if (!fault)
            model->recording = recording;
        else if (!take_fewer_inputs(model, model->inputs))
            nd_give_up_recording(model, fault);
        if (!model->recording)
            nd_recording_free(recording);
    }
    model->has_succeeded |= model->automatic;
    return model->automatic;
}

bool nd_reuse_recording(nd_model *model, const double *theta)
{
    for (nd_inputs inputs = model->inputs; shares_by_data(model) && !model->recording && inputs <= ND_NO_NUMBERS;
         inputs++)
        if (nd_store_has(model->store, inputs) && describe(model, inputs))
            model->recording = nd_store_take(model->store, inputs, &model->data, theta);
    if (!model->recording)
        return false;
    model->recordings++;
    return model->has_succeeded = true;
}

bool nd_reject_recording(nd_model *model)
{
    nd_recording *recording = model->recording;
    if (!recording)
        return false;
    recording->is_checked = false;
    model->keeps_guards |= recording->merged && !recording->is_reused;
    bool has_other = recording->is_reused || recording->merged || take_fewer_inputs(model, recording->inputs);
    discard_recording(model);
    model->recordings--;
    return has_other;
}

static bool gives_plain_value(nd_model *model, const double *theta)
{
    double plain = NAN, replayed = NAN;
    nd_replay_evaluate(nd_replay_of(model), theta, true, &(nd_request){.value = &replayed});
    model->source.call(model->source.context, theta, &(nd_request){.value = &plain});
    return fabs(plain - replayed) <= SAME_VALUE * fabs(plain);
}

/* The rows of a minibatch are inputs, for as long as a plain call confirms each batch and recordings are reused. */
static bool follow_batch(nd_model *model, const double *theta)
{
    model->batches++;
    if (!nd_reuse_recording(model, theta)) {
        model->recorded_batches++;
        if (!record_afresh(model, theta) || !model->store)
            return model->automatic;
    }
    model->recording->is_checked =
        2 * model->recorded_batches <= model->batches + FREE_BATCHES && gives_plain_value(model, theta);
    if (model->recording->is_checked)
        return true;
    discard_recording(model);
    model->store = NULL;
    return record_afresh(model, theta);
}

bool nd_record(nd_model *model, const double *theta)
{
    bool is_new_batch = model->stale && shares_by_data(model);
    model->keeps_guards |= model->stale && !is_new_batch;
    /* Merged branches that are replaced in mid-search would escape the check at the answer. */
    if (model->recording && model->recording->merged && !model->stale &&
        !gives_plain_value(model, model->recording->served_at)) {
        model->misled = model->keeps_guards = true;
        model->recording->is_checked = false;
    }
    if (model->recording && model->recording->inputs > model->inputs)
        model->inputs = model->recording->inputs;
    discard_recording(model);
    model->stale = false;
    return is_new_batch ? follow_batch(model, theta) : record_afresh(model, theta);
}

const char *nd_blame(nd_model *model, const double *theta)
{
    nd_recording *recording = nd_recording_new(model->parameters, theta);
    if (!recording)
        return NULL;
    recording->blaming = true;
    const char *fault = fill(model, recording, NULL);
    if (fault)
        nd_give_up_recording(model, fault);
    bool blamed = recording->blamed;
    nd_recording_free(recording);
    return blamed ? model->reason : NULL;
}
