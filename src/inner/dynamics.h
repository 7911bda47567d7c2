/* dynamics.h: an ODE's recorded functions, as the system that calculus/ode.h solves.
 *
 * To some order, the system's y is the jet of the states in the closure's variables, and its rates are the jet of
 * theirs. Whatever happens at a time that depends on the variables follows one rule: the jet is carried along the
 * solution by the change of that time, which is 0 but has derivatives; it is changed; and it is carried back. */
#ifndef ND_DYNAMICS_H
#define ND_DYNAMICS_H

#include "calculus/ode.h"
#include "inner/closure.h"
#include "inner/enclosure.h"
#include "inner/jet_map.h"
#include "inner/switched.h"

/* The closure's arguments are t and y, and its first results are these. */
enum { ND_RATES, ND_IS_KNOWN, ND_RATE_RESULTS };

typedef struct nd_kept_map nd_kept_map;

/* Starts zeroed. */
typedef struct {
    nd_closure closure;
    size_t states;
    nd_id *variables; /* the closure's, and any that it does not read */
    size_t variable_count;
    nd_switches switches;
    nd_enclosure bent; /* of those gaps */
    size_t bent_version;
    nd_id direction, slopes;
    nd_id flows[ND_HIGHEST_ORDER + 1];
    nd_id *state_jet, *time_jet, *delay_jet; /* inputs */
    size_t jet_size;
    nd_kept_map *maps;
    size_t version; /* of the operands and the sides */
} nd_dynamics;

/* Once the closure is there. False when memory runs out. */
bool nd_prepare_dynamics(nd_dynamics *d, size_t further_variables);
void nd_dynamics_free(nd_dynamics *d);

/* One solve. It must stay where it is. */
typedef struct {
    nd_ode_system system;
    nd_dynamics *dynamics;
    const nd_view *operands;
    int order;
    bool has_failed; /* a program did, so the answer means nothing */
    nd_jet_map *rates, *watch;
    double *sides, *watched, *moved, *gaps, *delay;
    nd_scratch scratch;
} nd_motion;

/* False when memory runs out, or the jets are too large. Close it in any case. */
bool nd_open_motion(nd_motion *m, nd_dynamics *d, const nd_view *operands, int order, double tolerance);
void nd_close_motion(nd_motion *m);

/* The jet of a column of the body. `out` may be `y`. */
void nd_jet_of(nd_motion *m, nd_id column, double t, const double *y, double *out);
/* Carries y forwards by m->delay, a jet whose value is ignored; or back from there. */
void nd_carry(nd_motion *m, double t, double *y, bool back);
/* Puts the switches on the sides that the point is on. */
nd_fault nd_settle(nd_motion *m, double t, const double *y);

#endif
