/* mode.h: the random effects at which a joint is least for given parameters, by Newton's method. */
#ifndef ND_MODE_H
#define ND_MODE_H

#include "marginal/precision.h"

#define ND_MODE_OUTCOMES(X)                                                                      \
    X(AT_MODE, NULL)                                                                             \
    X(MODE_NOT_FINITE, "not_finite") /* the joint or a derivative, at the start; or cut short */ \
    X(MODE_LEVEL, "level")           /* no curvature in the culprits where it comes to rest */   \
    X(MODE_ELUSIVE, "elusive")       /* the culprits do not come to rest */                      \
    X(MODE_OFF_RECORD, "off_record") /* the point lies on other branches than were recorded */
#define ND_ENUMERATE(NAME, text) ND_##NAME,
typedef enum { ND_MODE_OUTCOMES(ND_ENUMERATE) } nd_mode_outcome;
#undef ND_ENUMERATE

typedef struct {
    nd_joint *joint;
    nd_precision precision; /* at the mode, once there is one */
    nd_pair at;
    double value, *gradient; /* of the joint, and in u */
    double *culprits;        /* by effect, 1 or 0, after a failure */
    nd_program *program;
    double *step, *trial, *trial_gradient, *pivots;
} nd_mode;

void nd_open_mode(nd_mode *mode, nd_curvature *curvature, nd_elimination *plan);
/* The joint at its parameters and these effects, as they were recorded; NaN where the gradient is not finite. */
double nd_joint_value(nd_mode *mode, const double *u);
/* Moves the effects from where they are. It reaches rounding, since log det H errs in proportion. */
nd_mode_outcome nd_find_mode(nd_mode *mode);

#endif
