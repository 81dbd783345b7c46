/* Shapes the blocks of a scan. All that the bits depend on follows from the plan, the op's program
 * and the device, and none of it from the kernel that runs. */
#include "gpu/patterns/scan_geometry.h"

#include "gpu/patterns/blocks.h"
#include "gpu/tuning.h"

enum {
    BANK_BYTES = 128,
    SLOT_BYTES = 16,
    SECTOR_ELEMENTS = 8,
    FEWEST_IN_RUN = 4,
    FEWEST_JOINED = 4,
    BLOCKS_PER_SM = 3, /* With fewer, memory is idle while they compute or wait. */
};

static int item_words(const gr_scan_job *job, const gr_scan_launch *scan)
{
    const int own = gr_scan_state_words(job->function, scan->dtypes[0]);
    return own ? own : scan->field_words[scan->n_fields];
}

static int64_t longest_run(const gr_scan_launch *scan)
{
    int64_t bytes = 0;
    for (int k = 0; k < scan->n_fields; k++) bytes += gr_itemsize(scan->dtypes[k]);
    const int64_t fitting = gr_tuning.scan_run_bytes / gr_max(bytes, 1);
    return gr_min(gr_max(fitting - 1, 0) | 1, GR_LONGEST_RUN);
}

/* Makes one line of those along the innermost kept axis, if every array goes on from the end of one
 * to the start of the next, or else if that `may_wrap`. The plan then has both axes as reduced. */
static bool join_lines(gr_plan *plan, bool may_wrap)
{
    const int first = gr_plan_output(plan, 0);
    const int64_t count = plan->kept[0].extent;
    if ((plan->reduced[0].stride_bytes[first] < 0) != (plan->kept[0].stride_bytes[first] < 0))
        gr_axis_flip(plan, &plan->kept[0]);
    gr_axis axes[] = {plan->reduced[0], plan->kept[0]};
    const int n_axes = gr_axes_merge(axes, 2, gr_plan_index(plan));
    if (count == 1 || (n_axes > 1 && !may_wrap)) return false;
    plan->n_reduced = n_axes;
    for (int d = 0; d < n_axes; d++) gr_axis_copy(&plan->reduced[d], &axes[d], plan->n_arrays);
    plan->n_kept_elements /= count;
    plan->n_reduced_elements *= count;
    plan->kept[0].extent = 1;
    plan->n_kept = gr_axes_merge(plan->kept, plan->n_kept, plan->n_arrays);
    return true;
}

/* The seating that suits array `k`, or `otherwise` if it is broadcast. */
static int seating_for(const gr_plan *plan, int k, int otherwise)
{
    const bool wraps = plan->n_reduced > 1;
    const gr_axis *lines = wraps ? &plan->reduced[1] : &plan->kept[0];
    const int64_t across = gr_abs(lines->stride_bytes[k]);
    const int64_t along = gr_abs(plan->reduced[0].stride_bytes[k]);
    if (lines->extent == 1 || across == 0 || along == 0) return otherwise;
    if (along <= across) return GR_ALONG_LINES;
    return wraps ? GR_ACROSS_JOINED : GR_ACROSS_LINES;
}

/* The lines that a block should have for its accesses to be whole. Strips are made about equal. */
static int64_t fewest_lines(const gr_plan *plan, const gr_scan_launch *scan, int64_t threads)
{
    if (scan->reading != GR_ACROSS_LINES && scan->writing != GR_ACROSS_LINES) return 1;
    const int64_t wanted = gr_min(gr_tuning.scan_columns, threads), n = plan->n_kept_elements;
    return n < 4 * wanted && n % wanted ? gr_ceil_div(n, gr_ceil_div(n, wanted))
                                        : gr_min(wanted, n);
}

/* The positions of the joined lines that fit. They are a multiple of a sector if that costs little,
 * so that every block starts on one. */
static int32_t whole_lines(int32_t depth, int32_t period)
{
    int32_t unit = period;
    while (unit % SECTOR_ELEMENTS && unit * FEWEST_JOINED * 2 <= depth) unit *= 2;
    return depth - depth % unit;
}

static void shape_block(const gr_plan *plan, int64_t threads, int64_t longest, gr_scan_launch *scan)
{
    const int64_t length = plan->n_reduced_elements, n_lines = plan->n_kept_elements;
    int64_t fewest = fewest_lines(plan, scan, threads);
    if (scan->period) /* A step must hold some of the joined lines whole. */
        fewest = gr_min(fewest, gr_max(threads * longest / FEWEST_JOINED / scan->period, 1));
    int64_t ranks = gr_max(gr_ceil_div(length, longest),
                           gr_min(threads / n_lines, gr_ceil_div(length, FEWEST_IN_RUN)));
    if (scan->reading != GR_ACROSS_LINES || scan->writing != GR_ACROSS_LINES)
        ranks = gr_max(ranks, gr_min(SECTOR_ELEMENTS, gr_ceil_div(length, FEWEST_IN_RUN)));
    const int64_t unit = plan->n_reduced > 1 ? scan->period : 1;
    ranks = gr_min(ranks, threads / fewest / unit * unit);
    /* The steps along a line are made about equal. */
    const int64_t run = gr_ceil_div(length, ranks * gr_ceil_div(length, ranks * longest)) | 1;
    ranks = gr_round_up(gr_min(ranks, gr_ceil_div(length, run)), unit);
    scan->ranks = (int32_t)ranks;
    scan->lines = (int32_t)gr_min(threads / ranks / fewest * fewest, n_lines);
    scan->run = (int32_t)run;
    scan->depth = (int32_t)(ranks * run);
    if (scan->period && scan->depth < length) scan->depth = whole_lines(scan->depth, scan->period);
    scan->n_groups = (int32_t)gr_ceil_div(ranks, GR_GROUP_RUNS);
    scan->n_steps = gr_ceil_div(length, scan->depth);
    scan->log2_fan = (int32_t)gr_min(gr_floor_log2(gr_max(ranks, 2)), gr_tuning.log2_scan_fan);
    scan->n_levels = 0;
    while (!scan->period && (scan->n_steps - 1) >> scan->n_levels * scan->log2_fan)
        scan->n_levels++;
}

/* Lays out shared memory, up to the op's slots. */
static void place_stage(const gr_scan_job *job, gr_scan_launch *scan)
{
    scan->line_pitch = scan->ranks * scan->run;
    if (scan->reading != GR_ACROSS_LINES && scan->ranks >= SECTOR_ELEMENTS) {
        const int64_t in_pack = GR_PACK_BYTES / gr_max(gr_itemsize(scan->dtypes[0]), 1);
        scan->line_pitch = (int32_t)gr_round_up(scan->line_pitch, in_pack);
    } else if (scan->reading == GR_ACROSS_LINES && scan->ranks > 1) {
        /* A warp has this many ranks of each line, which are to lie in neighbouring banks. */
        const int banks = BANK_BYTES / (int)gr_max(gr_itemsize(scan->dtypes[0]), 4);
        const int wanted = (int)gr_ceil_div(banks, scan->lines);
        scan->line_pitch += (wanted - scan->line_pitch) & (banks - 1);
    }
    int64_t bytes = GR_PACK_BYTES; /* For the ticket. */
    for (int k = 0; k < scan->n_fields; k++) {
        scan->planes_at_bytes[k] = (int32_t)bytes;
        bytes += gr_round_up((int64_t)scan->lines * scan->line_pitch * gr_itemsize(scan->dtypes[k]),
                             GR_PACK_BYTES);
    }
    const int siblings = scan->n_levels * ((1 << scan->log2_fan) - 1);
    scan->line_nodes = (scan->ranks + (scan->n_groups > 1 ? scan->n_groups : 0) + siblings + 1) | 1;
    scan->nodes_at_bytes = (int32_t)bytes;
    bytes += (int64_t)scan->lines * scan->line_nodes * gr_node_words(item_words(job, scan)) * 4;
    scan->slots_at_bytes = (int32_t)gr_round_up(bytes, SLOT_BYTES);
}

int gr_scan_slot_bytes(const gr_scan_job *job, const gr_scan_launch *scan)
{
    return job->op->n_slots * scan->lines * scan->ranks * SLOT_BYTES;
}

static void shape_sequential(const gr_plan *plan, gr_scan_launch *scan)
{
    scan->lines = (int32_t)gr_min(GR_WARP, plan->n_kept_elements);
    scan->ranks = scan->run = scan->depth = 1;
    scan->n_steps = 1;
}

static void shape_to_fit(const gr_gpu_limits *limits, const gr_scan_job *job, const gr_plan *plan,
                         int64_t threads, gr_scan_launch *scan)
{
    scan->writing = seating_for(plan, gr_plan_output(plan, 0), GR_ALONG_LINES);
    scan->reading = seating_for(plan, plan->lead, scan->writing);
    const int64_t longest = longest_run(scan);
    const int share = limits->shared_bytes_per_sm / BLOCKS_PER_SM - limits->reserved_shared_bytes;
    for (;; threads /= 2) {
        for (int64_t run = longest; 2 * run >= longest; run -= 2) {
            shape_block(plan, threads, run, scan);
            place_stage(job, scan);
            if (scan->slots_at_bytes <= share) break;
        }
        if (scan->slots_at_bytes + gr_scan_slot_bytes(job, scan) <= limits->shared_bytes_per_block)
            return;
    }
}

/* Whether a block's step of array `k`, or that of all the strips of columns, is one stretch. */
static bool is_unbroken(const gr_plan *plan, const gr_scan_launch *scan, int k, int64_t itemsize)
{
    const int64_t along = gr_abs(plan->reduced[0].stride_bytes[k]);
    if (scan->reading != GR_ACROSS_LINES) return scan->lines == 1 && along == itemsize;
    return plan->n_kept == 1 && plan->kept[0].stride_bytes[k] == itemsize &&
           along == itemsize * plan->n_kept_elements;
}

static void choose_prefetches(const gr_plan *plan, gr_scan_launch *scan)
{
    const gr_program *map = plan->program;
    int64_t step_bytes = 0;
    for (int i = 0; i < (scan->first_source ? scan->n_fields : map->n_operands); i++) {
        const gr_operand source =
            scan->first_source ? (gr_operand){scan->dtypes[i], false} : map->operands[i];
        const int k = scan->first_source + i, itemsize = gr_itemsize(source.dtype);
        if (source.is_counter || !is_unbroken(plan, scan, k, itemsize)) continue;
        scan->prefetched |= UINT64_C(1) << k;
        step_bytes += plan->n_kept_elements * scan->depth * itemsize;
    }
    scan->steps_ahead = step_bytes ? (int32_t)(gr_tuning.scan_ahead_bytes / step_bytes) : 0;
    if (!scan->steps_ahead) scan->prefetched = 0;
}

void gr_shape_scan(const gr_gpu_limits *limits, const gr_scan_job *job, gr_plan *plan,
                   gr_scan_launch *scan)
{
    const int64_t threads = INT64_C(1) << gr_tuning.log2_scan_threads;
    const int64_t length = plan->n_reduced_elements;
    if (job->is_sequential) {
        shape_sequential(plan, scan);
    } else {
        shape_to_fit(limits, job, plan, threads, scan);
        /* So few threads to a line would read and write it in scraps. */
        const bool is_short = scan->ranks < GR_WARP && scan->lines >= FEWEST_JOINED;
        const bool may_wrap = length < gr_tuning.scan_wraps && length <= threads;
        const bool is_plain = !job->n_heads && !job->carries_in && !job->carries_out;
        if (is_short && is_plain && scan->n_steps == 1 && join_lines(plan, may_wrap)) {
            scan->period = (int32_t)length;
            shape_to_fit(limits, job, plan, threads, scan);
        }
    }
    scan->n_strips = (uint32_t)gr_min(gr_ceil_div(plan->n_kept_elements, scan->lines), UINT32_MAX);
    if (scan->n_levels) choose_prefetches(plan, scan);
}

int64_t gr_scan_tree_bytes(const gr_scan_job *job, const gr_plan *plan, const gr_scan_launch *scan)
{
    int64_t nodes = 0;
    for (int level = 0; level < scan->n_levels; level++)
        nodes += scan->n_steps >> level * scan->log2_fan;
    return nodes ? (1 + nodes * item_words(job, scan) * plan->n_kept_elements) * 8 : 0;
}
