/* Waiting for the whole device would be the easy way to know that a kernel has finished, but it
 * would stall the caller, and break any other thread's graph capture. Events do neither. */
#include "gpu/runtime/loadable.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "gpu/runtime/device.h"
#include "gpu/runtime/driver.h"

/* The event follows the kernel's last launch on the stream. */
typedef struct use {
    struct use *next;
    void *stream, *event;
} use;

typedef struct loadable {
    gr_kernel kernel;
    struct loadable *next; /* Among the retired. */
    void *module, *owner;
    use *uses;
    /* Other streams may be destroyed, but this one's event can wait until the kernel retires. */
    atomic_bool ran_on_default_stream;
    bool has_unmarked_launch; /* Then it is never known to have finished. */
} loadable;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static loadable *retired[GR_MAX_GPUS];

gr_kernel *gr_loadable_load(int device, const void *cubin, const char *name, void *owner,
                            gr_error *err)
{
    loadable *l = calloc(1, sizeof *l);
    int status = l ? gr_cu.module_load_data(&l->module, cubin) : CU_ERROR_OUT_OF_MEMORY;
    if (status == CU_SUCCESS) {
        l->kernel.name = name;
        l->owner = owner;
        status = gr_kernel_bind(device, &l->kernel, l->module);
        if (status == CU_SUCCESS) return &l->kernel;
        gr_cu.module_unload(l->module);
    }
    free(l);
    gr_driver_check(status, "loading a compiled kernel", err);
    return NULL;
}

void *gr_loadable_owner(const gr_kernel *kernel) { return ((const loadable *)kernel)->owner; }

/* The rest need the lock, but for the two entry points. */

static void forget_finished_uses(loadable *l)
{
    for (use **link = &l->uses; *link;) {
        use *u = *link;
        if (gr_cu.event_query(u->event) == CU_ERROR_NOT_READY) {
            link = &u->next;
            continue;
        }
        *link = u->next;
        gr_cu.event_destroy(u->event);
        free(u);
    }
}

static use *use_of(loadable *l, void *stream)
{
    /* That one handle means a different stream on each thread. */
    for (use *u = l->uses; u && stream != (void *)CU_STREAM_PER_THREAD; u = u->next)
        if (u->stream == stream) return u;
    forget_finished_uses(l);
    use *u = malloc(sizeof *u);
    if (!u || gr_cu.event_create(&u->event, CU_EVENT_DISABLE_TIMING) != CU_SUCCESS) {
        free(u);
        return NULL;
    }
    u->stream = stream;
    u->next = l->uses;
    return l->uses = u;
}

static void mark(loadable *l, void *stream)
{
    const use *u = use_of(l, stream);
    if (!u || gr_cu.event_record(u->event, stream) != CU_SUCCESS) l->has_unmarked_launch = true;
}

static bool has_finished(loadable *l)
{
    if (l->ran_on_default_stream) {
        if (gr_stream_is_captured(NULL)) return false;
        mark(l, NULL);
        l->ran_on_default_stream = false;
    }
    forget_finished_uses(l);
    return !l->uses && !l->has_unmarked_launch;
}

void gr_loadable_note_launch(const gr_queue *queue, gr_kernel *kernel)
{
    loadable *l = (loadable *)kernel;
    if (!queue->stream) {
        atomic_store_explicit(&l->ran_on_default_stream, true, memory_order_relaxed);
        return;
    }
    pthread_mutex_lock(&lock);
    mark(l, queue->stream);
    pthread_mutex_unlock(&lock);
}

int gr_loadable_retire(int device, gr_kernel *kernel)
{
    int n_unloaded = 0;
    pthread_mutex_lock(&lock);
    ((loadable *)kernel)->next = retired[device];
    retired[device] = (loadable *)kernel;
    for (loadable **link = &retired[device]; *link;) {
        loadable *l = *link;
        if (!has_finished(l)) {
            link = &l->next;
            continue;
        }
        *link = l->next;
        gr_cu.module_unload(l->module);
        free(l);
        n_unloaded++;
    }
    pthread_mutex_unlock(&lock);
    return n_unloaded;
}
