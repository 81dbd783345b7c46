/* One pass over a tile in unsigned words of one width. words.h includes it once for each width,
 * with WORD and NAMED defined. */

GR_INLINE WORD NAMED(word_join)(word_op op, WORD a, WORD b)
{
    switch (op) {
    case ADD:
    case NONZERO: return (WORD)(a + b);
    case MULTIPLY: return (WORD)(1U * a * b);
    case AND: return a & b;
    case OR: return a | b;
    default: return a ^ b;
    }
}

GR_INLINE WORD NAMED(word_term)(word_op op, const char *values, int64_t i, int itemsize,
                                uint64_t sign)
{
    const WORD x = (WORD)bits_at(values, i, itemsize);
    const WORD flip = (WORD)sign;
    if (op == NONZERO) return x != 0;
    return itemsize == sizeof(WORD) ? x : (WORD)((x ^ flip) - flip);
}

/* Joins column `j` of a few rows to its result. */
GR_INLINE void NAMED(word_column)(word_op op, int itemsize, uint64_t sign, gr_cpu_values rows,
                                  int n_rows, int64_t j, WORD *results)
{
    WORD result = results[j];
    for (int r = 0; r < n_rows; r++)
        result =
            NAMED(word_join)(op, result, NAMED(word_term)(op, row_at(rows, r), j, itemsize, sign));
    results[j] = result;
}

/* A row is dealt out to chains, and its odd elements come first. */
GR_INLINE void NAMED(start_chains)(word_op op, int itemsize, uint64_t sign, const char *row,
                                   int64_t n, WORD *chains)
{
    const int lanes = count_chains(itemsize);
    const WORD head = (WORD)((uint64_t)(n - 1) % lanes + 1);
    ACROSS_CHAINS
    for (WORD j = 0; j < (WORD)lanes; j++) {
        const WORD term = NAMED(word_term)(op, row, (int64_t)j, itemsize, sign);
        chains[j] = (WORD)(ignores_repeats(op) || j < head ? term : (WORD)word_neutral(op));
    }
    for (int64_t i = (int64_t)head; i < n; i += lanes) {
        const gr_cpu_values one = {row + i * itemsize, 0};
        ACROSS_CHAINS
        for (int j = 0; j < lanes; j++) NAMED(word_column)(op, itemsize, sign, one, 1, j, chains);
        ONE_AT_A_TIME;
    }
}

GR_INLINE WORD NAMED(join_chains)(word_op op, int itemsize, const WORD *chains)
{
    WORD result = (WORD)word_neutral(op);
    ACROSS_CHAINS
    for (int j = 0; j < count_chains(itemsize); j++)
        result = NAMED(word_join)(op, result, chains[j]);
    return result;
}

GR_INLINE WORD NAMED(word_row)(word_op op, int itemsize, uint64_t sign, const char *row, int64_t n)
{
    if (n >= count_chains(itemsize)) {
        WORD chains[GR_CPU_MIN_ROW_BYTES];
        NAMED(start_chains)(op, itemsize, sign, row, n, chains);
        return NAMED(join_chains)(op, itemsize, chains);
    }
    WORD result = (WORD)word_neutral(op);
    ROLLED
    for (int64_t j = 0; j < n; j++) {
        result = NAMED(word_join)(op, result, NAMED(word_term)(op, row, j, itemsize, sign));
        ONE_AT_A_TIME;
    }
    return result;
}

/* Reads the runs side by side, and returns how far. It leaves enough for the chains of word_row. */
GR_INLINE int64_t NAMED(word_bundle)(word_op op, int itemsize, uint64_t sign, bundle rows,
                                     WORD *results)
{
    _Alignas(64) WORD chains[STREAMS][GR_CPU_MIN_ROW_BYTES];
    const int lanes = count_chains(itemsize);
    const int64_t step = 4 * (int64_t)lanes, end = (rows.length - lanes) / step * step;
    ROLLED
    for (int q = 0; q < rows.count; q++)
        for (int j = 0; j < lanes; j++) chains[q][j] = (WORD)word_neutral(op);
    for (int64_t i = 0; i < end; i += step) {
        ROLLED
        for (int q = 0; q < rows.count; q++) {
            const gr_cpu_values four = {row_at(rows.runs, q) + i * itemsize,
                                        (int64_t)lanes * itemsize};
            ACROSS_CHAINS
            for (int j = 0; j < lanes; j++)
                NAMED(word_column)(op, itemsize, sign, four, 4, j, chains[q]);
        }
    }
    ROLLED
    for (int q = 0; q < rows.count; q++) results[q] = NAMED(join_chains)(op, itemsize, chains[q]);
    return end;
}

GR_INLINE void NAMED(word_rows)(word_op op, int itemsize, uint64_t sign, const gr_cpu_tile *tile,
                                WORD *results)
{
    for (int64_t i = 0, n = count_bundles(tile, itemsize); i < n; i++) {
        const bundle rows = bundle_at(tile, i, itemsize);
        const bool is_long = is_common(op) && rows.length > 2 * GR_CPU_SHORT_ROW;
        WORD starts[STREAMS], total = (WORD)word_neutral(op);
        const int64_t done = is_long ? NAMED(word_bundle)(op, itemsize, sign, rows, starts) : 0;
        ROLLED
        for (int q = 0; q < rows.count; q++) {
            const int64_t left = rows.length - done + (q == STREAMS - 1 ? rows.n_extra : 0);
            const WORD rest =
                NAMED(word_row)(op, itemsize, sign, row_at(rows.runs, q) + done * itemsize, left);
            total = rows.cell_step == 0 ? NAMED(word_join)(op, total, rest) : rest;
            if (is_long) total = NAMED(word_join)(op, total, starts[q]);
            results[rows.cell + q * rows.cell_step] = total;
        }
    }
}

GR_INLINE void NAMED(word_columns)(word_op op, int itemsize, uint64_t sign, const gr_cpu_tile *tile,
                                   WORD *results)
{
    const int64_t n = tile->n_columns, quarter = is_common(op) ? tile->n_rows / STREAMS : 0;
    ROLLED
    for (int64_t j = 0; j < n; j++) results[j] = (WORD)word_neutral(op);
    for (int64_t r = 0; r < quarter; r++) {
        const gr_cpu_values rows = {row_at(tile->values, r), quarter * tile->values.pitch_bytes};
        INDEPENDENT
        ROLLED
        for (int64_t j = 0; j < n; j++)
            NAMED(word_column)(op, itemsize, sign, rows, STREAMS, j, results);
        ONE_AT_A_TIME;
    }
    for (int64_t r = STREAMS * quarter; r < tile->n_rows; r++) {
        const gr_cpu_values row = {row_at(tile->values, r), 0};
        INDEPENDENT
        ROLLED
        for (int64_t j = 0; j < n; j++) NAMED(word_column)(op, itemsize, sign, row, 1, j, results);
        ONE_AT_A_TIME;
    }
}

GR_INLINE void NAMED(word_pass)(word_op op, int itemsize, uint64_t sign, const gr_cpu_tile *given,
                                uint64_t *restrict cells)
{
    const gr_cpu_tile tile = *given; /* A copy, which no store to a result can change. */
    PER_CELL(WORD, results);
    if (tile.along_rows)
        NAMED(word_rows)(op, itemsize, sign, &tile, results);
    else
        NAMED(word_columns)(op, itemsize, sign, &tile, results);
    const int64_t n = gr_cpu_tile_cells(&tile);
    ROLLED
    for (int64_t j = 0; j < n; j++) cells[j] = results[j];
}

#undef WORD
#undef NAMED
