/* When to look for a kernel on disk, when to compile it, and when to wait. Only calling threads
 * come here: a finished compilation lies in its entry until the next call loads it. */
#include "gpu/compiled/compiled.h"

#include "gpu/compiled/cache.h"
#include "gpu/compiled/key.h"
#include "gpu/compiled/service.h"
#include "gpu/compiled/table.h"
#include "gpu/runtime/loadable.h"
#include "gpu/tuning.h"

/* A program that runs only once never touches the disk. */
enum { CALL_THAT_READS_THE_DISK = 2 };

typedef struct {
    const gr_queue *queue;
    const gr_compilable *wanted;
    gr_entry *entry;
} request;

/* Roughly what the interpreter takes on an H100. Timing it with events would cost a small call more
 * than its kernel does. */
static double estimated_microseconds(const request *r)
{
    const double launch = 3;
    const double one_step_on_one_sm = 2.5e-5;
    const int walking_steps = 4;
    const gr_compilable *w = r->wanted;
    const int steps =
        walking_steps + w->program->n_instructions + (w->op ? w->op->n_instructions : 0);
    return launch + one_step_on_one_sm * steps * (double)w->n_elements /
                        gr_gpu_limits_of(r->queue->device)->multiprocessors;
}

static int lack_memory(gr_error *err)
{
    return gr_fail(err, GR_MEMORY_ERROR, "no memory to compile a program");
}

/* --- These need the entry's lock --- */

/* Takes over the cubin. */
static bool load(const request *r, gr_bytes *cubin, gr_error *err)
{
    const int device = r->queue->device;
    gr_kernel *kernel = gr_loadable_load(device, cubin->data, "generated", r->entry, err);
    gr_bytes_free(cubin);
    if (kernel) gr_table_set_kernel(device, r->entry, kernel);
    return kernel != NULL;
}

/* Loads the kernel from the disk, or else starts its compilation if that is allowed. */
static int fetch(const request *r, bool may_compile, gr_error *err)
{
    gr_bytes source = gr_source_of(r->wanted, r->queue->device);
    if (!source.data) return lack_memory(err);
    int status = 0;
    gr_bytes cubin = {0};
    if (gr_cache_read(source, &cubin) && load(r, &cubin, err)) {
        gr_counts.cache_hits++;
    } else if (may_compile) {
        r->entry->compilation = gr_compilation_start(&source);
        if (!r->entry->compilation) status = lack_memory(err);
    }
    gr_bytes_free(&source);
    return status;
}

/* A compilation that failed stays in the entry, and so is not repeated, until a call that waits
 * has been told of it. */
static int collect(const request *r, gr_error *err)
{
    gr_compilation *c = r->entry->compilation;
    if (c->cubin.data && !load(r, &c->cubin, &c->error)) gr_counts.failures++;
    const bool has_failed = !r->entry->kernel;
    if (has_failed && r->queue->compiling != GR_COMPILE_wait) return 0;
    if (has_failed) *err = c->error;
    gr_compilation_free(c);
    r->entry->compilation = NULL;
    return has_failed ? -1 : 0;
}

static int take_step(const request *r, gr_error *err)
{
    gr_entry *e = r->entry;
    if (e->kernel) return 0;
    if (e->compilation) return e->compilation->is_done ? collect(r, err) : 0;
    if (r->queue->compiling != GR_COMPILE_background) return fetch(r, true, err);

    e->microseconds += estimated_microseconds(r);
    const bool compiles =
        e->microseconds >= (double)gr_tuning.hot_microseconds && gr_compiler_is_ready();
    return ++e->n_calls == CALL_THAT_READS_THE_DISK || compiles ? fetch(r, compiles, err) : 0;
}

/* --- These do without, since a signal handler that runs in a wait may make the same call --- */

static int pursue(const request *r, gr_error *err)
{
    while (!r->entry->kernel) {
        pthread_mutex_lock(&r->entry->lock);
        const int status = take_step(r, err);
        pthread_mutex_unlock(&r->entry->lock);
        if (status < 0 || r->entry->kernel || r->queue->compiling != GR_COMPILE_wait) return status;
        if (gr_await_compilations(r->queue, err) < 0) return -1;
    }
    return 0;
}

static int find_kernel(const gr_queue *queue, const gr_compilable *wanted, gr_kernel **kernel,
                       gr_error *err)
{
    gr_bytes key = gr_key_of(wanted);
    gr_entry *entry = key.data ? gr_table_pin(queue->device, key.data, key.size) : NULL;
    gr_bytes_free(&key);
    if (!entry) return lack_memory(err);
    const int status = pursue(&(request){queue, wanted, entry}, err);
    if (status == 0) *kernel = entry->kernel;
    if (!*kernel) gr_table_unpin(entry);
    return status;
}

int gr_compiled_acquire(const gr_queue *queue, const gr_compilable *wanted, gr_kernel **kernel,
                        gr_error *err)
{
    *kernel = NULL;
    const int status =
        queue->compiling == GR_COMPILE_off ? 0 : find_kernel(queue, wanted, kernel, err);
    if (*kernel)
        gr_counts.compiled++;
    else
        gr_counts.interpreted++;
    return queue->compiling == GR_COMPILE_wait ? status : 0;
}

void gr_compiled_release(gr_kernel *kernel)
{
    if (kernel) gr_table_unpin(gr_loadable_owner(kernel));
}
