/* Quantiles. A team of lanes sorts a short slice, a block narrows a longer one, and slices that are
 * too few to fill the device that way are searched in passes. */
#include "gpu/ranks/teams.h"

enum {
    SECTOR_BYTES = 32,
    /* The counts of a search that are in memory at once. */
    SEARCH_BYTES = 16 << 20,
    /* A block has at most this many of a slice's elements, so that it can count in 32 bits. */
    BLOCK_ELEMENTS = 1 << 30,
};

static int64_t n_tiles(const gr_slices *slices, int log2_width)
{
    const int tile_keys = GR_TILE_BYTES / gr_key_bytes(slices);
    return gr_ceil_div(slices->length, tile_keys * GR_WARP >> log2_width);
}

static int most_digit_bits(int log2_width)
{
    return (int)gr_min(GR_MAX_DIGIT_BITS, GR_LOG2_BLOCK_COUNTS - log2_width);
}

/* --- Sorting --- */

static int by_sorting(gr_selection *selection, const gr_quantiles *job, gr_error *err)
{
    const gr_slices *slices = &job->slices;
    const int key_bytes = gr_key_bytes(slices), most_keys = GR_SORTED_BYTES / key_bytes;
    /* Lanes that each had a whole row would load a sector apiece. */
    const bool is_few =
        slices->length <= (gr_slices_are_columns(slices) ? most_keys / 2 : most_keys);
    const int lane_keys = is_few ? GR_FEW_SORTED_KEYS : most_keys;
    const gr_quantiles_launch launch = {
        .job = *job, .narrowing.log2_width = gr_log2_width_to_hold(slices, lane_keys)};
    gr_grid grid =
        gr_grid_of_warps(gr_slice_groups(slices, launch.narrowing.log2_width), GR_SORTING_THREADS);
    grid.shared_bytes = GR_SORTING_THREADS * lane_keys * key_bytes;
    return gr_launch_reader(selection, is_few ? GR_READ_sort_few : GR_READ_sort_many, grid, &launch,
                            err);
}

/* --- Narrowing --- */

/* Returns a grid without its number of blocks. */
static gr_grid lay_out_narrowing(const gr_queue *queue, const gr_slices *slices, int log2_width,
                                 gr_narrowing *narrowing)
{
    int digit_bits = GR_LEAST_DIGIT_BITS;
    while (digit_bits < most_digit_bits(log2_width) && 4 << digit_bits < slices->length)
        digit_bits++;
    const int64_t tiles = n_tiles(slices, log2_width), tile_bytes = GR_TILE_BYTES * GR_WARP;
    const int fixed_bytes =
        (int)sizeof(gr_narrowing_state) + gr_block_counts_bytes(log2_width, digit_bits);
    const int64_t room =
        gr_min(gr_tuning.narrowing_bytes, gr_gpu_limits_of(queue->device)->shared_bytes_per_block) -
        fixed_bytes;
    /* A cache of a small part is not worth the blocks that it would keep off the SM. */
    const int64_t cached = tiles * tile_bytes <= 2 * room ? gr_min(tiles, room / tile_bytes) : 0;
    *narrowing = (gr_narrowing){log2_width, digit_bits, (int)cached};
    int warps = 1;
    while (warps < gr_tuning.narrowing_warps && 2 * warps < tiles) warps *= 2;
    return (gr_grid){0, warps * GR_WARP, fixed_bytes + (int)(cached * tile_bytes)};
}

static int by_narrowing(gr_selection *selection, const gr_quantiles *job, int log2_width,
                        gr_error *err)
{
    const gr_queue *queue = selection->queue;
    const int64_t groups = gr_slice_groups(&job->slices, log2_width);
    const int64_t spare = gr_gpu_limits_of(queue->device)->multiprocessors / groups;
    gr_quantiles_launch launch = {.job = *job,
                                  .quantile_blocks = (int)gr_min(gr_max(spare, 1), job->count)};
    gr_grid grid = lay_out_narrowing(queue, &job->slices, log2_width, &launch.narrowing);
    grid.blocks = groups * launch.quantile_blocks;
    return gr_launch_reader(selection, GR_READ_narrow_slices, grid, &launch, err);
}

/* --- Searches --- */

/* How many blocks share each group of slices. */
static int64_t splits_of(const gr_queue *queue, const gr_slices *slices, int log2_width)
{
    const int64_t blocks =
        gr_gpu_limits_of(queue->device)->multiprocessors * gr_tuning.search_blocks;
    const int64_t most = gr_ceil_div(n_tiles(slices, log2_width), GR_BLOCK_THREADS / GR_WARP);
    const int64_t wanted = gr_min(blocks / gr_slice_groups(slices, log2_width), most);
    return gr_max(wanted, gr_ceil_div(slices->length, BLOCK_ELEMENTS));
}

/* The longest digits for which one block can count all of a slice's targets, or 0 if each target
 * is to have blocks of its own. */
static int joint_digit_bits(const gr_slices *slices, int64_t n_targets)
{
    if (n_targets < 2 * gr_tuning.joint_quantiles || n_targets > 2 * GR_MAX_QUANTILES ||
        gr_log2_width_to_stream(slices) > 0)
        return 0;
    int bits = GR_MAX_DIGIT_BITS;
    while (n_targets << bits > 1 << GR_LOG2_BLOCK_COUNTS) bits--;
    return bits;
}

/* `launch` has its tally and its candidates. */
static int launch_tally(gr_selection *selection, gr_digit_tally_launch *launch, gr_error *err)
{
    const gr_digit_tally *tally = &launch->tally;
    const int log2_width = (int)gr_min(gr_log2_width_to_stream(&tally->slices),
                                       GR_LOG2_BLOCK_COUNTS - tally->digit_bits);
    launch->order = gr_key_order_of(tally->slices.dtype);
    launch->log2_width = launch->candidates ? 0 : log2_width;
    launch->splits = splits_of(selection->queue, &tally->slices, launch->log2_width);
    gr_grid grid = {gr_slice_groups(&tally->slices, launch->log2_width) * launch->splits,
                    GR_BLOCK_THREADS, gr_block_counts_bytes(launch->log2_width, tally->digit_bits)};
    if (tally->digit_bits <= joint_digit_bits(&tally->slices, tally->n_targets)) {
        grid.shared_bytes *= (int)tally->n_targets;
        return gr_launch_reader(selection, GR_READ_tally_jointly, grid, launch, err);
    }
    grid.blocks *= tally->n_targets;
    return gr_launch_reader(selection, GR_READ_tally_digits, grid, launch, err);
}

int gr_gpu_tally_digits(const gr_queue *queue, const gr_digit_tally *tally, gr_error *err)
{
    gr_digit_tally_launch launch = {.tally = *tally};
    return launch_tally(&(gr_selection){.queue = queue, .slices = &tally->slices}, &launch, err);
}

/* As many as the widest range could need. Those after a target has settled read nothing. */
static int run_passes(gr_selection *selection, gr_search_launch *search, int64_t candidates,
                      gr_error *err)
{
    static gr_kernel narrow = {.module = "quantiles", .name = "narrow_targets"};
    const gr_slices *slices = &search->job.slices;
    gr_digit_tally_launch tally = {
        .tally = {*slices, 2 * search->job.count, search->digit_bits, search->targets,
                  search->counts},
        .candidates = candidates,
        .capacity = search->capacity,
    };
    const gr_grid grid = {slices->count, GR_BLOCK_THREADS, 0};
    const int joint_bits = joint_digit_bits(slices, tally.tally.n_targets);
    for (int bits = 8 * gr_itemsize(slices->dtype); bits > 0;) {
        bits -= tally.tally.digit_bits = search->digit_bits;
        search->is_last = bits <= 0;
        if (launch_tally(selection, &tally, err) < 0 ||
            gr_launch_between(selection, &narrow, grid, search, err) < 0)
            return -1;
        if (joint_bits) search->digit_bits = joint_bits; /* In the first pass, all had one range. */
    }
    return 0;
}

/* Makes the state of a search for `search->job.count` quantiles, as zeros. */
static int start_search(const gr_queue *queue, gr_search_launch *search, gr_buffer *state,
                        gr_error *err)
{
    const int64_t n_targets = search->job.slices.count * 2 * search->job.count;
    const int64_t targets_bytes = n_targets * (int64_t)sizeof(gr_target);
    const int64_t bytes =
        targets_bytes + n_targets * (int64_t)(sizeof(uint64_t) << search->digit_bits);
    if (gr_buffer_acquire(queue, bytes, state, err) < 0) return -1;
    search->targets = gr_device_pointer(state->address);
    search->counts = gr_device_pointer(state->address + targets_bytes);
    return gr_zero(queue, state->address, bytes, err);
}

static int by_search(gr_selection *selection, const gr_quantiles *job, int log2_width,
                     gr_error *err)
{
    const gr_queue *queue = selection->queue;
    const int digit_bits = most_digit_bits(log2_width);
    const int64_t each_bytes = job->slices.count * (int64_t)(2 * sizeof(uint64_t) << digit_bits);
    const int most = (int)gr_max(SEARCH_BYTES / each_bytes, 1);
    int status = 0;
    for (int first = 0; status == 0 && first < job->count; first += most) {
        gr_buffer state = {0};
        gr_search_launch search = {.digit_bits = digit_bits};
        gr_some_quantiles(job, job->q, first, (int)gr_min(most, job->count - first), &search.job);
        status = start_search(queue, &search, &state, err);
        if (status == 0) status = run_passes(selection, &search, 0, err);
        gr_buffer_release(queue, &state);
    }
    return status;
}

/* --- Brackets --- */

/* Sizes the samples and the room for candidates. */
static gr_bracket_launch lay_out_brackets(const gr_queue *queue, const gr_slices *slices)
{
    /* Each draw fetches a sector, and together they should be a small part of the slice. */
    const int64_t size =
        gr_min(gr_tuning.sample_size, gr_ceil_div(slices->length, 4 * SECTOR_BYTES));
    const double sigmas = (double)gr_tuning.bracket_sigmas;
    /* The share of a slice that a bracket of its median should hold. The room has a margin. */
    const double widest = sigmas * (sqrt((double)size) + 4) / (double)size;
    return (gr_bracket_launch){
        .slices = *slices,
        .order = gr_key_order_of(slices->dtype),
        .sample_size = size,
        .sigmas = sigmas,
        .capacity = (int64_t)(1.15 * widest * (double)slices->length) + 1,
        .splits = splits_of(queue, slices, 0),
    };
}

static int64_t bracket_scratch_bytes(const gr_bracket_launch *launch)
{
    const int64_t keys = launch->sample_size + launch->capacity;
    return launch->slices.count *
           ((int64_t)sizeof(gr_bracket) + keys * gr_key_bytes(&launch->slices));
}

static int draw_samples(gr_selection *selection, gr_bracket_launch *launch, gr_buffer *scratch,
                        gr_error *err)
{
    const int64_t count = launch->slices.count, n_samples = count * launch->sample_size;
    if (gr_buffer_acquire(selection->queue, bracket_scratch_bytes(launch), scratch, err) < 0)
        return -1;
    launch->brackets = gr_device_pointer(scratch->address);
    launch->samples = scratch->address + count * (int64_t)sizeof(gr_bracket);
    launch->candidates = launch->samples + n_samples * gr_key_bytes(&launch->slices);
    const gr_grid grid = {gr_ceil_div(n_samples, GR_BLOCK_THREADS), GR_BLOCK_THREADS, 0};
    return gr_launch_reader(selection, GR_READ_draw_samples, grid, launch, err);
}

static int place_by_brackets(gr_selection *selection, gr_bracket_launch *launch,
                             const gr_search_launch *search, gr_error *err)
{
    static gr_kernel draw[] = GR_KEY_KERNELS("quantiles", "draw_brackets");
    static gr_kernel place = {.module = "quantiles", .name = "place_targets"};
    const int64_t count = launch->slices.count;
    const bool is_wide = gr_has_wide_keys(&launch->slices);
    const gr_slices samples = {.length = launch->sample_size, .dtype = launch->slices.dtype};
    gr_grid drawing = lay_out_narrowing(selection->queue, &samples, 0, &launch->narrowing);
    drawing.blocks = 2 * count;
    drawing.threads = GR_NARROWING_THREADS;
    const gr_grid filling = {count * launch->splits, GR_BLOCK_THREADS,
                             2 * GR_TILE_BYTES * GR_BLOCK_THREADS};
    const gr_grid placing = {gr_ceil_div(2 * count, GR_BLOCK_THREADS), GR_BLOCK_THREADS, 0};
    launch->q = search->job.q[0];
    if (gr_launch_between(selection, &draw[is_wide], drawing, launch, err) < 0 ||
        gr_launch_reader(selection, GR_READ_fill_brackets, filling, launch, err) < 0)
        return -1;
    return gr_launch_between(selection, &place, placing, search, err);
}

/* One quantile at a time, since the candidates of each may be a few percent of the input. */
static int by_brackets(gr_selection *selection, const gr_quantiles *job, gr_bracket_launch brackets,
                       gr_error *err)
{
    const gr_queue *queue = selection->queue;
    gr_buffer scratch = {0}, state = {0};
    gr_search_launch search = {.digit_bits = GR_MAX_DIGIT_BITS};
    gr_some_quantiles(job, job->q, 0, 1, &search.job);
    int status = draw_samples(selection, &brackets, &scratch, err);
    if (status == 0) status = start_search(queue, &search, &state, err);
    search.brackets = brackets.brackets;
    search.capacity = brackets.capacity;
    for (int j = 0; status == 0 && j < job->count; j++) {
        gr_some_quantiles(job, job->q, j, 1, &search.job);
        status = place_by_brackets(selection, &brackets, &search, err);
        if (status == 0) status = run_passes(selection, &search, brackets.candidates, err);
    }
    gr_buffer_release(queue, &state);
    gr_buffer_release(queue, &scratch);
    return status;
}

static int find_quantiles(gr_selection *selection, const gr_quantiles *job, gr_error *err)
{
    const gr_slices *slices = &job->slices;
    const int key_bytes = gr_key_bytes(slices), log2_width = gr_log2_width_to_stream(slices);
    const int64_t sorted_bytes = gr_tuning.sorted_bytes / (job->count > 1 ? 1 : 2);
    if (slices->length <= sorted_bytes / key_bytes) return by_sorting(selection, job, err);
    /* Elements narrower than their keys need only one or two passes anyway, and many quantiles
     * share theirs. */
    if (slices->length >= gr_tuning.bracketed_length && log2_width == 0 &&
        gr_itemsize(slices->dtype) == key_bytes &&
        job->count < gr_tuning.joint_quantiles * key_bytes / 4) {
        const gr_bracket_launch brackets = lay_out_brackets(selection->queue, slices);
        if (gr_selection_may_take(selection, bracket_scratch_bytes(&brackets)))
            return by_brackets(selection, job, brackets, err);
    }
    const bool fills_device =
        gr_slice_groups(slices, log2_width) >=
        gr_gpu_limits_of(selection->queue->device)->multiprocessors * gr_tuning.narrowing_blocks;
    if (slices->length <= (fills_device ? BLOCK_ELEMENTS : gr_tuning.unsplit_keys >> log2_width))
        return by_narrowing(selection, job, log2_width, err);
    return by_search(selection, job, log2_width, err);
}

int gr_gpu_quantiles(const gr_queue *queue, const gr_quantiles *job, const gr_plan *map,
                     gr_error *err)
{
    gr_selection selection = {.queue = queue, .slices = &job->slices, .map = map};
    return gr_selection_status(&selection, find_quantiles(&selection, job, err));
}
