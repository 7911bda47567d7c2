/* switches.h: finds where, within a step, a switch in the rates flips. */
#ifndef ND_SWITCHES_H
#define ND_SWITCHES_H

#include "calculus/stepper.h"

typedef struct {
    double *gaps, *speeds;
} nd_surfaces;

typedef struct {
    nd_surfaces start, end, trial;
    double blind_step; /* for the owner to set: the longest step, where bounds have proved of no use */
    int doubts;        /* steps that those have refused of late */
    double *past;      /* y beyond the flip */
} nd_lookout;

nd_lookout nd_new_lookout(nd_stepper *s);
bool nd_is_on_its_sides(nd_lookout *l, const nd_stepper *s, double t, const double *y);
/* At the stepper's own point. */
void nd_look_around(nd_lookout *l, const nd_stepper *s);

/* For the step that was tried last, which ends at this time: whether a switch has flipped in it. Above 1, `strain` says
 * that the step is too long to tell, since a gap may have closed and opened again. */
bool nd_look_ahead(nd_lookout *l, const nd_stepper *s, double end, double *strain);
/* If one has: brings `end` and the stepper's `next` back to just past the first flip, and returns its surface. */
size_t nd_locate_flip(nd_lookout *l, nd_stepper *s, double *end);
/* Rates may end at a switch, as a root of max(y, 0) does, so that no step gets past it. If one is all but reached,
 * this sets `end` and `next` just past it, along the tangent, and gives its surface. */
bool nd_leap_to_flip(nd_lookout *l, nd_stepper *s, double *end, size_t *surface);

#endif
