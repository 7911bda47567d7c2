/* blocks.h: the independent blocks of a joint's random effects, and each one's share of its value. */
#ifndef ND_BLOCKS_H
#define ND_BLOCKS_H

#include "linalg/elimination.h"
#include "marginal/joint.h"

typedef struct {
    size_t count, largest;
    int32_t *of, *slot; /* by effect: its block, and its place there in the order of elimination */
    int32_t *size;      /* by block */
} nd_blocks;

/* From the plan of the joint's Hessian. */
nd_blocks nd_find_blocks(nd_joint *joint, const nd_elimination *plan);
/* A column with a row for each block, whose sum is the value less terms in θ alone. ND_NONE where the graph is no such
 * sum. */
nd_id nd_value_by_block(nd_joint *joint, const nd_blocks *blocks);

#endif
