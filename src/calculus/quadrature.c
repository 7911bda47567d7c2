/* Each row first tries one panel over a whole piece of its range, and goes to rays.h where that is not enough. In each
 * round, all rows sample a panel of their own. QUADPACK cannot be driven so, one call at a time. */
#include <float.h>

#include "base/halt.h"
#include "base/scratch.h"
#include "calculus/rays.h"
#include "linalg/vector.h"

typedef struct {
    enum { WHOLE, BY_RAYS, DONE } stage;
    double low, high; /* of the piece */
    double end, sign, total, mass;
    const nd_piece *piece, *last_piece; /* or NULL, where the range is whole */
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

static nd_quadrature settings_of(const job *j, const row *r)
{
    nd_quadrature settings = j->settings;
    settings.mass_elsewhere = r->mass;
    return settings;
}

static void begin_piece(job *j, size_t i);

static void end_piece(job *j, size_t i, double value)
{
    row *r = &j->rows[i];
    r->total += value, r->mass += fabs(value);
    nd_free_rays(r->rays);
    r->rays = NULL;
    if (r->piece == r->last_piece) {
        finish(j, i, ND_FAULT_NONE, r->total);
        return;
    }
    r->piece++, r->low = r->high;
    begin_piece(j, i);
}

static void plan_by_rays(job *j, size_t i)
{
    row *r = &j->rows[i];
    r->stage = BY_RAYS;
    r->rays = r->rays ? r->rays : nd_new_rays(r->low, r->high, settings_of(j, r));
    if (r->rays && nd_plan_samples(r->rays, r->x))
        return;
    double outcome = NAN;
    nd_fault fault = r->rays ? nd_rays_outcome(r->rays, &outcome) : ND_FAULT_GAVE_UP;
    if (fault)
        finish(j, i, fault, outcome);
    else
        end_piece(j, i, outcome);
}

static void begin_piece(job *j, size_t i)
{
    row *r = &j->rows[i];
    r->stage = WHOLE, r->is_alive = false;
    r->high = r->piece == r->last_piece ? r->end : r->piece[1].from;
    double width = r->high - r->low;
    if (isinf(width)) {
        plan_by_rays(j, i);
    } else if (r->piece && width == 0) {
        end_piece(j, i, 0);
    } else {
        const double *nodes = nd_panel_nodes();
        double inset = nd_min(DBL_EPSILON * nd_max(fabs(r->low), fabs(r->high)), width / 2);
        for (int k = 0; k < ND_PANEL_NODES; k++)
            r->x[k] = nd_clamp(r->low + width * nodes[k], r->low + inset, r->high - inset);
    }
}

static void begin(job *j, size_t i, double a, double b)
{
    row *r = &j->rows[i];
    *r = (row){.low = a < b ? a : b, .end = a < b ? b : a, .sign = a > b ? -1 : 1};
    nd_fill(ND_PANEL_NODES, a, r->x);
    const nd_partition *p = j->settings.partitions ? &j->settings.partitions[i] : NULL;
    if (p && p->count > 1)
        r->piece = p->pieces, r->last_piece = p->pieces + p->count - 1;
    if (isnan(a) || isnan(b) || a == b)
        finish(j, i, a == b ? ND_FAULT_NONE : ND_FAULT_UNDEFINED, a == b ? 0 : NAN);
    else
        begin_piece(j, i);
}

/* On a short piece far from 0, what the rounding of the nodes leaves of the integral. */
static double blur_of(const row *r)
{
    double rise = 0;
    for (int k = 1; r->piece && k < ND_PANEL_NODES; k++)
        rise = nd_max(rise, fabs(r->f[k] - r->f[0]));
    return DBL_EPSILON * fabs(r->high) * rise;
}

static void take_samples(job *j, size_t i)
{
    /* So few doubles lie in a narrower range that one panel has seen all there is. */
    static const double NARROW = 1e3 * DBL_EPSILON;
    row *r = &j->rows[i];
    /* There is no peak to hunt for. */
    r->is_alive |= r->piece && r->piece->is_zero;
    if (r->stage == BY_RAYS) {
        nd_take_samples(r->rays, r->x, r->f, r->is_alive);
    } else {
        nd_panel_sum sum = nd_sum_panel(r->f, r->high - r->low);
        bool is_narrow = r->high - r->low < NARROW * fabs(r->high) + DBL_MIN;
        if (isfinite(sum.mass) &&
            (is_narrow || (r->is_alive && (nd_is_accurate(sum, settings_of(j, r)) || sum.error < blur_of(r))))) {
            end_piece(j, i, sum.value);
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
