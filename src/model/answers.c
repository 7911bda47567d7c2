/* A replay's answers to requests, from its programs. */
#include <float.h>

#include "graph/derive.h"
#include "graph/sparsity.h"
#include "linalg/dense.h"
#include "linalg/sparse.h"
#include "linalg/vector.h"
#include "model/programs.h"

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

static nd_purpose purpose_of(const nd_replay *replay, const nd_request *request)
{
    if (request->rounding)
        return ND_FOR_ROUNDING;
    if (request->weights)
        return ND_FOR_WEIGHTED;
    if (request->jacobian || request->slopes)
        return request->slopes ? ND_FOR_JACOBIAN : nd_purpose_of_jacobian(replay);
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
        nd_copy(rows, program->output[ND_TANGENT_OUTPUT], matrix + j * rows);
    }
    nd_scratch_free(&scratch);
    return done;
}

/* At the point that the program holds. */
static bool give_derivatives(nd_replay *replay, nd_purpose purpose, size_t m, const nd_request *request)
{
    nd_program *program = &replay->programs[purpose];
    size_t n = parameters_of(program);
    if (request->gradient && !request->residuals)
        nd_copy(n, program->output[ND_VECTOR_OUTPUT], request->gradient);
    for (size_t j = 0; request->jacobian && purpose == ND_FOR_COLUMNS && j < n; j++)
        nd_copy(m, program->output[ND_TANGENT_OUTPUT + j], request->jacobian + j * m);
    if (request->jacobian && purpose != ND_FOR_COLUMNS && !fill_columns(program, m, request->jacobian))
        return false;
    if (request->hessian) {
        if (!fill_columns(program, n, request->hessian))
            return false;
        nd_symmetrize(n, request->hessian);
    }
    if (request->direction) {
        if (!turn_to(program, request->direction))
            return false;
        nd_copy(request->slopes ? m : n, program->output[ND_TANGENT_OUTPUT],
                request->slopes ? request->slopes : request->product);
    }
    return true;
}

/* The shortest move that breaks the ties: some last bits of x, or next to nothing at 0; and if a sum swallows that, a
 * longer one. The mean of the two sides cancels the error of either. False where no move breaks a tie. */
static bool find_tie_break(nd_replay *replay, nd_purpose purpose, const double *x, double *step, double *at)
{
    static const double of_x[] = {1e-14, 1e-11}, at_zero[] = {1e-100, 1e-13};
    nd_program *program = &replay->programs[purpose];
    double ties = *program->output[ND_TIES_OUTPUT], left = ties;
    for (size_t k = 0; k < sizeof of_x / sizeof *of_x && left > replay->lasting_ties; k++) {
        for (size_t i = 0; i < parameters_of(program); i++)
            step[i] = (x[i] != 0 ? of_x[k] * x[i] : at_zero[k]) * nd_probe_entry(0, i);
        nd_step(parameters_of(program), x, 1, step, at);
        left = move_to(program, at) ? *program->output[ND_TIES_OUTPUT] : ties;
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
    double **outputs[] = {&other.gradient, &other.hessian, &other.jacobian, &other.product, &other.slopes};
    double *const wanted[] = {other.residuals ? NULL : other.gradient, other.hessian, other.jacobian, other.product,
                              other.slopes};
    size_t sizes[] = {n, n * n, m * n, n, m}, count = sizeof sizes / sizeof *sizes;
    for (size_t k = 0; k < count; k++)
        *outputs[k] = wanted[k] ? nd_scratch_doubles(&scratch, sizes[k]) : NULL;
    double *step = nd_scratch_doubles(&scratch, n), *at = nd_scratch_doubles(&scratch, n);
    bool done = !scratch.failed;
    if (done && find_tie_break(replay, purpose, x, step, at)) {
        nd_step(n, x, -1, step, at);
        done = give_derivatives(replay, purpose, m, request) && move_to(program, at) &&
               give_derivatives(replay, purpose, m, &other);
        for (size_t k = 0; done && k < count; k++)
            take_mean(sizes[k], *outputs[k], wanted[k]);
    } else {
        done = done && move_to(program, x) && give_derivatives(replay, purpose, m, request);
    }
    nd_scratch_free(&scratch);
    return done;
}

/* With many rows and few parameters, finding the pattern costs more than the whole Hessian and its factor ever do. */
static bool has_cheap_whole_hessian(nd_replay *replay)
{
    enum { NANOSECONDS_PER_CUBE = 1, MOST_GRADIENTS = 10 };
    double n = (double)nd_size_of(&replay->graph, replay->point), gradient = nd_replay_cost(replay, ND_FOR_GRADIENT);
    return NANOSECONDS_PER_CUBE * n * n * n < MOST_GRADIENTS * gradient &&
           nd_replay_cost(replay, ND_FOR_HESSIAN) < MOST_GRADIENTS * gradient;
}

/* Each row of a sparse design joins all its columns. Long rows, as of words in texts, can make so many pairs that
 * listing them costs more than the whole search. */
static bool has_crowded_design(const nd_graph *graph, size_t most)
{
    enum { LONG_ROW = 12, WORK_PER_PAIR = 4 /* with its ordering, against that of an entry which `most` allows */ };
    for (size_t id = 0; id < graph->count; id++) {
        if (!nd_is(graph, (nd_id)id, &nd_sparse_product_op) || graph->nodes[id].pace != ND_WITH_POINT)
            continue;
        const nd_sparse *design = graph->nodes[id].operation.table->data;
        double entries = (double)design->first[design->rows], length = entries / (double)design->rows;
        if (length > LONG_ROW && entries * length * WORK_PER_PAIR > (double)most)
            return true;
    }
    return false;
}

static nd_pattern *pattern_of(nd_replay *replay, nd_id vector, size_t most)
{
    struct nd_known_pattern *known = &replay->patterns[vector == replay->weighted_gradient];
    if (known->of != vector || (!known->pattern && known->limit < most)) {
        nd_pattern_release(known->pattern);
        *known = (struct nd_known_pattern){vector, nd_pattern_of(&replay->graph, vector, replay->point, most), most};
    }
    return known->pattern;
}

static nd_pattern *find_structure(nd_replay *replay, nd_structure *structure)
{
    nd_graph *graph = &replay->graph;
    structure->of_jacobian &= replay->residuals >= 0;
    if (structure->of_jacobian)
        return pattern_of(
            replay, replay->residuals,
            nd_most_sparse_entries(nd_size_of(graph, replay->residuals), nd_size_of(graph, replay->point)));
    if ((structure->is_optional && has_crowded_design(graph, structure->most)) || has_cheap_whole_hessian(replay))
        return NULL;
    if (replay->gradient < 0)
        replay->gradient = nd_gradient_of(graph, (nd_seed){replay->value, ND_ONE}, replay->point);
    return pattern_of(replay, replay->gradient, structure->most);
}

nd_replay_outcome nd_replay_evaluate(nd_replay *replay, const double *x, bool trusted, const nd_request *request)
{
    nd_purpose wanted = purpose_of(replay, request), purpose = nd_provider_of(replay, wanted);
    replay->substitutions += purpose != wanted;
    nd_program *program = nd_program_for(replay, purpose);
    if (program && request->weights)
        nd_program_set(program, replay->weights_input, request->weights);
    if (!program || !move_to(program, x))
        return ND_TOO_LARGE;
    if (!trusted && *program->output[ND_GUARDS_OUTPUT] != 0)
        return ND_GUARD_FAILED;

    size_t m = replay->residuals < 0 ? 0 : nd_size_of(&replay->graph, replay->residuals);
    if (request->value)
        *request->value = *program->output[ND_VALUE_OUTPUT];
    if (request->residuals)
        nd_copy(m, program->output[ND_VECTOR_OUTPUT], request->residuals);
    if (request->structure)
        request->structure->pattern = request->weights
                                          ? pattern_of(replay, replay->weighted_gradient, request->structure->most)
                                          : find_structure(replay, request->structure);
    if (request->rounding)
        *request->rounding =
            (nd_rounding){DBL_EPSILON / 2 * *program->output[ND_VECTOR_OUTPUT], replay->rounding_is_complete};
    bool tied = wanted != ND_FOR_RESIDUALS && *program->output[ND_TIES_OUTPUT] > replay->lasting_ties;
    bool done =
        tied ? give_mean_of_sides(replay, purpose, x, m, request) : give_derivatives(replay, purpose, m, request);
    return done ? ND_REPLAYED : ND_TOO_LARGE;
}

bool nd_replay_applies(nd_replay *replay, const double *x)
{
    if (replay->guards == ND_ZERO && replay->premises == ND_ZERO)
        return true;
    nd_program *program = nd_program_for(replay, ND_FOR_PREMISES);
    return program && move_to(program, x) && *program->output[ND_GUARDS_OUTPUT] == 0 &&
           *program->output[ND_VALUE_OUTPUT] == 0;
}

double nd_replay_piece(nd_replay *replay, const double *x)
{
    if (replay->guards == ND_ZERO && !replay->kinks.has_steps)
        return 0;
    nd_program *program = nd_program_for(replay, ND_FOR_STEPS);
    bool holds = program && move_to(program, x) && *program->output[ND_GUARDS_OUTPUT] == 0;
    return holds ? *program->output[ND_VALUE_OUTPUT] : NAN;
}
