#include "solve/linear_cg.h"

#include "linalg/vector.h"

/* A curvature below this has no inverse; and one counts as at most this many times its estimate, which may be unlucky.
 */
static const double LEAST_CURVATURE = 1e-290, UNDERESTIMATE = 100;

void nd_cg_init(nd_cg *cg, nd_scratch *scratch, size_t n)
{
    *cg = (nd_cg){.n = n,
                  .x = nd_scratch_doubles(scratch, n),
                  .residual = nd_scratch_doubles(scratch, n),
                  .direction = nd_scratch_doubles(scratch, n),
                  .product = nd_scratch_doubles(scratch, n)};
}

void nd_cg_start(nd_cg *cg)
{
    nd_fill(cg->n, 0, cg->x);
    nd_fill(cg->n, 0, cg->direction);
    cg->rho = INFINITY;
}

void nd_cg_turn(nd_cg *cg)
{
    double rho = nd_dot(cg->n, cg->residual, cg->product);
    nd_step(cg->n, cg->product, rho / cg->rho, cg->direction, cg->direction);
    cg->rho = rho;
}

double nd_cg_step_length(const nd_cg *cg)
{
    return cg->rho / nd_dot(cg->n, cg->direction, cg->product);
}

void nd_cg_advance(nd_cg *cg, double length)
{
    nd_step(cg->n, cg->x, length, cg->direction, cg->x);
    nd_step(cg->n, cg->residual, -length, cg->product, cg->residual);
}

/* The sizes come from two directions of random signs. They are rough, and coupled rows mislead, so a variable is
 * rescaled only as far as it stands out. */
double nd_precondition(const nd_evaluator *f, const nd_point *point, const bool *free, double *weight,
                       double *direction, double *product)
{
    size_t n = f->problem->n;
    double *size = weight, mean = 0;
    nd_fill(n, 0, size);
    for (uint64_t seed = 4; seed < 6; seed++) {
        for (size_t i = 0; i < n; i++)
            direction[i] = !free || free[i] ? nd_probe_entry(seed, i) : 0;
        nd_hessian_product(f, point, direction, product);
        for (size_t i = 0; i < n; i++)
            size[i] = nd_max(size[i], fabs(product[i]));
    }
    for (size_t i = 0; i < n; i++)
        mean += size[i] / (double)n;
    for (size_t i = 0; i < n; i++)
        weight[i] = (free && !free[i]) || size[i] < LEAST_CURVATURE
                        ? 0
                        : 1 / nd_clamp(mean, size[i] / 2, UNDERESTIMATE * size[i]);
    return 1 / mean;
}
