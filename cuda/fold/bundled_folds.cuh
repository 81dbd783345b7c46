// The folds of the lean interpreters: any folds, but the commonest come in bundles, which
// gpu/abi/bundles.h describes.
#pragma once

#include "fold/folds.cuh"
#include "gpu/abi/bundles.h"

namespace gr
{

template <int WIDTH> class BundledStates : public InterpretedFolds<WIDTH>::States
{
    using Folds = InterpretedFolds<WIDTH>;

  public:
    template <class Map, Fill, class Tile, class Positions>
    GR_DEVICE void add(const gr_fold *folds, Target target, const Tile &tile, uint32_t mask,
                       const Positions &positions) const
    {
        const gr_fold f = folds[target.first];
        const uint64_t bundle = bundles[target.first];
        mask = seen_by<Map>(f, tile, mask);
        if (bundle && mask == first_bits(Tile::N))
            return add_bundle(bundle, tile, first_bits(Tile::N), positions);
        if (bundle) return add_bundle(bundle, tile, mask, positions);
        Folds::template with_fold<Map>(
            this->launch, target.first, [&](auto r, auto d, int offset) GR_INLINED {
                if constexpr (!gr_is_common_fold(r.value, d.value, WIDTH))
                    this->template add_one<r.value, d.value>(offset, f.least, tile, mask,
                                                             positions);
            });
    }

    const int64_t *bundles;

  private:
    template <int PLACE = 0, class Tile, class Positions>
    GR_DEVICE void add_bundle(uint64_t bundle, const Tile &tile, uint32_t mask,
                              const Positions &positions) const
    {
        if constexpr (PLACE < GR_BUNDLE_PLACES) {
            constexpr gr_fold f = gr_bundled_fold(PLACE, Tile::FLOAT);
            const int offset = gr_bundled_offset(bundle, PLACE);
            if (offset >= 0)
                this->template add_one<f.reducer, f.dtype>(offset, f.least, tile, mask, positions);
            add_bundle<PLACE + 1>(bundle, tile, mask, positions);
        }
    }
};

template <int WIDTH> struct BundledFolds : InterpretedFolds<WIDTH> {
    static GR_DEVICE BundledStates<WIDTH> start(const Params &params, SharedStates home)
    {
        return {InterpretedFolds<WIDTH>::start(params, home),
                params.words + params.launch.code.bundles_at};
    }
};

} // namespace gr
