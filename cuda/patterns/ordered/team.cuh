// The source of a compiled custom op: a run of an output's elements, of which each lane of a team
// gets N neighbours.
#pragma once

#include "map/generated.cuh"
#include "patterns/ordered/nodes.cuh"

namespace gr
{

// SIZE neighbouring lanes. All the teams of a warp must make each call together.
template <int SIZE> struct Team {
    static GR_DEVICE unsigned lane() { return threadIdx.x % GR_WARP; }
    static GR_DEVICE unsigned rank() { return threadIdx.x % SIZE; }
    static GR_DEVICE unsigned first_lane() { return lane() - rank(); }

    static GR_DEVICE int count(bool vote)
    {
        if constexpr (SIZE == 1) return vote;
        return __popc(__ballot_sync(ALL_LANES, vote) >> first_lane() & first_bits(SIZE));
    }
};

// `Form` is described in compiled.cuh.
template <class Form> class TeamTile
{
    using Program = typename Form::Map;
    static constexpr int TEAM = Form::TEAM;
    using Lanes = Team<TEAM>;

  public:
    static constexpr int N = Form::N;

    // `buffer` is the warp's.
    GR_DEVICE TeamTile(const Params &params, const gr_teams_launch &own, int64_t output,
                       char *buffer)
        : params(params), own(own), buffer(buffer)
    {
        Program::Inputs::each([&](auto, int k)
                                  GR_INLINED { origins[k] = params.origin(k, output); });
    }

    // Loads `n_elements` from `first` on.
    GR_DEVICE InputTiles<Program, N> read(int64_t first, int n_elements)
    {
        begin = first;
        length = n_elements;
        if constexpr (Form::MANY_AXES) {
            const auto &extent =
                *reinterpret_cast<const gr_divisor *>(params.words + own.reduced.at);
            const int64_t row_end = (divide(begin, extent) + 1) * extent.value;
            is_straight = __all_sync(ALL_LANES, begin + length <= row_end);
        }
        InputTiles<Program, N> inputs;
        inputs.load(*this);
        Program::Inputs::each([&](auto in, int) GR_INLINED {
            using In = decltype(in);
            if constexpr (TEAM > 1 && !In::is_counter && !is_packed(In::index))
                transpose<sizeof(typename In::Type)>(inputs.tiles[in]);
        });
        return inputs;
    }

    // Asks the L2 cache for the packed operands of a later tile.
    GR_DEVICE void expect(int64_t first, int n_elements) const
    {
        Program::Inputs::each([&](auto in, int k) GR_INLINED {
            constexpr int size = sizeof(typename decltype(in)::Type);
            if (TEAM == GR_WARP && !Form::MANY_AXES && is_packed(k) && Lanes::rank() == 0)
                prefetch(origins[k] + first * size, n_elements * size);
        });
    }

    // Where it cannot load packs, the lanes take elements in turn, so as to read memory together.
    template <class T, int K> GR_DEVICE void load(Constant<K>, Registers<N * sizeof(T)> &tile) const
    {
        constexpr int size = sizeof(T);
        constexpr int W = N * size < GR_PACK_BYTES ? N : GR_PACK_BYTES / size;
        using Unit = std::conditional_t<is_packed(K), Bits<W * size>, T>;
        constexpr int STEP = is_packed(K) ? W : TEAM;
        const int first = Lanes::rank() * (is_packed(K) ? N : 1);
        const int64_t stride = is_packed(K) ? size : params.stride(own.reduced, K);
        each_address<N * size / sizeof(Unit), STEP>(K, first, stride,
                                                    [&](int i, int64_t at) GR_INLINED {
                                                        if (i * STEP < length - first)
                                                            tile.set(i, read_global<Unit>(at));
                                                    });
    }

    GR_DEVICE void count(int k, Registers<N * 8> &tile) const
    {
        each_address<N, 1>(k, Lanes::rank() * N, params.stride(own.reduced, k),
                           [&](int i, int64_t at) { tile.set(i, at); });
    }

  private:
    static GR_DEVICE constexpr bool is_packed(int k) { return Form::PACKED >> k & 1; }

    // Out of line, because it is long and only tiles that cross the end of an axis need it.
    static __device__ __noinline__ int64_t offset_of(Params params, gr_axes axes, int k, int64_t i)
    {
        return params.offset(axes, k, i);
    }

    // Calls f(i, address) for COUNT elements of the tile, STEP apart.
    template <int COUNT, int STEP, class F>
    GR_DEVICE void each_address(int k, int first, int64_t stride, F f) const
    {
        int64_t at[COUNT];
        if (Form::MANY_AXES && !is_straight) {
#pragma unroll
            for (int i = 0; i < COUNT; i++)
                at[i] = origins[k] + offset_of(params, own.reduced, k, begin + first + i * STEP);
        } else {
            at[0] = origins[k] + first * stride +
                    (Form::MANY_AXES ? params.offset(own.reduced, k, begin) : begin * stride);
#pragma unroll
            for (int i = 1; i < COUNT; i++) at[i] = at[i - 1] + STEP * stride;
        }
#pragma unroll
        for (int i = 0; i < COUNT; i++) f(i, at[i]);
    }

    // Trades elements that the lanes took in turn for neighbours. The buffer has a row for each
    // turn.
    template <int SIZE> GR_DEVICE void transpose(Registers<N * SIZE> &tile) const
    {
        constexpr int PITCH = GR_TURN_BYTES(SIZE);
        constexpr int NEIGHBOURS = TEAM < N ? TEAM : N;
        constexpr int W = NEIGHBOURS * SIZE < GR_PACK_BYTES ? NEIGHBOURS : GR_PACK_BYTES / SIZE;
        const auto seat = [](unsigned i) { return i / TEAM * PITCH + i % TEAM * SIZE; };
#pragma unroll
        for (int i = 0; i < N; i++)
            reinterpret_cast<Bits<SIZE> *>(buffer + i * PITCH)[Lanes::lane()] =
                tile.template get<Bits<SIZE>>(i);
        __syncwarp();
        const char *ours = buffer + Lanes::first_lane() * SIZE + seat(Lanes::rank() * N);
        tile = {};
#pragma unroll
        for (int i = 0; i < N; i += W)
            tile.set(i / W, *reinterpret_cast<const Bits<W * SIZE> *>(ours + seat(i)));
        __syncwarp();
    }

    const Params &params;
    const gr_teams_launch &own;
    char *const buffer;
    int64_t origins[Program::Inputs::COUNT + 1];
    int64_t begin = 0;
    int length = 0;
    bool is_straight = true; // Whether the tile stays within the innermost reduced axis.
};

} // namespace gr
