// The scans of gpu/abi/scan.h.
// Parts: 2
#include "patterns/scan/scan.cuh"

template <int FUNCTION, int LOADED, int DTYPE> GR_DEVICE void scan_named(const gr_scan_parameter &p)
{
    using Converted = gr::MappedFields<gr::Conversion<LOADED, DTYPE>, 16>;
    using Map = std::conditional_t<LOADED == DTYPE, gr::StoredFields, Converted>;
    gr::scan_lines<Map, gr::BuiltInOp<FUNCTION, DTYPE>>(p);
}

#define GR_KERNEL(module, function, loaded, dtype)                                                 \
    extern "C" __global__ void GR_BOUNDS(                                                          \
        GR_BLOCK_THREADS,                                                                          \
        GR_SCAN_LINES_SM_THREADS(gr_scan_state_words(GR_FN_##function, GR_##dtype)))               \
        scan_##function##_##loaded##_##dtype(const __grid_constant__ gr_scan_parameter p)          \
    {                                                                                              \
        scan_named<GR_FN_##function, GR_##loaded, GR_##dtype>(p);                                  \
    }

#if GR_PART == 0
GR_NAMED_SCANS_0(GR_KERNEL)
#else
GR_NAMED_SCANS_1(GR_KERNEL)
#endif
