/* quadratic.h: a quadratic model of f, and its exact minimiser within an ellipsoid (Moré and Sorensen 1983). */
#ifndef ND_QUADRATIC_H
#define ND_QUADRATIC_H

#include "linalg/symmetric.h"
#include "solve/problem.h"

typedef struct {
    size_t n;
    /* Newton: g'p + p'Hp / 2, with `matrix` H and `vector` g.
     * Gauss-Newton: |c + R p|² - |c|², with `matrix` R and `vector` c, which keeps twice the digits of R'R.
     * With `sparse`, both have Newton's form, and that is H. */
    bool gauss_newton;
    const double *matrix, *vector;
    nd_symmetric *sparse;
    double *units; /* the region is |units ⊙ p| <= radius */
    bool *fixed;   /* variables that may not move */

    bool diagonalised; /* or with `sparse`, factorised with the shift */
    double *axes, *curvatures, *slopes, *work, *spare;
    double *weights, *factored_weights, shift; /* the second are 0 until there is a factor */
    bool is_damped;                            /* the last sparse step was */
    bool is_singular;                          /* J'J has been, so it always gets a shift */
} nd_quadratic;

void nd_quadratic_init(nd_quadratic *model, nd_scratch *scratch, size_t n, bool gauss_newton, bool sparse);
/* Call after changing the matrix, the vector, the units or what is fixed. */
void nd_quadratic_changed(nd_quadratic *model);

/* Writes the step, and returns its length in the model's units; NaN where the model is not finite. An infinite
 * radius gives the Newton step, or where there is none the length of the scaled gradient. */
double nd_quadratic_step(nd_quadratic *model, double radius, double *step);
/* About the square root of the size of the curvature in variable i. */
double nd_quadratic_root(const nd_quadratic *model, size_t i);
/* The fall in f that the model predicts. */
double nd_quadratic_fall(nd_quadratic *model, const double *step);

#endif
