#include "linalg/elimination.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <suitesparse/cholmod.h>

/* A branch has at most this share of the work, and at least the flops that repay waking a thread. */
static const double BRANCH_SHARE = 1. / 8, LEAST_BRANCH_FLOPS = 2e5;
/* Moving a value in and out of a front costs about this many flops. */
static const double FLOPS_OF_A_MOVE = 20;

/* Nested dissection takes longer to find than minimum degree, which a fit repays if the factor takes this many flops
 * for each entry of the matrix. It seldom saves more than the second factor. */
static const double DISSECTED_FLOPS = 5000, DISSECTION_SAVES = 5;
/* Supernodes up to this width are merged though they are then mostly zeros. The default doubles the memory of a band.
 */
enum { NARROW_SUPERNODE = 8 };

nd_elimination *nd_elimination_share(nd_elimination *plan)
{
    if (plan)
        plan->references++;
    return plan;
}

void nd_elimination_release(nd_elimination *plan)
{
    if (plan && --plan->references == 0) {
        nd_pattern_release(plan->pattern);
        nd_scratch_free(&plan->scratch);
        free(plan);
    }
}

static int32_t *indices(nd_scratch *scratch, size_t count)
{
    return nd_scratch_take(scratch, count, sizeof(int32_t));
}

static void copy_supernodes(nd_elimination *plan, const cholmod_factor *symbolic, int32_t *owner)
{
    const int *first = symbolic->super, *rows = symbolic->pi;
    memcpy(plan->variable, symbolic->Perm, plan->n * sizeof *plan->variable);
    memcpy(plan->rows, symbolic->s, symbolic->ssize * sizeof *plan->rows);
    for (size_t s = 0; s < plan->supernode_count; s++) {
        nd_supernode node = {.first = first[s],
                             .width = first[s + 1] - first[s],
                             .height = rows[s + 1] - rows[s],
                             .rows = (size_t)rows[s],
                             .values = plan->values};
        plan->supernodes[s] = node;
        size_t panel = (size_t)node.width * (size_t)node.height;
        plan->values += panel;
        plan->largest_panel = panel > plan->largest_panel ? panel : plan->largest_panel;
        plan->tallest = (size_t)node.height > plan->tallest ? (size_t)node.height : plan->tallest;
        for (int32_t j = node.first; j < node.first + node.width; j++)
            owner[j] = (int32_t)s;
    }
}

static void link_parents(nd_elimination *plan, const int32_t *owner, bool *has_child)
{
    for (nd_supernode *node = plan->supernodes; node < plan->supernodes + plan->supernode_count; node++) {
        const int32_t *rows = plan->rows + node->rows;
        node->parent = node->height > node->width ? owner[rows[node->width]] : -1;
        if (node->parent < 0)
            continue;
        const nd_supernode *parent = &plan->supernodes[node->parent];
        node->is_eldest = !has_child[node->parent];
        has_child[node->parent] = true;
        for (int32_t i = node->width; i < node->height; i++)
            plan->in_parent[node->rows + i] = nd_place_among(plan->rows + parent->rows, parent->height, rows[i]);
    }
}

static void place_entries(nd_elimination *plan, int32_t *column_of, int32_t *place)
{
    const nd_pattern *p = plan->pattern;
    int32_t count = 0;
    for (size_t j = 0; j < plan->n; j++)
        column_of[plan->variable[j]] = (int32_t)j;
    for (const nd_supernode *node = plan->supernodes; node < plan->supernodes + plan->supernode_count; node++) {
        for (int32_t i = 0; i < node->height; i++)
            place[plan->rows[node->rows + i]] = i;
        for (int32_t j = node->first; j < node->first + node->width; j++) {
            int32_t variable = plan->variable[j];
            for (int32_t k = p->first[variable]; k < p->first[variable + 1]; k++) {
                int32_t i = column_of[p->column[k]];
                if (i >= j)
                    plan->placings[count++] = (nd_placing){k, place[i]};
                if (i == j)
                    plan->diagonal[variable] = k;
            }
            plan->first_placing[j + 1] = count;
        }
    }
}

/* They depend on the pattern alone, so the number of threads changes no bit. */
static void choose_branches(nd_elimination *plan, double *work, int32_t *descendants)
{
    double total = 0;
    for (size_t s = 0; s < plan->supernode_count; s++) {
        const nd_supernode *node = &plan->supernodes[s];
        double own = (node->width + FLOPS_OF_A_MOVE) * node->height * node->height;
        total += own;
        work[s] += own;
        if (node->parent >= 0) {
            work[node->parent] += work[s];
            descendants[node->parent] += descendants[s] + 1;
        }
    }
    for (int32_t s = (int32_t)plan->supernode_count - 1; s >= 0; s--) {
        if (work[s] > BRANCH_SHARE * total || work[s] < LEAST_BRANCH_FLOPS)
            continue;
        nd_branch branch = plan->branches[plan->branch_count++] = (nd_branch){s - descendants[s], s};
        for (int32_t inner = branch.first; inner <= branch.root; inner++)
            plan->supernodes[inner].is_in_branch = true;
        s = branch.first;
    }
}

/* Squares lie on two stacks, which a parent and its children never share. */
typedef struct {
    size_t below[2]; /* the room of the ancestors that are in use with it */
    bool stack;
} stacking;

static size_t square_size(const nd_supernode *node)
{
    return (size_t)(node->height - node->width) * (size_t)(node->height - node->width);
}

/* Gives room of their own to the supernodes of a branch, or to those of the trunk. */
static void stack_squares(nd_elimination *plan, nd_branch range, bool of_branch, stacking *of)
{
    size_t tops[2] = {0, 0};
    for (int32_t s = range.root; s >= range.first; s--) {
        nd_supernode *node = &plan->supernodes[s];
        if (node->is_in_branch != of_branch)
            continue;
        if (node->parent >= 0 && node->parent <= range.root) {
            of[s] = of[node->parent];
            of[s].below[of[s].stack] += node->is_eldest ? 0 : square_size(&plan->supernodes[node->parent]);
            of[s].stack = !of[s].stack;
        }
        size_t top = of[s].below[of[s].stack] + square_size(node);
        tops[of[s].stack] = top > tops[of[s].stack] ? top : tops[of[s].stack];
    }
    for (int32_t s = range.root; s >= range.first; s--)
        if (plan->supernodes[s].is_in_branch == of_branch)
            plan->supernodes[s].square = plan->square_values + (of[s].stack ? tops[0] : 0) + of[s].below[of[s].stack];
    plan->square_values += tops[0] + tops[1];
}

static bool fill_plan(nd_elimination *plan, const cholmod_factor *symbolic)
{
    size_t n = plan->n, count = plan->supernode_count = symbolic->nsuper;
    nd_scratch *kept = &plan->scratch, work = {0};
    plan->diagonal = indices(kept, n);
    plan->variable = indices(kept, n);
    plan->first_placing = indices(kept, n + 1);
    plan->rows = indices(kept, symbolic->ssize);
    plan->in_parent = indices(kept, symbolic->ssize);
    plan->supernodes = nd_scratch_take(kept, count, sizeof *plan->supernodes);
    plan->branches = nd_scratch_take(kept, count, sizeof *plan->branches);
    plan->placings = nd_scratch_take(kept, (nd_pattern_entries(plan->pattern) + n) / 2, sizeof *plan->placings);
    int32_t *owner = indices(&work, n), *place = indices(&work, n), *descendants = indices(&work, count);
    bool *has_child = nd_scratch_take(&work, count, sizeof *has_child);
    double *flops = nd_scratch_doubles(&work, count);
    stacking *stackings = nd_scratch_take(&work, count, sizeof *stackings);
    bool ready = !kept->failed && !work.failed;
    if (ready) {
        copy_supernodes(plan, symbolic, owner);
        link_parents(plan, owner, has_child);
        place_entries(plan, owner, place);
        choose_branches(plan, flops, descendants);
        stack_squares(plan, (nd_branch){0, (int32_t)count - 1}, false, stackings);
        for (size_t b = 0; b < plan->branch_count; b++)
            stack_squares(plan, plan->branches[b], true, stackings);
    }
    nd_scratch_free(&work);
    return ready;
}

typedef struct {
    cholmod_factor *symbolic;
    double flops, values; /* infinite without it */
} candidate;

static candidate analyse(cholmod_sparse *matrix, int ordering, cholmod_common *common)
{
    common->method[0].ordering = ordering;
    cholmod_factor *symbolic = cholmod_analyze(matrix, common);
    return symbolic ? (candidate){symbolic, common->fl, common->lnz} : (candidate){NULL, INFINITY, INFINITY};
}

nd_elimination *nd_plan_elimination(nd_pattern *pattern, double most_flops, double most_values)
{
    nd_elimination *plan = pattern ? malloc(sizeof *plan) : NULL;
    if (!plan)
        return NULL;
    *plan = (nd_elimination){.references = 1, .n = pattern->rows, .pattern = nd_pattern_share(pattern)};
    cholmod_sparse matrix = {.nrow = plan->n,
                             .ncol = plan->n,
                             .nzmax = nd_pattern_entries(pattern),
                             .p = pattern->first,
                             .i = pattern->column,
                             .stype = 1,
                             .itype = CHOLMOD_INT,
                             .xtype = CHOLMOD_PATTERN,
                             .sorted = true,
                             .packed = true};
    cholmod_common common;
    cholmod_start(&common);
    common.print = 0;
    common.supernodal = CHOLMOD_SUPERNODAL;
    common.nmethods = 1;
    common.nrelax[1] = NARROW_SUPERNODE;
    candidate best = analyse(&matrix, CHOLMOD_AMD, &common);
    if (best.flops > DISSECTED_FLOPS * (double)matrix.nzmax && best.flops < DISSECTION_SAVES * most_flops) {
        candidate other = analyse(&matrix, CHOLMOD_METIS, &common);
        cholmod_free_factor(other.flops < best.flops ? &best.symbolic : &other.symbolic, &common);
        best = other.symbolic ? other : best;
    }
    plan->flops = best.flops;
    bool done =
        best.symbolic && best.flops <= most_flops && best.values <= most_values && fill_plan(plan, best.symbolic);
    cholmod_free_factor(&best.symbolic, &common);
    cholmod_finish(&common);
    if (done)
        return plan;
    nd_elimination_release(plan);
    return NULL;
}
