/* barrier.h: the problem that an interior-point method solves for each μ, and its Newton step:
 *
 *     minimise f + μ Σ log(1 + 10 / gap), with the equalities 0, and each inequality equal to its gap
 *
 * A bound has a gap too. Each gap has a dual, and for a narrow one gap × dual = μ at the solution. */
#ifndef ND_BARRIER_H
#define ND_BARRIER_H

#include "constraints/filter.h"
#include "constraints/lagrangian.h"
#include "linalg/kkt.h"

/* An inequality, or with a sign one bound of a variable: 1 for the lower. */
typedef struct {
    size_t index;
    int sign;
} nd_wall;

typedef struct {
    nd_site site;
    double *gaps;
} nd_iterate;

/* The unknowns of kkt.h, with the multipliers' moves negated; and what follows from those. */
typedef struct {
    double *moves, *gaps, *duals;
    double longest, longest_for_duals; /* that keep those above 0 */
    double slope;                      /* of the barrier's value */
} nd_barrier_step;

/* It must stay where it is. */
typedef struct {
    nd_lagrangian l;
    nd_kkt *kkt;
    double mu;
    nd_wall *walls;
    size_t wall_count;
    nd_iterate now, trial;
    double *multipliers, *duals;          /* an inequality's multiplier is its dual */
    double *earlier_gaps, *earlier_duals; /* at the solution for a greater μ, or 0 */
    double *hessian, *diagonal;
    double last_shift;             /* of the Hessian, for its inertia */
    double *stationarity, *misses; /* ∇f - J'λ; and by constraint, c less any gap */
    nd_barrier_step step, corrected;
} nd_barrier;

/* Moves x inside its bounds. False where the functions are not finite there, or the solve has stopped. */
bool nd_open_barrier(nd_barrier *b, const nd_evaluator *f, nd_constraints *constraints, const double *x, double mu);
void nd_close_barrier(nd_barrier *b);
/* The derivatives at `now`, and what follows from them. False where they are not finite. */
bool nd_linearise(nd_barrier *b);

/* How far `now` is from the solution for μ. */
double nd_barrier_error(const nd_barrier *b);
nd_standing nd_standing_of(const nd_barrier *b, const nd_iterate *at);
/* Adds c less the gaps to `misses`. */
void nd_add_misses(const nd_barrier *b, const nd_iterate *at, double *misses);

/* Factorises, with the Hessian shifted by as much as a minimum needs, and sets `step`. False where no shift serves. */
bool nd_find_barrier_step(nd_barrier *b);
/* Another step from the same factor, which is to remove these misses. */
void nd_solve_for_misses(nd_barrier *b, const double *misses, nd_barrier_step *step);
/* Sets `trial` and its values. False where they are not finite. */
bool nd_try_barrier_step(nd_barrier *b, const nd_barrier_step *step, double length);
void nd_take_barrier_step(nd_barrier *b, const nd_barrier_step *step, double length);

/* With `remembers`, `now` is what later points are compared with, to see which gaps close. */
void nd_set_mu(nd_barrier *b, double mu, bool remembers);
/* Whether each wall is clearly binding, or clearly not. */
bool nd_walls_are_sorted(const nd_barrier *b);

/* Leaves the multipliers and the firmness with the constraints. */
void nd_report_barrier(const nd_barrier *b);

#endif
