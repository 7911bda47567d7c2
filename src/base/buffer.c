#include "base/buffer.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>

/* Fresh pages cost more than the arithmetic that fills them, and a model makes the same temporaries on every
 * call. So a few large buffers are kept for reuse. */
enum { ALIGNMENT = 64, LARGE = 1 << 16, HUGE_PAGE = 1 << 21, SPARE_COUNT = 32, SPARE_BYTES = 1 << 27 };

static struct {
    pthread_mutex_t lock;
    nd_buffer *buffers[SPARE_COUNT]; /* oldest first */
    size_t count, bytes;
} spare = {.lock = PTHREAD_MUTEX_INITIALIZER};

static nd_buffer *remove_spare(size_t index)
{
    nd_buffer *buffer = spare.buffers[index];
    for (spare.count--; index < spare.count; index++)
        spare.buffers[index] = spare.buffers[index + 1];
    spare.bytes -= buffer->bytes;
    return buffer;
}

static nd_buffer *take_spare(size_t bytes)
{
    nd_buffer *found = NULL;
    pthread_mutex_lock(&spare.lock);
    for (size_t index = spare.count; index-- > 0 && !found;)
        if (spare.buffers[index]->bytes == bytes)
            found = remove_spare(index);
    pthread_mutex_unlock(&spare.lock);
    return found;
}

static nd_buffer *allocate(size_t bytes)
{
    nd_buffer *buffer = bytes < SIZE_MAX / 2 ? malloc(sizeof *buffer + ALIGNMENT + bytes) : NULL;
    if (!buffer)
        return NULL;
    char *data = (char *)(buffer + 1);
    data += -(uintptr_t)data % ALIGNMENT;
    *buffer = (nd_buffer){.bytes = bytes, .data = data};
    size_t lead = -(uintptr_t)data % HUGE_PAGE;
    if (bytes >= lead + HUGE_PAGE)
        madvise(data + lead, (bytes - lead) / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
    return buffer;
}

nd_buffer *nd_buffer_new(size_t bytes)
{
    nd_buffer *buffer = bytes >= LARGE ? take_spare(bytes) : NULL;
    if (!buffer)
        buffer = allocate(bytes);
    if (buffer)
        buffer->references = 1;
    return buffer;
}

nd_buffer *nd_buffer_share(nd_buffer *buffer)
{
    if (buffer)
        buffer->references++;
    return buffer;
}

void nd_buffer_release(nd_buffer *buffer)
{
    if (!buffer || --buffer->references > 0)
        return;
    if (buffer->finish)
        buffer->finish(buffer->data);
    buffer->finish = NULL;
    if (buffer->bytes < LARGE || buffer->bytes > SPARE_BYTES) {
        free(buffer);
        return;
    }
    pthread_mutex_lock(&spare.lock);
    while (spare.count == SPARE_COUNT || spare.bytes + buffer->bytes > SPARE_BYTES)
        free(remove_spare(0));
    spare.buffers[spare.count++] = buffer;
    spare.bytes += buffer->bytes;
    pthread_mutex_unlock(&spare.lock);
}
