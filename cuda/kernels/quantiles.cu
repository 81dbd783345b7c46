// Quantiles, by sorting, narrowing or a search: see csrc/gpu/ranks/quantiles.c.
#include "ranks/bracket.cuh"
#include "ranks/search.cuh"
#include "ranks/sorted.cuh"

#define GR_KERNELS(bits)                                                                           \
    GR_RANKS_KERNEL(sort_few_##bits, gr_quantiles_launch, GR_SORTING_THREADS, 8,                   \
                    quantiles_by_sorting<gr::Key##bits, GR_FEW_SORTED_KEYS>)                       \
    GR_RANKS_KERNEL(sort_many_##bits, gr_quantiles_launch, GR_SORTING_THREADS, 7,                  \
                    quantiles_by_sorting<gr::Key##bits, 8 * GR_SORTED_BYTES / (bits)>)             \
    GR_RANKS_KERNEL(narrow_slices_##bits, gr_quantiles_launch, GR_NARROWING_THREADS, 2,            \
                    quantiles_by_narrowing<gr::Key##bits>)                                         \
    GR_RANKS_KERNEL(tally_digits_##bits, gr_digit_tally_launch, GR_BLOCK_THREADS, 4,               \
                    tally_digits<gr::Key##bits>)                                                   \
    GR_RANKS_KERNEL(tally_jointly_##bits, gr_digit_tally_launch, GR_BLOCK_THREADS, 4,              \
                    tally_jointly<gr::Key##bits>)                                                  \
    GR_RANKS_KERNEL(draw_samples_##bits, gr_bracket_launch, GR_BLOCK_THREADS, 4,                   \
                    draw_samples<gr::Key##bits>)                                                   \
    GR_RANKS_KERNEL(draw_brackets_##bits, gr_bracket_launch, GR_NARROWING_THREADS, 1,              \
                    draw_brackets<gr::Key##bits>)                                                  \
    GR_RANKS_KERNEL(fill_brackets_##bits, gr_bracket_launch, GR_BLOCK_THREADS, 4,                  \
                    fill_brackets<gr::Key##bits>)

GR_KERNELS(32)
GR_KERNELS(64)
GR_RANKS_KERNEL(place_targets, gr_search_launch, GR_BLOCK_THREADS, 1, place_targets)
GR_RANKS_KERNEL(narrow_targets, gr_search_launch, GR_BLOCK_THREADS, 1, narrow_targets)
