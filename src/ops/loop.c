#include "ops/loop.h"

#include "base/threads.h"
#include "linalg/vector.h"
#include "ops/map.h"

enum {
    MOST_CHUNKS = 64,
    LEAST_BLOCK_ROWS = 64,       /* below this, calls cost more than their arithmetic */
    CHUNK_COST = 20000,          /* the least work worth handing to a thread */
    MOST_PARTIAL_SUMS = 1 << 23, /* doubles that all chunks together may hold */
    BLOCK_DOUBLES = 1 << 15,     /* block memory should stay in the second-level cache */
    PADDING = 8                  /* keeps columns off each other's cache sets, and threads off each other's lines */
};

typedef struct {
    const nd_loop *loop;
    nd_column_map
        *maps; /* by instruction: most map single columns, and a short block of those is quicker than a call */
    size_t block_rows, blocks, chunks;
    size_t thread_doubles, chunk_doubles;
    double *block_memory, *partial_sums;
} loop_run;

static inline double *first_of(const nd_operand *operand, size_t first_row, double *memory, size_t stride)
{
    if (operand->access == ND_IN_BLOCK)
        return memory + operand->slot * stride;
    return operand->view.values + (operand->access == ND_BY_ROWS ? first_row : 0);
}

static nd_view resolve(const nd_operand *operand, size_t first_row, size_t rows, double *memory, size_t stride)
{
    nd_view view = operand->view;
    return (nd_view){first_of(operand, first_row, memory, stride), operand->access == ND_WHOLE ? view.rows : rows,
                     view.columns, operand->access == ND_IN_BLOCK ? stride : view.stride};
}

/* Chunk 0 sums straight into the results; the others sum aside, and are merged afterwards. */
static void run_block(const loop_run *run, size_t block, double *memory, double *sums, bool first_of_chunk)
{
    const nd_loop *loop = run->loop;
    size_t first_row = block * run->block_rows, stride = run->block_rows + PADDING;
    size_t rows = loop->rows - first_row < run->block_rows ? loop->rows - first_row : run->block_rows;
    for (const nd_instruction *step = loop->instructions; step < loop->instructions + loop->count; step++) {
        nd_column_map map = run->maps[step - loop->instructions];
        if (map.kernel) {
            const double *columns[3];
            for (int k = 0; k < 3; k++)
                columns[k] = first_of(&step->in[k < step->operation.operands ? k : 0], first_row, memory, stride);
            map.kernel(rows, first_of(&step->out, first_row, memory, stride), columns, map.repeated);
            continue;
        }
        nd_view in[3], out = resolve(&step->out, first_row, rows, memory, stride);
        for (int k = 0; k < 3; k++)
            in[k] = resolve(&step->in[k], first_row, rows, memory, stride);
        if (nd_folds_rows(&step->operation)) {
            if (sums) {
                out.values = sums;
                sums += nd_view_size(&step->out.view);
            }
            if (first_of_chunk)
                nd_start_fold(step->operation.op->fold, nd_view_size(&step->out.view), out.values);
        }
        step->operation.op->evaluate(&(nd_call){&step->operation, in, out, first_row});
    }
}

static void run_chunk(void *context, size_t chunk, int thread)
{
    const loop_run *run = context;
    double *memory = run->block_memory + (size_t)thread * run->thread_doubles;
    double *sums = chunk > 0 ? run->partial_sums + (chunk - 1) * run->chunk_doubles : NULL;
    size_t first = chunk * run->blocks / run->chunks, end = (chunk + 1) * run->blocks / run->chunks;
    for (size_t block = first; block < end; block++)
        run_block(run, block, memory, sums, block == first);
}

static void merge_chunks(const loop_run *run)
{
    const nd_loop *loop = run->loop;
    for (size_t chunk = 1; chunk < run->chunks; chunk++) {
        const double *sums = run->partial_sums + (chunk - 1) * run->chunk_doubles;
        for (const nd_instruction *step = loop->instructions; step < loop->instructions + loop->count; step++)
            if (nd_folds_rows(&step->operation)) {
                nd_fold(step->operation.op->fold, nd_view_size(&step->out.view), sums, step->out.view.values);
                sums += nd_view_size(&step->out.view);
            }
    }
}

static loop_run plan(const nd_loop *loop)
{
    loop_run run = {.loop = loop, .block_rows = ND_BLOCK_ROWS, .chunk_doubles = PADDING};
    double cost = 0;
    for (const nd_instruction *step = loop->instructions; step < loop->instructions + loop->count; step++) {
        cost += step->cost;
        run.chunk_doubles += nd_folds_rows(&step->operation) ? nd_view_size(&step->out.view) : 0;
    }
    while (run.block_rows > LEAST_BLOCK_ROWS && run.block_rows * loop->slots > BLOCK_DOUBLES)
        run.block_rows /= 2;
    run.thread_doubles = loop->slots * (run.block_rows + PADDING);
    run.blocks = (loop->rows + run.block_rows - 1) / run.block_rows;

    double affordable = nd_min(cost / (CHUNK_COST + 64.0 * (double)run.chunk_doubles),
                               1 + (double)MOST_PARTIAL_SUMS / (double)run.chunk_doubles);
    run.chunks = 1;
    while (2 * run.chunks <= MOST_CHUNKS && 2 * run.chunks <= run.blocks && 2 * (double)run.chunks <= affordable)
        run.chunks *= 2;
    return run;
}

bool nd_loop_run(const nd_loop *loop)
{
    loop_run run = plan(loop);
    size_t block_doubles = run.thread_doubles * (run.chunks > 1 ? (size_t)nd_thread_count() : 1);
    size_t doubles = block_doubles + (run.chunks - 1) * run.chunk_doubles;
    nd_buffer *memory = nd_buffer_new(doubles * sizeof(double) + loop->count * sizeof *run.maps);
    if (!memory)
        return false;
    run.block_memory = memory->data;
    run.partial_sums = run.block_memory + block_doubles;
    run.maps = (nd_column_map *)(run.block_memory + doubles);
    for (size_t k = 0; k < loop->count; k++) {
        const nd_instruction *step = &loop->instructions[k];
        const nd_view in[3] = {step->in[0].view, step->in[1].view, step->in[2].view};
        run.maps[k] = nd_column_map_of(&(nd_call){&step->operation, in, step->out.view, 0});
    }
    nd_parallel_for(run.chunks, run_chunk, &run);
    merge_chunks(&run);
    nd_buffer_release(memory);
    return true;
}

bool nd_compute(const nd_call *call)
{
    const nd_operation *operation = call->operation;
    bool folds = nd_folds_rows(operation);
    size_t rows = folds ? call->in[0].rows : call->out.rows;
    if (rows <= ND_BLOCK_ROWS || operation->op->order == ND_ALL_AT_ONCE)
        return nd_operate(call);
    nd_instruction only = {
        .operation = *operation,
        .out = {.view = call->out, .access = folds ? ND_WHOLE : ND_BY_ROWS},
        .cost = nd_cost_of(call),
    };
    for (int k = 0; k < nd_operands_in(operation); k++) {
        only.in[k].view = call->in[k];
        only.in[k].access = nd_reads_rows(operation, k) && call->in[k].rows == rows ? ND_BY_ROWS : ND_WHOLE;
    }
    return nd_loop_run(&(nd_loop){.instructions = &only, .count = 1, .rows = rows});
}
