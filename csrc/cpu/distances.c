/* Some rows of y are transposed into a panel, which stays in the cache while it meets rows of x. */
#include "cpu/distances.h"

#include "cpu/pool.h"
#include "cpu/vector/isa.h"

typedef struct {
    char panel[GR_CPU_PANEL_TERMS][GR_CPU_PANEL_BYTES];
    double totals[GR_CPU_PANEL_ROWS * (GR_CPU_PANEL_BYTES / sizeof(float))];
} scratch;

static int64_t task_columns(const gr_cpu_distances *job)
{
    return GR_CPU_TASK_PANELS * GR_CPU_PANEL_BYTES / job->itemsize;
}

static gr_cpu_grid grid_at(gr_cpu_matrices m, int64_t batch, int64_t row, int64_t term)
{
    const char *first = m.data + batch * m.batch_bytes + row * m.row_bytes + term * m.term_bytes;
    return (gr_cpu_grid){(intptr_t)first, m.row_bytes, m.term_bytes};
}

static void store_panel(const gr_cpu_distances *job, int64_t batch, int64_t row, int64_t column,
                        gr_cpu_worker *worker)
{
    const gr_cpu_loops *isa = gr_cpu_isa;
    scratch *s = (scratch *)worker->scratch;
    const int itemsize = job->itemsize;
    const int64_t width = GR_CPU_PANEL_BYTES / itemsize;
    const int64_t n_rows = gr_min(job->x.n_rows - row, GR_CPU_PANEL_ROWS);
    const int64_t n_columns = gr_min(job->y.n_rows - column, width);
    const int64_t pitch_bytes = job->y.n_rows * itemsize;
    char *out = job->out + (batch * job->x.n_rows + row) * pitch_bytes + column * itemsize;
    gr_cpu_panel p = {.y = s->panel, .itemsize = itemsize, .sums = out, .pitch_bytes = pitch_bytes};
    p.are_final = n_columns == width && job->length <= GR_CPU_PLAIN_TERMS;
    if (n_columns < width) memset(s->panel, 0, sizeof s->panel);
    if (!p.are_final) {
        p.pitch_bytes = width * (int64_t)sizeof(double);
        p.sums = memset(s->totals, 0, (size_t)(n_rows * p.pitch_bytes));
    }
    for (int64_t term = 0; term < job->length; term += GR_CPU_PANEL_TERMS) {
        if (gr_cpu_stopped(worker)) return;
        const gr_cpu_grid y = grid_at(job->y, batch, column, term);
        p.x = grid_at(job->x, batch, row, term);
        p.n_terms = gr_min(job->length - term, GR_CPU_PANEL_TERMS);
        isa->move((gr_cpu_grid){y.address, y.column_stride_bytes, y.row_stride_bytes},
                  (gr_cpu_grid){(intptr_t)s->panel, GR_CPU_PANEL_BYTES, itemsize}, p.n_terms,
                  n_columns, itemsize, (gr_cpu_moving){0});
        isa->add_distances(&p, n_rows);
    }
    for (int64_t r = 0; r < n_rows && !p.are_final; r++) {
        const double *totals = s->totals + r * width;
        if (itemsize == sizeof(double))
            memcpy(out + r * pitch_bytes, totals, (size_t)n_columns * sizeof(double));
        else
            isa->cast(out + r * pitch_bytes, GR_F32, totals, GR_F64, n_columns);
    }
}

static void run_task(void *context, int64_t index, gr_cpu_worker *worker)
{
    const gr_cpu_distances *job = context;
    const int64_t across = gr_ceil_div(job->y.n_rows, task_columns(job));
    const int64_t down = gr_ceil_div(job->x.n_rows, GR_CPU_PANEL_ROWS);
    const int64_t first = index % across * task_columns(job);
    const int64_t end = gr_min(first + task_columns(job), job->y.n_rows);
    for (int64_t column = first; column < end; column += GR_CPU_PANEL_BYTES / job->itemsize)
        store_panel(job, index / across / down, index / across % down * GR_CPU_PANEL_ROWS, column,
                    worker);
}

int gr_cpu_store_distances(const gr_queue *queue, const gr_cpu_distances *job, gr_error *err)
{
    const int64_t n_tasks = job->n_batches * gr_ceil_div(job->x.n_rows, GR_CPU_PANEL_ROWS) *
                            gr_ceil_div(job->y.n_rows, task_columns(job));
    return gr_cpu_parallel_for(queue, n_tasks, sizeof(scratch), run_task, (void *)job, err);
}
