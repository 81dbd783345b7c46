/* Complex products down columns, in the order and with the bits of gr_complex_prod_merge. */
#ifndef GR_CPU_VECTOR_COMPLEX_PRODUCTS_H
#define GR_CPU_VECTOR_COMPLEX_PRODUCTS_H

#include "cpu/vector/common.h"

GR_INLINE void multiply_columns_as(int dtype, gr_cpu_values values, int64_t n_rows, int64_t n,
                                   gr_cpu_states states)
{
    for (int64_t r = 0; r < n_rows; r++) {
        INDEPENDENT
        ROLLED
        for (int64_t j = 0; j < n; j++) {
            const gr_value x = gr_element_read(row_at(values, r) + j * gr_itemsize(dtype), dtype);
            const gr_complex_prod old = gr_cpu_state_get(GR_R_complex_prod, states, j).complex_prod;
            const gr_complex_prod both = gr_complex_prod_merge((gr_complex_prod){old.re, old.im, 1},
                                                               (gr_complex_prod){x.re, x.im, 1});
            const gr_complex_prod s = {old.seen ? both.re : x.re, old.seen ? both.im : x.im, 1};
            gr_cpu_state_set(GR_R_complex_prod, states, j, (gr_state){.complex_prod = s});
        }
    }
}

static void multiply_columns(int dtype, const gr_cpu_tile *tile, gr_cpu_states states)
{
    if (dtype == GR_C64)
        multiply_columns_as(GR_C64, tile->values, tile->n_rows, tile->n_columns, states);
    else
        multiply_columns_as(GR_C128, tile->values, tile->n_rows, tile->n_columns, states);
}

#endif
