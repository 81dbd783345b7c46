#include "cpu/ranks/reading.h"

int64_t gr_cpu_slices_per_line(const gr_slices *slices)
{
    if (!gr_slices_are_columns(slices)) return 1;
    return gr_min(slices->count, GR_CPU_LINE_BYTES / gr_itemsize(slices->dtype));
}

void gr_cpu_copy_slices(gr_slice_group group, int64_t start, int64_t n, gr_cpu_grid buffer)
{
    const gr_slices *slices = group.slices;
    const gr_slice_axis *inner = &slices->axes[0];
    for (int64_t i = group.first, end = i + group.count; i < end;) {
        const int64_t run = gr_min(end - i, inner->extent - i % inner->extent);
        const gr_cpu_grid array = {gr_slice_at(slices, i).address + start * slices->stride_bytes,
                                   inner->stride_bytes, slices->stride_bytes};
        gr_cpu_isa->move(array, buffer, run, n, gr_itemsize(slices->dtype),
                         (gr_cpu_moving){.prefetches = true});
        buffer.address += run * buffer.row_stride_bytes;
        i += run;
    }
}

void gr_cpu_read_keys(gr_slice_group group, int64_t start, int64_t n, bool inverts, char *keys,
                      int64_t pitch_bytes)
{
    const gr_slices *slices = group.slices;
    const gr_cpu_loops *isa = gr_cpu_isa;
    const int itemsize = gr_itemsize(slices->dtype);
    if (slices->stride_bytes == itemsize) {
        for (int64_t i = 0; i < group.count; i++) {
            const int64_t address = gr_slice_at(slices, group.first + i).address + start * itemsize;
            const gr_cpu_values row = {gr_cpu_pointer(address), 0};
            isa->make_keys(keys + i * pitch_bytes, row, 1, n, slices->dtype, inverts);
        }
        return;
    }
    _Alignas(GR_CPU_ALIGNMENT) char block[GR_CPU_LIGHT_BLOCK_BYTES];
    const int64_t most = (int64_t)sizeof block / gr_key_bytes(slices) / group.count;
    for (int64_t done = 0; done < n; done += most) {
        const int64_t length = gr_min(most, n - done);
        const gr_cpu_grid buffer = {(intptr_t)block, length * itemsize, itemsize};
        gr_cpu_copy_slices(group, start + done, length, buffer);
        for (int64_t i = 0; i < group.count; i++) {
            const gr_cpu_values row = {block + i * length * itemsize, 0};
            isa->make_keys(keys + i * pitch_bytes + done * gr_key_bytes(slices), row, 1, length,
                           slices->dtype, inverts);
        }
    }
}
