/* inquiry.h: the state and the experiments that the parts of the verdict share. */
#ifndef ND_INQUIRY_H
#define ND_INQUIRY_H

#include "verdict/frame.h"
#include "verdict/verdict.h"

/* Probes begin this many resolutions away, and a change of value counts once it is this many times the noise. */
enum { ND_FIRST_PROBE = 30, ND_SIGNAL = 16 };

typedef struct {
    nd_evaluator *f;
    const nd_problem *problem;
    nd_verdict *verdict;
    nd_point *point;
    size_t n;
    double *scale; /* a resolution is tolerance × scale */
    bool coarse;   /* keep to the scales that the start gives */
    bool *free;    /* not held by a bound */
    double least_noise;
    bool noise_measured;
    nd_point trial;
    nd_scratch scratch;
} nd_inquiry;

nd_status nd_judge_dense(nd_inquiry *inquiry);
nd_status nd_judge_by_products(nd_inquiry *inquiry);

/* The smallest change of value that is no rounding. The first call at a point measures the noise. */
double nd_signal(nd_inquiry *inquiry);
/* Sets `free`, and the marks of variables that a bound holds. */
void nd_find_free(nd_inquiry *inquiry);
/* The largest entry of a step, in resolutions. */
double nd_length_of(const nd_inquiry *inquiry, const double *step);
/* Evaluates the point plus t × step, clipped, into the trial. False where it is not finite. */
bool nd_try(nd_inquiry *inquiry, double t, const double *step);
/* The value alone at the same place. Of the trial, only x is set. */
double nd_try_value(nd_inquiry *inquiry, double t, const double *step);
/* Whether the trial's value is no higher than the point's, beyond noise. */
bool nd_trial_holds(nd_inquiry *inquiry);
/* Whether it is lower, beyond noise. */
bool nd_trial_falls(nd_inquiry *inquiry);
bool nd_may_polish(nd_inquiry *inquiry, const double *step, double gain);
void nd_adopt_trial(nd_inquiry *inquiry);

/* Looks for a fall at the step or a fraction of it, follows it down, and keeps the lowest point as `better`. */
bool nd_descend(nd_inquiry *inquiry, const double *step, double shortest_share);

typedef struct {
    enum { ND_RISES, ND_LEVEL, ND_FALLS } outcome;
    double reach;     /* f was level up to this multiple of the direction */
    double curvature; /* where it rose: 2 × rise / multiple² */
    bool abrupt;      /* it rose at once by far more than noise, so the level stretch is real */
    nd_status fall;   /* where it fell: SLOPING, SADDLE or FLAT */
} nd_walk;

/* Steps along sign × direction, ever further, until f moves by more than noise or the variables have gone four
 * times their size. The first `relaxed` variables of `curvature` are minimised over at each step, so that the walk
 * follows a bending valley. The direction's largest entry should equal its variable's scale. */
nd_walk nd_walk_along(nd_inquiry *inquiry, const double *direction, double sign, nd_curvature *curvature,
                      size_t relaxed);
/* Scales a direction for a walk. False where it is zero. */
bool nd_normalise(const nd_inquiry *inquiry, double *direction);
/* Tries variable i at sizes far from its own. FALLS if some is lower, RISES if some differs, and otherwise LEVEL. */
nd_walk nd_scan_far(nd_inquiry *inquiry, size_t i);

/* Whether f jumps between the point and the point plus the step, as at a penalty for leaving a region. */
bool nd_jumps(nd_inquiry *inquiry, const double *step, double sign);

/* Whether the second difference shrinks with the step as a kink's does, and not as a parabola's. */
bool nd_bends_sharply(nd_inquiry *inquiry, const double *step);

/* At a kink: CONVERGED where zero is in the hull of nearby gradients, SLOPING on finding a fall, or STALLED. */
nd_status nd_judge_kink(nd_inquiry *inquiry);

#endif
