#include "verdict/sparse_spread.h"

#include "solve/sparse_hessian.h"
#include "verdict/refine.h"
#include "verdict/sparse_frame.h"

enum { MOST_MIXES = 3, REFINEMENTS = 3, POWER_ITERATIONS = 4 };
/* Where the Hessian is 1, J'J below this is no more than rounding. */
static const double FOLDED = 1e-10;
/* A variance may be wrong by this share. Rounding cannot do that unless the trace of the scaled inverse exceeds the
 * second. */
static const double MOST_MISFIT = 1e-3, HARMLESS_TRACE = 1e10;

static const uint8_t HELD = ND_ON_BOUND | ND_NO_EFFECT | ND_UNBOUNDED;

typedef struct {
    nd_frame frame;
    nd_scratch *scratch;
    bool *include, *leads;
    double *curvatures; /* the Hessian's diagonal, where the frame is of J'J; otherwise 0 */
    double *step, *product, *u;
} spreader;

/* The variables that lead move by chance, and the frame follows so as to stay at its best. */
static nd_directions mix_profiles(spreader *s)
{
    const nd_frame *c = &s->frame;
    size_t leaders = 0;
    for (size_t i = 0; i < c->n; i++)
        leaders += s->leads[i];
    nd_directions mixes = {.count = leaders < MOST_MIXES ? leaders : MOST_MIXES};
    mixes.values = nd_scratch_doubles(s->scratch, mixes.count * c->n);
    for (size_t k = 0; mixes.values && k < mixes.count; k++) {
        double *mix = mixes.values + k * c->n;
        for (size_t i = 0; i < c->n; i++)
            mix[i] = s->leads[i] ? nd_probe_entry(k, i) / nd_max(c->units[i], sqrt(s->curvatures[i])) : 0;
        for (int pass = 0; pass < REFINEMENTS; pass++) {
            nd_frame_product(c, mix, s->product);
            nd_newton_step(c, s->product, s->step);
            nd_step(c->n, mix, 1, s->step, mix);
        }
    }
    return mixes;
}

/* The entries of a matrix are rounded, which can change its least curvatures though every pivot looks sound. This is
 * power iteration for the greatest share by which the factor and the function's own products disagree. */
static double misfit_of(spreader *s)
{
    const nd_frame *c = &s->frame;
    double trace = 0, misfit = 0;
    for (size_t k = 0; k < c->rank; k++)
        s->u[k] = nd_probe_entry(0, k);
    nd_unwhiten(c, s->u, s->step);
    for (size_t i = 0; i < c->n; i++)
        trace += pow(s->step[i] * c->units[i], 2);
    for (int pass = 0; trace > HARMLESS_TRACE && pass < POWER_ITERATIONS && nd_max_abs(c->rank, s->u) > 0; pass++) {
        nd_scale(c->rank, 1 / nd_norm(c->rank, s->u), s->u);
        nd_unwhiten(c, s->u, s->step);
        nd_frame_product(c, s->step, s->product);
        nd_whiten(c, s->product, s->step);
        nd_step(c->rank, s->step, -1, s->u, s->u);
        misfit = nd_norm(c->rank, s->u);
    }
    return misfit;
}

/* A column of J can be all but zero where the residuals' own curvature is not. */
static bool find_curvatures(spreader *s, const nd_evaluator *f, const double *x, nd_point *at)
{
    nd_evaluator whole = *f;
    whole.form = ND_SPARSE_IF_ANY;
    nd_copy(f->problem->n, nd_place_of_sparse_hessian(&whole, x), at->x);
    const nd_symmetric *hessian = nd_sparse_hessian_at(&whole, at);
    if (!hessian)
        return false;
    for (size_t i = 0; i < f->problem->n; i++)
        s->curvatures[i] = nd_diagonal_of(hessian, i);
    return true;
}

/* The same can hold of the axis of a refined variable. */
static void drop_folded_axes(spreader *s)
{
    nd_frame *c = &s->frame;
    for (size_t k = c->formed; k < c->rank; k++) {
        nd_frame_axis(c, k, 1, s->step);
        nd_hessian_product(c->f, &c->at, s->step, s->product);
        if (FOLDED * nd_dot(c->n, s->step, s->product) > 1)
            nd_frame_truncate(c, k);
    }
}

/* Variables can also be left out of the frame for want of digits, and then the Hessian has no more than J'J there. */
static bool are_folds(spreader *s, nd_directions mixes)
{
    const nd_frame *c = &s->frame;
    for (size_t k = 0; mixes.values && k < mixes.count; k++) {
        const double *mix = mixes.values + k * c->n;
        nd_frame_product(c, mix, s->product);
        nd_hessian_product(c->f, &c->at, mix, s->step);
        if (!(nd_dot(c->n, mix, s->product) < sqrt(FOLDED) * nd_dot(c->n, mix, s->step)))
            return false;
    }
    return true;
}

static bool make_frame(spreader *s, const nd_evaluator *f, const double *x, const uint8_t *marks)
{
    nd_frame *c = &s->frame;
    nd_point at = {.x = s->step, .gradient = s->product};
    if (f->form == ND_SPARSE_GRAM && !find_curvatures(s, f, x, &at))
        return false;
    nd_copy(c->n, nd_place_of_sparse_hessian(f, x), at.x);
    if (!nd_frame_measure(c, &at))
        return false;
    for (size_t i = 0; i < c->n; i++) {
        s->leads[i] = !(marks[i] & (HELD | ND_REDUNDANT));
        s->include[i] = s->leads[i] && c->roots[i] * c->roots[i] >= FOLDED * s->curvatures[i];
        s->step[i] = 1 / c->units[i];
    }
    nd_frame_factor(c, s->include, s->step);
    if (f->form == ND_SPARSE_GRAM)
        drop_folded_axes(s);
    for (size_t k = 0; k < c->rank; k++)
        s->leads[c->order[k]] = false;
    return f->form == ND_SPARSE_GRAM || c->rank == c->included;
}

/* This uses up the frame's factor. */
static bool invert(spreader *s, nd_sparse_spread *spread)
{
    const nd_frame *c = &s->frame;
    nd_symmetric *scaled = c->sparse->hessian;
    const nd_pattern *p = spread->pattern = scaled->plan->pattern;
    spread->matrix = scaled->entries;
    spread->inverse = nd_scratch_doubles(s->scratch, nd_pattern_entries(p));
    if (!spread->inverse || !scaled->factor || !nd_factor_invert(scaled, spread->inverse))
        return false;
    for (size_t i = 0; i < c->n; i++)
        for (int32_t k = p->first[i]; k < p->first[i + 1]; k++) {
            int32_t j = p->column[k];
            bool formed = scaled->pivots[i] > 0 && scaled->pivots[j] > 0;
            spread->matrix[k] = formed ? spread->matrix[k] * c->units[i] * c->units[j] : 0;
            spread->inverse[k] = formed ? spread->inverse[k] / c->units[i] / c->units[j] : 0;
        }
    return true;
}

bool nd_find_sparse_spread(const nd_evaluator *f, const double *x, const uint8_t *marks, nd_scratch *scratch,
                           nd_sparse_spread *spread)
{
    size_t n = f->problem->n;
    if (!nd_is_sparse(f, x))
        return false;
    spreader s = {.scratch = scratch,
                  .include = nd_scratch_take(scratch, n, sizeof(bool)),
                  .leads = nd_scratch_take(scratch, n, sizeof(bool)),
                  .curvatures = nd_scratch_doubles(scratch, n),
                  .step = nd_scratch_doubles(scratch, n),
                  .product = nd_scratch_doubles(scratch, n),
                  .u = nd_scratch_doubles(scratch, n)};
    nd_frame *c = &s.frame;
    nd_frame_init(c, f, scratch);
    if (!nd_have_memory(f->budget, scratch) || !make_frame(&s, f, x, marks))
        return false;
    *spread = (nd_sparse_spread){.folds = mix_profiles(&s), .axes.count = c->rank - c->formed};
    for (size_t i = 0; i < n; i++)
        s.leads[i] = !(marks[i] & HELD) && marks[i] & ND_REDUNDANT;
    spread->ridges = mix_profiles(&s);
    spread->axes.values = nd_scratch_doubles(scratch, spread->axes.count * n);
    for (size_t k = 0; spread->axes.values && k < spread->axes.count; k++)
        nd_frame_axis(c, c->formed + k, 1, spread->axes.values + k * n);
    bool is_sound = misfit_of(&s) <= MOST_MISFIT && are_folds(&s, spread->folds);
    spread->amplification = is_sound ? nd_frame_amplification(c) : INFINITY;
    scratch->failed |= !scratch->failed && !invert(&s, spread);
    return nd_have_memory(f->budget, scratch) && !nd_stopped(f);
}
