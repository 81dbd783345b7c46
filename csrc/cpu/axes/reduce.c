/* Reductions along axes. A task folds a strip of outputs block by block; where several tasks share
 * a strip, their states are merged afterwards in a fixed order. */
#include <stdlib.h>

#include "cpu/axes/pattern.h"
#include "cpu/axes/results.h"
#include "cpu/backend.h"
#include "cpu/fold.h"
#include "cpu/map/machine.h"
#include "cpu/passes.h"
#include "cpu/pool.h"
#include "cpu/tuning.h"

typedef struct {
    const gr_plan *plan;
    const gr_cpu_geometry *geometry;
    /* Whether an element's index differs from its position in the walk along the reduced axes. */
    bool lists_indices;
    uint64_t counts_in_sums; /* One bit for each count that the sum before it makes too. */
    bool is_bare, needs_no_states;
    bool transposes; /* Whether, with no states, the results lie another way than the input. */
    int64_t strips_per_task;
    /* A thread's scratch is its machine, its states, a block's indices, and held results. */
    int64_t capacity, machine_bytes, state_pitch, results_offset;
    uint64_t *partials;                 /* For each split, the states of all the outputs. */
    _Atomic int64_t *last_useful_split; /* Lowered once a search for a single output succeeds. */
} reduction;

/* One thread's work on one strip. */
typedef struct {
    const reduction *job;
    gr_cpu_machine machine;
    gr_cpu_states states;
    gr_cpu_block block;
    int64_t first_cell; /* Of the block, among the states. */
    int64_t position;   /* Of its first elements, along the reduced axes. */
    gr_cpu_values indices;
    void *results[2]; /* If the strip is one block that is folded straight into them. */
} strip;

/* Strips follow each other in the input, or else in results that have to be transposed. */
static gr_cpu_range outputs_of(const reduction *job, int64_t i)
{
    const gr_cpu_geometry *g = job->geometry;
    const int64_t n_periods = g->n_strips / g->strips_per_period;
    const int64_t period = job->transposes ? i % n_periods : i / g->strips_per_period;
    const int64_t within =
        (job->transposes ? i / n_periods : i % g->strips_per_period) * g->strip_width;
    return gr_cpu_kept(job->plan, period * g->kept_period + within,
                       gr_min(g->strip_width, g->kept_period - within));
}

static gr_cpu_states partials_of(const reduction *job, int64_t split, int64_t first_output)
{
    const int64_t pitch = job->plan->n_kept_elements;
    const int64_t words = job->plan->program->state_words * pitch;
    return (gr_cpu_states){job->partials + split * words + first_output, pitch};
}

/* The rows of flat values from `row` on, taken `copies` to a row. */
static gr_cpu_values side_by_side(gr_cpu_values flat, int64_t row, int64_t copies)
{
    if (!flat.data) return flat;
    return (gr_cpu_values){flat.data + row * flat.pitch_bytes, flat.pitch_bytes * copies};
}

static void fold_narrow(gr_fold fold, const gr_cpu_tile *block, int64_t copies,
                        gr_cpu_states states)
{
    /* The whole groups of rows, then those left over. */
    for (int64_t row = 0; row < block->n_rows;) {
        const int64_t across = gr_min(copies, block->n_rows - row);
        const gr_cpu_tile tile = {
            .values = side_by_side(block->values, row, copies),
            .mask = side_by_side(block->mask, row, copies),
            .indices = side_by_side(block->indices, row, copies),
            .n_rows = (block->n_rows - row) / across,
            .n_columns = across * block->n_columns,
            .is_far = block->is_far,
            .first_index = block->first_index + row,
            .index_step = copies,
            .also_counts = block->also_counts,
            .counts_nonzero = block->counts_nonzero,
        };
        gr_cpu_fold_tile(fold, &tile, states);
        row += tile.n_rows * across;
    }
}

static void fold_block(void *context, int fold, gr_cpu_values values, gr_cpu_values mask)
{
    const strip *s = context;
    if ((s->job->counts_in_sums >> fold) & 1) return;
    const gr_program *program = s->job->plan->program;
    const gr_cpu_geometry *geometry = s->job->geometry;
    const bool along_rows = geometry->pattern == GR_CPU_ROWS;
    const gr_cpu_tile tile = {
        .values = values,
        .mask = mask,
        .n_rows = s->block.rows.count,
        .n_columns = s->block.columns.count,
        .along_rows = along_rows,
        .is_far = s->machine.is_far,
        .indices = s->indices,
        .first_index = s->position,
        .index_step = 1,
        .also_counts = (s->job->counts_in_sums >> (fold + 1)) & 1,
        .counts_nonzero = program->folds[fold].dtype == GR_BOOL,
        .factors = s->machine.factors,
        .results = s->results[0],
        .has_any = s->results[1],
        .result = program->results,
    };
    const gr_cpu_states states =
        gr_cpu_states_of(program, fold, gr_cpu_states_from(s->states, s->first_cell));
    gr_fold reading = program->folds[fold];
    if (geometry->reads_integers) reading.dtype = program->operands[0].dtype;
    if (geometry->pattern == GR_CPU_NARROW)
        fold_narrow(reading, &tile, geometry->copies, states);
    else
        gr_cpu_fold_tile(reading, &tile, states);
}

/* A tile gives the same indices to all of an output's copies, of which copy c lies c elements or c
 * rows further on. */
static void correct_indices(const strip *s, int64_t width)
{
    const gr_program *program = s->job->plan->program;
    const int64_t step =
        s->job->geometry->pattern == GR_CPU_ROWS ? s->job->plan->reduced[0].extent : 1;
    for (int i = 0; i < program->n_folds; i++) {
        const int reducer = program->folds[i].reducer;
        if (!gr_reducer_has(reducer, GR_HAS_INDEX)) continue;
        const gr_cpu_states states = gr_cpu_states_of(program, i, s->states);
        /* The index is the last word of the state. */
        uint64_t *indices = states.words + (gr_state_words(reducer) - 1) * states.pitch;
        for (int64_t copy = 1; copy < s->job->geometry->copies; copy++)
            for (int64_t cell = copy * width; cell < (copy + 1) * width; cell++)
                if (indices[cell] != GR_NO_INDEX) indices[cell] += (uint64_t)(copy * step);
    }
}

static void merge_copies(const strip *s, int64_t width)
{
    if (!s->job->lists_indices) correct_indices(s, width);
    for (int64_t half = s->job->geometry->copies / 2; half > 0; half /= 2)
        gr_cpu_states_merge(s->job->plan->program, s->states,
                            gr_cpu_states_from(s->states, half * width), half * width);
}

static void list_indices(strip *s)
{
    const gr_plan *plan = s->job->plan;
    char *list = (char *)(s->states.words + plan->program->state_words * s->states.pitch);
    gr_cpu_gather(&s->block, gr_cpu_counter(plan, gr_plan_index(plan)), list);
    s->indices = (gr_cpu_values){list, s->block.columns.count * (int64_t)sizeof(int64_t)};
}

/* Whether the strip is one search among bools that has found what it sought. */
static bool is_decided(const strip *s, gr_cpu_range outputs)
{
    const gr_program *program = s->job->plan->program;
    const gr_fold fold = program->folds[0];
    if (fold.dtype != GR_BOOL || outputs.count > 1 || program->n_folds > 1) return false;
    if (s->job->lists_indices || s->job->geometry->copies > 1) return false;
    const bool ranks = fold.reducer == GR_R_extreme || fold.reducer == GR_R_arg_extreme;
    const bool searches = ranks || fold.reducer == GR_R_bit_and || fold.reducer == GR_R_bit_or;
    const bool sought = ranks ? !fold.least : fold.reducer == GR_R_bit_or;
    return searches && s->states.words[0] == gr_state_lift(fold, gr_integer(sought), 0).words[0];
}

static gr_cpu_block block_of(strip *s, gr_cpu_range kept, gr_cpu_range reduced)
{
    const gr_plan *plan = s->job->plan;
    if (s->job->geometry->pattern != GR_CPU_ROWS) return (gr_cpu_block){reduced, kept};
    if (s->job->geometry->copies == 1) return (gr_cpu_block){kept, reduced};
    /* Both sides lie along reduced axes, so the machine is told where the output's elements are. */
    const gr_cpu_block output = gr_cpu_single_row(kept);
    const int64_t length = plan->reduced[0].extent;
    s->machine.offset_bytes = gr_cpu_place_of(&output, (gr_cpu_array){0}).address;
    return (gr_cpu_block){
        {plan->reduced + 1, plan->n_reduced - 1, reduced.start / length, reduced.count / length},
        {plan->reduced, 1, 0, length}};
}

/* This and fold_strip return false if the worker has been stopped. */
static bool fold_across(strip *s, gr_cpu_range outputs, gr_cpu_range reduced)
{
    const gr_cpu_geometry *g = s->job->geometry;
    for (s->first_cell = 0; s->first_cell < outputs.count; s->first_cell += g->width) {
        const gr_cpu_range kept = gr_cpu_kept(s->job->plan, outputs.start + s->first_cell,
                                              gr_min(g->width, outputs.count - s->first_cell));
        s->block = block_of(s, kept, reduced);
        s->position = reduced.start;
        if (s->job->lists_indices) list_indices(s);
        if (!gr_cpu_evaluate(&s->machine, &s->block, fold_block, s)) return false;
    }
    return true;
}

static bool fold_strip(strip *s, gr_cpu_range outputs, int64_t split)
{
    const gr_plan *plan = s->job->plan;
    const gr_cpu_geometry *g = s->job->geometry;
    gr_cpu_states_reset(plan->program, s->states, outputs.count * g->copies);
    int64_t position = split * g->split_length;
    const int64_t end = gr_min(position + g->split_length, plan->n_reduced_elements);
    while (position < end && split <= *s->job->last_useful_split) {
        const int64_t left =
            gr_min(end - position, g->reduced_period - position % g->reduced_period);
        const gr_cpu_range reduced = gr_cpu_reduced(plan, position, gr_min(g->depth, left));
        if (!fold_across(s, outputs, reduced)) return false;
        position += reduced.count;
        if (!is_decided(s, outputs)) continue;
        if (plan->n_kept_elements == 1) *s->job->last_useful_split = split;
        break;
    }
    if (g->copies > 1) merge_copies(s, outputs.count);
    return true;
}

static void keep_partials(const strip *s, gr_cpu_range outputs, int64_t split)
{
    const gr_cpu_states to = partials_of(s->job, split, outputs.start);
    for (int w = 0; w < s->job->plan->program->state_words; w++)
        memcpy(to.words + w * to.pitch, s->states.words + w * s->states.pitch,
               (size_t)outputs.count * sizeof(uint64_t));
}

static int64_t count_batches(const reduction *job)
{
    return gr_ceil_div(job->geometry->n_strips, job->strips_per_task);
}

/* Whether the program is a load and then a fold that has no need of clean bools. */
static bool only_folds(const gr_program *program)
{
    return program->n_instructions == 2 && gr_cpu_takes_any_byte(program->folds[0].reducer);
}

/* Whether the program's one fold is a sum of what its last step multiplies: a dot product. */
static bool only_sums_product(const gr_program *program)
{
    const gr_instruction step = program->code[program->n_instructions - 2];
    const gr_fold fold = program->folds[0];
    return step.opcode == GR_APPLY && step.a == GR_FN_multiply &&
           gr_dtype_in(step.dtype, GR_REALS) && program->n_folds == 1 && !program->has_mask &&
           !fold.skips_nan && (fold.reducer == GR_R_sum || fold.reducer == GR_R_long_sum);
}

/* Prefetching makes these a fifth faster, and any others up to a sixth slower. */
static bool gains_by_prefetching(const reduction *job)
{
    const gr_plan *plan = job->plan;
    if (gr_cpu_is_cached(plan) || gr_cpu_has_large_tiles(plan, job->geometry)) return false;
    if (job->geometry->strip_width > job->geometry->width) return true;
    return gr_cpu_count_streams(plan) > 1 && !gr_cpu_only_streams(plan);
}

/* One bit for each count of what is not NaN that follows the sum of those values, as in nanmean. */
static uint64_t find_counts_in_sums(const gr_program *program)
{
    uint64_t counts_in_sums = 0;
    if (program->has_mask) return 0;
    for (int i = 1; i < program->n_instructions; i++) {
        const gr_instruction first = program->code[i - 1], second = program->code[i];
        if (first.opcode != GR_FOLD || second.opcode != GR_FOLD || second.a != first.a + 1)
            continue;
        const gr_fold sum = program->folds[first.a], count = program->folds[second.a];
        if ((sum.reducer == GR_R_sum || sum.reducer == GR_R_long_sum) && sum.skips_nan &&
            count.reducer == GR_R_count && count.skips_nan)
            counts_in_sums |= UINT64_C(1) << second.a;
    }
    return counts_in_sums;
}

/* Whether each strip is one block, whose fold can make the results by itself. */
static bool needs_no_states(const reduction *job)
{
    const gr_program *program = job->plan->program;
    const gr_result *results = program->results;
    const gr_cpu_geometry *g = job->geometry;
    const int64_t length = job->plan->n_reduced_elements;
    if (g->copies > 1 || job->plan->n_kept_elements == 1 || length == 0 || length > g->depth ||
        program->has_mask)
        return false;
    const bool is_lone = program->n_folds == 1 && program->n_results == 1;
    /* A mean that skips NaN also says which of its outputs had anything else. */
    const bool is_counted_mean =
        program->n_folds == 2 && job->counts_in_sums != 0 && program->n_results == 2 &&
        results[0].kind == GR_AS_MEAN && results[0].first == 0 && results[0].second == 1 &&
        results[1].first == 1 && results[1].dtype == GR_BOOL && !results[1].has_initial;
    return (is_lone || is_counted_mean) &&
           gr_cpu_needs_no_states(program->folds[0], results, length);
}

static void fold_to_results(strip *s, int64_t first, int64_t end, char *memory)
{
    const gr_plan *plan = s->job->plan;
    const gr_cpu_geometry *g = s->job->geometry;
    gr_cpu_results results = gr_cpu_results_start(plan, g->kept_period, g->width, memory);
    for (int64_t i = first; i < end; i++) {
        const gr_cpu_range outputs = outputs_of(s->job, i);
        gr_cpu_results_place(&results, outputs, s->results);
        if (!fold_across(s, outputs, gr_cpu_reduced(plan, 0, plan->n_reduced_elements))) return;
    }
    gr_cpu_results_flush(&results);
}

static void fold_task(void *context, int64_t task, gr_cpu_worker *worker)
{
    const reduction *job = context;
    const gr_cpu_geometry *g = job->geometry;
    strip s;
    s.job = job;
    s.states =
        (gr_cpu_states){(uint64_t *)(worker->scratch + job->machine_bytes), job->state_pitch};
    s.indices = (gr_cpu_values){0};
    s.results[0] = s.results[1] = NULL;
    gr_cpu_machine_init(&s.machine, job->plan, job->capacity, worker, worker->scratch);
    s.machine.is_flat = g->pattern == GR_CPU_NARROW;
    if (job->is_bare) s.machine.least_run = g->pattern == GR_CPU_ROWS ? 2 : GR_CPU_MIN_ROW;
    s.machine.leaves_casts = g->reads_integers;
    s.machine.leaves_product = g->pattern == GR_CPU_ROWS && only_sums_product(job->plan->program);
    s.machine.leaves_bools = only_folds(job->plan->program);
    s.machine.prefetches = gains_by_prefetching(job);

    const int64_t split = task / count_batches(job);
    const int64_t first = task % count_batches(job) * job->strips_per_task;
    const int64_t end = gr_min(first + job->strips_per_task, g->n_strips);
    if (job->needs_no_states) {
        fold_to_results(&s, first, end, worker->scratch + job->results_offset);
        return;
    }
    for (int64_t i = first; i < end; i++) {
        const gr_cpu_range outputs = outputs_of(job, i);
        /* A strip with no elements evaluates nothing, and so has not asked. */
        if (!fold_strip(&s, outputs, split) || gr_cpu_stopped(worker)) return;
        if (job->partials)
            keep_partials(&s, outputs, split);
        else
            gr_cpu_states_write(job->plan, s.states, outputs.start, outputs.count);
    }
}

static void merge_task(void *context, int64_t task, gr_cpu_worker *worker)
{
    const reduction *job = context;
    const int64_t first = task * GR_CPU_MAX_CELLS;
    const int64_t n = gr_min(GR_CPU_MAX_CELLS, job->plan->n_kept_elements - first);
    const gr_cpu_states total = partials_of(job, 0, first);
    for (int64_t split = 1; split < job->geometry->n_splits; split++)
        gr_cpu_states_merge(job->plan->program, total, partials_of(job, split, first), n);
    gr_cpu_states_write(job->plan, total, first, n);
}

/* Places the parts of a thread's scratch, and returns its size. */
static int64_t lay_out_scratch(reduction *job)
{
    const gr_program *program = job->plan->program;
    const gr_cpu_geometry *g = job->geometry;
    job->capacity = g->width * g->depth;
    /* A bare program has only its operand to hold, and its tiles may be very large. */
    const bool only_loads = job->is_bare && (g->reads_integers || gr_cpu_count_steps(program) == 0);
    job->machine_bytes =
        only_loads ? gr_cpu_spaced(job->capacity * gr_itemsize(program->operands[0].dtype))
                   : gr_cpu_machine_bytes(program, job->capacity);
    job->state_pitch = gr_round_up(g->strip_width * g->copies, GR_CPU_ALIGNMENT / sizeof(uint64_t));
    const int64_t words =
        program->state_words * job->state_pitch + (job->lists_indices ? job->capacity : 0);
    job->results_offset = job->machine_bytes + words * (int64_t)sizeof(uint64_t);
    if (!job->needs_no_states) return job->results_offset;
    return job->results_offset + gr_cpu_results_bytes(job->plan, g->kept_period, g->width);
}

static int64_t count_strips_per_task(const reduction *job)
{
    const gr_cpu_geometry *g = job->geometry;
    if (!job->transposes) return g->strips_per_task;
    const int64_t whole =
        gr_round_up(g->strips_per_task, gr_cpu_most_held(job->plan, g->kept_period));
    return gr_max(gr_min(whole, g->n_strips / GR_CPU_MIN_TASKS), g->strips_per_task);
}

static int run_pass(const gr_queue *queue, const gr_plan *plan, const gr_cpu_geometry *g,
                    const void *unused, gr_error *err)
{
    const gr_program *program = plan->program;
    reduction job = {.plan = plan, .geometry = g};
    _Atomic int64_t last_useful_split = INT64_MAX;
    job.last_useful_split = &last_useful_split;
    job.lists_indices = gr_cpu_lists_indices(plan);
    job.counts_in_sums = find_counts_in_sums(program);
    job.is_bare = gr_cpu_is_bare(plan);
    job.needs_no_states = needs_no_states(&job);
    const int64_t result_stride_bytes = plan->kept[0].stride_bytes[gr_plan_output(plan, 0)];
    job.transposes =
        job.needs_no_states && gr_abs(result_stride_bytes) > gr_cpu_result_bytes(program, 0);
    job.strips_per_task = count_strips_per_task(&job);
    const int64_t scratch_bytes = lay_out_scratch(&job);
    const int64_t n_tasks = count_batches(&job) * g->n_splits;
    if (g->n_splits == 1)
        return gr_cpu_parallel_for(queue, n_tasks, scratch_bytes, fold_task, &job, err);

    const size_t bytes = (size_t)(g->n_partials * program->state_words) * sizeof(uint64_t);
    job.partials = malloc(bytes);
    if (!job.partials)
        return gr_fail(err, GR_MEMORY_ERROR, "could not allocate %zu bytes for partial results",
                       bytes);
    int status = gr_cpu_parallel_for(queue, n_tasks, scratch_bytes, fold_task, &job, err);
    if (status == 0)
        status = gr_cpu_parallel_for(queue, gr_ceil_div(plan->n_kept_elements, GR_CPU_MAX_CELLS), 0,
                                     merge_task, &job, err);
    free(job.partials);
    return status;
}

static gr_cpu_geometry choose(const gr_plan *plan, const void *unused)
{
    return gr_cpu_choose_geometry(plan);
}

/* Whether every operand is broadcast along a reduced axis, and no fold is changed by repeats. */
static bool only_repeats(const gr_plan *plan, const gr_axis *axis)
{
    const gr_program *program = plan->program;
    if (axis->extent < 2) return false;
    for (int k = 0; k < program->n_operands; k++)
        if (axis->stride_bytes[k] != 0) return false;
    for (int i = 0; i < program->n_folds; i++) {
        const int reducer = program->folds[i].reducer;
        if (reducer != GR_R_extreme && reducer != GR_R_bit_and && reducer != GR_R_bit_or)
            return false;
    }
    return true;
}

static int reduce_without(int axis, const gr_queue *queue, const gr_plan *plan, gr_error *err)
{
    gr_plan *less = malloc(sizeof *less);
    if (!less) return gr_fail(err, GR_MEMORY_ERROR, "out of host memory");
    *less = *plan;
    less->n_reduced_elements /= less->reduced[axis].extent;
    less->reduced[axis].extent = 1;
    if (less->n_reduced > 1)
        memmove(less->reduced + axis, less->reduced + axis + 1,
                (size_t)(--less->n_reduced - axis) * sizeof(gr_axis));
    const int status = gr_cpu_reduce(queue, less, err);
    free(less);
    return status;
}

int gr_cpu_reduce(const gr_queue *queue, const gr_plan *plan, gr_error *err)
{
    static const gr_cpu_method method = {.choose = choose, .run = run_pass};
    for (int d = 0; d < plan->n_reduced && !gr_cpu_is_tiny(plan); d++)
        if (only_repeats(plan, &plan->reduced[d])) return reduce_without(d, queue, plan, err);
    return gr_cpu_run_passes(queue, plan, &method, NULL, err);
}
