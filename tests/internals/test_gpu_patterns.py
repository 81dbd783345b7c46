"""Each of the GPU's access patterns, on both sides of its edges, against NumPy."""

from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from support import EMULATED, case, check, put, sample, widen

import gpured as gr
from gpured import _core
from gpured._check.gpu_paths import PATHS, tuned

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


@pytest.mark.parametrize("dtype", ["u1", "i1", "f2"])
def test_narrow_views_see_nothing_around_them(path, dtype):
    """Their rows are read in whole words and packs, which also hold the 99s."""
    whole = np.full((140, 311), 99, dtype)
    for width in (5, 49, 131, 301):
        for first in (1, 2, 3, 4):
            inner = whole.copy()[2:-1, first : first + width]
            inner[...] = sample("u1", inner.shape) % 3
            for a in (inner, inner[::-1]):
                x = put(inner.base, path)[2:-1, first : first + width][:: 1 if a is inner else -1]
                for axis in (0, 1):
                    with case(width, first, a.strides, axis):
                        check_family(a, x, axis)
                        check(gr.max(x, axis=axis), a.max(axis=axis))


def test_bytes_at_both_ends_of_their_memory(path):
    """Nothing lies before or after these, and ties put each argmax in the first row."""
    for rows, columns in [(100, 9), (101, 259), (1500, 3), (37, 1027)]:
        for a in (sample("u1", (rows, columns)), np.ones((rows, columns), "u1")):
            x = put(a, path)
            for axis in (0, 1):
                with case(a.shape, axis):
                    check_family(a, x, axis)
                    check_family(a[::-1], x[::-1], axis)


@pytest.mark.parametrize("length", [*range(1, 19), 47, 48, 49])
def test_outputs_of_each_small_length(gpu, length):
    for dtype in ("u1", "f2", "f4", "f8"):
        rows = sample(dtype, (300, length))
        for a, axis in ((rows, 1), (rows.T.copy(), 0)):
            x = put(a, gpu)
            with case(dtype, axis):
                check_family(a, x, axis)
                check(gr.min(x, axis=axis, initial=1), a.min(axis=axis, initial=1))
                check(gr.var(x, axis=axis), widen(a).var(axis=axis), a[:1].var().dtype, eps=8)


def test_a_sum_that_overflows_on_the_way(gpu):
    big = np.finfo("f4").max
    for length in (3, 4, 5):
        a = np.zeros((64, length), "f4")
        a[:, :3] = big, big, -big
        check(gr.sum(put(a, gpu), axis=1), np.full(64, big))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_operands_broadcast_along_any_of_three_axes(path, dtype):
    for shape in [(40, 5, 6), (3, 7, 530), (36, 3, 64)]:
        a = sample(dtype, shape)
        x = put(a, path)
        for spread in [(0,), (1,), (2,), (0, 2)]:
            b = sample(dtype, [1 if d in spread else n for d, n in enumerate(shape)], 1)
            y = put(b, path)
            for axis in range(3):
                with case(shape, spread, axis):
                    got = gr.mapreduce(lambda p, q: abs(p - q), "add", x, y, dims=axis)
                    check(got, abs(a - b).sum(axis=axis))


@pytest.mark.parametrize("dtype", ["i4", "u4", "f4", "c8"])
def test_a_folded_value_is_unchanged_for_later_steps(path, dtype):
    """The wider interpreters widen a value to fold it."""
    for shape in [(64, 7), (3, 700)]:
        a = sample(dtype, shape)
        got = gr.mapreduce(lambda p: (p, p + p), ("max", "min"), put(a, path), dims=1)
        check(got[0], a.max(axis=1))
        check(got[1], (a + a).min(axis=1))


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_several_ops_over_short_axes(path, dtype):
    for length in (3, 8, 64, 101):
        rows = sample(dtype, (70, length))
        rows[::9, 1] = np.nan
        for a, axis in ((rows, 1), (rows.T.copy(), 0)):
            ops = ("nanmin", "max", "nansum", "nanvar")
            with case(length, axis):
                for op, got in zip(ops, gr.reduce(ops, put(a, path), dims=axis), strict=True):
                    check(
                        got, getattr(np, op)(widen(a), axis=axis), dtype, eps=8 * (op == "nanvar")
                    )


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


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_folds_that_do_and_do_not_share_a_bundle(gpu, dtype):
    """Over rows that end in a part of a tile, with and without NaNs."""
    ops = ("min", "sum", "argmax", "max", "nanmax", "var", "nansum", "nanmin", "nanvar", "max")
    a = sample(dtype, (3, 2101))
    a[1, 700] = np.nan
    got = gr.mapreduce(lambda p: (p,) * 9 + (-p,), ops, put(a, gpu), dims=1)
    for op, values, result in zip(ops, [a] * 9 + [-a], got, strict=True):
        with case(op):
            expected = getattr(np, op)(widen(values), axis=1)
            check(result, expected, "i8" if op == "argmax" else dtype, eps=8 * ("var" in op))


def test_threads_that_share_the_default_stream(gpu):
    """Their split launches all draw on one set of tickets."""
    arrays = [np.arange(40_000 + 7001 * i, dtype="i8") for i in range(6)]

    def totals(a):
        x = put(a, gpu)
        return {result.item() for result in [gr.sum(x) for _ in range(5 if EMULATED else 300)]}

    with ThreadPoolExecutor(len(arrays)) as pool:
        assert list(pool.map(totals, arrays)) == [{a.sum()} for a in arrays]


@pytest.mark.skipif(not EMULATED, reason="only the emulator can refuse a memset")
def test_only_other_streams_clear_their_tickets(gpu, monkeypatch):
    a = np.arange(100_000, dtype="i8")
    x = put(a, gpu)
    interface = x.__cuda_array_interface__ | {"stream": 1024}  # The emulator takes any handle.
    on_another_stream = gr.asarray(SimpleNamespace(__cuda_array_interface__=interface))
    monkeypatch.setenv("GPURED_EMULATOR_FAIL", "cuMemsetD8Async=1")
    check(gr.sum(x), a.sum())
    with pytest.raises(gr.DeviceError, match="clearing GPU memory"):
        gr.sum(on_another_stream)
    monkeypatch.delenv("GPURED_EMULATOR_FAIL")
    check(gr.sum(on_another_stream), a.sum())


@pytest.mark.huge
def test_more_wide_states_than_one_rank_of_a_join_has_room_for(gpu):
    """Long segments of 32 columns, with 24 states of seven words for each."""
    a = sample("f8", (3000, 32)) % 1
    x = gr.lazy(put(a, gpu))
    got = gr.reduce_by_segment([0, 1700, 3000], tuple(x**k for k in range(1, 25)), ("skew",) * 24)
    for k, result in enumerate(got, 1):
        deviations = [part - part.mean(axis=0) for part in np.split(a**k, [1700])]
        expected = [(d**3).mean(axis=0) / (d**2).mean(axis=0) ** 1.5 for d in deviations]
        np.testing.assert_allclose(gr.asnumpy(result), expected, rtol=1e-9, atol=1e-12)


def test_tuning_refuses_what_it_does_not_know():
    with pytest.raises(ValueError, match="no GPU tuning number"):
        _core.tune_gpu("speed", 1)
    with pytest.raises(ValueError, match="cannot be 0"):
        _core.tune_gpu("sharing_waves", 0)
