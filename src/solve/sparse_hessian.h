/* sparse_hessian.h: the Hessian of a function that knows where it has entries, from a product for each colour. */
#ifndef ND_SPARSE_HESSIAN_H
#define ND_SPARSE_HESSIAN_H

#include "linalg/colouring.h"
#include "linalg/symmetric.h"
#include "solve/evaluator.h"

/* Whether the Hessian at x is worth keeping as a sparse matrix, and its factor is within reach. A new pattern is
 * analysed, which costs some dozens of gradients; a small problem never has one. */
bool nd_is_sparse(const nd_evaluator *f, const double *x);
/* The same as last found, at no cost; false if it never was. */
bool nd_was_sparse(const nd_evaluator *f);

/* Where it is sparse: the colours of the Hessian's pattern, and the flops of its factor. */
const nd_colouring *nd_sparse_colouring(const nd_evaluator *f);
double nd_sparse_flops(const nd_evaluator *f);

/* The Hessian, in the evaluator's form. It counts as one evaluation, and also evaluates the
 * point. Owned by the cache, and valid until the next call. NULL where it is not sparse, or the solve has stopped. */
const nd_symmetric *nd_sparse_hessian_at(const nd_evaluator *f, nd_point *point);
/* Where the cache's Hessian was found, if that is so near x that another would be no better; otherwise x. */
const double *nd_place_of_sparse_hessian(const nd_evaluator *f, const double *x);

/* 2 J'J v at the place of the last such matrix, with twice the digits that the matrix itself would give. */
void nd_gauss_newton_product(const nd_evaluator *f, const double *direction, double *product);

#endif
