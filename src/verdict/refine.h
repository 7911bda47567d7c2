/* refine.h: the axes of a frame that its factor cannot give. A formed Hessian loses twice the digits that collinear
 * variables share, so the rows of such variables are found again from curvature along the very directions that the
 * factor suggests. */
#ifndef ND_REFINE_H
#define ND_REFINE_H

#include "verdict/frame.h"

/* As nd_frame_form, and then adds every other included variable that it can. */
void nd_frame_factor(nd_frame *frame, const bool *include, const double *scales);
/* Adds a variable, if it has curvature of its own beyond rounding. */
bool nd_frame_extend(nd_frame *frame, size_t variable);
/* Adds it in any case, taking `curvature` as that of its profile. */
void nd_frame_impose(nd_frame *frame, size_t variable, double curvature);
/* Adds every included variable that f curves in at all, with the size of that curvature. */
void nd_frame_complete(nd_frame *frame);
/* The move of another variable by `length`, with those of the frame following so as to stay at their best. */
void nd_frame_profile(nd_frame *frame, size_t variable, double length, double *step);

/* The Hessian times a step, from the function itself, which keeps more digits than the matrix has. */
void nd_frame_product(const nd_frame *frame, const double *step, double *product);

/* Differences along the axes cannot give the slope along a collinear direction, so this measures those anew. */
void nd_frame_correct_gradient(const nd_frame *frame, nd_point *point);
/* About the error of such a slope, in the frame's coordinates. */
double nd_frame_slope_error(const nd_frame *frame);

#endif
