/* Ways down from a point whose slope is zero. */
#include "linalg/dense.h"
#include "solve/method.h"
#include "verdict/tests.h"
#include "verdict/walk.h"

enum { MOST_CONE_SEARCHES = 32, CONE_STEPS = 200 };
/* In a Hessian with a unit diagonal: a curvature that is surely negative, and the least diagonal entry that counts. */
static const double SURELY_NEGATIVE = -1e-8, LEAST_DIAGONAL = 1e-8;

typedef struct {
    nd_inquiry *inquiry;
    double *axes, *values; /* of the Hessian, in `units` */
    double *units, *direction, *along;
} spectrum;

/* In a corner, the way down may be none of the axes. This is power iteration towards the lowest curvature among the
 * moves that the bounds allow, from axis k. True if it ends on a negative one. */
static bool search_cone(const spectrum *s, size_t k, double sign)
{
    const nd_inquiry *q = s->inquiry;
    size_t n = q->n;
    double *v = s->direction, curvature = 0;
    nd_copy(n, s->axes + k * n, v);
    nd_scale(n, sign, v);
    for (int steps = 0; steps <= CONE_STEPS; steps++) {
        for (size_t i = 0; i < n; i++)
            if (nd_blocked(q->problem, i, q->point->x[i], v[i], q->problem->tolerance * q->scale[i]))
                v[i] = 0;
        nd_scale(n, 1 / nd_norm(n, v), v);
        nd_apply_transposed(n, n, s->axes, v, s->along);
        curvature = 0;
        for (size_t j = 0; j < n; j++) {
            curvature += s->values[j] * s->along[j] * s->along[j];
            s->along[j] *= nd_max(s->values[n - 1], 1) - s->values[j];
        }
        if (!(curvature > SURELY_NEGATIVE) || steps == CONE_STEPS)
            break;
        nd_apply(n, n, s->axes, s->along, v);
    }
    return curvature < 0;
}

static nd_status walk_direction(const spectrum *s)
{
    for (size_t i = 0; i < s->inquiry->n; i++)
        s->direction[i] *= s->units[i];
    if (!nd_normalise(s->inquiry, s->direction))
        return ND_RUNNING;
    return nd_walk_both_ways(s->inquiry,
                             (nd_route){.direction = s->direction, .driver = ND_NO_DRIVER, .only_for_falls = true})
        .fall;
}

/* A variable without curvature of its own, as in x y, takes its unit from those it is coupled to. */
static bool decompose(spectrum *s, const nd_frame *frame)
{
    const nd_inquiry *q = s->inquiry;
    size_t n = q->n;
    for (size_t i = 0; i < n; i++) {
        double largest = 0;
        for (size_t j = 0; j < n; j++)
            largest = nd_max(largest, fabs(frame->hessian[i + j * n]) * (frame->units[j] * q->scale[j]));
        largest /= frame->units[i] * q->scale[i];
        double diagonal = nd_max(fabs(frame->hessian[i + i * n]), LEAST_DIAGONAL * largest);
        s->units[i] = q->free[i] && diagonal > 0 && isfinite(diagonal) ? 1 / sqrt(diagonal) : 0;
    }
    for (size_t j = 0; j < n; j++)
        for (size_t i = 0; i < n; i++)
            s->axes[i + j * n] = frame->hessian[i + j * n] * s->units[i] * s->units[j];
    for (size_t i = 0; i < n; i++)
        s->units[i] /= frame->units[i];
    return nd_eigen(n, s->axes, s->values);
}

nd_status nd_follow_negative_curvature(nd_inquiry *q, const nd_frame *frame)
{
    if (frame->sparse)
        return nd_follow_sparse_curvature(q, frame);
    size_t n = q->n;
    nd_scratch scratch = {0};
    spectrum s = {q,
                  nd_scratch_doubles(&scratch, n * n),
                  nd_scratch_doubles(&scratch, n),
                  nd_scratch_doubles(&scratch, n),
                  nd_scratch_doubles(&scratch, n),
                  nd_scratch_doubles(&scratch, n)};
    nd_status fall = ND_RUNNING;
    if (nd_have_memory(q->f->budget, &scratch) && decompose(&s, frame) && s.values[0] < -(double)n * frame->precision) {
        nd_copy(n, s.axes, s.direction);
        fall = walk_direction(&s);
        for (size_t k = 0; q->problem->lower && k < 2 * n && k < MOST_CONE_SEARCHES && !fall; k++)
            fall = search_cone(&s, k / 2, k % 2 ? -1 : 1) ? walk_direction(&s) : ND_RUNNING;
    }
    nd_scratch_free(&scratch);
    return fall ? fall : ND_CONVERGED;
}

/* Radii, as shares of the variables' sizes: a sixth power shows above rounding on the first, and a tenth on the last.
 */
static const double RADII[] = {0.02, 0.2};
/* The other variables may go this many radii, which keeps the search out of other basins. */
static const double BOX = 8;
/* Up to FEW variables, each weak one is held in turn. Beyond that, searches are dear and two must do. */
enum { FEW = 30, MOST_HELD = 8, LEAST_HELD = 2, MOST_FOR_HESSIANS = 100, ITERATIONS = 60 };

/* Minimises over the face of a box on which variable `held` has moved by `radius`. */
static bool face_has_lower_point(nd_inquiry *q, size_t held, double radius, double *lower, double *upper)
{
    nd_point *at = &q->trial;
    for (size_t i = 0; i < q->n; i++) {
        double x = q->point->x[i],
               move = radius * nd_min(nd_typical_size(q->problem, i, x), q->scale[i] / ND_SHARE_OF_START);
        at->x[i] = x + (i == held ? move : q->free[i] ? move * nd_probe_entry(held, i) / BOX : 0);
        lower[i] = nd_max(x - BOX * fabs(move), nd_lower_of(q->problem, i));
        upper[i] = nd_min(x + BOX * fabs(move), nd_upper_of(q->problem, i));
    }
    nd_clip(q->problem, at->x);
    lower[held] = upper[held] = at->x[held];
    nd_problem face = *q->problem;
    face.lower = lower;
    face.upper = upper;
    nd_hessian_cache cache = {0};
    nd_evaluator f = nd_with_accuracy(q->f, ND_FOR_SEARCH);
    f.problem = &face;
    f.cache = &cache;
    bool by_hessians = !q->point->differenced && q->n <= MOST_FOR_HESSIANS;
    nd_settings settings = {.max_iterations = ITERATIONS, .closeness = 1, .memory = 10};
    nd_drive(&f, by_hessians ? &nd_trust_region : &nd_lbfgsb, &settings, at);
    nd_scratch_free(&cache.scratch);
    return at->value < q->point->value - nd_signal(q) &&
           at->value < q->point->value - ND_SIGNAL * nd_noise_near(q, at->x, at->value) &&
           nd_keep_if_better(q, at->x, at->value);
}

/* Where several directions lack curvature, as in u⁵ + v⁴ turned about, the way down can be a cusp that no line
 * follows. But it must leave a box around the point through some face. */
nd_status nd_search_saddle(nd_inquiry *q, const size_t *weak, size_t count)
{
    nd_scratch scratch = {0};
    double *lower = nd_scratch_doubles(&scratch, q->n), *upper = nd_scratch_doubles(&scratch, q->n);
    size_t most = q->n <= FEW ? MOST_HELD : LEAST_HELD;
    bool fell = false;
    nd_have_memory(q->f->budget, &scratch);
    for (size_t r = 0; r < sizeof RADII / sizeof *RADII; r++)
        for (size_t k = 0; k < 2 * count && k < 2 * most && !fell && !nd_stopped(q->f); k++)
            fell = face_has_lower_point(q, weak[k / 2], k % 2 ? -RADII[r] : RADII[r], lower, upper);
    nd_scratch_free(&scratch);
    return fell ? ND_SADDLE : ND_CONVERGED;
}
