/* L-BFGS-B (Byrd, Lu, Nocedal and Zhu 1995), with the projection step of Morales and Nocedal (2011).
 * The model's Hessian is B = θI - W M W', where W = [Y, θS] and M is the inverse of the small matrix `middle`. */
#include <stdlib.h>

#include "linalg/dense.h"
#include "solve/line_search.h"
#include "solve/pairs.h"

typedef struct {
    double t;
    size_t variable;
} breakpoint;

typedef struct {
    nd_pairs pairs;
    size_t size; /* columns of W */
    double theta;
    double *middle, *m, *reduced;
    double *p, *c, *w, *mw; /* each of `size` */
    double *cauchy, *direction;
    breakpoint *breakpoints;
} lbfgsb;

static void *start(nd_run *run)
{
    size_t n = run->problem->n, size = 2 * run->settings->memory;
    lbfgsb *l = nd_scratch_take(&run->scratch, 1, sizeof *l);
    if (l) {
        nd_pairs_init(&l->pairs, run, true);
        double **matrices[] = {&l->middle, &l->m, &l->reduced}, **vectors[] = {&l->p, &l->c, &l->w, &l->mw};
        for (size_t k = 0; k < 3; k++)
            *matrices[k] = nd_scratch_doubles(&run->scratch, size * size);
        for (size_t k = 0; k < 4; k++)
            *vectors[k] = nd_scratch_doubles(&run->scratch, size);
        l->cauchy = nd_scratch_doubles(&run->scratch, n);
        l->direction = nd_scratch_doubles(&run->scratch, n);
        l->breakpoints = nd_scratch_take(&run->scratch, n, sizeof *l->breakpoints);
    }
    nd_evaluate(run->f, &run->point);
    return l;
}

/* middle = [-D, L'; L, θ S'S], with D the diagonal of S'Y and L the part below it. */
static bool form_model(lbfgsb *l)
{
    const nd_pairs *p = &l->pairs;
    size_t k = p->count, m = p->capacity, size = l->size = 2 * k;
    if (k > 0)
        l->theta = p->yy[(k - 1) * (m + 1)] / p->sy[(k - 1) * (m + 1)];
    for (size_t j = 0; j < k; j++)
        for (size_t i = 0; i < k; i++) {
            l->middle[i + j * size] = i == j ? -p->sy[i + i * m] : 0;
            l->middle[k + i + j * size] = l->middle[j + (k + i) * size] = i > j ? p->sy[i + j * m] : 0;
            l->middle[k + i + (k + j) * size] = l->theta * p->ss[i + j * m];
        }
    for (size_t i = 0; i < size * size; i++)
        l->m[i] = i % (size + 1) == 0;
    nd_copy(size * size, l->middle, l->reduced);
    return nd_rough_solve(size, l->reduced, size, l->m);
}

static void load_row(lbfgsb *l, size_t i)
{
    for (size_t k = 0; k < l->pairs.count; k++) {
        l->w[k] = l->pairs.y[k][i];
        l->w[l->pairs.count + k] = l->theta * l->pairs.s[k][i];
    }
}

/* out = W'v */
static void project(const lbfgsb *l, const double *v, double *out)
{
    for (size_t k = 0; k < l->pairs.count; k++) {
        out[k] = nd_dot(l->pairs.n, l->pairs.y[k], v);
        out[l->pairs.count + k] = l->theta * nd_dot(l->pairs.n, l->pairs.s[k], v);
    }
}

/* out = weight × v + W u. Destroys u. */
static void lift(const lbfgsb *l, double weight, const double *v, double *u, double *out)
{
    nd_scale(l->pairs.count, l->theta, u + l->pairs.count);
    nd_pairs_combine(&l->pairs, weight, v, u + l->pairs.count, u, out);
}

static int earlier(const void *left, const void *right)
{
    const breakpoint *a = left, *b = right;
    return a->t != b->t ? (a->t > b->t) - (a->t < b->t) : (a->variable > b->variable) - (a->variable < b->variable);
}

static size_t list_breakpoints(lbfgsb *l, const nd_problem *problem, const nd_point *at)
{
    size_t count = 0;
    for (size_t i = 0; i < problem->n; i++) {
        double g = at->gradient[i], t = (at->x[i] - (g > 0 ? nd_lower_of(problem, i) : nd_upper_of(problem, i))) / g;
        l->direction[i] = g != 0 && t > 0 ? -g : 0;
        if (l->direction[i] != 0 && isfinite(t))
            l->breakpoints[count++] = (breakpoint){t, i};
    }
    qsort(l->breakpoints, count, sizeof *l->breakpoints, earlier);
    return count;
}

/* The first minimum of the model along the projected gradient. Leaves c = W'(cauchy - x). */
static void find_cauchy_point(lbfgsb *l, const nd_problem *problem, const nd_point *at)
{
    size_t n = problem->n, size = l->size, count = list_breakpoints(l, problem, at);
    double *d = l->direction, t = 0;
    project(l, d, l->p);
    nd_fill(size, 0, l->c);
    nd_copy(n, at->x, l->cauchy);
    nd_apply(size, size, l->m, l->p, l->mw);
    double slope = -nd_dot(n, d, d), curvature = -l->theta * slope - nd_dot(size, l->p, l->mw);
    double least_curvature = -0x1p-52 * l->theta * slope,
           ahead = slope < 0 ? -slope / nd_max(curvature, least_curvature) : 0;
    for (size_t k = 0; k < count && ahead >= l->breakpoints[k].t - t; k++) {
        size_t b = l->breakpoints[k].variable;
        double g = at->gradient[b], dt = l->breakpoints[k].t - t;
        l->cauchy[b] = g > 0 ? nd_lower_of(problem, b) : nd_upper_of(problem, b);
        nd_step(size, l->c, dt, l->p, l->c);
        load_row(l, b);
        nd_apply(size, size, l->m, l->w, l->mw);
        slope += dt * curvature + g * g + l->theta * g * (l->cauchy[b] - at->x[b]) - g * nd_dot(size, l->mw, l->c);
        curvature -= l->theta * g * g + 2 * g * nd_dot(size, l->mw, l->p) + g * g * nd_dot(size, l->mw, l->w);
        nd_step(size, l->p, g, l->w, l->p);
        d[b] = 0;
        t += dt;
        ahead = nd_max(-slope / nd_max(curvature, least_curvature), 0);
    }
    nd_step(n, l->cauchy, t + ahead, d, l->cauchy);
    nd_clip(problem, l->cauchy);
    nd_step(size, l->c, ahead, l->p, l->c);
}

static bool is_free(const lbfgsb *l, const nd_problem *problem, size_t i)
{
    return l->cauchy[i] > nd_lower_of(problem, i) && l->cauchy[i] < nd_upper_of(problem, i);
}

/* reduced = middle - W_F'W_F / θ, from the stored products less the rows of variables on a bound. */
static void reduce(lbfgsb *l, const nd_problem *problem)
{
    const nd_pairs *p = &l->pairs;
    size_t k = p->count, m = p->capacity, size = l->size, bound = 0;
    for (size_t i = 0; i < problem->n; i++)
        bound += !is_free(l, problem, i);
    /* Subtracting rows would cancel, unless they are few among many. */
    bool subtract = bound == 0 || (problem->n > 1000 && bound < problem->n / 4);
    nd_copy(size * size, l->middle, l->reduced);
    for (size_t j = 0; subtract && j < k; j++)
        for (size_t i = 0; i < k; i++) {
            l->reduced[i + j * size] -= p->yy[i + j * m] / l->theta;
            l->reduced[j + (k + i) * size] = l->reduced[k + i + j * size] -= p->sy[i + j * m];
            l->reduced[k + i + (k + j) * size] = 0;
        }
    for (size_t i = 0; i < problem->n; i++) {
        if (is_free(l, problem, i) == subtract)
            continue;
        load_row(l, i);
        for (size_t j = 0; j < size; j++)
            nd_step(size, l->reduced + j * size, (subtract ? 1 : -1) * l->w[j] / l->theta, l->w, l->reduced + j * size);
    }
}

/* The model's Newton step from the Cauchy point in the free variables, by Sherman, Morrison and Woodbury. */
static bool minimise_in_subspace(lbfgsb *l, const nd_problem *problem, const nd_point *at)
{
    size_t n = problem->n, size = l->size;
    double *r = l->direction;
    for (size_t i = 0; i < n; i++)
        r[i] = at->gradient[i] + l->theta * (l->cauchy[i] - at->x[i]);
    nd_apply(size, size, l->m, l->c, l->mw);
    lift(l, -1, r, l->mw, r);
    for (size_t i = 0; i < n; i++)
        r[i] = is_free(l, problem, i) ? r[i] : 0;
    project(l, r, l->p);
    reduce(l, problem);
    if (!nd_rough_solve(size, l->reduced, 1, l->p))
        return false;
    nd_scale(size, 1 / (l->theta * l->theta), l->p);
    lift(l, 1 / l->theta, r, l->p, r);
    for (size_t i = 0; i < n; i++)
        r[i] = is_free(l, problem, i) ? r[i] : 0;
    return true;
}

static bool find_direction(lbfgsb *l, nd_run *run)
{
    const nd_problem *problem = run->problem;
    const nd_point *at = &run->point;
    size_t n = problem->n;
    if (l->pairs.count == 0)
        l->theta = 1 / nd_first_step(problem, at->x, at->gradient);
    if (!isfinite(l->theta) || !form_model(l))
        return false;
    find_cauchy_point(l, problem, at);
    if (!minimise_in_subspace(l, problem, at))
        return false;
    double *target = run->trial.x;
    nd_step(n, l->cauchy, 1, l->direction, target);
    nd_clip(problem, target);
    nd_step(n, target, -1, at->x, target);
    if (nd_dot(n, target, at->gradient) >= 0) {
        nd_step(n, l->cauchy, nd_min(1, nd_longest_step(problem, l->cauchy, l->direction)), l->direction, target);
        nd_clip(problem, target);
        nd_step(n, target, -1, at->x, target);
    }
    nd_copy(n, target, l->direction);
    return true;
}

static nd_status iterate(nd_run *run)
{
    lbfgsb *l = run->state;
    for (;;) {
        double step = 1;
        if (find_direction(l, run) &&
            nd_line_search(run->f, &run->point, l->direction, ND_LOOSE_SEARCH, &step, &run->trial)) {
            nd_pairs_add(&l->pairs, run);
            return nd_accept_trial(run, step);
        }
        if (l->pairs.count == 0)
            return ND_FINISHED;
        l->pairs.count = 0;
    }
}

const nd_method nd_lbfgsb = {.name = "lbfgsb", .start = start, .iterate = iterate};
