// Counts of one stored array, and searches of a sorted vector, for elements of each size.
#include "patterns/histogram/bisect.cuh"
#include "patterns/histogram/count.cuh"

namespace gr
{

// The map that gives its operand's bits to the one fold.
template <class T> struct Unmapped {
    static constexpr int WIDTH = sizeof(T), W = GR_PACK_BYTES / WIDTH, Q = GR_TILE_PACKS(WIDTH);
    static constexpr int N = W * Q;

    template <class Source, class Sink>
    static GR_DEVICE void run(const Params &params, const gr_code &, const Source &source,
                              Sink sink)
    {
        with_only_operand<T>(source, [&](auto read, uint32_t mask) GR_INLINED {
            TypedTile<T, N> tile;
#pragma unroll
            for (int i = 0; i < N; i++) tile.x[i] = read(i);
            sink(Target{0, params.launch.folds[0].dtype}, tile, mask);
        });
    }
};

struct OneRuler : AnyCounting<1U << GR_COUNTS> {
    static GR_DEVICE int n_rulers(const gr_counting &) { return 1; }
};

using ByteLabels = KnownCounting<GR_COUNTS, false, GR_BY_LABEL>;

} // namespace gr

#define GR_HISTOGRAM_KERNEL(name, T, Known)                                                        \
    extern "C" __global__ void __launch_bounds__(GR_HISTOGRAM_SM_THREADS, 1)                       \
        name(const __grid_constant__ gr::KeyedParameter<gr_counting, gr_medium_parameter> p)       \
    {                                                                                              \
        gr::Histogram<gr::Unmapped<T>, Known, GR_MANY_ROWS>(p.own, gr::Params(p.common)).run();    \
    }

GR_HISTOGRAM_KERNEL(histogram_1, uint8_t, gr::ByteLabels)
GR_HISTOGRAM_KERNEL(histogram_4, uint32_t, gr::OneRuler)
GR_HISTOGRAM_KERNEL(histogram_8, uint64_t, gr::OneRuler)

#define GR_BISECT_KERNEL(name, Word)                                                               \
    extern "C" __global__ void GR_BOUNDS(GR_BLOCK_THREADS, GR_BISECT_SM_THREADS)                   \
        name(const __grid_constant__ gr::KeyedParameter<gr_bisecting, gr_medium_parameter> p)      \
    {                                                                                              \
        gr::bisect_elements<Word>(p.own, gr::Params(p.common));                                    \
    }

GR_BISECT_KERNEL(bisect_4, uint32_t)
GR_BISECT_KERNEL(bisect_8, uint64_t)
