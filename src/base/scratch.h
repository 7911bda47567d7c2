/* scratch.h: working memory that is freed all at once, so that callers check for failure in one place. */
#ifndef ND_SCRATCH_H
#define ND_SCRATCH_H

#include <stdbool.h>
#include <stddef.h>

/* Starts zeroed. */
typedef struct {
    struct nd_scratch_page *pages;
    struct nd_scratch_owner *owners;
    bool failed; /* some request has returned NULL */
} nd_scratch;

/* Zeroed room for `count` items, valid until nd_scratch_free; NULL when memory runs out. */
void *nd_scratch_take(nd_scratch *scratch, size_t count, size_t size);
double *nd_scratch_doubles(nd_scratch *scratch, size_t count);
/* The same for one object that holds other memory: nd_scratch_free calls `release` on it. */
void *nd_scratch_own(nd_scratch *scratch, size_t size, void (*release)(void *object));
void nd_scratch_free(nd_scratch *scratch);

/* Makes the malloc'd list at `*items` (pass the pointer's address) hold at least `needed` items. */
bool nd_reserve(void *items, size_t *capacity, size_t needed, size_t size);

#endif
