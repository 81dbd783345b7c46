#include "gpu/compiled/compiled.h"

int gr_compiled_acquire(const gr_queue *queue, const gr_compilable *wanted, gr_kernel **kernel,
                        gr_error *err)
{
    *kernel = NULL;
    return 0;
}

void gr_compiled_release(gr_kernel *kernel) {}
