/* Newton's method: solves H p = -g. Damped, it adds λI until H is positive definite, and searches along p. */
#include "linalg/dense.h"
#include "solve/line_search.h"
#include "solve/method.h"

/* The first λ, as a share of the diagonal; doubling it this often makes any matrix definite. */
static const double FIRST_DAMPING = 1e-3;
enum { MOST_DOUBLINGS = 100 };

typedef struct {
    double *factor, *direction;
} newton;

static void *start(nd_run *run)
{
    size_t n = run->problem->n;
    newton *state = nd_scratch_take(&run->scratch, 1, sizeof *state);
    if (state)
        *state = (newton){nd_scratch_doubles(&run->scratch, n * n), nd_scratch_doubles(&run->scratch, n)};
    nd_hessian_at(run->f, &run->point);
    return state;
}

/* λ starts at what the diagonal demands and doubles (Nocedal and Wright 2006, algorithm 3.3). */
static bool factor_damped(size_t n, const double *hessian, double gradient_scale, double *factor)
{
    double least = INFINITY, largest = nd_max_abs(n * n, hessian),
           margin = largest > 0 ? FIRST_DAMPING * largest : gradient_scale;
    for (size_t i = 0; i < n; i++)
        least = nd_min(least, hessian[i + i * n]);
    double lambda = least > 0 ? 0 : nd_max(-2 * least, least < 0 ? 0 : margin);
    for (int tries = 0; tries < MOST_DOUBLINGS; tries++) {
        nd_copy(n * n, hessian, factor);
        for (size_t i = 0; i < n; i++)
            factor[i + i * n] += lambda;
        if (nd_cholesky(n, factor))
            return true;
        lambda = nd_max(2 * lambda, nd_min(margin, least > 0 ? FIRST_DAMPING * least : margin));
    }
    return false;
}

static nd_status iterate(nd_run *run)
{
    newton *state = run->state;
    const nd_evaluator *f = run->f;
    const nd_problem *problem = run->problem;
    size_t n = problem->n;
    double *p = state->direction;
    const nd_hessian *found = nd_hessian_at(f, &run->point);
    const double *hessian = found ? found->matrix : NULL;
    if (!hessian || !nd_all_finite(n * n, hessian))
        return ND_NOT_FINITE;
    if (nd_max_abs(n, run->point.gradient) == 0)
        return ND_FINISHED;
    for (size_t i = 0; i < n; i++)
        p[i] = -run->point.gradient[i];
    if (run->settings->undamped) {
        if (!nd_linear_solve(n, hessian, 1, p))
            return ND_SINGULAR;
    } else if (factor_damped(n, hessian, 1 / nd_first_step(problem, run->point.x, p), state->factor)) {
        nd_cholesky_solve(n, state->factor, n, p);
    }
    if (nd_resolutions(problem, run->point.x, p) <= run->settings->closeness / 10)
        return ND_FINISHED;
    double step = 1;
    if (run->settings->undamped) {
        nd_step(n, run->point.x, 1, p, run->trial.x);
        return nd_take_trial(run, step);
    }
    return nd_line_search(f, &run->point, p, ND_LOOSE_SEARCH, &step, &run->trial) ? nd_accept_trial(run, step)
                                                                                  : ND_FINISHED;
}

const nd_method nd_newton = {.name = "newton", .start = start, .iterate = iterate, .stops_itself = true};
