/* interior.h: the method for constraints, which it takes from its settings. */
#ifndef ND_INTERIOR_H
#define ND_INTERIOR_H

#include "solve/method.h"

extern const nd_method nd_interior_point;

#endif
