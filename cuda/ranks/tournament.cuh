// The k best elements of each slice, as k rounds of a tournament. The work of a round is fixed, so
// no order of the data is slower than another.
#pragma once

#include "ranks/keys.cuh"

namespace gr
{

constexpr int LEAF_KEYS = (1 << GR_LOG2_LEAF) / GR_WARP; // For each lane of a warp.
constexpr uint32_t NO_POSITION = ~0U;
constexpr int64_t NO_INDEX = INT64_MAX;

// Its keys are greater for better elements. Padding has the key 0, and loses ties by its position.
template <class Slices> struct Contest {
    using Key = typename Slices::Key;
    const gr_topk &job;
    const gr_slice slice;
    const typename Slices::Read reader;

    GR_DEVICE Contest(const gr_topk_launch &p, const Slices &slices, int64_t i)
        : job(p.job), slice(gr_slice_at(&job.slices, i)),
          reader(slices.reader(job.slices, p.order, i))
    {
    }

    template <int N> GR_DEVICE void read(Team team, int64_t start, Key (&keys)[N]) const
    {
        const Key inversion = job.largest ? 0 : reader.top();
        reader.read(team, start, keys, inversion);
#pragma unroll
        for (int j = 0; j < N; j++) keys[j] ^= inversion;
    }

    // The value is read again, as its key has lost the sign of a zero or a NaN.
    GR_DEVICE void write(int64_t rank, int64_t index) const
    {
        const int64_t at = slice.result + rank * job.result_step;
        const Key bits = reader.bits_at(index);
        const int64_t to = job.values + at * reader.itemsize;
        write_global(job.indices + at * sizeof index, index);
        if (sizeof(Key) == 8 || reader.itemsize == 4)
            write_global(to, bits);
        else if (reader.itemsize == 2)
            write_global(to, static_cast<uint16_t>(bits));
        else
            write_global(to, static_cast<uint8_t>(bits));
    }

    // Each member holds a rank until all have one, so that they write neighbours together.
    GR_DEVICE void record(Team team, int rank, int64_t index, int64_t &held, bool is_real) const
    {
        const int turn = rank & (team.size() - 1);
        if (team.member() == turn) held = index;
        if (turn < team.size() - 1 && rank < job.k - 1) return;
        if (team.member() <= turn && is_real) write(rank - turn + team.member(), held);
    }
};

template <class Key> struct Best {
    Key key = 0;
    uint32_t position = NO_POSITION;

    // Elements must be offered from the last to the first.
    GR_DEVICE void offer(Key other, uint32_t at)
    {
        if (other < key) return;
        key = other;
        position = at;
    }

    // The positions that were offered count a lane's own keys, and that returned counts the team's.
    GR_DEVICE Best of_team(Team team) const
    {
        const Key best = team.greatest(key);
        const bool has_it = key == best && position != NO_POSITION;
        return {best, team.least(has_it ? position * team.size() + team.member() : NO_POSITION)};
    }
};

// For slices that a team can hold in its registers.
template <class Slices>
GR_DEVICE void play_in_registers(const gr_topk_launch &p, const Slices &slices)
{
    using Key = typename Slices::Key;
    const Team team{p.log2_width};
    const int64_t group = warp_in_grid(), n_slices = p.job.slices.count;
    const Contest<Slices> contest(p, slices, team.slice(group, n_slices));
    Key keys[GR_TOPK_KEYS];
    contest.read(team, 0, keys);
    uint32_t taken = 0;
    int64_t held = 0;
#pragma unroll 1
    for (int rank = 0; rank < p.job.k; rank++) {
        Best<Key> own;
#pragma unroll
        for (int j = GR_TOPK_KEYS - 1; j >= 0; j--)
            if (!(taken >> j & 1)) own.offer(keys[j], j);
        const uint32_t winner = own.of_team(team).position;
        if ((winner & (team.size() - 1)) == team.member()) taken |= 1U << own.position;
        contest.record(team, rank, winner, held, team.is_real(group, n_slices));
    }
}

// A team finds the best of as many leaves as it has members, from the last to the first.
template <class Slices> GR_DEVICE void build_leaves(const gr_topk_launch &p, const Slices &slices)
{
    using Key = typename Slices::Key;
    const Team team{p.log2_width};
    const int64_t n_slices = p.job.slices.count, n_leaves = p.level_starts[1];
    const int64_t n_groups = team.n_groups(n_slices), n_parts = gr_ceil_div(n_leaves, team.size());
    const int64_t warp = warp_in_grid();
    if (warp >= n_groups * n_parts) return;
    const bool by_columns = gr_slices_are_columns(&p.job.slices);
    const int64_t group = by_columns ? warp % n_groups : warp / n_parts;
    const int64_t first_leaf = (by_columns ? warp / n_groups : warp % n_parts) * team.size();
    const int64_t i = team.slice(group, n_slices), start = first_leaf << GR_LOG2_LEAF;
    const Contest<Slices> contest(p, slices, i);

    // In a step each lane takes LEAF_KEYS keys. A tile is two steps, and a leaf is `width` of them.
    const int step_length = LEAF_KEYS * team.size();
    const int length = clamp_count(contest.reader.length - start, team.size() << GR_LOG2_LEAF);
    Best<Key> own, held;
#pragma unroll 1
    for (int tile = (length - 1) / (2 * step_length); tile >= 0; tile--) {
        Key keys[2 * LEAF_KEYS];
        contest.read(team, start + 2 * tile * step_length, keys);
#pragma unroll
        for (int half = 1; half >= 0; half--) {
            const int step = 2 * tile + half;
#pragma unroll
            for (int j = LEAF_KEYS - 1; j >= 0; j--)
                own.offer(keys[half * LEAF_KEYS + j], step * LEAF_KEYS + j);
            if (step & (team.width() - 1)) continue;
            const Best<Key> best = own.of_team(team);
            if (team.member() == step >> team.log2_width) held = best;
            own = {};
        }
    }
    const int64_t leaf = first_leaf + team.member();
    if (leaf < n_leaves && team.is_real(group, n_slices))
        p.nodes[i * p.level_starts[p.n_levels] + leaf] = {held.key, start + held.position};
}

// Of siblings, one in each lane. They are in order of position, so the first of equals wins.
template <class Key> GR_DEVICE gr_contender best_sibling(gr_contender own)
{
    const Key key = own.key, best = Team{0}.greatest(key);
    const uint32_t lanes = __ballot_sync(ALL_LANES, key == best && own.index != NO_INDEX);
    return {best, __shfl_sync(ALL_LANES, own.index, lanes ? __ffs(lanes) - 1 : 0)};
}

// This lane's among the siblings of a node, if there is one.
GR_DEVICE gr_contender sibling(const gr_topk_launch &p, const gr_contender *nodes, int level,
                               int node)
{
    const int at = p.level_starts[level] + (node & -GR_WARP) + lane_id();
    return at < p.level_starts[level + 1] ? nodes[at] : gr_contender{0, NO_INDEX};
}

// A warp for each node of a level.
GR_DEVICE void build_level(const gr_topk_launch &p)
{
    const int64_t start = p.level_starts[p.level], count = p.level_starts[p.level + 1] - start;
    const int64_t warp = warp_in_grid(), i = warp / count, node = warp % count;
    if (i >= p.job.slices.count) return;
    gr_contender *nodes = p.nodes + i * p.level_starts[p.n_levels];
    const gr_contender best = best_sibling<Key64>(sibling(p, nodes, p.level - 1, node * GR_WARP));
    if (lane_id() == 0) nodes[start + node] = best;
}

// The best element of the winner's leaf among those that rank after it.
template <class Slices>
GR_DEVICE gr_contender runner_up(const Contest<Slices> &contest, gr_contender winner)
{
    using Key = typename Slices::Key;
    const Team team{0};
    const int64_t start = winner.index >> GR_LOG2_LEAF << GR_LOG2_LEAF;
    const int ahead = static_cast<int>(winner.index - start) - lane_id();
    const Key bar = winner.key;
    Key keys[LEAF_KEYS];
    contest.read(team, start, keys);
    Best<Key> own;
#pragma unroll
    for (int j = LEAF_KEYS - 1; j >= 0; j--)
        if (keys[j] < bar || (keys[j] == bar && j * GR_WARP > ahead)) own.offer(keys[j], j);
    const Best<Key> best = own.of_team(team);
    return {best.key, best.position == NO_POSITION ? NO_INDEX : start + best.position};
}

// A warp for each slice. A node is only ever read and written by one lane, so no fence is needed.
template <class Slices> GR_DEVICE void play_tree(const gr_topk_launch &p, const Slices &slices)
{
    using Key = typename Slices::Key;
    const int64_t i = warp_in_grid();
    if (i >= p.job.slices.count) return;
    const Contest<Slices> contest(p, slices, i);
    gr_contender *nodes = p.nodes + i * p.level_starts[p.n_levels];
    gr_contender best = best_sibling<Key>(sibling(p, nodes, p.n_levels - 1, 0));
    int64_t held = 0;
#pragma unroll 1
    for (int rank = 0;; rank++) {
        contest.record(Team{0}, rank, best.index, held, true);
        if (rank == p.job.k - 1) return;
        // Every load of the round is under way before the first is needed.
        const int leaf = best.index >> GR_LOG2_LEAF;
        gr_contender path[GR_MAX_LEVELS];
#pragma unroll
        for (int level = 0; level < GR_MAX_LEVELS; level++)
            if (level < p.n_levels)
                path[level] = sibling(p, nodes, level, leaf >> level * LOG2_WARP);
        best = runner_up(contest, best);
#pragma unroll
        for (int level = 0; level < GR_MAX_LEVELS; level++) {
            if (level == p.n_levels) break;
            const int node = leaf >> level * LOG2_WARP;
            if (lane_id() == (node & (GR_WARP - 1)))
                nodes[p.level_starts[level] + node] = path[level] = best;
            best = best_sibling<Key>(path[level]);
        }
    }
}

} // namespace gr
