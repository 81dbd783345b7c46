/* Elementwise jobs. A block's columns lie along the innermost axis, and its rows along the rest. */
#include "cpu/backend.h"
#include "cpu/geometry.h"
#include "cpu/map/machine.h"
#include "cpu/pool.h"
#include "cpu/tuning.h"

typedef struct {
    const gr_plan *plan;
    int64_t n_rows, n_columns; /* Of the whole job. */
    int64_t height, width;     /* Of a block. */
    int64_t blocks_across, n_blocks, blocks_per_task;
} store_job;

typedef struct {
    const gr_plan *plan;
    gr_cpu_block block;
    gr_cpu_values destination;
} store_target;

static gr_cpu_array output_of(const gr_plan *plan, int output)
{
    const int k = gr_plan_output(plan, output);
    const int itemsize = gr_itemsize(plan->program->output_dtypes[output]);
    return (gr_cpu_array){k, plan->address[k], itemsize, false};
}

/* Where the block's only output lies, if its values can be made there. */
static gr_cpu_values destination_of(const gr_plan *plan, const gr_cpu_block *block)
{
    const gr_program *program = plan->program;
    if (program->n_outputs != 1 || program->code[program->n_instructions - 1].opcode != GR_STORE)
        return (gr_cpu_values){0};
    const gr_cpu_array output = output_of(plan, 0);
    return (gr_cpu_values){gr_cpu_dense_place(block, output),
                           block->columns.count * output.itemsize};
}

static void store_values(void *context, int output, gr_cpu_values values, gr_cpu_values mask)
{
    const store_target *target = context;
    /* An operand that is only copied can start at the same place, and have another pitch. */
    if (values.data != target->destination.data ||
        values.pitch_bytes != target->destination.pitch_bytes)
        gr_cpu_scatter(&target->block, output_of(target->plan, output), values);
}

static void store_task(void *context, int64_t task, gr_cpu_worker *worker)
{
    const store_job *job = context;
    const gr_plan *plan = job->plan;
    gr_cpu_machine machine;
    gr_cpu_machine_init(&machine, plan, job->height * job->width, worker, worker->scratch);
    const int64_t end = gr_min((task + 1) * job->blocks_per_task, job->n_blocks);
    for (int64_t i = task * job->blocks_per_task; i < end; i++) {
        const int64_t row = i / job->blocks_across * job->height;
        const int64_t column = i % job->blocks_across * job->width;
        store_target target = {
            .plan = plan,
            .block.rows = {plan->kept + 1, plan->n_kept - 1, row,
                           gr_min(job->height, job->n_rows - row)},
            .block.columns = {plan->kept, 1, column, gr_min(job->width, job->n_columns - column)},
        };
        machine.destination = target.destination = destination_of(plan, &target.block);
        if (!gr_cpu_evaluate(&machine, &target.block, store_values, &target)) return;
    }
}

/* Whether some array's neighbours in memory lie along the second axis. */
static bool transposes(const gr_plan *plan)
{
    for (int k = 0; k < plan->n_arrays && plan->n_kept > 1; k++) {
        const int64_t down = gr_abs(plan->kept[1].stride_bytes[k]);
        if (down != 0 && down < gr_abs(plan->kept[0].stride_bytes[k])) return true;
    }
    return false;
}

int gr_cpu_store(const gr_queue *queue, const gr_plan *plan, gr_error *err)
{
    const bool is_square = transposes(plan);
    const int64_t capacity =
        is_square ? gr_cpu_block_elements(plan->program) : gr_cpu_stream_elements(plan);
    store_job job = {.plan = plan, .n_columns = plan->kept[0].extent};
    job.n_rows = plan->n_kept_elements / job.n_columns;
    const int64_t min_height = is_square ? gr_min(job.n_rows, GR_CPU_TRANSPOSE_SIDE) : 1;
    job.width = gr_min(job.n_columns, capacity / min_height);
    job.height = gr_min(job.n_rows, capacity / job.width);
    job.blocks_across = gr_ceil_div(job.n_columns, job.width);
    job.n_blocks = job.blocks_across * gr_ceil_div(job.n_rows, job.height);
    job.blocks_per_task = gr_ceil_div(gr_cpu_task_elements(plan), job.height * job.width);
    return gr_cpu_parallel_for(queue, gr_ceil_div(job.n_blocks, job.blocks_per_task),
                               gr_cpu_machine_bytes(plan->program, job.height * job.width),
                               store_task, &job, err);
}
