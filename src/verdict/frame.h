/* frame.h: coordinates in which the Hessian is the identity, for as many variables as have curvature of their own.
 *
 * A pivoted Cholesky factor orders the variables from the best determined to the least, and any leading part of it is
 * a frame too. A formed Hessian loses twice the digits that collinear variables share, so the rows of such variables
 * are found again from curvature along the very directions that the factor suggests. */
#ifndef ND_FRAME_H
#define ND_FRAME_H

#include "solve/evaluator.h"

/* The most variables for which a whole Hessian is ever formed. */
enum { ND_MOST_DENSE = 2000 };

typedef struct nd_sparse_frame nd_sparse_frame;

typedef struct {
    const nd_evaluator *f;
    size_t n;
    nd_point at;
    bool differenced; /* the Hessian was */
    double *roots;    /* √|H_ii| */
    double *units;    /* the same, but 1 for 0 */
    double *hessian;  /* in those units, with 0 for entries that are not finite */
    double precision; /* of its entries */
    double noise;     /* of the value; only differences need it */

    size_t *order; /* the `rank` variables of the frame, and then the other included ones */
    size_t rank, included;
    size_t formed;          /* the leading variables whose rows come from the formed Hessian */
    double *factor;         /* L, by `order` */
    double *amplifications; /* by `order`: how much longer a unit step is than the variables' own curvatures suggest */
    double *work, *direction, *product, *scratch_x;
    nd_sparse_frame *sparse; /* or NULL: in place of `hessian` and `factor`; see sparse_frame.h */
} nd_frame;

void nd_frame_init(nd_frame *frame, const nd_evaluator *f, nd_scratch *scratch);
/* Evaluates the point and takes its Hessian. False unless the value and the gradient are finite. */
bool nd_frame_measure(nd_frame *frame, nd_point *point);
/* Makes the frame of the included variables. Those that change f most over their `scales` come first. */
void nd_frame_factor(nd_frame *frame, const bool *include, const double *scales);

/* Whether the Hessian has anything but zeros for variable i. */
bool nd_frame_curves_in(const nd_frame *frame, size_t i);
/* Entry i of H v, in the frame's units, and the sum of the sizes of its terms. */
double nd_frame_bend(const nd_frame *frame, size_t i, const double *v, double *gross);

/* The Hessian times a step, from the function itself, which keeps more digits than the matrix has. */
void nd_frame_product(const nd_frame *frame, const double *step, double *product);

/* Keeps the leading variables. */
void nd_frame_truncate(nd_frame *frame, size_t rank);
/* Adds a variable, if it has curvature of its own beyond rounding. */
bool nd_frame_extend(nd_frame *frame, size_t variable);
/* Adds it in any case, taking `curvature` as that of its profile. */
void nd_frame_impose(nd_frame *frame, size_t variable, double curvature);
/* Adds every included variable that f curves in at all, with the size of that curvature. */
void nd_frame_complete(nd_frame *frame);
/* The move of another variable by `length`, with those of the frame following so as to stay at their best. */
void nd_frame_profile(nd_frame *frame, size_t variable, double length, double *step);
/* The step of that length along axis k of the frame. */
void nd_frame_axis(const nd_frame *frame, size_t k, double length, double *step);
/* The greatest amplification within the frame. */
double nd_frame_amplification(const nd_frame *frame);

/* Differences along the axes cannot give the slope along a collinear direction, so this measures those anew. */
void nd_frame_correct_gradient(const nd_frame *frame, nd_point *point);
/* About the error of such a slope, in the frame's coordinates. */
double nd_frame_slope_error(const nd_frame *frame);

/* A gradient into the frame's coordinates; a step out of them; and a step into them. */
void nd_whiten(const nd_frame *frame, const double *gradient, double *u);
void nd_unwhiten(const nd_frame *frame, const double *u, double *step);
void nd_whiten_step(const nd_frame *frame, const double *step, double *u);
/* step = -H⁻¹ g within the frame. Returns the fall that Newton's model predicts. `step` may be `gradient`. */
double nd_newton_step(const nd_frame *frame, const double *gradient, double *step);
/* About how far each variable moves in a unit step of the frame. */
void nd_frame_spread(const nd_frame *frame, double *spread);

#endif
