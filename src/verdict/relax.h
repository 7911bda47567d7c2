/* relax.h: keeps some variables at their best while a walk moves the others. */
#ifndef ND_RELAX_H
#define ND_RELAX_H

#include "verdict/frame.h"
#include "verdict/inquiry.h"

typedef struct {
    nd_inquiry *inquiry;
    bool *relaxed;
    const nd_frame *frame; /* the one given, until it goes stale */
    nd_frame own;
    nd_point next;
    double *inverse, *u, *last_u, *s, *step, *sizes;
    bool *include;
    nd_scratch *scratch;
} nd_relaxer;

/* The frame's variables are the relaxed ones. */
void nd_relaxer_init(nd_relaxer *relaxer, nd_inquiry *inquiry, const nd_frame *frame, nd_scratch *scratch);
/* Relaxes `released` instead of `held` from now on. */
void nd_relaxer_exchange(nd_relaxer *relaxer, size_t released, size_t held);

/* Evaluates `at` and minimises from there, far enough to tell its value from `level`, give or take `signal`.
 * No gain below `grain`, the effect of rounding x there, is sought. False where it came to no rest above that. */
bool nd_relax(nd_relaxer *relaxer, nd_point *at, double level, double signal, double grain);

#endif
