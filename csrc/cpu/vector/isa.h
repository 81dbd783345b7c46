/* The vector loops. They are written once, in vector/, and compiled for each instruction set. */
#ifndef GR_CPU_ISA_H
#define GR_CPU_ISA_H

#include "core/histogram.h"
#include "cpu/fold.h"
#include "cpu/tuning.h"

/* A rectangle of elements in memory, aligned or not, or of a counter's values. */
typedef struct {
    int64_t address, row_stride_bytes, column_stride_bytes;
} gr_cpu_grid;

typedef struct {
    bool scatters;   /* From the buffer to the array, and not the other way. */
    bool prefetches; /* The array, if the copy transposes. */
} gr_cpu_moving;

/* Asks for runs of bytes to be brought into L2, unless they are long enough for the hardware to do
 * that. They need not exist. */
GR_INLINE void gr_cpu_prefetch_runs(const char *first, int64_t pitch_bytes, int64_t count,
                                    int64_t run_bytes)
{
    if (run_bytes > GR_CPU_PREFETCHED_RUN_BYTES) return;
    if (pitch_bytes == run_bytes) {
        run_bytes *= count;
        count = 1;
    }
    for (int64_t i = 0; i < count; i++) {
        const intptr_t start = (intptr_t)first + i * pitch_bytes;
        for (intptr_t at = start & -GR_CPU_LINE_BYTES; at < start + run_bytes;
             at += GR_CPU_LINE_BYTES)
            __builtin_prefetch(gr_cpu_pointer(at), 0, 2);
    }
}

typedef struct {
    const int64_t *wide;
    /* What they were widened from. The labels that follow those in memory are prefetched. */
    const char *source;
    int source_itemsize;
} gr_cpu_labels;

/* The groups that one thread folds, where several share the same rows. With no `count`, all. */
typedef struct {
    int64_t first, count;
} gr_cpu_shard;

/* Rows of dense values, GR_CPU_SCATTER_ELEMENTS at most, of which column c of row r goes to cell
 * labels[r] * width + c. The states have GR_CPU_SPARE_CELLS cells before cell 0, which take the
 * rows labelled -1 and whatever else is left out. */
typedef struct {
    const void *values;
    const uint8_t *mask; /* May be NULL. */
    gr_cpu_labels labels;
    int64_t n_rows, width;
    int64_t first_row;  /* Its index, which is past any that the states have seen. */
    bool is_far;        /* Whether the states are too large for L2. */
    int cell_words;     /* From a cell to the next. */
    gr_cpu_shard shard; /* Its first group has cell 0. */
} gr_cpu_scattering;

/* Elements of several bit patterns share two keys: that of the zeros, and that of the NaNs or of
 * true. They cannot be had back from those, and are copied in order instead. */
enum { GR_CPU_ZERO_KEY, GR_CPU_TOP_KEY, GR_CPU_SHARED_KEYS };

/* Dense order keys, of 4 or 8 bytes each. */
typedef struct {
    const void *data;
    int64_t count;
    int bytes;
} gr_cpu_keys;

typedef struct {
    uint64_t low, span; /* From low to low + span. */
} gr_cpu_key_range;

/* Each digit has a few counts, which keys take in turn, so that a run of equal keys does not wait
 * on one. A spare digit takes the keys that are out of range. */
GR_INLINE int64_t gr_cpu_count_cells(int digit_bits)
{
    return (((int64_t)1 << digit_bits) + 1) * GR_CPU_COUNT_COPIES;
}

GR_INLINE uint32_t gr_cpu_digit_count(const uint32_t *counts, int digit)
{
    uint32_t count = 0;
    for (int copy = 0; copy < GR_CPU_COUNT_COPIES; copy++)
        count += counts[digit * GR_CPU_COUNT_COPIES + copy];
    return count;
}

/* Some terms of the squared distances from rows of x to the columns of y. */
typedef struct {
    gr_cpu_grid x;
    const void *y; /* It has GR_CPU_PANEL_BYTES for each term. */
    int64_t n_terms;
    int itemsize;
    /* Rows of doubles to add to. If the sums are final, rows of their own dtype to write: there are
     * then GR_CPU_PLAIN_TERMS terms at most. */
    char *sums;
    int64_t pitch_bytes;
    bool are_final;
} gr_cpu_panel;

typedef struct {
    const char *name;

    void (*copy)(gr_cpu_grid to, gr_cpu_grid from, int64_t n_rows, int64_t n_columns, int itemsize);
    /* A copy between an array and a buffer that is in the cache. */
    void (*move)(gr_cpu_grid array, gr_cpu_grid buffer, int64_t n_rows, int64_t n_columns,
                 int itemsize, gr_cpu_moving how);
    void (*count)(gr_cpu_grid to, gr_cpu_grid counter, int64_t n_rows, int64_t n_columns);

    /* These three take dense, aligned elements. */
    void (*swap_bytes)(void *values, int dtype, int64_t n);
    /* From bool to bool it makes each byte 0 or 1, and only then may `to` be `from`. Every other
     * cast from bool counts on that. */
    void (*cast)(void *to, int to_dtype, const void *from, int from_dtype, int64_t n);
    /* to = mask != flip ? a : b, where `b` is one element if `b_is_scalar`. */
    void (*select)(void *to, const uint8_t *mask, bool flip, const void *a, const void *b,
                   bool b_is_scalar, int itemsize, int64_t n);

    /* Order keys, as wide as the elements. Returns whether some element cannot be had back. */
    bool (*to_keys)(char *keys, const char *elements, int64_t n, int dtype);
    void (*from_keys)(char *keys, int64_t n, int dtype);
    /* Copies the `count` elements, among `length`, that have a shared key. */
    void (*copy_shared)(int which, const char *elements, int64_t length, char *to, int64_t count,
                        int dtype);

    /* Takes any reducer, but no 16-bit floats. */
    void (*fold)(gr_fold fold, const gr_cpu_tile *tile, gr_cpu_states states);
    /* The same for a complex product or extreme down columns that takes NaN too, with no mask and
     * no list of indices. */
    void (*fold_complex_columns)(gr_fold fold, const gr_cpu_tile *tile, gr_cpu_states states);
    void (*reset)(int reducer, gr_cpu_states states, int64_t n);
    void (*merge)(int reducer, gr_cpu_states into, gr_cpu_states from, int64_t n);
    /* Writes n <= GR_CPU_MAX_CELLS dense elements of result `r`, from the states of all the
     * folds, each over `length` elements. */
    void (*finish)(const gr_program *program, int r, gr_cpu_states states, int64_t length,
                   int64_t n, void *to);

    /* The rows of keys follow each other. */
    void (*make_keys)(void *keys, gr_cpu_values values, int64_t n_rows, int64_t n_columns,
                      int dtype, bool inverts);
    /* Each row is GR_CPU_SORTED_ROW_BYTES long. */
    void (*sort_columns)(void *keys, int64_t n_rows, int key_bytes);
    /* Returns the number of keys below `top`, and finds their range. */
    int64_t (*survey_keys)(gr_cpu_keys keys, uint64_t top, gr_cpu_key_range *range);
    void (*count_digits)(gr_cpu_keys keys, gr_cpu_key_range range, int digit_bits,
                         uint32_t *counts);
    /* Lists the keys in range, and may write one more. `kept` may be the keys themselves. */
    void (*keep_keys)(gr_cpu_keys keys, gr_cpu_key_range range, void *kept);

    void (*scatter)(gr_fold fold, const gr_cpu_scattering *rows, gr_cpu_states states);
    /* Sets labels->wide, to `buffer` if they need widening. Returns the position of the first that
     * is not from -1 to size - 1, or else n. */
    int64_t (*read_labels)(gr_cpu_labels *labels, int64_t *buffer, int64_t n, int64_t size);

    /* These two take dense values of one of GR_SEARCHED_DTYPES. The second is gr_next_cell,
     * from 0 if it `is_first`, and returns whether every element still has a cell. */
    void (*search)(gr_bisection search, const void *values, int dtype, int64_t *ranks, int64_t n);
    bool (*advance_cells)(const gr_ruler *ruler, uint32_t n_cells, const void *values, int dtype,
                          bool is_first, uint32_t *cells, int64_t n);

    void (*add_distances)(const gr_cpu_panel *panel, int64_t n_rows);
} gr_cpu_loops;

extern const gr_cpu_loops gr_cpu_baseline, gr_cpu_avx2, gr_cpu_avx512;

/* The loops in use. The binding chooses them from gr_cpu_supported_isas. */
extern const gr_cpu_loops *_Atomic gr_cpu_isa;

enum { GR_CPU_MAX_ISAS = 3 };

/* Lists what this processor can run, slowest first, and returns how many that is. */
int gr_cpu_supported_isas(const gr_cpu_loops *isas[GR_CPU_MAX_ISAS]);

#endif
