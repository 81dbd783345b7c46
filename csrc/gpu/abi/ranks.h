/* The parameters of the kernels in cuda/kernels/quantiles.cu and topk.cu. Each is built for keys of
 * 32 bits, which serve narrower elements too, and for keys of 64.
 *
 * A warp works on 2^log2_width neighbouring slices at once. Lanes that are that far apart form the
 * team of one slice, and take its elements in turn. */
#ifndef GR_GPU_RANKS_H
#define GR_GPU_RANKS_H

#include "core/ranks.h"
#include "gpu/abi/launch.h"

enum {
    GR_LOG2_WARP_LANES = 5,
    /* A lane that sorts holds this many keys, or this many bytes of them. */
    GR_FEW_SORTED_KEYS = 8,
    GR_SORTED_BYTES = 128,
    GR_SORTING_THREADS = 128,
    /* A block that narrows slices by itself has a power of two of threads, up to this. It ranks
     * this many keys directly, in the room that its counts took. */
    GR_NARROWING_THREADS = 512,
    GR_RANKED_KEYS = 128,
    GR_LEAST_DIGIT_BITS = 8,
    GR_LOG2_BLOCK_COUNTS = 13, /* The most in shared memory. */
};

/* The kernels that read slices, which are also generated to read a map. Columns: name, parameter,
 * the most threads in a block, and the least blocks on an SM. */
#define GR_QUANTILE_READERS(X)                                                                     \
    X(sort_few, gr_quantiles_launch, GR_SORTING_THREADS, 8)                                        \
    X(sort_many, gr_quantiles_launch, GR_SORTING_THREADS, 7)                                       \
    X(narrow_slices, gr_quantiles_launch, GR_NARROWING_THREADS, 2)                                 \
    X(tally_digits, gr_digit_tally_launch, GR_BLOCK_THREADS, 4)                                    \
    X(tally_jointly, gr_digit_tally_launch, GR_BLOCK_THREADS, 4)                                   \
    X(draw_samples, gr_bracket_launch, GR_BLOCK_THREADS, 4)                                        \
    X(fill_brackets, gr_bracket_launch, GR_BLOCK_THREADS, 4)

#define GR_TOPK_READERS(X)                                                                         \
    X(play_in_registers, gr_topk_launch, GR_BLOCK_THREADS, 4)                                      \
    X(build_leaves, gr_topk_launch, GR_BLOCK_THREADS, 4)                                           \
    X(play_tree, gr_topk_launch, GR_BLOCK_THREADS, 3)

/* The start of the shared memory of a block that narrows. Its counts follow, and then its cache. */
typedef struct {
    unsigned long long least[GR_WARP], greatest[GR_WARP], found[2][GR_WARP];
    uint32_t n_below_top[GR_WARP], digit[GR_WARP], n_before[GR_WARP], n_inside[GR_WARP];
    uint32_t warp_totals[GR_NARROWING_THREADS];
} gr_narrowing_state;

typedef struct {
    int log2_width, digit_bits;
    int cached_tiles; /* How many of its warps' tiles a block keeps in shared memory. */
} gr_narrowing;

/* Out-of-range keys go to a spare digit, so that counting needs no branch. */
GR_INLINE int gr_block_counts_bytes(int log2_width, int digit_bits)
{
    return (int)gr_round_up((((1 << digit_bits) + 1) << log2_width) * 4, GR_PACK_BYTES);
}

typedef struct {
    gr_quantiles job;
    gr_narrowing narrowing;
    int quantile_blocks; /* How many blocks share out the quantiles of the same slices. */
} gr_quantiles_launch;

/* Two keys between which a quantile very likely lies, and what one pass found about them. */
typedef struct {
    uint64_t bounds[2];
    unsigned long long n_below_low, n_to_low, n_to_high, n_below_top, n_between;
} gr_bracket;

typedef struct {
    gr_slices slices;
    gr_key_order order;
    int64_t samples, sample_size; /* Keys, for each slice. */
    gr_narrowing narrowing;       /* Of the samples. */
    double q, sigmas;             /* How far off each bound is drawn, in standard deviations. */
    gr_bracket *brackets;
    int64_t candidates, capacity; /* Room for the keys between the bounds, for each slice. */
    int64_t splits;               /* The blocks that share a slice. */
} gr_bracket_launch;

typedef struct {
    gr_digit_tally tally;
    gr_key_order order;
    int log2_width;
    int64_t splits, candidates, capacity;
} gr_digit_tally_launch;

/* For a search whose state stays on the GPU. */
typedef struct {
    gr_quantiles job;
    gr_target *targets;
    uint64_t *counts; /* They are left as zeros. */
    const gr_bracket *brackets;
    int64_t capacity;
    int digit_bits;
    bool is_last;
} gr_search_launch;

enum {
    GR_TOPK_KEYS = 16, /* That a lane holds. */
    /* Longer slices are cut into leaves, under a tree in which a node has a child for each lane. */
    GR_LOG2_LEAF = 8,
    GR_MAX_LEVELS = 6, /* So that 32 bits number the nodes. */
};

/* The best element under a node that has not been taken yet. */
typedef struct {
    uint64_t key; /* Inverted if the least are wanted. */
    int64_t index;
} gr_contender;

typedef struct {
    gr_topk job;
    gr_key_order order;
    int log2_width, n_levels;
    int level;                           /* The one to be built. */
    int level_starts[GR_MAX_LEVELS + 1]; /* Among a slice's nodes, from the leaves up. */
    gr_contender *nodes;
} gr_topk_launch;

#define GR_LAUNCH_MEMBER(name, parameter, ...) parameter of_##name;
typedef union {
    GR_QUANTILE_READERS(GR_LAUNCH_MEMBER)
    GR_TOPK_READERS(GR_LAUNCH_MEMBER)
} gr_rank_launches;

/* For a generated kernel. The map's rows are all its reduced axes. */
typedef struct {
    gr_rank_launches own;
    gr_medium_parameter map;
} gr_mapped_ranks_launch;

#endif
