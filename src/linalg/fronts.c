/* The numbers of a sparse Cholesky factor. A supernode's front is its panel, together with an update: the square matrix
 * by which it and its descendants change the rows below. Each update is added to the parent's front. */
#include <cblas.h>
#include <stdatomic.h>

#include "base/threads.h"
#include "linalg/symmetric.h"
#include "linalg/vector.h"

/* Columns are eliminated this many at a time. Under this many flops, a call of BLAS costs more than plain loops. */
enum { BLOCK = 32, FEW_FLOPS = 1500 };
/* Threads share a large update in strips of this many columns. */
enum { STRIP = 96 };

typedef struct {
    nd_symmetric *matrix;
    const nd_elimination *plan;
    nd_pivoting pivoting;
    double *weights; /* by column */
    atomic_bool pivots_failed;
} factoriser;

static bool has_stopped(const factoriser *f)
{
    return f->pivots_failed && f->pivoting.stops;
}

static double *update_of(const factoriser *f, int32_t s)
{
    return f->matrix->factor + f->plan->values + f->plan->supernodes[s].square;
}

/* Starts a front from the entries of the matrix. */
static void open_front(factoriser *f, int32_t s)
{
    const nd_elimination *plan = f->plan;
    const nd_supernode *node = &plan->supernodes[s];
    size_t height = (size_t)node->height, below = height - (size_t)node->width;
    for (size_t j = 0; j < below; j++)
        nd_fill(below - j, 0, update_of(f, s) + j * below + j);
    double *column = f->matrix->factor + node->values;
    const int32_t *rows = plan->rows + node->rows;
    nd_fill(height * (size_t)node->width, 0, column);
    for (int32_t j = node->first; j < node->first + node->width; j++, column += height) {
        for (int32_t k = plan->first_placing[j]; k < plan->first_placing[j + 1]; k++) {
            nd_placing at = plan->placings[k];
            column[at.row] = f->weights[j] * f->matrix->entries[at.entry] * f->weights[rows[at.row]];
        }
        column[j - node->first] += f->pivoting.shift;
    }
}

/* Eliminates the panel's columns from `first` to `end`, within the rows up to `last_row`. */
static void eliminate_plainly(factoriser *f, const nd_supernode *node, size_t first, size_t end, size_t last_row)
{
    size_t height = (size_t)node->height;
    double *panel = f->matrix->factor + node->values;
    for (size_t j = first; j < end; j++) {
        double *column = panel + j * height, pivot = column[j];
        bool held = f->weights[node->first + j] == 0, kept = !held && pivot > f->pivoting.least_pivot;
        f->matrix->pivots[f->plan->variable[node->first + j]] = held ? 0 : kept ? pivot : nd_min(0, pivot);
        if (!kept) {
            if (!held)
                f->pivots_failed = true;
            nd_fill(last_row - j, 0, column + j);
            column[j] = 1;
            for (size_t k = 0; k < j; k++)
                panel[j + k * height] = 0;
            continue;
        }
        column[j] = sqrt(pivot);
        nd_scale(last_row - j - 1, 1 / column[j], column + j + 1);
        for (size_t k = j + 1; k < end; k++)
            if (column[k] != 0)
                nd_step(last_row - k, panel + k * height + k, -column[k], column + k, panel + k * height + k);
    }
}

static void eliminate_in_blocks(factoriser *f, const nd_supernode *node)
{
    int height = node->height, width = node->width;
    double *panel = f->matrix->factor + node->values;
    for (int first = 0; first < width; first += BLOCK) {
        int end = first + BLOCK < width ? first + BLOCK : width;
        double *corner = panel + (size_t)first * height + first;
        if (first > 0)
            cblas_dgemm(CblasColMajor, CblasNoTrans, CblasTrans, height - first, end - first, first, -1, panel + first,
                        height, panel + first, height, 1, corner, height);
        eliminate_plainly(f, node, (size_t)first, (size_t)end, (size_t)end);
        cblas_dtrsm(CblasColMajor, CblasRight, CblasLower, CblasTrans, CblasNonUnit, height - end, end - first, 1,
                    corner, height, corner + end - first, height);
        for (int j = first; j < end; j++)
            if (!(f->matrix->pivots[f->plan->variable[node->first + j]] > 0))
                nd_fill((size_t)(height - end), 0, panel + (size_t)j * height + end);
    }
}

typedef struct {
    int height, width;
    const double *lower; /* the panel's rows below its own */
    double *update;
} front;

static void update_strip(void *context, size_t index, int thread)
{
    (void)thread;
    const front *f = context;
    int below = f->height - f->width, first = (int)index * STRIP, end = first + STRIP < below ? first + STRIP : below;
    double *corner = f->update + (size_t)first * below + first;
    cblas_dsyrk(CblasColMajor, CblasLower, CblasNoTrans, end - first, f->width, -1, f->lower + first, f->height, 1,
                corner, below);
    if (end < below)
        cblas_dgemm(CblasColMajor, CblasNoTrans, CblasTrans, below - end, end - first, f->width, -1, f->lower + end,
                    f->height, f->lower + first, f->height, 1, corner + end - first, below);
}

static void eliminate(factoriser *f, int32_t s)
{
    const nd_supernode *node = &f->plan->supernodes[s];
    size_t height = (size_t)node->height, width = (size_t)node->width, below = height - width;
    if (nd_is_leaf(f->plan, s))
        open_front(f, s);
    const double *lower = f->matrix->factor + node->values + width;
    double *update = update_of(f, s);
    if (width * width * height > (size_t)4 * FEW_FLOPS)
        eliminate_in_blocks(f, node);
    else
        eliminate_plainly(f, node, 0, width, height);
    if (width * below * below > FEW_FLOPS) {
        nd_parallel_for((below + STRIP - 1) / STRIP, update_strip, &(front){node->height, node->width, lower, update});
        return;
    }
    for (const double *column = lower; column < lower + width * height; column += height)
        for (size_t j = 0; j < below; j++)
            nd_step(below - j, update + j * below + j, -column[j], column + j, update + j * below + j);
}

/* Places rise, and mostly in long runs, which are added as vectors. Returns how many entries it took. */
static inline size_t add_run(const double *restrict from, const int32_t *place, size_t count, double *restrict to)
{
    enum { RUN = 8 };
    if (count < RUN || place[RUN - 1] - place[0] != RUN - 1) {
        *to += *from;
        return 1;
    }
    for (size_t i = 0; i < RUN; i++)
        to[i] += from[i];
    return RUN;
}

static void pass_to_parent(factoriser *f, int32_t s)
{
    const nd_supernode *node = &f->plan->supernodes[s], *parent = &f->plan->supernodes[node->parent];
    const int32_t *place = f->plan->in_parent + node->rows + node->width;
    size_t below = (size_t)(node->height - node->width), its_below = (size_t)(parent->height - parent->width);
    if (node->is_eldest)
        open_front(f, node->parent);
    for (size_t j = 0; j < below; j++) {
        int32_t skipped = place[j] < parent->width ? 0 : parent->width;
        double *to = skipped ? update_of(f, node->parent) + (size_t)(place[j] - skipped) * its_below
                             : f->matrix->factor + parent->values + (size_t)place[j] * (size_t)parent->height;
        const double *from = update_of(f, s) + j * below;
        for (size_t i = j; i < below;)
            i += add_run(from + i, place + i, below - i, to + (place[i] - skipped));
    }
}

/* The update of its root is left for the trunk. */
static void factorise_branch(void *context, size_t index, int thread)
{
    (void)thread;
    factoriser *f = context;
    nd_branch branch = f->plan->branches[index];
    for (int32_t s = branch.first; s <= branch.root && !has_stopped(f); s++) {
        eliminate(f, s);
        if (s < branch.root)
            pass_to_parent(f, s);
    }
}

nd_factoring nd_factorise(nd_symmetric *a, nd_pivoting pivoting)
{
    const nd_elimination *plan = a->plan;
    if (!a->factor_memory)
        a->factor_memory = nd_buffer_new((plan->values + plan->square_values) * sizeof *a->factor);
    if (!a->factor_memory)
        return ND_NO_ROOM;
    a->factor = a->factor_memory->data;
    factoriser f = {.matrix = a, .plan = plan, .pivoting = pivoting, .weights = a->work};
    for (size_t j = 0; j < plan->n; j++)
        f.weights[j] = pivoting.weights[plan->variable[j]];
    nd_parallel_for(plan->branch_count, factorise_branch, &f);
    for (int32_t s = 0; s < (int32_t)plan->supernode_count && !has_stopped(&f); s++) {
        if (!plan->supernodes[s].is_in_branch)
            eliminate(&f, s);
        if (plan->supernodes[s].parent >= 0 && nd_meets_trunk(plan, s))
            pass_to_parent(&f, s);
    }
    return f.pivots_failed ? ND_PIVOTS_FAILED : ND_DEFINITE;
}
