#include "constraints/lagrangian.h"

#include <float.h>

enum { OBJECTIVE, CONSTRAINTS };
/* Up to this many variables, whole matrices cost no more than finding their patterns. */
enum { MOST_ALWAYS_DENSE = 60 };
/* A slope can vanish at one point, so units are also measured this share of the sizes away. */
static const double FAR_ENOUGH = 0.1;
/* It then counts only if it is this many times the slope at the point itself. */
static const double VANISHED = 100;
/* Of a constraint's terms: its rounding, in last bits; and of its unit, what counts as 0 where it has no slope. */
static const double LAST_BITS = 64, NOTHING = 1e-16;

static nd_answer evaluate_smoothed(void *context, const double *x, const nd_request *request)
{
    const struct nd_smoothable *s = context;
    nd_request smoothed = *request;
    smoothed.kink_width = s->has_kinks ? s->width : 0;
    return s->function.evaluate(s->function.context, x, &smoothed);
}

bool nd_find_smoothable(nd_lagrangian *l, const double *x, const double *moves)
{
    nd_set_kink_width(l, 0);
    l->smoothable[OBJECTIVE].has_kinks = nd_ask_further(&l->f, x, (nd_request){.kink_scales = moves});
    l->smoothable[CONSTRAINTS].has_kinks = nd_ask_further(&l->c, x, (nd_request){.kink_scales = moves});
    return l->smoothable[OBJECTIVE].has_kinks || l->smoothable[CONSTRAINTS].has_kinks;
}

void nd_set_kink_width(nd_lagrangian *l, double width)
{
    l->smoothable[OBJECTIVE].width = l->smoothable[CONSTRAINTS].width = width;
}

/* Both are the function's own, or NULL. */
static nd_pattern *pattern_of_jacobian(const nd_lagrangian *l, const double *x)
{
    nd_structure structure = {.of_jacobian = true};
    if (l->n > MOST_ALWAYS_DENSE)
        nd_ask_further(&l->c, x, (nd_request){.structure = &structure});
    return structure.pattern;
}

static nd_pattern *pattern_of_hessian(const nd_lagrangian *l, const double *x, int which)
{
    nd_structure structure = {.most = nd_most_sparse_entries(l->n, l->n)};
    nd_request request = {.structure = &structure, .weights = which == CONSTRAINTS ? l->weights : NULL};
    if (l->n > MOST_ALWAYS_DENSE)
        nd_ask_further(which == CONSTRAINTS ? &l->c : &l->f, x, request);
    return structure.pattern;
}

bool nd_has_new_patterns(const nd_lagrangian *l, const double *x)
{
    bool is_same = l->jacobian.is_full || nd_same_pattern(l->jacobian.pattern, pattern_of_jacobian(l, x));
    for (int which = OBJECTIVE;
         is_same && l->curvatures[OBJECTIVE] && l->curvatures[CONSTRAINTS] && which <= CONSTRAINTS; which++)
        is_same = nd_same_pattern(l->curvatures[which], pattern_of_hessian(l, x, which));
    return !is_same;
}

static bool plan_hessian(nd_lagrangian *l, const double *x)
{
    nd_pattern **parts = l->curvatures;
    for (int which = OBJECTIVE; which <= CONSTRAINTS; which++)
        parts[which] = nd_pattern_share(pattern_of_hessian(l, x, which));
    if (!parts[OBJECTIVE] || !parts[CONSTRAINTS])
        return l->n > ND_MOST_WITH_DENSE_HESSIAN || (l->hessian = nd_full_pattern(l->n, l->n));
    nd_pattern_builder builder = nd_pattern_begin(l->n, l->n, INT32_MAX);
    for (size_t i = 0; i < l->n; i++) {
        for (int which = OBJECTIVE; which <= CONSTRAINTS; which++)
            nd_pattern_add(&builder, parts[which]->column + parts[which]->first[i], nd_row_length(parts[which], i));
        nd_pattern_end_row(&builder);
    }
    nd_pattern *both = nd_pattern_end(&builder);
    l->is_linear = both && nd_pattern_entries(both) == 0;
    l->hessian = nd_pattern_symmetric(both);
    nd_pattern_release(both);
    return l->hessian && nd_colour_symmetric(&l->colouring, l->hessian, &l->scratch);
}

static double steepest(const double *slopes, size_t count)
{
    double largest = 0;
    for (size_t k = 0; k < count; k++)
        largest = nd_max(largest, isfinite(slopes[k]) ? fabs(slopes[k]) : 0);
    return largest;
}

/* A sum of many terms has small slopes, which all work together. */
static double total_slope(const double *slopes, size_t count)
{
    double sum = 0;
    for (size_t k = 0; k < count; k++)
        sum += isfinite(slopes[k]) ? fabs(slopes[k]) : 0;
    return sum;
}

static double unit_of(double here, double nearby, double value)
{
    double unit = nearby > VANISHED * here ? nearby : here;
    return unit > DBL_MIN ? unit : fabs(value) > DBL_MIN && isfinite(value) ? fabs(value) : 1;
}

static void measure_units(nd_lagrangian *l, const double *x)
{
    const nd_problem *problem = l->f.problem;
    nd_scratch scratch = {0};
    nd_site sites[] = {nd_new_site(l, &scratch), nd_new_site(l, &scratch)};
    l->scratch.failed |= scratch.failed;
    for (int k = 0; !scratch.failed && k < 2; k++) {
        for (size_t j = 0; j < l->n; j++) {
            double step = k * FAR_ENOUGH * l->sizes[j] * nd_probe_entry(0, j);
            sites[k].x[j] = x[j] + (nd_blocked(problem, j, x[j], step, fabs(step)) ? -step : step);
        }
        nd_clip(problem, sites[k].x);
        nd_find_jacobian(l, &sites[k]);
        nd_find_gradient(l, &sites[k]);
    }
    const nd_pattern *p = l->jacobian.pattern;
    for (size_t i = 0; !scratch.failed && i < l->m; i++)
        l->units[i] = unit_of(steepest(sites[0].jacobian + p->first[i], nd_row_length(p, i)),
                              steepest(sites[1].jacobian + p->first[i], nd_row_length(p, i)), sites[0].c[i]);
    for (size_t i = 0; !scratch.failed && i < l->m; i++)
        if (l->constraints->first_units[i] == 0)
            l->constraints->first_units[i] = nd_max(l->units[i], isfinite(sites[0].c[i]) ? fabs(sites[0].c[i]) : 0);
    l->looks_linear = !scratch.failed && nd_max_abs(l->n, sites[0].gradient) > 0 &&
                      nd_same(l->n, sites[0].gradient, sites[1].gradient) &&
                      nd_same(nd_pattern_entries(p), sites[0].jacobian, sites[1].jacobian);
    if (!scratch.failed)
        l->unit = unit_of(total_slope(sites[0].gradient, l->n), total_slope(sites[1].gradient, l->n), sites[0].value);
    nd_scratch_free(&scratch);
}

/* A start that lies far inside a box says less of a variable's size than the box does. */
double nd_size_of_variable(const nd_problem *problem, size_t j, double x)
{
    double room = nd_upper_of(problem, j) - nd_lower_of(problem, j);
    double size = nd_is_logarithmic(problem, j) ? 1 : nd_typical_size(problem, j, x);
    return room > 0 ? nd_min(size, room) : size;
}

bool nd_open_lagrangian(nd_lagrangian *l, const nd_evaluator *f, nd_constraints *constraints, const double *x)
{
    size_t n = f->problem->n, m = constraints->m;
    *l = (nd_lagrangian){*f, nd_with_accuracy(&constraints->c, f->accuracy), constraints, n, m, .unit = 1};
    l->smoothable[OBJECTIVE].function = f->function;
    l->smoothable[CONSTRAINTS].function = constraints->c.function;
    l->f.function = (nd_function){evaluate_smoothed, &l->smoothable[OBJECTIVE]};
    l->c.function = (nd_function){evaluate_smoothed, &l->smoothable[CONSTRAINTS]};
    double **vectors[] = {&l->sizes, &l->direction, &l->product, &l->other};
    for (size_t k = 0; k < sizeof vectors / sizeof *vectors; k++)
        *vectors[k] = nd_scratch_doubles(&l->scratch, n);
    l->units = nd_scratch_doubles(&l->scratch, m);
    l->weights = nd_scratch_doubles(&l->scratch, m);
    l->scratch.failed = l->scratch.failed ||
                        !nd_plan_jacobian(&l->jacobian, &l->c, pattern_of_jacobian(l, x), &l->scratch) ||
                        !plan_hessian(l, x);
    if (!nd_have_memory(f->budget, &l->scratch))
        return false;
    for (size_t j = 0; j < n; j++)
        l->sizes[j] = nd_size_of_variable(f->problem, j, x[j]);
    nd_fill(m, 1, l->units);
    measure_units(l, x);
    return nd_have_memory(f->budget, &l->scratch);
}

void nd_close_lagrangian(nd_lagrangian *l)
{
    nd_sparse_jacobian_free(&l->jacobian);
    nd_pattern_release(l->hessian);
    nd_pattern_release(l->curvatures[OBJECTIVE]);
    nd_pattern_release(l->curvatures[CONSTRAINTS]);
    nd_scratch_free(&l->scratch);
    *l = (nd_lagrangian){0};
}

nd_site nd_new_site(const nd_lagrangian *l, nd_scratch *scratch)
{
    return (nd_site){.x = nd_scratch_doubles(scratch, l->n),
                     .c = nd_scratch_doubles(scratch, l->m),
                     .gradient = nd_scratch_doubles(scratch, l->n),
                     .jacobian = nd_scratch_doubles(scratch, nd_pattern_entries(l->jacobian.pattern))};
}

void nd_copy_site(const nd_lagrangian *l, const nd_site *from, nd_site *to)
{
    nd_copy(l->n, from->x, to->x);
    nd_copy(l->m, from->c, to->c);
    nd_copy(l->n, from->gradient, to->gradient);
    nd_copy(nd_pattern_entries(l->jacobian.pattern), from->jacobian, to->jacobian);
    to->value = from->value, to->raw_value = from->raw_value, to->is_exact = from->is_exact;
}

static bool scale_constraints(const nd_lagrangian *l, nd_site *site)
{
    for (size_t i = 0; i < l->m; i++)
        site->c[i] /= l->units[i];
    return nd_all_finite(l->m, site->c);
}

bool nd_find_constraints(const nd_lagrangian *l, nd_site *site)
{
    nd_residuals(&l->c, site->x, site->c);
    return scale_constraints(l, site);
}

bool nd_find_objective(const nd_lagrangian *l, nd_site *site)
{
    site->raw_value = nd_value_at(&l->f, site->x);
    return isfinite(site->value = site->raw_value / l->unit);
}

bool nd_find_jacobian(const nd_lagrangian *l, nd_site *site)
{
    const nd_pattern *p = l->jacobian.pattern;
    site->is_exact = nd_fill_jacobian(&l->jacobian, &l->c, site->x, site->c, site->jacobian);
    for (size_t i = 0; i < l->m; i++)
        for (int32_t at = p->first[i]; at < p->first[i + 1]; at++)
            site->jacobian[at] *= l->sizes[p->column[at]] / l->units[i];
    return scale_constraints(l, site) && nd_all_finite(nd_pattern_entries(p), site->jacobian);
}

bool nd_find_gradient(const nd_lagrangian *l, nd_site *site)
{
    nd_point at = {site->x, .gradient = site->gradient};
    nd_evaluate(&l->f, &at);
    site->raw_value = at.value, site->value = at.value / l->unit;
    site->is_exact &= !at.differenced;
    for (size_t j = 0; j < l->n; j++)
        site->gradient[j] *= l->sizes[j] / l->unit;
    return nd_point_is_finite(l->n, &at);
}

void nd_lagrangian_gradient(const nd_lagrangian *l, const nd_site *site, const double *multipliers, double *out)
{
    nd_pattern_apply_transposed(l->jacobian.pattern, site->jacobian, multipliers, out);
    nd_step(l->n, site->gradient, -1, out, out);
}

/* Both give it in the user's units, with the weights as they have been set. */
static bool find_whole_hessian(const nd_lagrangian *l, const double *x, double *entries)
{
    nd_scratch scratch = {0};
    size_t count = l->n * l->n;
    double *other = nd_scratch_doubles(&scratch, count);
    bool is_found = nd_have_memory(l->f.budget, &scratch) &&
                    nd_ask_exactly(&l->f, x, (nd_request){.hessian = entries}) &&
                    nd_ask_further(&l->c, x, (nd_request){.weights = l->weights, .hessian = other});
    if (is_found)
        nd_step(count, entries, 1, other, entries);
    nd_scratch_free(&scratch);
    return is_found;
}

static bool find_sparse_hessian(const nd_lagrangian *l, const double *x, double *entries)
{
    for (size_t colour = 0; colour < l->colouring.colours; colour++) {
        nd_colour_direction(&l->colouring, colour, l->direction);
        nd_fill(l->n, 0, l->product);
        for (int which = OBJECTIVE; which <= CONSTRAINTS; which++) {
            nd_request request = {
                .direction = l->direction, .product = l->other, .weights = which == CONSTRAINTS ? l->weights : NULL};
            if (nd_pattern_entries(l->curvatures[which]) == 0)
                continue;
            if (!nd_ask_further(which == CONSTRAINTS ? &l->c : &l->f, x, request))
                return false;
            nd_step(l->n, l->product, 1, l->other, l->product);
        }
        nd_read_product(&l->colouring, colour, l->product, entries);
    }
    return nd_spend(l->f.budget);
}

bool nd_lagrangian_hessian(const nd_lagrangian *l, const double *x, const double *multipliers, double *entries)
{
    const nd_pattern *p = l->hessian;
    for (size_t i = 0; i < l->m; i++)
        l->weights[i] = -multipliers[i] * l->unit / l->units[i];
    if (!p || !(l->colouring.colour ? find_sparse_hessian : find_whole_hessian)(l, x, entries))
        return false;
    for (size_t i = 0; i < l->n; i++)
        for (int32_t at = p->first[i]; at < p->first[i + 1]; at++)
            entries[at] *= l->sizes[i] * l->sizes[p->column[at]] / l->unit;
    return nd_all_finite(nd_pattern_entries(p), entries);
}

static double change_over(const nd_lagrangian *l, const nd_site *site, size_t i,
                          double (*move)(const nd_problem *, size_t, double))
{
    const nd_pattern *p = l->jacobian.pattern;
    double sum = 0;
    for (int32_t at = p->first[i]; at < p->first[i + 1]; at++) {
        size_t j = (size_t)p->column[at];
        sum += fabs(site->jacobian[at]) * move(l->f.problem, j, site->x[j]) / l->sizes[j];
    }
    return sum;
}

double nd_rounding_of_row(const nd_lagrangian *l, const nd_site *site, size_t i)
{
    return change_over(l, site, i, nd_last_bit);
}

/* Slopes speak only for short moves, so a variable that has grown huge excuses nothing, as inside a sine. The sizes at
 * the start set a limit: for the tolerance, and a wider one for rounding. */
double nd_allowance(const nd_lagrangian *l, const nd_site *site, size_t i, double share)
{
    static const double MOST_ROUNDING = 1e-7;
    double part = share * l->f.problem->tolerance, at_start = l->constraints->first_units[i] / l->units[i];
    return nd_min(LAST_BITS * nd_rounding_of_row(l, site, i), MOST_ROUNDING * at_start) +
           nd_min(NOTHING + part * change_over(l, site, i, nd_scale_of), part * at_start);
}

void nd_survey_constraints(const nd_evaluator *f, nd_constraints *constraints, const double *x,
                           nd_survey_results results)
{
    nd_lagrangian l;
    bool is_open = nd_open_lagrangian(&l, f, constraints, x);
    nd_site site = is_open ? nd_new_site(&l, &l.scratch) : (nd_site){0};
    if (is_open && nd_have_memory(f->budget, &l.scratch)) {
        nd_copy(l.n, x, site.x);
        nd_find_jacobian(&l, &site);
        for (size_t i = 0; i < l.m; i++) {
            results.values[i] = site.c[i] * l.units[i], results.units[i] = l.units[i];
            results.allowances[i] = nd_allowance(&l, &site, i, ND_FEASIBLE_SHARE) * l.units[i];
        }
    }
    nd_close_lagrangian(&l);
}
