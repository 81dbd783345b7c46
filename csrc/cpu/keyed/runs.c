/* Finding runs of equal keys, and taking the first key of each. */
#include "cpu/geometry.h"
#include "cpu/keyed/keyed.h"
#include "cpu/map/machine.h"
#include "cpu/pool.h"
#include "cpu/vector/isa.h"

enum { WORD_BITS = 32 };

typedef struct {
    const gr_runs *runs;
    int64_t task_chunks;
    const gr_plan *changes;
    int64_t capacity;
    const gr_heads *heads;
} runs_job;

static int64_t share_chunks(runs_job *job)
{
    const int64_t task_rows = gr_cpu_forced_small ? 1 : GR_CPU_TASK_BYTES / 8;
    job->task_chunks = gr_ceil_div(task_rows, job->runs->chunk_rows);
    return gr_ceil_div(job->runs->n_chunks, job->task_chunks);
}

typedef struct {
    uint8_t *to;
    int64_t count;
} flag_target;

static void keep_flags(void *context, int output, gr_cpu_values values, gr_cpu_values mask)
{
    const flag_target *target = context;
    memcpy(target->to, values.data, (size_t)target->count);
}

/* Packs bytes of 0 or 1 into bits, and returns how many are set. Each multiplication adds shifted
 * copies of eight bytes so that the top byte collects them: as bits, and then as a sum. */
static int64_t pack(const uint8_t *flags, int64_t count, uint8_t *bits)
{
    int64_t total = 0;
    for (int64_t i = 0; i < count / 8; i++) {
        uint64_t eight = 0;
        memcpy(&eight, flags + 8 * i, sizeof eight);
        bits[i] = (uint8_t)(eight * UINT64_C(0x0102040810204080) >> 56);
        total += (int64_t)(eight * UINT64_C(0x0101010101010101) >> 56);
    }
    return total;
}

static void mark_task(void *context, int64_t task, gr_cpu_worker *worker)
{
    const runs_job *job = context;
    const gr_runs *runs = job->runs;
    uint8_t *flags = (uint8_t *)worker->scratch;
    gr_cpu_machine machine;
    gr_cpu_machine_init(&machine, job->changes, job->capacity, worker,
                        worker->scratch + runs->chunk_rows);
    const int64_t end_chunk = gr_min((task + 1) * job->task_chunks, runs->n_chunks);
    for (int64_t chunk = task * job->task_chunks; chunk < end_chunk; chunk++) {
        const int64_t first = chunk * runs->chunk_rows;
        const int64_t end = gr_min(first + runs->chunk_rows, runs->n_rows);
        for (int64_t row = gr_max(first, runs->first_tested); row < end; row += job->capacity) {
            flag_target target = {flags + (row - first), gr_min(job->capacity, end - row)};
            const gr_cpu_block block = gr_cpu_single_row(
                gr_cpu_kept(job->changes, row - runs->first_tested, target.count));
            if (!gr_cpu_evaluate(&machine, &block, keep_flags, &target)) return;
        }
        if (chunk == runs->n_chunks - 1) {
            memset(flags + (end - first), 0, (size_t)(runs->chunk_rows - (end - first)));
            flags[end - first] = 1;
        }
        if (chunk == 0 && runs->first_tested) flags[0] = 1;
        runs->before[chunk] = pack(flags, runs->chunk_rows, (uint8_t *)runs->marks + first / 8);
    }
}

int gr_cpu_find_runs(const gr_queue *queue, const gr_plan *changes, gr_runs *runs, gr_error *err)
{
    runs_job job = {.runs = runs, .changes = changes};
    job.capacity = gr_min(gr_cpu_block_elements(changes->program), runs->chunk_rows);
    const int64_t bytes = runs->chunk_rows + gr_cpu_machine_bytes(changes->program, job.capacity);
    if (gr_cpu_parallel_for(queue, share_chunks(&job), bytes, mark_task, &job, err) < 0) return -1;
    int64_t passed = 0;
    for (int64_t chunk = 0; chunk < runs->n_chunks; chunk++) {
        const int64_t count = runs->before[chunk];
        runs->before[chunk] = passed;
        passed += count;
    }
    runs->before[runs->n_chunks] = passed;
    runs->count = passed - 1;
    return 0;
}

/* `itemsize` is a constant, so that each copy is one move. */
GR_INLINE void take(const gr_heads *heads, const uint32_t *marks, int64_t word, int64_t run,
                    int64_t end, size_t itemsize)
{
    char *to = gr_cpu_pointer(heads->to);
    for (; run < end; word++) {
        for (uint32_t bits = marks[word]; bits && run < end; bits &= bits - 1, run++) {
            const int64_t row = word * WORD_BITS + __builtin_ctz(bits);
            const int64_t at = heads->from + row * heads->stride_bytes;
            memcpy(to + (size_t)run * itemsize,
                   itemsize == sizeof at && heads->operand.is_counter ? (const char *)&at
                                                                      : gr_cpu_pointer(at),
                   itemsize);
        }
    }
}

static void take_task(void *context, int64_t task, gr_cpu_worker *worker)
{
    const runs_job *job = context;
    const gr_runs *runs = job->runs;
    const gr_heads *heads = job->heads;
    const int64_t chunk = task * job->task_chunks;
    const int64_t word = chunk * runs->chunk_rows / WORD_BITS;
    const int64_t first = runs->before[chunk];
    const int64_t end =
        gr_min(runs->before[gr_min(chunk + job->task_chunks, runs->n_chunks)], heads->count);
    const int itemsize = gr_itemsize(heads->operand.dtype);
    switch (itemsize) {
    case 1: take(heads, runs->marks, word, first, end, 1); break;
    case 2: take(heads, runs->marks, word, first, end, 2); break;
    case 4: take(heads, runs->marks, word, first, end, 4); break;
    case 8: take(heads, runs->marks, word, first, end, 8); break;
    default: take(heads, runs->marks, word, first, end, 16); break;
    }
    if (heads->is_swapped && end > first)
        gr_cpu_isa->swap_bytes(gr_cpu_pointer(heads->to + first * itemsize), heads->operand.dtype,
                               end - first);
}

int gr_cpu_take_heads(const gr_queue *queue, const gr_runs *runs, const gr_heads *heads,
                      gr_error *err)
{
    runs_job job = {.runs = runs, .heads = heads};
    return gr_cpu_parallel_for(queue, share_chunks(&job), 0, take_task, &job, err);
}
