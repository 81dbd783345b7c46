"""Dask arrays give lazy Dask arrays, reduced chunk by chunk on the reducers' states."""

import importlib.util
import os
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from exact import cancelling, exact_sum
from monoids import AFFINE
from reference import REDUCTIONS, data_for
from support import axis_subsets, bits, case, check, put, quietly, sample

import gpured as gr
from gpured._ir.statistics import OPS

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
    row = da.from_array(a[:1], chunks=((0, 1), 5, 11))
    check_lazy(gr.max(np.add, x, row), (a + a[:1]).max())
    check_lazy(gr.reduce(lambda p, q: q, gr.lazy(x)[:, :0], initial=3), np.float32(3))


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
        (TypeError, "only reductions", lambda: gr.asarray(np.ones(3)).__setitem__(..., x[0])),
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


def chosen_rows(a, chunks, keep):
    """Some rows of `a`, in chunks whose sizes are known only once they are computed."""
    x, unknown = da.from_array(np.column_stack([keep, a]), chunks=(chunks[0], -1)), (np.nan,)
    sizes = unknown * x.numblocks[0], a.shape[1:]
    rows = x.map_blocks(lambda b: b[b[:, 0] > 0, 1:], chunks=sizes, dtype=a.dtype)
    return rows.rechunk({1: chunks[1]})


@pytest.mark.parametrize("op", ["sum", "var", "max", "argmax", "nanargmin", "fsum", "count"])
def test_chunks_of_unknown_size(op):
    a, keep = sample("f8", (40, 5)), np.arange(40) % 7 > 3
    x, w = chosen_rows(a, (3, 2), keep), np.arange(5.0)
    for axis in (None, 0, 1):
        with case(axis):
            check(gr.reduce(op, x, axis=axis).compute(), gr.reduce(op, a[keep], axis=axis), eps=8)
            lazy = gr.mapreduce(lambda p, q: p * q + w, op, x, x + 1, axis=axis, keepdims=True)
            mapped = a[keep] * (a[keep] + 1) + w
            check(lazy.compute(), gr.reduce(op, mapped, axis=axis, keepdims=True), eps=8)


def test_unknown_sizes_with_custom_ops_ignored_operands_and_no_rows():
    a = sample("i4", (23, 4))
    x, none = chosen_rows(a, (2, 3), a[:, 0] > 0), chosen_rows(a, (5, 4), np.zeros(23, "i4"))
    AFFINE.check(
        dask.compute(*gr.mapreduce(AFFINE.lift, AFFINE.op, x, axis=0)), AFFINE.fold(a[a[:, 0] > 0])
    )
    assert gr.sum(np.isfinite, x).compute() == a[a[:, 0] > 0].size
    assert gr.sum(none).compute() == gr.reduce(np.gcd, none).compute() == 0
    with pytest.raises(ValueError, match="no identity"):
        gr.max(none).compute()
    with pytest.warns(RuntimeWarning, match="empty"):
        assert np.isnan(gr.mean(none).compute())
    with pytest.raises(ValueError, match="compute_chunk_sizes"):
        gr.sum(np.add, x, a)


def test_views_do_not_expand_or_multiply_operands():
    x, row = da.ones((50_000, 2000), chunks=(5000, 2000)), np.arange(2000.0)
    tracemalloc.start()
    try:
        gr.sum((gr.lazy(x) - row).T[::2], axis=0)
        gr.sum(np.add, x, np.broadcast_to(row, x.shape))
        assert tracemalloc.get_traced_memory()[1] < 8 << 20
    finally:
        tracemalloc.stop()
    a = np.arange(30.0) ** 9
    e = gr.lazy(da.from_array(a, chunks=7))
    for _ in range(8):
        e = e[1:] - e[:-1]
    check_lazy(gr.max(e), np.diff(a, 8).max())


@pytest.mark.parametrize("name", [*REDUCTIONS, "weighted average"])
def test_a_mask_in_the_chunks_is_honoured_or_refused(name):
    a = np.ma.array([[4.0, 700.0, 8.0], [-900.0, 6.0, 0.0]], mask=[[0, 1, 0], [1, 0, 0]])
    keywords = {"weights": np.ones(a.shape)} if name == "weighted average" else {}
    function, x = getattr(gr, name.split()[-1]), da.from_array(a, chunks=(1, 2))
    try:
        result = function(x, **keywords).compute()
    except TypeError:
        return
    if "arg" in name:
        assert a.flat[result] == (a.max() if "max" in name else a.min())
    else:
        assert result == pytest.approx(function(a.compressed()))


def test_a_custom_op_cannot_capture_a_dask_array():
    x = da.ones(4, chunks=2)
    cap = x.max()
    with pytest.raises(TypeError, match="cannot capture a Dask array"):
        gr.reduce(lambda a, b: np.minimum(a + b, cap), np.ones(3))


def test_query_planning():
    if not importlib.util.find_spec("dask.array._array_expr"):
        pytest.skip("this Dask has no query planning for arrays")
    script = """
import numpy as np, dask.array as da, gpured as gr
a = np.arange(600.0).reshape(40, 15) % 17
x = da.from_array(a, chunks=(2, 4))
assert gr.sum(x).compute() == a.sum() == gr.reduce(lambda p, q: p + q, x).compute()
assert (gr.argmax(gr.lazy(x).T[1:], axis=1).compute() == a.T[1:].argmax(1)).all()
assert np.allclose(gr.average(x, 1, np.ones(15), keepdims=True).compute(), a.mean(1)[:, None])
"""
    environment = os.environ | {"DASK_ARRAY__QUERY_PLANNING": "True"}
    subprocess.run([sys.executable, "-c", script], check=True, env=environment)
