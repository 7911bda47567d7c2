#include "linalg/blas_memory.h"

#include <sched.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "base/threads.h"

/* OpenBLAS exports these without a header. A buffer that is freed stays mapped, for the next call to use. */
void *blas_memory_alloc(int position);
void blas_memory_free(void *buffer);

/* Its buffer on x86-64, and a margin. */
static const size_t BUFFER_BYTES = (size_t)129 << 20;
/* A further thread must leave room for this many buffers, so that most of the limit goes to the data. */
enum { ROOM_PER_THREAD = 8 };

static cpu_set_t all_cores;
static bool cores_are_hidden;

static bool has_limit(int resource)
{
    struct rlimit limit;
    return getrlimit(resource, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
}

static bool memory_is_limited(void)
{
    return has_limit(RLIMIT_AS) || has_limit(RLIMIT_DATA);
}

void nd_hide_cores_from_blas(void)
{
    int core = sched_getcpu();
    if (core < 0 || sched_getaffinity(0, sizeof all_cores, &all_cores) != 0)
        return;
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(core, &one);
    cores_are_hidden = sched_setaffinity(0, sizeof one, &one) == 0;
}

static bool has_room(size_t bytes)
{
    void *trial = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return trial != MAP_FAILED && munmap(trial, bytes) == 0;
}

bool nd_reserve_blas_memory(void)
{
    static _Atomic bool reserved;
    if (cores_are_hidden)
        cores_are_hidden = sched_setaffinity(0, sizeof all_cores, &all_cores) != 0;
    if (reserved || !memory_is_limited())
        return true;
    void *buffers[ND_MAX_THREADS];
    int count = 0;
    while (count < nd_thread_count() && has_room(BUFFER_BYTES * (1 + ROOM_PER_THREAD * (size_t)count)))
        buffers[count++] = blas_memory_alloc(0);
    for (int k = 0; k < count; k++)
        blas_memory_free(buffers[k]);
    if (count == 0)
        return false;
    nd_limit_threads(count);
    reserved = true;
    return true;
}
