/* Lays out the values of a program. */
#include <string.h>

#include "graph/plan.h"

static bool owns_memory(const nd_plan *plan, nd_id id)
{
    const nd_operation *operation = &plan->graph->nodes[id].operation;
    return plan->of[id].uses > 0 && plan->of[id].stored && !plan->of[id].in_place && operation->op != &nd_slice_op &&
           !(operation->op == &nd_constant_op && operation->table);
}

/* Long columns begin on a cache line, so that no vector of them straddles two. */
static size_t start_of(const nd_plan *plan, nd_id id, size_t used)
{
    enum { LINE = 8 };
    return nd_size_of(plan->graph, id) > ND_BLOCK_ROWS ? (used + LINE - 1) / LINE * LINE : used;
}

nd_buffer *nd_assign_memory(nd_plan *plan)
{
    size_t size = 1;
    for (nd_id id = 0; id <= plan->last; id++)
        size = owns_memory(plan, id) ? start_of(plan, id, size) + nd_size_of(plan->graph, id) : size;
    nd_buffer *memory = size <= ND_MAX_ENTRIES ? nd_buffer_new(size * sizeof(double)) : NULL;
    if (!memory)
        return NULL;
    double *first = memory->data;
    size_t used = 1;
    *first = 0; /* what scalar instructions read for the operands that they lack */
    for (nd_id id = 0; id <= plan->last; id++) {
        const nd_node *node = &plan->graph->nodes[id];
        nd_placement *place = &plan->of[id];
        if (owns_memory(plan, id)) {
            used = start_of(plan, id, used);
            place->values = first + used;
            used += nd_size_of(plan->graph, id);
            if (nd_is_number(plan->graph, id))
                *place->values = node->number;
            else if (node->operation.op == &nd_input_op)
                memset(place->values, 0, nd_size_of(plan->graph, id) * sizeof(double));
        } else if (place->uses > 0 && place->stored) {
            place->values = node->operation.op == &nd_constant_op
                                ? node->operation.table->data
                                : plan->of[node->in[0]].values + (place->in_place ? 0 : node->operation.offset);
        }
    }
    return memory;
}
