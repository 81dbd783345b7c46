"""Folds that read an array where it lies, in large tiles and four streams."""

import ctypes
import math
import mmap
import statistics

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


def agrees_with_numpy(a, axis, names=("sum", "mean", "min", "argmax", "var")):
    wide = a.astype("f8") if a.dtype.kind == "f" else a
    for name in names:
        if isinstance(axis, tuple) and name == "argmax":
            continue
        with case(name, a.shape, a.strides, axis):
            expected = getattr(np, name)(wide, axis=axis)
            if name in ("min", "argmax") or (name == "sum" and a.dtype.kind != "f"):
                assert np.array_equal(getattr(gr, name)(a, axis=axis), expected)
            else:
                tolerance = 1e-6 if a.dtype == "f4" else 1e-12
                assert np.allclose(getattr(gr, name)(a, axis=axis), expected, tolerance, tolerance)


def few_values(dtype, shape):
    """So that extremes tie."""
    low = 0 if np.dtype(dtype).kind == "u" else -9
    return np.random.default_rng(0).integers(low, 9, shape).astype(dtype)


EVERY_WIDTH = ["u1", "i2", "i4", "i8", "f4", "f8"]


@pytest.mark.parametrize("dtype", EVERY_WIDTH)
def test_short_rows_on_both_sides_of_each_limit(isa, dtype):
    for length in (2, 3, 4, 5, 15, 16, 17, 40, 41, 63, 64, 65, 80, 81, 128, 129, 256, 257):
        a = few_values(dtype, (2_200 // length + 37, length + 3))
        for rows in (a[:, 3:].copy(), a[:, 3:], a[:3, 3:]):
            agrees_with_numpy(rows, 1)
    agrees_with_numpy(few_values(dtype, (1_030, 4_100 // a.itemsize))[:, :3], 1)


@pytest.mark.parametrize("dtype", EVERY_WIDTH)
def test_nothing_is_read_past_either_end(isa, dtype):
    page = mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, 34 * page), "u1")
    protect = ctypes.CDLL(None).mprotect
    for start in (0, 33 * page):
        assert protect(ctypes.c_void_p(memory.ctypes.data + start), page, 0) == 0
    data = memory[page:-page].view(dtype)
    data[:] = few_values(dtype, data.size)
    for length in (2, 3, 7, 31, 70):
        size = data.size // length * length
        for a in (data[:size].reshape(-1, length), data[-size:].reshape(-1, length)):
            for part, axis in ((a, 1), (a[-5:], 0), (a[-1], 0)):
                agrees_with_numpy(part, axis)
    agrees_with_numpy(data[1::2], 0)
    offsets = np.append(np.arange(0, data.size - 1, 5), [data.size - 1, data.size])
    for name, op in (("max", np.maximum), ("sum", np.add)):
        got = gr.reduce_by_segment(offsets, data, name)
        assert np.array_equal(got, op.reduceat(data, offsets[:-1], dtype=got.dtype))


@pytest.mark.parametrize("dtype", EVERY_WIDTH)
def test_gaps_between_rows_and_between_elements(isa, dtype):
    for shape in ((300, 64), (300, 65), (7, 400), (8, 400), (2, 3, 70, 131)):
        a = few_values(dtype, shape)[..., 1:]
        a[..., -2, 5] = 10
        for axis in (None, (a.ndim - 2, a.ndim - 1), a.ndim - 2):
            agrees_with_numpy(a, axis)
    for length in (3, 5, 9, 17, 33, 71, 4_099):
        agrees_with_numpy(few_values(dtype, (9_000 // length, length))[:, ::2], 1)
    for size in (32_766, 32_770, 32_790, 140_001):
        agrees_with_numpy(few_values(dtype, size // a.itemsize)[::2], 0)


@pytest.mark.parametrize("dtype", ["u1", "f4", "i8"])
def test_results_that_lie_another_way_than_the_input(dtype):
    for shape in ((70, 3, 2_300), (5, 3, 4, 700), (300, 9, 11), (9, 500, 7), (3, 5, 40, 76)):
        a = few_values(dtype, shape)
        for view in (a.T, a[::-1], a.swapaxes(0, 1)):
            for axis in range(a.ndim):
                agrees_with_numpy(view, axis, ("max" if dtype == "u1" else "nanmean", "argmax"))


@pytest.mark.parametrize(
    ("dtype", "centers"),
    [
        ("f4", [0, 10, 85, 95, 2_000, 10**6]),
        ("i2", [9, 32_000]),
        ("u2", [9, 65_000]),
        ("i4", [0, 10**6, 2**31 - 10]),
    ],
)
def test_a_variance_takes_a_second_pass_where_the_first_would_cancel(isa, dtype, centers):
    for length in (3, 100, 9_000):
        a = (few_values("i8", (len(centers), length)) // 3 + np.c_[centers]).astype(dtype)
        exact = np.array([statistics.pvariance(row) for row in a.astype("i8").tolist()])
        for laid_out in (a, np.asfortranarray(a)):
            got = gr.var(laid_out, axis=1)
            with case(length, laid_out.strides):
                assert np.all(abs(got - exact) <= 4 * np.finfo(got.dtype).eps * exact)


def test_a_mean_of_wide_integers_does_not_wrap(isa):
    a = np.random.default_rng(0).integers(2**62, 2**63, (300, 301)) * np.resize([1, 1, -1], 301)
    for axis in (None, 0, 1):
        expected = np.array(
            a.astype(object).sum(axis) / (a.size if axis is None else a.shape[axis])
        )
        assert np.allclose(gr.mean(a, axis), expected.astype("f8"), 2**-48, 0)


@pytest.mark.parametrize("dtype", ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"])
def test_every_integer_dtype_is_folded_as_doubles_in_every_loop(dtype):
    for shape in ((700, 6), (9, 700)):
        a = abs(few_values("i8", shape)).astype(dtype)
        for axis in (None, 0, 1):
            with case(shape, axis):
                total, spread = gr.reduce(("sum", "var"), a, axis=axis, dtype="f8")
                check(gr.sum(a, axis, "f8"), np.sum(a, axis, "f8"))
                check(total, np.sum(a, axis, "f8"))
                assert bits(spread) == bits(gr.var(a, axis))
                assert np.allclose(spread, np.var(a, axis), 1e-12, 0)
