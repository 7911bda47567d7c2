#include "host/allocator.h"

#include <stdlib.h>
#include <string.h>

enum { GRAIN = 16, PAGE_BYTES = 1 << 14 };

/* ASan must see every block. */
#ifdef __SANITIZE_ADDRESS__
enum { LARGEST = 0 };
#else
enum { LARGEST = GRAIN * ND_SIZE_CLASSES };
#endif

static void push(void **list, void *block)
{
    *(void **)block = *list;
    *list = block;
}

static void give_back(nd_allocator *allocator, void *block, size_t size)
{
    if (size > LARGEST)
        free(block);
    else
        push(&allocator->free[(size - 1) / GRAIN], block);
}

/* A free block was last touched a whole cycle of the collector ago, and has left the cache. */
static void prefetch(const char *block, size_t bytes)
{
    enum { CACHE_LINE = 64 };
    for (size_t at = 0; block && at < bytes; at += CACHE_LINE)
        __builtin_prefetch(block + at, 1);
}

/* Fills an empty list from a new page, and returns its first block; NULL when memory runs out. */
static __attribute__((noinline)) void *refill(nd_allocator *allocator, size_t class)
{
    size_t bytes = (class + 1) * GRAIN, blocks = PAGE_BYTES / bytes;
    char *page = nd_scratch_take(&allocator->pages, blocks, bytes);
    for (size_t k = blocks; page && k-- > 1;)
        push(&allocator->free[class], page + k * bytes);
    return page;
}

static void *take(nd_allocator *allocator, size_t size)
{
    if (size > LARGEST)
        return malloc(size);
    size_t class = (size - 1) / GRAIN;
    void *block = allocator->free[class];
    if (!block)
        return refill(allocator, class);
    allocator->free[class] = *(void **)block;
    prefetch(allocator->free[class], size);
    return block;
}

static __attribute__((noinline)) void *resize(nd_allocator *allocator, void *block, size_t old_size, size_t new_size)
{
    if (old_size > LARGEST && new_size > LARGEST)
        return realloc(block, new_size);
    void *moved = take(allocator, new_size);
    if (moved) {
        memcpy(moved, block, old_size < new_size ? old_size : new_size);
        give_back(allocator, block, old_size);
    }
    return moved;
}

/* The rare cases are kept out of line, so that the common ones save no registers. */
void *nd_allocate(void *allocator, void *block, size_t old_size, size_t new_size)
{
    if (new_size > 0)
        return block ? resize(allocator, block, old_size, new_size) : take(allocator, new_size);
    if (block)
        give_back(allocator, block, old_size);
    return NULL;
}
