/* The parameters of the keyed kernels, and the table of their named variants. */
#ifndef GR_GPU_KEYED_LAUNCH_H
#define GR_GPU_KEYED_LAUNCH_H

#include "core/keyed.h"
#include "gpu/abi/launch.h"

/* Columns: the dtype loaded, the reducer, and whether a count is folded beside it. */
#define GR_NAMED_SUMS(X)                                                                           \
    X(F32, sum, 0)                                                                                 \
    X(F32, sum, 1)                                                                                 \
    X(F64, long_sum, 0)                                                                            \
    X(F64, long_sum, 1)                                                                            \
    X(I32, int_sum, 0)                                                                             \
    X(I64, int_sum, 0)
#define GR_NAMED_EXTREMES(X) X(F32, extreme, 0) X(F64, extreme, 0)
#define GR_NAMED_MOMENTS(X) X(F32, moments, 0) X(F64, moments, 0)

/* Groups have no use for the extremes: they need a second result, to say which were empty. The
 * moments give any one result, and the others only the usual one. */
#define GR_NAMED_GROUPS(X) GR_NAMED_SUMS(X)
#define GR_NAMED_FEW_GROUPS(X) GR_NAMED_SUMS(X) GR_NAMED_MOMENTS(X)
#define GR_NAMED_BATCHES(X) GR_NAMED_SUMS(X) GR_NAMED_EXTREMES(X)
#define GR_NAMED_SEGMENTS(X) GR_NAMED_BATCHES(X) GR_NAMED_MOMENTS(X)

/* The folds that segments have for any map of floats. Each costs a copy of the interpreter. */
#define GR_FLOAT_SEGMENTS(X) X(F32, sum, 0) X(F32, sum, 1) X(F32, moments, 0)

/* Findings as kernels leave them: each position is stored as GR_NOWHERE less it, so that a zeroed
 * report is clean and atomicMax keeps the first. */
typedef struct {
    uint64_t bad, empty;
    int64_t first_offset, last_offset;
    uint64_t declined; /* See segments/batches.cuh. */
} gr_report;

/* Neighbouring columns are taken together, a strip of them at a time. */
typedef struct {
    int64_t count;
    int32_t log2_columns;
} gr_strips;

/* A range takes no more rows of a column than this, which bounds the error of the moments of
 * floats: see cuda/fold/running.cuh. */
enum { GR_MOST_RANGE_ROWS = 1 << 20 };

/* The words of a fold's Running, of that file. */
GR_CONSTEXPR int gr_running_words(int reducer, int dtype)
{
    return reducer == GR_R_moments && dtype != GR_F64 ? 3 : gr_state_words(reducer);
}

/* --- boundaries.cu --- */

/* One pass over the offsets checks them, and finds where the segments kernel's warps start. */
typedef struct {
    gr_offsets offsets;
    int64_t n_rows;
    gr_report *report;
    /* What the segments kernel reads in place of the offsets, or NULL: see gr_segment_walk. */
    uint16_t *low_bits, *tile_ends;
    int64_t *before;
    int64_t most_ranges;
    int32_t log2_tile_steps;
} gr_survey;

/* Each range takes 2 to this power of steps: the least that makes no more than `most_ranges`. */
GR_INLINE int gr_log2_range_steps(const gr_survey *survey, int64_t first_offset,
                                  int64_t last_offset)
{
    const int64_t last_step = gr_step_of(last_offset, first_offset, survey->offsets.count - 1);
    int log2 = survey->log2_tile_steps;
    /* A binary search. */
    for (int stride = 32; stride > 0; stride /= 2)
        if (log2 + stride < 64 && last_step >> (log2 + stride - 1) >= survey->most_ranges)
            log2 += stride;
    return log2;
}

enum { GR_HAS_ENDS = 1 << 15, GR_SURVEY_OFFSETS = 8 };

/* Marks some chunks: where a key differs from the one before, or where a bool is set. */
typedef struct {
    gr_runs runs;
    int64_t first_chunk, end_chunk;
    int64_t keys; /* Dense, where element 0 is that of row 0. */
} gr_marking;

typedef struct {
    gr_runs runs;
    gr_heads heads;
    bool uses_stash;
} gr_taking;

/* --- segments/batches.cuh --- */

enum { GR_BATCH_SEGMENTS = 4 * GR_WARP };

typedef struct {
    gr_offsets offsets;
    int64_t values, results;
    uint64_t n_rows, batch_rows; /* In all, and the most that a batch may have. */
    int32_t result_bytes;
    gr_report *report;
} gr_batching;

/* --- segments/range.cuh --- */

/* Rows and boundaries are merged into one sequence, in which each is a step, so that work is shared
 * out evenly whatever the segments' lengths. A tile is `tile_steps` steps, or for runs, whose
 * boundaries are marks on rows, that many rows. A warp walks a range of tiles down one strip. */
typedef struct {
    gr_strips strips;
    const uint32_t *marks;    /* NULL for segments, which have the next two. */
    const uint16_t *low_bits; /* Of each offset. */
    /* For a tile with no boundary, 0. Else GR_HAS_ENDS, and the low bits of how many boundaries
     * there are up to its end. */
    const uint16_t *tile_ends;
    const int64_t *before; /* How many boundaries precede each range, or with marks each chunk. */
    int64_t first_row, n_tiles, n_entries;
    int64_t n_ranges;
    int32_t range_tiles, range_entries, tile_steps;
    /* Each warp's own shared memory: the boundaries, the open states, the rows that each fold sees,
     * and then the planes. Folds of the same values share one, and any mask lies just before it. */
    int32_t warps_at_bytes, warp_bytes, seen_at_bytes;
    int32_t planes_at_bytes[GR_MAX_FOLDS];
    uint32_t first_in_plane; /* A bit for each fold that takes its values before any other does. */
    bool has_mask;
    bool spares_doubles; /* See gr_spares_doubles. */
} gr_segment_walk;

enum {
    GR_SEGMENT_THREADS = 128, /* The most in a block. */
    GR_LOG2_LANE_ROWS = 5,
    GR_LANE_ROWS = 1 << GR_LOG2_LANE_ROWS, /* Of a tile, whatever their dtype. */
    /* A word of heads for each lane, then a list of ends with one more before it. */
    GR_BOUNDARIES_BYTES = GR_WARP * 4 + (GR_WARP * GR_LANE_ROWS + 8) * 2,
    GR_OPEN_STATES = 2 * GR_WARP,
};

/* Where a lane's rows are in a plane. A spare pack sends those of any 8 neighbouring lanes to
 * different banks. */
GR_CONSTEXPR int gr_lane_rows_at(unsigned lane, unsigned element_bytes)
{
    return (int)(lane * (GR_LANE_ROWS * element_bytes + GR_PACK_BYTES));
}

#endif
