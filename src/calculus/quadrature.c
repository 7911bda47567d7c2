/* Each row first tries one panel over its whole range, and goes to rays.h where that is not enough. In each round, all
 * rows sample a panel of their own. QUADPACK cannot be driven so, one call at a time. */
#include <float.h>

#include "base/halt.h"
#include "base/scratch.h"
#include "calculus/rays.h"
#include "linalg/vector.h"

typedef struct {
    enum { WHOLE, BY_RAYS, DONE } stage;
    double low, high, sign;
    nd_rays *rays;
    double x[ND_PANEL_NODES], f[ND_PANEL_NODES];
    bool is_alive;
} row;

typedef struct {
    const nd_rows_function *f;
    nd_quadrature settings;
    row *rows;
    double *x, *values, *integrals;
    size_t open;
    nd_rows_report report;
} job;

static void finish(job *j, size_t i, nd_fault fault, double outcome)
{
    j->rows[i].stage = DONE;
    j->integrals[i] = fault ? NAN : j->rows[i].sign * outcome;
    j->open--;
    if (fault == ND_FAULT_GAVE_UP)
        j->report.fault = fault;
    else if (fault)
        nd_report_row(&j->report, fault, i, outcome);
}

static void plan_by_rays(job *j, size_t i)
{
    row *r = &j->rows[i];
    r->stage = BY_RAYS;
    r->rays = r->rays ? r->rays : nd_new_rays(r->low, r->high, j->settings);
    if (r->rays && nd_plan_samples(r->rays, r->x))
        return;
    double outcome = NAN;
    nd_fault fault = r->rays ? nd_rays_outcome(r->rays, &outcome) : ND_FAULT_GAVE_UP;
    finish(j, i, fault, outcome);
}

static void begin(job *j, size_t i, double a, double b)
{
    row *r = &j->rows[i];
    *r = (row){.low = a < b ? a : b, .high = a < b ? b : a, .sign = a > b ? -1 : 1};
    double width = r->high - r->low;
    if (isnan(a) || isnan(b) || a == b) {
        nd_fill(ND_PANEL_NODES, a, r->x);
        finish(j, i, a == b ? ND_FAULT_NONE : ND_FAULT_UNDEFINED, a == b ? 0 : NAN);
    } else if (isinf(width)) {
        plan_by_rays(j, i);
    } else {
        const double *nodes = nd_panel_nodes();
        double inset = nd_min(DBL_EPSILON * nd_max(fabs(a), fabs(b)), width / 2);
        for (int k = 0; k < ND_PANEL_NODES; k++)
            r->x[k] = nd_clamp(r->low + width * nodes[k], r->low + inset, r->high - inset);
    }
}

static void take_samples(job *j, size_t i)
{
    /* So few doubles lie in a narrower range that one panel has seen all there is. */
    static const double NARROW = 1e3 * DBL_EPSILON;
    row *r = &j->rows[i];
    if (r->stage == BY_RAYS) {
        nd_take_samples(r->rays, r->x, r->f, r->is_alive);
    } else {
        nd_panel_sum sum = nd_sum_panel(r->f, r->high - r->low);
        bool is_narrow = r->high - r->low < NARROW * fabs(r->high);
        if (isfinite(sum.mass) && (is_narrow || (r->is_alive && nd_is_accurate(sum, j->settings)))) {
            finish(j, i, ND_FAULT_NONE, sum.value);
            return;
        }
    }
    r->is_alive = false;
    plan_by_rays(j, i);
}

static bool sample(job *j)
{
    size_t n = j->f->rows;
    const double *integrand = j->values + (j->settings.is_derivative ? n : 0);
    for (int k = 0; k < ND_PANEL_NODES; k++) {
        for (size_t i = 0; i < n; i++)
            j->x[i] = j->rows[i].x[k];
        j->report.calls++;
        if (!j->f->evaluate(j->f->context, j->x, j->values))
            return false;
        for (size_t i = 0; i < n; i++) {
            j->rows[i].f[k] = j->values[i];
            j->rows[i].is_alive |= fabs(integrand[i]) > 0;
        }
    }
    return !nd_must_halt();
}

nd_rows_report nd_integrate(const nd_rows_function *f, nd_quadrature settings, const double *a, const double *b,
                            double *integrals)
{
    nd_scratch scratch = {0};
    size_t n = f->rows;
    job j = {.f = f,
             .settings = settings,
             .rows = nd_scratch_take(&scratch, n, sizeof(row)),
             .x = nd_scratch_doubles(&scratch, n),
             .values = nd_scratch_doubles(&scratch, 2 * n),
             .integrals = integrals,
             .open = n};
    bool goes_on = !scratch.failed;
    for (size_t i = 0; goes_on && i < n; i++)
        begin(&j, i, a[i], b[i]);
    while (goes_on && j.open > 0 && (goes_on = sample(&j)))
        for (size_t i = 0; i < n; i++)
            if (j.rows[i].stage != DONE)
                take_samples(&j, i);
    for (size_t i = 0; j.rows && i < n; i++)
        nd_free_rays(j.rows[i].rays);
    nd_scratch_free(&scratch);
    j.report.fault = goes_on ? j.report.fault : ND_FAULT_GAVE_UP;
    return j.report;
}
