/* The tiled pattern: see gpu/abi/tiled.h. It runs no program, so it is a job of the GPU alone. */
#ifndef GR_GPU_TILED_H
#define GR_GPU_TILED_H

#include "gpu/abi/tiled.h"
#include "gpu/runtime/runtime.h"

typedef struct {
    gr_tiled_launch launch;
    int tile;
    gr_grid grid;
} gr_tiled_geometry;

/* Takes a job without its splits or outputs, and chooses the splits. Returns false if it keeps
 * more than shared memory holds, or if its sums could differ from those that would be stored. */
bool gr_lay_out_tiled(int device, const gr_tiled *job, gr_tiled_geometry *geometry);

/* For a geometry whose job has been given its outputs. */
int gr_launch_tiled(const gr_queue *queue, const gr_tiled_geometry *geometry, gr_error *err);

#endif
