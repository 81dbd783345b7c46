"""Scans of Dask arrays and of streamed host data carry their state from piece to piece."""

import numpy as np
import pytest
from monoids import AFFINE
from running import running
from support import BUDGET, case, check, epsilon, peak_on_gpu, put, sample

import gpured as gr

CALLS = [
    {"axis": 0},
    {"axis": 1, "reverse": True, "initial": (3, 5, 7)},
    {"axis": 0, "offsets": [0, 7, 10, 10, 33, 40], "initial": (3, 5, 7)},
    {"axis": 1, "offsets": [0, 20, 50], "reverse": True},
]


def stalling(dtype, n):
    """Terms that a carry of their own dtype would lose, and their sums."""
    a = np.full(n, epsilon(dtype) / 2**10, dtype)
    a[0], a[5::7] = 1, 0
    return a, 1 + np.r_[0, a[1:].astype("f8").cumsum()]


def test_chunks_by_a_custom_op(da, device):
    a = sample("i4", (40, 50))
    x = da.from_array(a, ((10, 0, 1, 29), (20, 30)))
    for keywords in CALLS:
        with case(keywords):
            results = gr.mapscan(AFFINE.lift, AFFINE.op, x, device=device, **keywords)
            assert all(isinstance(result, da.Array) for result in results)
            AFFINE.check(da.compute(*results), running(AFFINE.op, AFFINE.lift(a), **keywords))


def test_chunks_of_numpys_functions(da):
    a = sample("f8", (7, 6, 5))
    x = da.from_array(a, (3, 4, 2))
    for axis in (None, 0, 2):
        check(gr.cumsum(x, axis).compute(), a.cumsum(axis))
        check(gr.cumsum(np.multiply, x, a[0], axis=axis).compute(), (a * a[0]).cumsum(axis))
    result = gr.cumulative_sum(x, axis=1, include_initial=True)
    check(result.compute(), np.pad(a.cumsum(1), [(0, 0), (1, 0), (0, 0)]))
    doubled, tripled = (gr.cumsum(lambda v, k=k: k * v, x, axis=0) for k in (2, 3))
    check((tripled - doubled).compute(), a.cumsum(0))
    with pytest.raises(TypeError, match="takes no out"):
        gr.cumsum(x, 0, out=a)
    with pytest.raises(ValueError, match="compute_chunk_sizes"):
        gr.cumsum(x[x > 0])


def test_chunks_on_the_device_stay_there(da, device):
    a = sample("f4", 100)
    x = da.from_array(put(a, device), 30, asarray=False)
    result = gr.cumsum(x).blocks[-1].compute()
    assert result.device == put(a, device).device
    check(result, a.cumsum()[90:])


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_carry_between_chunks_is_wider_than_a_result(da, device, dtype):
    a, expected = stalling(dtype, 12_000)
    sums = gr.cumsum(da.from_array(a, 300), device=device).compute()
    check(sums, expected, dtype, eps=2)
    assert (np.diff(sums) >= 0).all()
    assert not np.diff(sums)[a[1:] == 0].any()


def test_streaming_keeps_to_its_budget(gpu, budget):
    a = sample("f8", (13, 29, 31))
    for axis in (None, 0, 1, 2):
        with case(axis):
            result, peak = peak_on_gpu(gpu, lambda axis=axis: gr.cumsum(a, axis, device=gpu))
            assert 0 < peak <= BUDGET < a.nbytes
            assert isinstance(result, np.ndarray)
            check(result, a.cumsum(axis))


def test_streaming_by_a_custom_op(gpu, budget):
    a = sample("i4", (2, 40, 50))
    for keywords in CALLS:
        with case(keywords):
            keywords = keywords | {"axis": keywords["axis"] + 1}
            results = gr.mapscan(AFFINE.lift, AFFINE.op, a, device=gpu, **keywords)
            AFFINE.check(results, running(AFFINE.op, AFFINE.lift(a), **keywords))


def test_streaming_in_place(gpu, budget):
    a, expected = stalling("f4", 12_000)
    assert gr.cumsum(a, out=a, device=gpu) is a
    check(a, expected, "f4", eps=2)
