// The source of the lines and store patterns: a thread's place in a walk over one output's rows.
#pragma once

#include "base/params.cuh"
#include "gpu/abi/access.h"
#include "sources/source.cuh"

namespace gr
{

// A tile is Q packs of W elements. Its packs are `walk.spacing` apart, so that the ranks of a team
// read neighbouring memory.
template <int W, int Q, int WALKS = GR_MANY_ROWS | GR_JOINED_ROWS> class Cursor
{
    template <int, int, int> friend class Cursor;
    static constexpr bool IS_ONE_ROW = !(WALKS & GR_MANY_ROWS);

  public:
    static constexpr int N = W * Q;

    // The part of a tile that lies in one row. Most tiles have only one.
    struct Part {
        int64_t row;
        int64_t first; // Where in the row element 0 of the tile is, or would be.
        uint32_t mask;
        int end; // The pack that starts the next part.
    };

    GR_DEVICE Cursor(const Params &params, int64_t output)
        : params(params), output(output),
          lead_origin(params.origin(params.launch.walk.lead, output))
    {
    }

    // Some packs of a longer tile.
    template <int WHOLE_Q>
    GR_DEVICE Cursor(const Cursor<W, WHOLE_Q, WALKS> &whole, int q)
        : params(whole.params), output(whole.output), lead_origin(whole.lead_origin)
    {
        const int packs = q * params.launch.walk.spacing;
        if constexpr (IS_ONE_ROW) {
            head = {0, whole.head.first + packs * W, whole.head.mask >> q * W & first_bits(N), Q};
        } else {
            first_pack = whole.first_pack + packs;
            head = part_from(0);
        }
    }

    GR_DEVICE void seek(int64_t tile, int rank)
    {
        const int in_team = rank & params.launch.walk.team_mask;
        first_pack = tile * (Q * params.launch.ranks) + ((rank - in_team) * Q + in_team);
        head = part_from(0);
    }

    // Calls f() at every `splits`th tile from this one.
    template <class F> GR_DEVICE void each_tile(int64_t tile, int rank, F f)
    {
        const gr_launch &launch = params.launch;
        if constexpr (IS_ONE_ROW) {
            // The place in the row is then all that has to be kept, which saves five registers.
            seek(tile, rank);
#pragma unroll 1
            for (; is_in_row(); advance()) f();
        } else {
#pragma unroll 1
            for (; tile < launch.walk.n_tiles; tile += launch.splits) {
                seek(tile, rank);
                f();
            }
        }
    }

    // From one of those tiles to the next, in elements of one row.
    GR_DEVICE int ahead() const { return params.launch.splits * params.launch.ranks * N; }

    GR_DEVICE bool is_in_row() const { return head.first < params.launch.walk.row_length; }

    // Moves to the next of them, and returns whether it is whole.
    GR_DEVICE bool advance()
    {
        head.first += ahead();
        head.mask = inside_row(head.first);
        return head.mask == first_bits(N);
    }

    // The same for a later one, but the cursor is of no use unless that is whole.
    GR_DEVICE bool skip_to_whole(int tiles)
    {
        head.first += tiles * ahead();
        head.mask = first_bits(N);
        return is_whole(head.first);
    }

    // How far element i of the tile is from element 0.
    GR_DEVICE int distance(int i) const { return i / W * params.launch.walk.spacing * W + i % W; }

    // Where in its row the tile starts, and where the output's rows start in array `k`.
    GR_DEVICE int64_t first() const { return head.first; }
    GR_DEVICE int64_t origin(int k) const { return params.origin(k, output); }

    template <class F> GR_DEVICE void each_part(F f) const
    {
#pragma unroll 1
        for (Part part = head;; part = part_from(part.end)) {
            f(part);
            if (IS_ONE_ROW || part.end == Q) break;
        }
    }

    // One bit for each element that exists.
    GR_DEVICE uint32_t mask() const
    {
        if (IS_ONE_ROW || head.end == Q) return head.mask;
        uint32_t bits = 0;
        each_part([&](const Part &part) { bits |= part.mask; });
        return bits;
    }

    // Fills a zeroed tile from array `k`, and returns mask().
    template <class T, bool IS_LEAD = false>
    GR_DEVICE uint32_t load(int k, Registers<N * sizeof(T)> &tile) const
    {
        if (!IS_LEAD && params.inner_stride(k) == 0 && head.mask == first_bits(N) &&
            !is_wrapped(k)) {
            tile.fill(read_global<T>(params.origin(k, output) + row_offset(k, head)));
            return first_bits(N);
        }
        return load_from<T>(k, IS_LEAD ? lead_origin : params.origin(k, output), tile);
    }

    // The same, given where the output's rows start, and perhaps how the array lies.
    template <class T, int ACCESS = GR_ANY_ACCESS>
    GR_DEVICE uint32_t load_from(int k, int64_t origin, Registers<N * sizeof(T)> &tile) const
    {
        using Vector = Bits<W * sizeof(T)>;
        if constexpr (ACCESS == GR_UNIFORM) return load_uniform<T>(k, origin, tile);
        return visit<T, ACCESS>(
            k, origin, [&](int q, int64_t at) { tile.set(q, read_global<Vector>(at)); },
            [&](int i, int64_t at) { tile.set(i, read_global<T>(at)); });
    }

    template <class T, int ACCESS = GR_ANY_ACCESS>
    GR_DEVICE void store(int k, const Registers<N * sizeof(T)> &tile) const
    {
        using Vector = Bits<W * sizeof(T)>;
        visit<T, ACCESS>(
            k, params.origin(k, output),
            [&](int q, int64_t at) { write_global(at, tile.template get<Vector>(q)); },
            [&](int i, int64_t at) { write_global(at, tile.template get<T>(i)); });
    }

    // Fills a zeroed tile from a counter, whose values are its addresses.
    GR_DEVICE void count(int k, Registers<N * 8> &tile) const
    {
        const int64_t origin = params.origin(k, output);
        each_part([&](const Part &part) {
            gather(k, origin, part, [&](int i, int64_t at) { tile.set(i, at); });
        });
    }

    // The same, for one that is known to be GR_STRIDED, and perhaps wrapped.
    template <int ACCESS>
    GR_DEVICE void count_from(int k, int64_t origin, Registers<N * 8> &tile) const
    {
        visit<int64_t, ACCESS>(
            k, origin, [](int, int64_t) {}, [&](int i, int64_t at) { tile.set(i, at); });
    }

    // Whether a later tile can hold an earlier position than this one does.
    GR_DEVICE bool is_out_of_order() const { return has_rows(); }

    // The least position along the reduced axes among the elements in `bits`.
    GR_DEVICE int64_t least_index(uint32_t bits) const
    {
        const int k = params.index_array();
        int64_t least = GR_NO_INDEX;
        each_part([&](const Part &part) {
            if (!(bits & part.mask)) return;
            const int64_t in_row = part.first + distance(__ffs(bits & part.mask) - 1);
            least = gr_min(least, row_offset(k, part) + in_row * params.inner_stride(k));
        });
        return least;
    }

  private:
    GR_DEVICE bool has_rows() const { return !IS_ONE_ROW && params.launch.walk.rows.count; }

    GR_DEVICE bool is_wrapped(int k) const { return WALKS & GR_JOINED_ROWS && params.wrap(k) != 0; }

    GR_DEVICE int64_t row_offset(int k, const Part &part) const
    {
        return IS_ONE_ROW ? 0 : params.row_offset(k, part.row);
    }

    // The part that starts with pack q of the tile.
    GR_DEVICE Part part_from(int q) const
    {
        const gr_walk &walk = params.launch.walk;
        const int spacing = walk.spacing;
        Part part = {0, 0, first_bits(N), Q};
        int64_t pack = first_pack + q * spacing;
        uint32_t lead = static_cast<uint32_t>(lead_origin);
        if (has_rows()) {
            part.row = divide(pack, walk.packs_per_row);
            if (part.row >= walk.n_rows) return {0, 0, 0, Q};
            pack -= part.row * walk.packs_per_row.value;
            if (walk.peel_mask) lead += params.offset(walk.rows, walk.lead, part.row);
            const int packs_left = clamp_count(walk.packs_per_row.value - pack, Q * spacing);
            part.end = q + 1;
#pragma unroll
            for (int later = 1; later < Q; later++)
                part.end += q + later < Q && later * spacing < packs_left;
        }
        const int peel = lead >> walk.peel_shift & walk.peel_mask;
        part.first = (pack - q * spacing) * W - peel;
        // Earlier packs belong to other parts, and a row's first pack starts before the row.
        const int skipped = q * W + (pack == 0 ? peel : 0);
        part.mask = inside_row(part.first) & ~0U << skipped;
        return part;
    }

    GR_DEVICE bool is_whole(int64_t first) const
    {
        return first + distance(N - 1) < params.launch.walk.row_length;
    }

    // The elements of a tile that come before the end of its row.
    GR_DEVICE uint32_t inside_row(int64_t first) const
    {
        const int64_t length = params.launch.walk.row_length;
        if (is_whole(first)) return first_bits(N);
        const int left = static_cast<int>(gr_max(length - first, 0));
        uint32_t inside = 0;
#pragma unroll
        for (int q = 0; q < Q; q++)
            inside |= ((1U << clamp_count(left - distance(q * W), W)) - 1) << (q * W);
        return inside;
    }

    // A pack lies in one row, so its elements can share a register.
    template <class T>
    GR_DEVICE uint32_t load_uniform(int k, int64_t origin, Registers<N * sizeof(T)> &tile) const
    {
        T held[Q] = {};
        if (head.mask) {
            const T x = read_global<T>(origin + row_offset(k, head));
#pragma unroll
            for (int q = 0; q < Q; q++) held[q] = x;
        }
#pragma unroll 1
        for (int from = IS_ONE_ROW ? Q : head.end; from < Q;) {
            const Part part = part_from(from);
            if (part.mask) {
                const T x = read_global<T>(origin + row_offset(k, part));
#pragma unroll
                for (int q = 1; q < Q; q++) held[q] = q >= from ? x : held[q];
            }
            from = part.end;
        }
#pragma unroll
        for (int i = 0; i < N; i++) tile.set(i, held[i / W]);
        return mask();
    }

    // Calls f(i, address) for each element of a part, following the array's wraps.
    template <class F> GR_DEVICE void gather(int k, int64_t origin, const Part &part, F f) const
    {
        const gr_divisor &period = params.launch.walk.period;
        const int64_t stride = params.inner_stride(k);
        const int64_t wrap = params.wrap(k);
        const int64_t start = origin + row_offset(k, part);
#pragma unroll
        for (int q = 0; q < Q; q++) {
            const int64_t first = part.first + distance(q * W);
            // A peeled pack starts before its row, and the division cannot take that.
            const int64_t wraps = divide(first + W * period.value, period) - W;
            int to_wrap = static_cast<int>((wraps + 1) * period.value - first);
            int64_t at = start + first * stride + wraps * wrap;
#pragma unroll
            for (int e = 0; e < W; e++) {
                if (part.mask >> (q * W + e) & 1) f(q * W + e, at);
                at += stride;
                if (--to_wrap == 0) {
                    at += wrap;
                    to_wrap = static_cast<int>(period.value);
                }
            }
        }
    }

    // Calls f(q, the sum of the array's wraps before pack q), for a tile that lies in one row.
    template <class F> GR_DEVICE void each_wrapped_pack(int k, F f) const
    {
        const gr_divisor &period = params.launch.walk.period;
        const int64_t wrap = params.words[params.launch.walk.wraps_at + k];
        const int64_t before = divide(head.first, period);
        // The rest is in 32 bits, which takes half the instructions.
        const auto within = static_cast<uint32_t>(head.first - before * period.value);
#pragma unroll
        for (int q = 0; q < Q; q++) {
            const uint32_t later = divide_short(within + distance(q * W), period);
            f(q, before * wrap + later * wrap);
        }
    }

    // Calls `vector(q, address)` for each pack that one instruction can move, and
    // `scalar(i, address)` for each other element that exists.
    template <class T, int ACCESS, class OnVector, class OnScalar>
    GR_DEVICE uint32_t visit(int k, int64_t origin, OnVector vector, OnScalar scalar) const
    {
        constexpr int KIND = ACCESS & ~GR_WRAPPED;
        constexpr bool is_dense = KIND == GR_PACKED || KIND == GR_DENSE;
        const int64_t stride = is_dense             ? int64_t{sizeof(T)}
                               : KIND == GR_UNIFORM ? 0
                                                    : params.inner_stride(k);
        const int64_t gap = distance(W) * stride;
        const bool wraps = ACCESS == GR_ANY_ACCESS ? is_wrapped(k) : ACCESS & GR_WRAPPED;
        const auto start_of = [&](const Part &part) {
            return origin + row_offset(k, part) + part.first * stride;
        };
        const auto in_vectors = [&](int64_t start) {
            if (KIND != GR_ANY_ACCESS) return KIND == GR_PACKED;
            return (W == 1 || stride == sizeof(T)) && ((start | gap) & (W * sizeof(T) - 1)) == 0;
        };
        if (head.mask == first_bits(N) && !wraps) {
            const int64_t start = start_of(head);
            if (in_vectors(start)) {
#pragma unroll
                for (int q = 0; q < Q; q++) vector(q, start + q * gap);
            } else if constexpr (is_dense) {
#pragma unroll
                for (int i = 0; i < N; i++) scalar(i, start + i / W * gap + i % W * stride);
            } else {
                int64_t at = start;
#pragma unroll
                for (int i = 0; i < N; i++) {
                    scalar(i, at);
                    const bool ends_pack = i % W == W - 1;
                    at = opaque(at + (ends_pack ? gap - (W - 1) * stride : stride));
                }
            }
            return first_bits(N);
        }
        const bool straddles =
            ACCESS == GR_ANY_ACCESS ? params.launch.walk.straddles : ACCESS == GR_WRAPPED;
        // Such packs are whole or absent. With no other way to take, arrays share the divisions.
        constexpr bool takes_any_tile = IS_ONE_ROW && KIND != GR_ANY_ACCESS;
        if ((takes_any_tile || head.mask == first_bits(N)) && wraps && !straddles) {
            const int64_t start = start_of(head);
            const bool packed = in_vectors(start | params.wrap(k));
            each_wrapped_pack(k, [&](int q, int64_t jumps) GR_INLINED {
                const int64_t at = start + q * gap + jumps;
                if (takes_any_tile && !(head.mask >> q * W & 1)) return;
                if (packed) return vector(q, at);
#pragma unroll
                for (int e = 0; e < W; e++) scalar(q * W + e, at + e * stride);
            });
            return head.mask;
        }
        uint32_t bits = 0;
        each_part([&](const Part &part) {
            bits |= part.mask;
            if (wraps) return gather(k, origin, part, scalar);
            int64_t at = start_of(part);
            const bool packed = in_vectors(at);
#pragma unroll
            for (int q = 0; q < Q; q++, at += gap) {
                const uint32_t valid = part.mask >> (q * W) & first_bits(W);
                if (packed && valid == first_bits(W)) {
                    vector(q, at);
                } else if (valid) {
#pragma unroll
                    for (int e = 0; e < W; e++)
                        if (valid >> e & 1) scalar(q * W + e, at + e * stride);
                }
            }
        });
        return bits;
    }

  protected:
    const Params &params;

  private:
    const int64_t output, lead_origin;
    int64_t first_pack;
    Part head;
};

// The only operand is the lead, whose origin the cursor has at hand, and loading it finds the mask.
template <class T, int W, int Q, int WALKS, class F>
GR_DEVICE void with_only_operand(const Cursor<W, Q, WALKS> &cursor, F f)
{
    Registers<W * Q * sizeof(T)> tile = {};
    const uint32_t mask = cursor.template load<T, true>(0, tile);
    f([&](int i) { return tile.template get<T>(i); }, mask);
}

} // namespace gr
