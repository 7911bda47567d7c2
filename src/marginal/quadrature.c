#include "marginal/quadrature.h"

#include <gsl/gsl_integration.h>

#include "base/halt.h"
#include "linalg/vector.h"

/* The blocks' changes must add up to the joint's, within this share of the values. */
static const double ADDS_UP = 1e-7;

enum { BY_BLOCK, WHOLE, OUTPUTS };

bool nd_open_quadrature(nd_quadrature *r, nd_mode *mode, const nd_blocks *blocks)
{
    nd_joint *joint = mode->joint;
    nd_scratch *scratch = &joint->scratch;
    *r = (nd_quadrature){.mode = mode, .blocks = blocks};
    if (blocks->largest > ND_LARGEST_BLOCK || (r->values = nd_value_by_block(joint, blocks)) == ND_NONE)
        return false;
    r->values = nd_expand(&joint->graph, r->values, blocks->count, 1);
    for (size_t s = 0; s < blocks->largest; s++) {
        r->axes[s] = nd_scratch_doubles(scratch, joint->effects);
        r->moments[s] = nd_scratch_doubles(scratch, joint->effects);
    }
    r->u = nd_scratch_doubles(scratch, joint->effects);
    r->at_mode = nd_scratch_doubles(scratch, blocks->count);
    r->log_sums = nd_scratch_doubles(scratch, blocks->count);
    r->shares = nd_scratch_doubles(scratch, blocks->count);
    r->forward = nd_compile_joint(joint, (nd_id[OUTPUTS]){r->values, joint->value}, OUTPUTS);
    return r->forward != NULL;
}

const double *nd_block_values(nd_quadrature *r, double *effects)
{
    bool ran = nd_run_at(r->mode->joint, r->forward, (nd_pair){r->mode->at.theta, effects});
    return ran ? r->forward->output[BY_BLOCK] : NULL;
}

/* For the standard normal. The weights are 1 / Σ p(x)² over its orthonormal polynomials, which keeps the digits of the
 * tiny ones. */
static bool choose_rule(nd_quadrature *r, size_t points)
{
    if (r->points == points)
        return true;
    gsl_integration_fixed_workspace *rule =
        gsl_integration_fixed_alloc(gsl_integration_fixed_hermite, points, 0, 0.5, 0, 0);
    if (!rule)
        return false;
    for (size_t k = 0; k < points; k++) {
        double x = r->nodes[k] = gsl_integration_fixed_nodes(rule)[k], squares = 0, last = 0, p = 1;
        for (size_t degree = 0; degree < points; degree++) {
            double next = (x * p - sqrt((double)degree) * last) / sqrt((double)degree + 1);
            squares += p * p;
            last = p, p = next;
        }
        r->log_weights[k] = -log(squares);
    }
    gsl_integration_fixed_free(rule);
    r->points = points;
    return true;
}

/* A smaller block reads only the first coordinates, and the weights of the others sum to 1. */
typedef struct {
    double x[ND_LARGEST_BLOCK];
    double log_weight[ND_LARGEST_BLOCK + 1]; /* with x'x / 2, by the size of the block */
} node;

static size_t count_nodes(const nd_quadrature *r)
{
    size_t count = 1;
    for (size_t s = 0; s < r->blocks->largest; s++)
        count *= r->points;
    return count;
}

/* Also moves the effects there. */
static node visit_node(nd_quadrature *r, size_t number)
{
    node n = {0};
    size_t q = r->mode->joint->effects;
    nd_copy(q, r->mode->at.u, r->u);
    for (size_t s = 0; s < r->blocks->largest; s++, number /= r->points) {
        double x = n.x[s] = r->nodes[number % r->points];
        nd_step(q, r->u, x, r->axes[s], r->u);
        for (size_t size = 1; size <= ND_LARGEST_BLOCK; size++)
            n.log_weight[size] += r->log_weights[number % r->points] + (s < size ? x * x / 2 : 0);
    }
    return n;
}

static bool evaluate(nd_quadrature *r, double *u)
{
    return !nd_must_halt() && nd_run_at(r->mode->joint, r->forward, (nd_pair){r->mode->at.theta, u});
}

/* Of the node that was last evaluated. */
static double log_term(const nd_quadrature *r, const node *n, size_t block)
{
    double term = n->log_weight[r->blocks->size[block]] + r->at_mode[block] - r->forward->output[BY_BLOCK][block];
    return isnan(term) ? -INFINITY : term;
}

static bool adds_up(const nd_quadrature *r)
{
    double whole = *r->forward->output[WHOLE], gap = whole - r->mode->value, size = fabs(whole) + fabs(r->mode->value);
    for (size_t b = 0; b < r->blocks->count; b++) {
        gap -= r->forward->output[BY_BLOCK][b] - r->at_mode[b];
        size += fabs(r->forward->output[BY_BLOCK][b]) + fabs(r->at_mode[b]);
    }
    return !(fabs(gap) > ADDS_UP * size);
}

double nd_quadrature_correction(nd_quadrature *r, size_t points)
{
    const nd_blocks *blocks = r->blocks;
    if (!choose_rule(r, points) || !evaluate(r, r->mode->at.u))
        return NAN;
    nd_copy(blocks->count, r->forward->output[BY_BLOCK], r->at_mode);
    for (size_t s = 0; s < blocks->largest; s++) {
        for (size_t j = 0; j < r->mode->joint->effects; j++)
            r->axes[s][j] = (size_t)blocks->slot[j] == s;
        nd_correlate(&r->mode->precision, r->axes[s]);
    }
    /* No term overflows, since the mode is the highest point unless another lies far above it. */
    nd_fill(blocks->count, 0, r->log_sums);
    for (size_t k = 0; k < count_nodes(r); k++) {
        node n = visit_node(r, k);
        if (!evaluate(r, r->u) || !adds_up(r))
            return NAN;
        for (size_t b = 0; b < blocks->count; b++)
            r->log_sums[b] += exp(log_term(r, &n, b));
    }
    long double correction = 0;
    for (size_t b = 0; b < blocks->count; b++)
        correction -= r->log_sums[b] = log(r->log_sums[b]);
    return (double)correction;
}

static bool add_weighted_slopes(nd_quadrature *r, double *u, nd_pair slopes)
{
    return nd_add_slopes(r->mode->joint, r->backward, (nd_pair){r->mode->at.theta, u}, r->weights, r->shares, slopes);
}

/* The nodes move with H. With R = L'⁻¹ and C = Σ x (R'slope)', the weights are -R S R', where S is half the lower
 * triangle of C, mirrored (Murray 2016, on the derivative of a Cholesky factor). */
static void add_weights(const nd_quadrature *r, double (*c)[ND_LARGEST_BLOCK][ND_LARGEST_BLOCK], double *weights)
{
    const nd_pattern *h = r->mode->precision.matrix->plan->pattern;
    size_t side = r->blocks->largest;
    for (size_t s = 0; s < side; s++)
        for (size_t t = 0; t <= s; t++)
            for (size_t j = 0; j < h->rows; j++)
                c[r->blocks->of[j]][s][t] += r->moments[s][j] * r->axes[t][j];
    for (size_t s = 0; s < side; s++)
        for (size_t t = 0; t < side; t++)
            for (size_t i = 0; i < h->rows; i++) {
                double factor = r->axes[s][i] * c[r->blocks->of[i]][s > t ? s : t][s > t ? t : s] / 2;
                for (int32_t k = h->first[i]; k < h->first[i + 1]; k++)
                    weights[k] -= factor * r->axes[t][h->column[k]];
            }
}

void nd_pull_back_quadrature(nd_quadrature *r, nd_pair slopes, double *weights)
{
    nd_joint *joint = r->mode->joint;
    size_t q = joint->effects, count = r->blocks->count;
    if (!r->backward) {
        r->weights = nd_input(&joint->graph, ND_WITH_DIRECTION, count, 1);
        r->backward = nd_compile_slopes(joint, (nd_seed){r->values, r->weights});
    }
    nd_fill(count, -1, r->shares);
    bool is_going = add_weighted_slopes(r, r->mode->at.u, slopes);
    for (size_t s = 0; s < r->blocks->largest; s++)
        nd_fill(q, 0, r->moments[s]);
    for (size_t k = 0; is_going && k < count_nodes(r); k++) {
        node n = visit_node(r, k);
        is_going = evaluate(r, r->u);
        for (size_t b = 0; is_going && b < count; b++)
            r->shares[b] = exp(log_term(r, &n, b) - r->log_sums[b]);
        /* Outside the support, even slopes with no share could be NaN. */
        for (size_t j = 0; j < q; j++)
            r->u[j] = r->shares[r->blocks->of[j]] > 0 ? r->u[j] : r->mode->at.u[j];
        is_going = is_going && add_weighted_slopes(r, r->u, slopes);
        for (size_t s = 0; is_going && s < r->blocks->largest; s++)
            nd_step(q, r->moments[s], n.x[s], r->backward->output[1], r->moments[s]);
    }
    nd_scratch scratch = {0};
    double(*c)[ND_LARGEST_BLOCK][ND_LARGEST_BLOCK] = nd_scratch_take(&scratch, count, sizeof *c);
    if (c)
        add_weights(r, c, weights);
    joint->scratch.failed |= !c;
    nd_scratch_free(&scratch);
}
