/* The one parameter of a kernel, as the host fills it and the kernel reads it: a fixed header, then
 * words for whatever varies in number. */
#ifndef GR_GPU_LAUNCH_H
#define GR_GPU_LAUNCH_H

#include "core/program.h"

enum {
    GR_WARP = 32,
    GR_BLOCK_THREADS = 256, /* The most in a block. */
    /* A thread works on a tile: a few packs, each of neighbours along the inner axis, which one
     * 16-byte load can fetch. */
    GR_PACK_BYTES = 16,
    GR_TILE_BYTES = 64,
    GR_LEAN_TILE_BYTES = 128, /* In the lean interpreters. */
    /* In the columns pattern, a thread keeps this many neighbouring outputs. */
    GR_THREAD_COLUMNS = 4,
    /* A ticket is a counter that tells the last of some blocks that it is the last. A launch has up
     * to this many, of which each set of outputs takes one for each split and a few more. */
    GR_TICKETS = 1 << 15,
    GR_SPARE_TICKETS = 8,
};

/* A tile of single bytes is half as long, so that its mask fits in 32 bits. */
#define GR_TILE_PACKS(element_bytes)                                                               \
    (GR_TILE_BYTES / GR_PACK_BYTES / ((element_bytes) == 1 ? 2 : 1))

/* The usual result of a fold of `dtype`, for which named variants have code of their own. */
GR_INLINE gr_result gr_usual_result(int dtype, int reducer, bool counted)
{
    const bool is_index = gr_reducer_has(reducer, GR_HAS_INDEX);
    gr_result result = {0};
    result.kind = is_index ? GR_AS_INDEX : GR_AS_VALUE;
    if (counted) result.kind = GR_AS_MEAN;
    result.dtype = (uint8_t)(is_index || reducer == GR_R_int_sum ? GR_I64 : dtype);
    result.second = counted ? 1 : GR_NO_FOLD;
    return result;
}

/* Division by multiplication, exact for numerators below 2^63. */
typedef struct {
    int64_t value;
    uint64_t multiplier;
    int64_t shift;
} gr_divisor;

enum { GR_DIVISOR_WORDS = sizeof(gr_divisor) / 8 };

/* Axes that one flat index runs over, innermost first. Each is a gr_divisor for its extent and then
 * a stride in bytes for each array. */
typedef struct {
    int32_t at, count;
} gr_axes;

/* A flag of PUT: a LOAD follows, then a sum, difference or product of full-width floats with this
 * slot, which nothing else reads. An interpreter may then run the three as one step. */
enum { GR_PUT_FOR_ONE_LOAD = 1 };

/* An instruction in 32 bits. A constant is named by its word among the constants, in `b`. */
GR_INLINE uint32_t gr_step_encode(gr_instruction in, uint32_t b)
{
    return (uint32_t)(in.opcode | in.dtype << 4 | in.a << 8 | in.flags << 16) | b << 18;
}

GR_INLINE int gr_step_opcode(uint32_t step) { return (int)(step & 15); }
GR_INLINE int gr_step_dtype(uint32_t step) { return (int)(step >> 4 & 15); }
GR_INLINE int gr_step_a(uint32_t step) { return (int)(step >> 8 & 255); }
GR_INLINE int gr_step_flags(uint32_t step) { return (int)(step >> 16 & 3); }
GR_INLINE int gr_step_b(uint32_t step) { return (int)(step >> 18); }

/* A program's instructions and constants. Every `at` counts words. */
typedef struct {
    int32_t steps_at, n_steps, constants_at;
    uint32_t counters; /* One bit for each operand that is a counter. */
    /* The operands that are copied a tile ahead, and the first of the slots that they take. */
    uint32_t buffered;
    int32_t first_buffer;
    int32_t bundles_at;  /* For a lean interpreter, each fold's: see gpu/abi/bundles.h. */
    uint32_t prefetched; /* The operands that a keyed kernel asks the L2 cache for, a tile ahead. */
} gr_code;

/* The elements of one output: rows along the inner axis, cut into packs. A row's packs start
 * `peel` elements early, where that puts those of the lead array on 16-byte boundaries. */
typedef struct {
    gr_axes rows; /* None if there is one row. */
    int64_t n_rows, row_length;
    gr_divisor packs_per_row;
    int64_t n_tiles;  /* For each thread, were the output not split. */
    int32_t inner_at; /* A stride along the row for each array. */
    int32_t lead, peel_shift, peel_mask;
    /* Ranks work in teams of `spacing`, which read neighbouring packs. That is a power of two, and
     * `team_mask` is one less; or it is all the ranks, and the mask has every bit. */
    int32_t spacing, team_mask;
    /* Very short rows are joined into long ones. After each `period` of elements, an array then
     * moves on by its wrap as well as its stride. The period's value is 0 if they are not. */
    gr_divisor period;
    int32_t wraps_at;
    /* A pack may lie in two periods; or in the columns pattern, a thread's bytes in two words. */
    int32_t straddles;
} gr_walk;

enum { GR_STAGE_WRAPS = 2, GR_SWIZZLE_BITS = 128 - GR_PACK_BYTES };

/* Where a block of the short pattern finds the elements that it maps. They make up to three axes.
 * From `steps_at`, each operand has its stride along the first, and then a wrap for each other: how
 * much further it moves whenever the axis before comes to its end. */
typedef struct {
    int32_t n_elements, steps_at;
    uint32_t multipliers[GR_STAGE_WRAPS]; /* 2^32 over the number of elements between wraps. */
    uint32_t near; /* A bit for each operand with one wrap at most, and 32-bit steps. */
} gr_stage_loads;

/* How many neighbours in the stage a thread folds at once. */
#define GR_STAGE_TILE(element_bytes) ((element_bytes) == 1 ? 16 : (element_bytes) == 16 ? 4 : 8)

/* The short pattern: a block puts the elements of many outputs in shared memory, in the order in
 * which they lie in the lead array, and then 2^log2_fold_team threads fold each output. */
typedef struct {
    gr_axes outputs; /* Within a block. The index array's strides give positions in the stage. */
    int32_t n_outputs, step; /* `step` is from one element of an output to the next. */
    int32_t log2_fold_team;
    int32_t swizzle_shift, swizzle_mask;
    /* How many of an output's elements are read as tiles of neighbours: all, if it is swizzled. */
    int32_t tiled_length;
    int32_t in_packs;       /* Each such tile starts on a whole pack. */
    int32_t is_tiny;        /* See StagedOutputs::fold_tiny. */
    uint32_t usual_results; /* One bit each: see gr_is_usual_result. */
    /* To fill the stage by copying rows. Anything between the two addresses may be read. */
    int32_t log2_copy_team, row_pitch_bytes;
    int64_t data_start, data_end;
    /* To fill it by mapping. */
    gr_stage_loads loads;
    int32_t folds_apart; /* See gr_folds_apart. */
    int32_t values_at_bytes, plane_bytes;
    int32_t masks_at_bytes, mask_plane_bytes; /* Zero if nothing is masked. */
    uint8_t planes[GR_MAX_FOLDS];             /* Folds of the same values share one. */
} gr_stage;

/* The kinds of tile in which a staged output is folded: see StagedOutputs. */
#define GR_TINY_TILE(length) (1U << (length))
typedef enum {
    GR_TINY_TILES = GR_TINY_TILE(9) - 1,
    GR_NEIGHBOURS = GR_TINY_TILE(9),
    GR_EIGHTS = GR_NEIGHBOURS << 1,
    GR_UP_TO_FOURS = GR_EIGHTS << 1,
    GR_ALL_STAGE_TILES = (GR_UP_TO_FOURS << 1) - 1,
} gr_stage_tiles;

/* Tiny tiles have no masks, and so cannot leave NaNs out. */
GR_INLINE bool gr_folds_tiny(const gr_stage *stage, const gr_fold *folds, int n_folds)
{
    bool skips_nan = false;
    for (int j = 0; j < n_folds; j++) skips_nan |= folds[j].skips_nan;
    return stage->is_tiny && !skips_nan;
}

/* The length of the tile after which the rest of a tiny output comes in eights and fours. */
GR_INLINE int gr_first_tiny_tile(int length) { return length % 4 == 1 ? 5 : length % 4; }

typedef struct {
    int32_t n_arrays, addresses_at, first_output;
    gr_axes kept;
    int64_t n_kept, length; /* Outputs, and elements for each. */
    gr_walk walk;

    /* A block has `block_outputs` outputs, with `ranks` threads sharing each. `splits` blocks share
     * those outputs, and if that is more than one they leave states in `partials`, laid out as
     * [word][split][output], to be merged 2^log2_fan at a time. */
    int32_t block_outputs, ranks;
    int32_t ranks_are_inner; /* Else neighbouring threads have neighbouring outputs. */
    /* A fold's ranks are merged by halving, unless this is set and the fold has a narrow state and
     * a quick merge. A warp then merges all the ranks of an output. Only fixed lists can do so. */
    int32_t merges_by_warps;
    uint32_t output_blocks, splits;
    int64_t partials;
    int32_t log2_fan;
    int64_t tickets; /* Zeroed counters, or 0 for the module's own. */

    /* A block's states are in shared memory, as [word][rank * state_pitch + output]. */
    int32_t states_at_bytes, state_pitch, states_per_word;

    int32_t n_folds, n_results, state_words; /* The results are the first of the words. */
    gr_fold folds[GR_MAX_FOLDS];
    uint8_t state_offsets[GR_MAX_FOLDS];
    gr_code code;
    gr_stage stage;
} gr_launch;

/* The driver copies the whole parameter at each launch, so kernels that can make do with a short
 * one declare a prefix of the long one. */
enum { GR_SHORT_WORDS = 96, GR_MEDIUM_WORDS = 400, GR_LONG_WORDS = 1920 };

typedef struct {
    gr_launch launch;
    int64_t words[GR_SHORT_WORDS];
} gr_short_parameter;

typedef struct {
    gr_launch launch;
    int64_t words[GR_MEDIUM_WORDS];
} gr_medium_parameter;

typedef struct {
    gr_launch launch;
    int64_t words[GR_LONG_WORDS];
} gr_parameter;

#endif
