// The running sums of a run of floats, with no instruction on doubles for each element: see
// fold/floats.cuh for why. Carries stay doubles.
#pragma once

#include "fold/floats.cuh"
#include "patterns/scan/stage.cuh"

namespace gr
{

// A sum, and how far rounding has put it above the truth. Over one run that keeps about 40 bits. A
// term that is not negative never lowers the value, and a zero leaves it as it is.
struct FloatSum {
    float total = -0.0F, excess = 0;

    // Its value is the float of x: an excess that has rounded to half a unit would make a tie.
    static GR_DEVICE FloatSum of(double x)
    {
        const float total = x;
        return {total, static_cast<float>(total - x) * (1 - 0x1p-24F)};
    }

    GR_DEVICE void add(float x)
    {
        const float next = total + x, taken = next - total;
        excess += ((next - taken) - total) + (taken - x);
        total = next;
    }

    GR_DEVICE float value() const { return total - excess; }
    GR_DEVICE double wide() const { return joined(total, -excess); }
};

template <class Op, class = void> constexpr bool sums_floats = false;
template <class Op>
constexpr bool sums_floats<Op, std::enable_if_t<Op::NESTS>> =
    std::is_same_v<typename Op::Kind, ShortFloatSum>;

// A run with no head but at its start. Each function returns false, having written no element, if a
// sum might not be finite as a float.
template <class Op> class FloatRun
{
  public:
    GR_DEVICE FloatRun(const Op &op, Staged first, int count) : op(op), first(first), count(count)
    {
    }

    GR_DEVICE bool add_up(typename Op::Item &total)
    {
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
    const Staged first;
    const int count;
    float magnitude = 0, least = 0;
};

} // namespace gr
