// A thread's sums, for some rows and columns of a tile, and the slabs in which they leave it.
#pragma once

#include "patterns/tiled/panel.cuh"

#ifndef GR_TILED_UNROLL
#define GR_TILED_UNROLL 8
#endif

namespace gr
{

template <class T, bool IS_LARGE> struct TileShape {
    using Number = T;
    using Pack = PackOf<T>;
    static constexpr int PACK = Pack::size;
    static constexpr int ROWS = gr_tiled_rows(IS_LARGE);
    static constexpr int COLUMNS = gr_tiled_columns(IS_LARGE, sizeof(T));
    static constexpr int ROW_LANES = gr_tiled_row_lanes(IS_LARGE);
    static constexpr int SLAB = ROW_LANES * PACK, N_SLABS = COLUMNS / SLAB;

    struct Stage {
        Panel<T, ROWS> x;
        Panel<T, COLUMNS> y;
    };

    // Only the warp that has a row touches it here.
    struct Slab {
        T at[ROWS][SLAB + PACK];
    };

    struct Shared {
        Stage stages[2];
        Slab slab;
    };
    static_assert(sizeof(Shared) == gr_tiled_shared_bytes(IS_LARGE, sizeof(T), 0));
};

// A thread has a pack of columns in each slab, and packs of its warp's rows, so that the lanes of
// a warp read neighbouring packs of a panel.
template <class Shape, bool IS_DISTANCE> class TileSums
{
    using T = typename Shape::Number;
    using Pack = typename Shape::Pack;
    static constexpr int PACK = Shape::PACK, ROWS_APART = GR_WARP / Shape::ROW_LANES * PACK;
    static constexpr int N_ROWS = Shape::ROW_LANES, N_COLUMNS = Shape::N_SLABS * PACK;
    static constexpr int UNROLLED = GR_TILED_UNROLL;

    // A sum is total + part. A step adds to the part, which starts as what the total has lost.
    T total[N_ROWS][N_COLUMNS] = {}, part[N_ROWS][N_COLUMNS] = {};
    const int first_row =
        threadIdx.x / GR_WARP * GR_WARP + threadIdx.x % GR_WARP / Shape::ROW_LANES * PACK;
    const int first_column = threadIdx.x % Shape::ROW_LANES * PACK;

    template <class F> GR_DEVICE void for_each(F &&f)
    {
#pragma unroll
        for (int i = 0; i < N_ROWS; i++) {
#pragma unroll
            for (int j = 0; j < N_COLUMNS; j++) f(total[i][j], part[i][j]);
        }
    }

    GR_DEVICE void add_term(const typename Shape::Stage &stage, int term)
    {
        Pack xs[N_ROWS / PACK], ys[Shape::N_SLABS];
#pragma unroll
        for (int i = 0; i < N_ROWS / PACK; i++)
            xs[i] = reinterpret_cast<const Pack &>(stage.x.at[term][first_row + i * ROWS_APART]);
#pragma unroll
        for (int j = 0; j < Shape::N_SLABS; j++)
            ys[j] = reinterpret_cast<const Pack &>(stage.y.at[term][first_column + j * Shape::SLAB]);
#pragma unroll
        for (int i = 0; i < N_ROWS; i++) {
#pragma unroll
            for (int j = 0; j < N_COLUMNS; j++) {
                const T x = xs[i / PACK].at[i % PACK], y = ys[j / PACK].at[j % PACK];
                part[i][j] = IS_DISTANCE ? fma(x - y, x - y, part[i][j]) : fma(x, y, part[i][j]);
            }
        }
    }

  public:
    GR_DEVICE void add_step(const typename Shape::Stage &stage, int n_terms)
    {
        int term = 0;
#pragma unroll 1
        do {
#pragma unroll
            for (int i = 0; i < UNROLLED; i++) add_term(stage, term + i);
            term += UNROLLED;
        } while (UNROLLED < GR_TILED_STEP && term < n_terms);
    }

    // After the first of several steps.
    GR_DEVICE void start_totals()
    {
        for_each([](T &total, T &part) {
            total += part;
            part = 0;
        });
    }

    // Kahan's step. An infinite total loses nothing, and would make a NaN of the part.
    GR_DEVICE void add_to_totals()
    {
        for_each([](T &total, T &part) {
            const T sum = total + part;
            if (fabs(sum) < T(INFINITY)) part += total - sum;
            total = sum;
        });
    }

    GR_DEVICE void finish()
    {
        for_each([](T &total, T &part) { total += part; });
    }

    GR_DEVICE void write_slab(int b, typename Shape::Slab &slab) const
    {
#pragma unroll
        for (int own = 0; own < Shape::N_SLABS; own++) {
            if (own != b) continue;
#pragma unroll
            for (int i = 0; i < N_ROWS; i++) {
                Pack sums;
#pragma unroll
                for (int j = 0; j < PACK; j++) sums.at[j] = total[i][own * PACK + j];
                const int row = first_row + i / PACK * ROWS_APART + i % PACK;
                reinterpret_cast<Pack &>(slab.at[row][first_column]) = sums;
            }
        }
    }
};

} // namespace gr
