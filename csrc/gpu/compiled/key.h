/* What tells one compiled kernel from another: all that a gr_compilable's writer may read. */
#ifndef GR_GPU_KEY_H
#define GR_GPU_KEY_H

#include "gpu/compiled/bytes.h"
#include "gpu/compiled/compiled.h"

/* It is quick to make, and holds only within this process. Empty for want of memory. */
gr_bytes gr_key_of(const gr_compilable *wanted);

/* The C++ as a string, with its final zero. Its first line names the build and the GPU's kind, so
 * the same source always means the same cubin. Empty for want of memory. */
gr_bytes gr_source_of(const gr_compilable *wanted, int device);

#endif
