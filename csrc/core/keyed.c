#include "core/keyed.h"

int gr_plan_keyed(const gr_pass *pass, gr_plan *plan, gr_error *err)
{
    const gr_program *program = pass->program;
    if (program->n_folds == 0)
        return gr_fail(err, GR_VALUE_ERROR, "a program that stores cannot reduce");
    for (int i = 0; i < program->n_folds; i++)
        if (program->has_fields || gr_reducer_has(program->folds[i].reducer, GR_IS_EXACT))
            return gr_fail(err, GR_VALUE_ERROR, "invalid program: fold %d cannot be keyed", i);
    if (gr_plan_pass(pass, true, plan, err) < 0) return -1;
    const int axis = __builtin_ctzll(pass->reduced_axes);
    for (int k = program->n_operands; k < gr_plan_index(plan); k++)
        plan->reduced[0].stride_bytes[k] = pass->arrays[k].stride_bytes[axis];
    return 0;
}

int gr_plan_rows(const gr_pass *pass, gr_plan *plan, gr_error *err)
{
    const gr_program *program = pass->program;
    if (gr_plan_pass(pass, true, plan, err) < 0) return -1;
    /* The planner may have reversed the axis. */
    for (int k = 0; k < program->n_operands; k++) {
        plan->address[k] = pass->arrays[k].address;
        plan->kept[0].stride_bytes[k] = pass->arrays[k].stride_bytes[0];
    }
    plan->kept[0].stride_bytes[program->n_operands] = gr_itemsize(program->output_dtypes[0]);
    return 0;
}

/* Chunks are short enough to occupy a GPU, and few enough for one block to add up their counts. */
enum { WANTED_CHUNKS = 1 << 14, LONGEST_CHUNK = 32 * GR_CHUNK_GRAIN, LINE_BYTES = 128 };

int64_t gr_runs_place(gr_runs *runs, int64_t n_rows, int64_t key_bytes, int64_t address)
{
    *runs = (gr_runs){.n_rows = n_rows, .key_bytes = key_bytes};
    runs->chunk_rows =
        gr_min(gr_round_up(gr_max(n_rows / WANTED_CHUNKS, 1), 2 * GR_CHUNK_GRAIN), LONGEST_CHUNK);
    runs->n_chunks = n_rows / runs->chunk_rows + 1;
    const int64_t marks =
        address + gr_round_up((runs->n_chunks + 1) * (int64_t)sizeof(int64_t), LINE_BYTES);
    runs->stash = marks + runs->n_chunks * runs->chunk_rows / 8;
    const int64_t flags = gr_stash_of(runs, runs->n_chunks);
    /* NOLINTBEGIN(performance-no-int-to-ptr) */
    runs->before = (int64_t *)address;
    runs->marks = (uint32_t *)marks;
    runs->is_stashed = (uint8_t *)flags;
    /* NOLINTEND(performance-no-int-to-ptr) */
    return flags + runs->n_chunks - address;
}
