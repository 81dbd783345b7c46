/* Launches the kernels of one selection, whose slices are stored or are the values of a map.
 *
 * Only generated kernels can read a map. Once one of those is found not to be ready, nothing more
 * is launched, but the rest are still asked for, so that they are all compiled side by side. */
#ifndef GR_GPU_SELECTION_H
#define GR_GPU_SELECTION_H

#include "gpu/abi/ranks.h"
#include "gpu/runtime/runtime.h"

typedef struct {
    const gr_queue *queue;
    const gr_slices *slices;
    const gr_plan *map; /* Or NULL. */
    bool is_declined;
} gr_selection;

#define GR_READER_ID(name, ...) GR_READ_##name,
typedef enum { GR_QUANTILE_READERS(GR_READER_ID) GR_TOPK_READERS(GR_READER_ID) } gr_slice_reader;

int gr_launch_reader(gr_selection *selection, gr_slice_reader reader, gr_grid grid,
                     const void *parameter, gr_error *err);

/* For the kernels that read no slices. */
int gr_launch_between(const gr_selection *selection, gr_kernel *kernel, gr_grid grid,
                      const void *parameter, gr_error *err);

/* A map may have far more elements than its operands, and its scratch has to be in proportion to
 * those. */
bool gr_selection_may_take(const gr_selection *selection, int64_t scratch_bytes);

/* What the back end returns for a selection that ended with `status`. */
GR_INLINE int gr_selection_status(const gr_selection *selection, int status)
{
    return status == 0 && selection->is_declined ? GR_DECLINED : status;
}

#endif
