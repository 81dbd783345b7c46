"""Small NumPy arrays go straight to the core. Naming a device takes the general way."""

import numpy as np
import pytest
from support import bits, case, quietly, sample

import gpured as gr
from gpured._reduce import axes, histogram_job, slices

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
        assert outcome(function, *args, **keywords) == general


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
            agree(gr.histogram, x, [-9, 0, 1, 99], weights=w)


@pytest.mark.parametrize("dtype", ["i1", "u2", "i8", "u8", "f8"])
def test_bincount(dtype):
    for x in (sample("u1", 99).astype(dtype) % 50, np.int8([3, -1]).astype(dtype)):
        for minlength in (0, 70, -1):
            for w in (None, *weights_for(x)):
                if x.max() < 2**16:
                    agree(gr.bincount, x, w, minlength)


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
    monkeypatch.setattr(histogram_job.HistogramJob, "__init__", None)
    monkeypatch.setattr(axes.Call, "reduce", None)
    monkeypatch.setattr(slices.Block, "in_place", None)
    x = np.array([3, 0, 1, 3])
    assert gr.histogram(x, 3)[0].tolist() == [1, 1, 2]
    assert gr.bincount(x).tolist() == [1, 1, 0, 2]
    assert gr.topk(x, 2).indices.tolist() == [0, 3]
    assert gr.quantile(x, 0.1, weights=x, method="inverted_cdf") == 1
