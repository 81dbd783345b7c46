#include "cpu/subplan.h"

static bool has_bit(uint64_t bits, int i) { return (bits >> i) & 1; }

/* The number of item `i` once those with no bit are gone. */
static uint8_t renumbered(uint64_t bits, int i)
{
    return (uint8_t)__builtin_popcountll(bits & ((UINT64_C(1) << i) - 1));
}

uint64_t gr_cpu_folds_of(const gr_program *program, uint64_t results)
{
    uint64_t folds = 0;
    for (int r = 0; r < program->n_results; r++) {
        if (!has_bit(results, r)) continue;
        folds |= UINT64_C(1) << program->results[r].first;
        folds |= UINT64_C(1) << gr_second_fold(&program->results[r]);
    }
    return folds;
}

/* What the instructions after some point in a program will read. */
typedef struct {
    uint64_t folds, operands;
    bool value, mask, slots[GR_MAX_SLOTS];
} needs;

/* Steps back over an instruction, and returns whether anything needs what it does. */
static bool step_back(needs *n, gr_instruction in)
{
    const bool makes_needed_value = n->value;
    bool is_needed = false;
    switch (in.opcode) {
    case GR_FOLD:
        is_needed = has_bit(n->folds, in.a);
        n->mask |= is_needed;
        n->value |= is_needed;
        return is_needed;
    case GR_MASK:
        is_needed = n->mask;
        n->mask = false;
        n->value |= is_needed;
        return is_needed;
    case GR_PUT:
        is_needed = n->slots[in.a];
        n->slots[in.a] = false;
        n->value |= is_needed;
        return is_needed;
    default: break;
    }
    if (!makes_needed_value) return false;
    const bool is_binary =
        in.opcode == GR_SELECT || (in.opcode == GR_APPLY && gr_functions[in.a].arity == 2);
    if (is_binary && !(in.flags & GR_B_IS_CONSTANT)) n->slots[in.b] = true;
    if (in.opcode == GR_SELECT || in.opcode == GR_GET) n->slots[in.a] = true;
    if (in.opcode == GR_LOAD) n->operands |= UINT64_C(1) << in.a;
    n->value = in.opcode != GR_LOAD && in.opcode != GR_CONST && in.opcode != GR_GET;
    return true;
}

/* Returns one bit for each operand that the code loads. */
static uint64_t take_code(const gr_program *whole, uint64_t folds, gr_program *part)
{
    needs n = {.folds = folds};
    bool is_needed[GR_MAX_INSTRUCTIONS];
    for (int i = whole->n_instructions - 1; i >= 0; i--)
        is_needed[i] = step_back(&n, whole->code[i]);
    part->n_instructions = 0;
    for (int i = 0; i < whole->n_instructions; i++) {
        if (!is_needed[i]) continue;
        gr_instruction in = whole->code[i];
        if (in.opcode == GR_LOAD) in.a = renumbered(n.operands, in.a);
        if (in.opcode == GR_FOLD) in.a = renumbered(folds, in.a);
        part->code[part->n_instructions++] = in;
    }
    return n.operands;
}

static void take_program(const gr_program *whole, uint64_t results, gr_cpu_subplan *part)
{
    gr_program *p = &part->program;
    const uint64_t folds = gr_cpu_folds_of(whole, results);
    const uint64_t operands = take_code(whole, folds, p);
    p->n_constants = whole->n_constants;
    memcpy(p->constants, whole->constants, (size_t)p->n_constants * sizeof *p->constants);
    p->n_operands = p->n_folds = p->n_results = 0;
    for (int k = 0; k < whole->n_operands; k++) {
        if (!has_bit(operands, k)) continue;
        part->origins[p->n_operands] = k;
        p->operands[p->n_operands++] = whole->operands[k];
    }
    for (int i = 0; i < whole->n_folds; i++)
        if (has_bit(folds, i)) p->folds[p->n_folds++] = whole->folds[i];
    for (int r = 0; r < whole->n_results; r++) {
        if (!has_bit(results, r)) continue;
        gr_result result = whole->results[r];
        result.first = renumbered(folds, result.first);
        if (result.second != GR_NO_FOLD) result.second = renumbered(folds, result.second);
        part->origins[p->n_operands + p->n_results] = whole->n_operands + r;
        p->results[p->n_results++] = result;
    }
}

static void take_axes(const gr_axis *from, int count, const gr_cpu_subplan *part, gr_axis *to)
{
    for (int d = 0; d < count; d++) {
        to[d].extent = from[d].extent;
        for (int k = 0; k < part->plan.n_arrays; k++)
            to[d].stride_bytes[k] = from[d].stride_bytes[part->origins[k]];
    }
}

int gr_cpu_subplan_take(const gr_plan *whole, uint64_t results, gr_cpu_subplan *part, gr_error *err)
{
    take_program(whole->program, results, part);
    if (gr_program_check(&part->program, err) < 0) return -1;
    gr_plan *plan = &part->plan;
    plan->program = &part->program;
    plan->n_arrays = part->program.n_operands + part->program.n_outputs + 1;
    part->origins[gr_plan_index(plan)] = gr_plan_index(whole);
    plan->lead = 0;
    plan->swapped = 0;
    for (int k = 0; k < plan->n_arrays; k++) plan->address[k] = whole->address[part->origins[k]];
    for (int k = 0; k < part->program.n_operands; k++)
        plan->swapped |= (uint64_t)has_bit(whole->swapped, part->origins[k]) << k;
    plan->n_kept_elements = whole->n_kept_elements;
    plan->n_reduced_elements = whole->n_reduced_elements;
    plan->n_kept = whole->n_kept;
    plan->n_reduced = whole->n_reduced;
    take_axes(whole->kept, whole->n_kept, part, plan->kept);
    take_axes(whole->reduced, whole->n_reduced, part, plan->reduced);
    return 0;
}

static bool axes_match(const gr_axis *whole, const gr_axis *axes, int count,
                       const gr_cpu_subplan *part)
{
    for (int d = 0; d < count; d++) {
        if (axes[d].extent != whole[d].extent) return false;
        for (int k = 0; k < gr_plan_index(&part->plan); k++)
            if (axes[d].stride_bytes[k] != whole[d].stride_bytes[part->origins[k]]) return false;
    }
    return true;
}

bool gr_cpu_subplan_arrange(const gr_plan *whole, bool is_keyed, gr_cpu_subplan *part)
{
    gr_plan *plan = &part->plan;
    gr_plan_arrange(plan, is_keyed);
    /* The outputs' strides along a keyed axis matter even where it has one row, or none. */
    if (is_keyed) take_axes(whole->reduced, 1, part, plan->reduced);
    return plan->n_kept != whole->n_kept || plan->n_reduced != whole->n_reduced ||
           !axes_match(whole->kept, plan->kept, plan->n_kept, part) ||
           !axes_match(whole->reduced, plan->reduced, plan->n_reduced, part);
}
