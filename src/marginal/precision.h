/* precision.h: the Hessian H of a joint in its random effects at some point, with a factor H = L L'. */
#ifndef ND_PRECISION_H
#define ND_PRECISION_H

#include "linalg/symmetric.h"
#include "marginal/curvature.h"

typedef struct {
    nd_curvature *curvature;
    nd_symmetric *matrix;
    double *scales; /* which give it a unit diagonal */
    double *found;  /* room for entries */
    double *spare;  /* and for the factor, or NULL */
    double shift;   /* that the factor needed on that diagonal: 0 where H is positive definite, NaN without a factor */
} nd_precision;

void nd_open_precision(nd_precision *precision, nd_curvature *curvature, nd_elimination *plan);
/* Moves to a point. False where H is not finite there. */
bool nd_refresh_precision(nd_precision *precision, nd_pair at);
/* Flags the effects at which the factor of H itself fails, and leaves none. True where H bends down in some. */
bool nd_flag_failed_pivots(nd_precision *precision, double *flags);

/* The precision of effect j, given those that are eliminated after it and whatever the others are. */
static inline double nd_pivot_of(const nd_precision *p, size_t j)
{
    return p->matrix->pivots[j] / (p->scales[j] * p->scales[j]);
}

double nd_log_determinant(const nd_precision *precision);
/* Replace v by H⁻¹v; and by L'⁻¹v, which has the covariance H⁻¹ if that of v is the identity. */
void nd_divide_by_precision(const nd_precision *precision, double *v);
void nd_correlate(const nd_precision *precision, double *v);
/* The entries of H⁻¹ on the pattern of H. */
void nd_invert_precision(nd_precision *precision, double *entries);

#endif
