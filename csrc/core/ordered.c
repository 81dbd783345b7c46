#include "core/ordered.h"

#include <stdlib.h>

int gr_op_check(const gr_program *op, const uint8_t *inputs, const uint8_t *dtypes, int n_fields,
                gr_error *err)
{
    bool fits =
        n_fields > 0 && n_fields <= GR_MAX_FIELDS && op->n_folds == 0 && op->n_outputs == n_fields;
    for (int f = 0; fits && f < n_fields; f++) fits = op->output_dtypes[f] == dtypes[f];
    for (int k = 0; fits && k < op->n_operands; k++)
        fits = inputs[k] < 2 * n_fields && !op->operands[k].is_counter &&
               op->operands[k].dtype == dtypes[inputs[k] % n_fields];
    return fits ? 0 : gr_fail(err, GR_VALUE_ERROR, "invalid program: the op does not fit the map");
}

int gr_ordered_check(const gr_ordered_job *job, const gr_program *map, gr_error *err)
{
    uint8_t dtypes[GR_MAX_FOLDS];
    for (int f = 0; f < map->n_folds; f++) dtypes[f] = map->folds[f].dtype;
    return gr_op_check(job->op, job->op_inputs, dtypes, map->has_fields ? map->n_folds : 0, err);
}

enum { ARRAY_ALIGNMENT = 16 };

gr_pieces gr_pieces_cut(const gr_ordered_job *job, int64_t wanted, int64_t grain)
{
    const gr_plan *plan = job->plan;
    int64_t item_bytes = 1;
    for (int k = 0; k < plan->program->n_folds; k++)
        item_bytes += gr_itemsize(plan->program->folds[k].dtype);
    const int64_t most = GR_MOST_PIECE_BYTES / item_bytes / plan->n_kept_elements;
    const int64_t count = job->segments.closes ? 1 : gr_max(gr_min(wanted, most), 1);
    const int64_t elements = gr_max(plan->n_reduced_elements, 1);
    const int64_t length = gr_round_up(gr_ceil_div(elements, count), grain);
    return (gr_pieces){.count = gr_ceil_div(elements, length), .length = length};
}

int64_t gr_pieces_place(const gr_ordered_job *job, gr_pieces *pieces, int64_t address)
{
    const gr_program *map = job->plan->program;
    const int64_t n_items =
        gr_round_up(job->plan->n_kept_elements * pieces->count, ARRAY_ALIGNMENT);
    int64_t at = address;
    for (int k = 0; k < map->n_folds; k++) {
        pieces->items.fields[k] = at;
        at += n_items * gr_itemsize(map->folds[k].dtype);
    }
    pieces->items.filled = at;
    pieces->closes = (int64_t *)(at + n_items);
    return at + n_items + pieces->count * (int64_t)sizeof *pieces->closes - address;
}

/* Operand 0 is the mask, and the others are folded as they are. */
static int make_reader(const gr_program *map, gr_program *p, gr_error *err)
{
    p->n_folds = map->n_folds;
    p->n_operands = map->n_folds + 1;
    memcpy(p->folds, map->folds, sizeof p->folds);
    for (int k = 0; k < p->n_operands; k++) {
        const uint8_t dtype = k ? map->folds[k - 1].dtype : GR_BOOL;
        p->operands[k] = (gr_operand){.dtype = dtype};
        p->code[p->n_instructions++] = (gr_instruction){GR_LOAD, dtype, (uint8_t)k, 0, 0};
        p->code[p->n_instructions++] = k ? (gr_instruction){GR_FOLD, dtype, (uint8_t)(k - 1), 0, 0}
                                         : (gr_instruction){GR_MASK, dtype, 0, 0, 0};
    }
    return gr_program_check(p, err);
}

/* The pieces of an output are its elements, and its result goes where the first job's would. */
static void plan_reader(const gr_plan *first, const gr_pieces *pieces, gr_plan *plan)
{
    const int counter = plan->program->n_operands;
    const int first_counter = gr_plan_output(first, 0);
    plan->n_arrays = counter + 2;
    plan->n_kept_elements = first->n_kept_elements;
    plan->n_reduced_elements = plan->reduced[0].extent = pieces->count;
    plan->n_kept = first->n_kept;
    plan->n_reduced = 1;
    plan->address[counter] = first->address[first_counter];
    for (int d = 0; d < plan->n_kept; d++) {
        plan->kept[d].extent = first->kept[d].extent;
        plan->kept[d].stride_bytes[counter] = first->kept[d].stride_bytes[first_counter];
    }
    for (int k = 0; k < counter; k++) {
        const int64_t item_bytes = gr_itemsize(plan->program->operands[k].dtype);
        plan->address[k] = k ? pieces->items.fields[k - 1] : pieces->items.filled;
        plan->reduced[0].stride_bytes[k] = item_bytes;
        for (int d = 0; d < plan->n_kept; d++)
            plan->kept[d].stride_bytes[k] =
                item_bytes * pieces->count * gr_axes_elements(plan->kept, d);
    }
}

int gr_pieces_join(const gr_queue *queue, const gr_ordered_job *first, const gr_pieces *pieces,
                   gr_error *err)
{
    struct {
        gr_program program;
        gr_plan plan;
    } *reader = calloc(1, sizeof *reader);
    if (!reader) return gr_fail(err, GR_MEMORY_ERROR, "out of host memory");
    int status = make_reader(first->plan->program, &reader->program, err);
    reader->plan.program = &reader->program;
    plan_reader(first->plan, pieces, &reader->plan);
    gr_ordered_job second = *first;
    second.plan = &reader->plan;
    second.segments.closes = pieces->closes;
    if (status == 0) status = queue->backend->run_ordered(queue, &second, err);
    free(reader);
    return status;
}
