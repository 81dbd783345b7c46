/* What is known of each kernel that could be compiled, for each GPU. It is thread-safe, and
 * bounded: the entries least recently used are forgotten, and their kernels unloaded. */
#ifndef GR_GPU_TABLE_H
#define GR_GPU_TABLE_H

#include <pthread.h>

#include "gpu/compiled/compilations.h"
#include "gpu/runtime/runtime.h"

typedef struct gr_entry {
    /* The table's own. */
    struct gr_entry *next_in_bucket, *newer, *older;
    uint64_t hash;
    size_t key_bytes;
    atomic_int n_pins;

    gr_kernel *_Atomic kernel;

    /* The way to a kernel, which one thread at a time may move along. */
    pthread_mutex_t lock;
    gr_compilation *compilation;
    double microseconds; /* Spent in the interpreter, by estimate. */
    int64_t n_calls;

    char key[];
} gr_entry;

/* Finds or makes an entry, which stays until it is unpinned. Returns NULL for want of memory. */
gr_entry *gr_table_pin(int device, const char *key, size_t key_bytes);
void gr_table_unpin(gr_entry *entry);

/* For a pinned entry that has none. */
void gr_table_set_kernel(int device, gr_entry *entry, gr_kernel *kernel);

#endif
