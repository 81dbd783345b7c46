/* Chooses the tile, which operand gives its rows, and the splits, by a rough count of clocks. */
#include "gpu/patterns/tiled.h"

#include "gpu/patterns/blocks.h"
#include "gpu/tuning.h"

enum {
    MOST_WAVES = 8,
    MOST_SPLIT_BYTES = 64 << 20,
    /* Past this, the errors that compensation itself makes would start to count. */
    MOST_SHARE = 1 << 24,
    /* A block that stores takes several tiles only to make up this many steps. */
    STORING_STEPS = 32,
};

static gr_shares share_out(int64_t units, int64_t count)
{
    return (gr_shares){(uint32_t)count, (uint32_t)(units % count), units / count};
}

static int64_t largest_share(gr_shares shares) { return shares.least + (shares.n_larger > 0); }

static int lines_of(const gr_tiled *job, const gr_matrices *from)
{
    const int itemsize = gr_itemsize(job->dtype);
    if (from->n_rows == 1 || gr_abs(from->row_stride) >= gr_abs(from->inner_stride))
        return GR_LINES_OF_TERMS;
    int64_t offsets = from->address | from->inner_stride | from->n_rows * itemsize;
    for (int d = 0; d < job->n_batch_axes; d++) offsets |= from->batch_strides[d];
    const bool has_packs = from->row_stride == itemsize && offsets % GR_PACK_BYTES == 0;
    return has_packs ? GR_LINES_OF_PACKS : GR_LINES_OF_ROWS;
}

typedef struct {
    const gr_gpu_limits *limits;
    gr_tiled_geometry geometry; /* All but its shares and blocks. */
    int64_t strips;             /* The tiles of rows in all the batches. */
    int64_t column_tiles, steps, resident;
} candidate;

/* Returns false if the tile does not fit. */
static bool begin(candidate *c, const gr_tiled *job, bool is_large, bool is_swapped)
{
    const int itemsize = gr_itemsize(job->dtype), rows = gr_tiled_rows(is_large);
    const int heap_entries = job->keeps == GR_KEEP_BEST ? job->k : 0;
    const gr_grid grid = {0, rows, gr_tiled_shared_bytes(is_large, itemsize, heap_entries)};
    if (grid.shared_bytes > c->limits->shared_bytes_per_block) return false;

    gr_tiled_launch launch = {.job = *job, .row_step = job->y.n_rows, .column_step = 1};
    if (is_swapped) {
        launch = (gr_tiled_launch){.job = *job, .row_step = 1, .column_step = job->y.n_rows};
        launch.job.x = job->y;
        launch.job.y = job->x;
    }
    launch.x_lines = lines_of(job, &launch.job.x);
    launch.y_lines = lines_of(job, &launch.job.y);
    launch.chunk_mask = (int)gr_tuning.chunk_mask;
    const int64_t row_tiles = gr_ceil_div(launch.job.x.n_rows, rows);
    launch.row_tiles = (uint32_t)row_tiles;
    c->geometry = (gr_tiled_geometry){launch, is_large, grid};
    c->strips = job->n_batches * row_tiles;
    c->column_tiles = gr_ceil_div(launch.job.y.n_rows, gr_tiled_columns(is_large, itemsize));
    c->steps = gr_ceil_div(job->length, GR_TILED_STEP);
    c->resident = gr_resident_blocks(c->limits, grid, GR_TILED_SM_THREADS(is_large));
    return true;
}

/* The splits that fill the device this many times, as far as the job allows. */
static int64_t splits_for(const candidate *c, int64_t waves, bool may_split_terms)
{
    const gr_tiled *job = &c->geometry.launch.job;
    const int itemsize = gr_itemsize(job->dtype);
    const int64_t n_rows = job->n_batches * job->x.n_rows, slots = waves * c->resident;
    if (job->keeps == GR_KEEP_ALL) {
        const int64_t fitting = MOST_SPLIT_BYTES / itemsize / n_rows / job->y.n_rows;
        const int64_t wanted = gr_min(slots / c->strips / c->column_tiles, fitting);
        const int64_t splits = may_split_terms ? gr_min(wanted, c->steps) : 1;
        return gr_max(splits, gr_ceil_div(job->length, MOST_SHARE));
    }
    /* Even the split with the ragged tile has k columns. */
    const int width = gr_tiled_columns(c->geometry.is_large, itemsize);
    const int64_t most = c->column_tiles / gr_ceil_div(job->k + width - 1, width);
    const int64_t fitting = MOST_SPLIT_BYTES / (itemsize + 8) / n_rows / job->k;
    const int64_t splits = gr_min(slots / c->strips, gr_min(most, fitting));
    return gr_max(splits, gr_ceil_div(job->y.n_rows, 1 << 30));
}

static gr_tiled_geometry with_splits(const candidate *c, int64_t splits)
{
    gr_tiled_geometry geometry = c->geometry;
    gr_tiled_launch *launch = &geometry.launch;
    const bool stores = launch->job.keeps == GR_KEEP_ALL;
    const int64_t wanted = gr_max(c->column_tiles / gr_ceil_div(STORING_STEPS, c->steps),
                                  gr_ceil_div(MOST_WAVES * c->resident, c->strips));
    launch->job.splits = splits;
    launch->columns = share_out(c->column_tiles, stores ? gr_min(wanted, c->column_tiles) : splits);
    launch->steps = share_out(c->steps, stores ? splits : 1);
    geometry.grid.blocks = c->strips * launch->columns.count * launch->steps.count;
    return geometry;
}

/* An SM issues for four warps at once, and a warp alone has its own chain of waits. */
static double clocks_of(const candidate *c, const gr_tiled_geometry *geometry)
{
    const gr_tiled_launch *launch = &geometry->launch;
    const gr_tiled *job = &launch->job;
    const int itemsize = gr_itemsize(job->dtype);
    const double sums = gr_tiled_columns(geometry->is_large, itemsize) * itemsize / 4.0;
    const double step = sums * (GR_TILED_STEP * (1 + job->is_distance) + 5) + 200;
    /* A block starts with a wait, and a heap takes nearly all that it is offered at first. */
    const double first_steps = 1 + (job->keeps == GR_KEEP_BEST ? 2000.0 * job->k / step : 0);
    const double steps =
        (double)largest_share(launch->columns) * (double)largest_share(launch->steps) + first_steps;

    const int64_t blocks = geometry->grid.blocks, warps = geometry->grid.threads / GR_WARP;
    const double issuing = (double)(gr_ceil_div(blocks, c->limits->multiprocessors) * warps) / 4;
    const double waiting = (double)gr_ceil_div(blocks, c->resident) * fmax(1.3 * step, 1200);
    const double merging = job->splits > 1 ? (double)gr_tuning.merging_clocks : 0;
    return steps * fmax(issuing * step, waiting) + merging;
}

bool gr_lay_out_tiled(int device, const gr_tiled *job, bool may_split_terms,
                      gr_tiled_geometry *geometry)
{
    const bool stores = job->keeps == GR_KEEP_ALL, is_long = job->length > gr_tuning.unsplit_terms;
    if (is_long && !stores) return false;
    candidate c = {.limits = gr_gpu_limits_of(device)};
    double least = INFINITY;
    for (int choice = 0; choice < (stores ? 4 : 2); choice++) {
        const bool is_large = choice % 2, is_swapped = choice / 2;
        if (!begin(&c, job, is_large, is_swapped)) continue;
        for (int64_t waves = 0, last = 0; waves <= MOST_WAVES; waves++) {
            const int64_t splits = splits_for(&c, waves, may_split_terms && is_long);
            if (splits == last) continue;
            last = splits;
            const gr_tiled_geometry tried = with_splits(&c, splits);
            /* The longer operand is read once if it gives the rows, which settles a near tie. */
            const bool is_wide = tried.launch.job.x.n_rows < tried.launch.job.y.n_rows;
            const double clocks = clocks_of(&c, &tried) * (is_wide ? 1.1 : 1) +
                                  (gr_tuning.large_tiles == !is_large ? 1e15 : 0);
            if (clocks >= least) continue;
            least = clocks;
            *geometry = tried;
        }
    }
    return least < INFINITY;
}

#define GR_TILED_KERNELS(sums)                                                                     \
    {{{.module = "tiled", .name = "small_" sums "_4"},                                             \
      {.module = "tiled", .name = "large_" sums "_4"}},                                            \
     {{.module = "tiled", .name = "small_" sums "_8"},                                             \
      {.module = "tiled", .name = "large_" sums "_8"}}}

int gr_launch_tiled(const gr_queue *queue, const gr_tiled_geometry *geometry, gr_error *err)
{
    static gr_kernel kernels[2][2][2] = {GR_TILED_KERNELS("dots"), GR_TILED_KERNELS("distances")};
    const gr_tiled *job = &geometry->launch.job;
    gr_kernel *kernel = &kernels[job->is_distance][job->dtype == GR_F64][geometry->is_large];
    return gr_kernel_launch(queue, kernel, geometry->grid, &geometry->launch, err);
}
