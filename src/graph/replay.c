#include "graph/replay.h"

#include "graph/derive.h"
#include "graph/squares.h"
#include "linalg/dense.h"
#include "linalg/vector.h"

/* Forward mode about triples a graph; beyond this size, differences of the gradient serve instead. */
enum { MOST_NODES_FOR_TANGENTS = 1 << 22, MOST_BORROWED_ANSWERS = 60 };
/* What each program gives. */
enum { VALUE, GUARDS, VECTOR, TANGENT };

static const double NANOSECONDS_PER_COST = 0.25;

void nd_replay_start(nd_replay *replay, nd_id output, nd_id guards, bool as_residuals)
{
    nd_graph *graph = &replay->graph;
    replay->guards = guards;
    replay->gradient = -1;
    replay->borrowed_answers = 0;
    replay->residuals = as_residuals ? output : -1;
    replay->value = as_residuals
                        ? nd_derived(graph, ND_SUM_DOWN, nd_map(graph, ND_SQUARE, output, ND_ZERO, ND_ZERO), ND_ZERO)
                        : output;
}

void nd_replay_free(nd_replay *replay)
{
    for (int purpose = 0; purpose < ND_PURPOSES; purpose++) {
        nd_program_free(&replay->programs[purpose]);
        replay->current[purpose] = false;
    }
    nd_graph_free(&replay->graph);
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
                 program->cost[ND_POINT_SECTION] < 30 * (double)replay->graph.count;
    return lends ? richer : purpose;
}

static nd_program *program_for(nd_replay *replay, nd_purpose purpose)
{
    nd_program *program = &replay->programs[purpose];
    nd_graph *graph = &replay->graph;
    if (program->memory)
        return program;
    nd_id outputs[ND_MOST_OUTPUTS] = {[VALUE] = replay->value, [GUARDS] = replay->guards};
    if (purpose == ND_FOR_RESIDUALS || purpose == ND_FOR_JACOBIAN) {
        outputs[VECTOR] = replay->residuals;
    } else if (purpose == ND_FOR_GAUSS_NEWTON) {
        if (replay->residuals < 0 || nd_size_of(graph, replay->residuals) < graph->count)
            return NULL;
        /* The gradient is 2 J'r. Its tangent through that r alone, and not through J, is 2 J'J v. */
        size_t rows = nd_size_of(graph, replay->residuals);
        nd_id gate = nd_structure(graph, (nd_operation){.code = ND_COPY}, replay->residuals, ND_ZERO, rows, 1);
        outputs[VECTOR] = nd_gradient_of(graph, replay->residuals, nd_times(graph, nd_number(graph, 2), gate));
        outputs[TANGENT] = nd_tangent_of(graph, outputs[VECTOR], true, gate);
    } else if (purpose != ND_FOR_VALUE) {
        if (replay->gradient < 0)
            replay->gradient = nd_gradient_of(graph, replay->value, ND_ONE);
        outputs[VECTOR] = replay->gradient;
    }
    if (outputs[VECTOR] < 0)
        return NULL;
    if (purpose == ND_FOR_HESSIAN || purpose == ND_FOR_PRODUCT || purpose == ND_FOR_JACOBIAN) {
        if (outputs[VECTOR] > MOST_NODES_FOR_TANGENTS)
            return NULL;
        outputs[TANGENT] = nd_tangent_of(graph, outputs[VECTOR], purpose == ND_FOR_HESSIAN, ND_ZERO);
    }
    return nd_program_compile(program, graph, outputs, ND_MOST_OUTPUTS) ? program : NULL;
}

double nd_replay_cost(nd_replay *replay, nd_purpose purpose)
{
    const nd_program *program = program_for(replay, provider_of(replay, purpose));
    if (!program)
        return INFINITY;
    double directions = purpose == ND_FOR_PRODUCT ? 1 : purpose == ND_FOR_HESSIAN ? (double)program->inputs : 0;
    return NANOSECONDS_PER_COST * (program->cost[ND_POINT_SECTION] + directions * program->cost[ND_DIRECTION_SECTION]);
}

static nd_purpose purpose_of(const nd_request *request)
{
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
    size_t n = program->inputs;
    nd_scratch scratch = {0};
    double *axis = nd_scratch_doubles(&scratch, n);
    bool done = axis != NULL;
    for (size_t j = 0; done && j < n; j++) {
        axis[j] = 1;
        done = nd_program_run(program, ND_DIRECTION_SECTION, axis);
        axis[j] = 0;
        nd_copy(rows, program->output[TANGENT], matrix + j * rows);
    }
    nd_scratch_free(&scratch);
    return done;
}

nd_replay_outcome nd_replay_evaluate(nd_replay *replay, const double *x, bool trusted, const nd_request *request)
{
    nd_purpose wanted = purpose_of(request), purpose = provider_of(replay, wanted);
    replay->borrowed_answers += purpose != wanted;
    nd_program *program = program_for(replay, purpose);
    if (!program)
        return ND_TOO_LARGE;
    size_t n = program->inputs, m = replay->residuals < 0 ? 0 : nd_size_of(&replay->graph, replay->residuals);
    const double *held = program->input[ND_POINT_SECTION];
    if (!replay->current[purpose] || !held || memcmp(held, x, n * sizeof *x) != 0)
        replay->current[purpose] = nd_program_run(program, ND_POINT_SECTION, x);
    if (!replay->current[purpose])
        return ND_TOO_LARGE;
    if (!trusted && *program->output[GUARDS] != 0)
        return ND_GUARD_FAILED;

    if (request->value)
        *request->value = *program->output[VALUE];
    if (request->residuals)
        nd_copy(m, program->output[VECTOR], request->residuals);
    else if (request->gradient)
        nd_copy(n, program->output[VECTOR], request->gradient);
    if (request->jacobian && !fill_columns(program, m, request->jacobian))
        return ND_TOO_LARGE;
    if (request->hessian) {
        if (!fill_columns(program, n, request->hessian))
            return ND_TOO_LARGE;
        nd_symmetrize(n, request->hessian);
    }
    if (request->product) {
        if (!nd_program_run(program, ND_DIRECTION_SECTION, request->direction))
            return ND_TOO_LARGE;
        nd_copy(n, program->output[TANGENT], request->product);
    }
    return ND_REPLAYED;
}
