/* sparse.h: the sparse matrix type, for the other bindings. */
#ifndef ND_BIND_SPARSE_H
#define ND_BIND_SPARSE_H

#include "bind/value.h"
#include "linalg/pattern.h"
#include "linalg/sparse.h"

/* Pushes the matrix with these entries, less those that are 0; with `lower`, only those up to the diagonal. */
void nd_push_sparse(lua_State *L, const nd_pattern *pattern, const double *entries, bool lower);
/* Pushes a scratch that is freed when the calling C function returns or raises. */
nd_scratch *nd_push_scratch(lua_State *L);

#endif
