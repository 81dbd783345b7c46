/* All the vector loops, for one instruction set. Most are scalar C that the compiler vectorises.
 * An inline function with constant arguments does the work of a template. */
#ifndef GR_CPU_VECTOR_LOOPS_H
#define GR_CPU_VECTOR_LOOPS_H

#include "cpu/vector/cast.h"
#include "cpu/vector/complex_columns.h"
#include "cpu/vector/copy.h"
#include "cpu/vector/distances.h"
#include "cpu/vector/fold.h"
#include "cpu/vector/keys.h"
#include "cpu/vector/locate.h"
#include "cpu/vector/scatter.h"
#include "cpu/vector/sorted_keys.h"
#include "cpu/vector/states.h"
#include "cpu/vector/transpose.h"

#define GR_CPU_LOOPS(isa_name)                                                                     \
    {                                                                                              \
        .name = (isa_name), .to_keys = to_keys, .from_keys = from_keys,                            \
        .copy_shared = copy_shared, .copy = copy_grid, .move = move_grid, .count = count_grid,     \
        .swap_bytes = swap_bytes, .cast = cast_values, .select = select_values, .fold = fold_tile, \
        .reset = reset_states, .merge = merge_states, .finish = finish_states,                     \
        .make_keys = make_keys, .sort_columns = sort_columns, .survey_keys = survey_keys,          \
        .count_digits = count_digits, .keep_keys = keep_keys, .scatter = scatter_values,           \
        .read_labels = read_labels, .search = search_values, .advance_cells = advance_cells,       \
        .add_distances = add_distances, .fold_complex_columns = fold_complex_columns,              \
    }

#endif
