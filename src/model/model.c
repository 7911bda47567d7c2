#include "model/model.h"

#include <stdio.h>

#include "base/threads.h"
#include "linalg/vector.h"

enum {
    SHORT_TAPE = 2000,   /* always worth recording again */
    RECORDING_COST = 25, /* in plain calls */
    FREE_RECORDINGS = 3, /* before their cost is weighed */
    MOST_DIFFERENCED = 1000
};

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
        snprintf(model->reason, sizeof model->reason,
                 "its branches, as at %s, change so often that differences cost less than recording; math.min, "
                 "math.max, math.abs and nd.where need no branch",
                 model->recording->places[0].text);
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
        nd_note_reason(model, "the exact derivative is not finite at this point, although the function is");
    return false;
}

static bool can_supply(const nd_model *model, const nd_request *request)
{
    const nd_source *source = &model->source;
    return (!request->gradient || source->has_gradient || source->has_jacobian) &&
           (!request->jacobian || source->has_jacobian) &&
           (!(request->hessian || request->product) || source->has_hessian) && !request->gauss_newton &&
           (!request->rounding || source->has_rounding) && !request->slopes && !request->structure && !request->weights;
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
