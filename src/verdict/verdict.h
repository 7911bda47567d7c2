/* verdict.h: the one place that decides a status, whichever method did the search.
 * docs/verdict.md describes the test for users. */
#ifndef ND_VERDICT_H
#define ND_VERDICT_H

#include "solve/evaluator.h"

/* How the search went. */
typedef struct {
    nd_status stop;   /* why the method stopped; ND_MAX_ITERATIONS only once no iteration is left */
    bool named;       /* the user chose the method, so the verdict may polish its answer but not replace it */
    bool fixed_steps; /* the method takes its step whatever that does to the value */
    bool exact;       /* derivatives do not come from differences */
    bool is_fit;      /* standard errors will need the whole Hessian in any case */
    bool bracketed;   /* a root was sought between two points of opposite sign */
} nd_ending;

// clang-format off
/* What was seen of a variable. */
#define ND_MARKS(X) \
    X(ON_BOUND, "bound") \
    X(ON_RIDGE, "ridge")         /* others can make up for a change in it, or f is level around it */ \
    X(REDUNDANT, "redundant")    /* one variable of each ridge: holding these identifies the rest */ \
    X(NO_EFFECT, "no_effect")    /* f never changed with it */ \
    X(ON_PLATEAU, "plateau")     /* f changes with it, but only far from here */ \
    X(UNBOUNDED, "unbounded")    /* f stays level, or falls, as it goes on for ever */ \
    X(ROUGH, "rough")            /* f is no parabola in it: a kink, or a higher power */ \
    X(VAGUE, "vague")            /* rounding hides it to within more than the tolerance */

/* Why a status was given, where there can be several reasons. */
#define ND_CAUSES(X) \
    X(NO_CAUSE, NULL) \
    X(AT_WALL, "wall")           /* the value jumps or ends close by */ \
    X(AT_KINKS, "kinks") \
    X(STILL_SLOPING, "slope") \
    X(UNCERTIFIED, "uncertified")     /* nothing lower was found, yet f does not follow its derivatives */ \
    X(SINGULAR_STEP, "singular_step") /* the method's own step did not exist, */ \
    X(ENDLESS_STEP, "endless_step")   /* or was not finite */ \
    X(RUNAWAY, "runaway")        /* the value falls without limit */ \
    X(FLEW_AWAY, "flew_away")    /* the method's steps did */ \
    X(COLLINEAR, "collinear")    /* rounding cannot tell a ridge from a very weak direction */ \
    X(REST_HOLDS, "rest_holds")  /* with the unbounded variables held, the others are at a certified minimum */ \
    X(ON_STAIR, "stair")         /* f is level between two jumps in the rough variables of a ridge */ \
    X(VANISHING, "vanishing")    /* equations are lost in rounding, but x is not pinned down */ \
    X(JUMP, "jump")              /* the sign changes without f growing */
// clang-format on

#define ND_ENUMERATE_BIT(NAME, text) ND_BIT_OF_##NAME,
#define ND_ENUMERATE_MARK(NAME, text) ND_##NAME = 1 << ND_BIT_OF_##NAME,
#define ND_ENUMERATE(NAME, text) ND_##NAME,
enum { ND_MARKS(ND_ENUMERATE_BIT) ND_MARK_COUNT };
enum { ND_MARKS(ND_ENUMERATE_MARK) };
typedef enum { ND_CAUSES(ND_ENUMERATE) } nd_cause;
#undef ND_ENUMERATE
#undef ND_ENUMERATE_MARK
#undef ND_ENUMERATE_BIT

/* The caller provides room for the marks and for better.x. */
typedef struct {
    nd_status status;
    nd_cause cause;
    uint8_t *marks;
    nd_point better; /* a lower point, where its value is not NaN */
    double noise;    /* of the value */
    double accuracy; /* the estimated relative error of x */
} nd_verdict;

/* Polishes the point, and judges it as a minimum. */
void nd_judge_minimum(const nd_evaluator *f, nd_ending ending, nd_point *point, nd_verdict *verdict);

/* Judges x as a root of the residuals. */
void nd_judge_root(const nd_evaluator *f, nd_ending ending, const double *x, nd_verdict *verdict);

#endif
