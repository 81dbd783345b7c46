#include "cpu/map/lookup.h"

#include "cpu/map/block.h"
#include "cpu/vector/isa.h"

enum { ADDRESSES = 0 }; /* In place of an item size, for LOCATE. */

GR_INLINE int64_t index_at(const char *indices, int dtype, int64_t i)
{
    if (dtype == GR_I32) return ((const int32_t *)indices)[i];
    return dtype == GR_U32 ? ((const uint32_t *)indices)[i] : ((const int64_t *)indices)[i];
}

/* Returns whether any index was out of range. `dtype` and `itemsize` are constants once inlined. */
GR_INLINE bool look_up(gr_table table, char *to, int itemsize, const char *indices, int dtype,
                       int64_t count)
{
    bool is_outside = false;
    for (int64_t i = 0; i < count; i++) {
        const int64_t index = index_at(indices, dtype, i);
        int64_t address =
            (int64_t)((uint64_t)table.address + (uint64_t)index * (uint64_t)table.stride_bytes);
        /* The usual case takes one branch, which leaves room for more loads in flight. */
        if (__builtin_expect((uint64_t)index >= (uint64_t)table.count, 0))
            address = gr_table_locate(&table, index, gr_dtype_in(dtype, GR_SIGNED), &is_outside);
        if (itemsize == ADDRESSES)
            ((int64_t *)to)[i] = address;
        else
            memcpy(to + i * itemsize, gr_cpu_pointer(address), (size_t)itemsize);
    }
    return is_outside;
}

GR_INLINE bool look_up_any_size(gr_table table, char *to, int itemsize, const char *indices,
                                int dtype, int64_t count)
{
    switch (itemsize) {
    case ADDRESSES: return look_up(table, to, ADDRESSES, indices, dtype, count);
    case 1: return look_up(table, to, 1, indices, dtype, count);
    case 2: return look_up(table, to, 2, indices, dtype, count);
    case 4: return look_up(table, to, 4, indices, dtype, count);
    case 8: return look_up(table, to, 8, indices, dtype, count);
    default: return look_up(table, to, 16, indices, dtype, count);
    }
}

static bool look_up_any(gr_table table, char *to, int itemsize, const char *indices, int dtype,
                        int64_t count)
{
    switch (dtype) {
    case GR_I32: return look_up_any_size(table, to, itemsize, indices, GR_I32, count);
    case GR_U32: return look_up_any_size(table, to, itemsize, indices, GR_U32, count);
    case GR_I64: return look_up_any_size(table, to, itemsize, indices, GR_I64, count);
    default: return look_up_any_size(table, to, itemsize, indices, GR_U64, count);
    }
}

void gr_cpu_look_up(const gr_program *program, gr_instruction in, char *to, const char *indices,
                    int64_t count)
{
    const gr_table table = gr_table_of(program, in);
    const int itemsize = in.opcode == GR_LOCATE ? ADDRESSES : gr_itemsize(in.a);
    if (look_up_any(table, to, itemsize, indices, in.dtype, count))
        __atomic_store_n((char *)gr_cpu_pointer(table.doubt), 1, __ATOMIC_RELAXED);
    if (table.is_swapped) gr_cpu_isa->swap_bytes(to, in.a, count);
    if (in.a == GR_BOOL)
        for (int64_t i = 0; i < count; i++) to[i] = (char)(to[i] != 0);
}
