/* jets.h: a jet is a value with all its partial derivatives up to some order, by order and then by rank. */
#ifndef ND_JETS_H
#define ND_JETS_H

#include "ops/ops.h"

enum { ND_HIGHEST_ORDER = 4 };

/* The variables that a derivative is taken in, rising. */
typedef struct {
    int order;
    size_t of[ND_HIGHEST_ORDER];
} nd_multi_index;

size_t nd_count_of_order(size_t variables, int order);
/* Those of all lower orders, which is where this one begins in a jet. */
size_t nd_count_below(size_t variables, int order);
/* Among those of its order. It does not depend on the number of variables. */
size_t nd_rank_of(nd_multi_index index);
nd_multi_index nd_raised(nd_multi_index index, size_t variable);
/* To the next rank. Zeros are the first. */
void nd_advance_index(nd_multi_index *index);

/* What derivatives of this order are computed to, for a value that has this tolerance. */
double nd_tolerance_of_order(double tolerance, int order);

typedef struct {
    const nd_id *variables; /* inputs that are single numbers, or ND_NONE for one that the graph does not read */
    size_t variable_count;
    int order;
    const nd_id *const *moving; /* the jets of other inputs, which depend on the variables */
    size_t moving_count;
} nd_jet_space;

/* Completes a jet from its first node, by the chain rule. A derivative may stand for itself repeated. */
void nd_prolong(nd_graph *graph, const nd_jet_space *space, nd_id *jet);

#endif
