/* enclosure.h: bounds on the nodes of a graph while its inputs range over a box, by interval arithmetic.
 * Rounding is left as it is. Where there is no rule, the bounds are infinite; NaN is that throughout. */
#ifndef ND_ENCLOSURE_H
#define ND_ENCLOSURE_H

#include "ops/ops.h"

typedef struct {
    double *low, *high; /* the same, for a node that is slower than ND_WITH_DIRECTION */
} nd_box;

typedef struct {
    const nd_graph *graph;
    nd_box *boxes; /* by node; NULL in those that the outputs do not need */
    size_t box_count;
    nd_id *steps;
    size_t step_count;
    nd_view *views;
    bool is_current; /* in the slower nodes */
    nd_scratch scratch;
} nd_enclosure;

/* False when memory runs out. Close it in any case. The graph may grow, but must stay where it is. */
bool nd_open_enclosure(nd_enclosure *e, nd_graph *graph, const nd_id *outputs, size_t count);
void nd_close_enclosure(nd_enclosure *e);

/* The input with this place lies between two values, in either order. A slower one must be given the same twice. */
void nd_bound_input(nd_enclosure *e, size_t input, const double *one, const double *other);
/* Brings the boxes up to date. False when memory runs out. */
bool nd_enclose(nd_enclosure *e);

#endif
