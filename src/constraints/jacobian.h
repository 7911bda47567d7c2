/* jacobian.h: the Jacobian of residuals on its pattern. Short rows come from a product for each colour; and each long
 * one, such as a budget's, which would give every column a colour of its own, from one gradient. */
#ifndef ND_JACOBIAN_H
#define ND_JACOBIAN_H

#include "linalg/colouring.h"
#include "solve/evaluator.h"

typedef struct {
    nd_pattern *pattern;
    bool is_full;
    size_t longest_short; /* of the rows */
    nd_pattern *short_rows;
    nd_colouring colouring;
    double *short_entries, *weights, *direction, *slopes;
} nd_sparse_jacobian;

/* Takes a share of the pattern; NULL stands for a full one. False when memory runs out. */
bool nd_plan_jacobian(nd_sparse_jacobian *j, const nd_evaluator *c, nd_pattern *pattern, nd_scratch *scratch);
void nd_sparse_jacobian_free(nd_sparse_jacobian *j);

/* Returns whether they are exact; otherwise they come from differences. */
bool nd_fill_jacobian(const nd_sparse_jacobian *j, const nd_evaluator *c, const double *x, double *residuals,
                      double *entries);

/* NULL when memory runs out. */
nd_pattern *nd_full_pattern(size_t rows, size_t columns);

#endif
