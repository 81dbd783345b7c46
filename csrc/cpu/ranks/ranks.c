/* Quantiles and top-k, of slices that a thread can hold whole. */
#include "cpu/ranks/ranker.h"

static void write_quantiles(const void *context, gr_ranker *ranker)
{
    const gr_quantiles *job = context;
    if (job->count >= GR_CPU_SORTED_QUANTILES) gr_ranker_sort(ranker);
    for (int j = 0; j < job->count; j++) {
        const gr_ranks ranks = gr_quantile_ranks(&job->rule, job->q[j], ranker->n_below_top);
        const uint64_t lower = gr_ranker_key(ranker, ranks.lower);
        gr_quantile_write(&job->rule, gr_cpu_pointer(gr_quantile_address(job, ranker->slice, j)),
                          lower, gr_ranker_key(ranker, ranks.upper), ranks.weight);
    }
}

int gr_cpu_quantiles(const gr_queue *queue, const gr_quantiles *job, const gr_plan *map,
                     gr_error *err)
{
    if (map) return GR_DECLINED;
    const gr_slice_visitor visitor = {.slices = &job->slices, .visit = write_quantiles, .job = job};
    return gr_cpu_rank_slices(queue, &visitor, err);
}

typedef struct {
    uint64_t key;
    int64_t index;
} entry;

enum { COUNTED_RUN = 16 };

/* A stable sort by key: runs by counting, and then merges. Returns the array that has the result.
 */
static entry *sort_entries(entry *entries, entry *spare, int64_t n)
{
    for (int64_t i = 0; i < n; i++) {
        const int64_t start = i / COUNTED_RUN * COUNTED_RUN, end = gr_min(start + COUNTED_RUN, n);
        int64_t rank = start;
        for (int64_t j = start; j < end; j++)
            rank +=
                (entries[j].key < entries[i].key) | ((entries[j].key == entries[i].key) & (j < i));
        spare[rank] = entries[i];
    }
    entry *from = spare, *to = entries;
    for (int64_t run = COUNTED_RUN; run < n; run *= 2) {
        for (int64_t start = 0; start < n; start += 2 * run) {
            const int64_t middle = gr_min(start + run, n), end = gr_min(middle + run, n);
            int64_t a = start, b = middle, at = start;
            while (a < middle && b < end) {
                const bool takes_b = from[b].key < from[a].key;
                to[at++] = from[takes_b ? b : a];
                a += !takes_b;
                b += takes_b;
            }
            memcpy(to + at, from + (a < middle ? a : b), (size_t)(end - at) * sizeof *to);
        }
        entry *const emptied = from;
        from = to;
        to = emptied;
    }
    return from;
}

/* Lists in order of position the keys below `cut`, and then the first that equal it, k in all. */
GR_INLINE void list_best(const gr_ranker *ranker, uint64_t cut, int64_t k, entry *best, int bytes)
{
    const char *keys = ranker->keys;
    const int64_t step = ranker->step, length = ranker->length;
    int64_t count = 0;
    for (int64_t i = 0; i < length; i++) {
        const uint64_t key = gr_cpu_key_at(keys, i * step, bytes);
        best[count].index = i;
        count += key < cut;
    }
    for (int64_t i = 0; count < k; i++)
        if (gr_cpu_key_at(keys, i * step, bytes) == cut) best[count++].index = i;
    for (int64_t i = 0; i < k; i++) best[i].key = gr_cpu_key_at(keys, best[i].index * step, bytes);
}

static void write_topk(const void *context, gr_ranker *ranker)
{
    const gr_topk *job = context;
    entry *best = (entry *)ranker->scratch;
    const uint64_t cut = gr_ranker_key(ranker, job->k - 1);
    if (ranker->bytes == 4)
        list_best(ranker, cut, job->k, best, 4);
    else
        list_best(ranker, cut, job->k, best, 8);
    best = sort_entries(best, best + job->k, job->k);
    const int itemsize = gr_itemsize(job->slices.dtype);
    for (int64_t rank = 0; rank < job->k; rank++) {
        const int64_t at = ranker->slice.result + rank * job->result_step, index = best[rank].index;
        const void *from = gr_cpu_pointer(ranker->slice.address + index * job->slices.stride_bytes);
        void *to = gr_cpu_pointer(job->values + at * itemsize);
        ((int64_t *)gr_cpu_pointer(job->indices))[at] = index;
        switch (itemsize) {
        case 4: memcpy(to, from, 4); break;
        case 8: memcpy(to, from, 8); break;
        default: memcpy(to, from, (size_t)itemsize); break;
        }
    }
}

int gr_cpu_topk(const gr_queue *queue, const gr_topk *job, const gr_plan *map, gr_error *err)
{
    if (map) return GR_DECLINED;
    const gr_slice_visitor visitor = {&job->slices, job->largest,
                                      2 * job->k * (int64_t)sizeof(entry), write_topk, job};
    return gr_cpu_rank_slices(queue, &visitor, err);
}
