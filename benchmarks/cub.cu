// CUB's keyed reductions and scans, for cub.py. As in CUB, a null `scratch` asks for its size.
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_scan.cuh>
#include <cub/device/device_segmented_reduce.cuh>

extern "C" int by_key(void *scratch, size_t *scratch_bytes, const int *keys, const float *values,
                      int *run_keys, float *sums, int *n_runs, int64_t n)
{
    return cub::DeviceReduce::ReduceByKey(scratch, *scratch_bytes, keys, run_keys, values, sums,
                                          n_runs, cuda::std::plus<>{}, int(n));
}

extern "C" int by_segment(void *scratch, size_t *scratch_bytes, const int64_t *offsets,
                          const float *values, float *sums, int64_t n_segments)
{
    return cub::DeviceSegmentedReduce::Sum(scratch, *scratch_bytes, values, sums, n_segments,
                                           offsets, offsets + 1);
}

extern "C" int scan_add(void *scratch, size_t *scratch_bytes, const float *values, float *results,
                        int64_t n)
{
    return cub::DeviceScan::InclusiveSum(scratch, *scratch_bytes, values, results, int(n));
}

extern "C" int scan_maximum(void *scratch, size_t *scratch_bytes, const float *values,
                            float *results, int64_t n)
{
    return cub::DeviceScan::InclusiveScan(scratch, *scratch_bytes, values, results,
                                          cuda::maximum<>{}, int(n));
}
