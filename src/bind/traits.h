/* traits.h: what an array's history says of its meaning, where its numbers cannot. Traits never change a result:
 * they only settle, or refuse, an expression that could be read in two ways. */
#ifndef ND_TRAITS_H
#define ND_TRAITS_H

#include "ops/ops.h"

/* The identity of a matrix's rows, or of its columns, which results inherit; 0 where it is not known.
 * It tells which side of a square matrix a vector of sums, or a row, belongs to. */
typedef uint64_t nd_axis;

/* Each is weaker than the next. A mask that is 1 throughout would otherwise pass for a list of indices. */
typedef enum { ND_NO_MASK, ND_SUM_OF_MASKS, ND_MASK } nd_masking;

typedef struct {
    nd_axis down, across; /* a vector has only the first */
    nd_masking masking;
    bool is_turned_column; /* one row, made by transposing a column */
} nd_traits;

/* Those of a matrix that is related to no other. */
nd_traits nd_new_matrix_traits(void);
/* Gives a matrix these axes. One that is unknown becomes new, and so do both if they are the same. */
void nd_set_axes(nd_traits *matrix, nd_axis down, nd_axis across);
/* Matrices whose columns have the same names share an axis: extend 0 by each name in turn. */
nd_axis nd_named_axis(nd_axis so_far, const char *name);
/* The axes of an operation by element on `count` matrices; an axis that an operand repeats along must be 0. */
void nd_merge_axes(nd_traits *result, int count, const nd_traits operands[]);

/* The masking of an elementwise operation's result. The numbers 0 and 1 count as masks. */
nd_masking nd_masking_of_map(int code, const nd_masking operands[3], bool adds_a_number);
/* And that of any other operation, from that of its first operand. */
nd_masking nd_masking_of_operation(const nd_op *op, nd_masking operand);

#endif
