/* The threads. Any number of callers may use them at once, and they start again after a fork. */
#ifndef GR_CPU_POOL_H
#define GR_CPU_POOL_H

#include "cpu/backend.h"

enum { GR_CPU_MAX_THREADS = 1024, GR_CPU_ALIGNMENT = 64 };

/* One thread's share in one parallel loop. */
typedef struct {
    char *scratch; /* Aligned to GR_CPU_ALIGNMENT. It holds what this thread's last task left. */
    struct gr_cpu_team *team;
    bool is_caller;
    unsigned checks; /* Calls of gr_cpu_stopped. */
} gr_cpu_worker;

typedef void gr_cpu_task(void *context, int64_t index, gr_cpu_worker *worker);

/* Runs task 0 to n_tasks - 1 in any order, on the calling thread and on any helpers that are free.
 * A single task touches no other thread. Tasks run in the caller's floating-point mode and leave
 * no flags behind. Fails if it was interrupted, if it has no memory for `scratch_bytes`, or in a
 * child that was forked while helpers were at work on it. */
int gr_cpu_parallel_for(const gr_queue *queue, int64_t n_tasks, int64_t scratch_bytes,
                        gr_cpu_task *task, void *context, gr_error *err);

/* A task asks this every few milliseconds at least, and returns early if it is true. The
 * interpreter does the asking for a task that evaluates blocks. */
bool gr_cpu_stopped(gr_cpu_worker *worker);

/* For large scratch memory, where small pages cost a fault each and then miss the TLB. */
void gr_cpu_prefer_huge_pages(void *memory, int64_t bytes);

/* Memory for such scratch, or NULL. It is aligned to GR_CPU_ALIGNMENT, and goes back by `free`. */
void *gr_cpu_allocate_large(int64_t bytes);

/* The caller counts as one. From 1 to GR_CPU_MAX_THREADS. */
void gr_cpu_set_threads(int count);
int gr_cpu_threads(void);

/* Whether the calling thread goes without helpers, as one of another scheduler's should. */
void gr_cpu_work_alone(bool alone);

/* The most threads that a loop of the calling thread can have. */
int gr_cpu_usable_threads(void);

#endif
