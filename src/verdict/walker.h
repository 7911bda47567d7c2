/* walker.h: the state of a walk, and its single steps. The driver leads, and the followers are kept at their best. */
#ifndef ND_WALKER_H
#define ND_WALKER_H

#include "verdict/relax.h"
#include "verdict/walk.h"

/* A stride grows by this while f stays level, up to a step that multiplies or divides the driver by the second. */
#define ND_GROWTH 4.0
#define ND_LONGEST_STRIDE 100.0

typedef struct {
    nd_inquiry *inquiry;
    nd_route route;
    nd_relaxer relaxer;
    bool relaxes;

    /* The walk's coordinate is the driver's value, or the multiple of the direction. */
    size_t driver;
    double sign, origin, probe, stride;
    double least, greatest; /* the sizes at which the coordinate counts as zero, and as infinite */
    bool geometric;         /* steps are factors, and zero is approached before it is crossed */
    int drivers;

    double *level, *before;                   /* the last two level points, */
    double here, there;                       /* and their coordinates; `there` is NaN before the first step */
    double low, high;                         /* the values that every level point so far allows, within its noise */
    double signal, first_signal, last_signal; /* the least so far, the point's, and that of the last level point */
    double reach, pressure;
    bool moved_is_set;

    nd_point at;
    double *guess;
    nd_scratch scratch;
} nd_walker;

typedef enum { ND_IS_LOWER, ND_IS_LEVEL, ND_IS_HIGHER, ND_IS_UNSETTLED, ND_IS_BLURRED } nd_comparison;

size_t nd_calls_per_variable(const nd_inquiry *q);
double nd_rise_at(nd_walker *w, double to);
/* The least change of value at `at` that is no rounding. */
double nd_measure_signal(nd_walker *w);
bool nd_nears_zero(const nd_walker *w);
double nd_next_coordinate(const nd_walker *w);
double nd_clamp_coordinate(const nd_walker *w, double to);
double nd_size_on_walk(const nd_walker *w, size_t i);
/* Goes on down for as long as some stride gains. Along a profile, that follows a valley however it bends. */
nd_walk nd_follow_fall(nd_walker *w, double to);
nd_walk nd_walk_ends(const nd_walker *w, nd_walk_end end);
/* Visits a coordinate, and goes on from there if it is level. */
nd_comparison nd_step_to(nd_walker *w, double to, double *rise);

#endif
