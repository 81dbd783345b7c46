/* The compiled tier, as a pattern sees it. The pattern says what kernel it would like, and is given
 * one if that has been compiled. If not, it launches a kernel that was built ahead of time, which
 * has to give the same bits. */
#ifndef GR_GPU_COMPILED_H
#define GR_GPU_COMPILED_H

#include <stdio.h>

#include "gpu/runtime/runtime.h"

typedef struct gr_compilable {
    const gr_program *program;
    const gr_program *op; /* Of a custom op, or NULL. */
    /* The class of the geometry. It is compared as bytes, so any padding must be zero. */
    const void *form;
    size_t form_bytes;
    /* Prints the C++ of a kernel named `generated`. It may read the form, and all of the programs
     * but their constants and each result's `parameter` and `initial`. */
    void (*write)(FILE *out, const struct gr_compilable *wanted);
    int64_t n_elements; /* That the launch maps: a measure of what compiling could save. */
} gr_compilable;

/* Sets `*kernel` if it is ready, and otherwise to NULL. */
int gr_compiled_acquire(const gr_queue *queue, const gr_compilable *wanted, gr_kernel **kernel,
                        gr_error *err);

/* Once its launches are queued. NULL is ignored. */
void gr_compiled_release(gr_kernel *kernel);

#endif
