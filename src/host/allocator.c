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

static void *take(nd_allocator *allocator, size_t size)
{
    if (size > LARGEST)
        return malloc(size);
    size_t class = (size - 1) / GRAIN, bytes = (class + 1) * GRAIN;
    size_t blocks = allocator->free[class] ? 0 : PAGE_BYTES / bytes;
    char *page = blocks > 0 ? nd_scratch_take(&allocator->pages, blocks, bytes) : NULL;
    for (size_t k = blocks; page && k-- > 0;)
        push(&allocator->free[class], page + k * bytes);
    void *block = allocator->free[class];
    if (block) {
        allocator->free[class] = *(void **)block;
        prefetch(allocator->free[class], bytes);
    }
    return block;
}

void *nd_allocate(void *allocator, void *block, size_t old_size, size_t new_size)
{
    if (block && old_size > LARGEST && new_size > LARGEST)
        return realloc(block, new_size);
    void *moved = new_size > 0 ? take(allocator, new_size) : NULL;
    if (block && moved)
        memcpy(moved, block, old_size < new_size ? old_size : new_size);
    if (block && (moved || new_size == 0))
        give_back(allocator, block, old_size);
    return moved;
}
