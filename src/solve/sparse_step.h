/* sparse_step.h: the step of a quadratic model whose Hessian is sparse. */
#ifndef ND_SPARSE_STEP_H
#define ND_SPARSE_STEP_H

#include "solve/quadratic.h"

/* As nd_quadratic_step, but in the model's units. A step that the radius holds counts as that long. */
double nd_sparse_step(nd_quadratic *model, double radius, double *step);

#endif
