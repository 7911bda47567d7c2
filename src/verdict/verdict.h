/* verdict.h: the one test that decides whether a point is a minimum, whichever method found it.
 * docs/verdict.md describes it for users. */
#ifndef ND_VERDICT_H
#define ND_VERDICT_H

#include "solve/evaluator.h"

/* What was seen of a variable. */
enum {
    ND_ON_BOUND = 1,
    ND_ON_RIDGE = 2,   /* others can make up for a change in it, or f is level around it */
    ND_NO_EFFECT = 4,  /* f never changed with it */
    ND_ON_PLATEAU = 8, /* f changes with it, but only far from here */
    ND_UNBOUNDED = 16, /* f stays level as it goes on for ever */
    ND_ROUGH = 32,     /* f is no parabola in it: a kink, or a higher power */
    ND_VAGUE = 64,     /* rounding hides it to within more than the tolerance, */
    ND_AT_WALL = 128   /* the value jumps close by */
};

typedef struct {
    /* In. */
    bool dense;    /* form the Hessian; otherwise use its products */
    double reach;  /* the longest polishing step allowed, in resolutions */
    bool finished; /* the method ran its course, so steps whose gain is hidden by rounding are allowed too */
    size_t effort; /* without the Hessian: about how many evaluations to spend */

    /* Out. The caller provides the zeroed marks and room for better.x. */
    uint8_t *marks;
    nd_point better; /* a lower point, where its value is not NaN */
    double noise;
    double accuracy;    /* the estimated relative error of x */
    size_t uncertified; /* variables that Newton's model did not settle */
} nd_verdict;

/* Polishes the point and judges it. Returns one of the verdicts of nd_status, or why the problem stopped. */
nd_status nd_judge(const nd_evaluator *f, nd_point *point, nd_verdict *verdict);

#endif
