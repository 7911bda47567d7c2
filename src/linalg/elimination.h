/* elimination.h: the plan for factorising every symmetric matrix with one pattern. CHOLMOD chooses the order and groups
 * the factor's columns into supernodes, which are dense panels and form a tree. A plan is a counted reference. */
#ifndef ND_ELIMINATION_H
#define ND_ELIMINATION_H

#include "base/scratch.h"
#include "linalg/pattern.h"

/* Rows and columns are numbered in the order of elimination. A supernode's rows begin with its own columns. */
typedef struct {
    int32_t first, width, height;
    int32_t parent;      /* -1 at a root; children come before their parent */
    bool is_eldest;      /* it is its parent's first child */
    bool is_in_branch;   /* see nd_branch */
    size_t rows, values; /* where it begins in `rows` and `in_parent`, and among the factor's values */
    size_t square;       /* where its square on the rows below begins, in the room for such squares */
} nd_supernode;

/* The supernodes from `first` to `root`: a subtree that one thread can work on alone. */
typedef struct {
    int32_t first, root;
} nd_branch;

/* An entry of the matrix on or below the diagonal, and its row in the panel of its column. */
typedef struct {
    int32_t entry, row;
} nd_placing;

typedef struct {
    size_t references, n;
    nd_pattern *pattern;
    int32_t *diagonal; /* by variable: its entry of the pattern */
    int32_t *variable; /* by column */
    nd_supernode *supernodes;
    size_t supernode_count, tallest;
    int32_t *rows;
    int32_t *in_parent; /* for each row below a supernode's own: its place among the parent's rows */
    nd_branch *branches;
    size_t branch_count;
    nd_placing *placings;
    int32_t *first_placing; /* by column */
    size_t values, largest_panel;
    size_t
        square_values; /* the room for squares. One is in use from its first child on, until it has met its parent. */
    double flops;      /* of one factorisation */
    nd_scratch scratch;
} nd_elimination;

static inline bool nd_is_leaf(const nd_elimination *plan, int32_t s)
{
    return s == 0 || plan->supernodes[s - 1].parent != s;
}

/* Whether it is in the trunk, or is the root of a branch. */
static inline bool nd_meets_trunk(const nd_elimination *plan, int32_t s)
{
    return plan->supernodes[s].parent < 0 || !plan->supernodes[plan->supernodes[s].parent].is_in_branch;
}

/* The limits of a factor that a search makes again and again: some seconds, and 1.6 GB. */
static const double ND_MOST_FACTOR_FLOPS = 2e11, ND_MOST_FACTOR_VALUES = 2e8;

/* Shares the pattern, which must be as nd_pattern_symmetric makes them. NULL when memory runs out, or where the
 * factor would exceed either limit. */
nd_elimination *nd_plan_elimination(nd_pattern *pattern, double most_flops, double most_values);
nd_elimination *nd_elimination_share(nd_elimination *plan);
void nd_elimination_release(nd_elimination *plan);

#endif
