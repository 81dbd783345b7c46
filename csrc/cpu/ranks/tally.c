/* One pass of a search: see core/ranks.h. */
#include <stdlib.h>

#include "cpu/ranks/reading.h"

enum {
    BLOCK_KEYS = 1024, /* Of each slice in a group. */
    TASK_KEYS = 1 << 19,
    TASK_TARGETS = 8,
    /* From this many ranges it is quicker to look up each key's than to test for each in turn. A
     * task then has this many targets, and looks up this many keys at once. */
    JOINT_RANGES = 12,
    JOINT_TARGETS = 128,
    JOINT_KEYS = 8,
};

/* A task has some targets of a group of slices, and a piece of their length. */
typedef struct {
    const gr_digit_tally *tally;
    int64_t group_size, n_groups, n_batches, piece_length;
    int64_t n_cells; /* The counts of one target. */
} tally_job;

static void add_counts(const uint32_t *counts, int digit_bits, uint64_t *totals)
{
    for (int digit = 0; digit < 1 << digit_bits; digit++) {
        const uint64_t count = gr_cpu_digit_count(counts, digit);
        if (count) __atomic_fetch_add(&totals[digit], count, __ATOMIC_RELAXED);
    }
}

/* A target that a task counts for. */
typedef struct {
    int64_t slice, index; /* In its group, and among all the targets. */
    gr_cpu_key_range range;
} counted;

static int list_targets(const gr_digit_tally *tally, gr_slice_group group, int64_t first,
                        int64_t most, counted *list)
{
    const uint64_t top = gr_top_key(tally->slices.dtype);
    int count = 0;
    for (int64_t i = 0; i < group.count; i++) {
        const int64_t start = (group.first + i) * tally->n_targets;
        const gr_target *targets = tally->targets + start;
        for (int64_t t = first; t < gr_min(first + most, tally->n_targets); t++)
            if (gr_target_counts(targets, t, top))
                list[count++] =
                    (counted){i, start + t, {targets[t].low, gr_target_span(&targets[t], top)}};
    }
    return count;
}

static void tally_task(void *context, int64_t task, gr_cpu_worker *worker)
{
    const tally_job *job = context;
    const gr_digit_tally *tally = job->tally;
    const gr_slices *slices = &tally->slices;
    const int64_t first = task / job->n_batches % job->n_groups * job->group_size;
    const gr_slice_group group = {slices, first, gr_min(job->group_size, slices->count - first)};
    counted list[GR_CPU_LINE_BYTES * TASK_TARGETS];
    const int n_listed =
        list_targets(tally, group, task % job->n_batches * TASK_TARGETS, TASK_TARGETS, list);
    if (n_listed == 0 || gr_cpu_stopped(worker)) return;

    const int bytes = gr_key_bytes(slices);
    const int64_t pitch_bytes = (int64_t)BLOCK_KEYS * bytes;
    char *keys = worker->scratch;
    uint32_t *counts = (uint32_t *)(keys + job->group_size * pitch_bytes);
    memset(counts, 0, (size_t)(n_listed * job->n_cells) * sizeof *counts);
    int64_t start = task / job->n_batches / job->n_groups * job->piece_length;
    for (const int64_t end = gr_min(start + job->piece_length, slices->length); start < end;
         start += BLOCK_KEYS) {
        const int64_t n = gr_min(BLOCK_KEYS, end - start);
        gr_cpu_read_keys(group, start, n, false, keys, pitch_bytes);
        for (int i = 0; i < n_listed; i++)
            gr_cpu_isa->count_digits((gr_cpu_keys){keys + list[i].slice * pitch_bytes, n, bytes},
                                     list[i].range, tally->digit_bits, counts + i * job->n_cells);
    }
    for (int i = 0; i < n_listed; i++)
        add_counts(counts + i * job->n_cells, tally->digit_bits,
                   tally->counts + (list[i].index << tally->digit_bits));
}

/* --- Many ranges in one slice. Any two are equal or apart. --- */

typedef struct {
    uint64_t lows[JOINT_TARGETS], spans[JOINT_TARGETS];
    int shifts[JOINT_TARGETS];
    int count, digit_bits;
} sorted_ranges;

static int compare_lows(const void *a, const void *b)
{
    const uint64_t x = ((const counted *)a)->range.low, y = ((const counted *)b)->range.low;
    return (x > y) - (x < y);
}

/* Sorts the list, and enters each distinct range. */
static void sort_ranges(counted *list, int n_listed, sorted_ranges *ranges)
{
    qsort(list, (size_t)n_listed, sizeof *list, compare_lows);
    for (int i = 0; i < n_listed; i++) {
        if (i > 0 && list[i].range.low == list[i - 1].range.low) continue;
        ranges->lows[ranges->count] = list[i].range.low;
        ranges->spans[ranges->count] = list[i].range.span;
        ranges->shifts[ranges->count++] = gr_digit_shift(list[i].range.span, ranges->digit_bits);
    }
}

/* The counts have one copy of each digit of each range, and then a spare one for each key. */
GR_INLINE void count_jointly(const sorted_ranges *ranges, const char *keys, int n, uint32_t *counts,
                             int bytes)
{
    uint64_t found[JOINT_KEYS] = {0};
    for (uint64_t left = (uint64_t)ranges->count; left > 1; left -= left / 2) {
        for (int j = 0; j < n; j++) {
            const uint64_t probe = found[j] + left / 2;
            found[j] = ranges->lows[probe] <= gr_cpu_key_at(keys, j, bytes) ? probe : found[j];
        }
    }
    for (int j = 0; j < n; j++) {
        const uint64_t r = found[j], offset = gr_cpu_key_at(keys, j, bytes) - ranges->lows[r];
        const uint64_t cell = (r << ranges->digit_bits) + (offset >> ranges->shifts[r]);
        const uint64_t spare = ((uint64_t)ranges->count << ranges->digit_bits) + (uint64_t)j;
        counts[spare + ((cell - spare) & -(uint64_t)(offset <= ranges->spans[r]))]++;
    }
}

GR_INLINE void count_block(const sorted_ranges *ranges, const char *keys, int64_t n,
                           uint32_t *counts, int bytes)
{
    for (; n >= JOINT_KEYS; n -= JOINT_KEYS, keys += (ptrdiff_t)JOINT_KEYS * bytes)
        count_jointly(ranges, keys, JOINT_KEYS, counts, bytes);
    count_jointly(ranges, keys, (int)n, counts, bytes);
}

static void joint_task(void *context, int64_t task, gr_cpu_worker *worker)
{
    const tally_job *job = context;
    const gr_digit_tally *tally = job->tally;
    const gr_slices *slices = &tally->slices;
    const gr_slice_group slice = {slices, task / job->n_batches % job->n_groups, 1};
    counted list[JOINT_TARGETS];
    const int64_t first = task % job->n_batches * JOINT_TARGETS;
    const int n_listed = list_targets(tally, slice, first, JOINT_TARGETS, list);
    if (n_listed == 0 || gr_cpu_stopped(worker)) return;
    sorted_ranges ranges = {.digit_bits = tally->digit_bits};
    sort_ranges(list, n_listed, &ranges);

    char *keys = worker->scratch;
    uint32_t *counts = (uint32_t *)(keys + BLOCK_KEYS * sizeof(uint64_t));
    memset(counts, 0, (((size_t)ranges.count << ranges.digit_bits) + JOINT_KEYS) * sizeof *counts);
    int64_t start = task / job->n_batches / job->n_groups * job->piece_length;
    const int64_t end = gr_min(start + job->piece_length, slices->length);
    for (; start < end; start += BLOCK_KEYS) {
        const int64_t n = gr_min(BLOCK_KEYS, end - start);
        gr_cpu_read_keys(slice, start, n, false, keys, 0);
        if (gr_has_wide_keys(slices))
            count_block(&ranges, keys, n, counts, 8);
        else
            count_block(&ranges, keys, n, counts, 4);
    }
    for (int i = 0; i < n_listed; i++) {
        if (i > 0 && list[i].range.low != list[i - 1].range.low) counts += 1 << ranges.digit_bits;
        uint64_t *totals = tally->counts + (list[i].index << ranges.digit_bits);
        for (int digit = 0; digit < 1 << ranges.digit_bits; digit++)
            if (counts[digit]) __atomic_fetch_add(&totals[digit], counts[digit], __ATOMIC_RELAXED);
    }
}

static int tally_jointly(const gr_queue *queue, const gr_digit_tally *tally, gr_error *err)
{
    tally_job job = {
        .tally = tally,
        .n_groups = tally->slices.count,
        .n_batches = gr_ceil_div(tally->n_targets, JOINT_TARGETS),
        .piece_length = TASK_KEYS,
    };
    const int64_t n_cells =
        (gr_min(tally->n_targets, JOINT_TARGETS) << tally->digit_bits) + JOINT_KEYS;
    const int64_t scratch_bytes =
        BLOCK_KEYS * (int64_t)sizeof(uint64_t) + n_cells * (int64_t)sizeof(uint32_t);
    const int64_t n_tasks =
        job.n_batches * job.n_groups * gr_ceil_div(tally->slices.length, TASK_KEYS);
    return gr_cpu_parallel_for(queue, n_tasks, scratch_bytes, joint_task, &job, err);
}

/* Going by the first slice. Joint tasks read columns one at a time, which costs more. */
static bool has_many_ranges(const gr_digit_tally *tally)
{
    counted list[JOINT_TARGETS];
    const gr_slice_group first = {&tally->slices, 0, 1};
    return list_targets(tally, first, 0, JOINT_TARGETS, list) >=
           JOINT_RANGES * gr_cpu_slices_per_line(&tally->slices);
}

int gr_cpu_tally_digits(const gr_queue *queue, const gr_digit_tally *tally, gr_error *err)
{
    if (has_many_ranges(tally)) return tally_jointly(queue, tally, err);
    const gr_slices *slices = &tally->slices;
    tally_job job = {
        .tally = tally,
        .group_size = gr_min(gr_cpu_slices_per_line(slices), GR_CPU_GROUP_SLICES),
        .n_batches = gr_ceil_div(tally->n_targets, TASK_TARGETS),
        .n_cells = gr_cpu_count_cells(tally->digit_bits),
    };
    job.n_groups = gr_ceil_div(slices->count, job.group_size);
    job.piece_length = gr_max(TASK_KEYS / job.group_size, 16 * job.n_cells);
    const int64_t counts_bytes =
        gr_min(tally->n_targets, TASK_TARGETS) * job.n_cells * (int64_t)sizeof(uint32_t);
    const int64_t n_pieces = gr_ceil_div(slices->length, job.piece_length);
    return gr_cpu_parallel_for(queue, job.n_batches * job.n_groups * n_pieces,
                               job.group_size *
                                   ((int64_t)BLOCK_KEYS * gr_key_bytes(slices) + counts_bytes),
                               tally_task, &job, err);
}
