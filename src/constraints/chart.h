/* chart.h: the problem along the constraints that bind, as one with nothing but bounds.
 *
 * Its variables are those that the basis leaves free, and then the value of each inequality in the basis, which has the
 * bound 0. The basic variables follow, by Newton's method. So any method, the verdict and standard errors work on it as
 * they are. The other constraints are ignored, which can only make a minimum harder to show; or else they are walls. */
#ifndef ND_CHART_H
#define ND_CHART_H

#include "constraints/basis.h"

#define ND_NO_BLOCKER SIZE_MAX

/* It must stay where it is. */
typedef struct {
    nd_lagrangian l;
    nd_basis basis;
    nd_problem problem;
    double *origin;  /* the point at which it was opened */
    size_t *meaning; /* by variable: one of x, or from n on a place in the basis */
    bool has_walls;
    bool is_at_edge; /* the objective ends at one of its inequalities */
    bool is_off;     /* the last point could not be placed, or lay beyond a wall */
    size_t blocker;  /* the constraint, or from m on the variable's bound, that last barred a point */

    nd_site site, sloped; /* the last point; and that of the last Jacobian, which the basis holds factorised */
    nd_site anchor;
    double *u; /* of `site` */
    bool is_solved, has_slopes, has_gradient, has_hessian;
    double width;
    double *targets, *multipliers, *allowances, *hessian;
    double *by_row, *by_variable, *image;
} nd_chart;

/* Whether a chart can be afforded, with so many variables of its own. */
bool nd_fits_chart(const nd_constraints *constraints, size_t most_variables);

/* For a chart whose Lagrangian is open: puts x on the constraints and bounds that bind. False where that fails. */
bool nd_open_chart(nd_chart *chart, const double *x);
void nd_close_chart(nd_chart *chart);

nd_function nd_chart_function(nd_chart *chart);

/* The whole point, which lasts until the next call; NULL where the basic variables cannot follow. */
const double *nd_chart_place(nd_chart *chart, const double *u);
/* At that point: dx for a move du, and whether it could be had. */
bool nd_chart_stretch(nd_chart *chart, const double *du, double *dx);
/* The constraint that it breaks most; ND_NO_BLOCKER where it is feasible. */
size_t nd_chart_fault(nd_chart *chart);
/* A wall close by, which is not in the basis; or ND_NO_BLOCKER. */
size_t nd_chart_obstacle(const nd_chart *chart);
/* Sets the constraints' multipliers there, and lets go of those that have come off. `gradient` gets the objective's. */
bool nd_report_chart(nd_chart *chart, double *gradient);

#endif
