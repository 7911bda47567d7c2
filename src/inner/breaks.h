/* breaks.h: where the kinks and jumps of a function of one variable lie, row by row.
 * Newton's method finds each, to the last bit, and an enclosure shows that none hides before it. */
#ifndef ND_BREAKS_H
#define ND_BREAKS_H

#include "calculus/rows.h"
#include "inner/closure.h"
#include "inner/enclosure.h"

enum { ND_MOST_PIECES = 50000 }; /* of one row */

typedef struct {
    size_t rows, sides, gaps;
    nd_id *outputs; /* the function, the sides, the gaps, and the slopes of those */
    nd_program program;
    nd_enclosure enclosure;
    nd_partition *partitions; /* by row; NULL where the function has no breaks */
} nd_breaks;

/* For the closure's first result, in its first argument. False when memory runs out. Close it in any case. */
bool nd_open_breaks(nd_breaks *b, nd_closure *closure);
void nd_close_breaks(nd_breaks *b);

/* Gives every input but the first its value. */
void nd_feed_breaks(nd_breaks *b, size_t first_input, const nd_view *values, size_t count);
/* Sets the partitions, between limits in either order. A row with too many pieces gets none. False to give up. */
bool nd_find_breaks(nd_breaks *b, const double *from, const double *to);

#endif
