#include "gpu/patterns/generated.h"

#include "gpu/abi/access.h"
#include "gpu/abi/residency.h"
#include "gpu/compiled/generate.h"
#include "gpu/patterns/blocks.h"
#include "gpu/patterns/stage.h"
#include "gpu/tuning.h"

/* The class of a geometry: all of it that shapes a kernel's code. */
typedef struct {
    uint8_t pattern, value_bytes, pack_elements, tile_packs;
    uint16_t tiles_apart; /* See ShortMapped::run. */
    uint16_t stripe;      /* The neighbours that a lane loads into a stage. */
    uint8_t abreast;      /* The outputs that a thread takes. */
    uint8_t walks, widens;
    uint8_t pieces, batch; /* A tile is mapped in pieces, or several are loaded at once. */
    uint8_t sm_blocks, has_long_parameter;
    uint8_t stored, loaded[GR_MAX_OPERANDS]; /* Each is a gr_access. */
} form;

/* --- How the arrays lie --- */

/* Whether packs of array `k` are aligned wherever those of the lead array start, given the
 * addresses of both, or their strides along one axis. */
static bool keeps_packs_aligned(const gr_geometry *g, int k, int bytes, const int64_t *offsets)
{
    const gr_walk *walk = &g->builder.parameter.launch.walk;
    const int64_t lead = offsets[walk->lead];
    if (walk->peel_mask && lead % (1 << walk->peel_shift) != 0) return false;
    const int64_t peel = lead >> walk->peel_shift & walk->peel_mask;
    return ((offsets[k] - peel * bytes) & (g->variant.pack_elements * bytes - 1)) == 0;
}

static bool axes_keep_packs_aligned(const gr_geometry *g, int k, int bytes, gr_axes axes)
{
    const gr_parameter *p = &g->builder.parameter;
    const int axis_words = GR_DIVISOR_WORDS + p->launch.n_arrays;
    for (int d = 0; d < axes.count; d++)
        if (!keeps_packs_aligned(g, k, bytes,
                                 &p->words[axes.at + d * axis_words + GR_DIVISOR_WORDS]))
            return false;
    return true;
}

/* Whether they are aligned at the start of each output, or block of the short pattern, and after
 * each wrap. */
static bool starts_aligned(const gr_geometry *g, int k, int bytes, int64_t wrap)
{
    const gr_parameter *p = &g->builder.parameter;
    return (wrap & (g->variant.pack_elements * bytes - 1)) == 0 &&
           keeps_packs_aligned(g, k, bytes, p->words + p->launch.addresses_at) &&
           axes_keep_packs_aligned(g, k, bytes, p->launch.kept);
}

/* A counter has no `bytes`, and is never taken to be dense or uniform. */
static int access_in_walk(const gr_geometry *g, int k, int bytes)
{
    const gr_parameter *p = &g->builder.parameter;
    const gr_walk *walk = &p->launch.walk;
    const int64_t stride = p->words[walk->inner_at + k];
    const int64_t wrap = walk->period.value ? p->words[walk->wraps_at + k] : 0;
    const int wrapped = wrap ? GR_WRAPPED : 0;
    if (wrap && walk->straddles) return GR_ANY_ACCESS | wrapped;
    if (bytes == 0) return GR_STRIDED | wrapped;
    if (stride != bytes) return (stride ? GR_STRIDED : GR_UNIFORM) | wrapped;
    const bool is_aligned =
        starts_aligned(g, k, bytes, wrap) && axes_keep_packs_aligned(g, k, bytes, walk->rows);
    return (is_aligned ? GR_PACKED : GR_DENSE) | wrapped;
}

static int access_in_stage(const gr_geometry *g, int k, int bytes)
{
    const gr_parameter *p = &g->builder.parameter;
    const int64_t *steps = &p->words[p->launch.stage.loads.steps_at + k * (1 + GR_STAGE_WRAPS)];
    if (!(p->launch.stage.loads.near >> k & 1) || (steps[0] && steps[0] != bytes))
        return GR_ANY_ACCESS;
    return (steps[0] ? GR_DENSE : GR_UNIFORM) | (steps[1] ? GR_WRAPPED : 0);
}

static bool stages_packs(const gr_program *program, const gr_geometry *g, const form *f)
{
    const gr_parameter *p = &g->builder.parameter;
    const gr_stage_loads *loads = &p->launch.stage.loads;
    if (g->pattern != GR_PATTERN_SHORT || loads->n_elements % f->pack_elements) return false;
    for (int k = 0; k < program->n_operands; k++) {
        const int access = f->loaded[k];
        if (access == GR_ANY_ACCESS ||
            (access & GR_WRAPPED && gr_stage_period(loads) % f->pack_elements))
            return false;
        const int64_t wrap = p->words[loads->steps_at + k * (1 + GR_STAGE_WRAPS) + 1];
        if ((access & ~GR_WRAPPED) == GR_DENSE &&
            !starts_aligned(g, k, gr_itemsize(program->operands[k].dtype), wrap))
            return false;
    }
    return true;
}

static void find_accesses(const gr_plan *plan, const gr_geometry *g, form *f)
{
    const gr_program *program = plan->program;
    for (int k = 0; k < program->n_operands; k++) {
        const int bytes = gr_itemsize(program->operands[k].dtype);
        const bool is_counter = program->operands[k].is_counter;
        if (g->pattern != GR_PATTERN_SHORT)
            f->loaded[k] = access_in_walk(g, k, is_counter ? 0 : bytes);
        else if (!is_counter)
            f->loaded[k] = access_in_stage(g, k, bytes);
    }
    for (int o = 0; g->pattern == GR_PATTERN_STORE && o < program->n_outputs; o++) {
        const int own =
            access_in_walk(g, gr_plan_output(plan, o), gr_itemsize(program->output_dtypes[o]));
        f->stored = o == 0 || own == f->stored ? own : GR_ANY_ACCESS;
    }
}

/* --- How much a thread does at once --- */

/* The bytes that a thread holds once it has loaded the tiles of some outputs abreast. */
static int64_t input_bytes(const gr_plan *plan, const form *f, int abreast)
{
    const gr_program *program = plan->program;
    int64_t bytes = 0;
    for (int k = 0; k < program->n_operands; k++) {
        const int64_t own = gr_itemsize(program->operands[k].dtype);
        if ((f->loaded[k] & ~GR_WRAPPED) != GR_UNIFORM)
            bytes += gr_is_abreast(plan, k) ? own * abreast : own;
    }
    return gr_max(bytes, 1) * f->pack_elements * f->tile_packs;
}

/* Into how many parts those tiles must be cut, to fit the registers and to keep the code short. */
static int64_t pieces_needed(const gr_plan *plan, const form *f, int abreast)
{
    enum { SM_REGISTER_BYTES = 256 << 10 };
    const int64_t code_length = gr_code_length(plan->program) * f->pack_elements * f->tile_packs;
    return gr_max(gr_ceil_div(input_bytes(plan, f, abreast) * f->sm_blocks * GR_BLOCK_THREADS,
                              SM_REGISTER_BYTES * gr_tuning.input_eighths / 8),
                  gr_ceil_div(code_length * abreast, gr_tuning.unrolled_length));
}

static void go_abreast(const gr_plan *plan, int block_outputs, form *f)
{
    int count = gr_outputs_abreast(plan);
    while (count > 1 && (block_outputs % count || pieces_needed(plan, f, count) > 1)) count /= 2;
    f->abreast = (uint8_t)count;
    for (int k = 0; count > 1 && k < plan->program->n_operands; k++)
        if (gr_is_abreast(plan, k)) f->loaded[k] = GR_ABREAST;
}

static void size_work(const gr_plan *plan, const gr_geometry *g, form *f)
{
    enum { MOST_BATCH = 4 };
    const int64_t tile_bytes = input_bytes(plan, f, 1);
    int sm_threads = g->variant.sm_threads;
    /* Only the lines pattern sizes its grid for a number of threads. */
    if (g->pattern != GR_PATTERN_LINES && tile_bytes / 2 <= GR_TILE_BYTES)
        sm_threads = GR_NAMED_SM_THREADS;
    else if (tile_bytes <= GR_TILE_BYTES && f->value_bytes == 4)
        sm_threads = gr_most_sm_threads(&g->builder.parameter.launch, sm_threads);
    f->sm_blocks = (uint8_t)(sm_threads / GR_BLOCK_THREADS);

    f->abreast = f->pieces = f->batch = 1;
    while (f->pieces < pieces_needed(plan, f, 1) && f->pieces < f->tile_packs) f->pieces *= 2;
    if (g->pattern != GR_PATTERN_LINES || f->walks & GR_MANY_ROWS) return;
    go_abreast(plan, g->builder.parameter.launch.block_outputs, f);
    if (f->pieces == 1 && f->abreast == 1)
        f->batch = (uint8_t)gr_max(
            gr_min(gr_tuning.bytes_in_flight / (tile_bytes * sm_threads), MOST_BATCH), 1);
}

/* The gr_stage_tiles in which results are made apart: all that are tiny or all that are not, so
 * that few lengths of row need a kernel of their own. */
static uint16_t tiles_apart(const gr_program *program, const gr_geometry *g)
{
    /* Beside a fold that rounds, the kernel has to do as the interpreter does. */
    if (g->pattern != GR_PATTERN_SHORT ||
        !gr_folds_apart(program, g->variant.element_bytes, !gr_program_rounds(program)))
        return 0;
    gr_launch launch = g->builder.parameter.launch;
    launch.stage.folds_apart = true;
    const unsigned tiles = gr_tiles_of_stage(&launch);
    const unsigned others = GR_ALL_STAGE_TILES - GR_TINY_TILES;
    return (uint16_t)((tiles & GR_TINY_TILES ? GR_TINY_TILES : 0) | (tiles & others ? others : 0));
}

static void find_form(const gr_plan *plan, const gr_geometry *g, form *f)
{
    const gr_launch *launch = &g->builder.parameter.launch;
    *f = (form){
        .pattern = g->pattern,
        .value_bytes = (uint8_t)g->variant.element_bytes,
        .pack_elements = (uint8_t)g->variant.pack_elements,
        .tile_packs = (uint8_t)g->variant.tile_packs,
        .widens = !g->variant.lean,
        .walks = (launch->walk.rows.count ? GR_MANY_ROWS : 0) |
                 (launch->walk.period.value ? GR_JOINED_ROWS : 0),
        .tiles_apart = tiles_apart(plan->program, g),
        .has_long_parameter = g->builder.used > GR_MEDIUM_WORDS,
    };
    find_accesses(plan, g, f);
    f->stripe = stages_packs(plan->program, g, f) ? f->pack_elements : 1;
    size_work(plan, g, f);
}

/* --- The source --- */

static void write_cursor(FILE *out, const form *f)
{
    fprintf(out, "using Cursor = gr::KnownCursor<%d, %d, %d, Accesses>;\n", f->pack_elements,
            f->tile_packs, f->walks);
    if (f->batch > 1)
        fprintf(out, "using Source = gr::Batched<Cursor, Program, %d>;\n", f->batch);
    else
        fputs("using Source = Cursor;\n", out);
}

/* Prints the map and the source, and returns the kernel's body. */
static const char *write_parts(FILE *out, const form *f)
{
    if (f->pattern == GR_PATTERN_SHORT) {
        fprintf(out,
                "using Map = gr::Widened<gr::Generated<Program, %d, GR_GENERAL, %d>>;\n"
                "using Source = gr::KnownStripes<Map::N, %d, Accesses>;\n"
                "constexpr unsigned TILES = %d;\n",
                f->value_bytes, f->pieces, f->stripe, f->tiles_apart);
        return "gr::ShortMapped<Map, Folds, Source>(params).run<TILES>()";
    }
    write_cursor(out, f);
    if (f->pattern == GR_PATTERN_STORE) {
        fprintf(out, "using Map = gr::Generated<Program, %d, GR_GENERAL, %d>;\n", f->value_bytes,
                f->pieces);
        return "gr::store_elements<Map, Source>(params)";
    }
    if (f->widens)
        fprintf(out, "using Map = gr::GeneratedWidened<Program, %d, %d>;\n", f->value_bytes,
                f->pieces);
    else
        fprintf(out, "using Map = gr::GeneratedTyped<Program, %d>;\n", f->pieces);
    if (f->abreast > 1) {
        fprintf(out, "constexpr int C = %d;\n", f->abreast);
        return "gr::reduce_abreast<Source, Program, C, Map, Folds>(params)";
    }
    return "gr::reduce_lines<Source, Map, Folds, gr::USUALLY_WHOLE>(params)";
}

static void write_kernel(FILE *out, const gr_compilable *wanted)
{
    static const char *const headers[] = {
        [GR_PATTERN_LINES] = "lines",
        [GR_PATTERN_SHORT] = "short/mapped",
        [GR_PATTERN_STORE] = "store",
    };
    const form *f = wanted->form;
    fprintf(out,
            "#include \"fold/fixed_folds.cuh\"\n"
            "#include \"patterns/%s.cuh\"\n"
            "#include \"sources/known.cuh\"\n",
            f->abreast > 1 ? "abreast" : headers[f->pattern]);
    gr_write_program(out, "Program", wanted->program);
    if (f->pattern != GR_PATTERN_STORE) gr_write_folds(out, "Folds", wanted->program);
    fprintf(out, "using Accesses = gr::Accesses<%d", f->stored);
    for (int k = 0; k < wanted->program->n_operands; k++) fprintf(out, ", %d", f->loaded[k]);
    fputs(">;\n", out);
    const char *body = write_parts(out, f);
    fprintf(out,
            "extern \"C\" __global__ void __launch_bounds__(GR_BLOCK_THREADS, %d)\n"
            "generated(const __grid_constant__ %s p)\n"
            "{\n    const gr::Params params(p);\n    %s;\n}\n",
            f->sm_blocks, f->has_long_parameter ? "gr_parameter" : "gr_medium_parameter", body);
}

/* An interpreter's slots start its shared memory. */
static void drop_slots(gr_geometry *g)
{
    gr_launch *launch = &g->builder.parameter.launch;
    int bytes = g->grid.shared_bytes;
    if (g->pattern == GR_PATTERN_LINES) bytes = launch->states_at_bytes;
    if (g->pattern == GR_PATTERN_SHORT) bytes = launch->stage.values_at_bytes;
    g->grid.shared_bytes -= bytes;
    launch->states_at_bytes -= bytes;
    launch->stage.values_at_bytes -= bytes;
    launch->stage.masks_at_bytes -= bytes;
}

int gr_acquire_generated(const gr_queue *queue, const gr_plan *plan, gr_geometry *g,
                         gr_kernel **kernel, gr_error *err)
{
    if (gr_builder_check(&g->builder, err) < 0) return -1;
    form f;
    find_form(plan, g, &f);
    const gr_compilable wanted = {
        .program = plan->program,
        .form = &f,
        .form_bytes = sizeof f,
        .write = write_kernel,
        .n_elements = plan->n_kept_elements * plan->n_reduced_elements,
    };
    if (gr_compiled_acquire(queue, &wanted, kernel, err) < 0) return -1;
    if (!*kernel) return 0;
    drop_slots(g);
    g->grid.threads /= f.abreast;
    return 0;
}
