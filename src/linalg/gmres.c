/* In the form of conjugate residuals, which keeps the residual itself, and so needs no rotations. */
#include "linalg/gmres.h"

#include <float.h>

#include "linalg/vector.h"

enum { MOST_STEPS = 24 };
/* Shares of b: the residual that is sought, and the one that will do. */
static const double SOUGHT = 1e-12, ENOUGH = 1e-7;
/* Rounding leaves a residual of this share of x, for a matrix whose entries are about 1. */
static const double ROUNDING = 8 * DBL_EPSILON;
/* A solution that has grown so far beyond the nearby one runs along a null vector. */
static const double MOST_GROWTH = 1e6;

nd_gmres nd_new_gmres(size_t n, nd_scratch *scratch)
{
    return (nd_gmres){n, .room = nd_scratch_doubles(scratch, (3 + 2 * MOST_STEPS) * n)};
}

bool nd_refine_by_gmres(nd_gmres *g, nd_linear_map *multiply, nd_linear_map *solve_nearby, void *context, double *b)
{
    size_t n = g->n;
    double *nearby = g->room, *x = nearby + n, *residual = x + n, *pairs = residual + n;
    solve_nearby(context, b, nearby);
    multiply(context, nearby, residual);
    nd_step(n, b, -1, residual, residual);
    nd_copy(n, nearby, x);
    double given = nd_norm(n, b), length = nd_norm(n, nearby), left = nd_norm(n, residual);
    double goal = nd_max(SOUGHT * given, nd_min(ROUNDING * length, ENOUGH * given));
    for (g->steps = 0; g->steps < MOST_STEPS && left > goal; g->steps++) {
        double *step = pairs + 2 * g->steps * n, *image = step + n;
        solve_nearby(context, residual, step);
        multiply(context, step, image);
        for (const double *old = pairs; old < step; old += 2 * n)
            nd_step(2 * n, step, -nd_dot(n, image, old + n), old, step);
        double size = nd_norm(n, image);
        if (!(size > 0))
            break;
        nd_scale(2 * n, 1 / size, step);
        double share = nd_dot(n, residual, image);
        nd_step(n, x, share, step, x);
        nd_step(n, residual, -share, image, residual);
        left = nd_norm(n, residual);
    }
    multiply(context, x, residual);
    nd_step(n, b, -1, residual, residual);
    bool is_solved = nd_norm(n, residual) <= ENOUGH * given && nd_norm(n, x) <= MOST_GROWTH * length;
    nd_copy(n, is_solved ? x : nearby, b);
    return is_solved;
}
