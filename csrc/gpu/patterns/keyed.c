#include "gpu/patterns/keyed.h"

#include "gpu/abi/named.h"
#include "gpu/runtime/device.h"
#include "gpu/tuning.h"

gr_kernel *gr_find_keyed_row(const gr_program *program, const gr_named *wanted,
                             gr_keyed_named *rows, size_t n_rows)
{
    if (wanted->reducer != GR_R_moments && !gr_is_usual_result(program, 0, wanted->dtype))
        return NULL;
    for (gr_keyed_named *row = rows; row < rows + n_rows; row++)
        if (row->dtype == wanted->dtype && row->reducer == wanted->reducer &&
            row->counted == wanted->counted)
            return row->kernels;
    return NULL;
}

gr_keyed_variant gr_choose_keyed_variant(const gr_plan *plan, const gr_keyed_kernels *kernels)
{
    gr_named wanted;
    gr_kernel *named = NULL;
    if (gr_read_as_named(plan, &wanted) && wanted.map == GR_FN_none)
        named = gr_find_keyed_row(plan->program, &wanted, kernels->named, kernels->n_named);
    if (named)
        return (gr_keyed_variant){.kernel = named,
                                  .is_named = true,
                                  .has_fixed_folds = true,
                                  .value_bytes = gr_itemsize(wanted.dtype)};
    const int part = (int)gr_max(gr_program_part(plan->program), kernels->first_part);
    return (gr_keyed_variant){.kernel = &kernels->interpreters[part - kernels->first_part],
                              .value_bytes = 4 << part,
                              .slot_bytes = plan->program->n_slots * GR_TILE_BYTES};
}

static uint32_t dense_operands(const gr_plan *plan)
{
    uint32_t dense = 0;
    for (int k = 0; k < plan->program->n_operands; k++) {
        const gr_operand operand = plan->program->operands[k];
        if (!operand.is_counter && plan->reduced[0].stride_bytes[k] == gr_itemsize(operand.dtype))
            dense |= 1U << k;
    }
    return dense;
}

int gr_builder_start_keyed(gr_builder *b, const gr_plan *plan, const gr_keyed_variant *variant,
                           gr_error *err)
{
    gr_launch *launch = &b->parameter.launch;
    gr_builder_start(b, plan, plan->address, plan->kept, plan->n_kept);
    launch->walk.inner_at = gr_builder_add_axes(b, plan->reduced, 1).at + GR_DIVISOR_WORDS;
    if (!variant->is_named)
        launch->code = gr_builder_add_code(b, plan->program, variant->value_bytes);
    launch->code.prefetched = gr_tuning.prefetch ? dense_operands(plan) : 0;
    return gr_builder_check(b, err);
}

int gr_prefer_compiled_keyed(const gr_queue *queue, const gr_plan *plan, const gr_builder *b,
                             gr_keyed_form form, void (*write)(FILE *, const gr_compilable *),
                             gr_keyed_variant *variant, gr_error *err)
{
    if (variant->is_named) return 0;
    form.is_long = b->used > GR_MEDIUM_WORDS;
    const gr_compilable wanted = {
        .program = plan->program,
        .form = &form,
        .form_bytes = sizeof form,
        .write = write,
        .n_elements = plan->n_kept_elements * plan->n_reduced_elements,
    };
    gr_kernel *kernel = NULL;
    if (gr_compiled_acquire(queue, &wanted, &kernel, err) < 0) return -1;
    if (kernel)
        *variant = (gr_keyed_variant){.kernel = kernel,
                                      .is_compiled = true,
                                      .has_fixed_folds = true,
                                      .value_bytes = variant->value_bytes};
    return 0;
}

void gr_release_keyed(const gr_keyed_variant *variant)
{
    if (variant->is_compiled) gr_compiled_release(variant->kernel);
}

void gr_write_keyed_kernel(FILE *out, const gr_compilable *wanted, const gr_keyed_source *source)
{
    const gr_keyed_form *form = wanted->form;
    fprintf(out, "#include \"map/generated_keyed.cuh\"\n#include \"patterns/%s\"\n",
            source->header);
    gr_write_program(out, "Program", wanted->program);
    gr_write_folds(out, "Folds", wanted->program);
    fprintf(out,
            "using Parameter = gr::KeyedParameter<%s, %s>;\n"
            "extern \"C\" __global__ void GR_BOUNDS(%d, %d)\n"
            "generated(const __grid_constant__ Parameter p)\n"
            "{\n"
            "    const gr::Params params(p.common);\n"
            "    gr::%s<gr::GeneratedKeyed<Program, %d>, Folds",
            source->own_parameter, form->is_long ? "gr_parameter" : "gr_medium_parameter",
            source->block_threads, source->sm_threads, source->pattern, source->map_rows);
    if (source->loader) fprintf(out, ", gr::%s", source->loader);
    fprintf(out, ">(p.own, params, %s).run();\n}\n",
            form->has_columns ? "p.own.strips.log2_columns" : "0");
}

int gr_row_words(const gr_program *program)
{
    int words = 0;
    for (int k = 0; k < program->n_operands; k++)
        if (!program->operands[k].is_counter)
            words += (gr_itemsize(program->operands[k].dtype) + 3) / 4;
    return words;
}

gr_strips gr_choose_strips(const gr_plan *plan, int threads, int rows)
{
    /* If rows are the neighbours in memory, a tile takes more columns only to fill itself. */
    const int64_t tile = (int64_t)threads * rows;
    const int64_t most =
        gr_plan_reduces_inner(plan) ? tile / gr_max(plan->n_reduced_elements, 1) : threads;
    int log2 = 0;
    while (1 << log2 < plan->n_kept_elements && 2 << log2 <= gr_min(most, threads)) log2++;
    return gr_strips_of(plan, log2);
}

int gr_fit_warps(const gr_gpu_limits *limits, int64_t log2_most, int bytes, gr_grid *grid,
                 gr_error *err)
{
    grid->threads = gr_fit_threads(limits, log2_most, bytes, 0);
    grid->shared_bytes = grid->threads * bytes;
    if (grid->threads >= GR_WARP) return 0;
    return gr_fail(err, GR_VALUE_ERROR,
                   "this reduction holds too many values at once for the GPU's shared memory; "
                   "compute a part of it first, or ask for fewer ops");
}

int64_t gr_dense_operand(const gr_plan *rows, int k)
{
    const gr_operand operand = rows->program->operands[k];
    const bool is_dense = rows->kept[0].stride_bytes[k] == gr_itemsize(operand.dtype);
    return is_dense && !operand.is_counter ? rows->address[k] : 0;
}

int gr_store_rows(const gr_queue *queue, const gr_plan *rows, int64_t first, int64_t count,
                  int64_t to, gr_error *err)
{
    if (count <= 0) return 0;
    gr_plan piece = *rows;
    piece.n_kept_elements = piece.kept[0].extent = count;
    for (int k = 0; k < rows->program->n_operands; k++)
        piece.address[k] += first * piece.kept[0].stride_bytes[k];
    piece.address[gr_plan_output(rows, 0)] = to;
    return gr_gpu_run(queue, &piece, err);
}

int gr_read_report(const gr_queue *queue, int64_t address, gr_report *report, gr_findings *findings,
                   gr_error *err)
{
    if (gr_gpu_download(queue, report, address, sizeof *report, err) < 0) return -1;
    *findings =
        (gr_findings){GR_NOWHERE - (int64_t)report->bad, GR_NOWHERE - (int64_t)report->empty};
    return 0;
}
