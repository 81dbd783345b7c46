// A custom op in straight code, and the values that it joins. gr_write_custom_op, in
// csrc/gpu/compiled/generate.h, prints the types for one.
#pragma once

#include "map/straight.cuh"

namespace gr
{

// The Value of each field. They are held as words, so that moving or choosing all of them is one
// loop. Every `k` must be a constant once calls are inlined.
template <int... DTYPES> struct Fields {
    static constexpr int COUNT = sizeof...(DTYPES);
    static constexpr int WORDS = (sizeof(Value<DTYPES>) + ...) / 4;

    uint32_t words[WORDS];

    // Calls f(Constant<dtype>, k) for each field.
    template <class F> static GR_DEVICE void each(F f) { List<Constant<DTYPES>...>::each(f); }

    template <int DTYPE> GR_DEVICE Value<DTYPE> get(int k) const
    {
        Registers<sizeof(Value<DTYPE>)> held;
#pragma unroll
        for (unsigned w = 0; w < sizeof held / 4; w++) held.words[w] = words[first_word(k) + w];
        return held.template get<Value<DTYPE>>(0);
    }

    template <int DTYPE> GR_DEVICE void set(int k, Value<DTYPE> value)
    {
        Registers<sizeof value> held;
        held.set(0, value);
#pragma unroll
        for (unsigned w = 0; w < sizeof held / 4; w++) words[first_word(k) + w] = held.words[w];
    }

    // Maps one element by a program that folds these fields, and says whether its mask keeps it.
    template <class Program, class In> GR_DEVICE bool map(const int64_t *constants, In in)
    {
        bool passes = true;
        Program::element(constants, in, [&](auto out, auto value, bool is_kept) GR_INLINED {
            out.each([&](int k) GR_INLINED { set<decltype(out)::dtype>(k, value); });
            passes = is_kept;
        });
        return passes;
    }

  private:
    static GR_DEVICE constexpr int first_word(int k)
    {
        int field = 0;
        int bytes = 0;
        ((bytes += field++ < k ? sizeof(Value<DTYPES>) : 0), ...);
        return bytes / 4;
    }
};

// `Program` stores each field. SOURCES say what each of its operands is, among the fields of `a`
// and then those of `b`.
template <class Program, class ItemFields, int... SOURCES> struct CustomOp {
    using Item = ItemFields;
    const int64_t *constants;

    GR_DEVICE Item operator()(const Item &a, const Item &b) const
    {
        Item joined;
        joined.template map<Program>(constants, [&](auto in) GR_INLINED {
            using In = decltype(in);
            constexpr int sources[] = {SOURCES..., 0};
            constexpr int source = sources[In::index];
            return (source < Item::COUNT ? a : b).template get<In::dtype>(source % Item::COUNT);
        });
        return joined;
    }
};

} // namespace gr
