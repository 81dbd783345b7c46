"""The last steps that a CPU fold takes as it reads: a product, and a test for zero."""

import math

import numpy as np
import pytest
from support import bits, case, check, sample

import gpured as gr

pytestmark = pytest.mark.usefixtures("isa")


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("shape", [(5, 128), (5, 129), (9, 300), (2, 4099), (1, 2**17 + 8195)])
def test_a_dot_product_has_the_bits_of_one_whose_products_are_stored(dtype, shape):
    x, wide = np.split(
        np.random.default_rng(0).normal(size=(shape[0], 3 * shape[1])), [shape[1]], 1
    )
    x, wide = x.astype(dtype), wide.astype(dtype)
    factors = {
        "dense": wide[:, ::2].copy(),
        "itself": x,
        "with gaps": wide[:, : shape[1]],
        "strided": wide[:, ::2],
        "a row": x[0],
        "a column": x[:, :1],
        "a scalar": 0.3,
    }
    for name, y in factors.items():
        with case(name):
            products = gr.lazy(x) * y
            got = gr.sum(products, axis=1)
            assert bits(got) == bits(gr.reduce(("sum", "max"), products, axis=1)[0])
            error = abs(got - [math.fsum(row) for row in x * y])
            assert np.all(error <= 8 * np.finfo(dtype).eps * abs(x * y).sum(axis=1))


def test_products_of_floats_overflow_in_their_own_dtype():
    x = np.full(200, 1e30, "f4")
    check(gr.vecdot(x, x), np.float32(np.inf))


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", ">i4"])
def test_integers_are_counted_with_no_cast(dtype):
    for shape in [(3, 5), (700, 3), (70, 301), (5, 9001)]:
        a = sample(np.dtype(dtype).newbyteorder("="), shape) % 3
        a = (a << 8 * a.itemsize - 2).astype(dtype)  # Only the highest bits are set.
        for x in (a, a.T, a[::-1, 1:], a[:, ::2]):
            for axis in (None, 0, 1):
                with case(shape, x.strides, axis):
                    count, total = gr.reduce(("count_nonzero", "sum"), x, axis=axis)
                    check(gr.count_nonzero(x, axis), np.intp(np.count_nonzero(x, axis)))
                    check(count, np.intp(np.count_nonzero(x, axis)))
                    check(total, x.sum(axis))


@pytest.mark.parametrize("length", [2**16 - 1, 2**16, 2**17])
def test_a_count_of_short_integers_does_not_wrap(length):
    a = np.repeat(np.array([[1], [0], [-1]], "i2"), length, axis=1)
    check(gr.count_nonzero(a, 1), [length, 0, length])
    assert gr.count_nonzero(a[0]) == length
