"""Sizes are 64-bit: counts, offsets, indices and outputs past 2**31 and 2**32."""

import numpy as np
import pytest
from support import case, check

import gpured as gr

pytestmark = pytest.mark.huge

EDGES = [2**31 - 1, 2**31, 2**31 + 1, 2**32 + 1]


@pytest.mark.parametrize("n", EDGES)
@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
def test_counts_around_the_32_bit_edges(device, dtype, n):
    """Elsewhere exactly 2**31 - 1 elements hung, though half as many and one more worked."""
    for keywords in ({}, {"initial": 0}):
        with case(keywords):
            check(gr.max(gr.counting(n, dtype=dtype, device=device), **keywords), dtype(n - 1))
            check(gr.sum(gr.constant(1, n, dtype, device=device), **keywords), dtype(n))


def test_every_element_of_a_huge_input_is_visited(device):
    n = 2**32 + 1
    # The sum of squares wraps, and a missed or repeated stretch anywhere would change it.
    squares = (n - 1) * n * (2 * n - 1) // 6 % 2**64
    check(gr.sum("square", gr.counting(n, dtype=np.uint64, device=device)), np.uint64(squares))


def test_an_index_past_32_bits(device):
    n = 2**32 + 3
    check(gr.argmax(gr.counting(n, device=device) == n - 2), np.intp(n - 2))


def test_an_array_of_more_than_4_gib_along_each_axis(gpu):
    rows, columns = 65_537, 65_539
    x = gr.ones((rows, columns), np.uint8, device=gpu)
    x[-1, -2] = 200
    by_row, by_column = np.full(rows, columns, np.uint64), np.full(columns, rows, np.uint64)
    by_row[-1] += 199
    by_column[-2] += 199
    check(gr.sum(x), np.uint64(rows * columns + 199))
    check(gr.sum(x, axis=1), by_row)
    check(gr.sum(x, axis=0), by_column)
    check(gr.sum(x[::-1], axis=1), by_row[::-1])
    check(gr.sum("abs", x.T, axis=1), by_column)
    check(gr.argmax(x), np.intp(rows * columns - 2))


def test_more_than_2_to_the_32_outputs(gpu):
    n = 2**32 + 5
    x = gr.broadcast_to(gr.zeros(1, np.uint8, device=gpu), (2, n))
    largest = gr.max(gr.lazy(x) + (gr.counting(n, device=gpu) % 251).astype(np.uint8), axis=0)
    check(largest[-9:], np.arange(n - 9, n) % 251, np.uint8)
    check(gr.sum(largest), np.uint64(n // 251 * sum(range(251)) + sum(range(n % 251))))
