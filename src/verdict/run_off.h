/* run_off.h: weak variables that are far out, where their own profiles would mislead. */
#ifndef ND_RUN_OFF_H
#define ND_RUN_OFF_H

#include "verdict/profile.h"

/* Far out, as in separation or for a peak far wider than the data, no single variable need show the way back.
 * Shrinking them together does; though not if one, `except`, is the amplitude of what the others would show. */
void nd_scale_together(nd_profiler *profiler, size_t except);
/* So may the way that the search came. */
void nd_retrace_search(nd_profiler *profiler);

/* A variable that has run off, such as the strength of an unbeaten team, is held while the others walk. Along a ridge
 * they catch up with it, and so all seem to run off the other way. With it out of reach, the ridge shows.
 * False, with the verdict as it was, unless that accounts for every weak variable. */
bool nd_is_ridge_beside_runners(nd_profiler *profiler);

#endif
