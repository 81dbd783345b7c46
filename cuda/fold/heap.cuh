// The best few values of a row, as a binary heap with the worst of them on top.
#pragma once

#include "base/element.cuh"
#include "core/order_key.h"

namespace gr
{

// A value's order key, and a tag that settles ties. The better of two compares as less.
template <class V> struct Ranked;

template <> struct Ranked<float> {
    using Key = uint32_t;
    uint64_t word;

    static GR_DEVICE Ranked of(Key key, uint32_t tag) { return {uint64_t{key} << 32 | tag}; }
    static GR_DEVICE Key key_of(float x) { return gr_order_key32(bit_cast<Key>(x), order()); }
    static GR_DEVICE float value_of(Key k) { return bit_cast<float>(gr_order_bits32(k, order())); }
    static GR_DEVICE gr_key_order order() { return gr_key_order_of(GR_F32); }

    GR_DEVICE Key key() const { return word >> 32; }
    GR_DEVICE uint32_t tag() const { return static_cast<uint32_t>(word); }
    GR_DEVICE bool operator<(Ranked other) const { return word < other.word; }
};

template <> struct alignas(16) Ranked<double> {
    using Key = uint64_t;
    uint64_t high, low;

    static GR_DEVICE Ranked of(Key key, uint32_t tag) { return {key, tag}; }
    static GR_DEVICE Key key_of(double x) { return gr_order_key64(bit_cast<Key>(x), order()); }
    static GR_DEVICE double value_of(Key k)
    {
        return bit_cast<double>(gr_order_bits64(k, order()));
    }
    static GR_DEVICE gr_key_order order() { return gr_key_order_of(GR_F64); }

    GR_DEVICE Key key() const { return high; }
    GR_DEVICE uint32_t tag() const { return static_cast<uint32_t>(low); }

    GR_DEVICE bool operator<(Ranked other) const
    {
        return high < other.high || (high == other.high && low < other.low);
    }
};

// Puts an entry in the place of the top one, in a heap of `size` that has get(i) and set(i, entry).
template <class Entry, class Get, class Set>
GR_DEVICE void replace_top(Entry entry, int size, Get get, Set set)
{
    int hole = 0;
#pragma unroll 1
    for (int child = 1; child < size; child = 2 * hole + 1) {
        const Entry left = get(child), right = get(min(child + 1, size - 1));
        const bool goes_right = left < right;
        const Entry worse = goes_right ? right : left;
        if (!(entry < worse)) break;
        set(hole, worse);
        hole = child + goes_right;
    }
    set(hole, entry);
}

} // namespace gr
