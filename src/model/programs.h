/* programs.h: the program that a replay derives and compiles for each purpose. */
#ifndef ND_PROGRAMS_H
#define ND_PROGRAMS_H

#include "model/replay.h"

/* What each gives. The vector is the gradient, the residuals or the rounding, and the tangent is that vector's. */
enum { ND_VALUE_OUTPUT, ND_GUARDS_OUTPUT, ND_TIES_OUTPUT, ND_VECTOR_OUTPUT, ND_TANGENT_OUTPUT, ND_OUTPUTS };
/* ND_FOR_COLUMNS has the tangent along axis j as output ND_TANGENT_OUTPUT + j. */
enum { ND_MOST_COLUMNS = 8 };

/* The purpose that serves a whole Jacobian. */
nd_purpose nd_purpose_of_jacobian(const nd_replay *replay);

/* For single numbers, compiling costs as much as dozens of runs. So a richer program serves at first, if there is one.
 */
nd_purpose nd_provider_of(const nd_replay *replay, nd_purpose purpose);
/* Compiled on first use. NULL where it cannot be had. */
nd_program *nd_program_for(nd_replay *replay, nd_purpose purpose);

#endif
