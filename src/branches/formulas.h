/* formulas.h: expressions in what one turn of a loop reads. Equal ones are shared, so what the paths have in common is
 * computed once, and a choice between two of them is moved down to where they differ. */
#ifndef ND_FORMULAS_H
#define ND_FORMULAS_H

#include "branches/turns.h"

enum { ND_MOST_FORMULAS = 4096, ND_PROBES = 3, ND_LEAF = ND_ELEMENT };

typedef struct {
    nd_read leaf; /* its source is ND_UNREAD for an operation */
    int code, in[ND_OPERANDS];
    uint64_t adds_to;         /* a bit for each variable whose last value is one of its terms */
    double probes[ND_PROBES]; /* its values where leaves, and all that is not linear, are replaced by random numbers */
} nd_formula;

/* A formula is known by its index, which is above those of its operands. 0 is nothing. */
typedef struct {
    nd_tape *tape;
    nd_formula *all;
    size_t count, capacity;
    int zero, one;
    bool failed; /* too many, or out of memory */
} nd_formulas;

/* The caller frees `all`. */
void nd_formulas_init(nd_formulas *formulas, nd_tape *tape);
int nd_leaf(nd_formulas *formulas, nd_read read);
int nd_formula_of(nd_formulas *formulas, int code, const int in[ND_OPERANDS]);

/* x where the comparison holds, and otherwise y. Where their gap is a multiple of the comparison's, they meet in a
 * kink, and this is their min or max, which the verdict knows how to smooth. */
int nd_choice(nd_formulas *formulas, int comparison, int x, int y);
/* What a formula adds to the last value of a variable, which must be among its `adds_to`. */
int nd_increment(nd_formulas *formulas, int sum, int variable);

#endif
