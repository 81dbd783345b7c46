// The source of the pairwise pattern: one row against neighbouring columns, from shared memory.
// The lanes of a warp have different rows and the same columns, so one read serves them all.
#pragma once

#include "base/list.cuh"
#include "gpu/abi/pairs.h"
#include "sources/source.cuh"

namespace gr
{

// A gr_pair_layout that is read from the parameter.
struct GivenLayout {
    static constexpr int UNROLLED = 1; // Elements of a vector.
    const gr_pair_layout &given;

    GR_DEVICE int record_bytes() const { return given.record_bytes; }
    GR_DEVICE int page_bytes() const { return given.page_bytes; }
    GR_DEVICE gr_pair_operand operand(int k) const { return given.operands[k]; }

    template <class F> GR_DEVICE void each_term(int k, F f) const
    {
#pragma unroll 1
        for (int c = 0; c < given.operands[k].length; c++) f(c);
    }

    template <class F> GR_DEVICE void each_column_array(F f) const
    {
#pragma unroll 1
        for (int a = given.n_row_arrays; a < given.n_arrays; a++) f(given.staged[a]);
    }
};

template <class Struct, int... FIELDS> struct Known {
    static GR_DEVICE constexpr Struct describe() { return {FIELDS...}; }
};

// One that is fixed at compile time. Each address is then a constant from a record or a page, and
// the compiler can see what two operands have in common.
template <int RECORD_BYTES, int PAGE_BYTES, class ColumnArrays, class... Operands>
struct KnownLayout {
    static constexpr int UNROLLED = 16;

    GR_DEVICE KnownLayout(const gr_pair_layout &) {}
    GR_DEVICE int record_bytes() const { return RECORD_BYTES; }
    GR_DEVICE int page_bytes() const { return PAGE_BYTES; }

    template <int K> GR_DEVICE gr_pair_operand operand(Constant<K>) const
    {
        return Nth<K, Operands...>::Type::describe();
    }

    template <int K, class F> GR_DEVICE void each_term(Constant<K>, F f) const
    {
        each_below<Nth<K, Operands...>::Type::describe().length>(f);
    }

    template <class F> GR_DEVICE void each_column_array(F f) const
    {
        ColumnArrays::each([&](auto array, int) GR_INLINED { f(array.describe()); });
    }
};

template <int LENGTH, class Layout> struct PairTile {
    static constexpr int N = LENGTH;
    Layout layout;
    int record_at_bytes, page_at_bytes;
    int place;      // Of the first column in its page.
    int n_left;     // The columns from that one to the end of the stage. The rest repeat the last.
    int64_t column; // The first.

    GR_DEVICE uint32_t mask() const { return n_left >= N ? first_bits(N) : (1U << n_left) - 1; }
    GR_DEVICE int64_t least_index(uint32_t bits) const { return column + (__ffs(bits) - 1); }
    GR_DEVICE bool is_out_of_order() const { return true; }

    template <int PIECE> GR_DEVICE PairTile<PIECE, Layout> piece(int i) const
    {
        const int skipped = i * PIECE;
        return {layout,          record_at_bytes,  page_at_bytes,
                place + skipped, n_left - skipped, column + skipped};
    }

    // The same columns for another row.
    GR_DEVICE PairTile further_down(int n_rows) const
    {
        PairTile other = *this;
        other.record_at_bytes += n_rows * layout.record_bytes();
        return other;
    }

    template <class T, class K> GR_DEVICE void load(K k, Registers<N * sizeof(T)> &tile) const
    {
        const gr_pair_operand operand = layout.operand(k);
        using Word = std::conditional_t<sizeof(T) < 4, uint32_t, T>;
        if (operand.kind == GR_OF_COLUMN) {
            const auto words = of_columns<Word>(operand, 0);
#pragma unroll
            for (int i = 0; i < N; i++) tile.set(i, static_cast<T>(words.template get<Word>(i)));
        } else if (sizeof(T) < 4 || operand.kind == GR_OF_ROW) {
            tile.fill(static_cast<T>(of_row<Word>(operand, 0)));
        } else if constexpr (sizeof(T) >= 4) {
            add_terms<std::conditional_t<sizeof(T) == 4, float, double>>(k, tile);
        }
    }

    template <class K> GR_DEVICE void count(K k, Registers<N * 8> &tile) const
    {
        load<int64_t>(k, tile);
    }

  private:
    template <class Word> GR_DEVICE Word of_row(const gr_pair_operand &operand, int c) const
    {
        return shared_at<Word>(record_at_bytes + operand.row_at_bytes)[c];
    }

    template <class Word>
    GR_DEVICE Registers<N * sizeof(Word)> of_columns(const gr_pair_operand &operand, int c) const
    {
        constexpr int WORD_BYTES = sizeof(Word);
        const uint4 *packs = shared_at<uint4>(page_at_bytes + operand.column_at_bytes +
                                              (c * GR_PAIR_PAGE + place) * WORD_BYTES);
        Registers<N * WORD_BYTES> words;
#pragma unroll
        for (int q = 0; q < N * WORD_BYTES / GR_PACK_BYTES; q++) words.set(q, uint4{packs[q]});
        return words;
    }

    template <class V, class K> GR_DEVICE void add_terms(K k, Registers<N * sizeof(V)> &sums) const
    {
        const gr_pair_operand operand = layout.operand(k);
        const auto add_each = [&](auto add) GR_INLINED {
            layout.each_term(k, [&](int c) GR_INLINED {
                const V x = of_row<V>(operand, c);
                const auto ys = of_columns<V>(operand, c);
#pragma unroll
                for (int i = 0; i < N; i++)
                    sums.set(i, add(x, ys.template get<V>(i), sums.template get<V>(i)));
            });
        };
        // The direction changes no bit, but the program may have a use for the same differences.
        const bool is_swapped = Layout::UNROLLED > 1 && operand.is_swapped;
        if (operand.kind == GR_INNER_distance)
            add_each([=](V x, V y, V sum) -> V {
                const V difference = is_swapped ? fn::subtract(y, x) : fn::subtract(x, y);
                return fma(difference, difference, sum);
            });
        else
            add_each([](V x, V y, V sum) -> V { return fma(x, y, sum); });
    }
};

} // namespace gr
