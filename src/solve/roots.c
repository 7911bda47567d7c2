/* Root finders. The problem's residuals are the equations. A point's value is f itself for one equation, with its
 * derivative as the gradient, and |f| for a system. */
#include <float.h>

#include "linalg/dense.h"
#include "solve/line_search.h"
#include "solve/method.h"

enum { CYCLE_MEMORY = 8, MOST_HALVINGS = 60 };
/* A bracket around 0 has no last bits to reach, so it ends at this share of its first width. */
static const double NARROWEST_AT_ZERO = 1e-30;
/* A step that comes back to within this share of its own length has closed a cycle. */
static const double SAME_POINT = 1e-10;
/* In resolutions: towards a multiple root at 0, steps shrink for ever. */
static const double SHORTEST_STEP = 1e-24;
/* In natural mode, one step may cut a positive variable to this share, or multiply it by the inverse. */
static const double GREATEST_CUT = 1e-2;

typedef struct {
    double x, f;
} sample;

/* `best` and `other` bracket the root; `last` is the previous best, and the two steps are Brent's history. */
typedef struct {
    sample best, other, last;
    double step, step_before, floor;
} bracket;

static sample sample_at(const nd_evaluator *f, double x)
{
    sample s = {x, NAN};
    nd_residuals(f, &x, &s.f);
    return s;
}

static nd_status report(nd_run *run, sample s, double width)
{
    *run->trial.x = s.x;
    *run->trial.gradient = NAN;
    run->trial.value = s.f;
    return nd_accept_trial(run, width);
}

static void *start_bracket(nd_run *run)
{
    bracket *b = nd_scratch_take(&run->scratch, 1, sizeof *b);
    if (!b)
        return NULL;
    sample left = sample_at(run->f, run->settings->bracket[0]);
    sample right = sample_at(run->f, run->settings->bracket[1]);
    bool left_is_best = fabs(left.f) <= fabs(right.f);
    b->best = left_is_best ? left : right;
    b->other = b->last = left_is_best ? right : left;
    b->step = b->step_before = right.x - left.x;
    b->floor = left.x * right.x > 0 ? DBL_MIN : NARROWEST_AT_ZERO * nd_min(fabs(b->step), 1);
    *run->point.x = b->best.x;
    *run->point.gradient = NAN;
    run->point.value = isinf(b->best.f) ? copysign(DBL_MAX, b->best.f) : b->best.f;
    return b;
}

/* Half the bracket's width; 0 once it is down to the last bits. */
static double half_width(const bracket *b)
{
    double half = b->other.x / 2 - b->best.x / 2;
    return b->best.f == 0 || fabs(half) <= DBL_EPSILON * fabs(b->best.x) + b->floor ? 0 : half;
}

static nd_status bisect(nd_run *run)
{
    bracket *b = run->state;
    double half = half_width(b);
    if (half == 0)
        return ND_FINISHED;
    sample middle = sample_at(run->f, b->best.x + half);
    if (isnan(middle.f))
        return ND_NOT_FINITE;
    if ((middle.f < 0) != (b->best.f < 0))
        b->other = b->best;
    b->best = middle;
    return report(run, middle, fabs(half));
}

/* The step to the zero of the secant, or of the inverse parabola through all three samples. */
static double interpolated_step(const bracket *b)
{
    sample p = b->last, q = b->best, r = b->other;
    if (p.x == r.x)
        return (p.x - q.x) * (q.f / (q.f - p.f));
    return (p.x - q.x) * (q.f / (p.f - q.f)) * (r.f / (p.f - r.f)) +
           (r.x - q.x) * (q.f / (r.f - q.f)) * (p.f / (r.f - p.f));
}

/* Brent (1973), chapter 4: interpolate while the steps at least halve every second time; otherwise bisect. */
static nd_status brent(nd_run *run)
{
    bracket *b = run->state;
    double half = half_width(b), least = DBL_EPSILON * fabs(b->best.x) + b->floor;
    if (half == 0)
        return ND_FINISHED;
    double step = fabs(b->step_before) >= least && fabs(b->last.f) > fabs(b->best.f) ? interpolated_step(b) : NAN;
    bool accepted = step / half >= 0 && step / half < 1.5 && fabs(step) < fabs(b->step_before) / 2;
    b->step_before = accepted ? b->step : half;
    b->step = accepted ? step : half;
    sample next = sample_at(run->f, b->best.x + (fabs(b->step) > least ? b->step : copysign(least, half)));
    if (isnan(next.f))
        return ND_NOT_FINITE;
    b->last = b->best;
    b->best = next;
    if ((next.f < 0) == (b->other.f < 0)) {
        b->other = b->last;
        b->step = b->step_before = next.x - b->last.x;
    }
    if (fabs(b->other.f) < fabs(b->best.f)) {
        b->last = b->best;
        b->best = b->other;
        b->other = b->last;
    }
    return report(run, b->best, fabs(b->other.x - b->best.x));
}

typedef struct {
    double *f, *jacobian, *step, *trial_f;
    double *visited; /* the last few points, to notice a cycle */
    double last_length;
} newton;

static void linearise(const nd_evaluator *f, newton *s, nd_point *at)
{
    size_t n = f->problem->n;
    nd_jacobian(f, at, s->f, s->jacobian);
    at->value = n == 1 ? *s->f : nd_norm(n, s->f);
    nd_fill(n, n == 1 ? *s->jacobian : NAN, at->gradient);
}

static void *start_newton(nd_run *run)
{
    size_t n = run->problem->n;
    newton *s = nd_scratch_take(&run->scratch, 1, sizeof *s);
    if (!s)
        return NULL;
    *s = (newton){.f = nd_scratch_doubles(&run->scratch, n),
                  .jacobian = nd_scratch_doubles(&run->scratch, n * n),
                  .step = nd_scratch_doubles(&run->scratch, n),
                  .trial_f = nd_scratch_doubles(&run->scratch, n),
                  .visited = nd_scratch_doubles(&run->scratch, CYCLE_MEMORY * n),
                  .last_length = INFINITY};
    if (!run->scratch.failed)
        linearise(run->f, s, &run->point);
    return s;
}

static bool returns_to_earlier_point(const nd_run *run, const newton *s)
{
    size_t n = run->problem->n;
    nd_copy(n, run->point.x, s->visited + run->iteration % CYCLE_MEMORY * n);
    for (size_t k = 0; k < CYCLE_MEMORY && k <= run->iteration; k++) {
        nd_step(n, run->trial.x, -1, s->visited + k * n, s->trial_f);
        if (nd_norm(n, s->trial_f) <= SAME_POINT * nd_norm(n, s->step))
            return true;
    }
    return false;
}

/* Halves the step until |f| falls. Returns the share taken, or 0. */
static double backtrack(nd_run *run, const newton *s)
{
    const nd_evaluator *f = run->f;
    const nd_problem *problem = run->problem;
    double share = 1;
    for (int halvings = 0; halvings < MOST_HALVINGS && !nd_stopped(f); halvings++) {
        nd_step(problem->n, run->point.x, share, s->step, run->trial.x);
        nd_clip(problem, run->trial.x);
        if (nd_same(problem->n, run->trial.x, run->point.x))
            break;
        nd_residuals(f, run->trial.x, s->trial_f);
        if (nd_norm(problem->n, s->trial_f) < (1 - ND_DECREASE * share) * fabs(run->point.value))
            return share;
        share /= 2;
    }
    return 0;
}

/* The length of a step, with each variable measured by its own size. */
static double relative_length(const nd_run *run, const double *step)
{
    double squares = 0;
    for (size_t i = 0; i < run->problem->n; i++) {
        double x = run->point.x[i];
        squares += pow(step[i] / (nd_is_logarithmic(run->problem, i) ? 1 : nd_typical_size(run->problem, i, x)), 2);
    }
    return sqrt(squares);
}

/* Halves the step until the next one, by the same Jacobian, is shorter (Deuflhard 2004, section 3.3). Variables on a
 * log scale move as Newton's method would move the parameters themselves, which keeps a balance such as a + b = 1. */
static double backtrack_naturally(nd_run *run, const newton *s)
{
    const nd_problem *problem = run->problem;
    double share = 1, length = relative_length(run, s->step);
    for (int halvings = 0; halvings < MOST_HALVINGS && !nd_stopped(run->f); halvings++) {
        for (size_t i = 0; i < problem->n; i++) {
            double step = share * s->step[i], factor = nd_clamp(1 + step, GREATEST_CUT, 1 / GREATEST_CUT);
            run->trial.x[i] = run->point.x[i] + (nd_is_logarithmic(problem, i) ? log(factor) : step);
        }
        nd_clip(problem, run->trial.x);
        if (nd_same(problem->n, run->trial.x, run->point.x))
            break;
        nd_residuals(run->f, run->trial.x, s->trial_f);
        if (nd_all_finite(problem->n, s->trial_f) && nd_linear_solve(problem->n, s->jacobian, 1, s->trial_f) &&
            relative_length(run, s->trial_f) < length)
            return share;
        share /= 2;
    }
    return 0;
}

static nd_status newton_raphson(nd_run *run)
{
    newton *s = run->state;
    const nd_evaluator *f = run->f;
    const nd_problem *problem = run->problem;
    size_t n = problem->n;
    if (run->point.value == 0)
        return ND_FINISHED;
    for (size_t i = 0; i < n; i++)
        s->step[i] = -s->f[i];
    if (!nd_linear_solve(n, s->jacobian, 1, s->step) || !nd_all_finite(n, s->step))
        return ND_SINGULAR;
    /* Within the tolerance, go on only while the steps still shrink. */
    double length = nd_resolutions(problem, run->point.x, s->step), share = 1;
    nd_step(n, run->point.x, 1, s->step, run->trial.x);
    if (nd_same(n, run->trial.x, run->point.x) || length < SHORTEST_STEP || (length <= 1 && length >= s->last_length))
        return ND_FINISHED;
    s->last_length = length;
    if (!run->settings->undamped && (share = (run->settings->natural ? backtrack_naturally : backtrack)(run, s)) == 0)
        return ND_FINISHED;
    if (run->settings->undamped && returns_to_earlier_point(run, s))
        return length <= 1 ? ND_FINISHED : ND_CYCLE;
    nd_clip(problem, run->trial.x);
    linearise(f, s, &run->trial);
    if (!isfinite(run->trial.value))
        return isinf(run->trial.value) ? ND_DIVERGED : ND_NOT_FINITE;
    return nd_accept_trial(run, share);
}

const nd_method nd_bisection = {.name = "bisection", .start = start_bracket, .iterate = bisect, .finds_roots = true};
const nd_method nd_brent = {.name = "brent", .start = start_bracket, .iterate = brent, .finds_roots = true};
const nd_method nd_newton_raphson = {
    .name = "newton-raphson", .start = start_newton, .iterate = newton_raphson, .finds_roots = true};
