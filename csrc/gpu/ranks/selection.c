#include "gpu/ranks/selection.h"

#include "gpu/abi/access.h"
#include "gpu/compiled/compiled.h"
#include "gpu/compiled/generate.h"
#include "gpu/patterns/parameter.h"
#include "gpu/ranks/teams.h"

enum {
    /* What a thread maps at once has at most this many words of operands, and this much code. */
    PIECE_WORDS = 32,
    PIECE_CODE = 1024,
    /* The scratch of a map is at most these bytes, and its lead operand over this. */
    SCRATCH_BYTES = 48 << 20,
    SCRATCH_DIVISOR = 20,
};

#define ROW(module, name, parameter, threads, blocks)                                              \
    {#name, sizeof(parameter), threads, blocks, GR_KEY_KERNELS(module, #name)},
#define QUANTILE_ROW(...) ROW("quantiles", __VA_ARGS__)
#define TOPK_ROW(...) ROW("topk", __VA_ARGS__)

static struct {
    const char *name;
    size_t parameter_bytes;
    int threads, blocks;
    gr_kernel built[2];
} readers[] = {GR_QUANTILE_READERS(QUANTILE_ROW) GR_TOPK_READERS(TOPK_ROW)};

/* It starts as a gr_mapped_ranks_launch. */
typedef struct {
    gr_rank_launches own;
    gr_builder builder;
} mapped_launch;

typedef struct {
    uint8_t reader, piece, accesses[GR_MAX_OPERANDS];
} form;

static void write_kernel(FILE *out, const gr_compilable *wanted)
{
    const form *f = wanted->form;
    fputs("#include \"ranks/mapped.cuh\"\n", out);
    gr_write_program(out, "Program", wanted->program);
    fprintf(out, "using Slices = gr::MappedSlices<Program, %d, %d",
            wanted->program->output_dtypes[0], f->piece);
    for (int k = 0; k < wanted->program->n_operands; k++) fprintf(out, ", %d", f->accesses[k]);
    fprintf(out,
            ">;\n"
            "extern \"C\" __global__ void __launch_bounds__(%d, %d)\n"
            "generated(const __grid_constant__ gr_mapped_ranks_launch p)\n"
            "{\n"
            "    gr::%s(p.own.of_%s, Slices{gr::Params(p.map)});\n"
            "}\n",
            readers[f->reader].threads, readers[f->reader].blocks, readers[f->reader].name,
            readers[f->reader].name);
}

static gr_access access_of(const gr_plan *map, int k)
{
    const gr_operand operand = map->program->operands[k];
    const int64_t stride = map->reduced[0].stride_bytes[k];
    if (!gr_plan_steps_evenly(map, k)) return GR_ANY_ACCESS;
    if (stride == 0) return GR_UNIFORM;
    return stride == gr_itemsize(operand.dtype) && !operand.is_counter ? GR_DENSE : GR_STRIDED;
}

static form form_of(const gr_plan *map, gr_slice_reader reader)
{
    form f = {.reader = (uint8_t)reader, .piece = PIECE_WORDS};
    int words = 0;
    for (int k = 0; k < map->program->n_operands; k++) {
        f.accesses[k] = (uint8_t)access_of(map, k);
        if (f.accesses[k] != GR_UNIFORM)
            words +=
                (int)gr_ceil_div(gr_itemsize(map->program->operands[k].dtype), sizeof(uint32_t));
    }
    const int64_t length = gr_code_length(map->program);
    while (f.piece > 1 && (f.piece * words > PIECE_WORDS || f.piece * length > PIECE_CODE))
        f.piece /= 2;
    return f;
}

static int launch_mapped(gr_selection *selection, gr_slice_reader reader, gr_grid grid,
                         const void *parameter, gr_error *err)
{
    const gr_plan *map = selection->map;
    mapped_launch launch;
    gr_builder *b = &launch.builder;
    memcpy(&launch.own, parameter, readers[reader].parameter_bytes);
    gr_builder_start(b, map, map->address, map->kept, map->n_kept);
    b->parameter.launch.walk.rows = gr_builder_add_axes(b, map->reduced, map->n_reduced);
    b->parameter.launch.code = gr_builder_add_code(b, map->program, GR_PACK_BYTES);

    const form f = form_of(map, reader);
    const gr_compilable wanted = {
        .program = map->program,
        .form = &f,
        .form_bytes = sizeof f,
        .write = write_kernel,
        .n_elements = map->n_kept_elements * map->n_reduced_elements,
    };
    gr_kernel *kernel = NULL;
    if (b->used <= GR_MEDIUM_WORDS &&
        gr_compiled_acquire(selection->queue, &wanted, &kernel, err) < 0)
        return -1;
    selection->is_declined |= !kernel;
    const int status = gr_launch_between(selection, kernel, grid, &launch, err);
    gr_compiled_release(kernel);
    return status;
}

int gr_launch_reader(gr_selection *selection, gr_slice_reader reader, gr_grid grid,
                     const void *parameter, gr_error *err)
{
    if (selection->map) return launch_mapped(selection, reader, grid, parameter, err);
    gr_kernel *kernel = &readers[reader].built[gr_has_wide_keys(selection->slices)];
    return gr_kernel_launch(selection->queue, kernel, grid, parameter, err);
}

bool gr_selection_may_take(const gr_selection *selection, int64_t scratch_bytes)
{
    const gr_plan *map = selection->map;
    return !map || (double)(scratch_bytes - SCRATCH_BYTES) <= map->lead_bytes / SCRATCH_DIVISOR;
}

int gr_launch_between(const gr_selection *selection, gr_kernel *kernel, gr_grid grid,
                      const void *parameter, gr_error *err)
{
    if (selection->is_declined) return 0;
    return gr_kernel_launch(selection->queue, kernel, grid, parameter, err);
}
