"""Each of the GPU's access patterns, on both sides of its edges, against NumPy."""

import numpy as np
import pytest
from support import case, check, put, sample, widen

import gpured as gr
from gpured import _core
from gpured._gpu_paths import PATHS, tuned

# Rows shorter and longer than a pack, a tile and a team; widths that do and do not fill vectors.
SHAPES = [(1, 1), (67, 1), (700, 3), (260, 8), (90, 17), (36, 132), (16, 260), (5, 1031), (2, 2051)]


@pytest.fixture(params=PATHS)
def path(request, gpu):
    with tuned(**PATHS[request.param]):
        yield gpu


def check_family(a, x, axis):
    """A sum sees every element once, and an argmax sees each in its place."""
    check(gr.sum(x, axis=axis), widen(a).sum(axis=axis), np.sum(a[:0]).dtype)
    if not isinstance(axis, tuple):
        check(gr.argmax(x, axis=axis), a.argmax(axis=axis))


@pytest.mark.parametrize("dtype", ["u1", "i2", "f4", "f8", "c8"])
def test_matrices_at_each_alignment(path, dtype):
    for rows, columns in SHAPES:
        for skipped in (0, 1):
            a = sample(dtype, rows * columns + 1)[skipped:][: rows * columns].reshape(rows, columns)
            x = put(a, path)
            for axis in (None, 0, 1):
                with case(a.shape, skipped, axis):
                    check_family(a, x, axis)


@pytest.mark.parametrize("dtype", ["u1", "f4"])
def test_axes_that_do_not_merge(path, dtype):
    whole = sample(dtype, (5, 9, 76))
    views = [whole, whole[:, 1:, 1:-2], whole[::-1, :, ::-3], whole.transpose(2, 0, 1)]
    views += [whole[..., :3], np.broadcast_to(whole[:, :1], whole.shape), whole.reshape(3, 380, 3)]
    for a in views:
        x = put(a, path)
        for axis in (None, 0, 1, 2, (0, 1), (0, 2), (1, 2)):
            with case(a.shape, a.strides, axis):
                check_family(a, x, axis)


def test_operands_that_differ_in_layout(path):
    for rows, columns in [(130, 3), (40, 16), (9, 301)]:
        a = sample("f4", (rows, columns))
        mask = sample(bool, a.shape, 1)
        others = [sample("f4", a.size + 1, 2)[1:].reshape(a.shape), sample("i1", a.shape[::-1]).T]
        for b in [*others, sample("f4", columns, 3), sample("f2", (rows, 1), 4)]:
            x, y, where = (put(each, path) for each in (a, b, mask))
            with case(a.shape, b.shape, b.strides):
                check(x * y, a * b)
                for axis in (None, 0, 1):
                    got = gr.mapreduce("multiply", "add", x, y, dims=axis, where=where)
                    check(got, widen(a * b).sum(axis=axis, where=mask), "f4", eps=8, scale=1e3)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_operands_that_are_copied_ahead(path, dtype):
    """Rows of several tiles, with each way in which a second operand can meet the running value."""
    maps = [
        lambda p, q: p - q,
        lambda p, q: q - abs(p),
        lambda p, q: abs(p) - q,
        lambda p, q: -p * p / 2 * q + p,
        lambda p, q: (p + q) * p - q * 3,
        lambda p, q: np.where(p > q, 1 - p, q),
    ]
    for skipped in (0, 1):
        a = sample(dtype, (2, 20_011))
        b = sample(dtype, a.size + 1, 1)[skipped:][: a.size].reshape(a.shape)
        x, y = put(a, path), put(b, path)
        for number, f in enumerate(maps):
            for axis in (None, 1):
                with case(skipped, number, axis), tuned(unsplit_tiles=1024):
                    got = gr.mapreduce(f, "add", x, y, dims=axis)
                    check(got, widen(f(a, b)).sum(axis=axis), dtype)


def test_tuning_refuses_what_it_does_not_know():
    with pytest.raises(ValueError, match="no GPU tuning number"):
        _core.tune_gpu("speed", 1)
    with pytest.raises(ValueError, match="cannot be 0"):
        _core.tune_gpu("sharing_waves", 0)
