/* Chooses the tile, which operand gives its rows, and the splits, by a rough count of clocks. */
#include "gpu/patterns/tiled.h"

#include "gpu/patterns/blocks.h"
#include "gpu/patterns/parameter.h"
#include "gpu/tuning.h"

enum {
    LINE_BYTES = 128,
    MOST_WAVES = 8,
    MOST_SPLIT_BYTES = 64 << 20,
    /* Past this, the errors that compensation itself makes would start to count. */
    MOST_SHARE = 1 << 24,
    /* A block that stores takes several tiles only to make up this many steps. */
    STORING_STEPS = 32,
};

/* Clocks of an H100's warp: to carry a sum, copy a step's panels and wait for them, and for each
 * entry of a heap as it first fills. */
enum { CARRYING = 5, COPYING = 200, WAITING = 500, HEAPING = 2000 };

static gr_shares share_out(int64_t units, int64_t count)
{
    return (gr_shares){(uint32_t)count, (uint32_t)(units % count), units / count};
}

static int64_t largest_share(gr_shares shares) { return shares.least + (shares.n_larger > 0); }

/* The splits of the inner axis that come nearest to `wanted`. */
static int64_t inner_splits(const gr_tiled *job, int64_t wanted)
{
    const int64_t n_sums = job->n_batches * job->x.n_rows * job->y.n_rows;
    const int64_t fitting = MOST_SPLIT_BYTES / job->itemsize / n_sums;
    const int64_t most = job->may_split_terms ? gr_min(fitting, job->length / GR_TILED_STEP) : 1;
    return gr_max(gr_min(wanted, most), gr_ceil_div(job->length, MOST_SHARE));
}

static double merging_clocks(int64_t splits)
{
    return splits > 1 ? (double)gr_tuning.merging_clocks : 0;
}

/* --- Tiles --- */

static int lines_of(const gr_tiled *job, const gr_matrices *from)
{
    if (from->n_rows == 1 || gr_abs(from->row_stride) >= gr_abs(from->inner_stride))
        return GR_LINES_OF_TERMS;
    int64_t offsets = from->address | from->inner_stride | from->n_rows * job->itemsize;
    for (int d = 0; d < job->n_batch_axes; d++) offsets |= from->batch_strides[d];
    const bool has_packs = from->row_stride == job->itemsize && offsets % GR_PACK_BYTES == 0;
    return has_packs ? GR_LINES_OF_PACKS : GR_LINES_OF_ROWS;
}

typedef struct {
    const gr_gpu_limits *limits;
    gr_tiled_geometry geometry; /* All but its shares and blocks. */
    int64_t strips;             /* The tiles of rows in all the batches. */
    int64_t column_tiles, steps, resident;
} candidate;

/* Returns false if the job cannot have this tile. */
static bool begin(candidate *c, const gr_tiled *job, int tile, bool is_swapped)
{
    const int itemsize = job->itemsize, rows = gr_tiled_rows(tile);
    const int heap_entries = job->keeps == GR_KEEP_BEST ? job->k : 0;
    const gr_grid grid = {0, rows, gr_tiled_shared_bytes(tile, itemsize, heap_entries)};
    const bool is_built = tile == GR_SMALL_TILE || gr_dtype_in(job->dtype, GR_FLOATS);
    if (!is_built || grid.shared_bytes > c->limits->shared_bytes_per_block) return false;

    gr_tiled_launch launch = {.job = *job, .row_step = job->y.n_rows, .column_step = 1};
    if (is_swapped) {
        launch = (gr_tiled_launch){.job = *job, .row_step = 1, .column_step = job->y.n_rows};
        launch.job.x = job->y;
        launch.job.y = job->x;
    }
    launch.x_lines = lines_of(job, &launch.job.x);
    launch.y_lines = lines_of(job, &launch.job.y);
    const int64_t row_tiles = gr_ceil_div(launch.job.x.n_rows, rows);
    launch.row_tiles = (uint32_t)row_tiles;
    c->geometry = (gr_tiled_geometry){launch, tile, grid};
    c->strips = job->n_batches * row_tiles;
    c->column_tiles = gr_ceil_div(launch.job.y.n_rows, gr_tiled_columns(tile, itemsize));
    c->steps = gr_ceil_div(job->length, GR_TILED_STEP);
    c->resident = gr_resident_blocks(c->limits, grid, GR_TILED_SM_THREADS(tile == GR_SMALL_TILE));
    return true;
}

/* The splits that fill the device this many times, as far as the job allows. */
static int64_t splits_for(const candidate *c, int64_t waves)
{
    const gr_tiled *job = &c->geometry.launch.job;
    const int64_t wanted = waves * c->resident / c->strips;
    if (job->keeps == GR_KEEP_ALL) return inner_splits(job, wanted / c->column_tiles);
    /* Even the split with the ragged tile has k columns. */
    const int itemsize = job->itemsize;
    const int width = gr_tiled_columns(c->geometry.tile, itemsize);
    const int64_t most = c->column_tiles / gr_ceil_div(job->k + width - 1, width);
    const int64_t n_rows = job->n_batches * job->x.n_rows;
    const int64_t fitting = MOST_SPLIT_BYTES / (itemsize + (int)sizeof(int64_t)) / n_rows / job->k;
    return gr_max(gr_min(wanted, gr_min(most, fitting)), gr_ceil_div(job->y.n_rows, 1 << 30));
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
    const int itemsize = job->itemsize;
    const double sums = gr_tiled_columns(geometry->tile, itemsize) * itemsize / 4.0;
    const double step = sums * (GR_TILED_STEP * (1 + job->is_distance) + CARRYING) + COPYING;
    /* A block starts with a wait, and a heap takes nearly all that it is offered at first. */
    const double first_steps =
        1 + (job->keeps == GR_KEEP_BEST ? (double)HEAPING * job->k / step : 0);
    const double steps =
        (double)largest_share(launch->columns) * (double)largest_share(launch->steps) + first_steps;

    const int64_t blocks = geometry->grid.blocks, warps = geometry->grid.threads / GR_WARP;
    const double issuing = (double)(gr_ceil_div(blocks, c->limits->multiprocessors) * warps) / 4;
    const double waiting = (double)gr_ceil_div(blocks, c->resident) * (step + WAITING);
    /* The longer operand is read once if it gives the rows, which settles a near tie. */
    const double reading = job->x.n_rows < job->y.n_rows ? 1.1 : 1;
    return reading * steps * fmax(issuing * step, waiting) + merging_clocks(job->splits);
}

/* Returns the clocks of its best splits, or infinity if the tile cannot be had. */
static double lay_out_tiles(const gr_gpu_limits *limits, const gr_tiled *job, int tile,
                            bool is_swapped, gr_tiled_geometry *geometry)
{
    candidate c = {.limits = limits};
    double least = INFINITY;
    if (!begin(&c, job, tile, is_swapped)) return least;
    for (int64_t waves = 0, last = 0; waves <= MOST_WAVES; waves++) {
        const int64_t splits = splits_for(&c, waves);
        if (splits == last) continue;
        last = splits;
        const gr_tiled_geometry tried = with_splits(&c, splits);
        const double clocks = clocks_of(&c, &tried);
        if (clocks >= least) continue;
        least = clocks;
        *geometry = tried;
    }
    return least;
}

/* --- Single sums --- */

/* The cache lines that a warp's load touches, if it takes so many rows of an operand. */
static double lines_touched(const gr_matrices *from, int64_t n_rows)
{
    const int64_t apart = gr_min(gr_abs(from->row_stride), LINE_BYTES);
    return 1 + (double)((gr_min(n_rows, from->n_rows) - 1) * apart) / LINE_BYTES;
}

/* Returns its clocks. A warp's term takes one for each line, or else those of its instructions. */
static double lay_out_singly(const gr_gpu_limits *limits, const gr_tiled *job,
                             gr_tiled_geometry *geometry)
{
    const int64_t matrix = job->x.n_rows * job->y.n_rows, n_sums = job->n_batches * matrix;
    const int64_t resident = (int64_t)limits->multiprocessors * limits->threads_per_sm;
    gr_tiled_launch launch = {.job = *job};
    const int64_t splits = launch.job.splits = inner_splits(job, resident / n_sums);
    launch.steps = share_out(gr_ceil_div(job->length, GR_TILED_STEP), splits);
    launch.extents[0] = gr_divisor_of(job->y.n_rows);
    launch.extents[1] = gr_divisor_of(job->x.n_rows);
    for (int d = 0; d < job->n_batch_axes; d++)
        launch.extents[2 + d] = gr_divisor_of(job->batch_extents[d]);
    const gr_grid grid = {gr_ceil_div(splits * n_sums, GR_BLOCK_THREADS), GR_BLOCK_THREADS, 0};
    *geometry = (gr_tiled_geometry){launch, GR_SINGLE_SUM, grid};

    const double terms = (double)job->length / (double)splits;
    const double matrices = terms > GR_TILED_STEP ? fmax(1, GR_WARP / (double)matrix) : 1;
    const double lines = lines_touched(&job->y, GR_WARP) +
                         lines_touched(&job->x, gr_ceil_div(GR_WARP, job->y.n_rows));
    const double warps = (double)(splits * n_sums) / GR_WARP / limits->multiprocessors;
    return fmax(warps * (terms * fmax(matrices * lines, 2.5) + 25), 100 * terms) +
           merging_clocks(splits);
}

bool gr_lay_out_tiled(int device, const gr_tiled *given, gr_tiled_geometry *geometry)
{
    const gr_gpu_limits *limits = gr_gpu_limits_of(device);
    gr_tiled job = *given;
    const bool stores = job.keeps == GR_KEEP_ALL, is_long = job.length > gr_tuning.unsplit_terms;
    if (is_long && !stores) return false;
    job.may_split_terms &= is_long;
    double least = INFINITY;
    for (int tile = 0; tile < GR_SINGLE_SUM + stores; tile++) {
        const bool is_single = tile == GR_SINGLE_SUM;
        for (int swaps = 0; swaps <= (stores && !is_single); swaps++) {
            gr_tiled_geometry tried;
            double clocks = is_single ? lay_out_singly(limits, &job, &tried)
                                      : lay_out_tiles(limits, &job, tile, swaps, &tried);
            if (tile == gr_tuning.favoured_tile) clocks -= 1e15;
            if (clocks >= least) continue;
            least = clocks;
            *geometry = tried;
        }
    }
    return least < INFINITY;
}

#define GR_TILED_KERNEL(kernel)                                                                    \
    {                                                                                              \
        .module = "tiled", .name = (kernel)                                                        \
    }
#define GR_TILED_KERNELS(sums)                                                                     \
    {                                                                                              \
        GR_TILED_KERNEL("small_" sums), GR_TILED_KERNEL("large_" sums),                            \
            GR_TILED_KERNEL("single_" sums)                                                        \
    }

int gr_launch_tiled(const gr_queue *queue, const gr_tiled_geometry *geometry, gr_error *err)
{
    /* Integers have no large tiles, and are never given one. */
    static gr_kernel kernels[][2][GR_SINGLE_SUM + 1] = {
        {GR_TILED_KERNELS("dots_4"), GR_TILED_KERNELS("dots_8")},
        {GR_TILED_KERNELS("distances_4"), GR_TILED_KERNELS("distances_8")},
        {GR_TILED_KERNELS("integers_4"), GR_TILED_KERNELS("integers_8")},
    };
    const gr_tiled *job = &geometry->launch.job;
    const int sums = gr_dtype_in(job->dtype, GR_FLOATS) ? job->is_distance : 2;
    gr_kernel *kernel = &kernels[sums][job->itemsize == 8][geometry->tile];
    return gr_kernel_launch(queue, kernel, geometry->grid, &geometry->launch, err);
}
