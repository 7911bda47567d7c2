#include "base/buffer.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* Fresh pages cost more than the arithmetic that fills them, and a model makes the same temporaries on every
 * call. So a few large buffers are kept for reuse. */
enum { ALIGNMENT = 64, LARGE = 1 << 16, HUGE_PAGE = 1 << 21, SPARE_COUNT = 32, SPARE_BYTES = 1 << 27 };

static struct {
    pthread_mutex_t lock;
    nd_buffer *buffers[SPARE_COUNT]; /* oldest first */
    size_t count, bytes;
} spare = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* Small buffers die by the thousand at each collection, which overflows malloc's own caches. So each thread keeps some
 * in lists by size, except under ASan, which must see every block. */
enum { GRAIN = 32, SIZE_CLASSES = 32, LARGEST_SMALL = GRAIN * SIZE_CLASSES - 1, SMALL_BYTES_KEPT = 1 << 23 };
#ifdef __SANITIZE_ADDRESS__
enum { HAS_LISTS = 0 };
#else
enum { HAS_LISTS = 1 };
#endif

static _Thread_local struct {
    nd_buffer *first[SIZE_CLASSES]; /* linked by `data` */
    size_t bytes;
} small;

static size_t small_size(size_t class)
{
    return sizeof(nd_buffer) + (class + 1) * GRAIN;
}

static nd_buffer *take_small(size_t bytes)
{
    size_t class = bytes / GRAIN;
    nd_buffer *buffer = small.first[class];
    if (buffer) {
        small.first[class] = buffer->data;
        small.bytes -= small_size(class);
        __builtin_prefetch(small.first[class], 1);
    } else {
        buffer = malloc(small_size(class));
    }
    if (buffer)
        *buffer = (nd_buffer){.references = 1, .bytes = bytes, .data = buffer + 1};
    return buffer;
}

static void keep_small(nd_buffer *buffer)
{
    size_t class = buffer->bytes / GRAIN;
    buffer->data = small.first[class];
    small.first[class] = buffer;
    small.bytes += small_size(class);
}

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
    if (bytes <= LARGEST_SMALL && HAS_LISTS)
        return take_small(bytes);
    nd_buffer *buffer = bytes >= LARGE ? take_spare(bytes) : NULL;
    if (!buffer)
        buffer = allocate(bytes);
    if (buffer)
        buffer->references = 1;
    return buffer;
}

nd_buffer *nd_buffer_share(nd_buffer *buffer)
{
    if (nd_is_embedded(buffer)) {
        nd_buffer *copy = nd_buffer_new(buffer->bytes);
        if (copy)
            memcpy(copy->data, buffer->data, buffer->bytes);
        return copy;
    }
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
    if (buffer->bytes <= LARGEST_SMALL && HAS_LISTS && small.bytes < SMALL_BYTES_KEPT) {
        keep_small(buffer);
        return;
    }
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
