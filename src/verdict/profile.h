/* profile.h: the profile of one weak variable. It is moved both ways while the settled ones are minimised over, and
 * joins them if f rises on both sides. Otherwise it lies on a ridge or a plateau, or grows without limit. */
#ifndef ND_PROFILE_H
#define ND_PROFILE_H

#include "verdict/walk.h"

/* Once the point has failed, further profiles only name culprits. */
enum { ND_MOST_CULPRITS = 24 };
/* A follower goes to infinity with the driver if it moved this share as far, for its size. */
static const double ND_KEEPS_PACE = 0.01;

typedef struct {
    nd_inquiry *inquiry;
    nd_frame *frame;
    const double *errors;
    size_t *weak, count;
    size_t *flat, flat_count; /* those that are not pinned down, or only by a higher power */
    double *direction, *moved, *spread;
    bool *along;
    nd_point clearest;
    bool drags;        /* a variable that grows without limit takes others along, if only slowly */
    nd_status failure; /* ND_RUNNING until a lower point is found, or a walk fails */
} nd_profiler;

/* Marks variable i and its followers, or sets the failure. */
void nd_profile(nd_profiler *profiler, size_t i);
/* The same for variables that have no effect here, and so must have none anywhere. */
void nd_judge_idle(nd_profiler *profiler, const size_t *variables, size_t count);

/* Walks along the profiler's direction, and notes how far each variable moved. */
nd_walks nd_profile_both_ways(nd_profiler *profiler, size_t driver, const bool *along);
/* Marks the variables that moved along the last walk, by at least `share` of the most. Returns their number. */
size_t nd_mark_moved(nd_profiler *profiler, uint8_t mark, double share);
bool nd_ends_a_plateau(nd_walk walk);

#endif
