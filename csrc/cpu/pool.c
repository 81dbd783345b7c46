#ifndef _GNU_SOURCE
#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier) */
#endif

#include "cpu/pool.h"

#include <fenv.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>

#include "cpu/tuning.h"

/* One parallel loop. It lives on its caller's stack, which waits for `helpers` to reach zero. */
typedef struct gr_cpu_team {
    const gr_queue *queue;
    gr_cpu_task *task;
    void *context;
    int64_t n_tasks, scratch_bytes;
    const fenv_t *mode; /* The caller's, once there are helpers. */
    int caller_core;
    unsigned generation; /* The pool's, when the helpers were hired. */
    _Atomic int64_t next_task;
    atomic_bool stopped;
    atomic_int helpers;
    int vacancies;
    struct gr_cpu_team *next;
} team;

static struct {
    pthread_mutex_t lock;
    pthread_cond_t hiring, helper_left;
    team *teams;
    int n_helpers;
    unsigned generation; /* One more in a forked child than in its parent. */
    atomic_uint hirings; /* A helper watches this for a moment before it sleeps. */
} pool;

static atomic_int thread_count = 1;

static _Thread_local bool works_alone;

void gr_cpu_work_alone(bool alone) { works_alone = alone; }
void gr_cpu_set_threads(int count) { thread_count = count; }
int gr_cpu_threads(void) { return thread_count; }
int gr_cpu_usable_threads(void) { return works_alone ? 1 : thread_count; }

/* A forked child has none of the helpers, and one of them may have held the lock. */
static void reset_pool(void)
{
    pthread_mutex_init(&pool.lock, NULL);
    pthread_cond_init(&pool.hiring, NULL);
    pthread_cond_init(&pool.helper_left, NULL);
    pool.teams = NULL;
    pool.n_helpers = 0;
    pool.generation++;
}

/* Whether this process is a child that was forked, by a signal handler, in the middle of the loop.
 * The tasks that the helpers had begun stay half done in it, and a store in place cannot be
 * repeated. */
static bool lost_helpers(const team *t) { return t->mode && t->generation != pool.generation; }

static void create_pool(void)
{
    reset_pool();
    pthread_atfork(NULL, NULL, reset_pool);
}

enum { NS_PER_SECOND = 1000 * 1000 * 1000 };

static int64_t now_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

/* The queue runs the signal handlers, which may fork, or start another loop on this thread. */
static void poll_queue(team *t)
{
    /* It outlasts a loop, or a call that is made of many short loops would never ask. */
    static _Thread_local int64_t next_poll_ns;
    if (!t->queue->interrupted || t->stopped) return;
    const int64_t now = now_ns(CLOCK_MONOTONIC_COARSE);
    if (now < next_poll_ns) return;
    next_poll_ns = now + GR_CPU_POLL_NANOSECONDS;
    if (t->queue->interrupted(t->queue->context) || lost_helpers(t)) t->stopped = true;
}

bool gr_cpu_stopped(gr_cpu_worker *worker)
{
    if (worker->is_caller && ++worker->checks % GR_CPU_CHECKS_PER_POLL == 0)
        poll_queue(worker->team);
    return worker->team->stopped;
}

void gr_cpu_prefer_huge_pages(void *memory, int64_t bytes)
{
    const int64_t page_bytes = 2 << 20, head = -(intptr_t)memory & (page_bytes - 1);
    if (bytes - head >= page_bytes)
        madvise((char *)memory + head, (size_t)((bytes - head) & -page_bytes), MADV_HUGEPAGE);
}

void *gr_cpu_allocate_large(int64_t bytes)
{
    void *memory = aligned_alloc(GR_CPU_ALIGNMENT, (size_t)gr_round_up(bytes, GR_CPU_ALIGNMENT));
    if (memory) gr_cpu_prefer_huge_pages(memory, bytes);
    return memory;
}

static void take_tasks(team *t, gr_cpu_worker *worker)
{
    while (t->next_task < t->n_tasks && !t->stopped) {
        const int64_t share = (t->n_tasks - t->next_task) / thread_count / 4;
        const int64_t count = gr_max(gr_min(share, GR_CPU_TASKS_IN_A_ROW), 1);
        const int64_t first = atomic_fetch_add(&t->next_task, count);
        for (int64_t i = first; i < gr_min(first + count, t->n_tasks); i++)
            if (!gr_cpu_stopped(worker)) t->task(t->context, i, worker);
    }
}

/* Takes tasks until none is left. A thread with no memory takes none. */
static void work(team *t, bool is_caller)
{
    char *memory = malloc((size_t)t->scratch_bytes + GR_CPU_ALIGNMENT);
    if (!memory) return;
    gr_cpu_prefer_huge_pages(memory, t->scratch_bytes);
    char *scratch = memory + (-(uintptr_t)memory % GR_CPU_ALIGNMENT);
    take_tasks(t, &(gr_cpu_worker){.scratch = scratch, .team = t, .is_caller = is_caller});
    free(memory);
}

/* For a loop of one small task, which could take less time than allocating its scratch. It is
 * not inlined, so that no other loop has the buffer on its stack. */
static __attribute__((noinline)) void work_on_stack(team *t)
{
    _Alignas(GR_CPU_ALIGNMENT) char scratch[GR_CPU_STACK_SCRATCH_BYTES];
    atomic_store_explicit(&t->next_task, 1, memory_order_relaxed);
    t->task(t->context, 0, &(gr_cpu_worker){.scratch = scratch, .team = t, .is_caller = true});
}

static team *find_vacancy(void)
{
    team *t = pool.teams;
    while (t && t->vacancies == 0) t = t->next;
    return t;
}

/* Calls often come in a row, and waking a thread takes as long as summing a megabyte. */
static void linger(void)
{
    const unsigned seen = pool.hirings;
    pthread_mutex_unlock(&pool.lock);
    const int64_t until = now_ns(CLOCK_MONOTONIC) + GR_CPU_SPIN_NANOSECONDS;
    while (pool.hirings == seen && now_ns(CLOCK_MONOTONIC) < until) continue;
    pthread_mutex_lock(&pool.lock);
}

/* Linux may wake a helper on its caller's core, and leave the two to share it for 100 ms. */
static void leave_core(int core)
{
    cpu_set_t allowed;
    if (sched_getcpu() != core || sched_getaffinity(0, sizeof allowed, &allowed) < 0) return;
    cpu_set_t others = allowed;
    CPU_CLR(core, &others);
    if (sched_setaffinity(0, sizeof others, &others) == 0)
        sched_setaffinity(0, sizeof allowed, &allowed);
}

static void *help(void *unused)
{
    pthread_mutex_lock(&pool.lock);
    for (;;) {
        team *t = find_vacancy();
        if (!t) {
            pthread_cond_wait(&pool.hiring, &pool.lock);
            continue;
        }
        t->vacancies--;
        t->helpers++;
        pthread_mutex_unlock(&pool.lock);
        leave_core(t->caller_core);
        /* A caller that flushes subnormals must get the same bits from every thread. */
        fesetenv(t->mode);
        work(t, false);
        pthread_mutex_lock(&pool.lock);
        if (--t->helpers == 0) pthread_cond_broadcast(&pool.helper_left);
        if (!find_vacancy()) linger();
    }
    return NULL;
}

/* If the system refuses a thread, the work is shared among fewer. */
static void start_helpers(int count)
{
    /* Helpers inherit the mask, so that signals go to threads that handle them. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    while (pool.n_helpers < count && pthread_create(&thread, NULL, help, NULL) == 0) {
        pthread_detach(thread);
        pool.n_helpers++;
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static void hire(team *t, int count)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_pool);
    t->generation = pool.generation;
    t->caller_core = sched_getcpu();
    pthread_mutex_lock(&pool.lock);
    if (pool.n_helpers < count) start_helpers(count);
    t->vacancies = count;
    t->next = pool.teams;
    pool.teams = t;
    pthread_mutex_unlock(&pool.lock);
    pool.hirings++;
    for (int i = 0; i < count; i++) pthread_cond_signal(&pool.hiring);
}

static void dismiss(team *t)
{
    if (lost_helpers(t)) return;
    pthread_mutex_lock(&pool.lock);
    team **link = &pool.teams;
    while (*link != t) link = &(*link)->next;
    *link = t->next;
    pthread_mutex_unlock(&pool.lock);

    const int64_t spin_until = now_ns(CLOCK_MONOTONIC) + GR_CPU_SPIN_NANOSECONDS;
    while (t->helpers > 0 && !lost_helpers(t)) {
        if (now_ns(CLOCK_MONOTONIC) < spin_until) continue;
        const int64_t wake = now_ns(CLOCK_REALTIME) + GR_CPU_POLL_NANOSECONDS;
        const struct timespec deadline = {wake / NS_PER_SECOND, wake % NS_PER_SECOND};
        pthread_mutex_lock(&pool.lock);
        if (t->helpers > 0) pthread_cond_timedwait(&pool.helper_left, &pool.lock, &deadline);
        pthread_mutex_unlock(&pool.lock);
        poll_queue(t);
    }
}

static void work_with_helpers(team *t, int count, fenv_t *mode)
{
    fegetenv(mode);
    t->mode = mode;
    hire(t, count);
    work(t, true);
    dismiss(t);
}

int gr_cpu_parallel_for(const gr_queue *queue, int64_t n_tasks, int64_t scratch_bytes,
                        gr_cpu_task *task, void *context, gr_error *err)
{
    team t = {.queue = queue,
              .task = task,
              .context = context,
              .n_tasks = n_tasks,
              .scratch_bytes = scratch_bytes};
    const int reported = FE_DIVBYZERO | FE_INVALID | FE_OVERFLOW | FE_UNDERFLOW;
    const int flags_before = fetestexcept(reported);
    const int n_threads = (int)gr_min(n_tasks, thread_count);
    fenv_t mode;
    if (n_threads > 1 && !works_alone)
        work_with_helpers(&t, n_threads - 1, &mode);
    else if (n_tasks == 1 && scratch_bytes <= GR_CPU_STACK_SCRATCH_BYTES)
        work_on_stack(&t);
    else
        work(&t, true);
    const int raised = fetestexcept(reported) & ~flags_before;
    if (raised) feclearexcept(raised);

    if (lost_helpers(&t))
        return gr_fail(err, GR_DEVICE_ERROR,
                       "this process was forked in the middle of a gpured call, which cannot "
                       "finish without the parent's threads; make the call again");
    if (t.stopped) return gr_fail(err, GR_INTERRUPTED, "interrupted");
    if (t.next_task < n_tasks)
        return gr_fail(err, GR_MEMORY_ERROR, "could not allocate %lld bytes of CPU scratch memory",
                       (long long)scratch_bytes);
    return 0;
}
