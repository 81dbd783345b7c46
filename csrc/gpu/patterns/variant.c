#include "gpu/patterns/variant.h"

#include "gpu/abi/launch.h"
#include "gpu/abi/named.h"
#include "gpu/abi/residency.h"
#include "gpu/abi/widths.h"
#include "gpu/patterns/parameter.h"
#include "gpu/tuning.h"

#define DEFAULT(name, initial, least, greatest) .name = (initial),
gr_gpu_tuning gr_tuning = {GR_GPU_TUNING(DEFAULT)};

#define KERNEL(part, pattern, suffix)                                                              \
    {                                                                                              \
        .module = "named_" #part, .name = pattern suffix                                           \
    }
#define KERNELS(part, suffix)                                                                      \
    {                                                                                              \
        KERNEL(part, "lines", suffix), KERNEL(part, "short", suffix),                              \
            KERNEL(part, "columns", suffix)                                                        \
    }
#define ROW(part, dtype, map, reducer, counted, patterns)                                          \
    {GR_##dtype,                                                                                   \
     GR_FN_##map,                                                                                  \
     GR_R_##reducer,                                                                               \
     counted,                                                                                      \
     GR_PATTERN_##patterns + 1,                                                                    \
     KERNELS(part, "_" #dtype "_" #map "_" #reducer "_" #counted)},
#define MODULE(part) GR_NAMED_##part(ROW, part)

gr_named gr_named_variants[] = {GR_NAMED_MODULES(MODULE)};
const int gr_n_named_variants = sizeof gr_named_variants / sizeof gr_named_variants[0];

/* More would overflow a named kernel's short parameter. */
enum { NAMED_MAX_AXES = 6 };
/* Shorter rows are left to an interpreter, which can join them end to end. */
enum { NAMED_MIN_ROW = 16 };

static bool has_named_operand(const gr_plan *plan)
{
    return gr_tuning.named && plan->n_kept + plan->n_reduced <= NAMED_MAX_AXES &&
           plan->program->n_operands == 1 && !plan->program->operands[0].is_counter;
}

bool gr_read_named_folds(const gr_program *p, gr_named *row)
{
    if (p->n_results != 1 || p->n_folds > 2) return false;
    row->reducer = p->folds[0].reducer;
    row->counted = p->n_folds == 2;
    if (p->results[0].first != 0 || p->results[0].second != (row->counted ? 1 : GR_NO_FOLD))
        return false;
    return !row->counted ||
           (p->folds[1].reducer == GR_R_count && p->folds[1].skips_nan == p->folds[0].skips_nan);
}

bool gr_read_as_named(const gr_plan *plan, gr_named *row)
{
    const gr_program *p = plan->program;
    const int n_maps = p->n_instructions - p->n_folds - 1;
    if (!has_named_operand(plan) || !gr_read_named_folds(p, row) || n_maps > 1 ||
        p->code[0].opcode != GR_LOAD)
        return false;
    row->dtype = p->operands[0].dtype;
    row->map = GR_FN_none;
    if (n_maps == 1) {
        const gr_instruction map = p->code[1];
        if (map.opcode == GR_APPLY)
            row->map = map.a;
        else if (map.opcode == GR_CAST && map.a == GR_F64)
            row->map = GR_FN_float64;
        else
            return false;
    }
    return true;
}

bool gr_is_usual_result(const gr_program *program, int r, int dtype)
{
    const gr_result *result = &program->results[r];
    const gr_result usual =
        gr_usual_result(dtype, program->folds[result->first].reducer, result->second != GR_NO_FOLD);
    /* Integers wrap, so the two of 64 bits are written alike. */
    const int written = usual.dtype == GR_I64 && result->dtype == GR_U64 ? GR_I64 : result->dtype;
    return result->kind == usual.kind && written == usual.dtype && !result->has_initial;
}

gr_variant gr_variant_of_row(gr_named *row)
{
    const int bytes = gr_itemsize(row->dtype);
    return (gr_variant){
        .named = row,
        .n_patterns = row->n_patterns,
        .element_bytes = bytes,
        /* NOLINTNEXTLINE(clang-analyzer-core.DivideZero): the rows hold real dtypes. */
        .pack_elements = GR_PACK_BYTES / bytes,
        .tile_packs = GR_TILE_PACKS(bytes),
        .sm_threads = GR_NAMED_SM_THREADS,
    };
}

bool gr_walks_as_named(const gr_plan *plan)
{
    const bool wants_joining = plan->n_reduced > 1 && plan->reduced[0].extent < NAMED_MIN_ROW;
    return !wants_joining && has_named_operand(plan);
}

void gr_prefer_named(const gr_plan *plan, gr_variant *variant)
{
    if (!gr_walks_as_named(plan)) return;
    gr_named wanted;
    const int n_rows = gr_read_as_named(plan, &wanted) ? gr_n_named_variants : 0;
    for (gr_named *row = gr_named_variants; row < gr_named_variants + n_rows; row++) {
        if (row->dtype != wanted.dtype || row->reducer != wanted.reducer ||
            row->map != wanted.map || row->counted != wanted.counted)
            continue;
        *variant = gr_variant_of_row(row);
        return;
    }
    gr_prefer_bundle(plan, variant);
}

int gr_program_part(const gr_program *program)
{
    int part = (int)gr_max(gr_width_part(program->dtypes), gr_tuning.width_part);
    for (int j = 0; j < program->n_folds; j++)
        while (gr_state_words(program->folds[j].reducer) > GR_WIDTH_STATE_WORDS(4 << part)) part++;
    return part;
}

gr_variant gr_program_variant(const gr_program *program)
{
    return gr_variant_of_part(program, gr_program_part(program));
}

gr_variant gr_variant_of_part(const gr_program *program, int part)
{
    const int value_bytes = 4 << part;
    return (gr_variant){
        /* Values of 16 bytes have no short pattern. */
        .n_patterns = 1 + (value_bytes < 16 ? GR_PATTERN_SHORT : GR_PATTERN_LINES),
        .element_bytes = value_bytes,
        .pack_elements = GR_PACK_BYTES / value_bytes,
        .tile_packs = GR_TILE_PACKS(value_bytes),
        .sm_threads = GR_PROGRAM_SM_THREADS(value_bytes),
        .slot_bytes = program->n_slots * GR_TILE_BYTES,
    };
}

/* The operands that are loaded once, from dense rows of full-width elements; or none, if their
 * buffers would leave shared memory for too few threads. */
static uint32_t operands_to_buffer(const gr_plan *plan, int value_bytes, int n_slots)
{
    const gr_program *program = plan->program;
    uint32_t loaded = 0;
    uint32_t chosen = 0;
    for (int i = 0; i < program->n_instructions; i++) {
        const gr_instruction in = program->code[i];
        if (in.opcode != GR_LOAD) continue;
        const uint32_t bit = 1U << in.a;
        const bool is_dense = gr_itemsize(in.dtype) == value_bytes &&
                              plan->reduced[0].stride_bytes[in.a] == value_bytes &&
                              (plan->n_reduced == 1 || gr_wrap_of(plan->reduced, in.a) == 0);
        /* Copies bypass the L1 cache, which is what serves an operand that the outputs share. */
        const bool is_shared = plan->n_kept_elements > 1 && plan->kept[0].stride_bytes[in.a] == 0;
        if (is_dense && !is_shared && !(loaded & bit))
            chosen |= bit;
        else
            chosen &= ~bit;
        loaded |= bit;
    }
    return n_slots + __builtin_popcount(chosen) <= gr_tuning.buffer_tiles ? chosen : 0;
}

/* At most: the results, the arrays along each axis, the bundles, and the steps with a constant
 * each. */
static int parameter_words(const gr_plan *plan)
{
    return plan->program->n_results * (int)(sizeof(gr_result) / 8) +
           (plan->n_kept + 3) * (GR_DIVISOR_WORDS + plan->n_arrays) + plan->program->n_folds +
           plan->program->n_instructions * 3 / 2 + 1;
}

/* Whether a lean interpreter takes a program's dtypes: see gr_lean_loads. */
static bool takes_dtypes(int lean, const gr_program *program)
{
    if (!(program->dtypes & ~gr_lean_dtypes(lean))) return true;
    if (lean != GR_LEAN_F64 || program->dtypes & ~gr_lean_loads(lean)) return false;
    for (int i = 0; i < program->n_instructions; i++) {
        const gr_instruction *in = &program->code[i];
        if (in->opcode == GR_LOAD && !program->operands[in->a].is_counter &&
            i + 1 < program->n_instructions && in[1].opcode == GR_CAST && in[1].a == GR_F64)
            i++;
        else if (!gr_dtype_in(in->dtype, gr_lean_dtypes(lean)) ||
                 (in->opcode == GR_CAST && !gr_dtype_in(in->a, gr_lean_dtypes(lean))))
            return false;
    }
    return true;
}

int gr_lean_kind(const gr_program *program)
{
    int lean = GR_LEAN_F32;
    while (lean < GR_LEAN_END && !takes_dtypes(lean, program)) lean++;
    const int width = gr_lean_width(lean);
    if (lean == GR_LEAN_END || program->has_tables || width < 4 << gr_tuning.width_part)
        return GR_GENERAL;
    for (int j = 0; j < program->n_folds; j++)
        if (gr_state_words(program->folds[j].reducer) > GR_WIDTH_STATE_WORDS(width))
            return GR_GENERAL;
    return lean;
}

void gr_prefer_lean(const gr_plan *plan, gr_variant *variant)
{
    const int lean = gr_tuning.lean ? gr_lean_kind(plan->program) : GR_GENERAL;
    const int value_bytes = gr_lean_width(lean);
    /* Shorter runs would leave its long tiles half empty. */
    if (!lean || plan->n_reduced > 1 + gr_joins_rows(plan, plan->reduced, plan->n_reduced) ||
        parameter_words(plan) > GR_MEDIUM_WORDS ||
        plan->n_reduced_elements * value_bytes <= GR_TILE_BYTES)
        return;
    variant->lean = lean;
    variant->element_bytes = value_bytes;
    variant->pack_elements = GR_PACK_BYTES / value_bytes;
    variant->n_patterns = 1 + GR_PATTERN_LINES;
    variant->sm_threads = GR_LEAN_SM_THREADS;
    variant->tile_packs = GR_LEAN_TILE_BYTES / GR_PACK_BYTES;
    const int n_slots = gr_slots_when_fused(plan->program, value_bytes);
    variant->first_buffer = n_slots;
    variant->buffered = operands_to_buffer(plan, value_bytes, n_slots);
    variant->slot_bytes = (n_slots + __builtin_popcount(variant->buffered)) * GR_LEAN_TILE_BYTES;
}

gr_kernel *gr_built_kernel(const gr_variant *variant, gr_pattern pattern)
{
    static gr_kernel lean[] = {GR_INTERPRETER("lean", 0), GR_INTERPRETER("lean", 1),
                               GR_INTERPRETER("lean", 2), GR_INTERPRETER("lean", 3)};
    static gr_kernel lines[] = {GR_INTERPRETER("lines", 0), GR_INTERPRETER("lines", 1),
                                GR_INTERPRETER("lines", 2)};
    static gr_kernel staged[] = {GR_INTERPRETER("short", 0), GR_INTERPRETER("short", 1)};
    static gr_kernel stores[] = {GR_INTERPRETER("store", 0), GR_INTERPRETER("store", 1),
                                 GR_INTERPRETER("store", 2)};
    if (variant->named) return &variant->named->kernels[pattern];
    const int part = __builtin_ctz((unsigned)variant->element_bytes / 4);
    if (pattern == GR_PATTERN_STORE) return &stores[part];
    if (pattern == GR_PATTERN_SHORT) return &staged[part];
    return variant->lean ? &lean[variant->lean - GR_LEAN_F32] : &lines[part];
}
