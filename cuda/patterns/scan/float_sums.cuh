// The running sums of a run of floats, with no instruction on doubles for each element: see
// fold/floats.cuh for why. Carries stay doubles.
#pragma once

#include "fold/floats.cuh"
#include "patterns/scan/stage.cuh"

namespace gr
{

template <class Op, class = void> constexpr bool sums_floats = false;
template <class Op>
constexpr bool sums_floats<Op, std::enable_if_t<Op::NESTS>> =
    std::is_same_v<typename Op::Kind, ShortFloatSum>;

// Each function returns false, having written no element, if a sum might not be finite as a float.
template <class Op> class FloatRun
{
  public:
    GR_DEVICE FloatRun(const Op &op, Staged first, int count, uint64_t heads)
        : op(op), heads(heads),
          n_early(63 - __clzll(heads | 1)), first{first.scan, first.index + n_early},
          count(count - n_early)
    {
    }

    // Of the elements from the last head on.
    GR_DEVICE bool add_up(typename Op::Item &total)
    {
#pragma unroll 3
        for (int i = -n_early; i < 0; i++) magnitude += fabsf(element(i));
        FloatSum sum;
#pragma unroll Op::UNROLL
        for (int i = 0; i < count; i++) {
            sum.add(element(i));
            magnitude += fabsf(element(i));
            least = fminf(least, element(i));
        }
        total = bit_cast<typename Op::Item>(sum.wide());
        return magnitude < SAFE;
    }

    // The sums go from `before` to `end`. The next run starts from the float of `end`, so the last
    // term and any zeros after it take that very value, and no rising sum may pass it.
    GR_DEVICE bool write_up_to(double before, double end) const
    {
        FloatSum sum = FloatSum::of(before);
        if (!(magnitude + fabsf(sum.total) < SAFE)) return false;
        uint64_t left = heads;
#pragma unroll 3
        for (int i = -n_early; i < 0; i++) {
            sum.add(element(i));
            op.write(sum.value(), at(i));
            left >>= 1;
            if (left & 1) sum = {};
        }
        const float last = end, most = least < 0 ? highest<float> : last;
        int last_term = count - 1;
#pragma unroll 1
        for (; last_term > 0 && element(last_term) == 0; last_term--) op.write(last, at(last_term));
        op.write(last, at(last_term));
#pragma unroll Op::UNROLL
        for (int i = 0; i < last_term; i++) {
            sum.add(element(i));
            op.write(sum.value() > most ? most : sum.value(), at(i));
        }
        return true;
    }

  private:
    static constexpr float SAFE = 0x1p126F;

    GR_DEVICE Staged at(int i) const { return {first.scan, first.index + i}; }

    GR_DEVICE float element(int i) const
    {
        return Op::E::widen(at(i).template get<typename Op::E::Stored>(0));
    }

    const Op &op;
    const uint64_t heads;
    const int n_early; // The elements before the last head. `first` and `count` leave them out.
    const Staged first;
    const int count;
    float magnitude = 0, least = 0;
};

} // namespace gr
