/* The matrix's memory, and products with its factor. */
#include "linalg/symmetric.h"

#include <cblas.h>

#include "linalg/vector.h"

static void empty(void *matrix)
{
    nd_symmetric *a = matrix;
    nd_elimination_release(a->plan);
    nd_buffer_release(a->memory);
    nd_buffer_release(a->factor_memory);
    *a = (nd_symmetric){0};
}

nd_symmetric *nd_symmetric_new(nd_scratch *scratch)
{
    return nd_scratch_own(scratch, sizeof(nd_symmetric), empty);
}

bool nd_symmetric_shape(nd_symmetric *a, nd_elimination *plan)
{
    if (a->plan == plan)
        return true;
    size_t count = nd_pattern_entries(plan->pattern);
    nd_buffer *memory = nd_buffer_new((count + 2 * plan->n + plan->tallest) * sizeof(double));
    if (!memory)
        return false;
    empty(a);
    double *room = memory->data;
    *a = (nd_symmetric){.plan = nd_elimination_share(plan),
                        .entries = room,
                        .pivots = room + count,
                        .work = room + count + plan->n,
                        .memory = memory};
    return true;
}

bool nd_symmetric_copy_finite(const nd_symmetric *from, nd_symmetric *to)
{
    if (!nd_symmetric_shape(to, from->plan))
        return false;
    for (size_t k = 0, count = nd_pattern_entries(from->plan->pattern); k < count; k++)
        to->entries[k] = isfinite(from->entries[k]) ? from->entries[k] : 0;
    return true;
}

static double *entry_at(const nd_symmetric *a, size_t i, int32_t j)
{
    const nd_pattern *p = a->plan->pattern;
    return a->entries + p->first[i] + nd_place_among(p->column + p->first[i], (int32_t)nd_row_length(p, i), j);
}

nd_symmetric *nd_symmetric_from_lower(const nd_sparse *lower, nd_scratch *scratch)
{
    nd_pattern_builder builder = nd_pattern_begin(lower->rows, lower->rows, SIZE_MAX);
    for (size_t i = 0; i < lower->rows; i++) {
        nd_pattern_add(&builder, lower->column + lower->first[i], lower->first[i + 1] - lower->first[i]);
        nd_pattern_end_row(&builder);
    }
    nd_pattern *half = nd_pattern_end(&builder), *whole = nd_pattern_symmetric(half);
    nd_elimination *plan = nd_plan_elimination(whole, INFINITY, INFINITY);
    nd_symmetric *a = nd_symmetric_new(scratch);
    bool shaped = plan && a && nd_symmetric_shape(a, plan);
    nd_pattern_release(half);
    nd_pattern_release(whole);
    nd_elimination_release(plan);
    if (!shaped)
        return NULL;
    nd_fill(nd_pattern_entries(a->plan->pattern), 0, a->entries);
    for (size_t i = 0; i < lower->rows; i++)
        for (size_t k = lower->first[i]; k < lower->first[i + 1]; k++) {
            double *entry = entry_at(a, i, lower->column[k]);
            *entry += lower->values[k];
            *entry_at(a, (size_t)lower->column[k], (int32_t)i) = *entry;
        }
    return a;
}

/* A product works on v in the plan's order, and on each supernode's rows of it gathered together. */
typedef void panel_product(size_t height, size_t width, const double *panel, double *v);

static inline void each_panel(const nd_symmetric *a, panel_product *product, bool downwards, bool writes_below,
                              double *v)
{
    const nd_elimination *plan = a->plan;
    double *ordered = a->work, *gathered = a->work + plan->n;
    for (size_t j = 0; j < plan->n; j++)
        ordered[j] = a->pivots[plan->variable[j]] > 0 ? v[plan->variable[j]] : 0;
    for (size_t k = 0; k < plan->supernode_count; k++) {
        const nd_supernode *node = &plan->supernodes[downwards ? k : plan->supernode_count - 1 - k];
        const int32_t *rows = plan->rows + node->rows;
        for (int32_t i = 0; i < node->height; i++)
            gathered[i] = ordered[rows[i]];
        product((size_t)node->height, (size_t)node->width, a->factor + node->values, gathered);
        for (int32_t i = 0; i < (writes_below ? node->height : node->width); i++)
            ordered[rows[i]] = gathered[i];
    }
    for (size_t j = 0; j < plan->n; j++)
        v[plan->variable[j]] = a->pivots[plan->variable[j]] > 0 ? ordered[j] : 0;
}

/* The rows that plain loops take. Those below the triangle go to BLAS, if there are enough to repay the call. */
static size_t plain_rows(size_t height, size_t width)
{
    enum { FEW_ENTRIES = 150 };
    return (height - width) * width > FEW_ENTRIES ? width : height;
}

/* A column that is left out is that of the identity, so nothing flows from it or into it. */
static void solve_panel(size_t height, size_t width, const double *panel, double *v)
{
    size_t plain = plain_rows(height, width);
    for (size_t j = 0; j < width; j++) {
        const double *column = panel + j * height;
        v[j] /= column[j];
        nd_step(plain - j - 1, v + j + 1, -v[j], column + j + 1, v + j + 1);
    }
    if (plain < height)
        cblas_dgemv(CblasColMajor, CblasNoTrans, (int)(height - width), (int)width, -1, panel + width, (int)height, v,
                    1, 1, v + width, 1);
}

static void solve_panel_transposed(size_t height, size_t width, const double *panel, double *v)
{
    size_t plain = plain_rows(height, width);
    if (plain < height)
        cblas_dgemv(CblasColMajor, CblasTrans, (int)(height - width), (int)width, -1, panel + width, (int)height,
                    v + width, 1, 1, v, 1);
    for (size_t j = width; j-- > 0;) {
        const double *column = panel + j * height;
        v[j] = (v[j] - nd_dot(plain - j - 1, column + j + 1, v + j + 1)) / column[j];
    }
}

static void apply_panel_transposed(size_t height, size_t width, const double *panel, double *v)
{
    for (size_t j = 0; j < width; j++)
        v[j] = nd_dot(height - j, panel + j * height + j, v + j);
}

void nd_factor_solve(const nd_symmetric *a, double *v)
{
    each_panel(a, solve_panel, true, true, v);
}

void nd_factor_solve_transposed(const nd_symmetric *a, double *v)
{
    each_panel(a, solve_panel_transposed, false, false, v);
}

void nd_factor_apply_transposed(const nd_symmetric *a, double *v)
{
    each_panel(a, apply_panel_transposed, true, false, v);
}
