/* Loops that move elements without looking at them. */
#ifndef GR_CPU_VECTOR_COPY_H
#define GR_CPU_VECTOR_COPY_H

#include "cpu/vector/lanes.h"

GR_INLINE void copy_strided(char *restrict to, int64_t to_stride, const char *restrict from,
                            int64_t from_stride, int64_t n, int64_t itemsize)
{
#pragma GCC unroll 4
    for (int64_t i = 0; i < n; i++) memcpy(to + i * to_stride, from + i * from_stride, itemsize);
}

/* With its stride a constant, a gather becomes whole loads and shuffles. */
GR_INLINE void gather_every(char *restrict to, const char *restrict from, int64_t step, int64_t n,
                            int itemsize)
{
    for (int64_t i = 0; i < n; i++) set_bits(to, i, itemsize, bits_at(from, i * step, itemsize));
}

GR_INLINE void copy_row(char *to, int64_t to_stride, const char *from, int64_t from_stride,
                        int64_t n, int itemsize)
{
    const int64_t size = itemsize;
    const bool gathers = to_stride == size && size <= 8;
    if (to_stride == size && from_stride == size)
        memmove(to, from, (size_t)(n * size)); /* A store may copy an operand onto itself. */
    else if (gathers && from_stride == 0)
        gather_every(to, from, 0, n, itemsize);
    else if (gathers && from_stride == -size)
        gather_every(to, from, -1, n, itemsize);
    else if (gathers && from_stride == 3 * size)
        gather_every(to, from, 3, n, itemsize);
    else if (gathers && from_stride == 4 * size)
        gather_every(to, from, 4, n, itemsize);
    else if (to != from)
        copy_strided(to, to_stride, from, from_stride, n, size);
}

GR_INLINE char *grid_at(gr_cpu_grid g, int64_t row, int64_t column)
{
    return gr_cpu_pointer(g.address + row * g.row_stride_bytes + column * g.column_stride_bytes);
}

GR_INLINE int64_t longer_step(gr_cpu_grid a, gr_cpu_grid b)
{
    return gr_max(gr_abs(a.column_stride_bytes), gr_abs(b.column_stride_bytes));
}

/* Deals dense elements out to a few dense rows, in one pass. */
GR_INLINE void deal(gr_cpu_grid to, const char *from, int n_rows, int64_t n_columns, int itemsize)
{
    INDEPENDENT
    for (int64_t j = 0; j < n_columns; j++)
        for (int r = 0; r < n_rows; r++)
            set_bits(grid_at(to, r, 0), j, itemsize, bits_at(from, j * n_rows + r, itemsize));
}

/* The reverse: takes an element from each of a few dense rows in turn. */
GR_INLINE void weave(char *to, gr_cpu_grid from, int n_rows, int64_t n_columns, int itemsize)
{
    INDEPENDENT
    for (int64_t j = 0; j < n_columns; j++)
        for (int r = 0; r < n_rows; r++)
            set_bits(to, j * n_rows + r, itemsize, bits_at(grid_at(from, r, 0), j, itemsize));
}

GR_INLINE gr_cpu_grid transposed(gr_cpu_grid g)
{
    return (gr_cpu_grid){g.address, g.column_stride_bytes, g.row_stride_bytes};
}

/* Whether the grid's columns are dense, and follow each other in memory. */
GR_INLINE bool is_packed(gr_cpu_grid g, int64_t n_rows, int itemsize)
{
    return g.row_stride_bytes == itemsize && g.column_stride_bytes == n_rows * itemsize;
}

/* Whether there is a loop that deals `packed` out to `rows`, and one for the reverse. */
GR_INLINE bool is_dealt(gr_cpu_grid rows, gr_cpu_grid packed, int64_t n_rows, int itemsize)
{
    return ((n_rows >= 2 && n_rows <= 4) || n_rows == 8) && is_packed(packed, n_rows, itemsize) &&
           (itemsize == 1 || itemsize == 2 || itemsize == 4 || itemsize == 8) &&
           rows.column_stride_bytes == itemsize;
}

GR_INLINE void deal_or_weave(bool deals, gr_cpu_grid to, gr_cpu_grid from, int n_rows,
                             int64_t n_columns, int itemsize)
{
    if (deals)
        deal(to, grid_at(from, 0, 0), n_rows, n_columns, itemsize);
    else
        weave(grid_at(to, 0, 0), from, n_rows, n_columns, itemsize);
}

GR_INLINE void copy_rows(gr_cpu_grid to, gr_cpu_grid from, int64_t n_rows, int64_t n_columns,
                         int itemsize)
{
    const bool deals = is_dealt(to, from, n_rows, itemsize);
    if (deals || is_dealt(from, to, n_rows, itemsize)) {
        switch (n_rows) {
        case 2: deal_or_weave(deals, to, from, 2, n_columns, itemsize); return;
        case 3: deal_or_weave(deals, to, from, 3, n_columns, itemsize); return;
        case 4: deal_or_weave(deals, to, from, 4, n_columns, itemsize); return;
        default: deal_or_weave(deals, to, from, 8, n_columns, itemsize); return;
        }
    }
    const int64_t stride = longer_step(to, from);
    const bool transposes =
        n_rows > 1 && stride > itemsize &&
        gr_min(gr_abs(to.row_stride_bytes), gr_abs(from.row_stride_bytes)) < stride;
    const int64_t piece = transposes ? gr_round_up(gr_ceil_div(GR_CPU_STRIDED_PIECE_BYTES, stride),
                                                   GR_CPU_STRIDED_PIECE_GRAIN)
                                     : n_columns;
    const bool prefetches = transposes && is_packed(from, n_rows, itemsize);
    for (int64_t column = 0; column < n_columns; column += piece) {
        const int64_t n = gr_min(piece, n_columns - column);
        const char *ahead = grid_at(from, 0, column + 2 * piece);
        for (int64_t r = 0; r < n_rows; r++) {
            /* The hardware does not prefetch such bursts. */
            if (prefetches)
                for (int64_t i = 0; i < n * itemsize; i += 64, ahead += 64)
                    __builtin_prefetch(ahead);
            copy_row(grid_at(to, r, column), to.column_stride_bytes, grid_at(from, r, column),
                     from.column_stride_bytes, n, itemsize);
        }
    }
}

/* Of two grids with dense rows, only one can be far away in memory: that with the wider pitch. */
static void copy_dense_rows(gr_cpu_grid to, gr_cpu_grid from, int64_t n_rows, int64_t row_bytes)
{
    const gr_cpu_grid far = gr_abs(to.row_stride_bytes) > gr_abs(from.row_stride_bytes) ? to : from;
    const bool leaps = gr_abs(far.row_stride_bytes) > 2 * row_bytes;
    for (int64_t r = 0; r < n_rows; r++) {
        if (leaps && r + GR_CPU_ROWS_AHEAD < n_rows)
            gr_cpu_prefetch_runs(grid_at(far, r + GR_CPU_ROWS_AHEAD, 0), 0, 1, row_bytes);
        memmove(grid_at(to, r, 0), grid_at(from, r, 0), (size_t)row_bytes);
    }
}

GR_INLINE void move_bytes(char *to, const char *from, int64_t size)
{
    if (size == VECTOR_BYTES)
        store_vector(to, load_vector(from));
    else
        memmove(to, from, (size_t)size);
}

/* An item of `size` bytes or more is moves of that size, of which the last two may overlap. */
GR_INLINE void copy_items_by(gr_cpu_grid to, gr_cpu_grid from, int64_t n_rows, int64_t n_columns,
                             int64_t itemsize, int64_t size)
{
    const int64_t last = itemsize - size;
    for (int64_t r = 0; r < n_rows; r++) {
        char *target = grid_at(to, r, 0);
        const char *source = grid_at(from, r, 0);
        for (int64_t j = 0; j < n_columns; j++) {
            move_bytes(target, source, size);
            for (int64_t at = size; size == VECTOR_BYTES && at < last; at += size) {
                store_vector(target + at, load_vector(source + at));
                ONE_AT_A_TIME;
            }
            move_bytes(target + last, source + last, size);
            target += to.column_stride_bytes;
            source += from.column_stride_bytes;
        }
    }
}

/* For items of any size but a dtype's: stored states, and short rows. */
static void copy_items(gr_cpu_grid to, gr_cpu_grid from, int64_t n_rows, int64_t n_columns,
                       int64_t itemsize)
{
    if (to.column_stride_bytes == itemsize && from.column_stride_bytes == itemsize)
        copy_dense_rows(to, from, n_rows, n_columns * itemsize);
    else if (itemsize > GR_CPU_ITEM_BYTES)
        copy_items_by(to, from, n_rows, n_columns, itemsize, itemsize);
    else if (itemsize >= VECTOR_BYTES)
        copy_items_by(to, from, n_rows, n_columns, itemsize, VECTOR_BYTES);
    else if (itemsize > 16)
        copy_items_by(to, from, n_rows, n_columns, itemsize, 16);
    else if (itemsize > 8)
        copy_items_by(to, from, n_rows, n_columns, itemsize, 8);
    else if (itemsize > 4)
        copy_items_by(to, from, n_rows, n_columns, itemsize, 4);
    else
        copy_items_by(to, from, n_rows, n_columns, itemsize, 2);
}

/* Every other element, for `bytes` of `to`: half a vector or more. It reads the gap after the last
 * one too. */
GR_INLINE void gather_halves(char *to, const char *from, int64_t bytes, int itemsize)
{
    enum { HALF = VECTOR_BYTES / 2 };
    int64_t at = 0;
    for (; at + VECTOR_BYTES <= bytes; at += VECTOR_BYTES) {
        const char *pair = from + 2 * at;
        store_vector(to + at,
                     even_lanes(load_vector(pair), load_vector(pair + VECTOR_BYTES), itemsize));
    }
    for (; at < bytes; at += HALF) {
        const int64_t start = gr_min(at, bytes - HALF);
        const vector x = load_vector(from + 2 * start), even = even_lanes(x, x, itemsize);
        memcpy(to + start, &even, HALF);
    }
}

/* A step of 2 is common enough to be read in four streams: the quarters of the rows, or of a lone
 * row. A row's last element has no gap after it, and goes by itself. */
GR_INLINE void gather_halved_rows(gr_cpu_grid to, gr_cpu_grid from, int64_t n_rows,
                                  int64_t n_columns, int itemsize)
{
    const int64_t bytes = (n_columns - 1) * itemsize;
    const bool is_cut = n_rows < STREAMS && 2 * bytes >= GR_CPU_QUARTERED_BYTES;
    const int64_t n_pieces = is_cut ? count_turns(bytes / GR_CPU_TURN_BYTES - STREAMS) : 0;
    for (int64_t turn = 0, n_turns = count_turns(n_rows); turn < n_turns; turn++) {
        const int64_t r = group_at(turn, n_turns);
        if (r >= n_rows) continue;
        char *target = grid_at(to, r, 0);
        const char *source = grid_at(from, r, 0);
        for (int64_t i = 0; i < n_pieces; i++) {
            const int64_t at = group_at(i, n_pieces) * GR_CPU_TURN_BYTES;
            gather_halves(target + at, source + 2 * at, GR_CPU_TURN_BYTES, itemsize);
        }
        const int64_t done = n_pieces * GR_CPU_TURN_BYTES;
        gather_halves(target + done, source + 2 * done, bytes - done, itemsize);
        memcpy(target + bytes, source + 2 * bytes, (size_t)itemsize);
    }
}

static bool has_halved_rows(gr_cpu_grid to, gr_cpu_grid from, int64_t n_columns, int itemsize)
{
    const bool is_word = itemsize == 1 || itemsize == 2 || itemsize == 4 || itemsize == 8;
    return is_word && to.column_stride_bytes == itemsize &&
           from.column_stride_bytes == 2 * (int64_t)itemsize &&
           (n_columns - 1) * itemsize >= VECTOR_BYTES / 2;
}

/* The inner loop should be long, and should not leap through memory. */
GR_INLINE bool prefers_columns(gr_cpu_grid to, gr_cpu_grid from, int64_t n_rows, int64_t n_columns,
                               int itemsize)
{
    /* Long items repay a short loop, and are read in the order in which they lie. */
    if (itemsize >= GR_CPU_MIN_ROW_BYTES && n_rows > 1 && n_columns > 1)
        return gr_abs(from.row_stride_bytes) < gr_abs(from.column_stride_bytes);
    if (gr_min(n_rows, n_columns) < GR_CPU_MIN_DEPTH) return n_columns < n_rows;
    const int64_t across = longer_step(to, from);
    return across >= GR_CPU_STRIDED_PIECE_BYTES &&
           longer_step(transposed(to), transposed(from)) < across;
}

COMPILED_ONCE void copy_grid(gr_cpu_grid to, gr_cpu_grid from, int64_t n_rows, int64_t n_columns,
                             int itemsize)
{
    const bool has_dense_rows =
        to.column_stride_bytes == itemsize && from.column_stride_bytes == itemsize;
    if (to.row_stride_bytes == n_columns * to.column_stride_bytes &&
        from.row_stride_bytes == n_columns * from.column_stride_bytes) {
        n_columns *= n_rows;
        n_rows = 1;
    } else if (has_dense_rows && (n_rows == 1 || n_columns * itemsize > GR_CPU_ITEM_BYTES)) {
        copy_dense_rows(to, from, n_rows, n_columns * itemsize);
        return;
    } else if (has_dense_rows) { /* Each short row becomes one item of a single row. */
        itemsize *= (int)n_columns;
        n_columns = n_rows;
        n_rows = 1;
        to = transposed(to);
        from = transposed(from);
    } else if (!has_halved_rows(to, from, n_columns, itemsize) &&
               prefers_columns(to, from, n_rows, n_columns, itemsize)) {
        const int64_t longer = n_rows;
        n_rows = n_columns;
        n_columns = longer;
        to = transposed(to);
        from = transposed(from);
    }
    if (has_halved_rows(to, from, n_columns, itemsize)) {
        GR_WITH_WIDTH(itemsize, gather_halved_rows, to, from, n_rows, n_columns);
        return;
    }
    switch (itemsize) {
    case 1: copy_rows(to, from, n_rows, n_columns, 1); break;
    case 2: copy_rows(to, from, n_rows, n_columns, 2); break;
    case 4: copy_rows(to, from, n_rows, n_columns, 4); break;
    case 8: copy_rows(to, from, n_rows, n_columns, 8); break;
    case 16: copy_rows(to, from, n_rows, n_columns, 16); break;
    default: copy_items(to, from, n_rows, n_columns, itemsize); break;
    }
}

static void count_grid(gr_cpu_grid to, gr_cpu_grid counter, int64_t n_rows, int64_t n_columns)
{
    for (int64_t r = 0; r < n_rows; r++) {
        int64_t *row = (int64_t *)grid_at(to, r, 0);
        int64_t value = counter.address + r * counter.row_stride_bytes;
        for (int64_t i = 0; i < n_columns; i++, value += counter.column_stride_bytes)
            row[i] = value;
    }
}

static void swap_bytes(void *values, int dtype, int64_t n)
{
    const int parts = gr_dtype_in(dtype, GR_COMPLEXES) ? 2 : 1;
    const int size = gr_itemsize(dtype) / parts;
    uint16_t *b16 = values;
    uint32_t *b32 = values;
    uint64_t *b64 = values;
    n *= parts;
    if (size == 2)
        for (int64_t i = 0; i < n; i++) b16[i] = __builtin_bswap16(b16[i]);
    if (size == 4)
        for (int64_t i = 0; i < n; i++) b32[i] = __builtin_bswap32(b32[i]);
    if (size == 8)
        for (int64_t i = 0; i < n; i++) b64[i] = __builtin_bswap64(b64[i]);
}

/* An element is `parts` words of `size` bytes. Bit operations, unlike a choice between two loads,
 * leave the compiler no branch to keep. */
GR_INLINE void blend(void *restrict to, const uint8_t *mask, bool flip, const void *a,
                     const void *b, bool b_is_scalar, int size, int parts, int64_t n)
{
    ROLLED
    for (int64_t i = 0; i < n; i++) {
        /* Negated as a byte and then widened, 1 becomes all ones in the fewest instructions. */
        const int8_t byte = (int8_t)(0 - (mask[i] ^ flip));
        const uint64_t keep = (uint64_t)(int64_t)byte;
        for (int p = 0; p < parts; p++) {
            const uint64_t other = bits_at(b, b_is_scalar ? p : i * parts + p, size);
            set_bits(to, i * parts + p, size,
                     other ^ ((bits_at(a, i * parts + p, size) ^ other) & keep));
        }
    }
}

GR_INLINE void blend_any(void *to, const uint8_t *mask, bool flip, const void *a, const void *b,
                         bool b_is_scalar, int itemsize, int64_t n)
{
    switch (itemsize) {
    case 1: blend(to, mask, flip, a, b, b_is_scalar, 1, 1, n); break;
    case 2: blend(to, mask, flip, a, b, b_is_scalar, 2, 1, n); break;
    case 4: blend(to, mask, flip, a, b, b_is_scalar, 4, 1, n); break;
    case 8: blend(to, mask, flip, a, b, b_is_scalar, 8, 1, n); break;
    default: blend(to, mask, flip, a, b, b_is_scalar, 8, 2, n); break;
    }
}

static void select_values(void *to, const uint8_t *mask, bool flip, const void *a, const void *b,
                          bool b_is_scalar, int itemsize, int64_t n)
{
    if (b_is_scalar)
        blend_any(to, mask, flip, a, b, true, itemsize, n);
    else
        blend_any(to, mask, flip, a, b, false, itemsize, n);
}

#endif
