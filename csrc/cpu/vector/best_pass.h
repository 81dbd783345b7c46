/* One pass over a tile, which finds each cell's best element, and perhaps where it first is.
 * Signedness, direction and NaN are run-time constants, so one loop serves each width. */
#ifndef GR_CPU_VECTOR_BEST_PASS_H
#define GR_CPU_VECTOR_BEST_PASS_H

#include "cpu/vector/ahead.h"
#include "cpu/vector/edges.h"

/* Maps elements to signed keys of the same width, of which the highest wins. A negative float has
 * its `magnitude` bits inverted; `flip` turns the top bit of an unsigned integer, and for a minimum
 * every bit. That leaves NaNs at both ends, and `rotation` wraps them to the top, or the bottom. */
typedef struct {
    uint64_t magnitude, flip, rotation;
} keying;

/* The constants that one compiled pass is made for. */
typedef struct {
    int itemsize;
    bool is_float, locates;
} contest;

/* The arrays are PER_CELL. Keys are as wide as elements, and so are places, which count a cell's
 * elements from 0. Those along long rows are instead of 8 bytes. */
typedef struct {
    keying keying;
    char *keys, *places;
    int *place_bytes;
} contest_arrays;

typedef struct {
    vector flip, negative_flip, rotation;
} lane_keying;

typedef struct {
    vector keys, places;
} leaders;

GR_INLINE lane_keying keying_in_lanes(keying k, int itemsize)
{
    return (lane_keying){in_every_lane(k.flip, itemsize),
                         in_every_lane(k.flip ^ k.magnitude, itemsize),
                         in_every_lane(k.rotation, itemsize)};
}

GR_INLINE vector keys_of(contest c, lane_keying k, vector x)
{
    if (!c.is_float) return x ^ k.flip;
    x = in_register(x);
    const vector turned = x ^ pick_by_sign(x, k.negative_flip, k.flip, c.itemsize);
    return BY_LANES(c.itemsize, turned, +, k.rotation);
}

GR_INLINE vector lowest_keys(int itemsize)
{
    return in_every_lane(UINT64_C(1) << (8 * itemsize - 1), itemsize);
}

/* The earlier wins a tie. */
GR_INLINE leaders better_of(contest c, leaders earlier, leaders later)
{
    const vector overtakes = BY_LANES(c.itemsize, later.keys, >, earlier.keys);
    return (leaders){higher(later.keys, earlier.keys, c.itemsize),
                     pick(overtakes, later.places, earlier.places)};
}

GR_INLINE void set_leaders(contest c, contest_arrays arrays, int64_t cell, leaders best)
{
    store_vector(arrays.keys + cell * c.itemsize, best.keys);
    if (c.locates) store_vector(arrays.places + cell * c.itemsize, best.places);
}

/* A step takes a row from each eighth of the tile. Reading a column twice does no harm. */
GR_INLINE void contest_columns(contest c, const gr_cpu_tile *tile, contest_arrays arrays)
{
    const int size = c.itemsize;
    const lane_keying k = keying_in_lanes(arrays.keying, size);
    const int64_t bytes = tile->n_columns * size, n_rows = tile->n_rows;
    const int64_t n_steps = gr_ceil_div(n_rows, COLUMN_STREAMS);
    const int64_t apart_bytes = n_steps * tile->values.pitch_bytes;
    const lookahead ahead = lookahead_of(tile, size);
    for (int64_t step = 0; step < n_steps; step++) {
        const char *row = row_at(tile->values, step);
        const int64_t count = gr_ceil_div(n_rows - step, n_steps);
        vector places[COLUMN_STREAMS];
        UNROLLED
        for (int q = 0; q < COLUMN_STREAMS; q++)
            places[q] = in_every_lane((uint64_t)(step + q * n_steps), size);
        for (int64_t next = 0; next < bytes; next += VECTOR_BYTES) {
            const int64_t at = gr_min(next, bytes - VECTOR_BYTES);
            look_down_columns(ahead, row, apart_bytes, next);
            leaders best = {keys_of(c, k, load_vector(row + at)), places[0]};
            UNROLLED
            for (int q = 1; q < COLUMN_STREAMS; q++) {
                if (q >= count) break;
                const vector keys = keys_of(c, k, load_vector(row + q * apart_bytes + at));
                best = better_of(c, best, (leaders){keys, places[q]});
            }
            if (step > 0) {
                const leaders old = {load_vector(arrays.keys + at),
                                     load_vector(arrays.places + at)};
                const vector tied_earlier = BY_LANES(size, best.keys, ==, old.keys) &
                                            BY_LANES(size, old.places, >, best.places);
                const vector wins = BY_LANES(size, best.keys, >, old.keys) | tied_earlier;
                best = (leaders){higher(best.keys, old.keys, size),
                                 pick(wins, best.places, old.places)};
            }
            store_vector(arrays.keys + at, best.keys);
            if (c.locates) store_vector(arrays.places + at, best.places);
        }
    }
}

/* A group of rows is transposed in registers, which gives each row a lane. */
GR_INLINE void contest_short_rows(contest c, const gr_cpu_tile *tile, int64_t first_cell,
                                  contest_arrays arrays)
{
    const int size = c.itemsize, side = PART_BYTES / size, group = VECTOR_BYTES / size;
    const lane_keying k = keying_in_lanes(arrays.keying, size);
    const gr_cpu_values values = tile->values;
    const int64_t n = tile->n_columns, n_rows = tile->n_rows, last = gr_max(n - side, 0);
    const int64_t group_bytes = group * values.pitch_bytes;
    const int64_t prefetched_bytes =
        values.pitch_bytes <= 2 * n * size + PART_BYTES ? group_bytes : 0;
    const int64_t ahead_bytes =
        gr_max(gr_max(group_bytes, GR_CPU_CONTEST_AHEAD_BYTES), lookahead_of(tile, size).bytes);
    for (int64_t turn = 0, n_turns = count_turns(n_rows / group); turn < n_turns; turn++) {
        const int64_t first = group_at(turn, n_turns) * group;
        if (first >= n_rows) continue;
        /* The hardware cannot follow reads that go back and forth among neighbouring rows. */
        for (int64_t at = 0; at < prefetched_bytes; at += GR_CPU_LINE_BYTES)
            __builtin_prefetch(gr_cpu_pointer((intptr_t)row_at(values, first) + ahead_bytes + at));
        leaders best = {lowest_keys(size), {0}};
        for (int64_t next = 0; next < n; next += side) {
            const int64_t i = gr_min(next, last);
            vector columns[PART_BYTES], places = in_every_lane((uint64_t)i, size);
            load_transposed(columns, row_at(values, first) + i * size, values.pitch_bytes,
                            VECTOR_PARTS, size);
            UNROLLED
            for (int e = 0; e < side; e++) {
                if (e >= n) break;
                best = better_of(c, best, (leaders){keys_of(c, k, columns[e]), places});
                places = BY_LANES(size, places, +, in_every_lane(1, size));
            }
        }
        set_leaders(c, arrays, first_cell + first, best);
    }
}

/* --- Long rows. A step is 128 bytes, and a lane's place is that of the step in which it found
 * its best. Places count down from INT8_MAX, so that the highest is the first, in any width. --- */

/* Steps are as long on every instruction set, or a byte could not count them. */
enum { STEP_VECTORS = 8 / VECTOR_PARTS, STEP_BYTES = STEP_VECTORS * VECTOR_BYTES };
_Static_assert(2 * GR_CPU_SHORT_SEARCH >= STEP_BYTES, "a run that is searched has a whole step");
_Static_assert(GR_CPU_QUARTERED_BYTES <= 256 * STEP_BYTES, "a byte counts a run's steps");

/* Vector `v` of the step at `at`. Nothing is read past `end`, and a step that is searched is whole.
 */
GR_INLINE vector keys_in_run(contest c, lane_keying k, const char *run, int64_t at, int64_t v,
                             int64_t end)
{
    const int64_t offset = c.locates ? gr_min(at, end - STEP_BYTES) + v * VECTOR_BYTES
                                     : gr_min(at + v * VECTOR_BYTES, end - VECTOR_BYTES);
    return keys_of(c, k, load_vector(run + offset));
}

GR_INLINE leaders take_step(contest c, lane_keying k, leaders best, const char *run, int64_t at,
                            int64_t end)
{
    vector keys = keys_in_run(c, k, run, at, 0, end);
    UNROLLED
    for (int v = 1; v < STEP_VECTORS; v++)
        keys = higher(keys, keys_in_run(c, k, run, at, v, end), c.itemsize);
    const uint64_t place = INT8_MAX - (uint64_t)at / STEP_BYTES;
    return better_of(c, best, (leaders){keys, in_every_lane(place, c.itemsize)});
}

GR_INLINE int64_t first_lane(vector v, int itemsize)
{
    const uint64_t sign = UINT64_C(1) << (8 * itemsize - 1);
    return (int64_t)((bits_at(&v, 0, itemsize) ^ sign) - sign);
}

/* The position in a run of the first element with the key `top`. */
GR_INLINE int64_t locate_in_run(contest c, lane_keying k, leaders best, vector top, const char *run,
                                int64_t end)
{
    const int size = c.itemsize;
    const vector none = lowest_keys(size);
    const vector steps = pick(BY_LANES(size, best.keys, ==, top), best.places, none);
    const int64_t at = (INT8_MAX - first_lane(highest_lane(steps, size), size)) * STEP_BYTES;
    uint64_t matches[STEP_BYTES / 64] = {0}; /* A bit for each byte. */
    UNROLLED
    for (int v = 0; v < STEP_VECTORS; v++) {
        const vector is_top = BY_LANES(size, keys_in_run(c, k, run, at, v, end), ==, top);
        matches[v * VECTOR_BYTES / 64] |= byte_signs(is_top) << (v * VECTOR_BYTES % 64);
    }
    const int64_t in_second = matches[0] == 0;
    const uint64_t first = matches[0] | (matches[1] & (uint64_t)-in_second);
    return (int64_t)((uint64_t)(gr_min(at, end - STEP_BYTES) + 64 * in_second +
                                __builtin_ctzll(first)) /
                     (unsigned)size);
}

GR_INLINE void contest_bundle(contest c, lane_keying k, lookahead ahead, bundle b,
                              contest_arrays arrays)
{
    const int size = c.itemsize;
    const int64_t whole_bytes = b.length * size & -GR_CPU_TURN_BYTES;
    leaders best[STREAMS];
    for (int q = 0; q < STREAMS; q++)
        best[q] = (leaders){lowest_keys(size), in_every_lane(INT8_MAX, size)};
    for (int64_t first = 0; first < whole_bytes; first += GR_CPU_TURN_BYTES) {
        ROLLED
        for (int q = 0; q < b.count; q++) {
            leaders own = best[q];
            look_ahead(ahead, row_at(b.runs, q), first, GR_CPU_TURN_BYTES);
            UNROLLED
            for (int64_t i = 0; i < GR_CPU_TURN_BYTES / STEP_BYTES; i++) {
                const int64_t at = first + i * STEP_BYTES;
                own = take_step(c, k, own, row_at(b.runs, q), at, INT64_MAX);
            }
            best[q] = own;
        }
    }
    int64_t leading = 0;
    ROLLED
    for (int q = 0; q < b.count; q++) {
        const char *run = row_at(b.runs, q);
        const int64_t bytes = (b.length + (q == STREAMS - 1 ? b.n_extra : 0)) * size;
        leaders own = best[q];
        ROLLED
        for (int64_t at = whole_bytes; at < bytes; at += STEP_BYTES) {
            look_ahead(ahead, run, at, STEP_BYTES);
            own = take_step(c, k, own, run, at, bytes);
        }
        const vector top = highest_lane(own.keys, size);
        const int64_t cell = b.cell + q * b.cell_step, before = b.cell_step ? 0 : q * b.length;
        if (before > 0 && first_lane(top, size) <= leading) continue;
        leading = first_lane(top, size);
        set_bits(arrays.keys, cell, size, (uint64_t)leading);
        if (c.locates)
            ((int64_t *)arrays.places)[cell] = before + locate_in_run(c, k, own, top, run, bytes);
    }
}

GR_INLINE void contest_long_rows(contest c, const gr_cpu_tile *given, contest_arrays arrays)
{
    const gr_cpu_tile tile = *given; /* A copy, which no store to a result can change. */
    const int size = c.itemsize;
    const lane_keying k = keying_in_lanes(arrays.keying, size);
    const lookahead ahead = lookahead_of(&tile, size);
    *arrays.place_bytes = sizeof(int64_t);
    for (int64_t i = 0, n = count_bundles(&tile, size); i < n; i++) {
        const bundle b = bundle_at(&tile, i, size);
        /* Only a ragged row can be shorter than a vector, and those are never located. */
        if (c.locates || b.length * size >= VECTOR_BYTES) {
            contest_bundle(c, k, ahead, b, arrays);
            continue;
        }
        char padded[VECTOR_BYTES];
        const char *row = readable(&tile, b.runs.data, b.length, size, VECTOR_BYTES, padded);
        const vector keys =
            pick(first_bytes(b.length * size), keys_of(c, k, load_vector(row)), lowest_keys(size));
        set_bits(arrays.keys, b.cell, size, (uint64_t)first_lane(highest_lane(keys, size), size));
    }
}

/* Columns: the bytes of an element, whether it is a float, and whether the pass locates it. */
#define CONTESTS_OF(X, locates)                                                                    \
    X(1, 0, locates)                                                                               \
    X(2, 0, locates) X(4, 0, locates) X(8, 0, locates) X(4, 1, locates) X(8, 1, locates)
#define CONTESTS(X) CONTESTS_OF(X, 0) CONTESTS_OF(X, 1)

#define DEFINE_CONTEST(size, is_float, locates)                                                    \
    static void best_##size##_##is_float##_##locates##_long(const gr_cpu_tile *tile,               \
                                                            const void *arrays)                    \
    {                                                                                              \
        contest_long_rows((contest){size, is_float, locates}, tile,                                \
                          *(const contest_arrays *)arrays);                                        \
    }                                                                                              \
    static void best_##size##_##is_float##_##locates##_columns(const gr_cpu_tile *tile,            \
                                                               const void *arrays)                 \
    {                                                                                              \
        contest_columns((contest){size, is_float, locates}, tile,                                  \
                        *(const contest_arrays *)arrays);                                          \
    }                                                                                              \
    static void best_##size##_##is_float##_##locates##_short(                                      \
        const gr_cpu_tile *tile, int64_t first_cell, const void *arrays)                           \
    {                                                                                              \
        contest_short_rows((contest){size, is_float, locates}, tile, first_cell,                   \
                           *(const contest_arrays *)arrays);                                       \
    }
CONTESTS(DEFINE_CONTEST)

#define CONTEST_ENTRY(size, is_float, locates)                                                     \
    [size][is_float][locates] = &(const tile_loops){                                               \
        best_##size##_##is_float##_##locates##_long,                                               \
        best_##size##_##is_float##_##locates##_columns,                                            \
        best_##size##_##is_float##_##locates##_short,                                              \
        size,                                                                                      \
        VECTOR_BYTES / (size),                                                                     \
        VECTOR_BYTES / (size),                                                                     \
        PART_BYTES,                                                                                \
        ((locates) ? GR_CPU_SHORT_SEARCH : GR_CPU_SHORT_CONTEST) << ((size) < 4)},
static const tile_loops *const contests[9][2][2] = {CONTESTS(CONTEST_ENTRY)};

#endif
