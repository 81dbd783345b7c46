/* Elementwise jobs: a program is run over each block in turn, and its values are stored. */
#include "cpu/axes/store_direct.h"
#include "cpu/axes/store_pattern.h"
#include "cpu/backend.h"
#include "cpu/geometry.h"
#include "cpu/map/machine.h"
#include "cpu/map/narrow.h"
#include "cpu/pool.h"
#include "cpu/tuning.h"

typedef struct {
    const gr_plan *plan;
    gr_cpu_store_pattern pattern;
    /* Blocks go across the columns, then down a period of rows, then on to the next period. */
    int64_t blocks_across, blocks_down, n_blocks, blocks_per_task;
} store_job;

typedef struct {
    gr_cpu_machine machine;
    gr_cpu_block block;
} store_target;

static gr_cpu_array output_of(const gr_plan *plan, int output)
{
    return gr_cpu_output(plan, output, gr_itemsize(plan->program->output_dtypes[output]));
}

/* Whether the program's only store comes straight after a function, a cast or a lookup. */
static bool can_write_in_place(const gr_program *program)
{
    if (program->n_outputs != 1) return false;
    const gr_instruction *last = &program->code[program->n_instructions - 1];
    return last->opcode == GR_STORE &&
           (last[-1].opcode == GR_APPLY || gr_reads_table(last[-1].opcode) ||
            (last[-1].opcode == GR_CAST && last[-1].a != last[-1].dtype));
}

/* The program's only step, if that is a function whose values it stores, or else -1. */
static int find_lone_function(const gr_program *program)
{
    if (!can_write_in_place(program) || gr_cpu_count_steps(program) != 1) return -1;
    const gr_instruction in = program->code[program->n_instructions - 2];
    return in.opcode == GR_APPLY ? in.a : -1;
}

/* NumPy's loops for other functions may round in another way when they cannot use vectors. */
static bool is_same_with_any_strides(const gr_program *program, int function)
{
    return !(program->dtypes & GR_COMPLEXES) &&
           (gr_cpu_is_light(function) || function == GR_FN_divide);
}

/* Whether a gather is quick enough to be repaid by a function that can then use vectors. */
static bool gains_by_gathering(int64_t stride_bytes, int64_t itemsize)
{
    if (stride_bytes == -itemsize) return true;
    return itemsize < 8 && stride_bytes > 0 && stride_bytes <= GR_CPU_VECTOR_STEP * itemsize;
}

/* One bit for each array that a lone function should take with its gaps, and not in a buffer. */
static uint64_t find_strided(const store_job *job)
{
    const gr_plan *plan = job->plan;
    if (job->pattern.width < GR_CPU_LONG_RUN || job->pattern.transposed) return 0;
    const int64_t *strides = plan->kept[0].stride_bytes;
    const gr_cpu_array output = output_of(plan, 0);
    const bool output_has_gaps = strides[output.k] != output.itemsize;
    uint64_t strided = (uint64_t)output_has_gaps << output.k;
    for (int k = 0; k < plan->program->n_operands; k++) {
        const int itemsize = gr_itemsize(plan->program->operands[k].dtype);
        if (strides[k] != itemsize &&
            (output_has_gaps || !gains_by_gathering(strides[k], itemsize)))
            strided |= UINT64_C(1) << k;
    }
    return strided;
}

static void start_machine(const store_job *job, gr_cpu_worker *worker, gr_cpu_machine *machine)
{
    const gr_plan *plan = job->plan;
    const int64_t capacity = job->pattern.height * job->pattern.width;
    gr_cpu_machine_init(machine, plan, capacity, worker, worker->scratch);
    machine->writes_in_place = can_write_in_place(plan->program);
    machine->prefetches_rows = machine->is_far;
    const int function = find_lone_function(plan->program);
    if (function < 0) return;
    /* These loops of NumPy's take any byte but 0 as true. Its comparisons do not always. */
    machine->leaves_bools =
        function == GR_FN_bitwise_and || function == GR_FN_bitwise_or || function == GR_FN_invert;
    if (is_same_with_any_strides(plan->program, function)) machine->strided = find_strided(job);
}

static void store_values(void *context, int output, gr_cpu_values values, gr_cpu_values mask)
{
    const store_target *target = context;
    if (target->machine.has_stored) return;
    gr_cpu_array array = output_of(target->machine.plan, output);
    array.is_far = target->machine.is_far;
    gr_cpu_scatter(&target->block, array, values);
}

static gr_cpu_block block_at(const store_job *job, int64_t i)
{
    const gr_plan *plan = job->plan;
    const gr_cpu_store_pattern *p = &job->pattern;
    gr_cpu_block block = {
        .rows = {plan->kept + p->n_column_axes, plan->n_kept - p->n_column_axes, 0, p->height},
        .columns = {plan->kept, p->n_column_axes, 0, p->width},
    };
    if (i == 0) return block; /* It spares a small call the divisions. */
    const int64_t down = i / job->blocks_across, row = down % job->blocks_down * p->height;
    block.rows.start = down / job->blocks_down * p->row_period + row;
    block.rows.count = gr_min(p->height, p->row_period - row);
    block.columns.start = i % job->blocks_across * p->width;
    block.columns.count = gr_min(p->width, p->n_columns - block.columns.start);
    return block;
}

static void store_task(void *context, int64_t task, gr_cpu_worker *worker)
{
    const store_job *job = context;
    store_target target;
    start_machine(job, worker, &target.machine);
    const int64_t end = gr_min((task + 1) * job->blocks_per_task, job->n_blocks);
    for (int64_t i = task * job->blocks_per_task; i < end; i++) {
        target.block = block_at(job, i);
        if (!gr_cpu_evaluate(&target.machine, &target.block, store_values, &target)) return;
    }
}

static int run_tasks(const gr_queue *queue, store_job *job, int64_t n_tasks, gr_error *err)
{
    const int64_t capacity = job->pattern.height * job->pattern.width;
    return gr_cpu_parallel_for(queue, n_tasks, gr_cpu_machine_bytes(job->plan->program, capacity),
                               store_task, job, err);
}

/* Not inlined, so that a small job does not pay for the room that a plan takes on the stack. */
static __attribute__((noinline)) int store_blocks(const gr_queue *queue, const gr_plan *plan,
                                                  gr_error *err)
{
    gr_program narrowed;
    const bool narrows = gr_cpu_narrow_program(plan->program, &narrowed);
    gr_plan walked;
    store_job job = {.plan = &walked};
    job.pattern = gr_cpu_choose_store_pattern(plan, narrows ? &narrowed : plan->program, &walked);
    gr_cpu_direct_store direct; /* Narrowing or turning may have made it one. */
    if (gr_cpu_plan_direct_store(&walked, &direct))
        return gr_cpu_store_directly(queue, &direct, err);
    const gr_cpu_store_pattern *p = &job.pattern;
    const int64_t n_periods = plan->n_kept_elements / (p->n_columns * p->row_period);
    job.blocks_across = gr_ceil_div(p->n_columns, p->width);
    job.blocks_down = gr_ceil_div(p->row_period, p->height);
    job.n_blocks = job.blocks_across * job.blocks_down * n_periods;
    job.blocks_per_task = gr_ceil_div(gr_cpu_task_elements(&walked), p->height * p->width);
    return run_tasks(queue, &job, gr_ceil_div(job.n_blocks, job.blocks_per_task), err);
}

int gr_cpu_store(const gr_queue *queue, const gr_plan *plan, gr_error *err)
{
    gr_cpu_direct_store direct;
    if (gr_cpu_plan_direct_store(plan, &direct)) return gr_cpu_store_directly(queue, &direct, err);
    if (!gr_cpu_is_tiny(plan)) return store_blocks(queue, plan, err);
    const int64_t width = plan->kept[0].extent;
    const int64_t height = gr_axes_elements(plan->kept + 1, plan->n_kept - 1);
    store_job job = {
        .plan = plan,
        .pattern = {.n_column_axes = 1, .height = height, .width = width},
        .n_blocks = 1,
        .blocks_per_task = 1,
    };
    return run_tasks(queue, &job, 1, err);
}
