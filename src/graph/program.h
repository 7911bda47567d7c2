/* program.h: some nodes of a graph, compiled to scalar instructions and block loops.
 * A program has two sections, so that many directions at one point repeat only the work that they change.
 * It reads the graph's constants, and so must not outlive it. */
#ifndef ND_PROGRAM_H
#define ND_PROGRAM_H

#include "base/scratch.h"
#include "ops/graph.h"
#include "ops/loop.h"

enum { ND_MOST_OUTPUTS = 5 };
typedef enum { ND_POINT_SECTION, ND_DIRECTION_SECTION } nd_section;

/* The operands and the result are offsets into the program's memory. */
typedef struct {
    int32_t code, out, in[3];
} nd_scalar_instruction;

typedef struct {
    enum { ND_SCALAR_STAGE, ND_WHOLE_STAGE, ND_LOOP_STAGE } kind;
    size_t first, count; /* of the scalar instructions, or of the others */
    size_t rows, slots;  /* of a loop */
} nd_stage;

typedef struct {
    nd_scratch scratch;
    nd_buffer *memory;
    size_t inputs;
    double *input[2]; /* by section; NULL where the input is not used */
    const double *output[ND_MOST_OUTPUTS];
    nd_scalar_instruction *scalars;
    nd_instruction *instructions;
    nd_stage *stages;
    size_t section_end[2];
    double cost[2]; /* by section, in the units of nd_row_cost */
} nd_program;

/* Both are false when memory runs out. */
bool nd_program_compile(nd_program *program, const nd_graph *graph, const nd_id *outputs, size_t count);
bool nd_program_run(nd_program *program, nd_section section, const double *input);
void nd_program_free(nd_program *program);

#endif
