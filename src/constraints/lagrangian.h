/* lagrangian.h: the objective and the constraints with their derivatives, sparse where they can be.
 *
 * All but x itself is in natural units: a variable's is its size, and a function's is how much it changes over those.
 * So nothing that is built on this depends on the units that the user chose. */
#ifndef ND_LAGRANGIAN_H
#define ND_LAGRANGIAN_H

#include "constraints/constraints.h"
#include "constraints/jacobian.h"

/* A whole Hessian is formed for at most so many variables. */
enum { ND_MOST_WITH_DENSE_HESSIAN = 3000 };

typedef struct {
    double *x, *c;
    double value, raw_value;     /* the second in the user's units */
    double *gradient, *jacobian; /* the second on its pattern */
    bool is_exact;               /* those did not come from differences */
} nd_site;

/* It must stay where it is. */
typedef struct {
    nd_evaluator f, c; /* of the functions with their kinks smoothed, if a width has been set */
    nd_constraints *constraints;
    size_t n, m;
    double *sizes, *units, unit; /* of the variables, the constraints and the objective */
    nd_sparse_jacobian jacobian;
    nd_pattern *hessian; /* NULL where it is dense and too large */
    bool looks_linear;   /* the slopes are the same at another point */
    bool is_linear;      /* as far as the patterns show */

    struct nd_smoothable {
        nd_function function;
        bool has_kinks;
        double width;
    } smoothable[2];
    nd_pattern *curvatures[2]; /* of the two functions, or NULL where dense */
    nd_colouring colouring;
    double *weights, *direction, *product, *other;
    nd_scratch scratch;
} nd_lagrangian;

double nd_size_of_variable(const nd_problem *problem, size_t j, double x);

/* Finds the patterns and the units at x. False, with the budget stopped, when memory runs out. Close it in any case. */
bool nd_open_lagrangian(nd_lagrangian *l, const nd_evaluator *f, nd_constraints *constraints, const double *x);
void nd_close_lagrangian(nd_lagrangian *l);
/* Whether a branch has changed the patterns, so that it must be opened again. */
bool nd_has_new_patterns(const nd_lagrangian *l, const double *x);

/* Looks for recorded kinks, whose units are then as these moves of the variables make them. */
bool nd_find_smoothable(nd_lagrangian *l, const double *x, const double *moves);
void nd_set_kink_width(nd_lagrangian *l, double width);

nd_site nd_new_site(const nd_lagrangian *l, nd_scratch *scratch);
void nd_copy_site(const nd_lagrangian *l, const nd_site *from, nd_site *to);
/* These fill in the site at its x, and say whether all is finite. The derivatives come with the values. */
bool nd_find_constraints(const nd_lagrangian *l, nd_site *site);
bool nd_find_objective(const nd_lagrangian *l, nd_site *site);
bool nd_find_jacobian(const nd_lagrangian *l, nd_site *site);
bool nd_find_gradient(const nd_lagrangian *l, nd_site *site);

/* out = ∇f - J'λ */
void nd_lagrangian_gradient(const nd_lagrangian *l, const nd_site *site, const double *multipliers, double *out);
/* Of f - λ'c, on its pattern. False where it cannot be had exactly, or is not finite. */
bool nd_lagrangian_hessian(const nd_lagrangian *l, const double *x, const double *multipliers, double *entries);

/* For a site with its Jacobian: what the last bits of x do to constraint i. */
double nd_rounding_of_row(const nd_lagrangian *l, const nd_site *site, size_t i);
/* And by how much it may miss and still hold, given that each variable may be off by
 * this share of its resolution. */
double nd_allowance(const nd_lagrangian *l, const nd_site *site, size_t i, double share);
/* A point is feasible within this share: far below what the tolerance promises, and above the noise of most functions.
 */
#define ND_FEASIBLE_SHARE 1e-4

typedef struct {
    double *values, *units, *allowances;
} nd_survey_results;

/* Those of the constraints at x, in the user's units. */
void nd_survey_constraints(const nd_evaluator *f, nd_constraints *constraints, const double *x,
                           nd_survey_results results);

#endif
