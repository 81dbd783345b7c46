/* The geometry of a launch: its pattern, tile, threads, splits and order of merging. It is worked
 * out from a plan and a device's limits alone, with no kernel in sight, so any kernel that is given
 * it folds the same elements in the same order. The kernels are in cuda/patterns/. */
#ifndef GR_GPU_GEOMETRY_H
#define GR_GPU_GEOMETRY_H

#include "gpu/patterns/parameter.h"

typedef struct gr_gpu_order gr_gpu_order;

typedef struct {
    gr_pattern pattern;
    gr_variant variant;
    const gr_gpu_order *order; /* To be kept, or NULL: see gpu/patterns/order.h. */
    int64_t stage_outputs;     /* In the short pattern, the most that a block takes. */
    gr_grid grid;
    gr_builder builder; /* The parameter, lacking only the addresses of scratch memory. */
    bool has_remainder; /* Some outputs are left for gr_lay_out_short_remainder. */
} gr_geometry;

/* For a program that reduces along axes, or stores. */
int gr_geometry_of(const gr_gpu_limits *limits, const gr_plan *plan, gr_geometry *g, gr_error *err);

/* The rest of a geometry, once its pattern, variant and order are set. */
void gr_lay_out(const gr_gpu_limits *limits, const gr_plan *plan, gr_geometry *g);

/* Launches a kernel with the scratch memory that its splits need. `launch` is in `parameter`. */
int gr_launch_in_splits(const gr_queue *queue, gr_kernel *kernel, gr_grid grid, gr_launch *launch,
                        const void *parameter, gr_error *err);

/* Launches a kernel that was compiled for the geometry's pattern and variant. */
int gr_launch_geometry(const gr_queue *queue, gr_kernel *kernel, gr_geometry *g, gr_error *err);

/* --- When each pattern suits a plan, and the rest of its geometry once the variant is set --- */

void gr_lay_out_lines(const gr_gpu_limits *limits, const gr_plan *plan, gr_geometry *g);
void gr_lay_out_store(const gr_gpu_limits *limits, const gr_plan *plan, gr_geometry *g);

/* In the lines pattern, how many neighbouring outputs a thread of a generated kernel can take, and
 * whether it then loads an operand for them all at once: see cuda/patterns/abreast.cuh. */
int gr_outputs_abreast(const gr_plan *plan);
bool gr_is_abreast(const gr_plan *plan, int k);

bool gr_suits_columns(const gr_plan *plan, const gr_variant *variant);
void gr_lay_out_columns(const gr_gpu_limits *limits, const gr_plan *plan, gr_geometry *g);

/* The most elements to an output for which the short pattern pays. */
int64_t gr_longest_short(const gr_plan *plan, const gr_variant *variant);
/* Whether it can serve at all, with up to `n_outputs` to a block. */
bool gr_can_stage(const gr_gpu_limits *limits, const gr_plan *plan, const gr_variant *variant,
                  int64_t n_outputs);
bool gr_suits_short(const gr_gpu_limits *limits, const gr_plan *plan, const gr_variant *variant);
void gr_lay_out_short(const gr_gpu_limits *limits, const gr_plan *plan, gr_geometry *g);
void gr_lay_out_short_remainder(const gr_gpu_limits *limits, const gr_plan *plan, gr_geometry *g);

#endif
