/* L-BFGS. The two-loop recursion runs on inner products, and the direction is then formed in one pass. */
#include "solve/line_search.h"
#include "solve/linear_cg.h"
#include "solve/pairs.h"

typedef struct {
    nd_pairs pairs;
    double *direction, *s_weight, *y_weight;
} lbfgs;

static void *start(nd_run *run)
{
    lbfgs *l = nd_scratch_take(&run->scratch, 1, sizeof *l);
    if (l) {
        nd_pairs_init(&l->pairs, run, false);
        l->direction = nd_scratch_doubles(&run->scratch, run->problem->n);
        l->s_weight = nd_scratch_doubles(&run->scratch, run->settings->memory);
        l->y_weight = nd_scratch_doubles(&run->scratch, run->settings->memory);
    }
    nd_evaluate(run->f, &run->point);
    double *weight = run->settings->scaled ? nd_scratch_doubles(&run->scratch, run->problem->n) : NULL;
    if (l && weight && !run->scratch.failed) {
        double usual = nd_precondition(run->f, &run->point, NULL, weight, l->direction, run->trial.x);
        for (size_t i = 0; i < run->problem->n; i++)
            weight[i] = weight[i] > 0 ? weight[i] / usual : 1;
        l->pairs.weight = nd_all_finite(run->problem->n, weight) ? weight : NULL;
    }
    return l;
}

/* -H g = γ W (-g + Σ α_k y_k) + Σ (β_k - α_k) s_k */
static void find_direction(lbfgs *l, const double *g)
{
    const nd_pairs *p = &l->pairs;
    size_t m = p->capacity, count = p->count;
    double *alpha = l->y_weight, *s_weight = l->s_weight;
    double gamma = count > 0 ? p->sy[(count - 1) * (m + 1)] / p->yy[(count - 1) * (m + 1)] : 1;
    for (size_t k = count; k-- > 0;) {
        double sq = p->sg[k];
        for (size_t j = k + 1; j < count; j++)
            sq -= alpha[j] * p->sy[k + j * m];
        alpha[k] = sq / p->sy[k + k * m];
    }
    for (size_t k = 0; k < count; k++) {
        double yr = gamma * (p->yg[k] - nd_dot(count, alpha, p->yy + k * m)) - nd_dot(k, s_weight, p->sy + k * m);
        s_weight[k] = yr / p->sy[k + k * m] - alpha[k];
    }
    nd_scale(count, gamma, alpha);
    nd_pairs_combine(p, -gamma, g, s_weight, alpha, l->direction);
}

static nd_status iterate(nd_run *run)
{
    lbfgs *l = run->state;
    for (;;) {
        find_direction(l, run->point.gradient);
        double step = l->pairs.count > 0 ? 1 : nd_first_step(run->problem, run->point.x, l->direction);
        if (nd_line_search(run->f, &run->point, l->direction, ND_LOOSE_SEARCH, &step, &run->trial)) {
            nd_pairs_add(&l->pairs, run);
            return nd_accept_trial(run, step);
        }
        if (l->pairs.count == 0)
            return ND_FINISHED;
        l->pairs.count = 0;
    }
}

const nd_method nd_lbfgs = {.name = "lbfgs", .start = start, .iterate = iterate};
