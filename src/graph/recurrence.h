/* recurrence.h: a recursion as one node, which holds the functions of its steps.
 *
 * The node's value is every state that a step writes, so it solves S = Φ(S, U), where U are its operands and each state
 * depends only on earlier ones. Only that solve, and one linear solve for each derivative, go step by step:
 *
 *     dS = (I - ∂Φ/∂S)⁻¹ ∂Φ/∂U dU
 *
 * Once S is known, both slopes are ordinary operations on columns that have a row for each step. */
#ifndef ND_RECURRENCE_H
#define ND_RECURRENCE_H

#include "graph/program.h"

/* The slope of a state that a step writes in one that it reads, where that is not always zero. */
typedef struct {
    size_t write, read;
    nd_id slope; /* in the body */
} nd_link;

/* The steps that share a body. Each of their writes, reads and operands is a column with a row for each step. */
typedef struct {
    nd_graph body;  /* of single numbers. Its inputs are the reads, the operands, and then whatever its rules add. */
    nd_id *results; /* of the body: one for each write */
    size_t steps, writes, reads, operands;

    /* Set by nd_finish_recurrence. Each `first` counts from the start of that list for the whole recurrence. */
    size_t first_write, first_read, first_operand, first_link;
    nd_link *links;
    size_t link_count;
    nd_program program;
} nd_step_kind;

/* Some steps of one kind that follow one another. */
typedef struct {
    int32_t kind, first_step, steps;
} nd_step_run;

typedef struct {
    nd_step_kind *kinds;
    size_t kind_count;
    nd_buffer *runs;    /* nd_step_run, in order */
    nd_buffer *sources; /* for each entry of each read, as an int32_t, the state that it is */
    size_t states, operands, links;
} nd_recurrence;

/* A table that holds an nd_recurrence, with that many empty kinds; or NULL. It frees all that is put in it. */
nd_buffer *nd_new_recurrence(size_t kinds);
/* Once its bodies, counts, runs and sources are set: the node of its states. The operands of each kind follow in turn,
 * each a column or a number. */
nd_id nd_finish_recurrence(nd_graph *graph, nd_buffer *table, const nd_id *operands);

/* NULL for any other node. */
const nd_recurrence *nd_recurrence_of(const nd_graph *graph, nd_id id);

/* Replaces nodes of one kind's body by their columns, for the states in node `id`. */
void nd_unfold(nd_graph *graph, nd_id id, size_t kind, nd_id *nodes, size_t count);

/* The columns of one kind within a vector over all states, and within one over all reads. */
static inline size_t nd_write_offset(const nd_step_kind *kind, size_t write)
{
    return kind->first_write + write * kind->steps;
}

static inline size_t nd_read_offset(const nd_step_kind *kind, size_t read)
{
    return kind->first_read + read * kind->steps;
}

#endif
