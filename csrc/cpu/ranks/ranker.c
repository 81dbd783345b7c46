#include "cpu/ranks/ranker.h"

#include "core/powers.h"
#include "cpu/sort/words.h"

/* --- Narrowing --- */

enum { FEW_KEYS = 12, LEAST_DIGIT_BITS = 4 };

/* About 16 keys to a digit: more digits would take longer to clear and to add up than they save. */
static int digit_bits_for(int64_t n_keys)
{
    const int bits = gr_floor_log2(n_keys) - 4;
    return (int)gr_min(gr_max(bits, LEAST_DIGIT_BITS), GR_MAX_DIGIT_BITS);
}

static void count(gr_cpu_keys keys, gr_cpu_key_range range, uint32_t *counts)
{
    const int digit_bits = digit_bits_for(keys.count);
    memset(counts, 0, (size_t)gr_cpu_count_cells(digit_bits) * sizeof *counts);
    gr_cpu_isa->count_digits(keys, range, digit_bits, counts);
}

/* Keeps the keys whose digit holds the rank, which is among all those of the slice. */
static void keep_digit(gr_ranker *ranker, gr_cpu_keys keys, gr_cpu_key_range range,
                       const uint32_t *counts, int64_t rank)
{
    gr_known_ranks *known = &ranker->known;
    int digit = 0;
    for (; (known->count = gr_cpu_digit_count(counts, digit)) <= rank - known->first; digit++)
        known->first += known->count;
    gr_target target = {.low = range.low, .span = range.span};
    gr_target_narrow(&target, digit_bits_for(keys.count), (uint64_t)digit, 0);
    gr_cpu_isa->keep_keys(keys, (gr_cpu_key_range){target.low, target.span}, ranker->spare);
}

/* By counting, which has no branch to mispredict. */
GR_INLINE void sort_few(char *keys, int64_t n, int bytes)
{
    uint64_t copy[FEW_KEYS];
    for (int64_t i = 0; i < n; i++) copy[i] = gr_cpu_key_at(keys, i, bytes);
    for (int64_t i = 0; i < n; i++) {
        int64_t rank = 0;
        for (int64_t j = 0; j < n; j++) rank += copy[j] < copy[i] + (j < i);
        if (bytes == 4)
            ((uint32_t *)keys)[rank] = (uint32_t)copy[i];
        else
            ((uint64_t *)keys)[rank] = copy[i];
    }
}

void gr_ranker_narrow(gr_ranker *ranker, int64_t rank)
{
    gr_known_ranks *known = &ranker->known;
    gr_cpu_keys keys = {ranker->keys, ranker->length, ranker->bytes};
    if (!ranker->is_counted) count(keys, ranker->range, ranker->counts);
    ranker->is_counted = true;
    *known = (gr_known_ranks){.keys = ranker->spare, .step = 1};
    keep_digit(ranker, keys, ranker->range, ranker->counts, rank);
    uint32_t *counts = ranker->counts + gr_cpu_count_cells(digit_bits_for(ranker->length));
    while (known->count > FEW_KEYS) {
        gr_cpu_key_range range;
        keys = (gr_cpu_keys){ranker->spare, known->count, ranker->bytes};
        gr_cpu_isa->survey_keys(keys, ranker->top, &range);
        if (range.span == 0) {
            known->step = 0;
            return;
        }
        count(keys, range, counts);
        keep_digit(ranker, keys, range, counts, rank);
    }
    sort_few(ranker->spare, known->count, ranker->bytes);
}

void gr_ranker_sort(gr_ranker *ranker)
{
    if (ranker->known.count == ranker->length) return;
    memcpy(ranker->spare, ranker->keys, (size_t)(ranker->length * ranker->bytes));
    gr_cpu_sort_words(ranker->spare, ranker->length, ranker->bytes);
    ranker->known = (gr_known_ranks){ranker->spare, 0, ranker->length, 1};
}

/* --- Tasks --- */

typedef struct {
    const gr_slice_visitor *visitor;
    bool sorts;
    int64_t group_size, task_size; /* In slices. */
    int64_t pitch_bytes;           /* Of the rows of a group's buffer. */
    /* Where the parts of a thread's scratch start. The visitor's is first. */
    int64_t group_at, spare_at, counts_at;
} ranking;

/* A ranker for each slice of a group in turn. */
static gr_ranker ranker_for(const ranking *job, char *scratch)
{
    const gr_slices *slices = job->visitor->slices;
    return (gr_ranker){
        .length = slices->length,
        .bytes = gr_key_bytes(slices),
        .top = gr_top_key(slices->dtype),
        .scratch = scratch,
        .counts = (uint32_t *)(scratch + job->counts_at),
        .spare = scratch + job->spare_at,
    };
}

static void narrow_group(const ranking *job, gr_slice_group group, char *scratch)
{
    const gr_slice_visitor *visitor = job->visitor;
    char *keys = scratch + job->group_at;
    gr_ranker ranker = ranker_for(job, scratch);
    gr_cpu_read_keys(group, 0, ranker.length, visitor->inverts, keys, job->pitch_bytes);
    for (int64_t i = 0; i < group.count; i++) {
        ranker.slice = gr_slice_at(group.slices, group.first + i);
        ranker.keys = keys + i * job->pitch_bytes;
        ranker.step = 1;
        const gr_cpu_keys own = {ranker.keys, ranker.length, ranker.bytes};
        ranker.n_below_top = gr_cpu_isa->survey_keys(own, ranker.top, &ranker.range);
        ranker.known.count = 0;
        ranker.is_counted = false;
        visitor->visit(visitor->job, &ranker);
    }
}

/* By bisection of a sorted slice. */
static int64_t count_below_top(const gr_ranker *ranker)
{
    const gr_known_ranks *sorted = &ranker->known;
    int64_t low = 0, high = sorted->count;
    for (int64_t probe = high - 1; low < high; probe = (low + high) / 2) {
        const bool is_top =
            gr_cpu_key_at(sorted->keys, probe * sorted->step, ranker->bytes) == ranker->top;
        low = is_top ? low : probe + 1;
        high = is_top ? probe : high;
    }
    return low;
}

/* The group is copied with a column for each slice, and sorted a few columns at a time. */
static void sort_group(const ranking *job, gr_slice_group group, char *scratch)
{
    const gr_slice_visitor *visitor = job->visitor;
    gr_ranker ranker = ranker_for(job, scratch);
    const int dtype = group.slices->dtype, itemsize = gr_itemsize(dtype);
    const int64_t n = ranker.length, width = GR_CPU_SORTED_ROW_BYTES / ranker.bytes;
    char *values = scratch + job->group_at, *keys = ranker.spare;
    char *sorted = keys + n * GR_CPU_SORTED_ROW_BYTES;
    gr_cpu_copy_slices(group, 0, n, (gr_cpu_grid){(intptr_t)values, itemsize, job->pitch_bytes});
    for (int64_t i = 0; i < group.count; i++) {
        if (i % width == 0) {
            const gr_cpu_values columns = {values + i * itemsize, job->pitch_bytes};
            gr_cpu_isa->make_keys(keys, columns, n, width, dtype, visitor->inverts);
            memcpy(sorted, keys, (size_t)(n * GR_CPU_SORTED_ROW_BYTES));
            gr_cpu_isa->sort_columns(sorted, n, ranker.bytes);
        }
        const int64_t column_at = (i & (width - 1)) * ranker.bytes;
        ranker.slice = gr_slice_at(group.slices, group.first + i);
        ranker.keys = keys + column_at;
        ranker.step = width;
        ranker.known = (gr_known_ranks){sorted + column_at, 0, n, width};
        ranker.n_below_top = count_below_top(&ranker);
        visitor->visit(visitor->job, &ranker);
    }
}

static void ranking_task(void *context, int64_t task, gr_cpu_worker *worker)
{
    const ranking *job = context;
    const gr_slices *slices = job->visitor->slices;
    const int64_t end = gr_min((task + 1) * job->task_size, slices->count);
    for (int64_t i = task * job->task_size; i < end && !gr_cpu_stopped(worker);
         i += job->group_size) {
        const gr_slice_group group = {slices, i, gr_min(job->group_size, end - i)};
        (job->sorts ? sort_group : narrow_group)(job, group, worker->scratch);
    }
}

int gr_cpu_rank_slices(const gr_queue *queue, const gr_slice_visitor *visitor, gr_error *err)
{
    const gr_slices *slices = visitor->slices;
    if (slices->length > INT32_MAX)
        return gr_fail(err, GR_VALUE_ERROR, "a slice is too long to hold");
    const int bytes = gr_key_bytes(slices);
    const int64_t n = slices->length, width = GR_CPU_SORTED_ROW_BYTES / bytes;
    ranking job = {.visitor = visitor,
                   .sorts = n * bytes <= GR_CPU_SORTED_BYTES && slices->count > 2};
    int64_t group_bytes = 0, spare_bytes = 2 * n * GR_CPU_SORTED_ROW_BYTES;
    /* A line more in each pitch keeps rows from falling in one set of the cache. */
    if (job.sorts) {
        const int64_t most =
            gr_slices_are_columns(slices) ? GR_CPU_SORTED_STRIP_BYTES / bytes : width;
        job.group_size = gr_round_up(gr_min(most, slices->count), width);
        job.pitch_bytes = job.group_size * gr_itemsize(slices->dtype) + GR_CPU_LINE_BYTES;
        group_bytes = n * job.pitch_bytes;
    } else {
        job.pitch_bytes = gr_round_up(n * bytes, GR_CPU_ALIGNMENT) + GR_CPU_LINE_BYTES;
        job.group_size = gr_min(gr_cpu_slices_per_line(slices),
                                gr_ceil_div(GR_CPU_GROUP_BYTES, job.pitch_bytes));
        group_bytes = job.group_size * job.pitch_bytes;
        spare_bytes = job.pitch_bytes;
    }
    job.group_at = gr_round_up(visitor->scratch_bytes, GR_CPU_ALIGNMENT);
    job.spare_at = job.group_at + gr_round_up(group_bytes, GR_CPU_ALIGNMENT);
    job.counts_at = job.spare_at + spare_bytes;
    const int64_t counts_bytes =
        2 * gr_cpu_count_cells(digit_bits_for(n)) * (int64_t)sizeof(uint32_t);
    const int64_t task_size = gr_max(GR_CPU_TASK_BYTES / GR_CPU_HEAVY_COST / (n * bytes),
                                     gr_ceil_div(slices->count, GR_CPU_MAX_TASKS));
    job.task_size = gr_round_up(task_size, job.group_size);
    return gr_cpu_parallel_for(queue, gr_ceil_div(slices->count, job.task_size),
                               job.counts_at + counts_bytes, ranking_task, &job, err);
}
