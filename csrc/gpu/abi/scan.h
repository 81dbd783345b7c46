/* The parameter of the kernels that scan, and the table of those that are built for one op.
 *
 * A block scans `depth` positions of each of `lines` lines. Each line has `ranks` threads, and each
 * of those a run of neighbouring positions. So the parts of core/scan.h are runs, groups of runs,
 * blocks, and then the nodes of a tree over the blocks. */
#ifndef GR_GPU_SCAN_H
#define GR_GPU_SCAN_H

#include "core/scan.h"
#include "gpu/abi/launch.h"
#include "gpu/abi/widths.h"

enum {
    /* Runs and groups are odd, so that neighbours start in different banks with no gap between. */
    GR_LONGEST_RUN = 63, /* Its heads are the bits of one word. */
    GR_GROUP_RUNS = 17,
};

/* Columns: the function, the dtype loaded, and the dtype scanned. Each list is one module. */
#define GR_NAMED_SCANS_0(X)                                                                        \
    X(0, add, F16, F16)                                                                            \
    X(0, add, BF16, BF16)                                                                          \
    X(0, add, F32, F32)                                                                            \
    X(0, add, F64, F64)                                                                            \
    X(0, add, BOOL, I64)                                                                           \
    X(0, add, I32, I64)                                                                            \
    X(0, add, I32, I32)                                                                            \
    X(0, add, I64, I64)                                                                            \
    X(0, maximum, I32, I32)                                                                        \
    X(0, minimum, I32, I32)                                                                        \
    X(0, minimum, I64, I64)                                                                        \
    X(0, maximum, I64, I64)                                                                        \
    X(0, maximum, F32, F32)                                                                        \
    X(0, maximum, F64, F64)                                                                        \
    X(0, minimum, F32, F32)                                                                        \
    X(0, minimum, F64, F64)

#define GR_NAMED_SCANS_1(X)                                                                        \
    X(1, add, C64, C64)                                                                            \
    X(1, add, C128, C128)                                                                          \
    X(1, multiply, F16, F16)                                                                       \
    X(1, multiply, BF16, BF16)                                                                     \
    X(1, multiply, F32, F32)                                                                       \
    X(1, multiply, F64, F64)                                                                       \
    X(1, multiply, C64, C64)                                                                       \
    X(1, multiply, C128, C128)                                                                     \
    X(1, logaddexp, F16, F16)                                                                      \
    X(1, logaddexp, BF16, BF16)                                                                    \
    X(1, logaddexp, F32, F32)                                                                      \
    X(1, logaddexp, F64, F64)

/* The 32-bit words of the state that a function keeps, if that is more than its last result; else
 * 0. No program says what such a state is, so each of these has a row above. */
GR_CONSTEXPR int gr_scan_state_words(int function, int dtype)
{
    const bool is_complex = gr_dtype_in(dtype, GR_COMPLEXES);
    if (gr_dtype_in(dtype, GR_INTEGRAL)) return 0;
    if (function == GR_FN_add) return is_complex ? 8 : dtype == GR_F64 ? 4 : 2;
    if (function != GR_FN_multiply && function != GR_FN_logaddexp) return 0;
    return is_complex ? 6 : dtype == GR_F64 ? 4 : 3;
}

/* In shared memory, a node is an item and a flag. An odd pitch spreads nodes over the banks. */
GR_CONSTEXPR int gr_node_words(int item_words) { return (item_words + 1) | 1; }

/* What neighbouring threads take, as they read or write global memory. */
enum {
    GR_ALONG_LINES,   /* Neighbouring positions. */
    GR_ACROSS_LINES,  /* Neighbouring lines. */
    GR_ACROSS_JOINED, /* One position of neighbouring lines that have been joined. */
};

typedef struct {
    int32_t lines, ranks, run, depth;
    int32_t n_groups;
    uint32_t n_strips; /* Sets of lines that share a block. */
    int64_t n_steps;   /* The blocks along a line. */
    /* Short lines are joined end to end, and `depth` is then a multiple of this. Else 0. If there
     * are jumps between them, the walk has their wraps, and `ranks` is a multiple too. */
    int32_t period;
    int32_t reading, writing;
    int32_t first_source; /* The array that holds the first field, if it needs no map. */
    /* Bit k has each block ask the L2 cache for array k's part of the step that is this far on. */
    uint64_t prefetched;
    int32_t steps_ahead;

    /* Zeroed, if there are several steps: a ticket, and then the tree's levels from the lowest. */
    int64_t tree;
    int32_t n_levels, log2_fan;
    int64_t marks; /* A bit for each position, set at heads, and a spare word. Or 0. */
    int64_t carries_in, carries_out;
    int32_t spares_doubles; /* See gr_spares_doubles. */

    /* Shared memory has a plane of the stage for each field, the nodes, and an op's slots. */
    int32_t line_pitch; /* In elements. */
    int32_t planes_at_bytes[GR_MAX_FIELDS];
    int32_t nodes_at_bytes, line_nodes, slots_at_bytes;

    gr_code op;
    int32_t n_fields, has_initial, is_sequential;
    uint8_t dtypes[GR_MAX_FIELDS];
    uint8_t field_words[GR_MAX_FIELDS + 1]; /* Where each starts in an item, and the last ends. */
    uint8_t op_inputs[GR_MAX_OPERANDS];
    gr_constant initial[GR_MAX_FIELDS];
} gr_scan_launch;

typedef struct {
    gr_parameter common;
    gr_scan_launch scan;
} gr_scan_parameter;

typedef struct {
    const int64_t *heads;
    int64_t n_heads, length;
    uint32_t *marks;
} gr_marking;

#endif
