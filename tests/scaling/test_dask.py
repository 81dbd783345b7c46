"""Dask arrays give lazy Dask arrays, reduced chunk by chunk on the reducers' states."""

import os
import subprocess
import sys

import numpy as np
import pytest
from exact import cancelling, exact_sum
from monoids import AFFINE
from reference import data_for
from support import axis_subsets, bits, case, check, put, quietly, sample

import gpured as gr
from gpured._reduce.ops import OPS

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")


@pytest.fixture(autouse=True)
def in_this_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


def check_lazy(result, expected, **tolerance):
    assert isinstance(result, da.Array)
    assert (result.shape, result.dtype) == (np.shape(expected), expected.dtype)
    check(result.compute(), expected, **tolerance)


@pytest.mark.parametrize("op", [name for name in OPS if name.isidentifier()])
def test_every_op(op):
    a = data_for(op, "i2" if op.startswith("bitwise") else "f8", (9, 7))
    x = da.from_array(a, chunks=(4, 3))
    for axis in (None, 0):
        with case(axis), quietly():
            check_lazy(gr.reduce(op, x, axis=axis), gr.reduce(op, a, axis=axis), eps=8)


def test_any_axes_and_empty_chunks():
    a = sample("f4", (6, 5, 11))
    x = da.from_array(a, chunks=((2, 0, 4), 5, 2))
    for axis in [(), *axis_subsets(3)]:
        for keepdims in (False, True):
            with case(axis, keepdims):
                check_lazy(gr.max(x, axis, keepdims=keepdims), np.max(a, axis, keepdims=keepdims))
    check_lazy(gr.sum(x[:0], axis=0), np.zeros((5, 11), "f4"))
    check_lazy(gr.sum(x[0, 0, 0]), a[0, 0, 0])


@pytest.mark.parametrize("chunks", [(1000, 3), (77, 2), (333, 1)])
def test_fsum_has_the_same_bits_with_any_chunks(device, chunks):
    a = cancelling("f8", (1000, 3))
    x = da.from_array(a, chunks=chunks)
    for axis in (None, 0):
        total = gr.fsum(x, axis, device=device).compute()
        assert isinstance(total, np.ndarray | np.generic)
        assert bits(total) == exact_sum(a, axis).tobytes()


def test_chunks_of_our_own_stay_on_their_device(device):
    a = sample("f8", (12, 5))
    x = da.from_array(a, chunks=(4, 5)).map_blocks(
        gr.to_device, device, meta=put(a[:0, :0], device)
    )
    whole = da.from_array(put(a, device), chunks=(5, 2))
    for array, axis in ((x, None), (x, 0), (x, 1), (whole, 0), (whole, None)):
        result = gr.std(array, axis).compute()
        assert isinstance(result, gr.Array) and result.device == device
        check(result, a.std(axis), eps=8)


def test_concatenate_as_dask_calls_it(device):
    a, b = sample("i2", (2, 3)), sample("f4", (2, 1))
    for axis in (1, -1, None):
        joined = np.concatenate([put(a, device), b], axis)
        assert joined.device == device
        check(joined, np.concatenate([a, b], axis))
    with pytest.raises(ValueError, match="must match"):
        np.concatenate([put(a, device), b])


def test_maps_keywords_and_other_operands():
    a, b, w = sample("f8", (10, 8), 1), sample("f8", (10, 8), 2), sample("f8", 8, 3) + 5
    x, y = da.from_array(a, chunks=(3, 8)), da.from_array(b, chunks=(5, 3))
    squares = gr.mapreduce(lambda p, q: (p - q) ** 2 * w, "add", x, y, dims=1, initial=2)
    check_lazy(squares, ((a - b) ** 2 * w).sum(1, initial=2))
    check_lazy(gr.var(a, 0, ddof=1, where=y > -3), a.var(0, ddof=1, where=b > -3), eps=8)
    check_lazy(gr.sum(gr.lazy(x[0]) * gr.counting(10)[:, None]), a[0].sum() * 45)
    check_lazy(gr.sum(np.add, x, gr.asarray(w), dims=0), (a + w).sum(0))
    check_lazy(gr.average(x, 1, w), np.average(a, 1, w), eps=4)
    check_lazy(gr.average(a, 0, y[:, 0] + 5), np.average(a, 0, b[:, 0] + 5), eps=4)
    check_lazy(gr.vecdot(x, y, axis=0), np.vecdot(a, b, axis=0))
    check_lazy(gr.sum((gr.lazy(x) + y[0])[7::-2, None, 3].T, 0), (a + b[0])[7::-2, 3])
    check_lazy(gr.var(x + 1j * y, 0), (a + 1j * b).var(0), eps=8)
    assert gr.allclose(x, a) and not gr.array_equal(x, y)


def test_nothing_is_read_until_it_is_computed_and_then_once():
    reads = []

    def read(block):
        reads.append(None)
        return block

    x = da.arange(10, chunks=5).map_blocks(read, meta=np.empty(0, int))
    lazy = gr.reduce(("min", "argmax", "mean"), x)
    assert not reads
    assert dask.compute(*lazy) == (0, 9, 4.5)
    assert len(reads) == 2


def test_calls_that_differ_do_not_share_tasks():
    x = da.arange(10, chunks=5)
    lazy = [gr.sum(lambda v, k=k: v * k, x) for k in (1, 2)] + [gr.sum(x, initial=1), gr.max(x)]
    assert dask.compute(*lazy) == (45, 90, 46, 9)


def test_a_custom_op_keeps_its_order():
    a = sample("i4", (23, 6))
    x = da.from_array(a, chunks=(2, 4))
    for axis, ordered in ((0, a), (1, a.T), (None, a.ravel())):
        lazy = gr.mapreduce(AFFINE.lift, AFFINE.op, x, axis=axis)
        AFFINE.check(dask.compute(*lazy), AFFINE.fold(ordered))


def test_refusals():
    x = da.ones((4, 3), chunks=2)
    for error, message, call in [
        (np.exceptions.AxisError, "out of bounds", lambda: gr.sum(x, 2)),
        (ValueError, "no identity", lambda: gr.min(x[:0])),
        (TypeError, "takes no out", lambda: gr.sum(x, 0, out=np.zeros(3))),
        (ValueError, "compute_chunk_sizes", lambda: gr.lazy(x[x > 0])[1:]),
        (TypeError, "only reductions", lambda: gr.lazy(x).compute()),
        (TypeError, "only reductions", lambda: gr.asarray(np.ones(3)) + x),
        (ValueError, "All-NaN", gr.nanargmax(x * np.nan).compute),
    ]:
        with pytest.raises(error, match=message):
            call()


def test_masked_chunks_keep_their_mask():
    x = da.ma.masked_greater(da.arange(6, chunks=2), 3)
    assert gr.sum(x).compute() == 6


def test_a_task_starts_no_threads():
    script = """
import os, dask.array as da, gpured as gr
threads = lambda: len(os.listdir("/proc/self/task"))
gr.set_num_threads(4)
x, before = da.ones(2**23, chunks=2**22) + 0, threads()
assert gr.sum(x).compute(scheduler="synchronous") == 2**23 and threads() == before
assert gr.sum(x.compute(scheduler="synchronous")) == 2**23 and threads() > before
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": "ERROR"}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **settings) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def test_a_cluster_of_two_processes(client, device):
    processes = client.run(os.getpid)
    assert len({os.getpid(), *processes.values()}) == 3
    a = cancelling("f8", (600, 4), span=600)
    # Each worker holds half, so states have to travel.
    halves = [
        client.scatter(half, workers=[w]) for half, w in zip(np.split(a, 2), processes, strict=True)
    ]
    x = da.concatenate([da.from_delayed(h, (300, 4), a.dtype) for h in halves]).rechunk((100, 2))

    def long_map(v):
        for _ in range(150):
            v = -abs(v)
        return v

    total, at = gr.reduce(("fsum", "argmax"), x, axis=0, device=device)
    lazy = total, at, gr.nanmin(long_map, x, device=device)
    total, at, least = client.gather(client.compute(lazy))
    assert bits(total) == exact_sum(a, 0).tobytes()
    check(at, a.argmax(axis=0))
    check(least, -abs(a).max())
