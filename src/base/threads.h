/* threads.h: one pool of threads for the process. It survives fork. */
#ifndef ND_THREADS_H
#define ND_THREADS_H

#include <stddef.h>

enum { ND_MAX_THREADS = 64 };

/* The cores that the process may use, capped by NADIR_THREADS. */
int nd_thread_count(void);

/* Lowers that count. Call it before the first job. */
void nd_limit_threads(int most);

/* For a process that shares the cores with others like it. */
void nd_use_one_thread(void);

typedef void nd_task(void *context, size_t index, int thread);

/* Runs task(context, i, thread) for every i < count, in any order, and returns when all are done.
 * `thread` < nd_thread_count() is never shared by two tasks that run at once. */
void nd_parallel_for(size_t count, nd_task *task, void *context);

/* Seconds on a monotonic clock. */
double nd_clock(void);

#endif
