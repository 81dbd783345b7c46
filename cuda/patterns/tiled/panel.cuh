// A panel: one step of the inner axis for some rows of an operand, transposed into shared memory.
#pragma once

#include "base/tile.cuh"
#include "gpu/abi/tiled.h"

namespace gr
{

template <class T> struct alignas(GR_PACK_BYTES) PackOf {
    static constexpr int size = GR_PACK_BYTES / sizeof(T);
    T at[size];
};

// Like start_copy, but writes a zero unless `is_inside`. It may then read `spare` instead.
template <class T>
GR_DEVICE void start_copy_or_zero(T &shared, int64_t address, bool is_inside, int64_t spare)
{
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    const uint32_t to = static_cast<uint32_t>(__cvta_generic_to_shared(&shared));
    asm volatile("{.reg .pred p; setp.eq.u32 p, %3, 0;"
                 "cp.async.ca.shared.global.L2::128B [%0], [%1], %2, p;}" ::"r"(to),
                 "l"(address), "n"(sizeof(T)), "r"(static_cast<int>(is_inside))
                 : "memory");
#else
    // With a branch around each load, nvcc 13.0 never finishes.
    const T x = read_global<T>(is_inside ? address : spare);
    shared = is_inside ? x : T{};
#endif
}

template <class T, int ROWS> struct Panel {
    T at[GR_TILED_STEP][ROWS + PackOf<T>::size];
};

// A thread's share in copying an operand's panels. Neighbouring threads take a line of a panel,
// which runs the way that the operand is denser.
template <class T, int ROWS, int THREADS> class PanelCopier
{
    static constexpr int PACK = PackOf<T>::size;
    int64_t origin; // The address of this thread's first element.
    int row, term;  // Its place in a panel.

    template <class Unit, int WIDTH, bool ALONG_ROWS>
    GR_DEVICE void copy(Panel<T, ROWS> &panel, const gr_matrices &from, int64_t address,
                        bool is_inside, int lines_left) const
    {
        constexpr int LINES = ALONG_ROWS ? GR_TILED_STEP : ROWS, APART = THREADS / WIDTH;
        const int64_t line_stride = ALONG_ROWS ? from.inner_stride : from.row_stride;
        const int end = is_inside ? lines_left : 0;
#pragma unroll
        for (int i = 0; i < LINES; i += APART) {
            T &to = ALONG_ROWS ? panel.at[term + i][row] : panel.at[term][row + i];
            start_copy_or_zero(reinterpret_cast<Unit &>(to), address, i < end, from.address);
            address = opaque(address + APART * line_stride);
        }
    }

  public:
    GR_DEVICE void aim(const gr_matrices &from, int lines, int64_t address)
    {
        const int thread = static_cast<int>(threadIdx.x), packs = ROWS / PACK;
        row = opaque(lines == GR_LINES_OF_TERMS  ? thread / GR_TILED_STEP
                     : lines == GR_LINES_OF_ROWS ? thread % ROWS
                                                 : thread % packs * PACK);
        term = opaque(lines == GR_LINES_OF_TERMS  ? thread % GR_TILED_STEP
                      : lines == GR_LINES_OF_ROWS ? thread / ROWS
                                                  : thread / packs);
        origin = opaque(address + row * from.row_stride + term * from.inner_stride);
    }

    // Starts to copy the panel that is `offset` bytes on. What is past either count becomes zero.
    GR_DEVICE void start(Panel<T, ROWS> &panel, const gr_matrices &from, int lines, int64_t offset,
                         int n_rows, int n_terms) const
    {
        const int64_t address = origin + offset;
        if (lines == GR_LINES_OF_TERMS)
            copy<T, GR_TILED_STEP, false>(panel, from, address, term < n_terms, n_rows - row);
        else if (lines == GR_LINES_OF_ROWS)
            copy<T, ROWS, true>(panel, from, address, row < n_rows, n_terms - term);
        else
            copy<uint4, ROWS / PACK, true>(panel, from, address, row < n_rows, n_terms - term);
    }
};

} // namespace gr
