/* The order in which a GPU applies a custom op, and the parameters of the kernels that do.
 *
 * The order follows from positions alone. It is the balanced tree whose nodes are the aligned runs
 * of 2^level positions along the reduced axes. A node is the op of its two halves, or just one of
 * them if the other is unfilled. An element is unfilled if it is masked, or beyond the end, or in
 * another segment than the one whose result is wanted. So kernels that cut the work differently
 * give the same bits, as long as they cut it at nodes. */
#ifndef GR_GPU_ORDERED_H
#define GR_GPU_ORDERED_H

#include "core/ordered.h"
#include "gpu/abi/launch.h"

/* --- The interpreter --- */

enum {
    GR_ORDERED_THREADS = 32, /* A block is one warp at most, so that its barriers cost nothing. */
    /* Each field has three of the interpreter's slots: planes of the left and the right items of
     * pairs, and of what the op makes of them. A plane has an item for each element of each
     * thread's tile. */
    GR_QUEUE_PLANES = 3,
    GR_MOST_SHELVES = 14,
};

typedef struct {
    gr_code op;
    gr_axes reduced;
    gr_items results;
    gr_segments segments;
    gr_pieces pieces;
    int64_t n_tiles; /* Groups of outputs that share a block. */
    /* A block folds `split_pieces` neighbouring pieces, each of 2^piece_level batches. */
    int64_t n_splits, split_pieces;
    int32_t piece_level;

    /* A plane is 2^log2_outputs outputs by 2^log2_depth places in their queues. Whichever of the
     * two is nearer in memory has the low bits of an item's number, and so a shift of zero. */
    int32_t log2_outputs, output_shift;
    int32_t log2_depth, place_shift;
    int32_t is_evenly_spaced; /* Whether a thread's items differ in only one of the two. */

    int32_t first_slot; /* Of the planes. */
    /* In shared memory, after the slots. There are flags only if items can be unfilled. */
    int32_t n_shelves, shelves_at_bytes;
    int32_t ends_at_bytes;
    int32_t has_flags, flags_at_bytes;
    int32_t prefetches;
} gr_ordered_launch;

typedef struct {
    gr_parameter common;
    gr_ordered_launch ordered;
} gr_ordered_parameter;

/* --- The compiled tier --- */

/* A row of the buffer in which a warp transposes elements of some size. */
#define GR_TURN_BYTES(element_bytes) (GR_WARP * (element_bytes) + GR_PACK_BYTES)
/* Room for all the nodes over a warp's elements, with a gap after every 32. */
#define GR_PYRAMID_SEATS(lane_elements) (2 * (lane_elements) * (GR_WARP + 1))
/* A piece in scratch memory: its fields, a flag, and the segment that it closes. */
#define GR_PIECE_BYTES(item_words) (((item_words) / 2 + 2) * 8)
/* How many bits of a segment's number a team finds at each step of its search. */
#define GR_SEARCH_BITS(log2_team) ((log2_team) ? (log2_team) : 1)

typedef struct {
    gr_code op;
    gr_axes reduced;
    gr_items results;
    gr_segments segments;
    gr_divisor n_kept;

    /* The launch makes `n_pieces` of each output. Several go to `to`, as [piece][output]. */
    int64_t n_pieces, to;
    /* Each is made of `piece_length` elements; or, if `from` is set, of 2^log2_fan of the `n_from`
     * pieces that an earlier launch left there. */
    int64_t piece_length, from, n_from;
    int32_t log2_fan;

    int32_t search_shift; /* Of the first bits that the search for a segment finds. */
    /* A warp's shared memory starts with its buffer, which is also its pyramid. */
    int32_t warp_bytes, stacks_at_bytes;
    int32_t prefetches;
} gr_teams_launch;

typedef struct {
    gr_teams_launch own;
    gr_parameter common;
} gr_teams_parameter;

#endif
