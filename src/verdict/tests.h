/* tests.h: the parts of the verdict on a minimum. Each gives ND_CONVERGED where it finds nothing wrong. With
 * ND_SLOPING, ND_SADDLE or ND_FLAT, it may leave a lower point as `better`. */
#ifndef ND_VERDICT_TESTS_H
#define ND_VERDICT_TESTS_H

#include "verdict/frame.h"
#include "verdict/inquiry.h"

/* dense.c: from the whole Hessian. It polishes the point, certifies what it can, and calls on the rest. */
nd_status nd_judge_dense(nd_inquiry *inquiry);
/* Its first part alone. */
typedef struct {
    bool certified; /* in every free variable */
    double yield;   /* how far the minimum would fall if `load` were added to the slope; infinite without curvature */
} nd_bowl;
nd_bowl nd_examine_bowl(nd_inquiry *inquiry, const double *load);
/* products.c: from Hessian-vector products, spending about `effort` evaluations. */
nd_status nd_judge_by_products(nd_inquiry *inquiry, size_t effort);

/* certificate.c: whether f provably has a minimum, over the frame's variables, about one Newton step away. */
bool nd_certify(nd_inquiry *inquiry, nd_frame *frame);

/* weak.c: the free variables that are not in the frame. `errors` are relative, by Newton's model, or infinite. */
nd_status nd_judge_weak(nd_inquiry *inquiry, nd_frame *frame, const double *errors);

/* saddle.c: ways down that start along negative curvature; and those that start between the `weak` variables. */
nd_status nd_follow_negative_curvature(nd_inquiry *inquiry, const nd_frame *frame);
nd_status nd_search_saddle(nd_inquiry *inquiry, const size_t *weak, size_t count);

/* smoothed.c: a point at the recorded kinks of f. ND_RUNNING where there are none, or they are not the trouble. */
nd_status nd_judge_smoothed(nd_inquiry *inquiry);

/* hull.c: a point at any other kink, by the gradients around it. */
nd_status nd_judge_by_hull(nd_inquiry *inquiry);
/* Whether the second difference shrinks with the step as a kink's does, and not as a parabola's. */
bool nd_bends_sharply(nd_inquiry *inquiry, const double *step);

/* sparse.c: for a sparse frame. The first leaves in it as many variables as can be certified together. */
void nd_certify_sparse(nd_inquiry *inquiry, nd_frame *frame);
/* A sparse factor leaves out whichever variable of a valley comes last in its order, which may have little part in it,
 * and whose profile then sees little. This leaves out those that move most. */
void nd_choose_leaders(nd_inquiry *inquiry, nd_frame *frame, double *errors);
nd_status nd_follow_sparse_curvature(nd_inquiry *inquiry, const nd_frame *frame);

/* crowd.c: as nd_judge_weak, for a sparse frame. ND_RUNNING where too many variables would need profiles. */
nd_status nd_judge_crowd(nd_inquiry *inquiry, nd_frame *frame, double *errors);

/* bounds.c: whether the value truly rises from each bound that holds a variable. */
nd_status nd_confirm_bounds(nd_inquiry *inquiry);

/* runaway.c: for a point that is no minimum, ND_DIVERGED or ND_NO_FINITE_OPTIMUM if the search was on its way to
 * infinity, and otherwise `status`. */
nd_status nd_recognise_runaway(nd_inquiry *inquiry, nd_ending ending, nd_status status);
bool nd_value_ran_away(const nd_inquiry *inquiry, nd_ending ending);

#endif
