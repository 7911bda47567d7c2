/* nodes.h: the nodes that solve something. Each holds a function that has been traced as closure.h describes, is NaN
 * where the solve fails, and has derivatives that are such nodes again. All give ND_ZERO when the graph has failed. */
#ifndef ND_NODES_H
#define ND_NODES_H

#include "calculus/continuation.h"
#include "inner/closure.h"

/* An integral or an ODE takes a solve for each pair of variables. Beyond so many, its function gives ND_NONE. */
enum { ND_MOST_INNER_VARIABLES = 250 };

/* integral.c: of f in x, from a to b. All four are columns of one length. */
nd_id nd_integral(nd_graph *graph, nd_id x, nd_id f, nd_id a, nd_id b, double tolerance);

/* implicit.c: the x between a and b at which f is 0, row by row. */
nd_id nd_bracketed_root(nd_graph *graph, nd_id x, nd_id f, nd_id a, nd_id b);
/* The x at which the column f is 0, or the number f is least, as it moves away from a known answer. */
nd_id nd_continued_root(nd_graph *graph, nd_id x, nd_id f, const nd_known_root *known);

typedef struct {
    double tolerance, longest_step;
    size_t most_steps;
} nd_ode_settings;

/* All are columns. Those from `initial` on may read neither t nor y, but for the changes, which give a new y. */
typedef struct {
    nd_id t, y, rates;
    nd_id is_known; /* 0 where the rates take a branch that was not traced */
    nd_id initial, start, times, event_times;
    const nd_id *changes;
} nd_traced_ode;

/* trajectory.c: a column that has each state in turn, at each of the times. */
nd_id nd_trajectory(nd_graph *graph, const nd_traced_ode *ode, nd_ode_settings settings);

#endif
