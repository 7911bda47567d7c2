#include "inner/dynamics.h"

#include <stdlib.h>

#include "graph/derive.h"
#include "linalg/vector.h"

/* Beyond so many nodes in the jet of the rates, differences are the better way. */
enum { LARGEST_JET = 1 << 21 };
/* A switch may depend on another, as in t % 24 < 1, but few are nested deeper than this. */
enum { MOST_SETTLING_TURNS = 100 };

/* Compiled when first needed. */
struct nd_kept_map {
    nd_id column;
    int order;
    bool is_delayed; /* the time is a jet too */
    nd_jet_map map;
    nd_kept_map *next;
};

static bool grow_jets(nd_dynamics *d, size_t size)
{
    nd_graph *body = &d->closure.body;
    nd_id **jets[] = {&d->state_jet, &d->time_jet, &d->delay_jet};
    for (size_t k = 0; size > d->jet_size && k < sizeof jets / sizeof *jets; k++) {
        size_t capacity = d->jet_size;
        if (!nd_reserve(jets[k], &capacity, size, sizeof(nd_id)))
            return false;
        for (size_t i = d->jet_size; i < size; i++)
            (*jets[k])[i] =
                i == 0 && k < 2 ? body->inputs[1 - k] : nd_input(body, ND_WITH_DIRECTION, k == 0 ? d->states : 1, 1);
    }
    d->jet_size = size > d->jet_size ? size : d->jet_size;
    return !body->failed;
}

bool nd_prepare_dynamics(nd_dynamics *d, size_t further_variables)
{
    nd_closure *closure = &d->closure;
    nd_graph *body = &closure->body;
    d->states = nd_size_of(body, body->inputs[1]);
    d->variable_count = closure->variables + further_variables;
    d->variables = nd_graph_allocate(body, d->variable_count, sizeof *d->variables);
    for (size_t k = 0; d->variables && k < d->variable_count; k++)
        d->variables[k] = k < closure->variables ? nd_variable_of(closure, k) : ND_NONE;
    d->switches = nd_hold_sides(body, &closure->results[ND_RATES], closure->results[ND_IS_KNOWN]);
    d->direction = nd_input(body, ND_WITH_DIRECTION, d->states, 1);
    d->slopes = nd_tangent_of(body, closure->results[ND_RATES], (nd_seed){body->inputs[1], d->direction});
    return !body->failed && grow_jets(d, 1) &&
           (d->switches.bent_count == 0 || nd_open_enclosure(&d->bent, body, d->switches.bent, d->switches.bent_count));
}

void nd_dynamics_free(nd_dynamics *d)
{
    for (nd_kept_map *kept = d->maps, *next; kept; kept = next) {
        next = kept->next;
        nd_jet_map_free(&kept->map);
        free(kept);
    }
    nd_closure_free(&d->closure);
    free(d->variables);
    nd_close_enclosure(&d->bent);
    free(d->switches.bent);
    free(d->switches.is_timed);
    free(d->state_jet);
    free(d->time_jet);
    free(d->delay_jet);
}

/* NULL, with the motion failed, when memory runs out. */
static nd_jet_map *map_of(nd_motion *m, nd_id column, int order, bool is_delayed)
{
    nd_dynamics *d = m->dynamics;
    for (nd_kept_map *kept = d->maps; kept; kept = kept->next)
        if (kept->column == column && kept->order == order && kept->is_delayed == is_delayed)
            return &kept->map;
    const nd_id *moving[] = {d->state_jet, d->time_jet, d->delay_jet};
    nd_jet_space space = {d->variables, d->variable_count, order, moving, is_delayed ? 3 : 1};
    nd_kept_map *kept = malloc(sizeof *kept);
    if (!kept || !nd_compile_jet_map(&kept->map, &d->closure.body, &space, column)) {
        free(kept);
        m->has_failed = true;
        return NULL;
    }
    kept->column = column, kept->order = order, kept->is_delayed = is_delayed, kept->next = d->maps;
    d->maps = kept;
    return &kept->map;
}

static void bring_up_to_date(const nd_motion *m, nd_jet_map *map)
{
    const nd_dynamics *d = m->dynamics;
    nd_feed(&d->closure, &map->program, m->operands);
    const double *sides = m->sides;
    for (size_t k = d->switches.first_input; k < d->switches.first_input + d->switches.inputs; k++) {
        nd_program_set(&map->program, k, sides);
        sides += map->program.inputs[k].size;
    }
    map->version = d->version;
}

static inline void run(nd_motion *m, nd_jet_map *map, double t, const double *y, double *out)
{
    if (map && map->version != m->dynamics->version)
        bring_up_to_date(m, map);
    m->has_failed |= !map || !nd_run_jet_map(map, t, y, out);
}

static void set_input(const nd_motion *m, nd_jet_map *map, nd_id input, const double *values)
{
    if (map)
        nd_program_set(&map->program, (size_t)m->dynamics->closure.body.nodes[input].operation.offset, values);
}

/* The jet of a column at the time t + `lateness` × delay, with `sign` × delay as its input of that name. */
static void run_delayed(nd_motion *m, nd_id column, double t, double lateness, double sign, const double *y,
                        double *out)
{
    const nd_dynamics *d = m->dynamics;
    nd_jet_map *map = map_of(m, column, m->order, true);
    for (size_t k = 1; k < m->system.blocks; k++) {
        set_input(m, map, d->time_jet[k], &(double){lateness * m->delay[k]});
        set_input(m, map, d->delay_jet[k], &(double){sign * m->delay[k]});
    }
    run(m, map, t, y, out);
}

void nd_jet_of(nd_motion *m, nd_id column, double t, const double *y, double *out)
{
    run(m, map_of(m, column, m->order, false), t, y, out);
}

/* Taylor's series of the solution, which is exact for a delay whose higher powers vanish. */
static nd_id flow_of(nd_dynamics *d, int order)
{
    nd_graph *body = &d->closure.body;
    nd_id sum = d->state_jet[0], derivative = sum, weight = ND_ONE;
    for (int k = 1; !d->flows[order] && k <= order; k++) {
        derivative = nd_along_solution(body, derivative, d->closure.results[ND_RATES]);
        weight = nd_times(body, weight, nd_times(body, d->delay_jet[0], nd_number(body, 1.0 / k)));
        sum = nd_add(body, sum, nd_times(body, weight, derivative));
    }
    return d->flows[order] = d->flows[order] ? d->flows[order] : sum;
}

void nd_carry(nd_motion *m, double t, double *y, bool back)
{
    bool is_delayed = false;
    for (size_t k = 1; k < m->system.blocks; k++)
        is_delayed |= m->delay[k] != 0;
    if (is_delayed)
        run_delayed(m, flow_of(m->dynamics, m->order), t, back, back ? -1 : 1, y, y);
}

static void give_rates(void *context, double t, const double *y, double *out)
{
    nd_motion *m = context;
    run(m, m->rates, t, y, out);
}

static void give_slopes(void *context, double t, const double *y, const double *v, double *out)
{
    nd_motion *m = context;
    nd_jet_map *map = map_of(m, m->dynamics->slopes, 0, false);
    set_input(m, map, m->dynamics->direction, v);
    run(m, map, t, y, out);
}

static bool is_on_its_sides(nd_motion *m, double t, const double *y)
{
    const nd_switches *switches = &m->dynamics->switches;
    const double *seen = m->watched + 2 * switches->surfaces;
    run(m, m->watch, t, y, m->watched);
    for (size_t k = 0; k < switches->sides; k++)
        if (seen[k] != m->sides[k] && !(isnan(seen[k]) && isnan(m->sides[k])))
            return false;
    return true;
}

static bool watch(void *context, double t, const double *y, double *gaps, double *speeds)
{
    nd_motion *m = context;
    bool holds = is_on_its_sides(m, t, y);
    nd_copy(m->system.surfaces, m->watched, gaps);
    nd_copy(m->system.surfaces, m->watched + m->system.surfaces, speeds);
    return holds;
}

static void feed_bent(nd_motion *m)
{
    nd_dynamics *d = m->dynamics;
    const nd_closure *closure = &d->closure;
    for (size_t k = 0; k < closure->operands; k++)
        nd_bound_input(&d->bent, closure->arguments + k, m->operands[k].values, m->operands[k].values);
    const double *sides = m->sides;
    for (size_t k = d->switches.first_input; k < d->switches.first_input + d->switches.inputs; k++) {
        nd_bound_input(&d->bent, k, sides, sides);
        sides += nd_size_of(&closure->body, closure->body.inputs[k]);
    }
    d->bent_version = d->version;
}

static bool has_both_signs(nd_box box, size_t i)
{
    return box.low[i] < 0 && box.high[i] > 0;
}

static bool is_clear(void *context, const double times[2], const double *from, const double *to)
{
    nd_motion *m = context;
    nd_dynamics *d = m->dynamics;
    const nd_graph *body = &d->closure.body;
    if (d->bent_version != d->version)
        feed_bent(m);
    double h = times[1] - times[0];
    nd_step(d->states, to, -1, from, m->moved);
    nd_bound_input(&d->bent, 0, times, times + 1);
    nd_bound_input(&d->bent, 1, from, to);
    nd_bound_input(&d->bent, (size_t)body->nodes[d->switches.chord[0]].operation.offset, &h, &h);
    nd_bound_input(&d->bent, (size_t)body->nodes[d->switches.chord[1]].operation.offset, m->moved, m->moved);
    m->has_failed |= !nd_enclose(&d->bent);
    for (const nd_id *gap = d->switches.bent; gap < d->switches.bent + d->switches.bent_count; gap += 2)
        for (size_t i = 0; i < nd_size_of(body, *gap); i++)
            if (has_both_signs(d->bent.boxes[gap[0]], i) && has_both_signs(d->bent.boxes[gap[1]], i))
                return false;
    return true;
}

nd_fault nd_settle(nd_motion *m, double t, const double *y)
{
    const nd_switches *switches = &m->dynamics->switches;
    const double *seen = m->watched + 2 * switches->surfaces;
    for (int turns = 0; m->watch && turns < MOST_SETTLING_TURNS && !is_on_its_sides(m, t, y); turns++) {
        nd_copy(switches->sides, seen, m->sides);
        m->dynamics->version++;
    }
    return m->has_failed                            ? ND_FAULT_GAVE_UP
           : m->watch && seen[switches->sides] == 0 ? ND_FAULT_UNKNOWN_BRANCH
                                                    : ND_FAULT_NONE;
}

/* The delay at which the gap stays 0, by Newton's method on its jet. Each turn makes one more order right. */
static void find_delay(nd_motion *m, double t, const double *y, size_t surface)
{
    size_t surfaces = m->system.surfaces;
    is_on_its_sides(m, t, y);
    double speed = m->watched[surfaces + surface];
    for (int turn = 0; turn < m->order; turn++) {
        nd_copy(m->system.states * m->system.blocks, y, m->moved);
        nd_carry(m, t, m->moved, false);
        run_delayed(m, m->dynamics->switches.gaps, t, 1, 1, m->moved, m->gaps);
        for (size_t k = 1; k < m->system.blocks; k++)
            m->delay[k] -= m->gaps[surface + k * surfaces] / speed;
    }
}

static nd_fault cross(void *context, double t, double *y, nd_crossing past)
{
    nd_motion *m = context;
    nd_fill(m->system.blocks, 0, m->delay);
    if (m->order > 0 && past.surface < m->system.surfaces)
        find_delay(m, t, y, past.surface);
    nd_carry(m, t, y, false);
    nd_copy(m->system.states, past.states, y);
    nd_fault fault = nd_settle(m, past.t, y);
    nd_carry(m, past.t, y, true);
    return fault;
}

bool nd_open_motion(nd_motion *m, nd_dynamics *d, const nd_view *operands, int order, double tolerance)
{
    size_t blocks = nd_count_below(d->variable_count, order + 1), surfaces = d->switches.surfaces;
    *m = (nd_motion){.dynamics = d, .operands = operands, .order = order};
    if (blocks * ((size_t)d->closure.results[ND_RATES] + d->states) > LARGEST_JET || !grow_jets(d, blocks))
        return false;
    double *tolerances = nd_scratch_doubles(&m->scratch, blocks);
    for (int k = order; tolerances && k >= 0; k--)
        nd_fill(nd_count_below(d->variable_count, k + 1), nd_tolerance_of_order(tolerance, k), tolerances);
    m->system = (nd_ode_system){
        d->states,   blocks,   tolerances,           m,     give_rates,
        give_slopes, surfaces, d->switches.is_timed, watch, d->switches.bent_count > 0 ? is_clear : NULL,
        cross};
    m->sides = nd_scratch_doubles(&m->scratch, d->switches.sides);
    m->watched = nd_scratch_doubles(&m->scratch, 2 * surfaces + d->switches.sides + 1);
    m->moved = nd_scratch_doubles(&m->scratch, blocks * d->states);
    m->gaps = nd_scratch_doubles(&m->scratch, blocks * surfaces);
    m->delay = nd_scratch_doubles(&m->scratch, blocks);
    m->rates = map_of(m, d->closure.results[ND_RATES], order, false);
    m->watch = surfaces > 0 ? map_of(m, d->switches.watched, 0, false) : NULL;
    d->version++;
    return !m->scratch.failed && !m->has_failed;
}

void nd_close_motion(nd_motion *m)
{
    nd_scratch_free(&m->scratch);
}
