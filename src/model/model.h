/* model.h: the user's function as an nd_function: by replay where that can be trusted, and otherwise by plain calls.
 * It decides when to record again, when to smooth, and when to give recording up. */
#ifndef ND_MODEL_H
#define ND_MODEL_H

#include "model/smoothing.h"
#include "model/store.h"

/* The user's code, in whatever language. */
typedef struct {
    /* Answers by running it. False where it fails. */
    bool (*call)(void *context, const double *theta, const nd_request *request);
    /* Runs it once at recording->at, and finishes the recording. False where that cannot be used, with any reason in
     * recording->abandoned. Unless `data` is NULL, its inputs become the recording's. */
    bool (*record)(void *context, nd_recording *recording, const nd_data *data);
    /* Adds its present data. Only a model with a store asks. */
    bool (*describe)(void *context, nd_inputs inputs, nd_data *data);
    void *context;
    bool has_gradient, has_hessian, has_jacobian, has_rounding; /* which `call` can give */
    bool gives_residuals;
} nd_source;

/* Starts zeroed but for the source, the number of parameters and any store. */
typedef struct {
    nd_source source;
    size_t parameters, residuals;
    bool automatic;              /* may be recorded */
    char reason[ND_REASON_SIZE]; /* why derivatives were not all automatic; empty if they were */

    nd_recording *recording; /* or NULL */
    bool stale;              /* the function has changed since */
    bool has_succeeded;      /* in recording, at any point */
    double first_call;       /* the seconds that the first plain call took; 0 before it */
    size_t recordings;
    double spent, spared; /* on recording again, and on the differences that it replaced, in plain calls */
    bool keeps_guards;    /* since merged branches have proved wrong */

    nd_store *store;  /* or NULL */
    nd_data data;     /* what the recording is fed with */
    nd_inputs inputs; /* the first choice that has not failed */
    size_t batches, recorded_batches;
    bool misled; /* a recording has proved wrong since the last check, so a search with it must be made again */

    nd_smoothing smoothing;                /* of the recording, made when it is first needed */
    double *smoothed_at, *smoothed_scales; /* or NULL: where the units of kinks are measured */
    nd_scratch scratch;
} nd_model;

void nd_model_free(nd_model *model);
nd_function nd_model_function(nd_model *model);

/* NULL without a recording. */
static inline nd_replay *nd_replay_of(const nd_model *model)
{
    return model->recording ? &model->recording->replay : NULL;
}

/* Lets the function be recorded from now on. */
void nd_allow_recording(nd_model *model);
/* Replaces the recording by one made at these parameters. False where it had to be given up. */
bool nd_record(nd_model *model, const double *theta);
/* Takes a recording from the store, if one serves here. It has yet to be checked. */
bool nd_reuse_recording(nd_model *model, const double *theta);
/* Discards a recording that has failed a check. False unless another could do better. */
bool nd_reject_recording(nd_model *model);
/* The function has changed, so neither the recording nor the store serves any more. */
void nd_forget_recordings(nd_model *model);
void nd_note_reason(nd_model *model, const char *reason);
/* Stops recording, and notes the reason. */
void nd_give_up_recording(nd_model *model, const char *reason);
/* Where a recording at these parameters first meets a value that is not finite; or NULL. */
const char *nd_blame(nd_model *model, const double *theta);

#endif
