/* The host's half of each access pattern: when it applies, and how its threads are dealt out. The
 * kernels are in the files of the same names in cuda/. */
#ifndef GR_GPU_PATTERNS_H
#define GR_GPU_PATTERNS_H

#include "gpu/patterns/parameter.h"

int gr_run_lines(const gr_queue *queue, const gr_plan *plan, const gr_variant *variant,
                 gr_error *err);

bool gr_suits_columns(const gr_plan *plan, const gr_variant *variant);
int gr_run_columns(const gr_queue *queue, const gr_plan *plan, const gr_variant *variant,
                   gr_error *err);

/* The most elements to an output for which the short pattern pays. */
int64_t gr_longest_short(const gr_plan *plan, const gr_variant *variant);
bool gr_suits_short(const gr_queue *queue, const gr_plan *plan, const gr_variant *variant);
int gr_run_short(const gr_queue *queue, const gr_plan *plan, const gr_variant *variant,
                 gr_error *err);

/* Gives each fold a plane of the stage, and returns how many there are. */
int gr_assign_planes(const gr_program *program, uint8_t *planes);

int gr_run_store(const gr_queue *queue, const gr_plan *plan, gr_error *err);

typedef struct {
    int64_t outputs, ranks;
} gr_block_shape;

/* How many threads could share an output of `tiles` tiles to good effect. */
int64_t gr_useful_ranks(const gr_queue *queue, int64_t tiles, int64_t n_outputs);

/* Deals out `slots` states, where outputs are neighbours in memory in runs of `width`. */
gr_block_shape gr_shape_for_columns(int64_t width, int64_t useful_ranks, int64_t slots);

/* Whether, going down columns, neighbouring warps read parts of the same cache lines. */
bool gr_columns_share_lines(const gr_plan *plan, gr_block_shape shape);

/* Sets a block's shape, and returns the shared memory that it needs with its states placed at
 * `at_bytes`. */
int gr_seat_block(gr_launch *launch, gr_block_shape shape, bool ranks_are_inner, int at_bytes);

/* Launches a kernel whose block has been seated and whose `walk.n_tiles` is set. If there are too
 * few outputs to fill the device it splits them among blocks. */
int gr_launch_split(const gr_queue *queue, gr_kernel *kernel, gr_grid grid, bool shares_lines,
                    gr_builder *b, gr_error *err);

#endif
