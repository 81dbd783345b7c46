"""Folds that read an array where it lies, in large tiles and four streams."""

import math

import numpy as np
import pytest
from support import bits, case, check, quietly, sample

import gpured as gr
from gpured import _core

# Short, bundled and quartered rows, with some left over; narrow, deep and wide columns; gaps.
SHAPES = [(70_003,), (3, 32_771), (7, 8_195), (11, 2_051), (135, 259), (131, 129), (1_027, 33)]
SHAPES += [(9_001, 5), (3, 127, 70)]


def layouts(dtype):
    for shape in SHAPES:
        a = sample(dtype, shape)
        for axis in range(a.ndim):
            yield a, axis
    yield a[:, :, 3:], (0, 2)
    yield a[::-1, 1:], (0, 1)


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "i4", "u8", "i8", "f4", "f8", "c8"])
def test_every_element_is_taken_once(isa, dtype):
    for a, axis in layouts(dtype):
        for name in ("sum", "min", "max", "argmin", "argmax"):
            if isinstance(axis, int) or not name.startswith("arg"):
                with case(name, a.shape, axis):
                    check(getattr(gr, name)(a, axis=axis), getattr(np, name)(a, axis=axis))
        if a.dtype.kind in "iu":
            for op in (np.bitwise_xor, np.multiply):
                with case(op, a.shape, axis):
                    check(gr.reduce(op, a | 1, dims=axis), op.reduce(a | 1, axis))


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2"])
def test_narrow_sums_do_not_wrap(dtype):
    a = np.full((300, 500), np.iinfo(dtype).max, dtype)
    for axis in (None, 0, 1):
        check(gr.sum(a, axis=axis), np.sum(a, axis=axis))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_one_special_value_is_found_wherever_it_lies(isa, dtype):
    n = 4 * 8_192 + 3
    for at in (0, 255, 256, 8_191, 8_192, 3 * 8_192, n - 4, n - 3, n - 1):
        for background, special in ((1.0, np.nan), (1.0, -np.nan), (-0.0, 0.0), (-1.0, 2.0)):
            a = np.full(n, background, dtype)
            a[at] = special
            with case(at, special):
                assert gr.argmax(a) == np.argmax(a)
                assert bits(gr.max(a)) == bits(abs(a[at]))
                assert gr.nansum(a) == np.nansum(a)


@pytest.mark.parametrize("shape", [(128, 300), (127, 300), (128, 2), (256, 2), (8_195, 2)])
def test_the_bound_holds_if_every_addition_rounds_down(shape):
    length, count = shape
    a = np.full(shape, 2.0**-53)
    a[np.arange(count) % length, np.arange(count)] = 1
    exact = math.fsum(a[:, 0])
    for laid_out in (a, np.asfortranarray(a)):
        assert abs(gr.sum(laid_out, axis=0) - exact).max() <= 7 * 2.0**-52


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_bits_depend_on_neither_place_byte_order_nor_instruction_set(dtype):
    rng = np.random.default_rng(0)
    for length, count in ((100, 2_500), (1_000, 70), (9_001, 6)):
        columns = np.repeat(rng.standard_normal((length, 1)).astype(dtype) ** 5, count, 1)
        for a in (columns, np.asfortranarray(columns)):
            with case(a.shape, a.strides), quietly():
                expected = gr.sum(a, axis=0)
                assert len(set(expected)) == 1
                swapped = a.astype(a.dtype.newbyteorder())
                try:
                    for isa in _core.cpu_isas():
                        _core.force_cpu_isa(isa)
                        assert bits(gr.sum(swapped, axis=0)) == bits(expected)
                finally:
                    _core.force_cpu_isa(None)
