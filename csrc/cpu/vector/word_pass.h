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

GR_INLINE void NAMED(word_rows)(word_op op, int itemsize, keying k, const gr_cpu_tile *tile,
                                uint64_t *lanes)
{
    const int64_t n = tile->n_columns;
    for (int64_t r = 0; r < tile->n_rows; r++) {
        const char *row = row_at(tile->values, r);
        const WORD target = op == FIRST_EQUAL ? (WORD)lanes[r] : 0;
        WORD result = (WORD)word_neutral(op), position = 0;
        for (int64_t i = 0; i < n; i++, position++)
            result = NAMED(word_join)(op, result,
                                      NAMED(word_term)(op, row, i, itemsize, k, position, target));
        lanes[r] = result;
    }
}

GR_INLINE void NAMED(word_group)(word_op op, int itemsize, keying k, const gr_cpu_tile *tile,
                                 int64_t first_row, int n_rows, const WORD *targets, WORD *results)
{
    const gr_cpu_values values = tile->values;
    const int64_t n = tile->n_columns;
    INDEPENDENT
    for (int64_t j = 0; j < n; j++) {
        const WORD target = op == FIRST_EQUAL ? targets[j] : 0;
        WORD result = results[j];
        for (int i = 0; i < n_rows; i++)
            result = NAMED(word_join)(op, result,
                                      NAMED(word_term)(op, row_at(values, first_row + i), j,
                                                       itemsize, k, (WORD)(first_row + i), target));
        results[j] = result;
    }
}

/* Leaves a result for each lane in `lanes`, where FIRST_EQUAL also finds its targets. */
GR_INLINE void NAMED(word_pass)(word_op op, int itemsize, keying k, const gr_cpu_tile *tile,
                                uint64_t *lanes)
{
    if (tile->along_rows) {
        NAMED(word_rows)(op, itemsize, k, tile, lanes);
        return;
    }
    PER_LANE(WORD, results);
    PER_LANE(WORD, targets);
    const int64_t n = tile->n_columns;
    for (int64_t j = 0; j < n; j++) {
        results[j] = (WORD)word_neutral(op);
        if (op == FIRST_EQUAL) targets[j] = (WORD)lanes[j];
    }
    int64_t r = 0;
    const bool singly = op != FIRST_EQUAL && reads_in_order(tile);
    for (; r < (singly ? tile->n_rows : tile->n_rows % 4); r++)
        NAMED(word_group)(op, itemsize, k, tile, r, 1, targets, results);
    for (; r < tile->n_rows; r += 4)
        NAMED(word_group)(op, itemsize, k, tile, r, 4, targets, results);
    for (int64_t j = 0; j < n; j++) lanes[j] = results[j];
}

#undef WORD
#undef SIGNED_WORD
#undef NAMED
