/* check.h: whether a model's replay can be trusted, by comparing it with plain calls. */
#ifndef ND_CHECK_H
#define ND_CHECK_H

#include "model/model.h"
#include "solve/evaluator.h"
#include "solve/transform.h"

typedef struct {
    nd_model *model;
    nd_transform *transform; /* of the model's function */
    nd_evaluator f;          /* of the transformed function, and precise */
    nd_point *point;         /* whose value is that of a plain call */
    uint64_t seed;
    const double *searched; /* or NULL: the value that a search has just verified at the point */
    bool precedes_newton;   /* unless the function is a sum of squares, its Hessian here is wanted next */
} nd_check;

/* Whether the replay matches plain calls at the point and, where that is not enough, near it. Records first if need
 * be. If not, recording is given up. Derivatives up to `order` are checked too. */
bool nd_check_replay(const nd_check *check, int order);
/* The value of a plain call at these search variables. */
double nd_plain_value(const nd_check *check, const double *z);

#endif
