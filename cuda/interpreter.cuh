// Runs a program over a tile. The running value is in registers and the slots are in shared
// memory. All threads run the same instruction, and decoding it is paid once for a whole tile.
#pragma once

#include "core/functions.h"
#include "tile.cuh"

namespace gr
{

template <int LANE> constexpr unsigned lane_dtypes = GR_LANE_DTYPES(LANE);

// As many as leave a thread enough registers: streaming loads evict spills from the cache.
constexpr int blocks_per_sm(int lane) { return lane < 16 ? 3 : 2; }

// Values, one to a lane, each widened to its dtype's Value.
template <int LANE, int BYTES> struct LaneArray {
    Registers<BYTES> tile;

    template <class V> GR_DEVICE V get(int i) const
    {
        if constexpr (std::is_same_v<V, bool>)
            return get<uint32_t>(i) != 0;
        else
            return tile.template get<V>(i * (LANE / sizeof(V)));
    }

    template <class V> GR_DEVICE void set(int i, V x)
    {
        if constexpr (sizeof(V) < 4)
            set(i, static_cast<uint32_t>(x));
        else
            tile.set(i * (LANE / sizeof(V)), x);
    }
};

// A tile of them. With FLOATS it serves only
// one kind of float, and the registers that this saves go to a tile twice as long.
template <int LANE, bool FLOATS = false>
struct Lanes : LaneArray<LANE, FLOATS ? GR_FLOAT_TILE_BYTES : GR_TILE_BYTES> {
    static constexpr unsigned dtypes = FLOATS ? GR_FLOAT_LANE_DTYPES(LANE) : lane_dtypes<LANE>;
    static constexpr unsigned values = (GR_NUMBERS & dtypes) | GR_ONLY(GR_U32); // Bools are that.
    static constexpr int BYTES = FLOATS ? GR_FLOAT_TILE_BYTES : GR_TILE_BYTES;
    static constexpr int N = BYTES / LANE;
    static constexpr int W = GR_PACK_BYTES / LANE;
    static constexpr int Q = N / W;

    using LaneArray<LANE, BYTES>::tile;

    template <class V, class F> GR_DEVICE void map(F f)
    {
#pragma unroll
        for (int i = 0; i < N; i++) this->set(i, f(this->template get<V>(i)));
    }

    // Moves the first pack to the end.
    GR_DEVICE void rotate()
    {
        const uint4 head = tile.template get<uint4>(0);
#pragma unroll
        for (int q = 1; q < Q; q++) tile.set(q - 1, tile.template get<uint4>(q));
        tile.set(Q - 1, head);
    }

    // The slots start shared memory, as [slot][pack][thread].
    static GR_DEVICE uint4 &slot_pack(int slot, int q)
    {
        return gr_shared[(slot * Q + q) * blockDim.x + threadIdx.x];
    }

    GR_DEVICE void read_slot(int slot)
    {
#pragma unroll
        for (int q = 0; q < Q; q++) tile.set(q, slot_pack(slot, q));
    }

    GR_DEVICE void write_slot(int slot) const
    {
#pragma unroll
        for (int q = 0; q < Q; q++) slot_pack(slot, q) = tile.template get<uint4>(q);
    }

    GR_DEVICE void fill(const int64_t *constant)
    {
        const uint32_t *lane = reinterpret_cast<const uint32_t *>(constant);
#pragma unroll
        for (int w = 0; w < BYTES / 4; w++) tile.words[w] = lane[w % (LANE / 4)];
    }

    // The lanes that hold true.
    GR_DEVICE uint32_t truths() const
    {
        uint32_t bits = 0;
#pragma unroll
        for (int i = 0; i < N; i++) bits |= this->template get<uint32_t>(i) << i;
        return bits;
    }
};

enum Length { LIGHT, MEDIUM, HEAVY };

// The functions, by id.
template <int F> struct Function;

#define GR_ARGUMENTS_1 a
#define GR_ARGUMENTS_2 a, b
#define GR_FUNCTION_TYPE(name, count, set, gives, cost)                                            \
    template <> struct Function<GR_FN_##name> {                                                    \
        static constexpr int arity = count;                                                        \
        static constexpr unsigned dtypes = set;                                                    \
        static constexpr Length length = cost;                                                     \
        template <class V> static GR_DEVICE auto of(V a, V b)                                      \
        {                                                                                          \
            return fn::name(GR_ARGUMENTS_##count);                                                 \
        }                                                                                          \
    };
GR_FUNCTIONS(GR_FUNCTION_TYPE)

template <int DTYPE> using Operand = std::conditional_t<DTYPE == GR_BOOL, bool, Value<DTYPE>>;

// The dtypes for which a function is inlined into an interpreter. The time to compile one grows
// faster than its length, so the widest, which has every dtype, calls out for all but the
// commonest.
template <int F, int LANE> GR_DEVICE constexpr unsigned inlined_dtypes()
{
    const bool is_arithmetic = F == GR_FN_add || F == GR_FN_subtract || F == GR_FN_multiply;
    const bool moves_parts = F == GR_FN_real || F == GR_FN_imag || F == GR_FN_conjugate;
    return LANE < 16 ? GR_ANY_DTYPE : is_arithmetic || moves_parts ? GR_INEXACT : 0;
}

template <int F, int LANE> GR_DEVICE uint4 apply_to_lane(int dtype, uint4 x, uint4 y)
{
    LaneArray<LANE, LANE> a, b;
    a.tile.set(0, x);
    b.tile.set(0, y);
    with_dtype<Function<F>::dtypes & ~inlined_dtypes<F, LANE>()>(dtype, [&](auto d) {
        using V = Operand<d.value>;
        a.set(0, Function<F>::of(a.template get<V>(0), b.template get<V>(0)));
    });
    return a.tile.template get<uint4>(0);
}

#define GR_CALLED_CASE(name, count, set, gives, cost)                                              \
    case GR_FN_##name: return apply_to_lane<GR_FN_##name, LANE>(dtype, x, y);

template <int LANE> __device__ __noinline__ uint4 call(int function, int dtype, uint4 x, uint4 y)
{
    switch (function) {
        GR_FUNCTIONS(GR_CALLED_CASE)
    default: return x;
    }
}

// Returns false if the function is not inlined for this dtype.
template <int F, int LANE, bool FLOATS>
GR_DEVICE bool apply(int dtype, Lanes<LANE, FLOATS> &a, Lanes<LANE, FLOATS> &b)
{
    using Tile = Lanes<LANE, FLOATS>;
    constexpr unsigned dtypes = Function<F>::dtypes & Tile::dtypes & inlined_dtypes<F, LANE>();
    with_dtype<dtypes>(dtype, [&](auto d) {
        using V = Operand<d.value>;
        // Long code is compiled for one pack only, and the tile rotates through it.
        constexpr bool rotates = Function<F>::length > (FLOATS && LANE == 4 ? MEDIUM : LIGHT);
#pragma unroll 1
        for (int q = 0; q < (rotates ? Tile::Q : 1); q++) {
#pragma unroll
            for (int i = 0; i < (rotates ? Tile::W : Tile::N); i++)
                a.set(i, Function<F>::of(a.template get<V>(i), b.template get<V>(i)));
            if constexpr (rotates) a.rotate();
            if constexpr (rotates && Function<F>::arity == 2) b.rotate();
        }
    });
    return gr_dtype_in(dtype, dtypes);
}

#define GR_APPLY_CASE(name, count, set, gives, cost)                                               \
    case GR_FN_##name:                                                                             \
        if constexpr (count == ARITY) is_done = apply<GR_FN_##name>(dtype, a, b);                  \
        break;

// A unary function is given `a` twice.
template <int ARITY, int LANE, bool FLOATS>
GR_DEVICE void apply_any(int function, int dtype, Lanes<LANE, FLOATS> &a, Lanes<LANE, FLOATS> &b)
{
    bool is_done = false;
    switch (function) {
        GR_FUNCTIONS(GR_APPLY_CASE)
    default: break;
    }
    if constexpr (LANE == 16) {
#pragma unroll 1
        for (int q = 0; q < Lanes<LANE>::Q && !is_done; q++) {
            a.tile.set(0, call<LANE>(function, dtype, a.tile.template get<uint4>(0),
                                     b.tile.template get<uint4>(0)));
            a.rotate();
            if constexpr (ARITY == 2) b.rotate();
        }
    }
}

template <int LANE, bool FLOATS> GR_DEVICE void cast(int from, int to, Lanes<LANE, FLOATS> &value)
{
    constexpr unsigned values = Lanes<LANE, FLOATS>::values;
    const int wide_to = to == GR_BOOL ? to : gr_lane_dtype(to);
    with_dtype<values>(gr_lane_dtype(from), [&](auto f) {
        using From = Value<f.value>;
        if constexpr (f.value == GR_F64 || f.value == GR_C128) {
            // Rounding to nearest twice can land on the wrong side of a tie.
            if (to == GR_F16)
                return value.template map<From>(
                    [](From x) { return gr_float_round_to_odd(convert<double>(x)); });
        }
        with_dtype<(values | GR_BOOLS) & ~GR_ONLY(f.value)>(wide_to, [&](auto t) {
            using To = Operand<t.value>;
            value.template map<From>([](From x) { return convert<To>(x); });
        });
    });
    with_dtype<GR_NARROW & ~GR_BOOLS & Lanes<LANE, FLOATS>::dtypes>(to, [&](auto t) {
        using E = Element<t.value>;
        value.template map<Value<t.value>>([](auto x) { return E::widen(E::narrow(x)); });
    });
}

// Calls f(T{}) with a type as large, and as aligned, as an element of the dtype.
template <int LANE, class F> GR_DEVICE void with_stored_type(int dtype, F f)
{
    constexpr unsigned kinds = GR_UNSIGNED | GR_COMPLEXES;
    const auto is = [=](unsigned set) { return gr_dtype_in(dtype, set); };
    const int kind = is(GR_ONLY(GR_I32) | GR_ONLY(GR_F32))                      ? GR_U32
                     : is(GR_ONLY(GR_I64) | GR_ONLY(GR_F64))                    ? GR_U64
                     : is(GR_ONLY(GR_I16) | GR_ONLY(GR_F16) | GR_ONLY(GR_BF16)) ? GR_U16
                     : is(GR_ONLY(GR_I8) | GR_BOOLS)                            ? GR_U8
                                                                                : dtype;
    with_dtype<kinds & lane_dtypes<LANE>>(kind, [&](auto k) { f(Stored<k.value>{}); });
}

// The narrow dtypes whose values are not just their bits.
constexpr unsigned RECODED = GR_NARROW & ~GR_UNSIGNED;

template <int LANE, bool FLOATS, class Source>
GR_DEVICE void load(const Source &source, int k, int dtype, Lanes<LANE, FLOATS> &value)
{
    constexpr int N = Lanes<LANE, FLOATS>::N;
    const auto read = [&](auto stored) {
        using T = decltype(stored);
        Registers<N * sizeof(T)> raw = {};
        source.template load<T>(k, raw);
#pragma unroll
        for (int i = 0; i < N; i++) value.set(i, raw.template get<T>(i));
    };
    if constexpr (!FLOATS) {
        with_stored_type<LANE>(dtype, read);
    } else if (dtype == (LANE == 4 ? GR_F32 : GR_F64)) {
        return read(Stored < LANE == 4 ? GR_U32 : GR_U64 > {});
    } else if (LANE == 8 || dtype == GR_BOOL) {
        read(uint8_t{});
    } else {
        read(uint16_t{});
    }
    if (!gr_dtype_in(dtype, RECODED)) return;
    with_dtype<RECODED & Lanes<LANE, FLOATS>::dtypes>(dtype, [&](auto d) {
        using E = Element<d.value>;
        value.template map<uint32_t>([](typename E::Stored x) { return E::widen(x); });
    });
}

template <int LANE, bool FLOATS, class Target>
GR_DEVICE void store(const Target &target, int k, int dtype, Lanes<LANE, FLOATS> value)
{
    constexpr int N = Lanes<LANE, FLOATS>::N;
    with_dtype<GR_NARROW & GR_FLOATS>(
        dtype, [&](auto d) { value.template map<float>(Element<d.value>::narrow); });
    with_stored_type<LANE>(dtype, [&](auto stored) {
        using T = decltype(stored);
        using Lane = std::conditional_t<sizeof(T) < 4, uint32_t, T>;
        Registers<N * sizeof(T)> raw = {};
#pragma unroll
        for (int i = 0; i < N; i++) raw.set(i, static_cast<T>(value.template get<Lane>(i)));
        target.template store<T>(k, raw);
    });
}

// Keeps `value` in the lanes where the slot holds true, and takes `other` in the rest.
template <int LANE, bool FLOATS>
GR_DEVICE void select(int slot, Lanes<LANE, FLOATS> &value, const Lanes<LANE, FLOATS> &other)
{
#pragma unroll
    for (int q = 0; q < Lanes<LANE, FLOATS>::Q; q++) {
        Registers<GR_PACK_BYTES> keep;
        keep.set(0, Lanes<LANE, FLOATS>::slot_pack(slot, q));
#pragma unroll
        for (int w = 0; w < 4; w++)
            if (!keep.words[w - w % (LANE / 4)])
                value.tile.words[4 * q + w] = other.tile.words[4 * q + w];
    }
}

// Adds, subtracts or multiplies in place. These are most of the steps of most programs, and the
// general way first copies a tile and then searches for the function.
template <class V, class Tile>
GR_DEVICE void arithmetic(int function, int flags, int slot, const int64_t *constant, Tile &value)
{
    const bool multiplies = function == GR_FN_multiply;
    const bool subtracts = function == GR_FN_subtract;
    const V own_sign = subtracts && flags & GR_B_FIRST ? -1 : 1;
    const V other_sign = subtracts ? -own_sign : 1;
    // A product with one, or a sum with minus zero, is exact, so each fma rounds as the step would.
    if (flags & GR_B_IS_CONSTANT) {
        const V other = *reinterpret_cast<const V *>(constant);
        const V scale = multiplies ? other : own_sign;
        const V shift = multiplies ? V(-0.0) : other_sign * other;
        return value.template map<V>([=](V x) { return fma(x, scale, shift); });
    }
    const auto with_slot = [&](auto f) {
#pragma unroll
        for (int q = 0; q < Tile::Q; q++) {
            Registers<GR_PACK_BYTES> pack;
            pack.set(0, Tile::slot_pack(slot, q));
#pragma unroll
            for (int e = 0, i = q * Tile::W; e < Tile::W; e++, i++)
                value.set(i, f(value.template get<V>(i), pack.template get<V>(e)));
        }
    };
    if (multiplies)
        with_slot([](V x, V other) { return fn::multiply(x, other); });
    else
        with_slot([=](V x, V other) { return fma(other, other_sign, x * own_sign); });
}

// Runs `code` on one tile. `source` has mask(), load() and count(), as a Cursor does.
// `sink(a, dtype, value, mask)` takes each FOLD, or each STORE: a program has only one kind.
template <int LANE, bool FLOATS = false, class Source, class Sink>
GR_DEVICE void interpret(const gr_code &code, const int64_t *words, const Source &source, Sink sink)
{
    const uint32_t *steps = reinterpret_cast<const uint32_t *>(words + code.steps_at);
    const uint32_t present = source.mask();
    uint32_t mask = present;
    using Tile = Lanes<LANE, FLOATS>;
    Tile value = {};
#pragma unroll 1
    for (int pc = 0; pc < code.n_steps; pc++) {
        const uint32_t step = steps[pc];
        const int opcode = gr_step_opcode(step);
        const int dtype = gr_step_dtype(step);
        const int a = gr_step_a(step);
        const int flags = gr_step_flags(step);
        const int64_t *constant = words + code.constants_at + gr_step_b(step);
        constexpr int FLOAT = LANE == 4 ? GR_F32 : GR_F64;
        static_assert(GR_FN_multiply - GR_FN_add == 2 && GR_FN_subtract - GR_FN_add == 1);
        if constexpr (FLOATS) {
            // The next steps load an operand and combine it with this value. If the operand is in
            // its buffer already, that serves as the slot, and all three steps are one.
            if (opcode == GR_PUT && flags == GR_PUT_FOR_ONE_LOAD) {
                const int k = gr_step_a(steps[pc + 1]);
                const auto buffer = source.open(k);
                if (buffer.is_full) {
                    pc += 2;
                    arithmetic<Value<FLOAT>>(gr_step_a(steps[pc]),
                                             ~gr_step_flags(steps[pc]) & GR_B_FIRST, buffer.slot,
                                             nullptr, value);
                    source.refill(k, buffer);
                    continue;
                }
            }
        }
        if (FLOATS && opcode == GR_APPLY && dtype == FLOAT && a >= GR_FN_add &&
            a <= GR_FN_multiply) {
            if constexpr (FLOATS)
                arithmetic<Value<FLOAT>>(a, flags, gr_step_b(step), constant, value);
        } else if (opcode == GR_FOLD || opcode == GR_STORE) {
            sink(a, dtype, value, mask);
        } else if (opcode == GR_APPLY && a < GR_FIRST_BINARY) {
            apply_any<1>(a, dtype, value, value);
        } else if (opcode == GR_APPLY || opcode == GR_SELECT) {
            Tile other;
            const auto fetch = [&](Tile &into) {
                if (flags & GR_B_IS_CONSTANT)
                    into.fill(constant);
                else
                    into.read_slot(gr_step_b(step));
            };
            if (flags & GR_B_FIRST) {
                other = value;
                fetch(value);
            } else {
                fetch(other);
            }
            if (opcode == GR_APPLY)
                apply_any<2>(a, dtype, value, other);
            else
                select(a, value, other);
        } else if (opcode == GR_LOAD) {
            if (FLOATS || LANE == 4 || !(code.counters >> a & 1)) {
                load(source, a, dtype, value);
            } else if constexpr (!FLOATS && LANE > 4) {
                Registers<Lanes<LANE, FLOATS>::N * 8> counted = {};
                source.count(a, counted);
#pragma unroll
                for (int i = 0; i < Lanes<LANE, FLOATS>::N; i++)
                    value.set(i, counted.template get<int64_t>(i));
            }
        } else if (opcode == GR_PUT) {
            value.write_slot(a);
        } else if (opcode == GR_GET) {
            value.read_slot(a);
        } else if (opcode == GR_CAST) {
            cast(dtype, a, value);
        } else if (opcode == GR_CONST) {
            value.fill(constant);
        } else {
            mask = present & value.truths();
        }
    }
}

} // namespace gr
