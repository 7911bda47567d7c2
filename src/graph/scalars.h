/* scalars.h: instructions on single numbers, and their interpreter. */
#ifndef ND_SCALARS_H
#define ND_SCALARS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The operands and the result are offsets into a memory. */
typedef struct {
    uint16_t form; /* what the interpreter jumps to */
    uint16_t code; /* the row of elementwise.h */
    int32_t out, in[3];
} nd_scalar_instruction;

nd_scalar_instruction nd_scalar_instruction_of(int code, int32_t out, const int32_t in[3]);

/* Choosing an instruction takes longer than its arithmetic. This makes `outer` compute its operand k itself, as `inner`
 * does and to the same bits, but without storing it. False, with nothing changed, where there is no such form. */
bool nd_absorb_scalar(nd_scalar_instruction *outer, int k, const nd_scalar_instruction *inner);

/* The last change to a list, which from then on must be run from its first instruction. Each takes the result of the
 * one before from a register, and so does not wait for it to pass through memory. */
void nd_chain_scalars(nd_scalar_instruction *steps, size_t count);

void nd_run_scalars(const nd_scalar_instruction *step, size_t count, double *memory);

#endif
