// Scans by any op, and the marking of heads for every scan.
#include "patterns/scan/interpreted.cuh"
#include "patterns/scan/scan.cuh"

extern "C" __global__ void GR_BOUNDS(GR_BLOCK_THREADS, GR_SCAN_LINES_SM_THREADS(GR_MAX_FIELDS))
    program_scan(const __grid_constant__ gr_scan_parameter p)
{
    if (p.scan.is_sequential)
        gr::scan_sequentially<gr::InterpretedOp>(p);
    else
        gr::scan_lines<gr::StoredFields, gr::InterpretedOp>(p);
}

extern "C" __global__ void mark_heads(const __grid_constant__ gr_marking p)
{
    const int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
    const int64_t head = i < p.n_heads ? p.heads[i] : -1;
    if (head >= 0 && head < p.length) atomicOr(p.marks + head / 32, 1U << head % 32);
}
