// A thread's sums, for some rows and columns of a tile, and the slabs in which they leave it.
#pragma once

#include "patterns/tiled/arithmetic.cuh"
#include "patterns/tiled/panel.cuh"

namespace gr
{

template <class T, int TILE> struct TileShape {
    using Number = T;
    using Pack = PackOf<T>;
    static constexpr int PACK = Pack::size;
    static constexpr int ROWS = gr_tiled_rows(TILE);
    static constexpr int COLUMNS = gr_tiled_columns(TILE, sizeof(T));
    static constexpr int ROW_LANES = gr_tiled_row_lanes(TILE);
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
    static_assert(sizeof(Shared) == gr_tiled_shared_bytes(TILE, sizeof(T), 0));
};

// A thread has a pack of columns in each slab, and packs of its warp's rows, so that the lanes of
// a warp read neighbouring packs of a panel.
template <class Shape, bool IS_DISTANCE> class TileSums
{
    using T = typename Shape::Number;
    using Pack = typename Shape::Pack;
    static constexpr int PACK = Shape::PACK, ROWS_APART = GR_WARP / Shape::ROW_LANES * PACK;
    static constexpr int N_ROWS = Shape::ROW_LANES, N_COLUMNS = Shape::N_SLABS * PACK;
    // A longer loop of distances outgrows the cache for instructions.
    static constexpr int UNROLLED = IS_DISTANCE ? GR_TILED_STEP / 2 : GR_TILED_STEP;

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

    // Products go to and fro along the rows, so that each has a register in common with the one
    // before. It would otherwise often wait to read two from one bank.
    GR_DEVICE void add_terms(const typename Shape::Stage &stage, int term)
    {
        Pack xs[N_ROWS / PACK], ys[Shape::N_SLABS];
#pragma unroll
        for (int i = 0; i < N_ROWS / PACK; i++)
            xs[i] = reinterpret_cast<const Pack &>(stage.x.at[term][first_row + i * ROWS_APART]);
#pragma unroll
        for (int j = 0; j < Shape::N_SLABS; j++)
            ys[j] =
                reinterpret_cast<const Pack &>(stage.y.at[term][first_column + j * Shape::SLAB]);
#pragma unroll
        for (int n = 0; n < N_ROWS * N_COLUMNS; n++) {
            const int j = IS_DISTANCE ? n % N_COLUMNS : n / N_ROWS;
            const int to_and_fro = j % 2 ? N_ROWS - 1 - n % N_ROWS : n % N_ROWS;
            const int i = IS_DISTANCE ? n / N_COLUMNS : to_and_fro;
            add_term<IS_DISTANCE>(part[i][j], xs[i / PACK].at[i % PACK], ys[j / PACK].at[j % PACK]);
        }
    }

  public:
    GR_DEVICE void add_step(const typename Shape::Stage &stage, int n_terms)
    {
        int term = 0;
#pragma unroll 1
        do {
#pragma unroll
            for (int i = 0; i < UNROLLED; i++) add_terms(stage, term + i);
            term += UNROLLED;
        } while (UNROLLED < GR_TILED_STEP && term < n_terms);
    }

    GR_DEVICE void end_step(int term)
    {
        carry<T>(term, [&](auto &&f) { for_each(f); });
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
