/* One pass over a tile in unsigned words of one width. words.h includes it once for each width,
 * with WORD, SIGNED_WORD, TOTAL_WORD and NAMED defined. */

/* Before AVX-512, x86 compares 64-bit words only as signed. So their TOTAL_WORD, the type of a
 * running result, is signed, and within a pass their keys have this bit turned. */
GR_INLINE WORD NAMED(key_bias)(word_op op)
{
    return (WORD)(sizeof(WORD) == 8 && makes_keys(op) ? GR_SIGN_BIT : 0);
}

GR_INLINE WORD NAMED(word_start)(word_op op)
{
    return (WORD)word_neutral(op) ^ NAMED(key_bias)(op);
}

GR_INLINE TOTAL_WORD NAMED(word_join)(word_op op, TOTAL_WORD a, TOTAL_WORD b)
{
    switch (op) {
    case ADD:
    case NONZERO: return (TOTAL_WORD)(a + b);
    case MULTIPLY: return (TOTAL_WORD)(1U * a * b);
    case AND: return a & b;
    case OR: return a | b;
    case XOR: return a ^ b;
    default: return a > b ? a : b;
    }
}

GR_INLINE WORD NAMED(word_term)(word_op op, const char *values, int64_t i, int itemsize, keying k)
{
    const WORD x = (WORD)bits_at(values, i, itemsize);
    const WORD flip = (WORD)k.flip ^ NAMED(key_bias)(op);
    if (op == HIGHEST_FLOAT) {
        const WORD turned = (SIGNED_WORD)x < 0 ? flip ^ (WORD)k.magnitude : flip;
        return (WORD)((x ^ turned) + (WORD)k.rotation);
    }
    if (op == HIGHEST) return x ^ flip;
    if (op == NONZERO) return x != 0;
    if (itemsize == sizeof(WORD)) return x;
    return op == ADD ? x ^ flip : (WORD)((x ^ flip) - flip);
}

/* The reverse of word_term, for the two ops that make keys. Every NaN becomes the one that a state
 * finishes as, so that a result has the same bits with states and without. */
GR_INLINE WORD NAMED(word_of_key)(word_op op, WORD key, keying k)
{
    if (op == HIGHEST) return key ^ (WORD)k.flip;
    const WORD turned = (WORD)(key - (WORD)k.rotation) ^ (WORD)k.flip;
    const WORD negative = (WORD)((SIGNED_WORD)turned >> (8 * sizeof(WORD) - 1));
    const WORD x = turned ^ (negative & (WORD)k.magnitude);
    const WORD nans = (WORD)count_nans(sizeof(WORD) == 4 ? GR_F32 : GR_F64);
    const WORD infinity = (WORD)((WORD)k.magnitude - nans), quiet_bit = (WORD)(nans / 2 + 1);
    return (x & (WORD)k.magnitude) > infinity ? infinity | quiet_bit : x;
}

/* Joins column `j` of a few rows to its result. */
GR_INLINE void NAMED(word_column)(word_op op, int itemsize, keying k, gr_cpu_values rows,
                                  int n_rows, int64_t j, TOTAL_WORD *results)
{
    TOTAL_WORD result = results[j];
    for (int r = 0; r < n_rows; r++)
        result =
            NAMED(word_join)(op, result, NAMED(word_term)(op, row_at(rows, r), j, itemsize, k));
    results[j] = result;
}

/* As for floats, a row is dealt out to chains, and its odd elements come first. */
GR_INLINE void NAMED(start_chains)(word_op op, int itemsize, keying k, const char *row, int64_t n,
                                   TOTAL_WORD *chains)
{
    const int lanes = count_chains(itemsize);
    const WORD head = (WORD)((uint64_t)(n - 1) % lanes + 1);
    ACROSS_CHAINS
    for (WORD j = 0; j < (WORD)lanes; j++) {
        const WORD term = NAMED(word_term)(op, row, (int64_t)j, itemsize, k);
        chains[j] = (TOTAL_WORD)(ignores_repeats(op) || j < head ? term : NAMED(word_start)(op));
    }
    for (int64_t i = (int64_t)head; i < n; i += lanes) {
        const gr_cpu_values one = {row + i * itemsize, 0};
        ACROSS_CHAINS
        for (int j = 0; j < lanes; j++) NAMED(word_column)(op, itemsize, k, one, 1, j, chains);
        ONE_AT_A_TIME;
    }
}

GR_INLINE TOTAL_WORD NAMED(join_chains)(word_op op, int itemsize, const TOTAL_WORD *chains)
{
    TOTAL_WORD result = NAMED(word_start)(op);
    ACROSS_CHAINS
    for (int j = 0; j < count_chains(itemsize); j++)
        result = NAMED(word_join)(op, result, chains[j]);
    return result;
}

GR_INLINE TOTAL_WORD NAMED(word_row)(word_op op, int itemsize, keying k, const char *row, int64_t n)
{
    if (n >= count_chains(itemsize)) {
        TOTAL_WORD chains[GR_CPU_MIN_ROW_BYTES];
        NAMED(start_chains)(op, itemsize, k, row, n, chains);
        return NAMED(join_chains)(op, itemsize, chains);
    }
    TOTAL_WORD result = NAMED(word_start)(op);
    ROLLED
    for (int64_t j = 0; j < n; j++) {
        result = NAMED(word_join)(op, result, NAMED(word_term)(op, row, j, itemsize, k));
        ONE_AT_A_TIME;
    }
    return result;
}

/* Reads the runs side by side, and returns how far. It leaves enough for the chains of word_row. */
GR_INLINE int64_t NAMED(word_bundle)(word_op op, int itemsize, keying k, bundle rows,
                                     TOTAL_WORD *results)
{
    _Alignas(64) TOTAL_WORD chains[STREAMS][GR_CPU_MIN_ROW_BYTES];
    const int lanes = count_chains(itemsize);
    const int64_t step = 4 * (int64_t)lanes, end = (rows.length - lanes) / step * step;
    ROLLED
    for (int q = 0; q < rows.count; q++)
        for (int j = 0; j < lanes; j++) chains[q][j] = NAMED(word_start)(op);
    for (int64_t i = 0; i < end; i += step) {
        ROLLED
        for (int q = 0; q < rows.count; q++) {
            const gr_cpu_values four = {row_at(rows.runs, q) + i * itemsize,
                                        (int64_t)lanes * itemsize};
            ACROSS_CHAINS
            for (int j = 0; j < lanes; j++)
                NAMED(word_column)(op, itemsize, k, four, 4, j, chains[q]);
        }
    }
    ROLLED
    for (int q = 0; q < rows.count; q++) results[q] = NAMED(join_chains)(op, itemsize, chains[q]);
    return end;
}

GR_INLINE void NAMED(word_rows)(word_op op, int itemsize, keying k, const gr_cpu_tile *tile,
                                TOTAL_WORD *results)
{
    for (int64_t i = 0, n = count_bundles(tile, itemsize); i < n; i++) {
        const bundle rows = bundle_at(tile, i, itemsize);
        const bool is_long = is_common(op) && rows.length > 2 * GR_CPU_SHORT_ROW;
        TOTAL_WORD starts[STREAMS], total = NAMED(word_start)(op);
        const int64_t done = is_long ? NAMED(word_bundle)(op, itemsize, k, rows, starts) : 0;
        ROLLED
        for (int q = 0; q < rows.count; q++) {
            const int64_t left = rows.length - done + (q == STREAMS - 1 ? rows.n_extra : 0);
            const TOTAL_WORD rest =
                NAMED(word_row)(op, itemsize, k, row_at(rows.runs, q) + done * itemsize, left);
            total = rows.cell_step == 0 ? NAMED(word_join)(op, total, rest) : rest;
            if (is_long) total = NAMED(word_join)(op, total, starts[q]);
            results[rows.cell + q * rows.cell_step] = total;
        }
    }
}

GR_INLINE void NAMED(word_columns)(word_op op, int itemsize, keying k, const gr_cpu_tile *tile,
                                   TOTAL_WORD *results)
{
    const int64_t n = tile->n_columns, quarter = is_common(op) ? tile->n_rows / STREAMS : 0;
    ROLLED
    for (int64_t j = 0; j < n; j++) results[j] = NAMED(word_start)(op);
    for (int64_t r = 0; r < quarter; r++) {
        const gr_cpu_values rows = {row_at(tile->values, r), quarter * tile->values.pitch_bytes};
        INDEPENDENT
        ROLLED
        for (int64_t j = 0; j < n; j++)
            NAMED(word_column)(op, itemsize, k, rows, STREAMS, j, results);
        ONE_AT_A_TIME;
    }
    for (int64_t r = STREAMS * quarter; r < tile->n_rows; r++) {
        const gr_cpu_values row = {row_at(tile->values, r), 0};
        INDEPENDENT
        ROLLED
        for (int64_t j = 0; j < n; j++) NAMED(word_column)(op, itemsize, k, row, 1, j, results);
        ONE_AT_A_TIME;
    }
}

/* Writes a result for each cell: an element if the op makes keys, and else a uint64_t. */
GR_INLINE void NAMED(word_pass)(word_op op, int itemsize, keying k, const gr_cpu_tile *given,
                                void *restrict cells)
{
    const gr_cpu_tile tile = *given; /* A copy, which no store to a result can change. */
    PER_CELL(TOTAL_WORD, results);
    if (tile.along_rows)
        NAMED(word_rows)(op, itemsize, k, &tile, results);
    else
        NAMED(word_columns)(op, itemsize, k, &tile, results);
    const int64_t n = gr_cpu_tile_cells(&tile);
    ROLLED
    for (int64_t j = 0; j < n; j++) {
        if (makes_keys(op))
            ((WORD *)cells)[j] = NAMED(word_of_key)(op, (WORD)results[j] ^ NAMED(key_bias)(op), k);
        else
            ((uint64_t *)cells)[j] = (WORD)results[j];
    }
}

/* The first place in a row that holds `target`, if any does. */
GR_INLINE int64_t NAMED(word_find)(const WORD *row, int64_t n, WORD target)
{
    enum { PIECE = GR_CPU_SEARCHED_ELEMENTS };
    int64_t start = 0;
    for (; start + PIECE < n; start += PIECE) {
        WORD found = 0;
#pragma GCC unroll 4
        for (int i = 0; i < PIECE; i++) found |= row[start + i] == target ? (WORD)-1 : 0;
        if (found) break;
    }
    /* Counted back from the piece's end, the first place is the highest. */
    TOTAL_WORD highest = 0, back = PIECE - 1;
    const int64_t end = gr_min(start + PIECE, n);
    ROLLED
    for (int64_t i = start; i < end; i++, back--) {
        const TOTAL_WORD here = back & (row[i] == target ? (TOTAL_WORD)-1 : 0);
        highest = here > highest ? here : highest;
    }
    return start + PIECE - 1 - (int64_t)highest;
}

/* Gives the first place in each cell that holds its element of `sought`, if any does. */
static void NAMED(word_locate)(const gr_cpu_tile *tile, const void *sought,
                               uint64_t *restrict cells)
{
    PER_CELL(WORD, places);
    const WORD *targets = sought;
    const int64_t n = gr_cpu_tile_cells(tile);
    if (tile->along_rows) {
        for (int64_t r = 0; r < n; r++)
            cells[r] = (uint64_t)NAMED(word_find)((const WORD *)row_at(tile->values, r),
                                                  tile->n_columns, targets[r]);
        return;
    }
    memset(places, 0, (size_t)n * sizeof *places);
    /* From the last row back, four at a time, so that the first match is written last. */
    for (int64_t last = tile->n_rows - 1; last >= 0; last -= 4) {
        INDEPENDENT
        ROLLED
        for (int64_t j = 0; j < n; j++) {
            WORD place = places[j];
            for (int i = 0; i < 4; i++) {
                const int64_t r = gr_max(last - i, 0);
                place = ((const WORD *)row_at(tile->values, r))[j] == targets[j] ? (WORD)r : place;
            }
            places[j] = place;
        }
    }
    ROLLED
    for (int64_t j = 0; j < n; j++) cells[j] = places[j];
}

#undef WORD
#undef SIGNED_WORD
#undef TOTAL_WORD
#undef NAMED
