/* A minimum at recorded kinks, however many. With the kinks smoothed it is an ordinary minimum, which is followed as
 * the smoothing shrinks, and then judged as any other. Its slope of zero is a mix of the slopes around each kink. */
#include "linalg/dense.h"
#include "solve/line_search.h"
#include "solve/linear_cg.h"
#include "solve/sparse_hessian.h"
#include "verdict/refine.h"
#include "verdict/tests.h"

/* Widths, in units of each kink. The first sees past single kinks to the shape of the whole; where that leads to a
 * higher minimum, or the point is not to be left, the narrower ones keep to this one. */
static const double FIRST_WIDTHS[] = {1e-1, 1e-3, 1e-5};
static const double NARROWING = 0.1;
enum { MOST_STAGES = 30, MOST_NEWTON_STEPS = 60, MOST_HALVINGS = 40 };
/* Up to this many variables, a frame is cheaper than conjugate gradients on such stiff systems. */
enum { MOST_FOR_FRAMES = 500, MOST_FOR_DENSE = 2000 };
/* The gap is what smoothing adds to the value. It ends at this share of the value, or at this many times the noise. */
static const double LAST_GAP = 1e-9, LEAST_GAP = 2;
/* With a gap of this many times the noise, the steps still place the minimum. */
static const double CLEAR_GAP = 100;
/* A stage ends when this share of the gap is left to gain. The same share damps directions in which f is level. */
static const double OF_GAP = 1e-4;
/* The gap at a kink shrinks as the width does, and elsewhere as its square. */
static const double SHRINKS_AT_A_KINK = 3 * NARROWING * NARROWING;
/* A step must gain this share of its promise, or it only leaps across a kink; bounds can cut it to less. */
static const double SUFFICIENT_GAIN = 0.1;
/* The way left to the limit is only an estimate, so it must be within this share of the tolerance. */
static const double OF_TOLERANCE = 0.1;
/* A certificate may come from this many times the last width, up to a width that is still local. The bowl is the same
 * if it yields no more than the third times as much at the last. */
static const double WIDER = 1e3, WIDEST_CERTIFIED = 2e-5, SAME_YIELD = 4;

typedef struct {
    nd_inquiry *inquiry;
    double width;
    nd_evaluator f; /* of the smoothed function */
    nd_hessian_cache cache;
    nd_point at, next;
    double *previous;      /* the minimum at the width before */
    double gap, way_left;  /* the second is the relative distance from the minimum to its limit */
    double clear_way_left; /* the same, at the last width that stood well clear of the noise */
    nd_frame frame;        /* unused, with many variables */
    double *weight;
    bool *free;
    nd_cg cg; /* whose x is Newton's step */
    nd_scratch scratch;
} follower;

static nd_answer evaluate_smoothed(void *context, const double *x, const nd_request *request)
{
    const follower *s = context;
    nd_request smoothed = *request;
    smoothed.kink_width = s->width;
    return s->inquiry->f->function.evaluate(s->inquiry->f->function.context, x, &smoothed);
}

/* False when memory runs out. It must be closed in any case. */
static bool open_follower(follower *s, nd_inquiry *q)
{
    size_t n = q->n;
    *s = (follower){.inquiry = q, .f = *q->f, .width = FIRST_WIDTHS[0]};
    s->f.function = (nd_function){evaluate_smoothed, s};
    s->f.cache = &s->cache;
    s->at = nd_new_point(&s->scratch, n);
    s->next = nd_new_point(&s->scratch, n);
    s->previous = nd_scratch_doubles(&s->scratch, n);
    s->weight = nd_scratch_doubles(&s->scratch, n);
    s->free = nd_scratch_take(&s->scratch, n, sizeof(bool));
    if (nd_is_sparse(&s->f, q->point->x) || n <= MOST_FOR_FRAMES)
        nd_frame_init(&s->frame, &s->f, &s->scratch);
    nd_cg_init(&s->cg, &s->scratch, n);
    return nd_have_memory(q->f->budget, &s->scratch);
}

static void close_follower(follower *s)
{
    nd_scratch_free(&s->cache.scratch);
    nd_scratch_free(&s->scratch);
}

static double damping(const follower *s, size_t i)
{
    return OF_GAP * s->gap / s->inquiry->scale[i] / s->inquiry->scale[i];
}

/* Along an axis with nothing to gain, the slope is rounding, and the step that it asks for could be of any length. */
static bool step_by_frame(follower *s)
{
    nd_frame *frame = &s->frame;
    if (!nd_frame_measure(frame, &s->at))
        return false;
    nd_frame_factor(frame, s->free, s->inquiry->scale);
    nd_frame_complete(frame);
    double *u = s->weight, least = sqrt(nd_max(OF_GAP * OF_GAP * s->gap, s->inquiry->verdict->noise));
    nd_whiten(frame, s->cg.residual, u);
    for (size_t k = 0; k < frame->rank; k++)
        u[k] = fabs(u[k]) > least ? u[k] : 0;
    nd_unwhiten(frame, u, s->cg.x);
    return true;
}

static bool step_by_products(follower *s)
{
    nd_cg *cg = &s->cg;
    size_t n = cg->n;
    nd_precondition(&s->f, &s->at, s->free, s->weight, cg->direction, cg->product);
    nd_cg_start(cg);
    for (size_t i = 0; i < n; i++)
        s->weight[i] = s->free[i] ? 1 / (damping(s, i) + (s->weight[i] > 0 ? 1 / s->weight[i] : 0)) : 0;
    double first = NAN;
    for (size_t k = 0; k < 2 * n && !nd_stopped(&s->f); k++) {
        for (size_t i = 0; i < n; i++)
            cg->product[i] = s->weight[i] * cg->residual[i];
        nd_cg_turn(cg);
        first = k == 0 ? cg->rho : first;
        if (!(cg->rho > OF_GAP * OF_GAP * first))
            break;
        nd_hessian_product(&s->f, &s->at, cg->direction, cg->product);
        for (size_t i = 0; i < n; i++)
            cg->product[i] += damping(s, i) * cg->direction[i];
        double length = nd_cg_step_length(cg);
        nd_cg_advance(cg, length > 0 ? length : k == 0);
        if (!(length > 0))
            break;
    }
    return true;
}

/* Halves the step, projected on the bounds, until it gains. */
static bool take_step(follower *s, double slope)
{
    const nd_problem *problem = s->f.problem;
    double t = 1;
    for (int halvings = 0; halvings < MOST_HALVINGS; halvings++) {
        nd_step(problem->n, s->at.x, t, s->cg.x, s->next.x);
        nd_clip(problem, s->next.x);
        if (nd_value_at(&s->f, s->next.x) <
            s->at.value + (problem->lower ? ND_DECREASE : SUFFICIENT_GAIN) * t * slope) {
            nd_evaluate(&s->f, &s->next);
            nd_copy_point(problem->n, &s->next, &s->at);
            return true;
        }
        t /= 2;
    }
    return false;
}

static void measure_gap(follower *s)
{
    s->gap = fabs(s->at.value - nd_value_at(s->inquiry->f, s->at.x));
}

/* Damped Newton steps at one width. */
static bool settle(follower *s)
{
    const nd_problem *problem = s->f.problem;
    size_t n = problem->n;
    s->cache.known = false;
    nd_evaluate(&s->f, &s->at);
    measure_gap(s);
    for (int steps = 0; steps < MOST_NEWTON_STEPS && nd_point_is_finite(n, &s->at); steps++) {
        for (size_t i = 0; i < n; i++) {
            s->free[i] = !nd_blocked(problem, i, s->at.x[i], -s->at.gradient[i], 0);
            s->cg.residual[i] = s->free[i] ? -s->at.gradient[i] : 0;
        }
        if (!(s->frame.f ? step_by_frame(s) : step_by_products(s)))
            break;
        double slope = nd_dot(n, s->cg.x, s->at.gradient);
        if (!(slope < 0) || !take_step(s, slope) || -slope <= OF_GAP * OF_GAP * s->gap)
            break;
    }
    measure_gap(s);
    return nd_point_is_finite(n, &s->at) && isfinite(s->gap);
}

/* The minimum moves in proportion to the width. This sets next.x to where it will be at `share` of the present one. */
static void extrapolate(follower *s, double share)
{
    size_t n = s->inquiry->n;
    nd_step(n, s->at.x, -1, s->previous, s->next.x);
    nd_step(n, s->at.x, (1 - share) * NARROWING / (1 - NARROWING), s->next.x, s->next.x);
    nd_clip(s->f.problem, s->next.x);
}

static double way_left(follower *s)
{
    double largest = 0;
    extrapolate(s, 0);
    for (size_t i = 0; i < s->inquiry->n; i++) {
        double size = nd_max(fabs(s->at.x[i]), nd_size_for_errors(s->inquiry, i));
        largest = nd_max(largest, fabs(s->next.x[i] - s->at.x[i]) / size);
    }
    return largest;
}

/* Follows the minimum from the point. True if it ends at a kink; either way, `next` is then the limit. */
static bool follow(follower *s, double first_width)
{
    nd_inquiry *q = s->inquiry;
    double last_gap = INFINITY;
    bool finite = true, at_kink = false;
    s->width = first_width;
    s->clear_way_left = INFINITY;
    nd_signal(q);
    nd_copy(q->n, q->point->x, s->at.x);
    for (int stage = 0; (finite = settle(s)); stage++) {
        if (stage == 0)
            nd_copy(q->n, s->at.x, s->previous);
        double height = nd_min(q->height, nd_max(fabs(s->at.value), LAST_GAP * q->height));
        s->way_left = way_left(s);
        if (stage > 0 && s->gap > CLEAR_GAP * q->verdict->noise)
            s->clear_way_left = s->way_left;
        /* A gap that is lost in the noise leaves the word to the stage before. */
        if (stage == 1 || (stage > 1 && SHRINKS_AT_A_KINK * last_gap > LEAST_GAP * q->verdict->noise))
            at_kink = s->gap > SHRINKS_AT_A_KINK * last_gap;
        bool is_fine = s->gap <= LAST_GAP * height && s->way_left <= OF_TOLERANCE * q->problem->tolerance;
        if (stage == MOST_STAGES || (stage > 0 && (is_fine || s->gap <= LEAST_GAP * q->verdict->noise)))
            break;
        last_gap = s->gap;
        s->width *= NARROWING;
        extrapolate(s, NARROWING);
        nd_copy(q->n, s->at.x, s->previous);
        if (nd_value_at(&s->f, s->next.x) < nd_value_at(&s->f, s->at.x))
            nd_copy(q->n, s->next.x, s->at.x);
    }
    extrapolate(s, 0);
    s->next.value = finite ? nd_value_at(q->f, s->next.x) : NAN;
    double unmoved = nd_value_at(q->f, s->at.x);
    if (!(s->next.value <= unmoved)) {
        nd_copy(q->n, s->at.x, s->next.x);
        s->next.value = unmoved;
    }
    return finite && at_kink;
}

static bool open_smoothed(follower *s, nd_inquiry *inner, nd_verdict *verdict)
{
    s->cache.known = false;
    bool opened = nd_open_inquiry(inner, &s->f, &s->at, verdict);
    inner->reach = INFINITY;
    inner->smoothed = true;
    return opened;
}

static nd_bowl examine_bowl(follower *s)
{
    nd_inquiry *q = s->inquiry, inner;
    nd_verdict verdict = {.marks = q->verdict->marks};
    for (size_t i = 0; i < q->n; i++)
        s->weight[i] = nd_probe_entry(5, i) / q->scale[i];
    nd_bowl bowl = open_smoothed(s, &inner, &verdict) ? nd_examine_bowl(&inner, s->weight) : (nd_bowl){false, INFINITY};
    nd_scratch_free(&inner.scratch);
    return bowl;
}

/* At the last width, a kink spans so few bits of x that the certificate may find no room in it. That of a wider one
 * will do, unless its bowl is the work of smoothing, as between two kinks: such a bowl flattens as the width shrinks.
 */
static bool is_isolated_minimum(follower *s)
{
    nd_bowl narrow = examine_bowl(s), wide = {0};
    if (!narrow.certified && isfinite(narrow.yield) && WIDER * s->width <= WIDEST_CERTIFIED) {
        follower wider;
        if (open_follower(&wider, s->inquiry)) {
            wider.width = WIDER * s->width;
            nd_copy(s->inquiry->n, s->at.x, wider.at.x);
            wide = settle(&wider) ? examine_bowl(&wider) : wide;
        }
        close_follower(&wider);
    }
    return narrow.certified || (wide.certified && narrow.yield <= SAME_YIELD * wide.yield);
}

/* The verdict on the smoothed function, with its marks. A fall that only smoothing makes says nothing. */
static nd_status judge_minimum(follower *s)
{
    nd_inquiry *q = s->inquiry, inner;
    bool by_frame = q->n <= MOST_FOR_DENSE || s->frame.sparse;
    if (by_frame && is_isolated_minimum(s))
        return ND_CONVERGED;
    nd_verdict verdict = {.marks = q->verdict->marks, .better.x = s->previous};
    nd_status status = ND_NO_MEMORY;
    if (open_smoothed(s, &inner, &verdict))
        status = by_frame ? nd_judge_dense(&inner) : nd_judge_by_products(&inner, q->n);
    nd_scratch_free(&inner.scratch);
    if (isnan(verdict.better.value) && (status == ND_CONVERGED || status == ND_FLAT || status == ND_NO_FINITE_OPTIMUM))
        return status;
    memset(q->verdict->marks, 0, q->n);
    bool fell = !isnan(verdict.better.value) && nd_keep_if_better(q, s->previous, nd_value_at(q->f, s->previous));
    return fell ? status : ND_RUNNING;
}

static nd_status judge(follower *s)
{
    nd_inquiry *q = s->inquiry;
    size_t widths = sizeof FIRST_WIDTHS / sizeof *FIRST_WIDTHS;
    bool at_kink = false, as_low = false;
    for (size_t k = isinf(q->reach) ? 0 : widths - 1; k < widths && !as_low; k++) {
        at_kink = follow(s, FIRST_WIDTHS[k]);
        as_low = s->next.value <= q->point->value + nd_signal(q) + s->gap;
    }
    nd_step(q->n, s->next.x, -1, q->point->x, s->cg.x);
    double gain = q->point->value - s->next.value;
    /* The scales and the noise are those of the point, so after a real fall they must be found again. */
    bool is_new = gain > nd_max(q->height / 2, nd_signal(q)) || !nd_may_polish(q, s->cg.x, gain - s->gap);
    if (!as_low || !at_kink || is_new)
        return nd_keep_if_better(q, s->next.x, s->next.value) ? ND_SLOPING : ND_RUNNING;
    nd_status status = judge_minimum(s);
    /* Polishing there may have gone further than the stages did. */
    double polished = nd_value_at(q->f, s->at.x);
    if (polished < s->next.value - s->gap && nd_keep_if_better(q, s->at.x, polished))
        return ND_SLOPING;
    if (status != ND_CONVERGED)
        return status ? status : nd_keep_if_better(q, s->next.x, s->next.value) ? ND_SLOPING : ND_RUNNING;
    if (gain >= 0 && nd_try(q, 1, s->cg.x))
        nd_adopt_trial(q);
    q->verdict->better.value = NAN;
    q->verdict->accuracy = nd_min(s->way_left, q->problem->tolerance);
    /* At a kink the value changes in proportion to x, so noise in the one is noise in the other; unless x had
     * come to rest before that, as where a constant was taken from the value. */
    nd_coarsen_if_vanished(q);
    if (!q->vanished && s->clear_way_left > OF_TOLERANCE * q->problem->tolerance)
        q->verdict->accuracy = nd_max(q->verdict->accuracy, LEAST_GAP * q->verdict->noise / q->height);
    uint8_t mark = q->verdict->accuracy > q->problem->tolerance ? ND_ROUGH | ND_VAGUE : ND_ROUGH;
    for (size_t i = 0; i < q->n; i++)
        q->verdict->marks[i] = (uint8_t)((q->verdict->marks[i] & ~ND_VAGUE) | mark);
    return ND_CONVERGED;
}

nd_status nd_judge_smoothed(nd_inquiry *q)
{
    if (q->smoothed || !nd_ask_exactly(q->f, q->point->x, (nd_request){.kink_scales = q->scale}))
        return ND_RUNNING;
    follower s;
    nd_status status = open_follower(&s, q) ? judge(&s) : ND_NO_MEMORY;
    close_follower(&s);
    return status;
}
