// A thread's share of the data, held in registers, and the memory that it comes from.
#pragma once

#include "base/element.cuh"
#include "gpu/abi/launch.h"
#include "gpu/abi/residency.h"

extern __shared__ uint4 gr_shared[];

namespace gr
{

template <class T> GR_DEVICE T *shared_at(int bytes)
{
    return reinterpret_cast<T *>(reinterpret_cast<char *>(gr_shared) + bytes);
}

// The type that moves this many bytes in one instruction.
template <int BYTES>
using Bits = std::conditional_t<
    BYTES == 1, uint8_t,
    std::conditional_t<
        BYTES == 2, uint16_t,
        std::conditional_t<BYTES == 4, uint32_t, std::conditional_t<BYTES == 8, uint2, uint4>>>>;

template <class To, class From> GR_DEVICE To bit_cast(From x)
{
    static_assert(sizeof(To) == sizeof(From));
    To y;
    memcpy(&y, &x, sizeof y);
    return y;
}

// Bytes that can be read as an array of any type. Every index must be a constant once loops are
// unrolled, and no pointer to the words is ever taken: either would send them to local memory.
template <int BYTES> struct Registers {
    uint32_t words[(BYTES + 3) / 4];

    template <class T> GR_DEVICE T get(int i) const
    {
        if constexpr (std::is_same_v<T, uint8_t>) {
            // One instruction, where nvcc would shift and then mask.
            const uint32_t byte = __byte_perm(words[i / 4], 0, 0x4440 | i % 4);
            if (byte > UINT8_MAX) __builtin_unreachable();
            return static_cast<T>(byte);
        } else if constexpr (sizeof(T) < 4) {
            constexpr int per_word = 4 / sizeof(T);
            return static_cast<T>(words[i / per_word] >> (i % per_word * 8 * sizeof(T)));
        } else if constexpr (sizeof(T) == 4) {
            return bit_cast<T>(words[i]);
        } else if constexpr (is_complex<T>) {
            using Part = decltype(T::re);
            return {get<Part>(2 * i), get<Part>(2 * i + 1)};
        } else if constexpr (std::is_same_v<T, uint2>) {
            return {words[2 * i], words[2 * i + 1]};
        } else if constexpr (sizeof(T) == 8) {
            return bit_cast<T>(static_cast<uint64_t>(words[2 * i + 1]) << 32 | words[2 * i]);
        } else {
            return {words[4 * i], words[4 * i + 1], words[4 * i + 2], words[4 * i + 3]};
        }
    }

    // An element narrower than a word must have been zero.
    template <class T> GR_DEVICE void set(int i, T x)
    {
        if constexpr (sizeof(T) < 4) {
            constexpr int per_word = 4 / sizeof(T);
            const uint32_t bits = static_cast<Bits<sizeof(T)>>(x);
            words[i / per_word] |= bits << (i % per_word * 8 * sizeof(T));
        } else if constexpr (sizeof(T) == 4) {
            words[i] = bit_cast<uint32_t>(x);
        } else if constexpr (is_complex<T>) {
            set(2 * i, x.re);
            set(2 * i + 1, x.im);
        } else if constexpr (std::is_same_v<T, uint2>) {
            words[2 * i] = x.x;
            words[2 * i + 1] = x.y;
        } else if constexpr (sizeof(T) == 8) {
            words[2 * i] = static_cast<uint32_t>(bit_cast<uint64_t>(x));
            words[2 * i + 1] = static_cast<uint32_t>(bit_cast<uint64_t>(x) >> 32);
        } else {
            set(2 * i, uint2{x.x, x.y});
            set(2 * i + 1, uint2{x.z, x.w});
        }
    }

    template <class T> GR_DEVICE void fill(T x)
    {
#pragma unroll
        for (int i = 0; i < BYTES / static_cast<int>(sizeof(T)); i++) set(i, x);
    }
};

// A complex array need only be aligned for its parts, so an element moves in two halves.
template <class T> GR_DEVICE T read_global(int64_t address)
{
    if constexpr (is_complex<T>) {
        using Part = decltype(T::re);
        return {read_global<Part>(address), read_global<Part>(address + sizeof(Part))};
    } else {
#ifdef GR_HAS_TABLES // In a generated kernel. What is read once should not evict those from L2.
        return __ldcs(reinterpret_cast<const T *>(address));
#else
        return __ldg(reinterpret_cast<const T *>(address));
#endif
    }
}

// Hides where a value came from. nvcc would work an address out from scratch for each load, or
// hoist so much out of an interpreter's loop that it spills.
template <class T> GR_DEVICE T opaque(T x)
{
#ifdef __CUDA_ARCH__
    if constexpr (sizeof(T) == 4)
        asm volatile("" : "+r"(x));
    else
        asm volatile("" : "+l"(x));
#endif
    return x;
}

// Copies a pack without passing it through registers. It has arrived after await_copies().
GR_DEVICE void start_copy(uint4 &shared, int64_t address)
{
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    const uint32_t to = static_cast<uint32_t>(__cvta_generic_to_shared(&shared));
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(to), "l"(address) : "memory");
#else
    shared = read_global<uint4>(address);
#endif
}

// The same for one element, if it is large enough.
template <class T> GR_DEVICE void start_copy(T &shared, int64_t address)
{
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    if constexpr (sizeof(T) >= 4 && !is_complex<T>) {
        const uint32_t to = static_cast<uint32_t>(__cvta_generic_to_shared(&shared));
        asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(to), "l"(address),
                     "n"(sizeof(T))
                     : "memory");
    } else
#endif
        shared = read_global<T>(address);
}

// Closes a group of copies. Those of all but the last `pending` groups have arrived after
// await_groups().
GR_DEVICE void end_group()
{
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

GR_DEVICE void await_groups(int pending)
{
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    if (pending == 0)
        asm volatile("cp.async.wait_group 0;" ::: "memory");
    else if (pending == 1)
        asm volatile("cp.async.wait_group 1;" ::: "memory");
    else
        asm volatile("cp.async.wait_group 2;" ::: "memory");
#endif
}

GR_DEVICE void await_copies()
{
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

// Asks the L2 cache for the whole packs among some bytes.
GR_DEVICE void prefetch(int64_t address, int bytes)
{
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
    const int skipped = static_cast<int>(-address) & (GR_PACK_BYTES - 1);
    const int whole = (bytes - skipped) & -GR_PACK_BYTES;
    if (whole > 0)
        asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(address + skipped),
                     "r"(whole));
#endif
}

// Asks the L2 cache for the line that holds an address.
GR_DEVICE void prefetch_line(int64_t address)
{
#ifdef __CUDA_ARCH__
    asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
#endif
}

// Through a generic pointer, a store would keep each later read of shared memory behind it, and an
// atomic would wait for its result.
template <class T> GR_DEVICE T *global_at(int64_t address)
{
#ifdef __CUDA_ARCH__
    return static_cast<T *>(__cvta_global_to_generic(address));
#else
    return reinterpret_cast<T *>(address);
#endif
}

template <class T> GR_DEVICE void write_global(int64_t address, T x)
{
    if constexpr (is_complex<T>) {
        write_global(address, x.re);
        write_global(address + sizeof x.re, x.im);
    } else {
        *global_at<T>(address) = x;
    }
}

// The mask of the first `count` elements, for a count from 0 to 32.
GR_DEVICE constexpr uint32_t first_bits(int count) { return count >= 32 ? ~0U : (1U << count) - 1; }

template <class Int> GR_DEVICE int clamp_count(Int count, int most)
{
    return count < 0 ? 0 : count < most ? static_cast<int>(count) : most;
}

} // namespace gr
