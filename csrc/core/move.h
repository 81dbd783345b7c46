/* A move copies rows between a list and the places that some keys pick in an array. A key is a
 * position in C order along the array's first few axes, and its row lies along the others. */
#ifndef GR_MOVE_H
#define GR_MOVE_H

#include "core/backend.h"

/* One int64 for each row of the list, dense. A key outside 0 to n_places - 1 moves nothing. */
typedef struct gr_keys {
    int64_t address, count, n_places;
} gr_keys;

enum { GR_MOVE_KEYS, GR_MOVE_LIST, GR_MOVE_ARRAY, GR_MOVE_ARRAYS };

typedef struct gr_move {
    gr_keys keys;
    bool scatters;       /* From the list to the array. Otherwise it gathers. */
    bool may_repeat;     /* Whether equal keys may scatter different rows. The last then wins. */
    int64_t list, array; /* Addresses. They do not overlap each other, or the keys. */
    int64_t run_bytes;   /* What is copied at each step of the walk. */
    /* Innermost first. The walk is over the list, with strides for GR_MOVE_ARRAYS arrays: that of
     * the keys counts keys. The picked axes have one stride, the array's. */
    int n_walked, n_picked;
    gr_axis walked[GR_MAX_DIMS + 1], picked[GR_MAX_DIMS];
} gr_move;

/* The list has an axis for the keys, and then those of the array after its first `n_picked`. */
typedef struct {
    int ndim, n_picked, itemsize; /* Of the array. */
    const int64_t *shape, *array_stride_bytes, *list_stride_bytes;
} gr_move_layout;

/* Sets the axes and the run of a move that has its keys. Neither array may be empty. */
void gr_plan_move(const gr_move_layout *layout, gr_move *move);

/* To find the last of each set of equal keys, they are entered in a hash table. An entry is one
 * more than the position of a key, or 0. Where there are few places, each has an entry of its own.
 */
typedef struct {
    uint64_t *entries;
    int64_t count;
    int shift; /* Leaves a hash with the bits of an entry's number; 0 if keys are not hashed. */
} gr_key_table;

/* It is left without entries. */
gr_key_table gr_size_key_table(const gr_keys *keys);

GR_INLINE bool gr_key_is_inside(const gr_keys *keys, int64_t key)
{
    return (uint64_t)key < (uint64_t)keys->n_places;
}

GR_INLINE int64_t gr_first_entry(const gr_key_table *table, int64_t key)
{
    const uint64_t golden = 0x9E3779B97F4A7C15ULL;
    return table->shift ? (int64_t)((uint64_t)key * golden >> table->shift) : key;
}

/* Whether an entry that is in use stands for `key`. If not, the next must be tried. */
GR_INLINE bool gr_entry_is_for(const gr_key_table *table, uint64_t entry, const int64_t *keys,
                               int64_t key)
{
    return !table->shift || keys[entry - 1] == key;
}

GR_INLINE int64_t gr_next_entry(const gr_key_table *table, int64_t at)
{
    return (at + 1) & (table->count - 1);
}

/* The entry that stands for `key`, or else the vacant one where it belongs. */
GR_INLINE int64_t gr_find_entry(const gr_key_table *table, const int64_t *keys, int64_t key)
{
    int64_t at = gr_first_entry(table, key);
    while (table->entries[at] && !gr_entry_is_for(table, table->entries[at], keys, key))
        at = gr_next_entry(table, at);
    return at;
}

#endif
