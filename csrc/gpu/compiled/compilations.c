#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier): for POSIX. */

#include "gpu/compiled/compilations.h"

#include <pthread.h>
#include <signal.h>
#include <time.h>
#include <unistd.h>

#include "core/cpus.h"
#include "gpu/compiled/cache.h"
#include "gpu/compiled/service.h"
#include "gpu/tuning.h"

enum { LONG_QUEUE = 64, MOMENT_NS = 20000000, SECOND_NS = 1000000000 };

gr_compile_setup gr_compiling;
gr_compile_counts gr_counts;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t progress = PTHREAD_COND_INITIALIZER;
static gr_compilation *first, **last = &first;
static atomic_int n_unfinished;
static int n_threads;
static atomic_bool lacks_compiler, is_exiting;

/* The process that has the threads. One forked from it has none, and may find the lock held. */
static _Atomic pid_t owner;

static void stop_at_exit(void)
{
    if (getpid() != owner) return;
    pthread_mutex_lock(&lock);
    is_exiting = true;
    while (n_threads > 0) pthread_cond_wait(&progress, &lock);
    pthread_mutex_unlock(&lock);
}

static void compile(gr_compilation *c)
{
    const gr_outcome outcome = gr_compile_in_child(c->source, &is_exiting, &c->cubin, &c->error);
    if (outcome == GR_MADE_CUBIN) gr_cache_write(c->source, c->cubin);
    lacks_compiler = outcome == GR_NO_COMPILER;
}

/* These two need the lock. */

static gr_compilation *take_first(void)
{
    gr_compilation *c = first;
    first = c->next;
    if (!first) last = &first;
    return c;
}

static void finish(gr_compilation *c)
{
    if (!c->cubin.data) gr_counts.failures++;
    gr_bytes_free(&c->source);
    c->is_done = true;
    n_unfinished--;
    pthread_cond_broadcast(&progress);
}

static void *work(void *unused)
{
    pthread_mutex_lock(&lock);
    while (first && !is_exiting) {
        gr_compilation *c = take_first();
        pthread_mutex_unlock(&lock);
        compile(c);
        pthread_mutex_lock(&lock);
        finish(c);
    }
    n_threads--;
    pthread_cond_broadcast(&progress);
    pthread_mutex_unlock(&lock);
    return NULL;
}

static int most_threads(void) { return (int)gr_min(gr_usable_cpus(), gr_tuning.compilers); }

/* The thread inherits a mask that leaves every signal to the program's own threads. */
static void add_thread(void)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    if (pthread_create(&thread, NULL, work, NULL) == 0) {
        pthread_detach(thread);
        n_threads++;
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

gr_compilation *gr_compilation_start(gr_bytes *source)
{
    gr_compilation *c = calloc(1, sizeof *c);
    if (!c) return NULL;
    c->source = *source;
    *source = (gr_bytes){0};

    pthread_mutex_lock(&lock);
    if (!owner) {
        owner = getpid();
        atexit(stop_at_exit);
    }
    *last = c;
    last = &c->next;
    n_unfinished++;
    if (n_threads < most_threads() && !is_exiting) add_thread();
    if (n_threads == 0) {
        gr_fail(&c->error, GR_DEVICE_ERROR, "no thread could be started to compile on");
        finish(take_first());
    }
    pthread_mutex_unlock(&lock);
    return c;
}

void gr_compilation_free(gr_compilation *compilation)
{
    if (compilation) gr_bytes_free(&compilation->cubin);
    free(compilation);
}

bool gr_compiler_is_ready(void) { return !lacks_compiler && n_unfinished < LONG_QUEUE; }

int gr_await_compilations(const gr_queue *queue, gr_error *err)
{
    if (owner && getpid() != owner) /* A signal handler forked. */
        return gr_fail(err, GR_DEVICE_ERROR, "the process was forked while it was compiling");
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_sec += (until.tv_nsec + MOMENT_NS) / SECOND_NS;
    until.tv_nsec = (until.tv_nsec + MOMENT_NS) % SECOND_NS;
    pthread_mutex_lock(&lock);
    pthread_cond_timedwait(&progress, &lock, &until);
    pthread_mutex_unlock(&lock);
    if (queue->interrupted && queue->interrupted(queue->context))
        return gr_fail(err, GR_INTERRUPTED, "interrupted");
    return 0;
}

int gr_finish_compiling(const gr_queue *queue, gr_error *err)
{
    while (n_unfinished > 0)
        if (gr_await_compilations(queue, err) < 0) return -1;
    return 0;
}
