#include "cpu/geometry.h"

#include "cpu/fold.h"
#include "cpu/map/machine.h"
#include "cpu/tuning.h"

_Atomic int gr_cpu_forced_pattern = GR_CPU_PATTERN_COUNT;
_Atomic bool gr_cpu_forced_small;

enum { SMALL_BLOCK = 64 };

static bool is_step(gr_instruction in)
{
    return in.opcode == GR_APPLY || in.opcode == GR_CAST || in.opcode == GR_SELECT ||
           gr_reads_table(in.opcode);
}

int gr_cpu_count_steps(const gr_program *program)
{
    int steps = 0;
    for (int i = 0; i < program->n_instructions; i++) steps += is_step(program->code[i]);
    return steps;
}

/* A count costs next to nothing, and leaving it out gives a mean the geometry of its sum. */
static bool folds_values(const gr_program *program, gr_instruction in)
{
    return in.opcode == GR_FOLD && program->folds[in.a].reducer != GR_R_count;
}

/* An estimate that goes by the length of the map, since the true number of slots must not count. */
static int expected_buffers(const gr_program *program)
{
    const int steps = gr_cpu_count_steps(program);
    const int slots = (int)gr_min(steps / GR_CPU_STEPS_PER_SLOT, GR_CPU_MOST_EXPECTED_SLOTS);
    return program->n_operands + slots + GR_CPU_OWN_BUFFERS;
}

int64_t gr_cpu_block_elements(const gr_program *program)
{
    if (gr_cpu_forced_small) return SMALL_BLOCK;
    const int n_buffers = expected_buffers(program);
    int bytes = GR_CPU_BLOCK_BYTES;
    while (bytes * n_buffers > GR_CPU_MACHINE_BYTES) bytes /= 2;
    return bytes / gr_cpu_widest_itemsize(program);
}

enum { LIGHT = 1, MEDIUM = GR_CPU_HEAVY_COST, HEAVY = GR_CPU_HEAVY_COST };
#define FUNCTION_COST(name, arity, dtypes, gives, cost) cost,
static const uint8_t function_costs[] = {GR_FUNCTIONS(FUNCTION_COST)};

bool gr_cpu_is_light(int function) { return function_costs[function] == LIGHT; }

/* A rough cost of one element, in bytes streamed. */
static int64_t element_cost(const gr_program *program)
{
    int64_t cost = 0;
    for (int i = 0; i < program->n_instructions; i++) {
        const gr_instruction in = program->code[i];
        const int64_t bytes = gr_cpu_fold_itemsize(in.dtype);
        if (in.opcode == GR_APPLY)
            cost += bytes * function_costs[in.a];
        else if (folds_values(program, in))
            cost += bytes * (program->folds[in.a].reducer == GR_R_log_sum ? HEAVY : LIGHT);
        else if (is_step(in) || in.opcode == GR_LOAD || in.opcode == GR_STORE)
            cost += bytes;
    }
    return gr_max(cost, 1);
}

static int64_t count_elements(const gr_plan *plan)
{
    return plan->n_kept_elements * plan->n_reduced_elements;
}

int64_t gr_cpu_task_elements(const gr_plan *plan)
{
    const int64_t least =
        gr_cpu_forced_small ? SMALL_BLOCK : GR_CPU_TASK_BYTES / element_cost(plan->program);
    return gr_max(least, gr_ceil_div(count_elements(plan), GR_CPU_MAX_TASKS));
}

bool gr_cpu_is_tiny(const gr_plan *plan)
{
    return count_elements(plan) <= GR_CPU_TINY_ELEMENTS && !gr_cpu_forced_small;
}

bool gr_cpu_is_cached(const gr_plan *plan)
{
    return count_elements(plan) <= GR_CPU_CACHED_BYTES / gr_cpu_widest_itemsize(plan->program);
}

int gr_cpu_count_streams(const gr_plan *plan)
{
    int count = 0;
    for (int k = 0; k < plan->program->n_operands; k++)
        count += (plan->reduced[0].stride_bytes[k] != 0 || plan->n_reduced_elements == 1) &&
                 (plan->kept[0].stride_bytes[k] != 0 || plan->n_kept_elements == 1) &&
                 plan->program->operands[k].dtype != GR_BOOL;
    return count;
}

bool gr_cpu_only_streams(const gr_plan *plan)
{
    const gr_program *program = plan->program;
    int sweeps = 2 * program->has_mask; /* It is cleaned, and then applied. */
    for (int i = 0; i < program->n_instructions; i++) {
        const gr_instruction in = program->code[i];
        const bool is_widened = in.dtype == GR_F16 || in.dtype == GR_BF16;
        if (folds_values(program, in)) sweeps += 1 + is_widened;
        if (is_step(in) || in.opcode == GR_STORE) sweeps++;
    }
    return sweeps < 2 * gr_cpu_count_streams(plan);
}

int64_t gr_cpu_stream_elements(const gr_plan *plan)
{
    const int64_t capacity = gr_cpu_block_elements(plan->program);
    if (gr_cpu_is_cached(plan)) return capacity;
    const int64_t bytes = gr_cpu_only_streams(plan)
                              ? (int64_t)GR_CPU_LIGHT_BLOCK_BYTES * gr_cpu_count_streams(plan)
                              : GR_CPU_STREAM_BLOCK_BYTES;
    return gr_min(capacity, bytes / gr_cpu_widest_itemsize(plan->program));
}

bool gr_cpu_lists_indices(const gr_plan *plan)
{
    if (!plan->program->needs_index || plan->n_reduced_elements <= 1) return false;
    int64_t step = 1;
    for (int d = 0; d < plan->n_reduced; d++) {
        if (plan->reduced[d].stride_bytes[gr_plan_index(plan)] != step) return true;
        step *= plan->reduced[d].extent;
    }
    return false;
}

/* Whether step `i` casts the operand for folds that read integers, and for nothing else. */
static bool casts_for_folds(const gr_program *program, int i)
{
    const gr_instruction *code = program->code;
    const int from = code[i].dtype, to = code[i].a;
    const unsigned readable = to == GR_F64    ? GR_CPU_READ_AS_DOUBLES
                              : to == GR_BOOL ? GR_SIGNED | GR_UNSIGNED
                                              : 0;
    if (code[i].opcode != GR_CAST || !gr_dtype_in(from, readable)) return false;
    while (++i < program->n_instructions && code[i].opcode == GR_FOLD) {
        const gr_fold fold = program->folds[code[i].a];
        const bool reads = fold.reducer == GR_R_long_sum
                               ? gr_itemsize(from) >= 4
                               : fold.reducer == GR_R_moments || fold.reducer == GR_R_int_sum;
        if (fold.skips_nan || !reads) return false;
    }
    return i == program->n_instructions || code[i].opcode == GR_GET || code[i].opcode == GR_LOAD;
}

bool gr_cpu_is_bare(const gr_plan *plan)
{
    const gr_program *program = plan->program;
    for (int i = 0; i < program->n_folds; i++)
        if (!gr_cpu_takes_large_tiles(program->folds[i])) return false;
    for (int i = 0; i < program->n_instructions; i++) {
        const gr_instruction in = program->code[i];
        if (in.opcode == GR_CONST || (is_step(in) && !casts_for_folds(program, i))) return false;
    }
    return program->n_operands == 1 && !program->operands[0].is_counter && !program->has_mask &&
           !gr_cpu_lists_indices(plan);
}

bool gr_cpu_has_large_tiles(const gr_plan *plan, const gr_cpu_geometry *geometry)
{
    const int64_t elements = geometry->width * geometry->depth;
    return elements * gr_cpu_widest_itemsize(plan->program) > GR_CPU_BLOCK_BYTES ||
           geometry->width > GR_CPU_MAX_CELLS;
}
