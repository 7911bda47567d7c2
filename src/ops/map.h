/* map.h: a way round the general call, for an operation by element that will run many times on single columns. */
#ifndef ND_MAP_H
#define ND_MAP_H

#include "ops/operation.h"

/* The kernel takes the first operand in the place of any that the operation lacks. */
typedef struct {
    nd_map_kernel *kernel; /* NULL unless the call is one run of it */
    unsigned repeated;
} nd_column_map;

/* Of any call. It reads only the shapes of the views. */
nd_column_map nd_column_map_of(const nd_call *call);

#endif
