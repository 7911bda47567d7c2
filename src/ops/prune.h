/* prune.h: along an axis most tangents are zero, and most of a loop's work is then to multiply by them. */
#ifndef ND_PRUNE_H
#define ND_PRUNE_H

#include "ops/loop.h"

/* Writes the instructions that the loop needs while its single numbers have their present values, and returns their
 * count. Sums that are zero are set at once. `slots` is zeroed room for a flag for each slot. */
size_t nd_prune(const nd_loop *loop, bool *slots, nd_instruction *kept);

#endif
