/* Encodes a program as the steps of a GPU's interpreter. */
#include "gpu/abi/bundles.h"
#include "gpu/patterns/parameter.h"

int gr_constant_words(gr_instruction in)
{
    if (gr_reads_table(in.opcode)) return sizeof(gr_table) / 8;
    const bool has_b = in.opcode == GR_APPLY || in.opcode == GR_SELECT;
    if (in.opcode != GR_CONST && !(has_b && in.flags & GR_B_IS_CONSTANT)) return 0;
    return (int)gr_ceil_div(gr_itemsize(in.dtype), 8);
}

/* Adds an instruction's constant as registers hold it. Returns its word among the constants. */
static uint32_t add_constant(gr_builder *b, const gr_code *code, const gr_program *program,
                             gr_instruction in)
{
    const gr_constant *constant = &program->constants[in.opcode == GR_CONST ? in.a : in.b];
    gr_constant held = {{0, 0}};
    if (!gr_reads_table(in.opcode)) {
        gr_element_write(&held, gr_held_dtype(in.dtype), gr_element_read(constant, in.dtype));
        constant = &held;
    }
    return (uint32_t)(gr_builder_add_bytes(b, constant, (size_t)gr_constant_words(in) * 8) -
                      code->constants_at);
}

static bool reads_slot(gr_instruction in, int slot)
{
    const bool has_b =
        in.opcode == GR_SELECT || (in.opcode == GR_APPLY && gr_functions[in.a].arity == 2);
    return ((in.opcode == GR_GET || in.opcode == GR_SELECT) && in.a == slot) ||
           (has_b && !(in.flags & GR_B_IS_CONSTANT) && in.b == slot);
}

static bool is_put_for_one_load(const gr_program *program, int i, int value_bytes)
{
    const gr_instruction *in = program->code;
    if (i + 2 >= program->n_instructions || in[i + 1].opcode != GR_LOAD) return false;
    const gr_instruction use = in[i + 2];
    if (use.opcode != GR_APPLY || use.a < GR_FN_add || use.a > GR_FN_multiply ||
        use.dtype != gr_widest_float(value_bytes) || !reads_slot(use, in[i].a))
        return false;
    for (int later = i + 3; later < program->n_instructions; later++) {
        if (reads_slot(in[later], in[i].a)) return false;
        if (in[later].opcode == GR_PUT && in[later].a == in[i].a) break;
    }
    return true;
}

int gr_slots_when_fused(const gr_program *program, int value_bytes)
{
    int count = 0;
    for (int i = 0; i < program->n_instructions; i++)
        if (program->code[i].opcode == GR_PUT && !is_put_for_one_load(program, i, value_bytes))
            count = (int)gr_max(count, program->code[i].a + 1);
    return count;
}

/* Whether a CAST leaves the registers as they are, since they hold narrow dtypes widened. */
static bool is_idle(gr_instruction in)
{
    if (in.opcode != GR_CAST || gr_held_dtype(in.a) != in.a) return false;
    const unsigned words = GR_ONLY(GR_I32) | GR_ONLY(GR_U32);
    const int from = gr_held_dtype(in.dtype);
    return from == in.a || (gr_dtype_in(from, words) && gr_dtype_in(in.a, words));
}

gr_code gr_builder_add_code(gr_builder *b, const gr_program *program, int value_bytes)
{
    gr_code code = {.constants_at = b->used};
    for (int k = 0; k < program->n_operands; k++)
        code.counters |= (uint32_t)program->operands[k].is_counter << k;
    uint32_t steps[GR_MAX_INSTRUCTIONS];
    for (int i = 0; i < program->n_instructions; i++) {
        gr_instruction in = program->code[i];
        if (in.opcode == GR_PUT)
            in.flags = is_put_for_one_load(program, i, value_bytes) ? GR_PUT_FOR_ONE_LOAD : 0;
        const uint32_t operand = gr_constant_words(in) ? add_constant(b, &code, program, in) : in.b;
        if (!is_idle(in)) steps[code.n_steps++] = gr_step_encode(in, operand);
    }
    code.steps_at = gr_builder_add_bytes(b, steps, (size_t)code.n_steps * sizeof steps[0]);
    return code;
}

/* A fold's place in a bundle, or -1 if it has none. */
static int place_in_bundle(gr_fold fold, int value_bytes)
{
    if (!gr_is_common_fold(fold.reducer, fold.dtype, value_bytes)) return -1;
    return gr_place_of(fold, gr_widest_float(value_bytes), GR_MOMENTS_PLACE);
}

void gr_builder_add_bundles(gr_builder *b, const gr_program *program, int value_bytes)
{
    gr_code *code = &b->parameter.launch.code;
    uint32_t steps[GR_MAX_INSTRUCTIONS];
    memcpy(steps, b->parameter.words + code->steps_at, (size_t)code->n_steps * sizeof *steps);
    uint64_t bundles[GR_MAX_FOLDS] = {0};
    int leader = -1; /* The fold whose step runs the latest bundle of these values. */
    int n_kept = 0;
    for (int i = 0; i < code->n_steps; i++) {
        const bool is_fold = gr_step_opcode(steps[i]) == GR_FOLD;
        const int j = gr_step_a(steps[i]);
        const int place = is_fold ? place_in_bundle(program->folds[j], value_bytes) : -1;
        const bool joins = place >= 0 && leader >= 0 &&
                           gr_bundled_offset(bundles[leader], place) < 0 &&
                           program->folds[leader].skips_nan == program->folds[j].skips_nan;
        if (!joins) steps[n_kept++] = steps[i];
        if (!is_fold) leader = -1;
        if (place < 0) continue;
        if (!joins) leader = j;
        bundles[leader] |= (uint64_t)(program->state_offsets[j] + 1) << 8 * place;
    }
    code->n_steps = n_kept;
    memcpy(b->parameter.words + code->steps_at, steps, (size_t)n_kept * sizeof *steps);
    code->bundles_at = gr_builder_add_bytes(b, bundles, (size_t)program->n_folds * sizeof *bundles);
}
