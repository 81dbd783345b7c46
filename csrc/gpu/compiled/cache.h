/* Cubins on disk, by the source that they were compiled from. Any number of threads and processes
 * may use it at once. Whatever goes wrong is a miss. */
#ifndef GR_GPU_CACHE_H
#define GR_GPU_CACHE_H

#include "gpu/compiled/bytes.h"

bool gr_cache_read(gr_bytes source, gr_bytes *cubin);
void gr_cache_write(gr_bytes source, gr_bytes cubin);

#endif
