/* Keyed reductions: one axis, whose positions ("rows") are folded by segment, by run or by group.
 * The other axes make the columns, each of which is reduced on its own.
 *
 * A keyed plan is an ordered plan with one reduced axis. Along that axis, an output's stride leads
 * from one segment's or group's result to the next. Results that saw no element are finished from
 * the identity, and none may depend on the plan's length: a mean brings its own count. */
#ifndef GR_KEYED_H
#define GR_KEYED_H

#include "core/backend.h"

/* Plans a pass whose one reduced axis is the keyed one. */
int gr_plan_keyed(const gr_pass *pass, gr_plan *plan, gr_error *err);

/* Plans a pass of one axis that stores a value for each row, in order. The back end says where. */
int gr_plan_rows(const gr_pass *pass, gr_plan *plan, gr_error *err);

#define GR_NOWHERE INT64_MAX

/* The first of each thing that the caller may have to refuse, or GR_NOWHERE. */
typedef struct gr_findings {
    int64_t bad;   /* The position of a label or an offset. The results are then undefined. */
    int64_t empty; /* A segment with no rows. */
} gr_findings;

/* The boundaries of segments: at least one int32 or int64, aligned and native. */
typedef struct gr_offsets {
    int64_t address, stride_bytes, count;
    int dtype;
} gr_offsets;

GR_INLINE int64_t gr_offset_at(const gr_offsets *offsets, int64_t i)
{
    const int64_t at = offsets->address + i * offsets->stride_bytes;
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    return offsets->dtype == GR_I32 ? *(const int32_t *)at : *(const int64_t *)at;
}

GR_INLINE bool gr_offset_is_bad(int64_t offset, int64_t previous, int64_t n_rows)
{
    return offset < previous || (uint64_t)offset > (uint64_t)n_rows;
}

/* Work is shared out along the "path" that takes one step for each row and one for each boundary,
 * so that neither long nor empty segments can unbalance it. This is the step of boundary i. */
GR_INLINE int64_t gr_step_of(int64_t offset, int64_t first_offset, int64_t i)
{
    return offset - first_offset + i;
}

/* The boundaries of runs, as marks: bit i is set if a run starts at row i, and so is bit `n_rows`.
 * They take a 64th of the memory that offsets would for runs of one. */
typedef struct gr_runs {
    int64_t n_rows, count;
    /* The first row that a program says whether to mark. It is 1 where keys are compared with those
     * before, and 0 for a mask, whose marks are then the rows that it selects. */
    int64_t first_tested;
    int64_t chunk_rows, n_chunks;
    int64_t *before; /* How many marks precede each chunk, and then how many there are. */
    uint32_t *marks;
    /* While it finds the runs, a GPU may put their first keys by, so as not to read every key
     * again. A chunk whose runs are too many for its part of the stash is left out. */
    int64_t stash, key_bytes;
    uint8_t *is_stashed;  /* For each chunk. */
    int64_t stashed_keys; /* The address of the dense array that they came from, or 0. */
} gr_runs;

enum {
    GR_CHUNK_GRAIN = 512, /* A chunk has an even number of grains of this many rows. */
    /* With more runs in a grain, copying their keys twice would move as much as reading them all.
     */
    GR_GRAIN_STASH = GR_CHUNK_GRAIN / 3,
};

/* Cuts the rows into chunks, and returns the bytes that the runs need from `address` on, with a
 * stash unless `key_bytes` is 0. */
int64_t gr_runs_place(gr_runs *runs, int64_t n_rows, int64_t key_bytes, int64_t address);

GR_INLINE int64_t gr_stash_of(const gr_runs *runs, int64_t chunk)
{
    return runs->stash +
           chunk * (runs->chunk_rows / GR_CHUNK_GRAIN) * GR_GRAIN_STASH * runs->key_bytes;
}

/* Where the first key of each run goes. */
typedef struct gr_heads {
    int64_t from, stride_bytes; /* An array with an element for each row, or a counter. */
    gr_operand operand;
    bool is_swapped;
    int64_t to, count; /* Dense. A counter may be asked for its value at the last mark too. */
} gr_heads;

/* Labels from 0 to size - 1, or -1 for a row to drop. */
typedef struct gr_labels {
    const gr_plan *plan; /* Of rows. It stores int64, or int32 if `size` fits in one. */
    int64_t size;
} gr_labels;

#endif
