/* The parameters of the kernels in cuda/kernels/sort.cu. */
#ifndef GR_GPU_SORT_H
#define GR_GPU_SORT_H

#include "core/sort.h"
#include "gpu/abi/launch.h"

/* --- Short rows, which are merged in shared memory --- */

/* The elements of a block, for which it has two buffers of keys and two of 16-bit origins. */
enum { GR_MERGED_ELEMENTS = 2048 };
#define GR_KEY_BYTES(itemsize) ((itemsize) < 8 ? 4 : 8)

typedef struct {
    gr_sort sort;
    gr_key_order order;
    int32_t block_rows;
} gr_merge_launch;

/* --- Long rows, which are sorted by one digit of their keys after another --- */

enum {
    GR_DIGIT_BITS = 8,
    GR_DIGITS = 1 << GR_DIGIT_BITS,
    GR_RADIX_TILE = 16,
};

/* What the first count finds out about all the keys, so that digits which cannot matter are passed
 * over. Each field starts as 0. */
typedef struct {
    unsigned long long ones, zeros; /* The bits that are so in some key. */
    unsigned long long greatest, inverted_least;
} gr_key_survey;

/* The start of a scattering block's shared memory. After it come a 16-bit counter of each digit for
 * each warp, and then a digit and an element or position for each element of the block's tile. */
typedef struct {
    int64_t shifts[GR_DIGITS]; /* From a place in the tile to one in the array. */
    int32_t warp_totals[GR_DIGITS / GR_WARP];
    int64_t wide_totals[GR_DIGITS / GR_WARP];
} gr_radix_shared;

/* A block takes one split of one row. The passes alternate between the results and the spare
 * arrays, so as to end in the results. */
typedef struct {
    gr_sort sort;
    gr_key_order order;
    int64_t spare_values, spare_positions;
    int64_t n_splits, split_length;
    gr_key_survey *survey;
    int64_t *counts; /* [row][digit][split], and then their running totals along the splits. */
    int32_t digit;
    int32_t position_bytes; /* 4 or 8, until the last pass. */
    int32_t keeps_values;   /* Whether the last pass writes them. */
} gr_radix_launch;

/* --- Tallies --- */

enum { GR_TALLY_THREADS = 512, GR_TALLY_TILE = 8 };

/* A block's own table. */
typedef struct {
    unsigned long long keys[GR_TALLY_SLOTS];
    uint32_t counts[GR_TALLY_SLOTS], tails[GR_TALLY_SLOTS];
} gr_block_tally;

typedef struct {
    gr_tally tally;
    gr_key_order order;
    int64_t block_length; /* Under 2^32. */
} gr_tally_launch;

#endif
