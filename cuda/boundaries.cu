// Where segments and runs begin: checking offsets, marking runs, and taking each run's first key.
#include "rows.cuh"

using namespace gr;

// The loads that a thread has in flight. A warp then covers GR_CHUNK_GRAIN rows at a time.
constexpr int WORDS = GR_CHUNK_GRAIN / GR_WARP;

static GR_DEVICE int64_t thread_in_grid() { return int64_t{blockIdx.x} * blockDim.x + threadIdx.x; }

// The tables that take the place of offsets, filled in from each boundary and the one before it.
class PathTables
{
  public:
    GR_DEVICE PathTables(const gr_survey &p, int64_t first, int64_t last)
        : p(p), first(first), last(last),
          is_wanted(p.before && first >= 0 && !gr_offset_is_bad(last, first, p.n_rows)),
          log2_range(is_wanted ? gr_log2_range_steps(&p, first, last) : 0)
    {
    }

    // The whole warp calls this. One boundary past the last, a range further on, closes the tables.
    GR_DEVICE void add(int64_t i, int64_t offset, int64_t previous) const
    {
        const int64_t count = p.offsets.count;
        const bool is_sound =
            is_wanted && i <= count && first <= previous && previous <= offset && offset <= last;
        if (is_sound && i < count) p.low_bits[i] = static_cast<uint16_t>(offset);
        const int64_t earlier = gr_step_of(previous, first, i - 1);
        const int64_t step =
            i < count ? gr_step_of(offset, first, i) : earlier + (int64_t{1} << log2_range);
        const uint64_t changed = is_sound ? step ^ earlier : 0;
        if (changed >> p.log2_tile_steps && i > 0)
            p.tile_ends[earlier >> p.log2_tile_steps] = static_cast<uint16_t>(i | GR_HAS_ENDS);
            // A segment may span thousands of ranges, so the warp fills them in together.
#pragma unroll 1
        for (uint32_t lanes = __ballot_sync(ALL_LANES, changed >> log2_range != 0); lanes;
             lanes &= lanes - 1) {
            const int lane = __ffs(lanes) - 1;
            const int from = __shfl_sync(ALL_LANES, static_cast<int>(earlier >> log2_range), lane);
            const int to = __shfl_sync(ALL_LANES, static_cast<int>(step >> log2_range), lane);
#pragma unroll 1
            for (int range = from + 1 + lane_id(); range <= to; range += GR_WARP)
                p.before[range] = i - lane_id() + lane;
        }
    }

  private:
    const gr_survey &p;
    const int64_t first, last;
    const bool is_wanted;
    const int log2_range;
};

// Reads the offsets once: checks them, and leaves what the segments kernel needs in a quarter of
// the space. A warp takes GR_SURVEY_OFFSETS of them for each lane.
extern "C" __global__ void __launch_bounds__(GR_BLOCK_THREADS, 4)
    survey_offsets(const __grid_constant__ gr_survey p)
{
    constexpr int N = GR_SURVEY_OFFSETS;
    const int64_t count = p.offsets.count;
    const int64_t start = (thread_in_grid() - lane_id()) * N + lane_id();
    const auto clamped = [&](int64_t i) { return gr_offset_at(&p.offsets, gr_min(i, count - 1)); };
    int64_t offsets[N];
#pragma unroll
    for (int n = 0; n < N; n++) offsets[n] = clamped(start + n * GR_WARP);
    int64_t carried = clamped(gr_max(start - lane_id() - 1, 0));
    const int64_t first = clamped(0), last = clamped(count);
    if (start == 0) {
        p.report->first_offset = first;
        p.report->last_offset = last;
    }
    const PathTables tables(p, first, last);

    int bad = N, empty = N * GR_WARP;
#pragma unroll
    for (int n = 0; n < N; n++) {
        const int64_t i = start + n * GR_WARP;
        const int64_t rotated = __shfl_sync(ALL_LANES, offsets[n], lane_id() - 1);
        const int64_t previous = lane_id() > 0 ? rotated : carried;
        carried = rotated;
        if (gr_offset_is_bad(offsets[n], previous, p.n_rows)) bad = min(bad, n);
        const uint32_t repeats =
            __ballot_sync(ALL_LANES, offsets[n] == previous && i > 0 && i < count);
        if (repeats) empty = min(empty, n * GR_WARP + __ffs(repeats) - 1);
        tables.add(i, offsets[n], previous);
    }
    if (bad < N) report(&p.report->bad, start + bad * GR_WARP);
    if (empty < N * GR_WARP && lane_id() == 0) report(&p.report->empty, start + empty - 1);
}

// Whether each of a lane's rows of a grain starts a run, a bit for each. `keys` is left with those
// rows' keys, unless the grain is the first or the last.
template <class T>
static GR_DEVICE uint32_t find_starts(const gr_marking &p, int64_t row, bool is_edge,
                                      T (&keys)[WORDS])
{
    constexpr int size = sizeof(T);
    const int64_t at = p.keys + (row + lane_id()) * size;
    const auto starts = [&](int w, T &key) {
        key = read_global<T>(at + w * GR_WARP * size);
        return key != (size == 1 ? T(0) : read_global<T>(at + (w * GR_WARP - 1) * size));
    };
    uint32_t bits = 0;
    if (!is_edge) {
#pragma unroll
        for (int w = 0; w < WORDS; w++) bits |= starts(w, keys[w]) ? 1U << w : 0;
        return bits;
    }
#pragma unroll 1
    for (int w = 0; w < WORDS; w++) {
        const int64_t i = row + lane_id() + w * GR_WARP;
        if (i > 0 && i < p.runs.n_rows ? starts(w, keys[0]) : i <= p.runs.n_rows) bits |= 1U << w;
    }
    return bits;
}

// A warp marks a chunk, and leaves its count of marks in `before`.
template <class T> static GR_DEVICE void mark_runs(const gr_marking &p)
{
    const gr_runs &runs = p.runs;
    const int64_t chunk =
        p.first_chunk + int64_t{blockIdx.x} * (blockDim.x / GR_WARP) + warp_in_block();
    if (chunk >= p.end_chunk) return;
    T *stash = reinterpret_cast<T *>(gr_stash_of(&runs, chunk));
    bool stashes = runs.key_bytes != 0;
    int count = 0, room = 0;
#pragma unroll 1
    for (int64_t row = chunk * runs.chunk_rows; row < (chunk + 1) * runs.chunk_rows;
         row += GR_CHUNK_GRAIN) {
        const bool is_edge = row == 0 || row + GR_CHUNK_GRAIN > runs.n_rows;
        T keys[WORDS] = {};
        const uint32_t own = find_starts(p, row, is_edge, keys);
        const int total = count + __shfl_sync(ALL_LANES, running_total(__popc(own)), GR_WARP - 1);
        room += GR_GRAIN_STASH;
        stashes &= !is_edge && total <= room;
        uint32_t word = 0;
        if (total > count) {
#pragma unroll
            for (int w = 0; w < WORDS; w++) {
                const uint32_t bits = __ballot_sync(ALL_LANES, own >> w & 1);
                if (lane_id() == w) word = bits;
                if (stashes && own >> w & 1)
                    stash[count + __popc(bits & first_bits(lane_id()))] = keys[w];
                count += __popc(bits);
            }
        }
        if (lane_id() < WORDS) runs.marks[(row >> 5) + lane_id()] = word;
    }
    if (lane_id() > 0) return;
    runs.before[chunk] = count;
    runs.is_stashed[chunk] = stashes;
}

#define GR_MARKER(dtype)                                                                           \
    extern "C" __global__ void __launch_bounds__(GR_BLOCK_THREADS,                                 \
                                                 sizeof(Stored<GR_##dtype>) < 8 ? 4 : 2)           \
        mark_runs_##dtype(const __grid_constant__ gr_marking p)                                    \
    {                                                                                              \
        mark_runs<Stored<GR_##dtype>>(p);                                                          \
    }

GR_MARKER(BOOL)
GR_MARKER(U32)
GR_MARKER(U64)
GR_MARKER(F32)
GR_MARKER(F64)

// One block turns the chunks' counts into how many marks come before each.
extern "C" __global__ void __launch_bounds__(GR_WARP *GR_WARP)
    count_runs(const __grid_constant__ gr_runs runs)
{
    int64_t *totals = shared_at<int64_t>(0);
    const int warp = threadIdx.x / GR_WARP;
    const int64_t share = (runs.n_chunks / blockDim.x + 1) * GR_WARP;
    const int64_t first = warp * share + lane_id();
    const auto count_of = [&](int64_t i) { return i < runs.n_chunks ? runs.before[i] : 0; };
    int64_t total = 0;
#pragma unroll 8
    for (int64_t i = first; i < first + share; i += GR_WARP) total += count_of(i);
    total = running_total(total);
    if (lane_id() == GR_WARP - 1) totals[warp] = total;
    __syncthreads();

    int64_t passed = running_total(lane_id() < warp ? totals[lane_id()] : 0);
    passed = __shfl_sync(ALL_LANES, passed, GR_WARP - 1);
#pragma unroll 1
    for (int64_t i = first; i < first + share; i += GR_WARP) {
        const int count = static_cast<int>(count_of(i));
        const int through = running_total(count);
        if (i <= runs.n_chunks) runs.before[i] = passed + through - count;
        passed += __shfl_sync(ALL_LANES, through, GR_WARP - 1);
    }
}

// `read(row)` gives an element, which goes to position `run` of a dense array.
template <class T, class Read>
static GR_DEVICE void take_chunk(const gr_runs &runs, const gr_heads &heads, int64_t chunk,
                                 Read read)
{
    constexpr int N = sizeof(T) <= 4 ? WORDS : WORDS * 4 / sizeof(T);
    const int64_t end = gr_min(runs.before[chunk + 1], heads.count);
    int64_t run = runs.before[chunk];
    const uint32_t own = 1U << lane_id();
#pragma unroll 1
    for (int64_t row = chunk * runs.chunk_rows; run < end; row += N * GR_WARP) {
        const uint32_t word = lane_id() < N ? __ldg(runs.marks + row / GR_WARP + lane_id()) : 0;
        const int left = clamp_count(end - run, N * GR_WARP);
        int ranks[N], count = 0;
        T elements[N];
#pragma unroll
        for (int w = 0; w < N; w++) {
            const uint32_t bits = __shfl_sync(ALL_LANES, word, w);
            ranks[w] = bits & own ? count + __popc(bits & (own - 1)) : left;
            count += __popc(bits);
            if (ranks[w] < left) elements[w] = read(row + lane_id() + w * GR_WARP);
        }
#pragma unroll
        for (int w = 0; w < N; w++)
            if (ranks[w] < left) write_global(heads.to + (run + ranks[w]) * sizeof(T), elements[w]);
        run += count;
    }
}

template <class T>
static GR_DEVICE void unstash(const gr_runs &runs, const gr_heads &heads, int64_t chunk)
{
    const int64_t first = runs.before[chunk];
    const int count = static_cast<int>(gr_min(runs.before[chunk + 1], heads.count) - first);
    const T *from = reinterpret_cast<const T *>(gr_stash_of(&runs, chunk));
    T *to = reinterpret_cast<T *>(heads.to) + first;
#pragma unroll 1
    for (int i = lane_id(); i < count; i += GR_CHUNK_GRAIN) {
        T keys[WORDS];
#pragma unroll
        for (int w = 0; w < WORDS; w++)
            if (i + w * GR_WARP < count) keys[w] = __ldg(from + i + w * GR_WARP);
#pragma unroll
        for (int w = 0; w < WORDS; w++)
            if (i + w * GR_WARP < count) to[i + w * GR_WARP] = keys[w];
    }
}

// A warp takes the heads of a chunk. The last chunks go first: their keys may still be in the
// cache.
extern "C" __global__ void __launch_bounds__(GR_BLOCK_THREADS, 3)
    take_heads(const __grid_constant__ gr_taking p)
{
    const int64_t chunk =
        p.runs.n_chunks - 1 - int64_t{blockIdx.x} * (blockDim.x / GR_WARP) - warp_in_block();
    if (chunk < 0) return;
    if (p.uses_stash && p.runs.is_stashed[chunk])
        return p.runs.key_bytes == 4 ? unstash<uint32_t>(p.runs, p.heads, chunk)
                                     : unstash<uint64_t>(p.runs, p.heads, chunk);
    const auto address = [&](uint64_t row) { return p.heads.from + row * p.heads.stride_bytes; };
    if (p.heads.operand.is_counter) return take_chunk<uint64_t>(p.runs, p.heads, chunk, address);
    with_stored_type<16>(p.heads.operand.dtype, [&](auto stored) {
        using T = decltype(stored);
        take_chunk<T>(p.runs, p.heads, chunk,
                      [&](int64_t row) { return read_global<T>(address(row)); });
    });
}
