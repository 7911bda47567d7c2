/* constrained.h: the verdict under constraints. On their chart, verdict.h serves as it is. */
#ifndef ND_CONSTRAINED_H
#define ND_CONSTRAINED_H

#include "constraints/chart.h"
#include "verdict/verdict.h"

/* From a verdict on a chart's variables at u to one on all, whose marks go in `whole`. A basic variable has the marks
 * and the errors of those that it follows. */
void nd_carry_verdict(nd_chart *chart, const double *u, nd_verdict *verdict, uint8_t *whole);

/* For constraints that are too many for a chart. Puts the point exactly on the constraints and bounds that bind, and
 * judges it by the sparse equations of optimality. It knows only regular minima: any other point is ND_STALLED, or
 * ND_SADDLE. */
void nd_judge_by_kkt(const nd_evaluator *f, nd_constraints *constraints, nd_point *point, nd_verdict *verdict);

#endif
