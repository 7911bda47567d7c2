/* colouring.h: a sparse matrix from a few of its products. Columns of one colour are added together, and are chosen so
 * that each entry still stands alone in some row of such a sum (Curtis, Powell and Reid 1974). */
#ifndef ND_COLOURING_H
#define ND_COLOURING_H

#include "base/scratch.h"
#include "linalg/pattern.h"

typedef struct {
    int32_t entry, row;
} nd_reading;

typedef struct {
    size_t columns, colours;
    int32_t *colour;      /* by column */
    int32_t *first;       /* by colour: where its readings begin */
    nd_reading *readings; /* the row of a product that is each entry */
} nd_colouring;

/* Both take their memory from the scratch, and are false when that runs out. A symmetric pattern has sorted rows and a
 * whole diagonal; each pair of its entries is read once, so that a dense row costs only one colour. */
bool nd_colour_columns(nd_colouring *colouring, const nd_pattern *pattern, nd_scratch *scratch);
bool nd_colour_symmetric(nd_colouring *colouring, const nd_pattern *pattern, nd_scratch *scratch);

/* The vector by which to multiply for a colour; and the entries that its product gives. */
void nd_colour_direction(const nd_colouring *colouring, size_t colour, double *direction);
void nd_read_product(const nd_colouring *colouring, size_t colour, const double *product, double *entries);

#endif
