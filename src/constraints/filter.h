/* filter.h: which steps a search under constraints may take: those that gain in the objective or in feasibility,
 * against every point that the filter holds (Wächter and Biegler 2006, section 2.3). */
#ifndef ND_FILTER_H
#define ND_FILTER_H

#include <stdbool.h>
#include <stddef.h>

typedef struct {
    double violation, value;
} nd_standing;

enum { ND_FILTER_SIZE = 64 };

typedef struct {
    nd_standing entries[ND_FILTER_SIZE]; /* the latest */
    size_t count;
    double small_violation, greatest_violation;
} nd_filter;

/* `reach` is the greatest violation allowed, in that at the start. */
nd_filter nd_new_filter(double violation, double reach);

/* For a step of this length, along which the value has this slope. It notes a step that it admits. */
bool nd_filter_admits(nd_filter *filter, nd_standing from, double slope, double length, nd_standing to);
/* No shorter step could be admitted. */
double nd_shortest_step(const nd_filter *filter, nd_standing from, double slope);

#endif
