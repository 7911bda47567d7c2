/* program.h: some nodes of a graph, compiled to scalar instructions and block loops.
 * A program has a section for each pace, and runs again only those whose inputs have changed. So many directions at
 * one point repeat only the work that they change. It reads the graph's constants, and so must not outlive it. */
#ifndef ND_PROGRAM_H
#define ND_PROGRAM_H

#include "graph/scalars.h"
#include "ops/loop.h"
#include "ops/map.h"
#include "ops/ops.h"

/* An operation on whole operands. On a short column, finding the kernel would take longer than running it. */
typedef struct {
    nd_call call;
    nd_column_map map;
    const double *in[3]; /* for its kernel */
} nd_whole_instruction;

typedef struct {
    enum { ND_SCALAR_STAGE, ND_WHOLE_STAGE, ND_LOOP_STAGE } kind;
    size_t first, count; /* in the program's list of that kind */
    size_t rows, slots;  /* of a loop */
} nd_stage;

typedef struct {
    double *values; /* NULL where the outputs do not need it */
    size_t size;
    nd_pace pace;
} nd_program_input;

typedef struct {
    nd_scratch scratch;
    nd_buffer *memory; /* NULL until it is compiled */
    nd_program_input *inputs;
    size_t input_count;
    const double **output;
    nd_scalar_instruction *scalars;
    size_t scalar_count;
    nd_whole_instruction *calls;
    nd_instruction *instructions;
    nd_stage *stages;
    size_t section_end[ND_PACES];
    double cost[ND_PACES]; /* in the units of nd_cost_of */
    nd_pace stale;         /* the first section that must run again */
} nd_program;

/* False when memory runs out. */
bool nd_program_compile(nd_program *program, const nd_graph *graph, const nd_id *outputs, size_t count);
void nd_program_free(nd_program *program);

/* Copies in the values of the graph's input with this place. Inputs start as zeros. */
void nd_program_set(nd_program *program, size_t input, const double *values);
/* Brings up to date the outputs that change at this pace or a slower one. False when memory runs out. */
bool nd_program_run(nd_program *program, nd_pace pace);

#endif
