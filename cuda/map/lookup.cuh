// GATHER and LOCATE, for one element.
#pragma once

#include "base/tile.cuh"
#include "core/table.h"

namespace gr
{

// Reads a table. Doubts are gathered in a register, so that no store comes between the loads.
class Lookup
{
  public:
    GR_DEVICE explicit Lookup(const int64_t *constant)
        : table(*reinterpret_cast<const gr_table *>(constant))
    {
    }

    GR_DEVICE int64_t locate(int64_t index, bool is_signed)
    {
        return gr_table_locate(&table, index, is_signed, &is_outside);
    }

    // An element as it lies in memory. Unlike an operand's, it is worth keeping in the caches.
    template <class T> static GR_DEVICE T element_at(int64_t address)
    {
        if constexpr (is_complex<T>) {
            const auto *parts = reinterpret_cast<const decltype(T::re) *>(address);
            return {__ldg(parts), __ldg(parts + 1)};
        } else {
            return bit_cast<T>(__ldg(reinterpret_cast<const Bits<sizeof(T)> *>(address)));
        }
    }

    GR_DEVICE void report() const
    {
        if (is_outside) *reinterpret_cast<uint8_t *>(table.doubt) = 1;
    }

  private:
    const gr_table &table;
    bool is_outside = false;
};

} // namespace gr
