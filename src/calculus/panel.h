/* panel.h: the Clenshaw-Curtis rule. Its nodes include both ends, so a jump or a peak there shows in both neighbours.
 */
#ifndef ND_PANEL_H
#define ND_PANEL_H

enum { ND_PANEL_NODES = 33 };

/* They rise from 0 to 1. */
const double *nd_panel_nodes(void);

typedef struct {
    double value, error;
    double mass; /* the integral of |f| */
} nd_panel_sum;

nd_panel_sum nd_sum_panel(const double samples[ND_PANEL_NODES], double width);

#endif
