/* The numbers that choose a GPU launch's geometry. They can be set while the program runs, so that
 * tests reach every path with small inputs and benchmarks can try other values. Each default was
 * measured on an H100 80GB HBM3 with `python -m benchmarks`. */
#ifndef GR_GPU_TUNING_H
#define GR_GPU_TUNING_H

#include <stdint.h>

/* Columns: name, default, least, greatest. */
#define GR_GPU_TUNING(X)                                                                           \
    /* A program is compiled once the interpreter has spent about this long on it. */              \
    X(hot_microseconds, 25000, 0, INT32_MAX)                                                       \
    /* The most compilers at once, and how long one may take. */                                   \
    X(compilers, 8, 1, 256)                                                                        \
    X(compile_seconds, 300, 0, INT32_MAX)                                                          \
    /* The most compiled kernels on a GPU, other programs whose cost is counted, and disk used. */ \
    X(loaded_kernels, 512, 1, INT32_MAX)                                                           \
    X(counted_programs, 2048, 1, INT32_MAX)                                                        \
    X(cache_bytes, 1 << 28, 0, INT64_MAX)                                                          \
    /* Doubles are spared if floats are this many times as fast. It is 2 on an H100. */            \
    X(slow_double_ratio, 8, 0, INT32_MAX)                                                          \
    /* Whether the named variants, and their columns pattern, are used. */                         \
    X(named, 1, 0, 1)                                                                              \
    X(columns, 1, 0, 1)                                                                            \
    /* Programs up to this gr_code_length may have kernels generated in their geometry. */         \
    X(named_length, 48, -1, 1024)                                                                  \
    /* In the pairwise pattern, a block has 2 to this power of threads. */                         \
    X(log2_pair_threads, 8, 2, 8)                                                                  \
    /* A stage of pairs has up to this many pages for each rank, and this many bytes. */           \
    X(pair_stage_pages, 32, 1, 64)                                                                 \
    X(pair_stage_bytes, 18432, 0, 1 << 15)                                                         \
    /* Rows are split until each SM has this many threads. Folds are split for this many times as  \
     */                                                                                            \
    /* many, while each split keeps this many stages. */                                           \
    X(pair_filling_threads, 512, 1, 2048)                                                          \
    X(pair_waves, 12, 1, 64)                                                                       \
    X(pair_split_stages, 4, 1, 1024)                                                               \
    /* A generated kernel maps tiles with no branch, up to this gr_code_length at once. */         \
    X(pair_length, 8192, 0, 1 << 20)                                                               \
    /* Whether the lean interpreters are used. */                                                  \
    X(lean, 1, 0, 1)                                                                               \
    /* They copy operands a tile ahead if that and the slots take no more tiles than this. */      \
    X(buffer_tiles, 3, 0, 8)                                                                       \
    /* A generated kernel maps a tile in pieces if its inputs would take over these eighths of the \
     * registers, or its code over this many instructions. */                                      \
    X(input_eighths, 5, 1, 8)                                                                      \
    X(unrolled_length, 4096, 1, 1 << 20)                                                           \
    /* It loads several tiles at once, up to this many bytes for an SM. */                         \
    X(bytes_in_flight, 98304, 0, 1 << 20)                                                          \
    /* Down narrow columns, its threads each take up to this many bytes of a row. */               \
    X(abreast_bytes, 4, 1, 4)                                                                      \
    /* Over many rows it loads one tile at a time, so an SM may hold this many of its threads. */  \
    X(row_sm_threads, 1024, 256, 1024)                                                             \
    /* The narrowest interpreter used: 0, 1 or 2 for values of 4, 8 or 16 bytes. */                \
    X(width_part, 0, 0, 2)                                                                         \
    /* A block has 2 to this power of threads, if shared memory allows. */                         \
    X(log2_threads, 8, 2, 8)                                                                       \
    /* ...or this for buffered rows: few such blocks fit, and one that merges loads nothing. */    \
    X(log2_buffered_threads, 7, 2, 8)                                                              \
    /* 2 to this power of threads read one unbroken run of a row. */                               \
    X(log2_team, 7, 0, 8)                                                                          \
    /* Rows up to this long are joined end to end, so that a tile is not spread over several. */   \
    X(joined_row, 127, 0, 1024)                                                                    \
    /* ...or this long, if only broadcast operands keep them from being one row already. */        \
    X(joined_broadcast_row, 1 << 30, 0, 1 << 30)                                                   \
    /* Outputs are split until the grid fills the device once. Where warps share cache lines it is \
     * filled up to this many times, while a thread keeps this many tiles: long-lived warps drift  \
     * apart, and each then fetches the line. */                                                   \
    X(sharing_waves, 4, 1, 64)                                                                     \
    X(sharing_tiles, 24, 1, 1024)                                                                  \
    /* The tiles that a thread should fold, to repay merging its state. */                         \
    X(thread_tiles, 8, 1, 1024)                                                                    \
    /* An output of up to this many tiles a thread is not split: merging blocks costs more. */     \
    X(unsplit_tiles, 4, 1, 1024)                                                                   \
    /* The threads that share a column. More leave fewer partial states, and read shorter runs. */ \
    X(column_ranks, 4, 1, 8)                                                                       \
    /* Rows, and columns, of up to these lengths take the short pattern: see gr_longest_short. */  \
    X(short_row_bytes, 640, 0, 32768)                                                              \
    X(ragged_row_bytes, 1024, 0, 32768)                                                            \
    X(ragged_narrow_row_bytes, 8448, 0, 32768)                                                     \
    X(program_row_bytes, 2047, 0, 32768)                                                           \
    X(ragged_program_row_bytes, 16400, 0, 32768)                                                   \
    X(short_column, 16, 0, 1024)                                                                   \
    X(long_column, 80, 0, 1024)                                                                    \
    /* ...if there are this many outputs. */                                                       \
    X(short_outputs, 32, 1, 1024)                                                                  \
    /* The shared memory that a block of the short pattern fills, at least and at most, and its    \
     * threads. */                                                                                 \
    X(small_stage_bytes, 16384, 64, 32768)                                                         \
    X(stage_bytes, 24576, 64, 32768)                                                               \
    X(log2_short_threads, 7, 5, 8)                                                                 \
    /* Threads share an output while that leaves each this many elements. */                       \
    X(team_elements, 32, 1, 8192)                                                                  \
    /* An output of this many is read in packs or words, even if that leaves some loose. */        \
    X(tiled_elements, 48, 1, 8192)                                                                 \
    /* Keyed: ranges of segments or runs, or blocks of groups, fill the device this many times. */ \
    X(segment_waves, 3, 1, 64)                                                                     \
    X(run_waves, 8, 1, 64)                                                                         \
    X(group_waves, 2, 1, 64)                                                                       \
    /* ...and a block has 2 to this power of threads. */                                           \
    X(log2_segment_threads, 7, 5, 7)                                                               \
    X(log2_group_threads, 8, 5, 8)                                                                 \
    /* Segments go in batches if they average under this many rows, and no batch has more. */      \
    X(batched_segment_rows, 7, 0, 1 << 20)                                                         \
    X(batch_rows, 8192, 0, 1 << 20)                                                                \
    /* Up to this many groups are few. A warp has no more bins for them than this... */            \
    X(few_groups, 128, 0, 128)                                                                     \
    X(few_bins, 1024, 128, 4096)                                                                   \
    /* ...and this many rows for each, unless that would leave SMs idle. */                        \
    X(bin_rows, 16, 1, 1024)                                                                       \
    /* With this many columns, labels are checked first, and the call waits only for that. */      \
    X(prechecked_columns, 16, 1, INT64_MAX)                                                        \
    /* Whether keyed kernels that load late ask the L2 cache for their next tile. */               \
    X(prefetch, 1, 0, 1)                                                                           \
    /* Shared memory for a block's bins with their copies, and the most for a single copy. */      \
    X(bin_bytes, 73728, 0, 1 << 20)                                                                \
    X(lone_bin_bytes, 102400, 0, 1 << 20)                                                          \
    /* Whether the first keys of runs are put by as they are found. */                             \
    X(stash, 1, 0, 1)                                                                              \
    /* A label is combined in registers if this many lanes of a warp have it. */                   \
    X(hot_votes, 8, 1, 33)                                                                         \
    /* Lazy keys and labels are stored this many rows at a time, and tables have this many bins.   \
     */                                                                                            \
    X(log2_piece_rows, 24, 9, 30)                                                                  \
    X(log2_table_bins, 28, 1, 30)                                                                  \
    /* An assignment by this many indices first asks whether any of them repeat. */                \
    X(marked_keys, 1 << 19, 0, INT64_MAX)                                                          \
    /* A scan's block has 2 to this power of threads, each with a run of up to these bytes. */     \
    X(log2_scan_threads, 8, 1, 8)                                                                  \
    X(scan_run_bytes, 256, 1, 1024)                                                                \
    /* It takes this many neighbouring columns, and joins shorter lines than this in any layout.   \
     */                                                                                            \
    X(scan_columns, 32, 1, 256)                                                                    \
    X(scan_wraps, 13, 0, 16)                                                                       \
    /* A node of the tree over its blocks has 2 to this power of children. */                      \
    X(log2_scan_fan, 3, 1, 5)                                                                      \
    /* How far it prefetches. On an H100, twice as far loses the data before it is read. */        \
    X(scan_ahead_bytes, 6 << 20, 0, 1 << 26)                                                       \
    /* Rows up to this long are sorted by merging. */                                              \
    X(merged_length, 2048, 0, 2048)                                                                \
    /* Longer ones are split to fill the device this many times, with blocks of 2 to this power of \
     * threads, or twice that if they carry positions. */                                          \
    X(radix_waves, 2, 1, 64)                                                                       \
    X(log2_radix_threads, 9, 7, 10)                                                                \
    /* Their positions are carried in 4 bytes if they are no longer than this. */                  \
    X(narrow_position_length, 1LL << 32, 0, 1LL << 32)                                             \
    /* Selection: a warp reads up to 2 to this power of columns, if there are this many. */        \
    X(log2_columns, 5, 0, 5)                                                                       \
    X(least_columns, 8, 2, 1024)                                                                   \
    /* Slices of up to this many bytes of keys are sorted, or half that for a single quantile. */  \
    X(sorted_bytes, 4096, 0, 4096)                                                                 \
    /* Longer ones are narrowed by a block with up to this many warps and this much shared memory, \
     * if it would have no more than this many keys, or each SM would have this many blocks. */    \
    X(narrowing_warps, 8, 1, 16)                                                                   \
    X(narrowing_bytes, 76800, 0, 1 << 20)                                                          \
    X(unsplit_keys, 1 << 16, 0, 1 << 30)                                                           \
    X(narrowing_blocks, 2, 0, 1 << 20)                                                             \
    /* Otherwise they are searched, by this many blocks for each SM. */                            \
    X(search_blocks, 4, 1, 64)                                                                     \
    /* This many quantiles are counted for in one read. */                                         \
    X(joint_quantiles, 4, 2, 1024)                                                                 \
    /* From this length a search starts with a bracket, drawn from a sample of up to this size     \
     * this many standard deviations wide of the quantile. */                                      \
    X(bracketed_length, 1 << 21, 1, INT64_MAX)                                                     \
    X(sample_size, 1 << 16, 1, 1 << 20)                                                            \
    X(bracket_sigmas, 4, 0, 16)                                                                    \
    /* A histogram's block has at least 2 to this power of threads. With many outputs, blocks fill \
     * the device this many times. */                                                              \
    X(log2_histogram_threads, 8, 5, 10)                                                            \
    X(histogram_waves, 2, 1, 64)                                                                   \
    /* It has all of an SM's if the outputs that it reads together have this many elements. */     \
    X(long_histogram, 1 << 19, 0, INT64_MAX)                                                       \
    /* The most shared memory for its edges. Whether it may have an entry for each cell, and the   \
     * memory that copies of those may fill, for each 256 threads. */                              \
    X(staged_bytes, 65536, 0, 1 << 17)                                                             \
    X(whole_tables, 1, 0, 1)                                                                       \
    X(copied_table_bytes, 36864, 0, 1 << 20)                                                       \
    /* The same for a cache of cells, and the tiles after which it is emptied. */                  \
    X(cached_table_bytes, 32768, 0, 1 << 20)                                                       \
    X(cache_tiles, 32, 1, 1 << 20)                                                                 \
    /* A generated kernel whose tile of operands has more words gets twice the registers. */       \
    X(histogram_input_words, 32, 0, 1024)                                                          \
    /* A custom op queues 2 to these powers of a row's, or a column's, elements at a time. */      \
    X(log2_row_depth, 5, 0, 9)                                                                     \
    X(log2_column_depth, 4, 0, 9)                                                                  \
    /* It splits outputs of more batches than this to fill the device this many times, and gives a \
     * block at least this many pieces. */                                                         \
    X(unsplit_batches, 4, 2, 1024)                                                                 \
    X(ordered_waves, 1, 1, 64)                                                                     \
    X(ordered_prefetch, 1, 0, 1)                                                                   \
    X(split_pieces, 8, 1, 1024)                                                                    \
    /* Compiled, a lane has 2 to this power of elements. It has fewer if they would be more bytes  \
     * or instructions than these, if a warp's pyramid would be more bytes than this, or if a row  \
     * would then not fill this many lanes. */                                                     \
    X(log2_lane_elements, 4, 1, 5)                                                                 \
    X(lane_bytes, 128, 1, 1024)                                                                    \
    X(lane_code, 1536, 1, 1 << 20)                                                                 \
    X(pyramid_bytes, 9000, 1, 1 << 16)                                                             \
    X(row_team, 8, 1, 1024)                                                                        \
    /* The registers that it needs beside those for data, and whether it loads packs. */           \
    X(ordered_registers, 32, 1, 255)                                                               \
    X(ordered_packs, 1, 0, 1)                                                                      \
    /* Pieces of at least this many tiles fill the device up to this many times, and blocks this   \
     * many. */                                                                                    \
    X(piece_tiles, 4, 1, 1024)                                                                     \
    X(piece_waves, 8, 1, 64)                                                                       \
    X(team_waves, 16, 1, 1024)                                                                     \
    /* The kind of tile of gpu/abi/tiled.h that is taken wherever it can be, if any. */            \
    X(favoured_tile, -1, -1, 2)                                                                    \
    /* An inner axis of up to this many terms is not split. */                                     \
    X(unsplit_terms, 1024, 16, INT32_MAX)                                                          \
    /* The clocks that merging splits is taken to add. */                                          \
    X(merging_clocks, 40000, -1000000, INT32_MAX)

#define GR_TUNING_FIELD(name, initial, least, greatest) int64_t name;
typedef struct {
    GR_GPU_TUNING(GR_TUNING_FIELD)
} gr_gpu_tuning;

extern gr_gpu_tuning gr_tuning;

#endif
