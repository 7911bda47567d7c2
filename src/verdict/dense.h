/* dense.h: the verdict from a whole Hessian. dense.c polishes and certifies what Newton's model can; weak.c walks
 * along the variables that it cannot. */
#ifndef ND_VERDICT_DENSE_H
#define ND_VERDICT_DENSE_H

#include "verdict/inquiry.h"

typedef struct {
    nd_inquiry *inquiry;
    double *hessian;      /* with 0 for entries that are not finite */
    const double *errors; /* of its entries, or NULL */
    double precision;     /* the relative size of a pivot that means nothing */
    nd_curvature curvature;
    double *error; /* of each variable, relative, by Newton's model; infinite outside its rank */
    double *step, *work;
    nd_scratch scratch;
} nd_dense_inquiry;

/* Judges the free variables beyond the first `strong` of the curvature's order. */
nd_status nd_judge_weak(nd_dense_inquiry *dense, size_t strong);

/* What an error in variable i is relative to. */
static inline double nd_size_for_errors(const nd_inquiry *q, size_t i)
{
    double x = q->point->x[i];
    return q->problem->logarithmic && q->problem->logarithmic[i] ? 1 : nd_max(fabs(x), nd_scale_of(q->problem, i, x));
}

#endif
