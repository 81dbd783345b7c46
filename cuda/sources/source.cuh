// A source says which elements are in a thread's tile, and loads them for a map. Each has:
//
//   N                  the length of the tile
//   mask()             a bit for each element that exists
//   load<T>(k, tile)   fills zeroed Registers from operand k, whose elements are stored as T
//   count(k, tile)     the same for a counter, if a program that has one can meet the source
#pragma once

#include "base/tile.cuh"

namespace gr
{

// Elements of a map's only operand, which the pattern has already brought into registers or shared
// memory. `read(i)` gives one.
template <int LENGTH, class Read> struct Fetched {
    static constexpr int N = LENGTH;
    uint32_t present;
    Read read;

    GR_DEVICE uint32_t mask() const { return present; }

    template <class T> GR_DEVICE void load(int, Registers<N * sizeof(T)> &tile) const
    {
#pragma unroll
        for (int i = 0; i < N; i++) tile.set(i, bit_cast<T>(read(i)));
    }
};

template <int N, class Read> GR_DEVICE Fetched<N, Read> fetched(uint32_t mask, Read read)
{
    return {mask, read};
}

// For a map of one operand, calls f(read, mask), where `read(i)` gives an element. A source that
// has a shorter way than load() overloads this.
template <class T, class Source, class F>
GR_DEVICE void with_only_operand(const Source &source, F f)
{
    Registers<Source::N * sizeof(T)> tile = {};
    source.template load<T>(0, tile);
    f([&](int i) { return tile.template get<T>(i); }, source.mask());
}

// Narrow elements are not packed into words only to be unpacked again.
template <class T, int N, class Read, class F>
GR_DEVICE void with_only_operand(const Fetched<N, Read> &source, F f)
{
    f(source.read, source.present);
}

} // namespace gr
