/* loop.h: runs a list of operations over the same rows, a cache-sized block at a time, on every thread.
 * The rows are cut into chunks by their number alone and sums combine in order, so the number of threads never
 * changes a bit of the result. */
#ifndef ND_LOOP_H
#define ND_LOOP_H

#include "ops/operation.h"

typedef enum {
    ND_WHOLE,   /* `view` as it is */
    ND_BY_ROWS, /* the block's rows of `view` */
    ND_IN_BLOCK /* lives only as long as the block, from column `slot` of the block's memory */
} nd_access;

typedef struct {
    nd_view view;
    nd_access access;
    size_t slot;
} nd_operand;

typedef struct {
    nd_operation operation;
    nd_operand in[3], out;
    double cost; /* for all its rows */
} nd_instruction;

typedef struct {
    const nd_instruction *instructions;
    size_t count, rows;
    size_t slots; /* columns of block memory */
} nd_loop;

/* Arrays with more rows than this are worth a loop. */
enum { ND_BLOCK_ROWS = 512 };

/* False when memory runs out. */
bool nd_loop_run(const nd_loop *loop);

/* One operation on whole arrays, threaded where that pays. */
bool nd_compute(const nd_call *call);

#endif
