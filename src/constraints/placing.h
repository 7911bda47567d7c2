/* placing.h: a chart's point among all the variables: the slopes there, and the constraints that it breaks. */
#ifndef ND_PLACING_H
#define ND_PLACING_H

#include "constraints/chart.h"

/* Each puts its slopes at the last point into `sloped`; the second also sets the multipliers. */
bool nd_have_slopes(nd_chart *chart);
bool nd_have_gradient(nd_chart *chart);

/* From a move of the chart's variables to one of all, in their sizes. */
void nd_expand_move(nd_chart *chart, const double *du, double *move);
/* Its transpose, from slopes in natural units to the user's. `by_row` gets the multipliers. */
void nd_reduce_slopes(nd_chart *chart, const double *slopes, double unit, double *out);

/* Those of the basis hold as well as they can be made to, and are allowed anything. */
void nd_measure_allowances(nd_chart *chart);
/* The constraint that is farthest beyond its allowance; or ND_NO_BLOCKER. */
size_t nd_worst_broken(const nd_chart *chart);

#endif
