#include "graph/program.h"

#include "linalg/vector.h"

static void run_scalars(const nd_scalar_instruction *step, size_t count, double *memory)
{
    for (const nd_scalar_instruction *end = step + count; step < end; step++) {
        double a = memory[step->in[0]], b = memory[step->in[1]], *out = &memory[step->out];
        switch (step->code) {
        case ND_ADD: *out = a + b; break;
        case ND_SUB: *out = a - b; break;
        case ND_MUL: *out = a * b; break;
        case ND_TIMES: *out = isnan(a * b) && (a == 0 || b == 0) ? 0 : a * b; break;
        default: *out = nd_elementwise_table[step->code].value(a, b, memory[step->in[2]]);
        }
    }
}

static bool run_stage(const nd_program *program, const nd_stage *stage)
{
    if (stage->kind == ND_SCALAR_STAGE) {
        run_scalars(program->scalars + stage->first, stage->count, program->memory->data);
        return true;
    }
    const nd_instruction *first = program->instructions + stage->first;
    if (stage->kind == ND_LOOP_STAGE)
        return nd_loop_run(&(nd_loop){first, stage->count, stage->rows, stage->slots});
    for (const nd_instruction *step = first; step < first + stage->count; step++) {
        const nd_view in[3] = {step->in[0].view, step->in[1].view, step->in[2].view};
        if (!nd_compute(&step->operation, in, &step->out.view))
            return false;
    }
    return true;
}

bool nd_program_run(nd_program *program, nd_section section, const double *input)
{
    if (program->input[section])
        nd_copy(program->inputs, input, program->input[section]);
    size_t first = section == ND_POINT_SECTION ? 0 : program->section_end[ND_POINT_SECTION];
    for (size_t stage = first; stage < program->section_end[section]; stage++)
        if (!run_stage(program, &program->stages[stage]))
            return false;
    return true;
}

void nd_program_free(nd_program *program)
{
    nd_buffer_release(program->memory);
    nd_scratch_free(&program->scratch);
    *program = (nd_program){0};
}
