"""Columns, wrappers and sequences: their elements come in, and no mask or GPU array hides there."""

import collections
import functools
import types

import numpy as np
import pytest
from support import case, check, put

import gpured as gr
from gpured import _core

pd = pytest.importorskip("pandas")
pa = pytest.importorskip("pyarrow")
xr = pytest.importorskip("xarray")

MASKED = np.ma.array([1.0, 700.0, 3.0], mask=[0, 1, 0])


class Wrapper:
    def __init__(self, inner):
        self.inner = inner

    def __array__(self, dtype=None, copy=None):
        return np.asanyarray(self.inner, dtype)


def columns_of(values):
    values = np.array(values)
    series, arrow = pd.Series(values, index=range(len(values), 0, -1)), pa.array(values)
    yield from (
        series,
        pd.Index(values),
        series.array,
        pd.array(values),
        pd.Series(pd.array(values)),
    )
    yield from (series.astype("category"), pd.Categorical(values))
    yield series.astype(pd.ArrowDtype(arrow.type))
    yield from (arrow, pa.chunked_array([arrow[:1], arrow[1:]]), arrow.dictionary_encode())


def uses_of(x, device):
    """The ways in for an array of three floats."""
    ones = gr.ones(3, device=device)
    return {
        "map": lambda: gr.sum("abs", x),
        "device": lambda: gr.sum(x, device=device),
        "second operand": lambda: gr.sum("add", ones, x),
        "captured": lambda: gr.sum(lambda v: v * x, ones),
        "values": lambda: gr.reduce_by_group([0, 1, 0], x),
        "weights": lambda: gr.average(ones, weights=x),
        "lazy": lambda: gr.sum(gr.lazy(x)),
        "asarray": lambda: gr.asarray(x),
        "cast": lambda: gr.asarray(x, "f4"),
        "full": lambda: gr.full(3, x, "f8", device=device),
        "assignment": lambda: ones.__setitem__(..., x),
    }


def test_columns_serve_wherever_an_array_does(device):
    columns = map(columns_of, ([1, 0, 1], [2.0, -5.0, 4.0], [True, False, True]))
    for labels, values, mask in zip(*columns, strict=True):
        with case(type(values), getattr(values, "dtype", None)):
            check(gr.reduce_by_group(labels, values, device=device), [-5.0, 6.0])
            check(gr.reduce_by_key(mask, values, device=device)[1], [2.0, -5.0, 4.0])
            check(gr.sum("multiply", put([1.0, 2.0, 3.0], device), values), 4.0)
            check(gr.sum(lambda v, w=values: v * w, put([1.0, 2.0, 3.0], device)), 4.0)
            check(gr.sum(put([1.0, 2.0, 3.0], device), where=mask), 4.0)
            check(gr.average(put([1.0, 2.0, 3.0], device), weights=labels), 2.0)
            check(gr.max(gr.lazy(values) * values), 25.0)
            check(gr.to_device(labels, device), [1, 0, 1])


def test_tables_are_matrices():
    frame = pd.DataFrame({"a": [1, -2], "b": [0.5, 4.0]})
    for table in (frame, frame.astype({"a": "Int64"}), pa.table({"a": [1, -2], "b": [0.5, 4.0]})):
        check(gr.sum("abs", table, axis=0), [3.0, 4.5])


def test_a_column_is_shared_and_arrow_is_never_written():
    a = np.arange(3.0)
    for column in (pd.Series(a, copy=False), pa.array(a)):
        assert np.shares_memory(gr.asnumpy(gr.asarray(column, copy=False)), a)
    for column in (pa.array(a), pa.array([True] * 3)):
        with pytest.raises(ValueError, match="read-only"):
            gr.any(np.ones((2, 3)), axis=0, out=column)


def test_polars_columns():
    pl = pytest.importorskip("polars")
    check(gr.reduce_by_group(pl.Series([1, 0, 1]), pl.Series([2.0, 5.0, 4.0])), [5.0, 6.0])
    with pytest.raises(TypeError, match="nulls"):
        gr.sum(pl.Series([1.0, None]))


def test_a_mask_is_refused_wherever_it_hides(device):
    gaps = [1.0, None, 3.0]
    labelled = xr.Variable("x", MASKED, fastpath=True)
    assert np.ma.is_masked(labelled.data)
    for x in [
        *(pd.Series(gaps, dtype=dtype) for dtype in ("Float64", "category", "double[pyarrow]")),
        pd.DataFrame({"a": pd.array(gaps)}),
        pa.array(gaps),
        pa.chunked_array([gaps]),
        pa.array(gaps).dictionary_encode(),
        pa.table({"a": gaps}),
        labelled,
        Wrapper(MASKED),
        [1.0, np.ma.masked, 3.0],
        [Wrapper(MASKED)],
        [pd.array(gaps)],
        collections.deque([MASKED]),
        np.ma.masked,
    ]:
        for name, use in uses_of(x, device).items():
            with case(type(x), name), pytest.raises(TypeError, match=r"[Mm]ask"):
                use()
    for call in (
        lambda: gr.nansum(labelled),
        lambda: gr.sum(pa.chunked_array([gaps])),
        lambda: gr.sum(np.ones(3), where=[True, np.ma.masked, True]),
        lambda: gr.asnumpy([MASKED]),
        lambda: gr.count_nonzero(pd.Series(gaps, dtype="Float64")),
        lambda: gr.average(pd.Series([1, 2, 3]), weights=pd.array(gaps)),
        lambda: gr.constant(np.ma.masked, 3),
        lambda: gr.sum(np.ones(3), initial=np.ma.masked),
        lambda: gr.reduce(lambda a, b: a + b, np.ones(3), initial=np.ma.masked),
        lambda: gr.reduce_by_group([1], [1.0], "max", fill_value=np.ma.masked),
    ):
        with case(call.__code__.co_firstlineno), pytest.raises(TypeError, match=r"[Mm]ask"):
            call()


def test_masked_dask_chunks_are_refused_whatever_their_meta_says():
    da = pytest.importorskip("dask.array")
    honest = da.from_array(MASKED, chunks=2)
    hidden = da.ones(3, chunks=2).map_blocks(np.ma.masked_greater, 0, meta=np.empty(0))
    for x in (honest, hidden, [honest]):
        with pytest.raises(TypeError, match="mask"):
            gr.asarray(x)
    check(gr.asarray(da.arange(3, chunks=2)), [0, 1, 2])


def test_a_wrapped_gpu_array_is_downloaded_only_on_request(gpu):
    x = put([1.0, 2.0, 3.0], gpu)
    for holder in (Wrapper(x), Wrapper(gr.lazy(x) + 0), [Wrapper(x)], [x, Wrapper(x)]):
        for name, use in {**uses_of(holder, gpu), "sum": functools.partial(gr.sum, holder)}.items():
            with case(type(holder), name), pytest.raises(TypeError, match="GPU"):
                use()
        expected = [1.0, 2.0, 3.0] * (len(holder) if isinstance(holder, list) else 1)
        check(gr.asnumpy(holder).ravel(), expected)
        check(gr.to_device(holder, "cpu").reshape(-1), expected)
    for holder in ([x], collections.deque([x])):  # These are stacked where they lie.
        assert _core.without_downloads(gr.asarray, holder).device == gpu
        check(gr.asnumpy(holder), [[1.0, 2.0, 3.0]])
        check(gr.to_device(holder, "cpu"), [[1.0, 2.0, 3.0]])


def test_xarray_data_is_used_where_it_lies(device):
    labelled = xr.DataArray(put([1.0, np.nan, -3.0], device))
    assert gr.asarray(labelled) is labelled.data
    assert gr.nansum("abs", labelled).device == device
    total = gr.sum(labelled)  # It is xarray's sum, which skips NaN.
    assert (total.data.device, total.data.item()) == (device, -2)
    assert (labelled.data + labelled).data.device == device
    if device != "cpu":
        with pytest.raises(TypeError, match=r"x\.data"):
            gr.nansum(labelled)


def test_an_operator_with_a_series_stays_on_the_gpu(device):
    x, series = put([1.0, 2.0], device), pd.Series([3.0, 4.0])
    for total in (x + series, np.add(x, series)):
        assert type(total) is (pd.Series if device == "cpu" else gr.Array)
        check(np.asarray(total), [4.0, 6.0])


def test_dlpack_on_the_instance(device):
    x = put([1.0, 2.0], device)
    whole = types.SimpleNamespace(__dlpack__=x.__dlpack__, __dlpack_device__=x.__dlpack_device__)
    for lender in (whole, types.SimpleNamespace(__dlpack__=x.__dlpack__)):
        assert gr.from_dlpack(lender)._address == x._address
        assert (gr.sum(lender).device, gr.sum(lender).item()) == (device, 3)
