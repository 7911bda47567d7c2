/* function.h: a function of n numbers, as the solvers see it and as the replay and Lua provide it. */
#ifndef ND_FUNCTION_H
#define ND_FUNCTION_H

#include "linalg/pattern.h"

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

/* Where the derivatives have entries: the Jacobian, if that is wanted and there is one, and otherwise the Hessian.
 * The pattern is the function's own, so whoever keeps it takes a share. It is NULL where they are dense. */
typedef struct {
    bool of_jacobian;
    size_t most; /* entries of a Hessian that is still worth having */
    nd_pattern *pattern;
    bool is_optional; /* the solve can do without it, so it is not worth a long search */
} nd_structure;

/* A matrix is sparse with up to a quarter of its entries, and within what memory allows. */
static inline size_t nd_most_sparse_entries(size_t rows, size_t columns)
{
    const size_t most = 100000000;
    return rows * columns / 4 < most ? rows * columns / 4 : most;
}

/* What is wanted at one point: each pointer that is not NULL. Matrices are stored by columns. */
typedef struct {
    double *value;
    double *gradient;        /* n */
    double *hessian;         /* n by n */
    double *residuals;       /* m, where the value is their sum of squares plus a constant */
    double *jacobian;        /* m by n */
    const double *direction; /* n, given with `product` or `slopes` */
    double *product;         /* n: the Hessian times `direction` */
    double *slopes;          /* m: the Jacobian times `direction`. Only a replay gives it. */
    /* m: the gradient, Hessian, product or structure is that of Σ weight × residual. Only a replay gives those. */
    const double *weights;
    nd_structure *structure; /* alone; only a replay gives it */
    bool gauss_newton;       /* the Hessian without the residuals' own curvature: 2 J'J. Only a replay gives it. */
    nd_rounding *rounding;   /* only a replay or a marginal likelihood gives it */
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
