#include "inner/enclosure.h"

#include <stdlib.h>

#include "linalg/dense.h"
#include "linalg/vector.h"

typedef struct {
    double low, high;
} range;

static const range ANYTHING = {-INFINITY, INFINITY};
static const double WHERE_GAMMA_IS_LEAST = 1.4616321449683623;

static bool is_point(range a)
{
    return !(a.low < a.high);
}

static range hull(range a, range b)
{
    if (isnan(a.low) || isnan(b.low))
        return isnan(a.low) && isnan(b.low) ? a : ANYTHING;
    return (range){nd_min(a.low, b.low), nd_max(a.high, b.high)};
}

static range including(range a, double value)
{
    return hull(a, (range){value, value});
}

static range widened(range a, double margin)
{
    return margin >= 0 && margin < INFINITY ? (range){a.low - margin, a.high + margin} : ANYTHING;
}

/* Right for whatever is monotone in each operand. */
static range at_corners(int code, const range in[3])
{
    double (*value)(double, double, double) = nd_elementwise_table[code].value;
    unsigned wide = (unsigned)!is_point(in[0]) | (unsigned)!is_point(in[1]) << 1 | (unsigned)!is_point(in[2]) << 2;
    double first = value(in[0].low, in[1].low, in[2].low);
    range out = {first, first};
    for (unsigned corner = wide; corner > 0; corner = (corner - 1) & wide)
        out = including(out, value(corner & 1 ? in[0].high : in[0].low, corner & 2 ? in[1].high : in[1].low,
                                   corner & 4 ? in[2].high : in[2].low));
    return out;
}

static bool spans(range a, double value)
{
    return a.low < value && value <= a.high;
}

static bool meets_phase(range a, double phase, double period)
{
    return floor((a.low - phase) / period) != floor((a.high - phase) / period);
}

static range of_wave(range ends, range a, double crest)
{
    return (range){meets_phase(a, crest + M_PI, 2 * M_PI) ? -1 : ends.low,
                   meets_phase(a, crest, 2 * M_PI) ? 1 : ends.high};
}

static range of_remainder(int code, range ends, const range in[3])
{
    range quotient = at_corners(ND_DIV, in), sign = in[code == ND_MOD];
    double most = nd_max(fabs(in[1].low), fabs(in[1].high));
    bool wraps = spans(in[1], 0) || floor(quotient.low) != floor(quotient.high) ||
                 (code == ND_FMOD && ceil(quotient.low) != ceil(quotient.high));
    return wraps ? (range){sign.low < 0 ? -most : 0, sign.high > 0 ? most : 0} : ends;
}

/* For a function that is monotone in each operand on either side of 0. */
static range by_quadrants(int code, range ends, const range in[3])
{
    for (unsigned zeroed = 1; zeroed < 4; zeroed++) {
        range axes[3] = {in[0], in[1], in[2]};
        for (int k = 0; k < 2; k++)
            if (zeroed >> k & 1 && spans(in[k], 0))
                axes[k] = (range){-0.0, 0.0};
        ends = hull(ends, at_corners(code, axes));
    }
    return ends;
}

/* tanh(a + ib) = (sinh 2a + i sin 2b) / (cosh 2a + cos 2b), whose slope is 2 over that denominator in size. */
static range of_complex_tanh(range ends, range a, range b)
{
    double least_cosine = meets_phase(b, M_PI_2, M_PI) ? -1 : nd_min(cos(2 * b.low), cos(2 * b.high));
    double denominator = (spans(a, 0) ? 1 : cosh(2 * nd_min(fabs(a.low), fabs(a.high)))) + least_cosine;
    return widened(ends, (a.high - a.low + b.high - b.low) / denominator);
}

/* J² + Y² falls with x and rises with the size of the order (Watson 13.74), which bounds the next derivative of both.
 * For a whole or high enough order, that of J is also at most 1. */
static range of_bessel_wave(bool is_j, range ends, double order, range x, double derivatives)
{
    double reach = derivatives / ND_BESSEL_IN_X + 1, highest = fabs(order) + reach;
    double slope = hypot(nd_bessel(ND_J, highest, x.low, 0), nd_bessel(ND_Y, highest, x.low, 0));
    if (is_j && (order >= reach || order == floor(order)))
        slope = fmin(slope, 1);
    return widened(ends, slope * (x.high - x.low) / 2);
}

/* K and its derivatives in x are monotone, and so are those of I on each side of 0, for an order from 0 on. */
static range of_bessel(int code, range ends, const range in[3])
{
    range order = in[0], x = in[1];
    /* Each function's row is followed by that of its derivatives. */
    int function = code - (code - ND_BESSEL_J) % 2;
    if (function == ND_BESSEL_K || function == ND_BESSEL_K_SCALED)
        return by_quadrants(code, ends, in);
    if (!is_point(order))
        return ANYTHING;
    if (function == ND_BESSEL_J || function == ND_BESSEL_Y)
        return of_bessel_wave(function == ND_BESSEL_J, ends, order.low, x, in[2].low);
    ends = order.low < 0 ? ANYTHING : by_quadrants(code, ends, in);
    if (function == ND_BESSEL_I)
        return ends;
    /* The scaled function, and each derivative of it, changes by a share of its own size. */
    double size = fmax(fabs(nd_bessel(ND_I_SCALED, order.low, x.low, 0)), fmax(ends.high, -ends.low));
    return widened(ends, 2 * size * expm1(x.high - x.low));
}

/* The profile falls on each side of 0, and its curvature is greatest there. */
static range of_voigt(int code, const range in[3])
{
    if (code > ND_VOIGT_RE_1 || !is_point(in[1]) || !is_point(in[2]))
        return is_point(in[0]) && is_point(in[1]) && is_point(in[2]) ? at_corners(code, in) : ANYTHING;
    if (code == ND_VOIGT_RE_0)
        return by_quadrants(code, at_corners(code, in), in);
    return widened(at_corners(code, in), -nd_voigt(0, in[1].low, in[2].low, 2, false) * (in[0].high - in[0].low) / 2);
}

static range of_map(int code, const range in[3])
{
    range a = in[0], b = in[1];
    if (code == ND_WHERE && !isnan(a.low))
        return a.low > 0 || a.high < 0 ? b : is_point(a) ? in[2] : hull(b, in[2]);
    if (code >= ND_VOIGT_RE_0)
        return of_voigt(code, in);
    range ends = at_corners(code == ND_MUL && !isnan(a.low) && !isnan(b.low) ? ND_TIMES : code, in);
    if (isnan(a.low) || isnan(b.low) || (is_point(a) && is_point(b)))
        return ends;
    if (code >= ND_BESSEL_J)
        return of_bessel(code, ends, in);
    switch (code) {
    case ND_SQUARE:
    case ND_ABS: return spans(a, 0) ? including(ends, 0) : ends;
    case ND_COSH: return spans(a, 0) ? including(ends, 1) : ends;
    case ND_POW: return !spans(a, 0) ? ends : b.low > 0 ? including(ends, 0) : ANYTHING;
    case ND_DIV: return spans(b, 0) ? ANYTHING : ends;
    case ND_SIN: return of_wave(ends, a, M_PI_2);
    case ND_COS: return of_wave(ends, a, 0);
    case ND_TAN: return meets_phase(a, M_PI_2, M_PI) ? ANYTHING : ends;
    case ND_ASIN:
    case ND_ACOS: return spans(a, 1) ? ANYTHING : ends;
    case ND_ATAN: return spans(a, 0) && b.low <= 0 ? (range){-M_PI, M_PI} : ends;
    case ND_HYPOT:
    case ND_LOG_RE:
    case ND_SQRT_RE:
    case ND_SQRT_IM:
    case ND_SCALE: return by_quadrants(code, ends, in);
    case ND_TANH_RE:
    case ND_TANH_IM: return of_complex_tanh(ends, a, b);
    case ND_LGAMMA:
        return a.low < 0                        ? ANYTHING
               : spans(a, WHERE_GAMMA_IS_LEAST) ? including(ends, nd_lgamma(WHERE_GAMMA_IS_LEAST))
                                                : ends;
    case ND_FMOD:
    case ND_MOD: return of_remainder(code, ends, in);
    case ND_EQUAL:
    case ND_NOT_EQUAL:
    case ND_EQUAL_OR_NAN:
    case ND_NOT_EQUAL_OR_NAN: return a.low <= b.high && b.low <= a.high ? (range){0, 1} : ends;
    default: return ends;
    }
}

static void enclose_map(const nd_enclosure *e, const nd_node *node, nd_box out)
{
    for (int32_t j = 0; j < node->columns; j++)
        for (int32_t i = 0; i < node->rows; i++) {
            range in[3] = {{0}};
            for (int k = 0; k < node->operation.operands; k++) {
                const nd_node *operand = &e->graph->nodes[node->in[k]];
                int32_t at = (operand->rows > 1 ? i : 0) + (operand->columns > 1 ? j * operand->rows : 0);
                in[k] = (range){e->boxes[node->in[k]].low[at], e->boxes[node->in[k]].high[at]};
            }
            range bounds = of_map(node->operation.code, in);
            *out.low++ = bounds.low, *out.high++ = bounds.high;
        }
}

static bool operate(const nd_enclosure *e, const nd_node *node, bool on_highs, double *out)
{
    for (int k = 0; k < node->operation.operands; k++) {
        nd_id operand = nd_operands(node)[k];
        nd_shape shape = nd_shape_of(e->graph, operand);
        e->views[k] = nd_matrix(on_highs ? e->boxes[operand].high : e->boxes[operand].low, shape.rows, shape.columns);
    }
    return nd_operate(
        &(nd_call){&node->operation, e->views, nd_matrix(out, (size_t)node->rows, (size_t)node->columns), 0});
}

static bool has_rising_result(const nd_op *op)
{
    static const nd_op *const RISING[] = {&nd_gather_op,    &nd_scatter_op,    &nd_slice_op,       &nd_place_op,
                                          &nd_transpose_op, &nd_sum_down_op,   &nd_sum_across_op,  &nd_max_down_op,
                                          &nd_interval_op,  &nd_max_across_op, &nd_running_sum_op, &nd_lookup_op};
    for (size_t k = 0; k < sizeof RISING / sizeof(const nd_op *); k++)
        if (op == RISING[k])
            return true;
    return false;
}

static bool reads_points(const nd_enclosure *e, const nd_node *node)
{
    for (int k = 0; k < node->operation.operands; k++) {
        nd_id operand = nd_operands(node)[k];
        for (size_t i = 0; i < nd_size_of(e->graph, operand); i++)
            if (e->boxes[operand].low[i] < e->boxes[operand].high[i])
                return false;
    }
    return true;
}

static bool enclose_other(const nd_enclosure *e, const nd_node *node, nd_box out)
{
    size_t rows = (size_t)node->rows, size = rows * (size_t)node->columns;
    bool has_rule = has_rising_result(node->operation.op) || reads_points(e, node);
    if (has_rule && !(operate(e, node, false, out.low) && operate(e, node, true, out.high)))
        return false;
    const nd_box *index = node->operation.op == &nd_lookup_op ? &e->boxes[node->in[1]] : NULL;
    for (size_t i = 0; i < size; i++) {
        bool is_known = has_rule && !(index && index->low[i % rows] < index->high[i % rows]);
        range bounds = is_known ? including((range){out.low[i], out.low[i]}, out.high[i]) : ANYTHING;
        out.low[i] = bounds.low, out.high[i] = bounds.high;
    }
    return true;
}

bool nd_enclose(nd_enclosure *e)
{
    bool done = true;
    for (size_t k = 0; done && k < e->step_count; k++) {
        const nd_node *node = &e->graph->nodes[e->steps[k]];
        nd_box out = e->boxes[e->steps[k]];
        if (node->pace != ND_WITH_DIRECTION)
            done = e->is_current || operate(e, node, false, out.low);
        else if (node->operation.op == &nd_map_op)
            enclose_map(e, node, out);
        else
            done = enclose_other(e, node, out);
    }
    return e->is_current = done;
}

void nd_bound_input(nd_enclosure *e, size_t input, const double *one, const double *other)
{
    nd_id id = e->graph->inputs[input];
    if ((size_t)id >= e->box_count || !e->boxes[id].low)
        return;
    for (size_t i = 0; i < nd_size_of(e->graph, id); i++) {
        range bounds = including((range){one[i], one[i]}, other[i]);
        e->boxes[id].low[i] = bounds.low, e->boxes[id].high[i] = bounds.high;
    }
    e->is_current &= e->graph->nodes[id].pace == ND_WITH_DIRECTION;
}

/* Returns the doubles that it has taken from `room`, which may be NULL. */
static size_t lay_out(nd_enclosure *e, const bool *needed, double *room)
{
    size_t used = 0;
    for (nd_id id = 0; (size_t)id < e->box_count; id++) {
        const nd_node *node = &e->graph->nodes[id];
        size_t size = needed[id] ? nd_size_of(e->graph, id) : 0, apart = node->pace == ND_WITH_DIRECTION ? size : 0;
        if (room && needed[id]) {
            e->boxes[id] = (nd_box){room + used, room + used + apart};
            if (node->operation.op == &nd_constant_op)
                nd_copy(size, node->operation.table ? node->operation.table->data : &node->number, room + used);
            else if (node->operation.op != &nd_input_op)
                e->steps[e->step_count++] = id;
        }
        used += size + apart;
    }
    return used;
}

bool nd_open_enclosure(nd_enclosure *e, nd_graph *graph, const nd_id *outputs, size_t count)
{
    *e = (nd_enclosure){.graph = graph, .box_count = graph->count};
    bool *needed = nd_find_needed(graph, outputs, count);
    if (!needed)
        return false;
    size_t most_operands = 0;
    for (size_t id = 0; id < graph->count; id++)
        if ((size_t)graph->nodes[id].operation.operands > most_operands)
            most_operands = (size_t)graph->nodes[id].operation.operands;
    e->boxes = nd_scratch_take(&e->scratch, graph->count, sizeof *e->boxes);
    e->steps = nd_scratch_take(&e->scratch, graph->count, sizeof *e->steps);
    e->views = nd_scratch_take(&e->scratch, most_operands + 3, sizeof *e->views);
    double *room = nd_scratch_doubles(&e->scratch, lay_out(e, needed, NULL));
    if (!e->scratch.failed)
        lay_out(e, needed, room);
    free(needed);
    return !e->scratch.failed;
}

void nd_close_enclosure(nd_enclosure *e)
{
    nd_scratch_free(&e->scratch);
}
