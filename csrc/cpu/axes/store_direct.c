#include "cpu/axes/store_direct.h"

#include "cpu/geometry.h"
#include "cpu/pool.h"
#include "cpu/tuning.h"

enum { MOST_INSTRUCTIONS = 5 }; /* LOAD, PUT, LOAD, APPLY, STORE. */

/* Makes array `k` of the plan the loop's array `at`, and returns whether the loop can take it. */
static bool take_array(const gr_plan *plan, int k, int dtype, int at, gr_cpu_direct_store *store)
{
    const int itemsize = gr_itemsize(dtype);
    store->addresses[at] = plan->address[k];
    store->stride_bytes[at] = itemsize;
    return plan->kept[0].stride_bytes[k] == itemsize && (plan->address[k] & (itemsize - 1)) == 0;
}

/* A machine would make each bool 0 or 1 as it loaded it. */
static bool take_operand(const gr_plan *plan, gr_instruction load, int at,
                         gr_cpu_direct_store *store)
{
    if (load.opcode != GR_LOAD) return false;
    const gr_operand operand = plan->program->operands[load.a];
    return !operand.is_counter && operand.dtype != GR_BOOL &&
           take_array(plan, load.a, operand.dtype, at, store);
}

bool gr_cpu_plan_direct_store(const gr_plan *plan, gr_cpu_direct_store *store)
{
    const gr_program *program = plan->program;
    const int n = program->n_instructions;
    if (n < 3 || n > MOST_INSTRUCTIONS || plan->n_kept != 1 || plan->swapped ||
        gr_cpu_forced_small || program->code[n - 2].opcode != GR_APPLY || program->n_outputs != 1)
        return false;
    const gr_instruction *code = program->code, in = code[n - 2];
    const int arity = gr_functions[in.a].arity;
    const int running = arity == 2 && (in.flags & GR_B_FIRST), second = 1 - running;
    if (!take_operand(plan, code[n - 3], running, store) ||
        !take_array(plan, gr_plan_output(plan, 0), program->output_dtypes[0], arity, store))
        return false;
    if (arity == 2 && (in.flags & GR_B_IS_CONSTANT)) {
        store->addresses[second] = (intptr_t)&program->constants[in.b];
        store->stride_bytes[second] = 0;
    } else if (arity == 2 && !(n == MOST_INSTRUCTIONS && code[1].opcode == GR_PUT &&
                               code[1].a == in.b && take_operand(plan, code[0], second, store))) {
        return false;
    }
    store->function = gr_cpu_functions[in.a][in.dtype];
    store->n_arrays = arity + 1;
    store->length = store->task_length = plan->n_kept_elements;
    if (store->length <= GR_CPU_UNSHARED_ELEMENTS) return true;
    const int64_t n_tasks = gr_ceil_div(store->length, gr_cpu_task_elements(plan));
    store->task_length = gr_round_up(gr_ceil_div(store->length, n_tasks), GR_CPU_LINE_BYTES);
    return gr_cpu_is_cached(plan); /* A larger one's tasks would take too long to interrupt. */
}

static void store_task(void *context, int64_t task, gr_cpu_worker *worker)
{
    const gr_cpu_direct_store *store = context;
    const int64_t first = task * store->task_length;
    const intptr_t length = gr_min(store->task_length, store->length - first);
    char *arrays[3];
    for (int i = 0; i < store->n_arrays; i++)
        arrays[i] = (char *)store->addresses[i] + first * store->stride_bytes[i];
    store->function.run(arrays, &length, store->stride_bytes, store->function.data);
}

int gr_cpu_store_directly(const gr_queue *queue, gr_cpu_direct_store *store, gr_error *err)
{
    const int64_t n_tasks = gr_ceil_div(store->length, store->task_length);
    return gr_cpu_parallel_for(queue, n_tasks, 0, store_task, store, err);
}
