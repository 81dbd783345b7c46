// Top-k: see csrc/gpu/ranks/topk.c.
#include "ranks/tournament.cuh"

GR_TOPK_READERS(GR_STORED_KERNELS)
GR_RANKS_KERNEL(build_level, gr_topk_launch, GR_BLOCK_THREADS, 4, build_level(p))
