#include "graph/program.h"

#include "linalg/vector.h"
#include "ops/prune.h"

static bool run_loop(const nd_program *program, const nd_stage *stage)
{
    nd_loop loop = {program->instructions + stage->first, stage->count, stage->rows, stage->slots};
    if (program->stale != ND_WITH_DIRECTION)
        return nd_loop_run(&loop);
    nd_scratch scratch = {0};
    nd_instruction *kept = nd_scratch_take(&scratch, loop.count, sizeof *kept);
    bool *slots = nd_scratch_take(&scratch, loop.slots, sizeof *slots);
    bool done = !scratch.failed && nd_loop_run(&(nd_loop){kept, nd_prune(&loop, slots, kept), loop.rows, loop.slots});
    nd_scratch_free(&scratch);
    return done;
}

static bool run_stage(const nd_program *program, const nd_stage *stage)
{
    if (stage->kind == ND_LOOP_STAGE)
        return run_loop(program, stage);
    if (stage->kind == ND_SCALAR_STAGE) {
        nd_run_scalars(program->scalars + stage->first, stage->count, program->memory->data);
        return true;
    }
    const nd_whole_instruction *step = program->calls + stage->first;
    for (const nd_whole_instruction *end = step + stage->count; step < end; step++)
        if (step->map.kernel)
            step->map.kernel(step->call.out.rows, step->call.out.values, step->in, step->map.repeated);
        else if (!nd_operate(&step->call))
            return false;
    return true;
}

void nd_program_set(nd_program *program, size_t input, const double *values)
{
    const nd_program_input *to = input < program->input_count ? &program->inputs[input] : NULL;
    if (!to || !to->values || memcmp(to->values, values, to->size * sizeof *values) == 0)
        return;
    nd_copy(to->size, values, to->values);
    program->stale = to->pace < program->stale ? to->pace : program->stale;
}

bool nd_program_run(nd_program *program, nd_pace pace)
{
    for (; program->stale <= pace; program->stale++) {
        size_t first = program->stale == 0 ? 0 : program->section_end[program->stale - 1];
        for (size_t stage = first; stage < program->section_end[program->stale]; stage++)
            if (!run_stage(program, &program->stages[stage]))
                return false;
    }
    return true;
}

void nd_program_free(nd_program *program)
{
    nd_buffer_release(program->memory);
    nd_scratch_free(&program->scratch);
    *program = (nd_program){0};
}
