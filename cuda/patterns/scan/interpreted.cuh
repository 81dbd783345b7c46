// The op of a scan that runs any program. Each join needs the one before, so unlike the
// interpreter of maps it has no tile, and takes one pair of items at a time.
#pragma once

#include "patterns/scan/ops.cuh"

namespace gr
{

class InterpretedOp
{
    static constexpr int WIDTH = 16, WIDEST_WORDS = WIDTH / 4;
    using Any = AnyValues<WIDTH, WIDTH>;

  public:
    using Item = Registers<GR_MAX_FIELDS * WIDTH>;
    static constexpr bool NESTS = false;
    static constexpr int UNROLL = 1;

    GR_DEVICE explicit InterpretedOp(const gr_scan_parameter &p) : p(p) {}

    GR_DEVICE int words() const { return p.scan.field_words[p.scan.n_fields]; }

    template <class F> GR_DEVICE void each_field(F f) const
    {
#pragma unroll 1
        for (int k = 0; k < p.scan.n_fields; k++)
            with_stored_type<WIDTH>(p.scan.dtypes[k],
                                    [&](auto stored) GR_INLINED { f(stored, k); });
    }

    template <class From> GR_DEVICE void lift(From from, Item &item) const
    {
        each_field([&](auto stored, int k) GR_INLINED {
            Any value = {};
            value.set(0, from.template get<decltype(stored)>(k));
            if constexpr (sizeof stored < 4) value.set(0, widened(p.scan.dtypes[k], value));
            set_field(p.scan, item, k, value);
        });
    }

    template <class To> GR_DEVICE void finish(const Item &item, To to) const
    {
        each_field([&](auto stored, int k) GR_INLINED {
            using T = decltype(stored);
            Any value = field(p.scan, item, k);
            if constexpr (sizeof(T) == 2) value.set(0, narrowed(p.scan.dtypes[k], value));
            to.set(k, static_cast<T>(value.get<std::conditional_t<sizeof(T) < 4, uint32_t, T>>(0)));
        });
    }

    GR_DEVICE void join(const Item &a, const Item &b, Item &joined) const { run(p, a, b, joined); }

  private:
    GR_MATH_CALL uint32_t widened(int dtype, Any x)
    {
        with_dtype<GR_NARROW>(dtype, [&](auto d) {
            x.set(0, Element<d.value>::widen(static_cast<Stored<d.value>>(x.get<uint32_t>(0))));
        });
        return x.get<uint32_t>(0);
    }

    GR_MATH_CALL uint32_t narrowed(int dtype, Any x)
    {
        with_dtype<GR_NARROW & GR_FLOATS>(
            dtype, [&](auto d) { x.set(0, Element<d.value>::narrow(x.get<float>(0))); });
        return x.get<uint32_t>(0);
    }

    static GR_DEVICE Any field(const gr_scan_launch &scan, const Item &item, int k)
    {
        Any value = {};
        const int first = scan.field_words[k], count = scan.field_words[k + 1] - first;
#pragma unroll
        for (int w = 0; w < WIDEST_WORDS; w++)
            if (w < count) value.tile.words[w] = item.words[first + w];
        return value;
    }

    static GR_DEVICE void set_field(const gr_scan_launch &scan, Item &item, int k, Any value)
    {
        const int first = scan.field_words[k], count = scan.field_words[k + 1] - first;
#pragma unroll
        for (int w = 0; w < WIDEST_WORDS; w++)
            if (w < count) item.words[first + w] = value.tile.words[w];
    }

    template <int F> static GR_DEVICE void apply(int dtype, Any &a, Any b)
    {
        with_dtype<Function<F>::dtypes>(dtype, [&](auto d) {
            using V = Value<d.value>;
            a.set(0, applied<F, d.value>(a.get<V>(0), b.get<V>(0)));
        });
    }

#define GR_APPLY_TO_ONE(name, ...)                                                                 \
    case GR_FN_##name: return apply<GR_FN_##name>(dtype, a, b);

    static GR_DEVICE void apply(int function, int dtype, Any &a, Any b)
    {
        switch (function) {
            GR_FUNCTIONS(GR_APPLY_TO_ONE)
        default: break;
        }
    }

    static GR_DEVICE void cast(int from, int to, Any &x)
    {
        with_dtype<GR_NUMBERS>(gr_held_dtype(from), [&](auto f) {
            const auto value = x.get<Value<f.value>>(0);
            with_dtype<GR_ANY_DTYPE>(to, [&](auto t) { x.set(0, cast_to<t.value>(value)); });
        });
    }

    GR_MATH_CALL void run(const gr_scan_parameter &p, const Item &a, const Item &b, Item &joined)
    {
        const gr_scan_launch &scan = p.scan;
        const uint32_t *steps =
            reinterpret_cast<const uint32_t *>(p.common.words + scan.op.steps_at);
        const auto slot = [&](int s) -> uint4 & {
            return shared_at<uint4>(scan.slots_at_bytes)[s * blockDim.x + threadIdx.x];
        };
        Item results; // A later step may still need the field that one of these replaces.
        Any value = {};
#pragma unroll 1
        for (int pc = 0; pc < scan.op.n_steps; pc++) {
            const uint32_t step = steps[pc];
            const int opcode = gr_step_opcode(step), flags = gr_step_flags(step);
            const int k = gr_step_a(step);
            if (opcode == GR_LOAD) {
                const int input = scan.op_inputs[k], n = scan.n_fields;
                value = field(scan, input < n ? a : b, input < n ? input : input - n);
            } else if (opcode == GR_STORE) {
                set_field(scan, results, k, value);
            } else if (opcode == GR_PUT) {
                slot(k) = value.tile.get<uint4>(0);
            } else if (opcode == GR_GET) {
                value.tile.set(0, slot(k));
            } else if (opcode == GR_CAST) {
                cast(gr_step_dtype(step), k, value);
            } else {
                Any other = value;
                if (opcode == GR_CONST || flags & GR_B_IS_CONSTANT)
                    memcpy(&other, p.common.words + scan.op.constants_at + gr_step_b(step), WIDTH);
                else if (opcode == GR_SELECT || k >= GR_FIRST_BINARY)
                    other.tile.set(0, slot(gr_step_b(step)));
                const bool swaps = opcode == GR_CONST || flags & GR_B_FIRST;
                const Any second = swaps ? value : other;
                if (swaps) value = other;
                if (opcode == GR_APPLY) apply(k, gr_step_dtype(step), value, second);
                if (opcode == GR_SELECT && !slot(k).x) value = second;
            }
        }
        copy_item(InterpretedOp(p), results, joined);
    }

    const gr_scan_parameter &p;
};

} // namespace gr
