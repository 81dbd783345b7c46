/* What the binding needs of the compiled tier, beyond the mode in a gr_queue. */
#ifndef GR_GPU_SERVICE_H
#define GR_GPU_SERVICE_H

#include <stdatomic.h>

#include "core/backend.h"

/* Set once, before any queue has a mode but GR_COMPILE_off. */
typedef struct {
    char **command, **environment; /* Of the compiler's process. */
    const char *cache_folder;
    const char *build; /* Changes with the headers, the options and the compiler's release. */
} gr_compile_setup;

extern gr_compile_setup gr_compiling;

/* For tests and benchmarks. They are of the whole process. */
#define GR_COMPILE_COUNTS(X)                                                                       \
    X(compiled)     /* Times that a pattern asked for a compiled kernel, and got one... */         \
    X(interpreted)  /* ...or did not. */                                                           \
    X(compilations) /* Compilers started... */                                                     \
    X(failures)     /* ...and kernels that they did not make, or the driver did not load. */       \
    X(cache_hits)   /* Kernels loaded from the disk. */                                            \
    X(known)        /* Entries in the table now... */                                              \
    X(loaded)       /* ...and kernels in the driver, counting those that wait to be unloaded. */

#define GR_COUNT_FIELD(name) _Atomic int64_t name;
typedef struct {
    GR_COMPILE_COUNTS(GR_COUNT_FIELD)
} gr_compile_counts;

extern gr_compile_counts gr_counts;

/* Waits until no compilation is queued or running. */
int gr_finish_compiling(const gr_queue *queue, gr_error *err);

/* Why nothing can be kept in the cache's folder, or NULL. The folder is made if it is missing. */
const char *gr_cache_problem(void);

#endif
