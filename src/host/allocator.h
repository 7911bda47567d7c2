/* allocator.h: Lua's memory. Recording makes millions of small, short-lived objects, and free lists by size serve
 * them several times faster than malloc. */
#ifndef ND_ALLOCATOR_H
#define ND_ALLOCATOR_H

#include "base/scratch.h"

/* Enough for the userdata of an array, and for the keys of a table of 32 fields. */
enum { ND_SIZE_CLASSES = 48 };

/* Starts zeroed; nd_scratch_free(&pages) frees it after lua_close. */
typedef struct {
    void *free[ND_SIZE_CLASSES];
    nd_scratch pages;
} nd_allocator;

/* A lua_Alloc. */
void *nd_allocate(void *allocator, void *block, size_t old_size, size_t new_size);

#endif
