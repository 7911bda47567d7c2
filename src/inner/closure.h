/* closure.h: an inner function, such as an ODE's rates, as a graph of its own.
 * It is traced into the graph around it, on stand-ins for its arguments. What depends on those is then copied out, and
 * the other values that it reads become the operands of the node that holds it. */
#ifndef ND_CLOSURE_H
#define ND_CLOSURE_H

#include "graph/program.h"

/* A stand-in that varies as `like` does. If it leaks out of its function, it is NaN. */
nd_id nd_new_argument(nd_graph *graph, nd_id like, size_t rows);
bool nd_is_argument(const nd_graph *graph, nd_id id);

/* For each node from the first source on, counted from there, whether it depends on a source. The caller frees it. */
bool *nd_find_dependents(nd_graph *graph, const nd_id *sources, size_t count);

typedef struct {
    const nd_id *arguments; /* rising */
    size_t argument_count;
    const nd_id *results;
    size_t result_count;
    /* 0 leaves the operands as they are. Otherwise each one that varies is a single number, or a column of this many
     * rows that is read row by row; and with 1, they are as few as may be. */
    size_t rows;
} nd_traced;

/* The body's inputs are the arguments, which change fastest, and then the operands, with those that vary first. */
typedef struct {
    nd_graph body;
    size_t arguments, operands, variables;
    nd_id *results;
} nd_closure;

/* Returns the operands after `leading` free places, for the caller to free; NULL when the graph has failed. */
nd_id *nd_close(nd_graph *graph, nd_traced traced, size_t leading, nd_closure *closure);
void nd_closure_free(nd_closure *closure);

static inline nd_id nd_variable_of(const nd_closure *closure, size_t k)
{
    return closure->body.inputs[closure->arguments + k];
}

/* Gives a program of the body these operands. */
void nd_feed(const nd_closure *closure, nd_program *program, const nd_view *operands);

/* The arguments with which to inline the body of node `id`, for the caller to free. Only the operands are set. */
nd_id *nd_arguments_at(nd_graph *graph, nd_id id, const nd_closure *closure);

/* The rule of sparsity for a column whose rows read their own rows of equally long columns, and all of the rest. */
void nd_link_rows(nd_links *links);

/* A table for the node, holding a zeroed object that `finish` will clear; NULL when the graph has failed. */
nd_buffer *nd_new_holder(nd_graph *graph, size_t size, void (*finish)(void *object));

#endif
