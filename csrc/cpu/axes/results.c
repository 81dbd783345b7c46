#include "cpu/axes/results.h"

#include "cpu/map/machine.h"
#include "cpu/tuning.h"

static gr_cpu_array output_of(const gr_plan *plan, int r)
{
    gr_cpu_array output = gr_cpu_output(plan, r, gr_cpu_result_bytes(plan->program, r));
    output.is_far = plan->n_kept_elements * output.itemsize > GR_CPU_NEAR_BYTES;
    return output;
}

/* It goes by the first output, which is the widest. */
int64_t gr_cpu_most_held(const gr_plan *plan, int64_t period)
{
    const int64_t itemsize = gr_max(output_of(plan, 0).itemsize, 1);
    return gr_min(GR_CPU_HELD_BYTES / itemsize, plan->n_kept_elements / period);
}

static int64_t result_bytes(const gr_plan *plan, int64_t period, int64_t width)
{
    return gr_cpu_most_held(plan, period) * gr_cpu_spaced(width * output_of(plan, 0).itemsize);
}

int64_t gr_cpu_results_bytes(const gr_plan *plan, int64_t period, int64_t width)
{
    return plan->program->n_results * result_bytes(plan, period, width);
}

gr_cpu_results gr_cpu_results_start(const gr_plan *plan, int64_t period, int64_t width,
                                    char *memory)
{
    int n_inner = 1;
    while (gr_axes_elements(plan->kept, n_inner) < period) n_inner++;
    const gr_cpu_block none = {{plan->kept + n_inner, plan->n_kept - n_inner, 0, 0},
                               {plan->kept, n_inner, 0, 0}};
    return (gr_cpu_results){plan, period, memory, result_bytes(plan, period, width), none};
}

/* Rows a power of two apart would compete for the same cache sets. */
static gr_cpu_values held_values(const gr_cpu_results *results, int r)
{
    return (gr_cpu_values){
        results->memory + r * results->result_bytes,
        gr_cpu_spaced(results->held.columns.count * output_of(results->plan, r).itemsize)};
}

void gr_cpu_results_flush(gr_cpu_results *results)
{
    for (int r = 0; r < results->plan->program->n_results && results->held.rows.count > 0; r++)
        gr_cpu_scatter(&results->held, output_of(results->plan, r), held_values(results, r));
    results->held.rows.count = 0;
}

void gr_cpu_results_place(gr_cpu_results *results, gr_cpu_range outputs, void **places)
{
    const gr_plan *plan = results->plan;
    const gr_cpu_block strip = gr_cpu_single_row(outputs);
    bool are_dense = true;
    for (int r = 0; r < plan->program->n_results; r++) {
        places[r] = gr_cpu_dense_place(&strip, output_of(plan, r));
        are_dense = are_dense && places[r];
    }
    if (are_dense) return;

    gr_cpu_block *held = &results->held;
    const int64_t row = outputs.start / results->period, column = outputs.start % results->period;
    if (column != held->columns.start || row != held->rows.start + held->rows.count ||
        held->rows.count == gr_cpu_most_held(plan, results->period))
        gr_cpu_results_flush(results);
    if (held->rows.count == 0) held->rows.start = row;
    held->columns.start = column;
    held->columns.count = outputs.count;
    for (int r = 0; r < plan->program->n_results; r++) {
        const gr_cpu_values values = held_values(results, r);
        places[r] = (char *)values.data + held->rows.count * values.pitch_bytes;
    }
    held->rows.count++;
}
