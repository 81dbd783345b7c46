// The map of the compiled tier's keyed kernels. It gives each fold its values in the dtype that the
// interpreters hold them in, and says what it loads, as sources/loaders.cuh describes.
#pragma once

#include "fold/fixed_folds.cuh"
#include "map/generated.cuh"

namespace gr
{

template <class Outputs> constexpr bool is_any_masked = false;
template <class... Outputs>
constexpr bool is_any_masked<List<Outputs...>> = (Outputs::is_masked || ...);

template <class Program, int LENGTH> struct GeneratedKeyed : GeneratedTyped<Program> {
    static constexpr int N = LENGTH, OPERANDS = Program::Inputs::COUNT;
    static constexpr bool has_mask = is_any_masked<typename Program::Outputs>;

    static GR_DEVICE constexpr int folded(int dtype) { return gr_held_dtype(dtype); }

    template <class F> static GR_DEVICE void each_operand(F f)
    {
        Program::Inputs::each([&](auto in, int k) GR_INLINED {
            if constexpr (!decltype(in)::is_counter) f(k, typename decltype(in)::Type{});
        });
    }
};

} // namespace gr
