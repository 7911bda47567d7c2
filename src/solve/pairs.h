/* pairs.h: the latest steps s and gradient changes y of a limited-memory method, with their inner products. */
#ifndef ND_PAIRS_H
#define ND_PAIRS_H

#include "solve/method.h"

typedef struct {
    size_t n, capacity, count;
    double **s, **y;      /* oldest first */
    double *sy, *yy, *ss; /* capacity by capacity: s_i'y_j is sy[i + j * capacity] */
    double *sg, *yg;      /* products with the present gradient */
    double *partial_sums;
    const double *weight; /* or NULL: a diagonal W, which makes yy and yg those of W y */
    bool complete;        /* also keep ss, and sy below its diagonal */
} nd_pairs;

void nd_pairs_init(nd_pairs *pairs, nd_run *run, bool complete);
/* Adds the move from run->point to run->trial unless its curvature is not positive, dropping the oldest if full. */
void nd_pairs_add(nd_pairs *pairs, const nd_run *run);
/* out = W (g_weight × g + Σ y_weight[k] y_k) + Σ s_weight[k] s_k */
void nd_pairs_combine(const nd_pairs *pairs, double g_weight, const double *g, const double *s_weight,
                      const double *y_weight, double *out);

#endif
