/* walk.h: following a level stretch to its end. A walk goes by values alone, and so holds where derivatives mislead.
 *
 * A smooth function cannot be level over a stretch and then change, so such a stretch is a slope too faint to see.
 * Only one that never ends, or that ends at a bound or a kink, is truly level. */
#ifndef ND_WALK_H
#define ND_WALK_H

#include "verdict/frame.h"
#include "verdict/inquiry.h"

/* A level stretch of this share of the scale is more than a blur of rounding. */
#define ND_WIDE 0.03

typedef enum {
    ND_FALLS,    /* and the lowest point is kept as `better` */
    ND_GENTLE,   /* f rises as a power of the distance, so the stretch is only what noise hides of a minimum */
    ND_SPIKE,    /* it rises at once, and then hardly further, as from the pole of a logarithm */
    ND_CREEPS,   /* it creeps up out of the noise, faster than any power: the edge of a plateau */
    ND_SHARP,    /* it rises from a kink or a jump */
    ND_AT_BOUND, /* the driver or a follower meets its bound */
    ND_AT_ZERO,  /* it is level until the variable reaches zero, and does not go on from there */
    ND_ENDLESS,  /* it is level until numbers run out, or the way closes on itself */
    ND_LOST      /* the other variables could not be kept at their best */
} nd_walk_end;

typedef struct {
    nd_walk_end end;
    double reach;      /* f was level up to this multiple of the direction */
    double curvature;  /* where it rose gently: 2 × rise / multiple² */
    bool higher_order; /* and it did so faster than a parabola */
    bool jumps;        /* where it rose sharply: to another level, as on a staircase */
    nd_status fall;    /* where it fell: ND_SLOPING, ND_SADDLE or ND_FLAT */
} nd_walk;

typedef struct {
    /* Its largest entry, or the driver's, equals that variable's scale. */
    const double *direction;
    /* With a driver, the walk is that variable's profile, through every size that it can have.
     * With ND_NO_DRIVER it is straight, and ends once the variables have gone a few times their size. */
    size_t driver;
    const nd_frame *frame;  /* or NULL: variables that are minimised over at each step */
    bool only_for_falls;    /* how the stretch ends is of no interest */
    const bool *along;      /* or NULL: variables that grow and shrink in proportion to the driver */
    double *moved;          /* or NULL: gets the move to a level point some way along */
    nd_point *clearest;     /* or NULL: gets a level point with far less noise, if there is one */
    const size_t *released; /* or NULL: the variable that follows, in place of a driver that is in the frame */
} nd_route;

#define ND_NO_DRIVER SIZE_MAX

nd_walk nd_walk_along(nd_inquiry *inquiry, nd_route route, double sign);

/* Scales a direction for a straight walk. False where it is zero. */
bool nd_normalise(const nd_inquiry *inquiry, double *direction);

/* Walks downhill along the direction, and then, unless f fell, the other way. */
typedef struct {
    nd_walk ahead, back; /* along the direction, and against it */
    nd_status fall;      /* ND_RUNNING unless either fell */
} nd_walks;
nd_walks nd_walk_both_ways(nd_inquiry *inquiry, nd_route route);

static inline bool nd_never_rose(nd_walk walk)
{
    return walk.end == ND_ENDLESS || walk.end == ND_AT_ZERO;
}

#endif
