#include "ops/loop.h"

#include "base/threads.h"
#include "linalg/sparse.h"
#include "linalg/vector.h"

enum {
    MOST_CHUNKS = 64,
    CHUNK_COST = 20000,          /* the least work worth handing to a thread */
    MOST_PARTIAL_SUMS = 1 << 23, /* doubles that all chunks together may hold */
    BLOCK_DOUBLES = 1 << 15,     /* block memory should stay in the second-level cache */
    PADDING = 8                  /* keeps columns off each other's cache sets, and threads off each other's lines */
};

typedef struct {
    const nd_loop *loop;
    size_t block_rows, blocks, chunks;
    size_t thread_doubles, chunk_doubles;
    double *block_memory, *partial_sums;
} loop_run;

static size_t size_of(const nd_operand *operand)
{
    return operand->view.rows * operand->view.columns;
}

double nd_row_cost(const nd_instruction *instruction, size_t rows)
{
    double in = (double)instruction->in[0].view.columns, out = (double)instruction->out.view.columns;
    switch (instruction->operation.code) {
    case ND_PRODUCT:
    case ND_CROSS_PRODUCT: return 1 + in * out / 2;
    case ND_SUM_ACROSS:
    case ND_MAX_ACROSS: return in;
    case ND_SPARSE_PRODUCT:
    case ND_SPARSE_CROSS_PRODUCT: {
        const nd_sparse *sparse = instruction->operation.table->data;
        return out * (1 + 6 * (double)sparse->first[sparse->rows] / (double)(rows + 1));
    }
    default: return out * (instruction->operation.code <= ND_SQUARE ? 1 : 6);
    }
}

static nd_view resolve(const nd_operand *operand, size_t first_row, size_t rows, double *memory, size_t stride)
{
    nd_view view = operand->view;
    if (operand->access == ND_BY_ROWS)
        return (nd_view){view.values + first_row, rows, view.columns, view.stride};
    if (operand->access == ND_IN_BLOCK)
        return (nd_view){memory + operand->slot * stride, rows, view.columns, stride};
    return view;
}

/* Chunk 0 sums straight into the results; the others sum aside, and are merged afterwards. */
static void run_block(const loop_run *run, size_t block, double *memory, double *sums, bool first_of_chunk)
{
    const nd_loop *loop = run->loop;
    size_t first_row = block * run->block_rows, stride = run->block_rows + PADDING;
    size_t rows = loop->rows - first_row < run->block_rows ? loop->rows - first_row : run->block_rows;
    for (const nd_instruction *step = loop->instructions; step < loop->instructions + loop->count; step++) {
        nd_view in[3], out = resolve(&step->out, first_row, rows, memory, stride);
        for (int k = 0; k < 3; k++)
            in[k] = resolve(&step->in[k], first_row, rows, memory, stride);
        if (nd_is_reduction(step->operation.code)) {
            if (sums) {
                out.values = sums;
                sums += size_of(&step->out);
            }
            if (first_of_chunk)
                nd_reduction_start(step->operation.code, size_of(&step->out), out.values);
        }
        nd_operate(&step->operation, first_row, in, &out);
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
            if (nd_is_reduction(step->operation.code)) {
                nd_reduction_merge(step->operation.code, size_of(&step->out), sums, step->out.view.values);
                sums += size_of(&step->out);
            }
    }
}

static loop_run plan(const nd_loop *loop)
{
    loop_run run = {.loop = loop, .block_rows = ND_BLOCK_ROWS, .chunk_doubles = PADDING};
    double cost = 0;
    for (const nd_instruction *step = loop->instructions; step < loop->instructions + loop->count; step++) {
        cost += nd_row_cost(step, loop->rows) * (double)loop->rows;
        run.chunk_doubles += nd_is_reduction(step->operation.code) ? size_of(&step->out) : 0;
    }
    while (run.block_rows > 64 && run.block_rows * loop->slots > BLOCK_DOUBLES)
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
    nd_buffer *memory = nd_buffer_new((block_doubles + (run.chunks - 1) * run.chunk_doubles) * sizeof(double));
    if (!memory)
        return false;
    run.block_memory = memory->data;
    run.partial_sums = run.block_memory + block_doubles;
    nd_parallel_for(run.chunks, run_chunk, &run);
    merge_chunks(&run);
    nd_buffer_release(memory);
    return true;
}

bool nd_compute(const nd_operation *operation, const nd_view in[3], const nd_view *out)
{
    bool reduces = nd_is_reduction(operation->code);
    size_t rows = reduces ? in[0].rows : out->rows;
    if (rows <= ND_BLOCK_ROWS || !nd_works_by_rows(operation->code)) {
        if (reduces)
            nd_reduction_start(operation->code, out->rows * out->columns, out->values);
        nd_operate(operation, 0, in, out);
        return true;
    }
    nd_instruction only = {.operation = *operation, .out = {.view = *out, .access = reduces ? ND_WHOLE : ND_BY_ROWS}};
    for (int k = 0; k < nd_operand_count(operation->code); k++) {
        only.in[k].view = in[k];
        only.in[k].access = nd_reads_rows(operation->code, k) && in[k].rows == rows ? ND_BY_ROWS : ND_WHOLE;
    }
    return nd_loop_run(&(nd_loop){.instructions = &only, .count = 1, .rows = rows});
}
