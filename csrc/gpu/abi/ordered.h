/* The parameter of the kernel for custom ops. */
#ifndef GR_GPU_ORDERED_H
#define GR_GPU_ORDERED_H

#include "core/ordered.h"
#include "gpu/abi/launch.h"

/* A block is one warp at most, so that its many barriers cost nothing. */
enum { GR_ORDERED_THREADS = 32 };

/* Each field has three of the interpreter's slots: planes of the left and the right items of pairs,
 * and of what the op makes of them. A plane has one item for each element of each thread's tile. */
enum { GR_QUEUE_PLANES = 3 };

typedef struct {
    gr_code op;
    gr_axes reduced;
    gr_items results;
    gr_segments segments;
    gr_pieces pieces;
    int64_t n_tiles; /* Groups of outputs that share a block. */

    /* A plane is 2^log2_outputs outputs by 2^log2_depth places in their queues. Whichever of the
     * two is nearer in memory has the low bits of an item's number, and so a shift of zero. */
    int32_t log2_outputs, output_shift;
    int32_t log2_depth, place_shift;

    int32_t first_slot; /* Of the planes. */
    /* In shared memory, after the slots. Each array spans the three planes. */
    int32_t closes_at_bytes, filled_at_bytes;
    int32_t list_at_bytes; /* Room for the numbers of one plane's items. */
} gr_ordered_launch;

typedef struct {
    gr_parameter common;
    gr_ordered_launch ordered;
} gr_ordered_parameter;

#endif
