#include "solve/sparse_hessian.h"

/* Up to this many variables, whole matrices cost no more than finding the pattern. */
enum { MOST_ALWAYS_DENSE = 100 };
/* Unless the Hessian is needed, it may have this many entries for each variable, and its factor take this many flops.
 * Beyond that, methods that use only gradients and products tend to be faster. */
static const double ENTRIES_PER_VARIABLE = 64, FLOPS_PER_VARIABLE = 2e5;
/* Beyond this many colours, it pays to ask whether the Hessian is 2 J'J. Products within this share are the same. */
enum { FEW_COLOURS = 16 };
static const double SAME_PRODUCT = 2e-14;

typedef struct {
    nd_symmetric *matrix;
    nd_point at;
} kept_matrix;

typedef struct {
    nd_colouring colouring;
    nd_pattern *transposed;
    int32_t *source; /* of each entry of the transpose */
    double *entries, *residuals, *slopes;
    double *for_hessian; /* entries at its point, which need not be that of 2 J'J */
    bool is_curved;      /* the residuals were seen to have curvature of their own */
} jacobian;

/* All that follows from one pattern. */
struct nd_sparsity {
    nd_structure structure;
    nd_elimination *plan; /* NULL where the Hessian is dense */
    nd_colouring colouring;
    jacobian jacobian;
    kept_matrix hessian, gram;
    double *direction, *product;
    nd_scratch scratch;
};

static void forget(void *sparsity)
{
    nd_sparsity *s = sparsity;
    nd_pattern_release(s->structure.pattern);
    nd_pattern_release(s->jacobian.transposed);
    nd_elimination_release(s->plan);
    nd_scratch_free(&s->scratch);
    *s = (nd_sparsity){0};
}

/* That of J'J, which covers the Hessian's. One long row of J makes it dense, and is seen before the work is done. */
static nd_pattern *pattern_of_gram(nd_sparsity *s, size_t most)
{
    const nd_pattern *p = s->structure.pattern;
    for (size_t i = 0; i < p->rows; i++)
        if (nd_row_length(p, i) * nd_row_length(p, i) > most)
            return NULL;
    s->jacobian.source = nd_scratch_take(&s->scratch, nd_pattern_entries(p), sizeof(int32_t));
    s->jacobian.transposed = s->jacobian.source ? nd_pattern_transpose(p, s->jacobian.source) : NULL;
    return nd_pattern_product(s->jacobian.transposed, p, most);
}

static void analyse(nd_sparsity *s, double most_flops)
{
    size_t n = s->structure.pattern->columns;
    nd_pattern *found =
        s->structure.of_jacobian ? pattern_of_gram(s, s->structure.most) : nd_pattern_share(s->structure.pattern);
    nd_pattern *symmetric = nd_pattern_symmetric(found);
    nd_pattern_release(found);
    s->plan = nd_plan_elimination(symmetric, most_flops, ND_MOST_FACTOR_VALUES);
    nd_pattern_release(symmetric);
    s->direction = nd_scratch_doubles(&s->scratch, n);
    s->product = nd_scratch_doubles(&s->scratch, n);
    if (s->plan)
        nd_colour_symmetric(&s->colouring, s->plan->pattern, &s->scratch);
}

bool nd_is_sparse(const nd_evaluator *f, const double *x)
{
    nd_hessian_cache *cache = f->cache;
    if (f->problem->n <= MOST_ALWAYS_DENSE || f->form == ND_WHOLE_ONLY)
        return false;
    if (!cache->sparsity)
        cache->sparsity = nd_scratch_own(&cache->scratch, sizeof *cache->sparsity, forget);
    if (!nd_have_memory(f->budget, &cache->scratch) || !nd_all_finite(f->problem->n, x))
        return false;
    nd_sparsity *s = cache->sparsity;
    size_t n = f->problem->n;
    double size = cache->is_needed ? INFINITY : (double)n;
    nd_structure now = {.of_jacobian = f->problem->m > 0,
                        .is_optional = !cache->is_needed,
                        .most = (size_t)nd_min((double)nd_most_sparse_entries(n, n), ENTRIES_PER_VARIABLE * size)};
    nd_ask_further(f, x, (nd_request){.structure = &now});
    if (nd_stopped(f))
        return false;
    /* A branch that has changed gives a new recording, but seldom another pattern. */
    bool same = now.of_jacobian == s->structure.of_jacobian && nd_same_pattern(now.pattern, s->structure.pattern);
    nd_pattern_share(now.pattern);
    if (same)
        nd_pattern_release(s->structure.pattern);
    else
        forget(s);
    s->structure = now;
    if (!same && now.pattern)
        analyse(s, nd_min(ND_MOST_FACTOR_FLOPS, FLOPS_PER_VARIABLE * size));
    return nd_have_memory(f->budget, &s->scratch) && s->plan;
}

bool nd_was_sparse(const nd_evaluator *f)
{
    return f->form != ND_WHOLE_ONLY && f->cache->sparsity && f->cache->sparsity->plan;
}

const nd_colouring *nd_sparse_colouring(const nd_evaluator *f)
{
    return &f->cache->sparsity->colouring;
}

double nd_sparse_flops(const nd_evaluator *f)
{
    return f->cache->sparsity->plan->flops;
}

/* The first request gives more than its product, which goes to the same place for every colour. */
static bool read_colours(const nd_evaluator *f, const nd_colouring *colouring, const double *x, nd_request first,
                         double *entries)
{
    nd_sparsity *s = f->cache->sparsity;
    nd_request others = {.direction = first.direction, .product = first.product, .slopes = first.slopes};
    for (size_t colour = 0; colour < colouring->colours; colour++) {
        nd_colour_direction(colouring, colour, s->direction);
        if (!nd_ask_further(f, x, colour == 0 ? first : others))
            return false;
        nd_read_product(colouring, colour, first.slopes ? first.slopes : first.product, entries);
    }
    return true;
}

/* Row j of 2 J'J gathers the rows of J that have column j (Gustavson 1978). */
static void multiply_out(nd_sparsity *s, const double *entries, nd_symmetric *matrix)
{
    const nd_pattern *rows = s->structure.pattern, *columns = s->jacobian.transposed, *gram = s->plan->pattern;
    double *sums = s->product;
    nd_fill(gram->rows, 0, sums);
    for (size_t j = 0; j < gram->rows; j++) {
        for (int32_t at = columns->first[j]; at < columns->first[j + 1]; at++) {
            int32_t i = columns->column[at];
            double entry = entries[s->jacobian.source[at]];
            for (int32_t k = rows->first[i]; k < rows->first[i + 1]; k++)
                sums[rows->column[k]] += entry * entries[k];
        }
        for (int32_t k = gram->first[j]; k < gram->first[j + 1]; k++) {
            matrix->entries[k] = 2 * sums[gram->column[k]];
            sums[gram->column[k]] = 0;
        }
    }
}

static bool prepare_jacobian(const nd_evaluator *f, nd_sparsity *s)
{
    const nd_pattern *p = s->structure.pattern;
    jacobian *j = &s->jacobian;
    if (s->structure.of_jacobian && !j->entries) {
        j->entries = nd_scratch_doubles(&s->scratch, nd_pattern_entries(p));
        j->residuals = nd_scratch_doubles(&s->scratch, p->rows);
        j->slopes = nd_scratch_doubles(&s->scratch, p->rows);
        s->scratch.failed |= !nd_colour_columns(&j->colouring, p, &s->scratch);
    }
    return s->structure.of_jacobian && nd_have_memory(f->budget, &s->scratch);
}

static bool find_gram(const nd_evaluator *f, nd_sparsity *s)
{
    jacobian *j = &s->jacobian;
    nd_point *at = &s->gram.at;
    if (!prepare_jacobian(f, s))
        return false;
    nd_request first = {.value = &at->value, .residuals = j->residuals, .direction = s->direction, .slopes = j->slopes};
    if (!read_colours(f, &j->colouring, at->x, first, j->entries))
        return false;
    multiply_out(s, j->entries, s->gram.matrix);
    nd_pattern_apply_transposed(s->structure.pattern, j->entries, j->residuals, at->gradient);
    nd_scale(f->problem->n, 2, at->gradient);
    return true;
}

static bool gives_product(const nd_symmetric *a, const double *direction, const double *product)
{
    const nd_pattern *p = a->plan->pattern;
    for (size_t i = 0; i < p->rows; i++) {
        double sum = 0, gross = 0;
        for (int32_t k = p->first[i]; k < p->first[i + 1]; k++) {
            double term = a->entries[k] * direction[p->column[k]];
            sum += term;
            gross += fabs(term);
        }
        if (!(fabs(sum - product[i]) <= SAME_PRODUCT * gross && isfinite(gross)))
            return false;
    }
    return true;
}

/* With crossed effects the Hessian takes hundreds of colours, and the Jacobian a few. Linear residuals have the Hessian
 * 2 J'J, which one product in a random direction confirms (Freivalds 1977). */
static bool find_hessian_as_gram(const nd_evaluator *f, nd_sparsity *s, nd_request with_product)
{
    jacobian *j = &s->jacobian;
    if (j->is_curved || s->colouring.colours <= FEW_COLOURS || !prepare_jacobian(f, s) ||
        2 * j->colouring.colours > s->colouring.colours)
        return false;
    if (!j->for_hessian)
        j->for_hessian = nd_scratch_doubles(&s->scratch, nd_pattern_entries(s->structure.pattern));
    const double *x = s->hessian.at.x;
    nd_request first = {.direction = s->direction, .slopes = j->slopes};
    if (!nd_have_memory(f->budget, &s->scratch) || !read_colours(f, &j->colouring, x, first, j->for_hessian))
        return false;
    multiply_out(s, j->for_hessian, s->hessian.matrix);
    for (size_t i = 0; i < f->problem->n; i++) {
        double root = sqrt(nd_diagonal_of(s->hessian.matrix, i));
        s->direction[i] = nd_probe_entry(0, i) / (root > 0 ? root : 1);
    }
    j->is_curved = !nd_ask_further(f, x, with_product) || !gives_product(s->hessian.matrix, s->direction, s->product);
    return !j->is_curved;
}

static bool find_hessian(const nd_evaluator *f, nd_sparsity *s)
{
    nd_point *at = &s->hessian.at;
    nd_request first = {
        .value = &at->value, .gradient = at->gradient, .direction = s->direction, .product = s->product};
    return find_hessian_as_gram(f, s, first) ||
           read_colours(f, &s->colouring, at->x, first, s->hessian.matrix->entries);
}

static kept_matrix *kept_for(const nd_evaluator *f)
{
    nd_sparsity *s = f->cache->sparsity;
    nd_refresh_cache(f->cache);
    return f->form == ND_SPARSE_GRAM ? &s->gram : &s->hessian;
}

const nd_symmetric *nd_sparse_hessian_at(const nd_evaluator *f, nd_point *point)
{
    size_t n = f->problem->n;
    if (!nd_is_sparse(f, point->x))
        return NULL;
    nd_sparsity *s = f->cache->sparsity;
    kept_matrix *kept = kept_for(f);
    bool *known = &f->cache->has_sparse[f->form == ND_SPARSE_GRAM];
    if (!kept->matrix) {
        *known = false;
        *kept = (kept_matrix){.matrix = nd_symmetric_new(&s->scratch), .at = nd_new_point(&s->scratch, n)};
        s->scratch.failed |= !kept->matrix || !nd_symmetric_shape(kept->matrix, s->plan);
    }
    if (!nd_have_memory(f->budget, &s->scratch) || !kept->matrix)
        return NULL;
    if (!*known || !nd_same(n, point->x, kept->at.x)) {
        nd_copy(n, point->x, kept->at.x);
        *known = nd_spend(f->budget) && (f->form == ND_SPARSE_GRAM ? find_gram : find_hessian)(f, s);
    }
    if (!*known)
        return NULL;
    nd_copy_point(n, &kept->at, point);
    return kept->matrix;
}

const double *nd_place_of_sparse_hessian(const nd_evaluator *f, const double *x)
{
    const kept_matrix *kept = kept_for(f);
    bool known = kept->matrix && f->cache->has_sparse[f->form == ND_SPARSE_GRAM];
    for (size_t i = 0; known && i < f->problem->n; i++)
        if (!nd_keeps_hessian(f->problem, &kept->at, i, nd_diagonal_of(kept->matrix, i), x[i], true))
            return x;
    return known ? kept->at.x : x;
}

void nd_gauss_newton_product(const nd_evaluator *f, const double *direction, double *product)
{
    const nd_sparsity *s = f->cache->sparsity;
    nd_pattern_apply(s->structure.pattern, s->jacobian.entries, direction, s->jacobian.slopes);
    nd_pattern_apply_transposed(s->structure.pattern, s->jacobian.entries, s->jacobian.slopes, product);
    nd_scale(f->problem->n, 2, product);
}
