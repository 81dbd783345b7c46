/* NumPy sorts a few values so fast that halving the row first would cost more than the threads
 * gain. So pieces are sorted where they lie, their runs of equal keys are added up, and the result
 * is filled from those counts. */
#include "cpu/sort/few_values.h"

#include <stdlib.h>

#include "cpu/geometry.h"
#include "cpu/pool.h"
#include "cpu/sort/words.h"
#include "cpu/tuning.h"

enum { MOST_PIECES = 64 };

/* The elements of the result that have one key. */
typedef struct {
    uint64_t key;
    int64_t end;
} run;

typedef struct {
    const char *elements;
    char *values;
    int dtype, bytes, n_pieces;
    gr_key_order order;
    int64_t edges[MOST_PIECES + 1];
    run *runs;
    _Atomic bool loses_bits;
    /* For each shared key, where the elements of each piece go. */
    int64_t shared[GR_CPU_SHARED_KEYS][MOST_PIECES + 1];
} pieces_job;

/* A key that the sample has only once stands for many more that it lacks. */
static bool looks_few(const pieces_job *job, int64_t length)
{
    uint64_t keys[GR_CPU_FEW_VALUES_SAMPLE];
    const int n = GR_CPU_FEW_VALUES_SAMPLE;
    for (int i = 0; i < n; i++)
        keys[i] = gr_key_at(job->elements, (length - 1) * i / (n - 1), job->bytes, job->order);
    gr_cpu_sort_words(keys, n, sizeof *keys);
    int n_distinct = 0, n_lone = 0;
    for (int i = 0; i < n; i++) {
        const bool starts = i == 0 || keys[i] != keys[i - 1];
        n_distinct += starts;
        n_lone += starts && (i == n - 1 || keys[i] != keys[i + 1]);
    }
    return n_distinct <= GR_CPU_FEW_VALUES && n_lone <= GR_CPU_LONE_VALUES;
}

static void sort_task(void *context, int64_t piece, gr_cpu_worker *worker)
{
    pieces_job *job = context;
    const int64_t at = job->edges[piece] * job->bytes,
                  n = job->edges[piece + 1] - job->edges[piece];
    if (gr_cpu_isa->to_keys(job->values + at, job->elements + at, n, job->dtype))
        job->loses_bits = true;
    gr_cpu_sort_words(job->values + at, n, job->bytes);
}

/* Steps double and then halve, so that a short run costs little. */
static int64_t end_of_run(const pieces_job *job, uint64_t key, int64_t at, int64_t end)
{
    int64_t step = 1;
    while (at + step <= end && bits_at(job->values, at + step - 1, job->bytes) == key) step *= 2;
    for (step /= 2; step > 0; step /= 2)
        if (at + step <= end && bits_at(job->values, at + step - 1, job->bytes) == key) at += step;
    return at;
}

/* Returns false if there are more than `most`. */
static bool list_runs(pieces_job *job, int64_t most)
{
    int64_t next[MOST_PIECES], position = 0;
    const int64_t *ends = job->edges + 1;
    memcpy(next, job->edges, sizeof next);
    for (run *r = job->runs; position < job->edges[job->n_pieces]; r++) {
        if (r == job->runs + most) return false;
        r->key = UINT64_MAX;
        for (int p = 0; p < job->n_pieces; p++)
            if (next[p] < ends[p] && bits_at(job->values, next[p], job->bytes) < r->key)
                r->key = bits_at(job->values, next[p], job->bytes);
        int64_t starts[MOST_PIECES + 1] = {position};
        for (int p = 0; p < job->n_pieces; p++) {
            const int64_t end = end_of_run(job, r->key, next[p], ends[p]);
            starts[p + 1] = position += end - next[p];
            next[p] = end;
        }
        r->end = position;
        for (int s = 0; s < GR_CPU_SHARED_KEYS; s++)
            if (r->key == gr_cpu_shared_key(s, job->order))
                memcpy(job->shared[s], starts, sizeof starts);
    }
    return true;
}

GR_INLINE void fill(char *values, int64_t begin, int64_t end, uint64_t bits, int bytes)
{
    for (int64_t i = begin; i < end; i++) set_bits(values, i, bytes, bits);
}

/* Fills the piece's own place, but for shared keys, whose elements come from the piece itself. */
static void fill_task(void *context, int64_t piece, gr_cpu_worker *worker)
{
    const pieces_job *job = context;
    const int64_t first = job->edges[piece], last = job->edges[piece + 1];
    const run *r = job->runs;
    for (int64_t at = first; at < last; at = r++->end) {
        while (r->end <= at) r++;
        bool is_copied = false;
        for (int s = 0; s < GR_CPU_SHARED_KEYS; s++)
            is_copied |= r->key == gr_cpu_shared_key(s, job->order);
        if (is_copied && job->loses_bits) continue;
        GR_WITH_WIDTH(job->bytes, fill, job->values, at, gr_min(r->end, last),
                      gr_order_bits64(r->key, job->order));
    }
    for (int s = 0; s < GR_CPU_SHARED_KEYS && job->loses_bits; s++) {
        const int64_t *starts = job->shared[s] + piece;
        gr_cpu_isa->copy_shared(s, job->elements + first * job->bytes, last - first,
                                job->values + starts[0] * job->bytes, starts[1] - starts[0],
                                job->dtype);
    }
}

int gr_cpu_sort_few_values(const gr_queue *queue, const gr_sort *sort, int64_t index, gr_error *err)
{
    const int64_t length = sort->length, least = gr_cpu_forced_small ? 64 : GR_CPU_SORTED_PIECE;
    if (length < 2 * least) return 0;
    const int bytes = gr_itemsize(sort->dtype);
    pieces_job job = {.elements = gr_cpu_pointer(sort->elements) + index * length * bytes,
                      .values = gr_cpu_pointer(sort->values) + index * length * bytes,
                      .dtype = sort->dtype,
                      .bytes = bytes,
                      .n_pieces = (int)gr_min(length / least, MOST_PIECES),
                      .order = gr_key_order_of(sort->dtype)};
    if (!looks_few(&job, length)) return 0;
    for (int p = 0; p <= job.n_pieces; p++) job.edges[p] = length * p / job.n_pieces;
    const int64_t most_runs = GR_CPU_FEW_VALUES + length / GR_CPU_ELEMENTS_PER_RUN;
    job.runs = malloc((size_t)most_runs * sizeof(run));
    if (!job.runs) return gr_fail(err, GR_MEMORY_ERROR, "out of host memory");
    int status = gr_cpu_parallel_for(queue, job.n_pieces, 0, sort_task, &job, err);
    if (status == 0 && list_runs(&job, most_runs))
        status = gr_cpu_parallel_for(queue, job.n_pieces, 0, fill_task, &job, err) < 0 ? -1 : 1;
    free(job.runs);
    return status;
}
