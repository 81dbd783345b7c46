"""On the CPU, each op of a tuple has the bits that it has alone."""

from functools import partial

import numpy as np
import pytest
from support import DTYPES, bits, case, layouts, paths, quietly

import gpured as gr
from gpured import _core

OPS = ("sum", "max", "var", "mean", "argmin", "prod", "nanmean", "nanstd", "nanmin", "count")
REAL_OPS = (*OPS, "logsumexp", "vector_norm", "any")


def noise(dtype, shape, special=False):
    """Values whose sums round, so that any change of order shows."""
    dtype, rng = np.dtype(dtype), np.random.default_rng(0)
    if dtype.kind in "biu":
        return rng.integers(0, 2**63, shape).astype(dtype)
    values = 1 + rng.normal(size=shape) * 10.0 ** rng.integers(-6, 0, shape)
    if dtype.kind == "c":
        values = values + 1j * rng.normal(size=shape) / 10
    if special:
        places = rng.integers(0, values.size, 12)
        values.flat[places] = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0] * 2
    return values.astype(dtype)


def agree(function, ops, **keywords):
    def reduce(op):
        return function(op, device="cpu", **keywords)

    with quietly():
        for op, together in zip(ops, reduce(ops), strict=True):
            with case(op):
                assert bits(together) == bits(reduce(op))


def along(x):
    return lambda op, **keywords: gr.reduce(op, x, **keywords)


def ops_for(dtype):
    return OPS if np.dtype(dtype).kind == "c" else REAL_OPS


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_along_any_axes_of_any_layout(dtype):
    for special in (False, True):
        for layout, a in layouts(noise(dtype, (5, 70, 130), special)).items():
            for axis in (None, 0, 1, 2):
                with case(special, layout, axis):
                    agree(along(a), ops_for(dtype), axis=axis)


@pytest.mark.parametrize("dtype", ["f4", "f8", "c8", "i2"])
def test_on_every_path(dtype):
    a = noise(dtype, (300, 37), special=True)
    for path in paths("cpu"):
        for axis in (None, 0, 1):
            with case(path, axis):
                agree(along(a[::-1]), ops_for(dtype), axis=axis)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("columns", [3, 600, 5_000])
def test_arrays_too_large_for_the_caches(dtype, columns):
    a = noise(dtype, (17 * 2**20 // np.dtype(dtype).itemsize // columns, columns))
    ops = ("sum", "max", "var", "nanmean", "logsumexp")
    for axis in (None, 0, 1):
        with case(axis):
            agree(along(a), ops, axis=axis)


def test_under_a_mask_and_after_maps_of_any_length():
    a = noise("f8", (400, 700))
    keep = np.random.default_rng(1).random(700) < 0.7
    ops = ("var", "sum", "count", "mean")
    for steps in (0, 3, 12, 13, 14, 15, 40):
        x = gr.lazy(a)
        for _ in range(steps):
            x = x * 0.75 + x
        for axis in (None, 0, 1):
            for where in (True, keep):
                with case(steps, axis, where is True):
                    agree(along(x), ops, axis=axis, where=where)


def test_with_a_value_for_each_op():
    a = noise("f4", (300, 500))
    b, c = np.asfortranarray(noise("f8", a.shape)), noise("f8", 500)[::-1]
    ops = ("sum", "var", "max", "mean", "sum")

    def f(a, b, c):
        return a, np.exp(b), a + b, a * c, b

    for axis in (None, 0, 1):
        together = gr.mapreduce(f, ops, a, b, c, axis=axis, device="cpu")
        for op, value, got in zip(ops, f(*map(gr.lazy, (a, b, c))), together, strict=True):
            with case(axis, op):
                assert bits(got) == bits(gr.reduce(op, value, axis=axis, device="cpu"))


@pytest.mark.parametrize("dtype", ["i1", "i8", "f2", "f4", "f8", "c8"])
@pytest.mark.parametrize("shape", [(1,), (150_000,), (9_000, 5), (2_000, 150)], ids=str)
def test_by_key_segment_and_group(dtype, shape):
    a = noise(dtype, shape, special=len(shape) > 1)
    rng = np.random.default_rng(1)
    ops = tuple(op for op in ops_for(dtype) if op not in ("max", "argmin", "nanmin"))
    try:
        for size, small in ((3, False), (3, True), (900, False)):
            _core.force_cpu_pattern(None, small)
            labels = rng.integers(0, size, len(a))
            keys = np.sort(labels)
            offsets = np.searchsorted(keys, np.arange(size + 1))
            with case(size, small):
                agree(partial(gr.reduce_by_group, labels, a), ops, size=size)
                agree(partial(gr.reduce_by_segment, offsets, a), ops)
                agree(partial(gr.reduce_by_key, keys, a), ops_for(dtype), return_keys=False)
    finally:
        _core.force_cpu_pattern(None)


def test_an_op_meets_its_operands_in_its_own_order():
    """Of two operands of one size, the first decides the walk; in the tuple, the other is first."""
    a, b = noise("f8", (300, 500)), np.asfortranarray(noise("f8", (300, 500))[::-1])
    x, y = gr.lazy(a), gr.lazy(b)
    for axis in (None, 0, 1):
        for first, second in ((x, y), (y, x)):
            _, got = gr.mapreduce(
                lambda p, q: (q, p * q), ("sum", "sum"), first, second, axis=axis, device="cpu"
            )
            with case(axis):
                assert bits(got) == bits(gr.sum(first * second, axis=axis, device="cpu"))
