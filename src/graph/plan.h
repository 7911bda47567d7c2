/* plan.h: when each node of a program is computed, and where its values are kept. */
#ifndef ND_PLAN_H
#define ND_PLAN_H

#include "graph/program.h"

typedef struct {
    int32_t uses, level;
    int32_t latest;    /* the level by which its readers need it */
    int32_t loop_rows; /* 0 outside loops */
    int32_t slot;
    size_t read_in; /* the last stage that has read it, counted from 1 */
    bool stored, in_place;
    double *values;
} nd_placement;

typedef struct {
    const nd_graph *graph;
    const nd_id *outputs;
    size_t output_count;
    nd_id last;
    nd_placement *of; /* by node */
    nd_id *order;     /* of the nodes that need an instruction */
    size_t ordered;
    nd_scratch scratch;
} nd_plan;

/* schedule.c: all but the slots and the values, from the graph and its outputs. False when memory runs out. */
bool nd_schedule(nd_plan *plan);
/* Whether node `id` can take its operand k block by block. */
bool nd_streams(const nd_plan *plan, nd_id id, int k);
int nd_stage_kind(const nd_plan *plan, nd_id id);
bool nd_begins_stage(const nd_plan *plan, size_t position);

/* memory.c: gives each stored node its values, in the buffer that it returns; NULL when memory runs out. */
nd_buffer *nd_assign_memory(nd_plan *plan);

#endif
