#include "solve/problem.h"

nd_point nd_new_point(nd_scratch *scratch, size_t n)
{
    return (nd_point){.x = nd_scratch_doubles(scratch, n), .gradient = nd_scratch_doubles(scratch, n), .value = NAN};
}

void nd_copy_point(size_t n, const nd_point *from, nd_point *to)
{
    nd_copy(n, from->x, to->x);
    nd_copy(n, from->gradient, to->gradient);
    to->value = from->value;
    to->differenced = from->differenced;
}

void nd_clip(const nd_problem *problem, double *x)
{
    for (size_t i = 0; problem->lower && i < problem->n; i++)
        x[i] = nd_clamp(x[i], problem->lower[i], problem->upper[i]);
}

double nd_longest_step(const nd_problem *problem, const double *x, const double *direction)
{
    double longest = INFINITY;
    for (size_t i = 0; problem->lower && i < problem->n; i++)
        if (direction[i] != 0)
            longest = nd_min(longest, ((direction[i] > 0 ? problem->upper : problem->lower)[i] - x[i]) / direction[i]);
    return longest;
}

double nd_resolutions(const nd_problem *problem, const double *x, const double *step)
{
    double largest = 0;
    for (size_t i = 0; i < problem->n; i++) {
        double scale = nd_scale_of(problem, i, x[i]);
        if (fabs(step[i]) > largest * scale)
            largest = fabs(step[i]) / scale;
    }
    return largest / problem->tolerance;
}
