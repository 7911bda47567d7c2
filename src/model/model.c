#include "model/model.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/threads.h"
#include "linalg/vector.h"

enum {
    SHORT_TAPE = 2000,   /* always worth recording again */
    RECORDING_COST = 25, /* in plain calls */
    FREE_RECORDINGS = 3, /* before their cost is weighed */
    MOST_DIFFERENCED = 1000,
    MOST_GRAPH_NODES = 1 << 23
};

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
    return model->store && recording && recording->is_checked &&
           (model->store->has_own_data || !(recording->merged || model->keeps_guards));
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

static void keep_reason(nd_model *model, const char *reason)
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
    keep_reason(model, reason);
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

static bool describe(nd_model *model, nd_inputs inputs)
{
    nd_data_clear(&model->data);
    return model->source.describe(model->source.context, inputs, &model->data) && !model->data.failed;
}

/* After a failure with the data as they were last described. False where they cannot be its cause. */
static bool take_fewer_inputs(nd_model *model, nd_inputs failed)
{
    const nd_data *data = &model->data;
    if (!model->store || failed == ND_NO_NUMBERS || !data->is_altered)
        return false;
    if (model->store->has_own_data)
        model->store = NULL;
    model->inputs = data->withholds_text     ? ND_ALL_NUMBERS
                    : data->has_whole_inputs ? ND_FRACTIONAL_NUMBERS
                                             : ND_NO_NUMBERS;
    model->keeps_guards = false;
    return true;
}

static bool sign(nd_recording *recording, const nd_data *data)
{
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
        if (model->store && !describe(model, model->inputs))
            model->store = NULL;
        nd_recording *recording = nd_recording_new(model->parameters, theta);
        bool is_altered = model->store && model->inputs != ND_NO_NUMBERS && model->data.is_altered;
        if (recording)
            recording->inputs = model->inputs;
        const char *fault = fill(model, recording, is_altered ? &model->data : NULL);
        if (!fault && model->store && !sign(recording, &model->data))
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
    for (nd_inputs inputs = model->inputs; model->store && !model->recording && inputs <= ND_NO_NUMBERS; inputs++)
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
    bool is_new_batch = model->stale && model->store;
    model->keeps_guards |= model->stale && !model->store;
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

static bool wants_derivative(const nd_request *request)
{
    return request->gradient || request->hessian || request->jacobian || request->direction || request->structure;
}

/* Recording again is paid for by the differences that it saves. */
static bool worth_recording(nd_model *model, const nd_request *request)
{
    if (model->stale || request->accuracy != ND_FOR_SEARCH || !model->recording ||
        model->recording->tape_length < SHORT_TAPE || model->recordings < FREE_RECORDINGS)
        return true;
    if (model->spent > model->spared) {
        keep_reason(model, "its branches change so often that differences cost less than recording");
        return false;
    }
    model->spent += RECORDING_COST;
    return true;
}

static nd_replay_outcome replay(nd_model *model, const double *theta, const nd_request *request)
{
    if (!model->recording || model->stale)
        return ND_GUARD_FAILED;
    nd_replay *recorded = &model->recording->replay;
    bool trusted = recorded->guards == ND_ZERO || nd_same(model->parameters, theta, model->recording->at);
    if (request->kink_width == 0 || recorded->kinks.count == 0)
        return nd_replay_evaluate(recorded, theta, trusted, request);
    if (!trusted && recorded->guards != ND_ZERO && isnan(nd_replay_piece(recorded, theta)))
        return ND_GUARD_FAILED;
    if (!model->smoothing.widths && !nd_smooth(&model->smoothing, recorded, model->smoothed_at, model->smoothed_scales))
        return ND_TOO_LARGE;
    return nd_smoothing_evaluate(&model->smoothing, theta, request);
}

/* Rules such as inf / inf fail where the function itself is fine. */
static bool has_usable_slope(const nd_model *model, const nd_request *request)
{
    size_t n = model->parameters;
    if (!request->value || !isfinite(*request->value) || n > MOST_DIFFERENCED)
        return true;
    return (!request->gradient || nd_all_finite(n, request->gradient)) &&
           (!request->jacobian || nd_all_finite(n * model->residuals, request->jacobian));
}

static bool answer_by_replay(nd_model *model, const double *theta, const nd_request *request)
{
    double n = (double)model->parameters;
    model->spared += request->hessian ? 5 * n * n + 10 * n : wants_derivative(request) ? 2 * n + 1 : 0;
    nd_replay_outcome outcome = replay(model, theta, request);
    bool needs_replay = wants_derivative(request) || request->kink_width > 0;
    if (outcome == ND_GUARD_FAILED && needs_replay && worth_recording(model, request) && nd_record(model, theta))
        outcome = replay(model, theta, request);
    if (outcome != ND_REPLAYED)
        return false;
    if (model->recording->merged && request->value && isfinite(*request->value))
        nd_copy(model->parameters, theta, model->recording->served_at);
    if (has_usable_slope(model, request))
        return true;
    if (request->accuracy != ND_FOR_SEARCH)
        keep_reason(model, "the exact derivative is not finite at this point, although the function is");
    return false;
}

static bool can_supply(const nd_model *model, const nd_request *request)
{
    const nd_source *source = &model->source;
    return (!request->gradient || source->has_gradient || source->has_jacobian) &&
           (!request->jacobian || source->has_jacobian) &&
           (!(request->hessian || request->product) || source->has_hessian) && !request->gauss_newton &&
           !request->rounding && !request->slopes && !request->structure;
}

static nd_answer set_kink_units(nd_model *model, const double *theta, const double *scales)
{
    if (!model->recording || model->recording->replay.kinks.count == 0)
        return ND_NO_DERIVATIVE;
    if (!model->smoothed_at) {
        model->smoothed_at = nd_scratch_doubles(&model->scratch, model->parameters);
        model->smoothed_scales = nd_scratch_doubles(&model->scratch, model->parameters);
    }
    if (model->scratch.failed)
        return ND_NO_DERIVATIVE;
    nd_copy(model->parameters, theta, model->smoothed_at);
    nd_copy(model->parameters, scales, model->smoothed_scales);
    nd_smoothing_free(&model->smoothing);
    return ND_ANSWERED;
}

static bool call_plainly(nd_model *model, const double *theta, const nd_request *request)
{
    double began = model->first_call > 0 ? 0 : nd_clock();
    bool done = model->source.call(model->source.context, theta, request);
    if (model->first_call == 0)
        model->first_call = nd_clock() - began;
    return done;
}

static nd_answer evaluate(void *context, const double *theta, const nd_request *request)
{
    nd_model *model = context;
    if (request->kink_scales)
        return set_kink_units(model, theta, request->kink_scales);
    if (model->automatic && !request->plain && answer_by_replay(model, theta, request))
        return ND_ANSWERED;
    if (!can_supply(model, request))
        return ND_NO_DERIVATIVE;
    /* Residuals that were found in a recording end with it, as does its smoothed form. */
    if ((request->residuals && !model->source.gives_residuals) || request->kink_width > 0) {
        nd_fill(request->residuals ? model->residuals : 0, NAN, request->residuals);
        *request->value = NAN;
        return ND_ANSWERED;
    }
    return call_plainly(model, theta, request) ? ND_ANSWERED : ND_FAILED;
}

nd_function nd_model_function(nd_model *model)
{
    return (nd_function){evaluate, model};
}
