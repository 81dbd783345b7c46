/* Moves, and the last of equal keys: see core/move.h. */
#include "core/move.h"

#include <stdlib.h>

#include "cpu/map/block.h"
#include "cpu/pool.h"
#include "cpu/tuning.h"

enum { KEYS_PER_CHECK = 1 << 16 }; /* Between looks at Ctrl-C. */

typedef struct {
    const gr_move *move;
    int64_t n_steps, steps_per_piece, pieces_per_task;
} move_job;

GR_INLINE int64_t place_of(const gr_move *move, int64_t key)
{
    int64_t bytes = 0;
    for (int d = 0; d < move->n_picked - 1; d++) {
        bytes += key % move->picked[d].extent * move->picked[d].stride_bytes[0];
        key /= move->picked[d].extent;
    }
    return bytes + key * move->picked[move->n_picked - 1].stride_bytes[0];
}

/* Takes `count` steps along the innermost axis, from `at`. */
GR_INLINE void move_runs(const gr_move *move, const int64_t *at, int64_t count, int64_t run_bytes)
{
    const gr_keys keys = move->keys;
    const int64_t *strides = move->walked[0].stride_bytes;
    const int64_t key_step = strides[GR_MOVE_KEYS], list_step = strides[GR_MOVE_LIST],
                  array_step = strides[GR_MOVE_ARRAY], place_step = move->picked[0].stride_bytes[0];
    const bool scatters = move->scatters, is_flat = move->n_picked == 1;
    const int64_t *key = (const int64_t *)gr_cpu_pointer(keys.address) + at[GR_MOVE_KEYS];
    int64_t list = move->list + at[GR_MOVE_LIST], array = move->array + at[GR_MOVE_ARRAY];
    for (int64_t i = 0; i < count; i++, list += list_step, array += array_step) {
        const int64_t own = key[i * key_step];
        if (!gr_key_is_inside(&keys, own)) continue;
        const int64_t place = array + (is_flat ? own * place_step : place_of(move, own));
        memcpy(gr_cpu_pointer(scatters ? place : list), gr_cpu_pointer(scatters ? list : place),
               (size_t)run_bytes);
    }
}

static void move_piece(const gr_move *move, int64_t step, int64_t end)
{
    while (step < end) {
        int64_t at[GR_MOVE_ARRAYS] = {0};
        int64_t rest = step;
        for (int d = 0; d < move->n_walked; d++) {
            const gr_axis *axis = &move->walked[d];
            for (int k = 0; k < GR_MOVE_ARRAYS; k++)
                at[k] += rest % axis->extent * axis->stride_bytes[k];
            rest /= axis->extent;
        }
        const int64_t extent = move->walked[0].extent;
        const int64_t count = gr_min(end - step, extent - step % extent);
        switch (move->run_bytes) {
        case 1: move_runs(move, at, count, 1); break;
        case 2: move_runs(move, at, count, 2); break;
        case 4: move_runs(move, at, count, 4); break;
        case 8: move_runs(move, at, count, 8); break;
        case 16: move_runs(move, at, count, 16); break;
        default: move_runs(move, at, count, move->run_bytes); break;
        }
        step += count;
    }
}

static void move_task(void *context, int64_t task, gr_cpu_worker *worker)
{
    const move_job *job = context;
    for (int64_t i = 0; i < job->pieces_per_task && !gr_cpu_stopped(worker); i++) {
        const int64_t start = (task * job->pieces_per_task + i) * job->steps_per_piece;
        move_piece(job->move, start, gr_min(start + job->steps_per_piece, job->n_steps));
    }
}

int gr_cpu_move(const gr_queue *queue, const gr_move *move, gr_error *err)
{
    move_job job = {.move = move, .n_steps = gr_axes_elements(move->walked, move->n_walked)};
    job.steps_per_piece = gr_ceil_div(GR_CPU_TASK_BYTES, gr_max(move->run_bytes, 8));
    const int64_t n_pieces = gr_ceil_div(job.n_steps, job.steps_per_piece);
    /* One thread meets the keys in order, so the last of equal ones wins. */
    const int64_t most_tasks = move->scatters && move->may_repeat ? 1 : GR_CPU_MAX_TASKS;
    job.pieces_per_task = gr_ceil_div(n_pieces, most_tasks);
    return gr_cpu_parallel_for(queue, gr_ceil_div(n_pieces, job.pieces_per_task), 0, move_task,
                               &job, err);
}

typedef struct {
    const gr_keys *keys;
    gr_key_table table;
    int64_t *lasts;
} lasts_job;

/* From the end, so that the first to take an entry is the last of its kind. */
static void lasts_task(void *context, int64_t task, gr_cpu_worker *worker)
{
    const lasts_job *job = context;
    const int64_t *keys = (const int64_t *)gr_cpu_pointer(job->keys->address);
    for (int64_t i = job->keys->count - 1; i >= 0; i--) {
        if (i % KEYS_PER_CHECK == 0 && gr_cpu_stopped(worker)) return;
        const int64_t key = keys[i];
        job->lasts[i] = i;
        if (!gr_key_is_inside(job->keys, key)) continue;
        uint64_t *entry = &job->table.entries[gr_find_entry(&job->table, keys, key)];
        if (!*entry) *entry = (uint64_t)i + 1;
        job->lasts[i] = (int64_t)*entry - 1;
    }
}

int gr_cpu_find_lasts(const gr_queue *queue, const gr_keys *keys, int64_t lasts, gr_error *err)
{
    lasts_job job = {keys, gr_size_key_table(keys), (int64_t *)gr_cpu_pointer(lasts)};
    job.table.entries = calloc((size_t)job.table.count, sizeof(uint64_t));
    if (!job.table.entries) return gr_fail(err, GR_MEMORY_ERROR, "out of host memory");
    gr_cpu_prefer_huge_pages(job.table.entries, job.table.count * (int64_t)sizeof(uint64_t));
    const int status = gr_cpu_parallel_for(queue, 1, 0, lasts_task, &job, err);
    free(job.table.entries);
    return status;
}
