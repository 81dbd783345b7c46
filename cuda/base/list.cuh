// A list of types.
#pragma once

#include "base/element.cuh"

namespace gr
{

template <class... Items> struct List {
    static constexpr int COUNT = sizeof...(Items);

    // Calls f(Item{}, its index).
    template <class F> static GR_DEVICE void each(F f)
    {
        [[maybe_unused]] int index = 0;
        (f(Items{}, index++), ...);
    }
};

// Holds a Holder<Item> for each item of a list.
template <template <class> class Holder, class ItemList> struct Record;

template <template <class> class Holder, class... Items>
struct Record<Holder, List<Items...>> : Holder<Items>... {
    template <class Item> GR_DEVICE Holder<Item> &operator[](Item) { return *this; }
    template <class Item> GR_DEVICE const Holder<Item> &operator[](Item) const { return *this; }
};

} // namespace gr
