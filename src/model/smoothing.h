/* smoothing.h: a recorded function with its kinks smoothed: |a| becomes √(a² + w²), min and max follow from that,
 * and the greatest entry becomes w log Σ exp(a / w). As the widths w shrink, its minima go to the function's. */
#ifndef ND_SMOOTHING_H
#define ND_SMOOTHING_H

#include "model/replay.h"

/* Starts zeroed. */
typedef struct {
    nd_replay replay;
    size_t entries, widths_input;
    double *units, *widths; /* of every entry of every kink */
    double width;
} nd_smoothing;

/* The unit of each kink is how far its argument moves when x moves by about `scales`. False when memory runs out. */
bool nd_smooth(nd_smoothing *smoothing, nd_replay *original, const double *x, const double *scales);
void nd_smoothing_free(nd_smoothing *smoothing);

/* Answers at request->kink_width. The guards are the original's to test. */
nd_replay_outcome nd_smoothing_evaluate(nd_smoothing *smoothing, const double *x, const nd_request *request);

#endif
