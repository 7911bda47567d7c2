#include "solve/transform.h"

#include "linalg/dense.h"
#include "linalg/vector.h"

/* Walks the blocks, with each one's first variable `z` and first parameter `at`. */
typedef struct {
    const nd_block *block, *end;
    size_t z, at;
} cursor;

static size_t variables_in(const nd_block *block)
{
    return block->size - (block->domain == ND_SIMPLEX);
}

static cursor first_block(const nd_transform *transform)
{
    return (cursor){transform->blocks, transform->blocks + transform->block_count, 0, 0};
}

static void next_block(cursor *c)
{
    c->z += variables_in(c->block);
    c->at += c->block++->size;
}

#define EACH_BLOCK(c, transform) for (cursor c = first_block(transform); (c).block < (c).end; next_block(&(c)))

bool nd_transform_init(nd_transform *transform, nd_function inner, const nd_block *blocks, size_t count)
{
    *transform = (nd_transform){.inner = inner, .blocks = blocks, .block_count = count, .identity = true};
    size_t largest_joint = 0;
    EACH_BLOCK(c, transform)
    {
        transform->variables += variables_in(c.block);
        transform->parameters += c.block->size;
        transform->identity &= c.block->domain == ND_FREE;
        if (nd_joint_rules(c.block->domain) && c.block->size > largest_joint)
            largest_joint = c.block->size;
    }
    transform->work = nd_scratch_doubles(&transform->scratch, (ND_DOMAIN_WORK + 2) * largest_joint);
    double **vectors[] = {&transform->theta, &transform->gradient, &transform->direction, &transform->product};
    for (size_t k = 0; k < 4; k++)
        *vectors[k] = nd_scratch_doubles(&transform->scratch, transform->identity ? 0 : transform->parameters);
    return !transform->scratch.failed;
}

void nd_transform_free(nd_transform *transform)
{
    for (size_t k = 0; k < 2; k++) {
        nd_pattern_release(transform->patterns[k].inner);
        nd_pattern_release(transform->patterns[k].outer);
    }
    nd_scratch_free(&transform->scratch);
}

static nd_joint_point joint_point(const nd_transform *transform, cursor c, const double *theta)
{
    return (nd_joint_point){c.block->size, theta + c.at, transform->work + 2 * c.block->size};
}

void nd_mark_logarithmic(const nd_transform *transform, bool *flags)
{
    EACH_BLOCK(c, transform)
    {
        const nd_joint_domain *joint = nd_joint_rules(c.block->domain);
        for (size_t i = 0; i < variables_in(c.block); i++)
            flags[c.z + i] = joint ? joint->is_logarithmic(c.block->size, i) : c.block->domain != ND_FREE;
    }
}

void nd_fill_open_domains(const nd_transform *transform, double value, double *z)
{
    EACH_BLOCK(c, transform)
    {
        if (c.block->domain != ND_FREE)
            nd_fill(variables_in(c.block), value, z + c.z);
    }
}

void nd_to_parameters(const nd_transform *transform, const double *z, double *theta)
{
    EACH_BLOCK(c, transform)
    {
        nd_domain domain = c.block->domain;
        const nd_joint_domain *joint = nd_joint_rules(domain);
        if (joint)
            joint->to_parameters(c.block->size, z + c.z, theta + c.at);
        for (size_t i = 0; !joint && i < c.block->size; i++) {
            double v = z[c.z + i];
            theta[c.at + i] = domain == ND_FREE       ? v
                              : domain == ND_POSITIVE ? nd_clamp(exp(v), ND_LEAST, ND_GREATEST)
                                                      : nd_clamp(nd_sigmoid(v), ND_LEAST, ND_BELOW_ONE);
        }
    }
}

void nd_to_variables(const nd_transform *transform, const double *theta, double *z)
{
    EACH_BLOCK(c, transform)
    {
        nd_domain domain = c.block->domain;
        const nd_joint_domain *joint = nd_joint_rules(domain);
        if (joint)
            joint->to_variables(joint_point(transform, c, theta), z + c.z);
        for (size_t i = 0; !joint && i < c.block->size; i++) {
            double v = theta[c.at + i];
            z[c.z + i] = domain == ND_FREE ? v : domain == ND_POSITIVE ? log(v) : log(v) - log1p(-v);
        }
    }
}

/* dθ/dz outside a joint domain. It is 0 where θ is held off the edge. */
static double slope(nd_domain domain, double theta)
{
    if (domain == ND_FREE)
        return 1;
    if (theta <= ND_LEAST || theta >= (domain == ND_POSITIVE ? ND_GREATEST : ND_BELOW_ONE))
        return 0;
    return domain == ND_POSITIVE ? theta : theta * (1 - theta);
}

static double times(double a, double b)
{
    return a == 0 || b == 0 ? 0 : a * b;
}

void nd_push_forward(const nd_transform *transform, const double *theta, const double *dz, double *dtheta)
{
    EACH_BLOCK(c, transform)
    {
        const nd_joint_domain *joint = nd_joint_rules(c.block->domain);
        if (joint)
            joint->push_forward(joint_point(transform, c, theta), dz + c.z, dtheta + c.at);
        for (size_t i = 0; !joint && i < c.block->size; i++)
            dtheta[c.at + i] = times(slope(c.block->domain, theta[c.at + i]), dz[c.z + i]);
    }
}

/* (∂θ/∂z)' w, for vectors whose entries are `stride` apart. `out` may be `w`. */
static void pull_back(const nd_transform *transform, const double *theta, const double *w, double *out, size_t stride)
{
    EACH_BLOCK(c, transform)
    {
        const nd_joint_domain *joint = nd_joint_rules(c.block->domain);
        const double *v = w + c.at * stride;
        size_t size = c.block->size;
        for (size_t i = 0; joint && i < size; i++)
            transform->work[i] = v[i * stride];
        if (joint)
            joint->pull_back(joint_point(transform, c, theta), transform->work, transform->work + size);
        for (size_t i = 0; i < variables_in(c.block); i++)
            out[(c.z + i) * stride] =
                joint ? transform->work[size + i] : times(slope(c.block->domain, theta[c.at + i]), v[i * stride]);
    }
}

void nd_gradient_in_parameters(const nd_transform *transform, const double *theta, const double *in_z, double *in_theta)
{
    EACH_BLOCK(c, transform)
    {
        const nd_joint_domain *joint = nd_joint_rules(c.block->domain);
        if (joint)
            joint->gradient_in_parameters(joint_point(transform, c, theta), in_z + c.z, in_theta + c.at);
        for (size_t i = 0; !joint && i < c.block->size; i++)
            in_theta[c.at + i] = in_z[c.z + i] / slope(c.block->domain, theta[c.at + i]);
    }
}

void nd_add_bending(const nd_transform *transform, const double *theta, const double *gradient_in_z, double sign,
                    const double *direction, double *product)
{
    EACH_BLOCK(c, transform)
    {
        const double *p = theta + c.at, *g = gradient_in_z + c.z, *v = direction + c.z;
        nd_domain domain = c.block->domain;
        const nd_joint_domain *joint = nd_joint_rules(domain);
        if (joint)
            joint->bending(joint_point(transform, c, theta), g, v, transform->work);
        for (size_t i = 0; domain != ND_FREE && i < variables_in(c.block); i++)
            product[c.z + i] +=
                sign * (joint ? transform->work[i] : g[i] * v[i] * (domain == ND_POSITIVE ? 1 : 1 - 2 * p[i]));
    }
}

/* `matrix` is the Hessian in θ, and is destroyed. Without the gradient, the transform's own bending is left out. */
static void pull_back_hessian(nd_transform *t, double *matrix, const double *gradient_in_z, double *hessian)
{
    size_t n = t->variables, size = t->parameters;
    for (size_t row = 0; row < size; row++)
        pull_back(t, t->theta, matrix + row, matrix + row, size);
    nd_fill(n, 0, t->direction);
    for (size_t j = 0; j < n; j++) {
        pull_back(t, t->theta, matrix + j * size, hessian + j * n, 1);
        t->direction[j] = 1;
        if (gradient_in_z)
            nd_add_bending(t, t->theta, gradient_in_z, 1, t->direction, hessian + j * n);
        t->direction[j] = 0;
    }
    nd_symmetrize(n, hessian);
}

nd_pattern *nd_transform_pattern(const nd_transform *transform, size_t most)
{
    nd_pattern_builder stretch = nd_pattern_begin(transform->parameters, transform->variables, most);
    EACH_BLOCK(c, transform)
    for (size_t i = 0; i < c.block->size && stretch.pattern; i++) {
        bool alone = !nd_joint_rules(c.block->domain);
        for (size_t j = alone ? i : 0; j < (alone ? i + 1 : variables_in(c.block)); j++)
            nd_pattern_add(&stretch, &(int32_t){(int32_t)(c.z + j)}, 1);
        nd_pattern_end_row(&stretch);
    }
    return nd_pattern_end(&stretch);
}

/* With S = ∂θ/∂z, that of J S; or of S'(H + I) S, whose second term covers the transform's own bending. */
static nd_pattern *pull_back_pattern(const nd_transform *t, nd_structure inner)
{
    size_t most = nd_most_sparse_entries(inner.pattern->rows, t->variables);
    nd_pattern *stretch = nd_transform_pattern(t, most);
    nd_pattern *matrix = inner.of_jacobian ? nd_pattern_share(inner.pattern) : nd_pattern_symmetric(inner.pattern);
    nd_pattern *right = nd_pattern_product(matrix, stretch, most);
    nd_pattern *left = inner.of_jacobian ? NULL : nd_pattern_transpose(stretch, NULL);
    nd_pattern *whole = inner.of_jacobian ? nd_pattern_share(right) : nd_pattern_product(left, right, most);
    nd_pattern *const parts[] = {stretch, matrix, right, left};
    for (size_t k = 0; k < sizeof parts / sizeof(nd_pattern *); k++)
        nd_pattern_release(parts[k]);
    return whole;
}

static void pull_back_structure(nd_transform *t, nd_structure *structure)
{
    struct nd_pulled_pattern *last = &t->patterns[structure->of_jacobian];
    if (structure->pattern != last->inner) {
        nd_pattern_release(last->inner);
        nd_pattern_release(last->outer);
        last->inner = nd_pattern_share(structure->pattern);
        last->outer = structure->pattern ? pull_back_pattern(t, *structure) : NULL;
    }
    structure->pattern = last->outer;
}

static void pull_back_all(nd_transform *t, const nd_request *inner, const nd_request *request)
{
    if (request->structure)
        pull_back_structure(t, request->structure);
    if (inner->gradient)
        pull_back(t, t->theta, t->gradient, t->gradient, 1);
    if (request->gradient)
        nd_copy(t->variables, t->gradient, request->gradient);
    if (request->direction && request->product) {
        pull_back(t, t->theta, t->product, request->product, 1);
        nd_add_bending(t, t->theta, t->gradient, 1, request->direction, request->product);
    }
    if (request->hessian)
        pull_back_hessian(t, inner->hessian, request->gauss_newton ? NULL : t->gradient, request->hessian);
    for (size_t row = 0; request->jacobian && row < t->residuals; row++)
        pull_back(t, t->theta, inner->jacobian + row, request->jacobian + row, t->residuals);
}

static nd_answer evaluate(void *context, const double *z, const nd_request *request)
{
    nd_transform *t = context;
    size_t size = t->parameters;
    nd_scratch scratch = {0};
    nd_request inner = *request;
    nd_to_parameters(t, z, t->theta);
    if (request->gradient || request->hessian || request->product)
        inner.gradient = t->gradient;
    if (request->hessian)
        inner.hessian = nd_scratch_doubles(&scratch, size * size);
    if (request->jacobian && size != t->variables)
        inner.jacobian = nd_scratch_doubles(&scratch, t->residuals * size);
    if (request->direction) {
        nd_push_forward(t, t->theta, request->direction, t->direction);
        inner.direction = t->direction;
        inner.product = request->product ? t->product : NULL;
    }
    if (request->kink_scales) {
        nd_push_forward(t, t->theta, request->kink_scales, t->direction);
        inner.kink_scales = t->direction;
    }
    nd_answer answer = scratch.failed ? ND_NO_DERIVATIVE : t->inner.evaluate(t->inner.context, t->theta, &inner);
    if (answer == ND_ANSWERED)
        pull_back_all(t, &inner, request);
    nd_scratch_free(&scratch);
    return answer;
}

nd_function nd_transformed(nd_transform *transform)
{
    return transform->identity ? transform->inner : (nd_function){evaluate, transform};
}
