/* frame.h: coordinates in which the Hessian is the identity, for as many variables as have curvature of their own.
 *
 * A pivoted Cholesky factor orders the variables from the best determined to the least, and any leading part of it is
 * a frame too. refine.h adds the variables that are too collinear for it. */
#ifndef ND_FRAME_H
#define ND_FRAME_H

#include "solve/evaluator.h"

/* The most variables for which a whole Hessian is ever formed. */
enum { ND_MOST_DENSE = 2000 };
/* A curvature must be this many times its error. */
enum { ND_CLEAR_OF_ERROR = 4 };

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
/* Makes a frame of those included variables that the formed Hessian determines well. Those that change f most over
 * their `scales` come first. */
void nd_frame_form(nd_frame *frame, const bool *include, const double *scales);
/* Exchanges the variable at that place in the order with the one at `rank`. */
void nd_frame_bring_forward(nd_frame *frame, size_t from);

/* Whether the Hessian has anything but zeros for variable i. */
bool nd_frame_curves_in(const nd_frame *frame, size_t i);
/* Entry i of H v, in the frame's units, and the sum of the sizes of its terms. */
double nd_frame_bend(const nd_frame *frame, size_t i, const double *v, double *gross);

/* Keeps the leading variables. */
void nd_frame_truncate(nd_frame *frame, size_t rank);
/* The step of that length along axis k of the frame. */
void nd_frame_axis(const nd_frame *frame, size_t k, double length, double *step);
/* The greatest amplification within the frame. */
double nd_frame_amplification(const nd_frame *frame);

/* A gradient into the frame's coordinates; a step out of them; and a step into them. */
void nd_whiten(const nd_frame *frame, const double *gradient, double *u);
void nd_unwhiten(const nd_frame *frame, const double *u, double *step);
void nd_whiten_step(const nd_frame *frame, const double *step, double *u);
/* step = -H⁻¹ g within the frame. Returns the fall that Newton's model predicts. `step` may be `gradient`. */
double nd_newton_step(const nd_frame *frame, const double *gradient, double *step);
/* About how far each variable moves in a unit step of the frame. */
void nd_frame_spread(const nd_frame *frame, double *spread);

#endif
