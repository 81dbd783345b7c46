/* One pass over a tile in unsigned words of one width. words.h includes it once for each width,
 * with WORD, SIGNED_WORD and NAMED defined. */

GR_INLINE WORD NAMED(word_join)(word_op op, WORD a, WORD b)
{
    switch (op) {
    case ADD:
    case NONZERO: return (WORD)(a + b);
    case MULTIPLY: return (WORD)(1U * a * b);
    case AND: return a & b;
    case OR: return a | b;
    case XOR: return a ^ b;
    case HIGHEST:
    case HIGHEST_FLOAT: return a > b ? a : b;
    default: return a < b ? a : b;
    }
}

/* `position` and `target` serve FIRST_EQUAL alone. */
GR_INLINE WORD NAMED(word_term)(word_op op, const char *values, int64_t i, int itemsize, keying k,
                                WORD position, WORD target)
{
    const WORD x = (WORD)bits_at(values, i, itemsize);
    const WORD negative = (WORD)((SIGNED_WORD)x >> (8 * sizeof(WORD) - 1));
    if (op == HIGHEST_FLOAT)
        return (WORD)((x ^ (negative & (WORD)k.magnitude) ^ (WORD)k.flip) + (WORD)k.rotation);
    if (op == HIGHEST) return x ^ (WORD)k.flip;
    if (op == FIRST_EQUAL) return position | (x == target ? 0 : (WORD)-1);
    if (op == NONZERO) return x != 0;
    if (itemsize == sizeof(WORD)) return x;
    return op == ADD ? x ^ (WORD)k.flip : (WORD)((x ^ (WORD)k.flip) - (WORD)k.flip);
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

GR_INLINE void NAMED(word_rows)(word_op op, int itemsize, keying k, const gr_cpu_tile *tile,
                                uint64_t *cells)
{
    for (int64_t r = 0; r < tile->n_rows; r++) {
        const tile_row row = row_of(tile, r, itemsize);
        const WORD target = op == FIRST_EQUAL ? (WORD)cells[r] : 0;
        WORD result = (WORD)word_neutral(op), position = 0;
        for (int64_t i = 0; i < row.length; i++, position++)
            result = NAMED(word_join)(
                op, result, NAMED(word_term)(op, row.data, i, itemsize, k, position, target));
        cells[r] = result;
    }
}

/* `places` is NULL, or keeps the row in which each result last changed. */
GR_INLINE void NAMED(word_group)(word_op op, int itemsize, keying k, const gr_cpu_tile *tile,
                                 int64_t first_row, int n_rows, WORD *results, WORD *places)
{
    const gr_cpu_values values = tile->values;
    const int64_t n = tile->n_columns;
    INDEPENDENT
    for (int64_t j = 0; j < n; j++) {
        WORD result = results[j], place = places ? places[j] : 0;
        for (int i = 0; i < n_rows; i++) {
            const WORD term =
                NAMED(word_term)(op, row_at(values, first_row + i), j, itemsize, k, 0, 0);
            place = term > result ? (WORD)(first_row + i) : place;
            result = NAMED(word_join)(op, result, term);
        }
        results[j] = result;
        if (places) places[j] = place;
    }
}

/* Leaves a result for each column in `cells` (or the tile's own), and if it `locates`, the first
 * row that holds that result in `rows`. */
GR_INLINE void NAMED(word_columns)(word_op op, int itemsize, keying k, const gr_cpu_tile *tile,
                                   uint64_t *cells, bool locates, uint64_t *rows)
{
    PER_CELL(WORD, results);
    PER_CELL(WORD, places);
    const int64_t n = tile->n_columns;
    for (int64_t j = 0; j < n; j++) {
        results[j] = (WORD)word_neutral(op);
        if (locates) places[j] = 0;
    }
    const int64_t n_single = reads_in_order(tile) ? tile->n_rows : tile->n_rows % 4;
    int64_t r = 0;
    for (; r < n_single; r++)
        NAMED(word_group)(op, itemsize, k, tile, r, 1, results, locates ? places : NULL);
    for (; r < tile->n_rows; r += 4)
        NAMED(word_group)(op, itemsize, k, tile, r, 4, results, locates ? places : NULL);
    if (!locates && (op == HIGHEST || op == HIGHEST_FLOAT) && tile->results) {
        WORD *restrict elements = tile->results;
        for (int64_t j = 0; j < n; j++) elements[j] = NAMED(word_of_key)(op, results[j], k);
        return;
    }
    for (int64_t j = 0; j < n; j++) {
        cells[j] = results[j];
        if (locates) rows[j] = places[j];
    }
}

/* Leaves a result for each cell in `cells`, where FIRST_EQUAL also finds its targets. */
GR_INLINE void NAMED(word_pass)(word_op op, int itemsize, keying k, const gr_cpu_tile *tile,
                                uint64_t *cells)
{
    if (op == FIRST_EQUAL || tile->along_rows)
        NAMED(word_rows)(op, itemsize, k, tile, cells);
    else
        NAMED(word_columns)(op, itemsize, k, tile, cells, false, NULL);
}

#undef WORD
#undef SIGNED_WORD
#undef NAMED
