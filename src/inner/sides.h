/* sides.h: an operation with a kink or a jump, as a choice of side and a smooth function on each.
 * Where a parameter moves the break, an integral or an ODE changes in a way that the slopes on the sides do not show.
 */
#ifndef ND_SIDES_H
#define ND_SIDES_H

#include "ops/ops.h"

typedef enum { ND_NO_BREAK, ND_KINK, ND_JUMP } nd_break;

nd_break nd_break_of(const nd_node *node);

/* For a node with a break, which need not be in the graph yet: a whole number for the side that it is on. */
nd_id nd_side_of(nd_graph *graph, nd_node node);
/* Its value on a given side, continued beyond. */
nd_id nd_on_side(nd_graph *graph, nd_node node, nd_id side);

enum { ND_MOST_GAPS = 3 };
/* Smooth values, of which one is 0 wherever that side ends. Returns their count. */
int nd_gaps_of(nd_graph *graph, nd_node node, nd_id side, nd_id gaps[ND_MOST_GAPS]);

#endif
