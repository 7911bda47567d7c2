/* tracing.h: from the values of a traced inner function to the node that holds it. */
#ifndef ND_TRACING_H
#define ND_TRACING_H

#include "bind/value.h"
#include "inner/closure.h"

/* That of the active recording, which there must be. */
nd_graph *nd_active_graph(lua_State *L);
/* What core.argument gave. */
nd_id nd_check_argument(lua_State *L, int index);
/* The node of a number or a vector, as a column of these rows. */
nd_id nd_check_column(lua_State *L, int index, size_t rows);
/* Pushes the plain value at `index` as that of a node. ND_NONE is an error. */
int nd_push_solved(lua_State *L, int index, nd_id node);

/* In a plain solve, the operands of a closure are constants; but those that have met no argument are still nodes. */
typedef struct {
    nd_view *views;
    nd_program program;
} nd_plain_operands;

/* False when memory runs out. Free both in any case. */
bool nd_close_plainly(nd_graph *graph, nd_traced traced, nd_closure *closure, nd_plain_operands *operands);
void nd_plain_operands_free(nd_plain_operands *operands);

#endif
