/* The queue of compilations, and the threads that see them through. Those threads touch neither
 * CUDA nor Python, and exist only while there is work. */
#ifndef GR_GPU_COMPILATIONS_H
#define GR_GPU_COMPILATIONS_H

#include "core/backend.h"
#include "gpu/compiled/child.h"

/* Once `is_done`, it is its owner's again, and has a cubin or else an error. */
typedef struct gr_compilation {
    struct gr_compilation *next;
    gr_bytes source, cubin;
    gr_error error;
    atomic_bool is_done;
} gr_compilation;

/* Takes over the source. Returns NULL for want of memory. */
gr_compilation *gr_compilation_start(gr_bytes *source);

/* For NULL, or one that is done. */
void gr_compilation_free(gr_compilation *compilation);

/* Whether to start one that nobody waits for: not without a compiler, nor behind a long queue. */
bool gr_compiler_is_ready(void);

/* Sleeps until a compilation ends, or for a moment. Fails if the call has been interrupted. */
int gr_await_compilations(const gr_queue *queue, gr_error *err);

#endif
