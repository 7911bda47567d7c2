#include "ops/loop.h"

#include "base/threads.h"
#include "linalg/vector.h"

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

/* Most instructions map single columns, and a short block of those takes less time than a general call. */
static inline bool map_column(const nd_instruction *step, const nd_kernels *kernels, size_t first_row, size_t rows,
                              double *memory, size_t stride)
{
    if (step->operation.code == ND_NOT_BY_ELEMENT || step->out.view.columns != 1)
        return false;
    const double *in[3] = {NULL};
    unsigned repeated = 0;
    for (int k = 0; k < 3; k++) {
        bool is_given = k < step->operation.operands;
        in[k] = is_given ? first_of(&step->in[k], first_row, memory, stride) : in[0];
        repeated |= (unsigned)(!is_given || step->in[k].access == ND_WHOLE) << k;
    }
    if (repeated != 7)
        kernels->map[step->operation.code](rows, first_of(&step->out, first_row, memory, stride), in, repeated);
    return repeated != 7;
}

/* Chunk 0 sums straight into the results; the others sum aside, and are merged afterwards. */
static void run_block(const loop_run *run, size_t block, double *memory, double *sums, bool first_of_chunk)
{
    const nd_loop *loop = run->loop;
    const nd_kernels *kernels = nd_simd();
    size_t first_row = block * run->block_rows, stride = run->block_rows + PADDING;
    size_t rows = loop->rows - first_row < run->block_rows ? loop->rows - first_row : run->block_rows;
    for (const nd_instruction *step = loop->instructions; step < loop->instructions + loop->count; step++) {
        if (map_column(step, kernels, first_row, rows, memory, stride))
            continue;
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
