#include "verdict/sparse_frame.h"

#include <float.h>

#include "solve/sparse_hessian.h"

static const double PRECISION = 8 * DBL_EPSILON;
/* A formed pivot keeps four digits. A whole Hessian keeps eight, but there a refined row costs no more than another. */
static const double LEAST_PIVOT = PRECISION / 1e-4;
/* A failed pivot below this is no rounding of a ridge or of a weak direction, so refining it would not help. */
static const double CONCAVE = -1e-3;
/* A shift grows by this until it suffices. */
static const double SHIFT_GROWTH = 30;
enum { RANDOM_DIRECTIONS = 2, MOST_ROUNDS = 3 };
/* Variables are sorted by the binary exponent of their effect, and then come those without a pivot. */
enum { EXPONENTS = 2 * (DBL_MAX_EXP + DBL_MANT_DIG), DOUBTFUL = EXPONENTS, HOPELESS, CLASSES };

nd_sparse_frame *nd_sparse_frame_new(size_t n, nd_scratch *scratch)
{
    nd_sparse_frame *s = nd_scratch_take(scratch, 1, sizeof *s);
    if (s)
        *s = (nd_sparse_frame){.hessian = nd_symmetric_new(scratch),
                               .weights = nd_scratch_doubles(scratch, n),
                               .vector = nd_scratch_doubles(scratch, n),
                               .rows[0] = nd_scratch_doubles(scratch, n),
                               .scratch = scratch};
    return s;
}

bool nd_sparse_frame_measure(nd_frame *c, nd_point *point)
{
    nd_symmetric *own = c->sparse->hessian;
    const nd_symmetric *h = nd_sparse_hessian_at(c->f, point);
    c->rank = c->formed = c->included = 0;
    if (!h || !nd_point_is_finite(c->n, point))
        return false;
    c->sparse->scratch->failed |= !nd_symmetric_shape(own, h->plan);
    if (!nd_have_memory(c->f->budget, c->sparse->scratch))
        return false;
    nd_copy_point(c->n, point, &c->at);
    c->differenced = false;
    c->precision = PRECISION;
    for (size_t i = 0; i < c->n; i++) {
        double root = sqrt(fabs(nd_diagonal_of(h, i)));
        c->roots[i] = isfinite(root) ? root : 0;
        c->units[i] = c->roots[i] > 0 ? root : 1;
    }
    const nd_pattern *p = h->plan->pattern;
    for (size_t i = 0; i < c->n; i++)
        for (int32_t k = p->first[i]; k < p->first[i + 1]; k++) {
            double entry = h->entries[k] / c->units[i] / c->units[p->column[k]];
            own->entries[k] = isfinite(entry) ? entry : 0;
        }
    return true;
}

static nd_factoring factorise(const nd_frame *c, double least_pivot, bool stops)
{
    nd_sparse_frame *s = c->sparse;
    nd_factoring result = nd_factorise(s->hessian, (nd_pivoting){s->weights, s->shift, least_pivot, stops});
    s->scratch->failed |= result == ND_NO_ROOM;
    nd_have_memory(c->f->budget, s->scratch);
    return result;
}

/* Entry i of L⁻¹w, for w of random signs, is about the length of variable i's axis. Gives it by variable in `work`,
 * and holds those for which it is too great. False if there were any. */
static bool check_amplifications(nd_frame *c)
{
    nd_sparse_frame *s = c->sparse;
    const double *pivots = s->hessian->pivots;
    for (size_t i = 0; i < c->n; i++)
        c->work[i] = pivots[i] > 0 ? nd_max(1, 1 / sqrt(pivots[i])) : 0;
    for (uint64_t seed = 0; seed < RANDOM_DIRECTIONS; seed++) {
        for (size_t i = 0; i < c->n; i++)
            s->vector[i] = nd_probe_entry(seed, i);
        nd_factor_solve(s->hessian, s->vector);
        for (size_t i = 0; i < c->n; i++)
            c->work[i] = nd_max(c->work[i], fabs(s->vector[i]));
    }
    bool sound = true;
    for (size_t i = 0; i < c->n; i++)
        if (c->work[i] * c->work[i] * LEAST_PIVOT > 1) {
            s->weights[i] = 0;
            sound = false;
        }
    return sound;
}

static size_t class_of(const nd_frame *c, const double *scales, size_t i)
{
    double pivot = c->sparse->hessian->pivots[i];
    if (!(pivot > 0))
        return c->roots[i] > 0 && pivot > CONCAVE ? DOUBTFUL : HOPELESS;
    return (size_t)(EXPONENTS / 2 - ilogb(nd_clamp(sqrt(pivot) * c->roots[i] * scales[i], DBL_TRUE_MIN, DBL_MAX)));
}

/* A counting sort. */
static void order_by_effect(nd_frame *c, const double *scales)
{
    size_t next[CLASSES + 1] = {0};
    double *included = c->sparse->vector;
    for (size_t k = 0; k < c->included; k++) {
        included[k] = (double)c->order[k];
        next[class_of(c, scales, c->order[k]) + 1]++;
    }
    for (size_t k = 0; k < CLASSES; k++)
        next[k + 1] += next[k];
    c->rank = c->formed = c->sparse->factored = next[DOUBTFUL];
    for (size_t k = 0; k < c->included; k++) {
        size_t i = (size_t)included[k], at = next[class_of(c, scales, i)]++;
        c->order[at] = i;
        c->amplifications[at] = c->work[i];
    }
}

static void include_leading(const nd_frame *c, size_t count)
{
    nd_fill(c->n, 0, c->sparse->weights);
    for (size_t k = 0; k < count; k++)
        c->sparse->weights[c->order[k]] = c->roots[c->order[k]] > 0;
}

void nd_sparse_frame_form(nd_frame *c, const double *scales)
{
    c->rank = c->formed = 0;
    c->sparse->shift = 0;
    include_leading(c, c->included);
    for (int round = 0; round < MOST_ROUNDS; round++) {
        if (factorise(c, LEAST_PIVOT, false) == ND_NO_ROOM)
            return;
        if (check_amplifications(c))
            break;
    }
    order_by_effect(c, scales);
}

bool nd_sparse_frame_force(nd_frame *c)
{
    nd_sparse_frame *s = c->sparse;
    size_t rows = 0;
    for (size_t k = c->formed; k < c->included; k++)
        rows += k < c->rank || c->roots[c->order[k]] > 0;
    if (rows < ND_MOST_REFINED)
        return false;
    c->rank = c->formed = 0;
    include_leading(c, c->included);
    nd_factoring result = ND_PIVOTS_FAILED;
    for (s->shift = LEAST_PIVOT; result == ND_PIVOTS_FAILED && isfinite(s->shift);) {
        s->shift *= SHIFT_GROWTH;
        result = factorise(c, s->shift / 2, true);
    }
    nd_fill(c->n, 1, c->work);
    if (result == ND_DEFINITE)
        order_by_effect(c, c->work);
    return true;
}

void nd_sparse_frame_demote(nd_frame *c, size_t at)
{
    size_t variable = c->order[at], after = c->formed - at - 1;
    double amplification = c->amplifications[at];
    memmove(c->order + at, c->order + at + 1, after * sizeof *c->order);
    nd_copy(after, c->amplifications + at + 1, c->amplifications + at);
    c->order[at + after] = variable;
    c->amplifications[at + after] = amplification;
    c->rank = c->formed;
    c->sparse->factored = SIZE_MAX;
}

double *nd_sparse_frame_row(const nd_frame *c, size_t at)
{
    nd_sparse_frame *s = c->sparse;
    double **row = &s->rows[at - c->formed];
    if (!*row)
        *row = nd_scratch_doubles(s->scratch, c->n);
    return nd_have_memory(c->f->budget, s->scratch) ? *row : s->rows[0];
}

static void through_factor(const nd_frame *c, void (*product)(const nd_symmetric *, double *), double *u)
{
    nd_sparse_frame *s = c->sparse;
    size_t count = c->rank < c->formed ? c->rank : c->formed;
    if (count > 0 && s->factored != count) {
        include_leading(c, count);
        factorise(c, 0, false);
        s->factored = count;
    }
    if (count == 0 || s->scratch->failed)
        return;
    for (size_t k = 0; k < count; k++)
        s->vector[c->order[k]] = u[k];
    product(s->hessian, s->vector);
    for (size_t k = 0; k < count; k++)
        u[k] = s->vector[c->order[k]];
}

void nd_sparse_frame_solve(const nd_frame *c, double *u)
{
    through_factor(c, nd_factor_solve, u);
    for (size_t k = c->formed; k < c->rank; k++) {
        const double *row = nd_sparse_frame_row(c, k);
        u[k] = (u[k] - nd_dot(k, row, u)) / row[k];
    }
}

void nd_sparse_frame_solve_transposed(const nd_frame *c, double *u)
{
    for (size_t k = c->rank; k-- > c->formed;) {
        const double *row = nd_sparse_frame_row(c, k);
        u[k] /= row[k];
        nd_step(k, u, -u[k], row, u);
    }
    through_factor(c, nd_factor_solve_transposed, u);
}

void nd_sparse_frame_apply_transposed(const nd_frame *c, double *u)
{
    through_factor(c, nd_factor_apply_transposed, u);
    for (size_t k = c->formed; k < c->rank; k++) {
        const double *row = nd_sparse_frame_row(c, k);
        nd_step(k, u, u[k], row, u);
        u[k] *= row[k];
    }
}
