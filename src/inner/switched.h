/* switched.h: an ODE's rates with each kink and jump held to a side, which is a further input. */
#ifndef ND_SWITCHED_H
#define ND_SWITCHED_H

#include "inner/closure.h"

typedef struct {
    size_t first_input, inputs; /* those of the sides */
    size_t sides, surfaces;     /* in entries */
    nd_id gaps;
    /* One column: the gaps, their speeds, the sides that the point is really on, and whether the branch is known. */
    nd_id watched;
    /* Gaps that are not straight in t and y, each followed by its slope along the inputs `chord`; to be freed too. */
    nd_id *bent, chord[2];
    size_t bent_count;
    bool *is_timed; /* by surface, for the caller to free */
} nd_switches;

/* The body's first inputs are t and y. Replaces the rates by their smooth form. */
nd_switches nd_hold_sides(nd_graph *body, nd_id *rates, nd_id is_known);

/* How a node of the body changes along the solution. */
nd_id nd_along_solution(nd_graph *body, nd_id node, nd_id rates);

#endif
