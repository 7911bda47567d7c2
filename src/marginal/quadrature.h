/* quadrature.h: adaptive Gauss-Hermite quadrature over small blocks of effects (Liu and Pierce 1994), as a correction
 * to Laplace's approximation. With f the block's value, H = L L' at its mode and x the rule's nodes, that is
 *
 *     -log Σ w exp(f(mode) - f(mode + L'⁻¹x) + x'x / 2).
 *
 * A node at which f is NaN lies outside the density's support. All blocks go through the nodes together. */
#ifndef ND_QUADRATURE_H
#define ND_QUADRATURE_H

#include "marginal/blocks.h"
#include "marginal/mode.h"

enum { ND_LARGEST_BLOCK = 3, ND_MOST_POINTS = 150 };

typedef struct {
    nd_mode *mode;
    const nd_blocks *blocks;
    nd_id values, weights; /* by block: a column, and an input */
    nd_program *forward, *backward;
    size_t points; /* of the present rule, along each axis */
    double nodes[ND_MOST_POINTS], log_weights[ND_MOST_POINTS];
    double *axes[ND_LARGEST_BLOCK];    /* by effect: the columns of L'⁻¹ */
    double *moments[ND_LARGEST_BLOCK]; /* by effect: Σ x × slope over the nodes */
    double *u, *at_mode, *log_sums, *shares;
} nd_quadrature;

/* False unless the joint is a sum over small blocks. */
bool nd_open_quadrature(nd_quadrature *quadrature, nd_mode *mode, const nd_blocks *blocks);
/* Each block's share of the joint's value at these effects, until the next call; or NULL. */
const double *nd_block_values(nd_quadrature *quadrature, double *effects);
/* At the present mode. NaN where the blocks prove not to add up. */
double nd_quadrature_correction(nd_quadrature *quadrature, size_t points);
/* Adds the slopes of the last correction: those in the point, and as weights on the pattern, those in H. */
void nd_pull_back_quadrature(nd_quadrature *quadrature, nd_pair slopes, double *weights);

#endif
