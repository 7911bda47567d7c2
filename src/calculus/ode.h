/* ode.h: the solution of y' = f(t, y), stiff or not, through switches in f and events. */
#ifndef ND_ODE_H
#define ND_ODE_H

#include <stdbool.h>
#include <stddef.h>

#include "calculus/fault.h"

typedef struct {
    size_t surface; /* the system's count of them, if none is the cause */
    double t;       /* just past the flip */
    const double *states;
} nd_crossing;

/* y is `blocks` vectors of `states` entries: the states, and then any derivatives of them. */
typedef struct {
    size_t states, blocks;
    const double *tolerances; /* relative, for each block */
    void *context;
    /* NaN where they are undefined. */
    void (*rates)(void *context, double t, const double *y, double *out);
    /* Or NULL, for differences: out = ∂f/∂y v, in the first block. */
    void (*slopes)(void *context, double t, const double *y, const double *v, double *out);

    /* Where f has switches, it keeps to their present sides until `cross`, and so is smooth within a step. A switch
     * flips where one of these surfaces has a gap of 0. */
    size_t surfaces;
    const bool *is_timed; /* by surface: it does not depend on y */
    /* Gives their gaps and the speeds of those, and whether every switch is still on its side. NULL where f may have
     * switches that are not known. */
    bool (*watch)(void *context, double t, const double *y, double *gaps, double *speeds);
    /* Or NULL: whether bounds show that no gap has two zeros on the straight way between two points. */
    bool (*is_clear)(void *context, const double times[2], const double *from, const double *to);
    /* At a flip: takes y past it, and sets the switches anew, and the derivatives. */
    nd_fault (*cross)(void *context, double t, double *y, nd_crossing crossing);
} nd_ode_system;

/* A step that is about to be taken. */
typedef struct {
    size_t count; /* of those before it */
    bool follows_flip;
    double t;
    const double *y, *rates;
    const double *negligible; /* by state, a change in its rate that would make no difference */
} nd_ode_step;

/* Times come in any order, and none before the start. At one time, events go in their order, and before outputs. */
typedef struct {
    double start;
    const double *times, *event_times;
    size_t time_count, event_count;
    double longest_step;
    size_t most_steps; /* beyond one for each time and event */
    void *context;
    nd_fault (*begin)(void *context, double t, double *y);
    nd_fault (*change)(void *context, size_t event, double t, double *y);
    nd_fault (*output)(void *context, size_t time, double t, const double *y);
    nd_fault (*visit)(void *context, const nd_ode_step *step); /* or NULL */
} nd_ode_course;

typedef struct {
    nd_fault fault;
    double t; /* where it ended */
} nd_ode_end;

/* `y` is room for the solution, and holds it at the end. */
nd_ode_end nd_solve_ode(const nd_ode_system *system, const nd_ode_course *course, double *y);

#endif
