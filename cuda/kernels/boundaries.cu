// Where parts begin: checking offsets and labels, marking runs, and taking each run's first key.
#include "gpu/abi/groups_launch.h"
#include "sources/rows.cuh"

using namespace gr;

// The loads that a thread has in flight. A warp then covers GR_CHUNK_GRAIN rows at a time.
constexpr int WORDS = GR_CHUNK_GRAIN / GR_WARP;

// The slow path for boundary i, in each lane that `has` one: reports it if it is bad, and else
// enters it in the tables of gr_segment_walk. An imaginary boundary, one range after the last, ends
// the tables. `first` and `last` are the first and the last offsets.
static GR_DEVICE void examine(const gr_survey &p, int64_t first, int64_t last, int64_t i, bool has)
{
    const int64_t count = p.offsets.count;
    const int64_t offset = has && i < count ? gr_offset_at(&p.offsets, i) : last;
    const int64_t previous = has && i > 0 ? gr_offset_at(&p.offsets, i - 1) : first;
    if (has && gr_offset_is_bad(offset, previous, p.n_rows)) report(&p.report->bad, i);
    if (!p.before || first < 0 || gr_offset_is_bad(last, first, p.n_rows)) return;

    const int log2_range = gr_log2_range_steps(&p, first, last);
    const bool is_sound = has && first <= previous && previous <= offset && offset <= last;
    const int64_t earlier = gr_step_of(previous, first, i - 1);
    const int64_t step =
        i < count ? gr_step_of(offset, first, i) : earlier + (int64_t{1} << log2_range);
    // Its high bits say whether this boundary is in another tile, or range, than the one before.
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
        const int64_t passed = __shfl_sync(ALL_LANES, i, lane);
#pragma unroll 1
        for (int range = from + 1 + lane_id(); range <= to; range += GR_WARP)
            p.before[range] = passed;
    }
}

// A warp takes GR_SURVEY_OFFSETS offsets for each lane. A quick test shows that most are in order
// and in the same tile as the one before, and only the others are examined.
template <class T> static GR_DEVICE void survey(const gr_survey &p, int64_t start)
{
    constexpr int N = GR_SURVEY_OFFSETS;
    const gr_offsets &all = p.offsets;
    const int count = clamp_count(all.count - start, N * GR_WARP + 1);
    const int64_t at = all.address + start * all.stride_bytes;
    T offsets[N];
#pragma unroll
    for (int n = 0; n < N; n++)
        offsets[n] =
            read_global<T>(at + min(n * GR_WARP + lane_id(), count - 1) * all.stride_bytes);
    T carried = read_global<T>(start > 0 ? at - all.stride_bytes : at);
    const int64_t first = read_global<T>(all.address);
    const int64_t last = read_global<T>(all.address + (all.count - 1) * all.stride_bytes);
    if (start + lane_id() == 0) {
        p.report->first_offset = first;
        p.report->last_offset = last;
    }

    const uint32_t tile_mask = (1U << p.log2_tile_steps) - 1;
    const uint32_t step_less_offset =
        static_cast<uint32_t>(gr_step_of(0, first, start + lane_id() - 1));
    uint32_t doubtful = 0, repeats = 0;
#pragma unroll
    for (int n = 0; n < N; n++) {
        const T rotated = __shfl_sync(ALL_LANES, offsets[n], lane_id() - 1);
        const T previous = lane_id() > 0 ? rotated : carried;
        carried = rotated;
        const uint64_t offset = static_cast<int64_t>(offsets[n]), length = offset - previous;
        // The steps that are left in the previous boundary's tile.
        const uint32_t room =
            ~(static_cast<uint32_t>(previous) + step_less_offset + n * GR_WARP) & tile_mask;
        const int place = n * GR_WARP + lane_id();
        if (length >= room || offset > static_cast<uint64_t>(p.n_rows) || place == count)
            doubtful |= 1U << n;
        if (length == 0) repeats |= 1U << n;
        if (p.low_bits && place < count) p.low_bits[start + place] = static_cast<uint16_t>(offset);
    }
    doubtful &= first_bits((count - lane_id() + GR_WARP) / GR_WARP);
    repeats &= first_bits((count - lane_id() + GR_WARP - 1) / GR_WARP);
    if (start + lane_id() == 0) repeats &= ~1U; // The first offset ends no segment.

        // Empty segments may be everywhere, so a warp reports only its first.
#pragma unroll 1
    for (int n = 0; __any_sync(ALL_LANES, repeats); n++) {
        const uint32_t lanes = __ballot_sync(ALL_LANES, repeats >> n & 1);
        if (!lanes) continue;
        if (lane_id() == 0) report(&p.report->empty, start + n * GR_WARP + __ffs(lanes) - 2);
        break;
    }
#pragma unroll 1
    for (; __any_sync(ALL_LANES, doubtful); doubtful &= doubtful - 1)
        examine(p, first, last, start + lane_id() + (__ffs(doubtful) - 1) * GR_WARP, doubtful);
}

// Reads the offsets once: checks them, and leaves the 2 bytes of each that segments need.
extern "C" __global__ void __launch_bounds__(GR_BLOCK_THREADS, 4)
    survey_offsets(const __grid_constant__ gr_survey p)
{
    const int64_t start = warp_in_grid() * GR_WARP * GR_SURVEY_OFFSETS;
    if (start > p.offsets.count) return;
    if (p.offsets.dtype == GR_I32)
        survey<int32_t>(p, start);
    else
        survey<int64_t>(p, start);
}

// The marks of up to WORDS * 32 rows. Lane w has word w, and lane i has row i of each word.
class Marks
{
  public:
    GR_DEVICE explicit Marks(uint32_t word)
        : word(word), earlier(running_total(__popc(word)) - __popc(word))
    {
    }

    GR_DEVICE int count() const { return __shfl_sync(ALL_LANES, earlier, WORDS); }
    GR_DEVICE bool has(int w) const { return __shfl_sync(ALL_LANES, word, w) >> lane_id() & 1; }

    // Stores each marked row's element at its place among them.
    template <class T, int N> GR_DEVICE void compact(const T (&elements)[N], int64_t to) const
    {
#pragma unroll
        for (int w = 0; w < N; w++) {
            const uint32_t bits = __shfl_sync(ALL_LANES, word, w);
            const uint32_t place =
                __shfl_sync(ALL_LANES, earlier, w) + __popc(bits & ((1U << lane_id()) - 1));
            if (bits >> lane_id() & 1) write_global(to + place * sizeof(T), elements[w]);
        }
    }

  private:
    const uint32_t word;
    const int earlier; // The marks in earlier words.
};

// Returns this lane's word of a grain's marks. `keys` is left with its rows' keys, unless the grain
// is the first or the last.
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
    uint32_t word = 0;
    const auto vote = [&](int w, bool is_start) {
        const uint32_t bits = __ballot_sync(ALL_LANES, is_start);
        if (lane_id() == w) word = bits;
    };
    if (!is_edge) {
        bool is_start[WORDS];
#pragma unroll
        for (int w = 0; w < WORDS; w++) is_start[w] = starts(w, keys[w]);
#pragma unroll
        for (int w = 0; w < WORDS; w++) vote(w, is_start[w]);
        return word;
    }
#pragma unroll 1
    for (int w = 0; w < WORDS && row <= p.runs.n_rows; w++) {
        const int64_t i = row + lane_id() + w * GR_WARP;
        const bool is_tested = i >= p.runs.first_tested && i < p.runs.n_rows;
        vote(w, is_tested ? starts(w, keys[0]) : i <= p.runs.n_rows);
    }
    return word;
}

// A warp marks a chunk, and leaves its count of marks in `before`.
template <class T> static GR_DEVICE void mark_runs(const gr_marking &p)
{
    const gr_runs &runs = p.runs;
    if (p.first_chunk + warp_in_grid() >= p.end_chunk) return;
    // The last chunk takes the slow path at its end, so the first warp has it.
    const int64_t chunk = (warp_in_grid() == 0 ? p.end_chunk : p.first_chunk + warp_in_grid()) - 1;
    const int64_t stash = gr_stash_of(&runs, chunk);
    bool stashes = runs.key_bytes != 0;
    int count = 0, room = 0;
#pragma unroll 1
    for (int64_t row = chunk * runs.chunk_rows; row < (chunk + 1) * runs.chunk_rows;
         row += GR_CHUNK_GRAIN) {
        const bool is_edge = row == 0 || row + GR_CHUNK_GRAIN > runs.n_rows;
        T keys[WORDS] = {};
        const uint32_t word = find_starts(p, row, is_edge, keys);
        if (lane_id() < WORDS) runs.marks[(row >> 5) + lane_id()] = word;
        const Marks marks(word);
        const int total = count + marks.count();
        room += GR_GRAIN_STASH;
        stashes &= !is_edge && total <= room;
        if (stashes && total > count) marks.compact(keys, stash + count * sizeof(T));
        count = total;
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

// `read(address)` gives an element.
template <class T, class Read>
static GR_DEVICE void take_chunk(const gr_runs &runs, const gr_heads &heads, int64_t chunk,
                                 Read read)
{
    constexpr int N = sizeof(T) <= 4 ? WORDS : WORDS * 4 / sizeof(T);
    const int64_t chunk_end = (chunk + 1) * runs.chunk_rows;
    const auto word_at = [&](int64_t row) {
        row += lane_id() * GR_WARP;
        const uint32_t word = lane_id() < N && row < chunk_end ? __ldg(runs.marks + (row >> 5)) : 0;
        // The last mark is past the rows.
        const bool drops_last = row >> 5 == runs.n_rows >> 5 && heads.count == runs.count;
        return drops_last ? word & first_bits(runs.n_rows & 31) : word;
    };
    const int64_t end = gr_min(runs.before[chunk + 1], heads.count);
    int64_t row = chunk * runs.chunk_rows;
    uint32_t word = word_at(row);
#pragma unroll 1
    for (int64_t run = runs.before[chunk]; run < end;) {
        const Marks marks(word);
        uint64_t at = heads.from + static_cast<uint64_t>(row + lane_id()) * heads.stride_bytes;
        row += N * GR_WARP;
        word = word_at(row);
        if (marks.count() == 0) continue;
        T elements[N] = {};
#pragma unroll
        for (int w = 0; w < N; w++, at += GR_WARP * heads.stride_bytes)
            if (marks.has(w)) elements[w] = read(at);
        marks.compact(elements, heads.to + run * sizeof(T));
        run += marks.count();
    }
}

// Copies the first keys of a chunk's runs from where mark_runs put them by.
static GR_DEVICE void unstash(const gr_runs &runs, const gr_heads &heads, int64_t chunk)
{
    const int64_t first = runs.before[chunk];
    const int64_t n_keys = gr_min(runs.before[chunk + 1], heads.count) - first;
    const int count = static_cast<int>(n_keys * runs.key_bytes / 4);
    const uint32_t *from = reinterpret_cast<const uint32_t *>(gr_stash_of(&runs, chunk));
    uint32_t *to = reinterpret_cast<uint32_t *>(heads.to + first * runs.key_bytes);
#pragma unroll 1
    for (int i = lane_id(); i < count; i += GR_CHUNK_GRAIN) {
        // Were these loads read-only or predicated, ptxas would sink each to its store.
        uint32_t words[WORDS];
#pragma unroll
        for (int w = 0; w < WORDS; w++) words[w] = from[min(i + w * GR_WARP, count - 1)];
#pragma unroll
        for (int w = 0; w < WORDS; w++)
            if (i + w * GR_WARP < count) to[i + w * GR_WARP] = words[w];
    }
}

// A thread takes one label. Each has many values, beside which this costs little.
extern "C" __global__ void __launch_bounds__(GR_BLOCK_THREADS)
    check_labels(const __grid_constant__ gr_grouping g)
{
    const int64_t row = int64_t{blockIdx.x} * GR_BLOCK_THREADS + threadIdx.x;
    if (row >= g.end_row) return;
    const int64_t label = g.label_dtype == GR_I32 ? read_global<int32_t>(g.labels + row * 4)
                                                  : read_global<int64_t>(g.labels + row * 8);
    if (label < -1 || label >= g.size) report(&g.report->bad, row);
}

// A warp takes the heads of a chunk. Those at the two ends are never stashed, so they start first,
// and then the rest from the last back: their keys may still be in the cache.
extern "C" __global__ void __launch_bounds__(GR_BLOCK_THREADS, 3)
    take_heads(const __grid_constant__ gr_taking p)
{
    if (warp_in_grid() >= p.runs.n_chunks) return;
    const int64_t chunk = warp_in_grid() == 0 ? 0 : p.runs.n_chunks - warp_in_grid();
    if (p.uses_stash && p.runs.is_stashed[chunk]) return unstash(p.runs, p.heads, chunk);
    if (p.heads.operand.is_counter)
        return take_chunk<uint64_t>(p.runs, p.heads, chunk, [](uint64_t at) { return at; });
    with_stored_type<16>(p.heads.operand.dtype, [&](auto stored) {
        using T = decltype(stored);
        take_chunk<T>(p.runs, p.heads, chunk, [](uint64_t at) { return read_global<T>(at); });
    });
}
