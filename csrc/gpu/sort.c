/* Launches the kernels that sort and tally: see core/sort.h. */
#include "gpu/abi/sort.h"

#include "gpu/patterns/blocks.h"
#include "gpu/patterns/keyed.h"
#include "gpu/tuning.h"

#define SORT_KERNEL(text)                                                                          \
    {                                                                                              \
        .module = "sort", .name = (text)                                                           \
    }
#define FOR_EACH_WIDTH(stem)                                                                       \
    {                                                                                              \
        SORT_KERNEL(stem "_1"), SORT_KERNEL(stem "_2"), SORT_KERNEL(stem "_4"),                    \
            SORT_KERNEL(stem "_8")                                                                 \
    }

/* A block counts in 32 bits. */
static const int64_t most_block_elements = INT64_C(1) << 31;

static int log2_itemsize(int dtype) { return gr_floor_log2(gr_itemsize(dtype)); }

/* The length, in whole tiles, that cuts a row into about `wanted` parts. */
static int64_t part_length(int64_t length, int64_t wanted, int64_t tile)
{
    return gr_min(gr_round_up(gr_ceil_div(length, gr_max(wanted, 1)), tile), most_block_elements);
}

static int merge_rows(const gr_queue *queue, const gr_sort *sort, gr_error *err)
{
    static gr_kernel kernels[] = FOR_EACH_WIDTH("merge_rows");
    const int size = gr_itemsize(sort->dtype), most = GR_MERGED_ELEMENTS;
    const gr_merge_launch launch = {*sort, gr_key_order_of(sort->dtype),
                                    most / (int32_t)sort->length};
    const gr_grid grid = {gr_ceil_div(sort->n_rows, launch.block_rows), GR_BLOCK_THREADS,
                          2 * most * (GR_KEY_BYTES(size) + (int)sizeof(uint16_t))};
    return gr_kernel_launch(queue, &kernels[log2_itemsize(sort->dtype)], grid, &launch, err);
}

/* Splits the rows, and returns the grid that scatters them. */
static gr_grid lay_out_radix(const gr_gpu_limits *limits, gr_radix_launch *launch)
{
    const gr_sort *sort = &launch->sort;
    const int size = gr_itemsize(sort->dtype);
    const int staged_bytes = (int)gr_max(size, sort->positions ? launch->position_bytes : 0);
    const int thread_bytes =
        GR_DIGITS * (int)sizeof(uint16_t) / GR_WARP + GR_RADIX_TILE * (1 + staged_bytes);
    const int fixed_bytes = sizeof(gr_radix_shared);
    /* A larger tile is written in longer runs, so fewer sectors are written in part. */
    const int most_threads = 1 << (gr_tuning.log2_radix_threads + (sort->positions != 0));
    gr_grid grid = {.threads = GR_DIGITS};
    while (grid.threads < gr_min(most_threads, GR_RADIX_SM_THREADS(size)) &&
           (int64_t)grid.threads * GR_RADIX_TILE < sort->length &&
           fixed_bytes + 2 * grid.threads * thread_bytes <= limits->shared_bytes_per_block)
        grid.threads *= 2;
    grid.shared_bytes = fixed_bytes + grid.threads * thread_bytes;
    const int64_t blocks =
        gr_resident_blocks(limits, grid, GR_RADIX_SM_THREADS(size)) * gr_tuning.radix_waves;
    launch->split_length =
        part_length(sort->length, blocks / sort->n_rows, (int64_t)GR_RADIX_TILE * grid.threads);
    launch->n_splits = gr_ceil_div(sort->length, launch->split_length);
    grid.blocks = sort->n_rows * launch->n_splits;
    return grid;
}

/* Places the scratch arrays from `base` on, and returns their bytes. */
static int64_t place_scratch(gr_radix_launch *launch, int64_t base)
{
    enum { ALIGNMENT = 256 };
    gr_sort *sort = &launch->sort;
    const int size = gr_itemsize(sort->dtype);
    const int64_t count = sort->n_rows * sort->length;
    /* A lone pass needs no spares. */
    const int64_t value_bytes = size > 1 ? gr_round_up(count * size, ALIGNMENT) : 0;
    const int64_t position_bytes = size > 1 && sort->positions ? count * launch->position_bytes : 0;
    int64_t at = base + ALIGNMENT;
    launch->survey = gr_device_pointer(base);
    launch->counts = gr_device_pointer(at);
    at += sort->n_rows * launch->n_splits * GR_DIGITS * (int64_t)sizeof(int64_t);
    if (!launch->keeps_values) {
        sort->values = at;
        at += value_bytes;
    }
    launch->spare_values = at;
    launch->spare_positions = at + value_bytes;
    return launch->spare_positions + position_bytes - base;
}

static int sort_by_digit(const gr_queue *queue, const gr_radix_launch *launch, gr_grid scattering,
                         gr_error *err)
{
    static gr_kernel counters[] = FOR_EACH_WIDTH("count_digits");
    static gr_kernel scatterers[] = FOR_EACH_WIDTH("scatter_by_digit");
    static gr_kernel totaller = SORT_KERNEL("total_counts");
    const int width = log2_itemsize(launch->sort.dtype);
    const gr_grid counting = {scattering.blocks, GR_DIGITS, GR_DIGITS * sizeof(uint32_t)};
    const gr_grid totalling = {launch->sort.n_rows * GR_DIGITS * GR_WARP / GR_BLOCK_THREADS,
                               GR_BLOCK_THREADS, 0};
    if (gr_kernel_launch(queue, &counters[width], counting, launch, err) < 0) return -1;
    if (launch->n_splits > 1 && gr_kernel_launch(queue, &totaller, totalling, launch, err) < 0)
        return -1;
    return gr_kernel_launch(queue, &scatterers[width], scattering, launch, err);
}

static int sort_by_digits(const gr_queue *queue, const gr_sort *sort, gr_error *err)
{
    gr_radix_launch launch = {
        .sort = *sort,
        .order = gr_key_order_of(sort->dtype),
        .position_bytes = sort->length <= gr_tuning.narrow_position_length ? 4 : 8,
        .keeps_values = sort->values != 0,
    };
    const gr_grid grid = lay_out_radix(gr_gpu_limits_of(queue->device), &launch);
    gr_buffer scratch = {0};
    if (gr_buffer_acquire(queue, place_scratch(&launch, 0), &scratch, err) < 0) return -1;
    place_scratch(&launch, scratch.address);
    int status = gr_zero(queue, scratch.address, sizeof(gr_key_survey), err);
    const int n_digits = gr_itemsize(sort->dtype) * 8 / GR_DIGIT_BITS;
    for (; launch.digit < n_digits && status == 0; launch.digit++)
        status = sort_by_digit(queue, &launch, grid, err);
    gr_buffer_release(queue, &scratch);
    return status;
}

int gr_gpu_sort(const gr_queue *queue, const gr_sort *sort, gr_error *err)
{
    if (sort->length <= gr_tuning.merged_length) return merge_rows(queue, sort, err);
    return sort_by_digits(queue, sort, err);
}

int gr_gpu_tally(const gr_queue *queue, const gr_tally *tally, gr_error *err)
{
    static gr_kernel kernels[] = FOR_EACH_WIDTH("tally");
    gr_grid grid = {.threads = GR_TALLY_THREADS, .shared_bytes = sizeof(gr_block_tally)};
    const int64_t resident =
        gr_resident_blocks(gr_gpu_limits_of(queue->device), grid, GR_TALLY_SM_THREADS);
    const gr_tally_launch launch = {
        *tally, gr_key_order_of(tally->dtype),
        part_length(tally->length, resident, (int64_t)GR_TALLY_TILE * GR_TALLY_THREADS)};
    grid.blocks = gr_ceil_div(tally->length, launch.block_length);
    if (gr_zero(queue, (int64_t)tally->table, sizeof *tally->table, err) < 0) return -1;
    return gr_kernel_launch(queue, &kernels[log2_itemsize(tally->dtype)], grid, &launch, err);
}
