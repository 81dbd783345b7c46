/* Writes kernels of the pairwise pattern. */
#include "gpu/abi/residency.h"
#include "gpu/abi/widths.h"
#include "gpu/compiled/compiled.h"
#include "gpu/compiled/generate.h"
#include "gpu/patterns/pairs.h"
#include "gpu/tuning.h"

typedef struct {
    gr_pair_layout layout;
    int32_t tile;     /* The columns that are folded at once, as the interpreter has it. */
    int32_t pieces;   /* A tile is mapped in as many. */
    int32_t unrolled; /* The tiles in one turn of the loop. */
    int32_t sm_blocks;
    int32_t largest;
} form;

static void size_work(const gr_program *program, int value_bytes, form *f)
{
    enum { MOST_SLOTS = 4, LEAST_PIECE = 2 };
    int64_t length = gr_code_length(program);
    for (int k = 0; k < program->n_operands; k++) length += INT64_C(2) * f->layout.operands[k].length;
    f->tile = GR_TILE_BYTES / value_bytes;
    f->pieces = 1;
    /* Each slot stands for a tile of values that stays in registers. */
    while (f->tile / f->pieces > LEAST_PIECE &&
           (program->n_slots > MOST_SLOTS * f->pieces ||
            length * f->tile > gr_tuning.unrolled_length * f->pieces))
        f->pieces *= 2;
    const bool is_light = length * GR_PAIR_PAGE <= gr_tuning.pair_page_length;
    f->unrolled = is_light && f->pieces == 1 ? GR_PAIR_PAGE / f->tile : 1;
    const bool holds_little = program->n_folds == 1 && program->n_slots <= 1;
    f->sm_blocks = (int32_t)(holds_little ? gr_tuning.pair_light_blocks : gr_tuning.pair_heavy_blocks);
}

static void write_layout(FILE *out, const gr_pair_layout *layout, int n_operands)
{
    fprintf(out, "using Layout = gr::KnownLayout<%d, %d, gr::List<", layout->record_bytes,
            layout->page_bytes);
    for (int a = layout->n_row_arrays; a < layout->n_arrays; a++) {
        const gr_staged *s = &layout->staged[a];
        fprintf(out, "%s\n    gr::Known<gr_staged, %d, %d, %d, %d, %d>",
                a > layout->n_row_arrays ? "," : "", s->array, s->length, s->item_bytes,
                s->is_counter, s->at_bytes);
    }
    fputs(">", out);
    for (const gr_pair_operand *o = layout->operands; o < layout->operands + n_operands; o++)
        fprintf(out, ",\n    gr::Known<gr_pair_operand, %d, %d, %d, %d, %d>", o->kind, o->length,
                o->row_at_bytes, o->column_at_bytes, o->is_swapped);
    fputs(">;\n", out);
}

static void write_kernel(FILE *out, const gr_compilable *wanted)
{
    const form *f = wanted->form;
    const gr_program *program = wanted->program;
    fputs("#include \"patterns/pairs/compiled.cuh\"\n", out);
    gr_write_program(out, "Program", program);
    write_layout(out, &f->layout, program->n_operands);
    if (f->pieces > 1)
        fprintf(out, "using Map = gr::GeneratedTyped<Program, %d>;\n", f->pieces);
    else
        fputs("using Map = gr::GeneratedInSteps<Program>;\n", out);
    if (!program->has_fields) gr_write_folds(out, "Folds", program);
    fprintf(out,
            "extern \"C\" __global__ void __launch_bounds__(GR_BLOCK_THREADS, %d)\n"
            "generated(const __grid_constant__ gr_pair_parameter p)\n{\n",
            f->sm_blocks);
    if (program->has_fields)
        fprintf(out, "    gr::keep_best_pairs<Map, Layout, %d, %d, gr::Value<%d>, %d>(p);\n}\n",
                f->tile, f->unrolled, program->folds[0].dtype, f->largest);
    else
        fprintf(out, "    gr::fold_pairs<Map, Layout, %d, %d, Folds>(p);\n}\n", f->tile,
                f->unrolled);
}

int gr_acquire_pairs(const gr_queue *queue, const gr_plan *plan, const gr_pair_launch *launch,
                     int value_bytes, gr_kernel **kernel, gr_error *err)
{
    form f = {.layout = launch->layout, .largest = launch->largest};
    size_work(plan->program, value_bytes, &f);
    const gr_compilable wanted = {
        .program = plan->program,
        .form = &f,
        .form_bytes = sizeof f,
        .write = write_kernel,
        .n_elements = plan->n_kept_elements * plan->n_reduced_elements,
    };
    return gr_compiled_acquire(queue, &wanted, kernel, err);
}
