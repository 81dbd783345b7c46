/* How many threads of each kind of kernel are to fit on one SM at once. A kernel's launch bounds
 * hold the compiler to that number, and the host sizes grids by it. The host never asks what a
 * kernel really reaches: that varies with the compiler, and the bits of a result follow the grid.
 *
 * Each is as many as leave a thread enough registers. Streaming loads evict spills from L1. */
#ifndef GR_GPU_RESIDENCY_H
#define GR_GPU_RESIDENCY_H

#define GR_NAMED_SM_THREADS 1024
#define GR_LEAN_SM_THREADS 512
#define GR_PROGRAM_SM_THREADS(width) ((width) < 16 ? 768 : 512)
#define GR_SHORT_SM_THREADS(width) ((width) < 8 ? 1024 : 768)
#define GR_PAIRS_SM_THREADS 512
#define GR_ORDERED_SM_THREADS 512
#define GR_SCAN_LINES_SM_THREADS(item_words) ((item_words) <= 4 ? 1024 : 512)
#define GR_COMPILED_SCAN_SM_THREADS(item_words) ((item_words) <= 4 ? 768 : 256)
#define GR_PARTIAL_SM_THREADS 1024
#define GR_RADIX_SM_THREADS(itemsize) ((itemsize) < 8 ? 1024 : 512)
#define GR_TALLY_SM_THREADS 1024
#define GR_TILED_SM_THREADS(is_small) ((is_small) ? 512 : 256)
#define GR_SINGLE_SUM_SM_THREADS 1024

/* A map that is fixed at compile time holds a tile of its operands, in `words` for each row. */
#define GR_FIXED_SEGMENTS_SM_THREADS(words) ((words) <= 1 ? 512 : 384)
#define GR_FEW_GROUPS_SM_THREADS(words) ((words) <= 1 ? 512 : 384)
#define GR_BATCHES_SM_THREADS(counted) ((counted) ? 768 : 1024)
#define GR_PROGRAM_SEGMENTS_SM_THREADS 512
#define GR_NAMED_GROUPS_SM_THREADS 768
#define GR_PROGRAM_GROUPS_SM_THREADS 512

#define GR_BOUNDS(block_threads, sm_threads)                                                       \
    __launch_bounds__(block_threads, (sm_threads) / (block_threads))

#endif
