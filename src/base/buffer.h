/* buffer.h: counted references to bytes. A buffer with more than one reference is never written. */
#ifndef ND_BUFFER_H
#define ND_BUFFER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The most entries in one array, so that an index fits 32 bits. */
#define ND_MAX_ENTRIES ((size_t)INT32_MAX)

typedef struct {
    size_t references, bytes;
    void *data;
    void (*finish)(void *data); /* or NULL: frees what the data own, when the last reference goes */
} nd_buffer;

/* A buffer without references lies within its owner, and ends with it. */
static inline bool nd_is_embedded(const nd_buffer *buffer)
{
    return buffer && buffer->references == 0;
}

/* Not zeroed; NULL when memory runs out. */
nd_buffer *nd_buffer_new(size_t bytes);
/* Of an embedded buffer, this is a copy, or NULL when memory runs out. */
nd_buffer *nd_buffer_share(nd_buffer *buffer);
/* Both accept NULL. */
void nd_buffer_release(nd_buffer *buffer);

#endif
