/* Writes kernels of the pairwise pattern. */
#include "gpu/compiled/compiled.h"
#include "gpu/compiled/generate.h"
#include "gpu/patterns/blocks.h"
#include "gpu/patterns/pairs.h"
#include "gpu/tuning.h"

/* The last four are as in cuda/patterns/pairs/compiled.cuh. */
typedef struct {
    gr_pair_layout layout;
    int32_t largest, sm_threads;
    int32_t tile, rows, guesses, halves;
} form;

#define OR_EQUALS(short_halves) || halves == (short_halves)
static bool has_short_power(double halves) { return false GR_SHORT_POWERS(OR_EQUALS); }

/* Twice the exponent of all the program's powers of float32, if that has a short form; or else 0.
 */
static int shared_exponent(const gr_program *program)
{
    int halves = 0;
    for (int i = 0; i < program->n_instructions; i++) {
        const gr_instruction *in = &program->code[i];
        if (in->opcode != GR_APPLY || in->a != GR_FN_power || in->dtype != GR_F32) continue;
        if (in->flags != GR_B_IS_CONSTANT) return 0;
        const double own = 2 * gr_element_read(&program->constants[in->b], GR_F32).re;
        if ((halves && own != halves) || !has_short_power(own)) return 0;
        halves = (int)own;
    }
    return halves;
}

/* How many tiles of values a row keeps in registers. A sum keeps only their total. */
static int tiles_held(const gr_program *program)
{
    int count = 0;
    bool is_counted = false;
    for (int i = 0; i < program->n_instructions; i++) {
        const gr_instruction *in = &program->code[i];
        const int reducer = in->opcode == GR_FOLD ? program->folds[in->a].reducer : GR_R_sum;
        const bool holds = reducer != GR_R_sum && reducer != GR_R_long_sum;
        count += holds && !is_counted;
        is_counted = in->opcode == GR_FOLD && (holds || is_counted);
    }
    return count;
}

/* The rows for which a thread has registers, and a use. */
static int64_t rows_wanted(const gr_program *program, const form *f, int64_t length)
{
    /* A short map has no long function, whose branches would keep the values of all rows live. */
    enum { SHORT_RECORD_BYTES = 24, SHORT_LENGTH = 35, MOST_FOLDS = 8 };
    const bool is_short = f->layout.record_bytes <= SHORT_RECORD_BYTES;
    /* Heaps are slow to update, and more warps hide that. */
    if (program->has_fields) return is_short ? 1 : 2;
    if (program->n_folds == 1 && is_short && length <= SHORT_LENGTH) return 4;
    return gr_min(2, MOST_FOLDS / program->n_folds);
}

static void size_work(const gr_program *program, int most_rows, form *f)
{
    enum { MOST_TILES = 4 }; /* In half of a thread's registers. */
    int64_t length = gr_code_length(program);
    for (int k = 0; k < program->n_operands; k++)
        length += INT64_C(2) * f->layout.operands[k].length;
    const int64_t fitting = gr_tuning.pair_length / (length * f->tile);
    const int held = tiles_held(program);
    f->guesses = fitting > 0;
    f->halves = f->guesses ? shared_exponent(program) : 0;
    const int64_t by_code = gr_min(fitting, MOST_TILES / gr_max(held, 1));
    const int64_t rows = gr_min(gr_min(most_rows, by_code), rows_wanted(program, f, length));
    f->rows = (int32_t)gr_power_of_two_within(rows);
    f->sm_threads = held > MOST_TILES ? GR_BLOCK_THREADS : GR_PAIRS_SM_THREADS;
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
    if (program->has_fields) {
        fprintf(out, "using Row = gr::RankedRow<gr::Value<%d>, %d>;\n", program->folds[0].dtype,
                f->largest);
    } else {
        gr_write_folds(out, "Folds", program);
        fputs("using Row = gr::FoldedRow<Folds>;\n", out);
    }
    fprintf(out,
            "extern \"C\" __global__ void GR_BOUNDS(GR_BLOCK_THREADS / %d, %d)\n"
            "generated(const __grid_constant__ gr_pair_parameter p)\n"
            "{\n    gr::CompiledPairs<Program, Layout, Row, %d, %d, %d, %d>(p).run();\n}\n",
            f->rows, f->sm_threads, f->tile, f->rows, f->guesses, f->halves);
}

int gr_acquire_pairs(const gr_queue *queue, const gr_plan *plan, const gr_pair_launch *launch,
                     int most_rows, int tile, gr_pair_kernel *found, gr_error *err)
{
    form f = {.layout = launch->layout, .largest = launch->largest, .tile = tile};
    size_work(plan->program, most_rows, &f);
    const gr_compilable wanted = {
        .program = plan->program,
        .form = &f,
        .form_bytes = sizeof f,
        .write = write_kernel,
        .n_elements = plan->n_kept_elements * plan->n_reduced_elements,
    };
    found->rows = f.rows;
    return gr_compiled_acquire(queue, &wanted, &found->kernel, err);
}
