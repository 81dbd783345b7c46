/* One compilation, in a process of its own: gpured/_base/nvrtc.py. Whatever the compiler does
 * there, it cannot crash this process, or hold up its exit, a fork or a signal. */
#ifndef GR_GPU_CHILD_H
#define GR_GPU_CHILD_H

#include <stdatomic.h>

#include "core/error.h"
#include "gpu/compiled/bytes.h"

/* The values are the letters with which the child answers. */
typedef enum { GR_MADE_CUBIN = 'c', GR_NO_COMPILER = 'n', GR_COMPILER_FAILED = 'f' } gr_outcome;

/* Fills in `cubin` or `err`. It gives up once `*stops` is set, and the child is gone on return. */
gr_outcome gr_compile_in_child(gr_bytes source, const atomic_bool *stops, gr_bytes *cubin,
                               gr_error *err);

#endif
