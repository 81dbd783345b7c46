/* Finding runs of equal keys, and taking the first key of each. */
#include "gpu/patterns/keyed.h"
#include "gpu/runtime/device.h"
#include "gpu/tuning.h"

static gr_grid warp_for_each(int64_t n_chunks)
{
    return (gr_grid){gr_ceil_div(n_chunks, GR_BLOCK_THREADS / GR_WARP), GR_BLOCK_THREADS, 0};
}

#define MARKER(dtype) [GR_##dtype] = {.module = "boundaries", .name = "mark_runs_" #dtype}

static int launch_marking(const gr_queue *queue, int dtype, const gr_marking *marking,
                          gr_error *err)
{
    static gr_kernel kernels[] = {MARKER(BOOL), MARKER(U32), MARKER(U64), MARKER(F32), MARKER(F64)};
    gr_kernel *kernel = &kernels[dtype == GR_I32 ? GR_U32 : dtype == GR_I64 ? GR_U64 : dtype];
    return gr_kernel_launch(queue, kernel, warp_for_each(marking->end_chunk - marking->first_chunk),
                            marking, err);
}

/* The address of the keys if the program only compares each of a dense array with the next, as the
 * marking kernel can itself; or else 0. */
static int64_t find_dense_keys(const gr_plan *changes)
{
    const gr_program *p = changes->program;
    if (p->n_instructions != 5 || p->n_operands != 2) return 0;
    const gr_instruction *code = p->code;
    if (code[0].opcode != GR_LOAD || code[1].opcode != GR_PUT || code[2].opcode != GR_LOAD ||
        code[3].opcode != GR_APPLY || code[3].a != GR_FN_not_equal ||
        code[3].flags & GR_B_IS_CONSTANT || gr_dtype_in(code[3].dtype, GR_COMPLEXES))
        return 0;
    const int64_t a = gr_dense_operand(changes, code[0].a),
                  b = gr_dense_operand(changes, code[2].a);
    return gr_abs(a - b) == gr_itemsize(code[3].dtype) ? gr_min(a, b) : 0;
}

/* The same for a program that only loads a dense array of bools. */
static int64_t find_dense_mask(const gr_plan *mask)
{
    const gr_program *p = mask->program;
    return p->n_instructions == 2 && p->n_operands == 1 ? gr_dense_operand(mask, 0) : 0;
}

int64_t gr_gpu_stashed_key_bytes(const gr_plan *changes)
{
    const bool stashes = gr_tuning.stash && find_dense_keys(changes);
    return stashes ? gr_itemsize(changes->program->operands[0].dtype) : 0;
}

/* Any other program stores its bools first, a piece at a time. */
static int mark_in_pieces(const gr_queue *queue, const gr_plan *changes, const gr_runs *runs,
                          gr_error *err)
{
    const int64_t piece_chunks = gr_min(
        gr_ceil_div(INT64_C(4) << gr_tuning.log2_piece_rows, runs->chunk_rows), runs->n_chunks);
    gr_buffer flags = {0};
    int status = gr_buffer_acquire(queue, piece_chunks * runs->chunk_rows, &flags, err);
    for (int64_t chunk = 0; chunk < runs->n_chunks && status == 0; chunk += piece_chunks) {
        const int64_t end_chunk = gr_min(chunk + piece_chunks, runs->n_chunks);
        const int64_t first = gr_max(chunk * runs->chunk_rows, runs->first_tested);
        const int64_t end = gr_min(end_chunk * runs->chunk_rows, runs->n_rows);
        const gr_marking marking = {*runs, chunk, end_chunk, flags.address - first};
        status = gr_store_rows(queue, changes, first - runs->first_tested, end - first,
                               flags.address, err);
        if (status == 0) status = launch_marking(queue, GR_BOOL, &marking, err);
    }
    gr_buffer_release(queue, &flags);
    return status;
}

int gr_gpu_find_runs(const gr_queue *queue, const gr_plan *changes, gr_runs *runs, gr_error *err)
{
    static gr_kernel count = {.module = "boundaries", .name = "count_runs"};
    const gr_grid one_block = {1, GR_WARP * GR_WARP, GR_WARP * sizeof(int64_t)};
    const int64_t dense = runs->first_tested ? find_dense_keys(changes) : find_dense_mask(changes);
    const gr_marking marking = {*runs, 0, runs->n_chunks, dense};
    const int status =
        marking.keys ? launch_marking(queue, changes->program->operands[0].dtype, &marking, err)
                     : mark_in_pieces(queue, changes, runs, err);
    if (runs->key_bytes) runs->stashed_keys = marking.keys;
    int64_t n_marks = 0;
    if (status < 0 || gr_kernel_launch(queue, &count, one_block, runs, err) < 0 ||
        gr_gpu_download(queue, &n_marks, (intptr_t)(runs->before + runs->n_chunks), sizeof n_marks,
                        err) < 0)
        return -1;
    runs->count = n_marks - 1;
    return 0;
}

int gr_gpu_take_heads(const gr_queue *queue, const gr_runs *runs, const gr_heads *heads,
                      gr_error *err)
{
    static gr_kernel kernel = {.module = "boundaries", .name = "take_heads"};
    const bool uses_stash = runs->stashed_keys && heads->from == runs->stashed_keys &&
                            !heads->operand.is_counter && heads->stride_bytes == runs->key_bytes &&
                            gr_itemsize(heads->operand.dtype) == runs->key_bytes;
    const gr_taking taking = {*runs, *heads, uses_stash};
    return gr_kernel_launch(queue, &kernel, warp_for_each(runs->n_chunks), &taking, err);
}
