// A list of types.
#pragma once

#include "base/element.cuh"

namespace gr
{

// A number that is known at compile time. It passes for an int, but code that takes it as `auto`
// can choose by it before anything is inlined, and so is far quicker to compile.
template <int I> struct Index {
    static constexpr int value = I;
    GR_DEVICE constexpr operator int() const { return I; }
};

template <int I, class First, class... Rest> struct Nth : Nth<I - 1, Rest...> {
};
template <class First, class... Rest> struct Nth<0, First, Rest...> {
    using Type = First;
};

// Calls f(Index<i>) for each i below COUNT.
template <int COUNT, int I = 0, class F> GR_DEVICE void each_below(F f)
{
    if constexpr (I < COUNT) f(Index<I>{});
    if constexpr (I + 1 < COUNT) each_below<COUNT, I + 1>(f);
}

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
