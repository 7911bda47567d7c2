#include "solve/linear_cg.h"

#include "linalg/vector.h"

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
