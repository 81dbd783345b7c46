#include "core/program.h"

#define REDUCER_NAME(name, ...) #name,
const char *const gr_reducer_names[GR_REDUCER_COUNT + 1] = {GR_REDUCERS(REDUCER_NAME) "field"};

enum { UNSET = 0xFF };

/* The dtype of everything that the machine holds, part of the way through a program. */
typedef struct {
    uint8_t value, slots[GR_MAX_SLOTS];
    bool folded[GR_MAX_FOLDS];
} machine;

static bool slot_holds(const machine *m, int slot, int dtype)
{
    return slot < GR_MAX_SLOTS && m->slots[slot] == dtype;
}

static bool b_is_valid(const gr_program *p, const machine *m, gr_instruction in)
{
    return in.flags & GR_B_IS_CONSTANT ? in.b < p->n_constants : slot_holds(m, in.b, in.dtype);
}

static bool step(gr_program *p, machine *m, gr_instruction in)
{
    if (in.dtype >= GR_DTYPE_COUNT || in.flags > (GR_B_IS_CONSTANT | GR_B_FIRST)) return false;
    if (in.opcode == GR_LOAD || in.opcode == GR_CONST || in.opcode == GR_GET) m->value = in.dtype;
    if (in.dtype != m->value) return false;
    switch (in.opcode) {
    case GR_LOAD: return in.a < p->n_operands && p->operands[in.a].dtype == in.dtype;
    case GR_CONST: return in.a < p->n_constants;
    case GR_GET: return slot_holds(m, in.a, in.dtype);
    case GR_PUT:
        if (in.a >= GR_MAX_SLOTS) return false;
        m->slots[in.a] = in.dtype;
        p->n_slots = (int)gr_max(p->n_slots, in.a + 1);
        return true;
    case GR_CAST: m->value = in.a; return in.a < GR_DTYPE_COUNT;
    case GR_APPLY:
        if (in.a >= GR_FUNCTION_COUNT || !gr_dtype_in(in.dtype, gr_functions[in.a].dtypes))
            return false;
        m->value = (uint8_t)gr_function_result(in.a, in.dtype);
        return gr_functions[in.a].arity == 1 ? in.flags == 0 : b_is_valid(p, m, in);
    case GR_SELECT: return slot_holds(m, in.a, GR_BOOL) && b_is_valid(p, m, in);
    case GR_MASK: p->has_mask = true; return in.dtype == GR_BOOL;
    case GR_FOLD:
        if (in.a >= p->n_folds || m->folded[in.a]) return false;
        m->folded[in.a] = true;
        return p->folds[in.a].dtype == in.dtype;
    case GR_STORE:
        /* Stores come in order, so that no output is left unwritten. */
        if (p->n_folds > 0 || in.a != p->n_outputs || in.a >= GR_MAX_OUTPUTS) return false;
        p->output_dtypes[p->n_outputs++] = in.dtype;
        return true;
    case GR_GATHER:
    case GR_LOCATE:
        p->has_tables = true;
        m->value = in.a;
        return gr_dtype_in(in.dtype, GR_WORDS) && in.flags == GR_B_IS_CONSTANT &&
               in.b + GR_TABLE_CONSTANTS <= p->n_constants &&
               (in.opcode == GR_GATHER ? in.a < GR_DTYPE_COUNT : in.a == GR_I64);
    default: return false;
    }
}

static bool fold_is_valid(gr_fold f)
{
    return f.reducer <= GR_R_field && f.dtype < GR_DTYPE_COUNT &&
           gr_dtype_in(f.dtype, gr_reducer_dtypes(f.reducer)) &&
           !(f.skips_nan && gr_dtype_in(f.dtype, GR_INTEGRAL));
}

static unsigned mean_dtypes(gr_fold total, const gr_fold *divisor)
{
    if (!gr_reducer_has(total.reducer, GR_IS_TOTAL)) return 0;
    if (divisor && (!gr_reducer_has(divisor->reducer, GR_IS_TOTAL) ||
                    gr_finished_dtypes(*divisor) == GR_COMPLEXES))
        return 0;
    return gr_finished_dtypes(total) == GR_COMPLEXES ? GR_COMPLEXES : GR_FLOATS;
}

static unsigned range_dtypes(gr_fold high, const gr_fold *low)
{
    if (!low || low->dtype != high.dtype) return 0;
    if (!gr_reducer_has(high.reducer, GR_IS_EXTREME)) return 0;
    return gr_reducer_has(low->reducer, GR_IS_EXTREME) ? gr_finished_dtypes(high) : 0;
}

/* The dtypes that a result may have: none if its folds do not suit its kind. */
static unsigned result_dtypes(int kind, gr_fold first, const gr_fold *second)
{
    const int own_folds = gr_own_result_folds(first.reducer, kind);
    if (own_folds > 0)
        return !second || (own_folds == 2 && second->reducer == first.reducer) ? GR_FLOATS : 0;
    if (kind == GR_AS_MEAN) return mean_dtypes(first, second);
    if (kind == GR_AS_RANGE) return range_dtypes(first, second);
    if (second) return 0;
    switch (kind) {
    case GR_AS_VALUE: return gr_finished_dtypes(first);
    case GR_AS_INDEX: return gr_reducer_has(first.reducer, GR_HAS_INDEX) ? GR_INTEGRAL : 0;
    case GR_AS_STATE: return GR_ONLY(GR_U64);
    default: return 0;
    }
}

static bool result_is_valid(const gr_program *p, const gr_result *r)
{
    if (r->first >= p->n_folds || (r->second >= p->n_folds && r->second != GR_NO_FOLD))
        return false;
    const gr_fold first = p->folds[r->first];
    if (gr_reducer_has(first.reducer, GR_IS_EXACT) && first.dtype != GR_F64) {
        /* The initial value has to fit the short tally. */
        const double initial = r->has_initial ? r->initial.re : 0;
        if (!isnan(initial) && initial != (float)initial) return false;
    }
    const gr_fold *second = r->second == GR_NO_FOLD ? NULL : &p->folds[r->second];
    return r->dtype < GR_DTYPE_COUNT &&
           gr_dtype_in(r->dtype, result_dtypes(r->kind, first, second));
}

static int check_folds(gr_program *p, const machine *m, gr_error *err)
{
    p->has_fields = p->n_folds > 0 && p->folds[0].reducer == GR_R_field;
    for (int i = 0; i < p->n_folds; i++) {
        gr_fold f = p->folds[i];
        if (!m->folded[i] || !fold_is_valid(f) || (f.reducer == GR_R_field) != p->has_fields)
            return gr_fail(err, GR_VALUE_ERROR, "invalid program: fold %d", i);
        p->needs_index |= gr_reducer_has(f.reducer, GR_HAS_INDEX);
        p->state_offsets[i] = (uint8_t)p->state_words;
        p->state_words += gr_state_words(f.reducer);
    }
    for (int i = 0; i < p->n_results; i++) {
        if (p->has_fields || !result_is_valid(p, &p->results[i]))
            return gr_fail(err, GR_VALUE_ERROR, "invalid program: result %d", i);
        p->output_dtypes[p->n_outputs++] = p->results[i].dtype;
    }
    if (p->n_outputs == 0 && !p->has_fields)
        return gr_fail(err, GR_VALUE_ERROR, "invalid program: it has no output");
    return 0;
}

static bool within(int count, int limit) { return count >= 0 && count <= limit; }

int gr_program_check(gr_program *p, gr_error *err)
{
    if (!within(p->n_instructions, GR_MAX_INSTRUCTIONS) || !within(p->n_folds, GR_MAX_FOLDS) ||
        !within(p->n_constants, GR_MAX_CONSTANTS) || !within(p->n_operands, GR_MAX_OPERANDS) ||
        !within(p->n_results, GR_MAX_OUTPUTS))
        return gr_fail(err, GR_VALUE_ERROR, "invalid program: it is too large");
    for (int i = 0; i < p->n_operands; i++) {
        gr_operand o = p->operands[i];
        if (o.dtype >= GR_DTYPE_COUNT || (o.is_counter && o.dtype != GR_I64))
            return gr_fail(err, GR_VALUE_ERROR, "invalid program: operand %d", i);
    }
    p->n_slots = p->n_outputs = p->state_words = 0;
    p->has_mask = p->needs_index = p->has_tables = false;
    p->dtypes = 0;
    machine m = {.value = UNSET};
    memset(m.slots, UNSET, sizeof m.slots);
    for (int i = 0; i < p->n_instructions; i++) {
        if (!step(p, &m, p->code[i]))
            return gr_fail(err, GR_VALUE_ERROR, "invalid program: instruction %d", i);
        p->dtypes |= GR_ONLY(m.value);
    }
    return check_folds(p, &m, err);
}

void gr_program_copy(gr_program *to, const gr_program *from)
{
    const void *const used[][2] = {
        {from, from->code + from->n_instructions},
        {from->code + GR_MAX_INSTRUCTIONS, from->constants + from->n_constants},
        {from->constants + GR_MAX_CONSTANTS, from->results + from->n_results},
        {from->results + GR_MAX_OUTPUTS, from + 1},
    };
    for (size_t i = 0; i < sizeof used / sizeof *used; i++) {
        const char *start = used[i][0];
        const char *end = used[i][1];
        memcpy((char *)to + (start - (const char *)from), start, (size_t)(end - start));
    }
}

static gr_folded folded_at(const gr_program *p, int fold, const uint64_t *states)
{
    gr_folded folded = {.fold = p->folds[fold]};
    for (int i = 0; i < gr_state_words(folded.fold.reducer); i++)
        folded.state.words[i] = states[p->state_offsets[fold] + i];
    return folded;
}

void gr_program_finish(const gr_program *program, int r, const uint64_t *states, int64_t length,
                       void *at)
{
    const gr_result *result = &program->results[r];
    gr_result_write(program->folds[result->first].reducer, result,
                    folded_at(program, result->first, states),
                    folded_at(program, gr_second_fold(result), states), length, at);
}
