/* stepper.h: single steps of an ODE, and the measure of their errors.
 * Every state is held to a relative tolerance, so no units enter and a small state is as accurate as a large one. */
#ifndef ND_STEPPER_H
#define ND_STEPPER_H

#include <float.h>
#include <gsl/gsl_odeiv2.h>

#include "base/scratch.h"
#include "calculus/ode.h"

/* A step of so few last bits of the time has barely moved. */
#define ND_BARELY_MOVED (1e4 * DBL_EPSILON)

typedef struct nd_radau nd_radau;

typedef struct {
    const nd_ode_system *system;
    size_t size; /* of y */
    nd_scratch scratch;

    double t, *y, *rates;
    double *next, *error; /* of the step that was tried last */

    double *peaks; /* of |y| so far */
    double *sizes; /* |y|, or a floor under it */
    double *noise; /* the rounding in each rate */
    double reach;  /* to the next stop, or of the longest step */

    gsl_odeiv2_step *explicit;
    nd_radau *radau; /* or NULL, until it is needed */
    bool is_implicit;
    double *work, *probe; /* the second lasts, from one estimate of the stiffness to the next */
} nd_stepper;

/* Check scratch.failed afterwards. */
void nd_open_stepper(nd_stepper *s, const nd_ode_system *system, double *y);
void nd_close_stepper(nd_stepper *s);

/* After t or y has changed. */
void nd_arrive(nd_stepper *s);
void nd_measure_rate_noise(nd_stepper *s);
/* Sets `next`, and returns its error over what is allowed: infinite where the step failed. */
double nd_try_step(nd_stepper *s, double h);
/* The power of h in that error. */
double nd_error_order(const nd_stepper *s);

/* A state that leaves 0 as a high power of time has the same relative error in any step. So it goes unchecked in a step
 * this short. */
double nd_birth_step(const nd_stepper *s, size_t block);
/* The largest entry of v over what a step of h allows. `damping` is NULL, or by state what is left of its noise. */
double nd_weigh(const nd_stepper *s, const double *v, const double *tolerances, double h, const double *damping);
typedef struct {
    double t;
    const double *y, *rates; /* the second only for differences */
} nd_ode_point;

/* out = ∂f/∂y v, for a v of about the states' sizes. It uses the first half of `work`. */
void nd_apply_slopes(nd_stepper *s, nd_ode_point at, const double *v, double *out);
/* The size of a state, or of those around it if it has none. */
double nd_typical_state(const nd_stepper *s, size_t i);
/* The spectral radius of ∂f/∂y, roughly. */
double nd_fastest_rate(nd_stepper *s);

/* radau.c. NULL when memory runs out. */
nd_radau *nd_new_radau(nd_stepper *s);
double nd_try_radau(nd_stepper *s, double h);
/* The step that was tried last has been taken; or, without `smoothly`, y has got here some other way. */
void nd_radau_moved(nd_radau *radau, bool smoothly);
enum { ND_RADAU_STAGES = 5 };

#endif
