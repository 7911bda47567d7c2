#include "model/replay.h"

#include <float.h>
#include <stdlib.h>

#include "graph/derive.h"
#include "linalg/dense.h"
#include "linalg/vector.h"
#include "model/squares.h"

/* Forward mode about triples a graph; beyond this size, differences of the gradient serve instead. */
enum { MOST_NODES_FOR_TANGENTS = 1 << 22, MOST_BORROWED_ANSWERS = 60 };
/* What each program gives. */
enum { VALUE, GUARDS, TIES, VECTOR, TANGENT, OUTPUTS };

static const double NANOSECONDS_PER_COST = 0.25;

bool nd_replay_init(nd_replay *replay, size_t parameters)
{
    nd_graph_init(&replay->graph);
    replay->point = nd_input(&replay->graph, ND_WITH_POINT, parameters, 1);
    replay->direction = nd_input(&replay->graph, ND_WITH_DIRECTION, parameters, 1);
    return !replay->graph.failed;
}

void nd_replay_start(nd_replay *replay, nd_id output, nd_id guards, nd_output_kind kind)
{
    bool as_residuals = kind == ND_RESIDUALS;
    nd_graph *graph = &replay->graph;
    replay->guards = guards;
    replay->gradient = ND_NONE;
    replay->borrowed_answers = 0;
    replay->residuals = as_residuals ? output : ND_NONE;
    replay->value = as_residuals ? nd_total(graph, nd_map(graph, ND_SQUARE, output, ND_ZERO, ND_ZERO)) : output;
    replay->kinks = kind == ND_SMOOTH_VALUE ? (nd_kinks){0} : nd_find_kinks(graph, replay->value);
    replay->ties = nd_count_ties(graph, &replay->kinks);
    replay->lasting_ties = 0;
}

void nd_replay_free(nd_replay *replay)
{
    for (int purpose = 0; purpose < ND_PURPOSES; purpose++)
        nd_program_free(&replay->programs[purpose]);
    free(replay->data);
    replay->data = NULL;
    free(replay->kinks.nodes);
    replay->kinks = (nd_kinks){0};
    nd_graph_free(&replay->graph);
}

bool nd_replay_hold(nd_replay *replay, size_t input, const double *values)
{
    if (!replay->data && !(replay->data = calloc(replay->graph.input_count, sizeof *replay->data)))
        return false;
    replay->data[input] = values;
    for (int purpose = 0; purpose < ND_PURPOSES; purpose++)
        nd_program_set(&replay->programs[purpose], input, values);
    return true;
}

bool nd_replay_compile(const nd_replay *replay, nd_program *program, const nd_id *outputs, size_t count)
{
    if (!nd_program_compile(program, &replay->graph, outputs, count))
        return false;
    for (size_t input = 0; replay->data && input < replay->graph.input_count; input++)
        if (replay->data[input])
            nd_program_set(program, input, replay->data[input]);
    return true;
}

size_t nd_replay_residual_count(nd_replay *replay)
{
    if (replay->residuals < 0)
        replay->residuals = nd_find_residuals(&replay->graph, replay->value);
    return replay->residuals < 0 ? 0 : nd_size_of(&replay->graph, replay->residuals);
}

/* For single numbers, compiling costs as much as dozens of runs. So a richer program serves at first, if there is one.
 */
static nd_purpose provider_of(const nd_replay *replay, nd_purpose purpose)
{
    nd_purpose richer = purpose == ND_FOR_GRADIENT    ? ND_FOR_HESSIAN
                        : purpose == ND_FOR_RESIDUALS ? ND_FOR_JACOBIAN
                                                      : purpose;
    const nd_program *program = &replay->programs[richer];
    bool lends = program->memory && !replay->programs[purpose].memory &&
                 replay->borrowed_answers < MOST_BORROWED_ANSWERS &&
                 program->cost[ND_WITH_POINT] < 30 * (double)replay->graph.count;
    return lends ? richer : purpose;
}

static nd_program *program_for(nd_replay *replay, nd_purpose purpose)
{
    nd_program *program = &replay->programs[purpose];
    nd_graph *graph = &replay->graph;
    if (program->memory)
        return program;
    nd_id outputs[OUTPUTS] = {[VALUE] = replay->value, [GUARDS] = replay->guards};
    nd_seed along = {replay->point, replay->direction};
    if (purpose != ND_FOR_VALUE && purpose < ND_FOR_ROUNDING)
        outputs[TIES] = replay->ties;
    if (purpose == ND_FOR_ROUNDING) {
        outputs[VECTOR] = nd_rounding_of(graph, replay->value, &replay->rounding_is_complete);
    } else if (purpose == ND_FOR_STEPS) {
        outputs[VALUE] = replay->kinks.has_steps ? nd_step_signature(graph, replay->value) : ND_ZERO;
    } else if (purpose == ND_FOR_RESIDUALS || purpose == ND_FOR_JACOBIAN) {
        outputs[VECTOR] = replay->residuals;
    } else if (purpose == ND_FOR_GAUSS_NEWTON) {
        if (replay->residuals < 0 || nd_size_of(graph, replay->residuals) < graph->count)
            return NULL;
        /* The gradient is 2 J'r. Its tangent through that r alone, and not through J, is 2 J'J v. */
        size_t rows = nd_size_of(graph, replay->residuals);
        nd_id gate = nd_make(graph, nd_map_operation(ND_COPY), &replay->residuals, rows, 1);
        nd_id twice = nd_times(graph, nd_number(graph, 2), gate);
        outputs[VECTOR] = nd_gradient_of(graph, (nd_seed){replay->residuals, twice}, replay->point);
        outputs[TANGENT] = nd_factored_tangent_of(graph, outputs[VECTOR], along, gate);
    } else if (purpose != ND_FOR_VALUE) {
        if (replay->gradient < 0)
            replay->gradient = nd_gradient_of(graph, (nd_seed){replay->value, ND_ONE}, replay->point);
        outputs[VECTOR] = replay->gradient;
    }
    if (outputs[VECTOR] < 0)
        return NULL;
    if (purpose == ND_FOR_HESSIAN || purpose == ND_FOR_PRODUCT || purpose == ND_FOR_JACOBIAN) {
        if (outputs[VECTOR] > MOST_NODES_FOR_TANGENTS)
            return NULL;
        outputs[TANGENT] = purpose == ND_FOR_HESSIAN ? nd_factored_tangent_of(graph, outputs[VECTOR], along, ND_ZERO)
                                                     : nd_tangent_of(graph, outputs[VECTOR], along);
    }
    return nd_replay_compile(replay, program, outputs, OUTPUTS) ? program : NULL;
}

static size_t parameters_of(const nd_program *program)
{
    return program->inputs[ND_POINT_INPUT].size;
}

static bool move_to(nd_program *program, const double *x)
{
    nd_program_set(program, ND_POINT_INPUT, x);
    return nd_program_run(program, ND_WITH_POINT);
}

static bool turn_to(nd_program *program, const double *direction)
{
    nd_program_set(program, ND_DIRECTION_INPUT, direction);
    return nd_program_run(program, ND_WITH_DIRECTION);
}

double nd_replay_cost(nd_replay *replay, nd_purpose purpose)
{
    const nd_program *program = program_for(replay, provider_of(replay, purpose));
    if (!program)
        return INFINITY;
    double directions = purpose == ND_FOR_PRODUCT ? 1 : purpose == ND_FOR_HESSIAN ? (double)parameters_of(program) : 0;
    return NANOSECONDS_PER_COST * (program->cost[ND_WITH_POINT] + directions * program->cost[ND_WITH_DIRECTION]);
}

static nd_purpose purpose_of(const nd_request *request)
{
    if (request->rounding)
        return ND_FOR_ROUNDING;
    if (request->jacobian)
        return ND_FOR_JACOBIAN;
    if (request->residuals)
        return ND_FOR_RESIDUALS;
    if (request->hessian)
        return request->gauss_newton ? ND_FOR_GAUSS_NEWTON : ND_FOR_HESSIAN;
    return request->product ? ND_FOR_PRODUCT : request->gradient ? ND_FOR_GRADIENT : ND_FOR_VALUE;
}

/* The tangent along each axis in turn. */
static bool fill_columns(nd_program *program, size_t rows, double *matrix)
{
    size_t n = parameters_of(program);
    nd_scratch scratch = {0};
    double *axis = nd_scratch_doubles(&scratch, n);
    bool done = axis != NULL;
    for (size_t j = 0; done && j < n; j++) {
        axis[j] = 1;
        done = turn_to(program, axis);
        axis[j] = 0;
        nd_copy(rows, program->output[TANGENT], matrix + j * rows);
    }
    nd_scratch_free(&scratch);
    return done;
}

/* At the point that the program holds. */
static bool give_derivatives(nd_program *program, size_t m, const nd_request *request)
{
    size_t n = parameters_of(program);
    if (request->gradient && !request->residuals)
        nd_copy(n, program->output[VECTOR], request->gradient);
    if (request->jacobian && !fill_columns(program, m, request->jacobian))
        return false;
    if (request->hessian) {
        if (!fill_columns(program, n, request->hessian))
            return false;
        nd_symmetrize(n, request->hessian);
    }
    if (request->product) {
        if (!turn_to(program, request->direction))
            return false;
        nd_copy(n, program->output[TANGENT], request->product);
    }
    return true;
}

/* The shortest move that breaks the ties: some last bits of x, or next to nothing at 0; and if a sum swallows that, a
 * longer one. The mean of the two sides cancels the error of either. False where no move breaks a tie. */
static bool find_tie_break(nd_replay *replay, nd_purpose purpose, const double *x, double *step, double *at)
{
    static const double of_x[] = {1e-14, 1e-11}, at_zero[] = {1e-100, 1e-13};
    nd_program *program = &replay->programs[purpose];
    double ties = *program->output[TIES], left = ties;
    for (size_t k = 0; k < sizeof of_x / sizeof *of_x && left > replay->lasting_ties; k++) {
        for (size_t i = 0; i < parameters_of(program); i++)
            step[i] = (x[i] != 0 ? of_x[k] * x[i] : at_zero[k]) * nd_probe_entry(0, i);
        nd_step(parameters_of(program), x, 1, step, at);
        left = move_to(program, at) ? *program->output[TIES] : ties;
    }
    replay->lasting_ties = left;
    return left < ties;
}

/* A side on which the derivative is not finite lies outside the function's domain. */
static void take_mean(size_t size, const double *other, double *out)
{
    for (size_t k = 0; out && k < size; k++)
        out[k] = !isfinite(out[k]) ? other[k] : !isfinite(other[k]) ? out[k] : out[k] / 2 + other[k] / 2;
}

static bool give_mean_of_sides(nd_replay *replay, nd_purpose purpose, const double *x, size_t m,
                               const nd_request *request)
{
    nd_program *program = &replay->programs[purpose];
    size_t n = parameters_of(program);
    nd_scratch scratch = {0};
    nd_request other = *request;
    double **outputs[] = {&other.gradient, &other.hessian, &other.jacobian, &other.product};
    double *const wanted[] = {other.residuals ? NULL : other.gradient, other.hessian, other.jacobian, other.product};
    size_t sizes[] = {n, n * n, m * n, n}, count = sizeof sizes / sizeof *sizes;
    for (size_t k = 0; k < count; k++)
        *outputs[k] = wanted[k] ? nd_scratch_doubles(&scratch, sizes[k]) : NULL;
    double *step = nd_scratch_doubles(&scratch, n), *at = nd_scratch_doubles(&scratch, n);
    bool done = !scratch.failed;
    if (done && find_tie_break(replay, purpose, x, step, at)) {
        nd_step(n, x, -1, step, at);
        done = give_derivatives(program, m, request) && move_to(program, at) && give_derivatives(program, m, &other);
        for (size_t k = 0; done && k < count; k++)
            take_mean(sizes[k], *outputs[k], wanted[k]);
    } else {
        done = done && move_to(program, x) && give_derivatives(program, m, request);
    }
    nd_scratch_free(&scratch);
    return done;
}

nd_replay_outcome nd_replay_evaluate(nd_replay *replay, const double *x, bool trusted, const nd_request *request)
{
    nd_purpose wanted = purpose_of(request), purpose = provider_of(replay, wanted);
    replay->borrowed_answers += purpose != wanted;
    nd_program *program = program_for(replay, purpose);
    if (!program || !move_to(program, x))
        return ND_TOO_LARGE;
    if (!trusted && *program->output[GUARDS] != 0)
        return ND_GUARD_FAILED;

    size_t m = replay->residuals < 0 ? 0 : nd_size_of(&replay->graph, replay->residuals);
    if (request->value)
        *request->value = *program->output[VALUE];
    if (request->residuals)
        nd_copy(m, program->output[VECTOR], request->residuals);
    if (request->rounding)
        *request->rounding = (nd_rounding){DBL_EPSILON / 2 * *program->output[VECTOR], replay->rounding_is_complete};
    bool tied = wanted != ND_FOR_RESIDUALS && *program->output[TIES] > replay->lasting_ties;
    bool done = tied ? give_mean_of_sides(replay, purpose, x, m, request) : give_derivatives(program, m, request);
    return done ? ND_REPLAYED : ND_TOO_LARGE;
}

double nd_replay_piece(nd_replay *replay, const double *x)
{
    if (replay->guards == ND_ZERO && !replay->kinks.has_steps)
        return 0;
    nd_program *program = program_for(replay, ND_FOR_STEPS);
    bool holds = program && move_to(program, x) && *program->output[GUARDS] == 0;
    return holds ? *program->output[VALUE] : NAN;
}
