// Runs a program over a tile. The running value is in registers and the slots are in shared
// memory. All threads run the same instruction, and decoding it is paid once for a whole tile.
#pragma once

#include "map/lookup.cuh"
#include "map/map.cuh"
#include "map/operations.cuh"

namespace gr
{

// The narrow dtypes whose values are not just their bits.
constexpr unsigned RECODED = GR_NARROW & ~GR_UNSIGNED;

// Turns elements as they lie in memory into values.
template <int WIDTH, int LEAN> GR_DEVICE void recode(int dtype, AnyTile<WIDTH, LEAN> &value)
{
    if (!gr_dtype_in(dtype, RECODED)) return;
    with_dtype<RECODED & AnyTile<WIDTH, LEAN>::loaded>(dtype, [&](auto d) {
        using E = Element<d.value>;
        value.template map<uint32_t>([](typename E::Stored x) { return E::widen(x); });
    });
}

template <int WIDTH, int LEAN, class Source>
GR_DEVICE void load(const Source &source, int k, int dtype, AnyTile<WIDTH, LEAN> &value)
{
    constexpr int N = AnyTile<WIDTH, LEAN>::N;
    const auto read = [&](auto stored) {
        using T = decltype(stored);
        Registers<N * sizeof(T)> raw = {};
        source.template load<T>(k, raw);
#pragma unroll
        for (int i = 0; i < N; i++) value.set(i, raw.template get<T>(i));
    };
    if constexpr (LEAN == GR_LEAN_C64) {
        if (dtype == GR_C64) return read(Complex<float>{});
        if (dtype == GR_F32) return read(uint32_t{});
        read(uint8_t{});
    } else if constexpr (LEAN == GR_LEAN_F64) {
        if (gr_dtype_in(dtype, GR_ONLY(GR_F64) | GR_ONLY(GR_I64) | GR_ONLY(GR_U64)))
            return read(uint64_t{});
        with_stored_type<4>(dtype, read);
    } else if constexpr (LEAN != GR_LEAN_F32) {
        with_stored_type<WIDTH>(dtype, read);
    } else if (dtype == GR_F32) {
        return read(uint32_t{});
    } else if (dtype == GR_BOOL) {
        read(uint8_t{});
    } else {
        read(uint16_t{});
    }
    recode(dtype, value);
}

template <int WIDTH, int LEAN, class Source>
GR_DEVICE void load_operand(const gr_code &code, const Source &source, int k, int dtype,
                            AnyTile<WIDTH, LEAN> &value)
{
    if constexpr (!LEAN && WIDTH > 4) {
        if (code.counters >> k & 1) {
            Registers<AnyTile<WIDTH>::N * 8> counted = {};
            source.count(k, counted);
#pragma unroll
            for (int i = 0; i < AnyTile<WIDTH>::N; i++)
                value.set(i, counted.template get<int64_t>(i));
            return;
        }
    }
    load(source, k, dtype, value);
}

// Runs a GATHER or a LOCATE, which gives `dtype` for indices of `index_dtype`. It goes a pack at a
// time, because the addresses of a whole tile would make the interpreter spill.
template <int WIDTH>
GR_DEVICE void look_up(int opcode, int index_dtype, int dtype, Lookup table, AnyTile<WIDTH> &value)
{
    constexpr int W = AnyTile<WIDTH>::W;
    const bool is_signed = gr_dtype_in(index_dtype, GR_SIGNED);
#pragma unroll 1
    for (int q = 0; q < AnyTile<WIDTH>::Q; q++) {
        int64_t places[W];
#pragma unroll
        for (int i = 0; i < W; i++) {
            const uint32_t low = value.template get<uint32_t>(i);
            int64_t index = is_signed ? int64_t{static_cast<int32_t>(low)} : int64_t{low};
            if constexpr (WIDTH > 4)
                if (index_dtype == GR_I64 || index_dtype == GR_U64)
                    index = value.template get<int64_t>(i);
            places[i] = table.locate(index, is_signed);
            if constexpr (WIDTH > 4) value.set(i, places[i]);
        }
        if (WIDTH == 4 || opcode == GR_GATHER)
            with_stored_type<WIDTH>(dtype, [&](auto stored) {
#pragma unroll
                for (int i = 0; i < W; i++)
                    value.set(i, Lookup::element_at<decltype(stored)>(places[i]));
            });
        value.rotate();
    }
    table.report();
    recode(dtype, value);
}

// Runs a LOAD and the arithmetic after it, which would otherwise fetch the running value back from
// a slot. The operand's loads are then in flight along with those of the value.
template <class V, class Source, class Tile>
GR_DEVICE void combine_with_load(const Source &source, uint32_t loading, uint32_t applying,
                                 Tile &value)
{
    Registers<Tile::BYTES> other = {};
    source.template load<V>(gr_step_a(loading), other);
    Arithmetic<V>(gr_step_a(applying), !(gr_step_flags(applying) & GR_B_FIRST))
        .with_packs(value, [&](int q) { return other.template get<uint4>(q); });
}

// Runs `code` on one tile. The sink takes each FOLD, or each STORE: a program has only one kind.
template <int WIDTH, int LEAN, bool FUSES, int QUICK_PACKS, class Source, class Sink>
GR_DEVICE void interpret(const gr_code &code, const int64_t *words, const Source &source, Sink sink)
{
    const uint32_t *steps = reinterpret_cast<const uint32_t *>(words + code.steps_at);
    const uint32_t present = source.mask();
    uint32_t mask = present;
    using Tile = AnyTile<WIDTH, LEAN>;
    using Float = Value<Tile::FLOAT>;
    static_assert(GR_FN_multiply - GR_FN_add == 2 && GR_FN_subtract - GR_FN_add == 1);
    Tile value = {};
#pragma unroll 1
    for (int pc = 0; pc < code.n_steps; pc++) {
        const uint32_t step = steps[pc];
        const int opcode = gr_step_opcode(step);
        const int dtype = gr_step_dtype(step);
        const int a = gr_step_a(step);
        const int flags = gr_step_flags(step);
        const int64_t *constant = words + code.constants_at + gr_step_b(step);
        if (opcode == GR_LOAD) {
            load_operand(code, source, a, dtype, value);
        } else if (FUSES && opcode == GR_PUT && flags == GR_PUT_FOR_ONE_LOAD) {
            if constexpr (FUSES)
                combine_with_load<Float>(source, steps[pc + 1], steps[pc + 2], value);
            pc += 2;
        } else if (Tile::is_for_floats && opcode == GR_APPLY && dtype == Tile::FLOAT &&
                   a >= GR_FN_add && a <= GR_FN_multiply) {
            if constexpr (Tile::is_for_floats) Arithmetic<Float>::run(step, constant, value);
        } else if (opcode == GR_FOLD || opcode == GR_STORE) {
            sink(Target{a, dtype}, value, mask);
        } else if (opcode == GR_APPLY && a < GR_FIRST_BINARY) {
            apply_any<1, QUICK_PACKS>(a, dtype, value, value);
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
                apply_any<2, QUICK_PACKS>(a, dtype, value, other);
            else
                select(a, value, other);
        } else if (opcode == GR_PUT) {
            value.write_slot(a);
        } else if (opcode == GR_GET) {
            value.read_slot(a);
        } else if (opcode == GR_CAST) {
            cast(dtype, a, value);
        } else if (opcode == GR_CONST) {
            value.fill(constant);
        } else if (!LEAN && opcode != GR_MASK) {
            if constexpr (!LEAN) look_up(opcode, dtype, a, Lookup(constant), value);
        } else {
            mask = present & value.truths();
        }
    }
}

// The map that runs any program whose values fit in WIDTH bytes, or with LEAN, any that AnyTile
// then takes. FUSES spends code and registers on making one step of a GR_PUT_FOR_ONE_LOAD and the
// next two. QUICK_PACKS is for apply_any.
template <int WIDTH, int LEAN = GR_GENERAL, bool FUSES = AnyTile<WIDTH, LEAN>::is_for_floats,
          int QUICK_PACKS = 1>
struct Interpreted : ProgramMap<WIDTH, LEAN> {
    template <class Source, class Sink>
    static GR_DEVICE void run(const Params &params, const gr_code &code, const Source &source,
                              Sink sink)
    {
        interpret<WIDTH, LEAN, FUSES, QUICK_PACKS>(code, params.words, source, sink);
    }
};

} // namespace gr
