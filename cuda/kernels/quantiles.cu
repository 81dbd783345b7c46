// Quantiles, by sorting, narrowing or a search: see csrc/gpu/ranks/quantiles.c.
#include "ranks/bracket.cuh"
#include "ranks/search.cuh"
#include "ranks/sorted.cuh"

GR_QUANTILE_READERS(GR_STORED_KERNELS)
GR_RANKS_KERNEL(draw_brackets_32, gr_bracket_launch, GR_NARROWING_THREADS, 1,
                draw_brackets<gr::Key32>(p))
GR_RANKS_KERNEL(draw_brackets_64, gr_bracket_launch, GR_NARROWING_THREADS, 1,
                draw_brackets<gr::Key64>(p))
GR_RANKS_KERNEL(place_targets, gr_search_launch, GR_BLOCK_THREADS, 1, place_targets(p))
GR_RANKS_KERNEL(narrow_targets, gr_search_launch, GR_BLOCK_THREADS, 1, narrow_targets(p))
