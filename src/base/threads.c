#include "base/threads.h"

#include <fenv.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <time.h>

/* Jobs come in bursts, and waking a sleeping thread costs about as much as a short job. */
static const double SPIN_SECONDS = 5e-4;

static struct {
    pthread_mutex_t lock;
    pthread_cond_t posted;
    int size, started;
    atomic_int joined;
    atomic_bool taken, open;
    atomic_bool underflowed; /* on a worker; the caller raises the flag as if it had done the task itself */
    atomic_uint job;
    atomic_int inside; /* workers that may be reading the fields below */
    atomic_size_t next;
    size_t count;
    nd_task *task;
    void *context;
} pool = {.lock = PTHREAD_MUTEX_INITIALIZER, .posted = PTHREAD_COND_INITIALIZER};

double nd_clock(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static void forget_workers(void)
{
    pthread_mutex_init(&pool.lock, NULL);
    pthread_cond_init(&pool.posted, NULL);
    pool.started = 0;
    pool.joined = 0;
    pool.inside = 0;
    pool.open = false;
    pool.taken = false;
}

static void size_pool(void)
{
    cpu_set_t cores;
    long size = sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
    const char *setting = getenv("NADIR_THREADS");
    long cap = setting ? strtol(setting, NULL, 10) : 0;
    if (cap >= 1 && cap < size)
        size = cap;
    pool.size = size < ND_MAX_THREADS ? (int)size : ND_MAX_THREADS;
    pthread_atfork(NULL, NULL, forget_workers);
}

int nd_thread_count(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, size_pool);
    return pool.size;
}

void nd_limit_threads(int most)
{
    if (most < nd_thread_count())
        pool.size = most;
}

void nd_use_one_thread(void)
{
    nd_limit_threads(1);
}

static void run_tasks(int thread)
{
    for (size_t index = pool.next++; index < pool.count; index = pool.next++)
        pool.task(pool.context, index, thread);
}

static void await_job_after(unsigned seen)
{
    double until = nd_clock() + SPIN_SECONDS;
    while (pool.job == seen && nd_clock() < until)
        sched_yield();
    pthread_mutex_lock(&pool.lock);
    while (pool.job == seen)
        pthread_cond_wait(&pool.posted, &pool.lock);
    pthread_mutex_unlock(&pool.lock);
}

static void *work(void *unused)
{
    int thread = ++pool.joined;
    for (;;) {
        unsigned seen = pool.job;
        pool.inside++;
        if (pool.open)
            run_tasks(thread);
        if (fetestexcept(FE_UNDERFLOW)) {
            feclearexcept(FE_UNDERFLOW);
            pool.underflowed = true;
        }
        pool.inside--;
        await_job_after(seen);
    }
    return unused;
}

/* Workers block every signal, so that Ctrl-C reaches the thread that runs Lua. */
static void start_workers(void)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t worker;
    while (pool.started + 1 < pool.size && pthread_create(&worker, NULL, work, NULL) == 0) {
        pthread_detach(worker);
        pool.started++;
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void nd_parallel_for(size_t count, nd_task *task, void *context)
{
    if (count < 2 || nd_thread_count() < 2 || atomic_exchange(&pool.taken, true)) {
        for (size_t index = 0; index < count; index++)
            task(context, index, 0);
        return;
    }
    if (pool.started == 0)
        start_workers();
    pool.count = count;
    pool.task = task;
    pool.context = context;
    pool.next = 0;
    pool.open = true;
    pthread_mutex_lock(&pool.lock);
    pool.job++;
    pthread_cond_broadcast(&pool.posted);
    pthread_mutex_unlock(&pool.lock);

    /* The caller works too, and waits only for workers that have begun: a busy machine slows nothing more. */
    run_tasks(0);
    pool.open = false;
    while (pool.inside > 0)
        sched_yield();
    if (atomic_exchange(&pool.underflowed, false))
        feraiseexcept(FE_UNDERFLOW);
    pool.taken = false;
}
