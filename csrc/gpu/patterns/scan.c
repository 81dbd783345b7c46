/* Chooses and launches the kernel of a scan.
 *
 * Only a compiled kernel runs a map. For one that was built ahead of time, the store pattern first
 * writes the map's values to the outputs, and they are scanned there. */
#include "gpu/abi/residency.h"
#include "gpu/compiled/compiled.h"
#include "gpu/compiled/generate.h"
#include "gpu/patterns/parameter.h"
#include "gpu/patterns/scan_geometry.h"
#include "gpu/tuning.h"

typedef struct {
    int function, loaded, dtype;
    gr_kernel kernel;
} named_scan;

#define ROW(part, function, loaded, dtype)                                                         \
    {GR_FN_##function,                                                                             \
     GR_##loaded,                                                                                  \
     GR_##dtype,                                                                                   \
     {.module = "named_scans_" #part, .name = "scan_" #function "_" #loaded "_" #dtype}},
static named_scan named_scans[] = {GR_NAMED_SCANS_0(ROW) GR_NAMED_SCANS_1(ROW)};

static gr_kernel interpreter = {.module = "program_scan", .name = "program_scan"};
static gr_kernel mark_heads = {.module = "program_scan", .name = "mark_heads"};

static gr_kernel *named_kernel(const gr_scan_job *job, int loaded)
{
    int dtype = gr_scan_dtype(job, 0);
    if (job->is_sequential || !(gr_tuning.named || gr_scan_state_words(job->function, dtype)))
        return NULL;
    if (job->function == GR_FN_add && loaded == dtype && gr_dtype_in(dtype, GR_UNSIGNED))
        loaded = dtype += GR_I8 - GR_U8; /* They wrap alike. */
    for (size_t i = 0; i < sizeof named_scans / sizeof *named_scans; i++) {
        named_scan *row = &named_scans[i];
        if (row->function == job->function && row->loaded == loaded && row->dtype == dtype)
            return &row->kernel;
    }
    return NULL;
}

/* Whether each field is just the operand of the same number. */
static bool only_copies(const gr_program *map)
{
    bool copies = map->n_instructions == 2 * map->n_outputs;
    for (int k = 0; copies && k < map->n_outputs; k++) {
        const gr_instruction load = map->code[k + k], store = map->code[k + k + 1];
        copies = load.opcode == GR_LOAD && load.a == k && !map->operands[k].is_counter &&
                 store.opcode == GR_STORE && store.a == k;
    }
    return copies;
}

/* The named kernel that does all of a job, or NULL. */
static gr_kernel *named_with_map(const gr_scan_job *job)
{
    const gr_program *map = job->plan->program;
    const bool casts = map->n_instructions == 3 && map->code[0].opcode == GR_LOAD &&
                       map->code[1].opcode == GR_CAST && map->n_operands == 1 &&
                       !map->operands[0].is_counter;
    return casts || only_copies(map) ? named_kernel(job, map->operands[0].dtype) : NULL;
}

/* --- The compiled tier --- */

typedef struct {
    uint8_t function; /* If it has a state of its own. */
    bool is_stored;   /* Whether the map has been run already. */
    uint8_t op_inputs[GR_MAX_OPERANDS];
} form;

/* The copies of a program that keep a kernel quick to compile. */
static int copies_of(const gr_program *program, int most)
{
    enum { UNROLLED_INSTRUCTIONS = 640 };
    while (most > 1 && most * gr_code_length(program) > UNROLLED_INSTRUCTIONS) most /= 2;
    return most;
}

static int batch_length(const gr_program *map)
{
    enum { LONGEST = 16, LOADED_BYTES = 128 };
    int bytes = 0, length = copies_of(map, LONGEST);
    for (int k = 0; k < map->n_operands; k++) bytes += gr_itemsize(map->operands[k].dtype);
    while (length > 1 && length * bytes > LOADED_BYTES) length /= 2;
    return length;
}

static void write_kernel(FILE *out, const gr_compilable *wanted)
{
    const form *f = wanted->form;
    fputs("#include \"patterns/scan/scan.cuh\"\n", out);
    if (f->is_stored) {
        fputs("using Map = gr::StoredFields;\n", out);
    } else {
        gr_write_program(out, "Program", wanted->program);
        fprintf(out, "using Map = gr::MappedFields<Program, %d>;\n", batch_length(wanted->program));
    }
    if (f->function == GR_NO_FUNCTION) {
        gr_write_custom_op(out, "Custom", wanted->op, f->op_inputs);
        fprintf(out, "using Op = gr::GeneratedOp<Custom, %d>;\n",
                (copies_of(wanted->op, 16) + 1) / 2);
    } else {
        fprintf(out, "using Op = gr::BuiltInOp<GR_FN_%s, %d>;\n", gr_functions[f->function].name,
                wanted->op->output_dtypes[0]);
    }
    fputs("extern \"C\" __global__ void GR_BOUNDS(GR_BLOCK_THREADS, "
          "GR_COMPILED_SCAN_SM_THREADS(Op::words()))\n"
          "    generated(const __grid_constant__ gr_scan_parameter p)\n"
          "{\n"
          "    gr::scan_lines<Map, Op>(p);\n"
          "}\n",
          out);
}

static int acquire_compiled(const gr_queue *queue, const gr_scan_job *job, bool is_stored,
                            gr_kernel **kernel, gr_error *err)
{
    /* An interpreted op has no tile to spread its decoding over, so it gets hot that much sooner.
     */
    const int slowness = named_kernel(job, gr_scan_dtype(job, 0)) ? 1 : 50;
    const gr_plan *plan = job->plan;
    const bool has_state = gr_scan_state_words(job->function, gr_scan_dtype(job, 0));
    form f = {.function = has_state ? job->function : GR_NO_FUNCTION,
              .is_stored = is_stored || only_copies(plan->program)};
    memcpy(f.op_inputs, job->op_inputs, (size_t)job->op->n_operands);
    const gr_compilable wanted = {
        .program = plan->program,
        .op = job->op,
        .form = &f,
        .form_bytes = sizeof f,
        .write = write_kernel,
        .n_elements = slowness * plan->n_kept_elements * plan->n_reduced_elements,
    };
    return gr_compiled_acquire(queue, &wanted, kernel, err);
}

/* --- Launching --- */

static int store_map(const gr_queue *queue, const gr_scan_job *job, gr_error *err)
{
    gr_pass pass = *job->pass;
    gr_plan plan;
    pass.reduced_axes = 0;
    return gr_plan_pass(&pass, false, &plan, err) < 0 ? -1 : gr_gpu_run(queue, &plan, err);
}

static gr_scan_launch describe_fields(const gr_scan_job *job, bool is_stored)
{
    gr_scan_launch scan = {
        .first_source = is_stored ? gr_plan_output(job->plan, 0) : 0,
        .carries_in = job->carries_in,
        .carries_out = job->carries_out,
        .n_fields = gr_scan_fields(job),
        .has_initial = job->has_initial,
        .is_sequential = job->is_sequential,
    };
    for (int k = 0; k < scan.n_fields; k++) {
        scan.dtypes[k] = (uint8_t)gr_scan_dtype(job, k);
        scan.field_words[k + 1] =
            (uint8_t)(scan.field_words[k] + gr_itemsize(gr_held_dtype(scan.dtypes[k])) / 4);
    }
    memcpy(scan.op_inputs, job->op_inputs, sizeof scan.op_inputs);
    memcpy(scan.initial, job->initial, sizeof scan.initial);
    return scan;
}

static int fill_parameter(const gr_scan_job *job, const gr_plan *plan, gr_scan_parameter *p,
                          gr_error *err)
{
    gr_builder b;
    gr_builder_start(&b, plan, plan->address, plan->kept, plan->n_kept);
    if (plan->n_reduced > 1)
        gr_builder_add_joined_rows(&b, plan, plan->reduced, 2);
    else
        gr_builder_add_rows(&b, plan->reduced, 1);
    b.parameter.launch.code = gr_builder_add_code(&b, plan->program, GR_PACK_BYTES);
    p->scan.op = gr_builder_add_code(&b, job->op, GR_PACK_BYTES);
    p->common = b.parameter;
    return gr_builder_check(&b, err);
}

static int mark(const gr_queue *queue, const gr_scan_job *job, int64_t marks, gr_error *err)
{
    const gr_marking p = {job->heads, job->n_heads, job->plan->n_reduced_elements,
                          (uint32_t *)marks};
    const gr_grid grid = {gr_ceil_div(job->n_heads, GR_BLOCK_THREADS), GR_BLOCK_THREADS, 0};
    return gr_kernel_launch(queue, &mark_heads, grid, &p, err);
}

static int launch(const gr_queue *queue, const gr_scan_job *job, gr_kernel *kernel, bool is_stored,
                  gr_error *err)
{
    gr_plan plan = *job->plan;
    plan.n_reduced = 1;
    plan.reduced[0].extent = plan.n_reduced_elements;
    gr_scan_parameter p;
    gr_scan_launch *scan = &p.scan;
    *scan = describe_fields(job, is_stored);
    const gr_gpu_limits *limits = gr_gpu_limits_of(queue->device);
    scan->spares_doubles = gr_spares_doubles(limits);
    gr_shape_scan(limits, job, &plan, scan);
    if (fill_parameter(job, &plan, &p, err) < 0) return -1;
    const int slot_bytes = kernel == &interpreter ? gr_scan_slot_bytes(job, scan) : 0;
    const gr_grid grid = {scan->n_strips * scan->n_steps, scan->lines * scan->ranks,
                          scan->slots_at_bytes + slot_bytes};
    const int64_t tree_bytes = gr_scan_tree_bytes(job, &plan, scan);
    const int64_t mark_bytes = job->n_heads ? (plan.n_reduced_elements / 64 + 2) * 8 : 0;
    if (tree_bytes + mark_bytes == 0) return gr_kernel_launch(queue, kernel, grid, &p, err);

    gr_buffer scratch = {0};
    int status = gr_buffer_acquire(queue, tree_bytes + mark_bytes, &scratch, err);
    scan->tree = scratch.address;
    scan->marks = mark_bytes ? scratch.address + tree_bytes : 0;
    if (status == 0) status = gr_zero(queue, scratch.address, tree_bytes + mark_bytes, err);
    if (status == 0 && mark_bytes) status = mark(queue, job, scan->marks, err);
    if (status == 0) status = gr_kernel_launch(queue, kernel, grid, &p, err);
    gr_buffer_release(queue, &scratch);
    return status;
}

int gr_gpu_scan(const gr_queue *queue, const gr_scan_job *job, gr_error *err)
{
    /* A kernel follows one stride along a line, which the outputs have if the operands do not. */
    const bool is_uneven = job->plan->n_reduced > 1;
    gr_kernel *named = is_uneven ? NULL : named_with_map(job);
    if (named) return launch(queue, job, named, false, err);
    named = named_kernel(job, gr_scan_dtype(job, 0));
    gr_kernel *compiled = NULL;
    if (!job->is_sequential && !(named && is_uneven) &&
        acquire_compiled(queue, job, is_uneven, &compiled, err) < 0)
        return -1;
    const bool is_stored = is_uneven || !(compiled || only_copies(job->plan->program));
    gr_kernel *built = named ? named : &interpreter;
    int status = is_stored ? store_map(queue, job, err) : 0;
    if (status == 0) status = launch(queue, job, compiled ? compiled : built, is_stored, err);
    gr_compiled_release(compiled);
    return status;
}
