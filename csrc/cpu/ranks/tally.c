/* One pass of a search: see core/ranks.h. */
#include "cpu/ranks/reading.h"

enum {
    BLOCK_KEYS = 1024, /* Of each slice in a group. */
    TASK_KEYS = 1 << 19,
    TASK_TARGETS = 8,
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
                        counted *list)
{
    const uint64_t top = gr_top_key(tally->slices.dtype);
    int count = 0;
    for (int64_t i = 0; i < group.count; i++) {
        const int64_t start = (group.first + i) * tally->n_targets;
        const gr_target *targets = tally->targets + start;
        for (int64_t t = first; t < gr_min(first + TASK_TARGETS, tally->n_targets); t++)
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
    const int n_listed = list_targets(tally, group, task % job->n_batches * TASK_TARGETS, list);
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

int gr_cpu_tally_digits(const gr_queue *queue, const gr_digit_tally *tally, gr_error *err)
{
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
