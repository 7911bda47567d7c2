/* function.h: a function of n numbers, as the solvers see it and as the replay and Lua provide it. */
#ifndef ND_FUNCTION_H
#define ND_FUNCTION_H

#include <stdbool.h>

#include <stddef.h>

/* How much a derivative may cost. */
typedef enum {
    ND_FOR_SEARCH,    /* good enough to find the way */
    ND_PRECISE,       /* all the accuracy that can be had */
    ND_SECOND_OPINION /* as precise, but with differences on other steps */
} nd_accuracy;

/* A bound on the rounding error of a value. */
typedef struct {
    double bound;
    bool complete; /* it covers every operation */
} nd_rounding;

/* What is wanted at one point: each pointer that is not NULL. Matrices are stored by columns. */
typedef struct {
    double *value;
    double *gradient;        /* n */
    double *hessian;         /* n by n */
    double *residuals;       /* m, where the value is their sum of squares plus a constant */
    double *jacobian;        /* m by n */
    const double *direction; /* n, given with `product` */
    double *product;         /* n: the Hessian times `direction` */
    bool gauss_newton;       /* the Hessian without the residuals' own curvature: 2 J'J. Only a replay gives it. */
    nd_rounding *rounding;   /* only a replay gives it */
    /* Only a replay with kinks answers these. `kink_scales` (n, alone) sets the unit of each kink: how far its argument
     * moves when the variables move by about that much. A width then asks for the function with every kink smoothed
     * over that many of its units. */
    const double *kink_scales;
    double kink_width;
    bool plain; /* by the user's own code, never by a replay */
    nd_accuracy accuracy;
} nd_request;

typedef enum {
    ND_ANSWERED,
    ND_NO_DERIVATIVE, /* values and residuals can always be had, but this derivative cannot */
    ND_FAILED
} nd_answer;

typedef struct {
    nd_answer (*evaluate)(void *context, const double *x, const nd_request *request);
    void *context;
} nd_function;

#endif
