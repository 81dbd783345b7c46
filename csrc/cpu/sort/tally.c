/* Tallies: see core/sort.h. Each task fills a table of its own, and adds it to the common one. */
#include <stdatomic.h>

#include "cpu/geometry.h"
#include "cpu/pool.h"
#include "cpu/sort/words.h"
#include "cpu/tuning.h"

typedef struct {
    const gr_tally *tally;
    int64_t task_elements;
    _Atomic bool is_crowded;
} tally_job;

/* Returns the key's slot, having taken a vacant one if need be, or -1. */
GR_INLINE int claim_slot(gr_tally_table *table, unsigned long long key)
{
    uint32_t slot = gr_first_slot(key);
    for (int probe = 0; probe < GR_TALLY_PROBES; probe++, slot = gr_next_slot(slot)) {
        _Atomic unsigned long long *entry = (_Atomic unsigned long long *)&table->keys[slot];
        unsigned long long held = atomic_load_explicit(entry, memory_order_relaxed);
        if (held == 0 && slot != 0 && atomic_compare_exchange_strong(entry, &held, key)) held = key;
        if (held == key) return (int)slot;
    }
    return -1;
}

GR_INLINE bool count(const gr_tally *tally, int64_t begin, int64_t end, gr_tally_table *own,
                     int bytes)
{
    const gr_key_order order = gr_key_order_of(tally->dtype);
    const void *elements = (const void *)tally->elements;
    for (int64_t i = begin; i < end; i++) {
        const int slot = claim_slot(own, gr_key_at(elements, i, bytes, order));
        if (slot < 0) return false;
        if (own->counts[slot]++ == 0) own->tails[slot] = (unsigned long long)(tally->length - i);
    }
    return true;
}

static bool add_to_table(const gr_tally_table *own, gr_tally_table *table)
{
    for (int i = 0; i < GR_TALLY_SLOTS; i++) {
        if (own->counts[i] == 0) continue;
        const int slot = claim_slot(table, own->keys[i]);
        if (slot < 0) return false;
        atomic_fetch_add((_Atomic unsigned long long *)&table->counts[slot], own->counts[i]);
        _Atomic unsigned long long *tail = (_Atomic unsigned long long *)&table->tails[slot];
        unsigned long long held = *tail;
        while (held < own->tails[i] && !atomic_compare_exchange_weak(tail, &held, own->tails[i])) {
        }
    }
    return true;
}

static void tally_task(void *context, int64_t task, gr_cpu_worker *worker)
{
    tally_job *job = context;
    const gr_tally *tally = job->tally;
    if (job->is_crowded) return;
    gr_tally_table *own = memset(worker->scratch, 0, sizeof *own);
    const int64_t begin = task * job->task_elements;
    const int64_t end = gr_min(begin + job->task_elements, tally->length);
    if (!GR_WITH_WIDTH(gr_itemsize(tally->dtype), count, tally, begin, end, own) ||
        !add_to_table(own, tally->table))
        job->is_crowded = true;
}

int gr_cpu_tally(const gr_queue *queue, const gr_tally *tally, gr_error *err)
{
    tally_job job = {.tally = tally,
                     .task_elements = gr_cpu_forced_small ? 1024 : GR_CPU_TALLIED_ELEMENTS};
    memset(tally->table, 0, sizeof *tally->table);
    return gr_cpu_parallel_for(queue, gr_ceil_div(tally->length, job.task_elements),
                               sizeof(gr_tally_table), tally_task, &job, err);
}
