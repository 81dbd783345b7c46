#include "gpu/patterns/generated_named.h"

#include "gpu/abi/access.h"
#include "gpu/abi/residency.h"
#include "gpu/compiled/compiled.h"
#include "gpu/compiled/generate.h"
#include "gpu/patterns/stage.h"
#include "gpu/tuning.h"

typedef struct {
    uint16_t pattern, sm_blocks;
    uint16_t walks; /* Of the lines pattern. */
    uint16_t tiles; /* Of the short pattern. */
} form;

#define ROW(id, name, bytes) {.dtype = GR_##id, .n_patterns = GR_PATTERN_COLUMNS + 1},
static gr_named rows[GR_DTYPE_COUNT] = {GR_DTYPES(ROW)};

bool gr_can_generate_named(const gr_plan *plan, gr_variant *variant)
{
    const gr_program *program = plan->program;
    if (!gr_walks_as_named(plan) || gr_code_length(program) > gr_tuning.named_length) return false;
    const int dtype = program->operands[0].dtype;
    /* A named variant finds the moments of narrow integers without converting them. */
    const bool has_exact_moments = gr_dtype_in(dtype, GR_INTEGRAL) && gr_itemsize(dtype) <= 2;
    for (int j = 0; j < program->n_folds; j++)
        if (has_exact_moments && program->folds[j].reducer == GR_R_moments) return false;
    *variant = gr_variant_of_row(&rows[dtype]);
    return true;
}

bool gr_lay_out_exact(const gr_gpu_limits *limits, const gr_plan *plan, gr_geometry *g)
{
    const gr_program *program = plan->program;
    if (program->n_folds == 0 || gr_program_rounds(program) ||
        !gr_can_generate_named(plan, &g->variant))
        return false;
    /* Outside a stage, wider elements already fill the loads of an interpreter's geometry. */
    const bool is_narrow = g->variant.element_bytes < 4;
    if (is_narrow && gr_suits_columns(plan, &g->variant))
        g->pattern = GR_PATTERN_COLUMNS;
    else if (gr_suits_short(limits, plan, &g->variant))
        g->pattern = GR_PATTERN_SHORT;
    else if (is_narrow && gr_plan_reduces_inner(plan) &&
             plan->n_reduced_elements * g->variant.element_bytes > gr_tuning.short_row_bytes)
        g->pattern = GR_PATTERN_LINES;
    else
        return false;
    g->order = NULL;
    gr_lay_out(limits, plan, g);
    return g->grid.shared_bytes <= limits->shared_bytes_per_block;
}

static void write_kernel(FILE *out, const gr_compilable *wanted)
{
    static const char *const headers[] = {
        [GR_PATTERN_LINES] = "lines",
        [GR_PATTERN_SHORT] = "short/copied",
        [GR_PATTERN_COLUMNS] = "columns",
    };
    const form *f = wanted->form;
    fprintf(out, "#include \"map/generated_named.cuh\"\n#include \"patterns/%s.cuh\"\n",
            headers[f->pattern]);
    gr_write_program(out, "Program", wanted->program);
    gr_write_folds(out, "Folds", wanted->program);
    fprintf(out,
            "using Map = gr::GeneratedNamed<Program, Folds>;\n"
            "extern \"C\" __global__ void __launch_bounds__(GR_BLOCK_THREADS, %d)\n"
            "generated(const __grid_constant__ gr_medium_parameter p)\n{\n    gr::reduce_",
            f->sm_blocks);
    if (f->pattern == GR_PATTERN_LINES)
        fprintf(out, "lines<gr::Cursor<Map::W, Map::Q, %d>, Map, Folds, gr::USUALLY_WHOLE>",
                f->walks);
    else if (f->pattern == GR_PATTERN_SHORT)
        fprintf(out, "short_copied<Map, Folds, %d>", f->tiles);
    else
        fputs("columns<Map, Folds>", out);
    fputs("(gr::Params(p));\n}\n", out);
}

/* Adds the constants to a launch, and to the form what the launch needs. Returns whether it fits in
 * the kernel's parameter. */
static bool add_launch(const gr_program *program, gr_geometry *g, form *f)
{
    gr_launch *launch = &g->builder.parameter.launch;
    launch->code = gr_builder_add_code(&g->builder, program, 4 << gr_program_part(program));
    if (g->pattern == GR_PATTERN_SHORT) f->tiles |= gr_tiles_of_stage(launch);
    if (g->pattern == GR_PATTERN_LINES && launch->walk.rows.count) f->walks = GR_MANY_ROWS;
    return g->builder.used <= GR_MEDIUM_WORDS;
}

int gr_run_generated_named(const gr_queue *queue, const gr_plan *plan, gr_geometry *g,
                           gr_error *err)
{
    enum { ROOMY_WORDS = 8 }; /* A thread with more state needs twice the registers. */
    const gr_program *program = plan->program;
    const int words =
        program->state_words * (g->pattern == GR_PATTERN_COLUMNS ? GR_THREAD_COLUMNS : 1);
    form f = {
        .pattern = g->pattern,
        .sm_blocks = GR_NAMED_SM_THREADS / GR_BLOCK_THREADS / (words > ROOMY_WORDS ? 2 : 1),
    };
    if (!add_launch(program, g, &f)) return 0;
    gr_geometry rest;
    if (g->has_remainder) {
        rest = *g;
        gr_lay_out_short_remainder(gr_gpu_limits_of(queue->device), plan, &rest);
        if (!add_launch(program, &rest, &f)) return 0;
    }
    const gr_compilable wanted = {
        .program = program,
        .form = &f,
        .form_bytes = sizeof f,
        .write = write_kernel,
        .n_elements = plan->n_kept_elements * plan->n_reduced_elements,
    };
    gr_kernel *kernel = NULL;
    if (gr_compiled_acquire(queue, &wanted, &kernel, err) < 0) return -1;
    if (!kernel) return 0;
    int status = gr_launch_geometry(queue, kernel, g, err);
    if (status == 0 && g->has_remainder) status = gr_launch_geometry(queue, kernel, &rest, err);
    gr_compiled_release(kernel);
    return status < 0 ? -1 : 1;
}
