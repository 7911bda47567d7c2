/* The verdict on a root. A small residual proves nothing, since it has units. One equation must change sign, a
 * regular system must be linear out to well beyond its Newton step, and any other root must be a true minimum of the
 * sum of squares, lost in rounding. */
#include <float.h>

#include "linalg/dense.h"
#include "verdict/inquiry.h"

/* A probe is this many times the Newton step, or changes an equation by this many times its size. */
static const double MARGIN = 30;
/* The share by which the change over a probe may differ from the Jacobian's. */
static const double MISFIT = 0.1;
/* Probes run from a few last bits of x up to this many resolutions, by this factor. */
static const double LEAST_BITS = 4, WIDEST = 10, PROBE_RATIO = 8;
/* A multiple root at 0 looks the same on every scale, so there this share of the scale counts as rounding. */
static const double FINEST_SHARE = 1e-20;
/* At a pole, f is this many times what it is a resolution away; at a jump it is about the same. */
static const double POLE_GROWTH = 100;
enum { LINEAR_PROBES = 3, ROUNDING_PROBES = 4 };
/* The first linear probe, as a share of the scale, is that of a minimum at the default tolerance; each next is shorter.
 */
static const double FIRST_LINEAR_PROBE = ND_FIRST_PROBE * 1e-6, SHORTER = 1e-3;
/* Equations are weighed by their change over this share of the scale: far above rounding, and still local. */
static const double WEIGHING_STEP = 1e-2;
/* As shares of x's size: a step over which a power outgrows rounding, and a way beyond an asymptote's flicker. */
static const double GROWTH_STEP = 1e-6, FAR_SHARE = 0.2;
/* Zeros over this share of a bracket are no blur of a multiple root; and beyond them, an asymptote is still below this
 * share of the other end's value. */
static const double LEVEL_SHARE = 1e-4, FADED = 1e-10;
enum { GROWTH_PROBES = 2, MOST_DOUBLINGS = 60 };

typedef struct {
    const nd_evaluator *f;
    const nd_problem *problem;
    size_t n;
    const double *x;
    double *here, *jacobian; /* the equations at x, and their derivatives */
    double *at, *there, *step, *sizes;
    double *weights; /* 1 over how much each equation changes within the variables' scales */
    nd_scratch scratch;
} equations;

/* The equations at x + t × step into `there`, with the step as it was taken left in `at`. */
static bool probe(equations *s, double t, const double *step)
{
    nd_step(s->n, s->x, t, step, s->at);
    nd_clip(s->problem, s->at);
    nd_residuals(s->f, s->at, s->there);
    nd_step(s->n, s->at, -1, s->x, s->at);
    return nd_all_finite(s->n, s->there);
}

static double scale_of(const equations *s, size_t i)
{
    return nd_scale_of(s->problem, i, s->x[i]);
}

static double finest_step(const equations *s, size_t i)
{
    return nd_max(LEAST_BITS * nd_last_bit(s->problem, i, s->x[i]), FINEST_SHARE * scale_of(s, i));
}

/* Whether one equation takes both signs within the tolerance, each far above what it is here. On a side that a bound
 * or the function's domain cuts off, only an exact zero will do. */
static bool changes_sign(equations *s)
{
    double widest = nd_max(WIDEST * s->problem->tolerance * nd_max(scale_of(s, 0), fabs(*s->x)), finest_step(s, 0));
    double length = finest_step(s, 0), least = MARGIN * fabs(*s->here);
    for (bool last = false; !last && !nd_stopped(s->f); length *= PROBE_RATIO) {
        last = length >= widest;
        double sides[2], step = nd_min(length, widest);
        for (int side = 0; side < 2; side++)
            sides[side] = probe(s, side ? 1 : -1, &step) && *s->at != 0 ? *s->there : NAN;
        bool clear[2] = {fabs(sides[0]) > least, fabs(sides[1]) > least};
        if ((clear[0] && clear[1] && (sides[0] < 0) != (sides[1] < 0)) ||
            (least == 0 && isnan(sides[0]) != isnan(sides[1]) && (clear[0] || clear[1])))
            return true;
    }
    return false;
}

static double size_at(equations *s, double move)
{
    return probe(s, 1, &move) ? fabs(*s->there) : NAN;
}

/* Whether one equation grows as a power of the distance from x + `from`, and not in steps of rounding. */
static bool grows_from(equations *s, double from, double step)
{
    double last = size_at(s, from + step);
    for (int k = 0; k < GROWTH_PROBES; k++) {
        double size = size_at(s, from + (step *= PROBE_RATIO));
        if (!(last > 0 && size >= PROBE_RATIO / 2 * last))
            return false;
        last = size;
    }
    return true;
}

/* Bisects between a move at which one equation is 0 and one at which it is not. Returns the last of the first kind. */
static double end_of_zeros(equations *s, double zero, double other, double precision)
{
    for (int k = 0; k < MOST_DOUBLINGS && fabs(other - zero) > precision; k++) {
        double middle = (zero + other) / 2;
        *(size_at(s, middle) == 0 ? &zero : &other) = middle;
    }
    return zero;
}

/* An asymptote rounds to 0 for ever, and flickers about 0 on its way there, as a price does above its intrinsic value.
 * An equation that is truly 0 on one side leaves that at a kink. */
static bool fades_away(equations *s)
{
    double size = nd_is_logarithmic(s->problem, 0) ? 1 : nd_max(scale_of(s, 0), fabs(*s->x));
    double step = GROWTH_STEP * size, far = FAR_SHARE * size;
    if (*s->here != 0 || (grows_from(s, 0, step) && grows_from(s, 0, -step)))
        return false;
    for (int side = -1; side <= 1; side += 2) {
        double zero = side * far, other = -zero;
        if (size_at(s, zero) != 0 || size_at(s, 2 * zero) != 0 || *s->at == 0)
            continue;
        for (int k = 0; k < MOST_DOUBLINGS && size_at(s, other) == 0; k++)
            other *= 2;
        if (!(size_at(s, other) > 0))
            continue;
        return !grows_from(s, end_of_zeros(s, zero, other, step), -2 * side * step);
    }
    return false;
}

/* The same at the end of a bracket, where only the way inwards can be seen. Zeros that end at a jump are true ones. */
static bool fades_at_end(equations *s)
{
    double lower = nd_lower_of(s->problem, 0), upper = nd_upper_of(s->problem, 0);
    if (*s->here != 0 || (*s->x != lower && *s->x != upper))
        return false;
    double across = *s->x == lower ? upper - lower : lower - upper, step = GROWTH_STEP * across;
    if (size_at(s, LEVEL_SHARE * across) != 0)
        return false;
    double greatest = size_at(s, across), edge = end_of_zeros(s, LEVEL_SHARE * across, across, fabs(step));
    return size_at(s, edge + 2 * step) < FADED * greatest && !grows_from(s, edge, 2 * step);
}

static bool is_linear_over(equations *s, const double *step)
{
    for (int sign = -1; sign <= 1; sign += 2) {
        if (!probe(s, sign, step))
            return false;
        nd_step(s->n, s->there, -1, s->here, s->there);
        if (!nd_linear_solve(s->n, s->jacobian, 1, s->there))
            return false;
        for (size_t i = 0; i < s->n; i++)
            if (!(fabs(s->there[i] - s->at[i]) <= MISFIT * fabs(step[i])))
                return false;
    }
    return true;
}

/* Kantorovich's test, with the probe at several lengths: the variables' scales, or their sizes where less. */
static bool is_regular_root(equations *s)
{
    double *newton = s->weights, tolerance = s->problem->tolerance;
    nd_point at = {.x = (double *)s->x};
    nd_jacobian(s->f, &at, s->there, s->jacobian);
    nd_copy(s->n, s->here, newton);
    if (!nd_linear_solve(s->n, s->jacobian, 1, newton))
        return false;
    for (size_t i = 0; i < s->n; i++)
        if (!(fabs(newton[i]) <= nd_max(WIDEST * tolerance * nd_max(scale_of(s, i), fabs(s->x[i])), finest_step(s, i))))
            return false;
    double share = FIRST_LINEAR_PROBE;
    for (int k = 0; k < 2 * LINEAR_PROBES && !nd_stopped(s->f); k++) {
        for (size_t i = 0; i < s->n; i++) {
            double size =
                k % 2 && !nd_is_logarithmic(s->problem, i) ? nd_min(fabs(s->x[i]), scale_of(s, i)) : scale_of(s, i);
            double length = share * size;
            s->step[i] = nd_probe_entry(3, i) * nd_max(length, 2 * MARGIN * nd_max(fabs(newton[i]), finest_step(s, i)));
        }
        if (is_linear_over(s, s->step))
            return true;
        share *= k % 2 ? SHORTER : 1;
    }
    return false;
}

/* Into `sizes`, the most that each equation changes over a few steps of that many times `length`. */
static void measure_changes(equations *s, double length(const equations *, size_t), double times)
{
    nd_fill(s->n, 0, s->sizes);
    for (uint64_t seed = 0; seed < ROUNDING_PROBES; seed++) {
        for (size_t i = 0; i < s->n; i++)
            s->step[i] = times * length(s, i) * nd_probe_entry(seed / 2, i);
        if (probe(s, seed % 2 ? -1 : 1, s->step))
            for (size_t i = 0; i < s->n; i++)
                s->sizes[i] = nd_max(s->sizes[i], fabs(s->there[i] - s->here[i]));
    }
}

static nd_answer weighted_squares(void *context, const double *x, const nd_request *request)
{
    equations *s = context;
    if (request->hessian || request->product || request->rounding || request->kink_scales)
        return ND_NO_DERIVATIVE;
    nd_request inner = {.value = request->value,
                        .residuals = s->there,
                        .jacobian = request->gradient ? s->jacobian : NULL,
                        .accuracy = request->accuracy};
    nd_answer answer = s->f->function.evaluate(s->f->function.context, x, &inner);
    if (answer != ND_ANSWERED)
        return answer;
    *request->value = 0;
    for (size_t i = 0; i < s->n; i++) {
        double weighted = s->there[i] * s->weights[i];
        *request->value += weighted * weighted;
        s->there[i] = 2 * weighted * s->weights[i];
    }
    if (request->gradient)
        nd_apply_transposed(s->n, s->n, s->jacobian, s->there, request->gradient);
    return ND_ANSWERED;
}

/* Whether every equation is within its noise of zero, or within what the last bits of x do to it. Sets the weights. */
static bool is_lost_in_rounding(equations *s)
{
    measure_changes(s, scale_of, WEIGHING_STEP);
    for (size_t i = 0; i < s->n; i++)
        s->weights[i] = 1 / nd_max(nd_max(s->sizes[i], fabs(s->here[i])), sqrt(DBL_MIN));
    measure_changes(s, finest_step, ND_SIGNAL);
    for (size_t i = 0; i < s->n; i++)
        if (!(fabs(s->here[i]) <= s->sizes[i]))
            return false;
    return true;
}

static bool is_minimum(equations *s, nd_ending ending, nd_verdict *verdict)
{
    nd_step_memory steps = {0};
    nd_hessian_cache cache = {0};
    nd_budget budget = *s->f->budget;
    nd_evaluator squares = {{weighted_squares, s}, s->problem, &budget, &steps, &cache, ND_PRECISE, ND_WHOLE_ONLY};
    nd_point point = nd_new_point(&s->scratch, s->n);
    if (!nd_have_memory(s->f->budget, &s->scratch))
        return false;
    nd_copy(s->n, s->x, point.x);
    budget.first_value = NAN;
    point.value = nd_value_at(&squares, point.x);
    nd_judge_minimum(&squares, (nd_ending){.stop = ND_FINISHED, .named = true, .exact = ending.exact}, &point, verdict);
    s->f->budget->evaluations = budget.evaluations;
    s->f->budget->stop = budget.stop;
    nd_scratch_free(&steps.scratch);
    nd_scratch_free(&cache.scratch);
    verdict->better.value = NAN;
    return verdict->status == ND_CONVERGED;
}

static bool is_pole(equations *s)
{
    double step = s->problem->tolerance * nd_max(scale_of(s, 0), fabs(*s->x));
    return !(probe(s, 1, &step) && fabs(*s->here) < POLE_GROWTH * fabs(*s->there));
}

static nd_status decide(equations *s, nd_ending ending, nd_verdict *verdict)
{
    nd_residuals(s->f, s->x, s->here);
    bool finite = nd_all_finite(s->n, s->here);
    if (s->n == 1 && (ending.bracketed ? fades_at_end(s) : fades_away(s))) {
        verdict->cause = ND_VANISHING;
        return ending.stop == ND_FINISHED || ending.stop == ND_SINGULAR ? ND_NO_ROOT : ending.stop;
    }
    if (finite && ((s->n == 1 && changes_sign(s)) || (!ending.bracketed && is_regular_root(s))))
        return ND_CONVERGED;
    /* Any other exact zero in a bracket is a root, however level the function is around it. */
    if (ending.bracketed && *s->here == 0)
        return ND_CONVERGED;
    bool vanishes = finite && is_lost_in_rounding(s) && !(ending.bracketed && is_pole(s));
    if (vanishes && !ending.bracketed && is_minimum(s, ending, verdict))
        return ND_CONVERGED;
    memset(verdict->marks, 0, s->n);
    verdict->cause = vanishes ? ND_VANISHING : ND_NO_CAUSE;
    if (ending.stop != ND_FINISHED)
        return ending.stop == ND_SINGULAR ? (vanishes ? ND_NO_ROOT : ND_ZERO_DERIVATIVE) : ending.stop;
    if (!ending.bracketed)
        return ND_NO_ROOT;
    verdict->cause = is_pole(s) ? ND_NO_CAUSE : ND_JUMP;
    return ND_POLE;
}

void nd_judge_root(const nd_evaluator *f, nd_ending ending, const double *x, nd_verdict *verdict)
{
    size_t n = f->problem->n;
    nd_evaluator precise = nd_with_accuracy(f, ND_PRECISE);
    equations s = {.f = &precise, .problem = f->problem, .n = n, .x = x};
    double **vectors[] = {&s.here, &s.at, &s.there, &s.step, &s.sizes, &s.weights};
    for (size_t k = 0; k < sizeof vectors / sizeof *vectors; k++)
        *vectors[k] = nd_scratch_doubles(&s.scratch, n);
    s.jacobian = nd_scratch_doubles(&s.scratch, n * n);
    memset(verdict->marks, 0, n);
    verdict->cause = ND_NO_CAUSE;
    verdict->better.value = verdict->noise = verdict->accuracy = NAN;
    nd_status status = nd_have_memory(f->budget, &s.scratch) ? decide(&s, ending, verdict) : ND_NO_MEMORY;
    verdict->status = nd_stopped(f) ? f->budget->stop : status;
    nd_scratch_free(&s.scratch);
}
