#include "base/scratch.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* Small requests share a page, except under ASan, which can only see the ends of separate allocations. */
#ifdef __SANITIZE_ADDRESS__
enum { PAGE_BYTES = 0 };
#else
enum { PAGE_BYTES = 960 };
#endif

struct nd_scratch_page {
    struct nd_scratch_page *next;
    size_t used, size;
    double room[];
};

struct nd_scratch_owner {
    struct nd_scratch_owner *next;
    void (*release)(void *object);
    double object[];
};

void *nd_scratch_take(nd_scratch *scratch, size_t count, size_t size)
{
    if (count > SIZE_MAX / 2 / size) {
        scratch->failed = true;
        return NULL;
    }
    size_t bytes = (count * size + sizeof(double) - 1) / sizeof(double) * sizeof(double);
    struct nd_scratch_page *page = scratch->pages;
    if (!page || page->size - page->used < bytes) {
        size_t room = bytes > PAGE_BYTES ? bytes : PAGE_BYTES;
        page = bytes > PAGE_BYTES ? calloc(1, sizeof *page + room) : malloc(sizeof *page + room);
        if (!page) {
            scratch->failed = true;
            return NULL;
        }
        page->next = scratch->pages;
        page->used = 0;
        page->size = room;
        scratch->pages = page;
    }
    char *taken = (char *)page->room + page->used;
    page->used += bytes;
    return bytes > PAGE_BYTES ? taken : memset(taken, 0, bytes);
}

double *nd_scratch_doubles(nd_scratch *scratch, size_t count)
{
    return nd_scratch_take(scratch, count, sizeof(double));
}

void *nd_scratch_own(nd_scratch *scratch, size_t size, void (*release)(void *object))
{
    struct nd_scratch_owner *owner = nd_scratch_take(scratch, 1, sizeof *owner + size);
    if (!owner)
        return NULL;
    owner->next = scratch->owners;
    owner->release = release;
    scratch->owners = owner;
    return owner->object;
}

void nd_scratch_free(nd_scratch *scratch)
{
    for (; scratch->owners; scratch->owners = scratch->owners->next)
        scratch->owners->release(scratch->owners->object);
    while (scratch->pages) {
        struct nd_scratch_page *next = scratch->pages->next;
        free(scratch->pages);
        scratch->pages = next;
    }
}

bool nd_reserve(void *items, size_t *capacity, size_t needed, size_t size)
{
    if (needed <= *capacity)
        return true;
    size_t grown = *capacity < 16 ? 32 : 2 * *capacity;
    if (grown < needed)
        grown = needed;
    if (grown > SIZE_MAX / size)
        return false;
    void *list;
    memcpy(&list, items, sizeof list);
    list = realloc(list, grown * size);
    if (!list)
        return false;
    memcpy(items, &list, sizeof list);
    *capacity = grown;
    return true;
}
