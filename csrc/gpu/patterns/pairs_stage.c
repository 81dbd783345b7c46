/* What a block of the pairwise pattern keeps in shared memory for each row and each column. */
#include "gpu/patterns/pairs.h"

/* The rows or the columns. */
typedef struct {
    const gr_plan *plan;
    const int64_t *step_bytes;
    gr_staged *staged;
    int count;
    int spread; /* The words from one element of a vector to the next. */
    int bytes;
} side;

static bool keep_in_step(const gr_axis *axes, int count, int a, int b)
{
    for (int d = 0; d < count; d++)
        if (axes[d].stride_bytes[a] != axes[d].stride_bytes[b]) return false;
    return true;
}

/* Which element of a staged vector is the first of `wanted`, or -1 if it does not hold them all. */
static int find_within(const side *s, const gr_staged *held, const gr_staged *wanted)
{
    const gr_plan *plan = s->plan;
    const int a = held->array, b = wanted->array;
    if (held->item_bytes != wanted->item_bytes || held->is_counter != wanted->is_counter ||
        (wanted->length > 1 && s->step_bytes[a] != s->step_bytes[b]) ||
        !keep_in_step(plan->kept, plan->n_kept, a, b) ||
        !keep_in_step(plan->reduced, plan->n_reduced, a, b))
        return -1;
    for (int c = 0; c + wanted->length <= held->length; c++)
        if (plan->address[a] + c * s->step_bytes[a] == plan->address[b]) return c;
    return -1;
}

/* Returns where the elements will lie. The components that an N-body force takes from its points
 * are those that its distance has already staged. */
static int32_t stage(side *s, gr_staged wanted)
{
    const int word_bytes = gr_staged_bytes(wanted.item_bytes);
    for (const gr_staged *held = s->staged; held < s->staged + s->count; held++) {
        const int c = find_within(s, held, &wanted);
        if (c >= 0) return held->at_bytes + c * s->spread * word_bytes;
    }
    wanted.at_bytes = (int32_t)gr_round_up(s->bytes, word_bytes);
    s->bytes = wanted.at_bytes + wanted.length * s->spread * word_bytes;
    s->staged[s->count++] = wanted;
    return wanted.at_bytes;
}

static gr_staged describe(gr_operand operand, int array, int64_t length)
{
    return (gr_staged){.array = array,
                       .length = (int32_t)length,
                       .item_bytes = gr_itemsize(operand.dtype),
                       .is_counter = operand.is_counter};
}

/* An odd number of units, which puts neighbouring records or pages in different banks. */
static int32_t padded(int bytes, int unit)
{
    return (int32_t)(gr_ceil_div(bytes, unit) | 1) * unit;
}

void gr_stage_pairs(const gr_plan *plan, const gr_pairs *pairs, gr_pair_launch *launch)
{
    const gr_program *program = plan->program;
    gr_pair_layout *layout = &launch->layout;
    gr_pair_operand *operands = layout->operands;
    gr_staged of_columns[GR_MAX_STAGED];
    side rows = {plan, launch->step_bytes, layout->staged, .spread = 1};
    side columns = {plan, launch->step_bytes, of_columns, .spread = GR_PAIR_PAGE};
    for (const gr_inner *in = pairs->inners; in < pairs->inners + pairs->n_inners; in++) {
        const gr_operand operand = program->operands[in->operand];
        launch->step_bytes[in->row.array] = in->row.step_bytes;
        launch->step_bytes[in->column.array] = in->column.step_bytes;
        operands[in->operand] = (gr_pair_operand){
            .kind = (int32_t)in->loop,
            .length = (int32_t)in->length,
            .row_at_bytes = stage(&rows, describe(operand, in->row.array, in->length)),
            .column_at_bytes = stage(&columns, describe(operand, in->column.array, in->length)),
            .is_swapped = in->is_swapped,
        };
    }
    for (int k = 0; k < program->n_operands; k++) {
        if (operands[k].length > 0) continue;
        const gr_staged own = describe(program->operands[k], k, 1);
        if (pairs->column_arrays >> k & 1)
            operands[k] = (gr_pair_operand){GR_OF_COLUMN, 1, 0, stage(&columns, own), false};
        else
            operands[k] = (gr_pair_operand){GR_OF_ROW, 1, stage(&rows, own), 0, false};
    }

    int widest = 4;
    for (int a = 0; a < rows.count; a++) widest = (int)gr_max(widest, rows.staged[a].item_bytes);
    layout->record_bytes = padded(rows.bytes, widest);
    layout->page_bytes = padded(columns.bytes, GR_PACK_BYTES);
    layout->n_row_arrays = rows.count;
    layout->n_arrays = rows.count + columns.count;
    memcpy(layout->staged + rows.count, of_columns, (size_t)columns.count * sizeof *of_columns);
}
