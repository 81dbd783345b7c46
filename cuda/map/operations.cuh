// What an interpreter's steps do to the running value: functions, casts and selection.
#pragma once

#include "map/any_tile.cuh"
#include "map/group.cuh"

namespace gr
{

template <int DTYPE> using Operand = std::conditional_t<DTYPE == GR_BOOL, bool, Value<DTYPE>>;

// The dtypes for which a function is inlined into an interpreter. The time to compile one grows
// faster than its length, so those with many dtypes call out for all but the commonest: of the long
// functions at a width of 8 bytes, and of all at 16.
template <int F, int WIDTH, int LEAN = GR_GENERAL> GR_DEVICE constexpr unsigned inlined_dtypes()
{
    const bool is_arithmetic = F == GR_FN_add || F == GR_FN_subtract || F == GR_FN_multiply;
    const bool moves_parts = F == GR_FN_real || F == GR_FN_imag || F == GR_FN_conjugate;
    if (WIDTH == 16) return is_arithmetic || moves_parts ? GR_INEXACT : 0;
    if (WIDTH == 4 || LEAN || Function<F>::length == GR_LIGHT) return GR_ANY_DTYPE;
    switch (F) {
    case GR_FN_divide:
    case GR_FN_sqrt:
    case GR_FN_exp:
    case GR_FN_log:
    case GR_FN_sin:
    case GR_FN_cos: return GR_ONLY(GR_F64);
    case GR_FN_floor_divide:
    case GR_FN_remainder: return GR_ONLY(GR_I64);
    default: return 0;
    }
}

template <int F, int WIDTH>
GR_DEVICE Bits<WIDTH> apply_to_one(int dtype, Bits<WIDTH> x, Bits<WIDTH> y)
{
    constexpr unsigned dtypes =
        Function<F>::dtypes & width_dtypes<WIDTH> & ~inlined_dtypes<F, WIDTH>();
    AnyValues<WIDTH, WIDTH> a, b;
    a.tile.set(0, x);
    b.tile.set(0, y);
    with_dtype<dtypes>(dtype, [&](auto d) {
        using V = Operand<d.value>;
        a.set(0, Function<F>::of(a.template get<V>(0), b.template get<V>(0)));
    });
    return a.tile.template get<Bits<WIDTH>>(0);
}

#define GR_CALLED_CASE(name, count, set, gives, cost)                                              \
    case GR_FN_##name: return apply_to_one<GR_FN_##name, WIDTH>(dtype, x, y);

template <int WIDTH>
__device__ __noinline__ Bits<WIDTH> call(int function, int dtype, Bits<WIDTH> x, Bits<WIDTH> y)
{
    switch (function) {
        GR_FUNCTIONS(GR_CALLED_CASE)
    default: return x;
    }
}

// Returns false if the function is not inlined for this dtype.
template <int F, int QUICK_PACKS, int WIDTH, int LEAN>
GR_DEVICE bool apply(int dtype, AnyTile<WIDTH, LEAN> &a, AnyTile<WIDTH, LEAN> &b)
{
    using Tile = AnyTile<WIDTH, LEAN>;
    constexpr unsigned dtypes =
        Function<F>::dtypes & Tile::dtypes & inlined_dtypes<F, WIDTH, LEAN>();
    with_dtype<dtypes>(dtype, [&](auto d) {
        using V = Operand<d.value>;
        // Long code is compiled for one pack only, and the tile rotates through it.
        constexpr bool rotates = Function<F>::length > (LEAN == GR_LEAN_F32 ? GR_MEDIUM : GR_LIGHT);
        const auto get_a = [&](int i) { return a.template get<V>(i); };
        const auto get_b = [&](int i) { return b.template get<V>(i); };
        const auto set = [&](int i, auto x) { a.set(i, x); };
        if constexpr (rotates) {
            constexpr int PACKS = Quick<F, V>::is_short || F == GR_FN_power ? QUICK_PACKS : 1;
#pragma unroll 1
            for (int q = 0; q < Tile::Q; q += PACKS) {
                apply_to_group<F, PACKS * Tile::W>(get_a, get_b, set);
#pragma unroll
                for (int turn = 0; turn < PACKS; turn++) {
                    a.rotate();
                    if constexpr (Function<F>::arity == 2) b.rotate();
                }
            }
        } else {
            apply_to_group<F, Tile::N>(get_a, get_b, set);
        }
    });
    return gr_dtype_in(dtype, dtypes);
}

#define GR_APPLY_CASE(name, count, set, gives, cost)                                               \
    case GR_FN_##name:                                                                             \
        if constexpr (count == ARITY) is_done = apply<GR_FN_##name, QUICK_PACKS>(dtype, a, b);     \
        break;

// A unary function is given `a` twice. A short quick form takes fewer instructions than the moves
// that rotate a long tile, so a kernel that can afford to spill runs it on more packs at once.
template <int ARITY, int QUICK_PACKS = 1, int WIDTH, int LEAN>
GR_DEVICE void apply_any(int function, int dtype, AnyTile<WIDTH, LEAN> &a, AnyTile<WIDTH, LEAN> &b)
{
    bool is_done = false;
    switch (function) {
        GR_FUNCTIONS(GR_APPLY_CASE)
    default: break;
    }
    if constexpr (WIDTH > 4 && !LEAN) {
        using Held = Bits<WIDTH>;
#pragma unroll 1
        for (int q = 0; q < AnyTile<WIDTH>::Q && !is_done; q++) {
#pragma unroll
            for (int i = 0; i < AnyTile<WIDTH>::W; i++)
                a.tile.set(i, call<WIDTH>(function, dtype, a.tile.template get<Held>(i),
                                          b.tile.template get<Held>(i)));
            a.rotate();
            if constexpr (ARITY == 2) b.rotate();
        }
    }
}

// Of one value. A cast to a narrow dtype goes by way of the dtype in which that is held.
template <int TO, class From> GR_DEVICE Value<TO> cast_to(From x)
{
    constexpr bool is_double = std::is_same_v<From, double> || std::is_same_v<From, Value<GR_C128>>;
    // Rounding to nearest twice can land on the wrong side of a tie.
    if constexpr (TO == GR_F16 && is_double)
        return cast_to<TO>(gr_float_round_to_odd(convert<double>(x)));
    else if constexpr (TO == GR_BOOL)
        return convert<bool>(x);
    else
        return Element<TO>::rounded(convert<Value<TO>>(x));
}

// The same for a tile, in two stages so that there is no code for each pair of dtypes.
template <int WIDTH, int LEAN> GR_DEVICE void cast(int from, int to, AnyTile<WIDTH, LEAN> &value)
{
    constexpr unsigned values = AnyTile<WIDTH, LEAN>::values;
    const int wide_to = to == GR_BOOL ? to : gr_held_dtype(to);
    with_dtype<values | (GR_NUMBERS & AnyTile<WIDTH, LEAN>::loaded)>(
        gr_held_dtype(from), [&](auto f) {
            using From = Value<f.value>;
            constexpr unsigned targets =
                values >> f.value & 1 ? values | GR_BOOLS : GR_ONLY(GR_F64);
            if constexpr (f.value == GR_F64 || f.value == GR_C128) {
                if (to == GR_F16)
                    return value.template map<From>(
                        [](From x) { return gr_float_round_to_odd(convert<double>(x)); });
            }
            with_dtype<targets & ~GR_ONLY(f.value)>(wide_to, [&](auto t) {
                value.template map<From>(cast_to<decltype(t)::value, From>);
            });
        });
    with_dtype<GR_NARROW & ~GR_BOOLS & AnyTile<WIDTH, LEAN>::dtypes>(to, [&](auto t) {
        using E = Element<t.value>;
        value.template map<Value<t.value>>([](auto x) { return E::rounded(x); });
    });
}

// Keeps `value` where the slot holds true, and takes `other` elsewhere.
template <int WIDTH, int LEAN>
GR_DEVICE void select(int slot, AnyTile<WIDTH, LEAN> &value, const AnyTile<WIDTH, LEAN> &other)
{
#pragma unroll
    for (int q = 0; q < AnyTile<WIDTH, LEAN>::Q; q++) {
        Registers<GR_PACK_BYTES> keep;
        keep.set(0, AnyTile<WIDTH, LEAN>::slot_pack(slot, q));
#pragma unroll
        for (int w = 0; w < 4; w++)
            if (!keep.words[w - w % (WIDTH / 4)])
                value.tile.words[4 * q + w] = other.tile.words[4 * q + w];
    }
}

// Adds, subtracts or multiplies in place. These are most of the steps of most programs, and the
// general way first copies a tile and then searches for the function.
template <class V> class Arithmetic
{
  public:
    // A product with one, or a sum with minus zero, is exact, so each fma rounds as the step would.
    GR_DEVICE Arithmetic(int function, bool other_is_first)
        : multiplies(function == GR_FN_multiply),
          own_sign(function == GR_FN_subtract && other_is_first ? -1 : 1),
          other_sign(function == GR_FN_subtract ? -own_sign : 1)
    {
    }

    // For an APPLY, whose other argument is a constant or a slot.
    template <class Tile>
    static GR_DEVICE void run(uint32_t step, const int64_t *constant, Tile &value)
    {
        const Arithmetic arithmetic(gr_step_a(step), gr_step_flags(step) & GR_B_FIRST);
        if (gr_step_flags(step) & GR_B_IS_CONSTANT)
            arithmetic.with_constant(value, *reinterpret_cast<const V *>(constant));
        else
            arithmetic.with_packs(value,
                                  [&](int q) { return Tile::slot_pack(gr_step_b(step), q); });
    }

    template <class Tile> GR_DEVICE void with_constant(Tile &value, V other) const
    {
        const V scale = multiplies ? other : own_sign;
        const V shift = multiplies ? V(-0.0) : other_sign * other;
        value.template map<V>([=](V x) { return fma(x, scale, shift); });
    }

    // `pack(q)` gives a pack of the other argument.
    template <class Tile, class Pack> GR_DEVICE void with_packs(Tile &value, Pack pack) const
    {
        const auto each = [&](auto f) {
#pragma unroll
            for (int q = 0; q < Tile::Q; q++) {
                Registers<GR_PACK_BYTES> other;
                other.set(0, pack(q));
#pragma unroll
                for (int e = 0, i = q * Tile::W; e < Tile::W; e++, i++)
                    value.set(i, f(value.template get<V>(i), other.template get<V>(e)));
            }
        };
        if (multiplies)
            each([](V x, V other) { return fn::multiply(x, other); });
        else
            each([&](V x, V other) { return fma(other, other_sign, x * own_sign); });
    }

  private:
    const bool multiplies;
    const V own_sign, other_sign;
};

} // namespace gr
