// The ops of scans. An item is an op's state for a stretch of a line, held as words. Each op has:
//
//   Item, words()        the type, and how many of its words are used
//   NESTS                whether it is a float sum: see core/scan.h
//   UNROLL               how many joins are worth unrolling
//   each_field(f)        calls f(T{}, k) for each field, whose elements are stored as T
//   lift(from, item)     makes an item of one element, whose fields are from.get<T>(k)
//   finish(item, to)     gives to.set(k, element) each field of an item's result
//   join(a, b, joined)   where `joined` may be either of the others
#pragma once

#include "fold/fields.cuh"
#include "gpu/abi/scan.h"
#include "patterns/scan/float_states.cuh"

namespace gr
{

template <class Op>
GR_DEVICE void copy_item(const Op &op, const typename Op::Item &from, typename Op::Item &to)
{
#pragma unroll
    for (int w = 0; w < op.words(); w++) to.words[w] = from.words[w];
}

// --- Built-in ops. Each kind has a State, and `lift`, `merge` and `finish` for it ---

template <int FUNCTION, int DTYPE> struct LastResult {
    using State = Value<DTYPE>;
    static GR_DEVICE State lift(State x) { return x; }
    static GR_DEVICE State merge(State a, State b) { return applied<FUNCTION, DTYPE>(a, b); }
    static GR_DEVICE State finish(State s) { return s; }
};

struct ShortFloatSum {
    using State = double;
    static GR_DEVICE State lift(double x) { return x; }
    static GR_DEVICE State merge(State a, State b) { return a + b; }
    static GR_DEVICE double finish(State s) { return s; }
};

struct DoubleSum {
    using State = gr_running_sum;
    static GR_DEVICE State lift(double x) { return {x, 0}; }
    static GR_DEVICE State merge(State a, State b) { return gr_running_sum_add(a, b.total); }
    static GR_DEVICE double finish(State s) { return s.total; }
};

struct ComplexSum {
    struct State {
        gr_running_sum re, im;
    };

    template <class T> static GR_DEVICE State lift(Complex<T> x) { return {{x.re, 0}, {x.im, 0}}; }

    static GR_DEVICE State merge(State a, State b)
    {
        return {DoubleSum::merge(a.re, b.re), DoubleSum::merge(a.im, b.im)};
    }

    static GR_DEVICE Complex<double> finish(State s) { return {s.re.total, s.im.total}; }
};

// The product of a stretch may overflow although no prefix does, as after a zero. So a state keeps
// a power of two apart.
template <class V> struct Product {
    static constexpr int PARTS = sizeof(V) / sizeof(double);

    struct State {
        double parts[PARTS], exponent;
    };

    template <class X> static GR_DEVICE State lift(X x)
    {
        const State s = state_of(convert<V>(x), 0);
        return sizeof(X) < sizeof(V) ? s : in_range(s);
    }

    static GR_DEVICE State merge(State a, State b)
    {
        return in_range(state_of(fn::multiply(scaled(a), scaled(b)), a.exponent + b.exponent));
    }

    static GR_DEVICE V finish(State s)
    {
        return scaled(s.exponent == 0 ? s : shifted(s, s.exponent));
    }

  private:
    static GR_DEVICE V scaled(State s)
    {
        V x;
        memcpy(&x, s.parts, sizeof x);
        return x;
    }

    static GR_DEVICE State state_of(V x, double exponent)
    {
        State s = {{}, exponent};
        memcpy(s.parts, &x, sizeof x);
        return s;
    }

    GR_MATH_CALL State shifted(State s, double bits)
    {
        constexpr double beyond_any_double = 4096;
        const int clamped = fmax(fmin(bits, beyond_any_double), -beyond_any_double);
        for (double &part : s.parts) part = ldexp(part, clamped);
        s.exponent -= bits;
        return s;
    }

    GR_MATH_CALL State brought_near(State s)
    {
        const double size = fmax(fabs(s.parts[0]), fabs(s.parts[PARTS - 1]));
        return size > 0 && size < INFINITY ? shifted(s, size > 1 ? -600 : 600) : s;
    }

    // Within 2^500 of 1, so that no product of two overflows.
    static GR_DEVICE State in_range(State s)
    {
        constexpr uint32_t bias = 1023, reach = 500;
        uint32_t biased = 0;
        for (double part : s.parts)
            biased = max(biased, uint32_t(bit_cast<uint64_t>(part) >> 52) & 0x7FF);
        return biased - (bias - reach) < 2 * reach ? s : brought_near(s);
    }
};

struct LogSum {
    using State = gr_log_sum;
    static GR_DEVICE State lift(double x) { return {x, 0}; }
    GR_MATH_CALL State merge(State a, State b) { return gr_log_sum_merge(a, b); }
    GR_MATH_CALL double finish(State s) { return gr_log_sum_finish({}, s).re; }
};

template <int FUNCTION, int DTYPE> GR_DEVICE auto kind_of_op()
{
    constexpr bool is_real = gr_dtype_in(DTYPE, GR_FLOATS);
    if constexpr (gr_scan_state_words(FUNCTION, DTYPE) == 0)
        return LastResult<FUNCTION, DTYPE>{};
    else if constexpr (FUNCTION == GR_FN_logaddexp)
        return std::conditional_t<DTYPE == GR_F64, LogSum, FloatLogSum>{};
    else if constexpr (FUNCTION == GR_FN_multiply && is_real && DTYPE != GR_F64)
        return FloatProduct{};
    else if constexpr (FUNCTION == GR_FN_multiply)
        return Product<std::conditional_t<is_real, double, Complex<double>>>{};
    else if constexpr (is_real)
        return std::conditional_t<DTYPE == GR_F64, DoubleSum, ShortFloatSum>{};
    else
        return ComplexSum{};
}

template <int FUNCTION, int DTYPE> struct BuiltInOp {
    using Kind = decltype(kind_of_op<FUNCTION, DTYPE>());
    using State = typename Kind::State;
    using Item = Registers<sizeof(State)>;
    using E = Element<DTYPE>;
    static constexpr int WORDS = sizeof(State) / 4;
    static constexpr bool NESTS = FUNCTION == GR_FN_add && gr_dtype_in(DTYPE, GR_FLOATS);
    // Both 7 and 3 divide the longest run.
    static constexpr int UNROLL = WORDS <= 2                                    ? 7
                                  : WORDS <= 4 && !std::is_same_v<Kind, LogSum> ? 3
                                                                                : 1;
    static_assert(gr_scan_state_words(FUNCTION, DTYPE) == 0 ||
                  gr_scan_state_words(FUNCTION, DTYPE) == WORDS);

    GR_DEVICE explicit BuiltInOp(const gr_scan_parameter &) {}

    static GR_DEVICE constexpr int words() { return WORDS; }

    template <class F> GR_DEVICE void each_field(F f) const { f(Stored<DTYPE>{}, 0); }

    template <class From> GR_DEVICE State lifted(From from) const
    {
        return Kind::lift(E::widen(from.template get<Stored<DTYPE>>(0)));
    }

    template <class From> GR_DEVICE void lift(From from, Item &item) const
    {
        item = bit_cast<Item>(lifted(from));
    }

    template <class X, class To> GR_DEVICE void write(X result, To to) const
    {
        to.set(0, E::narrow(convert<Value<DTYPE>>(result)));
    }

    template <class To> GR_DEVICE void finish(const Item &item, To to) const
    {
        write(Kind::finish(bit_cast<State>(item)), to);
    }

    GR_DEVICE void join(const Item &a, const Item &b, Item &joined) const
    {
        joined = bit_cast<Item>(Kind::merge(bit_cast<State>(a), bit_cast<State>(b)));
    }
};

// --- A CustomOp, of the compiled tier ---

template <class Custom, int JOINS> struct GeneratedOp {
    using Item = typename Custom::Item;
    static constexpr bool NESTS = false;
    static constexpr int UNROLL = JOINS;
    const Custom custom;

    GR_DEVICE explicit GeneratedOp(const gr_scan_parameter &p)
        : custom{constants_of(Params(p.common), p.scan.op)}
    {
    }

    static GR_DEVICE constexpr int words() { return Item::WORDS; }

    template <class F> GR_DEVICE void each_field(F f) const
    {
        Item::each([&](auto d, int k) GR_INLINED { f(Stored<d.value>{}, k); });
    }

    template <class From> GR_DEVICE void lift(From from, Item &item) const
    {
        Item::each([&](auto d, int k) GR_INLINED {
            using E = Element<d.value>;
            item.template set<d.value>(k, E::widen(from.template get<typename E::Stored>(k)));
        });
    }

    template <class To> GR_DEVICE void finish(const Item &item, To to) const
    {
        Item::each([&](auto d, int k) GR_INLINED {
            to.set(k, Element<d.value>::narrow(item.template get<d.value>(k)));
        });
    }

    GR_DEVICE void join(const Item &a, const Item &b, Item &joined) const { joined = custom(a, b); }
};

} // namespace gr
