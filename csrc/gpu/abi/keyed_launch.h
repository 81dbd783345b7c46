/* The parameters of the keyed kernels, and the table of their named variants. */
#ifndef GR_GPU_KEYED_LAUNCH_H
#define GR_GPU_KEYED_LAUNCH_H

#include "core/keyed.h"
#include "gpu/abi/launch.h"

/* Columns: the dtype loaded, the reducer, and whether a count is folded beside it. */
#define GR_NAMED_GROUPS(X)                                                                         \
    X(F32, sum, 0)                                                                                 \
    X(F32, sum, 1)                                                                                 \
    X(F64, long_sum, 0)                                                                            \
    X(F64, long_sum, 1)                                                                            \
    X(I32, int_sum, 0)                                                                             \
    X(I64, int_sum, 0)

/* Groups have no use for the extremes: they need a second result, to say which were empty. */
#define GR_NAMED_SEGMENTS(X) GR_NAMED_GROUPS(X) X(F32, extreme, 0) X(F64, extreme, 0)

/* Findings as kernels leave them: each position is stored as GR_NOWHERE less it, so that a zeroed
 * report is clean and atomicMax keeps the first. */
typedef struct {
    uint64_t bad, empty;
    int64_t first_offset, last_offset;
    uint64_t declined; /* See segment_lanes.cuh. */
} gr_report;

/* Neighbouring columns are taken together, a strip of them at a time. */
typedef struct {
    int64_t count;
    int32_t log2_columns;
} gr_strips;

/* --- boundaries.cu --- */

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

/* Each range takes 2 to this power of the path's steps. */
GR_INLINE int gr_log2_range_steps(const gr_survey *survey, int64_t first_offset,
                                  int64_t last_offset)
{
    const int64_t last_step = gr_step_of(last_offset, first_offset, survey->offsets.count - 1);
    int log2 = survey->log2_tile_steps;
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

/* --- segment_lanes.cuh --- */

enum { GR_BATCH_SEGMENTS = 4 * GR_WARP };

typedef struct {
    gr_offsets offsets;
    int64_t values, results;
    uint64_t n_rows, batch_rows; /* In all, and the most that a batch may have. */
    bool least;
    gr_report *report;
} gr_batching;

/* --- segments.cuh --- */

/* A tile is `tile_steps` steps of the path over rows and boundaries, or with marks, that many rows.
 * A warp walks a range of tiles down one strip. */
typedef struct {
    gr_strips strips;
    const uint16_t *marks;    /* NULL for segments, which have the next two. */
    const uint16_t *low_bits; /* Of each offset. */
    /* For a tile with no boundary, 0. Else GR_HAS_ENDS, and the low bits of how many boundaries
     * there are up to its end. */
    const uint16_t *tile_ends;
    const int64_t *before; /* How many boundaries precede each range, or with marks each chunk. */
    int64_t first_row, n_tiles, n_entries;
    int64_t n_ranges;
    int32_t range_tiles, range_entries, tile_steps;
    /* Each warp's own shared memory: the boundaries, the masks, then the planes. */
    int32_t warps_at_bytes, warp_bytes, planes_at_bytes;
} gr_segment_walk;

enum {
    GR_SEGMENT_THREADS = 128, /* The most in a block. */
    /* A word of heads for each lane, then a list of ends with one more at each side. */
    GR_BOUNDARIES_BYTES = GR_WARP * 4 + (GR_WARP * GR_TILE_BYTES / 4 + 8) * 2,
    GR_MASK_PLANE_BYTES = GR_WARP * 2,
    /* A spare element after every 32 spreads segments of any length over the banks. */
    GR_PLANE_PITCH = GR_WARP + 1,
    GR_PLANE_BYTES = GR_PLANE_PITCH * GR_TILE_BYTES,
};

/* --- groups.cuh --- */

/* How a word of a bin takes a term. Zero is neutral for each, so a table starts as zeroed memory.
 */
#define GR_BIN_OPS(X) X(ADD) X(ADD_REAL) X(MULTIPLY) X(MULTIPLY_REAL) X(MAX) X(OR) X(XOR)

#define GR_BIN_OP_ID(op) GR_BIN_##op,
typedef enum { GR_BIN_OPS(GR_BIN_OP_ID) } gr_bin_op;

/* Atomics change one word at a time, so a wider state is held as words that stand alone, some of
 * which need a first pass over the data to have finished. cuda/fold/bins.cuh gives their meanings.
 */
typedef struct {
    int n_words, n_first_pass;
    gr_bin_op first_op, other_op;
} gr_bin_form;

/* A form with no words cannot be split like that, and is merged under a lock. */
GR_INLINE gr_bin_form gr_bin_form_of(int reducer)
{
    switch (reducer) {
    case GR_R_count:
    case GR_R_int_sum: return (gr_bin_form){1, 1, GR_BIN_ADD, GR_BIN_ADD};
    case GR_R_int_prod: return (gr_bin_form){1, 1, GR_BIN_MULTIPLY, GR_BIN_MULTIPLY};
    case GR_R_bit_and:
    case GR_R_bit_or: return (gr_bin_form){1, 1, GR_BIN_OR, GR_BIN_OR};
    case GR_R_bit_xor: return (gr_bin_form){1, 1, GR_BIN_XOR, GR_BIN_XOR};
    case GR_R_sum:
    case GR_R_long_sum: return (gr_bin_form){1, 1, GR_BIN_ADD_REAL, GR_BIN_ADD_REAL};
    case GR_R_prod: return (gr_bin_form){1, 1, GR_BIN_MULTIPLY_REAL, GR_BIN_MULTIPLY_REAL};
    case GR_R_extreme: return (gr_bin_form){1, 1, GR_BIN_MAX, GR_BIN_MAX};
    case GR_R_arg_extreme: return (gr_bin_form){2, 1, GR_BIN_MAX, GR_BIN_MAX};
    case GR_R_moments: return (gr_bin_form){4, 2, GR_BIN_ADD_REAL, GR_BIN_ADD_REAL};
    case GR_R_log_sum: return (gr_bin_form){3, 1, GR_BIN_MAX, GR_BIN_ADD_REAL};
    case GR_R_norm: return (gr_bin_form){3, 3, GR_BIN_ADD_REAL, GR_BIN_ADD_REAL};
    case GR_R_complex_sum: return (gr_bin_form){2, 2, GR_BIN_ADD_REAL, GR_BIN_ADD_REAL};
    default: return (gr_bin_form){0, 0, GR_BIN_OR, GR_BIN_OR};
    }
}

GR_INLINE gr_bin_op gr_bin_op_of(gr_bin_form form, int word)
{
    return word == 0 ? form.first_op : form.other_op;
}

/* A locked cell is a flag and then a state. */
enum { GR_CELL_WORDS = 1 + GR_MAX_STATE_WORDS };

typedef struct {
    gr_strips strips;
    /* Dense int32 or int64, where element 0 is that of row 0. */
    int64_t labels;
    int32_t label_dtype;
    int32_t pass;
    int64_t first_row, end_row, block_rows;

    /* The table has `n_labels` of the `size` groups, from `first_label`. */
    int64_t size, first_label;
    uint32_t n_labels;
    uint64_t *table; /* [word][label][column] */
    uint64_t *cells; /* [locked fold][replica][label][column] */
    int32_t n_words, n_replicas;
    uint8_t places[GR_MAX_FOLDS]; /* Each fold's first word, or its number among the locked. */
    gr_report *report;

    /* A block's own table, as [word][label][copy][column]. `spread` is copies times columns: 0 for
     * no such table, and the block's size if each thread has its own bins. */
    int32_t spread, bins_at_bytes;
    int32_t hot_votes;
} gr_grouping;

#endif
