#include "inner/jets.h"

#include <stdlib.h>

#include "graph/derive.h"
#include "linalg/vector.h"

/* Slopes need fewer digits than values, and curvatures fewer still; but never under so many. */
static const double LOOSER_BY_ORDER = 100, LOOSEST = 1e-4;

double nd_tolerance_of_order(double tolerance, int order)
{
    return nd_max(tolerance, nd_min(tolerance * pow(LOOSER_BY_ORDER, order), LOOSEST));
}

size_t nd_count_of_order(size_t variables, int order)
{
    size_t count = 1;
    for (size_t k = 0; k < (size_t)order; k++)
        count = count * (variables + k) / (k + 1);
    return count;
}

size_t nd_count_below(size_t variables, int order)
{
    return order > 0 ? nd_count_of_order(variables + 1, order - 1) : 0;
}

/* Colexicographic: before it come all those in fewer variables. */
size_t nd_rank_of(nd_multi_index index)
{
    size_t rank = 0;
    for (int k = 0; k < index.order; k++)
        rank += nd_count_of_order(index.of[k], k + 1);
    return rank;
}

nd_multi_index nd_raised(nd_multi_index index, size_t variable)
{
    int k = index.order++;
    for (; k > 0 && index.of[k - 1] > variable; k--)
        index.of[k] = index.of[k - 1];
    index.of[k] = variable;
    return index;
}

void nd_advance_index(nd_multi_index *index)
{
    int k = 0;
    for (; k + 1 < index->order && index->of[k] == index->of[k + 1]; k++)
        index->of[k] = 0;
    index->of[k]++;
}

/* Along one variable, each derivative of a moving input below this order moves by the next. */
static size_t list_seeds(const nd_jet_space *space, size_t variable, int below, nd_seed *seeds)
{
    size_t count = 0, n = space->variable_count;
    if (space->variables[variable] != ND_NONE)
        seeds[count++] = (nd_seed){space->variables[variable], ND_ONE};
    for (int order = 0; order < below; order++) {
        nd_multi_index index = {.order = order};
        for (size_t at = nd_count_below(n, order); at < nd_count_below(n, order + 1); at++, nd_advance_index(&index))
            for (size_t m = 0; m < space->moving_count; m++) {
                size_t next = nd_count_below(n, order + 1) + nd_rank_of(nd_raised(index, variable));
                seeds[count++] = (nd_seed){space->moving[m][at], space->moving[m][next]};
            }
    }
    return count;
}

void nd_prolong(nd_graph *graph, const nd_jet_space *space, nd_id *jet)
{
    size_t n = space->variable_count;
    nd_seed *seeds = nd_graph_allocate(graph, 1 + space->moving_count * nd_count_below(n, space->order), sizeof *seeds);
    for (int order = 1; seeds && order <= space->order; order++)
        for (size_t last = 0; last < n; last++) {
            size_t count = nd_count_of_order(last + 1, order - 1);
            nd_id *children = jet + nd_count_below(n, order) + nd_count_of_order(last, order);
            memcpy(children, jet + nd_count_below(n, order - 1), count * sizeof *jet);
            nd_sweep_forward(graph, seeds, list_seeds(space, last, order, seeds), children, count);
        }
    free(seeds);
}
