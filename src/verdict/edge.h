/* edge.h: how a level stretch ends, told from the way that f rises beyond it. */
#ifndef ND_EDGE_H
#define ND_EDGE_H

#include "verdict/walker.h"

/* Twice the distance multiplies a gentle rise by at most this, as for the twelfth power. */
enum { ND_GENTLE_DOUBLING = 4096 };
/* The share of the stretch that counts as near its edge. */
#define ND_NEAR_EDGE 0.1

nd_walk nd_judge_first_rise(nd_walker *w, double to, double rise);
/* ND_GENTLE if the rise grows as a power of the distance from the point, and otherwise ND_CREEPS. */
nd_walk nd_judge_growth(nd_walker *w, double to, double rise);
/* The length against which an edge is near or far. */
double nd_span_of(const nd_walker *w);
bool nd_is_near_edge(const nd_walker *w, double to);
/* Bisects between the last level point and a higher one, since a stride may have stepped over a fall. */
nd_walk nd_find_edge(nd_walker *w, double beyond, double rise);

#endif
