/* laplace.h: the negative log of a marginal likelihood, with its exact gradient (Kristensen and others 2016):
 *
 *     M(θ) = f(θ, û) + ½ log det(H / 2π),
 *
 * where û is the mode of the effects and H the Hessian there; and with any correction by quadrature. */
#ifndef ND_LAPLACE_H
#define ND_LAPLACE_H

#include "marginal/quadrature.h"

typedef struct {
    nd_joint joint;
    nd_curvature curvature;
    nd_mode mode;
    nd_blocks blocks;
    nd_quadrature quadrature;
    enum { ND_BLOCKS_UNTRIED, ND_BLOCKS_ADD_UP, ND_BLOCKS_FAIL } separation;

    /* At the parameters that the mode has. */
    bool is_current;
    nd_mode_outcome outcome;
    size_t points; /* of the value; 0 before there is one */
    double value;
    double *inverse; /* on the pattern of H: the weights that M puts on it, ½ H⁻¹ but for quadrature */
    nd_pair slopes;  /* of M - f */

    /* The search for a mode starts from one of these effects. */
    double *first, *last, *best, best_value;

    nd_id direction, parameter_direction; /* inputs like u and θ */
    nd_program *through_mode, *across, *rounding;
    bool rounding_is_complete;
} nd_laplace;

/* False where H is too large and dense, or the joint has failed. Close it in any case. */
bool nd_open_laplace(nd_laplace *laplace, nd_replay *replay, const double *is_effect, const double *point);
void nd_close_laplace(nd_laplace *laplace);

/* Finds the mode for these parameters, unless it has that. All that follows needs ND_AT_MODE. */
nd_mode_outcome nd_move_laplace(nd_laplace *laplace, const double *theta);
bool nd_allows_quadrature(nd_laplace *laplace);
/* One point is Laplace's approximation. */
double nd_marginal_value(nd_laplace *laplace, size_t points);
/* Both are for the last value. The first only sets `inverse` and `slopes`. */
void nd_pull_back_marginal(nd_laplace *laplace);
void nd_marginal_gradient(nd_laplace *laplace, double *gradient);
/* Of Laplace's approximation. */
nd_rounding nd_marginal_rounding(nd_laplace *laplace);
/* ∂û/∂θ times a direction. */
void nd_follow_mode(nd_laplace *laplace, const double *direction, double *move);

#endif
