// The map and the folds of a row of the table in gpu/abi/named.h.
#pragma once

#include "fold/fixed_folds.cuh"
#include "gpu/abi/named.h"
#include "map/operations.cuh"

namespace gr
{

// Floats that grow as they are loaded would not all fit in registers, so a fold is given half of a
// tile at a time. A position can be found only from a whole tile's mask.
template <int R, class V, int N>
constexpr bool takes_halves = std::is_floating_point_v<V> && !gr_reducer_has(R, GR_HAS_INDEX) &&
                              N * sizeof(V) > GR_TILE_BYTES;

// Loads one operand, applies one function or none, and gives the values to reducer R and perhaps to
// a count. With IS_USUAL, its result is known to be as gr_usual_result describes.
template <int LOADED, int FUNCTION, int R, bool COUNTED, bool IS_USUAL = false> class Named
{
    // A tile of narrow integers has exact moments, so it need not be converted.
    static constexpr bool has_exact_moments = R == GR_R_moments && sizeof(Stored<LOADED>) <= 2;
    static constexpr int FOLDED = FUNCTION == GR_FN_float64 && !has_exact_moments ? GR_F64 : LOADED;
    using V = Value<FOLDED>;
    using OwnTargets = std::conditional_t<COUNTED, Targets<FOLDED, 0, 1>, Targets<FOLDED, 0>>;

  public:
    using Folds =
        FixedFolds<std::conditional_t<COUNTED, List<Fold<R, FOLDED>, Fold<GR_R_count, FOLDED>>,
                                      List<Fold<R, FOLDED>>>,
                   List<Result<0, COUNTED ? 1 : 0, IS_USUAL>>>;

    using Loaded = Stored<LOADED>;
    static constexpr int WIDTH = sizeof(Loaded);
    static constexpr int W = GR_PACK_BYTES / WIDTH, Q = GR_TILE_PACKS(WIDTH), N = W * Q;

    static GR_DEVICE constexpr int folded(int) { return FOLDED; }

    template <unsigned DTYPES, class F> static GR_DEVICE void with_folded(gr_fold, F f)
    {
        if constexpr (DTYPES >> FOLDED & 1) f(Constant<FOLDED>{});
    }

    template <class Source, class Sink>
    static GR_DEVICE void run(const Params &, const gr_code &, const Source &source, Sink sink)
    {
        constexpr int COUNT = takes_halves<R, V, Source::N> ? Source::N / 2 : Source::N;
        with_only_operand<Loaded>(source, [&](auto read, uint32_t mask) GR_INLINED {
#pragma unroll
            for (int first = 0; first < Source::N; first += COUNT)
                sink(OwnTargets{}, apply_to_each<COUNT>([&](int i) { return read(first + i); }),
                     mask >> first & first_bits(COUNT));
        });
    }

  private:
    static GR_DEVICE V widen(Loaded stored)
    {
        if constexpr (LOADED == GR_F16)
            return gr_f16_to_float(stored); // One instruction: no fold cares for the sign of a NaN.
        else
            return Element<LOADED>::widen(stored);
    }

    template <int COUNT, class Read> static GR_DEVICE TypedTile<V, COUNT> apply_to_each(Read read)
    {
        TypedTile<V, COUNT> tile;
#pragma unroll
        for (int i = 0; i < COUNT; i++) tile.x[i] = widen(read(i));
        if constexpr (FUNCTION < GR_FUNCTION_COUNT) {
            const auto get = [&](int i) { return tile.x[i]; };
            apply_to_group<FUNCTION, COUNT>(get, get, [&](int i, V x) { tile.x[i] = x; });
        }
        return tile;
    }
};

// A row of GR_NAMED_SEGMENTS or GR_NAMED_GROUPS.
template <int DTYPE, int R, bool COUNTED>
struct NamedKeyed : Named<DTYPE, GR_FN_none, R, COUNTED, R != GR_R_moments> {
    static constexpr int OPERANDS = 1;
    static constexpr bool has_mask = false;

    template <class F> static GR_DEVICE void each_operand(F f) { f(0, Stored<DTYPE>{}); }
};

} // namespace gr
