"""Quantiles and top-k of Dask arrays and of streamed host data, and the memory that they take."""

import tracemalloc
import weakref

import numpy as np
import pytest
from ranked import check_topk
from support import BUDGET, case, check, peak_on_gpu, put, quietly, sample

import gpured as gr

pytestmark = pytest.mark.filterwarnings("ignore:All-NaN slice")
CDF = {"method": "inverted_cdf"}


def noise(shape, dtype="f4"):
    a = np.random.default_rng(0).normal(size=shape).astype(dtype)
    a.flat[::17] = np.nan
    return a


@pytest.mark.parametrize("tally_bytes", [0, 1 << 24], ids=["rechunked", "searched"])
def test_quantiles_of_dask_arrays(da, monkeypatch, tally_bytes):
    monkeypatch.setattr("gpured._reduce.dask_ranks.TALLY_BYTES", tally_bytes)
    a, q = noise((6, 5, 8)), [0.25, 0.5]
    x = da.from_array(a, ((4, 0, 2), 5, 3))
    for axis in (None, 0, 1, (0, 2)):
        with case(axis), quietly():
            result = gr.nanquantile(x, q, axis, keepdims=axis == 0)
            expected = np.nanquantile(a.astype(float), q, axis, keepdims=axis == 0)
            assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
            check(result.compute(), expected)
    check(gr.median(np.subtract, x, a[0], axis=2).compute(), np.median(a - a[0], 2))
    weighted = gr.nanquantile(x, 0.3, 2, weights=np.arange(8), **CDF)
    weights = np.broadcast_to(np.arange(8), a.shape)
    check(weighted.compute(), np.nanquantile(a, 0.3, 2, weights=weights, **CDF))
    z = a[1:3, 0].round() + 1j * a[3:5, 0]
    check(gr.nanmedian(da.from_array(z, 3)).compute(), np.nanmedian(z))
    with pytest.raises(TypeError, match="takes no out"):
        gr.median(x, out=np.empty(()))


def test_topk_of_dask_arrays(da):
    a = sample("i1", (9, 40)) // 16
    x = da.from_array(a, (4, (3, 0, 2, 5, 5, 5, 20)))
    for axis in (None, 0, 1):
        with case(axis):
            check_topk(da.compute(*gr.topk(x, 6, axis)), a, 6, axis)
    check_topk(da.compute(*gr.topk(np.negative, x, k=0)), -a, 0)


def test_chunks_of_unknown_size(da):
    a = noise(100)
    x = da.from_array(a, 30)
    check(gr.median(x[x > 0]).compute(), np.median(a[a > 0]))
    check(gr.median(x[x > 9]).compute(), np.float32("nan"))
    check_topk(da.compute(*gr.topk(x[x > 0], 20)), a[a > 0], 20)
    with pytest.raises(ValueError, match="k is 99"):
        gr.topk(x[x > 0], 99).values.compute()


def test_chunks_on_a_gpu(da, gpu):
    a = noise((2, 90))
    x = da.from_array(a, (2, 40))
    for y, device in ((x, gpu), (x.map_blocks(put, gpu, meta=put(a[:0, :0], gpu)), None)):
        check(gr.nanmedian(y, 1, device=device).compute(), np.nanmedian(a, 1))
        check_topk(da.compute(*gr.topk(y, 3, device=device)), a, 3)


@pytest.mark.parametrize("unit", [np.float32(1), np.complex64(1 - 2j)])
def test_a_search_holds_few_chunks_at_once(da, unit):
    made, most = [], []

    def make(block_id):
        chunk = (np.arange(100.0, dtype="f4") + 100 * block_id[0]) * unit
        made.append(weakref.ref(chunk))
        most.append(sum(each() is not None for each in made))
        return chunk

    x = da.map_blocks(make, chunks=((100,) * 24,), meta=np.empty(0, unit.dtype))
    result = gr.median(x)
    assert not made
    check(result.compute(), 1199.5 * unit)
    assert max(most) <= 4


def test_many_long_slices_are_searched_in_short_digits(da, monkeypatch):
    monkeypatch.setattr("gpured._reduce.dask_ranks.TALLY_BYTES", 0)
    monkeypatch.setattr("gpured._reduce.dask_ranks.GATHERED_BYTES", 0)
    a, made, most = noise((1200, 7)), [], []

    def make(block_id):
        chunk = a[100 * block_id[0] :][:100].copy()
        made.append(weakref.ref(chunk))
        most.append(sum(each() is not None for each in made))
        return chunk

    x = da.map_blocks(make, chunks=((100,) * 12, (7,)), meta=a[:0, :0])
    check(gr.nanmedian(x, 0).compute(), np.nanmedian(a, 0))
    assert max(most) <= 4
    weights = np.arange(1200)
    check(
        gr.nanquantile(x, 0.3, 0, weights=weights, **CDF).compute(),
        np.nanquantile(a, 0.3, 0, weights=np.broadcast_to(weights[:, None], a.shape), **CDF),
    )


def test_data_that_changes_between_passes_is_an_error(da):
    turns = iter(range(100))
    meta = np.empty(0, "f4")
    x = da.map_blocks(lambda: np.full(9, 8.0 ** next(turns), "f4"), chunks=((9, 9),), meta=meta)
    with pytest.raises(ValueError, match="changed between the passes"):
        gr.median(x).compute()


def test_streaming_keeps_to_its_budget(gpu, budget):
    a = noise((150, 220))
    for axis in (None, 0, 1):
        with case(axis):
            result, peak = peak_on_gpu(gpu, lambda axis=axis: gr.nanmedian(a, axis, device=gpu))
            assert isinstance(result, np.ndarray | np.generic)
            assert 0 < peak <= BUDGET
            check(result, np.nanmedian(a, axis))
            result, peak = peak_on_gpu(gpu, lambda axis=axis: gr.topk(a, 2, axis, device=gpu))
            assert 0 < peak <= BUDGET
            check_topk(result, a, 2, axis)
    b, weights = a[:9].astype("f2"), np.tile(np.arange(220.0), (9, 1))
    result = gr.nanquantile(b, 0.7, 1, weights=weights, device=gpu, progress=True, **CDF)
    check(result, np.nanquantile(b, 0.7, 1, weights=weights, **CDF))


CALLS = {
    "median": gr.median,
    "rows": lambda x: gr.quantile(x, [0.1, 0.9], 1),
    "columns": lambda x: gr.nanmedian(x, 0),
    "map": lambda x: gr.median(np.abs, x),
    "view": lambda x: gr.median(x[:, 1:]),
    "topk": lambda x: gr.topk(x, 100, None),
    "topk of rows": lambda x: gr.topk(x, 10),
    "topk by sorting": lambda x: gr.topk(x, 5000, None),
    "topk of a map": lambda x: gr.topk(np.abs, x, k=100, axis=None),
    "weights": lambda x: gr.quantile(x, 0.5, 1, weights=abs(gr.lazy(x)), **CDF),
}


@pytest.mark.huge
@pytest.mark.parametrize("name", CALLS)
def test_a_gpu_makes_no_copy(gpu, name):
    x = np.sin(gr.counting(2**28, dtype="f4", device=gpu)).compute().reshape(2**14, -1)
    assert peak_on_gpu(gpu, lambda: CALLS[name](x))[1] < 0.05 * x.nbytes + (64 << 20)


def test_the_cpu_makes_no_copy():
    a = np.broadcast_to(noise(2**12), (2**12, 2**12))
    for name in ("median", "map", "topk"):
        tracemalloc.start()
        CALLS[name](a)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < a.nbytes / 3, name
