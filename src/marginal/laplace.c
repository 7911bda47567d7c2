#include "marginal/laplace.h"

#include <float.h>

#include "base/halt.h"
#include "linalg/vector.h"

bool nd_open_laplace(nd_laplace *l, nd_replay *replay, const double *is_effect, const double *point)
{
    nd_joint *joint = &l->joint;
    *l = (nd_laplace){.best_value = INFINITY};
    nd_open_joint(joint, replay, is_effect);
    if (!nd_has_failed(joint))
        nd_open_curvature(&l->curvature, joint);
    nd_elimination *plan = nd_plan_elimination(l->curvature.pattern, ND_MOST_FACTOR_FLOPS, ND_MOST_FACTOR_VALUES);
    if (!plan)
        return false;
    nd_open_mode(&l->mode, &l->curvature, plan);
    l->blocks = nd_find_blocks(joint, plan);
    l->inverse = nd_scratch_doubles(&joint->scratch, nd_pattern_entries(plan->pattern));
    nd_elimination_release(plan);
    l->slopes = nd_new_pair(joint);
    l->direction = nd_input(&joint->graph, ND_WITH_DIRECTION, joint->effects, 1);
    l->parameter_direction = nd_input(&joint->graph, ND_WITH_DIRECTION, joint->parameters + 1, 1);
    double **starts[] = {&l->first, &l->last, &l->best};
    for (size_t k = 0; k < sizeof starts / sizeof *starts; k++) {
        double *start = *starts[k] = nd_scratch_doubles(&joint->scratch, joint->effects);
        for (size_t i = 0; start && i < joint->parameters + joint->effects; i++)
            if (is_effect[i] != 0)
                *start++ = point[i];
    }
    return !nd_has_failed(joint);
}

void nd_close_laplace(nd_laplace *l)
{
    nd_close_joint(&l->joint);
}

/* The last mode may be that of a wild trial, and the best may lie far behind. */
static const double *choose_start(nd_laplace *l)
{
    if (nd_same(l->joint.effects, l->last, l->best))
        return l->last;
    double at_best = nd_joint_value(&l->mode, l->best);
    return !(nd_joint_value(&l->mode, l->last) <= at_best) && !isnan(at_best) ? l->best : l->last;
}

static nd_mode_outcome start_from(nd_laplace *l, const double *u)
{
    nd_copy(l->joint.effects, u, l->mode.at.u);
    return nd_find_mode(&l->mode);
}

nd_mode_outcome nd_move_laplace(nd_laplace *l, const double *theta)
{
    size_t q = l->joint.effects;
    if (l->is_current && nd_same(l->joint.parameters, theta, l->mode.at.theta))
        return l->outcome;
    nd_copy(l->joint.parameters, theta, l->mode.at.theta);
    const double *start = choose_start(l);
    l->outcome = start_from(l, start);
    if (l->outcome != ND_AT_MODE && l->outcome != ND_MODE_OFF_RECORD && !nd_same(q, start, l->first))
        l->outcome = start_from(l, l->first);
    if (l->outcome == ND_AT_MODE)
        nd_copy(q, l->mode.at.u, l->last);
    l->is_current = !nd_must_halt();
    l->points = 0;
    return l->outcome;
}

bool nd_allows_quadrature(nd_laplace *l)
{
    if (l->separation == ND_BLOCKS_UNTRIED)
        l->separation = nd_open_quadrature(&l->quadrature, &l->mode, &l->blocks) ? ND_BLOCKS_ADD_UP : ND_BLOCKS_FAIL;
    return l->separation == ND_BLOCKS_ADD_UP;
}

double nd_marginal_value(nd_laplace *l, size_t points)
{
    if (l->points == points)
        return l->value;
    size_t q = l->joint.effects;
    l->value = l->mode.value + (nd_log_determinant(&l->mode.precision) - (double)q * log(2 * M_PI)) / 2;
    if (points > 1)
        l->value += nd_allows_quadrature(l) ? nd_quadrature_correction(&l->quadrature, points) : NAN;
    l->points = nd_must_halt() ? 0 : points;
    if (l->value < l->best_value) {
        l->best_value = l->value;
        nd_copy(q, l->mode.at.u, l->best);
    }
    return l->value;
}

/* The slope in θ of f - w'∇f, for a direction w in the effects. */
static nd_program *compile_through_mode(nd_laplace *l)
{
    nd_joint *joint = &l->joint;
    nd_graph *graph = &joint->graph;
    nd_id along = nd_tangent_of(graph, joint->value, (nd_seed){joint->u, l->direction});
    nd_id slope =
        nd_gradient_of(graph, (nd_seed){nd_map(graph, ND_SUB, joint->value, along, ND_ZERO), ND_ONE}, joint->theta);
    return nd_compile_joint(joint, &slope, 1);
}

/* ½ log det H has the weights ½ H⁻¹ on H. */
void nd_pull_back_marginal(nd_laplace *l)
{
    nd_fill(l->joint.parameters, 0, l->slopes.theta);
    nd_fill(l->joint.effects, 0, l->slopes.u);
    nd_invert_precision(&l->mode.precision, l->inverse);
    nd_scale(nd_pattern_entries(l->curvature.pattern), 0.5, l->inverse);
    if (l->points > 1)
        nd_pull_back_quadrature(&l->quadrature, l->slopes, l->inverse);
    nd_pull_back_curvature(&l->curvature, l->mode.at, l->inverse, l->slopes);
}

/* The mode moves by -H⁻¹ ∂∇f/∂θ, so a slope s in u adds -(H⁻¹s)'∂∇f/∂θ. */
void nd_marginal_gradient(nd_laplace *l, double *gradient)
{
    nd_joint *joint = &l->joint;
    nd_mode *mode = &l->mode;
    size_t p = joint->parameters, q = joint->effects;
    nd_pull_back_marginal(l);
    nd_step(q, l->slopes.u, 1, mode->gradient, mode->step);
    nd_divide_by_precision(&mode->precision, mode->step);
    if (!l->through_mode)
        l->through_mode = compile_through_mode(l);
    if (nd_run_at(joint, l->through_mode, mode->at) && nd_run_with(joint, l->through_mode, l->direction, mode->step))
        nd_step(p, l->slopes.theta, 1, l->through_mode->output[0], gradient);
    else
        nd_fill(p, NAN, gradient);
}

/* A last bit in each entry of H changes log det H by up to Σ |H⁻¹ ⊙ H|, which is large where a variance is all but 0.
 */
nd_rounding nd_marginal_rounding(nd_laplace *l)
{
    nd_joint *joint = &l->joint;
    if (!l->rounding) {
        nd_id sum = nd_rounding_of(&joint->graph, joint->value, &l->rounding_is_complete);
        l->rounding = nd_compile_joint(joint, &sum, 1);
    }
    double sum = nd_run_at(joint, l->rounding, l->mode.at) ? *l->rounding->output[0] : NAN;
    nd_invert_precision(&l->mode.precision, l->inverse);
    for (size_t k = 0; k < nd_pattern_entries(l->curvature.pattern); k++)
        sum += fabs(l->inverse[k] * l->mode.precision.matrix->entries[k]);
    return (nd_rounding){DBL_EPSILON / 2 * sum, l->rounding_is_complete};
}

void nd_follow_mode(nd_laplace *l, const double *direction, double *move)
{
    nd_joint *joint = &l->joint;
    if (!l->across) {
        nd_id change = nd_tangent_of(&joint->graph, joint->gradient, (nd_seed){joint->theta, l->parameter_direction});
        l->across = nd_compile_joint(joint, &change, 1);
    }
    nd_copy(joint->parameters, direction, l->slopes.theta);
    if (!nd_run_at(joint, l->across, l->mode.at) ||
        !nd_run_with(joint, l->across, l->parameter_direction, l->slopes.theta))
        return;
    for (size_t j = 0; j < joint->effects; j++)
        move[j] = -l->across->output[0][j];
    nd_divide_by_precision(&l->mode.precision, move);
}
