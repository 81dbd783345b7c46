/* Moves, and the last of equal keys: see core/move.h. */
#include "gpu/abi/move.h"

#include "gpu/patterns/keyed.h"
#include "gpu/runtime/device.h"
#include "gpu/tuning.h"

static gr_grid thread_for_each(int64_t count, int tile)
{
    const int64_t blocks = gr_ceil_div(count, (int64_t)GR_BLOCK_THREADS * tile);
    return (gr_grid){gr_min(blocks, INT32_MAX), GR_BLOCK_THREADS, 0};
}

int gr_gpu_find_lasts(const gr_queue *queue, const gr_keys *keys, int64_t lasts, gr_error *err)
{
    static gr_kernel enter = {.module = "move", .name = "enter_keys"};
    static gr_kernel find = {.module = "move", .name = "find_lasts"};
    gr_lasts_launch launch = {*keys, gr_size_key_table(keys), gr_device_pointer(lasts)};
    const int64_t bytes = launch.table.count * (int64_t)sizeof(uint64_t);
    const gr_grid grid = thread_for_each(keys->count, 1);
    gr_buffer entries = {0};
    int status = gr_buffer_acquire(queue, bytes, &entries, err);
    launch.table.entries = gr_device_pointer(entries.address);
    if (status == 0) status = gr_zero(queue, entries.address, bytes, err);
    if (status == 0) status = gr_kernel_launch(queue, &enter, grid, &launch, err);
    if (status == 0) status = gr_kernel_launch(queue, &find, grid, &launch, err);
    gr_buffer_release(queue, &entries);
    return status;
}

/* Clears `*may_repeat` if it can show that the keys are distinct, as those of a permutation are.
 * That takes a wait and a bit for each place, which stay in the L2 cache where a table does not. */
static int rule_out_repeats(const gr_queue *queue, const gr_keys *keys, bool *may_repeat,
                            gr_error *err)
{
    static gr_kernel kernel = {.module = "move", .name = "find_repeats"};
    const int64_t words = 1 + gr_ceil_div(keys->n_places, 32);
    if (keys->count < gr_tuning.marked_keys || keys->count > keys->n_places || words > keys->count)
        return 0;
    gr_buffer bits = {0};
    uint32_t repeats = 1;
    int status = gr_buffer_acquire(queue, words * 4, &bits, err);
    const gr_repeats_launch launch = {*keys, gr_device_pointer(bits.address),
                                      gr_device_pointer(bits.address + 4)};
    const gr_grid grid = thread_for_each(keys->count, GR_MOVE_TILE);
    if (status == 0) status = gr_zero(queue, bits.address, words * 4, err);
    if (status == 0) status = gr_kernel_launch(queue, &kernel, grid, &launch, err);
    if (status == 0) status = gr_gpu_download(queue, &repeats, bits.address, sizeof repeats, err);
    gr_buffer_release(queue, &bits);
    *may_repeat = repeats;
    return status;
}

/* The most bytes that one load can take of every run. */
static int unit_of(const gr_move *move)
{
    int64_t bits = GR_PACK_BYTES | move->run_bytes | move->list | move->array;
    for (int d = 0; d < move->n_picked; d++) bits |= move->picked[d].stride_bytes[0];
    for (int d = 0; d < move->n_walked; d++) {
        const int64_t *strides = move->walked[d].stride_bytes;
        bits |= strides[GR_MOVE_LIST] | strides[GR_MOVE_ARRAY];
    }
    return 1 << __builtin_ctzll((uint64_t)bits);
}

static void lay_out(const gr_move *move, gr_move_launch *launch)
{
    const int unit = unit_of(move);
    const int64_t run = move->run_bytes / unit;
    *launch = (gr_move_launch){
        .keys = move->keys,
        .list = move->list,
        .array = move->array,
        .n_units = run * gr_axes_elements(move->walked, move->n_walked),
        .unit_bytes = unit,
        .scatters = move->scatters,
        .n_walked = move->n_walked + (run > 1),
        .n_picked = move->n_picked,
    };
    gr_move_axis *axis = launch->axes;
    if (run > 1) *axis++ = (gr_move_axis){gr_divisor_of(run), {0, unit, unit}};
    for (int d = 0; d < move->n_walked; d++, axis++) {
        axis->extent = gr_divisor_of(move->walked[d].extent);
        memcpy(axis->strides, move->walked[d].stride_bytes, sizeof axis->strides);
    }
    for (int d = 0; d < move->n_picked; d++, axis++) {
        axis->extent = gr_divisor_of(move->picked[d].extent);
        axis->strides[GR_MOVE_ARRAY] = move->picked[d].stride_bytes[0];
    }
}

int gr_gpu_move(const gr_queue *queue, const gr_move *move, gr_error *err)
{
    static gr_kernel kernel = {.module = "move", .name = "move_rows"};
    gr_move_launch launch;
    lay_out(move, &launch);
    gr_buffer lasts = {0};
    bool may_repeat = move->scatters && move->may_repeat;
    int status = may_repeat ? rule_out_repeats(queue, &move->keys, &may_repeat, err) : 0;
    if (status == 0 && may_repeat) {
        status = gr_buffer_acquire(queue, move->keys.count * (int64_t)sizeof(int64_t), &lasts, err);
        if (status == 0) status = gr_gpu_find_lasts(queue, &move->keys, lasts.address, err);
        launch.lasts = lasts.address;
    }
    const gr_grid grid = thread_for_each(launch.n_units, GR_MOVE_TILE);
    if (status == 0) status = gr_kernel_launch(queue, &kernel, grid, &launch, err);
    gr_buffer_release(queue, &lasts);
    return status;
}
