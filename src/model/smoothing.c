#include "model/smoothing.h"

#include <stdlib.h>

#include "graph/recurrence.h"
#include "linalg/vector.h"

/* One direction can be all but parallel to a kink, so the unit is the greatest move along several. */
enum { DIRECTIONS = 3 };
/* The share of the scales by which x moves for that: short enough to keep to the function's domain. */
static const double SHORT_MOVE = 1e-3;
/* An argument that does not move needs no smoothing, only a width whose square is not 0. */
static const double LEAST_UNIT = 1e-100;

static nd_id arguments_of(nd_graph *graph, const nd_kinks *kinks, size_t entries)
{
    nd_id column = ND_ZERO;
    for (size_t k = 0, offset = 0; k < kinks->count; k++) {
        nd_id argument = nd_kink_argument(graph, kinks->list[k].node);
        column = nd_place(graph, column, argument, offset, entries);
        offset += nd_size_of(graph, argument);
    }
    return nd_expand(graph, column, entries, 1);
}

static bool measure_units(nd_replay *original, const double *x, const double *scales, size_t entries, double *units)
{
    nd_program program;
    size_t n = nd_size_of(&original->graph, original->point);
    nd_id arguments = arguments_of(&original->graph, &original->kinks, entries);
    if (!nd_replay_compile(original, &program, &arguments, 1))
        return false;
    double *here = nd_scratch_doubles(&program.scratch, entries);
    double *moved = nd_scratch_doubles(&program.scratch, n);
    nd_program_set(&program, ND_POINT_INPUT, x);
    bool done = !program.scratch.failed && nd_program_run(&program, ND_WITH_POINT);
    if (done)
        nd_copy(entries, program.output[0], here);
    for (uint64_t seed = 0; done && seed < DIRECTIONS; seed++) {
        for (size_t i = 0; i < n; i++)
            moved[i] = x[i] + SHORT_MOVE * scales[i] * nd_probe_entry(seed, i);
        nd_program_set(&program, ND_POINT_INPUT, moved);
        done = nd_program_run(&program, ND_WITH_POINT);
        for (size_t k = 0; k < entries; k++) {
            double move = fabs(program.output[0][k] - here[k]) / SHORT_MOVE;
            units[k] = nd_max(units[k], isfinite(move) ? move : 0);
        }
    }
    for (size_t k = 0; k < entries; k++)
        units[k] = nd_max(units[k], LEAST_UNIT);
    nd_program_free(&program);
    return done;
}

static nd_id apply(nd_graph *graph, int code, nd_id a, nd_id b)
{
    return nd_map(graph, code, a, b, ND_ZERO);
}

static nd_id hypotenuse(nd_graph *graph, nd_id square, nd_id width)
{
    return apply(graph, ND_SQRT, nd_add(graph, square, apply(graph, ND_SQUARE, width, ND_ZERO)), ND_ZERO);
}

static nd_id soft_greatest(nd_graph *graph, nd_node node, nd_id greatest, nd_id widths)
{
    const nd_op *sum = node.operation.op == &nd_max_down_op ? &nd_sum_down_op : &nd_sum_across_op;
    nd_id width = nd_apply_op(graph, node.operation.op, widths, ND_ZERO);
    nd_id shift = apply(graph, ND_SHIFT, greatest, ND_ZERO);
    nd_id exponents = apply(graph, ND_DIV, apply(graph, ND_SUB, graph->nodes[greatest].in[0], shift), width);
    nd_id total = nd_apply_op(graph, sum, apply(graph, ND_EXP, exponents, ND_ZERO), ND_ZERO);
    return nd_add(graph, shift, apply(graph, ND_MUL, width, apply(graph, ND_LOG, total, ND_ZERO)));
}

/* The smooth form of a kink's node, whose operands are already smooth. */
static nd_id smooth_form(nd_graph *graph, nd_id kink, nd_id widths)
{
    nd_node node = graph->nodes[kink];
    int code = node.operation.code;
    if (code == ND_NOT_BY_ELEMENT)
        return soft_greatest(graph, node, kink, widths);
    if (code == ND_SQRT)
        return hypotenuse(graph, node.in[0], widths);
    nd_id size = hypotenuse(graph, apply(graph, ND_SQUARE, nd_kink_argument(graph, kink), ND_ZERO), widths);
    if (code == ND_ABS)
        return size;
    nd_id twice = apply(graph, code == ND_MAX ? ND_ADD : ND_SUB, nd_add(graph, node.in[0], node.in[1]), size);
    /* An infinite operand, as in max(-inf, a), makes no kink. */
    nd_id is_finite = apply(graph, ND_LESS, size, nd_number(graph, INFINITY));
    return nd_map(graph, ND_WHERE, is_finite, apply(graph, ND_MUL, nd_number(graph, 0.5), twice), kink);
}

static nd_id smooth_recurrence(nd_graph *graph, const nd_graph *from, nd_id id, const nd_id *copies,
                               const nd_id *widths);

/* Replaces the outputs by their smooth copies in `graph`. `widths` has a node for each kink. */
static void copy_smoothed(nd_graph *graph, const nd_graph *from, const nd_kinks *kinks, const nd_id *widths,
                          nd_id *outputs, size_t count)
{
    nd_id *copies = nd_graph_allocate(graph, from->count, sizeof *copies), last = nd_last_of(outputs, count);
    size_t next = 0;
    for (nd_id id = 0; id <= last && !graph->failed; id++) {
        size_t first = next;
        while (next < kinks->count && kinks->list[next].holder == id)
            next++;
        if (next > first && nd_recurrence_of(from, id)) {
            copies[id] = smooth_recurrence(graph, from, id, copies, widths + first);
            continue;
        }
        copies[id] = nd_copy_node(graph, from->nodes[id], copies, graph->inputs);
        if (next > first)
            copies[id] = smooth_form(graph, copies[id], widths[first]);
    }
    for (size_t k = 0; k < count; k++)
        outputs[k] = copies ? copies[outputs[k]] : ND_ZERO;
    free(copies);
}

/* The width of each kink becomes one more operand. Returns their number. */
static size_t smooth_steps(nd_step_kind *smooth, nd_step_kind *kind)
{
    nd_kinks kinks = nd_find_kinks(&kind->body, kind->results, kind->writes);
    *smooth = (nd_step_kind){
        .steps = kind->steps, .writes = kind->writes, .reads = kind->reads, .operands = kind->operands + kinks.count};
    nd_graph *body = &smooth->body;
    nd_graph_init(body);
    for (size_t k = 0; k < smooth->reads + smooth->operands; k++)
        nd_input(body, ND_WITH_POINT, 1, 1);
    smooth->results = nd_graph_allocate(body, kind->writes, sizeof(nd_id));
    if (smooth->results) {
        memcpy(smooth->results, kind->results, kind->writes * sizeof(nd_id));
        const nd_id *widths = body->inputs + kind->reads + kind->operands;
        copy_smoothed(body, &kind->body, &kinks, widths, smooth->results, kind->writes);
    }
    free(kinks.list);
    return kinks.count;
}

static nd_id smooth_recurrence(nd_graph *graph, const nd_graph *from, nd_id id, const nd_id *copies,
                               const nd_id *widths)
{
    const nd_recurrence *original = nd_recurrence_of(from, id);
    nd_buffer *table = nd_new_recurrence(original->kind_count);
    if (!table) {
        graph->failed = true;
        return ND_ZERO;
    }
    nd_recurrence *smooth = table->data;
    smooth->runs = nd_buffer_share(original->runs);
    smooth->sources = nd_buffer_share(original->sources);
    size_t count = original->operands;
    for (size_t k = 0; k < original->kind_count; k++) {
        count += smooth_steps(&smooth->kinds[k], &original->kinds[k]);
        graph->failed |= smooth->kinds[k].body.failed;
    }
    nd_id *operands = nd_graph_allocate(graph, count, sizeof *operands), *next = operands;
    const nd_id *own = nd_operands(&from->nodes[id]);
    for (size_t k = 0; operands && k < original->kind_count; k++)
        for (size_t i = 0; i < smooth->kinds[k].operands; i++)
            *next++ = i < original->kinds[k].operands ? copies[*own++] : *widths++;
    nd_id states = operands ? nd_finish_recurrence(graph, table, operands) : ND_ZERO;
    free(operands);
    nd_buffer_release(table);
    return states;
}

/* The copy has the original's inputs, and then the widths. */
static nd_id smooth_output(nd_graph *graph, nd_replay *original, size_t entries)
{
    for (size_t k = graph->input_count; k < original->graph.input_count; k++) {
        nd_node input = original->graph.nodes[original->graph.inputs[k]];
        nd_input(graph, input.pace, (size_t)input.rows, (size_t)input.columns);
    }
    nd_id all_widths = nd_input(graph, ND_WITH_DATA, entries, 1);
    nd_id output = original->has_own_residuals ? original->residuals : original->value;
    nd_id *widths = nd_graph_allocate(graph, original->kinks.count, sizeof *widths);
    for (size_t k = 0, offset = 0; widths && k < original->kinks.count; k++) {
        nd_shape shape =
            nd_shape_of(&original->graph, nd_kink_argument(&original->graph, original->kinks.list[k].node));
        widths[k] = nd_slice(graph, all_widths, offset, shape.rows, shape.columns);
        offset += shape.rows * shape.columns;
    }
    if (!widths)
        return ND_ZERO;
    copy_smoothed(graph, &original->graph, &original->kinks, widths, &output, 1);
    free(widths);
    return output;
}

bool nd_smooth(nd_smoothing *s, nd_replay *original, const double *x, const double *scales)
{
    size_t entries = 0;
    for (size_t k = 0; k < original->kinks.count; k++)
        entries += nd_size_of(&original->graph, nd_kink_argument(&original->graph, original->kinks.list[k].node));
    *s = (nd_smoothing){.entries = entries,
                        .units = calloc(entries + 1, sizeof(double)),
                        .widths = calloc(entries + 1, sizeof(double))};
    nd_graph *graph = &s->replay.graph;
    bool ready = s->widths && s->units && entries <= ND_MAX_ENTRIES &&
                 measure_units(original, x, scales, entries, s->units) &&
                 nd_replay_init(&s->replay, nd_size_of(&original->graph, original->point));
    if (ready)
        nd_replay_start(&s->replay, smooth_output(graph, original, entries), ND_ZERO,
                        original->has_own_residuals ? ND_SMOOTH_RESIDUALS : ND_SMOOTH_VALUE);
    ready = ready && !graph->failed;
    for (size_t k = 0; ready && k < original->data_count; k++)
        ready = !original->data[k] || nd_replay_hold(&s->replay, k, original->data[k]);
    s->widths_input = graph->input_count - 1;
    if (ready && nd_replay_hold(&s->replay, s->widths_input, s->widths))
        return true;
    nd_smoothing_free(s);
    return false;
}

void nd_smoothing_free(nd_smoothing *s)
{
    nd_replay_free(&s->replay);
    free(s->widths);
    free(s->units);
    *s = (nd_smoothing){0};
}

nd_replay_outcome nd_smoothing_evaluate(nd_smoothing *s, const double *x, const nd_request *request)
{
    if (request->kink_width != s->width) {
        s->width = request->kink_width;
        for (size_t k = 0; k < s->entries; k++)
            s->widths[k] = s->width * s->units[k];
        nd_replay_hold(&s->replay, s->widths_input, s->widths);
    }
    return nd_replay_evaluate(&s->replay, x, true, request);
}
