/* inquiry.h: the state and the small experiments that the parts of the verdict share. */
#ifndef ND_INQUIRY_H
#define ND_INQUIRY_H

#include "verdict/verdict.h"

enum {
    ND_FIRST_PROBE = 30, /* in resolutions: clear of what polishing leaves, and far too short to meet a feature */
    ND_LENIENCE = 10,    /* times the tolerance: what rounding may cost a converged result, with the finding `noise` */
    ND_SIGNAL = 16       /* times the noise: a change of value that no rounding explains */
};

typedef struct {
    const nd_evaluator *f; /* precise */
    const nd_problem *problem;
    size_t n;
    nd_point *point;
    nd_verdict *verdict;
    double reach;  /* the longest move allowed, in resolutions */
    bool finished; /* the method ran its course, so moves whose gain is hidden by rounding are allowed too */
    bool smoothed; /* f is a function with its kinks smoothed */

    bool at_kink;
    bool vanished; /* the value has come down to 0 */
    double height; /* the size of the value, or where that vanishes, of the least change in it that matters */
    double *scale; /* the distance over which a variable changes f by that much, or its problem's scale if less */
    bool scales_are_fine;
    bool *free;                            /* not held by a bound */
    double least_noise, grain;             /* the second is the share that comes of x itself being rounded */
    bool noise_measured, noise_is_sampled; /* the second, for want of a complete bound */
    nd_point trial;
    nd_scratch scratch;
} nd_inquiry;

/* False when memory runs out. The caller frees the scratch. */
bool nd_open_inquiry(nd_inquiry *inquiry, const nd_evaluator *f, nd_point *point, nd_verdict *verdict);
/* Clears the verdict, for a fresh look at the point. */
void nd_reopen_inquiry(nd_inquiry *inquiry);
/* Sets the scales, the least noise and `free`, from the point's gradient and, unless NULL, each √|H_ii|. */
void nd_survey(nd_inquiry *inquiry, const double *roots);
/* A value that has come down to 0 is settled, and sets no scale for looking further. */
void nd_coarsen_if_vanished(nd_inquiry *inquiry);

/* The noise of the value at x: by a recording's running error bound, which sees cancellation that samples can miss; or
 * by samples. */
double nd_noise_near(nd_inquiry *inquiry, const double *x, double value);
/* The smallest change of value that is no rounding. The first call at a point measures the noise. */
double nd_signal(nd_inquiry *inquiry);

/* A first probe's length in variable i. */
static inline double nd_probe_of(const nd_inquiry *q, size_t i)
{
    return ND_FIRST_PROBE * q->problem->tolerance * q->scale[i];
}

/* What an error in variable i is relative to. */
static inline double nd_size_for_errors(const nd_inquiry *q, size_t i)
{
    double x = q->point->x[i];
    return nd_is_logarithmic(q->problem, i) ? 1 : nd_max(fabs(x), nd_scale_of(q->problem, i, x));
}

/* The largest entry of a step, in units of tolerance × scale. */
double nd_length_of(const nd_inquiry *inquiry, const double *step);
/* Evaluates the point plus t × step, clipped, into the trial. False where it is not finite. */
bool nd_try(nd_inquiry *inquiry, double t, const double *step);
/* The value alone at the same place. Of the trial, only x is set. */
double nd_try_value(nd_inquiry *inquiry, double t, const double *step);
/* Whether the trial's value is no higher than the point's, beyond noise; and whether it is lower. */
bool nd_trial_holds(nd_inquiry *inquiry);
bool nd_trial_falls(nd_inquiry *inquiry);
bool nd_may_polish(nd_inquiry *inquiry, const double *step, double gain);
void nd_adopt_trial(nd_inquiry *inquiry);

/* Keeps x as `better` if it is lower than the point beyond noise, and the lowest so far. */
bool nd_keep_if_better(nd_inquiry *inquiry, const double *x, double value);
/* Looks for a fall at the step or a fraction of it, and follows it down. Returns the share taken, or 0. */
double nd_descend(nd_inquiry *inquiry, const double *step, double shortest_share);
/* Whether f jumps between the point and the point plus sign × step, as at a penalty for leaving a region. */
bool nd_jumps(nd_inquiry *inquiry, const double *step, double sign);

static inline nd_status nd_because(nd_inquiry *q, nd_status status, nd_cause cause)
{
    q->verdict->cause = cause;
    return status;
}

#endif
