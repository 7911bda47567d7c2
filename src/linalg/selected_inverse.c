/* The inverse Z on the factor's pattern, from the root of the tree down. For a supernode with the panel [T; B], and
 * with S the part of Z on the rows of B, which its parent knows:
 *     Y = B T⁻¹,   Z below = -S Y,   Z on top = (T T')⁻¹ + Y' S Y.
 * Z takes the panel's place, and S is kept until the last of the supernode's children has read it. */
#include <cblas.h>

#include "base/threads.h"
#include "linalg/symmetric.h"
#include "linalg/vector.h"

/* Under this many flops, calls of BLAS cost more than plain loops. */
enum { FEW_FLOPS = 4000 };
/* Threads share a wide panel in strips of this many columns. */
enum { STRIP = 64 };

typedef struct {
    nd_symmetric *matrix;
    const nd_elimination *plan;
    double *room; /* for a panel, for each thread */
} inverter;

/* The lower triangle of S. */
static double *square_of(const inverter *v, int32_t s)
{
    return v->matrix->factor + v->plan->values + v->plan->supernodes[s].square;
}

static void read_parent(inverter *v, int32_t s)
{
    const nd_supernode *node = &v->plan->supernodes[s];
    size_t below = (size_t)(node->height - node->width);
    double *square = square_of(v, s);
    const nd_supernode *parent = &v->plan->supernodes[node->parent];
    const int32_t *place = v->plan->in_parent + node->rows + node->width;
    size_t its_below = (size_t)(parent->height - parent->width);
    for (size_t j = 0; j < below; j++) {
        int32_t skipped = place[j] < parent->width ? 0 : parent->width;
        const double *from = skipped ? square_of(v, node->parent) + (size_t)(place[j] - skipped) * its_below
                                     : v->matrix->factor + parent->values + (size_t)place[j] * (size_t)parent->height;
        for (size_t i = j; i < below; i++)
            square[i + j * below] = from[place[i] - skipped];
    }
}

/* The same rule for one column at a time, from the last. */
static void invert_plainly(size_t height, size_t width, double *panel, const double *square, double *y)
{
    size_t below = height - width;
    for (size_t j = width; j-- > 0;) {
        double *z = panel + j * height, inverse = 1 / z[j];
        for (size_t i = j + 1; i < height; i++) {
            y[i] = z[i] * inverse;
            z[i] = 0;
        }
        for (size_t k = j + 1; k < height; k++) {
            const double *known = k < width ? panel + k * height + k : square + (k - width) * (below + 1);
            z[k] -= nd_dot(height - k, known, y + k);
            nd_step(height - k - 1, z + k + 1, -y[k], known + 1, z + k + 1);
        }
        z[j] = inverse * inverse - nd_dot(height - j - 1, y + j + 1, z + j + 1);
    }
}

typedef struct {
    int height, width;
    double *panel, *y; /* the second is [I; B] T⁻¹ */
    const double *square;
} front;

/* Some columns of Z, from the diagonal down. The top of y is triangular. */
static void invert_strip(void *context, size_t index, int thread)
{
    (void)thread;
    const front *f = context;
    int height = f->height, width = f->width, below = height - width, first = (int)index * STRIP;
    int left = width - first, count = left < STRIP ? left : STRIP;
    const double *y = f->y + (size_t)first * height;
    double *z = f->panel + (size_t)first * height;
    cblas_dgemm(CblasColMajor, CblasTrans, CblasNoTrans, left, count, left, 1, y + first, height, y + first, height, 0,
                z + first, height);
    if (below == 0)
        return;
    cblas_dsymm(CblasColMajor, CblasLeft, CblasLower, below, count, -1, f->square, below, y + width, height, 0,
                z + width, height);
    cblas_dgemm(CblasColMajor, CblasTrans, CblasNoTrans, left, count, below, -1, y + width, height, z + width, height,
                1, z + first, height);
}

static void invert_by_blas(front f)
{
    size_t height = (size_t)f.height, width = (size_t)f.width;
    for (size_t j = 0; j < width; j++) {
        nd_fill(width, 0, f.y + j * height);
        f.y[j + j * height] = 1;
        nd_copy(height - width, f.panel + j * height + width, f.y + j * height + width);
    }
    cblas_dtrsm(CblasColMajor, CblasRight, CblasLower, CblasNoTrans, CblasNonUnit, f.height, f.width, 1, f.panel,
                f.height, f.y, f.height);
    nd_parallel_for((width + STRIP - 1) / STRIP, invert_strip, &f);
}

static void invert_supernode(inverter *v, int32_t s, int thread)
{
    const nd_supernode *node = &v->plan->supernodes[s];
    size_t height = (size_t)node->height, width = (size_t)node->width;
    double *panel = v->matrix->factor + node->values, *y = v->room + (size_t)thread * v->plan->largest_panel;
    const double *square = square_of(v, s);
    if (width * height * height > FEW_FLOPS)
        invert_by_blas((front){node->height, node->width, panel, y, square});
    else
        invert_plainly(height, width, panel, square, y);
    for (size_t j = 0; j < width; j++)
        if (!(v->matrix->pivots[v->plan->variable[node->first + j]] > 0))
            panel[j + j * height] = 0;
}

/* Its root has read the trunk already. */
static void invert_branch(void *context, size_t index, int thread)
{
    inverter *v = context;
    nd_branch branch = v->plan->branches[index];
    for (int32_t s = branch.root; s >= branch.first; s--) {
        if (s < branch.root)
            read_parent(v, s);
        invert_supernode(v, s, thread);
    }
}

static void invert(inverter *v)
{
    const nd_supernode *nodes = v->plan->supernodes;
    for (int32_t s = (int32_t)v->plan->supernode_count - 1; s >= 0; s--) {
        if (nodes[s].parent >= 0 && nd_meets_trunk(v->plan, s))
            read_parent(v, s);
        if (!nodes[s].is_in_branch)
            invert_supernode(v, s, 0);
    }
    nd_parallel_for(v->plan->branch_count, invert_branch, v);
}

/* Rows are sorted, so the mirrors of a row's entries come up in their order. */
static void copy_out(const nd_symmetric *a, double *entries, int32_t *next, int32_t *column_of)
{
    const nd_elimination *plan = a->plan;
    const nd_pattern *p = plan->pattern;
    for (const nd_supernode *node = plan->supernodes; node < plan->supernodes + plan->supernode_count; node++)
        for (int32_t j = node->first; j < node->first + node->width; j++) {
            const double *column = a->factor + node->values + (size_t)(j - node->first) * (size_t)node->height;
            column_of[plan->variable[j]] = j;
            for (int32_t k = plan->first_placing[j]; k < plan->first_placing[j + 1]; k++)
                entries[plan->placings[k].entry] = column[plan->placings[k].row];
        }
    memcpy(next, p->first, plan->n * sizeof *next);
    for (size_t i = 0; i < plan->n; i++)
        for (int32_t k = p->first[i]; k < p->first[i + 1]; k++) {
            int32_t mirror = next[p->column[k]]++;
            if (column_of[p->column[k]] > column_of[i])
                entries[mirror] = entries[k];
        }
}

bool nd_factor_invert(nd_symmetric *a, double *entries)
{
    const nd_elimination *plan = a->plan;
    nd_scratch scratch = {0};
    inverter v = {a, plan, nd_scratch_doubles(&scratch, (size_t)nd_thread_count() * plan->largest_panel)};
    int32_t *room = nd_scratch_take(&scratch, 2 * plan->n, sizeof *room);
    bool ready = v.room && room;
    if (ready) {
        invert(&v);
        copy_out(a, entries, room, room + plan->n);
    }
    nd_scratch_free(&scratch);
    return ready;
}
