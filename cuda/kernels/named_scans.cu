// The scans of gpu/abi/scan.h.
// Parts: 2
#include "patterns/scan/scan.cuh"

template <int LOADED, int DTYPE> struct NamedFields {
    template <class Op> static GR_DEVICE void fill(const Op &op, const gr::Seat &seat)
    {
        using Mapped = gr::MappedFields<gr::Conversion<LOADED, DTYPE>, 16>;
        if constexpr (LOADED != DTYPE)
            Mapped::fill(op, seat);
        else if constexpr (DTYPE != GR_F32 || GR_PART != 0)
            gr::StoredFields::fill(op, seat);
        else if (!seat.p.scan.copies)
            gr::MappedFields<gr::Conversion<LOADED, DTYPE>, 32>::fill(op, seat);
        else
            gr::StoredFields::fill(op, seat);
    }
};

#define GR_KERNEL(module, function, loaded, dtype)                                                 \
    using Op_##function##_##loaded##_##dtype = gr::BuiltInOp<GR_FN_##function, GR_##dtype>;        \
    extern "C" __global__ void GR_BOUNDS(                                                          \
        GR_BLOCK_THREADS, GR_SCAN_LINES_SM_THREADS(Op_##function##_##loaded##_##dtype::WORDS))     \
        scan_##function##_##loaded##_##dtype(const __grid_constant__ gr_scan_parameter p)          \
    {                                                                                              \
        gr::scan_lines<NamedFields<GR_##loaded, GR_##dtype>, Op_##function##_##loaded##_##dtype>(  \
            p);                                                                                    \
    }

#if GR_PART == 0
GR_NAMED_SCANS_0(GR_KERNEL)
#else
GR_NAMED_SCANS_1(GR_KERNEL)
#endif
