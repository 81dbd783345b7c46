"""Small counts take the shortcut, and small ranks go straight to the core.

Naming a device takes the general way.
"""

import itertools

import numpy as np
import pytest
from support import bits, case, quietly, sample

import gpured as gr
from gpured._reduce import axes, histogram_job, slices
from gpured._reduce.histograms import FEW_ELEMENTS

DTYPES = ["i1", "u2", "i4", "u8", "i8", "f4", "f8"]


def outcome(function, *args, **keywords):
    try:
        with quietly():
            results = function(*args, **keywords)
    except (ValueError, TypeError) as error:
        return type(error), str(error)
    results = results if isinstance(results, tuple) else (results,)
    return [(type(x), x.dtype, x.shape, bits(x)) for x in results]


def agree(function, *args, **keywords):
    with case(function.__name__, args, keywords):
        general = outcome(function, *args, **keywords, device="cpu")
        assert [outcome(function, *args, **keywords) for _ in range(2)] == [general] * 2


def vectors(dtype):
    x = sample(dtype, 200)
    unaligned = np.frombuffer(b"." + x.tobytes(), dtype, offset=1)
    yield from (x, x[::-3], x[:1], np.broadcast_to(x[0], 9), unaligned)
    if x.dtype.kind == "f":
        most = np.finfo(dtype).max
        yield from (np.append(x, np.array(y, dtype)) for y in ([np.nan], [np.inf], [most, -most]))


def weights_for(x):
    plain = abs(sample("f8", len(x)))
    yield from (plain, plain.astype("f4"), plain.astype("u1"), plain * 0, plain - 1)
    yield from (np.append(plain[1:], y) for y in (np.nan, np.inf))


@pytest.mark.parametrize("dtype", DTYPES)
def test_histograms(dtype):
    for x in vectors(dtype):
        for bins in (7, 0, [-1, 0, 2], [0.5, np.inf], [2, 1], [1], "sqrt"):
            agree(gr.histogram, x, bins)
        agree(gr.histogram, x, 5, (-1.0, 3.0))
        agree(gr.histogram2d, x, x[::-1], 3)
        for w in (x, *weights_for(x)):
            agree(gr.histogram, x, np.array([-9, 0, 1, 99]), weights=w)


EDGES = [
    [-1, 0, 2],
    [0, 0, 0],
    [2, 1, 3],
    [0, np.nan, 1],
    [-np.inf, 0.1, np.inf],
    [0, 1, 2**53 + 2],
]


@pytest.mark.parametrize("dtype", ["?", "u1", "i8", "f2", "f4", "f8"])
def test_a_lesson_takes_each_calls_edges(dtype):
    x = sample(dtype, 60)
    x[0] = 2**53 + 1 if dtype == "i8" else 1
    for kind, given in itertools.product(("f8", ">f8", "f4", "i8"), EDGES):
        with quietly():
            edges = np.repeat(np.array(given).astype(kind), 2)[::2]
        for density in (False, True):
            agree(gr.histogram, x, edges, density=density)
            agree(gr.histogram, gr.asarray(x.reshape(3, 4, 5)), edges, density=density, axis=1)
        agree(gr.histogram, lambda v: v * v, x, bins=edges)
        agree(gr.histogram2d, x, x[::-1], [edges, 3], weights=np.arange(60) / 7)


def test_edges_are_returned_as_a_copy_and_bools_always_warn():
    edges = np.array([0.0, 1.0, 2.0])
    for _ in range(3):
        assert not np.shares_memory(gr.histogram(np.ones(3), edges)[1], edges)
        with pytest.warns(RuntimeWarning, match="bool"):
            gr.histogram(np.ones(3, bool), edges)


@pytest.mark.parametrize("dtype", ["i4", "u8", "f4", "f8"])
def test_even_edges_are_numpys(dtype):
    rng = np.random.default_rng(0)
    for _ in range(300):
        scale = 10.0 ** (rng.integers(-30, 30) if dtype[0] == "f" else rng.integers(1, 9))
        x = (scale * (1 + rng.random(3) * 10.0 ** rng.integers(-8, 1))).astype(dtype)
        for ends in (None, (0, float(x.max()) * 1.1), (x.min(), x.max())):
            n = int(rng.integers(1, 99))
            with case(x, n, ends):
                for name, args in (("histogram", (n, ends)), ("histogram2d", (x, n, [ends] * 2))):
                    ours, theirs = (outcome(getattr(m, name), x, *args) for m in (gr, np))
                    assert ours[1:] == theirs[1:]


@pytest.mark.parametrize("size", [FEW_ELEMENTS - 1, FEW_ELEMENTS, FEW_ELEMENTS + 1])
def test_counts_on_both_sides_of_the_shortcuts_limit(size):
    gr.bincount(np.arange(3))
    gr.bincount(np.arange(3), np.ones(3))
    for labels in (np.arange(size) % 7, np.array([size - 1, 0, 5, 5])):
        agree(gr.bincount, labels)
        agree(gr.bincount, labels, np.sin(labels + np.arange(len(labels))))
        agree(gr.histogram, labels, np.arange(size + 1.0))
        agree(gr.histogram, labels, np.arange(4.0))


@pytest.mark.parametrize("dtype", ["i1", "u2", "i8", "u8", "f8"])
def test_bincount(dtype):
    for x in (sample("u1", 99).astype(dtype) % 50, np.int8([3, -1]).astype(dtype)):
        for minlength in (0, 70, -1):
            for w in (None, *weights_for(x)):
                if x.max() < 2**16:
                    agree(gr.bincount, x, w, minlength)
        agree(gr.bincount, gr.asarray(x % 9))
        for shift in (5, -3, 7):
            agree(gr.bincount, lambda v, shift=shift: v.astype("i4") + shift, x % 9)


@pytest.mark.parametrize("dtype", DTYPES)
def test_ranks(dtype):
    for x in vectors(dtype):
        for k in (0, 1, 9, 999):
            agree(gr.topk, x, k)
            agree(gr.topk, x, k, largest=False)
        for w in weights_for(x):
            for q in (0, 0.3, np.float32([[0, 0.5], [0.9, 1]])):
                agree(gr.quantile, x, q, weights=w, method="inverted_cdf")
            agree(gr.nanpercentile, x, [20, 100], weights=w, method="inverted_cdf")


def test_nothing_is_planned(monkeypatch):
    x = np.array([3, 0, 1, 3])
    gr.histogram(x, 9)
    gr.bincount(x + 9)
    monkeypatch.setattr(histogram_job.HistogramJob, "__init__", None)
    monkeypatch.setattr(axes.Call, "reduce", None)
    monkeypatch.setattr(slices.Block, "in_place", None)
    assert gr.histogram(x, 3)[0].tolist() == [1, 1, 2]
    assert gr.bincount(x).tolist() == [1, 1, 0, 2]
    assert gr.topk(x, 2).indices.tolist() == [0, 3]
    assert gr.quantile(x, 0.1, weights=x, method="inverted_cdf") == 1
